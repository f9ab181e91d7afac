//! What the engine is told about its unit and its two ports.

use std::time::Duration;

use sspp::{Address, BroadcastProof, GroupRole, Place, Protection, Random, Release, Suite};

use super::line_settings::{
    Broadcast, Delivery, DialUp, Duplex, Keying, Redundancy, Role, Topology, Wiring,
};
use super::side::Side;
use crate::keys::Keeper;
use crate::scada::{AddressSet, Delimiters, Dialect, Grammar, ProtocolId, Silences};
use crate::serial::SerialFormat;
use crate::standby::{self, Ends};

/// Just over the 16 ms for which a USB adapter holds its input.
const DEFAULT_MIN_PAUSE: Duration = Duration::from_millis(20);
const DEFAULT_PAUSE_CHARACTERS: usize = 4;
/// A UART holds up to a FIFO's worth of input.
const FIFO_CHARACTERS: usize = 16;
const FLUSH_CHARACTERS: usize = 5;
const SILENCE_BEYOND_PAUSE: Duration = Duration::from_millis(100);
/// Where silence ends a frame, devices ask for 3.5 characters of it, and no less than 1.75 ms. The
/// rest is for a driver that starts late.
const FRAME_GAP_CHARACTERS: usize = 4;
const FRAME_GAP_EXTRA: Duration = Duration::from_millis(2);
/// Room for one handshake message.
const MAX_OWN_DELAY_CHARACTERS: usize = 128;
/// Unless the master's timeout is known, a poll that waits longer for a session loses its reply.
pub(super) const MIN_OWN_DELAY_LIMIT: Duration = Duration::from_millis(400);
/// The far end's driver or carrier lasts a little beyond its last stop bit.
const TURNAROUND_CHARACTERS: usize = 2;
const DEFAULT_BATCHED_GAP: Duration = Duration::from_millis(500);
/// Room for a TCP segment to be sent again.
const NETWORK_JITTER: Duration = Duration::from_millis(500);
/// Markers, header, padding, tag and a few escapes.
pub(super) const MESSAGE_OVERHEAD_OCTETS: usize = 48;
const DEFAULT_MAX_QUIET: Duration = Duration::from_secs(120);
const DEFAULT_MAX_KEY_AGE: Duration = Duration::from_secs(365 * 86_400);
const KEY_DOWN_MARGIN: Duration = Duration::from_secs(1);

/// A unit that this one talks to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Peer {
    pub address: Address,
    pub site: Option<String>,
    /// Only a multi-drop master unit has these.
    pub scada_addresses: AddressSet,
    /// At a master unit, if the site may have another than the unit's own.
    pub protections: Vec<Protection>,
}

impl Peer {
    pub fn new(address: Address) -> Self {
        Self {
            address,
            site: None,
            scada_addresses: AddressSet::default(),
            protections: Vec::new(),
        }
    }
}

/// At a field unit whose line is changing speed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SecondSpeed {
    pub baud: u32,
    /// The longest that the master unit's own trial lasts.
    pub limit: Duration,
}

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Settings {
    pub role: Role,
    /// At a master unit whose line has another.
    pub redundancy: Option<Redundancy>,
    pub protocol: ProtocolId,
    /// One, except at a multi-drop master unit. A running field unit adds the standby, if it has a
    /// key for one.
    pub peers: Vec<Peer>,
    /// The drops that have no unit, at a mixed line's master unit.
    pub clear_addresses: AddressSet,
    pub plaintext: SerialFormat,
    pub ciphertext: SerialFormat,
    pub second_speed: Option<SecondSpeed>,
    pub plaintext_wiring: Wiring,
    pub ciphertext_wiring: Wiring,
    pub topology: Topology,
    pub duplex: Duplex,
    pub delivery: Delivery,
    pub dial_up: DialUp,
    pub broadcast: Broadcast,
    /// The longest that the line holds octets back, if the default will not do.
    pub max_gap: Option<Duration>,
    /// The quiet that ends a frame which has no length rule.
    pub frame_pause: Duration,
    /// The least quiet before a frame leaves the plaintext port, beyond what its protocol asks.
    pub frame_gap: Duration,
    /// How long a device that owes an answer is sent nothing more, whatever its record.
    pub hold_off: Option<Duration>,
    /// How long the master waits for the start of a reply.
    pub master_timeout: Option<Duration>,
    pub delimiters: Delimiters,
    pub session: sspp::Settings,
    /// How long the master or the line may be quiet before that counts as a fault.
    pub max_quiet: Duration,
    pub max_key_age: Duration,
    pub allows_remote_changes: bool,
}

impl Settings {
    /// A point-to-point, full-duplex cable.
    pub fn new(
        role: Role,
        protocol: ProtocolId,
        suite: Suite,
        (address, peer): (Address, Address),
        plaintext: SerialFormat,
        ciphertext: SerialFormat,
    ) -> Self {
        let mut session = sspp::Settings::new(
            address,
            suite,
            protocol.properties().wire_number,
            ciphertext.character_time(),
        );
        (session.queue_times, session.fragments) = (true, true);
        session.alarms = true;
        Self {
            role,
            redundancy: None,
            protocol,
            peers: vec![Peer::new(peer)],
            clear_addresses: AddressSet::default(),
            plaintext,
            ciphertext,
            second_speed: None,
            plaintext_wiring: Wiring::PLAIN,
            ciphertext_wiring: Wiring::PLAIN,
            topology: Topology::PointToPoint,
            duplex: Duplex::Full,
            delivery: Delivery::Steady,
            dial_up: DialUp::Off,
            broadcast: Broadcast::Off,
            max_gap: None,
            frame_pause: default_pause(plaintext),
            frame_gap: Duration::ZERO,
            hold_off: None,
            master_timeout: None,
            delimiters: Delimiters::default(),
            session,
            max_quiet: DEFAULT_MAX_QUIET,
            max_key_age: DEFAULT_MAX_KEY_AGE,
            allows_remote_changes: true,
        }
    }

    /// The first setting that differs in `new`, and that a reload does not change.
    pub fn needs_restart_for(&self, new: &Self) -> Option<&'static str> {
        let port = |settings: &Self, side| (settings.format(side), settings.wiring(side));
        let line = |s: &Self| (s.topology, s.duplex, s.delivery, s.dial_up, s.max_gap);
        let framing = |settings: &Self| (settings.frame_pause, settings.frame_gap);
        // A site that takes one of these takes the other.
        let is_proven = |s: &Self| matches!(s.broadcast, Broadcast::PerSite | Broadcast::Signed);
        let differences = [
            (self.role != new.role, "role"),
            (self.session.address != new.session.address, "address"),
            (self.is_standby() != new.is_standby(), "redundancy"),
            (self.protocol != new.protocol, "protocol"),
            (self.session.suite != new.session.suite, "suite"),
            (self.broadcast != new.broadcast && !(is_proven(self) && is_proven(new)), "broadcast"),
            (self.session.data_tag_len() != new.session.data_tag_len(), "session.tag_bytes"),
            (self.delimiters != new.delimiters, "a start or end character, or the delimiter"),
            (
                port(self, Side::Plaintext) != port(new, Side::Plaintext)
                    || framing(self) != framing(new),
                "a setting under [plaintext]",
            ),
            (
                port(self, Side::Ciphertext) != port(new, Side::Ciphertext)
                    || line(self) != line(new),
                "a setting under [ciphertext]",
            ),
            (self.only_peer() != new.only_peer(), "the peer's address"),
            (
                self.is_keyed(Side::Ciphertext)
                    && self.max_key_down(Side::Ciphertext) < new.max_key_down(Side::Ciphertext),
                "session.max_delay_ms, and with it the default max_key_down_ms,",
            ),
        ];
        differences.into_iter().find_map(|(differs, name)| differs.then_some(name))
    }

    pub fn at_line_speed(mut self, baud: u32) -> Self {
        self.ciphertext.baud = baud;
        self.session.character_time = self.ciphertext.character_time();
        self
    }

    pub fn peer(&self, address: Address) -> Option<&Peer> {
        self.peers.iter().find(|peer| peer.address == address)
    }

    pub fn format(&self, side: Side) -> SerialFormat {
        if side == Side::Plaintext { self.plaintext } else { self.ciphertext }
    }

    pub fn wiring(&self, side: Side) -> Wiring {
        if side == Side::Plaintext { self.plaintext_wiring } else { self.ciphertext_wiring }
    }

    /// Whether the engine needs this port's [`Inputs`](super::Inputs) at each turn.
    pub fn watches_inputs(&self, side: Side) -> bool {
        let wiring = self.wiring(side);
        wiring.keying == Keying::Rts
            || wiring.senses_carrier
            || wiring.has_flow_control
            || self.dial_up != DialUp::Off
    }

    /// Whether a transmitter that is on keeps others off.
    pub(super) fn is_keyed(&self, side: Side) -> bool {
        let wiring = self.wiring(side);
        wiring.keying != Keying::None
            || wiring.preamble_len > 0
            || wiring.max_key_down.is_some()
            || (side == Side::Ciphertext && self.duplex == Duplex::Half)
    }

    /// The longest that this port's transmitter stays on.
    pub fn max_key_down(&self, side: Side) -> Duration {
        let (wiring, format) = (self.wiring(side), self.format(side));
        let longest = self.protocol.properties().max_frame_len
            + MESSAGE_OVERHEAD_OCTETS
            + wiring.preamble_len;
        let burst = (format.characters(longest) + self.session.handshake_time()) * 11 / 10;
        // Sites can be added, until a proof is as long as the delay limit.
        let has_proof = side == Side::Ciphertext && self.proof_excess_len() > 0;
        let proof = self.session.max_delay * u32::from(has_proof);
        wiring.max_key_down.unwrap_or(burst + proof + wiring.keying_time() + KEY_DOWN_MARGIN)
    }

    /// `None` unless the line has a group.
    pub(super) fn broadcast_proof(&self) -> Option<BroadcastProof> {
        self.broadcast.proof().filter(|_| self.topology != Topology::PointToPoint)
    }

    /// By how much this unit's broadcasts are longer than its other messages.
    pub(super) fn proof_excess_len(&self) -> usize {
        let tag_len = self.session.data_tag_len();
        let proof = self.broadcast_proof().filter(|_| self.role == Role::Master);
        proof.and_then(|proof| proof.octets(self.peers.len(), tag_len)).map_or(0, |n| n - tag_len)
    }

    /// The shortest cap that lets a handshake message and a small frame through.
    pub fn min_key_down(&self, side: Side) -> Duration {
        let wiring = self.wiring(side);
        self.format(side).characters(4 * MESSAGE_OVERHEAD_OCTETS + wiring.preamble_len)
            + wiring.keying_time()
    }

    /// The shortest session that leaves time to rekey behind the longest frame, twice over.
    pub fn min_session_lifetime(&self) -> Duration {
        let longest_frame = self.ciphertext.characters(self.protocol.properties().max_frame_len);
        // Extensions are left out, so that a new one makes no stored config invalid.
        let mut plain = self.session.clone();
        (plain.queue_times, plain.fragments) = (false, false);
        (plain.handshake_time() + longest_frame) * 10
    }

    /// The most that a unit's own work may add to a poll, where the master's timeout is not
    /// known.
    pub fn max_own_delay(&self) -> Duration {
        let message = self.ciphertext.characters(MAX_OWN_DELAY_CHARACTERS);
        (message + self.ciphertext_wiring.keying_time() * 2).max(MIN_OWN_DELAY_LIMIT)
    }

    /// The longest that it can take to see that a frame has ended.
    pub fn max_framing_delay(&self) -> Duration {
        self.silences(Side::Plaintext).silence
    }

    /// Whether this unit chooses among its peers by SCADA address.
    pub fn is_multi_drop_master(&self) -> bool {
        self.role == Role::Master && self.topology != Topology::PointToPoint
    }

    pub fn is_standby(&self) -> bool {
        self.redundancy == Some(Redundancy::Standby)
    }

    /// At a master unit.
    pub fn other_master(&self) -> Option<Address> {
        self.redundancy.and(standby::other_master(self.session.address, self.protocol))
    }

    /// At a field unit: the addresses that it and a standby would have.
    pub fn standby_ends(&self) -> Option<Ends> {
        let master = self.only_peer().filter(|_| self.role == Role::Field)?;
        Ends { master, site: self.session.address }.other(self.protocol)
    }

    /// It holds no keys yet.
    pub fn keeper(&self, random: Box<dyn Random>) -> Keeper {
        let standby = self.only_peer().zip(self.standby_ends());
        Keeper::new(self.session.address, self.role.in_management(), standby, random)
    }

    /// At a field unit, adds the standby to the peers or takes it out.
    pub fn set_has_standby(&mut self, has_standby: bool) {
        let Some(Ends { master, .. }) = self.standby_ends() else { return };
        self.peers.truncate(1);
        let site = Some(Redundancy::Standby.name().into());
        self.peers.extend(has_standby.then(|| Peer { site, ..Peer::new(master) }));
    }

    /// This unit's address towards a peer.
    pub(super) fn own_address(&self, peer: Address) -> Address {
        let ends = self.standby_ends().filter(|ends| ends.master == peer);
        ends.map_or(self.session.address, |ends| ends.site)
    }

    /// At a field unit, each of its master units.
    pub(super) fn masters(&self) -> Vec<Ends> {
        let peers = self.peers.iter().filter(|_| self.role == Role::Field);
        peers
            .map(|peer| Ends { master: peer.address, site: self.own_address(peer.address) })
            .collect()
    }

    /// The one peer of any other unit, leaving out a field unit's standby.
    pub(super) fn only_peer(&self) -> Option<Address> {
        self.peers.first().map(|peer| peer.address).filter(|_| !self.is_multi_drop_master())
    }

    /// Whether two units that spoke at once would collide.
    pub(super) fn takes_turns(&self) -> bool {
        self.topology != Topology::PointToPoint || self.duplex == Duplex::Half
    }

    /// Whether a message must be one burst, with no pause in it.
    pub(super) fn sends_in_one_burst(&self) -> bool {
        self.duplex == Duplex::Half
            || self.topology == Topology::Mixed
            || self.dial_up != DialUp::Off
            || self.ciphertext_wiring.max_key_down.is_some()
    }

    /// If so, each message is written whole. A network would put pauses in one that was streamed.
    pub(super) fn has_network_port(&self) -> bool {
        self.plaintext_wiring.is_network || self.ciphertext_wiring.is_network
    }

    /// Whether the line's octets reach this unit at their own pace.
    pub(super) fn is_line_steady(&self) -> bool {
        self.delivery == Delivery::Steady && !self.ciphertext_wiring.is_network
    }

    fn jitter(&self, side: Side) -> Duration {
        NETWORK_JITTER * u32::from(self.wiring(side).is_network)
    }

    /// Whether frames go out early, so that a pause in a message would be a gap in its frame.
    pub(super) fn pauses_break_frames(&self) -> bool {
        self.session.suite.release() != Release::WholeFrame
            && self.protocol.properties().ends_at_silence
            && self.protocol.release_rules().is_some()
            && self.delivery == Delivery::Steady
    }

    /// The same, in the suite that sends each octet on as it comes.
    pub(super) fn pauses_break_cut_through(&self) -> bool {
        self.pauses_break_frames() && self.session.suite.release() == Release::CutThrough
    }

    /// Whether timing depends on how this port batches its input.
    pub(super) fn watches_batching(&self, side: Side) -> bool {
        match side {
            Side::Plaintext => self.sends_in_one_burst() || self.pauses_break_cut_through(),
            Side::Ciphertext => self.pauses_break_frames(),
        }
    }

    /// The quiet after which a UART has handed over all that it holds.
    pub(super) fn flush_time(&self) -> Duration {
        self.ciphertext.characters(FLUSH_CHARACTERS)
    }

    /// `session`, with what follows from the rest.
    pub fn endpoint_settings(&self) -> sspp::Settings {
        let (mut session, proof) = (self.session.clone(), self.broadcast_proof());
        let (group_role, place) = match self.role {
            Role::Master => (GroupRole::Sender, Place::Master),
            Role::Field => (GroupRole::Member, Place::Site),
        };
        session.numbers_payloads = self.protocol.properties().is_numbered;
        session.broadcast_proof = proof.unwrap_or(session.broadcast_proof);
        session.group_role = proof.and(Some(group_role));
        let is_alone = self.topology == Topology::PointToPoint && !self.is_standby();
        session.place = if is_alone { Place::PointToPoint } else { place };
        session.other_master = self.other_master();
        session.management_role = Some(self.role.in_management());
        session
    }

    pub(super) fn line_turnaround(&self) -> Duration {
        self.ciphertext.characters(TURNAROUND_CHARACTERS)
    }

    /// The least that we take to key a port and send its preamble.
    pub(super) fn key_lead(&self, side: Side) -> Duration {
        let wiring = self.wiring(side);
        wiring.rts_lead * u32::from(wiring.keying == Keying::Rts)
            + self.format(side).characters(wiring.preamble_len)
    }

    /// The most that keying and a preamble add to a burst on the line.
    pub(super) fn line_keying_time(&self) -> Duration {
        self.ciphertext_wiring.keying_time()
            + self.ciphertext.characters(self.ciphertext_wiring.preamble_len)
    }

    pub(super) fn line_gap(&self) -> Duration {
        let gap = match self.delivery {
            Delivery::Steady => DEFAULT_MIN_PAUSE,
            Delivery::Batched => DEFAULT_BATCHED_GAP,
        };
        self.max_gap.unwrap_or(
            gap + self.ciphertext.characters(FIFO_CHARACTERS) + self.jitter(Side::Ciphertext),
        )
    }

    /// The silence that the protocol needs between frames on this port.
    pub(super) fn protocol_gap(&self, side: Side) -> Duration {
        let gap = self.format(side).characters(FRAME_GAP_CHARACTERS) + FRAME_GAP_EXTRA;
        gap * u32::from(self.protocol.properties().ends_at_silence)
    }

    /// The rules for frames that enter at the plaintext port of a unit with this role.
    pub(super) fn grammar_from(&self, role: Role) -> Grammar {
        let dialect = Dialect { direction: role.direction(), delimiters: self.delimiters };
        self.protocol.grammar(dialect).packed(self.session.suite.is_compact())
    }

    pub(super) fn silences(&self, side: Side) -> Silences {
        let format = self.format(side);
        let (pause, batching) = match side {
            Side::Plaintext => {
                (self.frame_pause, format.characters(FIFO_CHARACTERS) + self.jitter(side))
            }
            Side::Ciphertext => (default_pause(format), self.line_gap()),
        };
        let silence = pause + batching + SILENCE_BEYOND_PAUSE;
        Silences {
            pause,
            silence,
            timeout: silence + self.protocol.properties().max_pause,
            character: format.character_time(),
        }
    }
}

fn default_pause(format: SerialFormat) -> Duration {
    format.characters(DEFAULT_PAUSE_CHARACTERS).max(DEFAULT_MIN_PAUSE)
}

impl std::fmt::Display for Settings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { plaintext, ciphertext, .. } = self;
        let sspp::Settings { address, suite, .. } = self.session;
        write!(f, "{} unit {address}, ", self.role.name())?;
        match self.peers.as_slice() {
            [peer] => write!(f, "peer {}, ", peer.address)?,
            peers => write!(f, "{} peers, ", peers.len())?,
        }
        write!(f, "{}, suite {suite}, ", self.protocol.name())?;
        write!(f, "plaintext {plaintext}, ciphertext {ciphertext}")?;
        let unusual = [
            (self.topology != Topology::PointToPoint).then(|| self.topology.name()),
            self.redundancy.map(Redundancy::name),
            (self.duplex == Duplex::Half).then_some("half duplex"),
            (self.dial_up != DialUp::Off).then_some("dial-up"),
        ];
        unusual.into_iter().flatten().try_for_each(|word| write!(f, ", {word}"))?;
        match self.broadcast {
            Broadcast::Off => Ok(()),
            mode => write!(f, ", {} broadcast", mode.name()),
        }
    }
}
