//! `ssppctl restore`.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use sspp_appliance::backup::Member;
use sspp_appliance::config::storage::{PUBLIC_MODE, SECRET_MODE};
use sspp_appliance::config::{CONFIG_FILE_NAME, Origin, Problem, installed_line};
use sspp_appliance::control::is_running;

use super::archive::{Backup, Members};
use super::secret;
use crate::audit::Watch;
use crate::files::{self, NewFile};
use crate::wording::{self, Outcome};

#[derive(clap::Args)]
pub struct Arguments {
    /// The backup
    #[arg(value_name = "FILE")]
    backup: PathBuf,
    /// Where to put ssppd.toml and its keys
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// A file that holds the passphrase [default: ask]
    #[arg(long, value_name = "FILE", conflicts_with = "identity")]
    passphrase_file: Option<PathBuf>,
    /// A file that holds a recipient's secret key, from age-keygen
    #[arg(long, value_name = "FILE")]
    identity: Option<PathBuf>,
    /// Replace the files that are there, though their keys may be newer
    #[arg(long)]
    force: bool,
}

fn open(Arguments { backup: path, passphrase_file, identity, .. }: &Arguments) -> Outcome<Members> {
    let refuse = |problem| Origin::file(path).error(problem);
    let backup = Backup::read(path).map_err(refuse)?;
    let (members, cause, fix) = match (backup.has_passphrase().map_err(refuse)?, identity) {
        (true, None) => {
            let given = secret::passphrase(passphrase_file.as_deref(), "--passphrase-file FILE")?;
            let mut members = backup.open_by_passphrase(&given).map_err(refuse)?;
            // Ours never has a space at either end, but one made with `age` may.
            if members.is_none() && given.trim() != *given {
                members = backup.open_by_passphrase(given.trim()).map_err(refuse)?;
            }
            (members, "wrong passphrase", "give the one that the backup was made with")
        }
        (false, Some(file)) => {
            let members = backup.open(&secret::identities(file)?).map_err(refuse)?;
            (members, "wrong secret key", "give that of one of the backup's recipients")
        }
        (true, Some(_)) => (None, "it is encrypted to a passphrase", "leave out --identity"),
        (false, None) => (None, "it is encrypted to public keys", "give --identity FILE"),
    };
    Ok(members.ok_or_else(|| refuse(Problem::new(cause, fix)))?)
}

/// What --force does not allow.
fn check_folder(out: &Path, members: &Members) -> Result<(), Problem> {
    let config = out.join(CONFIG_FILE_NAME);
    let within = members.keys().flat_map(|name| name.ancestors());
    let mut within = within.filter(|name| !name.as_os_str().is_empty()).map(|name| out.join(name));
    let (cause, fix) = if installed_line(&config).is_some() {
        let fix = "restore to a new folder, and give that to `ssppctl install`";
        (format!("{} is for an installed line", out.display()), fix)
    } else if is_running(&config) {
        (format!("ssppd is running from {}", out.display()), "stop it, or give a new folder")
    } else if let Some(link) = within.find(|path| path.is_symlink()) {
        (format!("{} is a symbolic link", link.display()), "give --out a new folder")
    } else {
        return Ok(());
    };
    Err(Problem::new(cause, fix))
}

pub fn run(arguments: &Arguments) -> Outcome {
    let (members, out) = (open(arguments)?, &arguments.out);
    check_folder(out, &members)?;
    let is_config = |name: &Path| name == Path::new(CONFIG_FILE_NAME);
    let mut members = Vec::from_iter(members);
    // The keys go first, so that the config never names one that is missing.
    members.sort_by_key(|(name, _)| is_config(name));
    let files = Vec::from_iter(members.into_iter().map(|(name, Member { text, modified_s })| {
        let mode = if is_config(&name) { PUBLIC_MODE } else { SECRET_MODE };
        let modified = SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(modified_s));
        NewFile { path: out.join(name), text, mode, modified }
    }));
    if !arguments.force {
        files::refuse_existing(&files, "give --out a new folder, or add --force")?;
    }
    let _watch = Watch::new([out.join(CONFIG_FILE_NAME)]);
    files::write_all(&files, arguments.force)?;
    Ok(wording::report([
        format!("Restored {}, with its keys.", out.join(CONFIG_FILE_NAME).display()),
        "They are no longer encrypted. Delete the folder once you have installed it.".into(),
    ]))
}
