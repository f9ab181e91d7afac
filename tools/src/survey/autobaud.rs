//! Finds a line's speed and parity by trying each until frames appear. It does no I/O.
//!
//! A quiet line says nothing about a speed, so a trial is measured in bursts and not in seconds.

use std::cmp::Reverse;
use std::time::Duration;

use sspp_appliance::port::Character;
use sspp_appliance::serial::{Parity, SerialFormat};

use super::analyzer::{Analyzer, MAX_FLAWED_PERCENT, Tally};

/// The commonest first.
const BAUDS: [u32; 11] = [9600, 1200, 19_200, 2400, 4800, 38_400, 57_600, 115_200, 600, 300, 1800];
const PIECES_TO_ACCEPT: u64 = 3;
/// No frame would outlive noise that did this, so the frames are chance matches.
const WRONG_SPEED_FLAWED_PERCENT: u64 = 20;
/// The first may have begun before the trial.
const TRIAL_BURSTS: u32 = 2;
/// For a line that is never quiet: room for two long frames.
const TRIAL_OCTETS: u64 = 600;
/// For a line so much faster that it is hardly heard.
const MIN_TRIAL_LIMIT: Duration = Duration::from_secs(10);
const MAX_PATIENCE: u32 = 8;
const FIFO_CHARACTERS: usize = 16;
const BURST_GAP_BEYOND_FIFO: Duration = Duration::from_millis(100);

/// Those that fit what the user has said, in the order to try them.
pub fn formats(baud: Option<u32>, framing: Option<(Parity, u8)>) -> Vec<SerialFormat> {
    let bauds = baud.map_or(BAUDS.to_vec(), |baud| vec![baud]);
    let parities = [Parity::None, Parity::Even, Parity::Odd];
    let framings = framing.map_or(parities.map(|parity| (parity, 1)).to_vec(), |it| vec![it]);
    let at_each_baud = |(parity, stop_bits)| {
        bauds.iter().map(move |&baud| SerialFormat { baud, parity, stop_bits })
    };
    framings.into_iter().flat_map(at_each_baud).collect()
}

/// How the search went.
pub struct Search {
    pub tried: Vec<SerialFormat>,
    pub is_exhausted: bool,
    /// In all the trials.
    pub octets: u64,
}

pub struct Autobaud {
    formats: Vec<SerialFormat>,
    port_count: usize,
    format: SerialFormat,
    analyzer: Analyzer,
    is_settled: bool,
    /// The best of the trials that have ended.
    best: Option<Analyzer>,
    /// Once the speed is known: its other parities, to compare.
    other_parities: Option<Vec<SerialFormat>>,
    search: Search,
    /// It doubles with each round, in case noise cut the right trial short.
    patience: u32,
    bursts: u32,
    last_heard_at: Option<Duration>,
    is_in_burst: bool,
    longest_quiet: Duration,
}

impl Autobaud {
    /// `formats` is not empty.
    pub fn new(formats: Vec<SerialFormat>, port_count: usize) -> Self {
        let format = formats[0];
        Self {
            port_count,
            format,
            analyzer: Analyzer::new(Some(format), port_count, Duration::ZERO),
            is_settled: formats.len() == 1,
            formats,
            best: None,
            other_parities: None,
            search: Search { tried: vec![format], is_exhausted: false, octets: 0 },
            patience: 1,
            bursts: 0,
            last_heard_at: None,
            is_in_burst: false,
            longest_quiet: Duration::ZERO,
        }
    }

    /// What the ports should be set to.
    pub fn format(&self) -> SerialFormat {
        self.format
    }

    pub fn is_settled(&self) -> bool {
        self.is_settled
    }

    pub fn search(&self) -> &Search {
        &self.search
    }

    pub fn hear(&mut self, port: usize, characters: &[Character], now: Duration) {
        if characters.is_empty() {
            return;
        }
        // Quiet that spans a change of speed may only mean that we were deaf.
        if let Some(last) = self.last_heard_at.replace(now).filter(|_| self.bursts > 0) {
            self.longest_quiet = self.longest_quiet.max(now.saturating_sub(last));
        }
        self.is_in_burst = true;
        self.search.octets += characters.len() as u64;
        self.analyzer.hear(port, characters, now);
    }

    /// Call it with the ports drained. It may change the format.
    pub fn pass_time(&mut self, now: Duration) {
        self.analyzer.pass_time(now);
        if self.is_settled {
            return;
        }
        let gap = self.format.characters(FIFO_CHARACTERS) + BURST_GAP_BEYOND_FIFO;
        if self.is_in_burst && self.last_heard_at.is_some_and(|last| now > last + gap) {
            (self.is_in_burst, self.bursts) = (false, self.bursts + 1);
        }
        if self.is_trial_over() {
            self.analyzer.flush();
        }
        // A frame that the flush brought out buys the trial more time.
        if is_readable(&self.analyzer.tally) || self.is_trial_over() {
            self.end_trial(now);
        }
    }

    pub fn finish(mut self) -> (Analyzer, Search) {
        self.analyzer.flush();
        self.search.is_exhausted |= self.formats.len() == 1;
        let is_better = |best: &Analyzer| merit(&best.tally) > merit(&self.analyzer.tally);
        let may_be_replaced = !self.is_settled || !is_readable(&self.analyzer.tally);
        let best = self.best.filter(|best| may_be_replaced && is_better(best));
        (best.unwrap_or(self.analyzer), self.search)
    }

    fn is_trial_over(&self) -> bool {
        let tally = &self.analyzer.tally;
        let patience = if tally.pieces() > 0 { MAX_PATIENCE } else { self.patience };
        let limit = MIN_TRIAL_LIMIT.max(self.longest_quiet * (TRIAL_BURSTS + 1)) * patience;
        self.bursts >= TRIAL_BURSTS * patience
            || tally.octets >= TRIAL_OCTETS * u64::from(patience)
            || (tally.octets == 0 && self.search.octets > 0 && self.analyzer.span > limit)
    }

    fn end_trial(&mut self, now: Duration) {
        let (format, tally) = (self.format, self.analyzer.tally);
        if is_readable(&tally) && tally.flawed_percent() <= MAX_FLAWED_PERCENT {
            self.is_settled = true;
            return;
        }
        if is_readable(&tally) && self.other_parities.is_none() {
            let is_other_parity =
                |other: &SerialFormat| other.baud == format.baud && *other != format;
            self.other_parities =
                Some(self.formats.iter().copied().rev().filter(is_other_parity).collect());
        }
        let best = self.best.as_ref().filter(|best| merit(&best.tally) >= merit(&tally));
        let best_format = best.and_then(|best| best.format).unwrap_or(format);
        let is_best = best.is_none();
        let least_flawed = best.map_or(tally, |best| best.tally).flawed_percent();
        let is_chance = least_flawed >= WRONG_SPEED_FLAWED_PERCENT
            && self.formats.iter().any(|other| other.baud != format.baud);
        let next = match self.other_parities.as_mut().map(Vec::pop) {
            None => self.next_in_turn(),
            Some(Some(other)) => other,
            Some(None) if is_chance => {
                self.formats.retain(|other| other.baud != format.baud);
                self.other_parities = None;
                self.formats[0]
            }
            // No parity is clean, so the line is noisy.
            Some(None) => {
                self.is_settled = true;
                best_format
            }
        };
        if self.is_settled && next == format {
            return;
        }
        let ended =
            std::mem::replace(&mut self.analyzer, Analyzer::new(Some(next), self.port_count, now));
        if is_best {
            self.best.insert(ended).flush();
        }
        (self.format, self.bursts, self.is_in_burst) = (next, 0, false);
        if !self.search.tried.contains(&next) {
            self.search.tried.push(next);
        }
    }

    fn next_in_turn(&mut self) -> SerialFormat {
        // Even parity reads an odd line's octets, flawed, so odd is tried only to compare.
        let is_covered = |it: &SerialFormat| {
            it.parity == Parity::Odd
                && self.formats.contains(&SerialFormat { parity: Parity::Even, ..*it })
        };
        let later = self.formats.iter().copied().skip_while(|&it| it != self.format).skip(1);
        if let Some(next) = later.into_iter().find(|it| !is_covered(it)) {
            return next;
        }
        self.search.is_exhausted = true;
        self.patience = (2 * self.patience).min(MAX_PATIENCE);
        self.formats[0]
    }
}

fn is_readable(tally: &Tally) -> bool {
    tally.pieces() >= PIECES_TO_ACCEPT
}

fn merit(tally: &Tally) -> impl Ord + use<> {
    let pieces = tally.pieces().min(PIECES_TO_ACCEPT);
    // An unknown protocol has no pieces.
    let sound_len = tally.telling_octets * u64::from(tally.is_sound());
    (pieces, sound_len, tally.octets > 0, Reverse(tally.flawed_percent()))
}
