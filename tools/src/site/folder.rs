//! A new field unit's folder.
//!
//! It is written in full before the master unit changes, but its config takes its name only after.
//! So a full disk cuts no site off, and nobody drives to a site with a key that the master lacks.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

use sspp_appliance::config::storage::{PUBLIC_MODE, SECRET_MODE, sync_folder_of};
use sspp_appliance::config::{Problem, installed_line, key_file};
use sspp_appliance::daemon::SystemRandom;
use sspp_appliance::engine::Peer;
use sspp_appliance::keys::KeyRecord;

use super::master::Master;
use crate::files::live::{self, Access};
use crate::unit::template::FieldConfigs;
use crate::unit::text::ConfigText;
use crate::unit::{self, CONFIG_FILE_NAME, KEY_FILE_NAME, standby};
use crate::wording::shell_word;

const UNFINISHED_NAME: &str = "ssppd.toml.unfinished";

pub struct Folder {
    path: PathBuf,
}

impl Folder {
    /// One that an earlier run left unfinished may be used again.
    pub fn claim(path: &Path) -> Result<Self, Problem> {
        let has = |name| path.join(name).symlink_metadata().is_ok();
        if has(CONFIG_FILE_NAME) || (has(KEY_FILE_NAME) && !has(UNFINISHED_NAME)) {
            let cause = format!("{} already holds a unit's files", path.display());
            return Err(Problem::new(cause, "give --out a new folder"));
        }
        Ok(Self { path: path.into() })
    }

    /// Whether an earlier run left it with the key that is in this file.
    pub fn is_unfinished_with(&self, key_path: &Path) -> bool {
        unit::have_same_key(&self.path.join(KEY_FILE_NAME), key_path)
    }

    /// `master` is the master unit's config, with the site in it.
    pub fn stage(
        &self,
        master: &ConfigText,
        peer: &Peer,
        key: &KeyRecord,
    ) -> Result<(), Box<dyn Error>> {
        let (mut master, mut peer, mut key) = (master.clone(), peer.clone(), key.clone());
        let settings = master.parse()?.settings;
        // A field unit's config is always the primary's side of it.
        if settings.is_standby() {
            peer.address = standby::other_ends(&settings, &peer)?.site;
            master = standby::other_config(&master, &master.path)?;
            key = KeyRecord::unknown(&mut SystemRandom)?.with_standby(Some(key));
        }
        let config = FieldConfigs::new(&master, &master.parse()?.settings, &[])?
            .for_peer(&peer, &self.path.join(CONFIG_FILE_NAME))?;
        let write = |name, text: &str, mode| {
            live::write(&self.path.join(name), text, Access { mode, owner: None }, None)
        };
        live::make_public_folders(&self.path)?;
        write(UNFINISHED_NAME, &config.saved, PUBLIC_MODE)?;
        Ok(write(KEY_FILE_NAME, &key_file::render(&key), SECRET_MODE)?)
    }

    pub fn finish(&self) -> Result<(), Problem> {
        let config = self.path.join(CONFIG_FILE_NAME);
        let failed = |error| live::cannot_write(&config, &error);
        fs::rename(self.path.join(UNFINISHED_NAME), &config).map_err(failed)?;
        sync_folder_of(&config).map_err(|error| {
            // So that running the command again is right after any error.
            fs::rename(&config, self.path.join(UNFINISHED_NAME)).ok();
            failed(error)
        })
    }

    pub fn install_steps(&self, master: &Master) -> Vec<String> {
        let line = installed_line(&master.text.path)
            .map_or("NAME".into(), |line| shell_word(&line.to_string_lossy()));
        let enrol = "Only this master unit has a key with it. Once it is on the line, give the \
                     other one a key too, with `ssppctl standby prepare` there.";
        let steps = [
            format!("Made {} for the new unit.", self.path.display()),
            "Its speeds and line settings are copied from the master unit. Check that they \
             suit the site."
                .into(),
            "It holds a secret key. Take it to the unit by a safe route, and delete it here. \
             On the unit, run as root:"
                .into(),
            format!(
                "  ssppctl install FOLDER --line {line} --plaintext-port PATH --ciphertext-port PATH"
            ),
        ];
        steps.into_iter().chain(master.config.settings.redundancy.map(|_| enrol.into())).collect()
    }
}
