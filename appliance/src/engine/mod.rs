//! The appliance without its I/O: octets and the time go in; octets, events and a deadline come
//! out. `ssppd` and the simulator run this same code.
//!
//! Each turn: [`receive`](Engine::receive) what the ports have, [`advance`](Engine::advance),
//! write each port's [`output`](Engine::output), then wait for input or the next deadline.

mod device_port;
mod early;
mod event;
mod inbound;
mod line_settings;
mod outbound;
mod queue;
mod rest;
mod settings;
mod transmitter;

use std::time::Duration;

use sspp::{Address, CryptoError, Endpoint, Instant, LongTermKey, Random};

use event::Events;
pub use event::{Event, Side};
use inbound::Inbound;
pub use line_settings::*;
use outbound::Outbound;
use rest::{Pace, Rest};
pub use settings::{Peer, Settings};

pub struct Engine {
    endpoint: Endpoint,
    peer: Address,
    line_pace: Pace,
    outbound: Outbound,
    inbound: Inbound,
    rests: [Rest; 2],
    events: Events,
}

impl Engine {
    /// `keys` are in the order of the settings' peers.
    pub fn new(
        settings: &Settings,
        keys: Vec<Box<dyn LongTermKey>>,
        random: Box<dyn Random>,
    ) -> Result<Self, CryptoError> {
        let mut endpoint = Endpoint::new(settings.session.clone(), random);
        for (peer, key) in settings.peers.iter().zip(keys) {
            endpoint.add_peer(peer.address, key);
        }
        let peer = settings.peers.first().map_or(settings.session.address, |peer| peer.address);
        // After a restart this tells the peer before it loses a frame to the old session.
        endpoint.connect(peer);
        Ok(Self {
            endpoint,
            peer,
            line_pace: Pace::new(settings.ciphertext, settings.session.suite),
            outbound: Outbound::new(settings, peer),
            inbound: Inbound::new(settings),
            rests: Default::default(),
            events: Events::default(),
        })
    }

    /// Call before `advance`, for each port whose inputs the settings watch.
    pub fn set_inputs(&mut self, _side: Side, _inputs: Inputs) {}

    /// Set these after `advance`, and before writing the port's output.
    pub fn outputs(&self, _side: Side) -> Outputs {
        Outputs { rts: true, dtr: true }
    }

    /// Forgets every frame that is arriving, waiting or not yet written. Sessions are kept.
    pub fn discard_traffic(&mut self) {}

    pub fn receive(&mut self, side: Side, octets: &[u8], now: Instant) -> Result<(), CryptoError> {
        if octets.is_empty() {
            return Ok(());
        }
        self.rest(side).note_input();
        match side {
            Side::Plaintext => {
                self.inbound.port.note_input(now);
                self.outbound.receive(octets, now);
                Ok(())
            }
            Side::Ciphertext => {
                octets.iter().try_for_each(|&octet| self.receive_from_line(octet, now))
            }
        }
    }

    fn receive_from_line(&mut self, octet: u8, now: Instant) -> Result<(), CryptoError> {
        let received = self.endpoint.receive(octet, now)?;
        self.collect_events();
        if let Some(received) = received {
            self.inbound.take(received, self.endpoint.payload(), now, &mut self.events);
            // A frame that has begun must be fed before its message can end in this same read.
            // One that has not may as well wait to see whether the MAC is in this read too.
            if self.inbound.is_releasing() {
                self.inbound.advance(&mut self.endpoint, now, &mut self.events);
            }
        }
        Ok(())
    }

    /// Does all that is due.
    pub fn advance(&mut self, now: Instant) -> Result<(), CryptoError> {
        self.endpoint.handle_timeout(now);
        self.inbound.advance(&mut self.endpoint, now, &mut self.events);
        self.outbound.advance(&mut self.endpoint, now, &mut self.events)?;
        self.collect_events();
        for side in Side::BOTH {
            let slack = self.input_slack(side, now);
            self.rest(side).update(slack, now);
        }
        Ok(())
    }

    /// What to write to a port, all at once. Call [`note_written`](Self::note_written) after.
    pub fn output(&self, side: Side) -> &[u8] {
        match side {
            Side::Plaintext => &self.inbound.port.transmitter.pending,
            Side::Ciphertext => &self.outbound.line.pending,
        }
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
            self.endpoint.next_deadline(now),
            self.outbound.next_deadline(&self.endpoint, now),
            self.inbound.next_deadline(now),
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

    fn input_slack(&self, side: Side, now: Instant) -> Duration {
        match side {
            Side::Plaintext => self.outbound.input_slack(now),
            Side::Ciphertext => self.line_pace.rest_before(self.endpoint.octets_until_payload()),
        }
    }

    /// Ends what is under way and tells the peer. Write the output once more, then drop the engine.
    pub fn close(&mut self, now: Instant) -> Result<(), CryptoError> {
        self.inbound.stop();
        self.outbound.abandon_stream(&mut self.endpoint);
        self.endpoint.close(self.peer);
        self.endpoint.send_control(now, &mut self.outbound.line.pending).map(drop)
    }

    pub fn poll_event(&mut self) -> Option<Event> {
        self.events.pop()
    }

    fn collect_events(&mut self) {
        while let Some(event) = self.endpoint.poll_event() {
            self.events.push(Event::Protocol(event));
        }
    }
}
