//! One checker for each promise. They see only what an outsider could.

mod alarms;
mod authentic;
mod bounds;
mod keystream;
mod ledger;
mod loss;
mod medium_access;
mod recovery;
mod secrecy;
mod source;
mod status;
#[cfg(test)]
mod tests;

pub use alarms::AlarmLedger;
pub use authentic::PortMonitor;
pub use bounds::{DiskMonitor, check_events};
pub use keystream::Keystreams;
pub use ledger::Ledger;
pub use medium_access::{Chatter, check_collisions, check_session};
pub use recovery::Recovery;
pub use secrecy::Secrecy;
pub use source::{Asked, check_source};
pub use status::{check_noise, check_status};
