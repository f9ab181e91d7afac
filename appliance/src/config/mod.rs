//! A unit's config file and its key file. `docs/configuration.md` lists the settings.

mod document;
mod error;
pub mod key_file;
pub mod value;

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sspp::{PresharedKey, Suite};

use crate::engine::Settings;
use crate::serial::{Parity, SerialFormat};
use document::{Document, Section, read_text};
pub use error::{Origin, Problem, SetupError, printable};

const TOP_SETTINGS: &[&str] = &[
    "format",
    "role",
    "address",
    "protocol",
    "suite",
    "danger_allow_unkeyed",
    "plaintext",
    "ciphertext",
    "session",
    "peer",
];
const LIFETIME_RANGE_S: RangeInclusive<u64> = 10..=86_400;
const MAX_DELAY_RANGE_MS: RangeInclusive<u64> = 1000..=60_000;
const FRAME_PAUSE_RANGE_MS: RangeInclusive<u64> = 1..=2000;

/// A port's path, and the setting or flag that gave it.
#[derive(Debug, Clone)]
pub struct PortPath {
    pub path: PathBuf,
    pub origin: Origin,
}

#[derive(Debug)]
#[non_exhaustive]
pub struct Config {
    pub settings: Settings,
    pub plaintext_port: PortPath,
    pub ciphertext_port: PortPath,
    pub key: PresharedKey,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, SetupError> {
        let (text, _) = read_text(path).map_err(|problem| Origin::file(path).error(problem))?;
        let document = Document::parse(path, &text)?;
        let top = document.root().allow_only(TOP_SETTINGS)?;
        let plaintext =
            top.section("plaintext")?.allow_only(&["port", "baud", "framing", "frame_pause_ms"])?;
        let ciphertext =
            top.section("ciphertext")?.allow_only(&["port", "baud", "framing", "delivery"])?;
        let session = top.section("session")?.allow_only(&["lifetime_s", "max_delay_ms"])?;
        let peer = only_peer(&top)?.allow_only(&["address", "key_file"])?;

        let mut settings = Settings::new(
            top.require("role", "role = \"master\"", value::role)?,
            top.require("protocol", "protocol = \"dnp3\"", value::protocol)?,
            suite(&top)?,
            addresses(&top, &peer)?,
            serial_format(&plaintext)?,
            serial_format(&ciphertext)?,
        );
        settings.delivery =
            ciphertext.get("delivery", value::delivery)?.unwrap_or(settings.delivery);
        settings.frame_pause = milliseconds(&plaintext, "frame_pause_ms", FRAME_PAUSE_RANGE_MS)?
            .unwrap_or(settings.frame_pause);
        read_session(&session, &mut settings)?;

        let folder = path.parent().unwrap_or(Path::new(""));
        let key_path = file_path(&peer, "key_file", "key_file = \"link.key\"", folder)?;
        Ok(Self {
            settings,
            plaintext_port: port_path(&plaintext, folder)?,
            ciphertext_port: port_path(&ciphertext, folder)?,
            key: key_file::load(&key_path, &peer.origin("key_file"))?,
        })
    }
}

fn only_peer<'a>(top: &Section<'a>) -> Result<Section<'a>, SetupError> {
    let [peer] = top.sections("peer")?.try_into().map_err(|peers: Vec<_>| {
        top.origin("peer").error(Problem::new(
            format!("this release needs exactly one [[peer]], and the file has {}", peers.len()),
            "give one [[peer]] section, with the far unit's address and a key_file",
        ))
    })?;
    Ok(peer)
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

fn addresses(top: &Section, peer: &Section) -> Result<(sspp::Address, sspp::Address), SetupError> {
    let own = top.require("address", "address = 1", value::address)?;
    let far = peer.require("address", "address = 2", value::address)?;
    if own == far {
        let fix = "give the far unit's address here";
        return Err(peer.origin("address").error(Problem::new("this is our own address", fix)));
    }
    Ok((own, far))
}

fn serial_format(port: &Section) -> Result<SerialFormat, SetupError> {
    let baud = port.require("baud", "baud = 9600", value::baud)?;
    let (parity, stop_bits) = port.get("framing", value::framing)?.unwrap_or((Parity::None, 1));
    Ok(SerialFormat { baud, parity, stop_bits })
}

fn milliseconds(
    section: &Section,
    key: &str,
    range: RangeInclusive<u64>,
) -> Result<Option<Duration>, SetupError> {
    section.get(key, |text| value::number(text, range).map(Duration::from_millis))
}

fn read_session(section: &Section, settings: &mut Settings) -> Result<(), SetupError> {
    let shortest_s = settings.min_session_lifetime().as_secs() + 1;
    let framing_delay = settings.max_framing_delay();
    let session = &mut settings.session;
    session.max_delay =
        milliseconds(section, "max_delay_ms", MAX_DELAY_RANGE_MS)?.unwrap_or(session.max_delay);
    if session.max_delay <= framing_delay {
        return Err(section.origin("max_delay_ms").error(Problem::new(
            "some frames would expire before their end was seen",
            format!("use more than {}, or a shorter frame_pause_ms", framing_delay.as_millis()),
        )));
    }
    let lifetime = section.get("lifetime_s", |text| {
        let lifetime_s = value::number(text, LIFETIME_RANGE_S)?;
        if lifetime_s < shortest_s {
            let cause = "too short to rekey in time at this line speed";
            return Err(Problem::new(cause, format!("use {shortest_s} or more")));
        }
        Ok(Duration::from_secs(lifetime_s))
    })?;
    session.session_lifetime = lifetime.unwrap_or(session.session_lifetime);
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
