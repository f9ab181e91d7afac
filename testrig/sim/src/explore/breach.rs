//! A property that did not hold, and the choices that led there.

use std::fmt;

use super::case::Case;
use super::fault::Choice;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Property {
    /// The ends agree on session keys and on long-term keys.
    Agreement,
    /// No recording opens a session or delivers a frame again.
    Replay,
    /// No state is a dead end.
    Recovery,
    /// The engine neither panics nor spins.
    Crash,
    /// A choice is on offer where it was before. Without that, the search would mean nothing.
    Determinism,
}

impl Property {
    pub(super) fn require(self, holds: bool, otherwise: &str) -> Verdict {
        if holds { Ok(()) } else { Err(self.breach(otherwise)) }
    }

    pub(super) fn breach(self, what: &str) -> Breach {
        Breach { property: self, what: what.into() }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Breach {
    pub property: Property,
    pub what: String,
}

pub(super) type Verdict<T = ()> = Result<T, Breach>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Failure {
    pub case: Case,
    pub choices: Vec<Choice>,
    pub breach: Breach,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let property = format!("{:?}", self.breach.property).to_lowercase();
        writeln!(f, "breach [{property}] {}", self.breach.what)?;
        write!(f, "replay: sspp-sim explore {} --trace", self.case)?;
        self.choices.iter().try_for_each(|choice| write!(f, " {choice}"))
    }
}
