//! The master unit's client: one job at a time, each a few requests to one site.
//!
//! A request that goes unanswered is followed by a handshake. That mends a lost session, shows which
//! key the site holds, and tells a silent site from one that knows no requests.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use sspp::{Address, Control, CryptoError, Endpoint, Instant, Spread};

use super::tasks::{STORAGE_GRACE, Tasks};
use super::text::{FarStatus, Request, Response};
use crate::engine::change::{Change, Verdict};
use crate::engine::event::Failure;
use crate::engine::inventory::FarInventory;
use crate::engine::line::ManagementMessage;
use crate::engine::settings::Settings;
use crate::keys::{Done, Enrolment, KeyFault, KeyOutcome, TaggedShare, Work};

const MAX_JOBS: usize = 64;
const MAX_LOST_REQUESTS: u8 = 3;
/// Two under each key.
const MAX_LOST_CALLS: u8 = 4;
const PENDING_PAUSE: Duration = Duration::from_millis(500);
const MAX_PENDING_RESPONSES: u8 = 40;
/// Longer than a select holds the line.
const MAX_WAIT_FOR_TURN: Duration = Duration::from_secs(30);
/// So many of a peer's fragments put off the end of a step. Anyone could send them.
const MAX_FRAGMENTS_HEARD: u8 = 64;
const MAX_WAIT_FOR_DISK: Duration = Duration::from_secs(30);
const MIN_RESUME_INTERVAL: Duration = Duration::from_secs(600);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    Ping,
    Status,
    /// A site that does not know the request gives its status instead.
    Inventory,
    /// A ping that is tried only once. With no session, it draws out which key the site has.
    Probe,
    Rotate,
    /// Gives the site a new key with its other master unit.
    Enrol(Enrolment),
    /// Takes that key away.
    Revoke,
    /// One step in a change of its settings.
    Change(Change),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Success {
    Pong { round_trip: Duration },
    Status(FarStatus),
    Inventory(FarInventory),
    Rotated,
    Enrolled(TaggedShare),
    Revoked,
    Changed(Verdict),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Finished {
    pub id: u64,
    pub peer: Address,
    pub goal: Goal,
    pub result: Result<Success, Failure>,
}

#[derive(Clone, Copy)]
enum Step {
    Start,
    RequestDue { request: Request, from: Instant },
    Requested { request: Request, at: Instant },
    CallDue,
    Called,
    Keeping { ticket: u64 },
}

/// How far a rotation has come.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Begun,
    Agreed,
    KeyChanged,
    /// The endpoint may do these two while the key is being stored.
    Called,
    Reopened,
}

struct Job {
    id: u64,
    peer: Address,
    goal: Goal,
    step: Step,
    /// When the step has failed.
    until: Instant,
    lost_requests: u8,
    lost_calls: u8,
    pending_responses: u8,
    has_responded: bool,
    stage: Stage,
}

impl Job {
    fn has_changed_key(&self) -> bool {
        !matches!(self.stage, Stage::Begun | Stage::Agreed)
    }

    fn send(&mut self, request: Request, from: Instant) {
        (self.step, self.until) = (Step::RequestDue { request, from }, from + MAX_WAIT_FOR_TURN);
    }

    fn keep(&mut self, ticket: u64, now: Instant) {
        (self.step, self.until) = (Step::Keeping { ticket }, now + MAX_WAIT_FOR_DISK);
    }

    /// Each fragment waits for a turn of its own.
    fn allow_for_fragments(&mut self, now: Instant) {
        if !matches!(self.step, Step::Keeping { .. }) {
            self.until = self.until.max(now + MAX_WAIT_FOR_TURN);
        }
    }

    /// The reason to give up, if there is one.
    fn on_timeout(&mut self, now: Instant) -> Option<Failure> {
        match self.step {
            Step::Requested { .. } => self.lost_requests += 1,
            Step::Called => self.lost_calls += 1,
            Step::Keeping { .. } => return Some(Failure::OwnKeys(KeyFault::CannotStore)),
            Step::Start | Step::RequestDue { .. } | Step::CallDue => return Some(Failure::NoTurn),
        }
        (self.step, self.until) = (Step::CallDue, now + MAX_WAIT_FOR_TURN);
        // A handshake comes before each retry.
        match self.lost_requests >= MAX_LOST_REQUESTS {
            true if !self.has_responded && self.lost_calls == 0 => Some(Failure::NotUnderstood),
            true => Some(Failure::Silent),
            false => (self.goal == Goal::Probe || self.lost_calls >= MAX_LOST_CALLS)
                .then_some(Failure::Silent),
        }
    }
}

#[derive(Default)]
pub struct Client {
    answer_wait: Duration,
    /// The first is under way.
    jobs: VecDeque<Job>,
    last_id: u64,
    finished: VecDeque<Finished>,
    resumed_at: BTreeMap<Address, Instant>,
    /// The request that is in a peer's outbox, and its job.
    spreading: Option<(Address, u64, Request)>,
    /// Since we last sent one.
    fragments_heard: u8,
}

impl Client {
    pub fn set_limits(&mut self, settings: &Settings) {
        self.answer_wait = settings.session.max_delay + settings.session.handshake_time();
    }

    pub fn add(&mut self, peer: Address, goal: Goal) -> Result<u64, Failure> {
        if self.jobs.len() + self.finished.len() >= MAX_JOBS {
            return Err(Failure::TooManyJobs);
        }
        self.last_id += 1;
        self.jobs.push_back(Job {
            id: self.last_id,
            peer,
            goal,
            step: Step::Start,
            until: Instant::ORIGIN,
            lost_requests: 0,
            lost_calls: 0,
            pending_responses: 0,
            has_responded: false,
            stage: Stage::Begun,
        });
        Ok(self.last_id)
    }

    /// The site is back under its old key, so a rotation was cut short.
    pub fn resume_rotation(&mut self, peer: Address, now: Instant) {
        self.resumed_at.retain(|_, at| now.since(*at) < MIN_RESUME_INTERVAL);
        let is_rotating = self.jobs.iter().any(|job| (job.peer, job.goal) == (peer, Goal::Rotate));
        // Half the room is kept for an operator's requests.
        if !is_rotating && !self.resumed_at.contains_key(&peer) && self.jobs.len() < MAX_JOBS / 2 {
            let added = self.add(peer, Goal::Rotate);
            self.resumed_at.extend(added.map(|_| (peer, now)));
        }
    }

    pub fn finished(&self) -> &VecDeque<Finished> {
        &self.finished
    }

    pub fn poll_finished(&mut self) -> Option<Finished> {
        self.finished.pop_front()
    }

    fn finish(&mut self, result: Result<Success, Failure>) {
        let Some(job @ Job { id, peer, goal, .. }) = self.jobs.pop_front() else { return };
        let result = result.map_err(|failure| match failure {
            Failure::OwnKeys(_) => failure,
            _ if job.has_changed_key() => Failure::OldSessionKept,
            _ => failure,
        });
        self.finished.push_back(Finished { id, peer, goal, result });
    }

    pub fn fail_where(&mut self, is_affected: impl Fn(Address) -> bool, failure: Failure) {
        self.jobs.retain(|&Job { id, peer, goal, .. }| {
            let finished = Finished { id, peer, goal, result: Err(failure) };
            self.finished.extend(is_affected(peer).then_some(finished));
            !is_affected(peer)
        });
    }

    fn job_for(&mut self, peer: Address) -> Option<&mut Job> {
        self.jobs.front_mut().filter(|job| job.peer == peer)
    }

    /// Returns a peer that has just failed to answer.
    pub fn advance(&mut self, tasks: &mut Tasks, now: Instant) -> Option<Address> {
        let job = self.jobs.front_mut()?;
        let mut silent_peer = None;
        if !matches!(job.step, Step::Start) && job.until <= now {
            silent_peer =
                matches!(job.step, Step::Requested { .. } | Step::Called).then_some(job.peer);
            if let Some(failure) = job.on_timeout(now) {
                self.finish(Err(failure));
            }
        }
        if let Some(job) = self.jobs.front_mut().filter(|job| matches!(job.step, Step::Start)) {
            match job.goal {
                Goal::Ping | Goal::Probe => job.send(Request::Ping, now),
                Goal::Status => job.send(Request::Status, now),
                Goal::Inventory => job.send(Request::Inventory, now),
                Goal::Enrol(enrolment) => job.send(Request::Enrol(enrolment), now),
                Goal::Revoke => job.send(Request::Revoke, now),
                Goal::Change(change) => job.send(Request::Change(change), now),
                // Its answer shows that the site has left the old session.
                Goal::Rotate if job.has_changed_key() => job.send(Request::Ping, now),
                Goal::Rotate => job.keep(tasks.push(job.peer, Work::Propose), now),
            }
        }
        silent_peer
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.jobs.front().map(|job| job.until)
    }

    pub fn next_message(&self, endpoint: &Endpoint, now: Instant) -> Option<ManagementMessage> {
        let &Job { peer, step, goal, .. } = self.jobs.front()?;
        let (control, from) = match step {
            Step::RequestDue { from, .. } if endpoint.has_working_session(peer, now) => {
                (endpoint.urgency(peer, Control::Begin, now).map(|_| Control::Begin), from)
            }
            Step::RequestDue { from, .. } if goal == Goal::Probe => (None, from),
            Step::RequestDue { .. } | Step::CallDue => (Some(Control::Open), now),
            _ => return None,
        };
        let stores = matches!(goal, Goal::Rotate | Goal::Enrol(_) | Goal::Revoke | Goal::Change(_));
        let storage_time = STORAGE_GRACE * u32::from(stores);
        Some(ManagementMessage { peer, control, from, storage_time, is_probe: goal == Goal::Probe })
    }

    pub fn write(
        &self,
        endpoint: &mut Endpoint,
        now: Instant,
        line: &mut Vec<u8>,
    ) -> Result<(), CryptoError> {
        if let Some(&Job { peer, step: Step::RequestDue { request, .. }, .. }) = self.jobs.front() {
            if !endpoint.has_working_session(peer, now) {
                return endpoint.send_probe(peer, line);
            }
            endpoint.send_request(peer, (&request.encode(), request.key()), now, line)?;
        }
        Ok(())
    }

    pub fn on_sent(&mut self, message: ManagementMessage, at: Instant, until: Instant) {
        let Some(job) = self.jobs.front_mut() else { return };
        job.step = match (message.control, job.step) {
            (Some(Control::Open), _) => Step::Called,
            (None, Step::RequestDue { request, .. }) => Step::Requested { request, at },
            _ => return,
        };
        job.until = until + self.answer_wait;
    }

    pub fn peer(&self) -> Option<Address> {
        self.jobs.front().map(|job| job.peer)
    }

    fn due_request(&self) -> Option<(Address, u64, Request)> {
        let &Job { peer, id, step: Step::RequestDue { request, .. }, .. } = self.jobs.front()?
        else {
            return None;
        };
        Some((peer, id, request))
    }

    pub fn spread_request(
        &mut self,
        endpoint: &mut Endpoint,
        now: Instant,
    ) -> Result<(), CryptoError> {
        self.spreading = self.due_request();
        self.spreading.map_or(Ok(()), |(peer, _, request)| {
            endpoint.spread_request(peer, (&request.encode(), request.key()), now)
        })
    }

    pub fn withdraw_unwanted(&mut self, endpoint: &mut Endpoint) {
        let due = self.due_request();
        if let Some((peer, ..)) = self.spreading.take_if(|spreading| Some(*spreading) != due) {
            endpoint.withdraw_request(peer);
        }
    }

    /// `finished` is the message whose last fragment it was.
    pub fn on_fragment_sent(
        &mut self,
        peer: Address,
        finished: Option<Spread>,
        endpoint: &Endpoint,
        now: Instant,
    ) {
        if finished == Some(Spread::Open) {
            self.on_called(peer, now);
        }
        let Some(job) = self.job_for(peer) else { return };
        job.step = match (finished, job.step) {
            (Some(Spread::Request), Step::RequestDue { request, .. }) => {
                Step::Requested { request, at: now }
            }
            (Some(Spread::Open), Step::RequestDue { .. })
                if !endpoint.has_working_session(peer, now) =>
            {
                Step::Called
            }
            (_, step) => step,
        };
        job.allow_for_fragments(now);
        self.fragments_heard = 0;
    }

    pub fn on_fragment_heard(&mut self, peer: Address, now: Instant) {
        let is_credible = self.fragments_heard < MAX_FRAGMENTS_HEARD;
        if let Some(job) = self.job_for(peer).filter(|_| is_credible) {
            job.allow_for_fragments(now);
            self.fragments_heard += 1;
        }
    }

    /// If that answer was any good, the job has moved on already.
    pub fn on_answer_ended(&mut self, peer: Address, now: Instant) {
        if let Some(job) = self
            .job_for(peer)
            .filter(|job| matches!(job.step, Step::Requested { .. } | Step::Called))
        {
            job.until = now;
        }
    }

    /// The endpoint has sent an OPN, for whatever reason.
    pub fn on_called(&mut self, peer: Address, until: Instant) {
        let until = until + self.answer_wait;
        let Some(job) = self.job_for(peer) else { return };
        if job.stage == Stage::KeyChanged {
            job.stage = Stage::Called;
        }
        if matches!(job.step, Step::CallDue) {
            (job.step, job.until) = (Step::Called, until);
        }
    }

    /// A rotation starts again too, since a site that has restarted has forgotten its offer.
    pub fn on_session(&mut self, peer: Address) {
        let Some(job) = self.job_for(peer) else { return };
        if job.has_changed_key() {
            job.stage = Stage::Reopened;
        }
        if matches!(job.step, Step::Called | Step::CallDue) {
            job.step = Step::Start;
        }
    }

    /// The endpoint calls such a site by itself.
    pub fn on_session_lost(&mut self, peer: Address, now: Instant) {
        let until = now + self.answer_wait;
        if let Some(job) =
            self.job_for(peer).filter(|job| matches!(job.step, Step::Requested { .. }))
        {
            (job.step, job.until) = (Step::Called, until);
            job.lost_requests = job.lost_requests.saturating_add(1);
            job.has_responded = true;
            if job.lost_requests > MAX_LOST_REQUESTS {
                self.finish(Err(Failure::Silent));
            }
        }
    }

    pub fn on_key_changed(&mut self, peer: Address, ticket: u64, now: Instant) {
        if let Some(job) = self.job_for(peer).filter(|job| job.stage == Stage::Agreed) {
            job.stage = Stage::KeyChanged;
            job.keep(ticket, now);
        }
    }

    pub fn take_response(&mut self, peer: Address, text: &[u8], tasks: &mut Tasks, now: Instant) {
        let Some(job) = self.job_for(peer) else { return };
        let Step::Requested { request, at } = job.step else { return };
        job.has_responded = true;
        let result = match (request, Response::decode(text)) {
            (Request::Ping, Some(Response::Pong)) if job.goal == Goal::Rotate => {
                Ok(Success::Rotated)
            }
            (Request::Ping, Some(Response::Pong)) => {
                Ok(Success::Pong { round_trip: now.since(at) })
            }
            (Request::Status, Some(Response::Status(status))) => Ok(Success::Status(status)),
            (Request::Inventory, Some(Response::Inventory(it))) => Ok(Success::Inventory(it)),
            (Request::Inventory, Some(Response::Unknown)) => return job.send(Request::Status, now),
            (Request::Enrol(_), Some(Response::Enrolled(share))) => Ok(Success::Enrolled(share)),
            (Request::Revoke, Some(Response::Revoked)) => Ok(Success::Revoked),
            (Request::Change(_), Some(Response::Changed(it))) => Ok(Success::Changed(it)),
            (Request::Propose(_), Some(Response::Offer(share))) => {
                return job.keep(tasks.push(job.peer, Work::Agree(share)), now);
            }
            (_, Some(Response::Pending)) if job.pending_responses < MAX_PENDING_RESPONSES => {
                job.pending_responses += 1;
                return job.send(request, now + PENDING_PAUSE);
            }
            (_, Some(Response::Pending)) => Err(Failure::FarKeys(KeyFault::CannotStore)),
            (_, Some(Response::Failed(fault))) => Err(Failure::FarKeys(fault)),
            // A true response of a commit comes under the new key, and has ended this step.
            _ => Err(Failure::NotUnderstood),
        };
        self.finish(result);
    }

    pub fn take_outcome(&mut self, outcome: KeyOutcome, endpoint: &mut Endpoint, now: Instant) {
        let KeyOutcome { task, result, .. } = outcome;
        let is_awaited =
            |job: &&mut Job| matches!(job.step, Step::Keeping { ticket } if ticket == task.ticket);
        let job = self.jobs.front_mut().filter(is_awaited);
        match (result, job) {
            (Ok(Done::Agreed { next }), job) => {
                endpoint.set_next_key(task.peer, Some(next));
                if let Some(job) = job {
                    job.stage = Stage::Agreed;
                    job.send(Request::Commit, now);
                }
            }
            (Ok(Done::Proposed(proposal)), Some(job)) => job.send(Request::Propose(proposal), now),
            (Ok(Done::Promoted), Some(job)) => {
                (job.lost_requests, job.lost_calls) = (0, 0);
                (job.step, job.until) = match job.stage {
                    Stage::Reopened => (Step::Start, now),
                    Stage::Called => (Step::Called, now + self.answer_wait),
                    _ => (Step::CallDue, now + MAX_WAIT_FOR_TURN),
                };
            }
            (Err(fault), Some(_)) => self.finish(Err(Failure::OwnKeys(fault))),
            _ => {}
        }
    }
}
