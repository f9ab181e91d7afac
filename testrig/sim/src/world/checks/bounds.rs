//! Promise 7: events are bounded, and nothing is written to flash per frame. The ledger bounds the
//! queues.

use crate::world::breach::{Checker, Verdict};

/// A full list of them, and the more that the turns of one step can add.
const MAX_EVENTS_AT_ONCE: usize = 256 + 64;
/// A rotation writes twice at each end, and may start again twice.
const WRITES_PER_ROTATION: u64 = 6;

pub fn check_events(count: usize) -> Verdict {
    Checker::Events
        .require(count <= MAX_EVENTS_AT_ONCE, format_args!("{count} events came at once"))
}

/// Only a rotation may write to a unit's disk.
#[derive(Default)]
pub struct DiskMonitor {
    allowed: u64,
}

impl DiskMonitor {
    /// One that is requested, or that a restart finds half done.
    pub fn note_rotation(&mut self) {
        self.allowed += WRITES_PER_ROTATION;
    }

    pub fn check(&self, writes: u64) -> Verdict {
        let allowed = self.allowed;
        Checker::Disk
            .require(writes <= allowed, format_args!("{writes} writes, of {allowed} allowed"))
    }
}
