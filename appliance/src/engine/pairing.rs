//! Pairs each Modbus reply with its request. A reply does not say which request it answers, so a
//! late one would pass for the answer to the next.
//!
//! The master unit numbers each request, and the field unit returns that number with the reply.

use std::collections::BTreeMap;
use std::time::Duration;

use sspp::Instant;

use super::routes::Route;
use crate::scada::modbus::Poll;

/// The number of a frame from a device that has been asked nothing since its unit started.
const UNASKED: u8 = 0;
/// A request unanswered for this many hold-offs no longer holds up the next.
const HOLD_OFFS_REMEMBERED: u32 = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Awaited {
    /// The master has asked nothing since this unit started.
    Anything,
    /// Its latest request has not gone out.
    Nothing,
    Reply {
        from: Route,
        address: Option<u16>,
        poll: Poll,
        number: u8,
        has_come: bool,
    },
}

/// The master unit's half.
pub(super) struct Requests {
    last_number: u8,
    awaited: Awaited,
}

impl Requests {
    /// Numbers start at random, so that a restart does not repeat the last one.
    pub fn new(first_number: u8) -> Self {
        Self { last_number: first_number, awaited: Awaited::Anything }
    }

    pub fn next_number(&mut self) -> u8 {
        self.last_number = self.last_number.wrapping_add(1).max(UNASKED + 1);
        self.last_number
    }

    /// The master has moved on.
    pub fn note_new_request(&mut self) {
        self.awaited = Awaited::Nothing;
    }

    /// For the master's latest request only.
    pub fn note_sent(&mut self, to: Route, address: Option<u16>, poll: Poll, number: u8) {
        self.awaited = Awaited::Reply { from: to, address, poll, number, has_come: false };
    }

    pub fn note_reply(&mut self) {
        if let Awaited::Reply { has_come, .. } = &mut self.awaited {
            *has_come = true;
        }
    }

    pub fn awaits_clear_reply(&self) -> bool {
        matches!(self.awaited, Awaited::Reply { from: Route::Clear, .. })
    }

    /// A clear drop, or a unit of an earlier release, gives no number.
    pub fn accepts(&self, route: Route, source: Option<u16>, given: Option<u8>) -> bool {
        match self.awaited {
            Awaited::Anything => true,
            Awaited::Nothing => false,
            Awaited::Reply { from, address, number, has_come, .. } => {
                from == route
                    && (route != Route::Clear || source == address)
                    && given.is_none_or(|given| given == number || (given == UNASKED && has_come))
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Asked {
    number: u8,
    address: u16,
    /// Octets from the device before this position began before it was asked.
    from_position: u64,
}

#[derive(Clone, Copy)]
struct Debt {
    /// When the request that it has not answered left the port.
    since: Instant,
    /// Set once a newer request is waiting.
    held_until: Option<Instant>,
}

/// The field unit's half.
pub(super) struct Replies {
    hold_off: Duration,
    asked: Option<Asked>,
    /// A newer request has come, and not yet gone to the device.
    is_overtaken: bool,
    /// The devices that have not answered their last request.
    owing: BTreeMap<u16, Debt>,
}

impl Replies {
    pub fn new(hold_off: Duration) -> Self {
        Self { hold_off, asked: None, is_overtaken: false, owing: BTreeMap::new() }
    }

    pub fn set_hold_off(&mut self, hold_off: Duration) {
        self.hold_off = hold_off;
    }

    pub fn note_new_request(&mut self) {
        self.is_overtaken = true;
    }

    /// The hold-off runs from when a newer request has to wait. Counted from the older one, it
    /// would be over by the time that a patient master gave up.
    pub fn held_until(&self, address: u16, now: Instant) -> Option<Instant> {
        let Debt { since, held_until } = *self.owing.get(&address)?;
        let is_recent = now < since + self.hold_off * HOLD_OFFS_REMEMBERED;
        let from_now = is_recent.then(|| now.max(since) + self.hold_off);
        held_until.or(from_now).filter(|&until| until > now && !self.hold_off.is_zero())
    }

    /// Later requests do not start the hold-off again.
    pub fn fix_hold(&mut self, address: u16, until: Instant) {
        self.owing.entry(address).and_modify(|debt| debt.held_until = Some(until));
    }

    /// `left_at` is `None` for a broadcast, which is owed no answer.
    pub fn note_asked(
        &mut self,
        (address, number): (u16, Option<u8>),
        from_position: u64,
        left_at: Option<Instant>,
        is_latest: bool,
    ) {
        self.asked = Some(Asked { number: number.unwrap_or(UNASKED), address, from_position });
        self.is_overtaken = !is_latest;
        self.owing.extend(left_at.map(|since| (address, Debt { since, held_until: None })));
    }

    /// The number to send with a reply. `None` if it answers an older request than the latest.
    pub fn number_for(&self, source: u16, position: u64) -> Option<u8> {
        let Some(asked) = self.asked else { return (!self.is_overtaken).then_some(UNASKED) };
        // A device may answer under another address, but not under one that owes an answer itself.
        let is_owed_for_earlier = source != asked.address && self.owing.contains_key(&source);
        (!self.is_overtaken && !is_owed_for_earlier && position >= asked.from_position)
            .then_some(asked.number)
    }

    pub fn note_reply(&mut self, source: u16, position: u64) {
        let asked = self.asked.filter(|asked| position >= asked.from_position);
        let answers_an_earlier = asked.is_none() && self.asked.is_some_and(|a| a.address == source);
        if !answers_an_earlier && self.owing.remove(&source).is_none() {
            asked.and_then(|asked| self.owing.remove(&asked.address));
        }
    }
}

pub(super) enum Pairing {
    /// DNP3 numbers its own.
    None,
    Master(Requests),
    Field(Replies),
}

impl Pairing {
    /// The request that a Modbus master awaits an answer to.
    pub fn asked(&self) -> Option<Poll> {
        match self {
            Self::Master(Requests { awaited: Awaited::Reply { poll, .. }, .. }) => Some(*poll),
            _ => None,
        }
    }
}
