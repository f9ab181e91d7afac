//! The differential test: one master and its devices, over a bare cable and then through the units.
//! `docs/evidence.md` describes it.

mod case;
mod device;
mod frames;
mod master;
mod trial;
mod verdict;

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt;

pub use case::{Case, PROTOCOLS, Quirk};
pub use trial::Score;
pub use verdict::{Comparison, compare};

#[derive(clap::Args)]
pub struct Campaign {
    /// The first seed
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// Take further seeds until each protocol has had this many polls. With 0, run one seed
    #[arg(long, default_value_t = 100_000)]
    pub polls: u64,
    /// Print every frame and event
    #[arg(long)]
    pub trace: bool,
}

/// Sums over the cases of one protocol that the cable recovers from.
#[derive(Default)]
pub struct Sums {
    pub cases: u64,
    pub cable: Score,
    pub units: Score,
}

#[derive(Default)]
pub struct Report {
    /// By whether the line was disturbed, and by protocol.
    pub sums: BTreeMap<(bool, &'static str), Sums>,
    /// Cases that say nothing, since the master does not recover on the cable either.
    pub unfit_cases: u64,
    pub failures: Vec<String>,
}

impl Campaign {
    pub fn run(&self) -> Report {
        let mut report = Report::default();
        for seed in self.seed.. {
            let case = Case::draw(seed);
            let comparison = compare(&case, self.trace);
            report.add(&case, &comparison);
            if report.fewest_polls() >= self.polls {
                break;
            }
        }
        // One case can be unlucky in its races. Over many, that is no excuse.
        for ((is_disturbed, protocol), Sums { cable, units, .. }) in &report.sums {
            let allowance = units.guard_drops + units.handshakes * u64::from(*is_disturbed);
            let fails_more = units.failed() > cable.failed() + allowance;
            if self.polls > 0 && (fails_more || units.wrong > cable.wrong) {
                report.failures.push(format!("{protocol}: the units do worse in all"));
            }
        }
        report
    }

    pub fn run_and_print(&self) -> Result<(), Box<dyn Error>> {
        let report = self.run();
        print!("{report}");
        if report.failures.is_empty() { Ok(()) } else { Err("worse than the cable".into()) }
    }
}

impl Report {
    fn add(&mut self, case: &Case, comparison: &Comparison) {
        let Comparison { cable, units, .. } = *comparison;
        if !cable.has_recovered() {
            self.unfit_cases += 1;
            return;
        }
        let sums =
            self.sums.entry((case.disturbance.is_some(), case.protocol().name())).or_default();
        (sums.cases, sums.cable, sums.units) =
            (sums.cases + 1, sums.cable + cable, sums.units + units);
        self.failures.extend(comparison.fault(case).map(|fault| {
            let replay = format!("sspp-sim differential --seed {} --polls 0 --trace", case.seed);
            format!("{fault}\n  {case}\n  cable {cable}\n  units {units}\n  replay: {replay}")
        }));
    }

    fn fewest_polls(&self) -> u64 {
        let polls_of = |name| {
            let sums = self.sums.iter().filter(|((_, protocol), _)| *protocol == name);
            sums.map(|(_, sums)| sums.units.polls).sum()
        };
        PROTOCOLS.iter().map(|protocol| polls_of(protocol.name())).min().unwrap_or_default()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.failures.iter().try_for_each(|failure| writeln!(f, "{failure}"))?;
        for ((is_disturbed, protocol), Sums { cases, cable, units }) in &self.sums {
            let kind =
                if *is_disturbed { "with a cut, restart or own work" } else { "undisturbed" };
            writeln!(f, "{protocol}, {kind}: {cases} cases\n  cable {cable}\n  units {units}")?;
        }
        writeln!(f, "{} more cases do not recover on the cable", self.unfit_cases)?;
        writeln!(f, "{} failures", self.failures.len())
    }
}
