//! One checker for each promise. They see only what an outsider could.

mod authentic;
mod bounds;
mod keystream;
mod ledger;
mod manners;
mod recovery;
mod secrecy;
mod source;
mod status;
#[cfg(test)]
mod tests;

pub(super) use authentic::PortWatch;
pub(super) use bounds::{DiskWatch, check_events};
pub(super) use keystream::Keystreams;
pub(super) use ledger::Ledger;
pub(super) use manners::{Chatter, check_session, check_turns};
pub(super) use recovery::Recovery;
pub(super) use secrecy::Secrecy;
pub(super) use source::check_source;
pub(super) use status::{check_noise, check_status};
