//! Counts and evidence, kept as traffic passes.

use std::collections::{BTreeMap, VecDeque};

use sspp::{Address, Instant, Refusal};

use super::addresses::Addresses;
use super::alarms::LearnedAlarms;
use super::device_input::DeviceInput;
use super::tries::Tries;
use crate::engine::activity::{Activity, Overheard};
use crate::engine::drop_reason::DropReason;
use crate::engine::event::Event;
use crate::engine::line_settings::{Role, Topology};
use crate::engine::route::Route;
use crate::engine::settings::Settings;
use crate::engine::side::Side;

/// Two of the longest usual frames.
const NOISE_KEPT_LEN: usize = 600;
/// So many of a message's own octets can seem to be outside it.
const MARKER_NOISE_LEN: usize = 4;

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
pub(super) struct Site {
    pub(super) counts: SiteCounts,
    pub(super) last_frame_at: Option<Instant>,
    /// Of any message under its key.
    pub(super) last_heard_at: Option<Instant>,
    pub(super) probed_at: Option<Instant>,
    pub(super) polls: Tries,
    /// Handshakes and management requests that are known to have had no answer.
    pub(super) calls: Tries,
    /// Since its last good message.
    pub(super) bad_control_tags: u32,
    /// The same with no damage between, and the count of damage at the time.
    pub(super) bad_control_tags_in_a_row: (u32, u64),
    /// Of its messages on sessions that we lack, since its last good one.
    pub(super) unknown_sessions: Tries,
    pub(super) settings_differ: bool,
    pub(super) is_late: bool,
    pub(super) alarms: LearnedAlarms,
}

/// What has come from the line since its last whole message.
#[derive(Default)]
pub(super) struct LineNoise {
    pub(super) octets: VecDeque<u8>,
    pub(super) damaged: u32,
    pub(super) has_refused_plaintext: bool,
}

#[derive(Default)]
pub struct Statistics {
    pub(super) addresses: Addresses,
    /// The latest request, if any address may answer it.
    pub(super) catch_all: Option<u16>,
    /// The address of the last poll, for a reply that has none.
    asked: Option<u16>,
    pub(super) device_input: DeviceInput,
    pub started_at: Option<Instant>,
    pub counts: UnitCounts,
    pub(super) sites: BTreeMap<Address, Site>,
    pub(super) device_frame_at: Option<Instant>,
    /// Since that frame.
    pub(super) device_noise_len: usize,
    /// Of a field unit's device.
    pub(super) requests: Tries,
    pub(super) line_input_at: Option<Instant>,
    pub(super) message_at: Option<Instant>,
    pub(super) line_noise: LineNoise,
    /// Messages from our own address that we did not send, and when the latest came.
    pub(super) second_master_messages: (u32, Option<Instant>),
    /// A second master unit takes each site's session over, which no recording can.
    pub(super) session_lost_at: Option<Instant>,
    /// When the line's other master unit, or a site, was last heard to send the other a frame.
    pub(super) other_master_at: Option<Instant>,
    pub(super) bad_data_tags_in_a_row: u32,
    /// When a frame was last dropped, or a message with one failed its tag.
    pub(super) frame_lost_at: Option<Instant>,
    /// Signs of noise that a wrong key would not give, and when the latest was.
    pub(super) damage: (u64, Option<Instant>),
}

impl Statistics {
    /// A `renewed` peer has a new key, and may be a new unit.
    pub fn set_sites(&mut self, settings: &Settings, renewed: &[Route]) {
        let mut before = std::mem::take(&mut self.sites);
        for peer in renewed.iter().filter_map(|route| route.peer()) {
            before.remove(&peer);
        }
        let peers = settings.peers.iter().map(|peer| peer.address);
        self.sites = peers.map(|peer| (peer, before.remove(&peer).unwrap_or_default())).collect();
    }

    pub fn genuine_input_at(&self, side: Side) -> Option<Instant> {
        match side {
            Side::Plaintext => self.device_frame_at,
            Side::Ciphertext => self.sites.values().filter_map(|site| site.last_heard_at).max(),
        }
    }

    pub fn record(&mut self, activity: Activity, settings: &Settings, now: Instant) {
        match activity {
            Activity::DeviceInput(octets) => self.device_input.push(octets),
            // It is no sign that our own device is alive.
            Activity::FromDevice { refusal: Some(DropReason::OthersFrame), .. } => {}
            Activity::FromDevice { frame, to, refusal } => {
                self.counts.frames_from_device += 1;
                (self.device_frame_at, self.device_noise_len) = (Some(now), 0);
                if !settings.protocol.properties().is_stream {
                    self.device_input.clear();
                }
                self.requests = Tries::default();
                let (frame, peer) = (&frame.octets, to.and_then(Route::peer));
                let is_poll =
                    settings.role == Role::Master && self.request(frame, peer, settings, now);
                if settings.role == Role::Field && refusal.is_none() {
                    self.reply(frame, peer, settings, now);
                }
                if let Some(site) = self.site(peer) {
                    site.counts.frames_to += 1;
                    if is_poll {
                        site.polls.add(now);
                    }
                }
            }
            Activity::DeviceNoise(len) => {
                self.counts.device_noise_octets += len as u64;
                self.device_noise_len = self.device_noise_len.saturating_add(len);
            }
            Activity::ToDevice { frame, from } => {
                self.counts.frames_to_device += 1;
                if settings.role == Role::Master {
                    self.reply(frame, from.peer(), settings, now);
                } else if self.request(frame, from.peer(), settings, now) {
                    self.requests.add(now);
                }
            }
            Activity::LineInput => self.line_input_at = Some(now),
            Activity::LineNoise(octet) => {
                self.counts.line_noise_octets += match self.line_noise.octets.len() {
                    _ if settings.topology == Topology::Mixed => 0,
                    ..MARKER_NOISE_LEN => 0,
                    MARKER_NOISE_LEN => MARKER_NOISE_LEN as u64 + 1,
                    _ => 1,
                };
                if self.line_noise.octets.len() >= NOISE_KEPT_LEN {
                    self.line_noise.octets.pop_front();
                }
                self.line_noise.octets.push_back(octet);
            }
            Activity::Message(_) | Activity::Fragment { .. } => {
                self.message_at = Some(now);
                self.line_noise.octets.clear();
                (self.line_noise.damaged, self.line_noise.has_refused_plaintext) = (0, false);
            }
            Activity::Overheard(Overheard { site, is_data: true, .. }) => {
                self.other_master_at = Some(now);
                self.site(site).into_iter().for_each(|site| site.polls = Tries::default());
            }
            Activity::SecondMaster => {
                let (before, at) = self.second_master_messages;
                let is_recent = at.is_some_and(|at| now.since(at) <= settings.max_quiet);
                self.second_master_messages =
                    (if is_recent { before.saturating_add(1) } else { 1 }, Some(now));
            }
            Activity::Authenticated(peer) => {
                self.site(Some(peer)).into_iter().for_each(|site| site.on_authenticated(now))
            }
            Activity::Verified(peer) => {
                self.bad_data_tags_in_a_row = 0;
                let Some(site) = self.site(Some(peer)) else { return };
                site.on_authenticated(now);
                site.counts.frames_from += 1;
                (site.last_frame_at, site.polls, site.is_late) =
                    (Some(now), Tries::default(), false);
            }
            Activity::Unanswered(peer)
            | Activity::Event(Event::Protocol(sspp::Event::HandshakeUnanswered(peer)), _) => {
                self.site(Some(peer)).into_iter().for_each(|site| site.calls.add(now));
            }
            Activity::Event(Event::Protocol(event), source) => {
                self.protocol_event(event, source, now)
            }
            Activity::Event(Event::Dropped(reason, address), _) => {
                self.counts.dropped += 1;
                self.frame_lost_at = Some(now);
                self.line_noise.has_refused_plaintext |= reason == DropReason::PlaintextRefused;
                self.addresses.add_drop((reason, address), settings.max_quiet, now);
            }
            _ => {}
        }
    }

    fn site(&mut self, peer: Option<Address>) -> Option<&mut Site> {
        self.sites.get_mut(&peer?)
    }

    /// Returns whether it is a poll, which should be answered.
    fn request(
        &mut self,
        request: &[u8],
        peer: Option<Address>,
        settings: &Settings,
        now: Instant,
    ) -> bool {
        let protocol = settings.protocol;
        let address = protocol.destination(request).filter(|_| !protocol.is_broadcast(request));
        self.catch_all = address.filter(|&address| protocol.is_catch_all(address));
        let (is_answered, write) = (protocol.is_answered(request), protocol.silent_write(request));
        self.asked = address.filter(|_| is_answered).or(self.asked);
        address.is_some_and(|address| {
            self.addresses.add_request((address, peer), is_answered, write, now)
        })
    }

    fn reply(&mut self, reply: &[u8], peer: Option<Address>, settings: &Settings, now: Instant) {
        if let Some(address) =
            self.catch_all.take().or(settings.protocol.source(reply)).or(self.asked)
        {
            self.addresses.add_reply(address, peer, now);
        }
    }

    fn protocol_event(&mut self, event: sspp::Event, source: Option<Address>, now: Instant) {
        use sspp::Event::*;
        match event {
            SessionLost(_) => self.session_lost_at = Some(now),
            SessionOpened(peer) | SettingsDiffer(peer, _) => {
                let Some(site) = self.site(Some(peer)) else { return };
                site.settings_differ = event != SessionOpened(peer);
                site.is_late = false;
                site.counts.sessions += u64::from(!site.settings_differ);
            }
            Alarm(news) => {
                let Some(site) = self.sites.get_mut(&news.peer) else { return };
                site.alarms.add(news, self.damage.1, now);
            }
            // Restarts and crossed handshakes cause these.
            Refused(Refusal::Unasked) => {}
            Refused(Refusal::UnknownSession) => {
                self.site(source).into_iter().for_each(|site| site.unknown_sessions.add(now));
            }
            Refused(refusal) => self.refusal(refusal, source, now),
            _ => {}
        }
    }

    fn refusal(&mut self, refusal: Refusal, source: Option<Address>, now: Instant) {
        use Refusal::{BadDataTag, Damaged, Unsupported, WrongAddress};
        self.counts.refused += 1;
        if matches!(refusal, Damaged | BadDataTag | Unsupported | WrongAddress) {
            self.damage = (self.damage.0 + 1, Some(now));
        }
        if refusal == BadDataTag {
            self.frame_lost_at = Some(now);
        }
        let bump = |count: &mut u32, is_it: bool| *count = count.saturating_add(is_it.into());
        bump(&mut self.line_noise.damaged, refusal == Damaged && source.is_none());
        bump(&mut self.bad_data_tags_in_a_row, refusal == BadDataTag);
        let damage_count = self.damage.0;
        let Some(site) = self.site(source) else { return };
        site.counts.refused += 1;
        if refusal == Refusal::BadControlTag {
            let (run, damage_then) = site.bad_control_tags_in_a_row;
            let run = if damage_then == damage_count { run.saturating_add(1) } else { 1 };
            site.bad_control_tags_in_a_row = (run, damage_count);
            site.bad_control_tags = site.bad_control_tags.saturating_add(1);
        }
        site.is_late |= matches!(refusal, Refusal::Late | Refusal::SlowHandshake);
    }
}

impl Site {
    fn on_authenticated(&mut self, now: Instant) {
        // Polls that met a dead line say nothing about the device.
        if std::mem::take(&mut self.calls).first_at.is_some() {
            self.polls = Tries::default();
        }
        (self.last_heard_at, self.bad_control_tags) = (Some(now), 0);
        (self.bad_control_tags_in_a_row.0, self.unknown_sessions) = (0, Tries::default());
    }
}
