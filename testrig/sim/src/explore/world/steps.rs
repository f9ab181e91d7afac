//! What happens next, when nothing goes wrong.

use std::time::Duration;

use sspp::Instant;
use sspp_appliance::engine::{Goal, Role, Side};

use super::{ENDS, Rotation, World};
use crate::explore::breach::{Property, Verdict};
use crate::explore::line::Fate;
use crate::unit::Unit;

pub(super) const POLL_PERIOD: Duration = Duration::from_secs(2);
/// Longer than a unit takes to answer.
const QUIET: Duration = Duration::from_millis(100);
/// A write's point is this far ahead of its end, so that a turn there does not complete it.
const TICK: Duration = Duration::from_nanos(1);
const MAX_TURNS_PER_INSTANT: u32 = 1000;

/// A moment at which a fault can strike, named for what is about to happen.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Point {
    Arrival {
        from: Role,
    },
    Write {
        at: Role,
    },
    Poll,
    /// The scenario has had its result, and all is quiet.
    Settled,
}

#[derive(Clone, Copy)]
enum Step {
    Wake(Role),
    DeviceSends,
    Point(Point),
}

impl World<'_> {
    /// Of two at one instant, the first that is listed here.
    fn next_step(&self) -> (Instant, Step) {
        let unit = |at: Role| self.units[at as usize].as_ref();
        let wakes = ENDS.map(|at| {
            let asleep = (at == Role::Master).then_some(self.master_sleeps_until);
            let due = unit(at).and_then(|unit| unit.wakes_at(self.now));
            (due.and(due.max(asleep)), Step::Wake(at))
        });
        let writes = ENDS.map(|at| {
            let ends_at = unit(at).and_then(Unit::write_ends_at);
            (ends_at.map(|ends_at| ends_at - TICK), Step::Point(Point::Write { at }))
        });
        let arrivals =
            ENDS.map(|from| (self.line.next_arrival(from), Step::Point(Point::Arrival { from })));
        let is_idle = self.line.is_empty() && !self.units.iter().flatten().any(Unit::is_writing);
        let settles_at = (is_idle && self.has_result()).then(|| self.last_activity_at + QUIET);
        let others = [
            (self.devices.next_frame_at(), Step::DeviceSends),
            (self.next_poll_at, Step::Point(Point::Poll)),
            (settles_at, Step::Point(Point::Settled)),
        ];
        let all = wakes.into_iter().chain(writes).chain(arrivals).chain(others);
        let due = all.filter_map(|(at, step)| Some((at?.max(self.now), step)));
        due.min_by_key(|&(at, _)| at).expect("the master keeps polling")
    }

    pub(super) fn run_to_point(&mut self) -> Verdict<Point> {
        loop {
            self.check_recovery()?;
            // Only now, so that the orders cannot be what brings the polls back.
            if self.rotation == Rotation::Interrupted && self.has_polled_since_fault {
                self.order_rotation();
            }
            let (at, step) = self.next_step();
            self.turns_at_this_instant =
                if at > self.now { 0 } else { self.turns_at_this_instant + 1 };
            Property::Crash
                .require(self.turns_at_this_instant < MAX_TURNS_PER_INSTANT, "a unit spins")?;
            self.now = at;
            match step {
                Step::Point(point) => return Ok(point),
                Step::Wake(at) => self.turn(at, None)?,
                Step::DeviceSends => {
                    let (from, frame) = self.devices.take_frame();
                    self.last_activity_at = self.now;
                    self.unit(from).deliver(Side::Plaintext, frame);
                    self.turn(from, None)?;
                }
            }
        }
    }

    /// Goes through the point with no fault.
    pub(super) fn pass(&mut self, point: Point) -> Verdict {
        self.last_activity_at = self.now;
        match point {
            Point::Arrival { from } => {
                let number = self.line.take(from);
                self.deliver(number)?;
            }
            Point::Write { at } => {
                self.now = self.now + TICK;
                self.turn(at, None)?;
            }
            Point::Poll => self.poll(),
            Point::Settled => {}
        }
        Ok(())
    }

    pub(super) fn deliver(&mut self, number: usize) -> Verdict {
        let recording = &mut self.line.recordings[number];
        recording.fate = Fate::Heard;
        let to = recording.from.other();
        self.hand_over(number, to)
    }

    pub(super) fn hand_over(&mut self, number: usize, to: Role) -> Verdict {
        self.trace(format_args!("{} is given {number}", to.name()));
        let octets = self.line.recordings[number].message.octets.clone();
        self.unit(to).deliver(Side::Ciphertext, octets);
        self.turn(to, Some(number))
    }

    pub(super) fn poll(&mut self) {
        self.devices.speak(Role::Master, self.now);
        (self.last_activity_at, self.next_poll_at) = (self.now, Some(self.now + POLL_PERIOD));
    }

    pub(super) fn order_rotation(&mut self) {
        let (site, now) = (self.spec.settings[Role::Field as usize].session.address, self.now);
        self.trace(format_args!("the operator orders a rotation"));
        let id =
            self.unit(Role::Master).operate(now, |engine, _| engine.give_order(site, Goal::Rotate));
        self.rotation = Rotation::Ordered { id: id.expect("the line is up") };
    }

    pub(super) fn boot(&mut self, at: Role) {
        let (settings, disk) = (&self.spec.settings[at as usize], &self.disks[at as usize]);
        self.units[at as usize] = Some(Unit::boot(settings, disk, 0, self.rng.fork(), self.now));
        self.sessions.note_boot(at, &self.line);
        if at == Role::Master && matches!(self.rotation, Rotation::Ordered { .. }) {
            self.rotation = Rotation::Interrupted;
        }
    }
}
