//! Verifying a whole message.

use std::time::Duration;

use super::authentic::{Authentic, authenticate};
use super::peers::Peers;
use crate::clock::Timing;
use crate::crypto::CryptoError;
use crate::event::{Envelope, Event, Received, Refusal};
use crate::peer::{Arrival, Local, Peer};
use crate::protection::Protection;
use crate::time::Instant;
use crate::wire::{
    Address, BROADCAST_ADDRESS, ControlType, DataSequence, Header, HeaderError,
    MAX_CONTROL_BODY_LEN, Sequence, Tag,
};

/// A payload, nothing (for a control message that was acted on), or why not.
pub(super) type Verdict = Result<Option<Received>, Refusal>;

/// A message with a whole header, in either framing.
pub(super) struct Message<'a> {
    /// Header and body.
    pub content: &'a [u8],
    pub tag: &'a [u8],
    /// What an ERR would call it.
    pub cause: Tag,
    pub is_compact: bool,
    /// It used up its own timestamp, by an early release.
    pub is_used: bool,
}

/// All of an endpoint that a message can change.
pub(super) struct Verifier<'a> {
    pub local: &'a mut Local,
    pub peers: &'a mut Peers,
    pub line_time: Duration,
    pub now: Instant,
}

/// Finds the peer that a message for us is from.
pub(super) fn route(
    (source, destination): (u16, u16),
    own: Address,
    peers: &mut Peers,
) -> Result<(Address, &mut Peer), Refusal> {
    if source == own.get() || peers.only_peer_of(source).is_some() {
        return Err(Refusal::Reflected);
    }
    let is_to_us = |at: &Address| peers.get(at).is_some_and(|peer| peer.own.get() == destination);
    let source = Address::new(source).filter(is_to_us).ok_or(Refusal::WrongAddress)?;
    Ok((source, peers.get_mut(&source).ok_or(Refusal::WrongAddress)?))
}

impl Verifier<'_> {
    /// Of the data messages from this module.
    pub fn protection_of(&self, source: u16) -> Protection {
        let peer = Address::new(source).and_then(|source| self.peers.get(&source));
        peer.map_or(self.local.settings.protection(), Peer::protection)
    }

    pub fn report_message(
        &mut self,
        (source, destination): (u16, u16),
        control: Option<ControlType>,
    ) {
        let destination = Address::new(destination);
        let (is_data, is_call) = (control.is_none(), control == Some(ControlType::Opn));
        if let Some(source) = Address::new(source) {
            self.local.report(Event::Message(Envelope { source, destination, is_data, is_call }));
        }
    }

    pub fn open(&mut self, message: &Message) -> Result<Verdict, CryptoError> {
        let settings = &self.local.settings;
        if (settings.management_role.is_none() && Header::is_management(message.content))
            || (!settings.queue_times && Header::has_queue_time(message.content))
        {
            return Ok(Err(Refusal::Unsupported));
        }
        let (header, body) = match Header::decode(message.content) {
            Ok(decoded) => decoded,
            Err(HeaderError::Malformed) => return Ok(Err(Refusal::Damaged)),
            Err(HeaderError::Unsupported) => return Ok(Err(Refusal::Unsupported)),
        };
        let control = match header.sequence {
            Sequence::Control { kind, .. } => Some(kind),
            Sequence::Data(_) => None,
        };
        self.report_message(header.addresses(), control);
        let is_compact =
            control.is_none() && self.protection_of(header.source).suite().is_compact();
        if message.is_compact != is_compact {
            // Other sites on the line may have another suite.
            let is_ours = header.destination == BROADCAST_ADDRESS
                || route(header.addresses(), self.local.settings.address, self.peers).is_ok();
            return Ok(Err(if is_ours { Refusal::Unsupported } else { Refusal::WrongAddress }));
        }
        if let (BROADCAST_ADDRESS, Some(sender)) = (header.destination, Address::new(header.source))
        {
            return self.open_broadcast(sender, &header, body, message);
        }
        let (address, peer) =
            match route(header.addresses(), self.local.settings.address, self.peers) {
                Ok(routed) => routed,
                Err(refusal) => return Ok(Err(refusal)),
            };
        let sequence = match header.sequence {
            Sequence::Data(sequence) => sequence,
            Sequence::Control { .. } if body.len() > MAX_CONTROL_BODY_LEN => {
                return Ok(Err(Refusal::Damaged));
            }
            Sequence::Control { kind, nonce } => {
                let Self { line_time, now, .. } = *self;
                let arrival =
                    Arrival { kind, nonce, tag: message.cause, age: None, line_time, now };
                let verdict = peer.receive_control(&header, body, arrival, self.local)?;
                return Ok(verdict.map(|()| None));
            }
        };
        let is_open = peer.session(sequence.session_id, false).is_some();
        let keys = peer.session(sequence.session_id, true).map(|s| s.receive_keys.clone());
        let check =
            |keys| authenticate((&keys, peer.table.as_deref()), &header, (body, message.tag));
        match keys.map_or(Ok(None), check)? {
            Some(authentic) => self.accept(address, sequence, &authentic, message.is_used),
            _ if is_open => Ok(Err(Refusal::BadDataTag)),
            // A session offered to a replayed OPN can share its id with one that we have lost.
            _ => {
                peer.report_unknown_session(sequence.session_id, message.cause, self.now);
                Ok(Err(Refusal::UnknownSession))
            }
        }
    }

    /// The steps that follow a right tag.
    pub fn accept(
        &mut self,
        address: Address,
        sequence: DataSequence,
        authentic: &Authentic,
        is_used: bool,
    ) -> Result<Verdict, CryptoError> {
        let DataSequence { session_id, timestamp_ms, number, queue_ms } = sequence;
        let Some(peer) = self.peers.get_mut(&address) else {
            return Ok(Err(Refusal::WrongAddress));
        };
        peer.bad_tags_in_a_row = 0;
        let Some(session) = peer.session(session_id, true) else {
            return Ok(Err(Refusal::UnknownSession));
        };
        if !is_used && !session.replay.is_new(timestamp_ms) {
            return Ok(Err(Refusal::Replayed));
        }
        let timing = Timing { timestamp_ms, line_time: self.line_time };
        let Some(deadline) = session.admit(timing, self.local.settings.max_delay, self.now) else {
            return Ok(Err(Refusal::Late));
        };
        let (keys, payload) = (&session.receive_keys, &mut self.local.payload);
        if !keys.open(&Sequence::Data(sequence), authentic.body, payload)? {
            return Ok(Err(Refusal::Damaged));
        }
        session.follow_clock(timing, self.now);
        let number = number.filter(|_| queue_ms == 0 || session.is_numbered);
        let deadline = deadline - sequence.queue_time();
        peer.confirm(session_id, self.local);
        if let Some((table, message)) = peer.table.as_mut().zip(authentic.rebuilt.as_ref()) {
            table.on_received(message, authentic.tag);
            message.payload.as_slice().clone_into(&mut self.local.payload);
        }
        Ok(Ok(Some(Received::Verified { peer: address, deadline, number, is_broadcast: false })))
    }
}
