//! What an exploration met, which shows that its faults had an effect.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use sspp::Refusal;

use super::fault::FaultKind;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Tally {
    pub runs: u64,
    /// Choice points, each counted in the first run that reaches it.
    pub states: u64,
    pub runs_by_last_fault: BTreeMap<FaultKind, u64>,
    pub refusals: HashSet<Refusal>,
    /// From the last fault until a poll has passed.
    pub longest_outage: Duration,
    /// From the last fault to the end of the run.
    pub longest_recovery: Duration,
}
