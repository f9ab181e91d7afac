//! `compact-cut-through`: releasing a frame while its message arrives, all but its last CRC.

mod bus;
mod caution;
mod guard;
mod schedule;

use std::time::Duration;

use sspp::{Instant, Suite};

use super::arrival::Arrival;
use super::device_port::DevicePort;
use super::drop_reason::DropReason;
use super::event::{Event, Events};
use super::line_settings::DialUp;
use super::settings::Settings;
use crate::scada::modbus::{self, Direction, Poll};
use crate::scada::{GLITCHES, Grammar, LAST_CRC_LEN, Packing, dnp3};
pub(super) use bus::Bus;
use caution::{CONTENT, Caution, RELEASE};
use guard::{Guard, SHORT_FRAME_LEN};
use schedule::{Plan, Schedule};

/// The longest Modbus reply that a count octet can give.
const MAX_REPLY_LEN: usize = 260;
/// A Modbus frame goes on after a gap of up to this and 4 characters. A device that reads by length
/// then loses nothing, and one that reads by silence has lost it either way.
const MAX_GAP: Duration = Duration::from_millis(40);
const MAX_GAP_CHARACTERS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// No message, or one whose frame's length is not yet known.
    Idle,
    Waiting(Plan),
    Releasing {
        started_at: Instant,
    },
    /// The guard has stopped a DNP3 frame, which goes on if it proves genuine.
    Paused {
        started_at: Instant,
    },
    /// This message waits for its tag.
    Held,
    Spoilt(Cause),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    Guard,
    Gap,
    Other,
}

/// What became of a frame that has proved genuine.
pub(super) enum Outcome {
    Delivered {
        started_at: Instant,
    },
    /// The device has yet to be sent it whole.
    Unsent,
    Lost(DropReason),
}

/// What must be sent so that a verified frame does not complete something spoilt.
pub(super) enum Way {
    Clear,
    /// This, and then ask again.
    After(Vec<u8>),
    /// A master that has seen a bad reply must not be sent another.
    Instead(Vec<u8>),
}

pub(super) struct CutThrough {
    grammar: Grammar,
    packing: Packing,
    schedule: Schedule,
    guard: Guard,
    trial_guard: Guard,
    caution: Caution,
    stage: Stage,
    /// The frame as far as it has come, short of its last CRC.
    frame: Vec<u8>,
    frame_len: usize,
    unpacked_len: usize,
    released_len: usize,
    /// The Modbus poll that the frame is or answers, once it has begun to go out.
    released_for: Option<Poll>,
    /// How many octets the line has brought since then.
    line_len: usize,
    has_gap: bool,
    deadline: Instant,
}

impl CutThrough {
    /// `None` where every frame is held back.
    pub fn new(settings: &Settings, grammar: Grammar) -> Option<Self> {
        // The guard does not see a modem's words, or the other devices on a two-wire bus.
        let is_allowed = settings.session.suite == Suite::CompactCutThrough
            && settings.dial_up == DialUp::Off
            && !settings.plaintext_wiring.echo
            && settings.can_release_early(grammar);
        is_allowed.then(|| Self {
            grammar,
            packing: Packing::new(grammar, true),
            schedule: Schedule::new(settings),
            guard: Guard::new(grammar),
            trial_guard: Guard::new(grammar),
            caution: Caution::default(),
            stage: Stage::Idle,
            frame: Vec::new(),
            frame_len: 0,
            unpacked_len: 0,
            released_len: 0,
            released_for: None,
            line_len: 0,
            has_gap: false,
            deadline: Instant::ORIGIN,
        })
    }

    /// Takes the payload so far.
    pub fn take(&mut self, payload: &[u8], deadline: Instant, port: &DevicePort, now: Instant) {
        if self.stage == Stage::Idle {
            let Some(frame_len) = self.packing.frame_len(payload) else { return };
            self.stage = Stage::Waiting(self.schedule.plan(port.transmitter.idle_at(now), now));
            self.frame_len = frame_len;
        }
        let end = payload.len().min(self.packing.packed_len(self.frame_len));
        for &octet in payload.get(self.unpacked_len..end).unwrap_or_default() {
            self.packing.unpack_octet(&mut self.frame, octet);
        }
        (self.unpacked_len, self.deadline) = (end, deadline + self.schedule.patience());
    }

    /// Call before a read from the line is taken.
    pub fn note_read(&mut self, len: usize) {
        self.line_len = self.line_len.saturating_add(len);
    }

    /// Call after each read from the line, with how much of the message is still to come.
    pub fn note_progress(&mut self, to_come: usize, now: Instant) {
        if let Stage::Waiting(plan) = self.stage {
            let plan =
                self.schedule.revise(plan, self.frame_len, (self.unpacked_len, to_come), now);
            self.stage = plan.map_or(Stage::Held, Stage::Waiting);
        }
    }

    /// Up to its addresses, a frame that is waiting to go out or is going.
    pub fn head(&self) -> Option<&[u8]> {
        let len = if self.is_modbus() { 1 } else { dnp3::ADDRESSES_END };
        let is_live = self.is_releasing() || matches!(self.stage, Stage::Waiting(_));
        is_live.then(|| self.frame.get(..len).unwrap_or(&self.frame))
    }

    pub fn is_releasing(&self) -> bool {
        matches!(self.stage, Stage::Releasing { .. } | Stage::Paused { .. })
    }

    fn is_modbus(&self) -> bool {
        self.grammar != Grammar::Dnp3
    }

    fn is_reply(&self) -> bool {
        self.grammar == Grammar::Modbus(Direction::Response)
    }

    /// `asked` is the request that a Modbus master awaits an answer to.
    fn poll(&self, body: &[u8], asked: Option<Poll>) -> Option<Poll> {
        if self.is_reply() { asked } else { self.is_modbus().then(|| Poll::of(body)) }
    }

    fn may_start(&mut self, asked: Option<Poll>) -> bool {
        if !self.is_modbus() {
            return self.guard.is_clean();
        }
        let Some(poll) = self.poll(&self.frame, asked) else { return false };
        let is_expected = if self.is_reply() {
            self.frame_len <= MAX_REPLY_LEN && poll.is_answered_by(&self.frame)
        } else {
            self.frame_len <= SHORT_FRAME_LEN
        };
        // A driver's glitch ahead of a frame makes a false start with one of these addresses.
        is_expected
            && !GLITCHES.iter().any(|&glitch| self.frame.starts_with(&[glitch]))
            && self.guard.is_clean()
            && !self.caution.doubts(poll)
            && self.guard.would_pass(&self.frame, self.frame_len, &mut self.trial_guard)
    }

    /// Releases what it can. `is_wanted` says that the frame could go to the device now, if genuine.
    pub fn advance(
        &mut self,
        is_wanted: bool,
        asked: Option<Poll>,
        port: &mut DevicePort,
        now: Instant,
    ) {
        match self.stage {
            Stage::Waiting(Plan { start_at: Some(start_at), .. }) => {
                let known_len = modbus::POLL_LEN.min(self.frame_len - LAST_CRC_LEN);
                let is_known = !self.is_modbus() || self.frame.len() >= known_len;
                if !is_wanted || !is_known || now < start_at.max(port.ready_to_follow_at(now)) {
                    return;
                }
                if now >= self.deadline || !self.may_start(asked) {
                    self.stage = Stage::Held;
                    return;
                }
                self.guard.begin(&self.frame, self.frame_len);
                (self.released_for, self.line_len) = (self.poll(&self.frame, asked), 0);
                self.stage = Stage::Releasing { started_at: now };
                self.release(port, now);
            }
            _ if !self.is_releasing() => {}
            _ if !is_wanted || now >= self.deadline => self.spoil(Cause::Other, port, now),
            _ if self.gives_up_at(port, now) <= now => self.spoil(Cause::Gap, port, now),
            Stage::Releasing { .. } => self.release(port, now),
            _ => {}
        }
    }

    fn gives_up_at(&self, port: &DevicePort, now: Instant) -> Instant {
        let port = &port.transmitter;
        let gap_until = port.idle_at(now) + MAX_GAP + port.format.characters(MAX_GAP_CHARACTERS);
        if self.is_modbus() { gap_until.min(self.deadline) } else { self.deadline }
    }

    fn watch_for_gap(&mut self, port: &DevicePort, now: Instant) {
        if self.released_len > 0 && port.has_run_dry(now) {
            self.has_gap = true;
            self.guard.note_gap();
        }
    }

    fn release(&mut self, port: &mut DevicePort, now: Instant) {
        while let Some(&octet) = self.frame.get(self.released_len) {
            self.watch_for_gap(port, now);
            if !self.guard.admit(octet) {
                return match self.stage {
                    Stage::Releasing { started_at } if !self.is_modbus() => {
                        self.stage = Stage::Paused { started_at };
                    }
                    _ => self.spoil(Cause::Guard, port, now),
                };
            }
            port.write(&[octet]);
            self.released_len += 1;
        }
    }

    /// Fills the frame out to its length with a wrong CRC, or a device that reads by length would
    /// take the next frame for the rest of it. After a gap a Modbus master may have asked again.
    fn spoil(&mut self, cause: Cause, port: &mut DevicePort, now: Instant) {
        self.watch_for_gap(port, now);
        if !self.is_reply() || port.can_continue(now) {
            let filler = (self.released_len..self.frame_len).map_while(|_| self.guard.filler());
            port.write(&filler.collect::<Vec<u8>>());
        }
        self.guard.note_spoilt();
        // On a bus, the next octets may be another device's. Modbus has no such cheap way out.
        while !self.is_modbus() && !self.guard.is_clean() {
            let Some(filler) = self.guard.filler() else { break };
            port.write(&[filler]);
            self.guard.note_spoilt();
        }
        self.stage = Stage::Spoilt(cause);
    }

    /// Releases no more of this message.
    pub fn stop(&mut self, port: &mut DevicePort, now: Instant) {
        match self.stage {
            _ if self.is_releasing() => self.spoil(Cause::Other, port, now),
            Stage::Waiting(_) => self.stage = Stage::Held,
            _ => {}
        }
    }

    /// The next daemon's guard will know nothing of what this one has spoilt.
    pub fn close(&mut self, port: &mut DevicePort, now: Instant) {
        self.stop(port, now);
        port.write(&self.guard.run_out());
    }

    /// The port may have dropped what it held, and will drop what is written now.
    pub fn discard(&mut self) {
        if self.is_releasing() {
            self.guard.note_spoilt();
            self.stage = Stage::Spoilt(Cause::Other);
        } else if self.stage != Stage::Idle {
            self.stage = Stage::Held;
        }
    }

    /// Verified or not: a master that has seen a bad reply moves on, and the rest may never come.
    fn end_message(&mut self) -> Stage {
        match (self.released_for.take(), self.stage) {
            (None, _) => {}
            (Some(poll), Stage::Spoilt(Cause::Guard)) => self.caution.note_trouble(poll, CONTENT),
            (Some(poll), Stage::Spoilt(_)) => self.caution.note_trouble(poll, RELEASE),
            (Some(poll), _) if self.has_gap => self.caution.note_trouble(poll, RELEASE),
            (Some(poll), _) => self.caution.note_good(poll),
        }
        self.frame.clear();
        (self.unpacked_len, self.released_len, self.has_gap) = (0, 0, false);
        std::mem::replace(&mut self.stage, Stage::Idle)
    }

    pub fn note_failed(&mut self, port: &mut DevicePort, events: &mut Events, now: Instant) {
        self.stop(port, now);
        match self.end_message() {
            Stage::Spoilt(Cause::Guard) => events.push(Event::GuardStoppedForgery),
            Stage::Spoilt(_) => events.push(Event::CutThroughSpoilt),
            _ => {}
        }
    }

    /// Takes the whole frame of a message that has been accepted.
    pub fn note_verified(
        &mut self,
        frame: &[u8],
        (is_wanted, asked): (bool, Option<Poll>),
        port: &mut DevicePort,
        (arrival, events): (&mut Arrival, &mut Events),
        now: Instant,
    ) -> Outcome {
        if let Stage::Releasing { started_at } | Stage::Paused { started_at } = self.stage {
            let sent = self.frame.get(..self.released_len).unwrap_or_default();
            let rest = frame.strip_prefix(sent).filter(|_| is_wanted);
            let is_in_time = now <= self.gives_up_at(port, now) || !self.is_modbus();
            self.watch_for_gap(port, now);
            if let Some(rest) = rest.filter(|rest| is_in_time && self.guard.finish(rest)) {
                port.write(rest);
                // A gap that only escapes made will not come again.
                self.has_gap &= !self.schedule.was_unbroken(started_at, self.line_len, now);
                self.learn(frame, asked, arrival, events);
                self.end_message();
                return Outcome::Delivered { started_at };
            }
            self.spoil(if is_in_time { Cause::Other } else { Cause::Gap }, port, now);
        }
        self.learn(frame, asked, arrival, events);
        match self.end_message() {
            // Having seen a bad reply the master may be asking again, and take this for the answer.
            Stage::Spoilt(cause) if self.is_reply() => Outcome::Lost(match cause {
                Cause::Guard => DropReason::GuardTripped,
                Cause::Gap => DropReason::Starved,
                Cause::Other => DropReason::LateReply,
            }),
            _ => Outcome::Unsent,
        }
    }

    /// From a genuine frame. A forgery cannot make us distrust the whole line.
    fn learn(
        &mut self,
        frame: &[u8],
        asked: Option<Poll>,
        arrival: &mut Arrival,
        events: &mut Events,
    ) {
        let body = frame.get(..frame.len().saturating_sub(LAST_CRC_LEN)).unwrap_or_default();
        match self.stage {
            _ if !self.is_modbus() => {}
            Stage::Spoilt(Cause::Guard) => {}
            stage if self.has_gap => {
                let was_brief = stage != Stage::Spoilt(Cause::Gap);
                if arrival.note_gap(was_brief) {
                    events.push(Event::UnsteadyLine);
                }
            }
            _ => {}
        }
        let Some(poll) = self.poll(body, asked).filter(|_| self.released_for.is_none()) else {
            return;
        };
        if self.packing.misleads(frame)
            || (self.caution.doubts(poll)
                && !self.guard.would_pass(body, frame.len(), &mut self.trial_guard))
        {
            self.caution.note_still_bad(poll);
        } else {
            self.caution.note_good(poll);
        }
    }

    /// Call before a verified frame is sent.
    pub fn clear_way(&mut self, frame: &[u8]) -> Way {
        if self.guard.pass(frame) {
            return Way::Clear;
        }
        match self.guard.decoy(frame) {
            Some(decoy) if !self.is_reply() => Way::After(decoy),
            decoy => Way::Instead(decoy.unwrap_or_default()),
        }
    }

    /// How long the line can go unread.
    pub fn input_slack(&self, port: &DevicePort, now: Instant) -> Option<Duration> {
        match self.stage {
            Stage::Waiting(plan) => {
                Some(plan.start_at.map_or(Duration::ZERO, |at| at.since(now) / 2))
            }
            Stage::Releasing { .. } => Some(port.transmitter.idle_at(now).since(now) / 2),
            _ => None,
        }
    }

    pub fn next_deadline(&self, port: &DevicePort, now: Instant) -> Option<Instant> {
        match self.stage {
            Stage::Waiting(Plan { start_at: Some(start_at), .. }) => {
                Some(start_at.max(port.ready_to_follow_at(now))).filter(|&at| at > now)
            }
            _ => self.is_releasing().then(|| self.gives_up_at(port, now)),
        }
    }
}
