//! A frame whose message is on the line while the frame is still arriving.

use std::ops::Range;
use std::time::Duration;

use sspp::{BLOCK_LEN, CryptoError, Endpoint, Instant, Suite};

use super::line_settings::Delivery;
use super::queue::Label;
use super::rest::Pace;
use super::settings::Settings;
use super::transmitter::Transmitter;
use crate::scada::{Candidate, Frame, Framer, Octets, Packing, Prefix, Protocol};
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
const DNP3_LENGTH_END: usize = 3;
const DNP3_DESTINATION_END: usize = 6;

#[derive(Clone, Copy)]
pub(super) struct Stream {
    pub label: Label,
    pub position: u64,
    pub sent_len: usize,
    pub started_at: Instant,
    line_time_at_start: Duration,
}

pub(super) struct Streamer {
    is_allowed: bool,
    /// A pause in the message would be a gap in the frame at the far device.
    must_not_pause: bool,
    packing: Packing,
    /// A compact header, which gives the frame its only lead.
    short_header_len: Option<usize>,
    /// How much of a frame shows where it goes.
    route_len: usize,
    plaintext: SerialFormat,
    line: SerialFormat,
    pace: Pace,
    max_dry_time: Duration,
    /// The suite encrypts this many octets at a time.
    sealing_unit_len: usize,
    stream: Option<Stream>,
    /// The position of a frame that is to be sent only when it is whole.
    given_up: Option<u64>,
}

impl Streamer {
    pub fn new(settings: &Settings) -> Self {
        Self {
            is_allowed: settings.may_stream(),
            must_not_pause: settings.session.suite == Suite::CompactCutThrough
                && settings.protocol == Protocol::ModbusRtu
                && settings.delivery == Delivery::Steady,
            packing: settings.packing_from(settings.role),
            short_header_len: settings
                .session
                .suite
                .is_compact()
                .then(|| settings.short_header_len()),
            route_len: if settings.is_multi_drop_master() && settings.protocol == Protocol::Dnp3 {
                DNP3_DESTINATION_END
            } else {
                1
            },
            plaintext: settings.plaintext,
            line: settings.ciphertext,
            pace: Pace::new(settings.plaintext, settings.session.suite),
            max_dry_time: settings.session.max_delay / 2,
            sealing_unit_len: if settings.session.suite == Suite::Pe { BLOCK_LEN } else { 1 },
            stream: None,
            given_up: None,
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

    /// From the first bit of a DNP3 frame to the start of its message, on a free line.
    pub fn dnp3_start_lag(&self, frame_len: usize) -> Duration {
        let whole = self.plaintext.characters(frame_len);
        let is_port_slower = self.plaintext.character_time() > self.line.character_time();
        let in_time = whole.saturating_sub(self.line.characters(self.sent_before_end(frame_len)));
        match self.is_allowed {
            true if is_port_slower => {
                in_time.max(self.plaintext.characters(self.route_len.max(DNP3_LENGTH_END)))
            }
            true => self.plaintext.characters(self.route_len),
            false => whole,
        }
    }

    /// How many octets the line has to send before it needs the end of a frame of this length.
    fn sent_before_end(&self, frame_len: usize) -> usize {
        match self.short_header_len {
            Some(header_len) => header_len + self.packing.packed_len(frame_len),
            None => frame_len.saturating_sub(BLOCK_SHORTFALL_CHARACTERS),
        }
    }

    /// `line_time_at_start` is the line's total before the message's header.
    pub fn start(
        &mut self,
        label: Label,
        position: u64,
        line_time_at_start: Duration,
        now: Instant,
    ) {
        self.stream =
            Some(Stream { label, position, sent_len: 0, started_at: now, line_time_at_start });
    }

    /// The stream, if it is this frame's, and what is left to send of it.
    pub fn take_for(&mut self, frame: &Frame) -> Option<(Stream, Octets)> {
        let stream = self.stream.filter(|stream| stream.position == frame.position)?;
        let rest = self.packing.pack_rest(&frame.octets, stream.sent_len)?;
        self.stream = None;
        Some((stream, rest))
    }

    /// Gaps in a frame count as delay at the far end. Before they come near its limit, it is better
    /// to wait for the whole frame and start again.
    pub fn has_run_dry(&self, line: &Transmitter, now: Instant) -> bool {
        self.stream.is_some_and(|stream| {
            let sent_time = line.total_time() - stream.line_time_at_start;
            now.since(stream.started_at + sent_time) > self.max_dry_time
        })
    }

    pub fn abandon(&mut self, endpoint: &mut Endpoint, line: &mut Transmitter) {
        self.stream = None;
        endpoint.abandon_data(&mut line.pending);
    }

    /// Abandons the stream, and does not start it again.
    pub fn give_up(&mut self, endpoint: &mut Endpoint, line: &mut Transmitter) {
        self.given_up = self.stream.map(|stream| stream.position).or(self.given_up);
        self.abandon(endpoint, line);
    }

    /// The streaming frame so far, and the part of it that could go. `None` if it has gone bad.
    fn unsent<'a>(&self, framer: &'a Framer) -> Option<(&'a [u8], Range<usize>)> {
        let stream = self.stream?;
        let candidate = framer.candidate().filter(|c| c.position == stream.position)?;
        Some((candidate.octets, stream.sent_len..self.packing.settled_len(&candidate)))
    }

    fn feed_at(&self, line: &Transmitter, now: Instant) -> Instant {
        line.idle_at(now) - self.line.characters(MAX_AHEAD_CHARACTERS / 2)
    }

    pub fn feed(
        &mut self,
        framer: &Framer,
        endpoint: &mut Endpoint,
        line: &mut Transmitter,
        now: Instant,
    ) -> Result<(), CryptoError> {
        while let Some(stream) = self.stream {
            let Some((frame, unsent)) = self.unsent(framer) else {
                self.abandon(endpoint, line);
                break;
            };
            if unsent.is_empty() || self.feed_at(line, now) > now {
                break;
            }
            let sent_len = unsent.end.min(unsent.start + MAX_AHEAD_CHARACTERS / 2);
            endpoint.push_data(
                &self.packing.pack_part(frame, unsent.start..sent_len),
                &mut line.pending,
            )?;
            self.stream = Some(Stream { sent_len, ..stream });
        }
        Ok(())
    }

    pub fn next_deadline(
        &self,
        framer: &Framer,
        line: &Transmitter,
        now: Instant,
    ) -> Option<Instant> {
        self.unsent(framer)
            .filter(|(_, unsent)| !unsent.is_empty())
            .map(|_| self.feed_at(line, now))
    }

    /// How long the rest of the arriving frame can go unread: while the line has enough to send,
    /// or until the next octet that would give it more.
    pub fn input_slack(&self, framer: &Framer, line: &Transmitter, now: Instant) -> Duration {
        // A frame with no length rule ends by silence, which is timed from our last read.
        let Some(Candidate { octets, prefix: Prefix::Partial { len }, .. }) = framer.candidate()
        else {
            return Duration::ZERO;
        };
        if self.is_allowed && octets.len() < self.route_len {
            return Duration::ZERO;
        }
        let refill_at = line.idle_at(now) - self.line.characters(REFILL_LEAD_CHARACTERS);
        let to_unit = self.sealing_unit_len - octets.len() % self.sealing_unit_len;
        let missing = len.map_or(0, |len| len - octets.len());
        let next_useful =
            to_unit.max(self.packing.crcs_within(missing).min(MAX_LAZY_OCTETS)).min(missing);
        refill_at.since(now).max(self.pace.rest_before(next_useful))
    }
}
