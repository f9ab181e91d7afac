//! What a protocol is given to find its frames in, and what it finds.

use std::ops::Range;

use super::frame::Dialect;

/// Only the first burst and the latest ones are remembered.
const MAX_BURSTS: usize = 16;

/// The octets from a port that are not yet known to be a frame or junk.
pub struct Input<'a> {
    pub octets: &'a [u8],
    pub bursts: &'a Bursts,
    pub quiet: Quiet,
    pub dialect: Dialect,
    /// The device that was asked last. A frame with another address may be another master's request.
    pub asked_address: Option<u8>,
}

/// How long the port has been without input.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Quiet {
    Flowing,
    Pause,
    Silence,
    Timeout,
}

pub enum Found {
    Frame(Range<usize>),
    /// This many octets at the front begin no frame.
    Junk(usize),
}

/// Offsets at which a frame would naturally begin: after a pause, or after another frame.
#[derive(Default)]
pub struct Bursts {
    pub(super) starts: Vec<usize>,
    last_silence_at: usize,
}

impl Bursts {
    pub fn starts(&self) -> impl Iterator<Item = usize> {
        self.starts.iter().copied()
    }

    pub fn after_silence(&self) -> impl Iterator<Item = usize> {
        self.starts().filter(|&start| start >= self.last_silence_at)
    }

    pub(super) fn begin(&mut self, offset: usize, after: Quiet) {
        if self.starts.len() >= MAX_BURSTS {
            self.starts.remove(1);
        }
        if self.starts.last() != Some(&offset) {
            self.starts.push(offset);
        }
        if after >= Quiet::Silence {
            self.last_silence_at = offset;
        }
    }

    pub(super) fn drop_front(&mut self, count: usize, burst_follows: bool) {
        self.starts.retain(|&start| start >= count);
        self.starts.iter_mut().for_each(|start| *start -= count);
        self.last_silence_at = self.last_silence_at.saturating_sub(count);
        if burst_follows && self.starts.first() != Some(&0) {
            self.starts.insert(0, 0);
        }
    }
}
