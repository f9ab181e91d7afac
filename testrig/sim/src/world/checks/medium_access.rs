//! Promise 6: a unit speaks in turn, and unauthenticated input cannot make it chatter or drop a
//! working session.

use std::collections::BTreeMap;
use std::time::Duration;

use sspp::{Address, Instant};
use sspp_appliance::engine::Event;

use crate::world::breach::{Checker, Verdict};
use crate::world::line::Line;

/// ERRs and two kinds of ACK may each take 5 % of the line, and the unit's own OPNs the rest.
const IDLE_SHARE_DIVISOR: u32 = 5;
/// The bursts that the protocol allows: 2 ERRs and 8 ACKs.
const BURST_OCTETS: usize = 1200;
/// Both of one end's messages in a handshake.
const HANDSHAKE_OCTETS: usize = 200;
/// The schedule may rekey a site from 3/10 of a session's life.
const REKEYS_IN_A_LIFETIME: u32 = 4;

/// A rotation, its handshake and its ping in fragments, with the repeats that a slow disk causes.
const ROTATION_OCTETS: usize = 4000;

/// What one unit may still send.
pub struct Chatter<'a> {
    line: &'a Line,
    data_messages: usize,
    rotation_octets: usize,
    /// When the unit will have earned the control messages that it has sent.
    earned_at: Instant,
    /// When each peer's next rekey may be the schedule's.
    rekey_at: BTreeMap<Address, Instant>,
}

impl<'a> Chatter<'a> {
    pub fn new(line: &'a Line) -> Self {
        let (earned_at, rekey_at) = (Instant::ORIGIN, BTreeMap::new());
        Self { line, data_messages: 0, rotation_octets: 0, earned_at, rekey_at }
    }

    fn price(&self, octets: usize) -> Duration {
        self.line.characters(octets) * IDLE_SHARE_DIVISOR
    }

    /// A message may be abandoned, and sent again whole.
    pub fn note_frame_from_device(&mut self) {
        self.data_messages += 2;
        self.note_cause();
    }

    /// Something genuine, which may take a handshake: a frame, a management request or a restart.
    pub fn note_cause(&mut self) {
        self.earned_at = self.earned_at - self.price(HANDSHAKE_OCTETS);
    }

    /// A short lifetime needs many rekeys. One that comes too soon earns nothing.
    pub fn note_session(&mut self, peer: Address, now: Instant) {
        let interval = self.line.settings().session.session_lifetime / REKEYS_IN_A_LIFETIME;
        if self.rekey_at.insert(peer, now + interval).is_some_and(|at| at <= now) {
            self.note_cause();
        }
    }

    /// The operator has asked for it, so it may take all the idle time that there is.
    pub fn note_rotation(&mut self) {
        self.rotation_octets += ROTATION_OCTETS;
    }

    pub fn note_data_message(&mut self) -> Verdict {
        Checker::Chatter.require(self.data_messages > 0, "data messages outnumber frames")?;
        self.data_messages -= 1;
        Ok(())
    }

    pub fn note_control_message(&mut self, len: usize, now: Instant) -> Verdict {
        let rotation_len = len.min(self.rotation_octets);
        self.rotation_octets -= rotation_len;
        self.earned_at = self.earned_at.max(now) + self.price(len - rotation_len);
        let is_modest = self.earned_at.since(now) <= self.price(BURST_OCTETS);
        Checker::Chatter.require(is_modest, "control messages take over a fifth of the line")
    }
}

/// For each event while the only input besides polls is forgeries and recordings.
pub fn check_session(event: Event) -> Verdict {
    use sspp::Event::{SessionClosed, SessionLost};
    let is_dropped = matches!(event, Event::Protocol(SessionLost(_) | SessionClosed(_)));
    Checker::Session.require(!is_dropped, format_args!("unauthenticated input led to {event:?}"))
}

/// For polls on a line that has recovered.
pub fn check_collisions(collided_octets: u64) -> Verdict {
    Checker::Collision
        .require(collided_octets == 0, format_args!("{collided_octets} octets collided"))
}
