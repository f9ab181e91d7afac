//! How a device hears its port. It knows frames by their exact octets, so that nothing here
//! depends on the appliance's own framers.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::time::Duration;

use sspp::Instant;
use sspp_appliance::scada::ProtocolId;
use sspp_appliance::serial::SerialFormat;

use crate::Timed;
use crate::frames::is_iec101;

/// Above 19200 baud Modbus fixes its two silences at these.
const MIN_FORBIDDEN_GAP: Duration = Duration::from_micros(750);
const MIN_FRAME_GAP: Duration = Duration::from_micros(1750);
/// More than the longest frame.
const KEPT_OCTETS: usize = 2048;
/// A transmission older than this many others is no longer looked for.
const MAX_EXPECTED: usize = 24;

/// One or more frames that have been sent together.
#[derive(Clone, Copy)]
pub(crate) struct Transmission<T> {
    /// Of the poll that they belong to.
    pub serial: usize,
    pub label: T,
    /// Of the first start bit: at the sender, or once they have been heard at the receiver.
    pub began_at: Instant,
}

struct Expected<T> {
    sent: Transmission<T>,
    frames: Vec<Vec<u8>>,
    frames_heard: usize,
    first_heard_at: Instant,
}

pub(crate) struct Receiver<T> {
    /// A frame must have silence before it, and none within.
    minds_gaps: bool,
    character_time: Duration,
    /// The oldest first.
    expected: VecDeque<Expected<T>>,
    heard: Vec<Timed>,
    /// The frame in progress had a gap in it.
    is_broken: bool,
}

impl<T: Copy> Receiver<T> {
    pub fn new(protocol: ProtocolId, format: SerialFormat) -> Self {
        let (character_time, expected) = (format.character_time(), VecDeque::new());
        let minds_gaps = protocol == ProtocolId::ModbusRtu || is_iec101(protocol);
        Self { minds_gaps, character_time, expected, heard: Vec::new(), is_broken: false }
    }

    pub fn expect(&mut self, sent: Transmission<T>, frames: Vec<Vec<u8>>) {
        self.expected.drain(..self.expected.len().saturating_sub(MAX_EXPECTED));
        let first_heard_at = sent.began_at;
        self.expected.push_back(Expected { sent, frames, frames_heard: 0, first_heard_at });
    }

    /// Returns the transmission that this octet ends. Of equal ones it is taken for the latest
    /// poll's that it could be, and among those for the first that is yet to be heard.
    pub fn hear(&mut self, timed: Timed) -> Option<Transmission<T>> {
        self.keep(timed);
        let candidates = self.expected.iter().enumerate().filter_map(|(index, expected)| {
            let Expected { sent, frames, frames_heard, .. } = expected;
            let began_at = self.has_just_heard(&frames[frames_heard % frames.len()])?;
            let rank = (Reverse(sent.serial), frames_heard / frames.len());
            (began_at >= sent.began_at).then_some((rank, index, began_at))
        });
        let (_, index, began_at) = candidates.min()?;
        let Expected { sent, frames, frames_heard, first_heard_at } = &mut self.expected[index];
        if *frames_heard % frames.len() == 0 {
            *first_heard_at = began_at;
        }
        *frames_heard += 1;
        (*frames_heard % frames.len() == 0)
            .then_some(Transmission { began_at: *first_heard_at, ..*sent })
    }

    fn keep(&mut self, (at, octet): Timed) {
        let previous = self.heard.last().filter(|_| self.minds_gaps);
        if let Some(&(previous_at, _)) = previous {
            let gap = at.since(previous_at + self.character_time);
            if gap >= (self.character_time * 7 / 2).max(MIN_FRAME_GAP) {
                self.heard.clear();
                self.is_broken = false;
            } else if gap > (self.character_time * 3 / 2).max(MIN_FORBIDDEN_GAP) {
                self.is_broken = true;
            }
        }
        if self.heard.len() >= 2 * KEPT_OCTETS {
            self.heard.drain(..KEPT_OCTETS);
        }
        self.heard.push((at, octet));
    }

    /// When this frame's first start bit came, if the latest octet ended it.
    fn has_just_heard(&self, frame: &[u8]) -> Option<Instant> {
        let start = self.heard.len().checked_sub(frame.len())?;
        let stands_alone = !self.minds_gaps || (start == 0 && !self.is_broken);
        let heard = &self.heard[start..];
        (stands_alone && heard.iter().map(|(_, octet)| octet).eq(frame))
            .then(|| heard[0].0 - self.character_time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FRAME: [u8; 4] = [0x11, 0x07, 0x4C, 0x22];

    /// Each octet follows a silence of so many characters.
    fn accepts(protocol: ProtocolId, octets: &[(f64, u8)]) -> bool {
        let format = SerialFormat::new_8n1(1200);
        let (mut receiver, mut now) = (Receiver::new(protocol, format), Instant::ORIGIN);
        receiver.expect(Transmission { serial: 0, label: (), began_at: now }, vec![FRAME.into()]);
        octets.iter().any(|&(silence, octet)| {
            now = now + format.character_time().mul_f64(1.0 + silence);
            receiver.hear((now, octet)).is_some()
        })
    }

    fn with_gap(gap: f64) -> [(f64, u8); 4] {
        [(0.0, 0x11), (0.0, 0x07), (gap, 0x4C), (0.0, 0x22)]
    }

    #[test]
    fn modbus_drops_a_frame_with_a_gap_and_dnp3_does_not() {
        assert!(accepts(ProtocolId::ModbusRtu, &with_gap(1.4)));
        for gap in [1.6, 3.4, 3.6, 100.0] {
            assert!(!accepts(ProtocolId::ModbusRtu, &with_gap(gap)));
            assert!(accepts(ProtocolId::Dnp3, &with_gap(gap)));
        }
    }

    #[test]
    fn of_equal_frames_it_hears_the_latest_polls_that_had_been_sent() {
        let mut receiver = Receiver::new(ProtocolId::Dnp3, SerialFormat::new_8n1(1200));
        let at = |seconds| Instant::ORIGIN + Duration::from_secs(seconds);
        for (serial, label, sent_s) in [(1, 'a', 0), (2, 'b', 1), (2, 'c', 2), (3, 'd', 9)] {
            receiver.expect(Transmission { serial, label, began_at: at(sent_s) }, vec![vec![7]]);
        }
        let heard = [3, 4, 10].map(|seconds| receiver.hear((at(seconds), 7)).unwrap().label);
        assert_eq!(heard, ['b', 'c', 'd']);
    }

    #[test]
    fn modbus_needs_silence_before_a_frame() {
        let after = |gap| [(0.0, 0xEE), (gap, 0x11), (0.0, 0x07), (0.0, 0x4C), (0.0, 0x22)];
        assert!(!accepts(ProtocolId::ModbusRtu, &after(3.4)));
        assert!(accepts(ProtocolId::ModbusRtu, &after(3.6)));
    }
}
