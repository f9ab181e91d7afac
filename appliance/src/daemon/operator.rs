//! The event loop's part in what an operator asks. It never waits for a client or a disk.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use log::Level;
use sspp::{Address, Instant};

use super::keyholder::{Job, Loaded};
use super::mailbox::{Answer, Question, ReplyChannel};
use super::monitors::Monitors;
use super::report::Reporter;
use super::wording::{self, Notice};
use super::{changes, system};
use crate::config::{Config, DAY_S, SetupError};
use crate::control::finding::{Finding, describe_failure};
use crate::control::inventory::Inventory;
use crate::control::status::{BackupStatus, PortStatus, key_age, site_name};
use crate::control::{Observation, Reply, Request};
use crate::engine::{
    Engine, Event, Failure, Goal, MonitoredFrame, Role, Settings, Side, Success, Values,
};

/// More could only be a stream of signals, and each would read the same files.
const MAX_WAITING_RELOADS: usize = 32;
/// A stick may have been put back, or swapped for an empty one.
const BACKUP_CHECK_INTERVAL: Duration = Duration::from_secs(60);

fn tell(client: &ReplyChannel, reply: Reply) {
    client.try_send(Answer::Reply(reply)).ok();
}

pub(super) struct Operator {
    /// The one that is running. Its key records are blank.
    config: Arc<Config>,
    settings_edition: u64,
    key_jobs: Sender<Job>,
    /// By the id of their management request.
    awaiting_requests: BTreeMap<u64, ReplyChannel>,
    awaiting_reloads: VecDeque<Option<ReplyChannel>>,
    reload_refusal: Option<String>,
    /// What was wrong at the file, if the latest step of a rotation failed there.
    pub key_file_problem: Option<String>,
    pub monitors: Monitors,
    key_ages_due_at: Instant,
    backup: Option<BackupStatus>,
    awaiting_backup: VecDeque<Option<ReplyChannel>>,
    /// Only if backups are automatic.
    backup_due_at: Option<Instant>,
}

impl Operator {
    pub fn new(config: Config, key_jobs: Sender<Job>) -> Self {
        Self {
            config: Arc::new(config),
            settings_edition: 0,
            key_jobs,
            awaiting_requests: BTreeMap::new(),
            awaiting_reloads: VecDeque::new(),
            reload_refusal: None,
            key_file_problem: None,
            monitors: Monitors::default(),
            key_ages_due_at: Instant::ORIGIN,
            backup: None,
            awaiting_backup: VecDeque::new(),
            backup_due_at: None,
        }
    }

    pub fn reload(&mut self, client: Option<ReplyChannel>) {
        if self.awaiting_reloads.len() < MAX_WAITING_RELOADS {
            self.awaiting_reloads.push_back(client);
            self.key_jobs.send(Job::Reload).ok();
        }
    }

    /// The engine's settings differ from the config's during a trial, and at a field unit whose key
    /// file has a standby. Returns those that it had, if they may have changed.
    pub fn follow_settings(&mut self, engine: &Engine) -> Option<Settings> {
        let edition = engine.settings_edition();
        (std::mem::replace(&mut self.settings_edition, edition) != edition).then(|| {
            let settings = &mut Arc::make_mut(&mut self.config).settings;
            std::mem::replace(settings, engine.settings().clone())
        })
    }

    pub fn next_deadline(&self) -> Instant {
        self.backup_due_at.into_iter().fold(self.key_ages_due_at, Ord::min)
    }

    pub fn note_backup(
        &mut self,
        backup: Option<BackupStatus>,
        reporter: &mut Reporter,
        now: Instant,
    ) {
        let [was, error] = [&self.backup, &backup].map(|it| it.as_ref()?.error.as_ref());
        if let Some(error) = error.filter(|_| error != was) {
            reporter.report_with(Notice::BackupFailed, error, now);
        }
        let [was, kept_as] = [&self.backup, &backup].map(|it| it.as_ref()?.kept_as.as_ref());
        if let Some(path) = kept_as.filter(|_| kept_as != was) {
            reporter.report_with(Notice::BackupKept, path, now);
        }
        let is_automatic = backup.as_ref().is_some_and(|backup| backup.file.is_some());
        self.backup_due_at = is_automatic.then(|| now + BACKUP_CHECK_INTERVAL);
        self.backup = backup;
    }

    pub fn check_backup(&mut self, now: Instant) {
        if self.backup_due_at.take_if(|due_at| *due_at <= now).is_some() {
            self.refresh_backup(None);
        }
    }

    fn refresh_backup(&mut self, client: Option<ReplyChannel>) {
        if self.awaiting_backup.len() < MAX_WAITING_RELOADS {
            self.awaiting_backup.push_back(client);
            self.key_jobs.send(Job::RefreshBackup).ok();
        }
    }

    pub fn finish_backup_refresh(&mut self) {
        if let Some(Some(client)) = self.awaiting_backup.pop_front() {
            tell(&client, Reply::Backup(self.backup.clone()));
        }
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn answer(
        &mut self,
        (question, client): (Question, ReplyChannel),
        ports: [PortStatus; 2],
        engine: &mut Engine,
        reporter: &mut Reporter,
        now: Instant,
    ) {
        let mut sides = Side::BOTH.into_iter().zip(&ports);
        let has_ports = sides.all(|(side, it)| it.missing.is_none() || !self.config.needs(side));
        let request = match question {
            Question::Request(request) => request,
            Question::MonitorGone => return self.monitors.forget_gone(),
            Question::Probe => {
                let id = has_ports.then(|| engine.probe(now)).flatten();
                return self.awaiting_requests.extend(id.map(|id| (id, client)));
            }
        };
        let (unit, goal) = match request {
            Request::FarStatus { unit } => (unit, Goal::Status),
            Request::Inventory { unit } => (unit, Goal::Inventory),
            Request::Ping { unit } => (unit, Goal::Ping),
            Request::Rotate { unit } => (unit, Goal::Rotate),
            Request::Enrol { unit, enrolment } => (unit, Goal::Enrol(enrolment)),
            Request::Revoke { unit } => (unit, Goal::Revoke),
            Request::Change { unit, change } => (unit, Goal::Change(change)),
            Request::ChangeOwn(task) => {
                let verdict = task.and_then(|task| engine.change(task, now));
                return tell(&client, Reply::OwnVerdict(verdict, Values::of(engine.settings())));
            }
            Request::Status { .. } => {
                let (config, refusal) = (Arc::clone(&self.config), self.reload_refusal.clone());
                let backup = self.backup.clone().map(Box::new);
                let health = Answer::Health(config, engine.health(now), ports, refusal, backup);
                return drop(client.try_send(health));
            }
            Request::Reload => return self.reload(Some(client)),
            Request::RefreshBackup => return self.refresh_backup(Some(client)),
            Request::Monitor { plaintext } => {
                if self.monitors.add(client, plaintext) && plaintext {
                    reporter.report(Notice::PlaintextMonitored, now);
                }
                return;
            }
        };
        if let Some(why) = Address::new(unit).and_then(|peer| self.config.unusable_keys.get(&peer))
        {
            return tell(&client, Reply::Failed(Finding::key_unusable(why).text));
        }
        let sent = match Address::new(unit) {
            None => Err(Failure::Reloaded),
            Some(_) if !has_ports => Err(Failure::NoLine),
            Some(peer) => engine.request(peer, goal),
        };
        match sent {
            Ok(id) => drop(self.awaiting_requests.insert(id, client)),
            Err(failure) => tell(&client, Reply::Failed(describe_failure(failure))),
        }
    }

    pub fn finish_reload(
        &mut self,
        outcome: Result<Loaded, SetupError>,
        engine: &mut Engine,
        reporter: &mut Reporter,
        now: Instant,
    ) {
        self.reload_refusal = outcome.as_ref().err().map(SetupError::to_string);
        let values = outcome.as_ref().ok().map(|loaded| Reply::Changed(loaded.changes.clone()));
        let reply = match outcome {
            Ok(Loaded { mut config, keys, .. }) => {
                config.settings.set_has_standby(keys.len() > 1);
                let changes = changes::describe(&self.config, &config, &keys);
                reporter.report_with(Notice::Reloaded, &changes, now);
                engine.reconfigure(config.settings.clone(), keys);
                if changes != changes::NO_CHANGE {
                    engine.on_config_changed();
                }
                self.config = Arc::new(config);
                self.key_ages_due_at = now;
                Reply::Reloaded(changes)
            }
            Err(error) => {
                reporter.report_with(Notice::ReloadRefused, &error, now);
                Reply::Failed(format!("{error} The old config stays in use."))
            }
        };
        if let Some(Some(client)) = self.awaiting_reloads.pop_front() {
            tell(&client, reply);
            values.into_iter().for_each(|values| tell(&client, values));
        }
    }

    /// Hands on what the engine has for the key process and for clients.
    pub fn pass_on_results(&mut self, engine: &mut Engine) {
        while let Some(task) = engine.poll_key_task() {
            self.key_jobs.send(Job::Key(task)).ok();
        }
        if let Some(edit) = engine.poll_edit() {
            self.key_jobs.send(Job::Edit(edit)).ok();
        }
        while let Some(finished) = engine.poll_finished() {
            let Some(client) = self.awaiting_requests.remove(&finished.id) else {
                continue;
            };
            let reply = match finished.result {
                Ok(Success::Pong { round_trip }) => {
                    Reply::Pong { round_trip_ms: round_trip.as_millis() as u64 }
                }
                Ok(Success::Status(status)) => Reply::FarStatus(status.into()),
                Ok(Success::Inventory(far)) => {
                    let record = engine.record_of(finished.peer);
                    Reply::Inventory(Inventory::new(far, record))
                }
                Ok(Success::Rotated) => Reply::Rotated,
                Ok(Success::Enrolled(share)) => Reply::Enrolled(share),
                Ok(Success::Revoked) => Reply::Revoked,
                Ok(Success::Changed(verdict)) => Reply::Verdict(verdict),
                Err(failure) => {
                    let problem = self.key_file_problem.take();
                    let problem = problem.filter(|_| matches!(failure, Failure::OwnKeys(_)));
                    let detail = problem.map(|problem| format!(": {problem}")).unwrap_or_default();
                    Reply::Failed(describe_failure(failure) + &detail)
                }
            };
            tell(&client, reply);
        }
        while let Some(sighting) = engine.poll_monitored() {
            self.show(&sighting);
        }
    }

    pub fn show_event(&mut self, event: Event) {
        if self.monitors.is_empty() {
            return;
        }
        let (level, text) = wording::describe(Notice::Engine(event));
        let site = event.peer().and_then(|peer| self.site_name(peer));
        if level < Level::Debug {
            self.monitors.show(site.as_deref(), |_| Observation::Event(text.clone()));
        }
    }

    fn site_name(&self, address: Address) -> Option<String> {
        self.config.settings.peer(address).map(|peer| site_name(peer, &self.config.settings))
    }

    fn show(&mut self, MonitoredFrame { is_from_device, peer, frame }: &MonitoredFrame) {
        let is_request = *is_from_device == (self.config.settings.role == Role::Master);
        let protocol = self.config.settings.protocol;
        let scada_address =
            if is_request { protocol.destination(frame) } else { protocol.source(frame) };
        let scada_address = scada_address.filter(|_| protocol.has_addresses());
        let site = peer.and_then(|peer| self.site_name(peer));
        self.monitors.show(site.as_deref(), |wants_plaintext| Observation::Frame {
            is_request,
            len: frame.len(),
            scada_address,
            plaintext: wants_plaintext.then(|| frame.clone()),
        });
    }

    /// Once a day, and after a reload.
    pub fn check_keys(&mut self, engine: &Engine, reporter: &mut Reporter, now: Instant) {
        if now < self.key_ages_due_at {
            return;
        }
        self.key_ages_due_at = now + Duration::from_secs(DAY_S);
        for why in self.config.unusable_keys.values() {
            reporter.report_with(Notice::KeyFileUnusable, why, now);
        }
        let (mut sites, date_s) = (engine.health(now).sites, system::date().as_secs());
        sites.retain(|site| key_age(site, date_s) > Some(self.config.settings.max_key_age));
        if let Some(oldest) = sites.iter().min_by_key(|site| site.keys.made_at_s) {
            let days = key_age(oldest, date_s).unwrap_or_default().as_secs() / DAY_S;
            let name = self.site_name(oldest.peer).unwrap_or_default();
            let detail = format!("{} in all; the key of {name} is {days} days old", sites.len());
            reporter.report_with(Notice::KeysOverdue, detail, now);
        }
    }
}
