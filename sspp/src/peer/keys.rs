//! A peer's long-term key, and the one that may follow it.
//!
//! A management server never sends under its next key, and makes it current only once it is
//! stored. So any message under that key shows the other end that the old one can go.

use super::{Local, Peer};
use crate::control;
use crate::crypto::CryptoError;
use crate::event::Event;
use crate::key::LongTermKey;
use crate::management::{KeyChoice, ManagementRole};
use crate::time::Instant;
use crate::wire::{Body, ControlType, Header, Tag};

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

    pub fn set_next_key(&mut self, key: Option<Box<dyn LongTermKey>>) {
        self.handshakes.attempts.retain(|attempt| attempt.key == KeyChoice::Current);
        self.next_key = key;
    }

    pub fn promote_next_key(&mut self) {
        let Some(key) = self.next_key.take() else { return };
        self.key = key;
        self.key_changes = self.key_changes.wrapping_add(1);
        self.handshakes.attempts.retain_mut(|attempt| {
            std::mem::replace(&mut attempt.key, KeyChoice::Current) == KeyChoice::Next
        });
    }

    /// The body, and the key that it is under. `None` if the tag is wrong.
    pub(super) fn open_control(
        &mut self,
        (kind, header): (ControlType, &Header),
        (encrypted, tag): (&[u8], &Tag),
        local: &mut Local,
        now: Instant,
    ) -> Result<Option<(Body, KeyChoice)>, CryptoError> {
        if let Some(body) = control::open(&*self.key, header, encrypted, tag)? {
            return Ok(Some((body, KeyChoice::Current)));
        }
        let is_server = local.settings.management_role == Some(ManagementRole::Server);
        let next_key = self.next_key.as_deref().filter(|_| !is_server || kind == ControlType::Req);
        let opened = next_key.map(|key| control::open(key, header, encrypted, tag));
        let Some(body) = opened.transpose()?.flatten() else { return Ok(None) };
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
