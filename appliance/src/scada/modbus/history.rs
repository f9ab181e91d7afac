//! How one Modbus device has answered so far.

use std::time::Duration;

use sspp::Instant;

const ANSWERS_KEPT: usize = 8;
const LATENESS_KEPT: Duration = Duration::from_secs(600);
const ANSWER_JITTER: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct History {
    /// Its replies break the length that the request implies, as 32-bit registers do.
    pub is_loose: bool,
    /// Its last reply was dropped on the strength of this record alone. The next is not, or a
    /// device that had changed its ways would never be heard again.
    pub was_guessed_late: bool,
    answer_times: [Option<Duration>; ANSWERS_KEPT],
    /// Its slowest late answer, and when it was last late.
    lateness: Option<(Duration, Instant)>,
}

impl History {
    pub fn on_answer(&mut self, after: Duration) {
        self.answer_times.rotate_right(1);
        (self.answer_times[0], self.was_guessed_late) = (Some(after), false);
    }

    pub fn on_late(&mut self, after: Duration, now: Instant) {
        self.lateness = Some((self.slowest(now).unwrap_or_default().max(after), now));
    }

    fn slowest(&self, now: Instant) -> Option<Duration> {
        self.lateness.filter(|&(_, at)| now < at + LATENESS_KEPT).map(|(slowest, _)| slowest)
    }

    /// How long after a request a late answer may still come. `None` unless one has been seen.
    pub fn late_window(&self, now: Instant) -> Option<Duration> {
        self.slowest(now).map(|slowest| slowest + slowest / 4)
    }

    pub fn is_usual(&self, after: Duration) -> bool {
        // No time at all means that it began while the request was still going out.
        let is_near = |&usual: &Duration| {
            after.abs_diff(usual) <= usual / 2 + ANSWER_JITTER
                && (usual.is_zero() || !after.is_zero())
        };
        self.answer_times.iter().flatten().any(is_near)
    }
}
