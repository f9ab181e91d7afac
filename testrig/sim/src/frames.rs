//! Builds SCADA frames.

use sspp_appliance::scada::{ProtocolId, ascii, dnp3, iec101, modbus};

/// Those that the checks of whole frames know so far.
pub const POLLED: &[ProtocolId] =
    &[ProtocolId::Dnp3, ProtocolId::ModbusRtu, ProtocolId::ModbusAscii];
pub const DNP3_MASTER: u16 = 1;
const DNP3_SEGMENT_LEN: usize = 249;

/// The frame for a Modbus address and PDU, or for a DNP3 control octet, two addresses and data.
/// What a DNP3 header lacks is 0.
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
        _ => iec101::variable(content),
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
