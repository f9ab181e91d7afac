//! Builds SCADA frames.

use std::cmp::Ordering;

use sspp_appliance::engine::Topology;
use sspp_appliance::scada::{ProtocolId, ascii, dnp3, iec101, modbus};

pub const DNP3_MASTER: u16 = 1;
const DNP3_SEGMENT_LEN: usize = 249;

/// With each length of IEC 101's link address.
pub fn every_protocol() -> impl Iterator<Item = ProtocolId> {
    ProtocolId::framed().rev().chain([ProtocolId::Transparent])
}

/// Whether a config may ask for this.
pub fn is_allowed(protocol: ProtocolId, topology: Topology) -> bool {
    match topology {
        Topology::PointToPoint => true,
        Topology::MultiDrop => !protocol.properties().device_addresses.0.is_empty(),
        Topology::Mixed => protocol.properties().may_hear_ciphertext,
    }
}

/// Its device cannot be trusted to discard a spoilt frame, so no suite may release one early.
pub fn has_weak_check(protocol: ProtocolId) -> bool {
    protocol == ProtocolId::Transparent || is_iec101(protocol)
}

pub fn is_iec101(protocol: ProtocolId) -> bool {
    ProtocolId::IEC_101.contains(&protocol)
}

/// The control field and the link address, which is cut to the line's length.
pub fn iec101_head(protocol: ProtocolId, control: u8, address: u16) -> Vec<u8> {
    let len = ProtocolId::IEC_101.iter().position(|&each| each == protocol).expect("IEC 101");
    [&[control], &address.to_le_bytes()[..len]].concat()
}

/// The frame for a Modbus address and PDU, or for a DNP3 control octet, two addresses and data.
/// What a DNP3 header lacks is 0. For IEC 101 it is a head and an ASDU: a head alone makes a
/// fixed frame, and less makes `E5`.
pub fn with_checksums(protocol: ProtocolId, content: &[u8]) -> Vec<u8> {
    let octet = |at: usize| content.get(at).copied().unwrap_or_default();
    let word = |at: usize| u16::from_le_bytes([octet(at), octet(at + 1)]);
    match protocol {
        ProtocolId::Dnp3 => {
            dnp3::frame(octet(0), word(1), word(3), content.get(5..).unwrap_or_default())
        }
        ProtocolId::ModbusRtu => modbus::frame(content),
        ProtocolId::ModbusAscii => ascii::frame(content),
        ProtocolId::Transparent => content.into(),
        ProtocolId::Iec101 | ProtocolId::Iec101NoAddress | ProtocolId::Iec101TwoOctets => {
            match content.len().cmp(&iec101_head(protocol, 0, 0).len()) {
                Ordering::Less => vec![iec101::ACK],
                Ordering::Equal => iec101::fixed(content),
                Ordering::Greater => iec101::variable(&content[..content.len().min(255)]),
            }
        }
    }
}

/// An outstation's application fragment, whose transport segments are numbered from `first`.
pub fn dnp3_segments(from: u16, first: u8, fragment: &[u8]) -> Vec<Vec<u8>> {
    let count = fragment.len().div_ceil(DNP3_SEGMENT_LEN);
    let segment = |(index, part): (usize, &[u8])| {
        let sequence = first.wrapping_add(index as u8) & 0x3F;
        let transport = u8::from(index == 0) << 6 | u8::from(index + 1 == count) << 7 | sequence;
        dnp3::frame(0x44, DNP3_MASTER, from, &[&[transport], part].concat())
    };
    fragment.chunks(DNP3_SEGMENT_LEN).enumerate().map(segment).collect()
}
