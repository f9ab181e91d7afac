//! What an endpoint is told about itself and its line.

use std::time::Duration;

use crate::management::ManagementRole;
use crate::proof::BroadcastProof;
use crate::protection::Protection;
use crate::short::Place;
use crate::suite::Suite;
use crate::wire::{
    ACK_OVERHEAD_OCTETS, Address, BEG_LINE_OCTETS, COMPACT_TAG_LENS, DATA_HEADER_LEN,
    FEATURES_OCTETS, GROUP_OCTETS, MARKER_OCTETS, MAX_LIFETIME_S, MIN_LIFETIME_S,
    OPN_OVERHEAD_OCTETS, START_MARKER_LEN,
};

/// A module's part in broadcasts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum GroupRole {
    /// It makes the group's key, and gives it to each peer in their handshake.
    Sender,
    /// It accepts a key, and then broadcasts, from a peer.
    Member,
}

/// The settings of one [`Endpoint`](crate::Endpoint).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Settings {
    /// This module's address.
    pub address: Address,
    /// The suite that this module offers and accepts.
    pub suite: Suite,
    /// Names what the payloads are. Both ends must give the same number.
    pub payload_protocol: u8,
    /// The time that one octet takes on the line.
    pub character_time: Duration,
    /// How long session keys are used: from 10 s to a day. The shorter of the two ends' applies.
    pub session_lifetime: Duration,
    /// How long a message may be delayed beyond its time on the line.
    pub max_delay: Duration,
    /// Offers peers a one-octet number in each data message, whose meaning is the caller's.
    pub numbers_payloads: bool,
    /// Offers peers to state how long each payload waited at its sender, which then counts towards
    /// `max_delay`.
    pub queue_times: bool,
    /// Offers peers to take control messages in fragments.
    pub fragments: bool,
    /// Offers a master our alarms, or a site to take its own. It needs `fragments`.
    pub alarms: bool,
    /// At a site with alarms. Draw it at random at each start, which its master then learns of.
    pub boot_number: u32,
    /// This module's part in broadcasts, if it has one.
    pub group_role: Option<GroupRole>,
    /// How a sender authenticates its broadcasts, and the least that a member accepts.
    pub broadcast_proof: BroadcastProof,
    /// Where this module stands on its line, for short headers and fragments.
    pub place: Place,
    /// At a master whose sites also have another, that one's address. Its short messages are then
    /// reported under it.
    pub other_master: Option<Address>,
    /// Compact suites only: the length of a data message's tag, within [`COMPACT_TAG_LENS`]. Both
    /// ends must give the same.
    pub compact_tag_len: usize,
    /// With none, REQ and RSP are unknown types.
    #[doc(hidden)]
    pub management_role: Option<ManagementRole>,
}

impl Settings {
    /// Settings with a session lifetime of an hour and a delay limit of 3 s.
    pub fn new(
        address: Address,
        suite: Suite,
        payload_protocol: u8,
        character_time: Duration,
    ) -> Self {
        Self {
            address,
            suite,
            payload_protocol,
            character_time,
            session_lifetime: Duration::from_secs(3600),
            max_delay: Duration::from_secs(3),
            numbers_payloads: false,
            queue_times: false,
            fragments: false,
            alarms: false,
            boot_number: 0,
            group_role: None,
            broadcast_proof: BroadcastProof::GroupKey,
            place: Place::PointToPoint,
            other_master: None,
            compact_tag_len: *COMPACT_TAG_LENS.start(),
            management_role: None,
        }
    }

    /// The time that the three messages of a handshake take on the line, before escaping.
    pub fn handshake_time(&self) -> Duration {
        let grant = GROUP_OCTETS + self.broadcast_proof.credential_octets();
        let group = usize::from(self.group_role.is_some()) * grant;
        let has_features = self.numbers_payloads || self.queue_times || self.fragments || group > 0;
        let features = usize::from(has_features) * FEATURES_OCTETS;
        self.line_time(
            self.opn_line_octets() + self.ack_line_octets() + BEG_LINE_OCTETS + features + group,
        )
    }

    /// The length of a data message's tag, in any suite.
    pub fn data_tag_len(&self) -> usize {
        self.protection().tag_len()
    }

    /// The suite and the tag's length together.
    pub fn protection(&self) -> Protection {
        Protection::new(self.suite, self.compact_tag_len)
    }

    /// These settings in another suite.
    pub(crate) fn with(&self, protection: Protection) -> Self {
        Self { suite: protection.suite(), compact_tag_len: protection.tag_len(), ..self.clone() }
    }

    /// What comes before the payload in a compact suite's usual message.
    pub fn short_header_len(&self) -> usize {
        let address_len = if self.place == Place::PointToPoint { 0 } else { size_of::<u16>() };
        START_MARKER_LEN + address_len + size_of::<u16>()
    }

    /// The same in any suite, for a message with no number.
    pub fn header_len(&self) -> usize {
        if self.suite.is_compact() {
            self.short_header_len()
        } else {
            START_MARKER_LEN + DATA_HEADER_LEN
        }
    }

    /// How much of an unnumbered data message its receiver needs to accept it, before escaping.
    pub fn message_len(&self, payload_len: usize) -> usize {
        let padded_len = match self.suite.block_len() {
            1 => payload_len + usize::from(self.suite.has_differences()),
            block_len => (payload_len + 1).next_multiple_of(block_len),
        };
        let long_len = MARKER_OCTETS + DATA_HEADER_LEN;
        let framing_len = if self.suite.is_compact() { self.short_header_len() } else { long_len };
        framing_len + padded_len + self.data_tag_len()
    }

    /// Whether this module sends the requests, in its conversation with this peer.
    pub(crate) fn is_master_of(&self, peer: Address) -> bool {
        self.management_role.map_or(self.address < peer, |role| role == ManagementRole::Client)
    }

    pub(crate) fn has_alarms(&self) -> bool {
        self.alarms && self.fragments
    }

    pub(crate) fn opn_line_octets(&self) -> usize {
        OPN_OVERHEAD_OCTETS + self.suite.share_len()
    }

    pub(crate) fn ack_line_octets(&self) -> usize {
        ACK_OVERHEAD_OCTETS + self.suite.share_len()
    }

    pub(crate) fn line_time(&self, octets: usize) -> Duration {
        self.character_time.saturating_mul(u32::try_from(octets).unwrap_or(u32::MAX))
    }

    pub(crate) fn lifetime_s(&self) -> u32 {
        let seconds = u32::try_from(self.session_lifetime.as_secs()).unwrap_or(u32::MAX);
        seconds.clamp(MIN_LIFETIME_S, MAX_LIFETIME_S)
    }

    /// A handshake's delay counts against every message of its session, so it may use only half
    /// of the limit.
    pub(crate) fn max_handshake_delay(&self) -> Duration {
        self.max_delay / 2
    }
}
