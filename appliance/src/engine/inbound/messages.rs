//! What becomes of a message as it arrives: its frame is queued once verified, or released early.

use std::time::Duration;

use sspp::{Instant, Received, Suite};

use super::{Inbound, Verdict};
use crate::engine::cut_through::{CutThrough, Outcome};
use crate::engine::drop_reason::DropReason;
use crate::engine::early::Released;
use crate::engine::event::Event;
use crate::engine::line_settings::Role;
use crate::engine::queue::Label;
use crate::engine::routes::Route;
use crate::engine::shared::Shared;
use crate::engine::transactions::Transactions;
use crate::scada::{Frame, Framer, Octets, modbus};

impl Inbound {
    fn could_pass(
        &self,
        label: Label,
        frame: &[u8],
        device: &Framer,
        shared: &Shared,
        now: Instant,
    ) -> bool {
        let has_begun = self.is_cutting_through() || self.is_releasing();
        let waits_for_tag = match &shared.transactions {
            Transactions::Dnp3Field(outstations) => outstations.time_sync.is_under_way(),
            Transactions::Dnp3Master(measurement) => measurement.is_under_way(),
            _ => !self.arrival.is_steady(),
        };
        let verdict = || self.judge((label, now), frame, has_begun, device, shared, now);
        (has_begun || !waits_for_tag) && matches!(verdict(), Verdict::Pass)
    }

    pub fn take(&mut self, received: Received, device: &Framer, shared: &mut Shared, now: Instant) {
        match received {
            Received::Unverified { peer, deadline, number, may_be_last, .. } => {
                let payload = shared.endpoint.payload();
                self.early_label = Some(Label::new(Route::Peer(peer), None, number));
                if self.suite == Suite::Pe {
                    self.early.take_blocks(payload, may_be_last, deadline, &mut self.port, now);
                    return self.check_early(device, shared, now);
                }
                self.cut_through
                    .iter_mut()
                    .for_each(|cut| cut.take(payload, deadline, &self.port, now));
                if let Some(frame_len) = self.packing.frame_len(payload) {
                    shared.endpoint.expect_payload_len(self.packing.packed_len(frame_len));
                }
            }
            Received::Verified { peer, deadline, number, is_broadcast, .. } => {
                let frame = self.packing.unpack(shared.endpoint.payload());
                let label = self.label(Route::Peer(peer), number, frame.as_deref().unwrap_or(&[]));
                self.arrival.note_verified();
                if !is_broadcast {
                    shared.health.note_frame_from(peer, now);
                    shared.turns.note_called();
                } else if frame.as_ref().is_some_and(|frame| !self.protocol.is_broadcast(frame)) {
                    // Every site holds the group key, so it must not reach one chosen device.
                    return shared.events.push_drop(DropReason::ForgedBroadcast, label.address);
                }
                match (self.early.end_message(&mut self.port), frame) {
                    (Released::Whole, _) => {}
                    (Released::Part, frame) => {
                        let keeps_rule = if self.role == Role::Master {
                            modbus::is_reply
                        } else {
                            modbus::is_request
                        };
                        match frame.is_some_and(|frame| keeps_rule(&frame)) {
                            true => drop(self.arrival.note_gap(false)),
                            false => self.early.note_misled(now),
                        }
                        shared.events.push_drop(DropReason::Starved, label.address);
                    }
                    (Released::Nothing, Some(octets)) => {
                        let began_at = self.arrival.began_at(now);
                        let frame = Frame { position: 0, octets, began_at, ended_at: now };
                        self.take_verified(frame, label, deadline, device, shared, now);
                    }
                    (Released::Nothing, None) => {
                        self.fail_cut_through(shared, now);
                        shared.events.push(Event::NotAFrame);
                    }
                }
            }
            _ => {
                self.fail_cut_through(shared, now);
                match self.early.end_message(&mut self.port) {
                    Released::Whole => return shared.events.push(Event::ReleasedUnverified),
                    Released::Part => shared.events.push(Event::Spoilt),
                    Released::Nothing => {}
                }
                self.early.hold_next();
            }
        }
    }

    fn take_verified(
        &mut self,
        frame: Frame,
        label: Label,
        deadline: Instant,
        device: &Framer,
        shared: &mut Shared,
        now: Instant,
    ) {
        let is_wanted =
            self.is_cutting_through() && self.could_pass(label, &frame.octets, device, shared, now);
        let (port, wish) = (&mut self.port, (is_wanted, shared.transactions.asked()));
        let outcome = self.cut_through.as_mut().map_or(Outcome::Unsent, |cut| {
            cut.note_verified(
                &frame.octets,
                wish,
                port,
                (&mut self.arrival, &mut shared.events),
                now,
            )
        });
        match outcome {
            Outcome::Delivered { started_at } => {
                self.note_released(
                    &frame.octets,
                    label,
                    frame.began_at..started_at,
                    device,
                    shared,
                    now,
                );
            }
            Outcome::Unsent => self.enqueue(frame, label, deadline, shared, now),
            Outcome::Lost(reason) => shared.events.push_drop(reason, label.address),
        }
    }

    fn is_cutting_through(&self) -> bool {
        self.cut_through.as_ref().is_some_and(CutThrough::is_releasing)
    }

    fn fail_cut_through(&mut self, shared: &mut Shared, now: Instant) {
        if let Some(cut) = &mut self.cut_through {
            cut.note_failed(&mut self.port, &mut shared.events, now);
        }
    }

    pub(super) fn advance_cut_through(&mut self, device: &Framer, shared: &Shared, now: Instant) {
        let frame = self.cut_through.as_ref().and_then(CutThrough::head);
        let Some((label, frame)) = self.early_label.zip(frame) else { return };
        let is_wanted = self.queue.is_empty()
            && (self.is_cutting_through() || self.bus.is_quiet(device, now))
            && self.could_pass(label, frame, device, shared, now);
        if let Some(cut) = &mut self.cut_through {
            cut.advance(is_wanted, shared.transactions.asked(), &mut self.port, now);
        }
    }

    /// Call after each read from the line, with how much of a message is still to come.
    pub fn note_progress(&mut self, to_come: usize, now: Instant) {
        self.cut_through.iter_mut().for_each(|cut| cut.note_progress(to_come, now));
    }

    /// How long the line can go unread, for the sake of a frame that is going out early or is clear.
    pub fn input_slack(&self, now: Instant) -> Duration {
        // A clear drop's frame can hold what looks like the start of a message.
        if self.clear_framer.as_ref().is_some_and(Framer::is_busy) {
            return Duration::ZERO;
        }
        let slack = self.cut_through.as_ref().and_then(|cut| cut.input_slack(&self.port, now));
        slack.unwrap_or(Duration::MAX)
    }

    /// A frame that is about to be released early must wait for its tag, unless it could pass now.
    fn check_early(&mut self, device: &Framer, shared: &Shared, now: Instant) {
        let about_to_start = self.early_label.zip(self.early.waiting_frame());
        if about_to_start
            .is_some_and(|(label, frame)| !self.could_pass(label, frame, device, shared, now))
        {
            self.early.hold();
        }
    }

    pub fn release_early(&mut self, device: &Framer, shared: &mut Shared, now: Instant) {
        self.check_early(device, shared, now);
        let released = self.early.advance(&mut shared.endpoint, &mut self.port, now);
        let released = released.map(|(frame, started_at)| (Octets::from_slice(frame), started_at));
        if let Some(((frame, started_at), label)) = released.zip(self.early_label) {
            shared.turns.note_called();
            self.note_released(
                &frame,
                label,
                self.arrival.began_at(now)..started_at,
                device,
                shared,
                now,
            );
        }
    }

    pub fn is_releasing(&self) -> bool {
        self.early.is_releasing()
    }
}
