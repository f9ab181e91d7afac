//! One module on a line: its peers, its timers and what it sends.

mod broadcast;
mod receive;

use std::collections::{BTreeMap, VecDeque};

use crate::crypto::{CryptoError, Random};
use crate::data::Sealer;
use crate::event::Event;
use crate::key::LongTermKey;
use crate::link::Decoder;
use crate::peer::{Local, Peer};
use crate::settings::Settings;
use crate::time::Instant;
use crate::turn::{Control, Heard, Urgency};
use crate::wire::{Address, Header, MAX_PAYLOAD_LEN, Sequence};
use receive::EarlyOpening;
pub use receive::Received;

/// One SSPP module.
///
/// Methods with a `line` argument append the octets to send. Messages are stamped as they are
/// made, so call [`send_control`](Self::send_control) and [`begin_data`](Self::begin_data) only
/// when the line is free, and in that order. Where modules take turns, choose each control message
/// with [`urgency`](Self::urgency) and [`send_control_to`](Self::send_control_to) instead.
pub struct Endpoint {
    local: Local,
    peers: BTreeMap<Address, Peer>,
    /// With no address, a broadcast.
    sending: Option<(Option<Address>, Sealer)>,
    decoder: Decoder,
    early: Option<EarlyOpening>,
    payload: Vec<u8>,
    heard: Option<Heard>,
}

impl Endpoint {
    /// An endpoint with no peers.
    pub fn new(settings: Settings, random: Box<dyn Random>) -> Self {
        Self {
            local: Local { settings, random, events: VecDeque::new(), group: None },
            peers: BTreeMap::new(),
            sending: None,
            decoder: Decoder::default(),
            early: None,
            payload: Vec::new(),
            heard: None,
        }
    }

    /// Adds or replaces a peer. Its address must differ from our own.
    pub fn add_peer(&mut self, address: Address, key: Box<dyn LongTermKey>) {
        self.peers.insert(address, Peer::new(address, key, &self.local.settings));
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
        let idle_peer = self.peers.get_mut(&peer).filter(|_| self.sending.is_none());
        let Some(session) = idle_peer.and_then(|peer| peer.sending_session(now)) else {
            return Ok(false);
        };
        let Some(stamp_ms) = session.next_stamp_ms(now) else {
            return Ok(false);
        };
        let number = session.is_numbered.then_some(number);
        let sequence = Sequence::Data { session_id: session.id, stamp_ms, number };
        let header = Header::new(self.local.settings.address, peer, sequence);
        self.sending = Some((Some(peer), Sealer::start(session.send_keys.clone(), &header, line)?));
        Ok(true)
    }

    /// Adds to the message under way. Going past [`MAX_PAYLOAD_LEN`] abandons it.
    pub fn push_data(&mut self, payload: &[u8], line: &mut Vec<u8>) -> Result<(), CryptoError> {
        match &mut self.sending {
            Some((_, sealer)) if sealer.payload_len() + payload.len() <= MAX_PAYLOAD_LEN => {
                sealer.push(payload, line)?;
            }
            _ => self.abandon_data(line),
        }
        Ok(())
    }

    /// Authenticates and ends the message under way.
    pub fn finish_data(&mut self, line: &mut Vec<u8>) -> Result<(), CryptoError> {
        if let Some((address, sealer)) = self.sending.take() {
            let tag = sealer.finish(line)?;
            if let Some(peer) = address.and_then(|address| self.peers.get_mut(&address)) {
                peer.note_sent(tag);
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
        for peer in self.peers.values_mut() {
            peer.forget_expired(now, &mut self.local);
        }
    }

    /// The first moment after `now` at which there is something new to do. What is already due
    /// and waits only for the line does not count.
    pub fn next_deadline(&self, now: Instant) -> Option<Instant> {
        self.peers.values().flat_map(|peer| peer.deadlines(now)).filter(|&at| at > now).min()
    }

    /// The oldest event not yet taken. Only the latest 64 are kept.
    pub fn poll_event(&mut self) -> Option<Event> {
        self.local.events.pop_front()
    }
}
