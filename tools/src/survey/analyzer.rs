//! All that is heard at one speed and framing, on one port or two. It does no I/O.

use std::collections::VecDeque;
use std::time::Duration;

use sspp_appliance::port::Character;
use sspp_appliance::scada::{GLITCHES, ProtocolId};
use sspp_appliance::serial::SerialFormat;

use super::census::{Census, TimedFrame};
use super::scanner::{Arrival, Content, Piece, Scanner};

const PAUSE_CHARACTERS: usize = 4;
/// Longer than a USB adapter's batches.
const MIN_PAUSE: Duration = Duration::from_millis(20);
/// Modbus ASCII allows a second between characters, and a FIFO adds to that at low speeds.
const GIVE_UP_AFTER: Duration = Duration::from_secs(2);
const MAX_WAITING_FRAMES: usize = 4096;
/// With a wrong parity it is about half.
pub const MAX_FLAWED_PERCENT: u64 = 1;
/// So many could not all be flawless, or all have one parity, by chance.
const MIN_SOUND_OCTETS: u64 = 24;

#[derive(Default, Clone, Copy)]
pub struct Tally {
    pub octets: u64,
    /// All but 00 and FF, which an idle bus makes by itself.
    pub telling_octets: u64,
    /// Of those, the ones with a wrong parity or stop bit.
    pub flawed_octets: u64,
    /// Of the same, those with an even number of ones.
    pub even_octets: u64,
    /// Those with a pulse of one bit, which a port that is too fast never sees.
    pub fine_octets: u64,
    pub frames: u64,
    pub messages: u64,
    pub clean_messages: u64,
    pub message_octets: u64,
}

impl Tally {
    pub fn pieces(&self) -> u64 {
        self.frames + self.messages
    }

    pub fn flawed_percent(&self) -> u64 {
        100 * self.flawed_octets / self.telling_octets.max(1)
    }

    /// The speed and parity seem right, even if there are no frames.
    pub fn is_sound(&self) -> bool {
        self.telling_octets >= MIN_SOUND_OCTETS
            && 4 * self.fine_octets >= self.telling_octets
            && self.flawed_percent() <= MAX_FLAWED_PERCENT
    }
}

fn has_one_bit_pulse(octet: u8) -> bool {
    let edges = (octet ^ (octet >> 1)) & 0x7F;
    edges & (edges >> 1) != 0
}

#[derive(Default)]
struct Stream {
    scanner: Scanner,
    last_octet_at: Option<Duration>,
}

pub struct Analyzer {
    /// `None` for a capture whose speed was not given.
    pub format: Option<SerialFormat>,
    pub span: Duration,
    pub tally: Tally,
    pub censuses: Vec<Census>,
    began_at: Duration,
    streams: Vec<Stream>,
    /// In order of time, until no port can come up with an earlier one.
    waiting: VecDeque<TimedFrame>,
}

impl Analyzer {
    pub fn new(format: Option<SerialFormat>, port_count: usize, now: Duration) -> Self {
        Self {
            format,
            span: Duration::ZERO,
            tally: Tally::default(),
            censuses: ProtocolId::framed().map(|it| Census::new(it, port_count)).collect(),
            began_at: now,
            streams: (0..port_count).map(|_| Stream::default()).collect(),
            waiting: VecDeque::new(),
        }
    }

    pub fn characters(&self, count: usize) -> Duration {
        self.format.map_or(Duration::ZERO, |format| format.characters(count))
    }

    /// The least that tells one burst from the next.
    pub fn pause(&self) -> Duration {
        self.characters(PAUSE_CHARACTERS).max(MIN_PAUSE)
    }

    /// `now` is when they were read. A capture's are all read at time zero.
    pub fn hear(&mut self, port: usize, characters: &[Character], now: Duration) {
        let character_time = self.characters(1);
        let pause = self.pause();
        let stream = &mut self.streams[port];
        for (character, later) in characters.iter().zip((0..characters.len() as u32).rev()) {
            // They came in a batch, but crossed the line one by one.
            let at = now.saturating_sub(character_time * later);
            let at = at.max(stream.last_octet_at.unwrap_or_default());
            let follows_pause = stream.last_octet_at.is_none_or(|last| at - last > pause);
            stream.last_octet_at = Some(at);
            stream.scanner.push(character.octet, Arrival { at, follows_pause });
            let is_telling = !GLITCHES.contains(&character.octet);
            self.tally.octets += 1;
            self.tally.telling_octets += u64::from(is_telling);
            self.tally.even_octets +=
                u64::from(is_telling && character.octet.count_ones() % 2 == 0);
            self.tally.fine_octets += u64::from(has_one_bit_pulse(character.octet));
            self.tally.flawed_octets += u64::from(is_telling && character.is_flawed);
        }
        self.scan(port, false);
    }

    /// Call it with the ports drained.
    pub fn pass_time(&mut self, now: Duration) {
        self.span = now.saturating_sub(self.began_at);
        for port in 0..self.streams.len() {
            if self.streams[port].last_octet_at.is_some_and(|last| now > last + GIVE_UP_AFTER) {
                self.scan(port, true);
            }
        }
    }

    /// Decides on all that has come, as if no more would.
    pub fn flush(&mut self) {
        (0..self.streams.len()).for_each(|port| self.scan(port, true));
    }

    pub fn noise_len(&self) -> u64 {
        self.streams.iter().map(|stream| stream.scanner.noise_len).sum()
    }

    /// What bit 7 of the Modbus ASCII frames shows the devices to use.
    pub fn seven_bit_framing(&self) -> Option<&'static str> {
        let fits = |it: &&str| self.streams.iter().all(|stream| stream.scanner.allows_framing(it));
        ["7E1", "7O1", "7N2"].into_iter().find(fits)
    }

    fn scan(&mut self, port: usize, is_final: bool) {
        let has_heard_iec101 = self.streams.iter().any(|stream| stream.scanner.has_heard_iec101);
        self.streams[port].scanner.has_heard_iec101 = has_heard_iec101;
        for piece in self.streams[port].scanner.scan(is_final) {
            self.count(port, piece);
        }
        let undecided = self.streams.iter().filter_map(|stream| stream.scanner.undecided_since());
        let settled_until = undecided.min().unwrap_or(Duration::MAX);
        let settled = self.waiting.partition_point(|it| it.ended_at <= settled_until);
        let overflow = self.waiting.len().saturating_sub(MAX_WAITING_FRAMES);
        for timed in self.waiting.drain(..settled.max(overflow)) {
            let mut censuses = self.censuses.iter_mut();
            if let Some(census) = censuses.find(|it| it.protocol == timed.frame.protocol) {
                census.add(&timed);
            }
        }
    }

    fn count(&mut self, port: usize, piece: Piece) {
        let Piece { content, len, first_octet_at, ended_at, is_clean } = piece;
        let Content::Frame(readings) = content else {
            self.tally.messages += 1;
            self.tally.clean_messages += u64::from(is_clean);
            self.tally.message_octets += len as u64;
            return;
        };
        self.tally.frames += 1;
        let began_at = first_octet_at.saturating_sub(self.characters(1));
        let place = self.waiting.partition_point(|other| other.ended_at <= ended_at);
        for frame in readings {
            self.waiting.insert(place, TimedFrame { frame, port, began_at, ended_at, is_clean });
        }
    }
}
