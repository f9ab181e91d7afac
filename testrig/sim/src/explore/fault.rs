//! What can go wrong at a choice point, and how much of it one run may have.

use std::fmt;
use std::str::FromStr;

use clap::ValueEnum;
use sspp_appliance::engine::Role;

/// The first outlasts the wait for an ACK, and a field unit's for its disk. The second outlasts
/// `max_delay`, and the wait for a management response.
pub(super) const STALLS_S: [u64; 2] = [1, 4];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum FaultKind {
    Lose,
    /// A lost message turns up after all.
    Reorder,
    Duplicate,
    Stall,
    Replay,
    Reflect,
    PowerCut,
    Restart,
    Disk,
}

/// Messages are numbered in the order of their sending.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Lose,
    Release {
        message: usize,
    },
    Duplicate,
    /// Of the arriving message and all behind it, so that timers fire first.
    Stall {
        seconds: u64,
    },
    Replay {
        message: usize,
    },
    /// Every recording goes back to its sender.
    Reflect,
    PowerCut(Role),
    /// The write has landed, and the engine never hears of it.
    PowerCutAfterWrite,
    /// In good order, as on SIGTERM.
    Restart(Role),
    SlowWrite {
        seconds: u64,
    },
    FailedWrite,
    /// The write lands, and reports an error.
    LyingWrite,
}

impl Fault {
    pub fn kind(self) -> FaultKind {
        match self {
            Self::Lose => FaultKind::Lose,
            Self::Release { .. } => FaultKind::Reorder,
            Self::Duplicate => FaultKind::Duplicate,
            Self::Stall { .. } => FaultKind::Stall,
            Self::Replay { .. } => FaultKind::Replay,
            Self::Reflect => FaultKind::Reflect,
            Self::PowerCut(_) | Self::PowerCutAfterWrite => FaultKind::PowerCut,
            Self::Restart(_) => FaultKind::Restart,
            Self::SlowWrite { .. } | Self::FailedWrite | Self::LyingWrite => FaultKind::Disk,
        }
    }

    /// A loss and its release make one fault: a reordering.
    fn cost(self) -> usize {
        usize::from(self.kind() != FaultKind::Reorder)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lose => write!(f, "lose"),
            Self::Release { message } => write!(f, "release-{message}"),
            Self::Duplicate => write!(f, "duplicate"),
            Self::Stall { seconds } => write!(f, "stall-{seconds}"),
            Self::Replay { message } => write!(f, "replay-{message}"),
            Self::Reflect => write!(f, "reflect"),
            Self::PowerCut(end) => write!(f, "cut-{}", end.name()),
            Self::PowerCutAfterWrite => write!(f, "cut-after-write"),
            Self::Restart(end) => write!(f, "restart-{}", end.name()),
            Self::SlowWrite { seconds } => write!(f, "slow-write-{seconds}"),
            Self::FailedWrite => write!(f, "failed-write"),
            Self::LyingWrite => write!(f, "lying-write"),
        }
    }
}

/// A fault at one of a run's choice points, which count from 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Choice {
    pub point: usize,
    pub fault: Fault,
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.point, self.fault)
    }
}

impl FromStr for Choice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const USAGE: &str = "expected POINT:FAULT, such as 3:lose";
        let (point, name) = text.split_once(':').ok_or(USAGE)?;
        let number = name.rsplit_once('-').and_then(|(_, last)| last.parse().ok()).unwrap_or(0);
        let fault = each_with(number).into_iter().find(|fault| fault.to_string() == name);
        Ok(Self { point: point.parse().map_err(|_| USAGE)?, fault: fault.ok_or(USAGE)? })
    }
}

fn each_with(number: usize) -> [Fault; 14] {
    let (message, seconds) = (number, number as u64);
    [
        Fault::Lose,
        Fault::Release { message },
        Fault::Duplicate,
        Fault::Stall { seconds },
        Fault::Replay { message },
        Fault::Reflect,
        Fault::PowerCut(Role::Master),
        Fault::PowerCut(Role::Field),
        Fault::PowerCutAfterWrite,
        Fault::Restart(Role::Master),
        Fault::Restart(Role::Field),
        Fault::SlowWrite { seconds },
        Fault::FailedWrite,
        Fault::LyingWrite,
    ]
}

#[derive(Debug, Clone)]
pub struct Bound {
    pub max_faults: usize,
    pub kinds: Vec<FaultKind>,
}

impl Bound {
    pub fn of_any_kind(max_faults: usize) -> Self {
        Self { max_faults, kinds: FaultKind::value_variants().into() }
    }

    pub(super) fn allows(&self, earlier: &[Choice], next: Fault) -> bool {
        let spent: usize = earlier.iter().map(|choice| choice.fault.cost()).sum();
        spent + next.cost() <= self.max_faults && self.kinds.contains(&next.kind())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_choice_is_read_back_as_it_is_printed() {
        for fault in each_with(12) {
            let choice = Choice { point: 7, fault };
            assert_eq!(choice.to_string().parse(), Ok(choice));
        }
        for text in ["lose", "x:lose", "3:replay", "3:lose-1"] {
            assert!(text.parse::<Choice>().is_err(), "{text}");
        }
    }
}
