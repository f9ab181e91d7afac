//! Puts keys where `ssppd` can rewrite them, and links to them from beside the config.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;
use sspp_appliance::config::Problem;
use sspp_appliance::config::key_file::Stored;
use sspp_appliance::config::storage::{SECRET_MODE, staged_path, sync_folder_of};

use super::root::Places;
use super::source::Keys;
use crate::files::live::{self, Access, Owner, SECRET_FOLDER_MODE};
use crate::files::lock::Locks;
use crate::unit;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KeyChange {
    Added,
    Same,
    /// The installed key differs, and stays.
    Kept,
    Replaced,
}

pub struct Step {
    pub name: PathBuf,
    pub change: KeyChange,
    /// Nothing if the store already has it, with the right owner and mode.
    to_write: Option<Stored>,
    /// A rotated key that is being replaced. There may be no other copy at this end.
    to_keep: Option<Stored>,
}

pub struct Store<'a> {
    places: &'a Places,
    owner: Owner,
    /// The key folders, by their paths within the store. Each comes after the one that holds it.
    folders: BTreeSet<PathBuf>,
}

impl<'a> Store<'a> {
    /// `spare` is a folder for keys that are added later.
    pub fn new(places: &'a Places, owner: Owner, keys: &Keys, spare: Option<&Path>) -> Self {
        let above = keys.keys().flat_map(|name| name.ancestors().skip(1)).chain(spare);
        let folders = above.filter(|name| !name.as_os_str().is_empty()).map(Path::to_owned);
        Self { places, owner, folders: folders.collect() }
    }

    /// Makes the folders, and stops a running `ssppd` from storing a key in them or in those that
    /// it has used so far.
    pub fn prepare(&self, locks: &mut Locks) -> Result<(), Problem> {
        let Places { store, config_folder, .. } = self.places;
        let access = Access { mode: SECRET_FOLDER_MODE, owner: Some(self.owner) };
        live::make_public_folders(live::folder_of(store))?;
        live::make_folder(store, access)?;
        locks.take(store)?;
        for name in &self.folders {
            live::make_folder(&store.join(name), access)?;
            locks.take(&store.join(name))?;
            if is_real_folder(&config_folder.join(name)) {
                locks.take(&config_folder.join(name))?;
            }
        }
        Ok(())
    }

    pub fn plan(&self, name: PathBuf, offered: Stored, replace: bool) -> Result<Step, Problem> {
        let stored = self.places.store.join(&name);
        // The key that `ssppd` reads today counts, even if the store has another.
        let in_use = self.places.root.locate(&self.places.installed_as.join(&name))?;
        let Some(path) = [&in_use, &stored].into_iter().find(|path| path.exists()) else {
            return Ok(Step {
                name,
                change: KeyChange::Added,
                to_write: Some(offered),
                to_keep: None,
            });
        };
        let mut to_keep = None;
        let (change, key) = match unit::read_key(path) {
            Ok(found) if found.record.has_same_keys(&offered.record) => (KeyChange::Same, found),
            Ok(found) if replace && found.record.rotations > 0 => {
                to_keep = Some(found);
                (KeyChange::Replaced, offered)
            }
            _ if replace => (KeyChange::Replaced, offered),
            Ok(found) => (KeyChange::Kept, found),
            Err(error) => {
                return Err(unit::cannot_keep(
                    "restore it, or delete it to use the key in the folder",
                )(error));
            }
        };
        let is_in_order = matches!(change, KeyChange::Same | KeyChange::Kept)
            && *path == stored
            && (key.metadata.uid(), key.metadata.mode() & 0o777) == (self.owner.user, SECRET_MODE);
        Ok(Step { name, change, to_write: (!is_in_order).then_some(key), to_keep })
    }

    /// Returns the folders of an earlier layout that still hold files, which no config names.
    pub fn carry_out(&self, steps: &[Step]) -> Result<Vec<PathBuf>, Problem> {
        let access = Access { mode: SECRET_MODE, owner: Some(self.owner) };
        for Step { name, to_write, to_keep, .. } in steps {
            if let Some(Stored { text, .. }) = to_keep {
                let mut copy = self.places.store.join(name).into_os_string();
                copy.push(".previous");
                live::write(copy.as_ref(), text, access, None)?;
            }
            if let Some(Stored { text, metadata, .. }) = to_write {
                live::write(&self.places.store.join(name), text, access, metadata.modified().ok())?;
            }
        }
        let names = || steps.iter().map(|step| &step.name).chain(&self.folders);
        let mut leftovers = Vec::new();
        for top in BTreeSet::from_iter(names().filter(|name| name.iter().count() == 1)) {
            let path = self.places.config_folder.join(top);
            if !is_real_folder(&path) {
                self.link(top)?;
            } else if !self.swap_folder(top).map_err(|error| live::cannot_write(&path, &error))? {
                let mut within = steps.iter().filter(|step| step.name.starts_with(top));
                within.try_for_each(|step| self.link(&step.name))?;
            }
            let old = old_path(&path);
            if is_real_folder(&old) {
                // Deepest first, so that each folder is empty when its turn comes.
                let moved = BTreeSet::from_iter(names().flat_map(|name| name.strip_prefix(top)));
                for path in moved.into_iter().rev().map(|name| old.join(name)) {
                    fs::remove_file(&path).or_else(|_| fs::remove_dir(&path)).ok();
                }
                leftovers.extend(old.exists().then_some(old));
            }
        }
        Ok(leftovers)
    }

    fn target(&self, name: &Path) -> PathBuf {
        let link = self.places.config_folder.join(name);
        self.places.root.link_target(live::folder_of(&link), &self.places.stored_as.join(name))
    }

    /// In one step, so that a key that was there is never missing.
    fn link(&self, name: &Path) -> Result<(), Problem> {
        let (path, target) = (self.places.config_folder.join(name), self.target(name));
        if fs::read_link(&path).is_ok_and(|found| found == target) {
            return Ok(());
        }
        live::make_public_folders(live::folder_of(&path))?;
        let staged = staged_path(&path);
        fs::remove_file(&staged).ok();
        symlink(target, &staged)
            .and_then(|()| fs::rename(&staged, &path))
            .and_then(|()| sync_folder_of(&path))
            .map_err(|error| live::cannot_write(&path, &error))
    }

    /// Likewise for a folder. False if the file system cannot swap it, as an overlay cannot.
    fn swap_folder(&self, name: &Path) -> io::Result<bool> {
        let path = self.places.config_folder.join(name);
        let old = old_path(&path);
        fs::remove_file(&old).ok();
        match symlink(self.target(name), &old) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(false),
            outcome => outcome?,
        }
        match renameat_with(CWD, &old, CWD, &path, RenameFlags::EXCHANGE) {
            Ok(()) => sync_folder_of(&path).map(|()| true),
            Err(Errno::INVAL | Errno::NOSYS | Errno::XDEV) => fs::remove_file(&old).map(|()| false),
            Err(error) => Err(error.into()),
        }
    }
}

fn old_path(folder: &Path) -> PathBuf {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    folder.with_file_name(format!(".{name}.old"))
}

fn is_real_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}
