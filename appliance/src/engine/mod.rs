//! The appliance without its I/O: octets and the time go in; octets, events and a deadline come
//! out. `ssppd` and the simulator run this same code.
//!
//! Each turn: [`receive`](Engine::receive) what the ports have, [`advance`](Engine::advance),
//! write each port's [`output`](Engine::output), then wait for input or the next deadline.

mod device_port;
mod early;
mod event;
mod inbound;
mod outbound;
mod queue;
mod settings;
mod transmitter;

use std::time::Duration;

use sspp::{Address, CryptoError, Endpoint, Instant, LongTermKey, Random};

use crate::serial::SerialFormat;
use event::Events;
pub use event::{Event, Side};
use inbound::Inbound;
use outbound::Outbound;
pub use settings::{Delivery, Role, Settings};

/// Input that comes in a burst can be ahead of the port's speed, and then waits at most this long.
const MAX_INPUT_SLACK: Duration = Duration::from_millis(8);

pub struct Engine {
    endpoint: Endpoint,
    peer: Address,
    line: SerialFormat,
    outbound: Outbound,
    inbound: Inbound,
    events: Events,
}

impl Engine {
    pub fn new(settings: &Settings, key: Box<dyn LongTermKey>, random: Box<dyn Random>) -> Self {
        let mut endpoint = Endpoint::new(settings.session.clone(), random);
        endpoint.add_peer(settings.peer, key);
        // After a restart this tells the peer before it loses a frame to the old session.
        endpoint.connect(settings.peer);
        Self {
            endpoint,
            peer: settings.peer,
            line: settings.ciphertext,
            outbound: Outbound::new(settings),
            inbound: Inbound::new(settings),
            events: Events::default(),
        }
    }

    pub fn receive(&mut self, side: Side, octets: &[u8], now: Instant) -> Result<(), CryptoError> {
        match side {
            _ if octets.is_empty() => {}
            Side::Plaintext => {
                self.inbound.port.note_input(now);
                self.outbound.receive(octets, now);
            }
            Side::Ciphertext => {
                octets.iter().try_for_each(|&octet| self.receive_from_line(octet, now))?;
            }
        }
        Ok(())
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
            Side::Plaintext => self.inbound.port.note_written(now),
            Side::Ciphertext => self.outbound.line.note_written(now),
        }
    }

    /// When to advance again if no input comes. `now` is the time given to `advance`.
    pub fn next_deadline(&self, now: Instant) -> Option<Instant> {
        let deadlines = [
            self.endpoint.next_deadline(now),
            self.outbound.next_deadline(now),
            self.inbound.next_deadline(now),
        ];
        deadlines.into_iter().flatten().min()
    }

    /// How long a port that has just been read can be left without delaying any output. Waking for
    /// every octet would be most of the daemon's work.
    pub fn input_slack(&self, side: Side, now: Instant) -> Duration {
        let slack = match side {
            Side::Plaintext => self.outbound.input_slack(now),
            Side::Ciphertext => {
                self.line.characters(self.endpoint.octets_until_news().saturating_sub(1))
            }
        };
        slack.min(MAX_INPUT_SLACK)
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
