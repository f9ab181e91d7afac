//! A master that goes through its polls one at a time, with the habits of its kind.

use std::collections::VecDeque;
use std::time::Duration;

use sspp::Instant;

use super::case::Case;
use super::device::Purpose;
use crate::Timed;
use crate::receiver::{Receiver, Transmission};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Right,
    Lost,
    /// It took another poll's reply for the answer.
    Wrong,
    /// It expects no answer.
    Sent,
}

#[derive(Clone, Copy)]
pub struct Timeouts {
    pub reply: Duration,
    /// After a request that gets no answer.
    pub turnaround: Duration,
}

#[derive(Clone, Copy)]
enum State {
    Pausing { until: Instant },
    Waiting { since: Instant, until: Instant },
    Done,
}

pub struct Master<'a> {
    case: &'a Case,
    timeouts: Timeouts,
    pub receiver: Receiver<Purpose>,
    last_octet_at: Instant,
    /// Whole replies that it has not read.
    unread: VecDeque<Transmission<Purpose>>,
    flushed_at: Instant,
    state: State,
    tries: u32,
    pub outcomes: Vec<Outcome>,
    /// The longest that a reply has needed.
    pub need: Duration,
    /// The replies that have reached its port.
    pub heard: Vec<(usize, Purpose)>,
    /// It has failed a poll on a reply that was waiting from before, and so fallen behind.
    pub has_fallen_behind: bool,
}

impl<'a> Master<'a> {
    pub fn new(case: &'a Case, timeouts: Timeouts, now: Instant) -> Self {
        Self {
            case,
            timeouts,
            receiver: Receiver::new(case.protocol(), case.settings().plaintext),
            last_octet_at: Instant::ORIGIN,
            unread: VecDeque::new(),
            flushed_at: Instant::ORIGIN,
            state: State::Pausing { until: now },
            tries: 0,
            outcomes: Vec::new(),
            need: Duration::ZERO,
            heard: Vec::new(),
            has_fallen_behind: false,
        }
    }

    pub fn hear(&mut self, (at, octet): Timed) {
        self.last_octet_at = at;
        let octet_timeout = self.case.frame_gap();
        if let (State::Waiting { until, .. }, true) =
            (&mut self.state, self.case.master.times_first_octet)
        {
            *until = (*until).max(at + octet_timeout);
        }
        if let Some(reply) = self.receiver.hear((at, octet)) {
            self.heard.push((reply.serial, reply.label));
            self.unread.extend((reply.began_at >= self.flushed_at).then_some(reply));
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        match self.state {
            // Like any device, it leaves a gap after what it has heard.
            State::Pausing { until } => Some(until.max(self.last_octet_at + self.case.frame_gap())),
            State::Waiting { until, .. } => Some(until),
            State::Done => None,
        }
    }

    /// Returns a request to send, and its serial.
    pub fn advance(&mut self, now: Instant) -> Option<(usize, Vec<u8>)> {
        self.read(now);
        self.next_deadline().filter(|&at| at <= now)?;
        let serial = self.outcomes.len();
        let request = self.case.polls[serial].request;
        if matches!(self.state, State::Waiting { .. }) {
            // It has read the start of a reply that is still coming.
            self.flushed_at = if request.is_answered() { now } else { self.flushed_at };
            self.end_try(if request.is_answered() { Outcome::Lost } else { Outcome::Sent }, now);
            return None;
        }
        if self.case.master.flushes {
            self.unread.clear();
            self.flushed_at = now;
        }
        self.tries += 1;
        let frame = request.frame(self.case.protocol(), serial);
        let Timeouts { reply, turnaround } = self.timeouts;
        let until = now + if request.is_answered() { reply } else { turnaround };
        self.state = State::Waiting { since: now, until };
        Some((serial, frame))
    }

    fn read(&mut self, now: Instant) {
        while let State::Waiting { since, .. } = self.state {
            let (serial, kind) = (self.outcomes.len(), self.case.master);
            let request = self.case.polls[serial].request;
            let unread = request.is_answered().then(|| self.unread.pop_front()).flatten();
            let Some(reply) = unread else { return };
            let answered = (self.case.polls[reply.serial].request, reply.serial);
            let fits = reply.label != Purpose::Unsolicited
                && request.passes_for(serial, answered, self.case.protocol());
            if fits && reply.label == Purpose::Acknowledgement {
                self.state = State::Waiting { since: now, until: now + self.timeouts.reply };
            } else if fits {
                let came_at = if kind.times_first_octet { reply.began_at } else { now };
                self.need = self.need.max(came_at.since(since));
                self.end_try(
                    if reply.serial == serial { Outcome::Right } else { Outcome::Wrong },
                    now,
                );
            } else if !kind.skips_misfits {
                self.has_fallen_behind |= reply.began_at < since;
                self.end_try(Outcome::Lost, now);
            }
        }
    }

    fn end_try(&mut self, outcome: Outcome, now: Instant) {
        let (kind, poll) = (self.case.master, self.case.polls[self.outcomes.len()]);
        // A reply that was waiting ends a try while its request is still going out.
        let request_time = self
            .case
            .settings()
            .plaintext
            .characters(poll.request.frame(self.case.protocol(), 0).len());
        let sent_at = match self.state {
            State::Waiting { since, .. } => since + request_time,
            _ => now,
        };
        let mut pause = kind.pause.max(self.case.frame_gap());
        if outcome != Outcome::Lost || self.tries > kind.retries {
            self.outcomes.push(outcome);
            self.tries = 0;
            pause += kind.cycle_pause * u32::from(poll.ends_cycle);
        }
        self.state = match self.outcomes.len() < self.case.polls.len() {
            true => State::Pausing { until: now.max(sent_at) + pause },
            false => State::Done,
        };
    }
}
