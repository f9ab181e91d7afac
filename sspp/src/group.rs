//! Broadcast under a key that one sender and all its peers hold, with or without a proof.
//!
//! A broadcast is timestamped by the sender's group clock. Each member is told what that clock read at
//! the sender's epoch for their own session, and so can judge a broadcast as a message of that
//! session: once, in order with the others, and fresh.

use std::time::Duration;

use crate::crypto::{AesMode, CryptoError, Random, random_array};
use crate::data::DataKeys;
use crate::proof::{BroadcastProof, Credential, Member, Prover};
use crate::protection::Protection;
use crate::settings::Settings;
use crate::time::Instant;
use crate::wire::{Address, BROADCAST_ADDRESS, DataSequence, Secret, Sequence};

/// What a member is given, for one session.
pub(crate) struct Grant {
    pub id: u8,
    /// The group clock at the sender's epoch for the session.
    pub epoch_ms: u64,
    pub secret: Secret,
    pub credential: Option<Credential>,
}

impl Grant {
    /// Hides the secret, or reveals it again.
    pub fn masked(mut self, mask: &Secret) -> Self {
        self.secret.iter_mut().zip(mask.iter()).for_each(|(octet, mask)| *octet ^= mask);
        self
    }
}

fn since_epoch_ms(epoch_ms: u64, timestamp_ms: u32) -> i32 {
    timestamp_ms.wrapping_sub(epoch_ms as u32) as i32
}

/// A timestamp is the clock's low 32 bits, so each time they wrap there are new keys. This is the rest
/// of the reading that has this timestamp and is nearest to `near_ms`.
pub(crate) fn period_salt(near_ms: u64, timestamp_ms: u32) -> [u8; 4] {
    let clock_ms = near_ms.saturating_add_signed(since_epoch_ms(near_ms, timestamp_ms).into());
    ((clock_ms >> 32) as u32).to_be_bytes()
}

fn keys(
    secret: &Secret,
    salt: [u8; 4],
    settings: &Settings,
    sender: Address,
    block_mode: AesMode,
) -> Result<DataKeys, CryptoError> {
    DataKeys::derive(settings, &salt, &**secret, (sender.get(), BROADCAST_ADDRESS), block_mode)
}

fn clock_ms(now: Instant) -> u64 {
    u64::try_from(now.since(Instant::ORIGIN).as_millis()).unwrap_or(u64::MAX)
}

/// The sender's side. It is made afresh at each start, so nothing about it is ever stored.
pub(crate) struct Group {
    pub protection: Protection,
    id: u8,
    secret: Secret,
    prover: Option<Prover>,
    last_clock_ms: u64,
    /// A former member knows its keys, so it is to be renewed before its next use.
    pub is_void: bool,
}

impl Group {
    /// It comes after these, the latest last.
    pub fn new(
        kind: BroadcastProof,
        protection: Protection,
        before: &[Self],
        random: &mut dyn Random,
    ) -> Result<Self, CryptoError> {
        let ([drawn], mut secret) = (random_array(random)?, Secret::default());
        random.fill(&mut *secret)?;
        // A member of an old group must see that a broadcast is not its own, and raise no alarm.
        let mut id = before.last().map_or(drawn, |last| last.id.wrapping_add(1));
        while id == 0 || before.iter().any(|group| group.id == id) {
            id = id.wrapping_add(1);
        }
        let last_clock_ms = before.iter().map(|group| group.last_clock_ms).max().unwrap_or(0);
        Ok(Self {
            protection,
            id,
            secret,
            prover: Prover::new(kind, random)?,
            last_clock_ms,
            is_void: false,
        })
    }

    /// `None` if the group is full.
    pub fn grant(
        &mut self,
        member: Member,
        session_epoch: Instant,
        random: &mut dyn Random,
    ) -> Result<Option<Grant>, CryptoError> {
        let credential = match &mut self.prover {
            None => None,
            Some(prover) => match prover.credential(member, random)? {
                None => return Ok(None),
                given => given,
            },
        };
        let (id, epoch_ms, secret) = (self.id, clock_ms(session_epoch), self.secret.clone());
        Ok(Some(Grant { id, epoch_ms, secret, credential }))
    }

    /// For the latest broadcast. `None` if the suite's tag will do.
    pub fn prove(&self, content: &[u8], tag_len: usize) -> Result<Option<Vec<u8>>, CryptoError> {
        let salt = period_salt(self.last_clock_ms, self.last_clock_ms as u32);
        self.prover.as_ref().map(|prover| prover.prove(salt, content, tag_len)).transpose()
    }

    /// 0 if the suite's tag will do.
    pub fn proof_len(&self, tag_len: usize) -> usize {
        self.prover.as_ref().and_then(|prover| prover.proof_len(tag_len)).unwrap_or_default()
    }

    /// When the latest broadcast began.
    pub fn last_sent_at(&self) -> Instant {
        Instant::ORIGIN + Duration::from_millis(self.last_clock_ms)
    }

    pub fn next_message(
        &mut self,
        settings: &Settings,
        queue_ms: u16,
        now: Instant,
    ) -> Result<(Sequence, DataKeys), CryptoError> {
        let clock_ms = clock_ms(now).max(self.last_clock_ms + 1);
        self.last_clock_ms = clock_ms;
        let sequence = Sequence::Data(DataSequence {
            session_id: self.id,
            timestamp_ms: clock_ms as u32,
            number: None,
            queue_ms,
        });
        Ok((
            sequence,
            keys(
                &self.secret,
                period_salt(clock_ms, clock_ms as u32),
                settings,
                settings.address,
                AesMode::EncryptBlocks,
            )?,
        ))
    }
}

/// A member's side, which lasts as long as the session that brought it.
pub(crate) struct Membership {
    pub grant: Grant,
    /// The session's timestamp when the grant was sent. An earlier broadcast may have been accepted
    /// under the session before.
    pub joined_ms: u32,
}

impl Membership {
    /// The keys of a broadcast with this timestamp; and its timestamp on the session, unless it is too old.
    pub fn place(
        &self,
        timestamp_ms: u32,
        settings: &Settings,
        sender: Address,
    ) -> Result<(DataKeys, Option<u32>), CryptoError> {
        let Grant { epoch_ms, secret, .. } = &self.grant;
        let session_timestamp_ms = u32::try_from(since_epoch_ms(*epoch_ms, timestamp_ms)).ok();
        let session_timestamp_ms = session_timestamp_ms.filter(|&ms| ms > self.joined_ms);
        Ok((
            keys(
                secret,
                period_salt(*epoch_ms, timestamp_ms),
                settings,
                sender,
                AesMode::DecryptBlocks,
            )?,
            session_timestamp_ms,
        ))
    }
}

/// How far a member has got on the group clock. It outlives sessions, since a broadcast can be
/// accepted under one and then presented under the next.
pub(crate) struct GroupFloor {
    secret: Secret,
    clock_ms: u64,
}

impl GroupFloor {
    /// Of a session whose floor is this timestamp.
    pub fn new(grant: &Grant, timestamp_ms: u32) -> Self {
        Self { secret: grant.secret.clone(), clock_ms: grant.epoch_ms + u64::from(timestamp_ms) }
    }

    /// As a timestamp of another session in the same group.
    pub fn timestamp_ms(&self, grant: &Grant) -> Option<u32> {
        let since_epoch_ms = self.clock_ms.checked_sub(grant.epoch_ms)?;
        u32::try_from(since_epoch_ms).ok().filter(|_| self.secret == grant.secret)
    }
}
