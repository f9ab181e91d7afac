//! Sending data messages.

use std::time::Duration;

use super::Endpoint;
use crate::crypto::CryptoError;
use crate::data::Sealer;
use crate::group::Group;
use crate::outgoing::Outgoing;
use crate::peer::{Peer, Sent};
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
        let queue_ms = u16::try_from(message.queue_time.as_millis()).unwrap_or(u16::MAX);
        let Some(address) = message.to else { return self.begin_broadcast(queue_ms, now, line) };
        let settings = &self.local.settings;
        let Some(peer) = self.peers.get_mut(&address) else { return Ok(false) };
        // A group's members keep one floor for its broadcasts and all their own sessions.
        let floor_at = self.local.group.as_ref().map(Group::last_sent_at);
        let floor_at = floor_at.max(floor_at.and_then(|_| peer.left_earlier_session_at(now)));
        let is_leaving = floor_at.is_some() && peer.spreading(now) == Some(Spread::Begin);
        let Some(session) = peer.sending_session(now) else { return Ok(false) };
        let number = session.is_numbered.then_some(message.number);
        let queue_ms = if session.has_queue_times { queue_ms } else { 0 };
        let is_compact = settings.suite.is_compact() && queue_ms == 0;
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
        let header = Header::new(settings.address, address, sequence);
        let is_short =
            is_compact && !message.is_held_back && number.is_none_or(|n| n == timestamp_ms as u8);
        let short =
            is_short.then(|| ShortHeader::new(&header, session_id, timestamp_ms, settings.place));
        let sealer = Sealer::start(session.send_keys.clone(), &header, short, line)?;
        let sent = Sent { session_id, session_name: session.name, began_at: now, floor_at };
        self.sending = Some((Some((address, sent)), sealer));
        Ok(true)
    }

    fn begin_broadcast(
        &mut self,
        queue_ms: u16,
        now: Instant,
        line: &mut Vec<u8>,
    ) -> Result<bool, CryptoError> {
        let is_stated = queue_ms > 0 && self.max_queue_time(None).is_some();
        let settings = self.local.settings.clone();
        let Some(group) = self.local.group()? else { return Ok(false) };
        let (sequence, keys) =
            group.next_message(&settings, queue_ms * u16::from(is_stated), now)?;
        let header =
            Header { destination: BROADCAST_ADDRESS, source: settings.address.get(), sequence };
        self.sending = Some((None, Sealer::start(keys, &header, None, line)?));
        Ok(true)
    }

    /// Adds to the message under way. Going past [`MAX_PAYLOAD_LEN`] abandons it. A broadcast's
    /// proof counts towards that, unless it is by [the group's key](crate::BroadcastProof::GroupKey).
    pub fn push_data(&mut self, payload: &[u8], line: &mut Vec<u8>) -> Result<(), CryptoError> {
        let group = self.local.group.as_ref().filter(|_| matches!(self.sending, Some((None, _))));
        let proof_len =
            group.map_or(0, |group| group.proof_len(self.local.settings.data_tag_len()));
        match &mut self.sending {
            Some((_, sealer))
                if sealer.payload_len() + payload.len() + proof_len <= MAX_PAYLOAD_LEN =>
            {
                sealer.push(payload, line)?;
            }
            _ => self.abandon_data(line),
        }
        Ok(())
    }

    /// Authenticates and ends the message under way.
    pub fn finish_data(&mut self, line: &mut Vec<u8>) -> Result<(), CryptoError> {
        if let Some((to, sealer)) = self.sending.take() {
            let group = self.local.group.as_ref().filter(|_| to.is_none());
            let prove =
                |content: &[u8], tag_len| group.map_or(Ok(None), |g| g.prove(content, tag_len));
            let cause = sealer.finish(prove, line)?;
            if let Some((peer, sent)) =
                to.and_then(|(at, sent)| Some((self.peers.get_mut(&at)?, sent)))
            {
                peer.on_sent(cause, sent);
            }
        }
        Ok(())
    }

    /// Ends the message under way without authenticating it.
    pub fn abandon_data(&mut self, line: &mut Vec<u8>) {
        if let Some((_, sealer)) = self.sending.take() {
            sealer.abandon(line);
        }
    }
}
