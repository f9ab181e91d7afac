//! From the line to the plaintext port.

use sspp::{Endpoint, Instant, Received};

use super::device_port::DevicePort;
use super::early::{EarlyRelease, Released};
use super::event::{Event, Events, Side};
use super::queue::FrameQueue;
use super::settings::Settings;
use crate::scada::Grammar;

pub(super) struct Inbound {
    pub port: DevicePort,
    grammar: Grammar,
    queue: FrameQueue,
    early: EarlyRelease,
}

impl Inbound {
    pub fn new(settings: &Settings) -> Self {
        let grammar = settings.grammar_from(settings.role.other());
        Self {
            port: DevicePort::new(settings),
            grammar,
            queue: FrameQueue::new(Side::Plaintext, settings.protocol),
            early: EarlyRelease::new(settings, grammar),
        }
    }

    pub fn take(&mut self, received: Received, payload: &[u8], now: Instant, events: &mut Events) {
        match received {
            Received::Unverified { deadline, may_be_last, .. } => {
                self.early.take_blocks(payload, may_be_last, deadline, &mut self.port, now);
            }
            Received::Verified { deadline, .. } => match self.early.end_message(&mut self.port) {
                Released::Whole => {}
                Released::Part => {
                    self.early.note_starved(now);
                    events.push(Event::Starved);
                }
                Released::Nothing if self.grammar.is_frame(payload) => {
                    self.queue.push(payload.to_vec(), now, deadline, events);
                }
                Released::Nothing => events.push(Event::NotAFrame),
            },
            _ => {
                match self.early.end_message(&mut self.port) {
                    Released::Whole => return events.push(Event::ReleasedUnverified),
                    Released::Part => events.push(Event::Spoilt),
                    Released::Nothing => {}
                }
                self.early.hold_next();
            }
        }
    }

    pub fn advance(&mut self, endpoint: &mut Endpoint, now: Instant, events: &mut Events) {
        self.queue.drop_expired(now, events);
        if self.queue.is_empty() {
            if let Some((frame, started_at)) = self.early.advance(endpoint, &mut self.port, now) {
                self.queue.note_sent(frame, started_at, self.port.transmitter.free_at(now));
            }
        } else if self.port.ready_at(now) <= now {
            let frame = self.queue.pop().unwrap_or_default();
            self.port.write(&frame);
            self.queue.note_sent(&frame, now, self.port.transmitter.free_at(now));
        }
    }

    pub fn is_releasing(&self) -> bool {
        self.early.is_releasing()
    }

    pub fn stop(&mut self) {
        self.early.stop(&mut self.port);
    }

    pub fn next_deadline(&self, now: Instant) -> Option<Instant> {
        match self.queue.front_deadline() {
            Some(expiry) => Some(expiry.min(self.port.ready_at(now))),
            None => self.early.next_deadline(&self.port, now),
        }
    }
}
