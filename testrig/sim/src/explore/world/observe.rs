//! Shows the checks all that a unit does in a turn.

use sspp::Event::{Refused, SessionClosed, SessionExpired, SessionOpened};
use sspp_appliance::engine::{Event, Finished, Role, Success};

use super::{Rotation, World};
use crate::explore::breach::{Property, Verdict};
use crate::explore::message::Message;
use crate::unit::Turn;

impl World<'_> {
    /// `given` is the message that the unit has just been handed.
    pub(super) fn turn(&mut self, at: Role, given: Option<usize>) -> Verdict {
        let unit = self.units[at as usize].as_mut().expect("the unit is on");
        let turn = unit.turn([None; 2], &mut self.disks[at as usize], self.spec.meter, self.now);
        self.observe(at, turn, given)
    }

    pub(super) fn observe(&mut self, at: Role, turn: Turn, given: Option<usize>) -> Verdict {
        self.keys.check_disks(&self.disks)?;
        turn.events.into_iter().try_for_each(|event| self.observe_event(at, event, given))?;
        turn.finished.into_iter().try_for_each(|finished| self.observe_finished(finished))?;
        for message in Message::split(&turn.ciphertext) {
            let (kind, number) = (message.kind, self.line.send(at, message, self.now));
            self.trace(format_args!("{} sends {number}, {kind:?}", at.name()));
            self.sessions.check_sent(number, &self.line)?;
        }
        if !turn.plaintext.is_empty() {
            self.trace(format_args!("{} releases {:02X?}", at.name(), turn.plaintext));
        }
        self.devices.hear(at, &turn.plaintext, self.now)
    }

    fn observe_event(&mut self, at: Role, event: Event, given: Option<usize>) -> Verdict {
        self.trace(format_args!("{} reports {event:?}", at.name()));
        match (event, given) {
            (Event::Protocol(SessionOpened(_)), _) => {
                self.sessions.check_opened(at, given, (&self.line, &self.keys), self.now)?;
            }
            (Event::Protocol(SessionClosed(_) | SessionExpired(_)), _) => {
                self.sessions.note_ended(at)
            }
            (Event::Protocol(Refused(refusal)), Some(number)) => {
                self.tally.refusals.insert(refusal);
                self.sessions.check_refused(at, (number, refusal), &self.line, self.now)?;
            }
            (Event::NotAFrame, _) => {
                return Err(Property::Agreement.breach("a message was decrypted wrongly"));
            }
            _ => {}
        }
        Ok(())
    }

    fn observe_finished(&mut self, Finished { id, result, .. }: Finished) -> Verdict {
        self.trace(format_args!("order {id} ends: {result:?}"));
        let is_done = result == Ok(Success::Rotated);
        if is_done {
            let session = self.sessions.current(Role::Master);
            self.keys.check_rotated(&self.disks, session.map(|made| made.long_term_key))?;
        }
        // The master unit also resumes a rotation by itself, under an id of its own.
        if self.rotation == (Rotation::Ordered { id }) || self.rotation == Rotation::Interrupted {
            self.rotation = if is_done { Rotation::Done } else { Rotation::Interrupted };
        }
        Ok(())
    }
}
