//! How a device hears its port. It knows frames by their exact octets, so that nothing here
//! depends on the appliance's own framers.

use std::time::Duration;

use sspp::Instant;
use sspp_appliance::scada::Protocol;
use sspp_appliance::serial::SerialFormat;

use crate::Timed;

/// Above 19200 baud Modbus fixes its two silences at these.
const MIN_FORBIDDEN_GAP: Duration = Duration::from_micros(750);
const MIN_FRAME_GAP: Duration = Duration::from_micros(1750);
/// More than the longest frame.
const KEPT_OCTETS: usize = 2048;

pub(crate) struct Receiver {
    protocol: Protocol,
    character_time: Duration,
    heard: Vec<Timed>,
    /// The Modbus frame in progress had a gap in it.
    is_broken: bool,
}

impl Receiver {
    pub fn new(protocol: Protocol, format: SerialFormat) -> Self {
        let character_time = format.character_time();
        Self { protocol, character_time, heard: Vec::new(), is_broken: false }
    }

    pub fn hear(&mut self, (at, octet): Timed) {
        let previous = self.heard.last().filter(|_| self.protocol == Protocol::ModbusRtu);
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
    pub fn has_just_heard(&self, frame: &[u8]) -> Option<Instant> {
        let start = self.heard.len().checked_sub(frame.len())?;
        let stands_alone = self.protocol != Protocol::ModbusRtu || (start == 0 && !self.is_broken);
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
    fn accepts(protocol: Protocol, octets: &[(f64, u8)]) -> bool {
        let format = SerialFormat::new_8n1(1200);
        let (mut receiver, mut now) = (Receiver::new(protocol, format), Instant::ORIGIN);
        for &(silence, octet) in octets {
            now = now + format.character_time().mul_f64(1.0 + silence);
            receiver.hear((now, octet));
        }
        receiver.has_just_heard(&FRAME).is_some()
    }

    fn with_gap(gap: f64) -> [(f64, u8); 4] {
        [(0.0, 0x11), (0.0, 0x07), (gap, 0x4C), (0.0, 0x22)]
    }

    #[test]
    fn modbus_drops_a_frame_with_a_gap_and_dnp3_does_not() {
        assert!(accepts(Protocol::ModbusRtu, &with_gap(1.4)));
        for gap in [1.6, 3.4, 3.6, 100.0] {
            assert!(!accepts(Protocol::ModbusRtu, &with_gap(gap)));
            assert!(accepts(Protocol::Dnp3, &with_gap(gap)));
        }
    }

    #[test]
    fn modbus_needs_silence_before_a_frame() {
        let after = |gap| [(0.0, 0xEE), (gap, 0x11), (0.0, 0x07), (0.0, 0x4C), (0.0, 0x22)];
        assert!(!accepts(Protocol::ModbusRtu, &after(3.4)));
        assert!(accepts(Protocol::ModbusRtu, &after(3.6)));
    }
}
