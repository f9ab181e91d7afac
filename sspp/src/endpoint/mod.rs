//! One module on a line: its peers, its timers and what it sends.

mod broadcast;
mod compact;
mod early;
mod judge;
mod orders;
mod peers;
mod receive;

use crate::crypto::{CryptoError, Random};
use crate::data::Sealer;
use crate::event::Event;
use crate::group::Group;
use crate::key::LongTermKey;
use crate::link::Decoder;
use crate::peer::{Local, Peer, Sent};
use crate::settings::Settings;
use crate::short::ShortHeader;
use crate::time::Instant;
use crate::turn::{Control, Heard, Urgency};
use crate::wire::{Address, DataSequence, Header, MAX_PAYLOAD_LEN, Sequence};
use compact::ShortOpening;
use early::EarlyOpening;
use peers::Peers;
pub use receive::Received;

/// One SSPP module.
///
/// Methods with a `line` argument append the octets to send. Messages are stamped as they are
/// made, so call [`send_control`](Self::send_control) and [`begin_data`](Self::begin_data) only
/// when the line is free, and in that order. Where modules take turns, choose each control message
/// with [`urgency`](Self::urgency) and [`send_control_to`](Self::send_control_to) instead.
pub struct Endpoint {
    local: Local,
    peers: Peers,
    /// With no address, a broadcast.
    sending: Option<(Option<(Address, Sent)>, Sealer)>,
    decoder: Decoder,
    early: Option<EarlyOpening>,
    short: Option<ShortOpening>,
    payload: Vec<u8>,
    heard: Option<Heard>,
    group_renewals: u32,
}

impl Endpoint {
    /// An endpoint with no peers.
    pub fn new(settings: Settings, random: Box<dyn Random>) -> Self {
        Self {
            decoder: Decoder::new(settings.suite.is_compact()),
            local: Local::new(settings, random),
            peers: Peers::default(),
            sending: None,
            early: None,
            short: None,
            payload: Vec::new(),
            heard: None,
            group_renewals: 0,
        }
    }

    /// Adds or replaces a peer. Its address must differ from our own. When a group's sender
    /// replaces one, every other misses broadcasts until a new handshake, which is due at once.
    pub fn add_peer(&mut self, address: Address, key: Box<dyn LongTermKey>) {
        if self.peers.insert(address, Peer::new(address, key, &self.local.settings)).is_some() {
            self.renew_group();
        }
    }

    /// Makes one attempt to open a session, ahead of need.
    pub fn connect(&mut self, peer: Address) {
        if let Some(peer) = self.peers.get_mut(&peer) {
            peer.connect();
        }
    }

    /// Says whether payloads are waiting for this peer. While they wait without a session, the
    /// endpoint keeps trying to open one.
    pub fn set_backlog(&mut self, peer: Address, backlog: bool) {
        if let Some(peer) = self.peers.get_mut(&peer) {
            peer.backlog = backlog;
        }
    }

    /// Wipes the peer's sessions, and queues a CLS to tell it so.
    pub fn close(&mut self, peer: Address) {
        if let Some(peer) = self.peers.get_mut(&peer) {
            peer.close(&self.local.settings);
        }
    }

    /// Whether there is a session to send on.
    pub fn can_send(&self, peer: Address, now: Instant) -> bool {
        self.peers.get(&peer).is_some_and(|peer| peer.can_send(now))
    }

    /// The same, and nothing says that the peer has lost it or that the two clocks have parted.
    pub fn has_working_session(&self, peer: Address, now: Instant) -> bool {
        self.peers.get(&peer).is_some_and(|peer| peer.has_working_session(now))
    }

    /// Whether a control message is waiting for the line.
    pub fn has_control(&self, now: Instant) -> bool {
        self.peers.values().any(|peer| peer.most_pressing(now).is_some())
    }

    /// Writes one control message, if any is due and no data message is under way.
    pub fn send_control(&mut self, now: Instant, line: &mut Vec<u8>) -> Result<bool, CryptoError> {
        let due = self.peers.iter().find_map(|(&at, peer)| Some((at, peer.most_pressing(now)?)));
        due.map_or(Ok(false), |(peer, control)| self.send_control_to(peer, control, now, line))
    }

    /// Whether this control message is due for this peer, and how long it can wait.
    pub fn urgency(&self, peer: Address, control: Control, now: Instant) -> Option<Urgency> {
        self.peers.get(&peer)?.urgency(control, now)
    }

    /// Writes this control message, if there is one and no data message is under way. An OPN goes
    /// even if it is not due, so the caller must limit their rate.
    pub fn send_control_to(
        &mut self,
        peer: Address,
        control: Control,
        now: Instant,
        line: &mut Vec<u8>,
    ) -> Result<bool, CryptoError> {
        let idle_peer = self.peers.get_mut(&peer).filter(|_| self.sending.is_none());
        idle_peer.map_or(Ok(false), |peer| peer.send_control(control, &mut self.local, now, line))
    }

    /// Starts a data message, unless one is under way or there is no session.
    pub fn begin_data(
        &mut self,
        peer: Address,
        now: Instant,
        line: &mut Vec<u8>,
    ) -> Result<bool, CryptoError> {
        self.begin_numbered_data(peer, 0, now, line)
    }

    /// The same, with a number that the peer is told if both ends
    /// [number their payloads](Settings::numbers_payloads).
    pub fn begin_numbered_data(
        &mut self,
        peer: Address,
        number: u8,
        now: Instant,
        line: &mut Vec<u8>,
    ) -> Result<bool, CryptoError> {
        self.begin(peer, number, self.local.settings.suite.is_compact(), now, line)
    }

    /// The same, for a payload whose first octets would mislead the peer about its length. In a
    /// compact suite it gets a whole header, and none of it is given out unverified.
    pub fn begin_held_data(
        &mut self,
        peer: Address,
        number: u8,
        now: Instant,
        line: &mut Vec<u8>,
    ) -> Result<bool, CryptoError> {
        self.begin(peer, number, false, now, line)
    }

    fn begin(
        &mut self,
        address: Address,
        number: u8,
        may_be_short: bool,
        now: Instant,
        line: &mut Vec<u8>,
    ) -> Result<bool, CryptoError> {
        let settings = &self.local.settings;
        let Some(peer) = self.peers.get_mut(&address).filter(|_| self.sending.is_none()) else {
            return Ok(false);
        };
        // A group's members keep one floor for its broadcasts and all their own sessions.
        let floor_at = self.local.group.as_ref().map(Group::last_sent_at);
        let floor_at = floor_at.max(floor_at.and_then(|_| peer.left_earlier_session_at(now)));
        let Some(session) = peer.sending_session(now) else { return Ok(false) };
        let number = session.is_numbered.then_some(number);
        let stamp_ms = match number.filter(|_| settings.suite.is_compact()) {
            Some(number) => session.next_stamp_for(number, floor_at.unwrap_or(session.epoch), now),
            None => session.next_stamp_ms(now),
        };
        let Some(stamp_ms) = stamp_ms else { return Ok(false) };
        let session_id = session.id;
        let sequence = Sequence::Data(DataSequence { session_id, stamp_ms, number });
        let header = Header::new(settings.address, address, sequence);
        let short = (may_be_short && number.is_none_or(|n| n == stamp_ms as u8))
            .then(|| ShortHeader::new(&header, session_id, stamp_ms, settings.place));
        let sealer = Sealer::start(session.send_keys.clone(), &header, short, line)?;
        self.sending = Some((
            Some((address, Sent { session_id, session_name: session.name, began_at: now })),
            sealer,
        ));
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
            let cause = sealer.finish(self.local.group.as_ref().filter(|_| to.is_none()), line)?;
            if let Some((peer, sent)) =
                to.and_then(|(at, sent)| Some((self.peers.get_mut(&at)?, sent)))
            {
                peer.note_sent(cause, sent);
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

    /// Wipes sessions whose time is up. Call it at each deadline.
    pub fn handle_timeout(&mut self, now: Instant) {
        self.peers.handle_timeout(now, &mut self.local);
    }

    /// The first moment after `now` at which there is something new to do. What is already due
    /// and waits only for the line does not count.
    pub fn next_deadline(&self, now: Instant) -> Option<Instant> {
        self.peers.next_deadline(now)
    }

    /// The oldest event not yet taken. Only the latest 64 are kept.
    pub fn poll_event(&mut self) -> Option<Event> {
        self.local.events.pop_front()
    }
}
