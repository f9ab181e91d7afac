//! Someone on the line who records everything and knows the plaintext, but has no key.

use std::collections::VecDeque;
use std::time::Duration;

use fastrand::Rng;
use sspp::Instant;

use super::plan::{Attack, Fate};
use crate::random::{one_in, random};
use crate::schedule::Schedule;
use crate::wiretap::{Kind, Message};
use crate::world::forgery::{altered, planted, rewritten};
use crate::world::frames::{Form, Frame};
use crate::world::line::Line;

const RECENT_MESSAGES: usize = 6;
/// For about so many messages it waits for a fragment.
const FRAGMENT_PATIENCE: u32 = 8;

/// Octets that go on the line as if from this station.
pub(super) struct Injection {
    pub from: usize,
    pub octets: Vec<u8>,
}

struct Interception {
    attack: Attack,
    /// For [`Attack::Reorder`].
    first: Option<Message>,
    /// For [`Attack::Delay`].
    until: Option<Instant>,
}

pub(super) struct Adversary {
    rng: Rng,
    forms: &'static [Form],
    character_time: Duration,
    data: Vec<Message>,
    control: Vec<Message>,
    /// By station.
    interceptions: Vec<Option<Interception>>,
    outbox: Schedule<Injection>,
    pub frames_planted: u64,
}

impl Adversary {
    pub fn new(line: &Line, rng: Rng) -> Self {
        Self {
            rng,
            forms: Form::all_in(line.suite, line.protocol),
            character_time: line.characters(1),
            data: Vec::new(),
            control: Vec::new(),
            interceptions: line.stations().map(|_| None).collect(),
            outbox: Schedule::new(),
            frames_planted: 0,
        }
    }

    pub fn intercept(&mut self, station: usize, attack: Attack) {
        self.interceptions[station].get_or_insert(Interception {
            attack,
            first: None,
            until: None,
        });
    }

    /// Whether it keeps what this station sends from the line.
    pub fn blocks(&self, station: usize, now: Instant) -> bool {
        self.interceptions[station]
            .as_ref()
            .is_some_and(|a| a.until.is_none_or(|until| now < until))
    }

    /// It lets go of the line. What it holds is still sent.
    pub fn withdraw(&mut self) {
        self.interceptions.fill_with(|| None);
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.outbox.next_due()
    }

    pub fn take_due(&mut self, now: Instant) -> Option<Injection> {
        for interception in &mut self.interceptions {
            interception
                .take_if(|interception| interception.until.is_some_and(|until| until <= now));
        }
        self.outbox.take_due(now)
    }

    fn send(&mut self, from: usize, octets: Vec<u8>, at: Instant) {
        self.outbox.add(at, Injection { from, octets });
    }

    /// Takes each whole message, with the last frames from its sender's device.
    pub fn overhear(&mut self, message: Message, recent: &VecDeque<Frame>, now: Instant) {
        if let Some(interception) = self.interceptions[message.from].take() {
            self.interceptions[message.from] = self.attack(interception, &message, recent, now);
        }
        if message.is_data() { &mut self.data } else { &mut self.control }.push(message);
    }

    /// Returns the interception if it goes on.
    fn attack(
        &mut self,
        mut interception: Interception,
        message: &Message,
        recent: &VecDeque<Frame>,
        now: Instant,
    ) -> Option<Interception> {
        let (from, genuine) = (message.from, message.encode());
        match interception.attack {
            Attack::Delay(delay) => {
                self.send(from, genuine, *interception.until.get_or_insert(now + delay));
                return Some(interception);
            }
            Attack::OnFragment(fate) => {
                if message.kind != Kind::Fragment {
                    self.send(from, genuine, now);
                    return Some(interception)
                        .filter(|_| !one_in(&mut self.rng, FRAGMENT_PATIENCE));
                }
                let mut altered = message.clone();
                *altered.octets.last_mut()? ^= self.rng.u8(1..);
                match fate {
                    Fate::Held(delay) => self.send(from, genuine, now + delay),
                    Fate::Repeated => self.send(from, genuine.repeat(2), now),
                    Fate::Altered => self.send(from, altered.encode(), now),
                }
            }
            _ if !message.is_data() => {
                self.send(from, genuine, now);
                return Some(interception);
            }
            Attack::DelayData(delay) => {
                let interception = Interception { attack: Attack::Delay(delay), ..interception };
                return self.attack(interception, message, recent, now);
            }
            Attack::Pause(pause) => {
                let (head, tail) = genuine.split_at(self.rng.usize(..genuine.len()));
                let resumes_at = now + self.character_time * head.len() as u32 + pause;
                self.send(from, head.into(), now);
                self.send(from, tail.into(), resumes_at);
            }
            Attack::Reorder => match interception.first {
                Some(first) => self.send(from, [genuine, first.encode()].concat(), now),
                None => return Some(Interception { first: Some(message.clone()), ..interception }),
            },
            Attack::Duplicate => self.send(from, genuine.repeat(2), now),
            Attack::SpoilThenSend => {
                let mut spoilt = message.clone();
                spoilt.octets[message.body.end] ^= 1;
                self.send(from, [spoilt.encode(), genuine].concat(), now);
            }
            Attack::Rewrite | Attack::Plant => {
                let forged = self.forge(message, recent, interception.attack).unwrap_or(genuine);
                self.send_haltingly(from, forged, now);
            }
        }
        None
    }

    fn forge(
        &mut self,
        message: &Message,
        recent: &VecDeque<Frame>,
        attack: Attack,
    ) -> Option<Vec<u8>> {
        let mut guesses =
            recent.iter().rev().flat_map(|f| self.forms.iter().map(move |&form| (f, form)));
        // Only suite 2 pads, and there no guess helps.
        let fitting =
            guesses.clone().find(|(f, form)| f.payload(*form).len() == message.body.len());
        let (genuine, form) = fitting.or_else(|| guesses.next())?;
        let inner = (attack == Attack::Plant).then(|| planted(genuine, &mut self.rng)).flatten();
        self.frames_planted += u64::from(inner.is_some());
        let forged = inner.unwrap_or_else(|| altered(genuine, &mut self.rng));
        Some(rewritten(message, &genuine.payload(form), &forged.payload(form)).encode())
    }

    /// A pause makes a gap in a frame that is going out early.
    fn send_haltingly(&mut self, from: usize, mut octets: Vec<u8>, now: Instant) {
        let tail = octets.split_off(self.rng.usize(..3 * octets.len()).min(octets.len()));
        let resumes_at = now + self.character_time * (octets.len() as u32 + self.rng.u32(..40));
        self.send(from, octets, now);
        if !tail.is_empty() && self.rng.bool() {
            self.send(from, tail, resumes_at);
        }
    }

    /// As often a recent one as any other.
    fn recording(&mut self) -> Option<Message> {
        let kind = if one_in(&mut self.rng, 3) { &self.control } else { &self.data };
        let oldest = if self.rng.bool() { kind.len().saturating_sub(RECENT_MESSAGES) } else { 0 };
        self.rng.choice(&kind[oldest..]).cloned()
    }

    /// As from its own sender, unless `from` is given.
    pub fn replay(&mut self, from: Option<usize>, now: Instant) {
        if let Some(message) = self.recording() {
            self.send(from.unwrap_or(message.from), message.encode(), now);
        }
    }

    pub fn readdress(&mut self, line: &Line, now: Instant) {
        let Some(message) = self.recording() else { return };
        let other = line.other_master(message.from).filter(|_| line.is_master(message.from));
        let (master_bits, site_bits) = line.protocol.properties().standby_bits;
        let octets = message.readdressed(site_bits, master_bits, other.is_some()).encode();
        self.send(other.unwrap_or(message.from), octets, now);
    }

    pub fn handshakes(&self) -> impl Iterator<Item = &Message> {
        self.control
            .iter()
            .filter(|message| !matches!(message.kind, Kind::OtherControl | Kind::Fragment))
    }

    pub fn splice(&mut self, now: Instant) {
        let Some((mut head, tail)) = self.recording().zip(self.recording()) else { return };
        // At the header's end or the tag's start, which keeps the framing good; or anywhere.
        let octets = if self.rng.bool() {
            let kept = if self.rng.bool() { head.body.start } else { head.body.end };
            let taken = if kept == head.body.start { tail.body.start } else { tail.body.end };
            head.octets.splice(kept.., tail.octets[taken..].iter().copied());
            head.body.end = kept + tail.body.end - taken;
            head.encode()
        } else {
            let (head, tail) = (head.encode(), tail.encode());
            [&head[..self.rng.usize(2..head.len())], &tail[self.rng.usize(..tail.len())..]].concat()
        };
        self.send(head.from, octets, now);
    }

    /// Sends about `len` octets of recordings, forgeries and noise, as fast as the line takes them.
    pub fn flood(&mut self, len: usize, now: Instant) {
        let mut sent_len = 0;
        while let Some(mut message) = self.recording().filter(|_| sent_len < len) {
            let octets = match self.rng.u8(..8) {
                0 => random(&mut self.rng, message.octets.len()),
                1..=4 => message.encode(),
                _ => {
                    let at = self.rng.usize(..message.octets.len());
                    message.octets[at] ^= self.rng.u8(1..);
                    message.encode()
                }
            };
            let at = now + self.character_time * sent_len as u32;
            sent_len += octets.len();
            self.send(message.from, octets, at);
        }
    }
}
