//! What the rig asks for.

use std::path::PathBuf;

use serde::Deserialize;

#[derive(Deserialize)]
pub(super) struct Plan {
    /// At least this many through the daemons, and as many through the relays.
    pub frames: usize,
    pub pairs: usize,
    pub baud: u32,
    #[serde(with = "hex")]
    pub request: Vec<u8>,
    #[serde(with = "hex")]
    pub response: Vec<u8>,
    /// The master unit's and the field unit's.
    pub unit_addresses: [u16; 2],
    /// A forgery comes just ahead of each frame.
    pub is_flooded: bool,
    /// For the daemons' delays and the relays': nanoseconds, in 8 little-endian octets each.
    pub delay_files: [PathBuf; 2],
}
