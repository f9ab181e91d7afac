//! What the appliance knows of DNP3 and Modbus: where a frame begins and ends, and little more.

mod addresses;
pub mod ascii;
pub mod dnp3;
mod framer;
pub mod modbus;
mod modbus_search;
mod packing;

pub use addresses::{AddressMap, AddressSet};
pub(crate) use framer::{Candidate, Frame, Framed, Framer, Silences};
pub(crate) use packing::{LAST_CRC_LEN, Packing};

/// A frame, or part of one. Up to the longest that a specification allows, it needs no allocation.
pub(crate) type Octets = smallvec::SmallVec<[u8; 513]>;

/// What an RS-485 driver puts on the bus as it turns on or off.
pub const GLITCHES: [u8; 2] = [0x00, 0xFF];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Dnp3,
    ModbusRtu,
    ModbusAscii,
}

impl Protocol {
    pub const ALL: &[Self] = &[Self::Dnp3, Self::ModbusRtu, Self::ModbusAscii];

    pub fn name(self) -> &'static str {
        match self {
            Self::Dnp3 => "dnp3",
            Self::ModbusRtu => "modbus-rtu",
            Self::ModbusAscii => "modbus-ascii",
        }
    }

    /// The number by which a handshake names it.
    pub fn wire_number(self) -> u8 {
        match self {
            Self::Dnp3 => 1,
            Self::ModbusRtu => 2,
            Self::ModbusAscii => 3,
        }
    }

    pub(crate) fn max_frame_len(self) -> usize {
        match self {
            Self::Dnp3 => dnp3::MAX_FRAME_LEN,
            Self::ModbusRtu => modbus::MAX_FRAME_LEN,
            Self::ModbusAscii => ascii::MAX_FRAME_LEN,
        }
    }

    pub fn is_modbus(self) -> bool {
        self != Self::Dnp3
    }

    /// The outstation that a request is for. `None` until enough of it has come.
    pub fn destination(self, request: &[u8]) -> Option<u16> {
        match self {
            Self::Dnp3 => dnp3::destination(request),
            Self::ModbusRtu => request.first().copied().map(u16::from),
            Self::ModbusAscii => ascii::address(request).map(u16::from),
        }
    }

    /// The outstation that a response is from.
    pub fn source(self, response: &[u8]) -> Option<u16> {
        if self == Self::Dnp3 { dnp3::source(response) } else { self.destination(response) }
    }

    /// For a Modbus frame, or its first octets.
    pub(crate) fn rtu_form(self, frame: &[u8]) -> Octets {
        if self == Self::ModbusAscii { ascii::rtu_form(frame) } else { Octets::from_slice(frame) }
    }

    pub fn is_broadcast(self, request: &[u8]) -> bool {
        self.destination(request).is_some_and(|address| match self {
            Self::Dnp3 => dnp3::BROADCAST_ADDRESSES.contains(&address),
            Self::ModbusRtu | Self::ModbusAscii => address == u16::from(modbus::BROADCAST_ADDRESS),
        })
    }

    /// Whether the outstation should answer this request at once.
    pub(crate) fn is_answered(self, request: &[u8]) -> bool {
        !self.is_broadcast(request) && (self.is_modbus() || dnp3::is_answered(request))
    }
}

/// In words, if the octets are one frame of any protocol.
pub fn describe(frame: &[u8]) -> Option<String> {
    if dnp3::is_frame(frame) {
        let function = dnp3::function_code(frame).map(|code| format!(", function {code}"));
        let (from, to) = (dnp3::source(frame)?, dnp3::destination(frame)?);
        return Some(format!("DNP3 from {from} to {to}{}", function.unwrap_or_default()));
    }
    let (name, address, function) = match *frame {
        _ if Grammar::Ascii(ascii::Delimiters::default()).is_frame(frame) => {
            ("ASCII", ascii::address(frame)?, ascii::function(frame)?)
        }
        [address, function, ..] if modbus::is_frame(frame) => ("RTU", address, function),
        _ => return None,
    };
    Some(format!("Modbus {name}, address {address}, function {function}"))
}

/// The rules for frames that travel one way.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Grammar {
    Dnp3,
    Modbus(modbus::Direction),
    Ascii(ascii::Delimiters),
}

/// What some octets are, taken as the start of a frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Prefix {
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
            Self::Ascii(delimiters) => ascii::examine(octets, delimiters),
        }
    }

    pub fn is_frame(self, octets: &[u8]) -> bool {
        match self {
            Self::Dnp3 => dnp3::is_frame(octets),
            Self::Modbus(_) => modbus::is_frame(octets),
            Self::Ascii(_) => self.examine(octets) == Prefix::Complete { len: octets.len() },
        }
    }
}

/// The octets from `start` on, or none.
fn tail(octets: &[u8], start: usize) -> &[u8] {
    octets.get(start..).unwrap_or_default()
}
