//! Logs each change to what the daemon runs with, and who has asked for one. No rate limit applies,
//! since only the operator and a master unit can cause one.

use std::os::unix::net::UnixStream;

use log::{Level, Record};
use rustix::net::sockopt::socket_peercred;
use sspp::Address;

use crate::audit::{Change, State, Subject};
use crate::config::Config;
use crate::control::Request;
use crate::engine::{Redundancy, Step, Task};
use crate::keys::{Done, KeyChange, KeyChanges, KeyFacts, KeyOutcome, KeySet};

fn write(text: &str, fields: &[(&str, String)]) {
    if Level::Info <= log::max_level() {
        let mut record = Record::builder();
        record.level(Level::Info).key_values(&fields);
        log::logger().log(&record.args(format_args!("{text}")).build());
    }
}

/// The kernel names the client, so this holds for any program that uses the socket.
pub(super) fn log_request(request: &Request, client: &UnixStream) {
    let (what, unit) = match *request {
        Request::Reload => ("reload".into(), None),
        Request::Rotate { unit } => (format!("rotate the key of unit {unit}"), Some(unit)),
        Request::Enrol { unit, .. } => (format!("enrol a master at unit {unit}"), Some(unit)),
        Request::Revoke { unit } => (format!("revoke a master at unit {unit}"), Some(unit)),
        Request::Change { unit, change } if change.step == Step::Try => {
            (format!("try {} at unit {unit}", change.values), Some(unit))
        }
        Request::Change { unit, change } if change.step == Step::Keep => {
            (format!("keep {} at unit {unit}", change.values), Some(unit))
        }
        Request::ChangeOwn(Some(Task::Change(change))) if change.step == Step::Keep => {
            (format!("keep {} here", change.values), None)
        }
        _ => return,
    };
    let user = socket_peercred(client).map_or("unknown".into(), |it| it.uid.as_raw().to_string());
    let mut fields = vec![("SSPP_EVENT", "requested".into()), ("SSPP_UID", user.clone())];
    fields.extend(unit.map(|unit| ("SSPP_UNIT", unit.to_string())));
    write(&format!("user {user} asks to {what}"), &fields);
}

/// Follows what the key process reports.
#[derive(Default)]
pub(super) struct ChangeLog {
    /// `None` until the daemon has started.
    state: Option<State>,
    /// At a field unit: the address that a standby would have.
    standby: Option<Address>,
}

fn set_keys(state: &mut State, peer: Address, facts: KeyFacts) {
    state.set_keys(Subject::Peer(peer), Redundancy::Standby.name(), facts.fingerprints);
}

fn set_all_keys(state: &mut State, keys: &KeyChanges) {
    for (peer, change) in keys {
        let (KeyChange::None(facts)
        | KeyChange::Next(_, facts)
        | KeyChange::All(KeySet { facts, .. })) = change;
        set_keys(state, *peer, *facts);
    }
}

fn log_changes(changes: &[Change]) {
    changes.iter().for_each(|change| write(&format!("changed {change}"), &change.journal_fields()));
}

impl ChangeLog {
    pub fn on_load(&mut self, config: &Config, text: &str, keys: &KeyChanges) -> Vec<Change> {
        let mut state = State::new(config, text);
        set_all_keys(&mut state, keys);
        let changes = self.state.as_ref().map(|old| state.changes_since(old)).unwrap_or_default();
        self.standby = config.settings.standby_ends().map(|ends| ends.master);
        self.state = Some(state);
        log_changes(&changes);
        changes
    }

    /// The daemon has written its own config.
    pub fn on_written(&mut self, config: &Config, text: &str) {
        let Some(old) = &self.state else { return };
        let state = State::new(config, text).with_keys_of(old);
        log_changes(&state.changes_since(old));
        self.state = Some(state);
    }

    pub fn on_key_outcome(&mut self, outcome: &KeyOutcome) {
        let Some(state) = &mut self.state else { return };
        if let Ok(Done::OtherMaster { keys, .. }) = &outcome.result {
            let old = state.clone();
            // A standby that has been revoked is not among the keys.
            self.standby.into_iter().for_each(|standby| state.remove(&Subject::Peer(standby)));
            set_all_keys(state, keys);
            log_changes(&state.changes_since(&old));
        } else if outcome.facts.fingerprints.key.is_some() {
            let site = Subject::Peer(outcome.task.peer);
            let old = state.only(&site);
            set_keys(state, outcome.task.peer, outcome.facts);
            log_changes(&state.only(&site).changes_since(&old));
        }
    }
}
