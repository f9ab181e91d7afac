//! Which way a frame goes, by its SCADA address and the config alone.

use sspp::Address;

use crate::engine::drop_reason::DropReason;
use crate::engine::line_settings::Broadcast;
use crate::engine::route::Route;
use crate::engine::settings::Settings;
use crate::scada::transactions::Transactions;
use crate::scada::{AddressMap, ProtocolId};

pub struct Routes {
    protocol: ProtocolId,
    /// Where everything goes, unless this is a multi-drop master unit.
    only_peer: Option<Address>,
    owners: AddressMap<Route>,
    /// Each way that a broadcast goes.
    pub broadcast_routes: &'static [Route],
}

impl Routes {
    pub fn new(settings: &Settings) -> Self {
        let mut owners = AddressMap::default();
        // The config has no overlaps. If there were one, protection would win.
        for peer in &settings.peers {
            owners.claim(&peer.scada_addresses, Route::Peer(peer.address)).ok();
        }
        owners.claim(&settings.clear_addresses, Route::Clear).ok();
        // A device that starts afresh at each start character finds the frame in a readable message.
        let clear_drops_read_it =
            settings.protocol.properties().is_text && !settings.session.suite.is_encrypted();
        let needs_no_copy = settings.clear_addresses.is_empty() || clear_drops_read_it;
        Self {
            protocol: settings.protocol,
            only_peer: settings.only_peer(),
            owners,
            broadcast_routes: match (settings.broadcast, needs_no_copy) {
                (Broadcast::Off, _) => &[],
                (_, true) => &[Route::Broadcast],
                // A clear drop that frames by length is out of step for a while after ciphertext.
                (_, false) => &[Route::Clear, Route::Broadcast],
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

    pub fn leads(&self, frame: &[u8], route: Route) -> bool {
        match self.to(frame) {
            _ if self.only_peer.is_some() => true,
            Some(Route::Broadcast) => self.broadcast_routes.contains(&route),
            to => to == Some(route),
        }
    }

    /// Refuses a frame that came this way with a source address that does not belong there, or that
    /// the master could read as holding such a frame.
    pub fn check_source(
        &self,
        from: Route,
        frame: &[u8],
        transactions: &dyn Transactions,
    ) -> Result<(), DropReason> {
        let is_foreign = |address| self.owners.owner(address).is_some_and(|owner| owner != from);
        let source = self.protocol.source(frame);
        match (from, source.and_then(|address| self.owners.owner(address))) {
            _ if self.only_peer.is_some() => Ok(()),
            _ if source.is_none() && transactions.awaits_answer_from(from.via()) => Ok(()),
            (Route::Peer(peer), _) if source.is_none() => Err(DropReason::NotAsked(peer)),
            (_, Some(owner)) if owner == from && !transactions.hides_frame(frame, &is_foreign) => {
                Ok(())
            }
            (Route::Peer(peer), None) => Err(DropReason::UnknownSource(peer)),
            (Route::Peer(peer), _) => Err(DropReason::ForeignAddress(peer)),
            _ => Err(DropReason::PlaintextRefused),
        }
    }
}
