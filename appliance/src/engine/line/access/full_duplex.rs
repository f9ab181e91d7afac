//! A full-duplex point-to-point line, on which nobody has to wait for a turn.
//!
//! The master unit still sends its part of a rekey right behind a poll if it can. Its direction is
//! then idle until the response is in, so the rekey holds nothing up.

use std::ops::Range;
use std::time::Duration;

use sspp::{Address, Control, Instant, Urgency};

use super::scheme::{MediumAccess, Next, Situation};
use crate::engine::line::burst::Burst;
use crate::engine::line_settings::Role;
use crate::engine::settings::Settings;

/// A rekey waits for a poll for this time, or this fraction of a session's life if that is less.
/// The time avoids the usual polling periods.
const MAX_WAIT_FOR_POLL: Duration = Duration::from_millis(7300);
const LIFETIME_DIVISOR: u32 = 20;
/// A management request has someone waiting on it.
const REQUEST_WAIT_FOR_POLL: Duration = Duration::from_millis(1200);
const BEHIND_POLL_CHARACTERS: usize = 8;

pub(super) struct FullDuplex {
    peer: Address,
    is_master: bool,
    wait_for_poll: Duration,
    behind_poll: Duration,
    /// When the last poll leaves the line.
    poll_until: Option<Instant>,
}

impl FullDuplex {
    pub fn new(settings: &Settings, peer: Address) -> Self {
        Self {
            peer,
            is_master: settings.role == Role::Master,
            wait_for_poll: MAX_WAIT_FOR_POLL
                .min(settings.session.session_lifetime / LIFETIME_DIVISOR),
            behind_poll: settings.ciphertext.characters(BEHIND_POLL_CHARACTERS),
            poll_until: None,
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
            (Urgency::Needed, _) => situation.now,
            (_, Control::Accept) => situation.backlog.held_until.unwrap_or(situation.now),
            _ => self.spare_at(self.wait_for_poll, situation),
        }
    }
}

impl MediumAccess for FullDuplex {
    fn reconfigure(&mut self, settings: &Settings) {
        *self = Self::new(settings, self.peer);
    }

    fn choose(&mut self, situation: &Situation) -> Next {
        let controls = Control::IN_ORDER.iter().filter_map(|&control| {
            let urgency = situation.urgency(self.peer, control)?;
            Some((self.earliest(control, urgency, situation), Burst::control(self.peer, control)))
        });
        let message = situation.backlog.management.map(|message| {
            let spare_at = self.is_master.then(|| self.spare_at(REQUEST_WAIT_FOR_POLL, situation));
            (spare_at.unwrap_or(message.from).max(message.from), Burst::management(message))
        });
        let due = controls.chain(message).map(|(at, burst)| (at.max(situation.now), burst));
        let first = due.min_by_key(|&(at, _)| at);
        let frame = situation
            .backlog
            .frame
            .filter(|_| situation.endpoint.can_send(self.peer, situation.now));
        match (first, frame) {
            (Some((at, burst)), _) if at == situation.now => Next::Send(burst),
            (_, Some(frame)) => Next::Send(Burst::frame(frame, None)),
            (_, None) => Next::Wait(first.map(|(at, _)| at)),
        }
    }

    fn on_sent(&mut self, burst: &Burst, _: bool, time: Range<Instant>) {
        if burst.frame.is_some_and(|frame| frame.is_answered) {
            self.poll_until = Some(time.end);
        }
    }

    fn self_paced_peer(&self) -> Option<Address> {
        Some(self.peer)
    }
}
