//! The event loop's part in what an operator asks. It never waits for a client or a disk.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::mpsc::{Sender, SyncSender};
use std::time::Duration;

use sspp::{Address, Instant};

use super::inbox::Letter;
use super::keyholder::{Job, Loaded, News};
use super::monitors::Monitors;
use super::report::Notice;
use super::{Daemon, DaemonError, changes, system};
use crate::config::{Config, DAY_S, SetupError};
use crate::control::finding::{Finding, describe_failure};
use crate::control::status::{PortStatus, key_age, site_name};
use crate::control::{Reply, Request, Sight};
use crate::engine::{Failure, Goal, Role, Sighting, Success, UnitHealth};

/// More could only be a stream of signals, and each would read the same files.
const MAX_WAITING_RELOADS: usize = 32;

pub(super) enum Question {
    Request(Request),
    /// It is answered only if a site was pinged.
    Probe,
    MonitorGone,
}

pub(super) enum Answer {
    Reply(Reply),
    /// For the client's thread to put into words. The last is why a reload was refused.
    Health(Arc<Config>, UnitHealth, [PortStatus; 2], Option<String>),
    /// Only to see whether the client is there.
    Nothing,
}

type Asker = SyncSender<Answer>;

fn tell(asker: &Asker, reply: Reply) {
    asker.try_send(Answer::Reply(reply)).ok();
}

pub(super) struct Operator {
    key_jobs: Sender<Job>,
    /// By the id of their order.
    awaiting_orders: BTreeMap<u64, Asker>,
    awaiting_reloads: VecDeque<Option<Asker>>,
    reload_refusal: Option<String>,
    /// What was wrong at the file, if the latest step of a rotation failed there.
    key_file_problem: Option<String>,
    pub monitors: Monitors,
    pub key_ages_due_at: Instant,
}

impl Operator {
    pub fn new(key_jobs: Sender<Job>) -> Self {
        Self {
            key_jobs,
            awaiting_orders: BTreeMap::new(),
            awaiting_reloads: VecDeque::new(),
            reload_refusal: None,
            key_file_problem: None,
            monitors: Monitors::default(),
            key_ages_due_at: Instant::ORIGIN,
        }
    }

    fn reload(&mut self, asker: Option<Asker>) {
        if self.awaiting_reloads.len() < MAX_WAITING_RELOADS {
            self.awaiting_reloads.push_back(asker);
            self.key_jobs.send(Job::Reload).ok();
        }
    }
}

impl Daemon {
    pub(super) fn read_letters(&mut self) -> Result<(), DaemonError> {
        for letter in self.inbox.take_letters() {
            let now = system::now();
            match letter {
                Letter::Question(question, asker) => self.answer(question, asker, now),
                Letter::Hangup => self.operator.reload(None),
                Letter::Keys(News::Key(outcome, problem)) => {
                    if let Some(problem) = &problem {
                        self.reporter.report_with(Notice::KeyFileUnwritten, problem, now);
                    }
                    self.operator.key_file_problem = problem;
                    self.engine.note_key_outcome(outcome, now);
                }
                Letter::Keys(News::Load(outcome)) => self.finish_reload(*outcome, now),
                Letter::Keys(News::Gone) => return Err(DaemonError::KeyProcessGone),
            }
        }
        self.engine.set_monitored(!self.operator.monitors.is_empty());
        Ok(())
    }

    fn answer(&mut self, question: Question, asker: Asker, now: Instant) {
        let request = match question {
            Question::Request(request) => request,
            Question::MonitorGone => return self.operator.monitors.forget_gone(),
            Question::Probe => {
                let id = self.has_both_ports().then(|| self.engine.probe(now)).flatten();
                return self.operator.awaiting_orders.extend(id.map(|id| (id, asker)));
            }
        };
        match request {
            Request::Status { .. } => {
                let ports = self.attachments.each_ref().map(|attachment| attachment.status());
                let health = self.engine.health(now);
                asker
                    .try_send(Answer::Health(
                        Arc::clone(&self.config),
                        health,
                        ports,
                        self.operator.reload_refusal.clone(),
                    ))
                    .ok();
            }
            Request::FarStatus { unit } => self.give_order(unit, Goal::Status, asker),
            Request::Ping { unit } => self.give_order(unit, Goal::Ping, asker),
            Request::Rotate { unit } => self.give_order(unit, Goal::Rotate, asker),
            Request::Reload => self.operator.reload(Some(asker)),
            Request::Monitor { plaintext } => {
                if self.operator.monitors.add(asker, plaintext) && plaintext {
                    self.reporter.report(Notice::PlaintextMonitored, now);
                }
            }
        }
    }

    fn give_order(&mut self, unit: u16, goal: Goal, asker: Asker) {
        if let Some(why) = Address::new(unit).and_then(|peer| self.config.unusable_keys.get(&peer))
        {
            return tell(&asker, Reply::Failed(Finding::key_unusable(why).text));
        }
        let given = match Address::new(unit) {
            None => Err(Failure::Reloaded),
            Some(_) if !self.has_both_ports() => Err(Failure::NoLine),
            Some(peer) => self.engine.give_order(peer, goal),
        };
        match given {
            Ok(id) => drop(self.operator.awaiting_orders.insert(id, asker)),
            Err(failure) => tell(&asker, Reply::Failed(describe_failure(failure))),
        }
    }

    fn finish_reload(&mut self, outcome: Result<Loaded, SetupError>, now: Instant) {
        self.operator.reload_refusal = outcome.as_ref().err().map(SetupError::to_string);
        let reply = match outcome {
            Ok(Loaded { config, keys }) => {
                let changes = changes::describe(&self.config, &config, &keys);
                self.reporter.report_with(Notice::Reloaded, &changes, now);
                self.stall_watch.set_limit(config.settings.session.max_delay);
                self.engine.reconfigure(config.settings.clone(), keys);
                self.config = Arc::new(config);
                self.operator.key_ages_due_at = now;
                Reply::Reloaded(changes)
            }
            Err(error) => {
                self.reporter.report_with(Notice::ReloadRefused, &error, now);
                Reply::Failed(format!("{error} The old config runs on."))
            }
        };
        if let Some(Some(asker)) = self.operator.awaiting_reloads.pop_front() {
            tell(&asker, reply);
        }
    }

    /// Hands on what the engine has for the key process and for clients.
    pub(super) fn pass_on_results(&mut self) {
        while let Some(task) = self.engine.poll_key_task() {
            self.operator.key_jobs.send(Job::Key(task)).ok();
        }
        while let Some(finished) = self.engine.poll_finished() {
            let Some(asker) = self.operator.awaiting_orders.remove(&finished.id) else { continue };
            let reply = match finished.result {
                Ok(Success::Pong { round_trip }) => {
                    Reply::Pong { round_trip_ms: round_trip.as_millis() as u64 }
                }
                Ok(Success::Status(status)) => Reply::FarStatus(status.into()),
                Ok(Success::Rotated) => Reply::Rotated,
                Err(failure) => {
                    let problem = self.operator.key_file_problem.take();
                    let problem = problem.filter(|_| matches!(failure, Failure::OwnKeys(_)));
                    let detail = problem.map(|problem| format!(": {problem}")).unwrap_or_default();
                    Reply::Failed(describe_failure(failure) + &detail)
                }
            };
            tell(&asker, reply);
        }
        while let Some(sighting) = self.engine.poll_sighting() {
            self.show(&sighting);
        }
    }

    pub(super) fn site_name(&self, address: Address) -> Option<String> {
        self.config.settings.peer(address).map(|peer| site_name(peer, &self.config.settings))
    }

    fn show(&mut self, Sighting { is_from_device, peer, frame }: &Sighting) {
        let is_request = *is_from_device == (self.config.settings.role == Role::Master);
        let protocol = self.config.settings.protocol;
        let scada_address =
            if is_request { protocol.destination(frame) } else { protocol.source(frame) };
        let site = peer.and_then(|peer| self.site_name(peer));
        self.operator.monitors.show(site.as_deref(), |wants_plaintext| Sight::Frame {
            is_request,
            len: frame.len(),
            scada_address,
            plaintext: wants_plaintext.then(|| frame.clone()),
        });
    }

    /// Once a day, and after a reload.
    pub(super) fn check_keys(&mut self, now: Instant) {
        if now < self.operator.key_ages_due_at {
            return;
        }
        self.operator.key_ages_due_at = now + Duration::from_secs(DAY_S);
        for why in self.config.unusable_keys.values() {
            self.reporter.report_with(Notice::KeyFileUnusable, why, now);
        }
        let (mut sites, date_s) = (self.engine.health(now).sites, system::date().as_secs());
        sites.retain(|site| key_age(site, date_s) > Some(self.config.settings.max_key_age));
        if let Some(oldest) = sites.iter().min_by_key(|site| site.keys.made_at_s) {
            let days = key_age(oldest, date_s).unwrap_or_default().as_secs() / DAY_S;
            let name = self.site_name(oldest.peer).unwrap_or_default();
            let detail = format!("{} in all; that of {name} is {days} days old", sites.len());
            self.reporter.report_with(Notice::KeysOverdue, detail, now);
        }
    }
}
