//! What each scheme of medium access is asked, and what it is told.

use std::ops::Range;

use sspp::{Address, Control, Endpoint, Instant, Urgency};

use crate::engine::activity::Activity;
use crate::engine::line::burst::{Burst, FragmentSent, ManagementMessage, NextFragment, NextFrame};
use crate::engine::line::carrier::CarrierSense;
use crate::engine::settings::Settings;

pub trait MediumAccess {
    fn reconfigure(&mut self, settings: &Settings);

    fn handle(&mut self, _: Activity, _: Instant) {}

    fn choose(&mut self, situation: &Situation) -> Next;

    /// `is_more_waiting` if another frame is queued behind the burst's.
    fn on_sent(&mut self, burst: &Burst, is_more_waiting: bool, time: Range<Instant>);

    /// Call as it is written. A frame behind it is told of by itself.
    fn on_fragment_sent(&mut self, sent: FragmentSent);

    /// Whether the line is still ours for a management response.
    fn may_respond(&self) -> bool {
        true
    }

    /// Whether the endpoint may retry handshakes by its own timer.
    fn is_self_paced(&self) -> bool {
        false
    }

    /// Whether the line is left to the other master unit.
    fn is_standing_by(&self) -> bool {
        false
    }
}

/// What there is to send, besides the endpoint's control messages.
pub struct Backlog {
    pub frame: Option<NextFrame>,
    /// At a field unit, the master unit that polled last. It calls no other.
    pub master: Option<Address>,
    pub management: Option<ManagementMessage>,
    /// The peer of the management job that is under way.
    pub managed: Option<Address>,
    /// The alarm report that is due.
    pub alarm: Option<NextFragment>,
    /// Until when routine control messages must wait.
    pub held_until: Option<Instant>,
    /// Since when a frame has been ready that no OPN has gone out for.
    pub frame_held_since: Option<Instant>,
    pub is_frame_arriving: bool,
}

pub struct Situation<'a> {
    pub backlog: Backlog,
    pub endpoint: &'a Endpoint,
    pub carrier: &'a CarrierSense,
    pub now: Instant,
}

impl Situation<'_> {
    pub(super) fn urgency(&self, peer: Address, control: Control) -> Option<Urgency> {
        self.endpoint.urgency(peer, control, self.now)
    }

    pub(super) fn needs(&self, peer: Address, control: Control) -> bool {
        self.urgency(peer, control) == Some(Urgency::Needed)
    }
}

pub enum Next {
    Send(Burst),
    /// Nothing to send until this time, or the next event.
    Wait(Option<Instant>),
    /// The next frame's site did not answer its call.
    Unanswered(Address),
    /// No more will come of this peer's answer in fragments.
    AnswerEnded(Address),
}

impl Next {
    pub(super) fn at(time: Instant, burst: Burst, now: Instant) -> Self {
        if time <= now { Self::Send(burst) } else { Self::Wait(Some(time)) }
    }

    /// The same, but that a wait ends no later than this.
    pub(super) fn or_wake_at(self, time: Option<Instant>) -> Self {
        match self {
            Self::Wait(until) => Self::Wait(until.into_iter().chain(time).min()),
            other => other,
        }
    }
}
