//! Every sequence of faults up to a bound, on two real engines: see `docs/evidence.md`.
//!
//! An engine can be neither copied nor compared. So a state is the list of [`Choice`]s that led to
//! it, and each list is run from the start.

mod case;
mod checks;
mod command;
mod explorer;
mod fault;
mod inflict;
mod prelude;
mod recorder;
mod run;
mod search;
mod tally;

pub use case::{Case, LineKind, Scenario};
pub use command::Flags;
pub use fault::{Bound, Choice, Fault, FaultKind};
pub use run::Failure;
pub use search::explore;
pub use tally::Tally;
