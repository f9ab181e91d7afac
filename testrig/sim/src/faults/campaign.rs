//! One seed, or one after another until enough frames have been sent.

use std::fmt;

use sspp::{Instant, Suite};

use super::injector::Injector;
use super::phases;
use super::plan::Plan;
use crate::world::breach::{Breach, catch_crash};
use crate::world::tally::{Count, Tally};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Failure {
    pub seed: u64,
    pub suite: Suite,
    pub line: String,
    pub at: Instant,
    pub breach: Breach,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, suite, line, at, breach } = self;
        writeln!(f, "breach {breach}")?;
        writeln!(f, "  at {:.6} s on: {line}", at.since(Instant::ORIGIN).as_secs_f64())?;
        write!(f, "  replay: sspp-sim faults --seed {seed} --suite {suite} --frames 1")
    }
}

/// Follows a plan to its end or its first breach. `is_traced` prints all that happens.
pub fn run(plan: &Plan, is_traced: bool) -> (Tally, Option<Failure>) {
    let mut injector = Injector::new(plan, is_traced);
    let verdict = catch_crash(|| phases::run(plan, &mut injector));
    let failure = verdict.err().map(|breach| Failure {
        seed: plan.seed,
        suite: plan.line.suite,
        line: plan.line.to_string(),
        at: injector.world.now(),
        breach,
    });
    (injector.into_tally(), failure)
}

pub struct Campaign {
    pub first_seed: u64,
    /// The seed that reaches this many is the last, and is finished.
    pub frames: u64,
    /// Otherwise the seeds take the suites in turn.
    pub suite: Option<Suite>,
    pub keeps_going: bool,
    pub is_traced: bool,
}

impl Campaign {
    pub fn run(&self, mut report: impl FnMut(Failure)) -> Tally {
        let (mut total, mut seed) = (Tally::default(), self.first_seed);
        loop {
            let (tally, failure) = run(&Plan::draw(seed, self.suite), self.is_traced);
            total.merge(&tally);
            // A seed that sent nothing must not make the campaign endless.
            let stops =
                failure.is_some() && (!self.keeps_going || tally.get(Count::FramesSent) == 0);
            failure.into_iter().for_each(&mut report);
            if stops || total.get(Count::FramesSent) >= self.frames {
                return total;
            }
            seed = seed.wrapping_add(1);
        }
    }
}
