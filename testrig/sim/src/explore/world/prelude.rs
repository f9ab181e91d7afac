//! Brings the units to the start of a scenario, with no faults. What they say meanwhile is recorded.

use std::time::Duration;

use sspp::Instant;
use sspp_appliance::engine::Role;

use super::steps::POLL_PERIOD;
use super::{ENDS, World};
use crate::explore::breach::Verdict;
use crate::explore::case::{REKEYED_LIFETIME, Scenario};
use crate::explore::line::Fate;

/// Longer than a first back-off, and than an order waits for a poll.
const REST: Duration = Duration::from_secs(2);
/// Longer than the first handshake, from whose end a session's life is counted.
const PAST_DUE: Duration = Duration::from_millis(500);
/// Longer than an OPN takes to arrive.
const HEAD_START: Duration = Duration::from_millis(150);

impl World<'_> {
    pub(super) fn begin(&mut self, scenario: Scenario) -> Verdict {
        self.boot_unheard(Role::Field)?;
        self.boot(Role::Master);
        self.restart_recovery_clock();
        self.poll();
        self.settle()?;
        let due_at = |tenths| Instant::ORIGIN + REKEYED_LIFETIME / 10 * tenths + REST + PAST_DUE;
        match scenario {
            Scenario::MasterCalls => self.restart_both(&[Role::Master])?,
            Scenario::FieldCalls => self.restart_both(&[Role::Field])?,
            Scenario::BothCall => self.restart_both(&ENDS)?,
            // Neither unit has had a turn since its rekey fell due.
            Scenario::MasterRekeys => self.now = due_at(8),
            Scenario::BothRekey => self.now = due_at(9),
            Scenario::FieldRekeys => {
                self.now = due_at(9);
                self.master_sleeps_until = self.now + HEAD_START;
            }
            Scenario::Rotation => self.rest_and_rotate(),
            Scenario::SecondRotation => {
                self.rest_and_rotate();
                self.restart_recovery_clock();
                self.poll();
                self.settle()?;
                self.rest_and_rotate();
            }
        }
        self.trace(format_args!("the scenario begins"));
        self.first_message = self.line.recordings.len();
        self.restart_recovery_clock();
        self.next_poll_at = Some(self.now + POLL_PERIOD);
        scenario.first_senders().iter().for_each(|&from| self.devices.speak(from, self.now));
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
        self.turn(at, None)?;
        self.record_unheard();
        Ok(())
    }

    /// Only the recorder hears what is on the line.
    fn record_unheard(&mut self) {
        for from in ENDS {
            while self.line.next_arrival(from).is_some() {
                let number = self.line.take(from);
                self.line.recordings[number].fate = Fate::Heard;
            }
        }
        self.now = self.now + REST;
    }

    fn rest_and_rotate(&mut self) {
        self.now = self.now + REST;
        self.order_rotation();
    }
}
