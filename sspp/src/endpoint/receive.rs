//! What an endpoint does with octets from the line.

use std::collections::BTreeMap;

use super::Endpoint;
use crate::clock::Timing;
use crate::control::SessionName;
use crate::crypto::CryptoError;
use crate::data::{DataKeys, unpadded_len};
use crate::event::{Event, Refusal};
use crate::link::Progress;
use crate::peer::{Arrival, Peer};
use crate::session::Session;
use crate::suite::Suite;
use crate::time::Instant;
use crate::turn::Heard;
use crate::wire::{
    Address, BLOCK_LEN, BROADCAST_ADDRESS, DATA_HEADER_LEN, Header, HeaderError,
    MAX_CONTROL_BODY_LEN, Sequence, Tag,
};

/// News of a payload, which is in [`Endpoint::payload`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Received {
    /// A whole payload: authentic, new and fresh.
    #[non_exhaustive]
    Verified {
        /// Who sent it.
        peer: Address,
        /// It must not be released after this.
        deadline: Instant,
        /// The sender's number for it, if both ends number their payloads.
        number: Option<u8>,
        /// It came under the group's key, which every member holds.
        is_broadcast: bool,
    },
    /// Suite 2 only: one more block, which may be forged and may end in padding. Either
    /// `Verified` or `Failed` follows. A caller that ignores these gets holdback.
    #[non_exhaustive]
    Unverified {
        /// Who seems to have sent it.
        peer: Address,
        /// It must not be released after this.
        deadline: Instant,
        /// As for `Verified`. If it was changed on the line, the blocks are noise.
        number: Option<u8>,
        /// The block ends as padding does.
        may_be_last: bool,
    },
    /// The message whose blocks were `Unverified` has ended, and was not accepted.
    Failed,
}

/// A suite 2 message that is being decrypted before its tag is known.
pub(super) struct EarlyOpening {
    peer: Address,
    session_id: u8,
    session_name: SessionName,
    stamp_ms: u32,
    number: Option<u8>,
    keys: DataKeys,
    spent: bool,
    delivered: bool,
}

impl EarlyOpening {
    fn session<'a>(&self, peers: &'a mut BTreeMap<Address, Peer>) -> Option<&'a mut Session> {
        let session = peers.get_mut(&self.peer)?.session(self.session_id, false)?;
        (session.name == self.session_name).then_some(session)
    }
}

/// Finds whom a message is from, and splits off its header.
fn route<'p, 'c>(
    content: &'c [u8],
    own: Address,
    peers: &'p mut BTreeMap<Address, Peer>,
) -> Result<(Address, &'p mut Peer, Header, &'c [u8]), Refusal> {
    let (header, payload) = Header::decode(content).map_err(|error| match error {
        HeaderError::Malformed => Refusal::Damaged,
        HeaderError::Unsupported => Refusal::Unsupported,
    })?;
    if header.source == own.get() {
        return Err(Refusal::Reflected);
    }
    let source = Address::new(header.source).filter(|_| header.destination == own.get());
    let source = source.ok_or(Refusal::WrongAddress)?;
    Ok((source, peers.get_mut(&source).ok_or(Refusal::WrongAddress)?, header, payload))
}

impl Endpoint {
    /// Takes one octet from the line.
    pub fn receive(&mut self, octet: u8, now: Instant) -> Result<Option<Received>, CryptoError> {
        let outcome = match self.decoder.push(octet) {
            None => return Ok(None),
            Some(Progress::Content) => return self.open_early(now),
            Some(Progress::Complete(tag)) => self.open(tag, now)?.map_err(Event::Refused),
            Some(Progress::Damaged) => Err(Event::Refused(Refusal::Damaged)),
            Some(Progress::Abandoned) => Err(Event::Abandoned),
            Some(Progress::Noise) => Err(Event::Noise),
        };
        let failed = self.early.take().map(|_| Received::Failed);
        Ok(outcome.unwrap_or_else(|event| {
            self.local.report(event);
            failed
        }))
    }

    /// The payload that the last call of [`receive`](Self::receive) with a result told of.
    pub fn payload(&self) -> &[u8] {
        &self.payload
    }

    /// The addresses of the latest whole message, whoever it was for, if not yet taken.
    pub fn take_heard(&mut self) -> Option<Heard> {
        self.heard.take()
    }

    /// How many octets the line must yet deliver before `receive` can have more payload to give,
    /// if the message in progress is undamaged. A caller can sleep through them.
    pub fn octets_until_payload(&self) -> usize {
        if !self.decoder.is_in_message() {
            return 0;
        }
        if self.early.as_ref().is_some_and(|early| early.delivered) {
            return DATA_HEADER_LEN + BLOCK_LEN;
        }
        let to_end = self.decoder.octets_to_end(DATA_HEADER_LEN + 1);
        if self.local.settings.suite != Suite::Pe || self.decoder.is_in_trailer() {
            return to_end;
        }
        let header_len = Header::data_len(self.decoder.content());
        let blocks = self.decoder.content().len().saturating_sub(header_len) / BLOCK_LEN;
        let next_block_end = header_len + (blocks + 1) * BLOCK_LEN;
        let to_block = self.decoder.octets_to_content_len(next_block_end);
        // Where blocks are being given out, the end of the message adds none.
        if blocks == 0 || self.early.is_some() { to_block } else { to_end.min(to_block) }
    }

    /// Call this before releasing any of an unverified payload, and release it only on `true`. It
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

    fn timing(&self, stamp_ms: u32) -> Timing {
        Timing { stamp_ms, line_time: self.local.settings.line_time(self.decoder.line_octets()) }
    }

    fn open_early(&mut self, now: Instant) -> Result<Option<Received>, CryptoError> {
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
        let routed = route(self.decoder.content(), settings.address, &mut self.peers);
        let Ok((address, peer, header, _)) = routed else { return Ok(None) };
        let Sequence::Data { session_id, stamp_ms, number } = header.sequence else {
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

    /// Judges a whole message.
    fn open(
        &mut self,
        tag: Tag,
        now: Instant,
    ) -> Result<Result<Option<Received>, Refusal>, CryptoError> {
        let header = Header::decode(self.decoder.content()).ok().map(|(header, _)| header);
        self.heard = header.and_then(|Header { source, destination, .. }| {
            Some(Heard { source: Address::new(source)?, destination: Address::new(destination) })
        });
        let broadcast = header.filter(|header| header.destination == BROADCAST_ADDRESS);
        if let Some((header, heard)) = broadcast.zip(self.heard) {
            return Ok(self.open_broadcast(heard.source, &header, &tag, now)?.map(Some));
        }
        let content = self.decoder.content();
        let line_time = self.local.settings.line_time(self.decoder.line_octets());
        let (address, peer, header, payload) =
            match route(content, self.local.settings.address, &mut self.peers) {
                Ok(routed) => routed,
                Err(refusal) => return Ok(Err(refusal)),
            };
        let (session_id, stamp_ms, number) = match header.sequence {
            Sequence::Data { session_id, stamp_ms, number } => (session_id, stamp_ms, number),
            Sequence::Control { .. } if payload.len() > MAX_CONTROL_BODY_LEN => {
                return Ok(Err(Refusal::Damaged));
            }
            Sequence::Control { kind, nonce } => {
                let arrival = Arrival { kind, nonce, tag, line_time, now };
                let verdict = peer.receive_control(&header, payload, &arrival, &mut self.local)?;
                return Ok(verdict.map(|()| None));
            }
        };
        let is_open = peer.session(session_id, false).is_some();
        let session = match peer.session(session_id, true) {
            Some(session) if session.receive_keys.verify(content, &tag)? => session,
            _ if is_open => return Ok(Err(Refusal::BadDataTag)),
            // An offer made to a recording can share its id with a session that we have lost.
            _ => {
                peer.report_unknown_session(session_id, tag, now);
                return Ok(Err(Refusal::UnknownSession));
            }
        };
        let spent_on_itself = self.early.as_ref().is_some_and(|early| early.spent);
        if !spent_on_itself && !session.replay.is_new(stamp_ms) {
            return Ok(Err(Refusal::Replayed));
        }
        let timing = Timing { stamp_ms, line_time };
        let Some(deadline) = session.admit(timing, self.local.settings.max_delay, now) else {
            return Ok(Err(Refusal::Late));
        };
        if !session.receive_keys.open(&header.sequence, payload, &mut self.payload)? {
            return Ok(Err(Refusal::Damaged));
        }
        peer.confirm(session_id, &mut self.local);
        Ok(Ok(Some(Received::Verified { peer: address, deadline, number, is_broadcast: false })))
    }
}
