//! Changes to files that are in use. Each is on the disk before the next begins, and a power cut
//! leaves the old file or the new one.

use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{Mode, OFlags};
use rustix::process::geteuid;
use sspp_appliance::config::Problem;
pub use sspp_appliance::config::folder_of;
use sspp_appliance::config::storage::{replace_file, staged_path, sync_folder_of};

pub const SECRET_FOLDER_MODE: u32 = 0o700;
const PUBLIC_FOLDER_MODE: u32 = 0o755;
/// The kernel's own limit.
pub const MAX_LINKS: usize = 40;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Owner {
    pub user: u32,
    pub group: u32,
}

impl Owner {
    pub fn of(metadata: &Metadata) -> Self {
        Self { user: metadata.uid(), group: metadata.gid() }
    }
}

#[derive(Clone, Copy)]
pub struct Access {
    pub mode: u32,
    /// By default, whoever runs the command.
    pub owner: Option<Owner>,
}

impl Access {
    pub fn of(metadata: &Metadata) -> Self {
        Self { mode: metadata.mode() & 0o777, owner: Some(Owner::of(metadata)) }
    }

    fn apply(self, file: &File) -> io::Result<()> {
        let present = Owner::of(&file.metadata()?);
        if let Some(Owner { user, group }) = self.owner.filter(|&owner| owner != present) {
            fchown(file, Some(user), Some(group))?;
        }
        file.set_permissions(Permissions::from_mode(self.mode))
    }
}

/// The file that `path` leads to, which need not exist. `ssppd` owns its keys' folder, so root
/// follows no link of another user's.
pub fn resolve(path: &Path) -> Result<PathBuf, Problem> {
    let mut at = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok((link, target)) = at.symlink_metadata().and_then(|m| Ok((m, fs::read_link(&at)?)))
        else {
            return Ok(at);
        };
        if link.uid() != 0 && link.uid() != geteuid().as_raw() {
            return Err(Problem::new(
                format!("{} is a symbolic link that another user made", at.display()),
                "check where it leads, and then make yourself its owner with `chown -h`",
            ));
        }
        at = folder_of(&at).join(target);
    }
    Err(too_many_links(path))
}

pub fn too_many_links(path: &Path) -> Problem {
    let cause = format!("{} leads through too many symbolic links", path.display());
    Problem::new(cause, "remove the loop")
}

/// A symbolic link at `path` is replaced, not followed.
pub fn write(
    path: &Path,
    text: &str,
    access: Access,
    modified: Option<SystemTime>,
) -> Result<(), Problem> {
    let set_metadata = |file: &File| {
        modified.map_or(Ok(()), |time| file.set_modified(time))?;
        access.apply(file)
    };
    replace_file(path, text, set_metadata).map_err(|error| cannot_write(path, &error))
}

/// With any copy that a power cut left beside it.
pub fn remove(path: &Path) -> Result<(), Problem> {
    [&staged_path(path), path].into_iter().try_for_each(|path| match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        outcome => outcome.and_then(|()| sync_folder_of(path)).map_err(|e| cannot_write(path, &e)),
    })
}

/// Makes those that are missing, open to all whatever the umask.
pub fn make_public_folders(folder: &Path) -> Result<(), Problem> {
    if folder.exists() {
        return Ok(());
    }
    make_public_folders(folder_of(folder))?;
    make_folder(folder, Access { mode: PUBLIC_FOLDER_MODE, owner: None })
}

/// One that exists is given `access` too.
pub fn make_folder(folder: &Path, access: Access) -> Result<(), Problem> {
    let make = || {
        match DirBuilder::new().mode(access.mode).create(folder) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
        // Root must not give away whatever a link points to.
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let opened = File::from(rustix::fs::open(folder, flags, Mode::empty())?);
        access.apply(&opened)?;
        opened.sync_all()?;
        sync_folder_of(folder)
    };
    make().map_err(|error| cannot_write(folder, &error))
}

pub fn cannot_write(path: &Path, error: &io::Error) -> Problem {
    let fix = match error.kind() {
        ErrorKind::PermissionDenied => "run the command again as root",
        ErrorKind::ReadOnlyFilesystem => "remount it for writing, and run the command again",
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
            "free some space, and run the command again"
        }
        _ => "check the path and its disk, and run the command again",
    };
    Problem::new(format!("cannot write {}: {error}", path.display()), fix)
}
