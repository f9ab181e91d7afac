//! The frames of a case. Each carries its poll's serial number where the protocol has room.

use sspp_appliance::scada::{ProtocolId, dnp3, iec101};

use crate::frames::{DNP3_MASTER, dnp3_segments, with_checksums};

/// A DNP3 point with its flags and time, so that a long read takes several frames.
const DNP3_POINT_LEN: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Read { start: u16, registers: u8 },
    Write { registers: u8, is_answered: bool },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Request {
    /// `None` for a broadcast.
    pub address: Option<u16>,
    pub operation: Operation,
}

fn modbus_frame(protocol: ProtocolId, address: u16, pdu: &[&[u8]]) -> Vec<u8> {
    with_checksums(protocol, &[&[address as u8], &pdu.concat()[..]].concat())
}

fn iec101_frame(control: u8, address: u16, asdu: &[u8]) -> Vec<u8> {
    with_checksums(ProtocolId::Iec101, &[&[control, address as u8], asdu].concat())
}

fn data(serial: usize, len: usize) -> Vec<u8> {
    let mut data = vec![0; len.max(2)];
    fastrand::Rng::with_seed(serial as u64).fill(&mut data);
    data[..2].copy_from_slice(&(serial as u16).to_be_bytes());
    data
}

fn dnp3_response(address: u16, header: [u8; 4], objects: &[u8]) -> Vec<Vec<u8>> {
    dnp3_segments(address, 0, &[&header, objects].concat())
}

fn dnp3_control(serial: usize) -> u8 {
    0xC0 | (serial % 16) as u8
}

impl Request {
    pub fn is_answered(self) -> bool {
        !matches!(self.operation, Operation::Write { is_answered: false, .. })
    }

    pub fn frame(self, protocol: ProtocolId, serial: usize) -> Vec<u8> {
        let modbus = |pdu: &[&[u8]]| modbus_frame(protocol, self.address.unwrap_or(0), pdu);
        let dnp3 = |function: u8, objects: &[u8]| {
            let fragment = [&[0xC0, dnp3_control(serial), function], objects].concat();
            dnp3::frame(0xC4, self.address.unwrap_or(0xFFFF), DNP3_MASTER, &fragment)
        };
        match (self.operation, protocol) {
            (Operation::Read { start, .. }, ProtocolId::Dnp3) => dnp3(1, &[30, start as u8, 6]),
            (Operation::Write { registers, is_answered }, ProtocolId::Dnp3) => {
                dnp3(if is_answered { 5 } else { 6 }, &data(serial, 2 * usize::from(registers)))
            }
            // A retry has the same frame count bit, and so is the same frame.
            (operation, ProtocolId::Iec101) => {
                let count_bit = (serial % 2) as u8 * 0x20;
                let (control, asdu) = match operation {
                    Operation::Read { .. } => (0x5B | count_bit, Vec::new()),
                    Operation::Write { registers, is_answered } => (
                        if is_answered { 0x53 | count_bit } else { 0x44 },
                        data(serial, 2 * usize::from(registers)),
                    ),
                };
                iec101_frame(control, self.address.unwrap_or(0xFF), &asdu)
            }
            (Operation::Read { start, registers }, _) => {
                modbus(&[&[3], &start.to_be_bytes(), &[0, registers]])
            }
            (Operation::Write { registers: 1, .. }, _) => modbus(&[&[6, 0, 9], &data(serial, 2)]),
            (Operation::Write { registers, .. }, _) => {
                let values = data(serial, 2 * usize::from(registers));
                modbus(&[&[16], &data(serial, 2), &[0, registers, 2 * registers], &values])
            }
        }
    }

    pub fn reply(self, protocol: ProtocolId, serial: usize) -> Vec<Vec<u8>> {
        let address = self.address.unwrap_or(0);
        let modbus = |pdu: &[&[u8]]| vec![modbus_frame(protocol, address, pdu)];
        let dnp3 =
            |len| dnp3_response(address, [dnp3_control(serial), 129, 0, 0], &data(serial, len));
        match (self.operation, protocol) {
            (Operation::Read { registers, .. }, ProtocolId::Dnp3) => {
                dnp3(DNP3_POINT_LEN * usize::from(registers))
            }
            (Operation::Write { registers, .. }, ProtocolId::Dnp3) => {
                dnp3(2 * usize::from(registers))
            }
            (Operation::Read { registers, .. }, ProtocolId::Iec101) => {
                vec![iec101_frame(0x08, address, &data(serial, 2 * usize::from(registers)))]
            }
            (Operation::Write { .. }, ProtocolId::Iec101) => vec![vec![iec101::ACK]],
            (Operation::Read { registers, .. }, _) => {
                modbus(&[&[3, 2 * registers], &data(serial, 2 * usize::from(registers))])
            }
            (Operation::Write { registers: 1, .. }, _) => vec![self.frame(protocol, serial)],
            (Operation::Write { registers, .. }, _) => {
                modbus(&[&[16], &data(serial, 2), &[0, registers]])
            }
        }
    }

    /// Modbus's exception 05.
    pub fn acknowledgement(self, protocol: ProtocolId) -> Vec<u8> {
        let function = match self.operation {
            Operation::Read { .. } => 3,
            Operation::Write { registers: 1, .. } => 6,
            Operation::Write { .. } => 16,
        };
        modbus_frame(protocol, self.address.unwrap_or(0), &[&[0x80 | function, 5]])
    }

    /// Whether a master cannot tell the reply to `other` from the reply to this.
    pub fn passes_for(self, serial: usize, other: (Self, usize), protocol: ProtocolId) -> bool {
        if protocol == ProtocolId::Iec101 {
            // The single character answers any request.
            let is_data = matches!(other.0.operation, Operation::Read { .. });
            let asks_for_data = matches!(self.operation, Operation::Read { .. });
            return !is_data || (asks_for_data && self.address == other.0.address);
        }
        self.address == other.0.address
            && match (self.operation, other.0.operation) {
                _ if protocol == ProtocolId::Dnp3 => dnp3_control(serial) == dnp3_control(other.1),
                (Operation::Read { registers, .. }, Operation::Read { registers: others, .. }) => {
                    registers == others
                }
                _ => serial == other.1,
            }
    }
}

pub fn unsolicited(protocol: ProtocolId, address: u16, serial: usize) -> Vec<u8> {
    match protocol {
        ProtocolId::Dnp3 => dnp3_response(address, [0xD0, 130, 0, 0], &data(serial, 8)).concat(),
        ProtocolId::Iec101 => iec101_frame(0x44, address, &data(serial, 8)),
        _ => modbus_frame(protocol, address, &[&[4, 6], &data(serial, 6)]),
    }
}
