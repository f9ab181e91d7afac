//! The key process. It trusts nothing that the line process says, and ends at the first request
//! that an honest one would not make.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use nix::sys::signal::SigSet;
use rustix::fs::{Access, access};
use sspp::{CryptoError, KEY_LEN, management};
use zeroize::Zeroizing;

use super::config_file;
use super::files::{KeyFiles, backup_folder};
use super::wire::{self, DERIVATION_LEN, Job, KeyId, Load, MAX_JOB_BYTES, Outcome, Report};
use crate::arguments::Arguments;
use crate::config::remote::Refused;
use crate::config::{Config, MAX_SITES, Origin, Problem, SetupError, folder_of, storage};
use crate::daemon::error::DaemonError;
use crate::daemon::system::{self, SystemRandom};
use crate::daemon::{confine, ipc};
use crate::engine::{Edit, Edited, Settings, Side};
use crate::keys::{Handle, Keeper, KeyRecord, Work};

/// Two for each site, and as many again while a reload replaces them all.
const MAX_KEYS_IN_USE: usize = 4 * MAX_SITES + 64;

#[derive(Default)]
struct KeyTable {
    keys: BTreeMap<KeyId, Handle>,
    last_id: KeyId,
}

impl KeyTable {
    fn add(&mut self, key: Handle) -> KeyId {
        self.last_id += 1;
        self.keys.insert(self.last_id, key);
        self.last_id
    }
}

fn lock(table: &Mutex<KeyTable>) -> io::Result<MutexGuard<'_, KeyTable>> {
    let table = table.lock().ok().filter(|table| table.keys.len() <= MAX_KEYS_IN_USE);
    table.ok_or_else(|| io::Error::other("too many keys are in use"))
}

fn serve_derivations(
    mut requests: impl Read,
    mut answers: impl Write,
    table: &Mutex<KeyTable>,
) -> Result<(), DaemonError> {
    let refused = || io::Error::other("the line process asked for more than a handshake needs");
    let (mut request, mut derived) = ([0; DERIVATION_LEN], Zeroizing::new([0; KEY_LEN]));
    loop {
        requests.read_exact(&mut request)?;
        match wire::decode_derivation(&request).ok_or_else(refused)? {
            (id, []) => drop(lock(table)?.keys.remove(&id)),
            (id, context) if management::is_for_control_message(context) => {
                lock(table)?.keys.get(&id).ok_or_else(refused)?.derive(context, &mut derived)?;
                answers.write_all(&*derived)?;
            }
            _ => return Err(refused().into()),
        }
    }
}

struct Service<'a> {
    arguments: &'a Arguments,
    /// Those that the daemon started with, or has written since.
    settings: Settings,
    config_text: String,
    ports: [(PathBuf, Option<bool>, bool); 2],
    keeper: Keeper,
    files: KeyFiles,
    /// For each site whose key file is unusable. A new one at each reload would renew the broadcast
    /// keys of every site.
    placeholder_key: Option<KeyRecord>,
    allows_volatile: bool,
    table: Arc<Mutex<KeyTable>>,
}

fn ports(config: &Config) -> [(PathBuf, Option<bool>, bool); 2] {
    Side::BOTH
        .map(|side| config.port(side))
        .map(|port| (port.path.clone(), port.rts_inverted, port.must_be_loopback))
}

/// The file's mode lets us read it, and Landlock does not.
fn is_out_of_reach(path: &Path) -> bool {
    let is_denied = |error: io::Error| error.kind() == io::ErrorKind::PermissionDenied;
    path.is_file()
        && access(path, Access::READ_OK).is_ok()
        && fs::File::open(path).is_err_and(is_denied)
}

impl<'a> Service<'a> {
    fn new(arguments: &'a Arguments, config: &Config) -> Self {
        Self {
            arguments,
            keeper: config.settings.keeper(Box::new(SystemRandom)),
            settings: config.settings.clone(),
            config_text: String::new(),
            ports: ports(config),
            files: KeyFiles::default(),
            placeholder_key: None,
            allows_volatile: storage::allows_volatile(),
            table: Arc::default(),
        }
    }

    /// Its site keeps its addresses, and so nothing for them leaves.
    fn placeholder_key(&mut self) -> Result<KeyRecord, CryptoError> {
        Ok(self.placeholder_key.get_or_insert(KeyRecord::unknown(&mut SystemRandom)?).clone())
    }

    fn load(&mut self, (config, config_text): (Config, String)) -> Result<Load, DaemonError> {
        self.files.configure(&config, self.allows_volatile);
        self.config_text.clone_from(&config_text);
        let records = config.key_records().map(|(peer, record)| {
            let is_usable = !config.unusable_keys.contains_key(&peer);
            Ok((peer, if is_usable { record } else { self.placeholder_key()? }))
        });
        let records = records.collect::<Result<Vec<_>, CryptoError>>()?;
        let (changes, mut table) = (self.keeper.load(records)?, lock(&self.table)?);
        let keys =
            changes.into_iter().map(|(peer, change)| (peer, change.map(|key| table.add(key))));
        let unusable_keys = config.unusable_keys;
        Ok(Load { config_text, keys: keys.collect(), unusable_keys, warnings: Vec::new() })
    }

    fn read_again(&self) -> Result<(Config, String), SetupError> {
        let (config, text) = self.arguments.load_config()?;
        // Nothing is wrong with such a file, so its site must not be cut off for it.
        if let Some(file) = config.keys.iter().find(|file| is_out_of_reach(&file.path)) {
            let cause = format!(
                "{} is in a new folder, which ssppd cannot read until it restarts",
                file.path.display()
            );
            return Err(Origin::file(&config.path).error(Problem::new(cause, "restart ssppd")));
        }
        let moved = (ports(&config) != self.ports).then_some("a port");
        let Some(setting) = self.settings.needs_restart_for(&config.settings).or(moved) else {
            return Ok((config, text));
        };
        Err(Origin::file(&self.arguments.config).error(Problem::new(
            format!("{setting} has changed, and that needs a restart"),
            "change it back, or restart ssppd",
        )))
    }

    fn edit(&mut self, edit: Edit) -> Result<(Edited<String>, bool), Refused> {
        let edited =
            config_file::edit(self.arguments, &self.config_text, edit, self.allows_volatile)?;
        let is_written = edited.is_changed && !matches!(edit, Edit::Preview(_));
        if is_written {
            let config = self.arguments.parse_without_keys(&edited.config);
            self.settings = config.map_or(self.settings.clone(), |config| config.settings);
            self.config_text.clone_from(&edited.config);
            self.files.backup.refresh();
        }
        Ok((edited, is_written))
    }

    fn perform(&mut self, job: Job) -> Result<Option<Outcome>, DaemonError> {
        Ok(Some(match job {
            Job::Key(task) => {
                let outcome =
                    self.keeper.perform(task, &mut self.files, system::date().as_secs())?;
                if task.work != Work::Propose {
                    self.files.backup.refresh();
                }
                let (mut table, problem) = (lock(&self.table)?, self.files.problem.take());
                Outcome::Key(outcome.map(|key| table.add(key)), problem)
            }
            Job::Reload => Outcome::Load(match self.read_again() {
                Ok(read) => {
                    let load = self.load(read)?;
                    self.files.backup.refresh();
                    Ok(load)
                }
                Err(error) if error.cause().contains("Permission denied") => {
                    Err(format!("{error} If the file is in a new folder, restart ssppd."))
                }
                Err(error) => Err(error.to_string()),
            }),
            Job::Edit(edit) => Outcome::Edited(self.edit(edit)),
            Job::RefreshBackup => {
                self.files.backup.refresh();
                Outcome::BackupRefreshed
            }
            Job::RemoveControlSocket => {
                let path = self.arguments.control_socket();
                if fs::symlink_metadata(&path).is_ok_and(|found| found.file_type().is_socket()) {
                    fs::remove_file(path).ok();
                }
                return Ok(None);
            }
        }))
    }

    fn report(&self, outcome: Outcome) -> Report {
        (outcome, self.files.backup.status.clone())
    }

    fn serve_jobs(
        &mut self,
        mut jobs: impl BufRead,
        mut outcomes: impl Write,
    ) -> Result<(), DaemonError> {
        while let Some(outcome) = self.perform(ipc::receive(&mut jobs, MAX_JOB_BYTES)?)? {
            ipc::send(&mut outcomes, &self.report(outcome))?;
        }
        Ok(())
    }
}

fn serve(
    arguments: &Arguments,
    derivations: UnixStream,
    jobs: UnixStream,
) -> Result<(), DaemonError> {
    // Outlive the line process, which needs keys to close its sessions.
    SigSet::all().thread_block().map_err(io::Error::from)?;
    if arguments.lock_memory {
        // The line process logs why not.
        system::lock_memory().ok();
    }
    let (config, text) = match arguments.load_config() {
        Ok(read) => read,
        Err(error) => {
            let report: Report = (Outcome::Load(Err(error.to_string())), None);
            return Ok(ipc::send(&jobs, &report)?);
        }
    };
    let mut service = Service::new(arguments, &config);
    let backup_folder = backup_folder(&config);
    let load = service.load((config, text))?;
    let mut key_folders = service.files.folders(folder_of(&arguments.config));
    key_folders.extend(backup_folder);
    let warnings =
        confine::key_process(&arguments.config, &key_folders, &arguments.control_socket());
    let table = Arc::clone(&service.table);
    system::spawn("derive", move || end(serve_derivations(&derivations, &derivations, &table)))?;
    service.files.backup.refresh();
    ipc::send(&jobs, &service.report(Outcome::Load(Ok(Load { warnings, ..load }))))?;
    service.serve_jobs(BufReader::new(&jobs), &jobs)
}

/// For the fuzz targets: what the key process would write to each socket, without the process.
pub fn answer_key_requests(
    arguments: &Arguments,
    jobs: &[u8],
    derivations: &[u8],
) -> Result<(Vec<u8>, Vec<u8>), DaemonError> {
    let (config, text) = arguments.load_config()?;
    let mut service = Service { allows_volatile: true, ..Service::new(arguments, &config) };
    let (mut outcomes, mut derived) = (Vec::new(), Vec::new());
    ipc::send(&mut outcomes, &Outcome::Load(Ok(service.load((config, text))?)))?;
    // Each ends at its first bad request, or with its input.
    service.serve_jobs(jobs, &mut outcomes).ok();
    serve_derivations(derivations, &mut derived, &service.table).ok();
    Ok((outcomes, derived))
}

fn end(outcome: Result<(), DaemonError>) -> ! {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    let is_goodbye = |error: &DaemonError| matches!(error, DaemonError::System(e) if [UnexpectedEof, BrokenPipe, ConnectionReset].contains(&e.kind()));
    if let Some(error) = outcome.err().filter(|error| !is_goodbye(error)) {
        writeln!(io::stderr(), "ssppd: the key process is ending: {error}").ok();
    }
    confine::exit_at_once()
}

pub(super) fn run(arguments: &Arguments, derivations: UnixStream, jobs: UnixStream) -> ! {
    end(serve(arguments, derivations, jobs))
}

#[cfg(test)]
mod tests {
    use sspp::PresharedKey;

    use super::*;

    /// How many of the requests are answered before the service stops.
    fn answers_to(requests: &[(KeyId, Vec<u8>)]) -> usize {
        let (mut ours, theirs) = UnixStream::pair().unwrap();
        let mut table = KeyTable::default();
        table.add(Box::new(PresharedKey::new(&[7; KEY_LEN]).unwrap()));
        for (id, context) in requests {
            ours.write_all(&wire::encode_derivation(*id, context).unwrap()).unwrap();
        }
        ours.shutdown(std::net::Shutdown::Write).unwrap();
        assert!(serve_derivations(&theirs, &theirs, &table.into()).is_err());
        theirs.shutdown(std::net::Shutdown::Write).unwrap();
        let mut answers = Vec::new();
        ours.read_to_end(&mut answers).unwrap();
        answers.len() / KEY_LEN
    }

    #[test]
    fn it_derives_only_what_control_messages_need_and_only_with_a_key_that_is_in_use() {
        let with = |label: &[u8], len| [label, &vec![1; len]].concat();
        let (message, handshake) =
            ((1, with(b"SSPP1 static", 20)), (1, with(b"SSPP1 ephemeral", 4)));
        assert_eq!(answers_to(&[message.clone(), handshake]), 2);
        for bad in [
            (1, with(b"SSPP1 rotation", 4)),
            (1, with(b"SSPP1 static", 19)),
            (2, message.1.clone()),
            (1, Vec::new()),
        ] {
            assert_eq!(answers_to(&[bad, message.clone()]), 0);
        }
    }
}
