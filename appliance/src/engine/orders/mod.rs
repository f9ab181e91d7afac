//! Managing field units over the line: ping, status and key rotation. Nothing here can reach a
//! plaintext port.

mod giver;
mod obeyer;
mod text;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use sspp::orders::Mail;
use sspp::{Address, Control, CryptoError, Endpoint, Instant};

use super::event::{Event, Events};
use super::line_settings::Role;
use super::settings::Settings;
use crate::keys::{Done, KeyChange, KeyChanges, KeyFacts, KeyOutcome, KeyTask, Purpose, Work};
use giver::Giver;
pub use giver::{Failure, Finished, Goal, Success};
use obeyer::Obeyer;
pub use text::FarStatus;

/// How long a field unit waits for its disk before it reports that it is still waiting.
pub(super) const STORAGE_GRACE: Duration = Duration::from_millis(200);

/// A message that wants a turn on the line.
#[derive(Clone, Copy)]
pub(super) struct Duty {
    pub peer: Address,
    /// What must go first, if not the order or report itself.
    pub control: Option<Control>,
    pub from: Instant,
    /// Its report may wait for the far unit's disk.
    pub may_store: bool,
}

/// Tasks for the keeper, not yet taken.
#[derive(Default)]
struct Tasks {
    waiting: VecDeque<KeyTask>,
    last_ticket: u64,
}

impl Tasks {
    fn push(&mut self, peer: Address, work: Work) -> u64 {
        self.last_ticket += 1;
        self.waiting.push_back(KeyTask { ticket: self.last_ticket, peer, work });
        self.last_ticket
    }
}

enum Part {
    Gives(Giver),
    Obeys(Obeyer),
}

pub(super) struct Orders {
    part: Part,
    tasks: Tasks,
    facts: BTreeMap<Address, KeyFacts>,
}

impl Orders {
    pub fn new(settings: &Settings) -> Self {
        let part = match settings.role {
            Role::Master => Part::Gives(Giver::new(settings)),
            Role::Field => Part::Obeys(Obeyer::default()),
        };
        Self { part, tasks: Tasks::default(), facts: BTreeMap::new() }
    }

    /// `keys` has every peer of the settings.
    pub fn reconfigure(&mut self, settings: &Settings, keys: KeyChanges, endpoint: &mut Endpoint) {
        let mut before = std::mem::take(&mut self.facts);
        let mut changed = Vec::new();
        for (peer, change) in keys {
            before.remove(&peer);
            changed.extend((!matches!(change, KeyChange::None(_))).then_some(peer));
            let facts = match change {
                KeyChange::None(facts) => facts,
                KeyChange::Next(next, facts) => {
                    endpoint.set_next_key(peer, next);
                    facts
                }
                KeyChange::All(keys) => {
                    endpoint.add_peer(peer, keys.key);
                    endpoint.set_next_key(peer, keys.next);
                    keys.facts
                }
            };
            self.facts.insert(peer, facts);
        }
        for peer in before.into_keys() {
            endpoint.remove_peer(peer);
            changed.push(peer);
        }
        match &mut self.part {
            Part::Gives(giver) => {
                giver.set_limits(settings);
                giver.fail_where(|peer| changed.contains(&peer), Failure::Reloaded);
            }
            Part::Obeys(obeyer) if !changed.is_empty() => *obeyer = Obeyer::default(),
            Part::Obeys(_) => {}
        }
    }

    pub fn facts(&self, peer: Address) -> KeyFacts {
        self.facts.get(&peer).copied().unwrap_or_default()
    }

    pub fn give(&mut self, peer: Address, goal: Goal) -> Result<u64, Failure> {
        match &mut self.part {
            Part::Obeys(_) => Err(Failure::NotMaster),
            Part::Gives(_) if !self.facts.contains_key(&peer) => Err(Failure::Reloaded),
            Part::Gives(giver) => giver.add(peer, goal),
        }
    }

    pub fn poll_finished(&mut self) -> Option<Finished> {
        let Part::Gives(giver) = &mut self.part else { return None };
        giver.poll_finished()
    }

    pub fn poll_task(&mut self) -> Option<KeyTask> {
        self.tasks.waiting.pop_front()
    }

    pub fn take_outcome(
        &mut self,
        outcome: KeyOutcome,
        (endpoint, events): (&mut Endpoint, &mut Events),
        now: Instant,
    ) {
        let KeyOutcome { task: KeyTask { peer, work, .. }, facts, .. } = outcome;
        let Some(known) = self.facts.get_mut(&peer) else { return };
        *known = facts;
        let event = match (&outcome.result, work) {
            (Ok(Done::Committed | Done::Promoted), _) if facts.rotations == 0 => {
                Some(Event::KeyReplaced(peer))
            }
            (Ok(Done::Committed | Done::Promoted), _) => Some(Event::KeyRotated(peer)),
            (Err(fault), Work::Offer(_) | Work::Agree(_) | Work::Commit | Work::Promote { .. }) => {
                Some(Event::KeyNotChanged(peer, *fault))
            }
            _ => None,
        };
        event.into_iter().for_each(|event| events.push(event));
        match &mut self.part {
            Part::Gives(giver) => giver.take_outcome(outcome, endpoint, now),
            Part::Obeys(obeyer) => obeyer.take_outcome(outcome, endpoint, now),
        }
    }

    pub fn note_event(&mut self, event: sspp::Event, endpoint: &mut Endpoint, now: Instant) {
        let Part::Gives(giver) = &mut self.part else { return };
        match event {
            sspp::Event::KeyChanged(peer) => {
                let Some(facts) = self.facts.get_mut(&peer) else { return };
                if facts.next.take() == Some(Purpose::Replacement) {
                    endpoint.renew_group();
                }
                let ticket = self.tasks.push(peer, Work::Promote { edition: facts.edition });
                giver.note_key_changed(peer, ticket, now);
            }
            sspp::Event::SessionOpened(peer) => {
                giver.note_session(peer);
                if self.facts.get(&peer).is_some_and(|f| f.next == Some(Purpose::Rotation)) {
                    giver.resume_rotation(peer, now);
                }
            }
            sspp::Event::SessionLost(peer) => giver.note_session_lost(peer, now),
            _ => {}
        }
    }

    /// A field unit gives its `status`.
    pub fn take_mail(
        &mut self,
        mail: &Mail,
        status: Option<FarStatus>,
        endpoint: &mut Endpoint,
        now: Instant,
    ) {
        match &mut self.part {
            Part::Gives(giver) => giver.take_report(mail, &mut self.tasks, now),
            Part::Obeys(obeyer) => {
                obeyer.take_order(mail, status, (&mut self.tasks, endpoint), now)
            }
        }
    }

    /// Returns a peer that has just failed to answer.
    pub fn advance(&mut self, now: Instant) -> Option<Address> {
        let Part::Gives(giver) = &mut self.part else { return None };
        giver.advance(&mut self.tasks, now)
    }

    pub fn duty(&self, endpoint: &Endpoint, now: Instant) -> Option<Duty> {
        match &self.part {
            Part::Gives(giver) => giver.duty(endpoint, now),
            Part::Obeys(obeyer) => obeyer.duty(),
        }
    }

    /// Writes the order or report that the duty is for.
    pub fn write(
        &mut self,
        endpoint: &mut Endpoint,
        now: Instant,
        line: &mut Vec<u8>,
    ) -> Result<(), CryptoError> {
        match &mut self.part {
            Part::Gives(giver) => giver.write(endpoint, now, line),
            Part::Obeys(obeyer) => obeyer.write(endpoint, line),
        }
    }

    pub fn note_sent(&mut self, duty: Duty, started_at: Instant, until: Instant) {
        if let Part::Gives(giver) = &mut self.part {
            giver.note_sent(duty, started_at, until);
        }
    }

    pub fn note_called(&mut self, peer: Address, until: Instant) {
        if let Part::Gives(giver) = &mut self.part {
            giver.note_called(peer, until);
        }
    }

    /// The master unit has stopped waiting for it.
    pub fn drop_report(&mut self) {
        if let Part::Obeys(obeyer) = &mut self.part {
            obeyer.drop_report();
        }
    }

    /// The line has gone.
    pub fn abandon(&mut self) {
        match &mut self.part {
            Part::Gives(giver) => giver.fail_where(|_| true, Failure::NoLine),
            Part::Obeys(obeyer) => obeyer.drop_report(),
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        let Part::Gives(giver) = &self.part else { return None };
        giver.next_deadline()
    }
}
