//! The line process's end of the two sockets.

use std::io::{self, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use log::warn;
use rustix::process::{Pid, WaitOptions, waitpid};
use sspp::{CryptoError, KEY_LEN, LongTermKey};

use super::wire::{self, Job, KeyId, Load, Outcome, Report};
use crate::arguments::Arguments;
use crate::audit::Change;
use crate::config::remote::Refused;
use crate::config::{Config, SetupError};
use crate::control::status::BackupStatus;
use crate::daemon::change_log::ChangeLog;
use crate::daemon::error::DaemonError;
use crate::daemon::{ipc, system};
use crate::engine::{Edited, Objection};
use crate::keys::{Handle, KeyChanges, KeyOutcome};

/// The loop waits this long for a derivation, and then ends.
const DERIVATION_TIMEOUT: Duration = Duration::from_secs(10);

struct RemoteKey {
    socket: Arc<UnixStream>,
    id: KeyId,
}

impl RemoteKey {
    fn ask(&self, context: &[u8]) -> io::Result<()> {
        let request =
            wire::encode_derivation(self.id, context).ok_or(io::ErrorKind::InvalidInput)?;
        (&*self.socket).write_all(&request)
    }
}

impl LongTermKey for RemoteKey {
    fn derive(&self, context: &[u8], output: &mut [u8; KEY_LEN]) -> Result<(), CryptoError> {
        let answer = self.ask(context).and_then(|()| (&*self.socket).read_exact(output));
        answer
            .map_err(|error| CryptoError::new(format!("the key process does not answer: {error}")))
    }
}

impl Drop for RemoteKey {
    fn drop(&mut self) {
        self.ask(&[]).ok();
    }
}

pub struct Loaded {
    /// Its key records are blank.
    pub config: Config,
    pub config_text: String,
    pub keys: KeyChanges,
    /// Since the last load.
    pub changes: Vec<Change>,
}

/// One for each job, in order, and before each a `Backup`.
pub enum Response {
    Backup(Option<BackupStatus>),
    BackupRefreshed,
    /// With what went wrong at the file, if anything.
    Key(KeyOutcome, Option<String>),
    Load(Box<Result<Loaded, SetupError>>),
    Edited(Box<Result<Edited, Refused>>),
    Gone,
}

struct Reader {
    outcomes: BufReader<UnixStream>,
    derivations: Arc<UnixStream>,
    /// Here, because the event loop has no time to compare configs.
    change_log: ChangeLog,
}

impl Reader {
    fn next(&mut self, arguments: &Arguments) -> (Response, Option<BackupStatus>) {
        let handle =
            |id| Box::new(RemoteKey { socket: Arc::clone(&self.derivations), id }) as Handle;
        let Ok((outcome, backup)) = ipc::receive::<Report>(&mut self.outcomes, u64::MAX) else {
            return (Response::Gone, None);
        };
        let response = match outcome {
            Outcome::Edited(outcome) => Response::Edited(Box::new(outcome.and_then(
                |(Edited { config: text, is_changed }, is_written)| {
                    let config = arguments.parse_without_keys(&text);
                    let config =
                        config.map_err(|it| (Objection::Invalid.into(), Some(it.to_string())))?;
                    if is_written {
                        self.change_log.on_written(&config, &text);
                    }
                    Ok(Edited { config: config.settings, is_changed })
                },
            ))),
            Outcome::BackupRefreshed => Response::BackupRefreshed,
            Outcome::Key(outcome, problem) => {
                let outcome = outcome.map(handle);
                self.change_log.on_key_outcome(&outcome);
                Response::Key(outcome, problem)
            }
            Outcome::Load(Err(error)) => Response::Load(Box::new(Err(SetupError::relayed(error)))),
            Outcome::Load(Ok(Load { config_text, keys, unusable_keys, warnings })) => {
                warnings.iter().for_each(|warning| warn!("{warning}"));
                let keys =
                    keys.into_iter().map(|(peer, change)| (peer, change.map(handle))).collect();
                let config = arguments.parse_without_keys(&config_text);
                Response::Load(Box::new(config.map(|config| Loaded {
                    changes: self.change_log.on_load(&config, &config_text, &keys),
                    config: Config { unusable_keys, ..config },
                    config_text,
                    keys,
                })))
            }
        };
        (response, backup)
    }
}

pub struct Keyholder {
    process: Pid,
    jobs: UnixStream,
    reader: Option<Reader>,
}

impl Keyholder {
    pub(super) fn new(process: Pid, derivations: UnixStream, jobs: UnixStream) -> io::Result<Self> {
        derivations.set_read_timeout(Some(DERIVATION_TIMEOUT))?;
        derivations.set_write_timeout(Some(DERIVATION_TIMEOUT))?;
        let reader = Reader {
            outcomes: BufReader::new(jobs.try_clone()?),
            derivations: derivations.into(),
            change_log: ChangeLog::default(),
        };
        Ok(Self { process, jobs, reader: Some(reader) })
    }

    /// Waits for the config and keys to start with.
    pub fn first_load(
        &mut self,
        arguments: &Arguments,
    ) -> Result<(Loaded, Option<BackupStatus>), DaemonError> {
        match self.reader.as_mut().map(|reader| reader.next(arguments)) {
            Some((Response::Load(loaded), backup)) => Ok(((*loaded)?, backup)),
            _ => Err(DaemonError::KeyProcessGone),
        }
    }

    /// From now on its responses go to `post`. Returns where to send jobs.
    pub fn follow(
        &mut self,
        arguments: Arguments,
        post: impl Fn(Response) + Send + 'static,
    ) -> io::Result<Sender<Job>> {
        let mut reader = self.reader.take().ok_or(io::ErrorKind::NotConnected)?;
        system::spawn("key responses", move || {
            let mut is_there = true;
            while is_there {
                let (response, backup) = reader.next(&arguments);
                is_there = !matches!(response, Response::Gone);
                post(Response::Backup(backup));
                post(response);
            }
        })?;
        let (socket, (sender, jobs)) = (self.jobs.try_clone()?, channel::<Job>());
        system::spawn("key jobs", move || {
            drop(jobs.iter().try_for_each(|job| ipc::send(&socket, &job)))
        })?;
        Ok(sender)
    }

    /// Waits until it is done, and so until the key process has finished any write and ended.
    pub fn remove_control_socket(self) {
        if ipc::send(&self.jobs, &Job::RemoveControlSocket).is_ok() {
            waitpid(Some(self.process), WaitOptions::empty()).ok();
        }
    }
}
