//! The plaintext port, in both directions: it finds the device's frames, and releases frames to it.

mod backoff;
mod bus;
mod by_block;
mod cut_through;
mod guard;
mod paced;
mod policy;
mod release;
mod schedule;
mod steadiness;

use std::time::Duration;

use sspp::{Instant, Release};

use super::line_settings::{DialUp, Keying};
use super::settings::Settings;
use super::side::Side;
use crate::scada::Framer;
use bus::Bus;
use by_block::ByBlock;
use cut_through::CutThrough;
use paced::PacedPort;
pub(super) use policy::{Clearance, Outcome, Payload};
use policy::{Decoy, EarlyFrame, Policy, WholeFrame};
use steadiness::Steadiness;

/// How often a driver is asked whether its device has let it finish.
const FLOW_POLL_INTERVAL: Duration = Duration::from_millis(2);

pub(super) struct Device {
    pub port: PacedPort,
    pub framer: Framer,
    policy: Box<dyn Policy>,
    early: EarlyFrame,
    steadiness: Steadiness,
    bus: Bus,
    /// When the first frame in the queue may be able to go.
    pub wake_at: Option<Instant>,
}

/// What came of trying to write a verified frame.
pub(super) enum Attempt {
    Written,
    /// The port is busy, or its transmitter is not yet on.
    NotYet,
    /// A spoilt copy has gone ahead of it.
    AfterDecoy,
    /// A spoilt copy has gone in its place.
    Spoilt,
}

impl Device {
    pub fn new(settings: &Settings) -> Self {
        let grammar = settings.grammar_from(settings.role);
        Self {
            port: PacedPort::new(settings),
            framer: Framer::new(grammar, settings.silences(Side::Plaintext)),
            policy: early_policy(settings).unwrap_or_else(|| Box::new(WholeFrame)),
            early: EarlyFrame::default(),
            steadiness: Steadiness::default(),
            bus: Bus::default(),
            wake_at: None,
        }
    }

    pub fn receive(&mut self, octets: &[u8], asked_address: Option<u8>, now: Instant) {
        self.port.last_input_at = now;
        self.port.batching.on_read(octets.len(), self.framer.is_busy(), now);
        self.framer.asked_address = asked_address;
        self.framer.push(octets, now);
    }

    pub fn write_frame(&mut self, frame: &[u8], pause: Duration, now: Instant) -> Attempt {
        let held_until = self.port.is_held_up(now).then(|| now + FLOW_POLL_INTERVAL);
        let ready_at = self.port.ready_at(now).max(self.port.idle_at(now) + pause);
        self.wake_at = held_until.or(Some(ready_at)).filter(|&at| at > now);
        if self.wake_at.is_some() || !self.port.claim(frame.len(), now) {
            return Attempt::NotYet;
        }
        let decoy = self.policy.decoy(frame);
        let (octets, attempt) = match &decoy {
            None => (frame, Attempt::Written),
            Some(Decoy::Before(copy)) => (copy.as_slice(), Attempt::AfterDecoy),
            Some(Decoy::Instead(copy)) => (copy.as_slice(), Attempt::Spoilt),
        };
        self.port.write(octets);
        attempt
    }

    /// It has just been sent a request that it should answer.
    pub fn expect_answer(&mut self, now: Instant) {
        self.bus.on_request(&self.framer, self.port.free_at(now));
    }

    /// Ends a turn.
    pub fn end_turn(&mut self, now: Instant) {
        if !self.port.end_turn(false, now) {
            self.port.cut_off(now);
        }
    }

    pub fn discard(&mut self) {
        self.framer.clear();
        self.policy.discard(&mut self.early, &mut self.port);
        self.wake_at = None;
    }

    pub fn next_deadline(&self, now: Instant) -> Option<Instant> {
        let own = [
            self.wake_at,
            self.framer.next_deadline(),
            self.release_deadline(now),
            self.port.next_deadline(false, now),
            self.port.reads.until,
        ];
        own.into_iter().flatten().min()
    }
}

/// `None` where every frame waits for its tag.
fn early_policy(settings: &Settings) -> Option<Box<dyn Policy>> {
    let (rules, wiring) = (settings.protocol.release_rules()?, settings.plaintext_wiring);
    let line_keeps_up = settings.is_line_steady()
        && settings.ciphertext.character_time() <= settings.plaintext.character_time();
    let would_break = settings.protocol.properties().ends_at_silence && !line_keeps_up;
    match settings.session.suite.release() {
        _ if would_break || wiring.is_network || wiring.keying != Keying::None => None,
        // A site could have the start of its frame released, with another site's frame inside it.
        Release::ByBlock if !settings.is_multi_drop_master() => {
            Some(Box::new(ByBlock::new(settings, rules)))
        }
        // The guard does not see a modem's words, or the other devices on a two-wire bus.
        Release::CutThrough if settings.dial_up == DialUp::Off && !wiring.echo => {
            Some(Box::new(CutThrough::new(settings, rules)))
        }
        _ => None,
    }
}
