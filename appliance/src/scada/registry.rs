//! The protocols that the appliance carries.

use super::frame::{Dialect, Direction};
use super::grammar::Grammar;
use super::protocol::Protocol;
use super::{dnp3, modbus};

macro_rules! register {
    ($($id:ident => $protocol:expr,)+) => {
        /// Names a protocol, and dereferences to it.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum ProtocolId {
            $($id),+
        }

        impl ProtocolId {
            pub const ALL: &[Self] = &[$(Self::$id),+];

            fn get(self) -> &'static dyn Protocol {
                match self {
                    $(Self::$id => &$protocol),+
                }
            }
        }
    };
}

register! {
    Dnp3 => dnp3::Dnp3,
    ModbusRtu => modbus::ModbusRtu,
    ModbusAscii => modbus::ModbusAscii,
}

impl ProtocolId {
    pub fn name(self) -> &'static str {
        self.properties().name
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
    let is_its = |protocol: &&ProtocolId| protocol.is_frame(frame, Direction::Request.into());
    ProtocolId::ALL.iter().find(is_its)?.describe(frame)
}
