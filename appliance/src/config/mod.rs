//! A unit's config file and its key file. `docs/configuration.md` lists the settings.

mod broadcast;
mod document;
mod error;
pub mod key_file;
mod peers;
pub mod ports;
mod site_name;
pub mod value;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sspp::{Address, Suite};

use crate::engine::{Settings, Side};
use crate::keys::{KeyRecord, Secret};
use crate::scada::ascii::Delimiters;
pub use broadcast::{check_broadcast, shortest_safe_broadcast, signed_broadcast_time};
use document::{Document, Section};
pub use document::{MAX_FILE_BYTES, read_text};
pub use error::{Origin, Problem, SetupError, printable, quoted};
pub use peers::{ClearDrop, MAX_SITES};
pub use site_name::site_name_fault;

pub const CONFIG_FILE_NAME: &str = "ssppd.toml";
/// Holds a folder for each line that systemd runs.
pub const INSTALLED_FOLDER: &str = "/etc/sspp";
/// Holds a folder for each line's keys and adapters. It stays writable when the root is not.
pub const STORE_FOLDER: &str = "/var/lib/sspp";
const FORMAT: u8 = 1;
const TOP_SETTINGS: &[&str] = &[
    "format",
    "role",
    "address",
    "protocol",
    "suite",
    "danger_allow_unkeyed",
    "broadcast",
    "plaintext",
    "ciphertext",
    "session",
    "modbus",
    "alarms",
    "peer",
    "clear",
];
const LIFETIME_RANGE_S: RangeInclusive<u64> = 10..=86_400;
pub const MAX_DELAY_RANGE_MS: RangeInclusive<u64> = 1000..=60_000;
pub const MASTER_TIMEOUT_RANGE_MS: RangeInclusive<u64> = 10..=60_000;
const HOLD_OFF_RANGE_MS: RangeInclusive<u64> = 0..=30_000;
const QUIET_RANGE_S: RangeInclusive<u64> = 1..=7 * DAY_S;
const KEY_AGE_RANGE_DAYS: RangeInclusive<u64> = 1..=36_500;
pub const DAY_S: u64 = 86_400;

/// A port's path, and the setting or flag that gave it.
#[derive(Debug, Clone)]
pub struct PortPath {
    pub path: PathBuf,
    pub origin: Origin,
}

#[derive(Debug, Clone)]
pub struct KeyFile {
    pub path: PathBuf,
    pub record: KeyRecord,
}

#[derive(Debug)]
#[non_exhaustive]
pub struct Config {
    pub path: PathBuf,
    pub settings: Settings,
    pub plaintext_port: PortPath,
    pub ciphertext_port: PortPath,
    /// One for each of the settings' peers, in their order.
    pub keys: Vec<KeyFile>,
    pub clear_drops: Vec<ClearDrop>,
    /// What is wrong with each key file that has been done without.
    pub unusable_keys: BTreeMap<Address, String>,
}

impl Config {
    pub fn key_records(&self) -> impl Iterator<Item = (Address, KeyRecord)> {
        let peers = self.settings.peers.iter().map(|peer| peer.address);
        peers.zip(self.keys.iter().map(|file| file.record.clone()))
    }

    pub fn port(&self, side: Side) -> &PortPath {
        if side == Side::Plaintext { &self.plaintext_port } else { &self.ciphertext_port }
    }

    pub fn load(path: &Path) -> Result<Self, SetupError> {
        let (text, _) = read_text(path).map_err(|problem| Origin::file(path).error(problem))?;
        Self::parse(path, &text, |path, named_by| Ok(key_file::read(path, named_by)?.1))
    }

    /// As the daemon runs it, with the file's text. A site whose key file is unusable is in
    /// `unusable_keys`, and its record is blank. If that leaves no site, the fault is the unit's.
    pub fn load_despite_keys(path: &Path) -> Result<(Self, String), SetupError> {
        let (text, _) = read_text(path).map_err(|problem| Origin::file(path).error(problem))?;
        let errors = RefCell::new(Vec::new());
        let mut config = Self::parse(path, &text, |path, named_by| {
            let read = key_file::read(path, named_by).map(|(_, record)| record);
            let record = read.as_ref().map_or(KeyRecord::new(Secret::default(), 0), Clone::clone);
            errors.borrow_mut().push(read.err());
            Ok(record)
        })?;
        let errors = config.settings.peers.iter().zip(errors.into_inner());
        let mut errors: Vec<_> = errors.filter_map(|(peer, e)| Some((peer.address, e?))).collect();
        let has_other_sites = errors.len() < config.keys.len()
            || (errors.len() == 1 && !config.clear_drops.is_empty());
        if !errors.is_empty() && !has_other_sites {
            return Err(errors.swap_remove(0).1);
        }
        config.unusable_keys = errors.iter().map(|(peer, e)| (*peer, e.to_string())).collect();
        Ok((config, text.to_string()))
    }

    /// `text` is, or is to be, the file at `path`. `read_key` is given each key file's path, and
    /// the setting that names it.
    pub fn parse(
        path: &Path,
        text: &str,
        read_key: impl Fn(&Path, &Origin) -> Result<KeyRecord, SetupError>,
    ) -> Result<Self, SetupError> {
        let document = Document::parse(path, text, FORMAT)?;
        let top = document.root().allow_only(TOP_SETTINGS)?;
        let plaintext = top.section("plaintext")?.allow_only(ports::PLAINTEXT_SETTINGS)?;
        let ciphertext = top.section("ciphertext")?.allow_only(ports::CIPHERTEXT_SETTINGS)?;
        let session =
            top.section("session")?.allow_only(&["lifetime_s", "max_delay_ms", "tag_bytes"])?;
        let modbus = top.section("modbus")?.allow_only(&[
            "hold_off_ms",
            "master_timeout_ms",
            "ascii_starts",
            "ascii_ends",
        ])?;
        let alarms = top.section("alarms")?.allow_only(&["quiet_s", "key_age_days"])?;

        let role = top.require("role", "role = \"master\"", value::role)?;
        let protocol = top.require("protocol", "protocol = \"dnp3\"", value::protocol)?;
        let suite = suite(&top)?;
        let address = top.require("address", "address = 1", value::address)?;
        let mut settings = Settings::new(
            role,
            protocol,
            suite,
            (address, address),
            ports::format(&plaintext, Some(protocol))?,
            ports::format(&ciphertext, None)?,
        );
        settings.broadcast = top.get("broadcast", value::broadcast)?.unwrap_or(settings.broadcast);
        ports::read_plaintext(&plaintext, &mut settings)?;
        ports::read_ciphertext(&ciphertext, &mut settings)?;
        read_session(&session, &mut settings)?;
        read_modbus(&modbus, &mut settings)?;
        read_alarms(&alarms, &mut settings)?;
        let (peers, clear_drops) = peers::read(&top, &mut settings)?;
        if settings.is_multi_drop_master() {
            check_broadcast(&settings, settings.peers.len())
                .map_err(|problem| top.origin("broadcast").error(problem))?;
        }

        let folder = path.parent().unwrap_or(Path::new(""));
        let load_key = |peer: &Section| {
            let path = file_path(peer, "key_file", "key_file = \"link.key\"", folder)?;
            Ok(KeyFile { record: read_key(&path, &peer.origin("key_file"))?, path })
        };
        Ok(Self {
            path: path.to_owned(),
            clear_drops,
            unusable_keys: BTreeMap::new(),
            settings,
            plaintext_port: port_path(&plaintext, folder)?,
            ciphertext_port: port_path(&ciphertext, folder)?,
            keys: peers.iter().map(load_key).collect::<Result<_, _>>()?,
        })
    }
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The name of its folder, if a config lies in [`INSTALLED_FOLDER`].
pub fn installed_line(config: &Path) -> Option<PathBuf> {
    let given = folder_of(config);
    let mut spellings = std::path::absolute(given).into_iter().chain(given.canonicalize());
    spellings.find_map(|folder| Some(folder.strip_prefix(INSTALLED_FOLDER).ok()?.to_owned()))
}

fn suite(top: &Section) -> Result<Suite, SetupError> {
    let suite = top.get("suite", value::suite)?.unwrap_or(Suite::Ctr);
    let allowed = top.get("danger_allow_unkeyed", value::flag)?.unwrap_or(false);
    if suite == Suite::DangerUnkeyed && !allowed {
        return Err(top.origin("suite").error(Problem::new(
            "3-unkeyed has no key, so anyone on the line can forge a command",
            "use suite 3, or accept that by adding `danger_allow_unkeyed = true` at the top",
        )));
    }
    Ok(suite)
}

fn read_modbus(section: &Section, settings: &mut Settings) -> Result<(), SetupError> {
    settings.hold_off = milliseconds(section, "hold_off_ms", HOLD_OFF_RANGE_MS)?;
    settings.master_timeout = milliseconds(section, "master_timeout_ms", MASTER_TIMEOUT_RANGE_MS)?;
    let (starts, ends) =
        (section.get_verbatim("ascii_starts")?, section.get_verbatim("ascii_ends")?);
    let at_fault = if ends.is_some() { "ascii_ends" } else { "ascii_starts" };
    let (starts, ends) = (starts.unwrap_or(":".into()), ends.unwrap_or("\n".into()));
    settings.ascii = Delimiters::new(starts.as_bytes(), ends.as_bytes()).ok_or_else(|| {
        section.origin(at_fault).error(Problem::new(
            "a delimiter must be ASCII, and not a hexadecimal digit, CR or both a start and an end",
            "write the characters together, like ascii_starts = \":>\" and ascii_ends = \"\\n\"",
        ))
    })?;
    Ok(())
}

fn read_alarms(section: &Section, settings: &mut Settings) -> Result<(), SetupError> {
    let quiet_s = section.get("quiet_s", |text| value::number(text, QUIET_RANGE_S))?;
    settings.max_quiet = quiet_s.map_or(settings.max_quiet, Duration::from_secs);
    let age_days = section.get("key_age_days", |text| value::number(text, KEY_AGE_RANGE_DAYS))?;
    settings.max_key_age =
        age_days.map_or(settings.max_key_age, |days| Duration::from_secs(days * DAY_S));
    Ok(())
}

fn milliseconds(
    section: &Section,
    key: &str,
    range: RangeInclusive<u64>,
) -> Result<Option<Duration>, SetupError> {
    section.get(key, |text| value::number(text, range).map(Duration::from_millis))
}

pub fn check_max_delay(settings: &Settings) -> Result<(), Problem> {
    let framing_delay = settings.max_framing_delay();
    if settings.session.max_delay <= framing_delay {
        return Err(Problem::new(
            "some frames would expire before their end was seen",
            format!("use more than {}, or a shorter frame_pause_ms", framing_delay.as_millis()),
        ));
    }
    Ok(())
}

fn read_session(section: &Section, settings: &mut Settings) -> Result<(), SetupError> {
    let shortest_s = settings.min_session_lifetime().as_secs() + 1;
    let max_delay = milliseconds(section, "max_delay_ms", MAX_DELAY_RANGE_MS)?;
    settings.session.max_delay = max_delay.unwrap_or(settings.session.max_delay);
    check_max_delay(settings).map_err(|problem| section.origin("max_delay_ms").error(problem))?;
    let session = &mut settings.session;
    let lifetime = section.get("lifetime_s", |text| {
        let lifetime_s = value::number(text, LIFETIME_RANGE_S)?;
        if lifetime_s < shortest_s {
            let cause = "too short to rekey in time at this line speed";
            return Err(Problem::new(cause, format!("use {shortest_s} or more")));
        }
        Ok(Duration::from_secs(lifetime_s))
    })?;
    session.session_lifetime = lifetime.unwrap_or(session.session_lifetime);
    let tag_len = section.get("tag_bytes", |text| value::tag_len(text, session.suite))?;
    session.compact_tag_len = tag_len.unwrap_or(session.compact_tag_len);
    Ok(())
}

/// Relative to the config, so that a folder runs wherever it lies.
fn file_path(
    section: &Section,
    key: &str,
    example: &str,
    folder: &Path,
) -> Result<PathBuf, SetupError> {
    section.require(key, example, |text| match text {
        "" => Err(Problem::new("the path is empty", format!("write it as `{example}`"))),
        _ => Ok(folder.join(text)),
    })
}

fn port_path(port: &Section, folder: &Path) -> Result<PortPath, SetupError> {
    let path = file_path(port, "port", "port = \"/dev/ttyUSB0\"", folder)?;
    Ok(PortPath { path, origin: port.origin("port") })
}
