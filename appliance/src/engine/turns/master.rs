//! The master unit's turns. Polls come first, and handshakes ride on them.
//!
//! A site with no session is called once for each poll that the master sends it, so a dead site
//! uses only the time that the master would have waited anyway. A rekey goes with polls: OPN ahead
//! of one, ACK ahead of its response, and BEG ahead of a later one. Only a site that nobody polls
//! is called by itself, when the line is idle. An order goes then too, or ahead of a poll.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use sspp::{Address, Control, Heard, Instant, RateLimit, Urgency};

use super::{Burst, Cargo, Next, Situation};
use crate::engine::orders::{Duty, STORAGE_GRACE};
use crate::engine::routes::Route;
use crate::engine::{Broadcast, Settings, Topology};

/// For a unit to start its answer to a handshake, beyond the line's own delays.
const UNIT_RESPONSE_TIME: Duration = Duration::from_millis(30);
/// A handshake message that has begun to arrive is given this many gaps, beyond its length.
const MAX_GAPS_IN_ANSWER: u32 = 4;
/// How long our own errands leave the line to a device that has been polled.
const DEVICE_RESPONSE_TIME: Duration = Duration::from_secs(2);
const MIN_IDLE: Duration = Duration::from_millis(500);
/// Calls that sites make, which may be recordings, get a burst of answers and then one in each so
/// many handshakes' time.
const ANSWER_BURST: u32 = 8;
const HANDSHAKES_BETWEEN_ANSWERS: u32 = 7;
const FIRST_RETRY: Duration = Duration::from_secs(60);
const LAST_RETRY: Duration = Duration::from_secs(3600);
/// A site counts as unpolled after this part of a session's life, and they are looked for this
/// many times in one.
const UNPOLLED_DIVISOR: u32 = 10;
const SEARCHES_IN_A_LIFETIME: u32 = 50;
/// This leaves every other gap for rekeys.
const POLLS_BETWEEN_ORDERS: u8 = 2;

struct Site {
    polled_at: Option<Instant>,
    /// For calls that no poll has asked for.
    retry_at: Instant,
    retry_wait: Duration,
}

#[derive(Clone, Copy)]
struct Awaited {
    from: Route,
    until: Instant,
    /// We asked for it ourselves, so the master does not know to leave the line free.
    is_handshake: bool,
}

pub(in crate::engine) struct MasterTurns {
    own: Address,
    handshake_time: Duration,
    answer_wait: Duration,
    lifetime: Duration,
    /// Sessions are opened ahead of any poll.
    opens_early: bool,
    sites: BTreeMap<Address, Site>,
    /// The sites that have spoken, and may be due a control message.
    callers: BTreeSet<Address>,
    answers: RateLimit,
    awaited: Option<Awaited>,
    /// No handshake message has had, or is due to have, the gap after the last poll.
    is_gap_free: bool,
    polls_since_order: u8,
    sent_until: Option<Instant>,
    search_at: Instant,
    group_renewals: u32,
}

impl MasterTurns {
    pub fn new(settings: &Settings) -> Self {
        let (wiring, handshake_time) =
            (settings.ciphertext_wiring, settings.session.handshake_time());
        let preamble = settings.ciphertext.characters(wiring.preamble_len);
        let site = || Site { polled_at: None, retry_at: Instant::ORIGIN, retry_wait: FIRST_RETRY };
        Self {
            own: settings.session.address,
            handshake_time,
            answer_wait: wiring.keying_time() + preamble + settings.line_gap() + UNIT_RESPONSE_TIME,
            lifetime: settings.session.session_lifetime,
            opens_early: settings.broadcast != Broadcast::Off
                || settings.topology == Topology::PointToPoint,
            sites: settings.peers.iter().map(|peer| (peer.address, site())).collect(),
            callers: BTreeSet::new(),
            answers: RateLimit::new(ANSWER_BURST, handshake_time * HANDSHAKES_BETWEEN_ANSWERS),
            awaited: None,
            is_gap_free: true,
            polls_since_order: POLLS_BETWEEN_ORDERS,
            sent_until: None,
            search_at: Instant::ORIGIN,
            group_renewals: 0,
        }
    }

    pub fn reconfigure(&mut self, settings: &Settings) {
        let Self { mut sites, lifetime, .. } = Self::new(settings);
        for (peer, site) in &mut sites {
            if let Some(known) = self.sites.remove(peer) {
                *site = known;
            }
        }
        (self.sites, self.lifetime, self.search_at) = (sites, lifetime, Instant::ORIGIN);
    }

    pub fn note_heard(&mut self, Heard { source, destination, .. }: Heard) {
        if destination == Some(self.own) && self.sites.contains_key(&source) {
            self.callers.insert(source);
            self.awaited.take_if(|awaited| awaited.from == Route::Peer(source));
        }
    }

    pub fn note_clear_reply(&mut self) {
        self.awaited.take_if(|awaited| awaited.from == Route::Clear);
    }

    pub fn note_sent(&mut self, burst: &Burst, until: Instant) {
        let [control, _] = burst.controls;
        self.sent_until = Some(until);
        self.polls_since_order =
            if burst.duty.is_some() { 0 } else { self.polls_since_order.saturating_add(1) };
        self.is_gap_free = match control {
            _ if burst.duty.is_some() => false,
            Some((_, Control::OpenBeforeData)) => false,
            // A call stands in for its poll, or a dead site would starve the next site's rekey.
            Some((_, Control::Open)) => true,
            _ => burst.cargo.is_some(),
        };
        if let Some(cargo) = burst.cargo {
            let until = until + DEVICE_RESPONSE_TIME;
            self.awaited = cargo.is_answered.then_some(Awaited {
                from: cargo.route,
                until,
                is_handshake: false,
            });
        } else if let Some(Duty { peer, control: None, .. }) = burst.duty {
            let until = until + self.answer_wait + STORAGE_GRACE;
            self.awaited = Some(Awaited { from: Route::Peer(peer), until, is_handshake: true });
        } else if let Some((peer, control)) = control {
            let (from, answer_by) = (Route::Peer(peer), until + self.answer_wait);
            // After BEG or ERR the site may have something to say, but need not.
            let is_handshake = matches!(control, Control::Open | Control::Accept);
            self.awaited = Some(Awaited { from, until: answer_by, is_handshake });
            match (control, self.sites.get_mut(&peer)) {
                (Control::Open, Some(site)) => {
                    self.callers.remove(&peer);
                    site.retry_at = until + site.retry_wait;
                    site.retry_wait = (site.retry_wait * 2).min(LAST_RETRY);
                }
                (Control::Accept | Control::Error, _) => drop(self.answers.allow(until)),
                _ => {}
            }
        }
    }

    pub fn choose(&mut self, situation: &Situation) -> Next {
        let now = situation.now;
        self.sent_until.get_or_insert(now);
        if let Some(Awaited { until, is_handshake: true, .. }) = self.awaited {
            let latest = until + self.handshake_time + self.answer_wait * MAX_GAPS_IN_ANSWER;
            let arriving = situation.listener.message_may_go_on_until();
            let until = arriving.map_or(until, |at| at.clamp(until, latest));
            if until > now {
                return Next::Wait(Some(until));
            }
        }
        let Some(cargo) = situation.cargo else { return self.errand(situation) };
        // A poll shows that the last answer is over, which its end alone does not.
        let has_room = (cargo.is_answered || !cargo.is_whole)
            && !cargo.was_called_for
            && self.polls_since_order >= POLLS_BETWEEN_ORDERS
            && self.has_room_before(cargo, situation);
        match situation.duty.filter(|duty| has_room && duty.from <= now) {
            Some(_) if !cargo.is_whole => Next::Wait(None),
            Some(duty) => Next::Send(Burst::duty(duty)),
            None => self.with_cargo(cargo, situation),
        }
    }

    fn with_cargo(&mut self, cargo: Cargo, situation: &Situation) -> Next {
        let Route::Peer(peer) = cargo.route else {
            return Next::Send(Burst::cargo(cargo, self.waiting_begin(cargo, situation)));
        };
        if let Some(site) = self.sites.get_mut(&peer).filter(|_| cargo.is_whole) {
            site.polled_at = Some(situation.now);
        }
        if !situation.endpoint.has_working_session(peer, situation.now) {
            return match (cargo.is_whole, cargo.was_called_for) {
                (false, _) => Next::Wait(None),
                (true, false) => Next::Send(Burst::control(peer, Control::Open)),
                (true, true) => Next::Unanswered(peer),
            };
        }
        let needed = situation.needs(peer, Control::Begin).then_some((peer, Control::Begin));
        let rekeys = (cargo.is_answered || !cargo.is_whole)
            && self.has_room_before(cargo, situation)
            && situation.urgency(peer, Control::Open).is_some();
        let rekey = rekeys.then_some((peer, Control::OpenBeforeData));
        match needed.or_else(|| self.waiting_begin(cargo, situation)).or(rekey) {
            Some(_) if !cargo.is_whole => Next::Wait(None),
            lead => Next::Send(Burst::cargo(cargo, lead)),
        }
    }

    fn has_room_before(&self, cargo: Cargo, situation: &Situation) -> bool {
        self.is_gap_free && !cargo.opens_sequence && situation.held_until.is_none()
    }

    fn waiting_begin(&mut self, cargo: Cargo, situation: &Situation) -> Option<(Address, Control)> {
        self.forget_served_callers(situation);
        let mut callers = self.callers.iter().filter(|_| self.has_room_before(cargo, situation));
        let peer = callers.find(|&&peer| situation.urgency(peer, Control::Begin).is_some())?;
        Some((*peer, Control::Begin))
    }

    fn forget_served_callers(&mut self, situation: &Situation) {
        self.callers.retain(|&peer| owed(peer, situation).is_some());
    }

    /// What to do when no frame is waiting.
    fn errand(&mut self, situation: &Situation) -> Next {
        let now = situation.now;
        let quiet_at = situation.listener.quiet_at();
        let reply_by = self.awaited.map(|awaited| awaited.until.max(quiet_at));
        let free_at = reply_by.max(situation.held_until).unwrap_or(now);
        let last_use = self.sent_until.unwrap_or(now).max(quiet_at);
        let idle_at = free_at.max(last_use + self.handshake_time.max(MIN_IDLE));

        self.forget_served_callers(situation);
        let answers = self.callers.iter().filter_map(|&peer| {
            let (control, urgency) = owed(peer, situation)?;
            let at = match control {
                Control::Accept | Control::Error => free_at.max(self.answers.ready_at()),
                _ if urgency == Urgency::Needed => free_at,
                _ => idle_at,
            };
            Some((at, Burst::control(peer, control)))
        });
        if let Some((at, burst)) = answers.min_by_key(|&(at, _)| at) {
            return Next::at(at, burst, now);
        }
        if let Some(duty) = situation.duty {
            return Next::at(idle_at.max(duty.from), Burst::duty(duty), now);
        }
        self.follow_group(situation);
        if idle_at.max(self.search_at) > now {
            return Next::Wait(Some(idle_at.max(self.search_at)));
        }
        match self.unpolled_site(situation) {
            Some(peer) => Next::Send(Burst::control(peer, Control::Open)),
            None => {
                let waiting = self
                    .sites
                    .iter()
                    .filter(|(peer, _)| situation.endpoint.awaits_new_group(**peer));
                let retries = waiting.map(|(_, site)| site.retry_at).filter(|&at| at > now);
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

    /// One that needs a session, and that no poll is likely to bring one to in time.
    fn unpolled_site(&mut self, situation: &Situation) -> Option<Address> {
        let (now, recently) = (situation.now, self.lifetime / UNPOLLED_DIVISOR);
        self.sites.iter_mut().find_map(|(&peer, site)| {
            let has_session = situation.endpoint.can_send(peer, now);
            let awaits_group = situation.endpoint.awaits_new_group(peer);
            if has_session && !awaits_group && situation.urgency(peer, Control::Open).is_none() {
                (site.retry_at, site.retry_wait) = (now, FIRST_RETRY);
                return None;
            }
            let is_polled = site.polled_at.is_some_and(|at| now < at + recently) && !awaits_group;
            ((has_session || self.opens_early) && !is_polled && site.retry_at <= now)
                .then_some(peer)
        })
    }
}

/// The control message that a site which has spoken is due.
fn owed(peer: Address, situation: &Situation) -> Option<(Control, Urgency)> {
    let controls = [Control::Begin, Control::Accept, Control::Error, Control::Open];
    let mut due = controls.into_iter().filter_map(|c| Some((c, situation.urgency(peer, c)?)));
    due.find(|&due| due != (Control::Open, Urgency::Routine))
}
