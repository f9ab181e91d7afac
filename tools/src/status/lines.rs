//! The state of several lines at once, and how a monitoring check rates it.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use sspp_appliance::config::{CONFIG_FILE_NAME, Problem};
use sspp_appliance::control::status::{BackupState, Status};

use crate::daemon_socket::DaemonSocket;
use crate::unit_config::UnitConfig;
use crate::wording::Outcome;

/// For all the daemons together.
const PATIENCE: Duration = Duration::from_secs(3);
/// Enough for a folder that holds what `provision` made for each line.
const MAX_DEPTH: usize = 2;

/// From the best to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Ok,
    Warning,
    Unknown,
    Critical,
}

impl Severity {
    pub fn name(self) -> &'static str {
        ["ok", "warning", "unknown", "critical"][self as usize]
    }

    /// As a Nagios plugin's.
    pub fn exit_status(self) -> u8 {
        [0, 1, 3, 2][self as usize]
    }
}

pub struct Line {
    pub name: String,
    pub severity: Severity,
    /// Unless all is well.
    pub reason: Option<String>,
    pub status: Option<Status>,
}

impl Line {
    fn without_status(name: String, severity: Severity, reason: impl ToString) -> Self {
        Self { name, severity, reason: Some(reason.to_string()), status: None }
    }

    fn ask(name: String, daemon: &DaemonSocket) -> Self {
        if daemon.is_stopped() {
            return Self::without_status(name, Severity::Critical, "down: ssppd is not running");
        }
        // Probes take seconds, and a check should put nothing on a line.
        match daemon.status(false) {
            Ok(status) => {
                let (severity, reason) = first_fault(&status).unzip();
                Self {
                    name,
                    severity: severity.unwrap_or(Severity::Ok),
                    reason,
                    status: Some(status),
                }
            }
            Err(error) => Self::without_status(name, Severity::Unknown, error),
        }
    }

    pub fn as_json(&self) -> Value {
        let Self { name, severity, reason, status } = self;
        json!({ "line": name, "state": severity.name(), "reason": reason, "status": status })
    }
}

/// To have no backup is no fault, since it may be kept by other means.
fn first_fault(status: &Status) -> Option<(Severity, String)> {
    if let Some(problem) = &status.problem {
        let at = status.problem_site.as_ref().map(|site| format!("at {site}: "));
        let severity =
            if problem.code == "key_overdue" { Severity::Warning } else { Severity::Critical };
        return Some((severity, at.unwrap_or_default() + problem.headline()));
    }
    let mut alarms =
        status.sites.iter().flat_map(|site| site.alarms.iter().map(move |it| (site, it)));
    if let Some((site, alarm)) = alarms.find(|(_, alarm)| alarm.is_warning) {
        return Some((Severity::Warning, format!("at {}: {}", site.site, alarm.text)));
    }
    let reason = match status.backup.as_ref().map(|backup| backup.state) {
        _ if status.reload_refusal.is_some() => "the last reload was refused",
        Some(BackupState::Failing) => "the backup cannot be written",
        Some(BackupState::Stale) => "the backup is stale",
        _ => return None,
    };
    Some((Severity::Warning, reason.into()))
}

/// A folder that cannot be searched may be a line's, so it counts as one.
fn add_units(folder: &Path, depth: usize, found: &mut Vec<PathBuf>) -> io::Result<()> {
    if !matches!(folder.join(CONFIG_FILE_NAME).symlink_metadata(), Err(e) if e.kind() == ErrorKind::NotFound)
    {
        found.push(folder.into());
    } else if depth < MAX_DEPTH {
        for entry in folder.read_dir()? {
            let path = entry?.path();
            if path.is_dir() && add_units(&path, depth + 1, found).is_err() {
                found.push(path);
            }
        }
    }
    Ok(())
}

/// Each is named by its path within `top`.
pub fn find(top: &Path) -> Outcome<Vec<(String, DaemonSocket)>> {
    let refuse =
        |cause| Problem::new(cause, "give --all-lines the folder that holds the units' folders");
    let mut folders = Vec::new();
    top.read_dir()
        .and_then(|_| add_units(top, 0, &mut folders))
        .map_err(|error| refuse(format!("cannot list {}: {error}", top.display())))?;
    if folders.is_empty() {
        return Err(refuse(format!("there is no line in {}", top.display())).into());
    }
    folders.sort();
    let line = |folder: &PathBuf| {
        let daemon = DaemonSocket::new(UnitConfig::at(folder.join(CONFIG_FILE_NAME)), None);
        let name = folder.strip_prefix(top)?.to_string_lossy();
        Ok((if name.is_empty() { daemon.line_name()? } else { name.into() }, daemon))
    };
    folders.iter().map(line).collect()
}

/// A thread that waits for a hung daemon is left behind, since even to connect can block.
pub fn ask_all(daemons: Vec<(String, DaemonSocket)>) -> io::Result<Vec<Line>> {
    let (mut lines, (sender, answers)) = (Vec::new(), channel());
    for (at, (name, daemon)) in daemons.into_iter().enumerate() {
        let reason = "hung: ssppd does not answer";
        lines.push(Line::without_status(name.clone(), Severity::Critical, reason));
        let sender = sender.clone();
        std::thread::Builder::new()
            .spawn(move || drop(sender.send((at, Line::ask(name, &daemon)))))?;
    }
    drop(sender);
    let deadline = Instant::now() + PATIENCE;
    while let Ok((at, line)) =
        answers.recv_timeout(deadline.saturating_duration_since(Instant::now()))
    {
        lines[at] = line;
    }
    Ok(lines)
}
