//! Managing field units over the line: ping, status and their keys. The master unit is the client,
//! and each field unit a server. Nothing here can reach a plaintext port.

mod client;
mod server;
mod tasks;
mod text;

use std::collections::{BTreeMap, VecDeque};

use sspp::management::KeyChoice;
use sspp::{Address, CryptoError, Endpoint, Instant, Part};

use super::activity::Activity;
use super::change::Verdict;
use super::event::{Event, Failure};
use super::inventory::FarInventory;
use super::line::ManagementMessage;
use super::line_settings::Role;
use super::parameter::Values;
use super::settings::Settings;
use crate::keys::{Done, KeyChange, KeyChanges, KeyFacts, KeyOutcome, KeyTask, Purpose, Work};
use client::Client;
pub use client::{Finished, Goal, Success};
use server::Server;
use tasks::Tasks;
pub use text::FarStatus;

pub(super) struct Management {
    role: Role,
    takes_turns: bool,
    /// The one that is not for our role stays idle.
    pub client: Client,
    pub server: Server,
    tasks: Tasks,
    facts: BTreeMap<Address, KeyFacts>,
    pub events: VecDeque<Event>,
}

impl Management {
    pub fn new(settings: &Settings) -> Self {
        let (client, server, tasks, facts, events) = Default::default();
        Self {
            role: settings.role,
            takes_turns: settings.takes_turns(),
            client,
            server,
            tasks,
            facts,
            events,
        }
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
                    endpoint.add_peer_as(settings.own_address(peer), peer, keys.key);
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
        self.client.set_limits(settings);
        self.client.fail_where(|peer| changed.contains(&peer), Failure::Reloaded);
        self.server.forget(&changed);
    }

    pub fn same_keys(&self) -> KeyChanges {
        self.facts.iter().map(|(&peer, &facts)| (peer, KeyChange::None(facts))).collect()
    }

    pub fn facts(&self, peer: Address) -> KeyFacts {
        self.facts.get(&peer).copied().unwrap_or_default()
    }

    pub fn request(&mut self, peer: Address, goal: Goal) -> Result<u64, Failure> {
        match self.role {
            Role::Field => Err(Failure::NotMaster),
            Role::Master if !self.facts.contains_key(&peer) => Err(Failure::Reloaded),
            Role::Master => self.client.add(peer, goal),
        }
    }

    pub fn poll_task(&mut self) -> Option<KeyTask> {
        self.tasks.waiting.pop_front()
    }

    pub fn take_outcome(&mut self, outcome: KeyOutcome, endpoint: &mut Endpoint, now: Instant) {
        let KeyOutcome { task: KeyTask { peer, work, .. }, facts, .. } = outcome;
        let Some(known) = self.facts.get_mut(&peer) else { return };
        *known = facts;
        self.events.extend(match (&outcome.result, work) {
            (Ok(Done::Committed | Done::Promoted), _) if facts.rotations == 0 => {
                Some(Event::KeyReplaced(peer))
            }
            (Ok(Done::Committed | Done::Promoted), _) => Some(Event::KeyRotated(peer)),
            (Ok(Done::OtherMaster { .. }), Work::Revoke) => Some(Event::OtherMasterRevoked(peer)),
            (Ok(Done::OtherMaster { .. }), _) => Some(Event::OtherMasterEnrolled(peer)),
            (Err(_), Work::Propose) => None,
            (Err(fault), _) => Some(Event::KeyNotChanged(peer, *fault)),
            _ => None,
        });
        match self.role {
            Role::Master => self.client.take_outcome(outcome, endpoint, now),
            Role::Field => self.server.take_outcome(outcome, endpoint, now),
        }
    }

    pub fn handle(&mut self, activity: Activity, endpoint: &mut Endpoint, now: Instant) {
        let event = match activity {
            // It is no part of a response, so it must not make the client wait for one.
            Activity::Fragment { part: Part::Alarm, .. } if self.role == Role::Master => return,
            Activity::Fragment { from: Some(peer), .. } if self.role == Role::Master => {
                return self.client.on_fragment_heard(peer, now);
            }
            // The master unit has stopped waiting for any earlier response.
            Activity::Message(_) | Activity::Fragment { .. } if self.takes_turns => {
                return self.server.drop_response();
            }
            Activity::Event(Event::Protocol(event), _) if self.role == Role::Master => event,
            _ => return,
        };
        match event {
            sspp::Event::KeyChanged(peer) => {
                let Some(facts) = self.facts.get_mut(&peer) else { return };
                if facts.next.take() == Some(Purpose::Replacement) {
                    endpoint.renew_group();
                }
                let ticket = self.tasks.push(peer, Work::Promote { edition: facts.edition });
                self.client.on_key_changed(peer, ticket, now);
            }
            sspp::Event::SessionOpened(peer) => {
                self.client.on_session(peer);
                if self.facts(peer).next == Some(Purpose::Rotation) {
                    self.client.resume_rotation(peer, now);
                }
            }
            sspp::Event::SessionLost(peer) => self.client.on_session_lost(peer, now),
            _ => {}
        }
    }

    /// The text of these two is the endpoint's payload.
    /// Returns what the site says of a change, if that is what it was asked.
    pub fn take_response(
        &mut self,
        peer: Address,
        endpoint: &Endpoint,
        now: Instant,
    ) -> Option<(Values, Verdict)> {
        let before = self.client.finished().len();
        self.client.take_response(peer, endpoint.payload(), &mut self.tasks, now);
        match *self.client.finished().get(before)? {
            Finished {
                goal: Goal::Change(change), result: Ok(Success::Changed(verdict)), ..
            } => Some((change.values, verdict)),
            _ => None,
        }
    }

    pub fn take_request(
        &mut self,
        from: (Address, KeyChoice),
        status: (FarStatus, FarInventory),
        endpoint: &mut Endpoint,
        now: Instant,
    ) {
        self.server.take_request(from, status, &mut self.tasks, endpoint, now);
    }

    /// Returns a peer that has just failed to answer.
    pub fn advance(&mut self, now: Instant) -> Option<Address> {
        self.client.advance(&mut self.tasks, now)
    }

    pub fn next_message(&self, endpoint: &Endpoint, now: Instant) -> Option<ManagementMessage> {
        self.client.next_message(endpoint, now).or(self.server.next_message())
    }

    /// Writes that message.
    pub fn write(
        &mut self,
        endpoint: &mut Endpoint,
        now: Instant,
        line: &mut Vec<u8>,
    ) -> Result<(), CryptoError> {
        self.client.write(endpoint, now, line)?;
        self.server.write(endpoint, now, line)
    }

    /// Puts in a response that is ready, and takes out a request that is no longer wanted.
    pub fn update_outbox(
        &mut self,
        endpoint: &mut Endpoint,
        now: Instant,
    ) -> Result<(), CryptoError> {
        self.client.withdraw_unwanted(endpoint);
        match self.server.spread_at() {
            Some(at) if at <= now => self.server.write(endpoint, now, &mut Vec::new()),
            _ => Ok(()),
        }
    }

    pub fn next_deadline(&self, now: Instant) -> Option<Instant> {
        self.client.next_deadline().or(self.server.spread_at().filter(|&at| at > now))
    }

    /// The line has gone.
    pub fn abandon(&mut self) {
        self.client.fail_where(|_| true, Failure::NoLine);
        self.server.drop_response();
    }
}
