//! Writes a set of files so that either all of them change or none does.

pub mod live;
pub mod lock;

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::SystemTime;

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;
use sspp_appliance::config::storage::{PUBLIC_MODE, SECRET_MODE};
use sspp_appliance::config::{Problem, key_file};
use sspp_appliance::keys::KeyRecord;
use tempfile::{NamedTempFile, TempPath};
use zeroize::Zeroizing;

/// Syncs that wait together share a commit of the file system's journal.
const SYNC_THREADS: usize = 32;

pub struct NewFile {
    pub path: PathBuf,
    pub text: Zeroizing<String>,
    pub mode: u32,
    pub modified: Option<SystemTime>,
}

impl NewFile {
    pub fn key(path: PathBuf, record: &KeyRecord) -> Self {
        Self { path, text: key_file::render(record), mode: SECRET_MODE, modified: None }
    }

    pub fn public(path: PathBuf, text: String) -> Self {
        Self { path, text: text.into(), mode: PUBLIC_MODE, modified: None }
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new("."))
    }
}

pub fn refuse_existing(files: &[NewFile], fix: &str) -> Result<(), Problem> {
    files.iter().find(|file| file.path.symlink_metadata().is_ok()).map_or(Ok(()), |file| {
        Err(Problem::new(format!("{} exists, so nothing was written", file.path.display()), fix))
    })
}

/// Every file is on the disk in full before any takes its name, which they do in order.
pub fn write_all(files: &[NewFile], replace: bool) -> Result<(), Problem> {
    let mut batch = Batch::default();
    let staged = files.iter().map(|file| batch.stage(file).map_err(failed(&file.path)));
    let outcome = staged.collect::<Result<Vec<_>, _>>().and_then(|staged| {
        sync_all(staged.iter().map(|path| &**path).collect())?;
        for (file, staged) in files.iter().zip(staged) {
            batch.commit(&file.path, staged, replace).map_err(failed(&file.path))?;
        }
        sync_all(files.iter().map(NewFile::folder).collect())
    });
    outcome.map_err(|Problem { cause, fix }| match batch.undo() {
        Ok(()) => Problem::new(format!("{cause}; nothing was changed"), fix),
        Err(_) => Problem::new(
            format!("{cause}; some files are new and some are old"),
            format!("{fix}, and run the command again before you install any"),
        ),
    })
}

fn failed(path: &Path) -> impl Fn(io::Error) -> Problem {
    move |error| {
        let cause = format!("cannot write {}: {error}", path.display());
        Problem::new(cause, "give --out a folder that you can write to, with free space")
    }
}

fn sync_all(paths: BTreeSet<&Path>) -> Result<(), Problem> {
    let sync =
        |path: &&Path| File::open(path).and_then(|file| file.sync_all()).map_err(failed(path));
    let paths = Vec::from_iter(paths);
    thread::scope(|scope| {
        let shares = paths.chunks(paths.len().div_ceil(SYNC_THREADS).max(1));
        let threads: Vec<_> =
            shares.map(|share| scope.spawn(move || share.iter().try_for_each(sync))).collect();
        threads.into_iter().try_for_each(|thread| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })
}

/// What had a file's name before.
enum Previous {
    Nothing,
    Kept(TempPath),
    /// The file system cannot swap two names.
    Lost,
}

/// What has been done so far, so that it can be taken back.
#[derive(Default)]
struct Batch<'a> {
    new_folders: Vec<&'a Path>,
    committed: Vec<(&'a Path, Previous)>,
}

impl<'a> Batch<'a> {
    /// A temporary file starts at mode 0600, so a key is never readable in passing. It is closed
    /// at once, since a line has more files than a process may hold open.
    fn stage(&mut self, file: &'a NewFile) -> io::Result<TempPath> {
        if file.path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        let is_missing = |folder: &&Path| folder.symlink_metadata().is_err();
        let missing: Vec<_> = file.folder().ancestors().take_while(is_missing).collect();
        self.new_folders.extend(missing.into_iter().rev());
        fs::create_dir_all(file.folder())?;
        let mut staged = NamedTempFile::new_in(file.folder())?;
        staged.as_file_mut().write_all(file.text.as_bytes())?;
        staged.as_file().set_permissions(Permissions::from_mode(file.mode))?;
        file.modified.map_or(Ok(()), |time| staged.as_file().set_modified(time))?;
        Ok(staged.into_temp_path())
    }

    fn commit(&mut self, path: &'a Path, staged: TempPath, replace: bool) -> io::Result<()> {
        let previous = if replace && path.symlink_metadata().is_ok() {
            match renameat_with(CWD, &*staged, CWD, path, RenameFlags::EXCHANGE) {
                Ok(()) => Previous::Kept(staged),
                Err(Errno::INVAL | Errno::NOSYS) => {
                    staged.persist(path).map(|()| Previous::Lost)?
                }
                Err(error) => return Err(error.into()),
            }
        } else {
            staged.persist_noclobber(path).map(|()| Previous::Nothing)?
        };
        self.committed.push((path, previous));
        Ok(())
    }

    fn undo(self) -> io::Result<()> {
        let mut outcome = Ok(());
        for (path, previous) in self.committed.into_iter().rev() {
            outcome = outcome.and(match previous {
                Previous::Nothing => fs::remove_file(path),
                Previous::Kept(old) => old.persist(path).map_err(io::Error::from),
                Previous::Lost => Err(io::ErrorKind::Unsupported.into()),
            });
        }
        for folder in self.new_folders.into_iter().rev() {
            // One that stays is empty, or holds someone else's files.
            let _ = fs::remove_dir(folder);
        }
        outcome
    }
}
