//! What an operator can ask of a running engine.

use sspp::management::KeyChoice;
use sspp::{Address, Alarm, Instant};

use super::Engine;
use super::change::Task;
use super::diagnosis::Diagnosis;
use super::event::{Event, Failure};
use super::inventory::FarInventory;
use super::line_settings::Role;
use super::management::{FarStatus, Finished, Goal};
use super::monitor::MonitoredFrame;
use super::parameter::{Parameter, Values};
use super::settings::Settings;
use super::statistics::{ActiveMaster, UnitHealth};
use crate::keys::{Done, KeyOutcome, KeyTask, UNKNOWN_KEY_DATE_S};
use crate::version::release;

impl Engine {
    /// Call once for each reload that has changed something. A field unit tells its master units.
    pub fn on_config_changed(&mut self) {
        self.alarms.raise(Alarm::ConfigChanged, &mut self.endpoint);
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// What a master unit has on record for a site. Each unit's plaintext port is its own affair.
    pub fn record_of(&self, peer: Address) -> Values {
        let (mut settings, protection) = (self.settings.clone(), self.endpoint.protection(peer));
        settings.session.suite = protection.suite();
        settings.session.compact_tag_len = protection.tag_len();
        let is_shared = |(it, _): &(Parameter, u32)| !it.name().starts_with("plaintext.");
        Values::of(&settings).iter().filter(is_shared).collect()
    }

    pub fn health(&self, now: Instant) -> UnitHealth {
        self.statistics.health(
            &self.settings,
            &self.endpoint,
            |peer| self.management.facts(peer),
            ActiveMaster {
                is_standing_by: self.line.is_standing_by(),
                master: self.peers.masters.latest(),
            },
            now,
        )
    }

    /// Queues a management request. Returns the id that its [`Finished`] will have.
    pub fn request(&mut self, peer: Address, goal: Goal) -> Result<u64, Failure> {
        if self.line.is_online() {
            self.management.request(peer, goal)
        } else {
            Err(Failure::NoLine)
        }
    }

    /// Pings one site whose silence could be its device's or the line's, if there is one.
    pub fn probe(&mut self, now: Instant) -> Option<u64> {
        if self.line.is_standing_by() {
            return None;
        }
        let peer = self.statistics.take_site_to_probe(&self.settings, &self.endpoint, now)?;
        self.request(peer, Goal::Probe).ok()
    }

    pub fn poll_finished(&mut self) -> Option<Finished> {
        let finished = self.management.client.poll_finished()?;
        if let Finished { peer, goal: Goal::Rotate, result: Err(failure), .. } = finished {
            self.log(Event::RotationFailed(peer, failure));
        }
        Some(finished)
    }

    /// Each must be given to the keeper in turn, and its outcome brought back.
    pub fn poll_key_task(&mut self) -> Option<KeyTask> {
        self.management.poll_task()
    }

    pub fn on_key_outcome(&mut self, mut outcome: KeyOutcome, now: Instant) {
        if let Ok(Done::OtherMaster { keys, .. }) = &mut outcome.result {
            self.run_with(self.settings.clone(), std::mem::take(keys));
        }
        self.management.take_outcome(outcome, &mut self.endpoint, now);
        self.take_part_events(now);
    }

    /// Flips a bit of what `compact-delta` keeps for this peer, for the fault simulation.
    #[doc(hidden)]
    pub fn damage_table(&mut self, peer: Address, choice: usize) {
        self.endpoint.damage_table(peer, choice);
    }

    pub fn set_monitored(&mut self, is_monitored: bool) {
        self.monitor.set_open(is_monitored);
    }

    pub fn poll_monitored(&mut self) -> Option<MonitoredFrame> {
        self.monitor.poll()
    }

    /// A management message has come from the line.
    pub(super) fn take_management(
        &mut self,
        from @ (peer, _): (Address, KeyChoice),
        is_fragmented: bool,
        now: Instant,
    ) {
        if self.settings.role == Role::Master {
            if let Some((values, verdict)) =
                self.management.take_response(peer, &self.endpoint, now)
            {
                self.follow_site(peer, values, verdict, now);
            }
            return;
        }
        let mut status = far_status(&self.health(now), peer);
        if self.alarms.lacks_plaintext_port() {
            status.diagnosis = Some(Diagnosis::PortMissing);
        }
        let inventory = FarInventory {
            version: release(),
            build: self.build,
            fingerprint: self.management.facts(peer).fingerprints.key.unwrap_or_default(),
            settings: Values::of(&self.settings),
        };
        self.management.take_request(from, (status, inventory), &mut self.endpoint, now);
        self.management.server.set_fragmented(is_fragmented);
        if let Some(change) = self.management.server.asked_change() {
            let verdict = || self.changes.take(Task::Change(change), now);
            self.management.server.answer_change(change, verdict, now);
        }
    }
}

fn far_status(health: &UnitHealth, master: Address) -> FarStatus {
    let seconds = |time: std::time::Duration| time.as_secs().min((u32::MAX - 1).into()) as u32;
    FarStatus {
        version: release(),
        diagnosis: health.first_diagnosis(),
        uptime_s: seconds(health.uptime),
        device_quiet_s: health.device_quiet.map(seconds),
        rotations: health
            .sites
            .iter()
            .find(|it| it.peer == master)
            .map_or(0, |it| it.keys.rotations),
        frames_from_device: health.counts.frames_from_device as u32,
        frames_to_device: health.counts.frames_to_device as u32,
        refused: health.counts.refused as u32,
        dropped: health.counts.dropped as u32,
        device_noise_octets: health.counts.device_noise_octets as u32,
        line_noise_octets: health.counts.line_noise_octets as u32,
        has_other_master: health
            .sites
            .iter()
            .any(|it| it.peer != master && it.keys.made_at_s != UNKNOWN_KEY_DATE_S),
    }
}
