//! What the engine asks of the [`Keeper`](super::Keeper), and what comes back. Storing a key can
//! take long, so the engine never waits for it.

use serde::{Deserialize, Serialize};
use sspp::management::{EnrolmentTag, Share};
use sspp::{Address, LongTermKey};

use super::fingerprint::Fingerprints;
use super::record::Purpose;

/// Lets the engine use a key without seeing it.
pub type Handle = Box<dyn LongTermKey>;

/// What can be told of a peer's keys.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyFacts {
    pub made_at_s: u64,
    pub rotations: u32,
    pub next: Option<Purpose>,
    pub fingerprints: Fingerprints,
    /// Changes whenever the keys do.
    pub edition: u64,
}

#[derive(Serialize, Deserialize)]
pub struct KeySet<Key = Handle> {
    pub key: Key,
    pub next: Option<Key>,
    pub facts: KeyFacts,
}

/// What a reload has done to a peer's keys.
#[derive(Serialize, Deserialize)]
pub enum KeyChange<Key = Handle> {
    None(KeyFacts),
    Next(Option<Key>, KeyFacts),
    /// The peer is new, or its sessions must go.
    All(KeySet<Key>),
}

impl<Key> KeyChange<Key> {
    pub fn map<Other>(self, mut swap: impl FnMut(Key) -> Other) -> KeyChange<Other> {
        match self {
            Self::None(facts) => KeyChange::None(facts),
            Self::Next(next, facts) => KeyChange::Next(next.map(swap), facts),
            Self::All(KeySet { key, next, facts }) => {
                KeyChange::All(KeySet { key: swap(key), next: next.map(swap), facts })
            }
        }
    }
}

/// One for each peer.
pub type KeyChanges<Key = Handle> = Vec<(Address, KeyChange<Key>)>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Proposal {
    pub share: Share,
    /// By the master unit's calendar, since a field unit may have none.
    pub date_s: u32,
}

/// A share of an enrolment, which gives a site a key with its other master unit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TaggedShare {
    pub share: Share,
    pub tag: EnrolmentTag,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Enrolment {
    pub new_master: TaggedShare,
    pub date_s: u32,
}

/// The steps of a rotation, in their order, and then what changes a site's other master unit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Work {
    /// At the master unit: make a key pair.
    Propose,
    /// At the field unit: store the present key again, and agree on the next.
    Offer(Proposal),
    /// At the master unit: agree on the next key, and store both.
    Agree(Share),
    /// At the field unit: store only the next key.
    Commit,
    /// At the master unit: store only the next key of this edition.
    Promote {
        edition: u64,
    },
    Enrol(Enrolment),
    Revoke,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyTask {
    pub ticket: u64,
    pub peer: Address,
    pub work: Work,
}

#[derive(Serialize, Deserialize)]
pub enum Done<Key = Handle> {
    Proposed(Proposal),
    Offered {
        share: Share,
        next: Key,
    },
    Agreed {
        next: Key,
    },
    Committed,
    Promoted,
    /// With the site's share, unless the other master unit was revoked.
    OtherMaster {
        enrolled: Option<TaggedShare>,
        keys: KeyChanges<Key>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum KeyFault {
    CannotStore = 1,
    /// Someone has changed the file, and not reloaded.
    FileChanged = 2,
    /// A replacement unit's key is waiting to be used.
    Replacing = 3,
    /// The step does not follow from the last, or its share is unusable.
    OutOfStep = 4,
    /// The file is missing, or no longer holds a key.
    FileUnusable = 5,
    /// The next boot could undo a write.
    FileVolatile = 6,
    /// Several sites have the one file.
    FileShared = 7,
    /// Only a master unit has this fault, so it is never on the wire, nor in `ALL`.
    NoBackup = 255,
}

impl KeyFault {
    pub const ALL: [Self; 7] = [
        Self::CannotStore,
        Self::FileChanged,
        Self::Replacing,
        Self::OutOfStep,
        Self::FileUnusable,
        Self::FileVolatile,
        Self::FileShared,
    ];
}

#[derive(Serialize, Deserialize)]
pub struct KeyOutcome<Key = Handle> {
    pub task: KeyTask,
    pub result: Result<Done<Key>, KeyFault>,
    /// Afterwards.
    pub facts: KeyFacts,
}

impl<Key> KeyOutcome<Key> {
    pub fn map<Other>(self, mut swap: impl FnMut(Key) -> Other) -> KeyOutcome<Other> {
        let result = self.result.map(|done| match done {
            Done::Proposed(proposal) => Done::Proposed(proposal),
            Done::Offered { share, next } => Done::Offered { share, next: swap(next) },
            Done::Agreed { next } => Done::Agreed { next: swap(next) },
            Done::Committed => Done::Committed,
            Done::Promoted => Done::Promoted,
            Done::OtherMaster { enrolled, keys } => {
                let keys = keys.into_iter().map(|(peer, change)| (peer, change.map(&mut swap)));
                Done::OtherMaster { enrolled, keys: keys.collect() }
            }
        });
        KeyOutcome { task: self.task, result, facts: self.facts }
    }
}
