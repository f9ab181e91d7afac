//! A master unit whose line has another. It is active from its own master's poll until it hears the
//! other's traffic, and then its usual scheme has the line. Otherwise it stands by: it answers the
//! sites that are still its own, and does what its operator asks.
//!
//! Those requests go in the other master's pauses. If there are none they go behind a reply, and the
//! active unit holds its next poll back. Two units that cannot hear each other, as on four wires,
//! collide once instead. The request then goes again while that poll times out, and the active unit,
//! which hears the site answer, waits until the job is done.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use sspp::{Address, Control, Envelope, Instant, RateLimit};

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

/// A message of ours that should be answered.
#[derive(Clone, Copy)]
struct Awaited {
    site: Address,
    until: Instant,
    may_have_collided: bool,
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
    /// When the other was last heard with each site, unless we have polled that since.
    taken_at: BTreeMap<Address, Option<Instant>>,
    /// Of the other's traffic.
    pauses: Pauses,
    /// The last of that traffic, and whether the other's own message came just before a site's.
    overheard: Option<Overheard>,
    hears_other: bool,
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
            taken_at: BTreeMap::new(),
            pauses: Pauses::new(answer_wait(settings)),
            overheard: None,
            hears_other: false,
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
        self.hears_other = !is_from_site || follows_request;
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
            site.and_then(|site| self.taken_at.get_mut(&site))
                .into_iter()
                .for_each(|at| *at = Some(now));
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
        let is_taken = self.taken_at.get(&site)?.is_some_and(|at| now <= at + self.max_quiet);
        let control = [Control::Accept, Control::Error]
            .into_iter()
            .find(|&control| situation.urgency(site, control).is_some())?;
        (self.may_answer && !is_taken && self.answers.ready_at() <= now)
            .then(|| Burst::control(site, control))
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
        let is_behind_reply = self.overheard.is_some_and(|last| last.is_from_site);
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
        self.taken_at = sites.map(|at| (at, self.taken_at.get(&at).copied().flatten())).collect();
    }

    fn handle(&mut self, activity: Activity, now: Instant) {
        self.scheme.handle(activity, now);
        match activity {
            Activity::FromDevice { to, refusal: None, .. } => {
                (self.is_active, self.may_answer) = (true, true);
                let site = to.and_then(|route| self.taken_at.get_mut(&route.peer()?));
                site.into_iter().for_each(|taken_at| *taken_at = None);
            }
            Activity::Overheard(overheard) => self.on_overheard(overheard, now),
            Activity::Message(Envelope { source, destination, .. }) => {
                self.caller = Some(source).filter(|_| destination == Some(self.own));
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
        if self.overheard.is_some_and(|last| !last.is_data) {
            let until = self.after_answer(self.left_until, situation);
            if now < until {
                return Next::Wait(Some(until));
            }
        }
        if self.is_active { self.scheme.choose(situation) } else { self.stand_by(situation) }
    }

    fn on_sent(&mut self, burst: &Burst, is_more_waiting: bool, time: Range<Instant>) {
        self.scheme.on_sent(burst, is_more_waiting, time.clone());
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
