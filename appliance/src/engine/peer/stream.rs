//! A frame whose message is on the line while the frame is still arriving.

use std::ops::Range;
use std::time::Duration;

use sspp::Instant;

use super::queue::Label;
use crate::engine::port::Lag;
use crate::engine::settings::Settings;
use crate::engine::side::Side;
use crate::scada::{Candidate, Frame, Grammar, Octets, Prefix};
use crate::serial::SerialFormat;

/// Input is read at least this long before the line would run dry.
const REFILL_LEAD_CHARACTERS: usize = 2;
/// The port is given at most this much of an unfinished frame ahead of the line, half at a time.
/// Otherwise noise on a fast port would hold a slow line long after it ended.
const MAX_AHEAD_CHARACTERS: usize = 48;
/// A burst that must not pause starts a character and this long later than it could.
const BURST_MARGIN: Duration = Duration::from_millis(2);
/// No more than this is awaited from a port that is not twice as fast as the line.
const MAX_SLOWLY_AWAITED_OCTETS: usize = 16;
/// Where the line can make up for it, input is read this many octets at a time.
const MAX_LAZY_OCTETS: usize = 4;

#[derive(Clone, Copy)]
pub struct Stream {
    pub label: Label,
    pub position: u64,
    pub sent_len: usize,
    /// Only its header goes until it is whole, so that a difference can go in its place.
    pub is_awaited: bool,
    pub started_at: Instant,
    /// The time that all the line's output before its message takes to send.
    pub line_time_at_start: Duration,
}

pub struct Streamer {
    /// If not, each frame is sent only when it is whole.
    may_stream: bool,
    is_one_burst: bool,
    /// It is one burst, or a pause in it would be a gap in the frame at the far device.
    must_not_pause: bool,
    grammar: Grammar,
    /// All that a message has before its payload, which gives the frame its only lead.
    header_len: usize,
    /// How much of a frame shows where it goes.
    route_len: usize,
    plaintext: SerialFormat,
    line: SerialFormat,
    /// From keying a transmitter that is off to the start of its message.
    key_lead: Duration,
    max_dry_time: Duration,
    /// The suite encrypts this many octets at a time.
    sealing_unit_len: usize,
    stream: Option<Stream>,
    /// The position of a frame that is to be sent only when it is whole.
    given_up: Option<u64>,
    /// The position of the arriving frame, and since when its message could have started.
    ready: Option<(u64, Instant)>,
    /// When the arriving frame's message can start, if it has yet to.
    start_at: Option<Instant>,
}

impl Streamer {
    pub fn new(settings: &Settings) -> Self {
        let (suite, protocol) = (settings.session.suite, settings.protocol.properties());
        let is_one_burst = settings.sends_in_one_burst();
        Self {
            may_stream: !settings.has_network_port(),
            is_one_burst,
            must_not_pause: settings.watches_batching(Side::Plaintext),
            grammar: settings.grammar_from(settings.role),
            header_len: settings.endpoint_settings().header_len(),
            route_len: if settings.is_multi_drop_master() { protocol.destination_end } else { 1 },
            plaintext: settings.plaintext,
            line: settings.ciphertext,
            key_lead: settings.key_lead(Side::Ciphertext),
            max_dry_time: match is_one_burst {
                false => settings.session.max_delay / 2,
                // Starting again would cost a frame that is going out early. So the device's pause
                // shows, as on a cable, for as long as others still leave us the line.
                true if settings.pauses_break_frames() => settings.line_gap() * 7 / 8,
                true => settings.ciphertext.character_time() / 2,
            },
            sealing_unit_len: suite.block_len(),
            stream: None,
            given_up: None,
            ready: None,
            start_at: None,
        }
    }

    pub fn reconfigure(&mut self, settings: &Settings) {
        self.max_dry_time = Self::new(settings).max_dry_time;
    }

    pub fn current(&self) -> Option<Stream> {
        self.stream
    }

    pub fn must_not_pause(&self) -> bool {
        self.must_not_pause
    }

    fn margin(&self) -> Duration {
        (self.line.character_time() + BURST_MARGIN) * u32::from(self.is_one_burst)
    }

    /// Whether its message will end no later if the frame is awaited whole, and then shortened by
    /// `saving_len`. Even with no saving, the whole frame shows better what it is for.
    pub fn is_worth_awaiting(
        &self,
        candidate: &Candidate,
        saving_len: Option<usize>,
        lag: Option<Lag>,
    ) -> bool {
        let have_len = candidate.octets.len();
        let is_fast = self.plaintext.characters(2) <= self.line.character_time();
        let Prefix::Partial { len: Some(len) } = candidate.prefix else {
            let may_soon_tell = have_len < self.grammar.properties().length_end;
            return if saving_len.is_some() {
                may_soon_tell || is_fast
            } else {
                may_soon_tell && is_fast
            };
        };
        let (missing_len, lag) = (len.saturating_sub(have_len), self.lag(lag).unwrap_or_default());
        // If the frame has all changed, the wait is lost, and must fit the master's timeout.
        let saving_len = saving_len.filter(|_| is_fast || missing_len <= MAX_SLOWLY_AWAITED_OCTETS);
        let whole_len = self.header_len + 1 + self.grammar.packing.packed_len(len);
        let awaited = self.wait_for(missing_len, self.header_len, lag)
            + self.line.characters(whole_len.saturating_sub(saving_len.unwrap_or(0)));
        let streamed = self.wait(have_len, Some(len), lag).unwrap_or_default()
            + self.line.characters(whole_len);
        awaited <= streamed.max(self.plaintext.characters(missing_len))
    }

    /// As much of the port's lag as matters. `None` until that is known.
    fn lag(&self, lag: Option<Lag>) -> Option<Duration> {
        if self.must_not_pause { lag.map(|lag| lag.any_octet) } else { Some(Duration::ZERO) }
    }

    /// Whether the line may be claimed for this frame, which first keys it if it `is_off`.
    pub fn may_start(
        &mut self,
        (candidate, is_awaited): (&Candidate, bool),
        lag: Option<Lag>,
        is_off: bool,
        now: Instant,
    ) -> bool {
        let len = match candidate.prefix {
            Prefix::Partial { len } => len,
            _ => None,
        };
        let have_len = candidate.octets.len();
        let wait = self.lag(lag).and_then(|lag| match is_awaited {
            true => {
                len.map(|len| self.wait_for(len.saturating_sub(have_len), self.header_len, lag))
            }
            false => self.wait(have_len, len, lag),
        });
        let wait = wait.filter(|_| self.may_stream && self.given_up != Some(candidate.position));
        self.start_at =
            wait.map(|wait| candidate.last_read_at + wait - self.key_lead * u32::from(is_off));
        self.start_at.is_some_and(|at| at <= now)
    }

    /// From the read that brought a frame to `have_len`, to when the rest of it is sure to come in
    /// time for the line. A message that waited for it would go stale, and have gaps.
    fn wait(&self, have_len: usize, frame_len: Option<usize>, lag: Duration) -> Option<Duration> {
        let is_port_slower = self.plaintext.character_time() > self.line.character_time();
        if !is_port_slower && !self.must_not_pause {
            return Some(Duration::ZERO);
        }
        let wait_for = |len: usize, sent_before_len| {
            self.wait_for(len.saturating_sub(have_len), sent_before_len, lag)
        };
        let (unit_len, packing) = (self.sealing_unit_len, self.grammar.packing);
        let sealed_len = have_len - have_len % unit_len;
        let for_next = wait_for(sealed_len + unit_len, self.header_len + sealed_len);
        let Some(len) = frame_len else {
            return (!is_port_slower && !self.is_one_burst).then_some(for_next);
        };
        // A frame's end is needed for its last block, or if that is not sent for the tag.
        let sent_len = self.header_len + packing.packed_len(len);
        let unsent_len = if packing.packed_len(len) < len { 0 } else { unit_len };
        Some(for_next.max(wait_for(len, sent_len.saturating_sub(unsent_len))))
    }

    fn wait_for(&self, missing_len: usize, sent_before_len: usize, lag: Duration) -> Duration {
        (self.plaintext.characters(missing_len) + lag + self.margin())
            .saturating_sub(self.line.characters(sent_before_len))
    }

    /// From the first bit of a frame to the claim for its message, on a free line.
    pub fn start_lag(&self, frame_len: usize) -> Duration {
        if !self.may_stream {
            return self.plaintext.characters(frame_len);
        }
        let known_len = match self.wait(1, None, Duration::ZERO) {
            Some(_) => self.route_len,
            None => self.route_len.max(self.grammar.properties().length_end),
        };
        let wait = self.wait(known_len, Some(frame_len), Duration::ZERO).unwrap_or_default();
        let wait = wait.saturating_sub(self.key_lead);
        (self.plaintext.characters(known_len) + wait).min(self.plaintext.characters(frame_len))
    }

    /// `line_time` is what all the line's output takes to send.
    pub fn next_deadline(&self, line_time: Duration) -> Option<Instant> {
        self.gives_up_at(line_time).or(self.start_at)
    }

    /// Call at each turn at which this arriving frame is next for the line.
    pub fn mark_ready(&mut self, position: u64, now: Instant) {
        self.ready = self.ready.filter(|&(at, _)| at == position).or(Some((position, now)));
    }

    pub fn ready_since(&self) -> Option<Instant> {
        self.ready.map(|(_, since)| since)
    }

    pub fn start(&mut self, stream: Stream) {
        (self.stream, self.start_at) = (Some(stream), None);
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
        self.gives_up_at(line_time).is_some_and(|at| at <= now)
    }

    fn gives_up_at(&self, line_time: Duration) -> Option<Instant> {
        let stream = self.stream?;
        Some(stream.started_at + (line_time - stream.line_time_at_start) + self.max_dry_time)
    }

    /// If the frame is `given_up`, it does not start again until it is whole.
    pub fn abandon(&mut self, is_given_up: bool) {
        let stream = self.stream.take().filter(|_| is_given_up);
        self.given_up = stream.map(|stream| stream.position).or(self.given_up);
    }

    /// The part of the streaming frame that could go. `None` if that is not the frame arriving.
    pub fn unsent(&self, candidate: &Candidate) -> Option<Range<usize>> {
        let stream = self.stream.filter(|stream| stream.position == candidate.position)?;
        Some(
            stream.sent_len
                ..self.grammar.packing.settled_len(candidate) * usize::from(!stream.is_awaited),
        )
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
        if octets.len() < self.route_len {
            return None;
        }
        let to_unit = self.sealing_unit_len - octets.len() % self.sealing_unit_len;
        let missing = len.map_or(0, |len| len - octets.len());
        let unsent_len = self.grammar.packing.crcs_within(missing).min(MAX_LAZY_OCTETS);
        let nth = if self.is_one_burst { 1 } else { to_unit.max(unsent_len).min(missing) };
        Some((idle_at - self.line.characters(REFILL_LEAD_CHARACTERS) - self.margin(), nth))
    }
}
