//! What a checker says when a promise is broken.

use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Checker {
    Authentic,
    Source,
    Once,
    Order,
    Fresh,
    Secret,
    Keystream,
    Chatter,
    Turns,
    Session,
    Queue,
    Events,
    Disk,
    Recovery,
    Early,
    Status,
    Noise,
    /// The engine panicked, or would spin.
    Crash,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Breach {
    pub checker: Checker,
    pub detail: String,
}

pub(super) type Verdict<T = ()> = Result<T, Breach>;

impl Checker {
    pub(super) fn fail<T>(self, detail: String) -> Verdict<T> {
        Err(Breach { checker: self, detail })
    }

    pub(super) fn require(self, holds: bool, detail: impl FnOnce() -> String) -> Verdict {
        if holds { Ok(()) } else { self.fail(detail()) }
    }
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}] {}", format!("{:?}", self.checker).to_lowercase(), self.detail)
    }
}
