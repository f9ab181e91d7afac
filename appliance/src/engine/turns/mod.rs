//! What goes on the line next, and when.
//!
//! On a full-duplex point-to-point line a unit speaks when it likes. On any other, the master unit
//! gives out the turns and a field unit speaks when it is spoken to.

mod field;
mod free;
mod idle;
mod listen;
mod master;
mod rejoin;

use std::ops::Range;

use sspp::{Address, Control, Endpoint, Heard, Instant, Urgency};

use super::line_settings::Role;
use super::orders::Duty;
use super::routes::Route;
use super::settings::Settings;
use field::FieldTurns;
use free::FreeTurns;
pub(super) use listen::{Listener, TURNAROUND_CHARACTERS};
use master::MasterTurns;

/// The frame that is next for the line.
#[derive(Clone, Copy)]
pub(super) struct Cargo {
    pub route: Route,
    /// If not, it is still arriving, and the rest of this is not known.
    pub is_whole: bool,
    /// A request that should be answered at once.
    pub is_answered: bool,
    /// Nothing more of the same answer follows.
    pub is_last: bool,
    /// It is what the master asked our device for.
    pub is_answer: bool,
    /// It goes with the master's latest Modbus request, as a second reply does.
    pub is_in_transaction: bool,
    /// A rekey must not come between it and the request after it.
    pub opens_sequence: bool,
    /// An OPN has gone out for its sake.
    pub was_called_for: bool,
}

pub(super) struct Situation<'a> {
    pub endpoint: &'a Endpoint,
    pub listener: &'a Listener,
    pub cargo: Option<Cargo>,
    pub duty: Option<Duty>,
    /// Until when routine control messages must wait.
    pub held_until: Option<Instant>,
    /// Since when a frame has been ready that no OPN has gone out for.
    pub frame_held_since: Option<Instant>,
    pub is_frame_arriving: bool,
    pub now: Instant,
}

impl Situation<'_> {
    fn urgency(&self, peer: Address, control: Control) -> Option<Urgency> {
        self.endpoint.urgency(peer, control, self.now)
    }

    fn needs(&self, peer: Address, control: Control) -> bool {
        self.urgency(peer, control) == Some(Urgency::Needed)
    }
}

/// What goes out together, in this order.
#[derive(Clone, Copy)]
pub(super) struct Burst {
    pub controls: [Option<(Address, Control)>; 2],
    pub duty: Option<Duty>,
    pub cargo: Option<Cargo>,
}

impl Burst {
    fn control(peer: Address, control: Control) -> Self {
        Self { controls: [Some((peer, control)), None], duty: None, cargo: None }
    }

    fn duty(duty: Duty) -> Self {
        let control = duty.control.map(|control| (duty.peer, control));
        Self { controls: [control, None], duty: Some(duty), cargo: None }
    }

    pub fn cargo(cargo: Cargo, behind: Option<(Address, Control)>) -> Self {
        Self { controls: [behind, None], duty: None, cargo: Some(cargo) }
    }

    pub fn control_count(&self) -> usize {
        self.controls.iter().flatten().count().max(self.duty.is_some().into())
    }
}

pub(super) enum Next {
    Send(Burst),
    /// Nothing before this, or before something happens.
    Wait(Option<Instant>),
    /// The cargo's site did not answer its call.
    Unanswered(Address),
}

impl Next {
    fn at(time: Instant, burst: Burst, now: Instant) -> Self {
        if time <= now { Self::Send(burst) } else { Self::Wait(Some(time)) }
    }
}

pub(super) enum Turns {
    Free(FreeTurns),
    Master(Box<MasterTurns>),
    Field(FieldTurns),
}

impl Turns {
    pub fn new(settings: &Settings, rng: fastrand::Rng) -> Self {
        let peer = settings.peers.first().map_or(settings.session.address, |peer| peer.address);
        match settings.role {
            _ if !settings.takes_turns() => Self::Free(FreeTurns::new(settings, peer)),
            Role::Master => Self::Master(Box::new(MasterTurns::new(settings))),
            Role::Field => Self::Field(FieldTurns::new(settings, peer, rng)),
        }
    }

    pub fn reconfigure(&mut self, settings: &Settings) {
        match self {
            Self::Free(free) => *free = FreeTurns::new(settings, free.peer),
            Self::Master(master) => master.reconfigure(settings),
            Self::Field(field) => field.reconfigure(settings),
        }
    }

    /// Whether the line is still ours for a report.
    pub fn may_report(&self) -> bool {
        !matches!(self, Self::Field(field) if !field.has_floor())
    }

    /// The peer for which the endpoint may retry handshakes by its own timer.
    pub fn self_paced_peer(&self) -> Option<Address> {
        match self {
            Self::Free(free) => Some(free.peer),
            Self::Master(_) => None,
            Self::Field(field) => Some(field.master),
        }
    }

    pub fn choose(&mut self, situation: &Situation) -> Next {
        match self {
            Self::Free(free) => free.choose(situation),
            Self::Master(master) => master.choose(situation),
            Self::Field(field) => field.choose(situation),
        }
    }

    pub fn note_sent(&mut self, burst: &Burst, is_more_waiting: bool, time: Range<Instant>) {
        match self {
            Self::Free(free) => free.note_sent(burst, time.end),
            Self::Master(master) => master.note_sent(burst, time),
            Self::Field(field) => field.note_sent(burst, is_more_waiting, time.end),
        }
    }

    pub fn note_heard(&mut self, heard: Heard, now: Instant) {
        match self {
            Self::Free(_) => {}
            Self::Master(master) => master.note_heard(heard, now),
            Self::Field(field) => field.note_heard(heard, now),
        }
    }

    /// Our device has sent a frame, which began then.
    pub fn note_request(&mut self, began_at: Instant, now: Instant) {
        if let Self::Master(master) = self {
            master.note_request(began_at, now);
        }
    }

    /// A frame for the master has come. `is_final` if no more of its answer is due.
    pub fn note_reply(&mut self, from: Route, is_final: bool, now: Instant) {
        if let Self::Master(master) = self {
            master.note_reply(from, is_final, now);
        }
    }

    pub fn note_opened(&mut self, peer: Address) {
        if let Self::Master(master) = self {
            master.note_opened(peer);
        }
    }

    /// What may be a clear drop's frame was on the line.
    pub fn note_clear_traffic(&mut self, now: Instant) {
        if let Self::Field(field) = self {
            field.give_way(now);
        }
    }

    /// Our device has been sent a request, perhaps ahead of the end of its message.
    pub fn note_called(&mut self) {
        if let Self::Field(field) = self {
            field.take_floor(false);
        }
    }
}
