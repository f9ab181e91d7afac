//! The test rig's line model. Internal to the rig: other programs use `sspp-rig`.

#![doc(hidden)]

pub mod broadcast_cost;
mod bus;
pub mod cable;
mod config;
pub mod differential;
mod disk;
pub mod explore;
pub mod faults;
pub mod frames;
pub mod latency;
mod link;
pub mod noise;
pub mod polling;
mod pty;
pub mod random;
mod receiver;
mod schedule;
pub mod script;
mod spec;
pub mod timing;
mod uart;
mod unit;
pub mod wire;
pub mod wiretap;
pub mod world;

pub use bus::Batching;
pub use disk::{Disk, DiskFault};
pub use link::{Link, Timed, is_opening, octets};
pub use spec::{LinkSpec, MASTER, Site, Station, address_of};
pub use uart::Uart;
