//! Suite 2: decrypting a message block by block, before its tag is known.

use super::Endpoint;
use super::partial::PartialBlocks;
use super::verifier::route;
use crate::clock::Timing;
use crate::crypto::CryptoError;
use crate::data::unpadded_len;
use crate::event::Received;
use crate::suite::Release;
use crate::time::Instant;
use crate::wire::{BLOCK_LEN, DataSequence, Header, Sequence};

impl Endpoint {
    /// Suite 2 only. Call this before releasing any of an unverified payload, and release it only on `true`. It
    /// uses up the message's timestamp, so that a copy is refused even if this one never verifies.
    pub fn claim_unverified(&mut self) -> bool {
        let Some(early) = &mut self.early else { return false };
        let session = early.session(&mut self.peers);
        early.is_used =
            early.is_used || session.is_some_and(|s| s.replay.mark_used(early.timestamp_ms));
        early.is_used
    }

    /// Call this once an unverified payload has been released whole and has passed a check of its
    /// own, such as a CRC. Older messages are then refused, which keeps payloads in order.
    pub fn unverified_delivered(&mut self) {
        let Some(early) = self.early.as_mut().filter(|early| early.is_used) else { return };
        early.delivered = true;
        let Some(session) = early.session(&mut self.peers) else { return };
        session.replay.advance(early.timestamp_ms);
        if let Some(peer) = self.peers.get_mut(&early.peer) {
            peer.confirm(early.session_id, &mut self.local);
        }
    }

    pub(super) fn open_early(&mut self, now: Instant) -> Result<Option<Received>, CryptoError> {
        let content = self.decoder.content();
        let payload_len = content.len().saturating_sub(Header::data_len(content));
        if self.local.settings.suite.release() != Release::ByBlock || payload_len % BLOCK_LEN != 0 {
            return Ok(None);
        }
        if payload_len == BLOCK_LEN {
            self.early = self.begin_early(now)?;
        }
        let Some(timing) = self.early.as_ref().map(|early| self.timing(early.timestamp_ms)) else {
            return Ok(None);
        };
        let (Some(early), Some(block)) =
            (&mut self.early, self.decoder.content().last_chunk::<BLOCK_LEN>())
        else {
            return Ok(None);
        };
        early.keys.append(block, &mut self.local.payload)?;
        let tolerance = self.local.settings.max_delay;
        let session = early.session(&mut self.peers);
        let deadline = session.map(|session| session.peer_clock.deadline(timing, tolerance, now));
        let fresh = deadline.filter(|&deadline| now <= deadline);
        let may_be_last = unpadded_len(&self.local.payload).is_some();
        Ok(fresh.map(|deadline| Received::Unverified {
            peer: early.peer,
            deadline,
            number: early.number,
            may_be_last,
        }))
    }

    /// Whatever stops a message here is judged again, and reported, when the message ends.
    fn begin_early(&mut self, now: Instant) -> Result<Option<PartialBlocks>, CryptoError> {
        let settings = &self.local.settings;
        let Ok((header, _)) = Header::decode(self.decoder.content()) else { return Ok(None) };
        let routed = route(header.addresses(), settings.address, &mut self.peers);
        let Ok((address, peer)) = routed else { return Ok(None) };
        let Sequence::Data(DataSequence { session_id, timestamp_ms, number, queue_ms: 0 }) =
            header.sequence
        else {
            return Ok(None);
        };
        let Some(session) = peer.session(session_id, false) else { return Ok(None) };
        let timing =
            Timing { timestamp_ms, line_time: settings.line_time(self.decoder.line_octets()) };
        // A timestamp that the peer has yet to reach must not be used up: the peer may need it.
        if !session.replay.is_new(timestamp_ms) || !session.peer_clock.lead(timing, now).is_zero() {
            return Ok(None);
        }
        self.local.payload.clear();
        session.receive_keys.start_message(&header.sequence)?;
        Ok(Some(PartialBlocks {
            peer: address,
            session_id,
            session_name: session.name,
            timestamp_ms,
            number,
            keys: session.receive_keys.clone(),
            is_used: false,
            delivered: false,
        }))
    }
}
