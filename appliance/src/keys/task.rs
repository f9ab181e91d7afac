//! What the engine asks of the [`Keeper`](super::Keeper), and what comes back. Storing a key can
//! take long, so the engine never waits for it.

use sspp::orders::Share;
use sspp::{Address, LongTermKey};

use super::Purpose;

/// Lets the engine use a key without seeing it.
pub type Handle = Box<dyn LongTermKey>;

/// What can be told of a peer's keys.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct KeyFacts {
    pub made_at_s: u64,
    pub rotations: u32,
    pub next: Option<Purpose>,
    /// Changes whenever the keys do.
    pub edition: u64,
}

pub struct KeySet {
    pub key: Handle,
    pub next: Option<Handle>,
    pub facts: KeyFacts,
}

/// What a reload has done to a peer's keys.
pub enum KeyChange {
    None(KeyFacts),
    Next(Option<Handle>, KeyFacts),
    /// The peer is new, or its sessions must go.
    All(KeySet),
}

/// One for each peer.
pub type KeyChanges = Vec<(Address, KeyChange)>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Proposal {
    pub share: Share,
    /// By the master unit's calendar, since a field unit may have none.
    pub date_s: u32,
}

/// The steps of a rotation, in their order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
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
    Promote { edition: u64 },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct KeyTask {
    pub ticket: u64,
    pub peer: Address,
    pub work: Work,
}

pub enum Done {
    Proposed(Proposal),
    Offered { share: Share, next: Handle },
    Agreed { next: Handle },
    Committed,
    Promoted,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum KeyFault {
    CannotStore = 1,
    /// Someone has changed the file, and not reloaded.
    FileChanged = 2,
    /// A replacement unit's key is waiting to be used.
    Replacing = 3,
    /// The step does not follow from the last, or its share is unusable.
    OutOfStep = 4,
}

impl KeyFault {
    pub const ALL: [Self; 4] =
        [Self::CannotStore, Self::FileChanged, Self::Replacing, Self::OutOfStep];
}

pub struct KeyOutcome {
    pub task: KeyTask,
    pub result: Result<Done, KeyFault>,
    /// Afterwards.
    pub facts: KeyFacts,
}
