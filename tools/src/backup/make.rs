//! `ssppctl backup`.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use sspp_appliance::backup::{self, Receipt, Snapshot};
use sspp_appliance::config::{Config, Problem, parse_recipients};
use sspp_appliance::control::Request;
use sspp_appliance::engine::Role;

use super::secret;
use crate::daemon_socket::DaemonSocket;
use crate::files::live;
use crate::unit_config::UnitConfig;
use crate::wording::{self, Outcome};

/// What the `age` program uses: 256 MiB. The library would choose by this machine's speed, which
/// says nothing of the board that has to restore.
const WORK_FACTOR: u8 = 18;

#[derive(clap::Args)]
pub struct Arguments {
    /// The file to write. It may replace a backup, but nothing else
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Encrypt to the passphrase in this file [default: to the config's recipients, or else ask]
    #[arg(long, value_name = "FILE", conflicts_with = "recipient")]
    passphrase_file: Option<PathBuf>,
    /// Encrypt to this public key, age1... It may be given several times
    #[arg(long, value_name = "KEY")]
    recipient: Vec<String>,
    #[command(flatten)]
    unit: UnitConfig,
    /// The path that ssppd was given with --control-socket, if any
    #[arg(long, value_name = "PATH")]
    control_socket: Option<PathBuf>,
}

fn recipients(arguments: &Arguments, config: &Config) -> Outcome<Vec<Box<dyn age::Recipient>>> {
    let keys = match (&arguments.recipient[..], &arguments.passphrase_file, &config.backup) {
        ([_, ..], ..) => parse_recipients(&arguments.recipient.join(","))?,
        (_, None, Some(backup)) => backup.recipients.clone(),
        (_, file, _) => {
            let flags = "--passphrase-file FILE or --recipient KEY";
            let passphrase = secret::new_passphrase(file.as_deref(), flags)?;
            let mut recipient = age::scrypt::Recipient::new(passphrase.as_str().into());
            recipient.set_work_factor(WORK_FACTOR);
            return Ok(vec![Box::new(recipient)]);
        }
    };
    Ok(keys.into_iter().map(|key| Box::new(key) as _).collect())
}

fn store(out: &Path, octets: &[u8], last: Option<Receipt>) -> Result<Option<PathBuf>, Problem> {
    let own_digest = last.as_ref().map(|last| last.file_digest.as_str());
    backup::store(out, octets, own_digest, None).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => Problem::new(error.to_string(), "give --out a new file's name"),
        _ => live::cannot_write(out, &error),
    })
}

pub fn run(arguments: &Arguments) -> Outcome {
    let (path, out) = (arguments.unit.path()?, &arguments.out);
    // Once to refuse a bad unit before the prompt, and again since a key can change during it.
    let recipients = recipients(arguments, &Snapshot::take(&path)?.config)?;
    let snapshot = Snapshot::take(&path)?;
    let octets = snapshot.encrypt(recipients.iter().map(Box::as_ref))?;
    let (config, receipt_path) = (&snapshot.config, Receipt::path(&snapshot.config));
    // The receipt of an automatic backup is not ours to use.
    let has_receipt = config.settings.role == Role::Master && config.backup.is_none();
    let kept_as = store(out, &octets, Receipt::read(&receipt_path).filter(|_| has_receipt))?;

    let (role, address) = (config.settings.role.name(), config.settings.session.address);
    let mut lines = vec![format!("Backed up {role} unit {address} to {}.", out.display())];
    lines.extend(kept_as.map(|it| format!("The file that was there is now {}.", it.display())));
    if has_receipt {
        let error = Receipt::new(&snapshot, "", &octets).write(&receipt_path).err();
        lines.extend(error.map(|error| {
            let path = receipt_path.display();
            format!("Status will not know of this backup, since {path} cannot be written: {error}")
        }));
        // A daemon that is not running reads the receipt when it starts.
        let daemon = DaemonSocket::new(arguments.unit.clone(), arguments.control_socket.clone());
        daemon.ask(Request::RefreshBackup).ok();
    }
    Ok(wording::report(lines))
}
