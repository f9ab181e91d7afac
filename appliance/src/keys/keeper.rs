//! Holds a unit's long-term keys, and takes each step of a rotation.
//!
//! Whenever the power fails, the master unit's file has the key that is in the field unit's. The
//! master unit stores a new key first, and drops the old one only when the field unit has stored
//! the new.

use std::collections::BTreeMap;

use sspp::management::{ManagementRole, Rotation, Share};
use sspp::{Address, CryptoError, PresharedKey, Random};

use super::record::{KeyRecord, NextKey, Purpose, Secret};
use super::task::{
    Done, Handle, KeyChange, KeyChanges, KeyFacts, KeyFault, KeyOutcome, KeySet, KeyTask, Proposal,
    Work,
};

pub trait KeyStore {
    /// Replaces the peer's record for good, if `is_expected` holds of it. After an error either
    /// record may be there.
    fn replace(
        &mut self,
        peer: Address,
        is_expected: &mut dyn FnMut(&KeyRecord) -> bool,
        record: &KeyRecord,
    ) -> Result<(), KeyFault>;
}

struct Entry {
    /// What the engine is using. At a field unit its next key is only an offer, and is not stored.
    record: KeyRecord,
    edition: u64,
    stored: KeyRecord,
    /// From a write that failed.
    maybe_stored: Option<KeyRecord>,
    proposed: Option<(Rotation, u32)>,
}

impl Entry {
    fn facts(&self) -> KeyFacts {
        let KeyRecord { made_at_s, rotations, ref next, .. } = self.record;
        let next = next.as_ref().map(|next| next.purpose);
        KeyFacts { made_at_s, rotations, next, edition: self.edition }
    }

    fn may_have_stored(&self, found: &KeyRecord) -> bool {
        [&self.stored].into_iter().chain(&self.maybe_stored).any(|ours| ours.has_same_keys(found))
    }

    fn store(
        &mut self,
        peer: Address,
        record: &KeyRecord,
        store: &mut dyn KeyStore,
    ) -> Result<(), KeyFault> {
        let mut is_expected = |found: &KeyRecord| {
            let is_ours = self.may_have_stored(found);
            if is_ours {
                (self.stored, self.maybe_stored) = (found.clone(), Some(record.clone()));
            }
            is_ours
        };
        store.replace(peer, &mut is_expected, record)?;
        (self.stored, self.maybe_stored) = (record.clone(), None);
        Ok(())
    }
}

enum Stop {
    Fault(KeyFault),
    Crypto(CryptoError),
}

impl From<KeyFault> for Stop {
    fn from(fault: KeyFault) -> Self {
        Self::Fault(fault)
    }
}

impl From<CryptoError> for Stop {
    fn from(error: CryptoError) -> Self {
        Self::Crypto(error)
    }
}

fn handle(key: &Secret) -> Result<Handle, CryptoError> {
    Ok(Box::new(PresharedKey::new(key)?))
}

pub struct Keeper {
    own: Address,
    role: ManagementRole,
    random: Box<dyn Random>,
    entries: BTreeMap<Address, Entry>,
    last_edition: u64,
}

impl Keeper {
    pub fn new(own: Address, role: ManagementRole, random: Box<dyn Random>) -> Self {
        Self { own, role, random, entries: BTreeMap::new(), last_edition: 0 }
    }

    /// Takes the records of every peer, as they are now stored, and forgets any other peer.
    pub fn load(
        &mut self,
        records: impl IntoIterator<Item = (Address, KeyRecord)>,
    ) -> Result<KeyChanges, CryptoError> {
        let mut before = std::mem::take(&mut self.entries);
        let load = |(peer, found)| {
            let (entry, change) = self.load_one(before.remove(&peer), found)?;
            self.entries.insert(peer, entry);
            Ok((peer, change))
        };
        records.into_iter().map(load).collect()
    }

    fn load_one(
        &mut self,
        before: Option<Entry>,
        found: KeyRecord,
    ) -> Result<(Entry, KeyChange), CryptoError> {
        let old_key = before.as_ref().map(|entry| entry.record.key.clone());
        if let Some(mut entry) = before.filter(|entry| entry.may_have_stored(&found)) {
            if entry.record.key == found.key {
                (entry.record.made_at_s, entry.record.rotations) =
                    (found.made_at_s, found.rotations);
            }
            let facts = entry.facts();
            return Ok((entry, KeyChange::None(facts)));
        }
        self.last_edition += 1;
        let next = found.next.clone().filter(|_| self.role == ManagementRole::Client);
        let next_handle = next.as_ref().map(|next| handle(&next.key)).transpose()?;
        let entry = Entry {
            record: KeyRecord { next, ..found.clone() },
            edition: self.last_edition,
            stored: found,
            maybe_stored: None,
            proposed: None,
        };
        let (key, facts) = (&entry.record.key, entry.facts());
        let change = match old_key {
            Some(old_key) if old_key == *key => KeyChange::Next(next_handle, facts),
            _ => KeyChange::All(KeySet { key: handle(key)?, next: next_handle, facts }),
        };
        Ok((entry, change))
    }

    /// `date_s` is the time since 1970.
    pub fn perform(
        &mut self,
        task: KeyTask,
        store: &mut dyn KeyStore,
        date_s: u64,
    ) -> Result<KeyOutcome, CryptoError> {
        let result = match self.work(task, store, date_s) {
            Ok(done) => Ok(done),
            Err(Stop::Fault(fault)) => Err(fault),
            Err(Stop::Crypto(error)) => return Err(error),
        };
        let facts = self.entries.get(&task.peer).map(Entry::facts).unwrap_or_default();
        Ok(KeyOutcome { task, result, facts })
    }

    fn work(
        &mut self,
        KeyTask { peer, work, .. }: KeyTask,
        store: &mut dyn KeyStore,
        date_s: u64,
    ) -> Result<Done, Stop> {
        let (role, ends) = (self.role, (self.own, peer));
        let entry = self.entries.get_mut(&peer).ok_or(KeyFault::OutOfStep)?;
        let next_key = |rotation: Rotation, share: &Share, date_s: u32, key: &Secret| {
            let key = rotation.finish(role, ends, share, &*handle(key)?)?;
            let key = key.ok_or(KeyFault::OutOfStep)?;
            Ok::<_, Stop>(NextKey { key, made_at_s: date_s.into(), purpose: Purpose::Rotation })
        };
        let done = match (role, work) {
            (ManagementRole::Client, Work::Propose) => {
                if entry.facts().next == Some(Purpose::Replacement) {
                    return Err(KeyFault::Replacing.into());
                }
                let rotation = Rotation::new(&mut *self.random)?;
                let date_s = date_s.try_into().unwrap_or(u32::MAX);
                let proposal = Proposal { share: rotation.share(), date_s };
                entry.proposed = Some((rotation, date_s));
                return Ok(Done::Proposed(proposal));
            }
            (ManagementRole::Server, Work::Offer(Proposal { share, date_s })) => {
                entry.record.next = None;
                // An earlier commit may have reached the disk though it failed.
                entry.store(peer, &entry.record.clone(), store)?;
                let rotation = Rotation::new(&mut *self.random)?;
                let own_share = rotation.share();
                let next = next_key(rotation, &share, date_s, &entry.record.key)?;
                Done::Offered {
                    share: own_share,
                    next: handle(&entry.record.next.insert(next).key)?,
                }
            }
            (ManagementRole::Client, Work::Agree(share)) => {
                let (rotation, date_s) = entry.proposed.take().ok_or(KeyFault::OutOfStep)?;
                let next = next_key(rotation, &share, date_s, &entry.record.key)?;
                let done = Done::Agreed { next: handle(&next.key)? };
                let both = KeyRecord { next: Some(next), ..entry.record.clone() };
                entry.store(peer, &both, store)?;
                entry.record = both;
                done
            }
            (ManagementRole::Server, Work::Commit) => {
                let promoted = entry.record.promoted().ok_or(KeyFault::OutOfStep)?;
                entry.store(peer, &promoted, store)?;
                entry.record = promoted;
                Done::Committed
            }
            (ManagementRole::Client, Work::Promote { edition }) if edition == entry.edition => {
                // The engine has moved on, whether or not the file can follow.
                entry.record = entry.record.promoted().ok_or(KeyFault::OutOfStep)?;
                entry.store(peer, &entry.record.clone(), store)?;
                Done::Promoted
            }
            _ => return Err(KeyFault::OutOfStep.into()),
        };
        self.last_edition += 1;
        entry.edition = self.last_edition;
        Ok(done)
    }
}
