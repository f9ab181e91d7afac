//! Promise 2: a frame comes out at most once, in order and fresh. And promise 7, for queues.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use sspp::Instant;
use sspp_appliance::engine::Settings;

use super::loss::Losses;
use crate::frames::has_weak_check;
use crate::world::breach::{Checker, Verdict};
use crate::world::frames::Frame;
use crate::world::line::Line;

/// The longest pause of a stream that is kept.
const MAX_PAUSE: Duration = Duration::from_millis(1020);
/// What a unit's queue holds. That for responses is longer where one can have many frames.
const QUEUE_FRAMES: usize = 128;
const SEGMENTED_QUEUE_FRAMES: usize = 1024;
const FRAMES_ON_WIRES: usize = 8;
/// Markers, header, padding, the longest tag and some escapes.
const MESSAGE_OVERHEAD: usize = 56;
/// The session clock's limit may grow by one part in this many of a session's age; and the
/// crystals may differ by as much again.
const DRIFT_DIVISOR: u32 = 2500;
/// A sender states only a queue time of over one part in this many of `max_delay`.
const UNSTATED_DIVISOR: u32 = 8;

struct Entry {
    frame: Frame,
    from: usize,
    sent_at: Instant,
    delivered_at: Option<Instant>,
}

/// Frames are looked up by their last octets.
fn ending(octets: &[u8]) -> u64 {
    octets.iter().rev().take(8).fold(0, |ending, &octet| (ending << 8) | u64::from(octet))
}

/// All that has been sent to one device.
pub struct Ledger<'a> {
    line: &'a Line,
    max_frames_on_the_way: usize,
    entries: Vec<Entry>,
    by_ending: HashMap<u64, Vec<usize>>,
    /// By sender: the first entry that can still come out in order.
    next: Vec<usize>,
    delivered_at: Vec<VecDeque<Instant>>,
    pub losses: Vec<Losses>,
    /// When its unit last started.
    pub started_at: Instant,
}

impl<'a> Ledger<'a> {
    pub fn new(line: &'a Line, station: usize) -> Self {
        let is_segmented = line.is_master(station) && line.protocol.properties().is_segmented;
        let queue = if is_segmented { SEGMENTED_QUEUE_FRAMES } else { QUEUE_FRAMES };
        let max_frames_on_the_way = 2 * queue + FRAMES_ON_WIRES;
        let count = line.stations().len();
        let (next, delivered_at) = (vec![0; count], vec![VecDeque::new(); count]);
        Self {
            line,
            max_frames_on_the_way,
            entries: Vec::new(),
            by_ending: HashMap::new(),
            next,
            delivered_at,
            losses: line.stations().map(|_| Losses::default()).collect(),
            started_at: Instant::ORIGIN,
        }
    }

    /// `sent_at` is the time of its last octet.
    pub fn note_sent(&mut self, from: usize, frame: Frame, sent_at: Instant) {
        self.by_ending.entry(ending(&frame.octets)).or_default().push(self.entries.len());
        self.entries.push(Entry { frame, from, sent_at, delivered_at: None });
    }

    /// With a weak check a frame can be short enough to end another, so it must be all that was heard.
    fn copies(&self, heard: &[u8]) -> impl Iterator<Item = usize> {
        let like = self.by_ending.get(&ending(heard));
        like.into_iter().flatten().copied().filter(move |&at| {
            let frame = &self.entries[at].frame.octets;
            heard.ends_with(frame) && (heard == frame || !has_weak_check(self.line.protocol))
        })
    }

    /// The frame that these octets end with, if it was sent, and its sender.
    pub fn find(&self, heard: &[u8]) -> Option<(usize, Frame)> {
        self.copies(heard).next().map(|at| (self.entries[at].from, self.entries[at].frame.clone()))
    }

    /// From its last octet in to its last octet out. Beyond `max_delay` it may wait for a time too
    /// short to state, for keying, and behind one handshake. It then crosses the line and the port.
    fn max_age(&self, frame: &Frame, now: Instant) -> Duration {
        let Settings { session, plaintext, ciphertext_wiring, .. } = self.line.settings();
        let len = frame.octets.len();
        let unstated = session.max_delay / UNSTATED_DIVISOR
            + ciphertext_wiring.rts_lead
            + session.handshake_time();
        let wires = self.line.characters(len + MESSAGE_OVERHEAD) + plaintext.characters(len);
        let drift = session.session_lifetime.min(now.since(Instant::ORIGIN)) / DRIFT_DIVISOR;
        session.max_delay + unstated + wires + drift
    }

    /// When its age begins to count. In a stream that is once the one before it has come out or
    /// gone stale, and its own pause has passed.
    fn due_at(&self, at: usize, now: Instant) -> Instant {
        let Entry { from, sent_at, .. } = self.entries[at];
        if !self.line.is_stream() {
            return sent_at;
        }
        let since_last = self.entries[self.next[from].saturating_sub(1)..=at].iter();
        // Each master unit has a stream of its own, and the two share the device's port.
        let others = self.entries[..at].iter().filter(|entry| entry.from != from);
        let port_free_at = others.rev().find_map(|entry| entry.delivered_at);
        let stream = since_last.filter(|entry| entry.from == from);
        let first_at = stream.clone().next().map_or(sent_at, |entry| entry.sent_at);
        let due_at =
            stream.clone().zip(stream.skip(1)).fold(first_at, |due_at, (earlier, later)| {
                let gone_at =
                    earlier.delivered_at.unwrap_or(due_at + self.max_age(&earlier.frame, now));
                let gone_at = gone_at.max(self.started_at);
                later.sent_at.max(gone_at + later.sent_at.since(earlier.sent_at).min(MAX_PAUSE))
            });
        due_at.max(port_free_at.unwrap_or(due_at))
    }

    /// Judges a frame that [`find`](Self::find) gave. Of equal frames it is taken for the earliest
    /// that it can be, which leaves the most for later ones.
    pub fn note_delivered(&mut self, from: usize, frame: &Frame, now: Instant) -> Verdict {
        let age = |at: usize| now.since(self.due_at(at, now));
        let could_be =
            |&at: &usize| self.entries[at].from == from && self.entries[at].sent_at <= now;
        let copies = || self.copies(&frame.octets).filter(could_be);
        let in_order = || copies().filter(|&at| at >= self.next[from]);
        let Some(at) = in_order().find(|&at| age(at) <= self.max_age(frame, now)) else {
            let hex = hex::encode(&frame.octets);
            return match (in_order().last(), copies().last()) {
                (Some(at), _) => {
                    Err(Checker::Fresh.breach(format_args!("{hex} came out after {:?}", age(at))))
                }
                (_, Some(at)) if self.entries[at].delivered_at.is_none() => {
                    Err(Checker::Order.breach(format_args!("{hex} came out behind a later frame")))
                }
                (_, Some(_)) => Err(Checker::Once.breach(format_args!("{hex} came out again"))),
                _ => {
                    Err(Checker::Authentic
                        .breach(format_args!("{hex} came out before it was sent")))
                }
            };
        };
        let passed = self.entries[self.next[from]..at].iter().filter(|entry| entry.from == from);
        let (missing, is_certain) = (passed.count(), in_order().count() == 1);
        (self.entries[at].delivered_at, self.next[from]) = (Some(now), at + 1);
        if self.line.is_stream() {
            self.losses[from].missing += missing;
            // Which of two equal messages came out is settled only by a later one.
            return if is_certain {
                self.losses[from].settle(self.entries[at].sent_at)
            } else {
                Ok(())
            };
        }
        // Those that came out after this one went in were all on the way at that moment.
        let (sent_at, others) = (self.entries[at].sent_at, &mut self.delivered_at[from]);
        others.drain(..others.partition_point(|&other| other < sent_at));
        others.push_back(now);
        let count = others.len();
        Checker::Queue
            .require(count <= self.max_frames_on_the_way, format_args!("{count} frames were held"))
    }
}
