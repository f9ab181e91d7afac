//! What the appliance needs in order to manage far units, and to change a running endpoint.

use std::time::Duration;

use super::Endpoint;
use crate::crypto::CryptoError;
use crate::key::LongTermKey;
use crate::orders::{KeyChoice, Mail};
use crate::time::Instant;
use crate::wire::Address;

#[doc(hidden)]
impl Endpoint {
    /// Writes an ORD, unless there is no session or a data message is under way.
    pub fn send_order(
        &mut self,
        peer: Address,
        order: (&[u8], KeyChoice),
        now: Instant,
        line: &mut Vec<u8>,
    ) -> Result<bool, CryptoError> {
        let idle_peer = self.peers.get_mut(&peer).filter(|_| self.sending.is_none());
        idle_peer.map_or(Ok(false), |peer| peer.send_order(order, &mut self.local, now, line))
    }

    /// Writes the one RPT that answers this peer's latest order.
    pub fn send_report(
        &mut self,
        peer: Address,
        text: &[u8],
        line: &mut Vec<u8>,
    ) -> Result<bool, CryptoError> {
        let idle_peer = self.peers.get_mut(&peer).filter(|_| self.sending.is_none());
        idle_peer.map_or(Ok(false), |peer| peer.send_report(text, &mut self.local, line))
    }

    /// The latest order or report, if not yet taken.
    pub fn take_mail(&mut self) -> Option<Mail> {
        self.local.mail.take()
    }

    /// Who sent the latest control message with a good tag, if not yet taken. It may be a recording.
    pub fn take_vouched(&mut self) -> Option<Address> {
        self.local.vouched.take()
    }

    /// Where we give orders, the key becomes current as soon as the peer uses it. Where we obey
    /// them, it only opens orders.
    pub fn set_next_key(&mut self, peer: Address, key: Option<Box<dyn LongTermKey>>) {
        if let Some(peer) = self.peers.get_mut(&peer) {
            peer.set_next_key(key);
        }
    }

    /// Call only once the next key is safely stored.
    pub fn promote_next_key(&mut self, peer: Address) {
        if let Some(peer) = self.peers.get_mut(&peer) {
            peer.promote_next_key();
        }
    }

    /// Wipes its keys and sessions, without telling it, and renews our group.
    pub fn remove_peer(&mut self, peer: Address) {
        if self.peers.remove(&peer).is_some() {
            self.renew_group();
        }
    }

    /// Open sessions keep their lifetime.
    pub fn set_time_limits(&mut self, session_lifetime: Duration, max_delay: Duration) {
        self.local.settings.session_lifetime = session_lifetime;
        self.local.settings.max_delay = max_delay;
    }
}
