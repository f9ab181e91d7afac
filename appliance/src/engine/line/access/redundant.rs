//! A master unit whose line has another. It is active from its own master's poll until it hears the
//! other's traffic, and then its usual scheme has the line. Otherwise it stands by: it answers the
//! sites that are still its own, and does what its operator asks.
//!
//! Those requests go in the other master's pauses. If there are none they go behind a reply, and the
//! active unit holds its next poll back. Two units that cannot hear each other, as on four wires,
//! collide once instead. The request then goes again while that poll times out, and the active unit,
//! which hears the site answer, waits until the job is done.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use sspp::{Address, Control, Envelope, Instant, RateLimit, Urgency};

use super::master::{MAX_REQUEST_WAIT, answer_limit, answer_wait};
use super::pauses::Pauses;
use super::scheme::{MediumAccess, Next, Situation};
use crate::engine::activity::{Activity, Overheard};
use crate::engine::event::Event;
use crate::engine::line::burst::{Burst, FragmentSent, ManagementMessage};
use crate::engine::settings::Settings;

/// The longest that a site's disk keeps its response back.
const STORAGE_WAIT: Duration = Duration::from_millis(200);
/// After a job that took the line from polls, they get this many times as long. The limit is within
/// a request's wait for its turn.
const REST_FACTOR: u32 = 4;
const MAX_REST: Duration = Duration::from_secs(20);
/// A site that has restarted calls one master unit this often, and then the other.
const CALLS_TO_EACH: u8 = 2;
const MESSAGES_IN_TWO_JOBS: u32 = 12;

/// A message of ours that should be answered.
#[derive(Clone, Copy)]
struct Awaited {
    site: Address,
    until: Instant,
    may_have_collided: bool,
}

/// A site that the other master unit has been heard to poll.
#[derive(Clone, Copy)]
struct Taken {
    at: Instant,
    /// Its calls to us since. If they go on, the other has not answered it.
    calls: u8,
}

/// The operator's job that is under way.
#[derive(Default)]
struct Job {
    site: Option<Address>,
    /// Since when its next message has been ready.
    ready_since: Option<Instant>,
    /// When it first took the line from polls.
    intruded_at: Option<Instant>,
    /// Its next message goes on from its last.
    has_floor: bool,
    resumes_at: Instant,
    has_lost_session: bool,
    awaited: Option<Awaited>,
}

pub(super) struct Redundant {
    scheme: Box<dyn MediumAccess>,
    own: Address,
    has_other: bool,
    is_active: bool,
    /// It is the primary, or has polled. Until then no site is its own.
    may_answer: bool,
    answer_wait: Duration,
    handshake_time: Duration,
    max_quiet: Duration,
    /// What is overheard may be a replay. So only this many of its control messages may hold a frame
    /// back until it is stale, and the rest for `max_hold`.
    long_holds: RateLimit,
    is_long_hold: bool,
    max_hold: Duration,
    held_since: Option<Instant>,
    /// None for a site that we have polled since.
    taken: BTreeMap<Address, Option<Taken>>,
    /// The site that we have just taken back, and how long its BEG is waited for.
    regained: Option<(Address, Option<Instant>)>,
    /// When we last took over, the sites polled since, and one whose first poll is unanswered.
    took_over_at: Option<Instant>,
    polled: BTreeSet<Address>,
    awaits_retry: Option<Address>,
    /// Of the other's traffic.
    pauses: Pauses,
    /// The last of that traffic, and whether the other's own message came just before a site's.
    overheard: Option<Overheard>,
    hears_other: bool,
    overheard_at: Instant,
    /// The line is left to the other's control messages until then.
    left_until: Instant,
    caller: Option<Address>,
    answers: RateLimit,
    job: Job,
    rest_until: Instant,
}

impl Redundant {
    pub fn new(settings: &Settings, scheme: Box<dyn MediumAccess>) -> Self {
        Self {
            scheme,
            own: settings.session.address,
            has_other: settings.redundancy.is_some(),
            is_active: settings.redundancy.is_none(),
            may_answer: !settings.is_standby(),
            answer_wait: answer_wait(settings),
            handshake_time: settings.session.handshake_time(),
            max_quiet: settings.max_quiet,
            long_holds: RateLimit::new(
                MESSAGES_IN_TWO_JOBS,
                (settings.session.handshake_time() + STORAGE_WAIT) * 2,
            ),
            is_long_hold: false,
            max_hold: Duration::ZERO,
            held_since: None,
            taken: BTreeMap::new(),
            regained: None,
            took_over_at: None,
            polled: BTreeSet::new(),
            awaits_retry: None,
            pauses: Pauses::new(answer_wait(settings)),
            overheard: None,
            hears_other: false,
            overheard_at: Instant::ORIGIN,
            left_until: Instant::ORIGIN,
            caller: None,
            answers: answer_limit(settings),
            job: Job::default(),
            rest_until: Instant::ORIGIN,
        }
    }

    fn on_overheard(
        &mut self,
        heard @ Overheard { site, is_from_site, is_data }: Overheard,
        now: Instant,
    ) {
        let follows_request = self.overheard.replace(heard).is_some_and(|last| !last.is_from_site);
        (self.hears_other, self.overheard_at) = (!is_from_site || follows_request, now);
        self.is_long_hold = !is_data && self.long_holds.allow(now);
        self.left_until = now
            + match (is_data, is_from_site) {
                (true, _) => Duration::ZERO,
                (false, false) => self.answer_wait + STORAGE_WAIT,
                (false, true) if self.hears_other => Duration::ZERO,
                (false, true) => self.handshake_time + STORAGE_WAIT,
            };
        if is_data {
            (self.is_active, self.job.has_floor, self.job.resumes_at) = (false, false, now);
            self.pauses.end(now);
            self.pauses.start(now);
        }
        match site.and_then(|site| self.taken.get_mut(&site)) {
            Some(taken) if is_data => *taken = Some(Taken { at: now, calls: 0 }),
            Some(Some(taken)) => taken.calls = 0,
            _ => {}
        }
    }

    /// A message that has begun by then may go on, but noise cannot keep the line for ever.
    fn after_answer(&self, until: Instant, situation: &Situation) -> Instant {
        let until = until + situation.carrier.lag;
        let arriving = situation.carrier.message_may_go_on_until();
        arriving.map_or(until, |at| at.clamp(until, until + self.handshake_time))
    }

    fn owed_to_caller(&self, situation: &Situation) -> Option<Burst> {
        let (site, now) = (self.caller?, situation.now);
        let taken = self.taken.get(&site)?;
        let is_taken =
            taken.is_some_and(|it| now <= it.at + self.max_quiet && it.calls <= CALLS_TO_EACH);
        let control = [Control::Accept, Control::Error]
            .into_iter()
            .find(|&control| situation.urgency(site, control).is_some())?;
        (self.may_answer && !is_taken && self.answers.ready_at() <= now)
            .then(|| Burst::control(site, control))
    }

    /// A call that we left to the other shows that our session with the site is gone.
    fn answer_regained(&mut self, situation: &Situation) -> Option<Next> {
        let next = match self.regained? {
            (site, None) => situation
                .urgency(site, Control::Accept)
                .filter(|urgency| *urgency != Urgency::WithData)
                .map(|_| Next::Send(Burst::control(site, Control::Accept))),
            (_, Some(until)) => Some(self.after_answer(until, situation))
                .filter(|until| situation.now < *until)
                .map(|until| Next::Wait(Some(until))),
        };
        self.regained.take_if(|_| next.is_none());
        next
    }

    /// A takeover may cost a poll. Calls to the other sites must not cost its retry too.
    fn carry_polls(&mut self, situation: &Situation) -> Next {
        let until = self.took_over_at.map(|at| at + self.max_quiet);
        let until = until.filter(|&until| self.awaits_retry.is_some() && situation.now < until);
        match self.scheme.choose(situation) {
            Next::Send(Burst {
                controls: [Some((site, Control::Open)), _],
                management: None,
                ..
            }) if until.is_some()
                && situation.backlog.frame.is_none()
                && self.awaits_retry != Some(site) =>
            {
                Next::Wait(until)
            }
            next => next,
        }
    }

    fn stand_by(&mut self, situation: &Situation) -> Next {
        let now = situation.now;
        if let Some(Awaited { site, until, may_have_collided }) = self.job.awaited {
            let facts = situation.endpoint.session_facts(site, now);
            let round_trip = facts.map(|facts| facts.round_trip).unwrap_or_default();
            let until = self.after_answer(until + round_trip, situation);
            if now < until {
                return Next::Wait(Some(until));
            }
            (self.job.awaited, self.job.has_floor) = (None, may_have_collided);
            if may_have_collided {
                return Next::AnswerEnded(site);
            }
        }
        if let Some(burst) = self.owed_to_caller(situation) {
            return Next::Send(burst);
        }
        let lost = self.job.site.filter(|_| self.job.has_lost_session);
        let call = lost.map(|site| (now, Burst::control(site, Control::Open)));
        let message = situation.backlog.management.map(|it| (it.from, Burst::management(it)));
        match message.or(call) {
            Some((from, burst)) => Next::at(self.turn_at(from.max(now), now), burst, now),
            None => Next::Wait(None),
        }
    }

    /// When the job's next message may go.
    fn turn_at(&mut self, from: Instant, now: Instant) -> Instant {
        if self.job.has_floor {
            return from;
        }
        let from = from.max(self.job.resumes_at);
        // If we are not heard, the active unit also waits after our exchange, and we hear its polls late.
        let work = self.handshake_time * if self.hears_other { 2 } else { 5 } / 2;
        let in_pause = self.pauses.idle_at(from, work);
        let ready_since = *self.job.ready_since.get_or_insert(from);
        let patience = MAX_REQUEST_WAIT * u32::from(self.pauses.have_room_for(work));
        let intrudes_at = (ready_since + patience).max(self.rest_until).max(from);
        // A rest can end at any time after a reply, and so just as the next poll starts.
        let is_behind_reply = self.overheard.is_some_and(|last| last.is_from_site)
            && self.overheard_at >= self.rest_until;
        if intrudes_at > now {
            in_pause.min(intrudes_at)
        } else if in_pause > now && is_behind_reply {
            self.job.intruded_at.get_or_insert(now);
            now
        } else {
            in_pause
        }
    }
}

impl MediumAccess for Redundant {
    fn reconfigure(&mut self, settings: &Settings) {
        self.scheme.reconfigure(settings);
        (self.has_other, self.max_quiet) = (settings.redundancy.is_some(), settings.max_quiet);
        self.is_active |= !self.has_other;
        let sites = settings.peers.iter().map(|peer| peer.address).filter(|_| self.has_other);
        self.taken = sites.map(|at| (at, self.taken.get(&at).copied().flatten())).collect();
        self.max_hold = settings.session.max_delay * 3 / 4;
    }

    fn handle(&mut self, activity: Activity, now: Instant) {
        self.scheme.handle(activity, now);
        match activity {
            Activity::FromDevice { to, refusal: None, .. } => {
                if !self.is_active {
                    (self.took_over_at, self.polled) = (Some(now), BTreeSet::new());
                }
                (self.is_active, self.may_answer) = (true, true);
                let site = to.and_then(|route| route.peer());
                self.awaits_retry = site.filter(|&site| self.polled.insert(site));
                if let Some(site) =
                    site.filter(|it| self.taken.get_mut(it).and_then(Option::take).is_some())
                {
                    self.regained = Some((site, None));
                }
            }
            Activity::ToDevice { .. } => self.awaits_retry = None,
            Activity::Authenticated(site) => {
                self.regained.take_if(|(regained, until)| *regained == site && until.is_some());
            }
            Activity::Overheard(overheard) => self.on_overheard(overheard, now),
            Activity::Message(Envelope { source, destination, is_call, .. }) => {
                self.caller = Some(source).filter(|_| destination == Some(self.own));
                if let Some(Some(taken)) = self.caller.and_then(|it| self.taken.get_mut(&it)) {
                    taken.calls = taken.calls.saturating_add(is_call.into());
                }
                if self.job.awaited.take_if(|it| Some(it.site) == self.caller).is_some() {
                    self.job.has_floor = !self.hears_other && self.job.intruded_at.is_some();
                    // A poll that has been held back goes between two exchanges.
                    if self.hears_other {
                        (self.overheard, self.job.resumes_at) = (None, now + self.answer_wait);
                    }
                }
            }
            Activity::Event(Event::Protocol(sspp::Event::SessionLost(site)), _) => {
                self.job.has_lost_session |= self.job.site == Some(site);
            }
            _ => {}
        }
    }

    fn choose(&mut self, situation: &Situation) -> Next {
        let (now, backlog) = (situation.now, &situation.backlog);
        if self.job.site != backlog.managed {
            let took = self.job.intruded_at.map(|at| now.since(at) * REST_FACTOR);
            self.rest_until = took.map_or(self.rest_until, |took| now + took.min(MAX_REST));
            self.job = Job { site: backlog.managed, ..Job::default() };
        }
        self.is_active |= backlog.frame.is_some_and(|frame| frame.is_whole);
        self.held_since = backlog.frame.and(self.held_since.or(Some(now)));
        if self.overheard.is_some_and(|last| !last.is_data) {
            let until = self.after_answer(self.left_until, situation);
            let held_since = self.held_since.filter(|_| !self.is_long_hold);
            let until = held_since.map_or(until, |since| until.min(since + self.max_hold));
            if now < until {
                return Next::Wait(Some(until));
            }
        }
        match self.is_active {
            true => self.answer_regained(situation).unwrap_or_else(|| self.carry_polls(situation)),
            false => self.stand_by(situation),
        }
    }

    fn on_sent(&mut self, burst: &Burst, is_more_waiting: bool, time: Range<Instant>) {
        self.scheme.on_sent(burst, is_more_waiting, time.clone());
        if let Some((_, until)) = &mut self.regained {
            *until = Some(time.end + self.answer_wait);
        }
        self.held_since.take_if(|_| burst.frame.is_some() && !is_more_waiting);
        let (site, storage_time) = match (burst.controls, burst.management) {
            _ if self.is_active => return,
            ([Some((_, Control::Begin)), _], _) => return self.job.has_floor = true,
            ([Some((site, Control::Open)), _], _) => (site, Duration::ZERO),
            (_, Some(ManagementMessage { peer, storage_time, .. })) => (peer, storage_time),
            _ => {
                self.answers.allow(time.end);
                return;
            }
        };
        let until = time.end + self.answer_wait + storage_time;
        let may_have_collided = self.job.intruded_at.is_some() && !self.job.has_floor;
        self.job.awaited = Some(Awaited { site, until, may_have_collided });
        (self.job.ready_since, self.job.has_floor, self.job.has_lost_session) =
            (None, false, false);
    }

    fn on_fragment_sent(&mut self, sent: FragmentSent) {
        self.scheme.on_fragment_sent(sent);
    }

    fn is_self_paced(&self) -> bool {
        self.scheme.is_self_paced()
    }

    fn is_standing_by(&self) -> bool {
        !self.is_active
    }
}
