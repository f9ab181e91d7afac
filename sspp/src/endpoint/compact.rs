//! Receiving the compact suites' data messages.

use super::Endpoint;
use super::authentic::authenticate;
use super::partial::{PartialCompact, Stream};
use super::peers::Peers;
use super::verifier::{Message, Verdict, Verifier, route};
use crate::clock::Timing;
use crate::crypto::{CryptoError, fingerprint};
use crate::event::{Received, Refusal};
use crate::session::Session;
use crate::settings::Settings;
use crate::short::{Addressing, Place, ShortHeader};
use crate::time::Instant;
use crate::wire::{Address, DataSequence, Header, LONG_START, Sequence};

/// One or two may be noise. This many suggest that we cannot restore the peer's headers.
const BAD_TAGS_BEFORE_ERROR: u8 = 3;
/// A message that is not being decrypted is looked at this often: no header is shorter.
const IDLE_LOOK_OCTETS: usize = 4;

/// What one more octet of content gave.
pub(super) enum Step {
    /// The message goes on.
    Continues(Option<Received>),
    /// Its tag has come, and is right.
    Verified(Verdict),
}

/// The source and the destination, with 0 for what cannot be known.
fn addresses(addressing: Addressing, settings: &Settings, peers: &Peers) -> (u16, u16) {
    let (own, other_master) = (settings.address.get(), settings.other_master.map(Address::get));
    let only_peer = peers.only_peer_of(own).map(Address::get);
    let is_peer = |site| Address::new(site).is_some_and(|site| peers.contains_key(&site));
    let master_of =
        |site| other_master.or(peers.only_peer_of(site).map(Address::get)).or(only_peer);
    let pair = match settings.place {
        Place::PointToPoint => only_peer.map(|peer| (own.min(peer), own.max(peer))),
        // Not ours, or every site would think that it was addressed, and answer.
        Place::Master | Place::Site => other_master.zip(only_peer),
    };
    match addressing {
        Addressing::FromLower => pair.unwrap_or_default(),
        Addressing::FromHigher => pair.map(|(lower, higher)| (higher, lower)).unwrap_or_default(),
        Addressing::ToSite(site) if is_peer(site) => (own, site),
        Addressing::ToSite(site) => (master_of(site).unwrap_or(0), site),
        Addressing::FromSite(site) if is_peer(site) => (site, own),
        Addressing::FromSite(site) => (site, master_of(site).unwrap_or(own)),
    }
}

fn restore(short: &ShortHeader, session: &Session, arrived_at: Instant) -> DataSequence {
    let timestamp_ms = short.timestamp_ms(session.peer_clock.reading_ms(arrived_at));
    let number = session.is_numbered.then_some(timestamp_ms as u8);
    DataSequence { session_id: session.id, timestamp_ms, number, queue_ms: 0 }
}

/// The body and the tag. `None` if there would be no body.
fn split_tag(octets: &[u8], tag_len: usize) -> Option<(&[u8], &[u8])> {
    octets.split_at_checked(octets.len().checked_sub(tag_len).filter(|&len| len > 0)?)
}

impl Endpoint {
    /// In a compact suite, says how long the unverified payload seems to be. It is then judged as
    /// soon as its tag has come, ahead of its end marker. A wrong length costs only time.
    pub fn expect_payload_len(&mut self, len: usize) {
        let form_len = self.form_len();
        if let Some(stream) = self.short.as_mut().and_then(|short| short.stream.as_mut()) {
            stream.expected_len.get_or_insert(len.saturating_add(form_len));
        }
    }

    /// Whether a caller must not sleep through any of this message. A forger who flips its bits
    /// moves the end that is foreseen, and the time of our next message would show how far. So it is
    /// when the message could draw an ERR, and always where any octet can be read as a difference.
    pub fn needs_each_octet(&self) -> bool {
        self.short.as_ref().is_some_and(|short| short.is_read_at_once)
    }

    pub(super) fn octets_until_compact_payload(&self) -> usize {
        let content = self.decoder.content();
        let body_len = ShortHeader::decode(content).map_or(0, |(_, body)| body.len());
        match self.short.as_ref().map(|short| short.stream.as_ref()) {
            Some(Some(Stream { expected_len: Some(len), protection, .. })) => {
                len.saturating_add(protection.tag_len()).saturating_sub(body_len).max(1)
            }
            Some(None) => IDLE_LOOK_OCTETS,
            // The session clock is read as the header ends.
            _ => ShortHeader::MIN_LEN.saturating_sub(content.len()).max(1),
        }
    }

    pub(super) fn is_streaming_short(&self) -> bool {
        self.short.as_ref().is_some_and(|short| short.stream.is_some())
    }

    /// Of what comes ahead of the payload that is being decrypted.
    pub(super) fn form_len(&self) -> usize {
        let stream = self.short.as_ref().and_then(|short| short.stream.as_ref());
        stream.is_some_and(|stream| stream.protection.suite().has_differences()).into()
    }

    /// Takes one more octet of a message's content.
    pub(super) fn continue_compact(&mut self, now: Instant) -> Result<Step, CryptoError> {
        let Some((short, _)) = ShortHeader::decode(self.decoder.settled_content()) else {
            return Ok(Step::Continues(None));
        };
        if self.short.is_none() {
            let stream = self.begin_stream(&short, now)?;
            let peer = stream.as_ref().and_then(|stream| self.peers.get(&stream.peer));
            let is_read_at_once =
                peer.is_some_and(|peer| peer.table.is_some() || peer.bad_tags_in_a_row > 0);
            self.short = Some(PartialCompact { arrived_at: now, stream, is_read_at_once });
        }
        match self.check_expected_tag(now)? {
            Some(step) => Ok(step),
            None => self.decrypt_more(now).map(Step::Continues),
        }
    }

    /// Whatever stops a message here is judged again, and reported, when the message ends.
    fn begin_stream(
        &mut self,
        short: &ShortHeader,
        now: Instant,
    ) -> Result<Option<Stream>, CryptoError> {
        let own = self.local.settings.address;
        let routed = route(
            addresses(short.addressing, &self.local.settings, &self.peers),
            own,
            &mut self.peers,
        );
        let Ok((address, peer)) = routed else { return Ok(None) };
        let session = peer.sessions_with_parity(short.parity, false).next();
        let Some(session) = session.filter(|it| it.protection.suite().is_compact()) else {
            return Ok(None);
        };
        let sequence = restore(short, session, now);
        let timing = Timing { timestamp_ms: sequence.timestamp_ms, line_time: Default::default() };
        let is_ahead = session.peer_clock.lead(timing, now) > self.local.settings.max_delay;
        if is_ahead || !session.replay.is_new(sequence.timestamp_ms) {
            return Ok(None);
        }
        let header = Header::new(address, peer.own, Sequence::Data(sequence));
        let (protection, keys) = (session.protection, session.receive_keys.clone());
        keys.start_message(&header.sequence)?;
        self.local.payload.clear();
        Ok(Some(Stream { peer: address, header, sequence, protection, keys, expected_len: None }))
    }

    fn decrypt_more(&mut self, now: Instant) -> Result<Option<Received>, CryptoError> {
        let (Some(stream), Some((_, body))) = (
            self.short.as_mut().and_then(|short| short.stream.as_mut()),
            ShortHeader::decode(self.decoder.settled_content()),
        ) else {
            return Ok(None);
        };
        let end = body.len().min(stream.expected_len.unwrap_or(usize::MAX));
        let Some(new) = body.get(self.local.payload.len()..end).filter(|new| !new.is_empty())
        else {
            return Ok(None);
        };
        let clear = &mut self.local.payload;
        stream.keys.append(new, clear)?;
        let table = self.peers.get(&stream.peer).and_then(|peer| peer.table.as_ref());
        if let Some(table) = table.filter(|table| clear.len() == 1 || !table.is_whole(clear)) {
            // A reference or a difference shows its own end.
            stream.expected_len = table.readings(clear).next().map(|message| message.body_len);
            return Ok(None);
        }
        let (peer, DataSequence { session_id, timestamp_ms, number, .. }) =
            (stream.peer, stream.sequence);
        let (timing, tolerance) = (self.timing(timestamp_ms), self.local.settings.max_delay);
        let session = self.peers.get_mut(&peer).and_then(|peer| peer.session(session_id, false));
        let deadline = session.map(|session| session.peer_clock.deadline(timing, tolerance, now));
        let fresh = deadline.filter(|&deadline| now <= deadline);
        Ok(fresh.map(|deadline| Received::Unverified {
            peer,
            deadline,
            number,
            may_be_last: false,
        }))
    }

    fn check_expected_tag(&mut self, now: Instant) -> Result<Option<Step>, CryptoError> {
        let is_settled = self.decoder.settled_content().len() == self.decoder.content().len();
        let (mut verifier, decoder, opening) = self.verifier(now);
        let Some(opening) = opening else { return Ok(None) };
        let (Some(stream), Some((_, rest))) =
            (&opening.stream, ShortHeader::decode(decoder.content()))
        else {
            return Ok(None);
        };
        let tag_len = stream.protection.tag_len();
        let split = stream.expected_len.and_then(|len| rest.split_at_checked(len));
        let Some((body, tag)) = split.filter(|(_, tag)| tag.len() >= tag_len) else {
            return Ok(None);
        };
        // Under the session that has this id now, which is the one that would accept it.
        let Some(peer) = verifier.peers.get_mut(&stream.peer) else { return Ok(None) };
        let keys = peer.session(stream.sequence.session_id, false).map(|s| s.receive_keys.clone());
        let check =
            |keys| authenticate((&keys, peer.table.as_deref()), &stream.header, (body, tag));
        if let Some(authentic) = keys.map_or(Ok(None), check)? {
            verifier.report_message(stream.header.addresses(), None);
            let verdict = verifier.accept(stream.peer, stream.sequence, &authentic, false)?;
            self.decoder.skip_end_marker();
            return Ok(Some(Step::Verified(verdict)));
        }
        if !is_settled && tag.len() == tag_len {
            return Ok(None);
        }
        opening.stream = None;
        Ok(Some(Step::Continues(Some(Received::Failed))))
    }

    /// Judges a message at its end marker.
    pub(super) fn open_compact(&mut self, now: Instant) -> Result<Verdict, CryptoError> {
        let (mut verifier, decoder, opening) = self.verifier(now);
        let whole = decoder.content();
        if let Some((&LONG_START, rest)) = whole.split_first() {
            let source = Header::decode(rest).map_or(0, |(header, _)| header.source);
            let tag_len = verifier.protection_of(source).tag_len();
            let has_body = |(content, _): &(&[u8], _)| content.len() > Header::data_len(content);
            let Some((content, tag)) = split_tag(rest, tag_len).filter(has_body) else {
                return Ok(Err(Refusal::Damaged));
            };
            let cause = fingerprint(whole)?;
            return verifier.open(&Message {
                content,
                tag,
                cause,
                is_compact: true,
                is_used: false,
            });
        }
        verifier.open_short(whole, opening.map_or(now, |opening| opening.arrived_at))
    }
}

impl Verifier<'_> {
    fn open_short(&mut self, whole: &[u8], arrived_at: Instant) -> Result<Verdict, CryptoError> {
        let Some((short, rest)) = ShortHeader::decode(whole) else {
            return Ok(Err(Refusal::Damaged));
        };
        let addresses = addresses(short.addressing, &self.local.settings, self.peers);
        let (own, protection) = (self.local.settings.address, self.protection_of(addresses.0));
        let Some((body, tag)) = split_tag(rest, protection.tag_len()) else {
            return Ok(Err(Refusal::Damaged));
        };
        self.report_message(addresses, None);
        let (address, peer) = match route(addresses, own, self.peers) {
            Ok(routed) => routed,
            Err(refusal) => return Ok(Err(refusal)),
        };
        if !protection.suite().is_compact() {
            return Ok(Err(Refusal::Unsupported));
        }
        let (mut verified, mut may_be_replay) = (None, false);
        for session in peer.sessions_with_parity(short.parity, true) {
            let sequence = restore(&short, session, arrived_at);
            let header = Header::new(address, peer.own, Sequence::Data(sequence));
            let table = peer.table.as_deref();
            // Once the table has moved on, a genuine message fails its tag. Its sender would believe an ERR.
            may_be_replay |= table.is_some() && !session.replay.is_new(sequence.timestamp_ms);
            if verified.is_none() {
                let authentic = authenticate((&session.receive_keys, table), &header, (body, tag))?;
                verified = Some(sequence).zip(authentic);
            }
        }
        if let Some((sequence, authentic)) = verified {
            return self.accept(address, sequence, &authentic, false);
        }
        let is_open = peer.sessions_with_parity(short.parity, false).next().is_some();
        peer.bad_tags_in_a_row = peer.bad_tags_in_a_row.saturating_add(1);
        if !is_open || (peer.bad_tags_in_a_row >= BAD_TAGS_BEFORE_ERROR && !may_be_replay) {
            peer.report_unknown_session(0, fingerprint(whole)?, self.now);
        }
        Ok(Err(if is_open { Refusal::BadDataTag } else { Refusal::UnknownSession }))
    }
}
