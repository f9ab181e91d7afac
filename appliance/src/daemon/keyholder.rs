//! The thread that holds the long-term keys and touches the disk: rotations and reloads.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::mpsc::{Sender, channel};

use sspp::{Address, CryptoError};

use super::inbox::{Letter, Postbox};
use super::{DaemonError, SystemRandom, system};
use crate::arguments::Arguments;
use crate::config::{Config, Origin, Problem, SetupError};
use crate::engine::{Settings, Side};
use crate::keys::store::LockedKeyFile;
use crate::keys::{Keeper, KeyChanges, KeyFault, KeyOutcome, KeyRecord, KeyStore, KeyTask};

pub(super) enum Job {
    Key(KeyTask),
    Reload,
}

pub(super) struct Reloaded {
    pub settings: Settings,
    pub keys: KeyChanges,
}

/// One for each job, in order.
pub(super) enum News {
    /// With what went wrong at the file, if anything.
    Key(KeyOutcome, Option<String>),
    Reload(Box<Result<Reloaded, SetupError>>),
    Broken(CryptoError),
}

#[derive(Default)]
struct KeyFiles {
    paths: BTreeMap<Address, PathBuf>,
    problem: Option<Problem>,
}

impl KeyStore for KeyFiles {
    fn replace(
        &mut self,
        peer: Address,
        is_expected: &mut dyn FnMut(&KeyRecord) -> bool,
        record: &KeyRecord,
    ) -> Result<(), KeyFault> {
        let path = self.paths.get(&peer).ok_or(KeyFault::OutOfStep)?;
        let mut cannot_store = |problem| {
            self.problem = Some(problem);
            KeyFault::CannotStore
        };
        let file = LockedKeyFile::lock(path).map_err(&mut cannot_store)?;
        if !is_expected(&file.read().map_err(&mut cannot_store)?) {
            return Err(KeyFault::FileChanged);
        }
        file.replace(record).map_err(cannot_store)
    }
}

struct Keyholder {
    arguments: Arguments,
    settings: Settings,
    port_paths: [PathBuf; 2],
    keeper: Keeper,
    files: KeyFiles,
}

fn port_paths(config: &Config) -> [PathBuf; 2] {
    Side::BOTH.map(|side| config.port(side).path.clone())
}

/// Returns where to send jobs, and the keys to start with.
pub(super) fn start(
    arguments: Arguments,
    config: &Config,
    postbox: Postbox,
) -> Result<(Sender<Job>, KeyChanges), DaemonError> {
    let Settings { role, ref session, .. } = config.settings;
    let mut holder = Keyholder {
        arguments,
        settings: config.settings.clone(),
        port_paths: port_paths(config),
        keeper: Keeper::new(session.address, role.in_orders(), Box::new(SystemRandom)),
        files: KeyFiles::default(),
    };
    let keys = holder.take_keys(config)?;
    let (sender, jobs) = channel();
    let work =
        move |job| postbox.post(Letter::Keys(holder.perform(job).unwrap_or_else(News::Broken)));
    let started: io::Result<()> = system::spawn("keys", move || jobs.into_iter().for_each(work));
    Ok(started.map(|()| (sender, keys))?)
}

impl Keyholder {
    fn take_keys(&mut self, config: &Config) -> Result<KeyChanges, CryptoError> {
        let peers = config.settings.peers.iter().map(|peer| peer.address);
        self.files.paths = peers.zip(config.keys.iter().map(|file| file.path.clone())).collect();
        self.keeper.load(config.key_records())
    }

    fn perform(&mut self, job: Job) -> Result<News, CryptoError> {
        Ok(match job {
            Job::Key(task) => {
                let outcome =
                    self.keeper.perform(task, &mut self.files, system::date().as_secs())?;
                News::Key(outcome, self.files.problem.take().map(|problem| problem.to_string()))
            }
            Job::Reload => News::Reload(Box::new(match self.read_config() {
                Ok(config) => {
                    Ok(Reloaded { keys: self.take_keys(&config)?, settings: config.settings })
                }
                Err(error) => Err(error),
            })),
        })
    }

    fn read_config(&self) -> Result<Config, SetupError> {
        let config = self.arguments.load_config()?;
        let moved = (port_paths(&config) != self.port_paths).then_some("a port");
        let Some(setting) = self.settings.needs_restart_for(&config.settings).or(moved) else {
            return Ok(config);
        };
        Err(Origin::file(&self.arguments.config).error(Problem::new(
            format!("{setting} has changed, which a reload cannot do"),
            "change it back, or restart ssppd",
        )))
    }
}
