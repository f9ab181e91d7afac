//! Follows which handshakes each unit has completed, from its events and the messages on the line.
//! A handshake is known by the number of its ACK.

use std::collections::BTreeMap;
use std::time::Duration;

use sspp::{Instant, Refusal};
use sspp_appliance::engine::Role;

use super::keys::{Key, Keys};
use super::recorder::Recorder;
use crate::wiretap::{Kind, Message, NONCE_LEN};
use crate::world::breach::{Checker, Verdict};

const SESSION_ID_IN_ACK: usize = NONCE_LEN + 4;
/// `max_delay`, and the allowance for drift over a run.
const MAX_AGE_TO_OPEN: Duration = Duration::from_millis(3020);
/// An older short message may be restored with the wrong timestamp, and so fail its tag.
const MAX_AGE_TO_VERIFY: Duration = Duration::from_secs(40);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Handshake {
    opn: usize,
    pub ack: usize,
    session_id: u8,
    pub long_term_key: Key,
}

#[derive(Default)]
struct End {
    /// Across restarts.
    opened: Vec<Handshake>,
    current: Option<Handshake>,
    /// Messages with a lower number are from before its last start.
    first_message: usize,
}

#[derive(Default)]
pub(super) struct Sessions {
    ends: [End; 2],
    /// The handshake of each DTA.
    sealed_under: BTreeMap<usize, Handshake>,
}

impl Sessions {
    pub fn current(&self, at: Role) -> Option<Handshake> {
        self.ends[at as usize].current
    }

    /// The one that is current at both ends.
    pub fn shared(&self) -> Option<Handshake> {
        self.current(Role::Master).filter(|&master| self.current(Role::Field) == Some(master))
    }

    pub fn note_boot(&mut self, at: Role, recorder: &Recorder) {
        self.note_ended(at);
        self.ends[at as usize].first_message = recorder.messages.len();
    }

    pub fn note_ended(&mut self, at: Role) {
        self.ends[at as usize].current = None;
    }

    pub fn check_sent(&mut self, number: usize, recorder: &Recorder) -> Verdict {
        let message = &recorder.messages[number];
        if message.kind == Kind::Dta {
            let mut current_and_previous = self.ends[message.from].opened.iter().rev().take(2);
            let handshake = current_and_previous.find(|h| message.fits_session(h.session_id));
            let handshake = handshake.ok_or_else(|| {
                Checker::Agreement.breach("a unit sent on a session that it does not hold")
            })?;
            self.sealed_under.insert(number, *handshake);
        }
        Ok(())
    }

    /// What one end seals, the other opens, if it holds the same session.
    pub fn check_refused(
        &self,
        at: Role,
        (number, refusal): (usize, Refusal),
        recorder: &Recorder,
        now: Instant,
    ) -> Verdict {
        let Message { from, left_at, .. } = recorder.messages[number];
        let is_held = self.sealed_under.get(&number).is_some_and(|&h| self.current(at) == Some(h));
        let must_verify = is_held && from != at as usize && now.since(left_at) <= MAX_AGE_TO_VERIFY;
        let has_failed =
            matches!(refusal, Refusal::BadDataTag | Refusal::UnknownSession | Refusal::Damaged);
        Checker::Agreement
            .require(!(must_verify && has_failed), "the ends have different keys for one session")
    }

    /// `cause` is the message that the unit had just been given.
    pub fn check_opened(
        &mut self,
        at: Role,
        cause: Option<usize>,
        (recorder, keys): (&Recorder, &Keys),
        now: Instant,
    ) -> Verdict {
        let require = |holds, otherwise| Checker::Replay.require(holds, otherwise);
        let cause =
            cause.filter(|&number| recorder.messages[number].from != at as usize).ok_or_else(
                || Checker::Replay.breach("a session opened with no message from the peer"),
            )?;
        let handshake = self.completed_by(cause, recorder, keys)?;
        let (own, peer) = (&self.ends[at as usize], &self.ends[at.other() as usize]);
        let is_opener = cause == handshake.ack;
        let own_part = if is_opener { handshake.opn } else { handshake.ack };
        require(
            recorder.messages[own_part].from == at as usize && own_part >= own.first_message,
            "a session opened by a handshake from before the unit started",
        )?;
        let is_repeat = |h: &Handshake| h.ack == handshake.ack || h.opn == own_part;
        require(!own.opened.iter().any(is_repeat), "one handshake opened two sessions")?;
        require(
            is_opener || peer.opened.contains(&handshake),
            "a session opened that its opener never accepted",
        )?;
        require(
            now.since(recorder.messages[cause].left_at) <= MAX_AGE_TO_OPEN,
            "a stale message opened a session",
        )?;
        let mut later_at_peer = peer.opened.iter().skip_while(|&&h| h != handshake);
        Checker::Agreement.require(
            !later_at_peer.any(|later| own.opened.contains(later)),
            "the ends opened two sessions in different orders",
        )?;
        let own = &mut self.ends[at as usize];
        own.opened.push(handshake);
        own.current = Some(handshake);
        Ok(())
    }

    fn completed_by(&self, number: usize, recorder: &Recorder, keys: &Keys) -> Verdict<Handshake> {
        let message = &recorder.messages[number];
        let named = |kind, nonce: &[u8]| {
            let is_it = |m: &Message| m.kind == kind && m.nonce() == nonce;
            let found = recorder.messages.iter().position(is_it);
            found.ok_or_else(|| Checker::Replay.breach("a handshake names a message never sent"))
        };
        match message.kind {
            Kind::Ack => {
                let (long_term_key, body) = keys.open(message)?;
                let opn = named(Kind::Opn, &body[..NONCE_LEN])?;
                Ok(Handshake {
                    opn,
                    ack: number,
                    session_id: body[SESSION_ID_IN_ACK],
                    long_term_key,
                })
            }
            Kind::Beg => {
                let (_, body) = keys.open(message)?;
                self.completed_by(
                    named(Kind::Ack, &body[NONCE_LEN..][..NONCE_LEN])?,
                    recorder,
                    keys,
                )
            }
            Kind::Dta => Ok(self.sealed_under[&number]),
            _ => Err(Checker::Replay.breach("a session opened with no ACK, BEG or DTA")),
        }
    }
}
