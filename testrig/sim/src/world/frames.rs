//! The frames that the devices send, and how each looks inside a message.

use fastrand::Rng;
use sspp::Suite;
use sspp_appliance::scada::{ProtocolId, iec101};

use crate::frames::{DNP3_MASTER, iec101_head, is_iec101, with_checksums};
use crate::random::{one_in, pick, random};

/// Length, control and two addresses.
pub const DNP3_HEAD_LEN: usize = 6;
/// The most that one message holds of a stream.
pub const MAX_BURST_LEN: usize = 1024;
/// Of DNP3, and of IEC 101.
const BROADCAST: u16 = 0xFFFF;
/// Control fields of IEC 101. A request has either value of the frame count bit.
const CLASS_2_REQUESTS: [u8; 2] = [0x5B, 0x7B];
const CONFIRMED_DATA: [u8; 2] = [0x53, 0x73];
const UNCONFIRMED_DATA: u8 = 0x44;
const RESPONSE_DATA: u8 = 0x08;
const NO_DATA: u8 = 0x09;
const READ: u8 = 3;
const WRITE_MANY: u8 = 16;
/// In a packed Modbus ASCII frame: bit 7 of each character is clear.
const NO_PARITY: u8 = 0x30;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Frame {
    pub protocol: ProtocolId,
    /// As it is packed: without what can be rebuilt, and in binary.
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
        // DNP3's length octet and IEC 101's start octet follow from the rest.
        let skipped = usize::from(protocol == ProtocolId::Dnp3 || is_iec101(protocol));
        let octets = with_checksums(protocol, &core[skipped..]);
        Self { protocol, core, octets }
    }

    fn dnp3(control: u8, (to, from): (u16, u16), function: u8, data: &[u8]) -> Self {
        let head = [[8 + data.len() as u8, control], to.to_le_bytes(), from.to_le_bytes()];
        Self::new(ProtocolId::Dnp3, [head.as_flattened(), &[0xC0, 0xC1, function], data].concat())
    }

    fn iec101(protocol: ProtocolId, (control, address): (u8, u16), asdu: &[u8]) -> Self {
        let content = [&iec101_head(protocol, control, address), asdu].concat();
        let octets = with_checksums(protocol, &content);
        Self { protocol, core: [&octets[..1], &content].concat(), octets }
    }

    pub fn single_character(protocol: ProtocolId) -> Self {
        Self::new(protocol, vec![iec101::ACK])
    }

    /// Its first octet tells a short one's length, so that no burst is the start of another.
    pub fn burst(len: usize, rng: &mut Rng) -> Self {
        let mut octets = random(rng, len);
        octets[0] = octets[0] & !7 | if len < 8 { len as u8 } else { 0 };
        Self::new(ProtocolId::Transparent, octets)
    }

    fn any_burst(is_long: bool, rng: &mut Rng) -> Self {
        Self::burst(rng.usize(if is_long { 20..200 } else { 1..20 }), rng)
    }

    /// A long one has room for a planted frame. `None` is the broadcast address.
    pub fn request(protocol: ProtocolId, to: Option<u16>, is_long: bool, rng: &mut Rng) -> Self {
        if protocol == ProtocolId::Transparent {
            return Self::any_burst(is_long, rng);
        }
        if is_iec101(protocol) {
            let (control, len) = match to {
                None => (UNCONFIRMED_DATA, 12),
                Some(_) if is_long || one_in(rng, 3) => {
                    (pick(rng, &CONFIRMED_DATA), rng.usize(8..40))
                }
                Some(_) => (pick(rng, &CLASS_2_REQUESTS), 0),
            };
            return Self::iec101(protocol, (control, to.unwrap_or(BROADCAST)), &random(rng, len));
        }
        if protocol == ProtocolId::Dnp3 {
            let len = if is_long { rng.usize(13..=45) } else { 4 };
            let addresses = (to.unwrap_or(BROADCAST), DNP3_MASTER);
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

    /// In IEC 101 it is a request, as on a balanced line.
    pub fn unsolicited(protocol: ProtocolId, from: u16, rng: &mut Rng) -> Self {
        match protocol {
            ProtocolId::Dnp3 => Self::dnp3(0x44, (DNP3_MASTER, from), 0x82, &random(rng, 4)),
            _ => Self::request(protocol, Some(from), false, rng),
        }
    }

    /// Whether the device at this end answers it, unless it is a broadcast.
    pub fn is_request(&self, is_at_master: bool) -> bool {
        match is_iec101(self.protocol) {
            true => self.core.get(1).is_some_and(|control| control & 0x40 != 0),
            false => !is_at_master && self.octets.len() < MAX_BURST_LEN,
        }
    }

    /// The length of the Modbus RTU reply that this request asks for.
    pub fn reply_len(&self) -> usize {
        if self.core[1] == READ { 5 + 2 * usize::from(self.core[5]) } else { 8 }
    }

    /// What the device at `from` answers to this request. A long one may be more than was asked.
    pub fn response(&self, from: u16, is_long: bool, rng: &mut Rng) -> Self {
        if self.protocol == ProtocolId::Transparent {
            return Self::any_burst(is_long, rng);
        }
        if is_iec101(self.protocol) {
            let (control, len) = match rng.u8(..4) {
                _ if is_long => (RESPONSE_DATA, rng.usize(20..=200)),
                0 => (RESPONSE_DATA, 8),
                1 => (NO_DATA, 0),
                _ => return Self::single_character(self.protocol),
            };
            return Self::iec101(self.protocol, (control, from), &random(rng, len));
        }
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
            // The pause is a guess.
            (_, ProtocolId::Transparent) => [&[0], &self.core[..]].concat(),
            (Form::Whole, _) => self.octets.clone(),
            (Form::Packed, ProtocolId::ModbusAscii) => [&[NO_PARITY], &self.core[..]].concat(),
            (Form::Packed, _) => self.core.clone(),
        }
    }
}
