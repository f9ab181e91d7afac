//! Sending and accepting broadcasts.

use super::Endpoint;
use super::verifier::{Message, Verdict, Verifier};
use crate::clock::Timing;
use crate::crypto::CryptoError;
use crate::event::{Received, Refusal};
use crate::group::period_salt;
use crate::peer::Peer;
use crate::protection::Protection;
use crate::wire::{Address, Header, MARKER_OCTETS, Sequence};

impl Endpoint {
    /// Replaces all that a former peer knew of this sender's group. Each peer misses broadcasts
    /// until a new handshake, which is due at once.
    #[doc(hidden)]
    pub fn renew_group(&mut self) {
        if !self.local.groups.is_empty() {
            self.start_new_groups();
        }
    }

    pub(super) fn start_new_groups(&mut self) {
        self.local.groups.iter_mut().for_each(|group| group.is_void = true);
        if self.local.settings.group_role.is_some() {
            self.group_renewals = self.group_renewals.wrapping_add(1);
            self.peers.values_mut().for_each(Peer::on_group_renewed);
        }
    }

    /// A broadcast must go once in each of these, with nothing between the copies.
    #[doc(hidden)]
    pub fn broadcast_protections(&self) -> Vec<Protection> {
        let mut all = Vec::new();
        for session in self.peers.values().flat_map(Peer::open_sessions) {
            if !all.contains(&session.protection) {
                all.push(session.protection);
            }
        }
        if all.is_empty() { vec![self.local.settings.protection()] } else { all }
    }

    /// It changes at each renewal.
    #[doc(hidden)]
    pub fn group_renewals(&self) -> u32 {
        self.group_renewals
    }

    /// Whether it has a session, and has yet to be sent the renewed group.
    #[doc(hidden)]
    pub fn awaits_new_group(&self, peer: Address) -> bool {
        self.peers.get(&peer).is_some_and(Peer::awaits_new_group)
    }
}

impl Verifier<'_> {
    /// Nothing answers a broadcast, not even a refusal: every member would speak at once.
    pub fn open_broadcast(
        &mut self,
        sender: Address,
        header: &Header,
        body: &[u8],
        message: &Message,
    ) -> Result<Verdict, CryptoError> {
        let (settings, now) = (&self.local.settings, self.now);
        let (Some(peer), Sequence::Data(sequence)) = (self.peers.get_mut(&sender), header.sequence)
        else {
            return Ok(Err(Refusal::WrongAddress));
        };
        if sequence.number.is_some() && sequence.queue_ms == 0 {
            return Ok(Err(Refusal::WrongAddress));
        }
        let (session_id, timestamp_ms) = (sequence.session_id, sequence.timestamp_ms);
        let Some(session) = peer.current_session() else { return Ok(Err(Refusal::UnknownGroup)) };
        let Some(membership) = session.membership.as_ref().filter(|m| m.grant.id == session_id)
        else {
            return Ok(Err(Refusal::UnknownGroup));
        };
        let salt = period_salt(membership.grant.epoch_ms, timestamp_ms);
        let (keys, timestamp_ms) = membership.place(timestamp_ms, settings, sender)?;
        let Message { content, tag, .. } = *message;
        let mut line_time = self.line_time;
        let body = match &membership.grant.credential {
            None => keys.verify(content, tag)?.then_some(body),
            Some(credential) => {
                let whole = [content, tag].concat();
                // Escapes in other members' slots would buy a delayed message more time.
                line_time = line_time.min(settings.line_time(whole.len() + MARKER_OCTETS));
                let proven = credential.check(salt, &whole, tag.len())?;
                proven.and_then(|proven| content.get(content.len() - body.len()..proven.len()))
            }
        };
        let Some(body) = body else { return Ok(Err(Refusal::BadDataTag)) };
        let Some(timestamp_ms) =
            timestamp_ms.filter(|&timestamp_ms| session.replay.is_new(timestamp_ms))
        else {
            return Ok(Err(Refusal::Replayed));
        };
        let timing = Timing { timestamp_ms, line_time };
        let Some(deadline) = session.admit_broadcast(timing, settings.max_delay, now) else {
            return Ok(Err(Refusal::Late));
        };
        if !keys.open(&header.sequence, body, &mut self.local.payload)? {
            return Ok(Err(Refusal::Damaged));
        }
        let id = session.id;
        peer.confirm(id, self.local);
        Ok(Ok(Some(Received::Verified {
            peer: sender,
            deadline: deadline - sequence.queue_time(),
            number: None,
            is_broadcast: true,
        })))
    }
}
