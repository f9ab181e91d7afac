//! A unit's files, which outlast its power.

use std::collections::BTreeMap;
use std::time::Duration;

use sspp::Address;
use sspp_appliance::keys::{KeyFault, KeyRecord, KeyStore};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum DiskFault {
    #[default]
    None,
    ReadOnly,
    /// Each write lands, and reports an error.
    Lying,
}

#[derive(Debug, Clone, Default)]
pub struct Disk {
    pub records: BTreeMap<Address, KeyRecord>,
    /// Without one, the unit has its spec's settings.
    pub config: Option<String>,
    /// What each of the keeper's tasks takes.
    pub task_time: Duration,
    pub fault: DiskFault,
    pub writes: u64,
}

impl KeyStore for Disk {
    fn update(
        &mut self,
        peer: Address,
        change: &mut dyn FnMut(KeyRecord) -> Option<KeyRecord>,
    ) -> Result<(), KeyFault> {
        let stored = self.records.get_mut(&peer).ok_or(KeyFault::CannotStore)?;
        let record = change(stored.clone()).ok_or(KeyFault::FileChanged)?;
        if self.fault != DiskFault::ReadOnly {
            *stored = record;
            self.writes += 1;
        }
        if self.fault == DiskFault::None { Ok(()) } else { Err(KeyFault::CannotStore) }
    }
}
