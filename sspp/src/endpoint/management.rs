//! What the appliance needs in order to manage far units, and to change a running endpoint.

use super::Endpoint;
use crate::crypto::{AesMode, CryptoError, random_array};
use crate::data::{DataKeys, Sealer};
use crate::key::LongTermKey;
use crate::management::KeyChoice;
use crate::peer::Peer;
use crate::proof::BroadcastProof;
use crate::protection::Protection;
use crate::settings::{GroupRole, Settings};
use crate::time::Instant;
use crate::wire::{Address, DataSequence, Header, Sequence};

#[doc(hidden)]
impl Endpoint {
    /// Whether a call that has gone unanswered should be repeated at once, under the next key.
    #[doc(hidden)]
    pub fn has_untried_key(&self, peer: Address) -> bool {
        self.peers.get(&peer).is_some_and(|peer| peer.has_untried_key(&self.local))
    }

    /// Writes a data message on a session that nobody has. A peer answers that with ERR under its
    /// own key, whereas it ignores a handshake under a wrong one.
    pub fn send_probe(&mut self, peer: Address, line: &mut Vec<u8>) -> Result<(), CryptoError> {
        let [id, secret @ ..]: [u8; 33] = random_array(&mut *self.local.random)?;
        let settings = self.peers.get(&peer).map(|peer| peer.opening(&self.local));
        let (settings, session_id) = (settings.as_ref().unwrap_or(&self.local.settings), id.max(1));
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

    /// Open sessions keep their lifetime. After a change of suite, give each peer its
    /// [protections](Self::set_protections).
    pub fn reconfigure(&mut self, new: &Settings) {
        let old = std::mem::replace(&mut self.local.settings, new.clone());
        self.local.settings.boot_number = old.boot_number;
        self.decoder.knows_compact |= new.suite.is_compact();
        if old.character_time != new.character_time {
            self.peers.values_mut().for_each(|peer| peer.on_new_speed(new));
        }
        let group = |it: &Settings| it.group_role.map(|role| (role, it.broadcast_proof));
        let needs_proof = |it| group(it).map(|(_, proof)| proof != BroadcastProof::GroupKey);
        match new.group_role.or(old.group_role) {
            Some(GroupRole::Sender) if group(&old) != group(new) => self.start_new_groups(),
            // What its sessions were granted no longer holds.
            Some(GroupRole::Member) if needs_proof(&old) != needs_proof(new) => {
                self.forget_sessions()
            }
            _ => {}
        }
    }

    /// The suites that this peer may have. Sessions are opened in the first, until the peer refuses
    /// it. With none given, it has ours.
    pub fn set_protections(&mut self, peer: Address, protections: &[Protection]) {
        if let Some(peer) = self.peers.get_mut(&peer) {
            peer.set_protections(protections, &self.local.settings);
            self.decoder.knows_compact |= peer.may_be_compact();
        }
    }

    /// Without telling the peers.
    pub fn forget_sessions(&mut self) {
        self.peers.values_mut().for_each(Peer::forget_sessions);
    }

    /// The peer has said that it is moving to this one of its suites.
    pub fn turn_to(&mut self, peer: Address, protection: Protection, now: Instant) {
        if let Some(peer) = self.peers.get_mut(&peer) {
            peer.turn_to(Some(protection), now);
        }
    }

    /// Of the data messages to and from this peer.
    pub fn protection(&self, peer: Address) -> Protection {
        self.peers.get(&peer).map_or(self.local.settings.protection(), Peer::protection)
    }
}
