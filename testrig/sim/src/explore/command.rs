//! `sspp-sim explore`.

use std::error::Error;

use clap::Args;
use sspp::Suite;
use sspp_appliance::config::value;

use super::case::{Case, LineKind, Scenario, name};
use super::fault::{Bound, Choice, FaultKind};
use super::run::{Failure, run};
use super::search::explore;
use super::tally::Tally;

#[derive(Args)]
pub struct Flags {
    /// The most faults in one run
    #[arg(long, default_value_t = 1)]
    faults: usize,
    /// Only these kinds of fault
    #[arg(long, value_delimiter = ',')]
    kinds: Vec<FaultKind>,
    /// Only these scenarios
    #[arg(long, value_delimiter = ',')]
    scenario: Vec<Scenario>,
    /// Only this suite: 1 or compact
    #[arg(long, value_parser = value::suite)]
    suite: Option<Suite>,
    /// Only this kind of line
    #[arg(long)]
    line: Option<LineKind>,
    /// Make one run, with the choices given, and print every step
    #[arg(long, conflicts_with_all = ["faults", "kinds"])]
    trace: bool,
    /// As a breach prints them
    #[arg(requires = "trace")]
    choices: Vec<Choice>,
}

impl Flags {
    pub fn run(&self) -> Result<(), Box<dyn Error>> {
        let cases: Vec<_> = Case::all().into_iter().filter(|case| self.selects(case)).collect();
        let outcome = match (&cases[..], self.trace) {
            ([], _) => return Err("no case has that line, scenario and suite".into()),
            (&[case], true) => run(case, &self.choices, true, &mut Tally::default()).map(drop),
            (_, true) => return Err("--trace needs one line, scenario and suite".into()),
            (_, false) => self.explore_each(&cases),
        };
        outcome.map_err(|failure| {
            println!("{failure}");
            "a property does not hold".into()
        })
    }

    fn selects(&self, case: &Case) -> bool {
        (self.scenario.is_empty() || self.scenario.contains(&case.scenario))
            && self.suite.is_none_or(|suite| suite == case.suite)
            && self.line.is_none_or(|line| line == case.line)
    }

    fn explore_each(&self, cases: &[Case]) -> Result<(), Failure> {
        let mut bound = Bound::of_any_kind(self.faults);
        bound.kinds.retain(|kind| self.kinds.is_empty() || self.kinds.contains(kind));
        println!("line      scenario        suite        runs    states  outage_s  recovery_s");
        let (mut runs, mut states) = (0, 0);
        for &case in cases {
            let tally = explore(case, &bound)?;
            println!(
                "{:10}{:16}{:7}{:10}{:10}{:10.1}{:12.1}",
                name(case.line),
                name(case.scenario),
                case.suite.name(),
                tally.runs,
                tally.states,
                tally.longest_outage.as_secs_f64(),
                tally.longest_recovery.as_secs_f64(),
            );
            (runs, states) = (runs + tally.runs, states + tally.states);
        }
        println!("{:33}{runs:10}{states:10}", "all");
        Ok(())
    }
}
