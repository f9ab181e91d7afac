//! The master unit's plan for control messages in fragments: which to begin, whose fragment is
//! next, and which answers are still to come. Each scheme of medium access finds the moments.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use sspp::{Address, Control, Instant, Part, SessionFacts, Spread};

use super::scheme::Situation;
use crate::engine::activity::Activity;
use crate::engine::event::Event;
use crate::engine::line::burst::{FragmentKind, FragmentSent, ManagementMessage, NextFragment};
use crate::engine::route::Route;
use crate::engine::settings::Settings;

/// With no reply for this long, there are no polls that a whole message could hold up.
const BUSY_TIME: Duration = Duration::from_secs(10);
/// A master that waits longer than this between polls is taken to have stopped.
const MAX_POLL_PERIOD: Duration = Duration::from_secs(300);
/// In this last part of a session's life, its rekey goes whole and waits for nothing.
pub(super) const LAST_PART_DIVISOR: u32 = 7;
/// That part is longer if it would not hold so many polls of each site.
const POLLS_FOR_WHOLE_REKEY: u32 = 6;
/// A rekey takes about 25 polls of a site. The rest is for losses and for sites that need tokens.
const POLLS_FOR_REKEY: u32 = 38;
/// However many sites share the polls, a rekey begins between these tenths of a session's life.
const REKEY_TENTHS: (u32, u32) = (3, 8);
const SEARCHES_IN_A_LIFETIME: u32 = 200;
/// A site counts as unpolled after this fraction of a session's life.
pub(super) const UNPOLLED_DIVISOR: u32 = 10;
const FIRST_RETRY: Duration = Duration::from_secs(5);
const LAST_RETRY_OF_REKEY: Duration = Duration::from_secs(20);
const LAST_RETRY: Duration = Duration::from_secs(3600);
/// Far more than any answer has. Anyone can send fragments, and must not keep us waiting for ever.
const MAX_FRAGMENTS: u8 = 64;
const MAX_MISSED_TOKENS: u8 = 3;
/// A response may be waiting for the site's disk.
const PAUSE_AFTER_MISSED_TOKEN: Duration = Duration::from_millis(250);
/// Where a token costs a poll too much, a management response waits this long for its site's poll.
const MAX_RESPONSE_WAIT: Duration = Duration::from_secs(10);
const POLLS_IN_MEAN: u32 = 16;

#[derive(Default)]
struct Site {
    /// When it was last polled, and the count of all polls then.
    polled: Option<(Instant, u64)>,
    retry_at: Instant,
    /// Zero until a call in fragments has failed.
    retry_wait: Duration,
}

/// An answer that is to come in fragments.
struct Answer {
    /// At its latest progress.
    heard_at: Instant,
    polls: u64,
    fragments: u8,
    missed_tokens: u8,
    token_at: Instant,
    is_over: bool,
}

#[derive(Default)]
pub(super) struct Spreader {
    /// The master leaves no pause for a handshake.
    pub is_flat_out: bool,
    lifetime: Duration,
    sites: BTreeMap<Address, Site>,
    /// These may have something in their outbox.
    outboxes: VecDeque<Address>,
    answers: BTreeMap<Address, Answer>,
    /// These were due a call at the last search, the most pressing last.
    due: Vec<Address>,
    search_at: Instant,
    busy_until: Instant,
    /// What a slow master adds to [`BUSY_TIME`].
    poll_period: Duration,
    polls: u64,
    polled_at: Instant,
    poll_interval: Duration,
}

impl Spreader {
    pub fn reconfigure(&mut self, settings: &Settings) {
        let mut site = |peer| (peer, self.sites.remove(&peer).unwrap_or_default());
        self.sites = settings.peers.iter().map(|peer| site(peer.address)).collect();
        self.answers.retain(|peer, _| self.sites.contains_key(peer));
        (self.lifetime, self.search_at) = (settings.session.session_lifetime, Instant::ORIGIN);
    }

    pub fn handle(&mut self, activity: Activity, now: Instant) {
        match activity {
            Activity::Reply { from, is_final } => {
                self.busy_until = now + BUSY_TIME + self.poll_period;
                // The site sends no fragment in the middle of a long response.
                let answer = from.peer().and_then(|peer| self.answers.get_mut(&peer));
                answer.filter(|_| !is_final).into_iter().for_each(|answer| answer.heard_at = now);
            }
            Activity::Fragment { from: Some(peer), part, .. } if part != Part::Alarm => {
                let Some(answer) = self.answers.get_mut(&peer) else { return };
                answer.fragments = answer.fragments.saturating_add(1);
                answer.is_over |= part == Part::Last || answer.fragments > MAX_FRAGMENTS;
                (answer.heard_at, answer.token_at) = (now, now);
                (answer.polls, answer.missed_tokens) = (self.polls, 0);
            }
            Activity::Event(Event::Protocol(sspp::Event::SessionOpened(peer)), _) => {
                let Some(site) = self.sites.get_mut(&peer) else { return };
                (site.retry_at, site.retry_wait) = (now, Duration::ZERO);
                if self.answers.remove(&peer).is_some() {
                    self.outboxes.push_back(peer);
                }
            }
            _ => {}
        }
    }

    /// For a scheme that does not look for pauses, ahead of [`Self::on_poll`].
    pub fn follow_slow_polls(&mut self, now: Instant) {
        let period = now.since(self.polled_at);
        let is_slow = self.polls > 0 && period <= MAX_POLL_PERIOD;
        // A master may poll several points together, so one short interval does not end that.
        self.poll_period = (period * is_slow.into()).max(self.poll_period / 8 * 7);
    }

    pub fn on_poll(&mut self, route: Route, now: Instant) {
        let interval = now.since(std::mem::replace(&mut self.polled_at, now)).min(BUSY_TIME);
        self.poll_interval = (self.poll_interval * (POLLS_IN_MEAN - 1) + interval) / POLLS_IN_MEAN;
        self.polls += 1;
        if let Some(site) = route.peer().and_then(|peer| self.sites.get_mut(&peer)) {
            site.polled = Some((now, self.polls));
        }
    }

    /// A whole OPN has taken the place of anything in fragments.
    pub fn on_whole_call(&mut self, peer: Address, now: Instant) {
        self.answers.remove(&peer);
        self.sites.entry(peer).and_modify(|site| site.retry_at = now + FIRST_RETRY);
    }

    pub fn on_sent(&mut self, FragmentSent { fragment, finished, until }: FragmentSent) {
        let NextFragment { peer, kind } = fragment;
        match (kind, finished) {
            (FragmentKind::Token, _) => {
                let Some(answer) = self.answers.get_mut(&peer) else { return };
                answer.missed_tokens = answer.missed_tokens.saturating_add(1);
                answer.token_at = until + PAUSE_AFTER_MISSED_TOKEN;
            }
            (_, Some(Spread::Open | Spread::Request)) => {
                let answer = Answer {
                    heard_at: until,
                    polls: self.polls,
                    fragments: 0,
                    missed_tokens: 0,
                    token_at: until,
                    is_over: false,
                };
                self.answers.insert(peer, answer);
            }
            (FragmentKind::Open | FragmentKind::Request, _) if !self.outboxes.contains(&peer) => {
                self.outboxes.push_back(peer);
            }
            _ => {}
        }
    }

    /// A peer whose answer has ended or failed, or has made no progress for `patience`. Call only
    /// when no token is still to be answered.
    pub fn take_ended(
        &mut self,
        patience: Option<Duration>,
        situation: &Situation,
    ) -> Option<Address> {
        let now = situation.now;
        let (&peer, _) = self.answers.iter().find(|(_, answer)| {
            answer.is_over
                || answer.missed_tokens >= MAX_MISSED_TOKENS
                || patience.is_some_and(|patience| answer.heard_at + patience <= now)
        })?;
        self.answers.remove(&peer);
        let has_session = situation.endpoint.can_send(peer, now);
        let longest = if has_session { LAST_RETRY_OF_REKEY } else { LAST_RETRY };
        self.sites.entry(peer).and_modify(|site| {
            site.retry_wait = (site.retry_wait * 2).clamp(FIRST_RETRY, longest);
            site.retry_at = now + site.retry_wait;
        });
        Some(peer)
    }

    /// When this peer's answer last made progress, if one is to come.
    pub fn awaited_since(&self, peer: Address) -> Option<Instant> {
        self.answers.get(&peer).map(|answer| answer.heard_at)
    }

    fn is_under_way(&self, peer: Address, situation: &Situation) -> bool {
        self.answers.contains_key(&peer)
            || situation.endpoint.spreading(peer, situation.now).is_some()
    }

    pub fn is_busy(&self, now: Instant) -> bool {
        now < self.busy_until
    }

    /// A site that has had no session may be of an older release. It is tried once for a management
    /// request, which otherwise would take a poll's time.
    fn may_begin(&self, peer: Address, situation: &Situation) -> bool {
        let is_untried = || self.sites.get(&peer).is_some_and(|site| site.retry_wait.is_zero());
        let takes_fragments = situation.endpoint.takes_fragments(peer);
        self.is_busy(situation.now)
            && takes_fragments.unwrap_or_else(|| self.is_flat_out && is_untried())
    }

    /// The polls and broadcasts that a slow rekey would cost matter more than one poll's delay.
    fn is_urgent(&self, peer: Address, situation: &Situation) -> bool {
        let is_late = |SessionFacts { life, .. }| {
            let lifetime = life.end.since(life.start);
            let polls = POLLS_FOR_WHOLE_REKEY.saturating_mul(self.sites.len() as u32);
            let last_part = (self.poll_interval * polls)
                .clamp(lifetime / LAST_PART_DIVISOR, lifetime / 10 * (10 - REKEY_TENTHS.1));
            situation.now + last_part >= life.end
        };
        situation.endpoint.awaits_new_group(peer)
            || situation.endpoint.session_facts(peer, situation.now).is_none_or(is_late)
    }

    /// If so, no whole OPN is to be sent to it.
    pub fn takes_rekey(&self, peer: Address, situation: &Situation) -> bool {
        (self.may_begin(peer, situation) || self.is_under_way(peer, situation))
            && !self.is_urgent(peer, situation)
    }

    /// Has the next call of `next` look for rekeys. Returns when time alone may next let this peer's
    /// begin, in fragments or whole.
    pub fn hasten(&mut self, peer: Address, now: Instant) -> Option<Instant> {
        self.search_at = now;
        let retry_at = self.sites.get(&peer).map(|site| site.retry_at);
        retry_at.into_iter().chain([self.busy_until]).filter(|&at| at > now).min()
    }

    /// The management message that waits, if it is to go in fragments.
    pub fn management(&self, situation: &Situation) -> Option<ManagementMessage> {
        situation.backlog.management.filter(
            |&ManagementMessage { peer, control, is_probe, .. }| {
                let may_begin = control != Some(Control::Begin) && self.may_begin(peer, situation);
                !is_probe && (may_begin || self.is_under_way(peer, situation))
            },
        )
    }

    /// The next fragment for a management request, which has someone waiting on it.
    pub fn for_management(&self, situation: &Situation) -> Option<NextFragment> {
        let ManagementMessage { peer, control, from, .. } = self.management(situation)?;
        let kind = match control {
            _ if situation.endpoint.spreading(peer, situation.now).is_some() => {
                FragmentKind::Outbox
            }
            _ if self.answers.contains_key(&peer) || from > situation.now => return None,
            Some(_) => FragmentKind::Open,
            None => FragmentKind::Request,
        };
        Some(NextFragment { peer, kind })
    }

    /// The next fragment for anything.
    pub fn next(&mut self, situation: &Situation) -> Option<NextFragment> {
        if let Some(fragment) = self.for_management(situation) {
            return Some(fragment);
        }
        while let Some(&peer) = self.outboxes.front() {
            if situation.endpoint.spreading(peer, situation.now).is_some() {
                return Some(NextFragment { peer, kind: FragmentKind::Outbox });
            }
            self.outboxes.pop_front();
        }
        if self.search_at <= situation.now && self.is_busy(situation.now) {
            self.search_at = situation.now + self.lifetime / SEARCHES_IN_A_LIFETIME;
            let mut due = std::mem::take(&mut self.due);
            due.clear();
            due.extend(self.sites.keys().filter(|&&peer| self.is_due(peer, situation)));
            let expiry =
                |peer| situation.endpoint.session_facts(peer, situation.now).map(|s| s.life.end);
            // A dead site's session is always the next to end, so failures count first.
            due.sort_unstable_by_key(|&peer| {
                let retry_wait = self.sites.get(&peer).map(|site| site.retry_wait);
                (expiry(peer).is_some(), Reverse((retry_wait, expiry(peer))))
            });
            self.due = due;
        }
        while let Some(&peer) = self.due.last() {
            if self.is_due(peer, situation) {
                return Some(NextFragment { peer, kind: FragmentKind::Open });
            }
            self.due.pop();
        }
        None
    }

    fn is_due(&self, peer: Address, situation: &Situation) -> bool {
        let (now, endpoint) = (situation.now, situation.endpoint);
        let Some(site) = self.sites.get(&peer) else { return false };
        let is_polled =
            site.polled.is_some_and(|(at, _)| now < at + self.lifetime / UNPOLLED_DIVISOR);
        let is_needed = match endpoint.session_facts(peer, now) {
            Some(facts) => {
                self.rekey_at(&facts) <= now || situation.urgency(peer, Control::Open).is_some()
            }
            None => self.is_flat_out,
        };
        is_needed
            && site.retry_at <= now
            && self.is_busy(now)
            && endpoint.takes_fragments(peer) != Some(false)
            && !self.is_under_way(peer, situation)
            && situation.urgency(peer, Control::Begin).is_none()
            && !(is_polled && self.is_urgent(peer, situation))
    }

    /// Early enough that every site's can end before the last part of its session.
    fn rekey_at(&self, SessionFacts { life, .. }: &SessionFacts) -> Instant {
        let (lifetime, (earliest, latest)) = (life.end.since(life.start), REKEY_TENTHS);
        let polls =
            POLLS_FOR_REKEY.saturating_mul(self.sites.len() as u32) * u32::from(self.is_flat_out);
        let age =
            (lifetime - lifetime / LAST_PART_DIVISOR).saturating_sub(self.poll_interval * polls);
        life.start + age.clamp(lifetime / 10 * earliest, lifetime / 10 * latest)
    }

    /// The earliest token, and when it may go.
    pub fn any_token(&self) -> Option<(Instant, NextFragment)> {
        let (&peer, answer) = self.answers.iter().min_by_key(|(_, answer)| answer.token_at)?;
        Some((answer.token_at, NextFragment { peer, kind: FragmentKind::Token }))
    }

    /// One for an answer that its site's own polls do not bring soon enough.
    pub fn overdue_token(
        &self,
        is_cheap: impl Fn(Address) -> bool,
        situation: &Situation,
    ) -> Option<NextFragment> {
        let (now, managed) = (situation.now, situation.backlog.managed);
        let is_stale = |polls: u64| self.polls - polls > 2 * self.sites.len() as u64;
        let is_overdue = |&(&peer, answer): &(&Address, &Answer)| {
            let polled = self.sites.get(&peer).and_then(|site| site.polled);
            let is_awaited = managed == Some(peer)
                && (is_cheap(peer) || now > answer.heard_at + MAX_RESPONSE_WAIT);
            answer.token_at <= now
                && (is_awaited
                    || is_stale(answer.polls)
                    || polled.is_none_or(|(_, polls)| is_stale(polls)))
        };
        let overdue = self.answers.iter().filter(is_overdue);
        let (&peer, _) = overdue.min_by_key(|&(&peer, _)| managed != Some(peer))?;
        Some(NextFragment { peer, kind: FragmentKind::Token })
    }
}
