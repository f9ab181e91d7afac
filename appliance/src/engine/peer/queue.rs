//! Whole frames that wait for a port, each for a limited time.

use std::collections::VecDeque;
use std::time::Duration;

use sspp::{Address, Instant};

use crate::engine::drop_reason::DropReason;
use crate::engine::event::Event;
use crate::engine::line_settings::Role;
use crate::engine::route::Route;
use crate::engine::settings::Settings;
use crate::engine::side::Side;
use crate::scada::{Frame, ProtocolId, Segment};

const MAX_FRAMES: usize = 128;
/// A response of this many octets of frames crosses whole, however slow the port.
const MAX_RESPONSE_LEN: usize = 64 * 1024;
const MAX_RESPONSE_FRAMES: usize = 1024;
/// What may wait of a stream, in no more frames than a response.
const MAX_STREAM_LEN: usize = 128 * 1024;
/// With flow control, no more is taken in while so many octets or frames wait.
const ENOUGH_LEN: usize = 4096;
const ENOUGH_FRAMES: usize = 32;

/// Where a frame is going or came from.
#[derive(Clone, Copy)]
pub struct Label {
    pub route: Route,
    /// The SCADA address of the device in the field that it is to or from.
    pub address: Option<u16>,
    /// Of the request that it is or answers.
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

struct Queued {
    frame: Frame,
    label: Label,
    since: Instant,
    deadline: Instant,
    /// Time spent behind a rekey.
    rekey_wait: Duration,
}

/// A request or response of which some frames have gone out.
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

pub struct FrameQueue {
    side: Side,
    protocol: ProtocolId,
    holds_long_responses: bool,
    /// Then it is bounded by what one read can add once it nearly [has enough](Self::has_enough).
    has_flow_control: bool,
    frames: VecDeque<Queued>,
    /// Until when the port is taken by earlier frames.
    busy_until: Instant,
    transfer: Option<Transfer>,
    /// The latest frame dropped from a fragment whose end is still to come.
    broken: Option<(Segment, DropReason)>,
    /// Its drops, until the engine takes them.
    pub events: VecDeque<Event>,
}

impl FrameQueue {
    pub fn new(side: Side, settings: &Settings) -> Self {
        let protocol = settings.protocol;
        let is_to_master = (settings.role == Role::Master) == (side == Side::Plaintext);
        let holds_long_responses = is_to_master && protocol.properties().is_segmented;
        let (frames, events) = Default::default();
        Self {
            side,
            protocol,
            holds_long_responses,
            has_flow_control: side == Side::Ciphertext
                && settings.plaintext_wiring.has_flow_control,
            frames,
            busy_until: Instant::ORIGIN,
            transfer: None,
            broken: None,
            events,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    fn len(&self) -> usize {
        self.frames.iter().map(|waiting| waiting.frame.octets.len()).sum()
    }

    pub fn has_enough(&self) -> bool {
        self.has_flow_control && (self.frames.len() >= ENOUGH_FRAMES || self.len() >= ENOUGH_LEN)
    }

    /// Whether the next frame may be one that is of no use.
    pub fn is_in_broken_fragment(&self) -> bool {
        self.broken.is_some()
    }

    pub fn push(&mut self, frame: Frame, label: Label, now: Instant, deadline: Instant) {
        let segment = self.protocol.segment(&frame.octets);
        let rekey_wait = Duration::ZERO;
        self.frames.push_back(Queued { frame, label, since: now, deadline, rekey_wait });
        let (last, full) = (self.frames.len() - 1, DropReason::QueueFull(self.side));
        match self.broken.take() {
            Some((dropped, reason)) if segment.is_some_and(|s| s.follows(dropped)) => {
                self.drop_from(last, reason);
            }
            // What has come of a stream so far stays whole.
            _ if self.protocol.properties().is_stream => {
                let is_over = last >= MAX_RESPONSE_FRAMES || self.len() > MAX_STREAM_LEN;
                if is_over && !self.has_flow_control {
                    self.drop_from(last, full);
                }
            }
            // The oldest fragment is on its way, and the newest command is the one that counts.
            _ if self.holds_long_responses && last >= MAX_RESPONSE_FRAMES => {
                let starts =
                    |w: &Queued| self.protocol.segment(&w.frame.octets).is_none_or(|s| s.first);
                self.drop_from(self.frames.iter().rposition(starts).unwrap_or(last), full);
            }
            _ if !self.holds_long_responses && last >= MAX_FRAMES => self.drop_from(0, full),
            _ => {}
        }
    }

    /// Drops a frame, and the rest of its fragment, which would only crowd out the next.
    fn drop_from(&mut self, index: usize, reason: DropReason) {
        while let Some(Queued { frame, label, .. }) = self.frames.remove(index) {
            self.events.push_back(Event::Dropped(reason, label.address));
            // With link confirms, the sender tries the frame again.
            let segment =
                self.protocol.segment(&frame.octets).filter(|s| !s.last && !s.is_confirmed);
            let Some(dropped) = segment else { return };
            let Some(next) = self.frames.get(index) else {
                return self.broken = Some((dropped, reason));
            };
            if !self.protocol.segment(&next.frame.octets).is_some_and(|next| next.follows(dropped))
            {
                return;
            }
        }
    }

    pub fn drop_front(&mut self, reason: DropReason) {
        self.drop_from(0, reason);
    }

    pub fn front(&self) -> Option<(&Frame, Label)> {
        self.frames.front().map(|waiting| (&waiting.frame, waiting.label))
    }

    pub fn last_route(&self) -> Option<Route> {
        self.frames.back().map(|waiting| waiting.label.route)
    }

    pub fn front_since(&self) -> Option<Instant> {
        self.frames.front().map(|waiting| waiting.since)
    }

    pub fn pop(&mut self) -> Option<(Frame, Label)> {
        self.frames.pop_front().map(|waiting| (waiting.frame, waiting.label))
    }

    pub fn clear(&mut self) {
        self.drop_where(DropReason::Discarded, |_, _| true);
        self.broken = None;
    }

    pub fn drop_where(&mut self, reason: DropReason, is_dropped: impl Fn(&Label, &[u8]) -> bool) {
        self.frames.retain(|Queued { label, frame, .. }| {
            let is_dropped = is_dropped(label, &frame.octets);
            self.events.extend(is_dropped.then_some(Event::Dropped(reason, label.address)));
            !is_dropped
        });
    }

    pub fn redirect(&mut self, peer: Address) {
        self.frames.iter_mut().for_each(|waiting| waiting.label.route = Route::Peer(peer));
    }

    pub fn mark_called(&mut self, route: Route) {
        for Queued { label, .. } in &mut self.frames {
            label.was_called_for |= label.route == route;
        }
    }

    /// The first frame that no OPN has gone out for.
    pub fn first_uncalled(&self) -> Option<&Frame> {
        self.frames.iter().find(|waiting| !waiting.label.was_called_for).map(|w| &w.frame)
    }

    /// Whether the first frame has waited too long.
    pub fn has_expired(&self, now: Instant) -> bool {
        self.front_deadline().is_some_and(|at| at <= now)
    }

    pub fn front_deadline(&self) -> Option<Instant> {
        self.frames.front().map(|front| front.deadline + self.excused(front))
    }

    /// How much of its limit the first frame has used.
    pub fn front_age(&self, now: Instant) -> Option<Duration> {
        self.frames.front().map(|front| now.since(front.frame.ended_at + self.excused(front)))
    }

    /// Time spent behind earlier frames of the same transfer does not count, or a long response
    /// could never cross a slow line. A stream is all one transfer, its pauses included.
    fn excused(&self, front: &Queued) -> Duration {
        if self.protocol.properties().is_stream {
            let pause = front.frame.pause * u32::from(self.side == Side::Plaintext);
            return front.rekey_wait + (self.busy_until + pause).since(front.frame.ended_at);
        }
        let transfer =
            self.protocol.segment(&front.frame.octets).and_then(|s| self.continued_by(s));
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
    pub fn set_asked_at(&mut self, asked_at: Instant) {
        self.transfer.iter_mut().for_each(|t| t.may_go_on &= t.started_at >= asked_at);
    }

    pub fn on_busy(&mut self, until: Instant) {
        self.busy_until = until;
    }

    /// Call for every frame that leaves by this port, whether it was queued or not.
    pub fn on_sent(&mut self, frame: &[u8], started_at: Instant, sent_until: Instant) {
        self.on_busy(sent_until);
        let Some(segment) = self.protocol.segment(frame) else { return };
        let before = self.continued_by(segment);
        // Single frames that each say they are final are a stream of reports, and go stale.
        let is_long = !segment.last || segment.announces_more;
        self.transfer = Some(Transfer {
            addresses: segment.addresses,
            started_at: before.map_or(started_at, |before| before.started_at),
            sent_until,
            sent_len: before.map_or(0, |before| before.sent_len).saturating_add(frame.len()),
            is_in_fragment: !segment.last,
            may_go_on: match segment.first {
                true => is_long && self.holds_long_responses,
                false => before.is_some_and(|before| before.may_go_on),
            },
        });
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
