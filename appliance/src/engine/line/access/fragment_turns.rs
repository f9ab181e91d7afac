//! Where the master unit of a shared line puts fragments and tokens: one for each poll if the master
//! leaves no pause, and otherwise as many as a pause has room for.

use std::time::Duration;

use sspp::{FRAGMENT_HEADER_OCTETS, FRAGMENT_OCTETS, Instant};

use super::pauses::Pauses;
use super::scheme::Situation;
use super::spreading::Spreader;
use crate::engine::line::burst::{FragmentKind, FragmentSent, NextFragment};
use crate::engine::route::Route;
use crate::engine::settings::Settings;

/// A site's unit may take this long over a token, though its line is faster.
const MIN_TOKEN_WAIT: Duration = Duration::from_millis(20);
/// A token that adds no more than this to its own octets keeps a poll's delay within its limit.
const CHEAP_TOKEN_CHARACTERS: usize = 12;

pub(super) struct FragmentTurns {
    pub spreader: Spreader,
    key_up: Duration,
    cheap_token_time: Duration,
    /// What a token and its fragment take.
    exchange_time: Duration,
    /// The poll that is next, or is being sent, has had its fragment or token.
    has_spread: bool,
    /// No fragment can go ahead of such a frame, so the gap behind it is used instead.
    was_last_clear: bool,
    /// A token was overdue as the next poll came, and as the last did. None has gone since.
    is_token_due: bool,
    was_token_due: bool,
}

impl FragmentTurns {
    pub fn new(settings: &Settings) -> Self {
        let (line, key_up) = (settings.ciphertext, settings.line_keying_time());
        Self {
            spreader: Spreader::default(),
            key_up,
            cheap_token_time: line.characters(CHEAP_TOKEN_CHARACTERS),
            exchange_time: line.characters(FRAGMENT_HEADER_OCTETS + FRAGMENT_OCTETS)
                + (key_up + settings.flush_time()) * 2,
            has_spread: false,
            was_last_clear: false,
            is_token_due: false,
            was_token_due: false,
        }
    }

    pub fn min_token_wait(&self) -> Duration {
        self.key_up + MIN_TOKEN_WAIT
    }

    pub fn on_poll(&mut self, route: Route, is_flat_out: bool, until: Instant) {
        self.spreader.is_flat_out = is_flat_out;
        self.spreader.on_poll(route, until);
        (self.has_spread, self.was_last_clear) = (false, route == Route::Clear);
        self.was_token_due = std::mem::take(&mut self.is_token_due);
    }

    pub fn on_sent(&mut self, sent: FragmentSent) {
        self.spreader.on_sent(sent);
        self.has_spread = true;
        if sent.fragment.kind == FragmentKind::Token {
            (self.is_token_due, self.was_token_due) = (false, false);
        }
    }

    fn overdue_token(&self, situation: &Situation) -> Option<NextFragment> {
        let is_cheap = |peer| {
            let facts = situation.endpoint.session_facts(peer, situation.now);
            self.key_up + facts.map_or(Duration::ZERO, |facts| facts.round_trip)
                <= self.cheap_token_time
        };
        self.spreader.overdue_token(is_cheap, situation)
    }

    /// A token for which the poll must wait, because a whole gap has gone by without it. There is no
    /// gap after a poll that gets no reply, or if keying up takes longer than the master's pause.
    pub fn token_before_poll(&mut self, situation: &Situation) -> Option<NextFragment> {
        let may_lack_pauses = self.spreader.is_flat_out || !self.spreader.is_busy(situation.now);
        let token = (may_lack_pauses && !self.has_spread).then(|| self.overdue_token(situation))?;
        self.is_token_due = token.is_some();
        token.filter(|_| self.was_token_due)
    }

    /// A site that has fragments to send puts one ahead of its reply, which is enough for that poll.
    pub fn before_frame(&mut self, route: Route, situation: &Situation) -> Option<NextFragment> {
        let is_answering =
            route.peer().and_then(|peer| self.spreader.awaited_since(peer)).is_some();
        match self.spreader.is_flat_out {
            _ if self.has_spread || is_answering => None,
            true => self.spreader.next(situation),
            false => self.spreader.for_management(situation),
        }
    }

    /// A fragment or token for the gap after a poll, or for a pause, and when it may go.
    pub fn between_polls(
        &mut self,
        free_at: Instant,
        pauses: &Pauses,
        situation: &Situation,
    ) -> Option<(Instant, NextFragment)> {
        let now = situation.now;
        if !self.has_spread && self.spreader.is_flat_out {
            let token = self.overdue_token(situation);
            let fragment =
                token.or_else(|| self.was_last_clear.then(|| self.spreader.next(situation))?);
            if let Some(fragment) = fragment {
                return Some((free_at, fragment));
            }
        }
        let own = self.spreader.next(situation).map(|fragment| (now, fragment));
        let (ready_at, fragment) =
            self.spreader.any_token().into_iter().chain(own).min_by_key(|&(at, _)| at)?;
        let from = free_at.max(situation.carrier.quiet_at()).max(ready_at).max(now);
        Some((pauses.idle_at(from, self.exchange_time), fragment))
    }
}
