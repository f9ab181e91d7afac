//! A frame's way from the device to the line.

use std::time::Duration;

use sspp::{Control, CryptoError, Instant, Protection, Purpose};

use super::Engine;
use super::activity::Activity;
use super::drop_reason::DropReason;
use super::event::Event;
use super::line::{Backlog, Burst, FragmentKind, FragmentSent, Next, NextFragment};
use super::management::Management;
use super::peer::{Label, Stream};
use super::route::Route;
use crate::scada::{Frame, Framed, MAX_FRAME_LEN};

/// Enough of any frame to tell what it answers.
const FRAME_HEAD_LEN: usize = 13;

impl Engine {
    /// Takes each frame that has ended at the plaintext port.
    pub(super) fn take_device_frames(&mut self, now: Instant) -> Result<(), CryptoError> {
        if self.peers.streamer.has_run_dry(self.line.port.total_time(), now) {
            self.device.port.batching.on_starved();
            self.abandon_stream(true);
        }
        while let Some(framed) = self.device.framer.poll() {
            match framed {
                Framed::Frame(frame) => {
                    self.watch_for_starving(now);
                    self.device.port.batching.on_genuine_burst();
                    self.take_device_frame(&frame, now)?;
                }
                Framed::Junk { count } => {
                    self.device.port.batching.on_bad_burst();
                    self.publish(Activity::DeviceNoise(count), now);
                    self.report(
                        if count > MAX_FRAME_LEN { Event::Oversize } else { Event::Junk },
                        now,
                    );
                }
                Framed::BadCrc { fault, address } => {
                    self.report(
                        Event::Dropped(DropReason::BadCrc(fault), Some(address.into())),
                        now,
                    );
                }
            }
        }
        Ok(())
    }

    fn watch_for_starving(&mut self, now: Instant) {
        let streamer = &self.peers.streamer;
        if streamer.current().is_some()
            && streamer.must_not_pause()
            && self.line.port.has_run_dry(now)
        {
            self.device.port.batching.on_starved();
        }
    }

    /// Ends the frame's message, if that began as the frame arrived, and otherwise queues it.
    fn take_device_frame(&mut self, frame: &Frame, now: Instant) -> Result<(), CryptoError> {
        let label = self.peers.route_frame(frame, &self.endpoint, now);
        let to =
            label.ok().map(|label| label.route).or_else(|| self.peers.routes.to(&frame.octets));
        if self.line.is_standing_by() {
            self.endpoint.resume(now);
        }
        self.publish(Activity::FromDevice { frame, to, refusal: label.err() }, now);

        if let Some((stream, rest)) =
            label.ok().and_then(|label| self.peers.finish_stream(frame, label, now))
        {
            let purpose = self.peers.purpose(frame, stream.label);
            self.endpoint.finish_data_with(&rest, purpose, &mut self.line.port.pending)?;
            let until = self.line.port.free_at(now);
            let sent = self.peers.on_stream_sent(frame, stream, until, self.line.port.total_time());
            self.line.on_sent(&Burst::frame(sent, None), false, stream.started_at..until);
            return Ok(());
        }
        self.abandon_stream(false);
        let queued = label.and_then(|label| {
            match self.line.fits(frame.octets.len(), label.route == Route::Broadcast) {
                true => self.peers.queue_for_line(frame, label, now),
                false => Err(DropReason::TooLongToKey),
            }
        });
        if let Err(reason) = queued {
            self.report(Event::Dropped(reason, self.peers.outstation(&frame.octets)), now);
        }
        Ok(())
    }

    /// Sends what may be sent.
    pub(super) fn send_to_line(&mut self, now: Instant) -> Result<(), CryptoError> {
        // A frame's first octets may show that it is not wanted, before the far end releases any.
        let is_new = self.peers.streamer.current().is_some_and(|s| s.sent_len <= FRAME_HEAD_LEN);
        let start = is_new.then(|| self.device.framer.candidate()).flatten();
        if start.is_some_and(|start| self.peers.label_start(&start).is_none()) {
            self.abandon_stream(true);
        }
        self.watch_for_starving(now);
        self.feed_stream(now)?;
        self.management.update_outbox(&mut self.endpoint, now)?;
        self.peers.drop_stale_for_line(&self.endpoint, now);
        self.line.wake_at = None;
        // A message gets its timestamp as it is made, so none is made while the port has another.
        while self.peers.streamer.current().is_none() && self.try_to_send(now)? {}
        if !self.line.port.end_turn(self.peers.streamer.current().is_some(), now) {
            self.peers.to_line.drop_front(DropReason::KeyingFailed);
            self.abandon_stream(true);
            self.line.port.cut_off(now);
        }
        Ok(())
    }

    /// Returns whether anything changed, so that it is worth trying again.
    fn try_to_send(&mut self, now: Instant) -> Result<bool, CryptoError> {
        let Self { endpoint, device, line, peers, management, .. } = self;
        let waiting_for = peers.to_line.front().map(|(_, label)| label.route);
        for peer in self.settings.peers.iter().take_while(|_| line.is_self_paced()) {
            endpoint.set_backlog(peer.address, waiting_for == Some(Route::Peer(peer.address)));
        }
        if !line.may_respond() {
            management.server.drop_response();
        }
        let arriving = device.framer.candidate();
        let startable = arriving.as_ref().filter(|frame| {
            let is_awaited = peers.is_awaited(frame, device.port.batching.lag(), endpoint);
            peers.streamer.may_start(
                (frame, is_awaited),
                device.port.batching.lag(),
                line.port.is_off(),
                now,
            ) && line.fits(frame.expected_len(), false)
        });
        let own = self.settings.session.protection();
        let is_in_own_suite = |frame: &&_| {
            let peer = peers.label_start(frame).and_then(|label| label.route.peer());
            peer.is_none_or(|peer| endpoint.protection(peer) == own)
        };
        let startable = startable.filter(is_in_own_suite);
        let label = peers.next_label(startable, now);
        let (message, managed) = (management.next_message(endpoint, now), management.client.peer());
        let backlog =
            Backlog { management: message, managed, ..peers.backlog(label, &device.framer, now) };
        let alarm = self.alarms.next(backlog.master, endpoint, now);
        let burst = match line.choose(Backlog { alarm, ..backlog }, endpoint, now) {
            Next::Send(burst) => burst,
            // A slow answer can still come, so the frame is kept while nothing waits behind it.
            Next::Unanswered(peer)
                if peers.to_line.first_uncalled().is_some() || device.framer.is_busy() =>
            {
                peers
                    .to_line
                    .drop_where(DropReason::SiteSilent(peer), |label, _| label.was_called_for);
                return Ok(true);
            }
            Next::AnswerEnded(peer) => {
                management.client.on_answer_ended(peer, now);
                return Ok(true);
            }
            Next::Unanswered(_) | Next::Wait(_) => return Ok(false),
        };
        let not_before = burst.frame.and_then(|_| peers.not_before(arriving.as_ref()));
        let backdating = peers.backdating(&burst, now.since(line.port.idle_at(now)));
        if !line.claim(&burst, not_before.unwrap_or(now), now) {
            return Ok(false);
        }
        if self.settings.takes_turns() && line.has_stalled_message(now) {
            endpoint.on_message_stalled();
        }
        let time_before = line.port.total_time();
        self.send_own_messages(&burst, now)?;
        burst.fragment.map_or(Ok(()), |fragment| self.send_fragment(fragment, now))?;
        if let Some(label) = burst.frame.and(label) {
            self.send_frame(label, backdating, now)?;
        }
        if self.peers.streamer.current().is_none() {
            self.line.on_sent(
                &burst,
                !self.peers.to_line.is_empty(),
                now..self.line.port.free_at(now),
            );
        }
        Ok(self.line.port.total_time() > time_before)
    }

    fn send_own_messages(&mut self, burst: &Burst, now: Instant) -> Result<(), CryptoError> {
        let Self { endpoint, peers, management, line, .. } = self;
        let port = &mut line.port;
        for &(peer, control) in burst.controls.iter().flatten() {
            endpoint.send_control_to(peer, control, port.starts_at(now), &mut port.pending)?;
            let without_session = Some(peer).filter(|_| !endpoint.can_send(peer, now));
            peers.on_control_sent(without_session, port.free_at(now), now);
            if matches!(control, Control::Open | Control::OpenBeforeData) {
                management.client.on_called(peer, port.free_at(now));
            }
            let is_rekey = endpoint.has_working_session(peer, now);
            let is_last_try = !is_rekey && !endpoint.has_untried_key(peer);
            if control == Control::Open && burst.management.is_none() && is_last_try {
                peers.to_line.mark_called(Route::Peer(peer));
            }
        }
        if let Some(message) = burst.management {
            let starts_at = port.starts_at(now);
            if message.control.is_none() {
                management.write(endpoint, starts_at, &mut port.pending)?;
            }
            management.client.on_sent(message, starts_at, port.free_at(now));
            peers.on_management_sent(port.free_at(now), now);
        }
        Ok(())
    }

    fn send_fragment(&mut self, fragment: NextFragment, now: Instant) -> Result<(), CryptoError> {
        let Self { endpoint, management: Management { client, .. }, line, .. } = self;
        let (NextFragment { peer, kind }, starts_at) = (fragment, line.port.starts_at(now));
        match kind {
            FragmentKind::Token => endpoint.send_token(peer, &mut line.port.pending),
            FragmentKind::Open => endpoint.spread_open(peer, starts_at)?,
            FragmentKind::Request => client.spread_request(endpoint, starts_at)?,
            FragmentKind::Outbox => {}
            FragmentKind::Alarm(alarm) => {
                endpoint.report_alarm(peer, alarm, now, &mut line.port.pending)?;
                self.alarms.on_sent(peer, alarm, now);
            }
        }
        let mut finished = None;
        if !matches!(kind, FragmentKind::Token | FragmentKind::Alarm(_)) {
            let message = endpoint.spreading(peer, starts_at);
            let is_last = endpoint.send_fragment(peer, starts_at, &mut line.port.pending)?;
            finished = message.filter(|_| is_last);
            client.on_fragment_sent(peer, finished, endpoint, starts_at);
        }
        line.on_fragment_sent(FragmentSent { fragment, finished, until: line.port.free_at(now) });
        Ok(())
    }

    /// Sends the first frame in the queue, or else begins the message of the one that is arriving.
    fn send_frame(
        &mut self,
        label: Label,
        backdating: Duration,
        now: Instant,
    ) -> Result<(), CryptoError> {
        let label = Label {
            number: self.peers.transactions.next_number(label.route.via()).or(label.number),
            ..label
        };
        let (started_at, line_time_at_start) =
            (self.line.port.starts_at(now), self.line.port.total_time());
        let wait = self.peers.front_wait(started_at);
        let mut protection = self.settings.session.protection();
        if let Route::Peer(peer) = label.route {
            protection = self.endpoint.protection(peer);
        } else if label.route == Route::Broadcast {
            let mut all = self.endpoint.broadcast_protections();
            protection = all.pop().unwrap_or(protection);
            all.into_iter().try_for_each(|it| self.send_broadcast_copy(it, backdating, now))?;
        }
        let (arriving, starts_at) = (self.device.framer.candidate(), self.line.port.starts_at(now));
        let Self { endpoint, peers, line, .. } = self;
        let message = peers.message(label, protection, arriving.as_ref(), endpoint, starts_at);
        let line = &mut line.port.pending;
        let has_begun = match label.route {
            Route::Clear => true,
            Route::Peer(_) => endpoint.begin_data(message, starts_at, line)?,
            Route::Broadcast => {
                endpoint.begin_broadcast_in(protection, message, starts_at - backdating, line)?
            }
        };
        if !has_begun {
            return Ok(());
        }
        let pause = self
            .peers
            .to_line
            .front()
            .map(|(frame, _)| frame.pause)
            .or(arriving.as_ref().map(|frame| frame.pause));
        if let Some(prefix) = self.peers.from_device.prefix(pause.unwrap_or_default()) {
            self.endpoint.push_data(&[prefix], &mut self.line.port.pending)?;
        }
        let (Some((frame, _)), Some(wait)) = (self.peers.to_line.pop(), wait) else {
            // No whole frame is queued, so this message is for the one that is arriving.
            let is_awaited = arriving.as_ref().is_some_and(|a| {
                self.peers.is_awaited(a, self.device.port.batching.lag(), &self.endpoint)
            });
            let position = arriving.map_or(0, |arriving| arriving.position);
            self.peers.streamer.start(Stream {
                label,
                position,
                sent_len: 0,
                is_awaited,
                started_at,
                line_time_at_start,
            });
            return self.feed_stream(now);
        };
        match label.route == Route::Clear {
            true => self.line.port.write(&frame.octets),
            false => self.endpoint.finish_data_with(
                &self.peers.pack(&frame, protection),
                self.peers.purpose(&frame, label),
                &mut self.line.port.pending,
            )?,
        }
        let message_time = self.line.port.total_time() - line_time_at_start;
        self.peers.on_frame_sent(
            &frame,
            label,
            wait,
            now..self.line.port.free_at(now),
            message_time,
        );
        Ok(())
    }

    /// Of the first frame in the queue, for the sites in a suite that others have left.
    fn send_broadcast_copy(
        &mut self,
        protection: Protection,
        backdating: Duration,
        now: Instant,
    ) -> Result<(), CryptoError> {
        let Self { endpoint, peers, line, .. } = self;
        let Some((frame, label)) = peers.to_line.front() else { return Ok(()) };
        let starts_at = line.port.starts_at(now);
        let message = peers.message(label, protection, None, endpoint, starts_at);
        endpoint.begin_broadcast_in(
            protection,
            message,
            starts_at - backdating,
            &mut line.port.pending,
        )?;
        endpoint.finish_data_with(
            &peers.pack(frame, protection),
            Purpose::Other,
            &mut line.port.pending,
        )
    }

    /// Gives the line as much of the streaming frame as it needs.
    fn feed_stream(&mut self, now: Instant) -> Result<(), CryptoError> {
        let (streamer, port) = (&mut self.peers.streamer, &mut self.line.port);
        if streamer.current().is_none() {
            return Ok(());
        }
        let Some(frame) = self.device.framer.candidate().filter(|c| streamer.unsent(c).is_some())
        else {
            self.abandon_stream(false);
            return Ok(());
        };
        while let Some(piece) = streamer.next_piece(&frame, port.idle_at(now), now) {
            self.endpoint.push_data(&piece, &mut port.pending)?;
        }
        Ok(())
    }

    /// If the frame is `given_up`, it does not start again until it is whole.
    pub(super) fn abandon_stream(&mut self, is_given_up: bool) {
        self.peers.streamer.abandon(is_given_up);
        self.endpoint.abandon_data(&mut self.line.port.pending);
    }
}
