//! The master unit's turns. Polls come first, and handshakes ride on them.
//!
//! Sessions are opened at the start, in the master's pauses. A site that still has none is called
//! once for each poll that the master sends it, so a dead site uses only the time that the master
//! would have waited anyway.
//!
//! Rekeys and management requests go in fragments: in pauses if there are any, and otherwise one for
//! each poll. Where they must go whole and no pause is long enough, a request goes ahead of a poll,
//! and a rekey with three: OPN ahead of one, ACK ahead of the next one's response, and BEG ahead of a
//! later one.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use sspp::{Address, Control, Envelope, Instant, RateLimit, Refusal, Spread, Urgency};

use super::fragment_turns::FragmentTurns;
use super::pauses::Pauses;
use super::scheme::{MediumAccess, Next, Situation};
use super::spreading::{LAST_PART_DIVISOR, UNPOLLED_DIVISOR};
use crate::engine::activity::Activity;
use crate::engine::event::Event;
use crate::engine::line::burst::{Burst, FragmentKind, FragmentSent, ManagementMessage, NextFrame};
use crate::engine::route::Route;
use crate::engine::settings::Settings;

/// For a unit to start its answer to a handshake, beyond the line's own delays.
const UNIT_RESPONSE_TIME: Duration = Duration::from_millis(30);
/// A handshake message that has begun to arrive is given this many gaps, beyond its length.
const MAX_GAPS_IN_ANSWER: u32 = 4;
/// By this many characters after a call, a live site's answer has begun to arrive.
const ANSWER_START_CHARACTERS: usize = 6;
/// How long our own work leaves the line to a device that has been polled, unless one is slower.
const DEVICE_RESPONSE_TIME: Duration = Duration::from_secs(2);
const REPLIES_REMEMBERED: u32 = 1000;
const MAX_DEVICE_RESPONSE_TIME: Duration = Duration::from_secs(15);
/// A site's call may be a recording, so answers are rate-limited. The interval is counted in
/// handshake times.
const ANSWER_BURST: u32 = 8;
const HANDSHAKES_BETWEEN_ANSWERS: u32 = 7;
/// Units that are switched on together do not start together.
const FIRST_RETRY: Duration = Duration::from_millis(500);
/// Second and later calls to dead sites are rationed in the same way.
const RETRY_BURST: u32 = 4;
const HANDSHAKES_BETWEEN_RETRIES: u32 = 4;
const LAST_RETRY: Duration = Duration::from_secs(3600);
const SEARCHES_IN_A_LIFETIME: u32 = 50;
/// This leaves every other gap for rekeys.
const POLLS_BETWEEN_REQUESTS: u8 = 2;
/// A management request has someone waiting on it, so it waits for a pause no longer than this.
pub(super) const MAX_REQUEST_WAIT: Duration = Duration::from_secs(10);

/// From the end of a control message, until a live site's answer has begun to arrive.
pub(super) fn answer_wait(settings: &Settings) -> Duration {
    let first_octets = settings.ciphertext.characters(ANSWER_START_CHARACTERS);
    settings.line_keying_time() + settings.line_gap() + UNIT_RESPONSE_TIME.max(first_octets)
}

pub(super) fn answer_limit(settings: &Settings) -> RateLimit {
    RateLimit::new(ANSWER_BURST, settings.session.handshake_time() * HANDSHAKES_BETWEEN_ANSWERS)
}

struct Site {
    polled_at: Option<Instant>,
    /// For calls that no poll has asked for.
    retry_at: Instant,
    retry_wait: Duration,
    /// An OPN has gone ahead of its last poll, so its next reply may have the ACK ahead of it.
    owes_accept: bool,
}

#[derive(Clone, Copy)]
struct Awaited {
    from: Route,
    until: Instant,
    sent: (Instant, Instant),
    what: Answer,
}

impl Awaited {
    fn reply(awaited: &mut Option<Self>, peer: Address) -> Option<&mut Self> {
        awaited.as_mut().filter(|it| (it.from, it.what) == (Route::Peer(peer), Answer::Reply))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Answer {
    Reply,
    /// We asked for it ourselves, so the master does not know to leave the line free.
    Handshake,
    /// The same, for a token.
    Fragment,
    /// After BEG or ERR the site may have something to say, but need not.
    Optional,
}

pub(super) struct Master {
    own: Address,
    /// Then its frames need not be polls, nor the site's frames replies.
    carries_stream: bool,
    handshake_time: Duration,
    answer_wait: Duration,
    lifetime: Duration,
    /// The part of that wait which a poll does not cut short.
    answer_start: Duration,
    min_device_wait: Duration,
    /// 1.5 times the slowest recent reply's time.
    slow_device_wait: Duration,
    pauses: Pauses,
    retries: RateLimit,
    sites: BTreeMap<Address, Site>,
    /// The sites that have spoken, and may be due a control message.
    callers: BTreeSet<Address>,
    answers: RateLimit,
    /// The site whose call we answered last, and the limit as it was before.
    answered: Option<(Address, RateLimit)>,
    awaited: Option<Awaited>,
    /// None of our own messages has had the gap after the last poll.
    is_gap_free: bool,
    polls_since_request: u8,
    request_due_at: Option<Instant>,
    search_at: Instant,
    group_renewals: u32,
    fragments: FragmentTurns,
}

impl Master {
    pub fn new(settings: &Settings) -> Self {
        let handshake_time = settings.session.handshake_time();
        let site = || Site {
            polled_at: None,
            retry_at: Instant::ORIGIN,
            retry_wait: FIRST_RETRY,
            owes_accept: false,
        };
        let (key_up, answer_wait) = (settings.line_keying_time(), answer_wait(settings));
        let first_octets = settings.ciphertext.characters(ANSWER_START_CHARACTERS);
        let is_prompt = settings.max_gap.is_none() && settings.is_line_steady();
        Self {
            own: settings.session.address,
            carries_stream: settings.protocol.properties().is_stream,
            handshake_time,
            answer_wait,
            lifetime: settings.session.session_lifetime,
            answer_start: match is_prompt {
                true => key_up + first_octets,
                false => answer_wait,
            },
            slow_device_wait: Duration::ZERO,
            min_device_wait: settings.master_timeout.unwrap_or_default().max(DEVICE_RESPONSE_TIME),
            pauses: Pauses::new(answer_wait),
            retries: RateLimit::new(RETRY_BURST, handshake_time * HANDSHAKES_BETWEEN_RETRIES),
            sites: settings.peers.iter().map(|peer| (peer.address, site())).collect(),
            callers: BTreeSet::new(),
            answers: answer_limit(settings),
            answered: None,
            awaited: None,
            is_gap_free: true,
            polls_since_request: POLLS_BETWEEN_REQUESTS,
            request_due_at: None,
            search_at: Instant::ORIGIN,
            group_renewals: 0,
            fragments: FragmentTurns::new(settings),
        }
    }

    fn on_message(
        &mut self,
        Envelope { source, destination, is_data, .. }: Envelope,
        now: Instant,
    ) {
        if destination == Some(self.own) && self.sites.contains_key(&source) {
            self.callers.insert(source);
            match self.awaited.as_mut().filter(|awaited| awaited.from == Route::Peer(source)) {
                // Only its frame shows whether more of the reply follows.
                Some(Awaited { what: Answer::Reply, .. }) if is_data => {}
                // The reply is right behind this, or the site has lost its session.
                Some(Awaited { what: Answer::Reply, until, .. }) => *until = now,
                Some(_) => self.awaited = None,
                None if is_data && self.carries_stream => self.pauses.on_unasked(now),
                None => {}
            }
        }
    }

    fn on_reply(&mut self, from: Route, is_final: bool, now: Instant) {
        match self.awaited.as_mut().filter(|a| a.from == from && a.what == Answer::Reply) {
            Some(awaited) => {
                let slowest = (now.since(awaited.sent.1) * 3 / 2).min(MAX_DEVICE_RESPONSE_TIME);
                let faded = self.slow_device_wait - self.slow_device_wait / REPLIES_REMEMBERED;
                self.slow_device_wait = faded.max(slowest);
                let wait = self.slow_device_wait.max(self.min_device_wait);
                (awaited.sent, awaited.until) = ((now, now), now + wait);
                self.awaited.take_if(|_| is_final);
            }
            None => self.pauses.end(now),
        }
        self.pauses.start(now);
    }

    /// Until when the line is kept for the answer to a call of ours.
    fn kept_until(&self, situation: &Situation) -> Option<Instant> {
        let Awaited { from, mut until, sent: (start, end), what } =
            self.awaited.filter(|a| matches!(a.what, Answer::Handshake | Answer::Fragment))?;
        let round_trip =
            from.peer().and_then(|peer| situation.endpoint.session_facts(peer, situation.now));
        let unheard = situation.carrier.lag
            + round_trip.map_or(situation.carrier.lag / 2, |facts| facts.round_trip);
        let heard_by = end + self.answer_start + unheard;
        if what == Answer::Fragment {
            until = heard_by.max(end + self.fragments.min_token_wait());
        } else if let Some(since) =
            situation.backlog.frame_held_since.filter(|&since| since > start)
        {
            // A poll that comes during a call waits for no longer than the call takes.
            let call_time = end.since(start).max(UNIT_RESPONSE_TIME);
            until = until.min((since + call_time).max(heard_by));
        }
        let latest = end + self.handshake_time + self.answer_wait * (MAX_GAPS_IN_ANSWER + 1);
        let arriving = situation.carrier.message_may_go_on_until();
        Some(arriving.map_or(until, |at| at.min(latest).max(until)))
    }

    fn with_frame(&mut self, frame: NextFrame, situation: &Situation) -> Next {
        let Route::Peer(peer) = frame.route else {
            // A clear drop needs silence ahead of its frame.
            let begin =
                self.waiting_begin(frame, situation).filter(|_| frame.route != Route::Clear);
            return Next::Send(Burst::frame(frame, begin));
        };
        if let Some(site) = self.sites.get_mut(&peer).filter(|_| frame.is_whole) {
            site.polled_at = Some(situation.now);
        }
        if !situation.endpoint.has_working_session(peer, situation.now) {
            return match (frame.is_whole, frame.was_called_for) {
                (false, _) => Next::Wait(None),
                (true, false) => Next::Send(Burst::control(peer, Control::Open)),
                (true, true) => Next::Unanswered(peer),
            };
        }
        let needed =
            situation.urgency(peer, Control::Begin).filter(|&urgency| urgency != Urgency::Routine);
        let needed = needed.map(|_| (peer, Control::Begin));
        let rekeys = self.rekeys_with_polls(peer, situation)
            && (frame.is_answered || !frame.is_whole)
            && self.has_room_before(frame, situation);
        // No reply would bring the ACK.
        if rekeys && self.carries_stream && !self.fragments.spreader.is_busy(situation.now) {
            return Next::Send(Burst::control(peer, Control::Open));
        }
        let rekey = rekeys.then_some((peer, Control::OpenBeforeData));
        match needed.or_else(|| self.waiting_begin(frame, situation)).or(rekey) {
            Some(_) if !frame.is_whole => Next::Wait(None),
            None => Next::Send(Burst {
                fragment: self
                    .has_room_before(frame, situation)
                    .then(|| self.fragments.before_frame(frame.route, situation))
                    .flatten(),
                ..Burst::frame(frame, None)
            }),
            lead => Next::Send(Burst::frame(frame, lead)),
        }
    }

    /// Whether a rekey is due that cannot wait for a pause.
    fn rekeys_with_polls(&mut self, peer: Address, situation: &Situation) -> bool {
        if situation.urgency(peer, Control::Open).is_none()
            || self.fragments.spreader.takes_rekey(peer, situation)
        {
            return false;
        }
        self.search_at = self.search_at.min(situation.now);
        let soon = situation.now + self.lifetime / LAST_PART_DIVISOR;
        !situation.endpoint.has_working_session(peer, soon)
            || !self.pauses.have_room_for(self.handshake_time)
    }

    fn has_room_before(&self, frame: NextFrame, situation: &Situation) -> bool {
        let site = frame.route.peer().and_then(|peer| self.sites.get(&peer));
        self.is_gap_free
            && !site.is_some_and(|site| site.owes_accept)
            && !frame.opens_sequence
            && situation.backlog.held_until.is_none()
    }

    fn waiting_begin(
        &mut self,
        frame: NextFrame,
        situation: &Situation,
    ) -> Option<(Address, Control)> {
        self.forget_served_callers(situation);
        let mut callers = self.callers.iter().filter(|_| self.has_room_before(frame, situation));
        let peer = callers.find(|&&peer| {
            owed(peer, situation).is_some_and(|(control, _)| control == Control::Begin)
        })?;
        Some((*peer, Control::Begin))
    }

    fn forget_served_callers(&mut self, situation: &Situation) {
        // A BEG in fragments may yet have to go whole.
        self.callers.retain(|&peer| {
            situation.endpoint.spreading(peer, situation.now) == Some(Spread::Begin)
                || owed(peer, situation).is_some()
        });
    }

    /// What to do when no frame is waiting.
    fn own_work(&mut self, situation: &Situation) -> Next {
        let now = situation.now;
        let quiet_at = situation.carrier.quiet_at();
        let reply_by = self.awaited.map(|awaited| awaited.until.max(quiet_at));
        // A FIFO may be holding the start of a stream's next message.
        let heard_by = self.pauses.is_unasked().then_some(quiet_at + situation.carrier.lag);
        let free_at = reply_by.max(situation.backlog.held_until).max(heard_by).unwrap_or(now);
        let idle_for = |work| self.pauses.idle_at(free_at.max(quiet_at).max(now), work);
        let [idle_at, begin_at] = [self.handshake_time, self.handshake_time / 3].map(idle_for);

        self.forget_served_callers(situation);
        let answers = self.callers.iter().filter_map(|&peer| {
            let (control, urgency) = owed(peer, situation)?;
            let at = match control {
                Control::Accept | Control::Error => free_at.max(self.answers.ready_at()),
                _ if urgency == Urgency::Needed => free_at,
                _ => begin_at,
            };
            Some((at, Burst::control(peer, control)))
        });
        if let Some((at, burst)) = answers.min_by_key(|&(at, _)| at) {
            return Next::at(at, burst, now);
        }
        if situation.backlog.is_frame_arriving {
            return Next::Wait(None);
        }
        // A stream leaves few turns, and fragments must not take them all from an urgent rekey.
        if self.pauses.is_unasked() {
            if let whole @ Next::Send(_) = self.whole_work(idle_at, situation) {
                return whole;
            }
        }
        match self.fragments.between_polls(free_at, &self.pauses, situation) {
            Some((at, fragment)) if at <= now => Next::Send(Burst::fragment(fragment)),
            later => self.whole_work(idle_at, situation).or_wake_at(later.map(|(at, _)| at)),
        }
    }

    /// Whole messages, which need a pause from `idle_at`.
    fn whole_work(&mut self, idle_at: Instant, situation: &Situation) -> Next {
        let now = situation.now;
        if let Some(message) = self.fragments.spreader.management(situation) {
            return Next::Wait(Some(message.from).filter(|&at| at > now));
        }
        if let Some(message) = situation.backlog.management {
            return Next::at(idle_at.max(message.from), Burst::management(message), now);
        }
        self.follow_group(situation);
        if idle_at.max(self.search_at) > now {
            return Next::Wait(Some(idle_at.max(self.search_at)));
        }
        match self.site_to_call(situation) {
            Some(peer) => Next::Send(Burst::control(peer, Control::Open)),
            None => {
                let waiting = self.sites.values().filter(|site| site.retry_wait > FIRST_RETRY);
                let retries = waiting.map(|site| site.retry_at.max(self.retries.ready_at()));
                let retries = retries.filter(|&at| at > now);
                self.search_at =
                    retries.fold(now + self.lifetime / SEARCHES_IN_A_LIFETIME, Instant::min);
                Next::Wait(Some(self.search_at))
            }
        }
    }

    /// After a renewal every site misses broadcasts, so the calls to each start afresh.
    fn follow_group(&mut self, situation: &Situation) {
        let renewals = situation.endpoint.group_renewals();
        if std::mem::replace(&mut self.group_renewals, renewals) != renewals {
            self.search_at = situation.now;
            for site in self.sites.values_mut() {
                (site.retry_at, site.retry_wait) = (situation.now, FIRST_RETRY);
            }
        }
    }

    /// One that needs a new session. A dead site that is being polled is called by its polls.
    fn site_to_call(&mut self, situation: &Situation) -> Option<Address> {
        let (now, recently) = (situation.now, self.lifetime / UNPOLLED_DIVISOR);
        let may_retry = self.retries.ready_at() <= now;
        let needy = self.sites.iter_mut().filter_map(|(&peer, site)| {
            let has_session = situation.endpoint.can_send(peer, now);
            let awaits_group = situation.endpoint.awaits_new_group(peer);
            if has_session && !awaits_group && situation.urgency(peer, Control::Open).is_none() {
                (site.retry_at, site.retry_wait) = (now, FIRST_RETRY);
                return None;
            }
            let is_retry = site.retry_wait > FIRST_RETRY;
            let is_polled = site.polled_at.is_some_and(|at| now < at + recently) && !awaits_group;
            let is_due = site.retry_at <= now && (!is_retry || (may_retry && !is_polled));
            (is_due && !self.fragments.spreader.takes_rekey(peer, situation))
                .then_some((site.retry_wait, peer))
        });
        needy.min().map(|(_, peer)| peer)
    }
}

impl MediumAccess for Master {
    fn reconfigure(&mut self, settings: &Settings) {
        let Self { mut sites, lifetime, min_device_wait, .. } = Self::new(settings);
        self.min_device_wait = min_device_wait;
        self.fragments.spreader.reconfigure(settings);
        for (peer, site) in &mut sites {
            if let Some(known) = self.sites.remove(peer) {
                *site = known;
            }
        }
        (self.sites, self.lifetime, self.search_at) = (sites, lifetime, Instant::ORIGIN);
    }

    fn handle(&mut self, activity: Activity, now: Instant) {
        self.fragments.spreader.handle(activity, now);
        match activity {
            Activity::Fragment { from: Some(peer), .. } => {
                self.awaited.take_if(|a| (a.from, a.what) == (Route::Peer(peer), Answer::Fragment));
            }
            Activity::FromDevice { frame, .. } => {
                self.pauses.on_asked();
                self.pauses.end(frame.began_at);
                self.pauses.start(now);
            }
            Activity::Message(envelope) => self.on_message(envelope, now),
            Activity::Reply { from, is_final } => self.on_reply(from, is_final, now),
            // A forgery drew that ERR, so the site has its session, and the reply is still to come.
            Activity::Event(
                Event::Protocol(sspp::Event::Refused(Refusal::Unasked)),
                Some(peer),
            ) => {
                let wait = self.slow_device_wait.max(self.min_device_wait);
                if let Some(awaited) = Awaited::reply(&mut self.awaited, peer) {
                    awaited.until = awaited.sent.1 + wait;
                }
            }
            // A recording cannot complete a handshake, so a call that does is not rationed.
            Activity::Event(Event::Protocol(sspp::Event::SessionOpened(peer)), _) => {
                self.callers.insert(peer);
                // A reply that follows the ACK may still be in the port's FIFO.
                if let Some(awaited) = Awaited::reply(&mut self.awaited, peer) {
                    awaited.until = now + self.answer_wait;
                }
                if let Some((_, before)) = self.answered.take_if(|(caller, _)| *caller == peer) {
                    self.answers = before;
                }
            }
            _ => {}
        }
    }

    fn choose(&mut self, situation: &Situation) -> Next {
        let now = situation.now;
        self.request_due_at.take_if(|_| situation.backlog.management.is_none());
        if let Some(until) = self.kept_until(situation).filter(|&until| until > now) {
            return Next::Wait(Some(until));
        }
        self.awaited.take_if(|awaited| awaited.what == Answer::Fragment);
        if let Some(peer) = self.fragments.spreader.take_ended(None, situation) {
            return Next::AnswerEnded(peer);
        }
        let Some(frame) = situation.backlog.frame else { return self.own_work(situation) };
        let mut waits_for_pause = |message: &ManagementMessage| {
            self.pauses.have_room_for(self.handshake_time)
                && now
                    < *self.request_due_at.get_or_insert(now.max(message.from)) + MAX_REQUEST_WAIT
        };
        // A poll shows that the last answer is over, which its end alone does not.
        let may_be_poll = (frame.is_answered || !frame.is_whole) && !frame.was_called_for;
        let has_room = may_be_poll && self.polls_since_request >= POLLS_BETWEEN_REQUESTS;
        let message = situation
            .backlog
            .management
            .filter(|message| {
                message.from <= now && self.fragments.spreader.management(situation).is_none()
            })
            .filter(|message| !waits_for_pause(message));
        let own = message.filter(|_| has_room).map(Burst::management).or_else(|| {
            may_be_poll.then(|| self.fragments.token_before_poll(situation))?.map(Burst::fragment)
        });
        match own.filter(|_| self.has_room_before(frame, situation)) {
            Some(_) if !frame.is_whole => Next::Wait(None),
            Some(burst) => Next::Send(burst),
            None => self.with_frame(frame, situation),
        }
    }

    fn on_sent(&mut self, burst: &Burst, _: bool, Range { start, end: until }: Range<Instant>) {
        let [control, _] = burst.controls;
        self.request_due_at.take_if(|_| burst.management.is_some());
        self.polls_since_request =
            if burst.management.is_some() { 0 } else { self.polls_since_request.saturating_add(1) };
        self.is_gap_free = match control {
            _ if burst.management.is_some() => false,
            // A call stands in for its poll, or a dead site would starve the next site's rekey.
            Some((_, Control::Open)) => true,
            _ => burst.frame.is_some(),
        };
        let awaited = |from, wait, what| {
            Some(Awaited { from, until: until + wait, sent: (start, until), what })
        };
        if let Some((peer, Control::Open | Control::OpenBeforeData)) = control {
            self.fragments.spreader.on_whole_call(peer, until);
        }
        if let Some(frame) = burst.frame {
            if frame.is_answered {
                self.fragments.on_poll(
                    frame.route,
                    !self.pauses.have_room_for(self.handshake_time),
                    until,
                );
            }
            self.pauses.start(until);
            self.awaited = awaited(
                frame.route,
                self.slow_device_wait.max(self.min_device_wait),
                Answer::Reply,
            )
            .filter(|_| frame.is_answered);
            let site = frame.route.peer().and_then(|peer| self.sites.get_mut(&peer));
            if let Some(site) = site.filter(|_| frame.is_answered) {
                site.owes_accept = matches!(control, Some((_, Control::OpenBeforeData)));
            }
        } else if let Some(ManagementMessage { peer, control: None, storage_time, .. }) =
            burst.management
        {
            let wait = self.answer_wait + storage_time;
            self.awaited = awaited(Route::Peer(peer), wait, Answer::Handshake);
        } else if let Some((peer, control)) = control {
            let is_handshake = matches!(control, Control::Open | Control::Accept);
            let what = if is_handshake { Answer::Handshake } else { Answer::Optional };
            self.awaited = awaited(Route::Peer(peer), self.answer_wait, what);
            match (control, self.sites.get_mut(&peer)) {
                (Control::Open, Some(site)) => {
                    self.callers.remove(&peer);
                    if site.retry_wait > FIRST_RETRY {
                        self.retries.allow(until);
                    }
                    site.retry_at = until + site.retry_wait;
                    site.retry_wait = (site.retry_wait * 2).min(LAST_RETRY);
                }
                (Control::Accept | Control::Error, _) => {
                    self.answered = Some((peer, self.answers.clone()));
                    self.answers.allow(until);
                }
                _ => {}
            }
        }
    }

    fn on_fragment_sent(&mut self, sent @ FragmentSent { fragment, until, .. }: FragmentSent) {
        self.fragments.on_sent(sent);
        if fragment.kind == FragmentKind::Token {
            let from = Route::Peer(fragment.peer);
            self.awaited =
                Some(Awaited { from, until, sent: (until, until), what: Answer::Fragment });
        }
    }
}

/// The whole control message that a site which has spoken is due.
fn owed(peer: Address, situation: &Situation) -> Option<(Control, Urgency)> {
    let controls = [Control::Begin, Control::Accept, Control::Error, Control::Open];
    let mut due = controls.into_iter().filter_map(|c| Some((c, situation.urgency(peer, c)?)));
    due.find(|due| {
        !matches!(due, (Control::Open, Urgency::Routine) | (Control::Begin, Urgency::WithData))
    })
}
