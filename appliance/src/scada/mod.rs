//! What the appliance knows of SCADA protocols. Each is a module that implements [`Protocol`], and
//! a line in `registry.rs`.
//!
//! A new protocol's module also supplies three smaller traits, most of whose methods have defaults:
//! `Packing` for the compact suites, `Transactions` to match replies, and `ReleaseRules` if frames
//! may go out early. The daemon, `pair` and `provision` then accept the new name. Its number goes
//! in `docs/protocol.md`. `ssppctl survey` and the rig have their own knowledge of each protocol.

mod addresses;
mod delimiters;
pub mod dnp3;
mod frame;
mod framer;
mod grammar;
pub mod iec101;
pub mod modbus;
mod packing;
mod protocol;
mod registry;
pub mod release;
mod search;
mod timeouts;
pub mod transactions;
mod transparent;

pub use addresses::{AddressMap, AddressSet};
pub use delimiters::Delimiters;
pub use frame::*;
pub(crate) use framer::{Framed, Framer, Silences};
pub use grammar::Grammar;
pub use modbus::ascii;
pub use protocol::{Properties, Protocol};
pub use registry::{ProtocolId, describe};
