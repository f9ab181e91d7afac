//! Sending data messages.

use std::time::Duration;

use super::Endpoint;
use super::partial::Sending;
use crate::crypto::CryptoError;
use crate::data::Sealer;
use crate::delta::Purpose;
use crate::group::Group;
use crate::outgoing::Outgoing;
use crate::peer::{Peer, Sent};
use crate::protection::Protection;
use crate::scheduling::Spread;
use crate::short::ShortHeader;
use crate::time::Instant;
use crate::wire::{Address, BROADCAST_ADDRESS, DataSequence, Header, MAX_PAYLOAD_LEN, Sequence};

impl Endpoint {
    /// The longest queue time with which a prompt message would still be released by this peer, or
    /// by every peer. `None` if no queue time can be stated.
    pub fn max_queue_time(&self, to: Option<Address>) -> Option<Duration> {
        let peers = to.map_or(self.peers.range(..), |peer| self.peers.range(peer..=peer));
        let max_delay = self.local.settings.max_delay;
        let mut sessions = peers.flat_map(|(_, peer)| Peer::open_sessions(peer));
        let limit = sessions.try_fold(max_delay, |limit, session| {
            let own = max_delay.saturating_sub(session.usual_delay());
            session.has_queue_times.then_some(limit.min(own))
        });
        limit.filter(|_| self.local.settings.queue_times)
    }

    /// Starts a data message, unless one is under way or there is no session.
    pub fn begin_data(
        &mut self,
        message: impl Into<Outgoing>,
        now: Instant,
        line: &mut Vec<u8>,
    ) -> Result<bool, CryptoError> {
        let message = message.into();
        if self.sending.is_some() {
            return Ok(false);
        }
        let Some(address) = message.to else {
            return self.begin_broadcast_in(self.local.settings.protection(), message, now, line);
        };
        let queue_ms = message.queue_ms();
        let Some(peer) = self.peers.get_mut(&address) else { return Ok(false) };
        // A group's members keep one floor for its broadcasts and all their own sessions.
        let floor_at = self.local.groups.iter().map(Group::last_sent_at).max();
        let floor_at = floor_at.max(floor_at.and_then(|_| peer.left_earlier_session_at(now)));
        let is_leaving = floor_at.is_some() && peer.spreading(now) == Some(Spread::Begin);
        let (own, place) = (peer.own, peer.place);
        let Some(session) = peer.sending_session(now) else { return Ok(false) };
        let number = session.is_numbered.then_some(message.number);
        let queue_ms = if session.has_queue_times { queue_ms } else { 0 };
        let protection = session.protection;
        let is_compact = protection.suite().is_compact() && queue_ms == 0;
        let (carried, after) = (number.filter(|_| is_compact), floor_at.unwrap_or(session.epoch));
        let early_ms = carried
            .filter(|_| is_leaving)
            .and_then(|number| session.next_early_timestamp_for(number, after, now));
        let floor_at = early_ms.map_or(now, |ms| session.epoch + Duration::from_millis(ms.into()));
        let timestamp_ms = match carried {
            Some(number) => early_ms.or_else(|| session.next_timestamp_for(number, after, now)),
            None => session.next_timestamp_ms(now),
        };
        let Some(timestamp_ms) = timestamp_ms else { return Ok(false) };
        let session_id = session.id;
        let sequence = Sequence::Data(DataSequence { session_id, timestamp_ms, number, queue_ms });
        let header = Header::new(own, address, sequence);
        let is_short =
            is_compact && !message.is_held_back && number.is_none_or(|n| n == timestamp_ms as u8);
        let short = is_short.then(|| ShortHeader::new(&header, session_id, timestamp_ms, place));
        let sealer = Sealer::start(session.send_keys.clone(), &header, short, line)?;
        let sent = Sent { session_id, session_name: session.name, began_at: now, floor_at };
        let (to, purpose) = (Some((address, sent)), message.purpose);
        self.sending = Some(Sending { to, protection, sealer, purpose, delta: None });
        Ok(true)
    }

    /// Starts the copy of a broadcast that is for the peers in this suite.
    #[doc(hidden)]
    pub fn begin_broadcast_in(
        &mut self,
        protection: Protection,
        message: Outgoing,
        now: Instant,
        line: &mut Vec<u8>,
    ) -> Result<bool, CryptoError> {
        let queue_ms = message.queue_ms();
        let is_stated = queue_ms > 0 && self.max_queue_time(None).is_some();
        let settings = self.local.settings.with(protection);
        let group = self.local.group(protection)?.filter(|_| self.sending.is_none());
        let Some(group) = group else { return Ok(false) };
        let (sequence, keys) =
            group.next_message(&settings, queue_ms * u16::from(is_stated), now)?;
        let header =
            Header { destination: BROADCAST_ADDRESS, source: settings.address.get(), sequence };
        let sealer = Sealer::start(keys, &header, None, line)?;
        self.sending =
            Some(Sending { to: None, protection, sealer, purpose: Purpose::Other, delta: None });
        Ok(true)
    }

    /// Adds to the message under way. Going past [`MAX_PAYLOAD_LEN`] abandons it. A broadcast's
    /// proof counts towards that, unless it is by [the group's key](crate::BroadcastProof::GroupKey).
    pub fn push_data(&mut self, payload: &[u8], line: &mut Vec<u8>) -> Result<(), CryptoError> {
        self.push(payload, false, line)
    }

    fn push(
        &mut self,
        payload: &[u8],
        is_last: bool,
        line: &mut Vec<u8>,
    ) -> Result<(), CryptoError> {
        let Some(sending) = self.sending.as_mut().filter(|_| is_last || !payload.is_empty()) else {
            return Ok(());
        };
        let table = sending.to.and_then(|(peer, _)| self.peers.get(&peer)?.table.as_ref());
        let mut encoded = None;
        if let Some(message) = &mut sending.delta {
            message.payload.extend_from_slice(payload);
            message.body_len += payload.len();
        } else if let Some(table) = table {
            let (body, message) = table.encode(payload, is_last, sending.purpose);
            (encoded, sending.delta) = (Some(body), Some(message));
        }
        let body = encoded.as_deref().unwrap_or(payload);
        let group = self.local.group_in(sending.protection).filter(|_| sending.to.is_none());
        let proof_len = group.map_or(0, |group| group.proof_len(sending.protection.tag_len()));
        if sending.sealer.payload_len() + body.len() + proof_len <= MAX_PAYLOAD_LEN {
            return sending.sealer.push(body, line);
        }
        self.abandon_data(line);
        Ok(())
    }

    /// Authenticates and ends the message under way.
    pub fn finish_data(&mut self, line: &mut Vec<u8>) -> Result<(), CryptoError> {
        let purpose = self.sending.as_ref().map_or(Purpose::Other, |sending| sending.purpose);
        self.finish_data_with(&[], purpose, line)
    }

    /// The same, with the rest of its payload. In `compact-delta`, only a payload that is given all
    /// at once, here, can go as a reference or a difference.
    pub fn finish_data_with(
        &mut self,
        rest: &[u8],
        purpose: Purpose,
        line: &mut Vec<u8>,
    ) -> Result<(), CryptoError> {
        self.sending.iter_mut().for_each(|sending| sending.purpose = purpose);
        self.push(rest, true, line)?;
        let Some(Sending { to, protection, sealer, delta, .. }) = self.sending.take() else {
            return Ok(());
        };
        let group = self.local.group_in(protection).filter(|_| to.is_none());
        let prove = |content: &[u8], tag_len| group.map_or(Ok(None), |g| g.prove(content, tag_len));
        let tail = delta.as_ref().map(|message| message.tagged_tail()).unwrap_or_default();
        let (cause, tag) = sealer.finish(&tail, prove, line)?;
        if let Some((peer, sent)) = to.and_then(|(at, sent)| Some((self.peers.get_mut(&at)?, sent)))
        {
            peer.on_sent(cause, sent);
            if let Some((table, message)) = peer.table.as_mut().zip(delta) {
                table.on_sent(&message, purpose, &tag);
            }
        }
        Ok(())
    }

    /// About how many octets `compact-delta` would save on a payload that begins so, if it were
    /// given all at once. `None` if it would go whole.
    pub fn expected_saving(&self, peer: Address, start: &[u8], purpose: Purpose) -> Option<usize> {
        self.peers.get(&peer)?.table.as_ref()?.expected_saving(start, purpose)
    }

    /// How many octets it has saved on the messages to and from this peer.
    pub fn saved_octets(&self, peer: Address) -> u64 {
        self.peers.get(&peer).and_then(|peer| peer.table.as_ref()).map_or(0, |t| t.saved_octets)
    }

    /// Flips a bit in the peer's table, for the fault simulation.
    #[doc(hidden)]
    pub fn damage_table(&mut self, peer: Address, choice: usize) {
        if let Some(table) = self.peers.get_mut(&peer).and_then(|peer| peer.table.as_mut()) {
            table.damage(choice);
        }
    }

    /// Ends the message under way without authenticating it.
    pub fn abandon_data(&mut self, line: &mut Vec<u8>) {
        if let Some(sending) = self.sending.take() {
            sending.sealer.abandon(line);
        }
    }
}
