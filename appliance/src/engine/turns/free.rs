//! A full-duplex point-to-point line, on which nobody has to wait for a turn.
//!
//! The master unit still sends its part of a rekey right behind a poll if it can. Its direction is
//! then idle until the response is in, so the rekey holds nothing up.

use std::time::Duration;

use sspp::{Address, Control, Instant, Urgency};

use super::{Burst, Next, Situation};
use crate::engine::{Role, Settings};

/// How long a rekey waits for a poll: this, which is no usual polling period, or this part of a
/// session's life if that is less.
const MAX_WAIT_FOR_POLL: Duration = Duration::from_millis(7300);
const LIFETIME_DIVISOR: u32 = 20;
/// An order has someone waiting on it.
const ORDER_WAIT_FOR_POLL: Duration = Duration::from_millis(1200);
const BEHIND_POLL_CHARACTERS: usize = 8;

pub(in crate::engine) struct FreeTurns {
    pub peer: Address,
    gives_orders: bool,
    wait_for_poll: Duration,
    behind_poll: Duration,
    /// When the last poll leaves the line.
    poll_until: Option<Instant>,
}

impl FreeTurns {
    pub fn new(settings: &Settings, peer: Address) -> Self {
        Self {
            peer,
            gives_orders: settings.role == Role::Master,
            wait_for_poll: MAX_WAIT_FOR_POLL
                .min(settings.session.session_lifetime / LIFETIME_DIVISOR),
            behind_poll: settings.ciphertext.characters(BEHIND_POLL_CHARACTERS),
            poll_until: None,
        }
    }

    pub fn note_sent(&mut self, burst: &Burst, until: Instant) {
        if burst.cargo.is_some_and(|cargo| cargo.is_answered) {
            self.poll_until = Some(until);
        }
    }

    /// Right behind a poll, or once none has come for `wait`.
    fn spare_at(&self, wait: Duration, situation: &Situation) -> Instant {
        let now = situation.now;
        let missed_poll = self.poll_until.filter(|&until| now > until + self.behind_poll);
        situation.held_until.max(missed_poll.map(|until| until + wait)).unwrap_or(now)
    }

    fn earliest(&self, control: Control, urgency: Urgency, situation: &Situation) -> Instant {
        match (urgency, control) {
            (Urgency::Needed, _) => situation.now,
            (_, Control::Accept) => situation.held_until.unwrap_or(situation.now),
            _ => self.spare_at(self.wait_for_poll, situation),
        }
    }

    pub fn choose(&self, situation: &Situation) -> Next {
        let controls = Control::IN_ORDER.iter().filter_map(|&control| {
            let urgency = situation.urgency(self.peer, control)?;
            Some((self.earliest(control, urgency, situation), Burst::control(self.peer, control)))
        });
        let duty = situation.duty.map(|duty| {
            let spare_at = self.gives_orders.then(|| self.spare_at(ORDER_WAIT_FOR_POLL, situation));
            (spare_at.unwrap_or(duty.from).max(duty.from), Burst::duty(duty))
        });
        let due = controls.chain(duty).map(|(at, burst)| (at.max(situation.now), burst));
        let first = due.min_by_key(|&(at, _)| at);
        let cargo =
            situation.cargo.filter(|_| situation.endpoint.can_send(self.peer, situation.now));
        match (first, cargo) {
            (Some((at, burst)), _) if at == situation.now => Next::Send(burst),
            (_, Some(cargo)) => Next::Send(Burst::cargo(cargo, None)),
            (_, None) => Next::Wait(first.map(|(at, _)| at)),
        }
    }
}
