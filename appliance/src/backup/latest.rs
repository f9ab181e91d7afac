//! Whether a master unit's latest backup is current. With a `[backup]` section, it is made so.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use super::file;
use super::receipt::Receipt;
use super::snapshot::Snapshot;
use crate::config::storage::{allows_volatile, volatility};
use crate::config::{BackupConfig, Config, Origin, Problem, SetupError, folder_of};
use crate::control::status::{BackupState, BackupStatus};
use crate::engine::Role;
use crate::keys::KeyRecord;

/// How long a start or a reload waits for the backup's disk.
const PATIENCE: Duration = Duration::from_secs(5);
/// A rotation waits longer, though not as long as the engine waits for it.
const ROTATION_PATIENCE: Duration = Duration::from_secs(15);

/// With where the file that was there has gone, if that was not ours.
type Written = (Receipt, Option<PathBuf>);

#[derive(Default)]
pub struct LatestBackup {
    config_path: PathBuf,
    automatic: Option<BackupConfig>,
    /// None at a field unit.
    receipt_path: Option<PathBuf>,
    receipt: Option<Receipt>,
    kept_as: Option<PathBuf>,
    /// From a thread, since a share can hang for good.
    unfinished: Option<Receiver<Result<Written, SetupError>>>,
    /// As of the last `refresh`.
    pub status: Option<BackupStatus>,
}

impl LatestBackup {
    pub fn configure(&mut self, config: &Config) {
        (self.config_path, self.automatic) = (config.path.clone(), config.backup.clone());
        self.receipt_path = (config.settings.role == Role::Master).then(|| Receipt::path(config));
    }

    pub fn refresh(&mut self) {
        let Some(receipt_path) = &self.receipt_path else { return };
        let (state, error) = if self.automatic.is_some() {
            match Snapshot::take(&self.config_path).and_then(|it| self.update(it, PATIENCE)) {
                Ok(()) => (BackupState::Current, None),
                Err(error) => (BackupState::Failing, Some(error.to_string())),
            }
        } else {
            self.receipt = Receipt::read(receipt_path);
            let digest = || Some(Snapshot::take(&self.config_path).ok()?.digest(""));
            match self.receipt.as_ref().map(|it| it.snapshot_digest.clone()) {
                None => (BackupState::None, None),
                backed_up if backed_up == digest() => (BackupState::Current, None),
                _ => (BackupState::Stale, None),
            }
        };
        let made_at_s = self.receipt.as_ref().map(|receipt| receipt.made_at_s);
        let file = self.automatic.as_ref().map(|it| it.file.display().to_string());
        let kept_as = self.kept_as.as_ref().map(|it| it.display().to_string());
        self.status = Some(BackupStatus { state, made_at_s, file, kept_as, error });
    }

    /// Has the automatic backup hold `record` before the key file at `path` does.
    pub fn add_key(&mut self, path: &Path, record: &KeyRecord) -> Result<(), SetupError> {
        if self.automatic.is_none() {
            return Ok(());
        }
        self.update(Snapshot::take(&self.config_path)?.with_key(path, record)?, ROTATION_PATIENCE)
    }

    fn update(&mut self, snapshot: Snapshot, patience: Duration) -> Result<(), SetupError> {
        let (Some(backup), Some(receipt_path)) =
            (self.automatic.clone(), self.receipt_path.clone())
        else {
            return Ok(());
        };
        let path = backup.file.clone();
        let has_hung = || {
            let cause = format!("{} is on a disk that does not answer", path.display());
            Origin::file(&path).error(Problem::new(cause, "check the disk or the share"))
        };
        // An earlier write must not finish after this one. Its failure no longer matters.
        if self.unfinished.is_some() {
            self.wait(Duration::ZERO).ok_or_else(has_hung)?.ok();
        }
        self.receipt = self.receipt.take().or_else(|| Receipt::read(&receipt_path));
        let (last, (sender, outcome)) = (self.receipt.clone(), channel());
        let work = move || drop(sender.send(write(&snapshot, &backup, last, &receipt_path)));
        let thread = std::thread::Builder::new().name("backup".into());
        thread.spawn(work).map_err(|error| cannot_write(&path, &error))?;
        self.unfinished = Some(outcome);
        self.wait(patience).ok_or_else(has_hung)?
    }

    /// None if the write has not ended.
    fn wait(&mut self, patience: Duration) -> Option<Result<(), SetupError>> {
        let outcome = self.unfinished.as_ref()?.recv_timeout(patience);
        self.unfinished.take_if(|_| !matches!(outcome, Err(RecvTimeoutError::Timeout)));
        Some(outcome.ok()?.map(|(receipt, kept_as)| {
            (self.receipt, self.kept_as) = (Some(receipt), kept_as.or(self.kept_as.take()))
        }))
    }
}

/// Nothing is written if the last backup is current, and is still there.
fn write(
    snapshot: &Snapshot,
    BackupConfig { recipients, file: path }: &BackupConfig,
    last: Option<Receipt>,
    receipt_path: &Path,
) -> Result<Written, SetupError> {
    if let Some(kind) = volatility(folder_of(path)).filter(|_| !allows_volatile()) {
        let cause = format!("{} is {kind}, so a reboot can lose it", path.display());
        return Err(Origin::file(path).error(Problem::new(cause, "mount a disk or a share there")));
    }
    let names = String::from_iter(recipients.iter().map(ToString::to_string));
    let found = file::read(path).map_err(|error| cannot_write(path, &error))?;
    let is_current = |last: &&Receipt| {
        last.snapshot_digest == snapshot.digest(&names)
            && found.is_some_and(|found| file::digest(&found) == last.file_digest)
    };
    if let Some(current) = last.as_ref().filter(is_current) {
        return Ok((current.clone(), None));
    }
    let octets = snapshot.encrypt(recipients.iter().map(|recipient| recipient as _))?;
    let own_digest = last.as_ref().map(|last| last.file_digest.as_str());
    let kept_as = file::store(path, &octets, own_digest, Some(folder_of(receipt_path)))
        .map_err(|error| cannot_write(path, &error))?;
    let receipt = Receipt::new(snapshot, &names, &octets);
    // Without it, the next start only writes the backup again.
    receipt.write(receipt_path).ok();
    Ok((receipt, kept_as))
}

fn cannot_write(path: &Path, error: &io::Error) -> SetupError {
    let fix = match error.kind() {
        ErrorKind::AlreadyExists => "move that file away, or name another under [backup]",
        ErrorKind::NotFound => "mount its disk, or make its folder",
        ErrorKind::PermissionDenied => {
            "mount its disk, and let ssppd's user write in its folder. If the folder is new to \
             ssppd, restart it"
        }
        ErrorKind::ReadOnlyFilesystem => {
            "mount its disk for writing, under /mnt or /media. If [backup] is new, run `ssppctl \
             install` on the config's own folder, which lets the service write there"
        }
        _ => "check its disk and the free space",
    };
    let cause = format!("{} cannot be written: {error}", path.display());
    Origin::file(path).error(Problem::new(cause, fix))
}
