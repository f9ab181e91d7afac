//! One run: a scenario, its faults, and then the proof that the units recover.

use std::fmt;

use super::case::Case;
use super::explorer::{Explorer, Point};
use super::fault::Choice;
use super::tally::Tally;
use crate::world::breach::{Breach, Checker, Verdict, catch_crash};

/// A breach, and the choices that led there.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Failure {
    pub case: Case,
    pub choices: Vec<Choice>,
    pub breach: Breach,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "breach {}\nreplay: sspp-sim explore {} --trace", self.breach, self.case)?;
        self.choices.iter().try_for_each(|choice| write!(f, " {choice}"))
    }
}

/// Returns every choice that was on offer after the last of `choices`.
pub(super) fn run(
    case: Case,
    choices: &[Choice],
    is_traced: bool,
    tally: &mut Tally,
) -> Result<Vec<Choice>, Failure> {
    tally.runs += 1;
    if let Some(last) = choices.last() {
        *tally.runs_by_last_fault.entry(last.fault.kind()).or_default() += 1;
    }
    let line = case.line();
    let outcome = catch_crash(|| {
        let mut explorer = Explorer::new(&line, is_traced, tally);
        explorer.begin(case.scenario)?;
        let offered = explorer.follow(choices)?;
        explorer.prove_recovery()?;
        explorer.world.finish()?;
        Ok(offered)
    });
    outcome.map_err(|breach| Failure { case, choices: choices.into(), breach })
}

impl Explorer<'_> {
    /// Runs until the units have settled, with each fault at its point.
    fn follow(&mut self, mut choices: &[Choice]) -> Verdict<Vec<Choice>> {
        let mut offered = Vec::new();
        for number in 0.. {
            let point = self.run_to_point()?;
            self.world.trace(0, format_args!("point {number}: {point:?}"));
            let faults = self.faults_at(point);
            match choices.split_first() {
                Some((choice, later)) if choice.point == number => {
                    let is_offered = faults.contains(&choice.fault);
                    Checker::Determinism.require(is_offered, "a fault is not on offer there")?;
                    self.inject(choice.fault, point)?;
                    choices = later;
                    continue;
                }
                Some(_) => {}
                None => {
                    self.tally.states += 1;
                    offered.extend(faults.into_iter().map(|fault| Choice { point: number, fault }));
                }
            }
            if point == Point::Settled {
                break;
            }
            self.pass(point)?;
        }
        Checker::Determinism.require(choices.is_empty(), "the run has no such point")?;
        Ok(offered)
    }

    /// A further poll must pass, and leave the units settled.
    fn prove_recovery(&mut self) -> Verdict {
        self.poll_and_settle()?;
        let now = self.world.now();
        self.tally.longest_recovery =
            self.tally.longest_recovery.max(now.since(self.last_fault_at));
        // A session that works could hide that the units can never make another.
        self.skip_to(now + self.world.line.settings().session.session_lifetime / 10 * 8);
        self.world.trace(0, format_args!("the next rekey is due"));
        self.first_message = self.recorder.messages.len();
        self.restart_recovery_clock();
        self.poll_and_settle()
    }
}
