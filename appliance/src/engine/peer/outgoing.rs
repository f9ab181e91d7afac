//! A frame from our device, until it has gone on the line.

use std::ops::Range;
use std::time::Duration;

use sspp::{Address, Endpoint, Instant, Outgoing, Protection, Purpose};

use super::Peers;
use super::queue::Label;
use super::stream::Stream;
use crate::engine::drop_reason::DropReason;
use crate::engine::line::{Backlog, Burst, NextFrame};
use crate::engine::line_settings::Role;
use crate::engine::port::Lag;
use crate::engine::route::Route;
use crate::engine::side::Side;
use crate::scada::transactions::{DeviceFrame, Match, Sent, UNASKED, Wait};
use crate::scada::{Candidate, Frame, Framer, Grammar, Octets};

/// A wait under this fraction of the delay limit is not sent, which saves a longer header.
const UNSTATED_WAIT_DIVISOR: u32 = 8;
/// What a frame should have left of its delay limit when it reaches the far unit.
const MIN_TIME_TO_RELEASE: Duration = Duration::from_millis(50);
/// A broadcast is dated early by up to this fraction of the delay limit.
const BACKDATING_DIVISOR: u32 = 16;

impl Peers {
    /// The device in the field that a frame from our own device is to or from.
    pub fn outstation(&self, frame: &[u8]) -> Option<u16> {
        self.from_device.outstation(frame, self.role.direction())
    }

    fn route(&self, frame: DeviceFrame) -> Option<Route> {
        match self.role {
            Role::Master => self.routes.to(frame.octets),
            Role::Field => self.masters.receiver(frame).map(Route::Peer),
        }
    }

    fn label(&self, frame: DeviceFrame) -> Result<Label, DropReason> {
        let route = self.route(frame).ok_or(DropReason::NoRoute)?;
        let Match { number, is_answer } = self.transactions.match_frame(frame)?;
        Ok(Label { is_answer, ..Label::new(route, self.outstation(frame.octets), number) })
    }

    /// For a frame that is still arriving, if its start shows that it can go.
    pub fn label_start(
        &self,
        &Candidate { octets, position, began_at, .. }: &Candidate,
    ) -> Option<Label> {
        let frame = DeviceFrame { octets, is_whole: false, position, began_at };
        self.transactions.may_stream(frame).then(|| self.label(frame).ok())?
    }

    /// Whether to send none of this frame until it is whole, since it may then be shortened.
    pub fn is_awaited(&self, arriving: &Candidate, lag: Option<Lag>, endpoint: &Endpoint) -> bool {
        let saving_len = || {
            let peer = self.label_start(arriving)?.route.peer()?;
            let start =
                self.from_device.packing.pack_part(arriving.octets, 0..arriving.octets.len());
            endpoint.expected_saving(peer, &start, self.from_device.likely_purpose(arriving.octets))
        };
        self.has_differences && self.streamer.is_worth_awaiting(arriving, saving_len(), lag)
    }

    pub fn purpose(&self, frame: &Frame, label: Label) -> Purpose {
        self.from_device.purpose(&frame.octets, label.is_answer)
    }

    /// Finds its route, and the request that it answers. Call once for each whole frame.
    pub fn route_frame(
        &mut self,
        frame: &Frame,
        endpoint: &Endpoint,
        now: Instant,
    ) -> Result<Label, DropReason> {
        let &Frame { ref octets, position, began_at, .. } = frame;
        let label = self.label(DeviceFrame { octets, is_whole: true, position, began_at });
        self.transactions.on_device_frame(frame);
        let lacks_session = |peer| !endpoint.has_working_session(peer, now);
        label.map(|label| Label {
            lacked_session: label.route.peer().is_some_and(lacks_session),
            ..label
        })
    }

    /// The frame's stream and the rest of its payload, if it has one that can be finished.
    pub fn finish_stream(
        &mut self,
        frame: &Frame,
        label: Label,
        now: Instant,
    ) -> Option<(Stream, Octets)> {
        let (stream, rest) = self.streamer.take_for(frame)?;
        let Label { number, route, .. } = stream.label;
        let is_good = now < frame.ended_at + self.max_wait
            && (label.number.is_none() || label.number == number);
        is_good.then_some((Stream { label: Label { number, route, ..label }, ..stream }, rest))
    }

    pub fn queue_for_line(
        &mut self,
        frame: &Frame,
        label: Label,
        now: Instant,
    ) -> Result<(), DropReason> {
        let routes = match label.route {
            Route::Broadcast => self.routes.broadcast_routes,
            _ => std::slice::from_ref(&label.route),
        };
        for &route in routes {
            self.to_line.push(
                frame.clone(),
                Label { route, ..label },
                now,
                frame.ended_at + self.max_wait,
            );
        }
        let (until, except) = self.rekey_until;
        self.to_line.excuse_rekey(routes.len(), except, until.since(now), self.handshake_time);
        if routes.is_empty() { Err(DropReason::BroadcastOff) } else { Ok(()) }
    }

    pub fn drop_stale_for_line(&mut self, endpoint: &Endpoint, now: Instant) {
        self.to_line.set_asked_at(self.asked_at());
        while let Err(reason) = self.check_front(endpoint, now) {
            self.to_line.drop_front(reason);
        }
    }

    fn check_front(&self, endpoint: &Endpoint, now: Instant) -> Result<(), DropReason> {
        let Some((frame, Label { route, number, .. })) = self.to_line.front() else {
            return Ok(());
        };
        let silent_peer = route.peer().filter(|&peer| !endpoint.has_working_session(peer, now));
        // Under overload every frame is near its limit, and the far unit would drop them all.
        let backdating = self.max_wait / BACKDATING_DIVISOR * u32::from(route == Route::Broadcast);
        let is_too_old = |time| {
            endpoint
                .max_queue_time(route.peer())
                .is_some_and(|limit| time + backdating + MIN_TIME_TO_RELEASE > limit)
        };
        let is_sendable = route != Route::Clear && silent_peer.is_none();
        // It would only hold up what is for the master unit that is polling.
        let is_left_behind =
            silent_peer.zip(self.masters.latest()).is_some_and(|(peer, latest)| peer != latest);
        if is_left_behind
            || self.to_line.has_expired(now)
            || (is_sendable && self.queue_time(now).is_some_and(is_too_old))
        {
            return Err(
                silent_peer.map_or(DropReason::Expired(Side::Ciphertext), DropReason::SiteSilent)
            );
        }
        let Some(wait) = self.front_wait(now) else { return Ok(()) };
        Ok(self.transactions.check_waiting(frame, number, wait)?)
    }

    /// Of the first frame, if it is long enough to state. Keying counts as time on the line.
    fn queue_time(&self, starts_at: Instant) -> Option<Duration> {
        let time = self.to_line.front_age(starts_at)?.saturating_sub(self.waits.keying_time);
        (time > self.max_wait / UNSTATED_WAIT_DIVISOR).then_some(time)
    }

    pub fn front_wait(&self, starts_at: Instant) -> Option<Wait> {
        let (frame, label) = self.to_line.front()?;
        Some(self.wait(frame, label, self.to_line.front_since()?, starts_at))
    }

    fn wait(&self, frame: &Frame, label: Label, since: Instant, starts_at: Instant) -> Wait {
        let not_before = self.transactions.not_before(frame.began_at, Some(frame));
        self.waits.measure(since, not_before.unwrap_or_default(), starts_at, label.lacked_session)
    }

    /// The label of the frame that is next, which is whole or else is the one that is `arriving`
    /// and could start.
    pub fn next_label(&mut self, arriving: Option<&Candidate>, now: Instant) -> Option<Label> {
        if let Some((_, label)) = self.to_line.front() {
            return Some(label);
        }
        let arriving = arriving?;
        let label = self.label_start(arriving).filter(|label| {
            matches!(label.route, Route::Peer(_)) && !self.to_line.is_in_broken_fragment()
        })?;
        self.streamer.mark_ready(arriving.position, now);
        Some(label)
    }

    /// What there is to send, but for management messages. `label` is the next frame's.
    pub fn backlog(&self, label: Option<Label>, device: &Framer, now: Instant) -> Backlog {
        let arriving = device.candidate();
        Backlog {
            frame: label.map(|label| match self.to_line.front() {
                Some((frame, _)) => self.describe(label, Some(frame)),
                None => NextFrame {
                    len: arriving.as_ref().map_or(0, Candidate::expected_len),
                    ..self.describe(label, None)
                },
            }),
            master: self.masters.latest(),
            management: None,
            managed: None,
            alarm: None,
            held_until: self.transactions.sequence_until().filter(|&until| until > now),
            frame_held_since: self.held_since(arriving.as_ref()),
            is_frame_arriving: device.is_busy(),
        }
    }

    /// What medium access needs to know of a frame, which is given if it is whole.
    fn describe(&self, label: Label, frame: Option<&Frame>) -> NextFrame {
        let frame = frame.map(|frame| frame.octets.as_slice());
        let request = frame.filter(|_| self.role == Role::Master);
        let purpose = frame.map(|frame| self.from_device.purpose(frame, label.is_answer));
        let is_reply = matches!(purpose, Some(Purpose::Reply { .. }));
        NextFrame {
            route: label.route,
            is_whole: frame.is_some(),
            len: frame.map_or(0, <[u8]>::len),
            is_answered: request.is_some_and(|request| self.from_device.is_answered(request)),
            is_last: frame.is_some_and(|frame| self.from_device.ends_answer(frame)),
            is_answer: label.is_answer,
            is_in_transaction: is_reply || label.number.is_some_and(|number| number != UNASKED),
            opens_sequence: request
                .is_some_and(|request| self.transactions.opens_sequence(request)),
            was_called_for: label.was_called_for,
        }
    }

    /// When the first frame that a call of ours may be holding up could have gone.
    fn held_since(&self, arriving: Option<&Candidate>) -> Option<Instant> {
        let whole = self.to_line.first_uncalled().map(|frame| frame.began_at);
        whole.or(arriving.map(|arriving| arriving.began_at))
    }

    /// The earliest that the next frame's protocol lets its message start.
    pub fn not_before(&self, arriving: Option<&Candidate>) -> Option<Instant> {
        match self.to_line.front() {
            Some((frame, _)) => self.transactions.not_before(frame.began_at, Some(frame)),
            None => self.transactions.not_before(arriving?.began_at, None),
        }
    }

    fn grammar_in(&self, protection: Protection) -> Grammar {
        self.from_device.packed(protection.suite().is_compact())
    }

    pub fn pack(&self, frame: &Frame, protection: Protection) -> Octets {
        self.grammar_in(protection).packing.pack_rest(&frame.octets, 0).unwrap_or_default()
    }

    /// How early a broadcast is dated. Sites follow our clock by polls, which may wait for their
    /// frames' ends, and they refuse a broadcast that seems ahead. It stays behind our last message.
    pub fn backdating(&self, burst: &Burst, line_idle: Duration) -> Duration {
        let is_alone = burst.controls == [None; 2] && burst.fragment.is_none();
        (line_idle / 2).min(self.max_wait / BACKDATING_DIVISOR) * u32::from(is_alone)
    }

    /// The header of the next frame's message.
    pub fn message(
        &self,
        label: Label,
        protection: Protection,
        arriving: Option<&Candidate>,
        endpoint: &Endpoint,
        starts_at: Instant,
    ) -> Outgoing {
        // A unit that lacks the feature would not see whose turn such a message begins.
        let queue_time =
            self.queue_time(starts_at).filter(|_| endpoint.max_queue_time(None).is_some());
        Outgoing {
            to: label.route.peer(),
            number: label.number.unwrap_or_default(),
            queue_time: queue_time.unwrap_or_default(),
            is_held_back: self
                .to_line
                .front()
                .is_some_and(|(f, _)| self.grammar_in(protection).misleads(&f.octets)),
            purpose: arriving
                .map_or(Purpose::Other, |start| self.from_device.likely_purpose(start.octets)),
        }
    }

    /// A control message holds the line until then. That excuses the wait of frames, but not of
    /// those for a peer `without_session`.
    pub fn on_control_sent(
        &mut self,
        without_session: Option<Address>,
        until: Instant,
        now: Instant,
    ) {
        let except = without_session.map(Route::Peer);
        self.rekey_until = (until, except);
        self.to_line.excuse_rekey(usize::MAX, except, until.since(now), self.handshake_time);
    }

    pub fn on_management_sent(&mut self, until: Instant, now: Instant) {
        self.waits.management_at = Some(now);
        // A shared line is kept for the answer, which is as long as a handshake message.
        self.on_control_sent(None, until + self.handshake_time / 2, now);
    }

    /// The streamed frame's message ends at `until`, when the line has sent for `line_time` in all.
    pub fn on_stream_sent(
        &mut self,
        frame: &Frame,
        stream: Stream,
        until: Instant,
        line_time: Duration,
    ) -> NextFrame {
        let Stream { label, started_at, line_time_at_start, .. } = stream;
        let wait =
            self.wait(frame, label, self.streamer.ready_since().unwrap_or(started_at), started_at);
        self.on_frame_sent(frame, label, wait, started_at..until, line_time - line_time_at_start);
        self.describe(label, Some(frame))
    }

    /// `time` is when its message is on the line, and `message_time` how much of that it fills.
    pub fn on_frame_sent(
        &mut self,
        frame: &Frame,
        label: Label,
        wait: Wait,
        time: Range<Instant>,
        message_time: Duration,
    ) {
        self.to_line.on_sent(&frame.octets, time.start, time.end);
        self.waits.on_sent(wait, time.end);
        let (via, number, is_latest) = (label.route.via(), label.number, self.to_line.is_empty());
        self.transactions.on_sent(&Sent {
            frame,
            via,
            number,
            wait,
            message_time,
            until: time.end,
            is_latest,
        });
    }
}
