//! `ssppctl status`.

mod lines;
mod metrics;
pub mod screen;

use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use sspp_appliance::config::{INSTALLED_FOLDER, Problem, folder_of, printable};
use sspp_appliance::control::{Reply, Request};

use crate::daemon_socket::{DaemonSocket, failure, find_site};
use crate::wording::{Outcome, print};
use lines::{Line, Severity};

#[derive(clap::Args)]
pub struct Arguments {
    /// Ask this site's unit, over the line, for its own status
    #[arg(conflicts_with = "prometheus")]
    site: Option<String>,
    /// List everything. Without this, a long list shows only the sites with a problem
    #[arg(long, conflicts_with = "site")]
    all: bool,
    /// Show one row for each line that is installed, or for each unit's folder under DIR
    #[arg(long, value_name = "DIR", num_args = 0..=1, default_missing_value = INSTALLED_FOLDER)]
    #[arg(conflicts_with_all = ["site", "all", "config", "line", "control_socket"])]
    all_lines: Option<PathBuf>,
    /// Exit as a Nagios plugin does: 0 if all is well, 1 for a warning, 2 for a problem or a daemon
    /// that is down, and 3 if the state is unknown
    #[arg(long, conflicts_with_all = ["site", "all"])]
    check: bool,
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

fn show(text: String, arguments: &Arguments) -> Result<(), Problem> {
    match &arguments.out {
        Some(path) => write_whole(path, &text)?,
        None => print(text),
    }
    Ok(())
}

fn show_unit(arguments: &Arguments) -> Outcome<()> {
    let mut unreachable = None;
    let text = match (&arguments.site, arguments.prometheus) {
        (Some(name), _) => far_status(name, arguments)?,
        // Old figures must not stand for a daemon that has stopped.
        (None, true) => {
            let line = arguments.daemon.line_name()?;
            let status = arguments.daemon.status(true).map_err(|error| unreachable = Some(error));
            metrics::render([(line.as_str(), status.ok().as_ref())])?
        }
        (None, false) if arguments.json => {
            serde_json::to_string_pretty(&arguments.daemon.status(true)?)?
        }
        (None, false) => screen::own(&arguments.daemon.status(true)?, arguments.all),
    };
    show(text, arguments)?;
    unreachable.map_or(Ok(()), Err)
}

/// Returns the state of the worst.
fn show_lines(arguments: &Arguments) -> Outcome<Severity> {
    let all = lines::ask_all(match &arguments.all_lines {
        Some(folder) => lines::find(folder)?,
        None => vec![(arguments.daemon.line_name()?, arguments.daemon.clone())],
    })?;
    let worst = all.iter().map(|line| line.severity).max().unwrap_or(Severity::Unknown);
    let text = if arguments.prometheus {
        metrics::render(all.iter().map(|line| (line.name.as_str(), line.status.as_ref())))?
    } else if arguments.json {
        let lines = Vec::from_iter(all.iter().map(Line::as_json));
        serde_json::to_string_pretty(&serde_json::json!({ "state": worst.name(), "lines": lines }))?
    } else if arguments.check {
        screen::check(&all, worst)
    } else {
        screen::lines(&all)
    };
    show(text, arguments)?;
    Ok(worst)
}

pub fn run(arguments: &Arguments) -> Outcome<ExitCode> {
    if arguments.check {
        let worst = show_lines(arguments).unwrap_or_else(|error| {
            print(format!("SSPP UNKNOWN: {}", error.to_string().trim_end()));
            Severity::Unknown
        });
        return Ok(worst.exit_status().into());
    }
    match arguments.all_lines {
        Some(_) => drop(show_lines(arguments)?),
        None => show_unit(arguments)?,
    }
    Ok(ExitCode::SUCCESS)
}
