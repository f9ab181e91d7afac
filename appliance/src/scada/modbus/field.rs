//! At a field unit: which request each frame from the devices answers.
//!
//! A request goes to its device at once. A reply is matched to the latest request unless there is
//! evidence against that: it began too soon, it fits only an earlier request, or its timing better
//! fits an earlier request.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use sspp::Instant;

use super::history::History;
use super::poll::{Digest, Encoding, Poll, is_acknowledgement};
use super::rtu;
use crate::scada::frame::Frame;
use crate::scada::transactions::{
    DeviceFrame, DeviceState, Handover, LineFrame, Match, Rejection, Timing, Transactions, UNASKED,
    Verdict, Wait,
};

const MAX_REQUESTS: usize = 64;
const REQUESTS_KEPT: Duration = Duration::from_secs(30);
/// A request unanswered for this many hold-offs no longer holds up the next.
const HOLD_OFFS_REMEMBERED: u32 = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Open,
    /// Its device has answered a later one, so it was probably missed.
    PassedOver,
    Settled,
}

#[derive(Clone, Copy)]
struct Request {
    poll: Poll,
    digest: Digest,
    number: u8,
    left_at: Instant,
    /// Octets from the device before this position began before it was asked.
    from_position: u64,
    state: State,
    /// Set once a newer request waits for a configured hold-off.
    held_until: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Answer,
    /// It follows the latest request and does not end it, like a second reply.
    InTurn,
    Unasked,
    /// It answers the request at this index, and the master has moved on.
    Late {
        index: usize,
        is_guess: bool,
    },
    /// It began before the latest request.
    Crossed,
    OthersRequest,
    OthersFrame,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Turn {
    Ours,
    /// A newer request has come, and not yet gone to the device.
    Overtaken,
    Others,
}

pub(super) struct Field {
    timing: Timing,
    encoding: Encoding,
    /// The latest last. The others are unanswered.
    requests: VecDeque<Request>,
    turn: Turn,
    last_answer: Option<Digest>,
    /// From another master on the devices' bus.
    others_poll: Option<Poll>,
    histories: BTreeMap<u8, History>,
}

impl Field {
    pub fn new(timing: Timing, encoding: Encoding) -> Self {
        Self {
            timing,
            encoding,
            requests: VecDeque::new(),
            turn: Turn::Others,
            last_answer: None,
            others_poll: None,
            histories: BTreeMap::new(),
        }
    }

    fn last_open(&self, address: u8) -> Option<usize> {
        self.requests.iter().rposition(|r| r.poll.address() == address && r.state == State::Open)
    }

    /// For a request, or its first octets.
    fn held_until(&self, request: &[u8], now: Instant) -> Option<Instant> {
        let request = &self.encoding.rtu_form(request);
        let owed = self.requests.get(self.last_open(*request.first()?)?)?;
        let until = match self.timing.hold_off {
            // Counted from the older request, it would be over before a patient master gave up.
            Some(hold_off) => {
                let is_recent = now < owed.left_at + hold_off * HOLD_OFFS_REMEMBERED;
                owed.held_until.or(is_recent.then(|| now.max(owed.left_at) + hold_off))?
            }
            None => {
                let is_confusable = !rtu::is_frame(request)
                    || (Digest::of(request) != owed.digest && owed.poll.is_like(Poll::of(request)));
                let window = self.histories.get(&owed.poll.address())?.late_window(now)?;
                // A longer wait would make the next reply late too. The master's timeout is at
                // most the time that it has left between the two requests.
                let timeout = self.timing.master_timeout.unwrap_or(now.since(owed.left_at));
                let limit = self.timing.max_own_delay.min(timeout / 2);
                Some(owed.left_at + window)
                    .filter(|&until| is_confusable && until <= now + limit)?
            }
        };
        (until > now).then_some(until)
    }

    fn fits(&self, request: &Request, reply: &[u8]) -> bool {
        let is_loose = self.histories.get(&request.poll.address()).is_some_and(|h| h.is_loose);
        request.poll.is_answered_by(reply) && (is_loose || request.poll.is_fitted_by(reply))
    }

    /// The latest request, if the master still waited for it when this frame began.
    fn current(&self, frame: DeviceFrame) -> Option<&Request> {
        self.requests
            .back()
            .filter(|r| self.turn == Turn::Ours && frame.position >= r.from_position)
    }

    /// For a frame in RTU form.
    fn origin(&self, frame: DeviceFrame) -> Origin {
        let (reply, current) = (frame.octets, self.current(frame));
        let awaited = current.filter(|request| request.state == State::Open);
        let earlier_count = self.requests.len() - usize::from(current.is_some());
        let earlier = |state: State| {
            self.requests.iter().take(earlier_count).position(|request| {
                request.state == state
                    && frame.position >= request.from_position
                    && self.fits(request, reply)
            })
        };
        if let Some(awaited) = awaited.filter(|request| self.fits(request, reply)) {
            let likelier = (0..earlier_count).find(|&at| self.seems_late(at, awaited, frame));
            return likelier.map_or(Origin::Answer, |index| Origin::Late { index, is_guess: true });
        }
        if self.timing.is_multi_drop && frame.is_whole {
            if self.others_poll.is_some_and(|poll| poll.is_answered_by(reply)) {
                return Origin::OthersFrame;
            }
            // A write's reply is the request again, so only its address can tell.
            let is_stranger = reply.first().is_some_and(|at| !self.histories.contains_key(at))
                && earlier(State::Open).is_none()
                && !current.is_some_and(|request| request.poll.is_catch_all());
            if rtu::is_request(reply) && (is_stranger || !rtu::is_reply(reply)) {
                // A device may break its function's length rule.
                if !awaited.is_some_and(|request| request.poll.is_answered_by(reply)) {
                    return Origin::OthersRequest;
                }
            }
        }
        if let Some(index) = earlier(State::Open).or_else(|| earlier(State::PassedOver)) {
            // The same reply again is a second reply, unless the request was sent twice too.
            let digest = self.requests.get(index).map(|request| request.digest);
            let is_repeat = self.last_answer == Some(Digest::of(reply))
                && awaited.is_none()
                && current.is_some_and(|current| Some(current.digest) != digest);
            if !is_repeat {
                return Origin::Late { index, is_guess: false };
            }
        }
        let Some(Request { poll, .. }) = current else {
            return if self.turn == Turn::Others { Origin::Unasked } else { Origin::Crossed };
        };
        let is_asked = poll.is_catch_all() || reply.first() == Some(&poll.address());
        match awaited {
            Some(_) if is_asked && poll.has_function_of(reply) => Origin::Answer,
            // One that fits goes on, so that the master unit can name the wrong address.
            Some(_) if !is_asked && self.timing.is_multi_drop && !poll.is_fitted_by(reply) => {
                Origin::OthersFrame
            }
            _ => Origin::InTurn,
        }
    }

    /// Whether a reply that fits the `awaited` request is more likely for the one at `index`.
    fn seems_late(&self, index: usize, awaited: &Request, frame: DeviceFrame) -> bool {
        let history = self.histories.get(&awaited.poll.address());
        let Some((history, earlier)) = history.zip(self.requests.get(index)) else { return false };
        let window = history.late_window(frame.began_at).filter(|_| self.timing.hold_off.is_none());
        let after = frame.began_at.since(earlier.left_at);
        // The answer to the first try also answers a retry.
        earlier.digest != awaited.digest
            && earlier.state == State::Open
            && !history.was_guessed_late
            && self.fits(earlier, frame.octets)
            && (history.is_usual(after) || window.is_some_and(|window| after <= window))
            && !history.is_usual(frame.began_at.since(awaited.left_at))
    }
}

impl Transactions for Field {
    fn reconfigure(&mut self, timing: Timing) {
        self.timing = timing;
    }

    fn asked_address(&self) -> Option<u8> {
        self.requests.back().map(|latest| latest.poll.address())
    }

    /// If it is likely enough to be the answer.
    fn may_stream(&self, frame: DeviceFrame) -> bool {
        let Some(&source) = self.encoding.rtu_form(frame.octets).first() else { return false };
        let is_asked = |Request { poll, state, .. }: &Request| {
            *state == State::Open && (source == poll.address() || poll.is_catch_all())
        };
        !self.timing.is_multi_drop || self.current(frame).is_some_and(is_asked)
    }

    fn match_frame(&self, frame: DeviceFrame) -> Result<Match, Rejection> {
        let octets = &self.encoding.rtu_form(frame.octets);
        let latest = self.requests.back().map_or(UNASKED, |latest| latest.number);
        let (number, is_answer) = match self.origin(DeviceFrame { octets, ..frame }) {
            Origin::Answer => (latest, !is_acknowledgement(octets)),
            Origin::InTurn => (latest, false),
            Origin::Unasked => (UNASKED, false),
            Origin::Late { .. } | Origin::Crossed => return Err(Rejection::Late),
            Origin::OthersRequest | Origin::OthersFrame => return Err(Rejection::OtherMaster),
        };
        Ok(Match { number: Some(number), is_answer })
    }

    fn on_device_frame(&mut self, &Frame { ref octets, position, began_at, .. }: &Frame) {
        let octets = &self.encoding.rtu_form(octets);
        let frame = DeviceFrame { octets, is_whole: true, position, began_at };
        let (index, origin) = match self.origin(frame) {
            Origin::OthersRequest => return self.others_poll = Some(Poll::of(frame.octets)),
            Origin::OthersFrame => return self.others_poll = None,
            origin @ Origin::Answer => (self.requests.len().saturating_sub(1), origin),
            origin @ Origin::Late { index, .. } => (index, origin),
            Origin::InTurn | Origin::Unasked | Origin::Crossed => return,
        };
        let Some(&Request { poll, left_at, .. }) = self.requests.get(index) else { return };
        let history = self.histories.entry(poll.address()).or_default();
        let after = frame.began_at.since(left_at);
        match origin {
            Origin::Late { is_guess: true, .. } => history.was_guessed_late = true,
            Origin::Late { .. } => history.on_late(after, frame.began_at),
            _ => {
                history.on_answer(after);
                history.is_loose |= !poll.is_fitted_by(frame.octets);
                self.last_answer = Some(Digest::of(frame.octets));
            }
        }
        let own = self.requests.iter_mut().take(index + 1).rev();
        let mut own = own.filter(|request| request.poll.address() == poll.address());
        if let Some(answered) = own.next().filter(|_| !is_acknowledgement(frame.octets)) {
            answered.state = State::Settled;
        }
        own.filter(|r| r.state == State::Open).for_each(|r| r.state = State::PassedOver);
    }

    fn check_waiting(&self, _: &Frame, number: Option<u8>, wait: Wait) -> Result<(), Rejection> {
        let number = number.unwrap_or(UNASKED);
        let is_current = self.requests.back().is_some_and(|latest| latest.number == number);
        match number {
            UNASKED => Ok(()),
            _ if !is_current || self.turn != Turn::Ours => Err(Rejection::Late),
            _ if wait.unusual > self.timing.master_timeout.unwrap_or(wait.limit) => {
                Err(Rejection::Delayed)
            }
            _ => Ok(()),
        }
    }

    fn on_others_turn(&mut self) {
        if self.turn == Turn::Ours {
            self.turn = Turn::Others;
        }
    }

    fn on_line_frame(&mut self) {
        self.turn = Turn::Overtaken;
    }

    /// With a configured hold-off, a newer request takes the place of one that is held.
    fn supersedes(&self, queued: &[u8], now: Instant) -> bool {
        self.timing.hold_off.is_some() && self.held_until(queued, now).is_some()
    }

    fn check(
        &self,
        request: LineFrame,
        device: DeviceState,
        now: Instant,
    ) -> Result<Verdict, Rejection> {
        let until = self.held_until(request.octets, now).filter(|_| !device.has_start);
        Ok(until.map_or(Verdict::Pass, |until| Verdict::Hold(Some(until))))
    }

    /// Later requests do not start the hold-off again.
    fn on_held(&mut self, request: &[u8], until: Instant) {
        let address = Poll::of(&self.encoding.rtu_form(request)).address();
        if let Some(owed) = self.last_open(address).and_then(|at| self.requests.get_mut(at)) {
            owed.held_until = Some(until);
        }
    }

    fn on_delivered(&mut self, request: LineFrame, handover: Handover, _: Instant) -> bool {
        let (octets, left_at) = (self.encoding.rtu_form(request.octets), handover.left_at);
        let kept =
            REQUESTS_KEPT.max(self.timing.hold_off.unwrap_or_default() * HOLD_OFFS_REMEMBERED);
        self.requests.retain(|r| r.state != State::Settled && left_at < r.left_at + kept);
        if self.requests.len() >= MAX_REQUESTS {
            self.requests.pop_front();
        }
        let poll = Poll::of(&octets);
        self.requests.push_back(Request {
            poll,
            digest: Digest::of(&octets),
            number: request.number.unwrap_or(UNASKED),
            left_at,
            from_position: handover.device_position,
            state: if poll.is_broadcast() { State::Settled } else { State::Open },
            held_until: None,
        });
        self.turn = if handover.is_latest { Turn::Ours } else { Turn::Overtaken };
        false
    }
}
