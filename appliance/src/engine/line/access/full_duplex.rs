//! A full-duplex point-to-point line, on which nobody has to wait for a turn.
//!
//! Fragments go whenever their direction is idle. The field unit keeps its own back while a poll is
//! under way, so that a poll waits for at most one.
//!
//! The master unit sends a whole message right behind a poll if it can. Its direction is then idle
//! until the response is in.

use std::ops::Range;
use std::time::Duration;

use sspp::{Address, Control, Instant, Urgency};

use super::scheme::{MediumAccess, Next, Situation};
use super::spreading::Spreader;
use crate::engine::activity::Activity;
use crate::engine::event::Event;
use crate::engine::line::burst::{Burst, FragmentKind, FragmentSent, NextFragment};
use crate::engine::line_settings::Role;
use crate::engine::settings::Settings;

/// A rekey waits for a poll for this time, or this fraction of a session's life if that is less.
/// The time avoids the usual polling periods.
const MAX_WAIT_FOR_POLL: Duration = Duration::from_millis(7300);
const LIFETIME_DIVISOR: u32 = 20;
/// A management request has someone waiting on it.
const REQUEST_WAIT_FOR_POLL: Duration = Duration::from_millis(1200);
const BEHIND_POLL_CHARACTERS: usize = 8;
/// The longest that fragments wait for a device's answer, or behind frames that leave no idle time.
const MAX_FRAGMENT_WAIT: Duration = Duration::from_secs(2);
/// Until a session is this old, a numbered message on it may need the long header.
const NEW_CLOCK_TIME: Duration = Duration::from_millis(256);

pub(super) struct FullDuplex {
    /// At a field unit, the master unit that polled last.
    peer: Address,
    /// With that unit's other master unit, which is only answered.
    peers: Vec<Address>,
    is_master: bool,
    wait_for_poll: Duration,
    behind_poll: Duration,
    /// When the last poll leaves the line.
    poll_until: Option<Instant>,
    /// At the master unit.
    spreader: Spreader,
    /// For the next fragment of an answer.
    patience: Duration,
    flush_time: Duration,
    /// When our last frame leaves the line, and whether it ended a request or an answer that no
    /// fragment has followed yet.
    frame_until: (Instant, bool),
    fragment_until: Instant,
    answer_due_by: Instant,
    /// At a field unit, since its device's last frame.
    unanswered_polls: u8,
    begin_at: Instant,
}

impl FullDuplex {
    pub fn new(settings: &Settings, peer: Address) -> Self {
        Self {
            peer,
            peers: settings.peers.iter().map(|peer| peer.address).collect(),
            is_master: settings.role == Role::Master,
            wait_for_poll: MAX_WAIT_FOR_POLL
                .min(settings.session.session_lifetime / LIFETIME_DIVISOR),
            behind_poll: settings.ciphertext.characters(BEHIND_POLL_CHARACTERS),
            poll_until: None,
            spreader: Spreader::default(),
            patience: settings.session.max_delay
                + MAX_FRAGMENT_WAIT
                + settings.ciphertext.characters(settings.protocol.properties().max_frame_len),
            flush_time: settings.flush_time(),
            frame_until: (Instant::ORIGIN, false),
            fragment_until: Instant::ORIGIN,
            answer_due_by: Instant::ORIGIN,
            unanswered_polls: 0,
            begin_at: Instant::ORIGIN,
        }
    }

    /// Right behind a poll, or once none has come for `wait`.
    fn spare_at(&self, wait: Duration, situation: &Situation) -> Instant {
        let now = situation.now;
        let missed_poll = self.poll_until.filter(|&until| now > until + self.behind_poll);
        situation.backlog.held_until.max(missed_poll.map(|until| until + wait)).unwrap_or(now)
    }

    fn earliest(&self, control: Control, urgency: Urgency, situation: &Situation) -> Instant {
        match (urgency, control) {
            (Urgency::Needed, _) | (Urgency::WithData, Control::Begin) => situation.now,
            (_, Control::Accept) => situation.backlog.held_until.unwrap_or(situation.now),
            _ => self.spare_at(self.wait_for_poll, situation),
        }
    }

    /// When it may go, and whether frames must wait for it.
    fn fragment(&mut self, situation: &Situation) -> Option<(Instant, bool, NextFragment)> {
        let (now, (frame_until, was_last)) = (situation.now, self.frame_until);
        let outbox = self.peers.iter().find(|&&at| situation.endpoint.spreading(at, now).is_some());
        let own = outbox.map(|&peer| NextFragment { peer, kind: FragmentKind::Outbox });
        let own = situation.backlog.alarm.or(own);
        let fragment = own.or_else(|| self.is_master.then(|| self.spreader.next(situation))?)?;
        let at = (frame_until + self.flush_time)
            .max(situation.backlog.held_until.unwrap_or(now))
            .max(self.begin_at);
        let is_behind_frame = was_last && at.max(now) <= frame_until + self.behind_poll;
        let is_overdue = is_behind_frame && self.fragment_until + MAX_FRAGMENT_WAIT <= now;
        let poll_until = situation.carrier.message_may_go_on_until().max(Some(self.answer_due_by));
        // A silent device would keep an alarm back for as long as it is polled.
        let is_silent = situation.backlog.alarm.is_some() && self.unanswered_polls > 1;
        let poll_until = poll_until.filter(|_| !self.is_master && !is_behind_frame && !is_silent);
        (is_overdue || !situation.backlog.is_frame_arriving)
            .then(|| (poll_until.map_or(at, |until| until.max(at)), is_overdue, fragment))
    }
}

impl MediumAccess for FullDuplex {
    fn reconfigure(&mut self, settings: &Settings) {
        *self =
            Self { spreader: std::mem::take(&mut self.spreader), ..Self::new(settings, self.peer) };
        self.spreader.reconfigure(settings);
    }

    fn handle(&mut self, activity: Activity, now: Instant) {
        self.spreader.handle(activity, now);
        match activity {
            Activity::Verified(_) | Activity::ReleasedEarly(_) => {
                self.answer_due_by = now + MAX_FRAGMENT_WAIT
            }
            Activity::Polled => self.unanswered_polls = self.unanswered_polls.saturating_add(1),
            Activity::Event(Event::Protocol(sspp::Event::SessionOpened(_)), _)
                if self.is_master =>
            {
                self.begin_at = now + NEW_CLOCK_TIME
            }
            _ => {}
        }
    }

    fn choose(&mut self, situation: &Situation) -> Next {
        if let Some(peer) = self.spreader.take_ended(Some(self.patience), situation) {
            return Next::AnswerEnded(peer);
        }
        self.peer = situation.backlog.master.unwrap_or(self.peer);
        let mut is_rekey_spread = false;
        let all =
            self.peers.iter().flat_map(|&at| Control::IN_ORDER.iter().map(move |&it| (at, it)));
        let controls = all.filter_map(|(peer, control)| {
            let may_send = peer == self.peer || control != Control::Open;
            let urgency = situation.urgency(peer, control).filter(|_| may_send)?;
            if control == Control::Open
                && self.is_master
                && self.spreader.takes_rekey(self.peer, situation)
            {
                is_rekey_spread = true;
                return None;
            }
            Some((self.earliest(control, urgency, situation), Burst::control(peer, control)))
        });
        let spread = self.spreader.management(situation).filter(|_| self.is_master);
        let message = situation.backlog.management.filter(|_| spread.is_none()).map(|message| {
            let spare_at = self.is_master.then(|| self.spare_at(REQUEST_WAIT_FOR_POLL, situation));
            (spare_at.unwrap_or(message.from).max(message.from), Burst::management(message))
        });
        let due = controls.chain(message).map(|(at, burst)| (at.max(situation.now), burst));
        let first = due.min_by_key(|&(at, _)| at);
        let rekey_at =
            is_rekey_spread.then(|| self.spreader.hasten(self.peer, situation.now)).flatten();
        let can_send = |peer| situation.endpoint.can_send(peer, situation.now);
        let frame = situation.backlog.frame.filter(|it| it.route.peer().is_some_and(can_send));
        let next = match (first, self.fragment(situation), frame) {
            (Some((at, burst)), ..) if at == situation.now => Next::Send(burst),
            (_, Some((at, true, fragment)), _) | (_, Some((at, _, fragment)), None) => {
                Next::at(at, Burst::fragment(fragment), situation.now)
            }
            (.., Some(frame)) => Next::Send(Burst::frame(frame, None)),
            (.., None) => Next::Wait(None),
        };
        let gives_up_at = self.spreader.awaited_since(self.peer).map(|since| since + self.patience);
        let request_at = spread.map(|message| message.from).filter(|&at| at > situation.now);
        next.or_wake_at(
            [first.map(|(at, _)| at), gives_up_at, request_at, rekey_at]
                .into_iter()
                .flatten()
                .min(),
        )
    }

    fn on_sent(&mut self, burst: &Burst, _: bool, time: Range<Instant>) {
        if burst.controls.contains(&Some((self.peer, Control::Open))) {
            self.spreader.on_whole_call(self.peer, time.end);
        }
        let Some(frame) = burst.frame else { return };
        (self.frame_until, self.unanswered_polls) = ((time.end, frame.is_last), 0);
        self.answer_due_by = if frame.is_last { time.start } else { time.end + MAX_FRAGMENT_WAIT };
        if frame.is_answered {
            self.poll_until = Some(time.end);
            self.spreader.follow_slow_polls(time.end);
            self.spreader.on_poll(frame.route, time.end);
        }
    }

    fn on_fragment_sent(&mut self, sent: FragmentSent) {
        self.spreader.on_sent(sent);
        (self.fragment_until, self.frame_until.1) = (sent.until, false);
    }

    fn is_self_paced(&self) -> bool {
        true
    }
}
