//! A seeded fault simulation of whole lines on the real engine: see `docs/evidence.md`.
//!
//! A seed draws a [`Plan`]: a line, and its faults as data.

mod adversary;
mod campaign;
mod injector;
mod line;
mod phases;
mod plan;

pub use campaign::{Campaign, Failure, run};
pub use plan::{Fault, Plan};
