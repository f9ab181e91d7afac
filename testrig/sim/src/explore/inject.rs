//! Which faults a point offers, and what each does.

use std::time::Duration;

use sspp_appliance::engine::Role;

use super::explorer::{ENDS, Explorer, Point};
use super::fault::{Fault, STALLS_S};
use super::recorder::Fate;
use crate::DiskFault;
use crate::world::breach::Verdict;

impl Explorer<'_> {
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
        faults.extend(
            self.recorder.numbers_with(Fate::Lost).map(|message| Fault::Release { message }),
        );
        faults.extend(
            self.recorder.numbers_with(Fate::Heard).map(|message| Fault::Replay { message }),
        );
        faults.push(Fault::Reflect);
        faults
    }

    /// A fault that does not use up its point leaves it to come again, for a further fault.
    pub(super) fn inject(&mut self, fault: Fault, point: Point) -> Verdict {
        self.world.trace(0, format_args!("FAULT {fault}"));
        self.restart_recovery_clock();
        match (fault, point) {
            (Fault::Lose, Point::Arrival { from }) => _ = self.recorder.take(from),
            (Fault::Duplicate, Point::Arrival { from }) => {
                let number = self.recorder.take(from);
                self.deliver(number)?;
                self.deliver(number)?;
            }
            (Fault::Stall { seconds }, Point::Arrival { from }) => {
                let until = self.world.now() + Duration::from_secs(seconds);
                self.recorder.stalled_until[from as usize] = Some(until);
            }
            (Fault::Release { message } | Fault::Replay { message }, _) => self.deliver(message)?,
            (Fault::Reflect, _) => {
                let recorded =
                    [Fate::Heard, Fate::Lost].map(|fate| self.recorder.numbers_with(fate));
                for number in recorded.into_iter().flatten().collect::<Vec<_>>() {
                    self.hand_over(number, self.recorder.messages[number].from)?;
                }
            }
            (Fault::PowerCut(at), _) => self.cut_power(at, false)?,
            (Fault::Restart(at), _) => {
                self.shut_down(at)?;
                self.boot(at);
            }
            (Fault::PowerCutAfterWrite, Point::Write { at }) => self.cut_power(at, true)?,
            (Fault::SlowWrite { seconds }, Point::Write { at }) => {
                self.world.link.delay_writes(at, Duration::from_secs(seconds));
            }
            (Fault::FailedWrite, Point::Write { at }) => {
                self.write_with(at, DiskFault::ReadOnly)?
            }
            (Fault::LyingWrite, Point::Write { at }) => self.write_with(at, DiskFault::Lying)?,
            _ => unreachable!("{point:?} does not offer {fault}"),
        }
        Ok(())
    }

    fn cut_power(&mut self, at: Role, write_lands: bool) -> Verdict {
        self.world.link.cut_power(at, write_lands);
        self.world.note_cut_off(at as usize)?;
        self.recorder.cut_off(at, self.world.now());
        self.boot(at);
        Ok(())
    }

    fn write_with(&mut self, at: Role, fault: DiskFault) -> Verdict {
        self.world.link.disk(at).fault = fault;
        self.pass(Point::Write { at })?;
        self.world.link.disk(at).fault = DiskFault::None;
        Ok(())
    }
}
