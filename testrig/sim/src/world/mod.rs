//! A link with SCADA devices on it, and checkers that watch the devices' ports, the line and the
//! disks. The fault simulation and the exploration both drive it.

pub mod breach;
pub mod checks;
pub mod devices;
pub mod forgery;
pub mod frames;
pub mod line;
mod monitor;
pub mod tally;

pub use monitor::{Observed, World};
