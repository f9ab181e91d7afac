//! ECDSA on P-256 with SHA-256.
//!
//! Each signature's nonce is OpenSSL's own, which it makes from its generator, the key and the
//! message. So these are the only octets on the line that the caller's `Random` does not decide.
//!
//! Nothing is precomputed. OpenSSL has deprecated the calls for that, a token that is used twice
//! gives away the key, and a signature takes far less than a character's time.

use openssl::bn::{BigNum, BigNumContext};
use openssl::ec::{EcGroup, EcKey, EcPoint, PointConversionForm};
use openssl::ecdsa::EcdsaSig;
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private, Public};
use openssl::sign::{Signer, Verifier};
use zeroize::Zeroizing;

use super::{CryptoError, Random, checked};

const SCALAR_LEN: usize = 32;
pub(crate) const SIGNATURE_LEN: usize = 2 * SCALAR_LEN;
pub(crate) const POINT_LEN: usize = 1 + SCALAR_LEN;
/// One draw in 2^32 is no private key.
const MAX_DRAWS: usize = 4;

pub(crate) struct SigningKey {
    key: PKey<Private>,
    pub public: VerifyingKey,
}

impl SigningKey {
    pub fn new(random: &mut dyn Random) -> Result<Self, CryptoError> {
        let mut secret = Zeroizing::new([0; SCALAR_LEN]);
        for _ in 0..MAX_DRAWS {
            random.fill(&mut *secret)?;
            if let Some(key) = Self::from_secret(&secret)? {
                return Ok(key);
            }
        }
        Err(CryptoError::new("the random source gives no private key"))
    }

    /// `None` unless it is from 1 to one less than the curve's order.
    fn from_secret(secret: &[u8; SCALAR_LEN]) -> Result<Option<Self>, CryptoError> {
        checked(|| {
            let curve = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1)?;
            let (mut context, mut order) = (BigNumContext::new_secure()?, BigNum::new()?);
            curve.order(&mut order, &mut context)?;
            // A secure number is wiped when it is freed.
            let mut scalar = BigNum::new_secure()?;
            scalar.copy_from_slice(secret)?;
            scalar.set_const_time();
            if scalar.num_bits() == 0 || scalar >= order {
                return Ok(None);
            }
            let mut point = EcPoint::new(&curve)?;
            point.mul_generator2(&curve, &scalar, &mut context)?;
            let key = PKey::from_ec_key(EcKey::from_private_components(&curve, &scalar, &point)?)?;
            let octets = point.to_bytes(&curve, PointConversionForm::COMPRESSED, &mut context)?;
            let public = octets.try_into().ok().and_then(VerifyingKey::new);
            Ok(public.map(|public| Self { key, public }))
        })
    }

    /// `r` and then `s`.
    pub fn sign(&self, text: &[u8]) -> Result<Vec<u8>, CryptoError> {
        checked(|| {
            let der = Signer::new(MessageDigest::sha256(), &self.key)?.sign_oneshot_to_vec(text)?;
            let (signature, len) = (EcdsaSig::from_der(&der)?, SCALAR_LEN as i32);
            Ok([signature.r().to_vec_padded(len)?, signature.s().to_vec_padded(len)?].concat())
        })
    }
}

#[derive(Clone)]
pub(crate) struct VerifyingKey {
    key: PKey<Public>,
    pub point: [u8; POINT_LEN],
}

impl VerifyingKey {
    /// `None` unless it is a compressed point of the curve.
    pub fn new(point: [u8; POINT_LEN]) -> Option<Self> {
        let key = checked(|| {
            let curve = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1)?;
            let point = EcPoint::from_bytes(&curve, &point, &mut *BigNumContext::new()?)?;
            PKey::from_ec_key(EcKey::from_public_key(&curve, &point)?)
        });
        key.ok().map(|key| Self { key, point })
    }

    /// OpenSSL calls some wrong signatures an error. Anyone can send one, so we just refuse it.
    pub fn verifies(&self, text: &[u8], signature: &[u8; SIGNATURE_LEN]) -> bool {
        let (r, s) = signature.split_at(SCALAR_LEN);
        let verdict = checked(|| {
            let (r, s) = (BigNum::from_slice(r)?, BigNum::from_slice(s)?);
            let der = EcdsaSig::from_private_components(r, s)?.to_der()?;
            Verifier::new(MessageDigest::sha256(), &self.key)?.verify_oneshot(&der, text)
        });
        verdict.unwrap_or(false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn octets<const N: usize>(text: &str) -> [u8; N] {
        hex::decode(text).unwrap().try_into().unwrap()
    }

    #[test]
    fn matches_rfc_6979_appendix_a_2_5() {
        let secret = octets("c9afa9d845ba75166b5c215767b1d6934e50c3db36e89b127b8a622b120f6721");
        let key = SigningKey::from_secret(&secret).unwrap().unwrap();
        let point = "0360fed4ba255a9d31c961eb74c6356d68c049b8923b61fa6ce669622e60f29fb6";
        assert_eq!(hex::encode(key.public.point), point);
        let published = octets(
            "efd48b2aacb6a8fd1140dd9cd45e81d69d2c877b56aaf991c34d0ea84eaf3716\
             f7cb1c942d657c41d436c7a1b6e29f65f3e900dbb9aff4064dc4ab2f843acda8",
        );
        assert!(key.public.verifies(b"sample", &published));
        assert!(!key.public.verifies(b"simple", &published));
        let [one, other] = [(); 2].map(|()| key.sign(b"sample").unwrap());
        assert_ne!(one[..SCALAR_LEN], other[..SCALAR_LEN], "a nonce was used twice");
        assert!(key.public.verifies(b"sample", &one.try_into().unwrap()));
    }

    #[test]
    fn what_is_out_of_range_is_no_key_and_no_signature() {
        let key = SigningKey::from_secret(&[1; SCALAR_LEN]).unwrap().unwrap();
        for octet in [0, 0xFF] {
            assert!(SigningKey::from_secret(&[octet; SCALAR_LEN]).unwrap().is_none());
            assert!(VerifyingKey::new([octet; POINT_LEN]).is_none());
            assert!(!key.public.verifies(b"", &[octet; SIGNATURE_LEN]));
        }
    }
}
