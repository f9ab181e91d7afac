//! The key files of a config.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use sspp::Address;

use crate::config::{Config, Problem};
use crate::keys::store::{LockedKeyFile, check_lasting};
use crate::keys::{KeyFault, KeyRecord, KeyStore};

#[derive(Default)]
pub(super) struct KeyFiles {
    paths: BTreeMap<Address, PathBuf>,
    /// The same with no links, and repeated where sites share one.
    real_paths: Vec<PathBuf>,
    /// Of the last write that failed.
    pub problem: Option<Problem>,
}

impl KeyFiles {
    pub fn of(config: &Config) -> Self {
        let peers = config.settings.peers.iter().map(|peer| peer.address);
        Self {
            paths: peers.zip(config.keys.iter().map(|file| file.path.clone())).collect(),
            real_paths: config.keys.iter().flat_map(|file| file.path.canonicalize()).collect(),
            problem: None,
        }
    }

    /// Where the keys are, and where a reload is likely to name more: beside the config, or behind
    /// a link there.
    pub fn folders(&self, config_folder: &Path) -> Vec<PathBuf> {
        let entries = fs::read_dir(config_folder).into_iter().flatten().flatten();
        let links =
            entries.map(|entry| entry.path()).filter(|path| path.is_symlink() && path.is_dir());
        let parents = self.real_paths.iter().filter_map(|path| Some(path.parent()?.into()));
        let mut folders: Vec<PathBuf> =
            links.chain(parents).chain([config_folder.into()]).collect();
        folders.sort();
        folders.dedup();
        folders
    }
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
        let real_path = path.canonicalize().ok();
        let mut sharers = self.real_paths.iter().filter(|&other| Some(other) == real_path.as_ref());
        if sharers.nth(1).is_some() {
            let cause = format!("{} is the key of several sites", path.display());
            return Err(cannot_store(Problem::new(
                cause,
                "give each site a copy of it, and reload",
            )));
        }
        check_lasting(path).map_err(&mut cannot_store)?;
        let file = LockedKeyFile::lock(path).map_err(&mut cannot_store)?;
        if !is_expected(&file.read().map_err(&mut cannot_store)?) {
            return Err(KeyFault::FileChanged);
        }
        file.replace(record).map_err(cannot_store)
    }
}
