//! The SCADA master and its outstations: what they send, and when their ports are free.

use std::time::Duration;

use fastrand::Rng;
use sspp::Instant;

use super::frames::Frame;
use super::line::{Line, MASTER, address_of, one_in};

/// More than Modbus needs between frames.
const GAP_CHARACTERS: usize = 5;
const GAP_EXTRA: Duration = Duration::from_millis(3);
const ESC: u8 = 0xFA;

pub(super) struct Devices<'a> {
    line: &'a Line,
    rng: Rng,
    last_requests: Vec<Option<Frame>>,
    /// By station: when its last frame ends.
    busy_until: Vec<Instant>,
}

impl<'a> Devices<'a> {
    pub fn new(line: &'a Line, rng: Rng) -> Self {
        let count = line.stations().len();
        Self {
            line,
            rng,
            last_requests: vec![None; count],
            busy_until: vec![Instant::ORIGIN; count],
        }
    }

    pub fn gap(&self) -> Duration {
        self.line.slow_characters(GAP_CHARACTERS) + GAP_EXTRA
    }

    pub fn free_at(&self, station: usize) -> Instant {
        self.busy_until[station] + self.gap()
    }

    /// Returns when the frame's last octet will have left.
    pub fn note_sending(&mut self, station: usize, frame: &Frame, now: Instant) -> Instant {
        let settings = self.line.settings();
        let port =
            if self.line.is_clear(station) { settings.ciphertext } else { settings.plaintext };
        self.busy_until[station] = now + port.character_time() * frame.octets.len() as u32;
        self.busy_until[station]
    }

    /// The wiretap could take a marker in a clear frame for a message's.
    fn draw(&mut self, is_clear: bool, make: impl Fn(&mut Rng) -> Frame) -> Frame {
        loop {
            let frame = make(&mut self.rng);
            if !is_clear || !frame.octets.contains(&ESC) {
                return frame;
            }
        }
    }

    /// Often the same as the last, as real polls are: equal plaintext twice is two frames.
    pub fn request(&mut self, to: usize, must_be_long: bool) -> Frame {
        let is_repeat = !must_be_long && one_in(&mut self.rng, 5);
        let repeat = self.last_requests[to].take().filter(|_| is_repeat);
        let (protocol, is_long) = (self.line.protocol, must_be_long || one_in(&mut self.rng, 20));
        let make = |rng: &mut Rng| Frame::request(protocol, Some(address_of(to)), is_long, rng);
        let frame = repeat.unwrap_or_else(|| self.draw(self.line.is_clear(to), make));
        self.last_requests[to].insert(frame).clone()
    }

    pub fn broadcast(&mut self) -> Frame {
        let protocol = self.line.protocol;
        self.draw(self.line.is_mixed(), |rng| Frame::request(protocol, None, false, rng))
    }

    pub fn response(&mut self, from: usize, request: &Frame, must_be_long: bool) -> Frame {
        request.response(address_of(from), must_be_long || one_in(&mut self.rng, 20), &mut self.rng)
    }

    /// A DNP3 frame that nobody asked for, and who it is for.
    pub fn unasked(&mut self, from: usize) -> (usize, Frame) {
        if from == MASTER {
            (1, Frame::request(self.line.protocol, Some(address_of(1)), false, &mut self.rng))
        } else {
            (MASTER, Frame::unsolicited(address_of(from), &mut self.rng))
        }
    }
}
