//! One run: two units, their disks and devices, and the line, on a virtual clock.

mod inflict;
mod observe;
mod prelude;
mod steps;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use sspp::Instant;
use sspp_appliance::engine::Role;

use super::breach::{Failure, Property, Verdict};
use super::case::{Case, LineKind};
use super::checks::{Keys, Sessions};
use super::devices::Devices;
use super::fault::Choice;
use super::line::Line;
use super::tally::Tally;
use crate::unit::Unit;
use crate::{Disk, LinkSpec};
use steps::Point;

const ENDS: [Role; 2] = [Role::Master, Role::Field];
const WRITE_TIME: Duration = Duration::from_millis(20);
/// From the last fault, until a poll that began after it has passed.
const MAX_OUTAGE: Duration = Duration::from_secs(20);
/// From the last fault, until the units have settled and a further poll has passed.
const MAX_RECOVERY: Duration = Duration::from_secs(40);

/// The operator's part in a rotation.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rotation {
    NotWanted,
    Ordered {
        id: u64,
    },
    /// It failed, or the master unit restarted.
    Interrupted,
    Done,
}

struct World<'a> {
    spec: LinkSpec,
    rng: fastrand::Rng,
    now: Instant,
    /// `None` only while the power is off.
    units: [Option<Unit>; 2],
    disks: [Disk; 2],
    line: Line,
    devices: Devices,
    sessions: Sessions,
    keys: Keys,
    rotation: Rotation,
    next_poll_at: Option<Instant>,
    /// Until then only input wakes the master unit.
    master_sleeps_until: Instant,
    last_activity_at: Instant,
    turns_at_this_instant: u32,
    /// Or the start of the scenario.
    last_fault_at: Instant,
    has_polled_since_fault: bool,
    /// A session whose ACK has a lower number is not the one that is awaited.
    first_message: usize,
    is_traced: bool,
    tally: &'a mut Tally,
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
    let play = AssertUnwindSafe(|| {
        let mut world = World::new(case, is_traced, tally);
        world.begin(case.scenario)?;
        let offered = world.follow(choices)?;
        world.prove_recovery()?;
        world.prove_next_rekey()?;
        Ok(offered)
    });
    let outcome = catch_unwind(play).unwrap_or_else(|_| Err(Property::Crash.breach("a panic")));
    outcome.map_err(|breach| Failure { case, choices: choices.into(), breach })
}

impl<'a> World<'a> {
    fn new(case: Case, is_traced: bool, tally: &'a mut Tally) -> Self {
        let spec = case.spec();
        Self {
            rng: fastrand::Rng::with_seed(spec.seed),
            now: Instant::ORIGIN,
            units: [None, None],
            disks: [0, 1].map(|station| Disk { task_time: WRITE_TIME, ..spec.disk_of(station) }),
            line: Line::new(spec.settings[0].ciphertext),
            devices: Devices::new(case.line != LineKind::Pair),
            sessions: Sessions::default(),
            keys: Keys::default(),
            rotation: Rotation::NotWanted,
            next_poll_at: None,
            master_sleeps_until: Instant::ORIGIN,
            last_activity_at: Instant::ORIGIN,
            turns_at_this_instant: 0,
            last_fault_at: Instant::ORIGIN,
            has_polled_since_fault: false,
            first_message: 0,
            spec,
            is_traced,
            tally,
        }
    }

    /// Runs until the units have settled, with each fault at its point.
    fn follow(&mut self, mut choices: &[Choice]) -> Verdict<Vec<Choice>> {
        let mut offered = Vec::new();
        for number in 0.. {
            let point = self.run_to_point()?;
            self.trace(format_args!("point {number}: {point:?}"));
            let faults = self.faults_at(point);
            match choices.split_first() {
                Some((choice, later)) if choice.point == number => {
                    let is_offered = faults.contains(&choice.fault);
                    Property::Determinism.require(is_offered, "a fault is not on offer there")?;
                    self.inflict(choice.fault, point)?;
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
        Property::Determinism.require(choices.is_empty(), "the run has no such point")?;
        Ok(offered)
    }

    /// A further poll must pass, and leave the units settled.
    fn prove_recovery(&mut self) -> Verdict {
        self.devices.forget_polls();
        self.poll();
        self.settle()?;
        let taken = self.now.since(self.last_fault_at);
        self.tally.longest_recovery = self.tally.longest_recovery.max(taken);
        Ok(())
    }

    /// A session that works could hide that the units can never make another.
    fn prove_next_rekey(&mut self) -> Verdict {
        self.now = self.now + self.spec.settings[0].session.session_lifetime / 10 * 8;
        self.trace(format_args!("the next rekey is due"));
        self.first_message = self.line.recordings.len();
        self.restart_recovery_clock();
        self.poll();
        self.settle()
    }

    /// With no faults, until a poll has passed and the units have settled.
    fn settle(&mut self) -> Verdict {
        loop {
            match self.run_to_point()? {
                Point::Settled if self.devices.has_poll_passed() => return Ok(()),
                point => self.pass(point)?,
            }
        }
    }

    /// Whether the scenario has had its result.
    fn has_result(&self) -> bool {
        self.sessions.shared().is_some_and(|handshake| handshake.ack >= self.first_message)
            && matches!(self.rotation, Rotation::NotWanted | Rotation::Done)
            && Keys::are_settled(&self.disks)
    }

    fn restart_recovery_clock(&mut self) {
        (self.last_fault_at, self.last_activity_at) = (self.now, self.now);
        self.has_polled_since_fault = false;
        self.devices.forget_polls();
    }

    fn check_recovery(&mut self) -> Verdict {
        let taken = self.now.since(self.last_fault_at);
        if !self.has_polled_since_fault {
            self.tally.longest_outage = self.tally.longest_outage.max(taken);
            Property::Recovery.require(taken <= MAX_OUTAGE, "no poll passes")?;
            self.has_polled_since_fault = self.devices.has_poll_passed();
        }
        Property::Recovery.require(taken <= MAX_RECOVERY, "the units do not settle")
    }

    fn unit(&mut self, at: Role) -> &mut Unit {
        self.units[at as usize].as_mut().expect("the unit is on")
    }

    fn trace(&self, what: std::fmt::Arguments) {
        if self.is_traced {
            println!("{:8.3} {what}", self.now.since(Instant::ORIGIN).as_secs_f64());
        }
    }
}
