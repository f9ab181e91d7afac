//! Where a frame goes on the line, or came from.

use sspp::Address;

use crate::scada::transactions::Via;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Route {
    Peer(Address),
    /// In plaintext, to or from a drop that has no unit.
    Clear,
    Broadcast,
}

impl Route {
    pub fn peer(self) -> Option<Address> {
        if let Self::Peer(peer) = self { Some(peer) } else { None }
    }

    pub fn via(self) -> Via {
        match self {
            Self::Peer(peer) => Via::Unit(peer.get()),
            Self::Clear => Via::Clear,
            Self::Broadcast => Via::AllUnits,
        }
    }
}
