//! One seed, or one after another until enough frames have been sent.

use std::error::Error;
use std::fmt;

use sspp::{Instant, Suite};
use sspp_appliance::config::value;

use super::injector::Injector;
use super::phases;
use super::plan::Plan;
use crate::world::breach::{Breach, catch_crash};
use crate::world::tally::{Count, Tally};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Failure {
    pub seed: u64,
    pub suite: Suite,
    pub has_standby: bool,
    pub line: String,
    pub at: Instant,
    pub breach: Breach,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, suite, has_standby, line, at, breach } = self;
        writeln!(f, "breach {breach}")?;
        writeln!(f, "  at {:.6} s on: {line}", at.since(Instant::ORIGIN).as_secs_f64())?;
        let flag = if *has_standby { " --standby" } else { "" };
        write!(f, "  replay: sspp-sim faults --seed {seed} --suite {suite}{flag} --frames 1")
    }
}

/// Follows a plan to its end or its first breach. `is_traced` prints all that happens.
pub fn run(plan: &Plan, is_traced: bool) -> (Tally, Option<Failure>) {
    let mut injector = Injector::new(plan, is_traced);
    let verdict = catch_crash(|| phases::run(plan, &mut injector));
    let failure = verdict.err().map(|breach| Failure {
        seed: plan.seed,
        suite: plan.line.suite,
        has_standby: plan.line.spec.standby().is_some(),
        line: plan.line.to_string(),
        at: injector.world.now(),
        breach,
    });
    (injector.into_tally(), failure)
}

#[derive(clap::Args)]
pub struct Campaign {
    /// The first seed
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// Take further seeds until the devices have sent this many frames
    #[arg(long, default_value_t = 100_000)]
    pub frames: u64,
    /// Only this suite
    #[arg(long, value_parser = value::suite)]
    pub suite: Option<Suite>,
    /// Give every line two master units
    #[arg(long)]
    pub standby: bool,
    /// Go on to the next seed after a breach
    #[arg(long)]
    pub keep_going: bool,
    /// Print every fault, frame, message and event
    #[arg(long)]
    pub trace: bool,
}

impl Campaign {
    pub fn run(&self, mut report: impl FnMut(Failure)) -> Tally {
        let (mut total, mut seed) = (Tally::default(), self.seed);
        loop {
            let (tally, failure) =
                run(&Plan::draw_with(seed, self.suite, self.standby), self.trace);
            total.merge(&tally);
            // A seed that sent nothing must not make the campaign endless.
            let stops =
                failure.is_some() && (!self.keep_going || tally.get(Count::FramesSent) == 0);
            failure.into_iter().for_each(&mut report);
            if stops || total.get(Count::FramesSent) >= self.frames {
                return total;
            }
            seed = seed.wrapping_add(1);
        }
    }

    pub fn run_and_print(&self) -> Result<(), Box<dyn Error>> {
        let mut breaches = 0;
        let tally = self.run(|failure| {
            println!("{failure}");
            breaches += 1;
        });
        println!("{tally}\n{:20}{breaches:>16}", "Breaches");
        if breaches == 0 { Ok(()) } else { Err("a promise was broken".into()) }
    }
}
