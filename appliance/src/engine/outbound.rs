//! From the plaintext port to the line.

use std::time::Duration;

use sspp::{Control, CryptoError, Instant, Outgoing};

use super::drop_reason::DropReason;
use super::event::Event;
use super::intake::Intake;
use super::lengths::Lengths;
use super::line_settings::Topology;
use super::queue::{FrameQueue, Label, Wait};
use super::routes::Route;
use super::settings::Settings;
use super::shared::Shared;
use super::side::Side;
use super::stream::Streamer;
use super::transactions::Transactions;
use super::transmitter::Transmitter;
use super::turns::{Burst, Cargo, Next, Situation};
use crate::scada::{Frame, Framed, Framer, Packing, modbus};

/// Enough of any frame to tell what it answers.
const FRAME_HEAD_LEN: usize = 13;
/// A wait of up to this part of the delay limit is not worth the longer header that would state it.
const UNSTATED_WAIT_DIVISOR: u32 = 8;
/// What a frame should have left of its delay limit when it reaches the far unit.
const MIN_TIME_TO_RELEASE: Duration = Duration::from_millis(50);

pub(super) struct Outbound {
    pub line: Transmitter,
    pub framer: Framer,
    max_wait: Duration,
    handshake_time: Duration,
    /// Drops with no unit need silence between one burst and the next.
    burst_gap: Duration,
    packing: Packing,
    lengths: Lengths,
    intake: Intake,
    queue: FrameQueue,
    streamer: Streamer,
    /// The position of the arriving frame, and since when its message could have started.
    arriving: Option<(u64, Instant)>,
    /// When our last control message leaves the line, and its peer if that had no session.
    rekey_until: (Instant, Option<Route>),
    /// When there may be something to send.
    wake_at: Option<Instant>,
}

impl Outbound {
    pub fn new(settings: &Settings) -> Self {
        let is_mixed = settings.topology == Topology::Mixed;
        Self {
            line: Transmitter::new(settings, Side::Ciphertext),
            framer: Framer::new(
                settings.grammar_from(settings.role),
                settings.silences(Side::Plaintext),
            ),
            max_wait: settings.session.max_delay,
            handshake_time: settings.session.handshake_time(),
            burst_gap: settings.protocol_gap(Side::Ciphertext) * u32::from(is_mixed),
            packing: settings.packing_from(settings.role),
            lengths: Lengths::new(settings),
            intake: Intake::new(settings),
            queue: FrameQueue::new(Side::Ciphertext, settings),
            streamer: Streamer::new(settings),
            arriving: None,
            rekey_until: (Instant::ORIGIN, None),
            wake_at: None,
        }
    }

    /// A frame does not go the way that it would have gone before, nor to a `renewed` peer.
    pub fn reconfigure(&mut self, settings: &Settings, renewed: &[Route], shared: &mut Shared) {
        self.max_wait = settings.session.max_delay;
        self.lengths = Lengths::new(settings);
        self.streamer.reconfigure(settings);
        let routes = &shared.routes;
        let still_goes = |label: &Label, frame: &[u8]| match routes.to(frame) {
            Some(Route::Broadcast) => routes.broadcast_routes.contains(&label.route),
            route => route == Some(label.route) && !renewed.contains(&label.route),
        };
        let events = &mut shared.events;
        self.queue
            .drop_where(DropReason::Reloaded, events, |label, frame| !still_goes(label, frame));
        let arriving = self.streamer.current().zip(self.framer.candidate());
        if arriving.is_some_and(|(stream, frame)| !still_goes(&stream.label, frame.octets)) {
            self.streamer.give_up(&mut shared.endpoint, &mut self.line);
        }
    }

    pub fn take_ended_frames(
        &mut self,
        shared: &mut Shared,
        now: Instant,
    ) -> Result<(), CryptoError> {
        if self.streamer.has_run_dry(&self.line, now) {
            self.streamer.give_up(&mut shared.endpoint, &mut self.line);
        }
        while let Some(framed) = self.framer.poll() {
            match framed {
                Framed::Frame(frame) => self.take_frame(frame, shared, now)?,
                Framed::Junk { count } => {
                    shared.health.note_device_noise(count);
                    let is_long = count > modbus::MAX_FRAME_LEN;
                    shared.events.push(if is_long { Event::Oversize } else { Event::Junk });
                }
                Framed::BadCrc { fault, address } => {
                    shared.events.push_drop(DropReason::BadCrc(fault), Some(address.into()));
                }
            }
        }
        Ok(())
    }

    fn take_frame(
        &mut self,
        frame: Frame,
        shared: &mut Shared,
        now: Instant,
    ) -> Result<(), CryptoError> {
        let deadline = frame.ended_at + self.max_wait;
        let label = self.intake.take(&frame, shared, now);
        let stream =
            self.streamer.take_for(&frame).zip(label.ok()).filter(|((stream, _), label)| {
                now < deadline
                    && label.number.is_none_or(|number| stream.label.number == Some(number))
            });
        if let Some(((stream, rest), label)) = stream {
            self.seal(&rest, shared)?;
            let label = Label { number: stream.label.number, ..label };
            let burst = Burst::cargo(self.intake.cargo(label, Some(&frame.octets), shared), None);
            let since = self.arriving.map_or(stream.started_at, |(_, since)| since);
            let wait = self.intake.wait((&frame, label), since, stream.started_at, shared);
            self.note_sent((&frame, label), wait, stream.started_at, shared, now);
            shared.turns.note_sent(&burst, false, stream.started_at..self.line.free_at(now));
            return Ok(());
        }
        self.streamer.abandon(&mut shared.endpoint, &mut self.line);
        let label = match label {
            Ok(label) if !self.line.fits(self.lengths.of_burst(1, Some((&frame, label)))) => {
                Err(DropReason::TooLongToKey)
            }
            Ok(Label { route: Route::Broadcast, .. })
                if shared.routes.broadcast_routes.is_empty() =>
            {
                Err(DropReason::BroadcastOff)
            }
            other => other,
        };
        let label = match label {
            Ok(label) => label,
            Err(reason) => {
                shared.events.push_drop(reason, self.intake.address_of(&frame.octets));
                return Ok(());
            }
        };
        let routes = match label.route {
            Route::Broadcast => shared.routes.broadcast_routes,
            _ => std::slice::from_ref(&label.route),
        };
        for &route in routes {
            self.queue.push(
                frame.clone(),
                Label { route, ..label },
                now,
                deadline,
                &mut shared.events,
            );
        }
        let (until, except) = self.rekey_until;
        self.queue.excuse_rekey(routes.len(), except, until.since(now), self.handshake_time);
        Ok(())
    }

    /// Sends what may be sent.
    pub fn advance(&mut self, shared: &mut Shared, now: Instant) -> Result<(), CryptoError> {
        self.check_stream(shared);
        self.streamer.feed(&self.framer, &mut shared.endpoint, &mut self.line, now)?;
        self.drop_stale(shared, now);
        self.wake_at = None;
        // A message is stamped as it is made, so none is made while the port still has another.
        while self.streamer.current().is_none() && self.try_to_send(shared, now)? {}
        if !self.line.settle(self.streamer.current().is_some(), now, &mut shared.events) {
            self.queue.drop_front(DropReason::KeyingFailed, &mut shared.events);
            self.streamer.give_up(&mut shared.endpoint, &mut self.line);
            self.line.cut_off(now);
        }
        Ok(())
    }

    /// A frame's first octets may show that it is not wanted, before the far end releases any.
    fn check_stream(&mut self, shared: &mut Shared) {
        let is_new =
            self.streamer.current().is_some_and(|stream| stream.sent_len <= FRAME_HEAD_LEN);
        let start = is_new.then(|| self.framer.candidate()).flatten();
        if start.is_some_and(|start| self.intake.label_start(&start, shared).is_none()) {
            self.streamer.give_up(&mut shared.endpoint, &mut self.line);
        }
    }

    fn drop_stale(&mut self, shared: &mut Shared, now: Instant) {
        self.queue.note_asked_at(shared.sequence.asked_at);
        while let Err(reason) = self.check_front(shared, now) {
            self.queue.drop_front(reason, &mut shared.events);
        }
    }

    fn check_front(&self, shared: &Shared, now: Instant) -> Result<(), DropReason> {
        match self.queue.expired(now).map(|label| label.route) {
            Some(Route::Peer(peer)) if !shared.endpoint.has_working_session(peer, now) => {
                return Err(DropReason::SiteSilent(peer));
            }
            Some(_) => return Err(DropReason::Expired(Side::Ciphertext)),
            None => {}
        }
        // Under overload every frame is near its limit, and the far unit would drop them all.
        if let Some(((_, label), queue_time)) = self.queue.front().zip(self.queue_time(now)) {
            let is_message = label.route != Route::Clear;
            let limit = shared.endpoint.max_queue_time(label.route.peer()).filter(|_| is_message);
            if limit.is_some_and(|limit| queue_time + MIN_TIME_TO_RELEASE > limit)
                && label
                    .route
                    .peer()
                    .is_none_or(|peer| shared.endpoint.has_working_session(peer, now))
            {
                return Err(DropReason::Expired(Side::Ciphertext));
            }
        }
        let number = self.queue.front().and_then(|(_, label)| label.number);
        match (&shared.transactions, number.zip(self.front_wait(now, shared))) {
            (Transactions::ModbusField(replies), Some((number, wait))) => {
                replies.check_waiting(number, wait)
            }
            _ => Ok(()),
        }
    }

    /// Of the first frame, if it is long enough to state. Keying counts as time on the line.
    fn queue_time(&self, starts_at: Instant) -> Option<Duration> {
        let time = self.queue.front_age(starts_at)?.saturating_sub(self.intake.keying_time);
        (time > self.max_wait / UNSTATED_WAIT_DIVISOR).then_some(time)
    }

    fn front_wait(&self, starts_at: Instant, shared: &Shared) -> Option<Wait> {
        Some(self.intake.wait(self.queue.front()?, self.queue.front_since()?, starts_at, shared))
    }

    /// When the first frame that a call of ours may be holding up could have gone.
    fn held_since(&self) -> Option<Instant> {
        let streams = self.streamer.is_allowed();
        let whole =
            self.queue.first_uncalled().map(|f| if streams { f.began_at } else { f.ended_at });
        whole.or(self.framer.candidate().filter(|_| streams).map(|start| start.began_at))
    }

    /// The frame that is next, as a label and a position, and when it began.
    fn next_cargo(&self, shared: &Shared) -> Option<(Cargo, Label, u64, Instant)> {
        if let Some((frame, label)) = self.queue.front() {
            let cargo = self.intake.cargo(label, Some(&frame.octets), shared);
            return Some((cargo, label, frame.position, frame.began_at));
        }
        let arriving = self.framer.candidate().filter(|c| self.streamer.may_start(c))?;
        let label = self.intake.label_start(&arriving, shared).filter(|label| {
            matches!(label.route, Route::Peer(_)) && !self.queue.is_in_broken_fragment()
        })?;
        Some((self.intake.cargo(label, None, shared), label, arriving.position, arriving.began_at))
    }

    /// Returns whether anything changed, so that it is worth trying again.
    fn try_to_send(&mut self, shared: &mut Shared, now: Instant) -> Result<bool, CryptoError> {
        if let Some(peer) = shared.turns.self_paced_peer() {
            shared.endpoint.set_backlog(peer, !self.queue.is_empty());
        }
        if !shared.turns.may_report() {
            shared.orders.drop_report();
        }
        let next = self.next_cargo(shared);
        if let Some((_, _, position, _)) = next.filter(|(cargo, ..)| !cargo.is_whole) {
            self.arriving =
                self.arriving.filter(|&(at, _)| at == position).or(Some((position, now)));
        }
        let Shared { endpoint, listener, turns, sequence, events, orders, transactions, .. } =
            shared;
        let situation = Situation {
            endpoint,
            listener,
            cargo: next.map(|(cargo, ..)| cargo),
            duty: orders.duty(endpoint, now),
            held_until: sequence.held_until(now),
            frame_held_since: self.held_since(),
            is_frame_arriving: self.framer.is_busy(),
            now,
        };
        let burst = match turns.choose(&situation) {
            Next::Send(burst) => burst,
            // A slow answer can still come, so the frame is kept while nothing waits behind it.
            Next::Unanswered(peer)
                if self.queue.first_uncalled().is_some() || self.framer.is_busy() =>
            {
                let reason = DropReason::SiteSilent(peer);
                self.queue.drop_where(reason, events, |label, _| label.was_called_for);
                return Ok(true);
            }
            Next::Unanswered(_) => return Ok(false),
            Next::Wait(until) => {
                listener.stop_waiting();
                self.wake_at = until;
                return Ok(false);
            }
        };
        let began_at = next.filter(|_| burst.cargo.is_some()).map(|(.., began_at)| began_at);
        let frame = self.queue.front().map(|(frame, _)| frame);
        let not_before = began_at.map_or(now, |at| transactions.not_before(at, frame));
        let start_at = not_before.max(self.line.free_at(now) + self.burst_gap);
        self.wake_at = match start_at {
            _ if start_at > now => Some(start_at),
            _ if self.line.is_keyed() => None,
            _ => listener.busy_until(now),
        };
        let len = self.lengths.of_burst(burst.control_count(), burst.cargo.and(self.queue.front()));
        if self.wake_at.is_some() || !self.line.claim(len, now) {
            return Ok(false);
        }
        listener.stop_waiting();
        self.send(&burst, next.map(|(_, label, position, _)| (label, position)), shared, now)
    }

    fn send(
        &mut self,
        burst: &Burst,
        next: Option<(Label, u64)>,
        shared: &mut Shared,
        now: Instant,
    ) -> Result<bool, CryptoError> {
        let time_before = self.line.total_time();
        for &(peer, control) in burst.controls.iter().flatten() {
            let starts_at = self.line.idle_at(now).max(now);
            shared.endpoint.send_control_to(peer, control, starts_at, &mut self.line.pending)?;
            let except = Some(Route::Peer(peer)).filter(|_| !shared.endpoint.can_send(peer, now));
            self.excuse_until(self.line.free_at(now), except, now);
            if matches!(control, Control::Open | Control::OpenBeforeData) {
                shared.orders.note_called(peer, self.line.free_at(now));
            }
            if control == Control::Open && burst.duty.is_none() {
                self.queue.note_called(Route::Peer(peer));
            }
        }
        if let Some(duty) = burst.duty {
            let starts_at = self.line.idle_at(now).max(now);
            if duty.control.is_none() {
                shared.orders.write(&mut shared.endpoint, starts_at, &mut self.line.pending)?;
            }
            shared.orders.note_sent(duty, starts_at, self.line.free_at(now));
            self.intake.note_order(now);
            // A shared line is kept for the answer, which is as long as a handshake message.
            self.excuse_until(self.line.free_at(now) + self.handshake_time / 2, None, now);
        }
        if let Some((label, position)) = next.filter(|_| burst.cargo.is_some()) {
            self.send_cargo(self.intake.numbered(label, shared), position, shared, now)?;
        }
        if self.streamer.current().is_none() {
            shared.turns.note_sent(burst, !self.queue.is_empty(), now..self.line.free_at(now));
        }
        Ok(self.line.total_time() > time_before)
    }

    fn excuse_until(&mut self, until: Instant, except: Option<Route>, now: Instant) {
        self.rekey_until = (until, except);
        self.queue.excuse_rekey(usize::MAX, except, until.since(now), self.handshake_time);
    }

    fn send_cargo(
        &mut self,
        label: Label,
        position: u64,
        shared: &mut Shared,
        now: Instant,
    ) -> Result<(), CryptoError> {
        let (starts_at, line_time) = (self.line.idle_at(now).max(now), self.line.total_time());
        let wait = self.front_wait(starts_at, shared);
        let message = Outgoing {
            to: label.route.peer(),
            number: label.number.unwrap_or_default(),
            // A unit that lacks the feature would not see whose turn such a message begins.
            queue_time: (self.queue_time(starts_at))
                .filter(|_| shared.endpoint.max_queue_time(None).is_some())
                .unwrap_or_default(),
            is_held_back: self.queue.front().is_some_and(|(f, _)| self.packing.misleads(&f.octets)),
        };
        let (endpoint, line) = (&mut shared.endpoint, &mut self.line.pending);
        if label.route != Route::Clear && !endpoint.begin_data(message, starts_at, line)? {
            return Ok(());
        }
        let Some((wait, (frame, _))) = wait.zip(self.queue.pop()) else {
            self.streamer.start(label, position, line_time, starts_at);
            return self.streamer.feed(&self.framer, endpoint, &mut self.line, now);
        };
        match label.route {
            Route::Clear => line.extend_from_slice(&frame.octets),
            Route::Peer(_) | Route::Broadcast => {
                self.seal(&self.packing.pack_rest(&frame.octets, 0).unwrap_or_default(), shared)?
            }
        }
        if let Transactions::Dnp3Field(outstations) = &mut shared.transactions {
            outstations.time_sync.note_sent(&frame, self.line.total_time() - line_time);
        }
        self.note_sent((&frame, label), wait, now, shared, now);
        Ok(())
    }

    fn seal(&mut self, rest: &[u8], shared: &mut Shared) -> Result<(), CryptoError> {
        shared.endpoint.push_data(rest, &mut self.line.pending)?;
        shared.endpoint.finish_data(&mut self.line.pending)
    }

    fn note_sent(
        &mut self,
        (frame, label): (&Frame, Label),
        wait: Wait,
        started_at: Instant,
        shared: &mut Shared,
        now: Instant,
    ) {
        let until = self.line.free_at(now);
        self.queue.note_sent(&frame.octets, started_at, until);
        if let Transactions::Dnp3Master(measurement) = &mut shared.transactions {
            measurement.note_sent(frame, wait);
        }
        self.intake.note_sent((frame, label), wait, until, self.queue.is_empty(), shared);
    }

    pub fn abandon_stream(&mut self, shared: &mut Shared) {
        self.streamer.abandon(&mut shared.endpoint, &mut self.line);
    }

    pub fn discard(&mut self, shared: &mut Shared) {
        self.abandon_stream(shared);
        shared.orders.abandon();
        self.framer.clear();
        self.queue.clear();
        self.wake_at = None;
    }

    pub fn next_deadline(&self, now: Instant) -> Option<Instant> {
        let deadlines = [
            self.wake_at,
            self.streamer.next_deadline(&self.framer, &self.line, now),
            self.line.next_deadline(self.streamer.current().is_some(), now),
            self.queue.front_deadline(),
            self.framer.next_deadline(),
        ];
        deadlines.into_iter().flatten().min()
    }

    pub fn input_slack(&self, now: Instant) -> Duration {
        self.streamer.input_slack(&self.framer, &self.line, now)
    }
}
