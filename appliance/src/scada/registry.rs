//! The protocols that the appliance carries.

use super::frame::{Dialect, Direction};
use super::grammar::Grammar;
use super::protocol::Protocol;
use super::{dnp3, iec101, modbus, transparent};

/// Names a protocol, and dereferences to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ProtocolId {
    Dnp3,
    ModbusRtu,
    ModbusAscii,
    /// With link addresses of one octet.
    Iec101,
    Iec101NoAddress,
    Iec101TwoOctets,
    Transparent,
}

impl ProtocolId {
    /// One for each name.
    pub const ALL: &[Self] =
        &[Self::Dnp3, Self::ModbusRtu, Self::ModbusAscii, Self::Iec101, Self::Transparent];
    /// By the length of a link address.
    pub const IEC_101: [Self; 3] = [Self::Iec101NoAddress, Self::Iec101, Self::Iec101TwoOctets];

    fn get(self) -> &'static dyn Protocol {
        match self {
            Self::Dnp3 => &dnp3::Dnp3,
            Self::ModbusRtu => &modbus::ModbusRtu,
            Self::ModbusAscii => &modbus::ModbusAscii,
            Self::Iec101 => &iec101::WITH_ONE_OCTET,
            Self::Iec101NoAddress => &iec101::WITH_NO_ADDRESS,
            Self::Iec101TwoOctets => &iec101::WITH_TWO_OCTETS,
            Self::Transparent => &transparent::Transparent,
        }
    }

    /// Each whose frames can be told from other octets. Of those that take the same frame, the
    /// likeliest is the last.
    pub fn framed() -> impl DoubleEndedIterator<Item = Self> {
        let named =
            Self::ALL.iter().rev().copied().filter(|protocol| !protocol.properties().is_stream);
        [Self::Iec101NoAddress, Self::Iec101TwoOctets].into_iter().chain(named)
    }

    /// The same protocol with link addresses of so many octets, if it has that choice.
    pub fn with_address_len(self, len: u64) -> Option<Self> {
        Self::IEC_101.get(len as usize).copied().filter(|_| Self::IEC_101.contains(&self))
    }

    pub fn address_len(self) -> Option<u64> {
        (0..).zip(Self::IEC_101).find_map(|(len, protocol)| (protocol == self).then_some(len))
    }

    /// Whether its frames say which outstation they are for.
    pub fn has_addresses(self) -> bool {
        !self.properties().device_addresses.0.is_empty()
    }

    pub fn name(self) -> &'static str {
        self.properties().name
    }

    /// Those that a handshake can name.
    pub fn every() -> impl Iterator<Item = Self> {
        Self::framed().chain([Self::Transparent])
    }

    pub fn grammar(self, dialect: impl Into<Dialect>) -> Grammar {
        Grammar::new(self.get(), dialect.into())
    }
}

impl std::ops::Deref for ProtocolId {
    type Target = dyn Protocol;

    fn deref(&self) -> &Self::Target {
        self.get()
    }
}

/// In words, if the octets are one frame of any protocol.
pub fn describe(frame: &[u8]) -> Option<String> {
    let is_its = |protocol: &ProtocolId| protocol.is_frame(frame, Direction::Request.into());
    ProtocolId::framed().rfind(is_its)?.describe(frame)
}
