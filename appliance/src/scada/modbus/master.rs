//! At the master unit: the master's latest request, and whether a reply is in time for it.
//!
//! A reply does not say which request it answers, so a late one would pass for the answer to the
//! next. The master unit numbers each request, and the field unit returns that number with the reply.

use std::collections::BTreeSet;
use std::time::Duration;

use sspp::Instant;

use super::master_timing::MasterTiming;
use super::poll::{Encoding, Poll, is_acknowledgement};
use super::rtu;
use crate::scada::frame::{Direction, Frame, Prefix, RequestHead, tail};
use crate::scada::transactions::{
    DeviceState, Handover, LineFrame, Rejection, Sent, Timing, Transactions, UNASKED, Verdict, Via,
};

/// No device needs a longer pause after a broadcast.
const MAX_BROADCAST_PAUSE: Duration = Duration::from_millis(500);
/// After any other request, which must not make the next reply too late.
const MAX_KEPT_PAUSE: Duration = Duration::from_millis(250);
const MAX_REPLY_STARTS: usize = 16_384;

/// How a request crossed the line.
#[derive(Clone, Copy)]
struct Passage {
    via: Via,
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
    sent: Option<Passage>,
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

pub(super) struct Master {
    timing: Timing,
    encoding: Encoding,
    last_number: u8,
    latest: Option<Request>,
    unanswered: Option<Unanswered>,
    /// The last request sent, if we made it late and nothing has answered it.
    delayed: Option<(Poll, Via, Instant)>,
    /// The devices that have been seen to answer a write.
    answer_writes: BTreeSet<u8>,
    observed: MasterTiming,
    /// How the replies to all the master's polls begin.
    reply_starts: BTreeSet<[u8; 3]>,
}

impl Master {
    pub fn new(timing: Timing, encoding: Encoding, last_number: u8) -> Self {
        Self {
            timing,
            encoding,
            last_number,
            latest: None,
            unanswered: None,
            delayed: None,
            answer_writes: BTreeSet::new(),
            observed: MasterTiming::default(),
            reply_starts: BTreeSet::new(),
        }
    }

    /// Its first octet may have been read late, with others, and so may its last.
    fn span_of(&self, request: &Frame) -> (Instant, Instant) {
        let time = self.timing.plaintext.characters(request.octets.len());
        let began_at = (request.began_at - self.timing.plaintext.character_time())
            .min(request.ended_at - time);
        (began_at, began_at + time)
    }

    /// A master that hardly pauses leaves no room for our own work, but also none for a late reply
    /// to land in. So that work need not cost a poll.
    fn is_excused(&self) -> bool {
        self.timing.master_timeout.is_none() && self.observed.polls_flat_out()
    }

    /// Whether a frame is for the master's latest request, or disturbs none. A clear drop gives
    /// no number.
    fn check_number(&self, reply: LineFrame, now: Instant) -> Result<(), Rejection> {
        let Some(latest) = self.latest else { return Ok(()) };
        let is_asked = reply.octets.first() == Some(&latest.poll.address());
        let is_wanted = match (reply.number, latest.sent) {
            (Some(UNASKED), _) => {
                let timeout = self.timing.master_timeout.or(self.observed.longest_timeout());
                latest.answered_at.is_some()
                    || latest.poll.is_broadcast()
                    || (!is_asked && timeout.is_some_and(|timeout| now > latest.ended_at + timeout))
            }
            (None, Some(sent)) => (sent.via, reply.via) == (Via::Clear, Via::Clear) && is_asked,
            (number, Some(sent)) => (sent.via, sent.number) == (reply.via, number),
            (_, None) => false,
        };
        is_wanted.then_some(()).ok_or(Rejection::Late)
    }

    /// For a reply that would begin now. Once the master has given up, it would take the reply for
    /// the answer to its next request, and might stay one behind for good.
    fn check_time(&self, reply: LineFrame, now: Instant) -> Result<(), Rejection> {
        let may_answer = |poll: Poll| reply.octets.len() < 2 || poll.has_function_of(reply.octets);
        let first = self.latest.filter(|latest| {
            !latest.has_replied && reply.number != Some(UNASKED) && may_answer(latest.poll)
        });
        let Some((request, Passage { delay, limit, is_suspect, .. })) =
            first.and_then(|r| Some((r, r.sent?)))
        else {
            return Ok(());
        };
        // Some masters count from the start of their request, and some from its end. The margin is
        // for the ports' own delays, which the master counts and we cannot see.
        let may_have_given_up =
            |timeout| now + self.timing.frame_pause > request.began_at + timeout;
        let is_too_late = self
            .timing
            .master_timeout
            .or(self.observed.longest_timeout())
            .is_some_and(may_have_given_up);
        if is_suspect
            || (is_too_late && !delay.is_zero())
            || (self.timing.master_timeout.is_none() && delay > limit)
        {
            return Err(Rejection::Delayed);
        }
        let is_in_time =
            self.timing.master_timeout.is_none_or(|timeout| now <= request.ended_at + timeout);
        is_in_time.then_some(()).ok_or(Rejection::Late)
    }
}

impl Transactions for Master {
    fn reconfigure(&mut self, timing: Timing) {
        self.timing = timing;
    }

    /// The master has moved on to this request.
    fn on_device_frame(&mut self, request: &Frame) {
        let (began_at, _) = self.span_of(request);
        match self.latest {
            Some(Request { answered_at: Some(at), .. }) => {
                self.observed.on_pause(began_at.since(at))
            }
            Some(latest) if !latest.has_heard => {
                self.observed.on_unanswered(latest.poll, began_at.since(latest.began_at));
            }
            _ => {}
        }
        let poll = Poll::of(&self.encoding.rtu_form(&request.octets));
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

    /// A master pauses after a request that gets no answer, while the device acts on it. Holding
    /// frames back would shorten that pause, by more the longer the first request. Where the pause
    /// may only be a timeout, half will do, so that a queue drains.
    fn not_before(&self, began_at: Instant, _: Option<&Frame>) -> Option<Instant> {
        let Unanswered { ended_at, followed_at, is_broadcast } = self.unanswered?;
        let pause = (began_at - self.timing.plaintext.character_time()).since(ended_at);
        let kept = match is_broadcast {
            true => pause.min(MAX_BROADCAST_PAUSE),
            false => (pause / 2).min(MAX_KEPT_PAUSE),
        };
        Some(followed_at + kept)
    }

    fn next_number(&mut self, _: Via) -> Option<u8> {
        self.last_number = self.last_number.wrapping_add(1).max(UNASKED + 1);
        Some(self.last_number)
    }

    fn on_sent(
        &mut self,
        &Sent { frame: request, via, number, wait, until, is_latest, .. }: &Sent,
    ) {
        let is_excused = wait.is_behind_management && self.is_excused();
        let delay = if is_excused { Duration::ZERO } else { wait.unusual };
        let poll = Poll::of(&self.encoding.rtu_form(&request.octets));
        // A slow device may be about to answer a request that we delayed, and pass for prompt.
        let is_suspect = self.delayed.is_some_and(|(delayed, _, at)| {
            let may_be_answered =
                self.timing.master_timeout.is_none_or(|timeout| until < at + timeout);
            may_be_answered && delayed != poll && delayed.is_like(poll)
        });
        // A timeout is sure to allow for a fragment, which is within a quarter of the limit.
        let is_delayed = delay
            > if self.timing.master_timeout.is_some() { Duration::ZERO } else { wait.limit / 4 };
        self.delayed = is_delayed.then_some((poll, via, until));
        if let Some(latest) = self.latest.as_mut().filter(|_| is_latest) {
            latest.sent = Some(Passage { via, number, delay, limit: wait.limit, is_suspect });
        }
        // What we added to keep the last pause is not added again, or it would build up.
        let planned_at = self.not_before(request.began_at, None).unwrap_or(Instant::ORIGIN);
        let added = planned_at.since(wait.since).min(wait.total);
        let delivered_at = (until - added).max(planned_at + self.timing.min_crossing).min(until);
        let followed_at = match via {
            Via::Clear => until,
            _ => {
                delivered_at + self.timing.plaintext.characters(request.octets.len())
                    - self.timing.min_crossing
            }
        };
        let is_broadcast = poll.is_broadcast();
        let (_, ended_at) = self.span_of(request);
        let may_be_mute = poll.is_write() && !self.answer_writes.contains(&poll.address());
        // The answer to one that we have delayed may still be coming.
        self.unanswered =
            (is_broadcast || may_be_mute || wait.total > added + self.timing.min_crossing)
                .then_some(Unanswered { ended_at, followed_at, is_broadcast });
    }

    /// It came ahead of the reply.
    fn on_control_message(&mut self, time: Duration) {
        let is_excused = self.is_excused();
        if let Some(sent) = self.latest.as_mut().and_then(|latest| latest.sent.as_mut()) {
            sent.delay += time * u32::from(!is_excused);
        }
    }

    /// The other master unit has had an exchange since, so an answer to ours is no longer due.
    fn on_others_turn(&mut self) {
        self.delayed = None;
    }

    /// That request was lost with the session, and so was any answer to it.
    fn on_session_lost(&mut self, unit: Via) {
        self.delayed.take_if(|(_, via, _)| *via == unit);
    }

    /// Frames turn up in ciphertext by chance, so they are sought only when asked for.
    fn seeks_clear_frames(&self) -> bool {
        self.latest.and_then(|latest| latest.sent).is_some_and(|sent| sent.via == Via::Clear)
    }

    fn awaited_request(&self) -> Option<RequestHead> {
        self.latest.filter(|latest| latest.sent.is_some()).map(|latest| latest.poll.0)
    }

    fn on_line_frame(&mut self) {
        (self.unanswered, self.delayed) = (None, None);
    }

    /// A master that reads RTU by length stops where the rule or its own request says, and takes
    /// what is left for its next reply. In a frame that keeps to both, the same octets are only
    /// register data.
    fn hides_frame(&self, reply: &[u8], is_foreign: &dyn Fn(u16) -> bool) -> bool {
        let is_hidden = |rest: &[u8]| {
            rest.first().is_some_and(|&address| is_foreign(address.into()))
                && match rtu::examine(rest, Direction::Response) {
                    Prefix::Complete { .. } => true,
                    // The next genuine reply could complete it.
                    Prefix::Partial { .. } => {
                        rest.first_chunk().is_some_and(|start| self.reply_starts.contains(start))
                    }
                    Prefix::UnknownLength | Prefix::Invalid => false,
                }
        };
        let is_as_expected = || {
            rtu::examine(reply, Direction::Response) == (Prefix::Complete { len: reply.len() })
                && self.awaited_request().is_some_and(|request| Poll(request).is_fitted_by(reply))
        };
        self.encoding == Encoding::Rtu
            && !is_as_expected()
            && (1..reply.len()).any(|start| is_hidden(tail(reply, start)))
    }

    fn check(
        &self,
        reply: LineFrame,
        device: DeviceState,
        now: Instant,
    ) -> Result<Verdict, Rejection> {
        let reply = LineFrame { octets: &self.encoding.rtu_form(reply.octets), ..reply };
        self.check_number(reply, now)?;
        if !device.has_start {
            self.check_time(reply, now)?;
        }
        Ok(if device.is_sending { Verdict::Hold(None) } else { Verdict::Pass })
    }

    fn on_delivered(
        &mut self,
        reply: LineFrame,
        Handover { left_at, .. }: Handover,
        _: Instant,
    ) -> bool {
        self.on_line_frame();
        let started_at = left_at - self.timing.plaintext.characters(reply.octets.len());
        let reply = self.encoding.rtu_form(reply.octets);
        let Some(latest) = &mut self.latest else { return false };
        let is_asked = latest.poll.is_catch_all() || latest.poll.is_answered_by(&reply);
        let is_final = is_asked && !is_acknowledgement(&reply);
        (latest.has_heard, latest.has_replied) = (true, latest.has_replied || is_asked);
        self.observed.on_waiting(started_at.since(latest.began_at));
        if is_asked && latest.poll.is_write() {
            self.answer_writes.insert(latest.poll.address());
        }
        latest.answered_at = is_final.then_some(left_at).or(latest.answered_at);
        is_final
    }
}
