//! The rules for the frames that travel one way on one line.

use std::time::Duration;

use sspp::Purpose;

use super::frame::{Dialect, Direction, Octets, Prefix};
use super::packing::{Packing, Unpacked};
use super::protocol::Protocol;

/// Of the octet that begins a stream's payload.
const PAUSE_UNIT: Duration = Duration::from_millis(4);

#[derive(Clone, Copy)]
pub struct Grammar {
    protocol: &'static dyn Protocol,
    pub dialect: Dialect,
    pub packing: &'static dyn Packing,
}

impl Grammar {
    pub(super) fn new(protocol: &'static dyn Protocol, dialect: Dialect) -> Self {
        Self { protocol, dialect, packing: &Unpacked }
    }

    pub fn packed(self, is_packed: bool) -> Self {
        Self { packing: if is_packed { self.protocol.packing() } else { &Unpacked }, ..self }
    }

    pub fn examine(self, octets: &[u8]) -> Prefix {
        self.protocol.examine(octets, self.dialect)
    }

    pub fn is_frame(self, octets: &[u8]) -> bool {
        self.protocol.is_frame(octets, self.dialect)
    }

    /// What a payload has ahead of its frame, if that follows this pause.
    pub fn prefix(self, pause: Duration) -> Option<u8> {
        let units = u8::try_from(pause.as_nanos() / PAUSE_UNIT.as_nanos()).unwrap_or(u8::MAX);
        self.properties().is_stream.then_some(units.max((!pause.is_zero()).into()))
    }

    /// The pause that is to come before a payload's frame.
    pub fn pause(self, payload: &[u8]) -> Duration {
        let units = payload.first().filter(|_| self.properties().is_stream);
        PAUSE_UNIT * units.copied().unwrap_or_default().into()
    }

    /// The whole payload, for a frame with no pause before it.
    pub fn pack(self, frame: &[u8]) -> Option<Octets> {
        let mut payload = self.packing.pack_rest(frame, 0)?;
        payload.insert_many(0, self.prefix(Duration::ZERO));
        Some(payload)
    }

    /// `None` if the payload is not one frame.
    pub fn unpack(self, payload: &[u8]) -> Option<Octets> {
        let packed = payload.get(self.properties().is_stream.into()..)?;
        self.packing.unpack(packed).filter(|frame| self.is_frame(frame))
    }

    /// The length of the frame whose packed form begins so, if that says.
    pub fn frame_len(self, payload: &[u8]) -> Option<usize> {
        self.packing.frame_len(payload, self.dialect.direction)
    }

    /// Whether the far end would be wrong about where this frame ends.
    pub fn misleads(self, frame: &[u8]) -> bool {
        self.packing.misleads(frame, self.dialect.direction)
    }

    /// Of a whole frame. A response `is_answer` if it is from the device that was asked.
    pub fn purpose(self, frame: &[u8], is_answer: bool) -> Purpose {
        let is_in_exchange = match self.dialect.direction {
            Direction::Request => self.is_answered(frame),
            Direction::Response => is_answer,
        };
        if is_in_exchange { self.likely_purpose(frame) } else { Purpose::Other }
    }

    /// Of a frame that begins so.
    pub fn likely_purpose(self, frame: &[u8]) -> Purpose {
        match self.dialect.direction {
            _ if self.properties().is_stream => Purpose::Other,
            Direction::Request => (self.counters(frame))
                .map_or(Purpose::TimedRequest, |counters| Purpose::Poll { counters }),
            Direction::Response if self.is_unsolicited(frame) => Purpose::Other,
            Direction::Response => Purpose::Reply { is_last: self.ends_answer(frame) },
        }
    }
}

impl std::ops::Deref for Grammar {
    type Target = dyn Protocol;

    fn deref(&self) -> &Self::Target {
        self.protocol
    }
}

#[cfg(test)]
mod tests {
    use crate::scada::release::LAST_CRC_LEN;
    use crate::scada::*;

    fn packed(protocol: ProtocolId) -> Grammar {
        protocol.grammar(Direction::Response).packed(true)
    }

    fn round_trip(grammar: Grammar, frame: &[u8]) -> usize {
        let payload = grammar.pack(frame).unwrap();
        assert_eq!(grammar.unpack(&payload).as_deref(), Some(frame));
        payload.len()
    }

    #[test]
    fn a_dnp3_frame_of_any_length_loses_its_start_and_crcs_wherever_it_is_split() {
        let packing = packed(ProtocolId::Dnp3).packing;
        for data_len in 0..=250 {
            let frame = dnp3::frame(0x44, 1, 10, &[0x05, 0x64].repeat(125)[..data_len]);
            assert_eq!(round_trip(packed(ProtocolId::Dnp3), &frame), 6 + data_len);
            assert_eq!(packing.packed_len(frame.len()), 6 + data_len);
            let payload = packing.pack_rest(&frame, 0).unwrap();
            for cut in 0..frame.len() {
                let start = packing.pack_part(&frame[..cut], 0..cut);
                assert_eq!([start, packing.pack_rest(&frame, cut).unwrap()].concat(), *payload);
            }
            let mut rebuilt = Vec::new();
            payload.iter().for_each(|&octet| packing.unpack_octet(&mut rebuilt, octet));
            assert_eq!(rebuilt, frame[..frame.len() - LAST_CRC_LEN]);
            assert_eq!(packing.unpack(&payload[..payload.len() - 1]), None);
            assert_eq!(packing.unpack(&[&payload[..], &[0]].concat()), None);
        }
    }

    #[test]
    fn a_modbus_frame_loses_its_crc() {
        assert_eq!(
            round_trip(packed(ProtocolId::ModbusRtu), &modbus::frame(&[0x11, 3, 2, 0x10, 0xF5])),
            5
        );
        assert_eq!(packed(ProtocolId::ModbusRtu).unpack(&[0x11]), None);
    }

    #[test]
    fn a_usual_ascii_frame_is_halved_in_any_parity_and_a_dialect_is_sent_as_it_is() {
        let mut grammar = packed(ProtocolId::ModbusAscii);
        grammar.dialect.delimiters = Delimiters::new(b":>", b"\n").unwrap();
        let plain = ascii::frame(&[0x11, 3, 4, 0xAB, 0xCD, 0xEF, 1]);
        let top_bits: [fn(u8) -> u32; 4] = [|_| 0, |_| 1, u8::count_ones, |c| c.count_ones() + 1];
        for top_bit in top_bits {
            let frame: Vec<u8> = plain.iter().map(|&c| c | ((top_bit(c) as u8 & 1) << 7)).collect();
            assert_eq!(round_trip(grammar, &frame), 8);
        }
        let dialects: [&[u8]; 4] = [
            b">110304ABCDEF0180\r\n",
            b":110304abcdef0180\r\n",
            b":110304ABCDEF0180\n",
            b"\xba110304ABCDEF0180\r\n",
        ];
        for frame in dialects {
            assert_eq!(round_trip(grammar, frame), frame.len());
        }
    }
}
