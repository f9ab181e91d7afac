//! Asking a running daemon.

use std::error::Error;
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use sspp_appliance::audit::Change;
use sspp_appliance::config::{Config, Problem, printable, quoted};
use sspp_appliance::control::finding::Finding;
use sspp_appliance::control::status::{SiteStatus, Status};
use sspp_appliance::control::{self, Reply, Request};
use sspp_appliance::port::unavailable_ports;

use crate::audit;
use crate::unit_config::UnitConfig;

/// Longer than a status takes with its probes. Any other request ends by the daemon's own limits.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, clap::Args)]
pub struct DaemonSocket {
    #[command(flatten)]
    unit: UnitConfig,
    /// The path that ssppd was given with --control-socket, if any
    #[arg(long, value_name = "PATH", conflicts_with_all = ["config", "line"])]
    control_socket: Option<PathBuf>,
}

pub struct Replies(BufReader<UnixStream>);

impl Replies {
    pub fn next(&mut self) -> Result<Reply, Box<dyn Error>> {
        let mut line = String::new();
        let (cause, fix) = match self.0.read_line(&mut line) {
            Ok(1..) => match serde_json::from_str(&line) {
                Ok(reply) => return Ok(reply),
                Err(_) => (
                    "ssppd and ssppctl seem to be from different releases",
                    "restart ssppd if it has been upgraded",
                ),
            },
            Err(error) if error.kind() == ErrorKind::WouldBlock => (
                "ssppd does not answer",
                "check whether its process is paused or its disk has hung",
            ),
            _ => ("ssppd has stopped", "read its log"),
        };
        Err(Problem::new(cause, fix).into())
    }
}

/// The error for a reply that is not the one hoped for.
pub fn failure(reply: Reply) -> Box<dyn Error> {
    match reply {
        Reply::Failed(why) => printable(&why).into(),
        _ => "ssppd gave an unexpected reply".into(),
    }
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused)
}

impl DaemonSocket {
    pub fn new(unit: UnitConfig, control_socket: Option<PathBuf>) -> Self {
        Self { unit, control_socket }
    }

    /// A socket that the user has named is meant to have a daemon, so its absence is an error.
    pub fn is_expected(&self) -> bool {
        self.control_socket.is_some() || !self.is_stopped()
    }

    pub fn is_stopped(&self) -> bool {
        let is_unused = |path: PathBuf| control::connect(&path).is_err_and(|e| is_absent(&e));
        !self.is_running() && self.path().is_ok_and(is_unused)
    }

    fn is_running(&self) -> bool {
        self.control_socket.is_none() && self.unit.path().is_ok_and(|it| control::is_running(&it))
    }

    /// Returns what has changed, once the daemon has taken it.
    pub fn reload(&self) -> Result<String, Box<dyn Error>> {
        Ok(self.reload_in_detail()?.0)
    }

    /// With the old and new values too.
    pub fn reload_in_detail(&self) -> Result<(String, Vec<Change>), Box<dyn Error>> {
        let mut replies = self.send(Request::Reload)?;
        match (replies.next()?, replies.next()) {
            (Reply::Reloaded(text), Ok(Reply::Changed(values))) => Ok((printable(&text), values)),
            (Reply::Reloaded(text), _) => Ok((printable(&text), Vec::new())),
            (other, _) => Err(failure(other)),
        }
    }

    /// Puts in the journal what this command has had the daemon change.
    pub fn record(&self, changes: impl IntoIterator<Item = Change>) {
        let unit = self.control_socket.clone().or_else(|| self.unit.path().ok());
        audit::record(&unit.unwrap_or_default(), changes);
    }

    pub fn path(&self) -> Result<PathBuf, clap::Error> {
        let of_config = || Ok(control::socket_path(&self.unit.path()?));
        self.control_socket.clone().map_or_else(of_config, Ok)
    }

    /// The name of the socket's folder, which for an installed line is the line's.
    pub fn line_name(&self) -> Result<String, Box<dyn Error>> {
        let path = std::path::absolute(self.path()?)?;
        let name = path.parent().and_then(|folder| folder.file_name()).unwrap_or_default();
        Ok(name.to_string_lossy().into())
    }

    pub fn send(&self, request: Request) -> Result<Replies, Box<dyn Error>> {
        let path = self.path()?;
        let mut stream =
            control::connect(&path).map_err(|error| self.unreachable(&path, &error))?;
        let is_prompt =
            matches!(request, Request::Status { .. } | Request::Reload | Request::RefreshBackup);
        stream.set_read_timeout(is_prompt.then_some(PATIENCE))?;
        // A daemon that turns us away has said why, and may have closed the socket already.
        stream.write_all((serde_json::to_string(&request)? + "\n").as_bytes()).ok();
        Ok(Replies(BufReader::new(stream)))
    }

    pub fn ask(&self, request: Request) -> Result<Reply, Box<dyn Error>> {
        self.send(request)?.next()
    }

    pub fn status(&self, probes: bool) -> Result<Status, Box<dyn Error>> {
        match self.ask(Request::Status { probes })? {
            Reply::Status(status) => Ok(*status),
            other => Err(failure(other)),
        }
    }

    pub fn master_status(&self) -> Result<Status, Box<dyn Error>> {
        let status = self.status(false)?;
        if status.role != "master" {
            return Err(Problem::new(
                "only the master unit sends management requests",
                "run this command on the master unit",
            )
            .into());
        }
        Ok(status)
    }

    fn unreachable(&self, path: &std::path::Path, error: &io::Error) -> Box<dyn Error> {
        let path = path.display();
        if !is_absent(error) {
            let fix = "run as root, or as the daemon's user";
            return Problem::new(format!("cannot reach ssppd at {path}: {error}"), fix).into();
        }
        if self.is_running() {
            let fix = "if it was started with --control-socket, give the same flag here. \
                       Otherwise, restart it";
            return Problem::new(format!("ssppd is running, but not listening at {path}"), fix)
                .into();
        }
        match self.obstacle() {
            Some(why) => format!("ssppd is not running: {why}").into(),
            None => Problem::new(
                format!("ssppd is not running, or is not listening at {path}"),
                "start it, or read its log",
            )
            .into(),
        }
    }

    /// What would keep a daemon from starting.
    fn obstacle(&self) -> Option<String> {
        let path = self.unit.path().ok().filter(|_| self.control_socket.is_none())?;
        match Config::load_despite_keys(&path).map(|(config, _)| config) {
            Ok(config) => {
                let why = unavailable_ports(&config).into_iter().next()?;
                Some(Finding::port_missing(&why.to_string()).text)
            }
            Err(error) => Some(error.to_string()),
        }
    }
}

/// By its name in any letter case, or else its unit's address. A lone site needs neither.
pub fn find_site<'a>(status: &'a Status, name: Option<&str>) -> Result<&'a SiteStatus, Problem> {
    let (sites, fix) = (&status.sites[..], "run `ssppctl status --all` to list the sites");
    let Some(name) = name else {
        let [only] = sites else { return Err(Problem::new("no site was named", fix)) };
        return Ok(only);
    };
    let exact = sites.iter().find(|site| site.site == name);
    let found = exact
        .or_else(|| sites.iter().find(|site| site.site.to_lowercase() == name.to_lowercase()))
        .or_else(|| sites.iter().find(|site| site.unit.to_string() == name));
    found.ok_or_else(|| {
        if status.clear_drops.iter().any(|drop| drop.site.to_lowercase() == name.to_lowercase()) {
            let cause = format!("{} is a clear drop, so it has no unit", quoted(name));
            return Problem::new(cause, "run `ssppctl status` to see whether its RTU answers");
        }
        Problem::new(format!("there is no site {}", quoted(name)), fix)
    })
}
