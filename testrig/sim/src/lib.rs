//! The test rig's line model. Internal to the rig: other programs use `sspp-rig`.

#![doc(hidden)]

pub mod cable;
pub mod latency;
mod link;
pub mod noise;
pub mod polling;
mod unit;
mod wire;

pub use link::{Link, LinkSpec, Timed};
