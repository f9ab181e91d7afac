//! Putting new settings into force in a running engine.

use sspp::{Address, Instant, Protection};

use super::Engine;
use super::change::{Edit, Edited, Objection, Rejection, Stage, Task, Verdict};
use super::device::Device;
use super::event::Event;
use super::line::Line;
use super::line_settings::Role;
use super::parameter::Values;
use super::peer::Peers;
use super::route::Route;
use super::settings::{Peer, Settings};
use super::side::Side;
use crate::keys::{KeyChange, KeyChanges};

impl Engine {
    /// Takes the config as it has been read again. `keys` must have each of its peers. New sites,
    /// keys and time limits disturb nothing else.
    pub fn reconfigure(&mut self, settings: Settings, keys: KeyChanges) {
        let settings = self.changes.load(settings);
        self.run_with(settings, keys);
    }

    pub(super) fn run_with(&mut self, mut settings: Settings, keys: KeyChanges) {
        settings.set_has_standby(keys.len() > 1);
        if self.settings.needs_restart_for(&settings).is_some() {
            self.rebuild_parts(&settings);
        }
        let renewed = keys.iter().filter(|(_, change)| matches!(change, KeyChange::All(_)));
        let renewed: Vec<_> = renewed.map(|&(peer, _)| Route::Peer(peer)).collect();
        self.statistics.set_sites(&settings, &renewed);
        self.line.reconfigure(&settings);
        self.alarms.reconfigure(&settings);
        self.peers.reconfigure(&settings, &renewed);
        if let Some((stream, frame)) =
            self.peers.streamer.current().zip(self.device.framer.candidate())
        {
            let route = stream.label.route;
            if !self.peers.routes.leads(frame.octets, route) || renewed.contains(&route) {
                self.abandon_stream(true);
            }
        }
        self.endpoint.reconfigure(&settings.endpoint_settings());
        self.management.reconfigure(&settings, keys, &mut self.endpoint);
        for peer in &settings.peers {
            self.endpoint.set_protections(peer.address, &peer.protections);
        }
        (self.settings, self.settings_edition) = (settings, self.settings_edition + 1);
        if self.line.modem.is_none() {
            self.connect(|peer| renewed.contains(&Route::Peer(peer)));
        }
    }

    /// Sessions, statistics and what is known of requests stay.
    fn rebuild_parts(&mut self, settings: &Settings) {
        self.abandon_stream(false);
        let old = std::mem::replace(&mut self.peers, Peers::new(settings, 0));
        (self.peers.transactions, self.peers.masters) = (old.transactions, old.masters);
        let old = std::mem::replace(&mut self.device, Device::new(settings));
        self.device.framer.skip_to(old.framer.end_position());
        let old = std::mem::replace(&mut self.line, Line::new(settings, self.rng.fork()));
        self.line.modem = old.modem;
        self.early_label = None;
    }

    /// Does what is due in a change of settings. `advance` does this too.
    pub fn advance_change(&mut self, now: Instant) {
        self.changes.advance(now);
        // A master unit must learn that a trial is staged while it can still hear us.
        let owes_response = || {
            let is_spreading = |peer: &Peer| self.endpoint.spreading(peer.address, now).is_some();
            self.management.server.owes_response()
                || (self.settings.role == Role::Field
                    && self.changes.is_trying()
                    && self.settings.peers.iter().any(is_spreading))
        };
        if self.changes.is_due() && !owes_response() {
            let is_idle = self.ports_idle_at(now) <= now
                && self.peers.is_empty()
                && !self.device.framer.is_busy()
                && !self.device.is_releasing();
            if let Some(settings) = self.changes.take_due(is_idle, now) {
                // A handshake needs more of the line than a request does, so a trial must have one.
                if Values::of(&settings).without(Values::of(&self.settings)).affect_handshakes() {
                    self.endpoint.forget_sessions();
                }
                self.run_with(settings, self.management.same_keys());
            }
        }
        if let Some(event) = self.changes.event.take() {
            if event == Event::ChangeKept {
                self.on_config_changed();
            }
            self.report(event, now);
        }
    }

    pub(super) fn ports_idle_at(&self, now: Instant) -> Instant {
        let idle_at = |side| {
            let tail = self.settings.wiring(side).rts_tail;
            self.port(side).free_at(now) + tail
        };
        idle_at(Side::Plaintext).max(idle_at(Side::Ciphertext))
    }

    /// It goes up whenever [`settings`](Self::settings) may have changed.
    pub fn settings_edition(&self) -> u64 {
        self.settings_edition
    }

    /// A step at this unit's own end. `None` while the config is being edited: ask again.
    pub fn change(&mut self, task: Task, now: Instant) -> Option<Verdict> {
        // Another operator may have moved the site since it said what it has.
        if let Task::Edit(Edit::Allow { site, values, is_certain: true }) = task {
            if values.protection() != Some(self.endpoint.protection(site)) {
                return Some(Err(Objection::Busy.into()));
            }
        }
        self.changes.take(task, now)
    }

    /// Each must be carried out on the config, and its outcome brought back.
    pub fn poll_edit(&mut self) -> Option<Edit> {
        self.changes.poll_edit()
    }

    pub fn on_edited(&mut self, outcome: Result<Edited, Rejection>, now: Instant) {
        let task = self.changes.on_edited(outcome, now);
        if let Some(task @ Task::Change(change)) = task {
            self.management.server.answer_change(change, || self.changes.take(task, now), now);
        }
    }

    /// A port cannot take the settings that are on trial.
    pub fn on_port_unfit(&mut self, now: Instant) {
        self.changes.on_port_unfit(now);
    }

    /// A site has answered a step with these values.
    pub(super) fn follow_site(
        &mut self,
        site: Address,
        values: Values,
        verdict: Verdict,
        now: Instant,
    ) {
        if let (Ok(Stage::Staged), Some(protection)) = (verdict, values.protection()) {
            self.endpoint.turn_to(site, protection, now);
        }
    }

    /// Whether the parts were made for this suite. In any other, frames go and come whole.
    pub(super) fn is_own(&self, protection: Protection) -> bool {
        protection == self.settings.session.protection()
    }
}
