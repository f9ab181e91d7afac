//! The appliance without its I/O: octets and the time go in; octets, events and a deadline come
//! out. `ssppd` and the simulator run this same code.
//!
//! Each turn: [`receive`](Engine::receive) what the ports have, [`advance`](Engine::advance),
//! write each port's [`output`](Engine::output), then wait for input or the next deadline.

mod arrival;
mod control;
mod cut_through;
mod device_port;
mod dial_up;
mod drop_reason;
mod early;
mod echo;
mod event;
mod health;
mod inbound;
mod intake;
mod keyer;
mod lengths;
mod line_settings;
mod orders;
mod outbound;
mod queue;
mod rest;
mod routes;
mod sequence;
mod settings;
mod shared;
mod side;
mod strays;
mod stream;
mod tap;
mod transactions;
mod transmitter;
mod turns;

use sspp::{Address, Control, CryptoError, Heard, Instant, Random, Refusal};

use crate::keys::KeyChanges;
use dial_up::{Modem, Ports};
pub use drop_reason::DropReason;
pub use event::Event;
pub use health::{
    AddressHealth, Diagnosis, DropCount, SiteCounts, SiteHealth, UnitCounts, UnitHealth,
};
use inbound::Inbound;
pub use line_settings::*;
pub use orders::{Failure, FarStatus, Finished, Goal, Success};
use outbound::Outbound;
use rest::{Pace, Rest};
pub use settings::{Peer, Settings};
use shared::Shared;
pub use side::Side;
use strays::{Stray, Strays};
pub use tap::Sighting;
use transmitter::Transmitter;
use turns::Turns;

pub struct Engine {
    settings: Settings,
    line_pace: Pace,
    shared: Shared,
    outbound: Outbound,
    inbound: Inbound,
    modem: Option<Modem>,
    strays: Strays,
    rests: [Rest; 2],
}

impl Engine {
    /// `keys` are from a new [`Keeper`](crate::keys::Keeper).
    pub fn new(
        settings: &Settings,
        keys: KeyChanges,
        random: Box<dyn Random>,
    ) -> Result<Self, CryptoError> {
        let mut engine = Self {
            settings: settings.clone(),
            line_pace: Pace::new(settings.ciphertext, settings.session.suite),
            shared: Shared::new(settings, random)?,
            outbound: Outbound::new(settings),
            inbound: Inbound::new(settings),
            modem: Modem::new(settings),
            strays: Strays::default(),
            rests: Default::default(),
        };
        engine.reconfigure(settings.clone(), keys);
        Ok(engine)
    }

    /// After a restart this tells the peer before it loses a frame to the old session.
    fn connect(&mut self) {
        if let Turns::Free(free) = &self.shared.turns {
            self.shared.endpoint.connect(free.peer);
        }
    }

    fn is_online(&self) -> bool {
        self.modem.as_ref().is_none_or(Modem::is_online)
    }

    pub fn is_in_call(&self) -> bool {
        self.modem.as_ref().is_some_and(Modem::is_online)
    }

    fn transmitter(&self, side: Side) -> &Transmitter {
        if side == Side::Plaintext { &self.inbound.port.transmitter } else { &self.outbound.line }
    }

    /// Call before `advance`, for each port whose inputs the settings watch.
    pub fn set_inputs(&mut self, side: Side, inputs: Inputs) {
        self.modem.iter_mut().for_each(|modem| modem.set_inputs(side, inputs));
        match side {
            Side::Plaintext => self.inbound.port.transmitter.set_inputs(inputs),
            Side::Ciphertext => {
                self.outbound.line.set_inputs(inputs);
                self.shared.listener.set_carrier(inputs.dcd);
            }
        }
    }

    pub fn receive(&mut self, side: Side, octets: &[u8], now: Instant) -> Result<(), CryptoError> {
        let (device, line) = (&mut self.inbound.port.transmitter, &mut self.outbound.line);
        let port = if side == Side::Plaintext { &mut *device } else { &mut *line };
        let octets = port.without_echo(octets, &mut self.shared.events);
        if octets.is_empty() {
            return Ok(());
        }
        match (&mut self.modem, side) {
            (None, _) => {}
            (Some(modem), Side::Ciphertext) => modem.hear_modem(octets, device, now),
            (Some(modem), Side::Plaintext) => {
                modem.hear_device(
                    octets,
                    Ports { device, modem: line },
                    now,
                    &mut self.shared.events,
                );
            }
        }
        self.follow_call(now)?;
        if !self.is_online() {
            return Ok(());
        }
        self.rest(side).note_input();
        match side {
            Side::Plaintext => {
                self.inbound.port.note_input(now);
                self.outbound.framer.asked_address = self.shared.transactions.asked_address();
                self.outbound.framer.push(octets, now);
            }
            Side::Ciphertext => {
                // A reply must be judged against every request that has ended before it.
                self.outbound.take_ended_frames(&mut self.shared, now)?;
                self.shared.health.note_line_input(now);
                self.inbound.overhear(octets, &self.shared, now);
                for (&octet, unread_len) in octets.iter().zip((0..octets.len()).rev()) {
                    self.inbound.arrival.note_octet(now);
                    self.receive_from_line(octet, now)?;
                    let is_in_message = self.shared.endpoint.octets_until_payload() > 0;
                    self.inbound.arrival.note_progress(is_in_message, unread_len, now);
                }
                let to_come = self.shared.endpoint.octets_until_payload();
                self.inbound.note_progress(to_come, now);
                // A clear drop's frame can end with the first octet of a start marker.
                let is_mixed = self.settings.topology == Topology::Mixed;
                let is_in_message =
                    if is_mixed { self.shared.endpoint.is_in_message() } else { to_come > 0 };
                self.shared.listener.note_input(octets.len(), is_in_message, now);
            }
        }
        Ok(())
    }

    fn receive_from_line(&mut self, octet: u8, now: Instant) -> Result<(), CryptoError> {
        let received = self.shared.endpoint.receive(octet, now)?;
        let heard = self.shared.endpoint.take_heard();
        if let Some(peer) = self.shared.endpoint.take_vouched() {
            self.shared.health.note_vouched(peer, now);
        }
        self.collect_events(heard.map(|heard| heard.source), now);
        if let Some(heard) = heard {
            self.strays.note_message();
            self.shared.health.note_message(now);
            self.note_heard(heard, now);
            if self.settings.takes_turns() {
                self.shared.orders.drop_report();
            }
            self.take_mail(now);
        } else if self.shared.endpoint.octets_until_payload() == 0 {
            self.note_stray(octet, now);
        }
        if let Some(received) = received {
            let device = &self.outbound.framer;
            self.inbound.take(received, device, &mut self.shared, now);
            // A frame that has begun must be fed before its message can end in this same read.
            // One that has not may as well wait to see whether the MAC is in this read too.
            if self.inbound.is_releasing() {
                self.inbound.release_early(device, &mut self.shared, now);
            }
        }
        Ok(())
    }

    fn note_heard(&mut self, heard: Heard, now: Instant) {
        self.shared.turns.note_heard(heard, now);
        let is_from_master =
            self.settings.role == Role::Field && self.settings.peer(heard.source).is_some();
        let is_to_another = heard.destination.is_some_and(|to| to != self.settings.session.address);
        match heard.is_data {
            true if is_from_master && is_to_another => {
                self.shared.transactions.note_others_turn();
                self.shared.sequence.asked_at = now;
            }
            // On a full-duplex pair it seldom meets a reply, and the field unit sees it if so.
            false if self.settings.takes_turns() => self.shared.transactions.note_control_heard(),
            _ => {}
        }
    }

    fn note_stray(&mut self, octet: u8, now: Instant) {
        let Settings { topology, role, .. } = self.settings;
        self.shared.health.note_stray(octet, topology == Topology::Mixed);
        match (self.strays.push(octet), topology, role) {
            (Some(Stray::MayBeClearFrame), Topology::Mixed, Role::Field) => {
                self.shared.turns.note_clear_traffic(now);
                self.shared.transactions.note_others_turn();
            }
            // Clear frames could hold anything.
            (_, Topology::Mixed, _) => {}
            (Some(Stray::SevenBitMessage), ..) => self.shared.events.push(Event::SevenBitLine),
            _ => {}
        }
    }

    /// Does all that is due.
    pub fn advance(&mut self, now: Instant) -> Result<(), CryptoError> {
        self.follow_call(now)?;
        self.shared.health.note_running(now);
        self.shared.endpoint.handle_timeout(now);
        if let Some(peer) = self.shared.orders.advance(now) {
            self.shared.health.note_lost_call(peer, now);
        }
        if self.is_online() {
            self.outbound.framer.handle_timeout(now);
            self.outbound.take_ended_frames(&mut self.shared, now)?;
            self.inbound.advance(&self.outbound.framer, &mut self.shared, now);
            self.outbound.advance(&mut self.shared, now)?;
        } else {
            // No frame is waiting, but the last one may still have the port keyed.
            self.inbound.advance(&self.outbound.framer, &mut self.shared, now);
        }
        self.collect_events(None, now);
        let plaintext_slack = self.outbound.input_slack(now);
        let line_slack = self.line_pace.rest_before(self.shared.endpoint.octets_until_payload());
        let line_slack = line_slack.min(self.inbound.input_slack(now));
        self.rest(Side::Plaintext).update(plaintext_slack, now);
        self.rest(Side::Ciphertext).update(line_slack, now);
        Ok(())
    }

    /// Nothing of one call is kept for the next: no frame, and no session.
    fn follow_call(&mut self, now: Instant) -> Result<(), CryptoError> {
        if self.modem.as_mut().is_some_and(|modem| modem.update(now)) {
            let sent_len = self.outbound.line.pending.len();
            self.outbound.discard(&mut self.shared);
            self.outbound.line.pending.truncate(sent_len);
            self.inbound.discard();
            for peer in self.settings.peers.iter().map(|peer| peer.address) {
                self.shared.endpoint.close(peer);
                self.shared.endpoint.send_control_to(peer, Control::Close, now, &mut Vec::new())?;
            }
            let is_online = self.is_online();
            self.shared.events.push(if is_online { Event::CallBegan } else { Event::CallEnded });
            if is_online && self.settings.role == Role::Master {
                self.connect();
            }
        }
        let device = &mut self.inbound.port.transmitter;
        self.modem.iter_mut().for_each(|modem| modem.speak(device, now));
        Ok(())
    }

    /// Set these after `advance`, and before writing the port's output.
    pub fn outputs(&self, side: Side) -> Outputs {
        let dtr = self.modem.as_ref().is_none_or(|modem| modem.dtr(side));
        Outputs { rts: self.transmitter(side).rts(), dtr }
    }

    /// What to write to a port, all at once. Call [`note_written`](Self::note_written) after.
    pub fn output(&self, side: Side) -> &[u8] {
        &self.transmitter(side).pending
    }

    /// `now` is read after the write, so that a stall before it cannot shorten a gap.
    pub fn note_written(&mut self, side: Side, now: Instant) {
        match side {
            Side::Plaintext => self.inbound.port.transmitter.note_written(now),
            Side::Ciphertext => self.outbound.line.note_written(now),
        }
    }

    /// When to advance again if no input comes. `now` is the time given to `advance`.
    pub fn next_deadline(&self, now: Instant) -> Option<Instant> {
        let deadlines = [
            self.outbound.next_deadline(now).filter(|_| self.is_online()),
            self.inbound.next_deadline(now),
            self.shared.endpoint.next_deadline(now),
            self.shared.orders.next_deadline(),
            self.modem.as_ref().and_then(|modem| modem.next_deadline(now)),
        ];
        deadlines.into_iter().chain(self.rests.map(|rest| rest.until)).flatten().min()
    }

    /// A resting port's input need not wake the caller, who reads it at the next turn all the same.
    pub fn is_resting(&self, side: Side) -> bool {
        self.rests.get(side as usize).is_some_and(|rest| rest.until.is_some())
    }

    fn rest(&mut self, side: Side) -> &mut Rest {
        let [plaintext, ciphertext] = &mut self.rests;
        if side == Side::Plaintext { plaintext } else { ciphertext }
    }

    /// Forgets every frame that is arriving, waiting or not yet written. Sessions are kept.
    pub fn discard_traffic(&mut self) {
        self.outbound.discard(&mut self.shared);
        self.inbound.discard();
        self.outbound.line.reset();
        self.inbound.port.transmitter.reset();
    }

    /// Ends what is under way, and tells the peer if that needs no turn and no keying. Write the
    /// output once more, then drop the engine.
    pub fn close(&mut self, now: Instant) -> Result<(), CryptoError> {
        self.inbound.stop(now);
        self.outbound.abandon_stream(&mut self.shared);
        match &self.shared.turns {
            Turns::Free(free) if !self.outbound.line.needs_keying() => {
                self.shared.endpoint.close(free.peer);
                self.shared.endpoint.send_control(now, &mut self.outbound.line.pending).map(drop)
            }
            _ => Ok(()),
        }
    }

    /// In place of [`close`](Self::close) after an error. The line gets nothing more, and the device
    /// only what ends a spoilt frame.
    pub fn abort(&mut self, now: Instant) {
        self.discard_traffic();
        self.inbound.stop(now);
    }

    pub fn poll_event(&mut self) -> Option<Event> {
        self.shared.events.pop()
    }

    /// How many octets from the device have been dropped because they were no frame.
    pub fn junk_octets(&self) -> u64 {
        self.shared.health.device_noise_octets()
    }

    /// `source` is that of the message which has just ended.
    fn collect_events(&mut self, source: Option<Address>, now: Instant) {
        let Settings { topology, role, .. } = self.settings;
        for (reason, address) in self.shared.events.take_drops() {
            self.shared.health.note_drop(reason, address, now);
        }
        while let Some(event) = self.shared.endpoint.poll_event() {
            let is_others_traffic = match event {
                sspp::Event::Noise => topology == Topology::Mixed,
                sspp::Event::Refused(Refusal::WrongAddress) => {
                    topology != Topology::PointToPoint && role == Role::Field
                }
                _ => false,
            };
            // An echo begins while we are still sending.
            let is_twins = event == sspp::Event::Refused(Refusal::Reflected)
                && role == Role::Master
                && self.inbound.arrival.began_at(now) > self.outbound.line.free_at(now);
            match event {
                sspp::Event::Refused(Refusal::Damaged) => self.inbound.arrival.note_cut_short(),
                sspp::Event::SessionOpened(peer) => self.shared.turns.note_opened(peer),
                _ => {}
            }
            if is_twins {
                self.shared.health.note_twins_message(now);
            }
            if !is_others_traffic {
                self.shared.health.note_event(event, source, now);
                self.shared.orders.note_event(event, &mut self.shared.endpoint, now);
                self.shared.events.push(Event::Protocol(event));
            }
        }
    }
}
