//! Sending a control message, whole or in fragments. Either way it takes effect as its end goes.

use super::attempts::Attempt;
use super::draft::{Draft, Effect, Outbox};
use super::limits::{MAX_OPEN_HANDSHAKES, push_bounded};
use super::{Local, Peer, Sent};
use crate::clock::PeerClock;
use crate::control::Sealed;
use crate::crypto::{CryptoError, random_array};
use crate::event::Event;
use crate::fragment::{Fragment, Fragmenter, Part};
use crate::management::KeyChoice;
use crate::scheduling::Spread;
use crate::session::Session;
use crate::time::Instant;
use crate::wire::{Body, ControlType, Header, Nonce, Sequence, Tag};

impl Peer {
    pub(super) fn draft(
        &self,
        (kind, key): (ControlType, KeyChoice),
        (nonce, body): (Nonce, &Body),
        effect: Effect,
    ) -> Result<Draft, CryptoError> {
        let sequence = Sequence::Control { kind, nonce };
        let header = Header::new(self.own, self.address, sequence);
        Ok(Draft { sealed: Sealed::new(self.key(key), &header, body)?, effect })
    }

    /// Under the current key, with a new nonce.
    pub(super) fn plain_draft(
        &self,
        (kind, body): (ControlType, &Body),
        effect: Effect,
        local: &mut Local,
    ) -> Result<Draft, CryptoError> {
        let nonce = random_array(&mut *local.random)?;
        self.draft((kind, KeyChoice::Current), (nonce, body), effect)
    }

    pub fn send_whole(
        &mut self,
        Draft { sealed, effect }: Draft,
        local: &mut Local,
        now: Instant,
        line: &mut Vec<u8>,
    ) -> Result<(), CryptoError> {
        // Anyone can provoke an answer, so only a message of our own choosing replaces the outbox.
        if !matches!(effect, Effect::None | Effect::Offer { .. }) {
            self.outbox = None;
        }
        let start = line.len();
        sealed.write(line);
        self.take_effect(effect, (sealed.tag, false), line.len() - start, local, now)
    }

    /// In place of any message that is still in the outbox.
    pub fn spread(&mut self, Draft { sealed, effect }: Draft, now: Instant) {
        self.outbox = Some(Outbox { fragmenter: Fragmenter::new(sealed, now), effect });
    }

    /// What the outbox holds.
    pub fn spreading(&self, now: Instant) -> Option<Spread> {
        let Outbox { fragmenter, effect } = self.outbox.as_ref()?;
        fragmenter.age(now).map(|_| match effect {
            Effect::Attempt { .. } => Spread::Open,
            Effect::Begin => Spread::Begin,
            Effect::Request(_) => Spread::Request,
            Effect::Offer { .. } | Effect::None => Spread::Answer,
        })
    }

    /// The keys or sessions have changed. Only a management response is still good.
    pub(super) fn review_outbox(&mut self) {
        self.outbox.take_if(|outbox| !matches!(outbox.effect, Effect::None));
    }

    pub(super) fn unsent_offer(&self) -> Option<&Session> {
        match &self.outbox.as_ref()?.effect {
            Effect::Offer { session, .. } => Some(session),
            _ => None,
        }
    }

    /// The peer has called again, and wants no answer to its earlier call.
    pub(super) fn withdraw_offer(&mut self) {
        self.outbox.take_if(|outbox| matches!(outbox.effect, Effect::Offer { .. }));
    }

    pub fn withdraw_request(&mut self) {
        self.outbox.take_if(|outbox| matches!(outbox.effect, Effect::Request(_)));
    }

    /// Returns whether that was the last.
    pub fn send_fragment(
        &mut self,
        local: &mut Local,
        now: Instant,
        line: &mut Vec<u8>,
    ) -> Result<bool, CryptoError> {
        let Some(mut outbox) = self.outbox.take() else { return Ok(false) };
        let Some(age) = outbox.fragmenter.age(now) else { return Ok(false) };
        let ((part, data), start) = (outbox.fragmenter.next(age)?, line.len());
        Fragment::new(part, (self.own, self.address), self.place).write(&data, line);
        if part == Part::Last {
            let Outbox { fragmenter, effect } = outbox;
            self.take_effect(
                effect,
                (fragmenter.sealed.tag, true),
                line.len() - start,
                local,
                now,
            )?;
        } else {
            self.outbox = Some(outbox);
        }
        Ok(part == Part::Last)
    }

    /// The message's last `line_len` octets start now.
    fn take_effect(
        &mut self,
        effect: Effect,
        (tag, is_fragmented): (Tag, bool),
        line_len: usize,
        local: &mut Local,
        now: Instant,
    ) -> Result<(), CryptoError> {
        let (settings, left_at) = (&local.settings, now + local.settings.line_time(line_len));
        match effect {
            Effect::None => {}
            Effect::Attempt { nonce, body, ephemeral, key } => {
                let answer_due_by = left_at
                    + settings.max_handshake_delay()
                    + settings.line_time(settings.ack_line_octets());
                // An answer in fragments may be on its way, and merely too slow.
                let overtakes = !is_fragmented
                    && self.handshakes.attempts.back().is_some_and(|last| last.is_fragmented);
                let attempt = Attempt {
                    nonce,
                    body,
                    ephemeral,
                    key,
                    is_fragmented,
                    tag,
                    left_at,
                    answer_due_by,
                };
                push_bounded(&mut self.handshakes.attempts, attempt, MAX_OPEN_HANDSHAKES);
                if self.handshakes.backoff.is_failing && !overtakes {
                    local.report(Event::HandshakeUnanswered(self.address));
                }
                let [jitter] = random_array(&mut *local.random)?;
                self.handshakes.backoff.on_opn(now, jitter);
                self.handshakes.connect_once = false;
            }
            Effect::Offer { mut session, is_rekey } => {
                session.peer_clock = PeerClock::new(left_at);
                self.handshakes.inbox.add_offer(is_rekey, *session);
            }
            Effect::Begin => (self.handshakes.beg_due, self.has_old_group) = (false, false),
            Effect::Request(sent) => {
                self.on_sent(tag, Sent { began_at: now, floor_at: now, ..sent });
                self.open_request = Some(tag);
            }
        }
        Ok(())
    }
}
