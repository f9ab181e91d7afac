//! A frame whose message is on the line while the frame is still arriving.

use std::ops::Range;
use std::time::Duration;

use sspp::{Instant, Release};

use super::queue::Label;
use crate::engine::line_settings::Delivery;
use crate::engine::settings::Settings;
use crate::scada::{Candidate, Frame, Grammar, Octets, Prefix};
use crate::serial::SerialFormat;

/// The header gives a frame 12 characters' lead, and suite 2 needs 16 to fill a block.
const BLOCK_SHORTFALL_CHARACTERS: usize = 4;
/// Input is read at least this long before the line would run dry.
const REFILL_LEAD_CHARACTERS: usize = 2;
/// The port is given at most this much of an unfinished frame ahead of the line, half at a time.
/// Otherwise noise on a fast port would hold a slow line long after it ended.
const MAX_AHEAD_CHARACTERS: usize = 48;
/// A first read of this many octets shows a port that delivers in batches.
const BATCH_LEN: usize = 4;
/// Where the line can make up for it, input is read this many octets at a time.
const MAX_LAZY_OCTETS: usize = 4;

#[derive(Clone, Copy)]
pub struct Stream {
    pub label: Label,
    pub position: u64,
    pub sent_len: usize,
    pub started_at: Instant,
    /// The time that all the line's output before its message takes to send.
    pub line_time_at_start: Duration,
}

pub struct Streamer {
    is_allowed: bool,
    /// A pause in the message would be a gap in the frame at the far device.
    must_not_pause: bool,
    grammar: Grammar,
    /// A compact header, which gives the frame its only lead.
    short_header_len: Option<usize>,
    /// How much of a frame shows where it goes.
    route_len: usize,
    plaintext: SerialFormat,
    line: SerialFormat,
    max_dry_time: Duration,
    /// The suite encrypts this many octets at a time.
    sealing_unit_len: usize,
    stream: Option<Stream>,
    /// The position of a frame that is to be sent only when it is whole.
    given_up: Option<u64>,
    /// The position of the arriving frame, and since when its message could have started.
    ready: Option<(u64, Instant)>,
}

impl Streamer {
    pub fn new(settings: &Settings) -> Self {
        let (suite, protocol) = (settings.session.suite, settings.protocol.properties());
        Self {
            is_allowed: settings.may_stream(),
            must_not_pause: suite.release() == Release::CutThrough
                && protocol.ends_at_silence
                && settings.delivery == Delivery::Steady,
            grammar: settings.grammar_from(settings.role),
            short_header_len: suite
                .is_compact()
                .then(|| settings.endpoint_settings().short_header_len()),
            route_len: if settings.is_multi_drop_master() { protocol.destination_end } else { 1 },
            plaintext: settings.plaintext,
            line: settings.ciphertext,
            max_dry_time: settings.session.max_delay / 2,
            sealing_unit_len: suite.block_len(),
            stream: None,
            given_up: None,
            ready: None,
        }
    }

    pub fn reconfigure(&mut self, settings: &Settings) {
        self.max_dry_time = Self::new(settings).max_dry_time;
    }

    pub fn is_allowed(&self) -> bool {
        self.is_allowed
    }

    pub fn current(&self) -> Option<Stream> {
        self.stream
    }

    /// A message that waits for a slower plaintext port would go stale, and leave gaps for the
    /// far end. So it starts only when the rest of the frame can arrive in time.
    pub fn may_start(&self, candidate: &Candidate) -> bool {
        let keeps_up = self.plaintext.character_time() <= self.line.character_time()
            || matches!(candidate.prefix, Prefix::Partial { len: Some(len) }
                if self.plaintext.characters(len - candidate.octets.len())
                    <= self.line.characters(self.sent_before_end(len)));
        let may_pause = self.must_not_pause && candidate.first_read_len >= BATCH_LEN;
        self.is_allowed && keeps_up && !may_pause && self.given_up != Some(candidate.position)
    }

    /// From the first bit of a frame to the start of its message, on a free line.
    pub fn start_lag(&self, frame_len: usize) -> Duration {
        let whole = self.plaintext.characters(frame_len);
        let is_port_slower = self.plaintext.character_time() > self.line.character_time();
        let in_time = whole.saturating_sub(self.line.characters(self.sent_before_end(frame_len)));
        match self.is_allowed {
            true if is_port_slower => in_time.max(
                self.plaintext.characters(self.route_len.max(self.grammar.properties().length_end)),
            ),
            true => self.plaintext.characters(self.route_len),
            false => whole,
        }
    }

    /// How many octets the line has to send before it needs the end of a frame of this length.
    fn sent_before_end(&self, frame_len: usize) -> usize {
        match self.short_header_len {
            Some(header_len) => header_len + self.grammar.packing.packed_len(frame_len),
            None => frame_len.saturating_sub(BLOCK_SHORTFALL_CHARACTERS),
        }
    }

    /// Call at each turn at which this arriving frame is next for the line.
    pub fn mark_ready(&mut self, position: u64, now: Instant) {
        self.ready = self.ready.filter(|&(at, _)| at == position).or(Some((position, now)));
    }

    pub fn ready_since(&self) -> Option<Instant> {
        self.ready.map(|(_, since)| since)
    }

    pub fn start(&mut self, stream: Stream) {
        self.stream = Some(stream);
    }

    /// The stream, if it is this frame's, and what is left to send of it.
    pub fn take_for(&mut self, frame: &Frame) -> Option<(Stream, Octets)> {
        let stream = self.stream.filter(|stream| stream.position == frame.position)?;
        let rest = self.grammar.packing.pack_rest(&frame.octets, stream.sent_len)?;
        self.stream = None;
        Some((stream, rest))
    }

    /// Gaps in a frame count as delay at the far end. Before they come near its limit, it is better
    /// to wait for the whole frame and start again.
    pub fn has_run_dry(&self, line_time: Duration, now: Instant) -> bool {
        self.stream.is_some_and(|stream| {
            now.since(stream.started_at + (line_time - stream.line_time_at_start))
                > self.max_dry_time
        })
    }

    /// If the frame is `given_up`, it does not start again until it is whole.
    pub fn abandon(&mut self, is_given_up: bool) {
        let stream = self.stream.take().filter(|_| is_given_up);
        self.given_up = stream.map(|stream| stream.position).or(self.given_up);
    }

    /// The part of the streaming frame that could go. `None` if that is not the frame arriving.
    pub fn unsent(&self, candidate: &Candidate) -> Option<Range<usize>> {
        let stream = self.stream.filter(|stream| stream.position == candidate.position)?;
        Some(stream.sent_len..self.grammar.packing.settled_len(candidate))
    }

    /// When the line is to be given more, if it has some to give and runs dry at `idle_at`.
    pub fn feed_at(&self, candidate: &Candidate, idle_at: Instant) -> Option<Instant> {
        let has_more = self.unsent(candidate).is_some_and(|unsent| !unsent.is_empty());
        has_more.then(|| idle_at - self.line.characters(MAX_AHEAD_CHARACTERS / 2))
    }

    /// The next piece of the payload, if one is due.
    pub fn next_piece(
        &mut self,
        candidate: &Candidate,
        idle_at: Instant,
        now: Instant,
    ) -> Option<Octets> {
        self.feed_at(candidate, idle_at).filter(|&at| at <= now)?;
        let (unsent, stream) = (self.unsent(candidate)?, self.stream.as_mut()?);
        stream.sent_len = unsent.end.min(unsent.start + MAX_AHEAD_CHARACTERS / 2);
        Some(self.grammar.packing.pack_part(candidate.octets, unsent.start..stream.sent_len))
    }

    /// The rest of an arriving frame can go unread while the line has enough to send, or until the
    /// next octet that would give it more. Returns that time, and which octet that is.
    pub fn next_read(&self, candidate: &Candidate, idle_at: Instant) -> Option<(Instant, usize)> {
        // A frame with no length rule ends by silence, which is timed from our last read.
        let Candidate { octets, prefix: Prefix::Partial { len }, .. } = *candidate else {
            return None;
        };
        if self.is_allowed && octets.len() < self.route_len {
            return None;
        }
        let to_unit = self.sealing_unit_len - octets.len() % self.sealing_unit_len;
        let missing = len.map_or(0, |len| len - octets.len());
        let unsent_len = self.grammar.packing.crcs_within(missing).min(MAX_LAZY_OCTETS);
        Some((
            idle_at - self.line.characters(REFILL_LEAD_CHARACTERS),
            to_unit.max(unsent_len).min(missing),
        ))
    }
}
