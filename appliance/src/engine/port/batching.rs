//! How late a port hands over its input, as learned from its reads.
//!
//! A UART hands over a batch when its FIFO reaches a level, or when the line has gone quiet. A USB
//! adapter, a terminal server or a radio does so by a timer. Only bursts that prove genuine are
//! learned from.

use std::time::Duration;

use sspp::Instant;

use crate::serial::SerialFormat;

/// The median of so many is used, so that a stall of this board teaches nothing.
const SAMPLES: usize = 5;
/// After those, one burst in so many is sampled. A sampled burst costs a wake-up for every read.
const SAMPLE_INTERVAL: u8 = 16;
/// Less of a character than this is only the two clocks' difference.
const NEGLIGIBLE_DIVISOR: u32 = 16;
/// Three equal batches and a last one show a FIFO.
const READS_TO_SHOW_FIFO: usize = 4;
/// How long a UART waits on a quiet line, at least and at most.
const MIN_FIFO_TIMEOUT_CHARACTERS: usize = 3;
const FIFO_TIMEOUT_CHARACTERS: usize = 4;
/// A tag is followed by the end marker and that wait. One more allows for a further escape.
const FIFO_TAG_CHARACTERS: usize = 2 + FIFO_TIMEOUT_CHARACTERS + 1;
const WAKE_UP_TIME: Duration = Duration::from_millis(1);
/// A lag that has starved the line is allowed for during so many bursts, and each time for longer.
const FIRST_STARVED_BURSTS: u32 = 256;
const STARVED_BURSTS_FACTOR: u32 = 16;

/// The most that input is handed over behind its time on the wire.
#[derive(Clone, Copy, Default)]
pub struct Lag {
    pub any_octet: Duration,
    /// The end of a tag that has only its end marker behind it.
    pub tag: Duration,
}

/// The reads of one burst. Each offset is a read's time less the wire time of the octets before.
struct Meter {
    began_at: Instant,
    len: usize,
    reads: usize,
    /// What divides the length of every read but the last.
    common_len: usize,
    last_len: usize,
    least_offset_ns: i64,
    greatest_offset_ns: i64,
    last_offset_ns: i64,
}

impl Meter {
    fn beyond_least(&self, offset_ns: i64) -> Duration {
        Duration::from_nanos(offset_ns.saturating_sub(self.least_offset_ns).unsigned_abs())
    }

    fn lag(&self) -> Option<Duration> {
        (self.reads > 1).then(|| self.beyond_least(self.greatest_offset_ns))
    }
}

pub struct Batching {
    format: SerialFormat,
    /// If not, one sample will do.
    is_watched: bool,
    meter: Option<Meter>,
    /// The latest first.
    samples: [Option<Duration>; SAMPLES],
    median: Option<Duration>,
    bursts_until_sample: u8,
    /// The FIFO's level, as believed and as last seen. It takes two bursts to change the belief.
    levels: Option<(Option<usize>, Option<usize>)>,
    has_starved: bool,
    starved_lag: Duration,
    starved_bursts: u32,
    starved_bursts_left: u32,
}

impl Batching {
    pub fn new(format: SerialFormat, is_watched: bool) -> Self {
        Self {
            format,
            is_watched,
            meter: None,
            samples: [None; SAMPLES],
            median: None,
            bursts_until_sample: 0,
            levels: None,
            has_starved: false,
            starved_lag: Duration::ZERO,
            starved_bursts: FIRST_STARVED_BURSTS,
            starved_bursts_left: 0,
        }
    }

    /// The port may be another one now.
    pub fn forget(&mut self) {
        *self = Self::new(self.format, self.is_watched);
    }

    /// If so, the port must be read as soon as it has anything.
    pub fn is_sampling(&self) -> bool {
        self.bursts_until_sample == 0 && (self.is_watched || self.median.is_none())
    }

    /// `continues` a burst that an earlier read began.
    pub fn on_read(&mut self, len: usize, continues: bool, now: Instant) {
        if !continues {
            self.meter = Some(Meter {
                began_at: now,
                len: 0,
                reads: 0,
                common_len: 0,
                last_len: 0,
                least_offset_ns: i64::MAX,
                greatest_offset_ns: i64::MIN,
                last_offset_ns: 0,
            });
        }
        let Some(meter) = &mut self.meter else { return };
        let nanoseconds = |time: Duration| i64::try_from(time.as_nanos()).unwrap_or(i64::MAX);
        let offset_ns = |index| {
            nanoseconds(now.since(meter.began_at)) - nanoseconds(self.format.characters(index))
        };
        let end = meter.len.saturating_add(len);
        let (first_ns, last_ns) = (offset_ns(meter.len), offset_ns(end.saturating_sub(1)));
        meter.greatest_offset_ns = meter.greatest_offset_ns.max(first_ns);
        (meter.least_offset_ns, meter.last_offset_ns) =
            (meter.least_offset_ns.min(last_ns), last_ns);
        meter.common_len = gcd(meter.common_len, meter.last_len);
        (meter.len, meter.last_len, meter.reads) = (end, len, meter.reads.saturating_add(1));
    }

    /// The burst that is arriving has been too slow for the line.
    pub fn on_starved(&mut self) {
        self.has_starved = true;
    }

    pub fn on_bad_burst(&mut self) {
        (self.meter, self.has_starved) = (None, false);
    }

    pub fn on_genuine_burst(&mut self) {
        let Some(meter) = self.meter.take() else { return };
        let (lag, is_sample) = (meter.lag(), self.is_sampling());
        self.bursts_until_sample = self.bursts_until_sample.saturating_sub(1);
        self.starved_bursts_left = self.starved_bursts_left.saturating_sub(1);
        if let Some(lag) = lag.filter(|_| std::mem::take(&mut self.has_starved)) {
            (self.starved_lag, self.starved_bursts_left) = (lag, self.starved_bursts);
            self.starved_bursts = self.starved_bursts.saturating_mul(STARVED_BURSTS_FACTOR);
        }
        let Some(lag) = lag.filter(|_| is_sample) else { return };
        self.samples.rotate_right(1);
        self.samples[0] = Some(lag);
        let (mut sorted, missing) =
            (self.samples, self.samples.iter().filter(|s| s.is_none()).count());
        sorted.sort_unstable();
        self.median = sorted.get((SAMPLES + missing) / 2).copied().flatten();
        self.bursts_until_sample = if missing == 0 { SAMPLE_INTERVAL - 1 } else { 0 };
        if meter.reads >= READS_TO_SHOW_FIFO {
            let seen = self.level_shown_by(&meter, lag);
            let kept = self.levels.filter(|&(_, last_seen)| last_seen != seen);
            self.levels = Some((kept.map_or(seen, |(believed, _)| believed), seen));
        }
    }

    /// A timer can give equal batches too, but then the last is as late as it happens to be.
    fn level_shown_by(&self, meter: &Meter, lag: Duration) -> Option<usize> {
        let limit = |characters| self.format.characters(characters) + WAKE_UP_TIME;
        let is_fifo = meter.common_len > 1
            && lag <= limit(meter.common_len + FIFO_TIMEOUT_CHARACTERS - 1)
            && meter.beyond_least(meter.last_offset_ns) <= limit(FIFO_TIMEOUT_CHARACTERS);
        is_fifo.then_some(meter.common_len)
    }

    /// A FIFO hands over less than its level only once the line has been quiet for this long.
    pub fn quiet_before(&self, read_len: usize) -> Duration {
        let is_short = self.level().is_some_and(|level| read_len % level != 0);
        self.format.characters(MIN_FIFO_TIMEOUT_CHARACTERS) * u32::from(is_short)
    }

    fn level(&self) -> Option<usize> {
        self.levels.and_then(|(believed, _)| believed)
    }

    /// `None` until some burst has come in two reads. The one that is arriving will do.
    pub fn lag(&self) -> Option<Lag> {
        let character = self.format.character_time();
        let seen = self.median.or_else(|| self.meter.as_ref()?.lag())?;
        let Lag { any_octet, tag } = match self.level() {
            // The first octet of a last batch that is one short of the level waits longest.
            Some(level) => Lag {
                any_octet: self.format.characters(level - 2 + FIFO_TIMEOUT_CHARACTERS),
                tag: self.format.characters(FIFO_TAG_CHARACTERS),
            },
            None if seen < character / NEGLIGIBLE_DIVISOR => Lag::default(),
            // A timer's phase hides up to a character of its period.
            None => {
                let lag = seen + seen.min(character);
                Lag { any_octet: lag, tag: lag }
            }
        };
        let starved = (self.starved_lag + character) * u32::from(self.starved_bursts_left > 0);
        Some(Lag { any_octet: any_octet.max(starved), tag })
    }
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}
