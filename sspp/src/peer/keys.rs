//! A peer's long-term key, and the one that may follow it.
//!
//! A management server never sends under its next key, and makes it current only once it is
//! stored. So any message under that key shows the other end that the old one can go.

use super::{Arrival, Local, Peer};
use crate::control;
use crate::crypto::CryptoError;
use crate::event::Event;
use crate::key::LongTermKey;
use crate::management::{KeyChoice, ManagementRole};
use crate::wire::{Body, ControlType, Header};

impl Peer {
    pub(super) fn key(&self, choice: KeyChoice) -> &dyn LongTermKey {
        &**self.next_key.as_ref().filter(|_| choice == KeyChoice::Next).unwrap_or(&self.key)
    }

    /// We cannot know which the peer holds, so every other try is under the next key.
    pub(super) fn key_for_opn(&self, local: &Local) -> KeyChoice {
        let may_use_next = self.next_key.is_some()
            && local.settings.management_role != Some(ManagementRole::Server);
        let is_its_turn = self.handshakes.backoff.unanswered() % 2 == 1;
        if may_use_next && is_its_turn { KeyChoice::Next } else { KeyChoice::Current }
    }

    /// Our one OPN so far may have been under the wrong key.
    pub fn has_untried_key(&self, local: &Local) -> bool {
        self.handshakes.backoff.unanswered() == 1 && self.key_for_opn(local) == KeyChoice::Next
    }

    pub fn set_next_key(&mut self, key: Option<Box<dyn LongTermKey>>) {
        self.handshakes.attempts.retain(|attempt| attempt.key == KeyChoice::Current);
        self.review_outbox();
        self.next_key = key;
    }

    pub fn promote_next_key(&mut self) {
        let Some(key) = self.next_key.take() else { return };
        self.key = key;
        self.review_outbox();
        self.key_changes = self.key_changes.wrapping_add(1);
        self.handshakes.attempts.retain_mut(|attempt| {
            std::mem::replace(&mut attempt.key, KeyChoice::Current) == KeyChoice::Next
        });
    }

    /// The body, and the key that it is under. `None` if the tag is wrong. Otherwise the arrival is
    /// left with the tag that names the message.
    pub(super) fn open_control(
        &mut self,
        message: (&Header, &[u8]),
        arrival: &mut Arrival,
        local: &mut Local,
    ) -> Result<Option<(Body, KeyChoice)>, CryptoError> {
        let Arrival { kind, tag, age, now, .. } = *arrival;
        let mut open = |key: &dyn LongTermKey| -> Result<_, CryptoError> {
            let Some((body, name)) = control::open(key, message, (&tag, age))? else {
                return Ok(None);
            };
            arrival.tag = name;
            Ok(Some(body))
        };
        if let Some(body) = open(&*self.key)? {
            return Ok(Some((body, KeyChoice::Current)));
        }
        let is_server = local.settings.management_role == Some(ManagementRole::Server);
        let next_key = self.next_key.as_deref().filter(|_| !is_server || kind == ControlType::Req);
        let Some(body) = next_key.map(open).transpose()?.flatten() else { return Ok(None) };
        if is_server {
            return Ok(Some((body, KeyChoice::Next)));
        }
        self.promote_next_key();
        // Whoever has the old key may know this session's too.
        self.current.iter_mut().for_each(|session| session.rekey_at = now);
        self.handshakes.backoff.on_peer_alive();
        local.report(Event::KeyChanged(self.address));
        Ok(Some((body, KeyChoice::Current)))
    }
}
