//! When the line is likely to stay free for our own work, going by the master's recent pauses.

use std::time::Duration;

use sspp::Instant;

const PAUSES_KEPT: usize = 32;
/// A pause may last this much longer than it has before.
const JITTER: Duration = Duration::from_millis(300);
/// Until we know a master, it is taken to make pauses of this length.
const FIRST_GUESS: Duration = Duration::from_millis(200);
/// The time avoids the usual periods.
const MIN_STREAM_QUIET: Duration = Duration::from_millis(3300);
/// Our work does not wait for the next message of a stream that is slower than this.
const MAX_STREAM_PERIOD: Duration = Duration::from_secs(10);

pub(super) struct Pauses {
    /// The latest first.
    recent: [Option<Duration>; PAUSES_KEPT],
    /// `None` until the master has sent something.
    quiet_since: Option<Instant>,
    min_quiet: Duration,
    /// When a site's stream last sent unasked, and the quiet after which it has stopped.
    unasked: Option<(Instant, Duration)>,
}

impl Pauses {
    pub fn new(min_quiet: Duration) -> Self {
        Self { recent: [None; PAUSES_KEPT], quiet_since: None, min_quiet, unasked: None }
    }

    pub fn on_unasked(&mut self, at: Instant) {
        let period =
            self.unasked.map(|(last, _)| at.since(last)).filter(|&it| it <= MAX_STREAM_PERIOD);
        self.unasked = Some((at, MIN_STREAM_QUIET.max(period.unwrap_or_default() * 2)));
    }

    pub fn is_unasked(&self) -> bool {
        self.unasked.is_some()
    }

    pub fn on_asked(&mut self) {
        self.unasked = None;
    }

    /// SCADA traffic that ended a pause.
    pub fn end(&mut self, at: Instant) {
        self.recent.rotate_right(1);
        self.recent[0] = Some(self.quiet_since.map_or(FIRST_GUESS, |since| at.since(since)));
    }

    pub fn start(&mut self, at: Instant) {
        self.quiet_since = Some(at);
    }

    /// The earliest time into a pause, at or after `from`, when no recent pause would have ended
    /// before the work did.
    fn first_gap(&self, from: Duration, work: Duration) -> Duration {
        let mut start = from.max(self.min_quiet);
        while let Some(pause) = self.pauses().find(|&p| start < p + JITTER && p < start + work) {
            start = pause + JITTER;
        }
        start
    }

    fn pauses(&self) -> impl Iterator<Item = Duration> {
        self.recent.iter().flatten().copied()
    }

    pub fn idle_at(&self, from: Instant, work: Duration) -> Instant {
        match (self.unasked, self.quiet_since) {
            // The site leaves the line to us right behind each message.
            (Some((at, _)), _) if from <= at + self.min_quiet => from,
            (Some((at, quiet)), _) => from.max(at + quiet),
            (None, Some(since)) => since + self.first_gap(from.since(since), work),
            (None, None) => from,
        }
    }

    /// Whether such work can wait for a pause.
    pub fn have_room_for(&self, work: Duration) -> bool {
        let start = self.first_gap(Duration::ZERO, work);
        self.pauses().any(|pause| pause > start)
    }
}
