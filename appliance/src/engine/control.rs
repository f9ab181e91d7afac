//! What an operator can ask of a running engine.

use sspp::{Address, Instant};

use super::health::UnitHealth;
use super::orders::{Failure, FarStatus, Finished, Goal};
use super::routes::{Route, Routes};
use super::settings::Settings;
use super::tap::Sighting;
use super::{Engine, Event};
use crate::keys::{KeyChange, KeyChanges, KeyOutcome, KeyTask};

impl Engine {
    /// Takes new sites, keys and time limits, and disturbs nothing else. The settings must
    /// [need no restart](Settings::needs_restart_for), and `keys` must have each of their peers.
    pub fn reconfigure(&mut self, settings: Settings, keys: KeyChanges) {
        let shared = &mut self.shared;
        let renewed = keys.iter().filter(|(_, change)| matches!(change, KeyChange::All(_)));
        let renewed: Vec<_> = renewed.map(|&(peer, _)| Route::Peer(peer)).collect();
        for route in &renewed {
            if let &Route::Peer(peer) = route {
                shared.health.forget(peer);
            }
        }
        shared.health.set_sites(&settings);
        shared.routes = Routes::new(&settings);
        shared.turns.reconfigure(&settings);
        shared.listener.reconfigure(&settings);
        shared.transactions.reconfigure(&settings);
        self.outbound.reconfigure(&settings, &renewed, shared);
        self.inbound.reconfigure(&settings, &renewed, &mut shared.events);
        shared
            .endpoint
            .set_time_limits(settings.session.session_lifetime, settings.session.max_delay);
        settings
            .broadcast_proof()
            .into_iter()
            .for_each(|kind| shared.endpoint.set_broadcast_proof(kind));
        shared.orders.reconfigure(&settings, keys, &mut shared.endpoint);
        self.settings = settings;
        if !renewed.is_empty() && self.modem.is_none() {
            self.connect();
        }
    }

    pub fn health(&self, now: Instant) -> UnitHealth {
        let shared = &self.shared;
        let facts = |peer| shared.orders.facts(peer);
        shared.health.judge((&self.settings, &shared.endpoint), facts, now)
    }

    /// Returns the id that its [`Finished`] will have.
    pub fn give_order(&mut self, peer: Address, goal: Goal) -> Result<u64, Failure> {
        if !self.is_online() {
            return Err(Failure::NoLine);
        }
        self.shared.orders.give(peer, goal)
    }

    /// Pings one site whose silence could be its device's or the line's, if there is one.
    pub fn probe(&mut self, now: Instant) -> Option<u64> {
        let shared = &mut self.shared;
        let peer = shared.health.take_site_to_probe((&self.settings, &shared.endpoint), now)?;
        self.give_order(peer, Goal::Probe).ok()
    }

    pub fn poll_finished(&mut self) -> Option<Finished> {
        let finished = self.shared.orders.poll_finished()?;
        if let Finished { peer, goal: Goal::Rotate, result: Err(failure), .. } = finished {
            self.shared.events.push(Event::RotationFailed(peer, failure));
        }
        Some(finished)
    }

    /// Each must be given to the keeper in turn, and its outcome brought back.
    pub fn poll_key_task(&mut self) -> Option<KeyTask> {
        self.shared.orders.poll_task()
    }

    pub fn note_key_outcome(&mut self, outcome: KeyOutcome, now: Instant) {
        let shared = &mut self.shared;
        shared.orders.take_outcome(outcome, (&mut shared.endpoint, &mut shared.events), now);
    }

    pub fn set_monitored(&mut self, is_monitored: bool) {
        self.shared.tap.set_open(is_monitored);
    }

    pub fn poll_sighting(&mut self) -> Option<Sighting> {
        self.shared.tap.pop()
    }

    pub(super) fn take_mail(&mut self, now: Instant) {
        let Some(mail) = self.shared.endpoint.take_mail() else { return };
        let status =
            (self.settings.role == super::Role::Field).then(|| far_status(&self.health(now)));
        self.shared.orders.take_mail(&mail, status, &mut self.shared.endpoint, now);
    }
}

fn far_status(health: &UnitHealth) -> FarStatus {
    let version = [
        env!("CARGO_PKG_VERSION_MAJOR"),
        env!("CARGO_PKG_VERSION_MINOR"),
        env!("CARGO_PKG_VERSION_PATCH"),
    ];
    let seconds = |time: std::time::Duration| time.as_secs().min((u32::MAX - 1).into()) as u32;
    FarStatus {
        version: version.map(|part| part.parse().unwrap_or(u8::MAX)),
        diagnosis: health.first_diagnosis(),
        uptime_s: seconds(health.uptime),
        device_quiet_s: health.device_quiet.map(seconds),
        rotations: health.sites.first().map_or(0, |master| master.keys.rotations),
        frames_from_device: health.counts.frames_from_device as u32,
        frames_to_device: health.counts.frames_to_device as u32,
        refused: health.counts.refused as u32,
        dropped: health.counts.dropped as u32,
        device_noise_octets: health.counts.device_noise_octets as u32,
        line_noise_octets: health.counts.line_noise_octets as u32,
    }
}
