//! How one Modbus device has answered so far.

use std::time::Duration;

use sspp::Instant;

const ANSWERS_KEPT: usize = 8;
/// A late answer counts against a device for this long, or for so many decisions that rest on it.
const LATENESS_KEPT: Duration = Duration::from_secs(600);
const MAX_GUESSES: u8 = 16;
const ANSWER_JITTER: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
struct Lateness {
    slowest: Duration,
    seen_at: Instant,
    guesses: u8,
}

#[derive(Default)]
pub(super) struct History {
    /// Its replies break the length that the request implies, as 32-bit registers do.
    pub is_loose: bool,
    answer_times: [Option<Duration>; ANSWERS_KEPT],
    lateness: Option<Lateness>,
}

impl History {
    pub fn note_answer(&mut self, after: Duration) {
        self.answer_times.rotate_right(1);
        self.answer_times[0] = Some(after);
    }

    pub fn note_late(&mut self, after: Duration, now: Instant) {
        let slowest = self.slowest(now).unwrap_or_default().max(after);
        self.lateness = Some(Lateness { slowest, seen_at: now, guesses: 0 });
    }

    pub fn note_guess(&mut self) {
        self.lateness.iter_mut().for_each(|late| late.guesses = late.guesses.saturating_add(1));
    }

    fn slowest(&self, now: Instant) -> Option<Duration> {
        let counts =
            |late: &Lateness| now < late.seen_at + LATENESS_KEPT && late.guesses < MAX_GUESSES;
        self.lateness.filter(counts).map(|late| late.slowest)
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
