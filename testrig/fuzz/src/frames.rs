//! SCADA frames to send, and a check of them that shares no code with the framers.

use sspp_appliance::scada::ProtocolId;
use sspp_sim::frames::{iec101_head, is_iec101};

/// The address of the device that is polled.
pub const DEVICE: u8 = 17;

pub fn request_core(protocol: ProtocolId, serial: u8) -> Vec<u8> {
    match protocol {
        ProtocolId::Dnp3 => vec![0xC4, DEVICE, 0, 1, 0, 0xC0, 0xC1, 1, 60, serial, 6],
        _ if is_iec101(protocol) => {
            [iec101_head(protocol, 0x53, DEVICE.into()), vec![serial; 6]].concat()
        }
        _ => vec![DEVICE, 3, 0, serial, 0, 10],
    }
}

pub fn broadcast_core(protocol: ProtocolId, serial: u8) -> Vec<u8> {
    match protocol {
        ProtocolId::Dnp3 => vec![0xC4, 0xFF, 0xFF, 1, 0, 0xC0, 0xC2, 8, 20, serial, 6],
        _ if is_iec101(protocol) => [iec101_head(protocol, 0x44, 0xFFFF), vec![serial; 6]].concat(),
        _ => vec![0, 6, 0, serial, 0, 1],
    }
}

pub fn response_core(protocol: ProtocolId, from: u8, serial: u8) -> Vec<u8> {
    let head = match protocol {
        ProtocolId::Dnp3 => vec![0x44, 1, 0, from, 0, 0xC0, 0xC1, 0x81],
        _ if is_iec101(protocol) => iec101_head(protocol, 0x08, from.into()),
        _ => vec![from, 3, 20],
    };
    head.into_iter().chain((0..20).map(|at| serial.wrapping_add(at))).collect()
}

fn crc(octets: &[u8], start: u16, reflected_polynomial: u16) -> u16 {
    let shift = |crc: u16, _| (crc >> 1) ^ ((crc & 1) * reflected_polynomial);
    octets.iter().fold(start, |crc, &octet| (0..8).fold(crc ^ u16::from(octet), shift))
}

fn is_good_dnp3(frame: &[u8]) -> bool {
    let Some((header @ [0x05, 0x64, length, ..], blocks)) = frame.split_first_chunk::<10>() else {
        return false;
    };
    let is_good = |block: &[u8]| {
        block.split_last_chunk().is_some_and(|(data, sum)| {
            !data.is_empty() && (!crc(data, 0, 0xA6BC)).to_le_bytes() == *sum
        })
    };
    is_good(header)
        && blocks.chunks(18).all(is_good)
        && usize::from(*length) == 5 + blocks.len() - 2 * blocks.len().div_ceil(18)
}

fn is_good_ascii(frame: &[u8]) -> bool {
    let text: Vec<u8> = frame.iter().map(|octet| octet & 0x7F).collect();
    let [b':', line @ .., b'\n'] = &text[..] else { return false };
    hex::decode(line.strip_suffix(b"\r").unwrap_or(line)).is_ok_and(|octets| {
        octets.len() >= 3 && octets.iter().fold(0u8, |sum, &octet| sum.wrapping_add(octet)) == 0
    })
}

fn is_good_iec101(frame: &[u8], address_len: usize) -> bool {
    let adds_up = |body: &[u8], sum| body.iter().fold(0u8, |sum, &o| sum.wrapping_add(o)) == sum;
    match *frame {
        [0xE5 | 0xA2] => true,
        [0x10, ref body @ .., sum, 0x16] => body.len() == 1 + address_len && adds_up(body, sum),
        [0x68, len, again, 0x68, ref body @ .., sum, 0x16] => {
            [len, again].map(usize::from) == [body.len(); 2]
                && body.len() > address_len
                && adds_up(body, sum)
        }
        _ => false,
    }
}

pub fn is_good(protocol: ProtocolId, frame: &[u8]) -> bool {
    match protocol {
        ProtocolId::Dnp3 => is_good_dnp3(frame),
        ProtocolId::ModbusRtu => {
            (4..=1024).contains(&frame.len()) && crc(frame, 0xFFFF, 0xA001) == 0
        }
        ProtocolId::ModbusAscii => is_good_ascii(frame),
        ProtocolId::Iec101NoAddress => is_good_iec101(frame, 0),
        ProtocolId::Iec101 => is_good_iec101(frame, 1),
        ProtocolId::Iec101TwoOctets => is_good_iec101(frame, 2),
        ProtocolId::Transparent => (1..=1024).contains(&frame.len()),
    }
}
