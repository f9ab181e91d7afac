//! Management requests from a master module to a field module, and their responses. What they
//! say is the caller's business. This is the appliance's own, and no interface for other programs.

use zeroize::Zeroizing;

use crate::crypto::{CryptoError, Random, hkdf_sha256};
use crate::ephemeral::{Ephemeral, HandshakeRole};
use crate::key::{KEY_LEN, LongTermKey, PresharedKey};
pub use crate::wire::management_code as code;
use crate::wire::{
    Address, CONTROL_HEADER_LEN, ENROLMENT_LABEL, FINGERPRINT_LABEL, PSK_LABEL, PUBLIC_KEY_LEN,
    ROTATION_LABEL, STATIC_KEY_LABEL,
};

/// A module's part in management.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ManagementRole {
    /// It sends requests, and takes none.
    Client,
    /// It takes requests, and sends none.
    Server,
}

/// Which of a peer's long-term keys protects a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum KeyChoice {
    /// The one in use.
    Current,
    /// The one that is to follow it.
    Next,
}

/// A public key in a rotation.
pub type Share = [u8; PUBLIC_KEY_LEN];

/// One end's half of the key agreement that makes a new long-term key.
pub struct Rotation(Ephemeral);

impl Rotation {
    /// With a new key pair.
    pub fn new(random: &mut dyn Random) -> Result<Self, CryptoError> {
        Ephemeral::new(random).map(Self)
    }

    /// With this private key, which a new master keeps until it has been enrolled.
    pub fn with_secret(secret: &[u8; KEY_LEN]) -> Result<Self, CryptoError> {
        Ephemeral::with_secret(secret).map(Self)
    }

    /// The first key between a site and a new master, which share nothing yet.
    pub fn first_key(
        self,
        role: ManagementRole,
        addresses: (Address, Address),
        peer_share: &Share,
    ) -> Result<Option<Zeroizing<[u8; KEY_LEN]>>, CryptoError> {
        self.finish(role, addresses, peer_share, &PresharedKey::new(&[0; KEY_LEN])?)
    }

    /// What the other end needs.
    pub fn share(&self) -> Share {
        self.0.public
    }

    /// The key that follows `key`. `None` if the peer's share is of small order.
    pub fn finish(
        self,
        role: ManagementRole,
        (own, peer): (Address, Address),
        peer_share: &Share,
        key: &dyn LongTermKey,
    ) -> Result<Option<Zeroizing<[u8; KEY_LEN]>>, CryptoError> {
        if !Ephemeral::is_usable(peer_share)? {
            return Ok(None);
        }
        let (handshake_role, shares) = match role {
            ManagementRole::Client => {
                (HandshakeRole::Opener { own, peer }, [self.share(), *peer_share])
            }
            ManagementRole::Server => {
                (HandshakeRole::Answerer { own, peer }, [*peer_share, self.share()])
            }
        };
        // Not the handshake's label, so that being able to open sessions does not give the key.
        let transport_keys = self.0.agree(peer_share, handshake_role, (key, ROTATION_LABEL))?;
        let mut next_key = Zeroizing::new([0; KEY_LEN]);
        hkdf_sha256(shares.as_flattened(), &transport_keys.0, ROTATION_LABEL, &mut *next_key)?;
        Ok(Some(next_key))
    }
}

/// Shows that whoever holds the long-term key itself, and not only its sessions, means these
/// shares of an enrolment: the new master's, and in the response then the site's.
pub type EnrolmentTag = [u8; 16];

/// The tag of these shares.
pub fn enrolment_tag(key: &dyn LongTermKey, shares: &[Share]) -> Result<EnrolmentTag, CryptoError> {
    let mut whole = [0; KEY_LEN];
    key.derive(&[ENROLMENT_LABEL, shares.as_flattened()].concat(), &mut whole)?;
    Ok(whole.first_chunk().copied().unwrap_or_default())
}

/// Names a key, and is of no help in finding it.
pub fn key_fingerprint(key: &dyn LongTermKey) -> Result<[u8; 8], CryptoError> {
    let mut whole = [0; KEY_LEN];
    key.derive(FINGERPRINT_LABEL, &mut whole)?;
    Ok(whole.first_chunk().copied().unwrap_or_default())
}

/// Whether an endpoint could ask a [`LongTermKey`] to derive this. False for the context of a
/// rotation or an enrolment.
pub fn is_for_control_message(context: &[u8]) -> bool {
    let kinds = [(STATIC_KEY_LABEL, CONTROL_HEADER_LEN), (PSK_LABEL, 2 * size_of::<u16>())];
    kinds
        .iter()
        .any(|&(label, len)| context.strip_prefix(label).is_some_and(|rest| rest.len() == len))
}
