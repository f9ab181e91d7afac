//! Which suite a peer is spoken to in. While a site is being moved, its master cannot know which of
//! several it has. It opens sessions in one, accepts any, and turns to the next when it is refused.

use super::{Local, Peer};
use crate::control::Opn;
use crate::delta::Table;
use crate::protection::Protection;
use crate::settings::Settings;
use crate::time::Instant;

/// A peer in another suite cannot read our data messages, so it does not even send ERR.
const UNANSWERED_BEFORE_REKEY: u8 = 3;

impl Peer {
    /// That of the data messages to and from it.
    pub fn protection(&self) -> Protection {
        self.current.as_ref().map_or(self.preferred, |session| session.protection)
    }

    fn protections(&self) -> impl Iterator<Item = Protection> {
        [self.preferred].into_iter().chain(self.alternatives.iter().copied())
    }

    pub fn may_be_compact(&self) -> bool {
        self.protections().any(|protection| protection.suite().is_compact())
    }

    /// What an OPN asks for, if we accept that.
    pub(super) fn offered_in(&self, opn: &Opn) -> Option<Protection> {
        let offered = (opn.suite_number, usize::from(opn.tag_len));
        self.protections().find(|it| (it.suite().wire_number(), it.tag_len()) == offered)
    }

    /// Sessions in any other end at once. With none given, the settings' own is used.
    pub fn set_protections(&mut self, given: &[Protection], settings: &Settings) {
        let own = [settings.protection()];
        let all = if given.is_empty() { &own } else { given };
        if !self.protections().all(|it| all.contains(&it)) {
            self.current.take_if(|session| !all.contains(&session.protection));
            self.previous.take_if(|session| !all.contains(&session.protection));
            self.forget_handshakes();
        }
        // What has been learned of the peer counts for more than their order.
        let learned = Some(self.preferred).filter(|_| !self.alternatives.is_empty());
        let in_use = self.current.as_ref().map(|session| session.protection);
        let mut choices = learned.into_iter().chain(in_use).chain(all.iter().copied());
        self.preferred = choices.find(|it| all.contains(it)).unwrap_or(self.preferred);
        self.alternatives = all.iter().copied().filter(|it| *it != self.preferred).collect();
        self.fit_table(settings);
    }

    fn forget_handshakes(&mut self) {
        self.handshakes.inbox.reset();
        self.handshakes.attempts.clear();
        self.handshakes.beg_due &= self.current.is_some();
        self.review_outbox();
    }

    /// Without telling the peer, whose next message draws an ERR.
    pub fn forget_sessions(&mut self) {
        (self.current, self.previous) = (None, None);
        self.forget_handshakes();
    }

    /// Returns whether it was one of the alternatives.
    pub(super) fn prefer(&mut self, protection: Protection) -> bool {
        let Some(at) = self.alternatives.iter().position(|it| *it == protection) else {
            return false;
        };
        self.alternatives.remove(at);
        self.alternatives.push(std::mem::replace(&mut self.preferred, protection));
        true
    }

    /// The peer has left its suite, for this one or else for the next. What it has already sent is
    /// still accepted. Returns whether there is such a suite.
    pub fn turn_to(&mut self, protection: Option<Protection>, now: Instant) -> bool {
        let next = protection.or(self.alternatives.first().copied());
        if !next.is_some_and(|next| self.prefer(next)) {
            return false;
        }
        self.handshakes.attempts.clear();
        self.review_outbox();
        self.handshakes.backoff.on_peer_alive();
        self.handshakes.connect_once = true;
        if let Some(session) = &mut self.current {
            (session.lost, session.rekey_at) = (true, now);
            session.held_until = now + self.handshakes.backoff.handshake_allowance();
        }
        true
    }

    pub(super) fn note_unanswered(&mut self, now: Instant) {
        self.unanswered = self.unanswered.saturating_add(1);
        let is_in_doubt =
            !self.alternatives.is_empty() && self.unanswered > UNANSWERED_BEFORE_REKEY;
        if let Some(session) = self.current.as_mut().filter(|_| is_in_doubt) {
            session.rekey_at = session.rekey_at.min(now);
        }
    }

    pub(super) fn fit_table(&mut self, settings: &Settings) {
        let is_master = settings.is_master_of(self.address);
        let new = || Box::new(Table::new(is_master));
        let is_needed = self.protection().suite().has_differences();
        self.table = is_needed.then(|| self.table.take().unwrap_or_else(new));
    }

    /// The settings that our next handshake has.
    pub fn opening(&self, local: &Local) -> Settings {
        local.settings.with(self.preferred)
    }
}
