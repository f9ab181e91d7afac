//! What one key file holds.

use sspp::{CryptoError, KEY_LEN, Random};
use zeroize::Zeroizing;

pub type Secret = Zeroizing<[u8; KEY_LEN]>;

/// Marks a key that no other unit has. It is ahead of any clock, so the key has no age.
pub const UNKNOWN_KEY_DATE_S: u64 = u32::MAX as u64;

/// Why a master unit holds a second key for a site.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Purpose {
    /// A rotation has agreed on it, and the site may or may not have stored it.
    Rotation,
    /// It is in the folder of a unit that is to take the present one's place.
    Replacement,
}

impl Purpose {
    pub const ALL: &[Self] = &[Self::Rotation, Self::Replacement];

    pub fn name(self) -> &'static str {
        match self {
            Self::Rotation => "rotation",
            Self::Replacement => "replacement",
        }
    }
}

/// It becomes the only key once the peer has been seen to use it.
#[derive(Clone, PartialEq, Eq)]
pub struct NextKey {
    pub key: Secret,
    pub made_at_s: u64,
    pub purpose: Purpose,
}

#[derive(Clone, PartialEq, Eq)]
pub struct KeyRecord {
    pub key: Secret,
    /// Since 1970. It is only for the operator: the protocol uses no wall clock.
    pub made_at_s: u64,
    /// How many rotations lie between the key that was installed and this one.
    pub rotations: u32,
    pub next: Option<NextKey>,
    /// At a field unit, what it shares with a standby master unit.
    pub standby: Option<Box<KeyRecord>>,
}

impl KeyRecord {
    pub fn new(key: Secret, made_at_s: u64) -> Self {
        Self { key, made_at_s, rotations: 0, next: None, standby: None }
    }

    /// A key that no other unit has.
    pub fn unknown(random: &mut dyn Random) -> Result<Self, CryptoError> {
        let mut record = Self::new(Secret::default(), UNKNOWN_KEY_DATE_S);
        random.fill(&mut *record.key).map(|()| record)
    }

    /// Whatever their dates, which copying a file can change.
    pub fn has_same_keys(&self, other: &Self) -> bool {
        let next = |record: &Self| record.next.as_ref().map(|next| next.key.clone());
        let standby = |record: &Self| record.standby.as_ref().map(|standby| standby.key.clone());
        self.key == other.key && next(self) == next(other) && standby(self) == standby(other)
    }

    /// The record without its standby's, and that.
    pub fn split(mut self) -> (Self, Option<Self>) {
        let standby = self.standby.take();
        (self, standby.map(|standby| *standby))
    }

    pub fn with_standby(self, standby: Option<Self>) -> Self {
        Self { standby: standby.map(Box::new), ..self }
    }

    /// With the next key in the present one's place.
    pub fn promoted(&self) -> Option<Self> {
        let NextKey { key, made_at_s, purpose } = self.next.clone()?;
        let rotations = match purpose {
            Purpose::Rotation => self.rotations.saturating_add(1),
            Purpose::Replacement => 0,
        };
        Some(Self { key, made_at_s, rotations, next: None, standby: self.standby.clone() })
    }
}

impl std::fmt::Debug for KeyRecord {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("KeyRecord(..)")
    }
}
