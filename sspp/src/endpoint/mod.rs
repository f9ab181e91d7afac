//! One module on a line: its peers, its timers and what it sends.

mod alarms;
mod authentic;
mod broadcast;
mod compact;
mod early;
mod fragments;
mod management;
mod partial;
mod peers;
mod receive;
mod send;
mod verifier;

use crate::crypto::{CryptoError, Random};
use crate::event::Event;
use crate::key::LongTermKey;
use crate::link::Decoder;
use crate::peer::{Local, Peer};
use crate::scheduling::{Control, Urgency};
use crate::settings::Settings;
use crate::time::Instant;
use crate::wire::Address;
use partial::{PartialBlocks, PartialCompact, Sending};
use peers::Peers;

/// One SSPP module.
///
/// After each call, take what it has to say from [`poll_event`](Self::poll_event).
///
/// Methods with a `line` argument append the octets to send. Messages are timestamped as they are
/// made, so call [`send_control`](Self::send_control) and [`begin_data`](Self::begin_data) only
/// when the line is free, and in that order. Where modules take turns, choose each control message
/// with [`urgency`](Self::urgency) and [`send_control_to`](Self::send_control_to) instead.
pub struct Endpoint {
    local: Local,
    peers: Peers,
    sending: Option<Sending>,
    decoder: Decoder,
    early: Option<PartialBlocks>,
    short: Option<PartialCompact>,
    group_renewals: u32,
}

impl Endpoint {
    /// An endpoint with no peers.
    pub fn new(settings: Settings, random: Box<dyn Random>) -> Self {
        Self {
            decoder: Decoder::new(settings.suite.is_compact(), settings.fragments),
            local: Local::new(settings, random),
            peers: Peers::default(),
            sending: None,
            early: None,
            short: None,
            group_renewals: 0,
        }
    }

    /// Adds or replaces a peer. Its address must differ from our own. When a group's sender
    /// replaces one, every other misses broadcasts until a new handshake, which is due at once.
    pub fn add_peer(&mut self, address: Address, key: Box<dyn LongTermKey>) {
        self.add_peer_as(self.local.settings.address, address, key);
    }

    /// The same for a site's second master, to which the site is module `own`.
    pub fn add_peer_as(&mut self, own: Address, address: Address, key: Box<dyn LongTermKey>) {
        let peer = Peer::new((own, address), key, &self.local.settings);
        if self.peers.insert(address, peer).is_some() {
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

    /// Call after a silence of our own, in which sessions were not renewed.
    #[doc(hidden)]
    pub fn resume(&mut self, now: Instant) {
        self.peers.values_mut().for_each(|peer| peer.resume(&self.local.settings, now));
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
        let Some(peer) = idle_peer else { return Ok(false) };
        let Some(draft) = peer.draft_control(control, &mut self.local, now)? else {
            return Ok(false);
        };
        peer.send_whole(draft, &mut self.local, now, line).map(|()| true)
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
