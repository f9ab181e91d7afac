//! At a Modbus field unit: which request each frame from the devices answers.
//!
//! A request goes to its device at once. A reply is taken for the latest request's unless there is
//! evidence against that: it began too soon, it fits only an earlier request, or it comes at an
//! unusual time for this request, and one that the device's record makes likely for an earlier.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use sspp::Instant;

use super::UNASKED;
use super::history::History;
use crate::engine::drop_reason::DropReason;
use crate::engine::queue::Wait;
use crate::engine::{Settings, Topology};
use crate::scada::modbus::{self, Digest, Poll};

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

/// A frame from the devices in RTU form, or its first octets.
#[derive(Clone, Copy)]
pub(in crate::engine) struct Heard<'a> {
    pub octets: &'a [u8],
    pub is_whole: bool,
    pub position: u64,
    pub began_at: Instant,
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

pub(in crate::engine) struct Replies {
    hold_off: Option<Duration>,
    max_own_delay: Duration,
    master_timeout: Option<Duration>,
    /// A pair carries all that it hears, as a cable would.
    filters: bool,
    /// The latest last. The others are unanswered.
    requests: VecDeque<Request>,
    turn: Turn,
    last_answer: Option<Digest>,
    /// From another master on the devices' bus.
    others_poll: Option<Poll>,
    histories: BTreeMap<u8, History>,
}

impl Replies {
    pub fn new(settings: &Settings) -> Self {
        Self {
            hold_off: settings.hold_off,
            max_own_delay: settings.max_own_delay(),
            master_timeout: settings.master_timeout,
            filters: settings.topology != Topology::PointToPoint,
            requests: VecDeque::new(),
            turn: Turn::Others,
            last_answer: None,
            others_poll: None,
            histories: BTreeMap::new(),
        }
    }

    pub fn reconfigure(&mut self, settings: &Settings) {
        (self.hold_off, self.master_timeout) = (settings.hold_off, settings.master_timeout);
    }

    pub fn asked_address(&self) -> Option<u8> {
        self.requests.back().map(|latest| latest.poll.address())
    }

    pub fn note_new_request(&mut self) {
        self.turn = Turn::Overtaken;
    }

    pub fn note_others_turn(&mut self) {
        if self.turn == Turn::Ours {
            self.turn = Turn::Others;
        }
    }

    /// With a configured hold-off, a newer request takes the place of one that is held.
    pub fn supersedes(&self) -> bool {
        self.hold_off.is_some()
    }

    fn last_open(&self, address: u8) -> Option<usize> {
        self.requests.iter().rposition(|r| r.poll.address() == address && r.state == State::Open)
    }

    /// For a request, or its first octets.
    pub fn held_until(&self, request: &[u8], now: Instant) -> Option<Instant> {
        let owed = self.requests.get(self.last_open(*request.first()?)?)?;
        let until = match self.hold_off {
            // Counted from the older request, it would be over before a patient master gave up.
            Some(hold_off) => {
                let is_recent = now < owed.left_at + hold_off * HOLD_OFFS_REMEMBERED;
                owed.held_until.or(is_recent.then(|| now.max(owed.left_at) + hold_off))?
            }
            None => {
                let is_confusable = !modbus::is_frame(request)
                    || (Digest::of(request) != owed.digest && owed.poll.is_like(Poll::of(request)));
                let window = self.histories.get(&owed.poll.address())?.late_window(now)?;
                // A longer wait would make the next reply late too. The master's timeout is at
                // most the time that it has left between the two requests.
                let timeout = self.master_timeout.unwrap_or(now.since(owed.left_at));
                let limit = self.max_own_delay.min(timeout / 2);
                Some(owed.left_at + window)
                    .filter(|&until| is_confusable && until <= now + limit)?
            }
        };
        (until > now).then_some(until)
    }

    /// Later requests do not start the hold-off again.
    pub fn note_held(&mut self, address: u8, until: Instant) {
        if let Some(owed) = self.last_open(address).and_then(|at| self.requests.get_mut(at)) {
            owed.held_until = Some(until);
        }
    }

    pub fn note_asked(
        &mut self,
        (request, number): (&[u8], Option<u8>),
        from_position: u64,
        left_at: Instant,
        is_latest: bool,
    ) {
        let kept = REQUESTS_KEPT.max(self.hold_off.unwrap_or_default() * HOLD_OFFS_REMEMBERED);
        self.requests.retain(|r| r.state != State::Settled && left_at < r.left_at + kept);
        if self.requests.len() >= MAX_REQUESTS {
            self.requests.pop_front();
        }
        let poll = Poll::of(request);
        self.requests.push_back(Request {
            poll,
            digest: Digest::of(request),
            number: number.unwrap_or(UNASKED),
            left_at,
            from_position,
            state: if poll.is_broadcast() { State::Settled } else { State::Open },
            held_until: None,
        });
        self.turn = if is_latest { Turn::Ours } else { Turn::Overtaken };
    }

    fn fits(&self, request: &Request, reply: &[u8]) -> bool {
        let is_loose = self.histories.get(&request.poll.address()).is_some_and(|h| h.is_loose);
        request.poll.is_answered_by(reply) && (is_loose || request.poll.is_fitted_by(reply))
    }

    /// The latest request, if the master still waited for it when this frame began.
    fn current(&self, frame: Heard) -> Option<&Request> {
        self.requests
            .back()
            .filter(|r| self.turn == Turn::Ours && frame.position >= r.from_position)
    }

    fn origin(&self, frame: Heard) -> Origin {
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
            let rival = (0..earlier_count).find(|&at| self.seems_late(at, awaited, frame));
            return rival.map_or(Origin::Answer, |index| Origin::Late { index, is_guess: true });
        }
        if self.filters && frame.is_whole {
            if self.others_poll.is_some_and(|poll| poll.is_answered_by(reply)) {
                return Origin::OthersFrame;
            }
            // A write's reply is the request again, so only its address can tell.
            let is_stranger = reply.first().is_some_and(|at| !self.histories.contains_key(at))
                && earlier(State::Open).is_none()
                && !current.is_some_and(|request| request.poll.is_catch_all());
            if modbus::is_request(reply) && (is_stranger || !modbus::is_reply(reply)) {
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
            Some(_) if !is_asked && self.filters && !poll.is_fitted_by(reply) => {
                Origin::OthersFrame
            }
            _ => Origin::InTurn,
        }
    }

    /// Whether a reply that fits the `awaited` request is more likely for the one at `index`.
    fn seems_late(&self, index: usize, awaited: &Request, frame: Heard) -> bool {
        let history = self.histories.get(&awaited.poll.address());
        let Some((history, earlier)) = history.zip(self.requests.get(index)) else { return false };
        let window = history.late_window(frame.began_at).filter(|_| self.hold_off.is_none());
        let after = frame.began_at.since(earlier.left_at);
        // A retry is well served by the answer to its first try.
        earlier.digest != awaited.digest
            && earlier.state == State::Open
            && !history.was_doubted
            && self.fits(earlier, frame.octets)
            && (history.is_usual(after) || window.is_some_and(|window| after <= window))
            && !history.is_usual(frame.began_at.since(awaited.left_at))
    }

    /// Whether a frame that begins so is likely enough to be the answer to go on the line at once.
    pub fn is_expected(&self, frame: Heard) -> bool {
        let Some(&source) = frame.octets.first() else { return false };
        let is_asked = |Request { poll, state, .. }: &Request| {
            *state == State::Open && (source == poll.address() || poll.is_catch_all())
        };
        !self.filters || self.current(frame).is_some_and(is_asked)
    }

    /// The number to send with a frame, and whether it ends the transaction.
    pub fn number_for(&self, frame: Heard) -> Result<(u8, bool), DropReason> {
        let latest = self.requests.back().map_or(UNASKED, |latest| latest.number);
        match self.origin(frame) {
            Origin::Answer => Ok((latest, !modbus::is_acknowledgement(frame.octets))),
            Origin::InTurn => Ok((latest, false)),
            Origin::Unasked => Ok((UNASKED, false)),
            Origin::Late { .. } | Origin::Crossed => Err(DropReason::LateReply),
            Origin::OthersRequest | Origin::OthersFrame => Err(DropReason::OthersFrame),
        }
    }

    /// For a frame that is about to go on the line.
    pub fn check_waiting(&self, number: u8, wait: Wait) -> Result<(), DropReason> {
        let is_current = self.requests.back().is_some_and(|latest| latest.number == number);
        match number {
            UNASKED => Ok(()),
            _ if !is_current || self.turn != Turn::Ours => Err(DropReason::LateReply),
            _ if wait.unusual > self.master_timeout.unwrap_or(wait.limit) => {
                Err(DropReason::DelayedReply)
            }
            _ => Ok(()),
        }
    }

    /// Call for each whole frame, after numbering it.
    pub fn note_frame(&mut self, frame: Heard) {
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
            Origin::Late { is_guess: true, .. } => history.was_doubted = true,
            Origin::Late { .. } => history.note_late(after, frame.began_at),
            _ => {
                history.note_answer(after);
                history.is_loose |= !poll.is_fitted_by(frame.octets);
                self.last_answer = Some(Digest::of(frame.octets));
            }
        }
        let own = self.requests.iter_mut().take(index + 1).rev();
        let mut own = own.filter(|request| request.poll.address() == poll.address());
        if let Some(answered) = own.next().filter(|_| !modbus::is_acknowledgement(frame.octets)) {
            answered.state = State::Settled;
        }
        own.filter(|r| r.state == State::Open).for_each(|r| r.state = State::PassedOver);
    }
}
