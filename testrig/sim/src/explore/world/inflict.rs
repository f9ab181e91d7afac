//! Which faults a point offers, and what each does.

use std::time::Duration;

use sspp_appliance::engine::Role;

use super::steps::Point;
use super::{ENDS, World};
use crate::DiskFault;
use crate::explore::breach::Verdict;
use crate::explore::fault::{Fault, STALLS_S};
use crate::explore::line::Fate;

impl World<'_> {
    pub(super) fn faults_at(&self, point: Point) -> Vec<Fault> {
        let mut faults = Vec::new();
        match point {
            Point::Arrival { .. } => {
                faults.extend([Fault::Lose, Fault::Duplicate]);
                faults.extend(STALLS_S.map(|seconds| Fault::Stall { seconds }));
            }
            Point::Write { .. } => {
                faults.extend([Fault::PowerCutAfterWrite, Fault::FailedWrite, Fault::LyingWrite]);
                faults.extend(STALLS_S.map(|seconds| Fault::SlowWrite { seconds }));
            }
            Point::Poll | Point::Settled => {}
        }
        faults.extend(ENDS.map(Fault::PowerCut));
        faults.extend(ENDS.map(Fault::Restart));
        faults.extend(self.line.numbers_with(Fate::Lost).map(|message| Fault::Release { message }));
        faults.extend(self.line.numbers_with(Fate::Heard).map(|message| Fault::Replay { message }));
        faults.push(Fault::Reflect);
        faults
    }

    /// A fault that does not use up its point leaves it to come again, for a further fault.
    pub(super) fn inflict(&mut self, fault: Fault, point: Point) -> Verdict {
        self.trace(format_args!("FAULT {fault}"));
        self.restart_recovery_clock();
        match (fault, point) {
            (Fault::Lose, Point::Arrival { from }) => _ = self.line.take(from),
            (Fault::Duplicate, Point::Arrival { from }) => {
                let number = self.line.take(from);
                self.deliver(number)?;
                self.deliver(number)?;
            }
            (Fault::Stall { seconds }, Point::Arrival { from }) => {
                self.line.stall(from, Duration::from_secs(seconds), self.now);
            }
            (Fault::Release { message } | Fault::Replay { message }, _) => self.deliver(message)?,
            (Fault::Reflect, _) => {
                let recorded = [Fate::Heard, Fate::Lost].map(|fate| self.line.numbers_with(fate));
                for number in recorded.into_iter().flatten().collect::<Vec<_>>() {
                    self.hand_over(number, self.line.recordings[number].from)?;
                }
            }
            (Fault::PowerCut(at), _) => self.cut_power(at),
            (Fault::Restart(at), _) => {
                self.shut_down(at)?;
                self.boot(at);
            }
            (Fault::PowerCutAfterWrite, Point::Write { at }) => {
                let unit = self.units[at as usize].take().expect("the unit is on");
                unit.finish_write(&mut self.disks[at as usize], self.now);
                self.cut_power(at);
            }
            (Fault::SlowWrite { seconds }, Point::Write { at }) => {
                self.unit(at).delay_writes(Duration::from_secs(seconds));
            }
            (Fault::FailedWrite, Point::Write { at }) => {
                self.write_with(at, DiskFault::ReadOnly)?
            }
            (Fault::LyingWrite, Point::Write { at }) => self.write_with(at, DiskFault::Lying)?,
            _ => unreachable!("{point:?} does not offer {fault}"),
        }
        Ok(())
    }

    fn cut_power(&mut self, at: Role) {
        self.line.cut_off(at, self.now);
        self.boot(at);
    }

    pub(super) fn shut_down(&mut self, at: Role) -> Verdict {
        let turn = self.units[at as usize].take().expect("the unit is on").shut_down(self.now);
        self.observe(at, turn, None)
    }

    fn write_with(&mut self, at: Role, fault: DiskFault) -> Verdict {
        self.disks[at as usize].fault = fault;
        self.pass(Point::Write { at })?;
        self.disks[at as usize].fault = DiskFault::None;
        Ok(())
    }
}
