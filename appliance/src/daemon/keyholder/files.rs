//! The key files of a config.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::{fs, io};

use sspp::Address;

use crate::backup::LatestBackup;
use crate::config::storage::{
    MAX_LOCK_WAIT, check_lasting, give_to_owner_of, lock_folder, replace_file,
};
use crate::config::{Config, Origin, Problem, folder_of, key_file};
use crate::keys::{KeyFault, KeyRecord, KeyStore};

#[derive(Default)]
pub(super) struct KeyFiles {
    paths: BTreeMap<Address, PathBuf>,
    /// The same with no links, and repeated where sites share one.
    real_paths: Vec<PathBuf>,
    allows_volatile: bool,
    pub backup: LatestBackup,
    /// Of the last write that failed.
    pub problem: Option<String>,
}

impl KeyFiles {
    pub fn configure(&mut self, config: &Config, allows_volatile: bool) {
        let peers = config.settings.peers.iter().map(|peer| peer.address);
        self.paths = peers.zip(config.keys.iter().map(|file| file.path.clone())).collect();
        self.real_paths = config.keys.iter().flat_map(|file| file.path.canonicalize()).collect();
        self.allows_volatile = allows_volatile;
        self.backup.configure(config);
    }

    /// Where the keys are, and where a reload is likely to name more: beside the config, or behind
    /// a link there.
    pub fn folders(&self, config_folder: &Path) -> Vec<PathBuf> {
        let entries = fs::read_dir(config_folder).into_iter().flatten().flatten();
        let links =
            entries.map(|entry| entry.path()).filter(|path| path.is_symlink() && path.is_dir());
        let parents = self.real_paths.iter().filter_map(|path| Some(path.parent()?.into()));
        // A file that is missing now may be put back.
        let named = self.paths.values().filter(|path| !path.exists());
        let named = named.map(|path| folder_of(path).into());
        let mut folders: Vec<PathBuf> =
            links.chain(parents).chain(named).chain([config_folder.into()]).collect();
        folders.sort();
        folders.dedup();
        folders
    }
}

pub(super) fn backup_folder(config: &Config) -> Option<PathBuf> {
    let backup = config.backup.as_ref()?;
    Some(backup.mount_folder().map_or(folder_of(&backup.file), Path::new).into())
}

impl KeyStore for KeyFiles {
    fn update(
        &mut self,
        peer: Address,
        change: &mut dyn FnMut(KeyRecord) -> Option<KeyRecord>,
    ) -> Result<(), KeyFault> {
        let path = self.paths.get(&peer).ok_or(KeyFault::OutOfStep)?;
        let mut refuse = |fault, problem: &dyn Display| {
            self.problem = Some(problem.to_string());
            fault
        };
        // So that a link into a writable partition is kept.
        let real_path = path.canonicalize().unwrap_or(path.clone());
        let mut sharers = self.real_paths.iter().filter(|&other| *other == real_path);
        if sharers.nth(1).is_some() {
            let cause = format!("{} is the key of several sites", path.display());
            let problem = Problem::new(cause, "give each site a copy of it, and reload");
            return Err(refuse(KeyFault::FileShared, &problem));
        }
        // Once a next key is stored, the site may be told to drop the present one. The backup takes
        // the lock too.
        let planned = key_file::read(path, &Origin::file(path)).ok().and_then(|(_, it)| change(it));
        if let Some(record) = planned.filter(|record| record.next.is_some()) {
            self.backup.add_key(path, &record).map_err(|it| refuse(KeyFault::NoBackup, &it))?;
        }
        // A missing folder cannot be locked either, and the file's absence is the cause to give.
        let lock = lock_folder(folder_of(&real_path), MAX_LOCK_WAIT);
        let (_, found) = key_file::read(path, &Origin::file(path))
            .map_err(|error| refuse(KeyFault::FileUnusable, &error))?;
        if !self.allows_volatile {
            check_lasting(path).map_err(|problem| refuse(KeyFault::FileVolatile, &problem))?;
        }
        let mut cannot_store = |error: io::Error| {
            let cause = format!("cannot write {}: {error}", real_path.display());
            let fix = "keep keys in a folder that ssppd can write to, as `ssppctl install` does";
            refuse(KeyFault::CannotStore, &Problem::new(cause, fix))
        };
        let _lock = lock.map_err(&mut cannot_store)?;
        let record = change(found).ok_or(KeyFault::FileChanged)?;
        let keep_owner = |file: &_| give_to_owner_of(&real_path, file);
        replace_file(&real_path, key_file::render(&record), keep_owner).map_err(cannot_store)
    }
}
