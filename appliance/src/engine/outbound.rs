//! From the plaintext port to the line.

use std::time::Duration;

use sspp::{Address, BLOCK_LEN, CryptoError, Endpoint, Instant, Suite};

use super::event::{Event, Events, Side};
use super::queue::FrameQueue;
use super::settings::{Role, Settings};
use super::transmitter::Transmitter;
use crate::scada::modbus::BROADCAST_ADDRESS;
use crate::scada::{Candidate, Framed, Framer, Prefix, Protocol};
use crate::serial::SerialFormat;

/// The header gives a frame 12 characters' lead, and suite 2 needs 16 to fill a block.
const BLOCK_SHORTFALL_CHARACTERS: usize = 4;
/// Input is read at least this long before the line would run dry.
const REFILL_LEAD_CHARACTERS: usize = 2;

/// A frame whose message is on the line while the frame is still arriving.
struct Stream {
    position: u64,
    sent_len: usize,
    started_at: Instant,
}

pub(super) struct Outbound {
    pub line: Transmitter,
    peer: Address,
    plaintext: SerialFormat,
    max_wait: Duration,
    /// The suite encrypts this many octets at a time.
    sealing_unit_len: usize,
    carries_modbus_requests: bool,
    framer: Framer,
    queue: FrameQueue,
    stream: Option<Stream>,
}

impl Outbound {
    pub fn new(settings: &Settings) -> Self {
        Self {
            line: Transmitter::new(settings.ciphertext),
            peer: settings.peer,
            plaintext: settings.plaintext,
            max_wait: settings.session.max_delay,
            sealing_unit_len: if settings.session.suite == Suite::Pe { BLOCK_LEN } else { 1 },
            carries_modbus_requests: (settings.protocol, settings.role)
                == (Protocol::ModbusRtu, Role::Master),
            framer: Framer::new(settings.grammar_from(settings.role), settings.silences()),
            queue: FrameQueue::new(Side::Ciphertext, settings.protocol),
            stream: None,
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
        while let Some(framed) = self.framer.poll() {
            match framed {
                Framed::Junk { .. } => events.push(Event::Junk),
                Framed::Frame { position, octets } => {
                    self.take_frame(position, octets, endpoint, now, events)?;
                }
            }
        }
        self.feed_stream(endpoint)?;
        self.queue.drop_expired(now, events);
        endpoint.set_backlog(self.peer, !self.queue.is_empty());
        // A message is stamped as it is made, so none is made while the port still has another.
        if self.stream.is_none() && self.line.idle_at(now) <= now {
            self.start_message(endpoint, now)?;
        }
        Ok(())
    }

    fn take_frame(
        &mut self,
        position: u64,
        frame: Vec<u8>,
        endpoint: &mut Endpoint,
        now: Instant,
        events: &mut Events,
    ) -> Result<(), CryptoError> {
        let own_stream =
            self.stream.take_if(|s| s.position == position && s.sent_len <= frame.len());
        if let Some(stream) = own_stream {
            return self.finish(&frame, stream.sent_len, stream.started_at, endpoint, now);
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
        self.queue.push(frame, now, now + self.max_wait, events);
        Ok(())
    }

    fn feed_stream(&mut self, endpoint: &mut Endpoint) -> Result<(), CryptoError> {
        let Some(stream) = &mut self.stream else { return Ok(()) };
        let candidate = self.framer.candidate().filter(|c| c.position == stream.position);
        let Some(unsent) = candidate.and_then(|c| c.octets.get(stream.sent_len..)) else {
            self.abandon_stream(endpoint);
            return Ok(());
        };
        stream.sent_len += unsent.len();
        endpoint.push_data(unsent, &mut self.line.pending)
    }

    pub fn abandon_stream(&mut self, endpoint: &mut Endpoint) {
        self.stream = None;
        endpoint.abandon_data(&mut self.line.pending);
    }

    fn start_message(&mut self, endpoint: &mut Endpoint, now: Instant) -> Result<(), CryptoError> {
        if endpoint.send_control(now, &mut self.line.pending)? {
            return Ok(());
        }
        let arriving = self.framer.candidate().filter(|c| self.will_keep_up(c)).map(|c| c.position);
        if (self.queue.is_empty() && arriving.is_none())
            || !endpoint.begin_data(self.peer, now, &mut self.line.pending)?
        {
            return Ok(());
        }
        if let Some(frame) = self.queue.pop() {
            return self.finish(&frame, 0, now, endpoint, now);
        }
        self.stream = arriving.map(|position| Stream { position, sent_len: 0, started_at: now });
        self.feed_stream(endpoint)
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
        self.queue.note_sent(frame, started_at, self.line.idle_at(now));
        Ok(())
    }

    pub fn next_deadline(&self, endpoint: &Endpoint, now: Instant) -> Option<Instant> {
        let wants_line = self.stream.is_none()
            && (!self.queue.is_empty()
                || self.framer.candidate().is_some()
                || endpoint.has_control(now));
        let line_free = Some(self.line.idle_at(now)).filter(|&at| wants_line && at > now);
        [line_free, self.queue.front_deadline(), self.framer.next_deadline()]
            .into_iter()
            .flatten()
            .min()
    }

    /// How long the rest of the arriving frame can go unread: while the line has enough to send,
    /// or until the octet before the next that would give it more.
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
        let useless_octets = to_unit.min(len.map_or(0, |len| len - octets.len())).saturating_sub(1);
        refill_at.since(now).max(self.plaintext.characters(useless_octets))
    }
}
