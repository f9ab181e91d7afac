//! Whole frames that wait for a port, each for a limited time.

use std::collections::VecDeque;
use std::time::Duration;

use sspp::Instant;

use super::drop_reason::DropReason;
use super::event::Events;
use super::line_settings::Role;
use super::routes::Route;
use super::settings::Settings;
use super::side::Side;
use crate::scada::dnp3::{self, Segment};
use crate::scada::{Frame, Protocol};

const MAX_FRAMES: usize = 128;
/// A DNP3 response of this many octets of frames crosses whole, however slow the port.
const MAX_RESPONSE_LEN: usize = 64 * 1024;
const MAX_RESPONSE_FRAMES: usize = 1024;

/// Where a frame is going or came from.
#[derive(Clone, Copy)]
pub(super) struct Label {
    pub route: Route,
    /// The SCADA address of the device in the field that it is to or from.
    pub address: Option<u16>,
    /// Of the Modbus request that it is or answers.
    pub number: Option<u8>,
    /// It is from our own device, which has then answered the master's request.
    pub is_answer: bool,
    /// An OPN has gone out for its sake.
    pub was_called_for: bool,
    /// It has had to wait for a session.
    pub lacked_session: bool,
}

impl Label {
    pub fn new(route: Route, address: Option<u16>, number: Option<u8>) -> Self {
        Self {
            route,
            address,
            number,
            is_answer: false,
            was_called_for: false,
            lacked_session: false,
        }
    }
}

/// How long a frame has waited for the line.
#[derive(Clone, Copy)]
pub(super) struct Wait {
    pub since: Instant,
    pub total: Duration,
    /// The most of that which its keying can have taken.
    pub keying: Duration,
    /// All but the wait behind one frame that was itself on time.
    pub unusual: Duration,
    /// The most of that which a master is taken to allow for.
    pub limit: Duration,
    pub is_behind_order: bool,
}

struct Waiting {
    frame: Frame,
    label: Label,
    since: Instant,
    deadline: Instant,
    /// Time spent behind a rekey.
    rekey_wait: Duration,
}

/// A DNP3 request or response of which some frames have gone out.
#[derive(Clone, Copy)]
struct Transfer {
    addresses: [u8; 4],
    started_at: Instant,
    sent_until: Instant,
    sent_len: usize,
    is_in_fragment: bool,
    /// A further fragment would belong to it.
    may_go_on: bool,
}

pub(super) struct FrameQueue {
    side: Side,
    protocol: Protocol,
    holds_dnp3_responses: bool,
    frames: VecDeque<Waiting>,
    transfer: Option<Transfer>,
    /// The latest frame dropped from a fragment whose end is still to come.
    broken: Option<(Segment, DropReason)>,
}

impl FrameQueue {
    pub fn new(side: Side, settings: &Settings) -> Self {
        let protocol = settings.protocol;
        let is_to_master = (settings.role == Role::Master) == (side == Side::Plaintext);
        let holds_dnp3_responses = is_to_master && protocol == Protocol::Dnp3;
        let frames = VecDeque::new();
        Self { side, protocol, holds_dnp3_responses, frames, transfer: None, broken: None }
    }

    pub fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    /// Whether the next frame may be one that is of no use.
    pub fn is_in_broken_fragment(&self) -> bool {
        self.broken.is_some()
    }

    pub fn push(
        &mut self,
        frame: Frame,
        label: Label,
        now: Instant,
        deadline: Instant,
        events: &mut Events,
    ) {
        let segment = self.segment(&frame.octets);
        let rekey_wait = Duration::ZERO;
        self.frames.push_back(Waiting { frame, label, since: now, deadline, rekey_wait });
        let (last, full) = (self.frames.len() - 1, DropReason::QueueFull(self.side));
        match self.broken.take() {
            Some((dropped, reason)) if segment.is_some_and(|s| s.follows(dropped)) => {
                self.drop_from(last, reason, events);
            }
            // The oldest fragment is on its way, and the newest command is the one that counts.
            _ if self.holds_dnp3_responses && last >= MAX_RESPONSE_FRAMES => {
                let starts = |w: &Waiting| self.segment(&w.frame.octets).is_none_or(|s| s.first);
                self.drop_from(self.frames.iter().rposition(starts).unwrap_or(last), full, events);
            }
            _ if !self.holds_dnp3_responses && last >= MAX_FRAMES => {
                self.drop_from(0, full, events)
            }
            _ => {}
        }
    }

    /// Drops a frame, and the rest of its fragment, which would only crowd out the next.
    fn drop_from(&mut self, index: usize, reason: DropReason, events: &mut Events) {
        while let Some(Waiting { frame, label, .. }) = self.frames.remove(index) {
            events.push_drop(reason, label.address);
            // With link confirms, the sender tries the frame again.
            let segment = self.segment(&frame.octets).filter(|s| !s.last && !s.is_confirmed);
            let Some(dropped) = segment else { return };
            let Some(next) = self.frames.get(index) else {
                return self.broken = Some((dropped, reason));
            };
            if !self.segment(&next.frame.octets).is_some_and(|next| next.follows(dropped)) {
                return;
            }
        }
    }

    pub fn drop_front(&mut self, reason: DropReason, events: &mut Events) {
        self.drop_from(0, reason, events);
    }

    pub fn front(&self) -> Option<(&Frame, Label)> {
        self.frames.front().map(|waiting| (&waiting.frame, waiting.label))
    }

    pub fn front_since(&self) -> Option<Instant> {
        self.frames.front().map(|waiting| waiting.since)
    }

    pub fn pop(&mut self) -> Option<(Frame, Label)> {
        self.frames.pop_front().map(|waiting| (waiting.frame, waiting.label))
    }

    pub fn clear(&mut self) {
        self.frames.clear();
        self.broken = None;
    }

    pub fn drop_where(
        &mut self,
        reason: DropReason,
        events: &mut Events,
        is_dropped: impl Fn(&Label, &[u8]) -> bool,
    ) {
        self.frames.retain(|Waiting { label, frame, .. }| {
            let is_dropped = is_dropped(label, &frame.octets);
            is_dropped.then(|| events.push_drop(reason, label.address)).is_none()
        });
    }

    pub fn note_called(&mut self, route: Route) {
        for Waiting { label, .. } in &mut self.frames {
            label.was_called_for |= label.route == route;
        }
    }

    /// The first frame that no OPN has gone out for.
    pub fn first_uncalled(&self) -> Option<&Frame> {
        self.frames.iter().find(|waiting| !waiting.label.was_called_for).map(|w| &w.frame)
    }

    /// The label of the first frame, if it has waited too long.
    pub fn expired(&self, now: Instant) -> Option<Label> {
        self.front_deadline().filter(|&at| at <= now).and(self.front()).map(|(_, label)| label)
    }

    pub fn front_deadline(&self) -> Option<Instant> {
        self.frames.front().map(|front| front.deadline + self.excused(front))
    }

    /// How much of its limit the first frame has used.
    pub fn front_age(&self, now: Instant) -> Option<Duration> {
        self.frames.front().map(|front| now.since(front.frame.ended_at + self.excused(front)))
    }

    /// Time spent behind earlier frames of the same transfer does not count, or a long response
    /// could never cross a slow line.
    fn excused(&self, front: &Waiting) -> Duration {
        let transfer = self.segment(&front.frame.octets).and_then(|s| self.continued_by(s));
        let excused = transfer.map(|t| t.sent_until.since(t.started_at.max(front.since)));
        front.rekey_wait + excused.unwrap_or_default()
    }

    /// The latest `count` frames lose `wait` to a rekey, which must not cost a frame even on the
    /// slowest line. Each is excused up to `limit` in all.
    pub fn excuse_rekey(
        &mut self,
        count: usize,
        except: Option<Route>,
        wait: Duration,
        limit: Duration,
    ) {
        let latest = self.frames.iter_mut().rev().take(count);
        for frame in latest.filter(|frame| Some(frame.label.route) != except) {
            frame.rekey_wait = (frame.rekey_wait + wait).min(limit);
        }
    }

    /// A master that has asked again has no use for further fragments of an earlier response.
    pub fn note_asked_at(&mut self, asked_at: Instant) {
        self.transfer.iter_mut().for_each(|t| t.may_go_on &= t.started_at >= asked_at);
    }

    /// Call for every frame that leaves by this port, whether it was queued or not.
    pub fn note_sent(&mut self, frame: &[u8], started_at: Instant, sent_until: Instant) {
        let Some(segment) = self.segment(frame) else { return };
        let before = self.continued_by(segment);
        // Single frames that each say they are final are a stream of reports, and go stale.
        let is_long = !segment.last || dnp3::is_followed_by_fragment(frame);
        self.transfer = Some(Transfer {
            addresses: segment.addresses,
            started_at: before.map_or(started_at, |before| before.started_at),
            sent_until,
            sent_len: before.map_or(0, |before| before.sent_len).saturating_add(frame.len()),
            is_in_fragment: !segment.last,
            may_go_on: match segment.first {
                true => is_long && self.holds_dnp3_responses,
                false => before.is_some_and(|before| before.may_go_on),
            },
        });
    }

    fn segment(&self, frame: &[u8]) -> Option<Segment> {
        dnp3::segment(frame).filter(|_| self.protocol == Protocol::Dnp3)
    }

    fn continued_by(&self, segment: Segment) -> Option<Transfer> {
        self.transfer.filter(|transfer| {
            transfer.addresses == segment.addresses
                && match segment.first {
                    true => transfer.may_go_on && transfer.sent_len < MAX_RESPONSE_LEN,
                    false => transfer.is_in_fragment,
                }
        })
    }
}
