//! Counts and evidence, kept as traffic passes. [`diagnosis`] says what they mean.

mod addresses;
mod diagnosis;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use sspp::{Address, Instant, Refusal};

use super::drop_reason::DropReason;
use super::line_settings::Role;
use super::routes::Route;
use super::settings::Settings;
use crate::scada::modbus::Poll;
use crate::scada::{Protocol, dnp3};
use addresses::Addresses;
pub use addresses::{AddressHealth, DropCount};
pub use diagnosis::{Diagnosis, SiteHealth, UnitHealth};

/// Two of the longest DNP3 frames.
const STRAYS_KEPT: usize = 600;
/// So many of a message's own octets can seem to be outside it.
const MARKER_STRAYS: usize = 4;

/// Messages or requests in a row that have had no answer.
#[derive(Clone, Copy, Default)]
struct Tries {
    first_at: Option<Instant>,
    second_at: Option<Instant>,
}

impl Tries {
    fn note(&mut self, now: Instant) {
        self.second_at = self.second_at.or(self.first_at.and(Some(now)));
        self.first_at.get_or_insert(now);
    }

    /// When they began, once two have had time for an answer.
    fn failing_since(self, patience: Duration, now: Instant) -> Option<Instant> {
        self.second_at.filter(|&at| at + patience <= now).and(self.first_at)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct SiteCounts {
    /// From our device, whether or not they could be sent.
    pub frames_to: u64,
    pub frames_from: u64,
    pub sessions: u64,
    /// Messages that gave its address as their source.
    pub refused: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct UnitCounts {
    pub frames_from_device: u64,
    pub frames_to_device: u64,
    pub refused: u64,
    pub dropped: u64,
    pub device_noise_octets: u64,
    pub line_noise_octets: u64,
}

#[derive(Default)]
struct Site {
    counts: SiteCounts,
    last_frame_at: Option<Instant>,
    /// Of any message under its key.
    last_heard_at: Option<Instant>,
    probed_at: Option<Instant>,
    polls: Tries,
    /// Handshakes and orders that are known to have had no answer.
    calls: Tries,
    /// Since its last good message.
    bad_control_tags: u32,
    /// The same with no damage between, and the count of damage at the time.
    bad_control_tags_in_a_row: (u32, u64),
    /// Of its messages on sessions that we lack, since its last good one.
    unknown_sessions: Tries,
    settings_differ: bool,
    is_late: bool,
}

/// What has come from the line since its last whole message.
#[derive(Default)]
struct Garble {
    strays: VecDeque<u8>,
    damaged: u32,
    has_refused_plaintext: bool,
}

pub(super) struct Health {
    role: Role,
    protocol: Protocol,
    max_quiet: Duration,
    addresses: Addresses,
    /// The latest request, if any address may answer it.
    catch_all: Option<u16>,
    started_at: Option<Instant>,
    counts: UnitCounts,
    sites: BTreeMap<Address, Site>,
    device_frame_at: Option<Instant>,
    /// Since that frame.
    device_noise_len: usize,
    /// Of a field unit's device.
    requests: Tries,
    line_input_at: Option<Instant>,
    message_at: Option<Instant>,
    garble: Garble,
    /// Messages from our own address that we did not send, and when the latest came.
    twins_messages: (u32, Option<Instant>),
    /// A twin takes each site's session over, which no recording can.
    session_lost_at: Option<Instant>,
    bad_data_tags_in_a_row: u32,
    /// Signs of noise that a wrong key would not give, and when the latest was.
    damage: (u64, Option<Instant>),
}

impl Health {
    pub fn new(settings: &Settings) -> Self {
        Self {
            role: settings.role,
            protocol: settings.protocol,
            max_quiet: settings.max_quiet,
            addresses: Addresses::default(),
            catch_all: None,
            started_at: None,
            counts: UnitCounts::default(),
            sites: BTreeMap::new(),
            device_frame_at: None,
            device_noise_len: 0,
            requests: Tries::default(),
            line_input_at: None,
            message_at: None,
            garble: Garble::default(),
            bad_data_tags_in_a_row: 0,
            twins_messages: (0, None),
            session_lost_at: None,
            damage: (0, None),
        }
    }

    pub fn set_sites(&mut self, settings: &Settings) {
        self.max_quiet = settings.max_quiet;
        let mut before = std::mem::take(&mut self.sites);
        let peers = settings.peers.iter().map(|peer| peer.address);
        self.sites = peers.map(|peer| (peer, before.remove(&peer).unwrap_or_default())).collect();
    }

    /// It has a new key, and may be a new unit.
    pub fn forget(&mut self, peer: Address) {
        self.sites.remove(&peer);
    }

    pub fn note_running(&mut self, now: Instant) {
        self.started_at.get_or_insert(now);
    }

    /// Returns whether it is a poll, which should be answered.
    fn note_request(&mut self, request: &[u8], peer: Option<Address>, now: Instant) -> bool {
        let Some(address) = self.protocol.destination(request) else { return false };
        let poll = self.protocol.is_modbus().then(|| Poll::of(&self.protocol.rtu_form(request)));
        let is_catch_all = poll.map_or(address == dnp3::SELF_ADDRESS, Poll::is_catch_all);
        let is_broadcast = self.protocol.is_broadcast(request);
        self.catch_all = (is_catch_all && !is_broadcast).then_some(address);
        if is_broadcast {
            return false;
        }
        let write = poll.filter(|poll| poll.is_write()).map(Poll::function);
        self.addresses.note_request((address, peer), self.protocol.is_answered(request), write, now)
    }

    fn note_reply(&mut self, reply: &[u8], peer: Option<Address>, now: Instant) {
        if let Some(address) = self.catch_all.take().or(self.protocol.source(reply)) {
            self.addresses.note_reply(address, peer, now);
        }
    }

    /// `is_taken` unless it is dropped at once.
    pub fn note_device_frame(
        &mut self,
        frame: &[u8],
        to: Option<Route>,
        is_taken: bool,
        now: Instant,
    ) {
        self.counts.frames_from_device += 1;
        (self.device_frame_at, self.device_noise_len) = (Some(now), 0);
        self.requests = Tries::default();
        let peer = to.and_then(Route::peer);
        let is_poll = self.role == Role::Master && self.note_request(frame, peer, now);
        if self.role == Role::Field && is_taken {
            self.note_reply(frame, peer, now);
        }
        if let Some(site) = peer.and_then(|peer| self.sites.get_mut(&peer)) {
            site.counts.frames_to += 1;
            if is_poll {
                site.polls.note(now);
            }
        }
    }

    pub fn note_twins_message(&mut self, now: Instant) {
        let (before, at) = self.twins_messages;
        let recent = if at.is_some_and(|at| now.since(at) <= self.max_quiet) { before } else { 0 };
        self.twins_messages = (recent.saturating_add(1), Some(now));
    }

    pub fn note_device_noise(&mut self, len: usize) {
        self.counts.device_noise_octets += len as u64;
        self.device_noise_len = self.device_noise_len.saturating_add(len);
    }

    pub fn device_noise_octets(&self) -> u64 {
        self.counts.device_noise_octets
    }

    pub fn note_released(&mut self, frame: &[u8], from: Route, now: Instant) {
        self.counts.frames_to_device += 1;
        if self.role == Role::Master {
            self.note_reply(frame, from.peer(), now);
        } else if self.note_request(frame, from.peer(), now) {
            self.requests.note(now);
        }
    }

    pub fn note_line_input(&mut self, now: Instant) {
        self.line_input_at = Some(now);
    }

    pub fn note_stray(&mut self, octet: u8, is_mixed_line: bool) {
        self.counts.line_noise_octets += match self.garble.strays.len() {
            _ if is_mixed_line => 0,
            ..MARKER_STRAYS => 0,
            MARKER_STRAYS => MARKER_STRAYS as u64 + 1,
            _ => 1,
        };
        if self.garble.strays.len() >= STRAYS_KEPT {
            self.garble.strays.pop_front();
        }
        self.garble.strays.push_back(octet);
    }

    /// A whole message, whoever it was for and whether or not it was genuine.
    pub fn note_message(&mut self, now: Instant) {
        self.message_at = Some(now);
        self.garble.strays.clear();
        (self.garble.damaged, self.garble.has_refused_plaintext) = (0, false);
    }

    pub fn note_drop(&mut self, reason: DropReason, address: Option<u16>, now: Instant) {
        self.counts.dropped += 1;
        self.garble.has_refused_plaintext |= reason == DropReason::PlaintextRefused;
        self.addresses.note_drop((reason, address), self.max_quiet, now);
    }

    pub fn note_vouched(&mut self, peer: Address, now: Instant) {
        let Some(site) = self.sites.get_mut(&peer) else { return };
        // Polls that met a dead line say nothing about the device.
        if std::mem::take(&mut site.calls).first_at.is_some() {
            site.polls = Tries::default();
        }
        (site.last_heard_at, site.bad_control_tags) = (Some(now), 0);
        (site.bad_control_tags_in_a_row.0, site.unknown_sessions) = (0, Tries::default());
    }

    pub fn note_frame_from(&mut self, peer: Address, now: Instant) {
        self.note_vouched(peer, now);
        self.bad_data_tags_in_a_row = 0;
        if let Some(site) = self.sites.get_mut(&peer) {
            site.counts.frames_from += 1;
            (site.last_frame_at, site.polls, site.is_late) = (Some(now), Tries::default(), false);
        }
    }

    pub fn note_lost_call(&mut self, peer: Address, now: Instant) {
        if let Some(site) = self.sites.get_mut(&peer) {
            site.calls.note(now);
        }
    }

    /// `source` is what the message that caused it claimed.
    pub fn note_event(&mut self, event: sspp::Event, source: Option<Address>, now: Instant) {
        use sspp::Event::*;
        match event {
            SessionLost(_) => self.session_lost_at = Some(now),
            HandshakeUnanswered(peer) => self.note_lost_call(peer, now),
            SessionOpened(peer) | SettingsDiffer(peer, _) => {
                let Some(site) = self.sites.get_mut(&peer) else { return };
                site.settings_differ = event != SessionOpened(peer);
                site.is_late = false;
                site.counts.sessions += u64::from(!site.settings_differ);
            }
            // These come of restarts and crossed handshakes.
            Refused(Refusal::Unasked) => {}
            Refused(Refusal::UnknownSession) => {
                if let Some(site) = source.and_then(|source| self.sites.get_mut(&source)) {
                    site.unknown_sessions.note(now);
                }
            }
            Refused(refusal) => self.note_refusal(refusal, source, now),
            _ => {}
        }
    }

    fn note_refusal(&mut self, refusal: Refusal, source: Option<Address>, now: Instant) {
        use Refusal::{BadDataTag, Damaged, Unsupported, WrongAddress};
        self.counts.refused += 1;
        if matches!(refusal, Damaged | BadDataTag | Unsupported | WrongAddress) {
            self.damage = (self.damage.0 + 1, Some(now));
        }
        let bump = |count: &mut u32, is_it: bool| *count = count.saturating_add(is_it.into());
        bump(&mut self.garble.damaged, refusal == Refusal::Damaged);
        bump(&mut self.bad_data_tags_in_a_row, refusal == Refusal::BadDataTag);
        if let Some(site) = source.and_then(|source| self.sites.get_mut(&source)) {
            site.counts.refused += 1;
            if refusal == Refusal::BadControlTag {
                let (run, damage) = site.bad_control_tags_in_a_row;
                let run = if damage == self.damage.0 { run.saturating_add(1) } else { 1 };
                site.bad_control_tags_in_a_row = (run, self.damage.0);
                site.bad_control_tags = site.bad_control_tags.saturating_add(1);
            }
            site.is_late |= matches!(refusal, Refusal::Late | Refusal::SlowHandshake);
        }
    }
}
