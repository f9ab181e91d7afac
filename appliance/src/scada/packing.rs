//! What of a frame is sent. The compact suites leave out all that the far end can rebuild exactly.

use std::ops::Range;

use super::{Candidate, Grammar, Octets, Prefix, Protocol, ascii, dnp3, modbus};

/// The length of a frame's last CRC, in DNP3 and in Modbus RTU.
pub(crate) const LAST_CRC_LEN: usize = 2;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Packing {
    grammar: Grammar,
    is_compact: bool,
}

impl Packing {
    pub fn new(grammar: Grammar, is_compact: bool) -> Self {
        Self { grammar, is_compact }
    }

    fn packed_grammar(self) -> Option<Grammar> {
        self.is_compact.then_some(self.grammar)
    }

    /// How much of an arriving frame can be sent, or left out, without knowing the rest.
    pub fn settled_len(self, candidate: &Candidate) -> usize {
        let len = candidate.octets.len();
        match (self.packed_grammar(), candidate.prefix) {
            (Some(Grammar::Modbus(_)), Prefix::Partial { len: whole }) => {
                whole.map_or(len, |whole| len.min(whole - LAST_CRC_LEN))
            }
            (Some(Grammar::Modbus(_)), _) => len.saturating_sub(LAST_CRC_LEN),
            _ => len,
        }
    }

    /// What is sent for this settled part of a frame.
    pub fn pack_part(self, frame: &[u8], part: Range<usize>) -> Octets {
        match self.packed_grammar() {
            Some(Grammar::Dnp3) => dnp3::pack_part(frame, part),
            _ => Octets::from_slice(frame.get(part).unwrap_or_default()),
        }
    }

    /// What is left to send of a whole frame. `None` if too much of it has gone.
    pub fn pack_rest(self, frame: &[u8], sent_len: usize) -> Option<Octets> {
        let end = match self.packed_grammar() {
            Some(Grammar::Ascii(_)) if sent_len == 0 => {
                return Some(ascii::pack(frame).unwrap_or_else(|| Octets::from_slice(frame)));
            }
            Some(Grammar::Modbus(_)) => frame.len().checked_sub(LAST_CRC_LEN)?,
            _ => frame.len(),
        };
        (sent_len <= end).then(|| self.pack_part(frame, sent_len..end))
    }

    /// How many octets are sent for a frame of this length, if it is sent as it arrives.
    pub fn packed_len(self, frame_len: usize) -> usize {
        match self.packed_grammar() {
            Some(Grammar::Dnp3) => dnp3::packed_len(frame_len),
            Some(Grammar::Modbus(_)) => frame_len.saturating_sub(LAST_CRC_LEN),
            _ => frame_len,
        }
    }

    /// At least this many of a frame's last octets, besides its last CRC, are not sent.
    pub fn crcs_within(self, last_len: usize) -> usize {
        if self.packed_grammar() == Some(Grammar::Dnp3) { dnp3::crcs_within(last_len) } else { 0 }
    }

    /// The length of the frame whose packed form begins so, if that says.
    pub fn frame_len(self, payload: &[u8]) -> Option<usize> {
        match (self.packed_grammar()?, payload.first()?) {
            (Grammar::Dnp3, &length_octet) => dnp3::declared_len(length_octet),
            (Grammar::Modbus(direction), _) => modbus::ruled_len(payload, direction),
            (Grammar::Ascii(_), _) => None,
        }
    }

    /// Whether the far end would be wrong about where this frame ends.
    pub fn misleads(self, frame: &[u8]) -> bool {
        matches!(self.packed_grammar(), Some(Grammar::Modbus(direction))
            if modbus::ruled_len(frame, direction).is_some_and(|len| len != frame.len()))
    }

    /// Rebuilds the frame from one more octet of its payload, short of its last CRC.
    pub fn unpack_octet(self, frame: &mut Vec<u8>, octet: u8) {
        match self.packed_grammar() {
            Some(Grammar::Dnp3) => dnp3::unpack_octet(frame, octet),
            _ => frame.push(octet),
        }
    }

    /// `None` if the payload is not one frame.
    pub fn unpack(self, payload: &[u8]) -> Option<Octets> {
        let frame = match self.packed_grammar() {
            Some(Grammar::Dnp3) => dnp3::unpack(payload)?,
            Some(Grammar::Modbus(_)) => modbus::with_crc(payload),
            Some(Grammar::Ascii(_)) => {
                ascii::unpack(payload).unwrap_or_else(|| Octets::from_slice(payload))
            }
            None => Octets::from_slice(payload),
        };
        self.grammar.is_frame(&frame).then_some(frame)
    }
}

/// Whole frames, for the test rig. Their direction makes no difference.
impl Protocol {
    pub fn pack(self, frame: &[u8], is_compact: bool) -> Option<Vec<u8>> {
        self.packing(is_compact).pack_rest(frame, 0).map(Octets::into_vec)
    }

    pub fn unpack(self, payload: &[u8], is_compact: bool) -> Option<Vec<u8>> {
        self.packing(is_compact).unpack(payload).map(Octets::into_vec)
    }

    fn packing(self, is_compact: bool) -> Packing {
        let grammar = match self {
            Self::Dnp3 => Grammar::Dnp3,
            Self::ModbusRtu => Grammar::Modbus(modbus::Direction::Request),
            Self::ModbusAscii => Grammar::Ascii(ascii::Delimiters::default()),
        };
        Packing::new(grammar, is_compact)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MODBUS: Grammar = Grammar::Modbus(modbus::Direction::Response);

    fn round_trip(grammar: Grammar, frame: &[u8]) -> usize {
        let packing = Packing::new(grammar, true);
        let payload = packing.pack_rest(frame, 0).unwrap();
        assert_eq!(packing.unpack(&payload).as_deref(), Some(frame));
        payload.len()
    }

    #[test]
    fn a_dnp3_frame_of_any_length_loses_its_start_and_crcs_wherever_it_is_split() {
        let packing = Packing::new(Grammar::Dnp3, true);
        for data_len in 0..=250 {
            let frame = dnp3::frame(0x44, 1, 10, &[0x05, 0x64].repeat(125)[..data_len]);
            assert_eq!(round_trip(Grammar::Dnp3, &frame), 6 + data_len);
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
        assert_eq!(round_trip(MODBUS, &modbus::frame(&[0x11, 3, 2, 0x10, 0xF5])), 5);
        assert_eq!(Packing::new(MODBUS, true).unpack(&[0x11]), None);
    }

    #[test]
    fn a_usual_ascii_frame_is_halved_in_any_parity_and_a_dialect_is_sent_as_it_is() {
        let grammar = Grammar::Ascii(ascii::Delimiters::new(b":>", b"\n").unwrap());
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
