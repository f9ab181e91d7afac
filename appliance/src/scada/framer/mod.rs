//! Cuts the octets from a port into frames.
//!
//! Read times are not wire times: FIFOs and USB adapters deliver in batches. So length and CRC
//! come first, and quiet only settles what they cannot.

use std::collections::VecDeque;
use std::time::Duration;

use sspp::Instant;

use super::frame::{Candidate, CrcFault, Frame, only_glitches, tail};
use super::grammar::Grammar;
use super::search::{Bursts, Found, Input, Quiet};

/// Where each level of [`Quiet`] begins.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Silences {
    /// Probably the end of a frame.
    pub pause: Duration,
    /// Longer than any batching.
    pub silence: Duration,
    /// An unfinished frame is given up.
    pub timeout: Duration,
    pub character: Duration,
}

/// A read of a multiple of this, or of 14, may be a FIFO's batch with another on its way.
const FIFO_LEVEL_STEP: usize = 4;
const HIGHEST_16550_LEVEL: usize = 14;
/// The next then comes within its own length and the FIFO's wait for a quiet line.
const MAX_FIFO_LEVEL: usize = 32;
const FIFO_TIMEOUT_CHARACTERS: usize = 4;
/// A stream's pauses are shortened by one part in this many, so that a backlog drains.
const PAUSE_SHORTENING_DIVISOR: u32 = 16;

#[expect(clippy::large_enum_variant, reason = "a box would be an allocation for each frame")]
pub(crate) enum Framed {
    Frame(Frame),
    Junk {
        count: usize,
    },
    /// Its octets come as junk too.
    BadCrc {
        fault: CrcFault,
        address: u8,
    },
}

pub(crate) struct Framer {
    grammar: Grammar,
    silences: Silences,
    undecided: Vec<u8>,
    /// When each undecided octet came.
    arrivals: Vec<Instant>,
    /// The position of the first undecided octet.
    position: u64,
    frames_found: u64,
    bursts: Bursts,
    quiet: Quiet,
    /// When the last read came, and how much longer than a pause the next of its burst may take.
    last_read: (Instant, Duration),
    /// Before the first undecided octet.
    pause: Duration,
    pub asked_address: Option<u8>,
    /// A position and its `BadCrc`, unless the rest of a frame comes after all.
    suspect: Option<(u64, CrcFault, u8)>,
    decided: VecDeque<Framed>,
}

impl Framer {
    pub fn new(grammar: Grammar, silences: Silences) -> Self {
        Self {
            grammar,
            silences,
            undecided: Vec::new(),
            arrivals: Vec::new(),
            position: 0,
            frames_found: 0,
            bursts: Bursts::default(),
            quiet: Quiet::Timeout,
            last_read: (Instant::ORIGIN, Duration::ZERO),
            pause: Duration::ZERO,
            asked_address: None,
            suspect: None,
            decided: VecDeque::new(),
        }
    }

    /// For a new one, to count on from where another stopped.
    pub fn skip_to(&mut self, position: u64) {
        self.position = position;
    }

    pub fn push(&mut self, octets: &[u8], now: Instant) {
        self.time_read(octets.len(), now);
        for &octet in octets {
            if self.quiet > Quiet::Flowing {
                self.bursts.begin(self.undecided.len(), self.quiet);
                self.quiet = Quiet::Flowing;
            }
            self.arrivals.push(now);
            self.undecided.push(octet);
            self.decide();
        }
    }

    fn time_read(&mut self, len: usize, now: Instant) {
        let Silences { pause: least_pause, character, .. } = self.silences;
        let characters = |count: usize| character * u32::try_from(count).unwrap_or(u32::MAX);
        // A frame that its size or a delimiter has ended leaves nothing to time a pause by.
        let (last_at, batch_time) = self.last_read;
        let has_paused = self.quiet > Quiet::Flowing || now >= last_at + least_pause + batch_time;
        if self.undecided.is_empty() && self.grammar.properties().is_stream {
            let pause = now.since(last_at + characters(len));
            self.pause =
                (pause - pause / PAUSE_SHORTENING_DIVISOR).max(least_pause) * u32::from(has_paused);
        }
        let may_be_batch = self.grammar.properties().trusts_pauses
            && (len % FIFO_LEVEL_STEP == 0 || len == HIGHEST_16550_LEVEL);
        self.last_read = (
            now,
            characters(len.min(MAX_FIFO_LEVEL) + FIFO_TIMEOUT_CHARACTERS) * u32::from(may_be_batch),
        );
    }

    /// Its port has not been read for a while, so that time shows no pause.
    pub fn on_unread(&mut self, now: Instant) {
        self.last_read.0 = now;
    }

    /// Call only with the port's input drained. It goes one level at a time, so that a stall of
    /// this process is not taken for a long silence.
    pub fn handle_timeout(&mut self, now: Instant) {
        if let Some((quiet, _)) = self.next_quiet().filter(|&(_, at)| at <= now) {
            self.quiet = quiet;
            self.decide();
            self.watch_crcs();
        }
    }

    fn watch_crcs(&mut self) {
        let bad = self.suspect.take().map(|(_, fault, address)| Framed::BadCrc { fault, address });
        self.decided.extend(bad);
        if self.quiet == Quiet::Pause {
            self.suspect = self.grammar.crc_fault(&self.input()).and_then(|(start, fault)| {
                Some((self.position + start as u64, fault, *self.undecided.get(start)?))
            });
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.next_quiet().map(|(_, at)| at)
    }

    pub fn poll(&mut self) -> Option<Framed> {
        self.decided.pop_front()
    }

    pub fn candidate(&self) -> Option<Candidate<'_>> {
        let start = self.grammar.candidate_start(&self.input())?;
        let octets = tail(&self.undecided, start);
        let (position, prefix) = (self.position + start as u64, self.grammar.examine(octets));
        let began_at = *self.arrivals.get(start)?;
        Some(Candidate {
            position,
            octets,
            began_at,
            last_read_at: *self.arrivals.last()?,
            pause: self.pause,
            prefix,
        })
    }

    /// Whether a frame seems to be arriving now.
    pub fn is_busy(&self) -> bool {
        self.quiet < Quiet::Silence && self.candidate().is_some()
    }

    /// The position that the next octet will have.
    pub fn end_position(&self) -> u64 {
        self.position + self.undecided.len() as u64
    }

    pub fn frames_found(&self) -> u64 {
        self.frames_found
    }

    /// Forgets all input.
    pub fn clear(&mut self) {
        self.take_front(self.undecided.len(), false);
        self.bursts.starts.clear();
        self.decided.clear();
        self.suspect = None;
        self.quiet = Quiet::Timeout;
    }

    fn next_quiet(&self) -> Option<(Quiet, Instant)> {
        let (quiet, after) = match self.quiet {
            Quiet::Flowing => (Quiet::Pause, self.silences.pause),
            Quiet::Pause => (Quiet::Silence, self.silences.silence),
            Quiet::Silence | Quiet::Timeout => (Quiet::Timeout, self.silences.timeout),
        };
        let (last_at, batch_time) = self.last_read;
        (!self.undecided.is_empty())
            .then(|| (quiet, last_at + after.max(self.silences.pause + batch_time)))
    }

    fn input(&self) -> Input<'_> {
        let Self { ref undecided, ref bursts, quiet, grammar, asked_address, .. } = *self;
        Input { octets: undecided, bursts, quiet, dialect: grammar.dialect, asked_address }
    }

    fn decide(&mut self) {
        while !self.undecided.is_empty() {
            match self.grammar.search(&self.input()) {
                None => return,
                Some(Found::Junk(count)) => self.drop_junk(count),
                Some(Found::Frame(range)) => {
                    self.drop_junk(range.start);
                    self.frames_found += 1;
                    let position = self.position;
                    self.suspect.take_if(|&mut (suspect_at, ..)| suspect_at >= position);
                    let ended_at = self.arrivals.get(range.len().saturating_sub(1)).copied();
                    let ended_at = ended_at.unwrap_or(Instant::ORIGIN);
                    let began_at = self.arrivals.first().copied().unwrap_or(ended_at);
                    let octets = self.take_front(range.len(), true).collect();
                    self.decided.push_back(Framed::Frame(Frame {
                        position,
                        octets,
                        began_at,
                        ended_at,
                        pause: std::mem::take(&mut self.pause),
                    }));
                }
            }
        }
    }

    fn drop_junk(&mut self, count: usize) {
        // What follows idle octets is still the start of its burst.
        let is_idle = count > 0 && self.undecided.get(..count).is_some_and(only_glitches);
        self.take_front(count, is_idle && self.bursts.starts.first() == Some(&0));
        match self.decided.back_mut() {
            Some(Framed::Junk { count: earlier }) => *earlier += count,
            _ if count > 0 => self.decided.push_back(Framed::Junk { count }),
            _ => {}
        }
    }

    fn take_front(&mut self, count: usize, burst_follows: bool) -> std::vec::Drain<'_, u8> {
        let count = count.min(self.undecided.len());
        self.arrivals.drain(..count);
        self.bursts.drop_front(count, burst_follows);
        self.position += count as u64;
        self.undecided.drain(..count)
    }
}

#[cfg(test)]
mod tests;
