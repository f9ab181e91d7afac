//! A unit's config file and its key file. `docs/configuration.md` lists the settings.

mod backup;
mod broadcast;
mod document;
pub mod edit;
mod error;
pub mod key_file;
mod paths;
mod peers;
pub mod remote;
pub mod saved;
pub mod schema;
mod settings;
mod site_name;
pub mod storage;
mod tcp;
pub mod text;
mod trust;
pub mod value;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use sspp::Address;

pub use crate::engine::DAY_S;
use crate::engine::{Role, Settings, Side};
use crate::keys::{KeyRecord, Secret};
pub use backup::{BackupConfig, parse_recipients};
pub use broadcast::{check_broadcast, shortest_safe_broadcast, signed_broadcast_time};
use document::Document;
pub use error::{Origin, Problem, SetupError, printable, quoted, without_keys};
pub use paths::{
    CONFIG_FILE_NAME, INSTALLED_FOLDER, KEYS_FOLDER, PREPARED_EXTENSION, STORE_FOLDER, folder_of,
    installed_line,
};
pub use peers::{ClearDrop, MAX_SITES};
pub use settings::check_topology;
pub use site_name::site_name_fault;
pub use tcp::TcpPort;

/// The settings of a port that the engine does not see.
#[derive(Debug, Clone)]
pub struct PortConfig {
    /// Or the URL of a TCP port.
    pub path: PathBuf,
    pub tcp: Option<TcpPort>,
    /// If it is a TCP port.
    pub must_be_loopback: bool,
    /// The setting or flag that gave the path.
    pub origin: Origin,
    /// If it is not set, the driver's RS-485 mode keeps the polarity that the board gave it.
    pub rts_inverted: Option<bool>,
}

#[derive(Debug, Clone)]
pub struct KeyFile {
    pub path: PathBuf,
    /// The setting that names it.
    pub origin: Origin,
    pub record: KeyRecord,
}

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Config {
    pub path: PathBuf,
    pub settings: Settings,
    pub plaintext_port: PortConfig,
    pub ciphertext_port: PortConfig,
    /// One for each of the settings' peers, in their order.
    pub keys: Vec<KeyFile>,
    pub clear_drops: Vec<ClearDrop>,
    pub backup: Option<BackupConfig>,
    /// What is wrong with each key file that could not be used.
    pub unusable_keys: BTreeMap<Address, String>,
}

type KeyErrors = Vec<(Address, SetupError)>;

impl Config {
    pub fn key_records(&self) -> impl Iterator<Item = (Address, KeyRecord)> {
        let peers = self.settings.peers.iter().map(|peer| peer.address);
        peers.zip(self.keys.iter().map(|file| file.record.clone()))
    }

    pub fn port(&self, side: Side) -> &PortConfig {
        if side == Side::Plaintext { &self.plaintext_port } else { &self.ciphertext_port }
    }

    /// Whether the unit stands still without this port. A SCADA master's connection comes and goes.
    pub fn needs(&self, side: Side) -> bool {
        // A field unit must be able to tell its master unit of the loss.
        let is_optional = self.plaintext_port.tcp.is_some() || self.settings.role == Role::Field;
        side == Side::Ciphertext || !is_optional
    }

    /// Makes a port what `given` names: a URL, or a path from `folder`.
    pub fn set_port(&mut self, side: Side, given: &Path, folder: &Path) -> Result<(), SetupError> {
        let (port, wiring) = match side {
            Side::Plaintext => (&mut self.plaintext_port, &mut self.settings.plaintext_wiring),
            Side::Ciphertext => (&mut self.ciphertext_port, &mut self.settings.ciphertext_wiring),
        };
        let refuse = |problem| port.origin.error(problem);
        port.tcp = TcpPort::parse(&given.to_string_lossy()).map_err(refuse)?;
        port.path = port.tcp.as_ref().map_or(folder.join(given), |tcp| tcp.to_string().into());
        wiring.is_network = port.tcp.is_some();
        let Some(tcp) = &port.tcp else { return Ok(()) };
        let restricted = tcp.address().filter(|_| port.must_be_loopback);
        restricted.map_or(Ok(()), |address| tcp.require_loopback(address)).map_err(refuse)?;
        tcp::check_settings(&self.settings, side).map_err(refuse)
    }

    pub fn load(path: &Path) -> Result<Self, SetupError> {
        let (config, _, errors) = Self::read(path)?;
        errors.into_iter().next().map_or(Ok(config), |(_, error)| Err(error))
    }

    /// As the daemon runs it, with the file's text. A site whose key file is unusable is in
    /// `unusable_keys`, and its record is blank. It is an error if that leaves no site.
    pub fn load_despite_keys(path: &Path) -> Result<(Self, String), SetupError> {
        let (mut config, text, mut errors) = Self::read(path)?;
        let has_other_sites = errors.len() < config.keys.len() || !config.clear_drops.is_empty();
        if !errors.is_empty() && !has_other_sites {
            return Err(errors.swap_remove(0).1);
        }
        config.unusable_keys = errors.iter().map(|(peer, e)| (*peer, e.to_string())).collect();
        Ok((config, text))
    }

    fn read(path: &Path) -> Result<(Self, String, KeyErrors), SetupError> {
        let (text, _) = text::read_text(path).map_err(|it| Origin::file(path).error(it))?;
        let (mut config, mut errors) = (Self::parse(path, &text)?, Vec::new());
        for (peer, file) in config.settings.peers.iter().zip(&mut config.keys) {
            match key_file::read(&file.path, &file.origin) {
                Ok((_, record)) => file.record = record,
                Err(error) => errors.push((peer.address, error)),
            }
        }
        Ok((config, text.to_string(), errors))
    }

    /// `text` is, or is to be, the file at `path`. No key file is read, so each record is blank.
    pub fn parse(path: &Path, text: &str) -> Result<Self, SetupError> {
        let text = text::plain_toml(text);
        let document = Document::parse(path, &text, &["1"])?;
        let file: schema::File = document.read()?;
        let refuse = |keys: &str, problem| document.origin(keys).error(problem);
        let mut settings = settings::read(&file).map_err(|(keys, it)| refuse(&keys, it))?;
        let clear_drops = peers::read(&file, &document, &mut settings)?;
        if settings.is_multi_drop_master() {
            check_broadcast(&settings, file.peer.len()).map_err(|it| refuse("broadcast", it))?;
        }

        // Paths are relative to the config, so that a folder runs wherever it lies.
        let folder = path.parent().unwrap_or(Path::new(""));
        let port = |keys, rts_inverted, must_be_loopback| PortConfig {
            path: PathBuf::new(),
            tcp: None,
            must_be_loopback,
            origin: document.origin(keys),
            rts_inverted,
        };
        let (device, line) = (&file.plaintext, &file.ciphertext);
        let keys = file.peer.iter().enumerate().map(|(at, peer)| KeyFile {
            path: folder.join(&peer.key_file.0),
            origin: document.origin(&format!("peer.{at}.key_file")),
            record: KeyRecord::new(Secret::default(), 0),
        });
        let stays_local = device.danger_allow_remote.0 != Some(true);
        let mut config = Self {
            path: path.to_owned(),
            clear_drops,
            backup: backup::read(&file, &document, folder)?,
            unusable_keys: BTreeMap::new(),
            settings,
            plaintext_port: port("plaintext.port", device.rts_inverted.0, stays_local),
            ciphertext_port: port("ciphertext.port", line.rts_inverted.0, false),
            keys: keys.collect(),
        };
        config.set_port(Side::Plaintext, &device.port.0, folder)?;
        config.set_port(Side::Ciphertext, &line.port.0, folder)?;
        Ok(config)
    }
}
