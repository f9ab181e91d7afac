//! `ssppctl status`.

mod metrics;
mod screen;

use std::error::Error;
use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use sspp_appliance::config::{Problem, folder_of, printable};
use sspp_appliance::control::{Reply, Request};

use crate::daemon_socket::{DaemonSocket, failure, find_site};
use crate::wording::Outcome;

#[derive(clap::Args)]
pub struct Arguments {
    /// Ask this site's unit, over the line, for its own status
    #[arg(conflicts_with = "prometheus")]
    site: Option<String>,
    /// List everything. Without this, a long list shows only the sites with a problem
    #[arg(long, conflicts_with = "site")]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print Prometheus text, for node_exporter's textfile collector
    #[arg(long, conflicts_with = "json")]
    prometheus: bool,
    /// Write to this file instead of the screen. The file is replaced in one step
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    daemon: DaemonSocket,
}

fn far_status(name: &str, arguments: &Arguments) -> Outcome {
    let status = arguments.daemon.master_status()?;
    let site = find_site(&status, Some(name))?;
    match arguments.daemon.ask(Request::FarStatus { unit: site.unit })? {
        Reply::FarStatus(report) if arguments.json => Ok(serde_json::to_string_pretty(&report)?),
        Reply::FarStatus(report) => Ok(screen::far(site, &report)),
        other => Err(format!("{}: {}", printable(&site.site), failure(other)).into()),
    }
}

fn write_whole(path: &Path, text: &str) -> Result<(), Problem> {
    let write = || {
        let mut staged = tempfile::NamedTempFile::new_in(folder_of(path))?;
        // node_exporter runs as another user.
        staged.as_file().set_permissions(Permissions::from_mode(0o644))?;
        writeln!(staged, "{text}")?;
        staged.persist(path).map(drop).map_err(|failure| failure.error)
    };
    // Renaming over a device, such as /dev/stdout, would remove it.
    if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
        return Err(Problem::new(format!("{} is not a regular file", path.display()), "name one"));
    }
    write().map_err(|error| {
        Problem::new(format!("cannot write {}: {error}", path.display()), "give a writable folder")
    })
}

pub fn run(arguments: &Arguments) -> Result<(), Box<dyn Error>> {
    let mut unreachable = None;
    let text = match (&arguments.site, arguments.prometheus) {
        (Some(name), _) => far_status(name, arguments)?,
        // Old figures must not stand for a daemon that has stopped.
        (None, true) => {
            let line = arguments.daemon.line_name()?;
            let status = arguments.daemon.status(true).map_err(|error| unreachable = Some(error));
            metrics::render(&line, status.ok().as_ref())?
        }
        (None, false) if arguments.json => {
            serde_json::to_string_pretty(&arguments.daemon.status(true)?)?
        }
        (None, false) => screen::own(&arguments.daemon.status(true)?, arguments.all),
    };
    match &arguments.out {
        Some(path) => write_whole(path, &text)?,
        None => crate::wording::print(text),
    }
    unreachable.map_or(Ok(()), Err)
}
