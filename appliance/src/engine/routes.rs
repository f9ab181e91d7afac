//! Which way a frame goes, by its SCADA address and the config alone.

use sspp::Address;

use super::line_settings::{Broadcast, Role, Topology};
use super::settings::Settings;
use crate::scada::{AddressMap, Protocol};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Route {
    Peer(Address),
    /// In plaintext, to or from a drop that has no unit.
    Clear,
    Broadcast,
}

pub(super) struct Routes {
    protocol: Protocol,
    /// Where everything goes, unless this is a multi-drop master unit.
    only_peer: Option<Address>,
    owners: AddressMap<Route>,
    /// Each way that a broadcast goes.
    pub broadcast_routes: &'static [Route],
}

impl Routes {
    pub fn new(settings: &Settings) -> Self {
        let chooses = settings.role == Role::Master && settings.topology != Topology::PointToPoint;
        let mut owners = AddressMap::default();
        // The config has no overlaps. If there were one, protection would win.
        for peer in &settings.peers {
            owners.claim(&peer.scada_addresses, Route::Peer(peer.address)).ok();
        }
        owners.claim(&settings.clear_addresses, Route::Clear).ok();
        Self {
            protocol: settings.protocol,
            only_peer: settings.peers.first().filter(|_| !chooses).map(|peer| peer.address),
            owners,
            broadcast_routes: match (settings.broadcast, settings.clear_addresses.is_empty()) {
                (Broadcast::Off, _) => &[],
                (Broadcast::Group, true) => &[Route::Broadcast],
                // A clear drop that frames by length is out of step for a while after ciphertext.
                (Broadcast::Group, false) => &[Route::Clear, Route::Broadcast],
            },
        }
    }

    /// `None` if nobody has the address, or if it has yet to arrive.
    pub fn to(&self, frame: &[u8]) -> Option<Route> {
        match self.only_peer {
            Some(peer) => Some(Route::Peer(peer)),
            None if self.protocol.is_broadcast(frame) => Some(Route::Broadcast),
            None => self.owners.owner(self.protocol.destination(frame)?),
        }
    }

    /// Whether a frame that came this way has a source address that belongs there.
    pub fn allows(&self, from: Route, frame: &[u8]) -> bool {
        self.only_peer.is_some()
            || self.protocol.source(frame).and_then(|source| self.owners.owner(source))
                == Some(from)
    }
}
