//! A DNP3 master and outstation, which know every frame that they have sent.
//!
//! A poll is a request, its response and, where there is a group, then a broadcast.

use std::collections::VecDeque;
use std::time::Duration;

use sspp::Instant;
use sspp_appliance::engine::Role;
use sspp_appliance::scada::dnp3;

use super::breach::{Property, Verdict};

const MASTER: u16 = 1;
pub(super) const OUTSTATION: u16 = 10;
const EVERY_OUTSTATION: u16 = 0xFFFF;
const FRAME_LEN: usize = 18;
/// A little over a frame's time on the plaintext port.
const TURNAROUND: Duration = Duration::from_millis(25);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Request,
    Response,
    Broadcast,
    Unsolicited,
}

struct Frame {
    from: Role,
    purpose: Purpose,
    octets: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Devices {
    has_group: bool,
    /// A frame's serial number is its place here.
    frames: Vec<Frame>,
    to_send: VecDeque<(Instant, usize)>,
    last_heard: [Option<usize>; 2],
    /// The frame that the latest poll is waiting for.
    awaited: Option<usize>,
    has_poll_passed: bool,
}

impl Devices {
    pub fn new(has_group: bool) -> Self {
        Self { has_group, ..Self::default() }
    }

    /// The master polls; the outstation reports an event.
    pub fn speak(&mut self, from: Role, now: Instant) {
        match from {
            Role::Master => self.awaited = Some(self.queue(Purpose::Request, now)),
            Role::Field => _ = self.queue(Purpose::Unsolicited, now),
        }
    }

    fn queue(&mut self, purpose: Purpose, now: Instant) -> usize {
        let serial = self.frames.len();
        let (from, control, destination, source, function) = match purpose {
            Purpose::Request => (Role::Master, 0xC4, OUTSTATION, MASTER, 0x01),
            Purpose::Broadcast => (Role::Master, 0xC4, EVERY_OUTSTATION, MASTER, 0x08),
            Purpose::Response => (Role::Field, 0x44, MASTER, OUTSTATION, 0x81),
            Purpose::Unsolicited => (Role::Field, 0x44, MASTER, OUTSTATION, 0x82),
        };
        let [high, low] = (serial as u16).to_be_bytes();
        let octets =
            dnp3::frame(control, destination, source, &[0xC0, 0xC1, function, high, low, 6]);
        self.frames.push(Frame { from, purpose, octets });
        self.to_send.push_back((now + TURNAROUND, serial));
        serial
    }

    pub fn next_frame_at(&self) -> Option<Instant> {
        self.to_send.front().map(|&(at, _)| at)
    }

    pub fn take_frame(&mut self) -> (Role, Vec<u8>) {
        let (_, serial) = self.to_send.pop_front().expect("one is due");
        (self.frames[serial].from, self.frames[serial].octets.clone())
    }

    pub fn hear(&mut self, at: Role, output: &[u8], now: Instant) -> Verdict {
        for octets in output.chunks(FRAME_LEN) {
            let is_it = |frame: &Frame| frame.from != at && frame.octets == octets;
            let serial = self.frames.iter().position(is_it).ok_or_else(|| {
                Property::Agreement.breach("a device heard what the other never sent")
            })?;
            let is_new = self.last_heard[at as usize].replace(serial) < Some(serial);
            Property::Replay.require(is_new, "a frame came out twice, or behind a later one")?;
            let next = match self.frames[serial].purpose {
                Purpose::Request => Some(self.queue(Purpose::Response, now)),
                Purpose::Response if self.has_group => Some(self.queue(Purpose::Broadcast, now)),
                _ => None,
            };
            if self.awaited == Some(serial) {
                self.awaited = next;
                self.has_poll_passed |= next.is_none();
            }
        }
        Ok(())
    }

    /// Whether a poll has both begun and passed since [`forget_polls`](Self::forget_polls).
    pub fn has_poll_passed(&self) -> bool {
        self.has_poll_passed
    }

    pub fn forget_polls(&mut self) {
        (self.awaited, self.has_poll_passed) = (None, false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_that_is_repeated_reflected_or_altered_is_a_breach() {
        let mut devices = Devices::new(false);
        devices.speak(Role::Master, Instant::ORIGIN);
        let (_, request) = devices.take_frame();
        let mut hear =
            |at, octets: &[u8]| devices.hear(at, octets, Instant::ORIGIN).map_err(|b| b.property);
        assert_eq!(hear(Role::Field, &request), Ok(()));
        assert_eq!(hear(Role::Field, &request), Err(Property::Replay));
        assert_eq!(hear(Role::Master, &request), Err(Property::Agreement));
        assert_eq!(hear(Role::Field, &request[1..]), Err(Property::Agreement));
    }
}
