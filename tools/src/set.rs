//! `ssppctl set`.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::File;
use std::time::{Duration, Instant};

use rustix::fs::{FlockOperation, Mode, OFlags, flock};
use sspp::Address;
use sspp_appliance::audit::{Change as Record, Fields};
use sspp_appliance::config::remote::parse_assignment;
use sspp_appliance::config::storage::PUBLIC_MODE;
use sspp_appliance::config::{Problem, printable, value};
use sspp_appliance::control::finding::describe_failure;
use sspp_appliance::control::status::{SiteStatus, Status};
use sspp_appliance::control::{Reply, Request};
use sspp_appliance::engine::{Change, Failure, Parameter, Task, Values, Verdict};
use sspp_appliance::rollout::{Master, Progress, Rollout, Scope, Silence, with_protection};

use crate::daemon_socket::{DaemonSocket, failure, find_site};
use crate::wording::print;

const DISK_PAUSE: Duration = Duration::from_millis(20);
/// Longer than the daemon waits for the config's lock and the backup's disk.
const DISK_PATIENCE: Duration = Duration::from_secs(30);
const OWN_NAME: &str = "this master unit";

#[derive(clap::Args)]
#[command(override_usage = "ssppctl set [OPTIONS] [SITE] NAME=VALUE...")]
pub struct Arguments {
    /// Settings by their names in a config, like suite=compact or plaintext.baud=19200. A site's
    /// name may come first [default: this unit and every site]
    #[arg(value_name = "NAME=VALUE", required = true)]
    words: Vec<String>,
    /// Have each unit check the change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Change no site. This is for a line's other master unit
    #[arg(long)]
    this_unit_only: bool,
    /// Go ahead even though the line's other master unit must be changed too
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    daemon: DaemonSocket,
}

struct Daemon<'a> {
    socket: &'a DaemonSocket,
    status: &'a Status,
    started_at: Instant,
    is_dry_run: bool,
    has_changed: bool,
    /// By unit, what each setting was.
    old: BTreeMap<Option<Address>, Fields>,
}

impl Daemon<'_> {
    fn name(&self, unit: Option<Address>) -> String {
        let site = self.status.sites.iter().find(|site| Some(site.unit) == unit.map(Address::get));
        site.map_or(OWN_NAME.into(), |site| printable(&site.site))
    }

    /// For the journal.
    fn record(&mut self, unit: Option<Address>, progress: &Progress) {
        match (progress, unit) {
            (Progress::Acceptable, Some(site)) if !self.is_dry_run => {
                if let Ok(Reply::Inventory(it)) =
                    self.socket.ask(Request::Inventory { unit: site.get() })
                {
                    self.old.insert(unit, it.settings);
                }
            }
            (&Progress::Kept(values), _) => {
                self.has_changed = true;
                let (new, mut old) =
                    (values.by_name(), self.old.get(&unit).cloned().unwrap_or_default());
                old.retain(|name, _| new.contains_key(name));
                let site = unit.map(|_| self.name(unit));
                let change = (old != new).then(|| Record::new(site.as_deref(), old, new));
                self.socket.record(change);
            }
            _ => {}
        }
    }

    fn own(&self, task: Option<Task>) -> Result<(Option<Verdict>, Values), Box<dyn Error>> {
        match self.socket.ask(Request::ChangeOwn(task))? {
            Reply::OwnVerdict(verdict, values) => Ok((verdict, values)),
            other => Err(failure(other)),
        }
    }
}

impl Master for Daemon<'_> {
    fn ask_own(&mut self, task: Task) -> Result<Verdict, Silence> {
        let gives_up_at = self.clock() + DISK_PATIENCE;
        while self.clock() < gives_up_at {
            match self.own(Some(task)).map_err(|error| error.to_string())? {
                (Some(verdict), _) => return Ok(verdict),
                (None, _) => self.pause(DISK_PAUSE),
            }
        }
        Err("the master unit's disk does not answer".into())
    }

    fn ask_site(&mut self, site: Address, change: Change) -> Result<Verdict, Silence> {
        match self.socket.ask(Request::Change { unit: site.get(), change }) {
            Ok(Reply::Verdict(verdict)) => Ok(verdict),
            Ok(Reply::Failed(why)) if why == describe_failure(Failure::NotUnderstood) => {
                Err(format!("{why}, so it needs an upgrade"))
            }
            other => Err(other.map_or_else(|error| error, failure).to_string()),
        }
    }

    fn pause(&mut self, time: Duration) {
        std::thread::sleep(time);
    }

    fn clock(&self) -> Duration {
        self.started_at.elapsed()
    }

    fn tell(&mut self, unit: Option<Address>, progress: Progress) {
        self.record(unit, &progress);
        let words = match progress {
            Progress::Acceptable => "checked".into(),
            Progress::Unchanged => "has it already".into(),
            Progress::Trying(limit) => {
                format!("trying it, and goes back within {} s unless it works", limit.as_secs())
            }
            Progress::Kept(values) => format!("kept {values}"),
            Progress::WentBack => "is back at the old speed".into(),
            Progress::Missed(why) => format!("missed: {why}"),
        };
        print(format!("{}: {words}", self.name(unit)));
    }
}

fn parse(words: &[String]) -> Result<Values, Problem> {
    let pairs = words.iter().map(|word| parse_assignment(word)).collect::<Result<Vec<_>, _>>()?;
    let values = Values::from_iter(pairs.iter().copied());
    match pairs.iter().find(|&&(parameter, value)| values.get(parameter) != Some(value)) {
        Some((it, _)) => Err(Problem::new(format!("{} is given twice", it.name()), "give it once")),
        None if values.is_empty() => Err(Problem::new("no setting is given", "add NAME=VALUE")),
        None => Ok(values),
    }
}

fn check_scope(
    arguments: &Arguments,
    status: &Status,
    site: Option<&SiteStatus>,
    values: Values,
) -> Result<(), Problem> {
    let given = |shared: &[Parameter]| shared.iter().copied().find(|&it| values.get(it).is_some());
    if site.is_some() && arguments.this_unit_only {
        return Err(Problem::new("a site is named, with --this-unit-only", "leave one out"));
    }
    if let Some(shared) = site.and(given(&[Parameter::LineBaud, Parameter::Broadcast])) {
        let cause = format!("{} must be the same all along the line", shared.name());
        return Err(Problem::new(cause, "name no site"));
    }
    if !status.clear_drops.is_empty()
        && given(&[Parameter::LineBaud]).is_some()
        && !arguments.this_unit_only
    {
        let cause = "the line's clear drops cannot follow it to another speed";
        return Err(Problem::new(cause, "give every drop a unit first"));
    }
    let shared = given(&[Parameter::Suite, Parameter::TagBytes, Parameter::LineBaud]);
    let failing = status.backup.as_ref().and_then(|backup| backup.error.as_ref());
    if let Some(error) = failing.filter(|_| shared.is_some()) {
        let cause = format!(
            "the backup cannot be written, and would not reach the sites afterwards: {error}"
        );
        return Err(Problem::new(cause, "mend that first"));
    }
    let is_warned = arguments.force || arguments.dry_run || arguments.this_unit_only;
    match shared.filter(|_| status.redundancy.is_some() && !is_warned) {
        Some(shared) => Err(Problem::new(
            format!("the other master unit loses each site whose {} changes", shared.name()),
            "run the same command there with --this-unit-only: first for a suite, and afterwards \
             for a speed. Add --force here",
        )),
        None => Ok(()),
    }
}

/// The config's folder cannot be locked, since the daemon must write there meanwhile.
fn lock(daemon: &DaemonSocket) -> Result<File, Box<dyn Error>> {
    let path = daemon.path()?.with_extension("set-lock");
    let flags =
        OFlags::RDONLY | OFlags::CREATE | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file =
        rustix::fs::open(&path, flags, Mode::from_raw_mode(PUBLIC_MODE)).map_err(|error| {
            Problem::new(format!("cannot open {}: {error}", path.display()), "run as root")
        })?;
    flock(&file, FlockOperation::NonBlockingLockExclusive).map_err(|_| {
        Problem::new("another `ssppctl set` is running on this line", "wait for it to end")
    })?;
    Ok(file.into())
}

pub fn run(arguments: &Arguments) -> Result<(), Box<dyn Error>> {
    let (name, words) =
        match arguments.words.split_first().filter(|(first, _)| !first.contains('=')) {
            Some((name, words)) => (Some(name.as_str()), words),
            None => (None, arguments.words.as_slice()),
        };
    let values = parse(words)?;
    let status = arguments.daemon.master_status()?;
    let site = name.map(|name| find_site(&status, Some(name))).transpose()?;
    check_scope(arguments, &status, site, values)?;

    let _lock = lock(&arguments.daemon)?;
    let mut daemon = Daemon {
        socket: &arguments.daemon,
        status: &status,
        started_at: Instant::now(),
        is_dry_run: arguments.dry_run,
        has_changed: false,
        old: BTreeMap::new(),
    };
    let (_, own) = daemon.own(None)?;
    daemon.old.insert(None, own.by_name());
    let suite = value::suite(site.map_or(&status.suite, |site| &site.suite))?;
    let tag_len = own.get(Parameter::TagBytes).unwrap_or_default() as usize;
    let values = with_protection(values, (suite, tag_len));
    let chosen = status.sites.iter().filter(|it| site.is_none_or(|site| site.unit == it.unit));
    let sites = Vec::from_iter(chosen.filter_map(|site| Address::new(site.unit)));
    let (scope, count) = match site {
        Some(_) => (Scope::Sites, 1),
        None if arguments.this_unit_only => (Scope::Master, 1),
        None => (Scope::Line, sites.len() + 1),
    };
    print(format!("{} {values}", if arguments.dry_run { "checking" } else { "setting" }));
    let rollout =
        Rollout { master: &mut daemon, own, scope, sites: &sites, is_dry_run: arguments.dry_run };
    let missed = rollout.run(values);

    let is_automatic = status.backup.as_ref().is_some_and(|backup| backup.file.is_some());
    if arguments.dry_run {
        print(format!(
            "{} of {count} units would take it. Nothing was changed",
            count - missed.len()
        ));
    } else {
        print(format!("{} of {count} units have it", count - missed.len()));
        if daemon.has_changed && !is_automatic {
            eprintln!("Earlier backups lack this change. Back up this unit now.");
        }
    }
    if missed.is_empty() {
        return Ok(());
    }
    let names = Vec::from_iter(missed.iter().map(|&unit| daemon.name(unit))).join(", ");
    let fix = "fix each cause above, and run the same command again";
    Err(Problem::new(format!("missed {}: {names}", missed.len()), fix).into())
}
