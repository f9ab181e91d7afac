//! The safety properties, judged after every turn of either unit.

mod keys;
mod sessions;

pub(super) use keys::Keys;
pub(super) use sessions::Sessions;
