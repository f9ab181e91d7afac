//! Which way a frame goes, by its SCADA address and the config alone.

use std::collections::BTreeSet;

use sspp::{Address, Suite};

use super::drop_reason::DropReason;
use super::line_settings::Broadcast;
use super::settings::Settings;
use crate::scada::modbus::{Direction, Poll};
use crate::scada::{AddressMap, Grammar, Prefix, Protocol};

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
}

/// What a Modbus master has asked.
#[derive(Clone, Copy, Default)]
pub(super) struct Polls<'a> {
    pub latest: Option<Poll>,
    /// How the replies to all its polls begin.
    pub reply_starts: Option<&'a BTreeSet<[u8; 3]>>,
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
        let chooses = settings.is_multi_drop_master();
        let mut owners = AddressMap::default();
        // The config has no overlaps. If there were one, protection would win.
        for peer in &settings.peers {
            owners.claim(&peer.scada_addresses, Route::Peer(peer.address)).ok();
        }
        owners.claim(&settings.clear_addresses, Route::Clear).ok();
        // An ASCII device starts afresh at each colon, so it finds the frame in a readable message.
        let clear_drops_read_it = settings.protocol == Protocol::ModbusAscii
            && matches!(settings.session.suite, Suite::Cleartext | Suite::DangerUnkeyed);
        let needs_no_copy = settings.clear_addresses.is_empty() || clear_drops_read_it;
        Self {
            protocol: settings.protocol,
            only_peer: settings.peers.first().filter(|_| !chooses).map(|peer| peer.address),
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

    /// Refuses a frame that came this way with a source address that does not belong there.
    pub fn check_source(&self, from: Route, frame: &[u8], polls: Polls) -> Result<(), DropReason> {
        match (from, self.owner_of(frame)) {
            _ if self.only_peer.is_some() => Ok(()),
            (_, Some(owner)) if owner == from && !self.hides_another(from, frame, polls) => Ok(()),
            (Route::Peer(peer), None) => Err(DropReason::UnknownSource(peer)),
            (Route::Peer(peer), _) => Err(DropReason::ForeignAddress(peer)),
            _ => Err(DropReason::PlaintextRefused),
        }
    }

    fn owner_of(&self, response: &[u8]) -> Option<Route> {
        self.owners.owner(self.protocol.source(response)?)
    }

    /// A master that reads Modbus by length stops where the rule or its own request says, and takes
    /// what is left for its next reply. In a frame that keeps to both, the same octets are only
    /// register data.
    fn hides_another(&self, from: Route, frame: &[u8], polls: Polls) -> bool {
        let grammar = Grammar::Modbus(Direction::Response);
        let is_anothers = |rest: &[u8]| {
            self.owner_of(rest).is_some_and(|owner| owner != from)
                && match grammar.examine(rest) {
                    Prefix::Complete { .. } => true,
                    // The next genuine reply could complete it.
                    Prefix::Partial { .. } => polls
                        .reply_starts
                        .zip(rest.first_chunk())
                        .is_some_and(|(starts, start)| starts.contains(start)),
                    Prefix::Unruled | Prefix::Invalid => false,
                }
        };
        let is_as_expected = || {
            grammar.examine(frame) == (Prefix::Complete { len: frame.len() })
                && polls.latest.is_some_and(|poll| poll.is_fitted_by(frame))
        };
        self.protocol == Protocol::ModbusRtu
            && !is_as_expected()
            && (1..frame.len()).filter_map(|start| frame.get(start..)).any(is_anothers)
    }
}
