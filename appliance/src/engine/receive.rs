//! A frame's way from the line to the device.

use sspp::{Address, CryptoError, Envelope, Fragment, Instant, Received, Refusal, Release};

use super::Engine;
use super::activity::{Activity, Overheard};
use super::device::{Attempt, Clearance, Outcome, Payload};
use super::drop_reason::DropReason;
use super::event::Event;
use super::line_settings::{Role, Topology};
use super::peer::Label;
use super::port::Lag;
use super::route::Route;
use crate::scada::Frame;
use crate::scada::transactions::{DeviceState, Handover, LineFrame, Verdict};
use crate::standby;

impl Engine {
    pub(super) fn receive_from_line(
        &mut self,
        octets: &[u8],
        now: Instant,
    ) -> Result<(), CryptoError> {
        // A reply must be checked against every request that has ended before it.
        self.take_device_frames(now)?;
        self.publish(Activity::LineInput, now);
        self.line.port.batching.on_read(
            octets.len(),
            self.endpoint.octets_until_payload() > 0,
            now,
        );
        self.device.on_line_read(octets.len(), self.line.port.batching.lag());
        self.peers.seek_clear_frames(octets, !self.line.is_standing_by(), now);
        for (&octet, unread_len) in octets.iter().zip((0..octets.len()).rev()) {
            self.line.arrival.on_octet(now);
            self.endpoint.receive(octet, now)?;
            let ended_message = self.take_endpoint_events(now);
            let is_in_message = self.endpoint.octets_until_payload() > 0;
            if !self.endpoint.is_in_message() {
                self.line.arrival.restart();
            } else if self.endpoint.has_just_begun() {
                self.line.arrival.on_start_marker();
            }
            if !ended_message && (!is_in_message || self.line.arrival.is_overdue(unread_len, now)) {
                self.publish(Activity::LineNoise(octet), now);
                if self.settings.role == Role::Field && self.line.may_carry_clear_frame() {
                    self.publish(Activity::ClearTraffic, now);
                }
            }
            self.line.arrival.on_progress(is_in_message, unread_len, now);
        }
        self.device.replan_release(self.endpoint.octets_until_payload(), self.line_lag(), now);
        self.line.on_read(octets.len(), &self.endpoint, now);
        Ok(())
    }

    /// Returns whether a whole message has just ended.
    pub(super) fn take_endpoint_events(&mut self, now: Instant) -> bool {
        let (mut source, mut has_ended) = (None, false);
        while let Some(event) = self.endpoint.poll_event() {
            match event {
                sspp::Event::Message(envelope) => {
                    (source, has_ended) = (Some(envelope.source), true);
                    self.publish(Activity::Message(envelope), now);
                    if let Some(overheard) = self.overheard(envelope) {
                        self.publish(Activity::Overheard(overheard), now);
                    }
                }
                sspp::Event::Fragment(fragment) => {
                    has_ended = true;
                    self.publish(self.fragment_activity(fragment), now);
                }
                sspp::Event::Payload(received) => self.take_payload(received, now),
                sspp::Event::Authenticated(peer) => {
                    self.publish(Activity::Authenticated(peer), now)
                }
                sspp::Event::Management { peer, key, is_fragmented } => {
                    self.take_management((peer, key), is_fragmented, now)
                }
                _ => self.take_protocol_event(event, source, now),
            }
        }
        has_ended
    }

    fn overheard(
        &self,
        Envelope { source, destination, is_data, is_call, .. }: Envelope,
    ) -> Option<Overheard> {
        let other = self.settings.other_master()?;
        let is_from_site = destination == Some(other);
        let site = if is_from_site { Some(source) } else { destination };
        let site = site.and_then(|site| standby::other_address(site, self.settings.protocol));
        // A pair's short header has no address.
        let site = self.settings.only_peer().or(site);
        // A site's call shows nothing of the other master unit, which may be dead.
        ((is_from_site && !is_call) || source == other).then_some(Overheard {
            site,
            is_from_site,
            is_data,
        })
    }

    fn fragment_activity(
        &self,
        Fragment { address, is_from_site, part, .. }: Fragment,
    ) -> Activity<'static> {
        let settings = &self.settings;
        let mut peers = settings.peers.iter().map(|peer| peer.address);
        let from = match (settings.is_multi_drop_master(), is_from_site) {
            (true, _) => is_from_site.then_some(address),
            (false, true) => peers.find(|&peer| peer == address),
            (false, false) => peers.find(|&peer| settings.own_address(peer) == address),
        };
        let is_shared = settings.topology != Topology::PointToPoint;
        let is_from_master =
            settings.role == Role::Field && !is_from_site && (from.is_some() || is_shared);
        Activity::Fragment { from, is_from_master, part }
    }

    /// An older peer may send more right behind a tag, which then waits as long as any octet.
    fn line_lag(&self) -> Option<Lag> {
        let lag = self.line.port.batching.lag()?;
        let peer =
            self.early_label.and_then(|label| label.route.peer()).or(self.settings.only_peer());
        let leaves_quiet = peer.and_then(|peer| self.endpoint.takes_fragments(peer)) == Some(true);
        Some(if leaves_quiet { lag } else { Lag { tag: lag.tag.max(lag.any_octet), ..lag } })
    }

    fn take_protocol_event(&mut self, event: sspp::Event, source: Option<Address>, now: Instant) {
        let (topology, role) = (self.settings.topology, self.settings.role);
        match (event, role) {
            // These are other drops' traffic, or the other master unit's.
            (sspp::Event::Refused(Refusal::WrongAddress), Role::Master)
                if self.settings.redundancy.is_some() =>
            {
                return;
            }
            (sspp::Event::Noise, _) if topology == Topology::Mixed => return,
            (sspp::Event::Refused(Refusal::WrongAddress), Role::Field)
                if topology != Topology::PointToPoint =>
            {
                return;
            }
            // An echo begins while we are still sending.
            (sspp::Event::Refused(Refusal::Reflected), Role::Master)
                if self.line.arrival.began_at(now) > self.line.port.free_at(now) =>
            {
                self.publish(Activity::SecondMaster, now);
            }
            _ => {}
        }
        self.publish(Activity::Event(Event::Protocol(event), source), now);
    }

    fn take_payload(&mut self, received: Received, now: Instant) {
        let protection = match received {
            Received::Unverified { peer, .. } | Received::Verified { peer, .. } => {
                self.endpoint.protection(peer)
            }
            _ => self.settings.session.protection(),
        };
        let grammar = self.peers.from_line.packed(protection.suite().is_compact());
        match received {
            Received::Unverified { peer, deadline, number, may_be_last, .. } => {
                let octets = self.endpoint.payload();
                if self.is_own(protection) {
                    self.early_label = Some(Label::new(Route::Peer(peer), None, number));
                    let payload = Payload { octets, deadline, may_be_whole: may_be_last };
                    self.device.take_unverified(payload, now);
                }
                if let Some(frame_len) = grammar.frame_len(octets) {
                    self.endpoint.expect_payload_len(grammar.packing.packed_len(frame_len));
                }
                // A frame that has begun must get each block before its message can end in this
                // same read. One that has not may as well wait to see whether the tag is in it too.
                if self.settings.session.suite.release() == Release::ByBlock
                    && self.device.is_releasing()
                {
                    self.release_early(now);
                }
            }
            Received::Verified { peer, deadline, number, is_broadcast, .. } => {
                if !is_broadcast {
                    self.publish(Activity::Verified(peer), now);
                }
                let Some(octets) = grammar.unpack(self.endpoint.payload()) else {
                    self.device.fail_release(now);
                    return self.report(Event::NotAFrame, now);
                };
                if self.settings.role == Role::Field
                    && !is_broadcast
                    && grammar.is_answered(&octets)
                {
                    self.publish(Activity::Polled, now);
                }
                let label = self.peers.label_from(Route::Peer(peer), number, &octets);
                let pause = grammar.pause(self.endpoint.payload());
                let count_missing =
                    |it| self.peers.transactions.count_missing(label.route.via(), it);
                for _ in 0..number.map_or(0, count_missing) {
                    self.report(Event::Dropped(DropReason::LostOnLine, None), now);
                }
                // Every site holds the group key, so it must not reach one chosen device.
                if is_broadcast && !grammar.is_broadcast(&octets) {
                    return self
                        .report(Event::Dropped(DropReason::ForgedBroadcast, label.address), now);
                }
                let began_at = self.line.arrival.began_at(now);
                self.take_verified(
                    Frame { position: 0, octets, began_at, ended_at: now, pause },
                    label,
                    deadline,
                    now,
                );
            }
            _ => self.device.fail_release(now),
        }
    }

    fn take_verified(&mut self, frame: Frame, label: Label, deadline: Instant, now: Instant) {
        let clearance =
            self.clearance(label, self.device.is_releasing().then_some(&frame.octets), now);
        match self.device.finish_release(
            &frame.octets,
            clearance,
            self.line.arrival.has_slipped(),
            now,
        ) {
            Outcome::Unsent => self.peers.queue_for_device(frame, label, deadline, now),
            Outcome::Completed { started_at } => {
                self.on_delivered(
                    label.route,
                    label.line_frame(&frame.octets, frame.began_at),
                    started_at,
                    now,
                );
            }
            Outcome::Delivered => {}
            Outcome::Lost(reason) => self.report(Event::Dropped(reason, label.address), now),
        }
    }

    /// Gives the device what it may have.
    pub(super) fn release_to_device(&mut self, now: Instant) {
        // The release guard must not follow octets that the device never hears.
        if self.alarms.lacks_plaintext_port() {
            return self.on_device_connected();
        }
        self.peers.queue_clear_frames(now);
        if self.device.port.is_held_up(now) {
            self.peers.to_device.on_busy(now);
        }
        self.peers.drop_stale_for_device(now);
        self.device.wake_at = None;
        // First, so that a frame that is going out is spoilt before a queued one can start.
        self.release_early(now);
        while self.release_queued(now) {
            self.peers.drop_stale_for_device(now);
            self.release_early(now);
        }
        self.device.end_turn(now);
    }

    /// What the peer part says of a frame that is going out early, or is about to.
    fn clearance(&self, label: Label, frame: Option<&[u8]>, now: Instant) -> Clearance {
        let (transactions, has_start) = (&self.peers.transactions, self.device.is_releasing());
        let could_pass = |frame| {
            let device = DeviceState { is_sending: self.device.framer.is_busy(), has_start };
            (has_start || transactions.may_release_early())
                && self.peers.check(label.route, label.line_frame(frame, now), device, now)
                    == Ok(Verdict::Pass)
        };
        Clearance {
            could_pass: frame.is_some_and(could_pass),
            is_next: self.peers.to_device.is_empty(),
            request: transactions.awaited_request(),
        }
    }

    fn release_early(&mut self, now: Instant) {
        let Some((label, head)) = self.early_label.zip(self.device.early_head()) else { return };
        let clearance = self.clearance(label, Some(head), now);
        let delivered = self.device.release(clearance, || self.endpoint.claim_unverified(), now);
        if let Some((frame, started_at)) = delivered {
            self.endpoint.unverified_delivered();
            if let Route::Peer(peer) = label.route {
                self.publish(Activity::ReleasedEarly(peer), now);
            }
            self.on_delivered(
                label.route,
                label.line_frame(&frame, self.line.arrival.began_at(now)),
                started_at,
                now,
            );
        }
    }

    /// Returns whether it is worth trying again.
    fn release_queued(&mut self, now: Instant) -> bool {
        let Self { device, peers, .. } = self;
        let Some((frame, label)) = peers.to_device.front() else { return false };
        let state = DeviceState { is_sending: device.framer.is_busy(), has_start: false };
        let refusal = match peers.check(
            label.route,
            label.line_frame(&frame.octets, frame.began_at),
            state,
            now,
        ) {
            Ok(Verdict::Pass) => match device.write_frame(&frame.octets, frame.pause, now) {
                Attempt::Written => None,
                Attempt::NotYet => return false,
                Attempt::AfterDecoy => return true,
                Attempt::Spoilt => Some(DropReason::GuardTripped),
            },
            Ok(Verdict::Hold(until)) => {
                device.wake_at = until;
                until.inspect(|&until| peers.transactions.on_held(&frame.octets, until));
                return false;
            }
            Err(reason) => Some(reason),
        };
        let Some((frame, _)) = peers.to_device.pop() else { return false };
        match refusal {
            None => self.on_delivered(
                label.route,
                label.line_frame(&frame.octets, frame.began_at),
                now,
                now,
            ),
            Some(reason) => {
                // It was the answer, so the line is no longer kept for one.
                if reason == DropReason::DelayedReply {
                    self.publish(Activity::Reply { from: label.route, is_final: true }, now);
                }
                self.report(Event::Dropped(reason, label.address), now);
            }
        }
        true
    }

    fn on_delivered(&mut self, from: Route, frame: LineFrame, started_at: Instant, now: Instant) {
        self.publish(Activity::ToDevice { frame: frame.octets, from }, now);
        let handover = Handover {
            started_at,
            left_at: self.device.port.free_at(now),
            device_position: self.device.framer.end_position(),
            is_latest: self.peers.to_device.is_empty(),
        };
        let is_final = self.peers.on_delivered(from, frame, handover, now);
        match self.settings.role {
            Role::Master => self.publish(Activity::Reply { from, is_final }, now),
            Role::Field if self.peers.from_line.is_answered(frame.octets) => {
                self.device.expect_answer(now)
            }
            Role::Field => {}
        }
    }
}
