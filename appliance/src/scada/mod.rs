//! What the appliance knows of DNP3 and Modbus: where a frame begins and ends, and little more.

pub mod dnp3;
mod framer;
pub mod modbus;
mod modbus_search;

pub(crate) use framer::{Candidate, Frame, Framed, Framer, Silences};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Dnp3,
    ModbusRtu,
}

impl Protocol {
    pub const ALL: &[Self] = &[Self::Dnp3, Self::ModbusRtu];

    pub fn name(self) -> &'static str {
        match self {
            Self::Dnp3 => "dnp3",
            Self::ModbusRtu => "modbus-rtu",
        }
    }

    /// The number by which a handshake names it.
    pub(crate) fn wire_number(self) -> u8 {
        match self {
            Self::Dnp3 => 1,
            Self::ModbusRtu => 2,
        }
    }

    pub(crate) fn max_frame_len(self) -> usize {
        match self {
            Self::Dnp3 => dnp3::MAX_FRAME_LEN,
            Self::ModbusRtu => modbus::MAX_FRAME_LEN,
        }
    }
}

/// The rules for frames that travel one way.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Grammar {
    Dnp3,
    Modbus(modbus::Direction),
}

/// What some octets are, taken as the start of a frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Prefix {
    /// Right so far, and more must follow. `len` is the whole frame's, once that is known.
    Partial {
        len: Option<usize>,
    },
    /// The first `len` octets are a frame, by length and CRC.
    Complete {
        len: usize,
    },
    /// No rule gives its length, so only silence can end it.
    Unruled,
    Invalid,
}

impl Grammar {
    pub fn examine(self, octets: &[u8]) -> Prefix {
        match self {
            Self::Dnp3 => dnp3::examine(octets),
            Self::Modbus(direction) => modbus::examine(octets, direction),
        }
    }

    pub fn is_frame(self, octets: &[u8]) -> bool {
        match self {
            Self::Dnp3 => dnp3::is_frame(octets),
            Self::Modbus(_) => modbus::is_frame(octets),
        }
    }
}

/// The octets from `start` on, or none.
fn tail(octets: &[u8], start: usize) -> &[u8] {
    octets.get(start..).unwrap_or_default()
}
