//! The journal's record of who has changed what.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use log::{Level, Record};
use nix::unistd::{Uid, User};
use sspp_appliance::audit::{Change, State, Subject, loggable};
use sspp_appliance::backup::prepared_keys;
use sspp_appliance::config::text::read_text;
use sspp_appliance::config::{Config, Origin, folder_of, key_file};
use sspp_appliance::engine::Redundancy;
use sspp_appliance::keys::Fingerprints;
use systemd_journal_logger::JournalLog;

use crate::wording::shell_word;

/// The login user of a process that no login has led to.
const NO_LOGIN: u32 = u32::MAX;

fn user_name(id: Uid) -> String {
    User::from_uid(id).ok().flatten().map_or(id.to_string(), |user| loggable(&user.name))
}

/// In words, and as fields. The kernel keeps the login user through `sudo` and `su`, whereas
/// anyone can set `SUDO_USER`.
fn caller() -> (String, Vec<(&'static str, String)>) {
    let (id, user) = (Uid::current(), user_name(Uid::current()));
    let login = fs::read_to_string("/proc/self/loginuid").ok().and_then(|id| id.parse().ok());
    let login = login.filter(|&id| id != NO_LOGIN).map(|id| user_name(Uid::from_raw(id)));
    let sudo = env::var_os("SUDO_USER").map(|name| loggable(&name.to_string_lossy()));
    let words = [
        Some(format!("{user} (user {id})")),
        login.as_ref().map(|name| format!("logged in as {name}")),
        sudo.as_ref().map(|name| format!("with an unverified SUDO_USER of {name:?}")),
    ];
    let command = env::args_os().map(|word| shell_word(&word.to_string_lossy()));
    let fields = [
        ("SSPP_UID", Some(id.to_string())),
        ("SSPP_USER", Some(user)),
        ("SSPP_LOGIN_USER", login),
        ("SSPP_SUDO_USER", sudo),
        ("SSPP_COMMAND", Some(loggable(&Vec::from_iter(command).join(" ")))),
    ];
    let fields = fields.into_iter().filter_map(|(name, value)| Some((name, value?)));
    (Vec::from_iter(words.into_iter().flatten()).join(", "), fields.collect())
}

fn send(journal: &JournalLog, text: &str, fields: &[(&str, String)]) -> io::Result<()> {
    let mut record = Record::builder();
    record.level(Level::Info).target("ssppctl").key_values(&fields);
    journal.journal_send(&record.args(format_args!("{text}")).build())
}

/// `unit` is the path of the unit's config, or of its control socket. What the journal does not
/// take goes to standard error, as the daemon's log does.
pub fn record(unit: &Path, changes: impl IntoIterator<Item = Change>) {
    let mut changes = changes.into_iter().peekable();
    if changes.peek().is_none() {
        return;
    }
    let path = loggable(&std::path::absolute(unit).unwrap_or(unit.into()).to_string_lossy());
    let (journal, (caller, of_caller)) = (JournalLog::new(), caller());
    for change in changes {
        let text = format!("{caller} changed {path:?}: {change}");
        let fields =
            [change.journal_fields(), of_caller.clone(), vec![("SSPP_PATH", path.clone())]];
        if !journal.as_ref().is_ok_and(|journal| send(journal, &text, &fields.concat()).is_ok()) {
            io::stderr().write_all(format!("audit: {text}\n").as_bytes()).ok();
        }
    }
}

/// A unit whose config is missing or damaged counts as none.
fn read_unit(path: &Path) -> Option<State> {
    let (text, _) = read_text(path).ok()?;
    let config = Config::parse(path, &text).ok()?;
    let mut state = State::new(&config, &text);
    let read = |path: &Path| key_file::read_in_any_mode(path, &Origin::file(path)).ok();
    for (peer, file) in config.settings.peers.iter().zip(&config.keys) {
        let Some((own, standby)) = read(&file.path).map(|it| it.record.split()) else { continue };
        let standby = config.settings.standby_ends().map(|ends| ends.master).zip(standby);
        for (peer, key) in [(peer.address, own)].into_iter().chain(standby) {
            state.set_keys(Subject::Peer(peer), Redundancy::Standby.name(), Fingerprints::of(&key));
        }
    }
    for name in prepared_keys(folder_of(path)) {
        let Some(key) = read(&folder_of(path).join(&name)) else { continue };
        let site = name.file_stem().unwrap_or_default().to_string_lossy();
        state.set_keys(Subject::Prepared(site.to_string()), &site, Fingerprints::of(&key.record));
    }
    Some(state)
}

/// When it is dropped, it records what has become of these units' files. So a command that fails
/// half way leaves a true record too.
#[derive(Default)]
pub struct Watch(Vec<(PathBuf, State)>);

impl Watch {
    /// The configs need not exist.
    pub fn new(configs: impl IntoIterator<Item = PathBuf>) -> Self {
        let units = BTreeSet::from_iter(configs).into_iter().map(|path| {
            let state = read_unit(&path).unwrap_or_default();
            (path, state)
        });
        Self(units.collect())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        for (path, earlier) in &self.0 {
            record(path, read_unit(path).unwrap_or_default().changes_since(earlier));
        }
    }
}
