//! Brings the units to the start of a scenario, with no faults. What they say meanwhile is recorded.

use std::time::Duration;

use sspp::Instant;
use sspp_appliance::engine::Role;

use super::case::{REKEYED_LIFETIME, Scenario};
use super::explorer::{ENDS, Explorer, POLL_PERIOD, TURNAROUND};
use super::recorder::Fate;
use crate::world::breach::Verdict;

/// Longer than a first back-off, and than a management request waits for a poll.
const PAUSE: Duration = Duration::from_secs(2);
/// Longer than the first handshake, from whose end a session's life is counted.
const PAST_DUE: Duration = Duration::from_millis(500);
/// Longer than an OPN takes to arrive.
const HEAD_START: Duration = Duration::from_millis(150);

impl Explorer<'_> {
    pub(super) fn begin(&mut self, scenario: Scenario) -> Verdict {
        self.boot_unheard(Role::Field)?;
        self.boot(Role::Master);
        self.restart_recovery_clock();
        self.poll_and_settle()?;
        let due_at = |tenths| Instant::ORIGIN + REKEYED_LIFETIME / 10 * tenths + PAUSE + PAST_DUE;
        match scenario {
            Scenario::MasterCalls => self.restart_both(&[Role::Master])?,
            Scenario::FieldCalls => self.restart_both(&[Role::Field])?,
            Scenario::BothCall => self.restart_both(&ENDS)?,
            // Neither unit has had a turn since its rekey fell due.
            Scenario::MasterRekeys => self.skip_to(due_at(8)),
            Scenario::BothRekey => self.skip_to(due_at(9)),
            Scenario::FieldRekeys => {
                self.world.link.suspend(Role::Master, due_at(9) + HEAD_START);
                self.skip_to(due_at(9));
            }
            Scenario::Rotation => self.pause_and_rotate(),
            Scenario::SecondRotation => {
                self.pause_and_rotate();
                self.restart_recovery_clock();
                self.poll_and_settle()?;
                self.pause_and_rotate();
            }
        }
        self.world.trace(0, format_args!("the scenario begins"));
        self.first_message = self.recorder.messages.len();
        self.restart_recovery_clock();
        self.next_poll_at = Some(self.world.now() + POLL_PERIOD);
        if scenario.first_senders().contains(&Role::Master) {
            self.poll();
        }
        if scenario.first_senders().contains(&Role::Field) {
            let unsolicited = self.world.devices.unsolicited(1);
            self.world.devices.send(unsolicited, self.world.link.now() + TURNAROUND);
        }
        Ok(())
    }

    fn restart_both(&mut self, callers: &[Role]) -> Verdict {
        ENDS.into_iter().try_for_each(|at| self.shut_down(at))?;
        self.record_unheard();
        for at in ENDS.into_iter().filter(|at| !callers.contains(at)) {
            self.boot_unheard(at)?;
        }
        callers.iter().for_each(|&at| self.boot(at));
        Ok(())
    }

    /// Its first OPN comes while the other unit is off.
    fn boot_unheard(&mut self, at: Role) -> Verdict {
        self.boot(at);
        self.step(Duration::ZERO, None)?;
        self.record_unheard();
        Ok(())
    }

    /// Only the recorder hears what is on the line.
    fn record_unheard(&mut self) {
        for from in ENDS {
            while self.recorder.next_arrival(from).is_some() {
                let number = self.recorder.take(from);
                self.recorder.fates[number] = Fate::Heard;
            }
        }
        self.skip_to(self.world.now() + PAUSE);
    }

    fn pause_and_rotate(&mut self) {
        self.skip_to(self.world.now() + PAUSE);
        self.rotate();
    }
}
