//! From the plaintext port to the line.

use std::time::Duration;

use sspp::{Address, BLOCK_LEN, CryptoError, Endpoint, Instant, Suite};

use super::event::{Event, Events, Side};
use super::line_settings::Role;
use super::queue::FrameQueue;
use super::rest::Pace;
use super::settings::Settings;
use super::transmitter::Transmitter;
use crate::scada::modbus::BROADCAST_ADDRESS;
use crate::scada::{Candidate, Frame, Framed, Framer, Prefix, Protocol};
use crate::serial::SerialFormat;

/// The header gives a frame 12 characters' lead, and suite 2 needs 16 to fill a block.
const BLOCK_SHORTFALL_CHARACTERS: usize = 4;
/// Input is read at least this long before the line would run dry.
const REFILL_LEAD_CHARACTERS: usize = 2;
/// The port is given at most this much of an unfinished frame ahead of the line, half at a time.
/// Otherwise noise on a fast port would hold a slow line long after it ended.
const MAX_AHEAD_CHARACTERS: usize = 48;

/// A frame whose message is on the line while the frame is still arriving.
#[derive(Clone, Copy)]
struct Stream {
    position: u64,
    sent_len: usize,
    started_at: Instant,
    line_time_at_start: Duration,
}

pub(super) struct Outbound {
    pub line: Transmitter,
    peer: Address,
    plaintext: SerialFormat,
    pace: Pace,
    max_wait: Duration,
    handshake_time: Duration,
    /// The suite encrypts this many octets at a time.
    sealing_unit_len: usize,
    carries_modbus_requests: bool,
    framer: Framer,
    queue: FrameQueue,
    stream: Option<Stream>,
    /// The position of a frame that arrives too slowly to stream.
    too_slow: Option<u64>,
    /// When the last control message that was sent beside a working session leaves the line.
    rekey_until: Instant,
}

impl Outbound {
    pub fn new(settings: &Settings, peer: Address) -> Self {
        Self {
            line: Transmitter::new(settings.ciphertext),
            peer,
            plaintext: settings.plaintext,
            pace: Pace::new(settings.plaintext, settings.session.suite),
            max_wait: settings.session.max_delay,
            handshake_time: settings.session.handshake_time(),
            sealing_unit_len: if settings.session.suite == Suite::Pe { BLOCK_LEN } else { 1 },
            carries_modbus_requests: (settings.protocol, settings.role)
                == (Protocol::ModbusRtu, Role::Master),
            framer: Framer::new(
                settings.grammar_from(settings.role),
                settings.silences(Side::Plaintext),
            ),
            queue: FrameQueue::new(Side::Ciphertext, settings.protocol),
            stream: None,
            too_slow: None,
            rekey_until: Instant::ORIGIN,
        }
    }

    pub fn receive(&mut self, octets: &[u8], now: Instant) {
        self.framer.push(octets, now);
    }

    pub fn advance(
        &mut self,
        endpoint: &mut Endpoint,
        now: Instant,
        events: &mut Events,
    ) -> Result<(), CryptoError> {
        self.framer.handle_timeout(now);
        if let Some(stream) = self.stream.filter(|stream| self.has_run_dry(stream, now)) {
            self.too_slow = Some(stream.position);
            self.abandon_stream(endpoint);
        }
        while let Some(framed) = self.framer.poll() {
            match framed {
                Framed::Junk { .. } => events.push(Event::Junk),
                Framed::Frame(frame) => self.take_frame(frame, endpoint, now, events)?,
            }
        }
        self.feed_stream(endpoint, now)?;
        self.queue.drop_expired(now, events);
        endpoint.set_backlog(self.peer, !self.queue.is_empty());
        // A message is stamped as it is made, so none is made while the port still has another.
        if self.stream.is_none() && self.line.free_at(now) <= now {
            self.start_message(endpoint, now)?;
        }
        Ok(())
    }

    /// Gaps in a frame count as delay at the far end. Before they come near its limit, it is better
    /// to wait for the whole frame and start again.
    fn has_run_dry(&self, stream: &Stream, now: Instant) -> bool {
        let sent_time = self.line.total_time() - stream.line_time_at_start;
        now.since(stream.started_at + sent_time) > self.max_wait / 2
    }

    fn take_frame(
        &mut self,
        Frame { position, octets, ended_at, .. }: Frame,
        endpoint: &mut Endpoint,
        now: Instant,
        events: &mut Events,
    ) -> Result<(), CryptoError> {
        let deadline = ended_at + self.max_wait;
        let is_own = |s: &mut Stream| s.position == position && s.sent_len <= octets.len();
        if let Some(stream) = self.stream.take_if(is_own).filter(|_| now < deadline) {
            return self.finish(&octets, stream.sent_len, stream.started_at, endpoint, now);
        }
        self.abandon_stream(endpoint);
        // A Modbus reply does not say which request it answers. If an older request went out
        // after the handshake, the master would take that reply for this one's.
        if self.carries_modbus_requests
            && !endpoint.can_send(self.peer, now)
            && self.queue.keep_only(|request| request.first() == Some(&BROADCAST_ADDRESS))
        {
            events.push(Event::Superseded);
        }
        self.queue.push(octets, now, deadline, events);
        self.queue.excuse_rekey(1, self.rekey_until.since(now), self.handshake_time);
        Ok(())
    }

    /// The octets of the streaming frame that have come and not gone. `None` if it has gone bad.
    fn unsent<'a>(framer: &'a Framer, stream: &Stream) -> Option<&'a [u8]> {
        let candidate = framer.candidate().filter(|c| c.position == stream.position)?;
        candidate.octets.get(stream.sent_len..)
    }

    fn feed_at(&self, now: Instant) -> Instant {
        self.line.idle_at(now) - self.line.format.characters(MAX_AHEAD_CHARACTERS / 2)
    }

    fn feed_stream(&mut self, endpoint: &mut Endpoint, now: Instant) -> Result<(), CryptoError> {
        while let Some(stream) = self.stream {
            let Some(unsent) = Self::unsent(&self.framer, &stream) else {
                self.abandon_stream(endpoint);
                break;
            };
            let portion = unsent.chunks(MAX_AHEAD_CHARACTERS / 2).next();
            let Some(portion) = portion.filter(|_| self.feed_at(now) <= now) else { break };
            endpoint.push_data(portion, &mut self.line.pending)?;
            self.stream = Some(Stream { sent_len: stream.sent_len + portion.len(), ..stream });
        }
        Ok(())
    }

    pub fn abandon_stream(&mut self, endpoint: &mut Endpoint) {
        self.stream = None;
        endpoint.abandon_data(&mut self.line.pending);
    }

    fn start_message(&mut self, endpoint: &mut Endpoint, now: Instant) -> Result<(), CryptoError> {
        if endpoint.send_control(now, &mut self.line.pending)? {
            if endpoint.can_send(self.peer, now) {
                self.rekey_until = self.line.free_at(now);
                let wait = self.rekey_until.since(now);
                self.queue.excuse_rekey(usize::MAX, wait, self.handshake_time);
            }
            return Ok(());
        }
        let arriving = self.framer.candidate().filter(|c| self.will_keep_up(c)).map(|c| c.position);
        let arriving = arriving.filter(|&position| self.too_slow != Some(position));
        let line_time_at_start = self.line.total_time();
        if (self.queue.is_empty() && arriving.is_none())
            || !endpoint.begin_data(self.peer, now, &mut self.line.pending)?
        {
            return Ok(());
        }
        if let Some(frame) = self.queue.pop() {
            return self.finish(&frame, 0, now, endpoint, now);
        }
        self.stream = arriving.map(|position| Stream {
            position,
            sent_len: 0,
            started_at: now,
            line_time_at_start,
        });
        self.feed_stream(endpoint, now)
    }

    /// A message that waits for a slower plaintext port would go stale, and leave gaps for the
    /// far end. So it starts only when the rest of the frame can arrive in time.
    fn will_keep_up(&self, candidate: &Candidate) -> bool {
        let line = self.line.format;
        self.plaintext.character_time() <= line.character_time()
            || matches!(candidate.prefix, Prefix::Partial { len: Some(len) }
                if self.plaintext.characters(len - candidate.octets.len())
                    <= line.characters(len.saturating_sub(BLOCK_SHORTFALL_CHARACTERS)))
    }

    fn finish(
        &mut self,
        frame: &[u8],
        sent_len: usize,
        started_at: Instant,
        endpoint: &mut Endpoint,
        now: Instant,
    ) -> Result<(), CryptoError> {
        endpoint.push_data(frame.get(sent_len..).unwrap_or_default(), &mut self.line.pending)?;
        endpoint.finish_data(&mut self.line.pending)?;
        self.queue.note_sent(frame, started_at, self.line.free_at(now));
        Ok(())
    }

    pub fn next_deadline(&self, endpoint: &Endpoint, now: Instant) -> Option<Instant> {
        let wants_line = self.stream.is_none()
            && (!self.queue.is_empty()
                || self.framer.candidate().is_some()
                || endpoint.has_control(now));
        let line_free = Some(self.line.free_at(now)).filter(|&at| wants_line && at > now);
        let unsent = self.stream.and_then(|stream| Self::unsent(&self.framer, &stream));
        let feed = unsent.filter(|unsent| !unsent.is_empty()).map(|_| self.feed_at(now));
        [line_free, feed, self.queue.front_deadline(), self.framer.next_deadline()]
            .into_iter()
            .flatten()
            .min()
    }

    /// How long the rest of the arriving frame can go unread: while the line has enough to send,
    /// or until the next octet that would give it more.
    pub fn input_slack(&self, now: Instant) -> Duration {
        // A frame with no length rule ends by silence, which is timed from our last read.
        let Some(Candidate { octets, prefix: Prefix::Partial { len }, .. }) =
            self.framer.candidate()
        else {
            return Duration::ZERO;
        };
        let refill_at =
            self.line.idle_at(now) - self.line.format.characters(REFILL_LEAD_CHARACTERS);
        let to_unit = self.sealing_unit_len - octets.len() % self.sealing_unit_len;
        let next_useful = to_unit.min(len.map_or(0, |len| len - octets.len()));
        refill_at.since(now).max(self.pace.rest_before(next_useful))
    }
}
