//! Suite 2: decrypting a message block by block, before its tag is known.

use super::judge::route;
use super::peers::Peers;
use super::{Endpoint, Received};
use crate::clock::Timing;
use crate::control::SessionName;
use crate::crypto::CryptoError;
use crate::data::{DataKeys, unpadded_len};
use crate::session::Session;
use crate::suite::Suite;
use crate::time::Instant;
use crate::wire::{Address, BLOCK_LEN, DataSequence, Header, Sequence};

/// A suite 2 message that is being decrypted before its tag is known.
pub(super) struct EarlyOpening {
    peer: Address,
    session_id: u8,
    session_name: SessionName,
    stamp_ms: u32,
    number: Option<u8>,
    keys: DataKeys,
    pub spent: bool,
    pub delivered: bool,
}

impl EarlyOpening {
    fn session<'a>(&self, peers: &'a mut Peers) -> Option<&'a mut Session> {
        let session = peers.get_mut(&self.peer)?.session(self.session_id, false)?;
        (session.name == self.session_name).then_some(session)
    }
}

impl Endpoint {
    /// Suite 2 only. Call this before releasing any of an unverified payload, and release it only on `true`. It
    /// uses up the message's stamp, so that a copy is refused even if this one never verifies.
    pub fn spend_unverified(&mut self) -> bool {
        let Some(early) = &mut self.early else { return false };
        let session = early.session(&mut self.peers);
        early.spent = early.spent || session.is_some_and(|s| s.replay.spend(early.stamp_ms));
        early.spent
    }

    /// Call this once an unverified payload has been released whole and has passed a check of its
    /// own, such as a CRC. Older messages are then refused, which keeps payloads in order.
    pub fn unverified_delivered(&mut self) {
        let Some(early) = self.early.as_mut().filter(|early| early.spent) else { return };
        early.delivered = true;
        let Some(session) = early.session(&mut self.peers) else { return };
        session.replay.advance(early.stamp_ms);
        if let Some(peer) = self.peers.get_mut(&early.peer) {
            peer.confirm(early.session_id, &mut self.local);
        }
    }

    pub(super) fn open_early(&mut self, now: Instant) -> Result<Option<Received>, CryptoError> {
        let content = self.decoder.content();
        let payload_len = content.len().saturating_sub(Header::data_len(content));
        if self.local.settings.suite != Suite::Pe || payload_len % BLOCK_LEN != 0 {
            return Ok(None);
        }
        if payload_len == BLOCK_LEN {
            self.early = self.begin_early(now)?;
        }
        let Some(timing) = self.early.as_ref().map(|early| self.timing(early.stamp_ms)) else {
            return Ok(None);
        };
        let (Some(early), Some(block)) =
            (&mut self.early, self.decoder.content().last_chunk::<BLOCK_LEN>())
        else {
            return Ok(None);
        };
        early.keys.append(block, &mut self.payload)?;
        let tolerance = self.local.settings.max_delay;
        let session = early.session(&mut self.peers);
        let deadline = session.map(|session| session.peer_clock.deadline(timing, tolerance, now));
        let fresh = deadline.filter(|&deadline| now <= deadline);
        let may_be_last = unpadded_len(&self.payload).is_some();
        Ok(fresh.map(|deadline| Received::Unverified {
            peer: early.peer,
            deadline,
            number: early.number,
            may_be_last,
        }))
    }

    /// Whatever stops a message here is judged again, and reported, when the message ends.
    fn begin_early(&mut self, now: Instant) -> Result<Option<EarlyOpening>, CryptoError> {
        let settings = &self.local.settings;
        let Ok((header, _)) = Header::decode(self.decoder.content()) else { return Ok(None) };
        let routed = route(header.addresses(), settings.address, &mut self.peers);
        let Ok((address, peer)) = routed else { return Ok(None) };
        let Sequence::Data(DataSequence { session_id, stamp_ms, number, queue_ms: 0 }) =
            header.sequence
        else {
            return Ok(None);
        };
        let Some(session) = peer.session(session_id, false) else { return Ok(None) };
        let timing = Timing { stamp_ms, line_time: settings.line_time(self.decoder.line_octets()) };
        // A stamp that the peer has yet to reach must not be spent: the peer may need it.
        if !session.replay.is_new(stamp_ms) || !session.peer_clock.lead(timing, now).is_zero() {
            return Ok(None);
        }
        self.payload.clear();
        session.receive_keys.start_message(&header.sequence)?;
        Ok(Some(EarlyOpening {
            peer: address,
            session_id,
            session_name: session.name,
            stamp_ms,
            number,
            keys: session.receive_keys.clone(),
            spent: false,
            delivered: false,
        }))
    }
}
