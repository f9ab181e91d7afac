//! What is wrong, judged from the evidence when someone asks.

use std::time::Duration;

use sspp::{Address, Alarm, Endpoint, Instant, Protection};

use super::addresses::{AddressHealth, DropCount, Limits};
use super::alarms::AlarmHealth;
use super::counts::{Site, SiteCounts, Statistics, UnitCounts};
use super::device_input::len_in_frames;
use crate::engine::diagnosis::Diagnosis;
use crate::engine::line_settings::{Role, Topology};
use crate::engine::settings::Settings;
use crate::keys::{KeyFacts, UNKNOWN_KEY_DATE_S};
use crate::scada::ProtocolId;

/// More than a radio's squelch or a driver's glitches leave between messages.
const MIN_NOISE_LEN: usize = 16;
/// More than a driver's glitch.
const MIN_STREAM_LEN: usize = 3;
const MIN_DAMAGED_MESSAGES: u32 = 2;
/// Noise that damaged this many tags in a row would also have broken a marker or a header.
const BAD_TAGS_BEYOND_NOISE: u32 = 12;
const MIN_SECOND_MASTER_MESSAGES: u32 = 2;
const MIN_PROBE_INTERVAL: Duration = Duration::from_secs(20);

/// Who has a line with two master units.
#[derive(Clone, Copy)]
pub struct ActiveMaster {
    /// At a master unit.
    pub is_standing_by: bool,
    /// At a field unit, the master unit that polled last.
    pub master: Option<Address>,
}

#[derive(Debug, Clone, Copy)]
pub struct SiteHealth {
    pub peer: Address,
    pub diagnosis: Option<Diagnosis>,
    pub has_session: bool,
    pub protection: Protection,
    /// Since its last authentic frame.
    pub quiet: Option<Duration>,
    /// Since its last authentic message of any kind.
    pub since_contact: Option<Duration>,
    pub counts: SiteCounts,
    /// By `compact-delta`.
    pub saved_octets: u64,
    pub keys: KeyFacts,
    /// What it has told us, in the order of [`Alarm::ALL`].
    pub alarms: [AlarmHealth; Alarm::ALL.len()],
}

#[derive(Debug, Clone)]
pub struct UnitHealth {
    /// What is wrong at our own plaintext port.
    pub device_diagnosis: Option<Diagnosis>,
    /// What the device seems to speak, if its octets make no frames of our own protocol.
    pub device_protocol: Option<ProtocolId>,
    pub uptime: Duration,
    pub is_standing_by: bool,
    /// Since the line's other master unit was heard to poll.
    pub other_master_quiet: Option<Duration>,
    pub sites_awaiting_group: usize,
    pub device_quiet: Option<Duration>,
    pub counts: UnitCounts,
    pub sites: Vec<SiteHealth>,
    pub addresses: Vec<AddressHealth>,
    /// The latest first.
    pub drops: Vec<DropCount>,
}

impl UnitHealth {
    /// What is wrong with single addresses: each diagnosis, its address, and the site's unit.
    pub fn address_faults(
        &self,
    ) -> impl Iterator<Item = (Diagnosis, Option<u16>, Option<Address>)> {
        let peer_of = |address| self.addresses.iter().find(|a| Some(a.address) == address)?.peer;
        let of_drops = self.drops.iter().filter_map(move |drop| {
            Some((drop.diagnosis?, drop.address, drop.reason.peer().or(peer_of(drop.address))))
        });
        let of_polls = self.addresses.iter();
        of_drops.chain(of_polls.filter_map(|a| Some((a.diagnosis?, Some(a.address), a.peer))))
    }

    pub fn first_diagnosis(&self) -> Option<Diagnosis> {
        let of_sites = self.sites.iter().filter_map(|site| site.diagnosis);
        let of_addresses = self.address_faults().map(|(diagnosis, ..)| diagnosis);
        Diagnosis::first_of(of_sites.chain(self.device_diagnosis).chain(of_addresses))
    }

    fn with_addresses_in_sites(mut self) -> Self {
        let faults: Vec<_> = self.address_faults().collect();
        for site in &mut self.sites {
            let own = faults.iter().filter(|(.., peer)| *peer == Some(site.peer));
            site.diagnosis = Diagnosis::first_of(own.map(|fault| fault.0).chain(site.diagnosis));
        }
        self
    }
}

struct Evidence<'a> {
    statistics: &'a Statistics,
    settings: &'a Settings,
    /// Our master is not expected to poll.
    is_relieved: bool,
    /// What has come from the line in place of messages.
    line_noise: Option<Diagnosis>,
    now: Instant,
}

impl Evidence<'_> {
    fn is_recent(&self, at: Option<Instant>) -> bool {
        at.is_some_and(|at| self.now.since(at) <= self.settings.max_quiet)
    }

    /// Then quiet is no fault: a console may be idle for months, and a stream may go one way only.
    fn is_stream(&self) -> bool {
        self.settings.protocol.properties().is_stream
    }

    fn device(&self) -> Option<Diagnosis> {
        let (statistics, patience) = (self.statistics, self.settings.session.max_delay);
        let silence = match self.settings.role {
            _ if self.is_stream() || self.is_relieved => None,
            Role::Master => {
                (!self.is_recent(statistics.device_frame_at)).then_some(Diagnosis::MasterSilent)
            }
            Role::Field => {
                statistics.requests.failing_since(patience, self.now).map(|_| Diagnosis::RtuSilent)
            }
        };
        silence.map(|silence| {
            if statistics.device_noise_len >= MIN_NOISE_LEN {
                Diagnosis::DeviceNoise
            } else {
                silence
            }
        })
    }

    fn site(&self, site: &Site, has_session: bool) -> Option<Diagnosis> {
        let patience = self.settings.session.max_delay;
        let polls_since = site.polls.failing_since(patience, self.now);
        // A stream has no polls, so a probe is all that can fail.
        let lost_call_at = site.calls.first_at.filter(|_| self.is_stream());
        let calls_since = site.calls.failing_since(Duration::ZERO, self.now).or(lost_call_at);
        let failing_since = polls_since.or(calls_since.map(|at| at - patience));
        let is_failing = match self.settings.role {
            Role::Master => failing_since.is_some() || self.statistics.message_at.is_none(),
            Role::Field if has_session && self.is_stream() => false,
            Role::Field => !self.is_recent(self.statistics.message_at),
        };
        let is_plain = self.line_noise == Some(Diagnosis::PeerPlaintext)
            && self.settings.topology == Topology::PointToPoint;
        let may_be_noise = self.is_recent(self.statistics.damage.1)
            && site.bad_control_tags_in_a_row.0 < BAD_TAGS_BEYOND_NOISE;
        let is_spoilt = self.statistics.bad_data_tags_in_a_row >= MIN_DAMAGED_MESSAGES
            || (may_be_noise && site.bad_control_tags > 0);
        let is_noisy = match self.settings.role {
            Role::Master => is_spoilt && failing_since.is_some(),
            Role::Field => is_spoilt || (may_be_noise && !self.is_recent(site.last_frame_at)),
        };
        let shown = [
            self.line_noise.filter(|_| is_failing || is_plain),
            is_noisy.then_some(Diagnosis::LineNoise),
            (site.bad_control_tags > 0 && !may_be_noise).then_some(Diagnosis::WrongKey),
            site.settings_differ.then_some(Diagnosis::SettingsDiffer),
            site.is_late.then_some(Diagnosis::LineTooSlow),
        ];
        let silence = match self.settings.role {
            Role::Master => {
                failing_since.map(|since| self.silence_at_master(site, has_session, since))
            }
            Role::Field
                if !is_failing
                    && site.unknown_sessions.failing_since(patience, self.now).is_some() =>
            {
                Some(Diagnosis::SiteSilent)
            }
            Role::Field if self.is_recent(site.last_frame_at) => None,
            Role::Field if is_failing => Some(Diagnosis::LineSilent),
            Role::Field if self.is_stream() => None,
            Role::Field => Some(Diagnosis::MasterSilent),
        };
        // Nobody retries for a stream, so even one loss is a problem.
        let is_cut = self.is_stream() && self.is_recent(self.statistics.frame_lost_at);
        shown.into_iter().flatten().next().or(silence).or(is_cut.then_some(Diagnosis::DataLost))
    }

    fn silence_at_master(&self, site: &Site, has_session: bool, since: Instant) -> Diagnosis {
        let unit_answers =
            site.calls.first_at.is_none() && site.last_heard_at > site.polls.second_at;
        // A call is known to be lost only some time after it went.
        let called_at = site.calls.first_at.map(|at| at - self.settings.session.max_delay);
        if has_session && unit_answers {
            Diagnosis::RtuSilent
        } else if self.statistics.line_input_at < called_at.max(Some(since)) {
            Diagnosis::LineSilent
        } else {
            Diagnosis::SiteSilent
        }
    }
}

impl Statistics {
    fn line_noise(&self, settings: &Settings) -> Option<Diagnosis> {
        let (noise, grammar) = (
            Vec::from(self.line_noise.octets.clone()),
            settings.grammar_from(settings.role.other()),
        );
        // Any noise could be a stream's plaintext, but then no message would have been heard.
        let is_noise_only = grammar.properties().is_stream
            && (self.message_at.is_some() || noise.len() < MIN_STREAM_LEN);
        let noise_len = noise.len();
        let plaintext_len =
            if is_noise_only { 0 } else { len_in_frames(&noise, grammar, settings) };
        // On two wires a unit also hears frames that go the other way, and noise holds a
        // frame now and then.
        let is_plaintext = plaintext_len > 0 && plaintext_len * 8 >= noise_len;
        let has_clear_drops = !settings.clear_addresses.is_empty();
        if self.line_noise.has_refused_plaintext || (is_plaintext && !has_clear_drops) {
            return Some(Diagnosis::PeerPlaintext);
        }
        let is_noise = !is_plaintext && noise_len >= MIN_NOISE_LEN;
        (is_noise || self.line_noise.damaged >= MIN_DAMAGED_MESSAGES)
            .then_some(Diagnosis::LineNoise)
    }

    pub fn health(
        &self,
        settings: &Settings,
        endpoint: &Endpoint,
        facts: impl Fn(Address) -> KeyFacts,
        ActiveMaster { is_standing_by, master }: ActiveMaster,
        now: Instant,
    ) -> UnitHealth {
        let other_master_quiet = self.other_master_at.map(|at| now.since(at));
        let is_other_polling = other_master_quiet.is_some_and(|quiet| quiet <= settings.max_quiet);
        // A standby's line may be switched away from it.
        let is_relieved = is_standing_by && (is_other_polling || settings.is_standby());
        let line_noise = self.line_noise(settings);
        let evidence = Evidence { statistics: self, settings, is_relieved, line_noise, now };
        let site_health = |peer: Address| {
            let (site, has_session) =
                (self.sites.get(&peer)?, endpoint.has_working_session(peer, now));
            let keys = facts(peer);
            let lacks_key = settings.role == Role::Master && keys.made_at_s == UNKNOWN_KEY_DATE_S;
            let diagnosis = lacks_key.then_some(Diagnosis::NotEnrolled);
            let diagnosis = diagnosis.or_else(|| evidence.site(site, has_session));
            // What a site said before it was cut off may no longer be so.
            let is_in_touch = has_session && !diagnosis.is_some_and(Diagnosis::is_of_link);
            let lacks_port = is_in_touch && endpoint.lacks_plaintext_port(peer);
            let diagnosis = lacks_port.then_some(Diagnosis::PortMissing).or(diagnosis);
            Some(SiteHealth {
                peer,
                diagnosis: diagnosis.filter(|_| master.is_none_or(|it| it == peer)),
                has_session,
                protection: endpoint.protection(peer),
                quiet: site.last_frame_at.map(|at| now.since(at)),
                since_contact: site.last_heard_at.map(|at| now.since(at)),
                counts: site.counts,
                saved_octets: endpoint.saved_octets(peer),
                keys,
                alarms: site.alarms.health(now),
            })
        };
        let limits = Limits { memory: settings.max_quiet, patience: settings.session.max_delay };
        let has_session = settings.peers.iter().any(|peer| endpoint.can_send(peer.address, now));
        let is_swapped = !has_session && self.device_input.is_ciphertext(settings);
        let device_diagnosis = is_swapped.then_some(Diagnosis::CablesSwapped).or(evidence.device());
        let is_noisy = device_diagnosis == Some(Diagnosis::DeviceNoise);
        let mut health = UnitHealth {
            device_diagnosis,
            device_protocol: is_noisy.then(|| self.device_input.protocol(settings)).flatten(),
            is_standing_by,
            other_master_quiet,
            uptime: now.since(self.started_at.unwrap_or(now)),
            sites_awaiting_group: settings
                .peers
                .iter()
                .filter(|peer| endpoint.awaits_new_group(peer.address))
                .count(),
            device_quiet: self.device_frame_at.map(|at| now.since(at)),
            counts: self.counts,
            sites: settings.peers.iter().filter_map(|peer| site_health(peer.address)).collect(),
            addresses: self.addresses.health(limits, now),
            drops: self.addresses.drops(limits, now),
        }
        .with_addresses_in_sites();
        let (count, at) = self.second_master_messages;
        let is_disturbed =
            health.first_diagnosis().is_some_and(Diagnosis::may_be_from_second_master)
                || evidence.is_recent(self.session_lost_at);
        if count >= MIN_SECOND_MASTER_MESSAGES && evidence.is_recent(at) && is_disturbed {
            health.device_diagnosis = Some(Diagnosis::SecondMaster);
            let of_sites = health.sites.iter_mut().map(|site| &mut site.diagnosis);
            let of_addresses = health.addresses.iter_mut().map(|address| &mut address.diagnosis);
            let symptoms =
                of_sites.chain(of_addresses).flatten().filter(|d| d.may_be_from_second_master());
            symptoms.for_each(|symptom| *symptom = Diagnosis::SecondMaster);
        }
        health
    }

    /// A site whose polls go unanswered, or whose stream is quiet. Only a ping to its unit can tell
    /// a silent device, or a wrong key, from a silent line.
    pub fn take_site_to_probe(
        &mut self,
        settings: &Settings,
        endpoint: &Endpoint,
        now: Instant,
    ) -> Option<Address> {
        let patience = settings.session.max_delay;
        let is_stream = settings.protocol.properties().is_stream && settings.role == Role::Master;
        let in_doubt = self.sites.iter_mut().filter(|(peer, site)| {
            let is_quiet = site.last_heard_at.is_some_and(|at| now.since(at) > patience);
            (site.polls.failing_since(patience, now).is_some() || (is_stream && is_quiet))
                && site.probed_at.is_none_or(|at| now.since(at) >= MIN_PROBE_INTERVAL)
                && (endpoint.has_working_session(**peer, now) || site.bad_control_tags == 0)
        });
        let (&peer, site) = in_doubt.min_by_key(|(_, site)| site.probed_at)?;
        site.probed_at = Some(now);
        Some(peer)
    }
}
