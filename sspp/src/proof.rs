//! What shows that a broadcast is from the group's sender, and not from another member.

use crate::crypto::ecdsa::{POINT_LEN, SIGNATURE_LEN, SigningKey, VerifyingKey};
use crate::crypto::{CryptoError, Hmac, Random, tags_match};
use crate::wire::{Address, BROADCAST_LABEL, COMPACT_TAG_LENS, SHARE_LEN, Secret};

/// With the longest tags and frame, a message then still fits the link layer's limit.
const MAX_SLOTS: usize = 128;

/// How a group's sender authenticates its broadcasts.
///
/// A member takes either of the last two, and the first only if that is its own setting.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum BroadcastProof {
    /// One tag, which any member could make.
    GroupKey,
    /// A tag for each member, under a key that the others lack.
    PerSite,
    /// ECDSA on P-256.
    Signature,
}

impl BroadcastProof {
    /// Its length on the line, before escaping. `None` if a group cannot have so many members.
    pub fn octets(self, member_count: usize, tag_len: usize) -> Option<usize> {
        match self {
            Self::GroupKey => Some(tag_len),
            Self::PerSite => (member_count <= MAX_SLOTS).then(|| member_count.max(1) * tag_len + 1),
            Self::Signature => Some(SIGNATURE_LEN),
        }
    }

    /// What its key adds to each handshake.
    #[doc(hidden)]
    pub fn credential_octets(self) -> usize {
        match self {
            Self::GroupKey => 0,
            Self::PerSite => 1 + SHARE_LEN,
            Self::Signature => POINT_LEN,
        }
    }
}

/// A member, and how often its long-term key has changed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Member {
    pub peer: Address,
    pub key_changes: u32,
}

pub(crate) struct Slot {
    member: Member,
    key: Secret,
    mac: Hmac,
}

impl Slot {
    fn new(member: Member, random: &mut dyn Random) -> Result<Self, CryptoError> {
        let mut key = Secret::default();
        random.fill(&mut *key)?;
        Ok(Self { member, mac: Hmac::sha256(&*key)?, key })
    }
}

/// The sender's side.
pub(crate) enum Prover {
    PerSite(Vec<Slot>),
    Signature(SigningKey),
}

/// What a member checks proofs with.
pub(crate) enum Credential {
    Slot { index: u8, key: Secret },
    PublicKey(VerifyingKey),
}

/// `ending` is the count of slots, if there are any.
fn text(period_salt: [u8; 4], content: &[u8], ending: &[u8]) -> Vec<u8> {
    [BROADCAST_LABEL, &period_salt, content, ending].concat()
}

impl Prover {
    pub fn new(kind: BroadcastProof, random: &mut dyn Random) -> Result<Option<Self>, CryptoError> {
        Ok(match kind {
            BroadcastProof::GroupKey => None,
            BroadcastProof::PerSite => Some(Self::PerSite(Vec::new())),
            BroadcastProof::Signature => Some(Self::Signature(SigningKey::new(random)?)),
        })
    }

    /// The same for each handshake, so that a replayed OPN changes nothing. But an old long-term
    /// key must not give the present one. `None` if there is no slot left.
    pub fn credential(
        &mut self,
        member: Member,
        random: &mut dyn Random,
    ) -> Result<Option<Credential>, CryptoError> {
        let slots = match self {
            Self::Signature(key) => return Ok(Some(Credential::PublicKey(key.public.clone()))),
            Self::PerSite(slots) => slots,
        };
        let index = slots.iter().position(|slot| slot.member.peer == member.peer);
        let index = index.unwrap_or(slots.len());
        match slots.get_mut(index) {
            Some(slot) if slot.member == member => {}
            Some(slot) => *slot = Slot::new(member, random)?,
            None if index < MAX_SLOTS => slots.push(Slot::new(member, random)?),
            None => {}
        }
        Ok(slots
            .get(index)
            .map(|slot| Credential::Slot { index: index as u8, key: slot.key.clone() }))
    }

    pub fn proof_len(&self, tag_len: usize) -> Option<usize> {
        match self {
            Self::Signature(_) => BroadcastProof::Signature.octets(0, tag_len),
            Self::PerSite(slots) => BroadcastProof::PerSite.octets(slots.len(), tag_len),
        }
    }

    pub fn prove(
        &self,
        period_salt: [u8; 4],
        content: &[u8],
        tag_len: usize,
    ) -> Result<Vec<u8>, CryptoError> {
        let slots = match self {
            Self::Signature(key) => return key.sign(&text(period_salt, content, &[])),
            Self::PerSite(slots) => slots,
        };
        let count = slots.len().max(1);
        let (text, mut proof) =
            (text(period_salt, content, &[count as u8]), vec![0; count * tag_len]);
        for (slot, tag) in slots.iter().zip(proof.chunks_mut(tag_len)) {
            slot.mac.sign(&text, tag)?;
        }
        proof.push(count as u8);
        Ok(proof)
    }
}

impl Credential {
    /// If the message ends in a right proof, returns all that comes before that.
    pub fn check<'a>(
        &self,
        period_salt: [u8; 4],
        message: &'a [u8],
        tag_len: usize,
    ) -> Result<Option<&'a [u8]>, CryptoError> {
        match self {
            Self::PublicKey(key) => {
                let is_right = |(content, signature): &(&[u8], &_)| {
                    key.verifies(&text(period_salt, content, &[]), signature)
                };
                Ok(message.split_last_chunk().filter(is_right).map(|(content, _)| content))
            }
            Self::Slot { index, key } => {
                let Some((content, tag, count)) = split_slot(message, *index, tag_len) else {
                    return Ok(None);
                };
                let mut room = [0; *COMPACT_TAG_LENS.end()];
                let expected = room.get_mut(..tag_len).unwrap_or_default();
                Hmac::sha256(&**key)?.sign(&text(period_salt, content, &[count]), expected)?;
                Ok(tags_match(expected, tag).then_some(content))
            }
        }
    }
}

/// What comes before the proof, this slot's tag, and the count of slots.
fn split_slot(message: &[u8], index: u8, tag_len: usize) -> Option<(&[u8], &[u8], u8)> {
    let (&count, rest) = message.split_last().filter(|&(&n, _)| usize::from(n) <= MAX_SLOTS)?;
    let content_len = rest.len().checked_sub(usize::from(count) * tag_len)?;
    let (content, tags) = rest.split_at_checked(content_len)?;
    Some((content, tags.chunks(tag_len).nth(index.into())?, count))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SALT: [u8; 4] = [0; 4];
    const TAG_LEN: usize = 8;
    const CONTENT: &[u8] = b"header and body";

    struct Seeded(fastrand::Rng);

    impl Random for Seeded {
        fn fill(&mut self, octets: &mut [u8]) -> Result<(), CryptoError> {
            self.0.fill(octets);
            Ok(())
        }
    }

    struct Sender(Prover, Seeded);

    impl Sender {
        fn new(kind: BroadcastProof) -> Self {
            let mut random = Seeded(fastrand::Rng::with_seed(1));
            Self(Prover::new(kind, &mut random).unwrap().unwrap(), random)
        }

        fn give(&mut self, peer: u16, key_changes: u32) -> Option<Credential> {
            let member = Member { peer: Address::new(peer).unwrap(), key_changes };
            self.0.credential(member, &mut self.1).unwrap()
        }

        fn message(&self) -> Vec<u8> {
            [CONTENT, &self.0.prove(SALT, CONTENT, TAG_LEN).unwrap()].concat()
        }
    }

    fn takes(member: &Credential, message: &[u8]) -> bool {
        member.check(SALT, message, TAG_LEN).unwrap().is_some()
    }

    #[test]
    fn a_proof_is_for_one_content_one_period_and_one_length() {
        for kind in [BroadcastProof::PerSite, BroadcastProof::Signature] {
            let mut sender = Sender::new(kind);
            let members = [2, 3, 4].map(|peer| sender.give(peer, 0).unwrap());
            let message = sender.message();
            assert_eq!(Some(message.len() - CONTENT.len()), kind.octets(3, TAG_LEN));
            for member in &members {
                assert_eq!(member.check(SALT, &message, TAG_LEN).unwrap(), Some(CONTENT));
                assert_eq!(member.check([0, 0, 0, 1], &message, TAG_LEN).unwrap(), None);
                assert!((0..message.len()).all(|len| !takes(member, &message[..len])));
                let (_, tags) = message.split_last().unwrap();
                assert!(!takes(member, &[tags, &[0; TAG_LEN], &[4]].concat()));
            }
            for at in 0..message.len() {
                let mut changed = message.clone();
                changed[at] ^= 1;
                let is_in_slot = kind == BroadcastProof::PerSite
                    && (CONTENT.len()..message.len() - 1).contains(&at);
                let takers = members.iter().filter(|member| takes(member, &changed)).count();
                assert_eq!(takers, if is_in_slot { 2 } else { 0 }, "{kind:?} {at}");
            }
        }
    }

    #[test]
    fn a_site_key_outlasts_handshakes_but_not_the_long_term_key() {
        let mut sender = Sender::new(BroadcastProof::PerSite);
        let [first, other, again] = [2, 3, 2].map(|peer| sender.give(peer, 0).unwrap());
        assert!([&first, &other, &again].iter().all(|member| takes(member, &sender.message())));
        let rotated = sender.give(2, 1).unwrap();
        let message = sender.message();
        assert_eq!([first, other, rotated].map(|m| takes(&m, &message)), [false, true, true]);
    }

    #[test]
    fn slots_run_out() {
        let mut sender = Sender::new(BroadcastProof::PerSite);
        let members: Vec<_> = (1..=200).filter_map(|peer| sender.give(peer, 0)).collect();
        assert_eq!(members.len(), MAX_SLOTS);
        assert!(takes(&members[MAX_SLOTS - 1], &sender.message()));
        assert_eq!(BroadcastProof::PerSite.octets(MAX_SLOTS + 1, TAG_LEN), None);
    }
}
