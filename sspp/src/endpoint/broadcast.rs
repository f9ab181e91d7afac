//! Sending and accepting broadcasts.

use super::judge::{Judge, Message, Verdict};
use super::{Endpoint, Received};
use crate::clock::Timing;
use crate::crypto::CryptoError;
use crate::data::Sealer;
use crate::event::Refusal;
use crate::time::Instant;
use crate::wire::{Address, BROADCAST_ADDRESS, DataSequence, Header, Sequence};

impl Endpoint {
    /// Starts a data message for every peer that has a session, unless one is under way or this
    /// module is not a group's sender.
    pub fn begin_broadcast(
        &mut self,
        now: Instant,
        line: &mut Vec<u8>,
    ) -> Result<bool, CryptoError> {
        let settings = self.local.settings.clone();
        let Some(group) = self.local.group()?.filter(|_| self.sending.is_none()) else {
            return Ok(false);
        };
        let (sequence, keys) = group.next_message(&settings, now)?;
        let header =
            Header { destination: BROADCAST_ADDRESS, source: settings.address.get(), sequence };
        self.sending = Some((None, Sealer::start(keys, &header, None, line)?));
        Ok(true)
    }
}

impl Judge<'_> {
    /// Nothing answers a broadcast, not even a refusal: every member would speak at once.
    pub fn open_broadcast(
        &mut self,
        sender: Address,
        header: &Header,
        body: &[u8],
        message: &Message,
    ) -> Result<Verdict, CryptoError> {
        let (settings, now) = (&self.local.settings, self.now);
        let (Some(peer), Sequence::Data(DataSequence { session_id, stamp_ms, number: None })) =
            (self.peers.get_mut(&sender), header.sequence)
        else {
            return Ok(Err(Refusal::WrongAddress));
        };
        let Some(session) = peer.current_session() else { return Ok(Err(Refusal::UnknownGroup)) };
        let Some(membership) = session.membership.as_ref().filter(|m| m.grant.id == session_id)
        else {
            return Ok(Err(Refusal::UnknownGroup));
        };
        let (keys, stamp_ms) = membership.place(stamp_ms, settings, sender)?;
        if !keys.verify(message.content, message.tag)? {
            return Ok(Err(Refusal::BadDataTag));
        }
        let Some(stamp_ms) = stamp_ms.filter(|&stamp_ms| session.replay.is_new(stamp_ms)) else {
            return Ok(Err(Refusal::Replayed));
        };
        let timing = Timing { stamp_ms, line_time: self.line_time };
        let Some(deadline) = session.admit_broadcast(timing, settings.max_delay, now) else {
            return Ok(Err(Refusal::Late));
        };
        if !keys.open(&header.sequence, body, self.payload)? {
            return Ok(Err(Refusal::Damaged));
        }
        let id = session.id;
        peer.confirm(id, self.local);
        Ok(Ok(Some(Received::Verified {
            peer: sender,
            deadline,
            number: None,
            is_broadcast: true,
        })))
    }
}
