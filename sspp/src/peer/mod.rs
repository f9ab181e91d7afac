//! All that an endpoint holds for one peer: its key, its sessions and the handshakes under way.

mod alarms;
mod attempts;
mod backoff;
mod draft;
mod handshake;
mod inbox;
mod keys;
mod limits;
mod local;
mod management;
mod outbox;
mod sending;
mod suites;

use std::collections::VecDeque;
use std::time::Duration;

use crate::alarm::AlarmCounts;
use crate::control::ErrorReport;
use crate::delta::Table;
use crate::event::Event;
use crate::fragment::Reassembly;
use crate::group::GroupFloor;
use crate::key::LongTermKey;
use crate::proof::Member;
use crate::protection::Protection;
use crate::rate::RateLimit;
use crate::scheduling::SessionFacts;
use crate::session::Session;
use crate::settings::Settings;
use crate::short::Place;
use crate::time::Instant;
use crate::wire::{Address, ERR_LINE_OCTETS, ERROR_UNKNOWN_SESSION, SessionName, Tag};
pub(crate) use attempts::Arrival;
use attempts::Handshakes;
use draft::Outbox;
pub(crate) use draft::Sent;
use limits::{answer_limit, push_bounded};
pub(crate) use local::Local;

/// How many data messages back an ERR may refer.
const REMEMBERED_TAGS: usize = 32;
/// And for how long in a compact suite, less what a slow handshake can add to a message's seeming
/// age. A replay of an older one fails its tag, and draws an ERR.
const COMPACT_ERROR_WINDOW: Duration = Duration::from_secs(40);
const ERROR_BURST: u32 = 2;

pub(crate) struct Peer {
    address: Address,
    /// Our address towards it, and where we then stand.
    pub own: Address,
    pub place: Place,
    key: Box<dyn LongTermKey>,
    next_key: Option<Box<dyn LongTermKey>>,
    key_changes: u32,
    /// What we open sessions in, and what else we accept.
    preferred: Protection,
    alternatives: Vec<Protection>,
    /// Our messages since its last authentic one.
    unanswered: u8,
    /// Our group has been renewed since we gave it to this peer.
    has_old_group: bool,
    /// The only session that we send on, once its BEG has gone.
    current: Option<Session>,
    /// Still received on, until the peer shows that it has moved to `current`.
    previous: Option<Session>,
    group_floor: Option<GroupFloor>,
    handshakes: Handshakes,
    /// Payloads are waiting for a session.
    pub backlog: bool,
    /// Of short messages, whose session cannot be told from their header alone.
    pub bad_tags_in_a_row: u8,
    /// By what an ERR would call them.
    sent: VecDeque<(Tag, Sent)>,
    error_limit: RateLimit,
    error_to_send: Option<ErrorReport>,
    close_to_send: Option<SessionName>,
    /// The tag of the request that awaits its response.
    open_request: Option<Tag>,
    /// That request came in fragments.
    pub answers_in_fragments: bool,
    /// As of its latest session.
    pub takes_fragments: Option<bool>,
    outbox: Option<Outbox>,
    pub reassembly: Reassembly,
    /// The most that it has told us since it started, if it is a site.
    pub alarms: Option<AlarmCounts>,
    /// In `compact-delta`.
    pub table: Option<Box<Table>>,
}

impl Peer {
    pub fn new(
        (own, address): (Address, Address),
        key: Box<dyn LongTermKey>,
        settings: &Settings,
    ) -> Self {
        Self {
            address,
            own,
            place: if own == settings.address { settings.place } else { Place::Site },
            key,
            next_key: None,
            key_changes: 0,
            preferred: settings.protection(),
            alternatives: Vec::new(),
            unanswered: 0,
            has_old_group: false,
            current: None,
            previous: None,
            group_floor: None,
            handshakes: Handshakes::new(settings),
            backlog: false,
            bad_tags_in_a_row: 0,
            sent: VecDeque::new(),
            error_limit: answer_limit(ERROR_BURST, ERR_LINE_OCTETS, settings),
            error_to_send: None,
            close_to_send: None,
            open_request: None,
            answers_in_fragments: false,
            takes_fragments: None,
            outbox: None,
            reassembly: Reassembly::default(),
            alarms: None,
            table: (settings.suite.has_differences())
                .then(|| Box::new(Table::new(settings.is_master_of(address)))),
        }
    }

    pub fn can_send(&self, now: Instant) -> bool {
        self.current.as_ref().is_some_and(|session| session.can_send(now))
    }

    pub fn has_working_session(&self, now: Instant) -> bool {
        self.current.as_ref().is_some_and(|session| session.works(now))
    }

    pub fn on_group_renewed(&mut self) {
        self.has_old_group = self.sessions().count() > 0;
        self.review_outbox();
    }

    pub fn on_new_speed(&mut self, settings: &Settings) {
        self.handshakes.backoff = Handshakes::new(settings).backoff;
        self.error_limit = answer_limit(ERROR_BURST, ERR_LINE_OCTETS, settings);
    }

    pub fn awaits_new_group(&self) -> bool {
        self.has_old_group && self.current.is_some()
    }

    fn member(&self) -> Member {
        Member { peer: self.address, key_changes: self.key_changes }
    }

    /// Until BEG has gone, the peer knows only the session before.
    fn stays_on_previous(&self, now: Instant) -> bool {
        self.handshakes.beg_due && self.previous.as_ref().is_some_and(|session| session.works(now))
    }

    pub fn sending_session(&mut self, now: Instant) -> Option<&mut Session> {
        let session =
            if self.stays_on_previous(now) { &mut self.previous } else { &mut self.current };
        session.as_mut().filter(|session| session.can_send(now))
    }

    pub fn session_facts(&self, now: Instant) -> Option<SessionFacts> {
        let session = if self.stays_on_previous(now) { &self.previous } else { &self.current };
        session.as_ref().filter(|session| session.works(now)).map(Session::facts)
    }

    /// Every session that we may send on next, or that a broadcast may be judged by.
    pub fn open_sessions(&self) -> impl Iterator<Item = &Session> {
        self.current.iter().chain(self.previous.iter().filter(|_| self.handshakes.beg_due))
    }

    pub fn current_session(&mut self) -> Option<&mut Session> {
        self.current.as_mut()
    }

    pub fn on_sent(&mut self, cause: Tag, sent: Sent) {
        self.note_unanswered(sent.began_at);
        push_bounded(&mut self.sent, (cause, sent), REMEMBERED_TAGS);
    }

    /// The floor from our last message on a session other than the one that we now send on.
    pub fn left_earlier_session_at(&mut self, now: Instant) -> Option<Instant> {
        let name = self.sending_session(now)?.name;
        self.sent.iter().rfind(|(_, sent)| sent.session_name != name).map(|(_, sent)| sent.floor_at)
    }

    /// The session of the recent message that an ERR is about.
    fn session_reported(
        &self,
        report: &ErrorReport,
        settings: &Settings,
        now: Instant,
    ) -> Option<SessionName> {
        let (_, sent) = self.sent.iter().find(|(cause, _)| *cause == report.cause)?;
        let is_about_it = if self.protection().suite().is_compact() {
            now <= sent.began_at + COMPACT_ERROR_WINDOW - settings.max_handshake_delay()
        } else {
            sent.session_id == report.session_id
        };
        is_about_it.then_some(sent.session_name)
    }

    /// The sessions that a short header could mean, the likeliest first.
    pub fn sessions_with_parity(
        &self,
        parity: u8,
        or_offered: bool,
    ) -> impl Iterator<Item = &Session> {
        let offered = self.handshakes.inbox.offers().filter(move |s| or_offered && !s.needs_beg);
        self.current.iter().chain(&self.previous).chain(offered).filter(move |s| s.id & 1 == parity)
    }

    /// The session with this id. One that we have offered counts only if `or_offered`, and a data
    /// message may open it.
    pub fn session(&mut self, id: u8, or_offered: bool) -> Option<&mut Session> {
        let offered = self.handshakes.inbox.offers_mut().filter(|s| or_offered && !s.needs_beg);
        self.current.iter_mut().chain(&mut self.previous).chain(offered).find(|s| s.id == id)
    }

    /// The peer has sent on this session, so it sends on no older one. Forgetting those keeps
    /// payloads in order. For an offered session this stands in for a lost BEG.
    pub fn confirm(&mut self, id: u8, local: &mut Local) {
        if let Some(session) = self.handshakes.inbox.take_offer(|offer| offer.id == id) {
            self.establish(session, local);
        }
        self.unanswered = 0;
        let session = self.session(id, false);
        let floor = session.and_then(|s| {
            Some(GroupFloor::new(&s.membership.as_ref()?.grant, s.replay.floor_ms()))
        });
        self.group_floor = floor.or(self.group_floor.take());
        self.apply_group_floor();
        if self.current.as_ref().is_some_and(|session| session.id == id) {
            self.previous = None;
        }
    }

    /// Nothing that was sent before what we last accepted may come out under another session.
    fn apply_group_floor(&mut self) {
        let Some((floor, session)) = self.group_floor.as_ref().zip(self.current.as_mut()) else {
            return;
        };
        let timestamp_ms =
            session.membership.as_ref().and_then(|member| floor.timestamp_ms(&member.grant));
        session.replay.advance(timestamp_ms.unwrap_or_default());
    }

    fn establish(&mut self, session: Session, local: &mut Local) {
        self.handshakes.conclude();
        self.review_outbox();
        self.takes_fragments = Some(session.takes_fragments);
        self.bad_tags_in_a_row = 0;
        self.table.iter_mut().filter(|_| !session.keeps_table).for_each(|table| table.clear());
        let (id, protection) = (session.id, session.protection);
        let before = self.current.replace(session);
        self.previous = before.filter(|it| it.id != id && it.protection == protection);
        self.prefer(protection);
        self.fit_table(&local.settings);
        self.apply_group_floor();
        local.report(Event::SessionOpened(self.address));
        self.take_handshake_alarms(local);
    }

    pub fn report_unknown_session(&mut self, session_id: u8, cause: Tag, now: Instant) {
        self.queue_error(ErrorReport { code: ERROR_UNKNOWN_SESSION, session_id, cause }, now);
    }

    fn queue_error(&mut self, report: ErrorReport, now: Instant) {
        if self.error_limit.allow(now) {
            self.error_to_send = Some(report);
        }
    }

    /// Unanswered calls and unsent errors are out of date. A session in its last seconds could
    /// carry a request, and then not its reply.
    pub fn resume(&mut self, settings: &Settings, now: Instant) {
        self.handshakes.backoff.start_afresh();
        self.error_to_send = None;
        let reply_by = now + settings.max_delay + settings.handshake_time();
        let is_over = |it: &Session| it.works(now) && it.is_ending(now) && !it.can_send(reply_by);
        self.previous.take_if(|session| self.handshakes.beg_due && is_over(session));
        if let Some(session) = self.current.as_mut().filter(|it| is_over(it)) {
            session.give_up(now, self.handshakes.backoff.handshake_allowance());
        }
    }

    pub fn close(&mut self, settings: &Settings) {
        self.close_to_send = self.current.take().map(|session| session.name);
        self.previous = None;
        self.backlog = false;
        (self.error_to_send, self.outbox) = (None, None);
        self.handshakes = Handshakes::new(settings);
    }

    pub fn forget_expired(&mut self, now: Instant, local: &mut Local) {
        let expired = |session: &Session| session.forget_at <= now;
        if self.current.take_if(|session| expired(session)).is_some() {
            local.report(Event::SessionExpired(self.address));
        }
        self.previous.take_if(|session| expired(session));
        while self.handshakes.inbox.take_offer(expired).is_some() {}
    }

    fn sessions(&self) -> impl Iterator<Item = &Session> {
        self.current.iter().chain(&self.previous).chain(self.handshakes.inbox.offers())
    }

    pub fn next_deadline(&self, now: Instant) -> Option<Instant> {
        let forget_at = self.sessions().map(|session| session.forget_at);
        let held_until = self.current.as_ref().map(|session| session.held_until);
        forget_at.chain(held_until).chain(self.next_opn_at(now)).filter(|&at| at > now).min()
    }
}
