//! The frames that the devices send, and how each looks inside a message.

use fastrand::Rng;
use sspp::Suite;
use sspp_appliance::scada::ProtocolId;

use crate::frames::{DNP3_MASTER, with_checksums};
use crate::random::random;

/// Length, control and two addresses.
pub const DNP3_HEAD_LEN: usize = 6;
const DNP3_BROADCAST: u16 = 0xFFFF;
const READ: u8 = 3;
const WRITE_MANY: u8 = 16;
/// In a packed Modbus ASCII frame: bit 7 of each character is clear.
const NO_PARITY: u8 = 0x30;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Frame {
    pub protocol: ProtocolId,
    /// Without start octets and CRCs, and in binary.
    pub core: Vec<u8>,
    pub octets: Vec<u8>,
}

/// What a message's body holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Whole,
    Packed,
}

impl Form {
    pub fn all_in(suite: Suite, protocol: ProtocolId) -> &'static [Self] {
        match (suite.is_compact(), protocol) {
            (false, _) => &[Self::Whole],
            (true, ProtocolId::ModbusAscii) => &[Self::Whole, Self::Packed],
            (true, _) => &[Self::Packed],
        }
    }
}

impl Frame {
    pub fn new(protocol: ProtocolId, core: Vec<u8>) -> Self {
        // A DNP3 frame's length octet follows from the rest.
        let octets = with_checksums(protocol, &core[usize::from(protocol == ProtocolId::Dnp3)..]);
        Self { protocol, core, octets }
    }

    fn dnp3(control: u8, (to, from): (u16, u16), function: u8, data: &[u8]) -> Self {
        let head = [[8 + data.len() as u8, control], to.to_le_bytes(), from.to_le_bytes()];
        Self::new(ProtocolId::Dnp3, [head.as_flattened(), &[0xC0, 0xC1, function], data].concat())
    }

    /// A long one has room for a planted frame. `None` is the broadcast address.
    pub fn request(protocol: ProtocolId, to: Option<u16>, is_long: bool, rng: &mut Rng) -> Self {
        if protocol == ProtocolId::Dnp3 {
            let len = if is_long { rng.usize(13..=45) } else { 4 };
            let addresses = (to.unwrap_or(DNP3_BROADCAST), DNP3_MASTER);
            return Self::dnp3(0xC4, addresses, to.map_or(6, |_| 1), &random(rng, len));
        }
        let address = to.unwrap_or(0) as u8;
        let (head, len) = if is_long || to.is_none() {
            let count = rng.u8(4..=11);
            (vec![address, WRITE_MANY, rng.u8(..), rng.u8(..), 0, count, 2 * count], 2 * count)
        } else {
            let count = if rng.u8(..10) == 0 { rng.u8(7..=24) } else { 2 };
            (vec![address, READ, rng.u8(..), rng.u8(..), 0, count], 0)
        };
        Self::new(protocol, [head, random(rng, len.into())].concat())
    }

    pub fn unsolicited(from: u16, rng: &mut Rng) -> Self {
        Self::dnp3(0x44, (DNP3_MASTER, from), 0x82, &random(rng, 4))
    }

    /// The length of the Modbus RTU reply that this request asks for.
    pub fn reply_len(&self) -> usize {
        if self.core[1] == READ { 5 + 2 * usize::from(self.core[5]) } else { 8 }
    }

    /// What the device at `from` answers to this request. A long one may be more than was asked.
    pub fn response(&self, from: u16, is_long: bool, rng: &mut Rng) -> Self {
        let asked = if self.protocol == ProtocolId::Dnp3 { 2 } else { self.core[5] };
        let len = 2 * if is_long && asked == 2 { rng.u8(7..=50) } else { asked };
        let data = random(rng, len.into());
        match (self.protocol, self.core[1]) {
            (ProtocolId::Dnp3, _) => Self::dnp3(0x44, (DNP3_MASTER, from), 0x81, &data),
            (_, WRITE_MANY) => Self::new(self.protocol, self.core[..6].to_vec()),
            _ => Self::new(self.protocol, [&[from as u8, READ, len], &data[..]].concat()),
        }
    }

    pub fn payload(&self, form: Form) -> Vec<u8> {
        match (form, self.protocol) {
            (Form::Whole, _) => self.octets.clone(),
            (Form::Packed, ProtocolId::ModbusAscii) => [&[NO_PARITY], &self.core[..]].concat(),
            (Form::Packed, _) => self.core.clone(),
        }
    }
}
