//! Which files each process can open, by Landlock. A rule binds the calling thread, and those that
//! it starts.

use std::error::Error;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, BitFlags, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetStatus, make_bitflags,
};

/// The newest that has been tried. An older kernel enforces what it knows.
const VERSION: ABI = ABI::V5;
const READ: BitFlags<AccessFs> = make_bitflags!(AccessFs::{ReadFile | ReadDir});
/// Where a getty's settings are, to name one that has taken a port.
const SERVICE_FOLDERS: [&str; 4] =
    ["/etc/systemd", "/run/systemd", "/usr/lib/systemd", "/lib/systemd"];

type Outcome = Result<(), Box<dyn Error>>;

/// A path that does not exist is passed over.
fn allow_only<'a>(rules: impl IntoIterator<Item = (&'a Path, BitFlags<AccessFs>)>) -> Outcome {
    let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(VERSION))?.create()?;
    for (path, access) in rules {
        if let Ok(path) = PathFd::new(path) {
            ruleset = ruleset.add_rule(PathBeneath::new(path, access))?;
        }
    }
    if ruleset.restrict_self()?.ruleset == RulesetStatus::NotEnforced {
        return Err("this kernel does not offer it".into());
    }
    Ok(())
}

pub fn forbid_files() -> Outcome {
    allow_only([])
}

/// An adapter can come back under any name in /dev. Its latency timer is in /sys.
pub(super) fn allow_only_ports(readable: &[PathBuf]) -> Outcome {
    let write = READ | AccessFs::WriteFile;
    let rules = [("/dev", write | AccessFs::IoctlDev), ("/sys", write), ("/proc", READ)];
    let rules = rules.into_iter().chain(SERVICE_FOLDERS.map(|folder| (folder, READ)));
    let readable = readable.iter().map(|path| (path.as_path(), READ));
    allow_only(rules.map(|(path, access)| (Path::new(path), access)).chain(readable))
}

pub(super) fn allow_only_keys(
    config: &Path,
    key_folders: &[PathBuf],
    socket_folder: &Path,
) -> Outcome {
    let replace = READ | AccessFs::WriteFile | AccessFs::MakeReg | AccessFs::RemoveFile;
    // An editor replaces the file, so a rule for the file itself would not last.
    let target = config.canonicalize()?;
    let others = [
        (target.parent().unwrap_or(&target), replace),
        (socket_folder, AccessFs::RemoveFile.into()),
    ];
    allow_only(key_folders.iter().map(|folder| (folder.as_path(), replace)).chain(others))
}
