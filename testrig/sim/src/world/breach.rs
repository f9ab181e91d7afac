//! What a checker says when a promise is broken.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Checker {
    Authentic,
    Source,
    Once,
    Order,
    Fresh,
    /// What a stream loses is reported.
    Loss,
    Secret,
    Keystream,
    Chatter,
    Collision,
    Session,
    Queue,
    Events,
    Disk,
    Recovery,
    Early,
    Status,
    /// A master unit learns of a site's alarms, and of no others.
    Alarm,
    Noise,
    /// The ends agree on session keys and on long-term keys.
    Agreement,
    /// No recording opens a session.
    Replay,
    /// A choice is on offer where it was before. Without that, an exploration would mean nothing.
    Determinism,
    /// The engine panicked, or would spin.
    Crash,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Breach {
    pub checker: Checker,
    pub detail: String,
}

pub type Verdict<T = ()> = Result<T, Breach>;

impl Checker {
    pub fn breach(self, detail: impl fmt::Display) -> Breach {
        Breach { checker: self, detail: detail.to_string() }
    }

    pub fn require(self, holds: bool, otherwise: impl fmt::Display) -> Verdict {
        if holds { Ok(()) } else { Err(self.breach(otherwise)) }
    }
}

/// Makes a breach of a panic.
pub fn catch_crash<T>(run: impl FnOnce() -> Verdict<T>) -> Verdict<T> {
    catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        Err(Checker::Crash.breach(text.or(panic.downcast_ref().copied()).unwrap_or_default()))
    })
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}] {}", format!("{:?}", self.checker).to_lowercase(), self.detail)
    }
}
