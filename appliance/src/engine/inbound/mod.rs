//! From the line to the plaintext port.

mod messages;

use std::ops::Range;
use std::time::Duration;

use sspp::{Instant, Suite};

use super::arrival::Arrival;
use super::cut_through::{Bus, CutThrough, Way};
use super::device_port::DevicePort;
use super::drop_reason::DropReason;
use super::early::EarlyRelease;
use super::event::Events;
use super::line_settings::Role;
use super::queue::{FrameQueue, Label};
use super::routes::Route;
use super::settings::Settings;
use super::shared::Shared;
use super::side::Side;
use super::transactions::Transactions;
use crate::scada::{Frame, Framed, Framer, Packing, Protocol, dnp3};

enum Verdict {
    Pass,
    /// Until then, or until the device's own frame has ended.
    Hold(Option<Instant>),
    Drop(DropReason),
}

pub(super) struct Inbound {
    pub port: DevicePort,
    pub arrival: Arrival,
    role: Role,
    protocol: Protocol,
    suite: Suite,
    packing: Packing,
    max_wait: Duration,
    queue: FrameQueue,
    early: EarlyRelease,
    cut_through: Option<CutThrough>,
    bus: Bus,
    /// Of the message that is being released early.
    early_label: Option<Label>,
    /// Finds the frames of clear drops among the line's octets.
    clear_framer: Option<Framer>,
    wake_at: Option<Instant>,
}

impl Inbound {
    pub fn new(settings: &Settings) -> Self {
        let grammar = settings.grammar_from(settings.role.other());
        Self {
            port: DevicePort::new(settings),
            arrival: Arrival::new(settings),
            role: settings.role,
            protocol: settings.protocol,
            suite: settings.session.suite,
            packing: settings.packing_from(settings.role.other()),
            max_wait: settings.session.max_delay,
            queue: FrameQueue::new(Side::Plaintext, settings),
            early: EarlyRelease::new(settings, grammar),
            cut_through: CutThrough::new(settings, grammar),
            bus: Bus::default(),
            early_label: None,
            clear_framer: None,
            wake_at: None,
        }
    }

    /// Nothing more comes out that a `renewed` peer sent under its old key.
    pub fn reconfigure(&mut self, settings: &Settings, renewed: &[Route], events: &mut Events) {
        self.max_wait = settings.session.max_delay;
        self.queue
            .drop_where(DropReason::Reloaded, events, |label, _| renewed.contains(&label.route));
        let grammar = settings.grammar_from(self.role.other());
        let new = || Framer::new(grammar, settings.silences(Side::Ciphertext));
        let framer = self.clear_framer.take().unwrap_or_else(new);
        self.clear_framer = Some(framer).filter(|_| !settings.clear_addresses.is_empty());
    }

    fn label(&self, route: Route, number: Option<u8>, frame: &[u8]) -> Label {
        Label::new(route, self.role.other().field_address(self.protocol, frame), number)
    }

    /// For a frame or its first octets, and the start of its message. `device` is the framer of what our own device sends.
    fn judge(
        &self,
        (label, began_at): (Label, Instant),
        frame: &[u8],
        has_begun: bool,
        device: &Framer,
        shared: &Shared,
        now: Instant,
    ) -> Verdict {
        if let Err(reason) =
            shared.routes.check_source(label.route, frame, shared.transactions.polls())
        {
            return Verdict::Drop(reason);
        }
        match &shared.transactions {
            Transactions::ModbusMaster(requests) => {
                let label = self.label(label.route, label.number, frame);
                let in_time =
                    || if has_begun { Ok(()) } else { requests.check_time(label, frame, now) };
                match requests.check_number(label, now).and_then(|()| in_time()) {
                    Err(reason) => Verdict::Drop(reason),
                    Ok(()) if device.is_busy() => Verdict::Hold(None),
                    Ok(()) => Verdict::Pass,
                }
            }
            Transactions::ModbusField(replies) if !has_begun => {
                let until = replies.held_until(&self.protocol.rtu_form(frame), now);
                until.map_or(Verdict::Pass, |until| Verdict::Hold(Some(until)))
            }
            Transactions::Dnp3Field(outstations) if !has_begun => {
                let until = outstations.time_sync.write_not_before(frame, began_at);
                until.filter(|&at| at > now).map_or(Verdict::Pass, |at| Verdict::Hold(Some(at)))
            }
            _ => Verdict::Pass,
        }
    }

    fn enqueue(
        &mut self,
        frame: Frame,
        label: Label,
        deadline: Instant,
        shared: &mut Shared,
        now: Instant,
    ) {
        match &mut shared.transactions {
            Transactions::ModbusMaster(requests) => requests.note_line_free(),
            Transactions::ModbusField(replies) => {
                replies.note_new_request();
                self.queue.drop_where(DropReason::Superseded, &mut shared.events, |_, request| {
                    replies.supersedes()
                        && replies.held_until(&self.protocol.rtu_form(request), now).is_some()
                });
            }
            Transactions::Dnp3Master(_) | Transactions::Dnp3Field(_) => {}
        }
        self.queue.push(frame, label, now, deadline, &mut shared.events);
    }

    /// Takes octets from the line, whether or not they are part of a message.
    pub fn overhear(&mut self, octets: &[u8], shared: &Shared, now: Instant) {
        self.cut_through.iter_mut().for_each(|cut| cut.note_read(octets.len()));
        let Some(framer) = &mut self.clear_framer else { return };
        match &shared.transactions {
            // Modbus frames turn up in ciphertext by chance, so they are sought only when asked for.
            Transactions::ModbusMaster(requests) if !requests.awaits_clear_reply() => {
                framer.clear()
            }
            _ => framer.push(octets, now),
        }
    }

    fn take_clear_frames(&mut self, shared: &mut Shared, now: Instant) {
        self.clear_framer.iter_mut().for_each(|framer| framer.handle_timeout(now));
        while let Some(framed) = self.clear_framer.as_mut().and_then(Framer::poll) {
            if let Framed::Frame(frame) = framed {
                let label = self.label(Route::Clear, None, &frame.octets);
                let deadline = frame.ended_at + self.max_wait;
                self.enqueue(frame, label, deadline, shared, now);
            }
        }
    }

    pub fn advance(&mut self, device: &Framer, shared: &mut Shared, now: Instant) {
        self.take_clear_frames(shared, now);
        self.queue.note_asked_at(shared.sequence.asked_at);
        while self.queue.expired(now).is_some() {
            self.queue.drop_front(DropReason::Expired(Side::Plaintext), &mut shared.events);
        }
        self.wake_at = None;
        // First, so that a frame that is going out is spoilt before a queued one can start.
        self.advance_cut_through(device, shared, now);
        while self.release_queued(device, shared, now) {}
        if self.queue.is_empty() {
            self.release_early(device, shared, now);
        }
        if !self.port.transmitter.settle(false, now, &mut shared.events) {
            self.port.transmitter.cut_off(now);
        }
    }

    /// Returns whether it is worth trying again.
    fn release_queued(&mut self, device: &Framer, shared: &mut Shared, now: Instant) -> bool {
        let Some((frame, label)) = self.queue.front() else { return false };
        let (len, ready_at) = (frame.octets.len(), self.port.ready_at(now));
        match self.judge((label, frame.began_at), &frame.octets, false, device, shared, now) {
            Verdict::Hold(until) => {
                self.wake_at = until;
                if let (Transactions::ModbusField(replies), Some((address, until))) =
                    (&mut shared.transactions, label.address.zip(until))
                {
                    replies.note_held(address as u8, until);
                }
            }
            Verdict::Pass if ready_at > now => self.wake_at = Some(ready_at),
            Verdict::Pass if !self.port.transmitter.claim(len, now) => {}
            mut verdict => {
                let guarded =
                    self.cut_through.as_mut().filter(|_| matches!(verdict, Verdict::Pass));
                match guarded.map_or(Way::Clear, |cut| cut.clear_way(&frame.octets)) {
                    Way::Clear => {}
                    Way::After(decoy) => {
                        self.port.write(&decoy);
                        return true;
                    }
                    Way::Instead(decoy) => {
                        self.port.write(&decoy);
                        verdict = Verdict::Drop(DropReason::GuardTripped);
                    }
                }
                let Some((frame, _)) = self.queue.pop() else { return false };
                if let Verdict::Drop(reason) = verdict {
                    if reason == DropReason::DelayedReply {
                        shared.turns.note_reply(label.route, true, now);
                    }
                    shared.events.push_drop(reason, label.address);
                } else {
                    self.port.write(&frame.octets);
                    self.note_released(
                        &frame.octets,
                        label,
                        frame.began_at..now,
                        device,
                        shared,
                        now,
                    );
                }
                return true;
            }
        }
        false
    }

    /// The range is from the start of its message to the start of the frame.
    fn note_released(
        &mut self,
        frame: &[u8],
        label: Label,
        Range { start: began_at, end: started_at }: Range<Instant>,
        device: &Framer,
        shared: &mut Shared,
        now: Instant,
    ) {
        let left_at = self.port.transmitter.free_at(now);
        self.queue.note_sent(frame, started_at, left_at);
        shared.health.note_released(frame, label.route, now);
        shared.tap.note(false, Some(label.route), frame);
        if self.role == Role::Field && self.protocol.is_answered(frame) {
            self.bus.note_asked(device, left_at);
        }
        match &mut shared.transactions {
            Transactions::ModbusMaster(requests) => {
                requests.note_line_free();
                shared.turns.note_reply(label.route, requests.note_released(frame, left_at), now);
            }
            Transactions::ModbusField(replies) => {
                let request = (&self.protocol.rtu_form(frame)[..], label.number);
                replies.note_asked(request, device.end_position(), left_at, self.queue.is_empty());
            }
            Transactions::Dnp3Master(_) => {
                let is_final = dnp3::segment(frame).is_some_and(|segment| segment.last);
                shared.turns.note_reply(label.route, is_final, now);
            }
            Transactions::Dnp3Field(outstations) => {
                outstations.note_asked(frame);
                outstations.time_sync.note_request(frame, started_at.since(began_at));
                shared.sequence.note_request(frame, now);
            }
        }
    }

    pub fn stop(&mut self, now: Instant) {
        self.cut_through.iter_mut().for_each(|cut| cut.close(&mut self.port, now));
        self.early.stop(&mut self.port);
    }

    pub fn discard(&mut self) {
        self.cut_through.iter_mut().for_each(CutThrough::discard);
        self.early.end_message(&mut self.port);
        // The rest of a message that was partly released must not start it again.
        self.early.hold();
        self.queue.clear();
        self.clear_framer.iter_mut().for_each(Framer::clear);
        self.wake_at = None;
    }

    pub fn next_deadline(&self, now: Instant) -> Option<Instant> {
        let deadlines = [
            self.wake_at,
            self.cut_through.as_ref().and_then(|cut| cut.next_deadline(&self.port, now)),
            self.queue.front_deadline().or_else(|| self.early.next_deadline(&self.port, now)),
            self.clear_framer.as_ref().and_then(Framer::next_deadline),
            self.port.transmitter.next_deadline(false, now),
        ];
        deadlines.into_iter().flatten().min()
    }
}
