//! A seeded fault simulation of whole lines on the real engine: see `docs/evidence.md`.
//!
//! A seed draws a [`Plan`]: a line, and its faults as data. The world follows the plan while the
//! checkers watch the devices' ports, the line and the disks. None of them knows a session key.

mod adversary;
mod breach;
mod campaign;
mod checks;
mod devices;
mod forgery;
mod frames;
mod line;
mod plan;
mod tally;
mod wiretap;
mod world;

pub use breach::{Breach, Checker};
pub use campaign::{Campaign, Failure, run};
pub use plan::Plan;
pub use tally::{Count, Tally};
