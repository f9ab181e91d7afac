//! The compact suites' key agreement: the messages and key schedule of the Noise pattern NNpsk0.
//!
//! OPN and ACK carry the two public keys, and are protected as any control message is. Noise's own
//! tags would only add to them.

use zeroize::Zeroizing;

use crate::crypto::{CryptoError, Hmac, Random, X25519, hkdf_sha256};
use crate::key::{KEY_LEN, LongTermKey};
use crate::wire::{Address, GROUP_MASK_LABEL, PUBLIC_KEY_LEN, Secret, SessionName};

const NOISE_NAME: &[u8; KEY_LEN] = b"Noise_NNpsk0_25519_AESGCM_SHA256";

type Key = Zeroizing<[u8; KEY_LEN]>;

/// One end's key pair, for one handshake.
pub(crate) struct Ephemeral {
    private: X25519,
    pub public: [u8; PUBLIC_KEY_LEN],
}

/// Which part this end had in a handshake, and the two addresses.
pub(crate) enum HandshakeRole {
    Opener { own: Address, peer: Address },
    Answerer { own: Address, peer: Address },
}

/// Noise's two transport keys, from which a session's keys are derived.
pub(crate) struct TransportKeys(pub Zeroizing<Vec<u8>>);

impl Ephemeral {
    pub fn new(random: &mut dyn Random) -> Result<Self, CryptoError> {
        let mut secret = Key::default();
        random.fill(&mut *secret)?;
        Self::with_secret(&secret)
    }

    pub fn with_secret(secret: &[u8; KEY_LEN]) -> Result<Self, CryptoError> {
        let private = X25519::new(secret)?;
        Ok(Self { public: private.public_key()?, private })
    }

    /// A public key of small order gives all zeros with every private key, so any will show it.
    pub fn is_usable(share: &[u8]) -> Result<bool, CryptoError> {
        Ok(X25519::new(&[1; PUBLIC_KEY_LEN])?.agree(share).is_some())
    }

    /// The peer's share must be usable.
    pub fn agree(
        &self,
        peer_share: &[u8],
        handshake_role: HandshakeRole,
        (key, psk_label): (&dyn LongTermKey, &[u8]),
    ) -> Result<TransportKeys, CryptoError> {
        let shared = self.private.agree(peer_share).ok_or_else(|| CryptoError::new("X25519"))?;
        let (addresses, [opn_share, ack_share]) = match handshake_role {
            HandshakeRole::Opener { own, peer } => ([own, peer], [&self.public, peer_share]),
            HandshakeRole::Answerer { own, peer } => ([peer, own], [peer_share, &self.public]),
        };
        let addresses = addresses.map(|address| address.get().to_be_bytes());
        let mut psk = Key::default();
        key.derive(&[psk_label, addresses.as_flattened()].concat(), &mut psk)?;
        split(&[&*psk, opn_share, ack_share, &shared])
    }
}

/// Noise's HKDF. It is spelt out, since some OpenSSL releases refuse the empty input of `Split`.
fn chain(chaining_key: &Key, input: &[u8]) -> Result<[Key; 2], CryptoError> {
    let [mut extracted, mut first, mut second] = [(); 3].map(|()| Key::default());
    Hmac::sha256(&**chaining_key)?.sign(input, &mut *extracted)?;
    let expander = Hmac::sha256(&*extracted)?;
    expander.sign(&[1], &mut *first)?;
    expander.sign(&Zeroizing::new([&first[..], &[2]].concat()), &mut *second)?;
    Ok([first, second])
}

fn split(inputs: &[&[u8]]) -> Result<TransportKeys, CryptoError> {
    let mut chaining_key = Key::new(*NOISE_NAME);
    for input in inputs {
        [chaining_key, _] = chain(&chaining_key, input)?;
    }
    let [first, second] = chain(&chaining_key, &[])?;
    Ok(TransportKeys(Zeroizing::new([&first[..], &second[..]].concat())))
}

impl TransportKeys {
    /// Hides a group's secret from whoever later gets the long-term key. Zeros, in other suites.
    pub fn group_mask(
        transport_keys: Option<&Self>,
        name: &SessionName,
    ) -> Result<Secret, CryptoError> {
        let mut mask = Secret::default();
        if let Some(Self(keys)) = transport_keys {
            hkdf_sha256(&name.salt(), keys, GROUP_MASK_LABEL, &mut *mask)?;
        }
        Ok(mask)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The answer is that of the `noiseprotocol` package for Python, after a whole handshake.
    #[test]
    fn the_keys_are_those_of_a_noise_library() {
        let [opener, answerer] = [[1; 32], [2; 32]].map(|key| X25519::new(&key).unwrap());
        let [opn_share, ack_share] = [&opener, &answerer].map(|end| end.public_key().unwrap());
        let shared = opener.agree(&ack_share).unwrap();
        let TransportKeys(keys) = split(&[&[3; 32], &opn_share, &ack_share, &shared]).unwrap();
        assert_eq!(
            hex::encode(&keys[..32]),
            "86d111fba7630a63d4ba95f416761268e578e8ca59c63bb7dd0a8c1a5b911e8e"
        );
        assert_eq!(
            hex::encode(&keys[32..]),
            "3a91d3d3ac4670723f2487ddaf0bebd4577769982efe0111d31e6f7a09508156"
        );
    }

    #[test]
    fn a_public_key_of_small_order_is_refused_and_is_no_failure() {
        let with_first =
            |first| std::array::from_fn::<u8, 32, _>(|at| if at == 0 { first } else { 0 });
        let usable = [0, 1, 9].map(|first| Ephemeral::is_usable(&with_first(first)).unwrap());
        assert_eq!(usable, [false, false, true]);
    }
}
