//! Sending and accepting broadcasts.

use super::{Endpoint, Received};
use crate::clock::Timing;
use crate::crypto::CryptoError;
use crate::data::Sealer;
use crate::event::Refusal;
use crate::time::Instant;
use crate::wire::{Address, BROADCAST_ADDRESS, Header, Sequence, Tag};

impl Endpoint {
    /// Starts a data message for every peer that has a session, unless one is under way or this
    /// module is not a group's sender.
    pub fn begin_broadcast(
        &mut self,
        now: Instant,
        line: &mut Vec<u8>,
    ) -> Result<bool, CryptoError> {
        let (suite, own) = (self.local.settings.suite, self.local.settings.address);
        let Some(group) = self.local.group()?.filter(|_| self.sending.is_none()) else {
            return Ok(false);
        };
        let (sequence, keys) = group.next_message(suite, own, now)?;
        let header = Header { destination: BROADCAST_ADDRESS, source: own.get(), sequence };
        self.sending = Some((None, Sealer::start(keys, &header, line)?));
        Ok(true)
    }

    /// Nothing answers a broadcast, not even a refusal: every member would speak at once.
    pub(super) fn open_broadcast(
        &mut self,
        sender: Address,
        header: &Header,
        tag: &Tag,
        now: Instant,
    ) -> Result<Result<Received, Refusal>, CryptoError> {
        let (settings, content) = (&self.local.settings, self.decoder.content());
        let (Some(peer), Sequence::Data { session_id, stamp_ms, number: None }) =
            (self.peers.get_mut(&sender), header.sequence)
        else {
            return Ok(Err(Refusal::WrongAddress));
        };
        let Some(session) = peer.current_session() else { return Ok(Err(Refusal::UnknownGroup)) };
        let Some(membership) = session.membership.as_ref().filter(|m| m.grant.id == session_id)
        else {
            return Ok(Err(Refusal::UnknownGroup));
        };
        let (keys, stamp_ms) = membership.place(stamp_ms, settings.suite, sender)?;
        if !keys.verify(content, tag)? {
            return Ok(Err(Refusal::BadDataTag));
        }
        let Some(stamp_ms) = stamp_ms.filter(|&stamp_ms| session.replay.is_new(stamp_ms)) else {
            return Ok(Err(Refusal::Replayed));
        };
        let timing = Timing { stamp_ms, line_time: settings.line_time(self.decoder.line_octets()) };
        let Some(deadline) = session.admit_broadcast(timing, settings.max_delay, now) else {
            return Ok(Err(Refusal::Late));
        };
        let body = content.get(Header::data_len(content)..).unwrap_or_default();
        if !keys.open(&header.sequence, body, &mut self.payload)? {
            return Ok(Err(Refusal::Damaged));
        }
        let id = session.id;
        peer.confirm(id, &mut self.local);
        Ok(Ok(Received::Verified { peer: sender, deadline, number: None, is_broadcast: true }))
    }
}
