//! Holds a unit's long-term keys, and takes each step of a rotation.
//!
//! Whenever the power fails, the master unit's file has the key that is in the field unit's. The
//! master unit stores a new key first, and drops the old one only when the field unit has stored
//! the new.

use std::collections::BTreeMap;

use sspp::management::{ManagementRole, Rotation, Share, enrolment_tag};
use sspp::{Address, CryptoError, PresharedKey, Random};

use super::fingerprint::Fingerprints;
use super::record::{KeyRecord, NextKey, Purpose, Secret};
use super::task::{
    Done, Enrolment, Handle, KeyChange, KeyChanges, KeyFacts, KeyFault, KeyOutcome, KeySet,
    KeyTask, Proposal, TaggedShare, Work,
};
use crate::standby::Ends;

pub trait KeyStore {
    /// Replaces the peer's record for good, by what `change` makes of it. If that is nothing, the
    /// record was not the one expected. After an error either record may be there.
    fn update(
        &mut self,
        peer: Address,
        change: &mut dyn FnMut(KeyRecord) -> Option<KeyRecord>,
    ) -> Result<(), KeyFault>;
}

/// Where a peer's record is stored. A standby's is within its primary's.
struct Place<'a> {
    store: &'a mut dyn KeyStore,
    file: Address,
    is_standby: bool,
}

impl Place<'_> {
    /// Only a standby can be left with no record.
    fn replace(
        &mut self,
        mut is_expected: impl FnMut(Option<&KeyRecord>) -> bool,
        record: Option<&KeyRecord>,
    ) -> Result<(), KeyFault> {
        self.store.update(self.file, &mut |found| {
            let (primary, standby) = found.split();
            match self.is_standby {
                true => {
                    is_expected(standby.as_ref()).then(|| primary.with_standby(record.cloned()))
                }
                false => Some(record?.clone().with_standby(standby))
                    .filter(|_| is_expected(Some(&primary))),
            }
        })
    }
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
        let fingerprints = Fingerprints::of(&self.record);
        KeyFacts { made_at_s, rotations, next, fingerprints, edition: self.edition }
    }

    fn may_have_stored(&self, found: &KeyRecord) -> bool {
        [&self.stored].into_iter().chain(&self.maybe_stored).any(|ours| ours.has_same_keys(found))
    }

    fn store(&mut self, record: &KeyRecord, place: &mut Place) -> Result<(), KeyFault> {
        let is_expected = |found: Option<&KeyRecord>| {
            let Some(found) = found.filter(|found| self.may_have_stored(found)) else {
                return false;
            };
            (self.stored, self.maybe_stored) = (found.clone(), Some(record.clone()));
            true
        };
        place.replace(is_expected, Some(record))?;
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
    /// At a field unit: its primary, and the addresses that it and a standby would have.
    standby: Option<(Address, Ends)>,
    random: Box<dyn Random>,
    entries: BTreeMap<Address, Entry>,
    last_edition: u64,
}

impl Keeper {
    pub fn new(
        own: Address,
        role: ManagementRole,
        standby: Option<(Address, Ends)>,
        random: Box<dyn Random>,
    ) -> Self {
        Self { own, role, standby, random, entries: BTreeMap::new(), last_edition: 0 }
    }

    fn place<'a>(&self, peer: Address, store: &'a mut dyn KeyStore) -> Place<'a> {
        let primary = self.standby.filter(|(_, ends)| ends.master == peer).map(|(at, _)| at);
        Place { store, file: primary.unwrap_or(peer), is_standby: primary.is_some() }
    }

    fn own_address(&self, peer: Address) -> Address {
        self.standby.filter(|(_, ends)| ends.master == peer).map_or(self.own, |(_, ends)| ends.site)
    }

    /// Takes the records of every peer, as they are now stored, and forgets any other peer.
    pub fn load(
        &mut self,
        records: impl IntoIterator<Item = (Address, KeyRecord)>,
    ) -> Result<KeyChanges, CryptoError> {
        let mut before = std::mem::take(&mut self.entries);
        let standby = self.standby.map(|(_, ends)| ends.master);
        let records = records.into_iter().flat_map(|(peer, record)| {
            let (own, standbys) = record.split();
            [(peer, own)].into_iter().chain(standby.zip(standbys))
        });
        let load = |(peer, found)| {
            let (entry, change) = self.load_one(before.remove(&peer), found)?;
            self.entries.insert(peer, entry);
            Ok((peer, change))
        };
        records.map(load).collect()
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
        let (role, ends) = (self.role, (self.own_address(peer), peer));
        if role == ManagementRole::Server {
            match work {
                Work::Enrol(enrolment) => return self.enrol(peer, enrolment, store),
                Work::Revoke => return self.revoke(peer, store),
                _ => {}
            }
        }
        let place = &mut self.place(peer, store);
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
                entry.store(&entry.record.clone(), place)?;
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
                entry.store(&both, place)?;
                entry.record = both;
                done
            }
            (ManagementRole::Server, Work::Commit) => {
                let promoted = entry.record.promoted().ok_or(KeyFault::OutOfStep)?;
                entry.store(&promoted, place)?;
                entry.record = promoted;
                Done::Committed
            }
            (ManagementRole::Client, Work::Promote { edition }) if edition == entry.edition => {
                // The engine has moved on, whether or not the file can follow.
                entry.record = entry.record.promoted().ok_or(KeyFault::OutOfStep)?;
                entry.store(&entry.record.clone(), place)?;
                Done::Promoted
            }
            _ => return Err(KeyFault::OutOfStep.into()),
        };
        self.last_edition += 1;
        entry.edition = self.last_edition;
        Ok(done)
    }

    fn other_master(&self, peer: Address) -> Result<Address, KeyFault> {
        let (primary, standby) = self.standby.ok_or(KeyFault::OutOfStep)?;
        let other = if peer == primary { standby.master } else { primary };
        self.entries.contains_key(&peer).then_some(other).ok_or(KeyFault::OutOfStep)
    }

    /// The tag keeps whoever has taken over a line process from making themselves a master unit.
    fn enrol(
        &mut self,
        peer: Address,
        Enrolment { new_master, date_s }: Enrolment,
        store: &mut dyn KeyStore,
    ) -> Result<Done, Stop> {
        let other = self.other_master(peer)?;
        let key = handle(&self.entries.get(&peer).ok_or(KeyFault::OutOfStep)?.record.key)?;
        if !openssl::memcmp::eq(&enrolment_tag(&*key, &[new_master.share])?, &new_master.tag) {
            return Err(KeyFault::OutOfStep.into());
        }
        let agreement = Rotation::new(&mut *self.random)?;
        let share = agreement.share();
        let tag = enrolment_tag(&*key, &[new_master.share, share])?;
        let ends = (self.own_address(other), other);
        let new_key = agreement.first_key(self.role, ends, &new_master.share)?;
        let record = KeyRecord::new(new_key.ok_or(KeyFault::OutOfStep)?, date_s.into());
        let keys = self.replace_master(other, Some(record), store)?;
        Ok(Done::OtherMaster { enrolled: Some(TaggedShare { share, tag }), keys })
    }

    /// The config names the primary, so that one is left with a key that nobody has.
    fn revoke(&mut self, peer: Address, store: &mut dyn KeyStore) -> Result<Done, Stop> {
        let other = self.other_master(peer)?;
        let unknown = KeyRecord::unknown(&mut *self.random)?;
        let record = (!self.place(other, store).is_standby).then_some(unknown);
        Ok(Done::OtherMaster { enrolled: None, keys: self.replace_master(other, record, store)? })
    }

    fn replace_master(
        &mut self,
        master: Address,
        record: Option<KeyRecord>,
        store: &mut dyn KeyStore,
    ) -> Result<KeyChanges, Stop> {
        self.place(master, store).replace(|_| true, record.as_ref())?;
        self.entries.remove(&master);
        let kept = self.entries.iter().map(|(&peer, entry)| (peer, KeyChange::None(entry.facts())));
        let mut keys = Vec::from_iter(kept);
        if let Some(record) = record {
            let (entry, change) = self.load_one(None, record)?;
            self.entries.insert(master, entry);
            keys.push((master, change));
        }
        Ok(keys)
    }
}
