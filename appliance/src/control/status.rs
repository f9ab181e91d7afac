//! A unit's status, as `ssppctl status --json` prints it. `docs/status.md` lists the fields.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sspp::{Address, Alarm};

use super::finding::{Finding, advice, code};
use super::{alarms, drops};
use crate::config::{ClearDrop, Config};
use crate::engine::{
    AddressHealth, AlarmHealth, Diagnosis, DropCount, DropReason, FarStatus, Peer, Role, Settings,
    SiteHealth, UnitHealth,
};
use crate::scada::ProtocolId;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PortStatus {
    pub path: String,
    /// Why it is not open.
    pub missing: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Counters {
    pub frames_from_device: u64,
    pub frames_to_device: u64,
    pub frames_dropped: u64,
    pub messages_refused: u64,
    pub device_noise_bytes: u64,
    pub line_noise_bytes: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SiteStatus {
    pub site: String,
    pub unit: u16,
    pub suite: String,
    pub problem: Option<Finding>,
    pub has_session: bool,
    pub last_exchange_age_s: Option<u64>,
    /// None if the clock is behind the key's date.
    pub key_age_s: Option<u64>,
    pub key_is_overdue: bool,
    pub key_rotations: u32,
    pub next_key: Option<String>,
    pub key_fingerprint: Option<String>,
    pub last_contact_age_s: Option<u64>,
    pub frames_to: u64,
    pub frames_from: u64,
    pub sessions_opened: u64,
    pub messages_refused: u64,
    #[serde(default)]
    pub bytes_saved: u64,
    /// Each kind that it has told this master unit of.
    #[serde(default)]
    pub alarms: Vec<AlarmStatus>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AlarmStatus {
    pub code: String,
    pub text: String,
    pub count: u64,
    /// What the site had counted by this daemon's first session with it.
    pub earlier: u64,
    pub last_age_s: Option<u64>,
    pub is_warning: bool,
}

/// A drop that has no unit, and so no protection.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ClearStatus {
    pub site: String,
    pub scada_addresses: String,
    pub is_unprotected: bool,
    pub problem: Option<Finding>,
    pub last_exchange_age_s: Option<u64>,
    pub frames_to: u64,
    pub frames_from: u64,
    pub frames_dropped: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AddressStatus {
    pub address: u16,
    #[serde(default)]
    pub is_unprotected: bool,
    pub site: Option<String>,
    pub problem: Option<Finding>,
    pub requests: u64,
    pub replies: u64,
    pub frames_dropped: u64,
    pub last_reply_age_s: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DropStatus {
    pub code: String,
    pub text: String,
    pub address: Option<u16>,
    pub count: u64,
    pub last_age_s: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BackupState {
    None,
    Current,
    /// A key or a setting has changed since the last one that was made by hand.
    Stale,
    /// The automatic one cannot be written.
    Failing,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct BackupStatus {
    pub state: BackupState,
    /// Since 1970.
    pub made_at_s: Option<u64>,
    /// Of the automatic backup.
    pub file: Option<String>,
    /// Where it has moved a backup that was not this unit's last, and may be newer.
    pub kept_as: Option<String>,
    pub error: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RedundancyStatus {
    pub role: String,
    pub is_active: bool,
    pub other_poll_age_s: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Status {
    pub version: String,
    pub build: Option<String>,
    pub role: String,
    /// At a master unit whose line has another.
    pub redundancy: Option<RedundancyStatus>,
    pub unit: u16,
    pub protocol: String,
    pub suite: String,
    pub broadcast: String,
    /// Since a site was cut off.
    pub sites_awaiting_broadcast_key: usize,
    pub uptime_s: u64,
    /// The first thing that is wrong.
    pub problem: Option<Finding>,
    /// Whose it is, unless it is the whole unit's.
    pub problem_site: Option<String>,
    /// Why the last reload was refused, if it was.
    pub reload_refusal: Option<String>,
    /// None at a field unit. It is never the `problem`, since traffic does not depend on it.
    pub backup: Option<BackupStatus>,
    pub plaintext_port: PortStatus,
    pub ciphertext_port: PortStatus,
    pub last_device_frame_age_s: Option<u64>,
    pub counters: Counters,
    pub sites: Vec<SiteStatus>,
    /// A daemon from before an upgrade may give none of these.
    #[serde(default)]
    pub clear_drops: Vec<ClearStatus>,
    #[serde(default)]
    pub addresses: Vec<AddressStatus>,
    #[serde(default)]
    pub drops: Vec<DropStatus>,
    /// Of a stream: the far unit's messages that never came.
    #[serde(default)]
    pub messages_lost: u64,
    pub link_address_bytes: Option<u64>,
    /// What the device seems to speak, if its bytes make no frames.
    pub device_protocol: Option<String>,
}

/// What a field unit has said of itself over the line.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RemoteStatus {
    pub version: String,
    pub uptime_s: u64,
    pub problem: Option<Finding>,
    pub last_device_frame_age_s: Option<u64>,
    pub key_rotations: u32,
    pub has_other_master: bool,
    pub counters: Counters,
}

/// A peer with no name of its own goes by its role, or else by its address.
pub fn site_name(peer: &Peer, settings: &Settings) -> String {
    peer.site.clone().unwrap_or_else(|| match settings.is_multi_drop_master() {
        true => peer.address.to_string(),
        false => settings.role.other().name().into(),
    })
}

/// `date_s` is the time since 1970.
pub fn key_age(site: &SiteHealth, date_s: u64) -> Option<Duration> {
    date_s.checked_sub(site.keys.made_at_s).map(Duration::from_secs)
}

/// Puts a unit's diagnoses into words.
struct Findings<'a> {
    config: &'a Config,
    sites: BTreeMap<Address, (&'a Peer, &'a SiteHealth)>,
    faults: Vec<(Diagnosis, Option<u16>, Option<Address>)>,
    device_protocol: Option<ProtocolId>,
}

impl Findings<'_> {
    /// With the addresses that it concerns.
    fn of(&self, diagnosis: Diagnosis, site: Option<Address>) -> Finding {
        // A SCADA address there would be read as the second unit's own.
        let faults = self.faults.iter().filter(|_| diagnosis != Diagnosis::SecondMaster);
        let own = faults.filter(|f| f.0 == diagnosis && (site.is_none() || f.2 == site));
        let settings = &self.config.settings;
        let addresses = own.filter_map(|f| f.1).filter(|_| settings.protocol.has_addresses());
        let mut finding =
            Finding::new(diagnosis, settings.role).with_addresses(&addresses.collect());
        finding
            .text
            .extend(advice(diagnosis, settings, self.device_protocol).map(|it| format!(". {it}")));
        finding
    }

    fn of_key_file(&self, peer: Address) -> Option<Finding> {
        self.config.unusable_keys.get(&peer).map(|why| Finding::key_unusable(why))
    }
}

impl ClearStatus {
    /// `addresses` are in order.
    fn new(drop: &ClearDrop, addresses: &mut [AddressStatus]) -> Self {
        let mut status = Self {
            site: drop.site.clone().unwrap_or_else(|| format!("clear {}", drop.scada_addresses)),
            scada_addresses: drop.scada_addresses.to_string(),
            is_unprotected: true,
            problem: None,
            last_exchange_age_s: None,
            frames_to: 0,
            frames_from: 0,
            frames_dropped: 0,
        };
        for range in drop.scada_addresses.ranges() {
            let first = addresses.partition_point(|it| it.address < *range.start());
            let rest = addresses.iter_mut().skip(first);
            for own in rest.take_while(|it| it.address <= *range.end()) {
                own.site = Some(status.site.clone());
                let problem =
                    own.problem.clone().map(|it| it.with_addresses(&[own.address].into()));
                status.problem = status.problem.or(problem);
                status.last_exchange_age_s =
                    status.last_exchange_age_s.into_iter().chain(own.last_reply_age_s).min();
                status.frames_to += own.requests;
                status.frames_from += own.replies;
                status.frames_dropped += own.frames_dropped;
            }
        }
        status
    }
}

impl AddressStatus {
    fn new(health: &AddressHealth, findings: &Findings) -> Self {
        let settings = &findings.config.settings;
        let is_unprotected = settings.clear_addresses.contains(health.address);
        let finding = |diagnosis| match is_unprotected {
            true => Finding::at_clear_drop(diagnosis),
            false => Finding::new(diagnosis, settings.role),
        };
        let site = health.peer.and_then(|peer| findings.sites.get(&peer));
        // A device is not to blame for its site's or its line's fault.
        let of_site = site.and_then(|(_, site)| site.diagnosis).filter(|site| site.is_of_link());
        let diagnosis = health.diagnosis.map(|own| of_site.unwrap_or(own));
        let key_problem = health.peer.and_then(|peer| findings.of_key_file(peer));
        let site = site.filter(|_| settings.role == Role::Master);
        Self {
            address: health.address,
            site: site.map(|(peer, _)| site_name(peer, settings)),
            is_unprotected,
            problem: key_problem.or(diagnosis.map(finding)),
            requests: health.requests,
            replies: health.replies,
            frames_dropped: health.dropped,
            last_reply_age_s: health.quiet.map(|quiet| quiet.as_secs()),
        }
    }
}

impl From<&DropCount> for DropStatus {
    fn from(&DropCount { reason, address, count, age, .. }: &DropCount) -> Self {
        let (code, text) = (drops::code(reason).into(), drops::describe(reason));
        Self { code, text, address, count, last_age_s: age.as_secs() }
    }
}

impl AlarmStatus {
    fn new((alarm, health): (Alarm, AlarmHealth)) -> Option<Self> {
        let AlarmHealth { count, earlier, age, is_warning } = health;
        (count + earlier > 0).then(|| Self {
            code: alarm.name().into(),
            text: alarms::describe(alarm).into(),
            count,
            earlier,
            last_age_s: age.map(|age| age.as_secs()),
            is_warning,
        })
    }
}

impl SiteStatus {
    fn new(peer: &Peer, health: &SiteHealth, findings: &Findings, date_s: u64) -> Self {
        let settings = &findings.config.settings;
        let key_age = key_age(health, date_s);
        let key_is_overdue = key_age > Some(settings.max_key_age);
        let diagnosis = health.diagnosis.or(key_is_overdue.then_some(Diagnosis::KeyOverdue));
        let is_master = settings.role == Role::Master;
        Self {
            site: site_name(peer, settings),
            unit: peer.address.get(),
            suite: health.protection.suite().to_string(),
            problem: findings
                .of_key_file(peer.address)
                .or(diagnosis.map(|diagnosis| findings.of(diagnosis, Some(peer.address)))),
            has_session: health.has_session,
            last_exchange_age_s: health.quiet.map(|quiet| quiet.as_secs()),
            key_age_s: key_age.map(|age| age.as_secs()),
            key_is_overdue,
            key_rotations: health.keys.rotations,
            next_key: health.keys.next.filter(|_| is_master).map(|next| next.name().into()),
            key_fingerprint: health.keys.fingerprints.key.map(|it| it.to_string()),
            last_contact_age_s: health.since_contact.map(|age| age.as_secs()),
            frames_to: health.counts.frames_to,
            frames_from: health.counts.frames_from,
            sessions_opened: health.counts.sessions,
            messages_refused: health.counts.refused,
            bytes_saved: health.saved_octets,
            alarms: Alarm::ALL
                .into_iter()
                .zip(health.alarms)
                .filter_map(AlarmStatus::new)
                .collect(),
        }
    }
}

impl Status {
    /// The ports are the plaintext one, and then the ciphertext one.
    pub fn new(config: &Config, health: &UnitHealth, ports: [PortStatus; 2], date_s: u64) -> Self {
        let settings = &config.settings;
        let pairs = settings.peers.iter().zip(&health.sites);
        let findings = Findings {
            config,
            sites: pairs.clone().map(|pair| (pair.0.address, pair)).collect(),
            faults: health.address_faults().collect(),
            device_protocol: health.device_protocol,
        };
        let sites: Vec<_> =
            pairs.map(|(peer, site)| SiteStatus::new(peer, site, &findings, date_s)).collect();
        let mut addresses: Vec<_> =
            health.addresses.iter().map(|it| AddressStatus::new(it, &findings)).collect();
        addresses.retain(|_| settings.protocol.has_addresses());
        let clear_drops: Vec<_> =
            config.clear_drops.iter().map(|drop| ClearStatus::new(drop, &mut addresses)).collect();
        let keyless = config.unusable_keys.values().next().map(|why| Finding::key_unusable(why));
        // The line first: a plaintext port may only be waiting for its client.
        let missing = ports.iter().rev().find_map(|port| port.missing.as_deref());
        let overdue = sites.iter().any(|site| site.key_is_overdue).then_some(Diagnosis::KeyOverdue);
        let diagnosis = health.first_diagnosis().or(overdue);
        let lost = health.drops.iter().filter(|drop| drop.reason == DropReason::LostOnLine);
        let finding = diagnosis.map(|diagnosis| findings.of(diagnosis, None));
        let problem = missing.map(Finding::port_missing).or(keyless).or(finding);
        let has_owner = |found: &&Finding| {
            settings.is_multi_drop_master()
                && missing.is_none()
                && found.code != code(Diagnosis::SecondMaster)
        };
        let owners = sites.iter().map(|site| (&site.site, &site.problem));
        let mut owners = owners.chain(clear_drops.iter().map(|drop| (&drop.site, &drop.problem)));
        let problem_site = problem.as_ref().filter(has_owner).and_then(|found| {
            owners.find(|(_, own)| own.as_ref().is_some_and(|own| own.code == found.code))
        });
        let problem = problem_site.map_or(problem, |(_, own)| own.clone());
        let [plaintext_port, ciphertext_port] = ports;
        Self {
            version: env!("CARGO_PKG_VERSION").into(),
            build: None,
            role: settings.role.name().into(),
            redundancy: settings.redundancy.map(|role| RedundancyStatus {
                role: role.name().into(),
                is_active: !health.is_standing_by,
                other_poll_age_s: health.other_master_quiet.map(|quiet| quiet.as_secs()),
            }),
            unit: settings.session.address.get(),
            protocol: settings.protocol.name().into(),
            suite: settings.session.suite.to_string(),
            broadcast: settings.broadcast.name().into(),
            sites_awaiting_broadcast_key: health.sites_awaiting_group,
            reload_refusal: None,
            backup: None,
            uptime_s: health.uptime.as_secs(),
            problem_site: problem_site.map(|(name, _)| name.clone()),
            problem,
            plaintext_port,
            ciphertext_port,
            last_device_frame_age_s: health.device_quiet.map(|quiet| quiet.as_secs()),
            counters: Counters {
                frames_from_device: health.counts.frames_from_device,
                frames_to_device: health.counts.frames_to_device,
                frames_dropped: health.counts.dropped,
                messages_refused: health.counts.refused,
                device_noise_bytes: health.counts.device_noise_octets,
                line_noise_bytes: health.counts.line_noise_octets,
            },
            sites,
            clear_drops,
            addresses,
            drops: health.drops.iter().map(DropStatus::from).collect(),
            messages_lost: lost.map(|drop| drop.count).sum(),
            link_address_bytes: settings.protocol.address_len(),
            device_protocol: health.device_protocol.map(|protocol| protocol.name().into()),
        }
    }
}

impl From<FarStatus> for RemoteStatus {
    fn from(far: FarStatus) -> Self {
        let [major, minor, patch] = far.version;
        Self {
            version: format!("{major}.{minor}.{patch}"),
            uptime_s: far.uptime_s.into(),
            problem: far.diagnosis.map(|diagnosis| Finding::new(diagnosis, Role::Field)),
            last_device_frame_age_s: far.device_quiet_s.map(u64::from),
            key_rotations: far.rotations,
            has_other_master: far.has_other_master,
            counters: Counters {
                frames_from_device: far.frames_from_device.into(),
                frames_to_device: far.frames_to_device.into(),
                frames_dropped: far.dropped.into(),
                messages_refused: far.refused.into(),
                device_noise_bytes: far.device_noise_octets.into(),
                line_noise_bytes: far.line_noise_octets.into(),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    /// Of a line on which no site's device answers.
    fn status(device_diagnosis: Option<Diagnosis>) -> Status {
        let text = include_str!("../../../configs/dnp3-multi-drop-radio/master.toml");
        let config = Config::parse(Path::new("master.toml"), text).unwrap();
        let diagnosis = device_diagnosis.or(Some(Diagnosis::RtuSilent));
        let silent = |peer: &Peer| SiteHealth {
            saved_octets: 0,
            protection: config.settings.session.protection(),
            peer: peer.address,
            diagnosis,
            has_session: true,
            since_contact: None,
            quiet: None,
            counts: Default::default(),
            keys: Default::default(),
            alarms: Default::default(),
        };
        let health = UnitHealth {
            device_protocol: None,
            device_diagnosis,
            uptime: Duration::ZERO,
            is_standing_by: false,
            other_master_quiet: None,
            sites_awaiting_group: 0,
            device_quiet: None,
            counts: Default::default(),
            sites: config.settings.peers.iter().map(silent).collect(),
            addresses: vec![AddressHealth {
                address: 5,
                peer: Some(config.settings.peers[0].address),
                diagnosis,
                requests: 2,
                replies: 0,
                dropped: 0,
                quiet: None,
            }],
            drops: Vec::new(),
        };
        let port = || PortStatus { path: String::new(), missing: None };
        Status::new(&config, &health, [port(), port()], 0)
    }

    #[test]
    fn no_site_is_blamed_while_a_second_master_unit_is_on_the_line() {
        for (diagnosis, code) in
            [(None, "rtu_silent"), (Some(Diagnosis::SecondMaster), "second_master")]
        {
            let Status { problem, problem_site, sites, .. } = status(diagnosis);
            let problem = problem.unwrap();
            assert_eq!(problem.code, code);
            assert_eq!(problem.text.ends_with("(address 5)"), diagnosis.is_none());
            assert_eq!(sites[0].problem.as_ref().unwrap().code, code);
            assert_eq!(problem_site.is_some(), diagnosis.is_none());
        }
    }
}
