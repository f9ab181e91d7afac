//! Long-term keys: what a unit holds for one peer, and how that changes.

mod record;
pub mod store;

pub use record::{KeyRecord, NextKey, Purpose, Secret};
