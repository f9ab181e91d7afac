//! The inside of `ssppd`, shared with `ssppctl` and the simulator. It is not an interface for
//! other programs: those use the commands, or the `sspp` crate.
//!
//! [`scada`] and [`engine`] do no I/O and read no clock. [`config`], [`port`] and [`daemon`] do.

#![doc(hidden)]
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic)]

pub mod arguments;
pub mod audit;
pub mod backup;
pub mod config;
pub mod control;
pub mod daemon;
pub mod engine;
pub mod fuzzing;
pub mod keys;
pub mod port;
pub mod rollout;
pub mod scada;
pub mod serial;
pub mod standby;
pub mod version;
