//! Every sequence of faults up to a bound, on two real engines: see `docs/evidence.md`.
//!
//! An engine can be neither copied nor compared. So a state is the list of [`Choice`]s that led to
//! it, and each list is run from the start.

mod case;
mod command;
mod explorer;
mod fault;
mod inject;
mod keys;
mod recorder;
mod run;
mod search;
mod sessions;
mod setup;
mod tally;

pub use case::{Case, LineKind, Scenario};
pub use command::Flags;
pub use fault::{Bound, Choice, FaultKind};
pub use run::Failure;
pub use search::explore;
pub use tally::Tally;
