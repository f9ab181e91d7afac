//! The master unit whose sites are to change.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

use sspp::Address;
use sspp_appliance::config::storage::{self, SECRET_MODE};
use sspp_appliance::config::{ClearDrop, Config, Problem, installed_line, printable, quoted};
use sspp_appliance::control::status::{BackupStatus, site_name};
use sspp_appliance::engine::{Broadcast, Peer, Role};

use crate::audit::Watch;
use crate::backup::automatic;
use crate::daemon_socket::DaemonSocket;
use crate::files::live::{self, Access, Owner, SECRET_FOLDER_MODE};
use crate::files::lock::Locks;
use crate::sites::name::is_same_name;
use crate::unit::text::ConfigText;
use crate::unit_config::UnitConfig;
use crate::wording::{self, MAX_NAMES_SHOWN, Outcome, listed, peer_label};

#[derive(clap::Args)]
pub struct MasterFlags {
    #[command(flatten)]
    unit: UnitConfig,
    /// The path that ssppd was given with --control-socket, if any
    #[arg(long, value_name = "PATH")]
    control_socket: Option<PathBuf>,
}

impl MasterFlags {
    pub fn of(config: PathBuf) -> Self {
        Self { unit: UnitConfig::at(config), control_socket: None }
    }

    /// For a new key that can wait until the automatic backup works.
    pub fn require_backup(&self) -> Outcome<()> {
        let daemon = DaemonSocket::new(self.unit.clone(), self.control_socket.clone());
        let error = automatic::refresh(&self.unit.path()?, &daemon).and_then(|it| it.error);
        error.map_or(Ok(()), |error| {
            Err(printable(&format!("nothing was changed, since the backup is failing: {error}"))
                .into())
        })
    }
}

/// A boot that undid a change could make a drop clear again, or bring a revoked key back.
pub fn check_lasting(path: &Path) -> Result<(), Problem> {
    if storage::allows_volatile() { Ok(()) } else { storage::check_lasting(path) }
}

pub struct Master {
    pub text: ConfigText,
    /// Without its keys, so that one site's damaged key does not stop a change to another.
    pub config: Config,
    pub daemon: DaemonSocket,
    /// It ends before the locks do, so that it sees no other command's changes.
    watch: Watch,
    locks: Locks,
}

impl Master {
    pub fn open(
        MasterFlags { unit, control_socket }: &MasterFlags,
    ) -> Result<Self, Box<dyn Error>> {
        let (path, daemon) =
            (unit.path()?, DaemonSocket::new(unit.clone(), control_socket.clone()));
        // A wrong path is best explained by the config's reader.
        ConfigText::read(&path)?;
        let mut locks = Locks::default();
        locks.take(live::folder_of(&path))?;
        let text = ConfigText::read(&path)?;
        let config = text.parse()?;
        config.check_trust()?;
        if config.settings.role != Role::Master {
            let fix = "run the command on the master unit, which holds every site's key";
            return Err(text.error(Problem::new("this is a field unit", fix)).into());
        }
        Ok(Self { text, config, daemon, watch: Watch::new([path]), locks })
    }

    /// For a long job that changes no file here.
    pub fn unlock(&mut self) {
        self.watch = Watch::default();
        self.locks = Locks::default();
    }

    pub fn peers(&self) -> &[Peer] {
        &self.config.settings.peers
    }

    /// Its place among the peers. A number finds only a site with no name, since a SCADA address
    /// given by mistake is often another site's unit address.
    pub fn find(&self, name: &str) -> Result<Option<usize>, Problem> {
        let is_it = |peer: &Peer| match &peer.site {
            Some(site) => is_same_name(site, name),
            None => {
                peer.address.to_string() == name
                    || is_same_name(&peer_label(peer), name)
                    || is_same_name(&site_name(peer, &self.config.settings), name)
            }
        };
        let mut found = (0..self.peers().len()).filter(|&at| is_it(&self.peers()[at]));
        match (found.next(), found.next()) {
            (first, None) => Ok(first),
            _ => Err(Problem::new(
                format!("several sites are named {}", quoted(name)),
                "give each its own name in the config",
            )),
        }
    }

    /// With its place among the clear drops.
    pub fn find_clear_drop(&self, name: &str) -> Option<(usize, &ClearDrop)> {
        let mut drops = self.config.clear_drops.iter().enumerate();
        drops.find(|(_, drop)| drop.site.as_ref().is_some_and(|site| is_same_name(site, name)))
    }

    pub fn no_such_site(&self, name: &str) -> Problem {
        Problem::new(format!("no protected site is named {}", quoted(name)), self.choices())
    }

    pub fn choices(&self) -> String {
        let names = Vec::from_iter(self.peers().iter().map(peer_label));
        listed("name one of the protected sites", &names, MAX_NAMES_SHOWN)
            .unwrap_or("add one with `ssppctl site add`".into())
    }

    /// The peers whose key is in this file, by whatever path.
    pub fn users_of(&self, key_path: &Path) -> Vec<&Peer> {
        let real = |path: &Path| path.canonicalize().unwrap_or(path.into());
        let wanted = real(key_path);
        let all = self.peers().iter().zip(&self.config.keys);
        all.filter(|(_, key)| real(&key.path) == wanted).map(|(peer, _)| peer).collect()
    }

    /// Keeps `ssppd` from rewriting the key, and returns where it really is.
    pub fn lock_key(&mut self, path: &Path) -> Result<PathBuf, Problem> {
        let path = live::resolve(path)?;
        let folder = live::folder_of(&path);
        if folder.try_exists().is_ok_and(|exists| !exists) {
            let owner = self.key_owner(&path);
            live::make_folder(folder, Access { mode: SECRET_FOLDER_MODE, owner })?;
        }
        self.locks.take(folder)?;
        Ok(path)
    }

    /// `path` is from `lock_key`.
    pub fn write_key(&self, path: &Path, text: &str) -> Result<(), Problem> {
        live::write(path, text, Access { mode: SECRET_MODE, owner: self.key_owner(path) }, None)
    }

    /// Root must leave a file that the daemon can read.
    fn key_owner(&self, path: &Path) -> Option<Owner> {
        let keys = self.config.keys.iter().map(|key| key.path.as_path());
        let folders = [live::folder_of(path), live::folder_of(&self.text.path)];
        let mut likes = [path].into_iter().chain(keys).chain(folders);
        likes.find_map(|like| fs::metadata(like).ok()).as_ref().map(Owner::of)
    }

    pub fn write_config(&self, text: &ConfigText) -> Result<(), Problem> {
        let path = live::resolve(&self.text.path)?;
        let old = fs::metadata(&path).map_err(|error| live::cannot_write(&path, &error))?;
        live::write(&path, &text.saved, Access::of(&old), None)
    }

    /// Makes a running daemon take the saved change, and returns the report. `until_then` says
    /// what goes on if it does not.
    pub fn apply(
        mut self,
        peer: Option<Address>,
        mut lines: Vec<String>,
        until_then: &str,
    ) -> Outcome {
        // A rotation that waits for a lock would hold the reload up.
        self.unlock();
        if !self.daemon.is_expected() {
            lines.push(format!(
                "No ssppd is running at {}, so the change takes effect when it starts.",
                self.daemon.path()?.display()
            ));
            let copy = "If this config is a copy, the master unit itself has not changed.";
            lines.extend(installed_line(&self.text.path).is_none().then(|| copy.into()));
            let error = Config::load(&self.text.path).err();
            lines.extend(error.map(|error| format!("Fix this first: {error}")));
            return self.back_up(lines);
        }
        // A reload goes through though one site's key cannot be read.
        let reloaded = self.daemon.reload().and_then(|changes| {
            let site =
                self.daemon.status(false)?.sites.into_iter().find(|s| Address::new(s.unit) == peer);
            let problem = site.and_then(|site| site.problem).filter(|p| p.code == "key_unusable");
            problem.map_or(Ok(changes), |problem| Err(printable(&problem.text).into()))
        });
        match reloaded {
            Ok(changes) => {
                lines.push(format!("The running ssppd has applied the change: {changes}."))
            }
            Err(why) => {
                // A new folder's steps are still needed.
                crate::wording::print(wording::report(lines));
                return Err(format!(
                    "the change is saved, but ssppd has not applied it, so {}: {why}\n\
                     Fix that and run `ssppctl reload`, or restart ssppd.",
                    printable(until_then)
                )
                .into());
            }
        }
        self.back_up(lines)
    }

    /// Returns the report, with what has become of the backup.
    pub fn back_up(self, mut lines: Vec<String>) -> Outcome {
        drop((self.watch, self.locks));
        match automatic::refresh(&self.text.path, &self.daemon) {
            Some(BackupStatus { error: Some(error), .. }) => {
                wording::print(wording::report(lines));
                let cause = format!("the change is made, but the backup lacks it: {error}");
                return Err(printable(&cause).into());
            }
            Some(BackupStatus { file: Some(file), .. }) => {
                lines.push(format!("The backup {file} is up to date."));
            }
            _ => lines
                .push("Back up this unit now, because earlier backups lack this change.".into()),
        }
        Ok(wording::report(lines))
    }

    /// For a unit that has been cut off.
    pub fn cut_off_steps(&self, site: &str) -> Vec<String> {
        let settings = &self.config.settings;
        let other = settings.redundancy.map(|_| {
            format!(
                "Unless you have done so, cut the old unit of {site} off at the other master unit \
                 too. Install only the first folder that is made, and then enrol the other at the site."
            )
        });
        if settings.broadcast == Broadcast::Off || !settings.is_multi_drop_master() {
            return Vec::from_iter(other);
        }
        let note = "The broadcast key is replaced too. Each other site misses broadcasts until \
                    it has the new key. `ssppctl status` shows how many are still waiting.";
        let risk = "Until then, the old unit can forge a broadcast to that site.";
        let risk = (settings.broadcast == Broadcast::Group).then_some(risk);
        [note].into_iter().chain(risk).map(String::from).chain(other).collect()
    }
}
