//! At a Modbus master unit: the master's latest request, and whether a reply is in time for it.

use std::collections::BTreeSet;
use std::time::Duration;

use sspp::{Instant, Suite};

use super::UNASKED;
use super::habits::Habits;
use crate::engine::Settings;
use crate::engine::drop_reason::DropReason;
use crate::engine::queue::{Label, Wait};
use crate::engine::routes::Route;
use crate::scada::modbus::{self, Poll};
use crate::scada::{Frame, Protocol};
use crate::serial::SerialFormat;

/// No device needs a longer pause after a broadcast.
const MAX_BROADCAST_PAUSE: Duration = Duration::from_millis(500);
/// After any other request, which must not make the next reply too late.
const MAX_KEPT_PAUSE: Duration = Duration::from_millis(250);
const MAX_REPLY_STARTS: usize = 16_384;
/// About what an ACK takes.
const CONTROL_CHARACTERS: usize = 90;

#[derive(Clone, Copy)]
struct Sent {
    to: Route,
    number: Option<u8>,
    /// What our own work has added to the exchange.
    delay: Duration,
    limit: Duration,
    is_suspect: bool,
}

#[derive(Clone, Copy)]
struct Request {
    poll: Poll,
    began_at: Instant,
    ended_at: Instant,
    sent: Option<Sent>,
    /// Some frame has gone to the master since, and one from the device that it asked.
    has_heard: bool,
    has_replied: bool,
    /// When its final answer left our port.
    answered_at: Option<Instant>,
}

/// A request on the line that nothing has answered.
#[derive(Clone, Copy)]
struct Unanswered {
    ended_at: Instant,
    /// The earliest start of a message whose frame would follow it with no pause.
    followed_at: Instant,
    is_broadcast: bool,
}

pub(in crate::engine) struct Requests {
    protocol: Protocol,
    plaintext: SerialFormat,
    /// The least time from the start of a message to the start of its frame at the far end.
    min_crossing: Duration,
    control_time: Duration,
    timeout: Option<Duration>,
    /// For the ports' own delays, which the master counts and we cannot see.
    timeout_margin: Duration,
    last_number: u8,
    latest: Option<Request>,
    unanswered: Option<Unanswered>,
    /// The last request sent, if we made it late and nothing has answered it.
    delayed: Option<(Poll, Instant)>,
    /// The devices that have been seen to answer a write.
    answer_writes: BTreeSet<u8>,
    habits: Habits,
    pub reply_starts: BTreeSet<[u8; 3]>,
}

impl Requests {
    /// Numbers start at random, so that a restart does not repeat the last one.
    pub fn new(settings: &Settings, first_number: u8) -> Self {
        Self {
            protocol: settings.protocol,
            plaintext: settings.plaintext,
            min_crossing: settings.ciphertext.characters(match settings.session.suite {
                Suite::CompactCutThrough => 10,
                Suite::Compact => 14,
                _ => 30,
            }),
            control_time: settings.ciphertext.characters(CONTROL_CHARACTERS),
            timeout: settings.master_timeout,
            timeout_margin: settings.frame_pause,
            last_number: first_number,
            latest: None,
            unanswered: None,
            delayed: None,
            answer_writes: BTreeSet::new(),
            habits: Habits::default(),
            reply_starts: BTreeSet::new(),
        }
    }

    pub fn reconfigure(&mut self, settings: &Settings) {
        self.timeout = settings.master_timeout;
    }

    pub fn next_number(&mut self) -> u8 {
        self.last_number = self.last_number.wrapping_add(1).max(UNASKED + 1);
        self.last_number
    }

    /// Its first octet may have been read late, with others, and so may its last.
    fn span_of(&self, request: &Frame) -> (Instant, Instant) {
        let time = self.plaintext.characters(request.octets.len());
        let began_at =
            (request.began_at - self.plaintext.character_time()).min(request.ended_at - time);
        (began_at, began_at + time)
    }

    /// The master has moved on to this request.
    pub fn note_request(&mut self, request: &Frame) {
        let (began_at, _) = self.span_of(request);
        match self.latest {
            Some(Request { answered_at: Some(at), .. }) => {
                self.habits.note_pause(began_at.since(at))
            }
            Some(latest) if !latest.has_heard => {
                self.habits.note_unanswered(latest.poll, began_at.since(latest.began_at));
            }
            _ => {}
        }
        let poll = Poll::of(&self.protocol.rtu_form(&request.octets));
        if self.reply_starts.len() >= MAX_REPLY_STARTS {
            self.reply_starts.clear();
        }
        self.reply_starts.extend(poll.reply_start().first_chunk());
        self.latest = Some(Request {
            poll,
            began_at,
            ended_at: request.ended_at,
            sent: None,
            has_heard: false,
            has_replied: false,
            answered_at: None,
        });
    }

    /// Work that has no pause to go in need not cost a poll, if the master leaves next to no pause
    /// for a late reply to land in either.
    fn is_excused(&self) -> bool {
        self.timeout.is_none() && self.habits.polls_flat_out()
    }

    /// The request's message ends at `until`.
    pub fn note_sent(
        &mut self,
        (request, label): (&Frame, Label),
        wait: Wait,
        until: Instant,
        is_latest: bool,
    ) {
        let is_excused = wait.is_behind_order && self.is_excused();
        let delay = if is_excused { Duration::ZERO } else { wait.unusual };
        let poll = Poll::of(&self.protocol.rtu_form(&request.octets));
        // A slow device may be about to answer a request that we delayed, and pass for prompt.
        let is_suspect = self.delayed.is_some_and(|(delayed, at)| {
            let may_be_answered = self.timeout.is_none_or(|timeout| until < at + timeout);
            may_be_answered && delayed != poll && delayed.is_like(poll)
        });
        let is_delayed = delay > if self.timeout.is_some() { Duration::ZERO } else { wait.limit };
        self.delayed = is_delayed.then_some((poll, until));
        if let Some(latest) = self.latest.as_mut().filter(|_| is_latest) {
            let (to, number, limit) = (label.route, label.number, wait.limit);
            latest.sent = Some(Sent { to, number, delay, limit, is_suspect });
        }
        // What we added to keep the last pause is not added again, or it would build up.
        let planned_at = self.not_before(request.began_at);
        let added = planned_at.since(wait.since).min(wait.total);
        let delivered_at = (until - added).max(planned_at + self.min_crossing).min(until);
        let followed_at = match label.route {
            Route::Clear => until,
            _ => delivered_at + self.plaintext.characters(request.octets.len()) - self.min_crossing,
        };
        let is_broadcast = self.protocol.is_broadcast(&request.octets);
        let (_, ended_at) = self.span_of(request);
        let may_be_mute = poll.is_write() && !self.answer_writes.contains(&poll.address());
        // The answer to one that we have delayed may still be coming.
        self.unanswered = (is_broadcast || may_be_mute || wait.total > added + self.min_crossing)
            .then_some(Unanswered { ended_at, followed_at, is_broadcast });
    }

    /// A master pauses after a request that gets no answer, while the device acts on it. Holding
    /// frames back would shorten that pause, by more the longer the first request. Where the pause
    /// may only be a timeout, half will do, so that a queue drains.
    pub fn not_before(&self, began_at: Instant) -> Instant {
        self.unanswered.map_or(
            Instant::ORIGIN,
            |Unanswered { ended_at, followed_at, is_broadcast }| {
                let pause = (began_at - self.plaintext.character_time()).since(ended_at);
                followed_at
                    + match is_broadcast {
                        true => pause.min(MAX_BROADCAST_PAUSE),
                        false => (pause / 2).min(MAX_KEPT_PAUSE),
                    }
            },
        )
    }

    /// It came ahead of the reply.
    pub fn note_control_heard(&mut self) {
        let is_excused = self.is_excused();
        if let Some(sent) = self.latest.as_mut().and_then(|latest| latest.sent.as_mut()) {
            sent.delay += self.control_time * u32::from(!is_excused);
        }
    }

    /// A reply has come, whether or not the master gets it.
    pub fn note_line_free(&mut self) {
        (self.unanswered, self.delayed) = (None, None);
    }

    /// It leaves our port at `left_at`. Returns whether the master has its answer.
    pub fn note_released(&mut self, reply: &[u8], left_at: Instant) -> bool {
        let started_at = left_at - self.plaintext.characters(reply.len());
        let reply = self.protocol.rtu_form(reply);
        let Some(latest) = &mut self.latest else { return false };
        let is_asked = latest.poll.is_catch_all() || latest.poll.is_answered_by(&reply);
        let is_final = is_asked && !modbus::is_acknowledgement(&reply);
        (latest.has_heard, latest.has_replied) = (true, latest.has_replied || is_asked);
        self.habits.note_waiting(started_at.since(latest.began_at));
        if is_asked && latest.poll.is_write() {
            self.answer_writes.insert(latest.poll.address());
        }
        latest.answered_at = is_final.then_some(left_at).or(latest.answered_at);
        is_final
    }

    pub fn sent_poll(&self) -> Option<Poll> {
        self.latest.filter(|latest| latest.sent.is_some()).map(|latest| latest.poll)
    }

    pub fn awaits_clear_reply(&self) -> bool {
        matches!(self.latest, Some(Request { sent: Some(Sent { to: Route::Clear, .. }), .. }))
    }

    /// Whether a frame is for the master's latest request, or disturbs none. A clear drop gives
    /// no number.
    pub fn check_number(&self, label: Label, now: Instant) -> Result<(), DropReason> {
        let Some(latest) = self.latest else { return Ok(()) };
        let is_asked = label.address == Some(latest.poll.address().into());
        let is_wanted = match (label.number, latest.sent) {
            (Some(UNASKED), _) => {
                let timeout = self.timeout.or(self.habits.longest_timeout());
                latest.answered_at.is_some()
                    || latest.poll.is_broadcast()
                    || (!is_asked && timeout.is_some_and(|timeout| now > latest.ended_at + timeout))
            }
            (None, Some(Sent { to, .. })) => {
                (to, label.route) == (Route::Clear, Route::Clear) && is_asked
            }
            (number, Some(sent)) => (sent.to, sent.number) == (label.route, number),
            (_, None) => false,
        };
        is_wanted.then_some(()).ok_or(DropReason::LateReply)
    }

    /// For a reply that would begin now. Once the master has given up, it would take the reply for
    /// the answer to its next request, and might stay one behind for good.
    pub fn check_time(&self, label: Label, reply: &[u8], now: Instant) -> Result<(), DropReason> {
        let reply = self.protocol.rtu_form(reply);
        let may_answer = |poll: Poll| reply.len() < 2 || poll.has_function_of(&reply);
        let first = self.latest.filter(|latest| {
            !latest.has_replied && label.number != Some(UNASKED) && may_answer(latest.poll)
        });
        let Some((request, Sent { delay, limit, is_suspect, .. })) =
            first.and_then(|r| Some((r, r.sent?)))
        else {
            return Ok(());
        };
        // Some masters count from the start of their request, and some from its end.
        let may_have_given_up = |timeout| now + self.timeout_margin > request.began_at + timeout;
        let is_too_late =
            self.timeout.or(self.habits.longest_timeout()).is_some_and(may_have_given_up);
        if is_suspect
            || (is_too_late && !delay.is_zero())
            || (self.timeout.is_none() && delay > limit)
        {
            return Err(DropReason::DelayedReply);
        }
        let is_in_time = self.timeout.is_none_or(|timeout| now <= request.ended_at + timeout);
        is_in_time.then_some(()).ok_or(DropReason::LateReply)
    }
}
