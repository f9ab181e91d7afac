//! What the appliance needs in order to manage far units, and to change a running endpoint.

use std::time::Duration;

use super::Endpoint;
use crate::crypto::{AesMode, CryptoError, random_array};
use crate::data::{DataKeys, Sealer};
use crate::key::LongTermKey;
use crate::orders::{KeyChoice, Mail};
use crate::time::Instant;
use crate::wire::{Address, DataSequence, Header, Sequence};

#[doc(hidden)]
impl Endpoint {
    /// Writes a data message on a session that nobody has. A peer answers that with ERR under its
    /// own key, whereas it ignores a handshake under a wrong one.
    pub fn send_probe(&mut self, peer: Address, line: &mut Vec<u8>) -> Result<(), CryptoError> {
        let [id, secret @ ..]: [u8; 33] = random_array(&mut *self.local.random)?;
        let (settings, session_id) = (&self.local.settings, id.max(1));
        let route = (settings.address.get(), peer.get());
        let keys = DataKeys::derive(settings, &secret, &secret, route, AesMode::EncryptBlocks)?;
        let sequence =
            Sequence::Data(DataSequence { session_id, stamp_ms: 1, number: None, queue_ms: 0 });
        let mut sealer =
            Sealer::start(keys, &Header::new(settings.address, peer, sequence), None, line)?;
        sealer.push(&[0], line)?;
        sealer.finish(None, line).map(drop)
    }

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

    /// Who sent the latest control message that cannot be an old recording, if not yet taken.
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
