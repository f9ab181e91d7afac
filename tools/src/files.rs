//! Writes a set of files so that none is ever half written, and none is replaced unasked.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use sspp_appliance::config::Problem;
use tempfile::NamedTempFile;

pub const SECRET_MODE: u32 = 0o600;
pub const PUBLIC_MODE: u32 = 0o644;

pub struct NewFile<'a> {
    pub path: PathBuf,
    pub text: &'a str,
    pub mode: u32,
}

impl NewFile<'_> {
    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new("."))
    }

    fn failed(&self, error: &io::Error) -> Problem {
        let cause = format!("cannot write {}: {error}", self.path.display());
        Problem::new(cause, "give --out a folder that you can write to, with free space")
    }

    /// A temporary file starts at mode 0600, so a key is never readable in passing.
    fn stage(&self) -> io::Result<NamedTempFile> {
        fs::create_dir_all(self.folder())?;
        let mut staged = NamedTempFile::new_in(self.folder())?;
        staged.write_all(self.text.as_bytes())?;
        staged.as_file().set_permissions(Permissions::from_mode(self.mode))?;
        staged.as_file().sync_all()?;
        Ok(staged)
    }

    fn commit(&self, staged: NamedTempFile, replace: bool) -> io::Result<()> {
        if replace {
            staged.persist(&self.path)?;
        } else {
            staged.persist_noclobber(&self.path)?;
        }
        File::open(self.folder())?.sync_all()
    }
}

/// Every file is written in full before any takes its name.
pub fn write_all(files: &[NewFile], replace: bool) -> Result<(), Problem> {
    for file in files {
        match file.path.symlink_metadata() {
            Ok(found) if found.is_dir() => {
                return Err(file.failed(&io::ErrorKind::IsADirectory.into()));
            }
            Ok(_) if !replace => {
                return Err(Problem::new(
                    format!("{} exists, so nothing was written", file.path.display()),
                    "give another --out, or add --force to replace both units' configs and keys",
                ));
            }
            _ => {}
        }
    }
    let staged = files.iter().map(|file| file.stage().map_err(|error| file.failed(&error)));
    let staged = staged.collect::<Result<Vec<_>, _>>()?;
    for (file, staged) in files.iter().zip(staged) {
        file.commit(staged, replace).map_err(|error| file.failed(&error))?;
    }
    Ok(())
}
