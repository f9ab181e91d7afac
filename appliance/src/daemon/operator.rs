//! The event loop's part in what an operator asks. It never waits for a client or a disk.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use sspp::{Address, Instant};

use super::keyholder::{Job, Loaded, Response};
use super::mailbox::{Answer, Message, Question, ReplyChannel};
use super::monitors::Monitors;
use super::wording::Notice;
use super::{Daemon, DaemonError, changes, system};
use crate::config::{DAY_S, SetupError};
use crate::control::finding::{Finding, describe_failure};
use crate::control::status::{key_age, site_name};
use crate::control::{Observation, Reply, Request};
use crate::engine::{Failure, Goal, MonitoredFrame, Role, Success};

/// More could only be a stream of signals, and each would read the same files.
const MAX_WAITING_RELOADS: usize = 32;

fn tell(client: &ReplyChannel, reply: Reply) {
    client.try_send(Answer::Reply(reply)).ok();
}

pub(super) struct Operator {
    key_jobs: Sender<Job>,
    /// By the id of their management request.
    awaiting_requests: BTreeMap<u64, ReplyChannel>,
    awaiting_reloads: VecDeque<Option<ReplyChannel>>,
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
            awaiting_requests: BTreeMap::new(),
            awaiting_reloads: VecDeque::new(),
            reload_refusal: None,
            key_file_problem: None,
            monitors: Monitors::default(),
            key_ages_due_at: Instant::ORIGIN,
        }
    }

    fn reload(&mut self, client: Option<ReplyChannel>) {
        if self.awaiting_reloads.len() < MAX_WAITING_RELOADS {
            self.awaiting_reloads.push_back(client);
            self.key_jobs.send(Job::Reload).ok();
        }
    }
}

impl Daemon {
    pub(super) fn read_mailbox(&mut self) -> Result<(), DaemonError> {
        for message in self.mailbox.take_messages() {
            let now = system::now();
            match message {
                Message::Question(question, client) => self.answer(question, client, now),
                Message::Hangup => self.operator.reload(None),
                Message::Keys(Response::Key(outcome, problem)) => {
                    if let Some(problem) = &problem {
                        self.reporter.report_with(Notice::KeyFileUnwritten, problem, now);
                    }
                    self.operator.key_file_problem = problem;
                    self.engine.on_key_outcome(outcome, now);
                }
                Message::Keys(Response::Load(outcome)) => self.finish_reload(*outcome, now),
                Message::Keys(Response::Gone) => return Err(DaemonError::KeyProcessGone),
            }
        }
        self.engine.set_monitored(!self.operator.monitors.is_empty());
        Ok(())
    }

    fn answer(&mut self, question: Question, client: ReplyChannel, now: Instant) {
        let request = match question {
            Question::Request(request) => request,
            Question::MonitorGone => return self.operator.monitors.forget_gone(),
            Question::Probe => {
                let id = self.has_both_ports().then(|| self.engine.probe(now)).flatten();
                return self.operator.awaiting_requests.extend(id.map(|id| (id, client)));
            }
        };
        match request {
            Request::Status { .. } => {
                let ports = self.attachments.each_ref().map(|attachment| attachment.status());
                let health = self.engine.health(now);
                client
                    .try_send(Answer::Health(
                        Arc::clone(&self.config),
                        health,
                        ports,
                        self.operator.reload_refusal.clone(),
                    ))
                    .ok();
            }
            Request::FarStatus { unit } => self.send_request(unit, Goal::Status, client),
            Request::Ping { unit } => self.send_request(unit, Goal::Ping, client),
            Request::Rotate { unit } => self.send_request(unit, Goal::Rotate, client),
            Request::Reload => self.operator.reload(Some(client)),
            Request::Monitor { plaintext } => {
                if self.operator.monitors.add(client, plaintext) && plaintext {
                    self.reporter.report(Notice::PlaintextMonitored, now);
                }
            }
        }
    }

    fn send_request(&mut self, unit: u16, goal: Goal, client: ReplyChannel) {
        if let Some(why) = Address::new(unit).and_then(|peer| self.config.unusable_keys.get(&peer))
        {
            return tell(&client, Reply::Failed(Finding::key_unusable(why).text));
        }
        let sent = match Address::new(unit) {
            None => Err(Failure::Reloaded),
            Some(_) if !self.has_both_ports() => Err(Failure::NoLine),
            Some(peer) => self.engine.request(peer, goal),
        };
        match sent {
            Ok(id) => drop(self.operator.awaiting_requests.insert(id, client)),
            Err(failure) => tell(&client, Reply::Failed(describe_failure(failure))),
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
        if let Some(Some(client)) = self.operator.awaiting_reloads.pop_front() {
            tell(&client, reply);
        }
    }

    /// Hands on what the engine has for the key process and for clients.
    pub(super) fn pass_on_results(&mut self) {
        while let Some(task) = self.engine.poll_key_task() {
            self.operator.key_jobs.send(Job::Key(task)).ok();
        }
        while let Some(finished) = self.engine.poll_finished() {
            let Some(client) = self.operator.awaiting_requests.remove(&finished.id) else {
                continue;
            };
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
            tell(&client, reply);
        }
        while let Some(sighting) = self.engine.poll_monitored() {
            self.show(&sighting);
        }
    }

    pub(super) fn site_name(&self, address: Address) -> Option<String> {
        self.config.settings.peer(address).map(|peer| site_name(peer, &self.config.settings))
    }

    fn show(&mut self, MonitoredFrame { is_from_device, peer, frame }: &MonitoredFrame) {
        let is_request = *is_from_device == (self.config.settings.role == Role::Master);
        let protocol = self.config.settings.protocol;
        let scada_address =
            if is_request { protocol.destination(frame) } else { protocol.source(frame) };
        let site = peer.and_then(|peer| self.site_name(peer));
        self.operator.monitors.show(site.as_deref(), |wants_plaintext| Observation::Frame {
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
