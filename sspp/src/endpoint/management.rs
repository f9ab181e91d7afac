//! What the appliance needs in order to manage far units, and to change a running endpoint.

use super::Endpoint;
use crate::crypto::{AesMode, CryptoError, random_array};
use crate::data::{DataKeys, Sealer};
use crate::key::LongTermKey;
use crate::management::KeyChoice;
use crate::settings::Settings;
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
            Sequence::Data(DataSequence { session_id, timestamp_ms: 1, number: None, queue_ms: 0 });
        let mut sealer =
            Sealer::start(keys, &Header::new(settings.address, peer, sequence), None, line)?;
        sealer.push(&[0], line)?;
        sealer.finish(&[], |_, _| Ok(None), line).map(drop)
    }

    /// Writes a REQ, unless there is no session or a data message is under way.
    pub fn send_request(
        &mut self,
        peer: Address,
        request: (&[u8], KeyChoice),
        now: Instant,
        line: &mut Vec<u8>,
    ) -> Result<bool, CryptoError> {
        let idle_peer = self.peers.get_mut(&peer).filter(|_| self.sending.is_none());
        let Some(peer) = idle_peer else { return Ok(false) };
        let Some(draft) = peer.draft_request(request, &mut self.local, now)? else {
            return Ok(false);
        };
        peer.send_whole(draft, &mut self.local, now, line).map(|()| true)
    }

    /// Writes the one RSP that answers this peer's latest request. If that came in fragments, it
    /// goes to the outbox instead.
    pub fn send_response(
        &mut self,
        peer: Address,
        text: &[u8],
        now: Instant,
        line: &mut Vec<u8>,
    ) -> Result<bool, CryptoError> {
        let is_idle = self.sending.is_none();
        let peer = self.peers.get_mut(&peer).filter(|peer| is_idle || peer.answers_in_fragments);
        peer.map_or(Ok(false), |peer| peer.send_response(text, &mut self.local, now, line))
    }

    /// At a client, the key becomes current as soon as the peer uses it. At a server, it only
    /// opens requests.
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

    /// Takes the time limits, the other master and the kind of proof, which can change while it
    /// runs. Open sessions keep their lifetime, and a sender's new kind of proof renews its group.
    pub fn reconfigure(&mut self, new: &Settings) {
        let settings = &mut self.local.settings;
        (settings.session_lifetime, settings.max_delay) = (new.session_lifetime, new.max_delay);
        settings.other_master = new.other_master;
        if std::mem::replace(&mut settings.broadcast_proof, new.broadcast_proof)
            != new.broadcast_proof
        {
            self.renew_group();
        }
    }
}
