//! The SCADA master and its outstations: what they send, and when.

use std::mem::take;
use std::time::Duration;

use fastrand::Rng;
use sspp::Instant;

use super::forgery::impersonating;
use super::frames::{Frame, MAX_BURST_LEN};
use super::line::Line;
use crate::frames::is_iec101;
use crate::random::one_in;
use crate::schedule::Schedule;
use crate::{MASTER, address_of};

/// More than Modbus needs between frames.
const GAP_CHARACTERS: usize = 5;
const BURST_FRAMES: usize = 300;
const MAX_STREAM_MESSAGES: usize = 4;
const GAP_EXTRA: Duration = Duration::from_millis(3);
/// Beyond its pause, a unit may wait for the next batch of a FIFO before it ends a stream's message.
const BATCH_CHARACTERS: usize = 40;
/// In `compact-delta` most polls of a site are one of so many.
const USUAL_REQUESTS: u64 = 4;
const ESC: u8 = 0xFA;

pub struct Transmission {
    pub from: usize,
    /// `None` for a broadcast.
    pub to: Option<usize>,
    pub frame: Frame,
}

/// What the master waits for.
struct Poll {
    site: usize,
    request: Frame,
    /// Once the site's device has made it.
    answer: Option<Frame>,
}

#[derive(Clone)]
pub struct Device {
    /// Its next frame has room for a planted one.
    pub must_be_long: bool,
    /// Its next response that has room hides another site's.
    pub impersonates: bool,
    pub heard_broadcast_at: Instant,
    /// That the master sent it.
    last_request: Option<Frame>,
    /// When its last frame ends.
    busy_until: Instant,
}

pub struct Devices<'a> {
    pub by_station: Vec<Device>,
    /// The station whose master is polling.
    pub master: usize,
    /// The master moves on at any frame from the site, which makes for more collisions.
    pub takes_any_answer: bool,
    pub impersonations: u64,
    line: &'a Line,
    rng: Rng,
    awaited: Option<Poll>,
    due: Schedule<Transmission>,
}

/// No two masters send the same frame, so that the checkers can tell whose has come out.
fn from_master(line: &Line, from: usize, mut make: impl FnMut() -> Frame) -> Frame {
    loop {
        let frame = make();
        let is_even = frame.core.iter().map(|octet| octet.count_ones()).sum::<u32>() % 2 == 0;
        if line.spec.standby().is_none() || is_even == (from == MASTER) {
            return frame;
        }
    }
}

fn request(line: &Line, from: usize, to: Option<usize>, is_long: bool, rng: &mut Rng) -> Frame {
    from_master(line, from, || Frame::request(line.protocol, to.map(address_of), is_long, rng))
}

impl<'a> Devices<'a> {
    pub fn new(line: &'a Line, rng: Rng) -> Self {
        let idle = Device {
            must_be_long: false,
            impersonates: false,
            heard_broadcast_at: Instant::ORIGIN,
            last_request: None,
            busy_until: Instant::ORIGIN,
        };
        Self {
            by_station: vec![idle; line.stations().len()],
            master: MASTER,
            takes_any_answer: false,
            impersonations: 0,
            line,
            rng,
            awaited: None,
            due: Schedule::new(),
        }
    }

    pub fn gap(&self) -> Duration {
        self.line.slow_characters(GAP_CHARACTERS) + GAP_EXTRA
    }

    /// Each burst of a stream is to be a message of its own.
    pub fn free_at(&self, station: usize) -> Instant {
        let settings = self.line.settings();
        let pause = settings.frame_pause + settings.plaintext.characters(BATCH_CHARACTERS);
        self.by_station[station].busy_until + self.gap() + pause * self.line.is_stream().into()
    }

    pub fn send(&mut self, transmission: Transmission, at: Instant) {
        self.due.add(at, transmission);
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.due.next_due()
    }

    /// A frame that begins now, and when its last octet will have left.
    pub fn take_due(&mut self, now: Instant) -> Option<(Transmission, Instant)> {
        loop {
            let due = self.due.take_due(now)?;
            if now < self.free_at(due.from) {
                let free_at = self.free_at(due.from);
                self.send(due, free_at);
                continue;
            }
            let settings = self.line.settings();
            let port =
                if self.line.is_clear(due.from) { settings.ciphertext } else { settings.plaintext };
            let ends_at = now + port.character_time() * due.frame.octets.len() as u32;
            self.by_station[due.from].busy_until = ends_at;
            return Some((due, ends_at));
        }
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

    fn varies_one_in(&mut self, count: u32) -> bool {
        self.line.has_varied_traffic && one_in(&mut self.rng, count)
    }

    fn is_as_usual(&mut self, site: usize) -> bool {
        let line = self.line;
        line.suite.has_differences()
            && line.has_varied_traffic
            && !line.is_stream()
            && !line.is_clear(site)
            && !one_in(&mut self.rng, 10)
    }

    /// Often with the last request again, as in the field: equal plaintext twice is two frames.
    pub fn poll(&mut self, site: usize, at: Instant) {
        let is_long =
            take(&mut self.by_station[self.master].must_be_long) || self.varies_one_in(20);
        let is_repeat = !is_long && self.varies_one_in(5);
        let repeat = self.by_station[site].last_request.take().filter(|_| is_repeat);
        let (line, from) = (self.line, self.master);
        let make = |rng: &mut Rng| request(line, from, Some(site), is_long, rng);
        let usual = (!is_long && self.is_as_usual(site)).then(|| {
            make(&mut Rng::with_seed(site as u64 * USUAL_REQUESTS + self.rng.u64(..USUAL_REQUESTS)))
        });
        let frame = repeat.or(usual).unwrap_or_else(|| self.draw(self.line.is_clear(site), make));
        self.by_station[site].last_request = Some(frame.clone());
        self.awaited = Some(Poll { site, request: frame.clone(), answer: None });
        self.send(Transmission { from, to: Some(site), frame }, at);
    }

    /// The other master polls from now on.
    pub fn hand_over(&mut self) {
        self.master = self.line.other_master(self.master).unwrap_or(self.master);
        self.awaited = None;
        self.by_station.iter_mut().for_each(|device| device.last_request = None);
    }

    pub fn is_waiting(&self) -> bool {
        self.awaited.is_some()
    }

    pub fn give_up(&mut self) {
        self.awaited = None;
    }

    /// Returns the frame's length.
    pub fn broadcast(&mut self, at: Instant) -> usize {
        let (line, from) = (self.line, self.master);
        let frame = self.draw(line.is_mixed(), |rng| request(line, from, None, false, rng));
        let len = frame.octets.len();
        self.send(Transmission { from, to: None, frame }, at);
        len
    }

    /// A frame that nobody asked for.
    pub fn unsolicited(&mut self, from: usize) -> Transmission {
        let (protocol, rng) = (self.line.protocol, &mut self.rng);
        let frame = match from {
            _ if self.line.is_master(from) => request(self.line, from, Some(1), false, rng),
            _ if is_iec101(protocol) && self.line.is_shared() => Frame::single_character(protocol),
            _ => Frame::unsolicited(protocol, address_of(from), rng),
        };
        Transmission { from, to: Some(self.line.is_master(from).into()), frame }
    }

    /// Many of those at once, or a stream that takes several messages.
    pub fn burst(&mut self, from: usize) -> Vec<Transmission> {
        if !self.line.is_stream() {
            return (0..BURST_FRAMES).map(|_| self.unsolicited(from)).collect();
        }
        let (to, count) =
            (Some(self.line.is_master(from).into()), self.rng.usize(1..=MAX_STREAM_MESSAGES));
        let message =
            |_| Transmission { from, to, frame: Frame::burst(MAX_BURST_LEN, &mut self.rng) };
        (0..count).map(message).collect()
    }

    /// The device at `station` has heard the whole of a genuine frame.
    pub fn hear(&mut self, station: usize, from: usize, frame: &Frame, now: Instant) {
        let is_master = self.line.is_master(station);
        if station == self.master {
            let is_answer =
                |poll: &Poll| self.takes_any_answer || poll.answer.as_ref() == Some(frame);
            self.awaited.take_if(|poll| poll.site == from && is_answer(poll));
        }
        if !is_master && self.line.protocol.is_broadcast(&frame.octets) {
            self.by_station[station].heard_broadcast_at = now;
        } else if frame.is_request(is_master) {
            let response = match is_master {
                true => from_master(self.line, station, || {
                    frame.response(address_of(from), false, &mut self.rng)
                }),
                false => self.response(station, frame),
            };
            let is_it = |poll: &&mut Poll| poll.site == station && poll.request == *frame;
            if let Some(poll) = self.awaited.as_mut().filter(is_it) {
                poll.answer = Some(response.clone());
            }
            self.send(
                Transmission { from: station, to: Some(from), frame: response },
                now + self.gap(),
            );
        }
    }

    fn response(&mut self, site: usize, request: &Frame) -> Frame {
        let Device { must_be_long, impersonates, .. } = &mut self.by_station[site];
        let victim = self.line.sites().find(|&other| *impersonates && other != site);
        let is_long = take(must_be_long) || victim.is_some() || self.varies_one_in(20);
        let honest = match !is_long && self.is_as_usual(site) {
            true => request.usual_response(address_of(site), &mut self.rng),
            false => request.response(address_of(site), is_long, &mut self.rng),
        };
        let forged =
            victim.and_then(|other| impersonating(&honest, address_of(other), &mut self.rng));
        self.by_station[site].impersonates &= forged.is_none();
        self.impersonations += u64::from(forged.is_some());
        forged.unwrap_or(honest)
    }
}
