//! Moves the world from one point at which a fault can strike to the next, and judges each step.

use std::time::Duration;

use sspp::Event::{Refused, SessionClosed, SessionExpired, SessionOpened};
use sspp::Instant;
use sspp_appliance::engine::{Event, Finished, Role, Side, Success};

use super::keys::Keys;
use super::recorder::{Fate, Recorder};
use super::sessions::Sessions;
use super::tally::Tally;
use crate::MASTER;
use crate::wire::earlier;
use crate::world::breach::{Checker, Verdict};
use crate::world::line::Line;
use crate::world::{Observed, World};

pub(super) const ENDS: [Role; 2] = [Role::Master, Role::Field];
pub(super) const POLL_PERIOD: Duration = Duration::from_secs(2);
/// A device begins a frame this long after its cue, so that the units' timers fire first.
pub(super) const TURNAROUND: Duration = Duration::from_millis(25);
const WRITE_TIME: Duration = Duration::from_millis(20);
/// Longer than a unit and its device take to answer.
const QUIET: Duration = Duration::from_millis(100);
/// A write's point is this far ahead of its end, so that a turn there does not complete it.
const TICK: Duration = Duration::from_nanos(1);
const MAX_STEPS_PER_INSTANT: u32 = 1000;
/// From the last fault, until a poll that began after it has passed.
const MAX_OUTAGE: Duration = Duration::from_secs(20);
/// From the last fault, until the units have settled and a further poll has passed.
const MAX_RECOVERY: Duration = Duration::from_secs(40);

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

/// The operator's part in a rotation.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rotation {
    NotWanted,
    Requested {
        id: u64,
    },
    /// It failed, or the master unit restarted.
    Interrupted,
    Done,
}

/// What the latest poll waits for. Where there is a group, a broadcast follows its response.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Awaited {
    Nothing,
    Response,
    Broadcast { sent_at: Instant },
}

pub(super) struct Explorer<'a> {
    pub world: World<'a>,
    pub recorder: Recorder,
    pub tally: &'a mut Tally,
    pub next_poll_at: Option<Instant>,
    /// A session whose ACK has a lower number is not the one that is awaited.
    pub first_message: usize,
    /// Or the start of the scenario.
    pub last_fault_at: Instant,
    sessions: Sessions,
    keys: Keys,
    rotation: Rotation,
    awaited: Awaited,
    has_poll_passed: bool,
    has_polled_since_fault: bool,
    last_activity_at: Instant,
}

impl<'a> Explorer<'a> {
    pub fn new(line: &'a Line, is_traced: bool, tally: &'a mut Tally) -> Self {
        let mut world = World::new(line, fastrand::Rng::with_seed(line.spec.seed), is_traced);
        ENDS.into_iter().for_each(|at| world.link.disk(at).task_time = WRITE_TIME);
        Self {
            world,
            recorder: Recorder::default(),
            tally,
            next_poll_at: None,
            first_message: 0,
            last_fault_at: Instant::ORIGIN,
            sessions: Sessions::default(),
            keys: Keys::default(),
            rotation: Rotation::NotWanted,
            awaited: Awaited::Nothing,
            has_poll_passed: false,
            has_polled_since_fault: false,
            last_activity_at: Instant::ORIGIN,
        }
    }

    /// Of two at one instant, the first that is listed here.
    fn next_point(&mut self) -> (Instant, Point) {
        let writes = ENDS.map(|at| {
            (self.world.link.write_ends_at(at).map(|ends_at| ends_at - TICK), Point::Write { at })
        });
        let arrivals = ENDS.map(|from| (self.recorder.next_arrival(from), Point::Arrival { from }));
        let is_idle = writes.iter().chain(&arrivals).all(|(at, _)| at.is_none());
        let settles_at = (is_idle && self.has_result()).then(|| self.last_activity_at + QUIET);
        let others = [(self.next_poll_at, Point::Poll), (settles_at, Point::Settled)];
        let all = writes.into_iter().chain(arrivals).chain(others);
        let due = all.filter_map(|(at, point)| Some((at?.max(self.world.now()), point)));
        due.min_by_key(|&(at, _)| at).expect("the master keeps polling")
    }

    pub fn run_to_point(&mut self) -> Verdict<Point> {
        let mut steps_at_this_instant = 0;
        loop {
            self.check_recovery()?;
            // Only now, so that the request cannot be what brings the polls back.
            if self.rotation == Rotation::Interrupted && self.has_polled_since_fault {
                self.rotate();
            }
            let ((point_at, point), now) = (self.next_point(), self.world.now());
            let step_at = earlier(self.world.link.next_activity(), self.world.devices.next_due());
            let Some(step_at) = step_at.filter(|&at| at <= point_at) else {
                self.world.link.run_for(point_at.since(now));
                return Ok(point);
            };
            steps_at_this_instant = if step_at > now { 0 } else { steps_at_this_instant + 1 };
            Checker::Crash
                .require(steps_at_this_instant < MAX_STEPS_PER_INSTANT, "a unit spins")?;
            self.step(step_at.since(now), None)?;
            if self.world.devices.next_due().is_some_and(|at| at <= step_at) {
                self.last_activity_at = self.world.now();
                self.world.send_due();
            }
        }
    }

    /// With no faults, until a further poll has passed and the units have settled.
    pub fn poll_and_settle(&mut self) -> Verdict {
        self.has_poll_passed = false;
        self.poll();
        loop {
            match self.run_to_point()? {
                Point::Settled if self.has_poll_passed => return Ok(()),
                point => self.pass(point)?,
            }
        }
    }

    /// Goes through the point with no fault.
    pub fn pass(&mut self, point: Point) -> Verdict {
        self.last_activity_at = self.world.now();
        match point {
            Point::Arrival { from } => {
                let number = self.recorder.take(from);
                self.deliver(number)?;
            }
            Point::Write { .. } => self.step(TICK, None)?,
            Point::Poll => self.poll(),
            Point::Settled => {}
        }
        Ok(())
    }

    pub fn deliver(&mut self, number: usize) -> Verdict {
        self.recorder.fates[number] = Fate::Heard;
        self.hand_over(number, 1 - self.recorder.messages[number].from)
    }

    pub fn hand_over(&mut self, number: usize, to: usize) -> Verdict {
        self.world.trace(to, format_args!("is given {number}"));
        self.world.link.hand_over(to, Side::Ciphertext, &self.recorder.messages[number].encode());
        // This wakes it even if its port is resting, so that each effect has a known cause.
        self.world.link.operate(to, |_, _| ());
        self.step(Duration::ZERO, Some((number, to)))
    }

    pub fn poll(&mut self) {
        let now = self.world.now();
        self.world.devices.poll(1, now + TURNAROUND);
        self.awaited = Awaited::Response;
        (self.last_activity_at, self.next_poll_at) = (now, Some(now + POLL_PERIOD));
    }

    pub fn rotate(&mut self) {
        self.world.trace(MASTER, format_args!("the operator asks for a rotation"));
        self.rotation =
            Rotation::Requested { id: self.world.rotate(MASTER, 1).expect("the line is up") };
    }

    pub fn boot(&mut self, at: Role) {
        self.world.power_on(at as usize);
        self.sessions.note_boot(at, &self.recorder);
        if at == Role::Master && matches!(self.rotation, Rotation::Requested { .. }) {
            self.rotation = Rotation::Interrupted;
        }
    }

    pub fn shut_down(&mut self, at: Role) -> Verdict {
        self.world.link.shut_down(at);
        self.observe(at, None)
    }

    /// Time passes, and no timer fires before its end.
    pub fn skip_to(&mut self, until: Instant) {
        ENDS.into_iter().for_each(|at| self.world.link.suspend(at, until));
        self.world.link.run_for(until.since(self.world.now() + TICK));
    }

    /// Whether the scenario has had its result.
    fn has_result(&mut self) -> bool {
        self.sessions.shared().is_some_and(|handshake| handshake.ack >= self.first_message)
            && matches!(self.rotation, Rotation::NotWanted | Rotation::Done)
            && Keys::are_settled(&mut self.world.link)
    }

    pub fn restart_recovery_clock(&mut self) {
        (self.last_fault_at, self.last_activity_at) = (self.world.now(), self.world.now());
        (self.awaited, self.has_poll_passed, self.has_polled_since_fault) =
            (Awaited::Nothing, false, false);
    }

    fn check_recovery(&mut self) -> Verdict {
        let taken = self.world.now().since(self.last_fault_at);
        if !self.has_polled_since_fault {
            self.tally.longest_outage = self.tally.longest_outage.max(taken);
            Checker::Recovery.require(taken <= MAX_OUTAGE, "no poll passes")?;
            self.has_polled_since_fault = self.has_poll_passed;
        }
        Checker::Recovery.require(taken <= MAX_RECOVERY, "the units do not settle")
    }

    /// `given` is a message that has just been handed over, and the station that has it.
    pub fn step(&mut self, duration: Duration, given: Option<(usize, usize)>) -> Verdict {
        self.world.link.run_for(duration);
        self.keys.check_disks(&mut self.world.link)?;
        for at in ENDS {
            self.observe(at, given.filter(|&(_, to)| to == at as usize).map(|(number, _)| number))?;
        }
        self.world
            .link
            .take_finished()
            .into_iter()
            .try_for_each(|done| self.note_finished(done))?;
        self.follow_poll();
        Ok(())
    }

    fn follow_poll(&mut self) {
        let World { devices, link, line, .. } = &mut self.world;
        match self.awaited {
            Awaited::Nothing => {}
            Awaited::Response if devices.is_waiting() => {}
            Awaited::Response if line.settings().broadcast.proof().is_some() => {
                devices.broadcast(link.now() + devices.gap());
                self.awaited = Awaited::Broadcast { sent_at: link.now() };
            }
            Awaited::Broadcast { sent_at }
                if devices.by_station[1].heard_broadcast_at < sent_at => {}
            _ => (self.awaited, self.has_poll_passed) = (Awaited::Nothing, true),
        }
    }

    fn observe(&mut self, at: Role, given: Option<usize>) -> Verdict {
        self.world.link.divert(at as usize);
        let Observed { messages, events } = self.world.observe(at as usize)?;
        events.into_iter().try_for_each(|event| self.note_event(at, event, given))?;
        for message in messages {
            let (kind, number) = (message.kind, self.recorder.record(message));
            self.world.trace(at as usize, format_args!("that is {number}, {kind:?}"));
            self.sessions.check_sent(number, &self.recorder)?;
        }
        Ok(())
    }

    fn note_event(&mut self, at: Role, event: Event, given: Option<usize>) -> Verdict {
        let now = self.world.now();
        match (event, given) {
            (Event::Protocol(SessionOpened(_)), _) => {
                self.sessions.check_opened(at, given, (&self.recorder, &self.keys), now)?;
            }
            (Event::Protocol(SessionClosed(_) | SessionExpired(_)), _) => {
                self.sessions.note_ended(at)
            }
            (Event::Protocol(Refused(refusal)), Some(number)) => {
                self.tally.refusals.insert(refusal);
                self.sessions.check_refused(at, (number, refusal), &self.recorder, now)?;
            }
            _ => {}
        }
        Checker::Agreement.require(event != Event::NotAFrame, "a message was decrypted wrongly")
    }

    fn note_finished(&mut self, Finished { id, result, .. }: Finished) -> Verdict {
        self.world.trace(MASTER, format_args!("request {id} ends: {result:?}"));
        let is_done = result == Ok(Success::Rotated);
        if is_done {
            let session = self.sessions.current(Role::Master);
            self.keys
                .check_rotated(&mut self.world.link, session.map(|made| made.long_term_key))?;
        }
        // The master unit also resumes a rotation by itself, under an id of its own.
        if self.rotation == (Rotation::Requested { id }) || self.rotation == Rotation::Interrupted {
            self.rotation = if is_done { Rotation::Done } else { Rotation::Interrupted };
        }
        Ok(())
    }
}
