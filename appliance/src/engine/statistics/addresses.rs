//! Whether the polls of each SCADA address get through, and which frames have been dropped.

use std::collections::BTreeMap;
use std::time::Duration;

use sspp::{Address, Instant};

use super::tries::Tries;
use crate::engine::diagnosis::Diagnosis;
use crate::engine::drop_reason::DropReason;
use crate::scada::CrcFault;

/// A device on the plaintext port could use any number of addresses.
const MAX_ADDRESSES: usize = 8192;
const MAX_DROP_COUNTS: usize = 64;
/// This many separate runs of lost polls, in the last 16, count as a fault.
const MIN_RUNS_OF_LOSS: u32 = 3;
/// Fewer frames than this are dropped after a passing fault.
const MIN_LASTING_DROPS: u32 = 3;

#[derive(Debug, Clone, Copy)]
pub struct AddressHealth {
    pub address: u16,
    /// The unit that its frames go to, if it has one.
    pub peer: Option<Address>,
    pub diagnosis: Option<Diagnosis>,
    pub requests: u64,
    pub replies: u64,
    pub dropped: u64,
    /// Since its last reply.
    pub quiet: Option<Duration>,
}

#[derive(Debug, Clone, Copy)]
pub struct DropCount {
    pub reason: DropReason,
    pub address: Option<u16>,
    /// Set while it shows a fault that lasts.
    pub diagnosis: Option<Diagnosis>,
    pub count: u64,
    pub age: Duration,
}

#[derive(Default)]
struct Device {
    peer: Option<Address>,
    requests: u64,
    replies: u64,
    dropped: u64,
    polled_at: Option<Instant>,
    replied_at: Option<Instant>,
    unanswered: Tries,
    /// A bit for each of the latest polls that was lost, the latest lowest.
    losses: u16,
    /// A bit for each write function that it has been seen to answer.
    answered_writes: u32,
    last_write: Option<u8>,
}

struct Drops {
    reason: DropReason,
    address: Option<u16>,
    count: u64,
    /// How many of them came with no long break before the latest.
    run: u32,
    last_at: Instant,
}

/// How long a fault is remembered, and how long a poll may take.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub memory: Duration,
    pub patience: Duration,
}

#[derive(Default)]
pub(super) struct Addresses {
    devices: BTreeMap<u16, Device>,
    /// The latest last.
    drops: Vec<Drops>,
}

impl Addresses {
    fn device(&mut self, address: u16) -> Option<&mut Device> {
        let has_room = self.devices.len() < MAX_ADDRESSES || self.devices.contains_key(&address);
        has_room.then(|| self.devices.entry(address).or_default())
    }

    /// Returns whether it should be answered. `write` is the function of a write, which some
    /// devices act on in silence.
    pub fn add_request(
        &mut self,
        (address, peer): (u16, Option<Address>),
        is_answered: bool,
        write: Option<u8>,
        now: Instant,
    ) -> bool {
        let Some(device) = self.device(address) else { return is_answered };
        let is_mute = device.replied_at.is_some()
            && write.is_some_and(|function| device.answered_writes & bit(function) == 0);
        (device.peer, device.last_write) = (peer, write);
        device.requests += 1;
        if is_answered && !is_mute {
            device.losses = device.losses << 1 | u16::from(device.unanswered.first_at.is_some());
            device.unanswered.add(now);
            device.polled_at = Some(now);
        }
        is_answered && !is_mute
    }

    pub fn add_reply(&mut self, address: u16, peer: Option<Address>, now: Instant) {
        if let Some(device) = self.device(address) {
            device.answered_writes |= device.last_write.take().map_or(0, bit);
            (device.peer, device.replied_at, device.unanswered) =
                (peer, Some(now), Tries::default());
            device.replies += 1;
        }
    }

    pub fn add_drop(
        &mut self,
        (reason, address): (DropReason, Option<u16>),
        memory: Duration,
        now: Instant,
    ) {
        if let Some(device) = address.and_then(|address| self.devices.get_mut(&address)) {
            device.dropped += 1;
        }
        let same = self.drops.iter().position(|d| (d.reason, d.address) == (reason, address));
        let before = same.map(|index| self.drops.remove(index));
        if self.drops.len() >= MAX_DROP_COUNTS {
            self.drops.remove(0);
        }
        let count = before.as_ref().map_or(0, |before| before.count) + 1;
        let run = before.filter(|before| now.since(before.last_at) <= memory).map_or(0, |b| b.run);
        self.drops.push(Drops { reason, address, count, run: run.saturating_add(1), last_at: now });
    }

    pub fn drops(&self, limits: Limits, now: Instant) -> Vec<DropCount> {
        let count = |&Drops { reason, address, count, run, last_at }: &Drops| {
            let device = address.and_then(|address| self.devices.get(&address));
            let is_mended = device.is_some_and(|device| device.replied_at > Some(last_at));
            let diagnosis = diagnosis_of(reason).filter(|diagnosis| match diagnosis {
                _ if now.since(last_at) > limits.memory => false,
                Diagnosis::Overload => run >= MIN_LASTING_DROPS,
                Diagnosis::LateReplies => false,
                Diagnosis::CrcMissing if device.is_none() => run >= MIN_LASTING_DROPS,
                _ => !is_mended,
            });
            DropCount { reason, address, diagnosis, count, age: now.since(last_at) }
        };
        self.drops.iter().rev().map(count).collect()
    }

    pub fn health(&self, limits: Limits, now: Instant) -> Vec<AddressHealth> {
        let health = |(&address, device): (&u16, &Device)| AddressHealth {
            address,
            peer: device.peer,
            diagnosis: self.diagnose(address, device, limits, now),
            requests: device.requests,
            replies: device.replies,
            dropped: device.dropped,
            quiet: device.replied_at.map(|at| now.since(at)),
        };
        self.devices.iter().map(health).collect()
    }

    fn diagnose(
        &self,
        address: u16,
        device: &Device,
        limits: Limits,
        now: Instant,
    ) -> Option<Diagnosis> {
        device.polled_at.filter(|&at| now.since(at) <= limits.memory)?;
        let runs_of_loss = (device.losses & !(device.losses << 1)).count_ones();
        let (symptom, since) = match device.unanswered.failing_since(limits.patience, now) {
            Some(_) => (Diagnosis::RtuSilent, device.unanswered.second_at?),
            None if runs_of_loss >= MIN_RUNS_OF_LOSS => (Diagnosis::PollsLost, Instant::ORIGIN),
            None => return None,
        };
        let since = since.max(now - limits.memory);
        let own =
            self.drops.iter().rev().filter(|d| d.address == Some(address) && d.last_at >= since);
        own.filter_map(|drops| diagnosis_of(drops.reason)).next().or(Some(symptom))
    }
}

fn bit(function: u8) -> u32 {
    1u32.checked_shl(function.into()).unwrap_or_default()
}

fn diagnosis_of(reason: DropReason) -> Option<Diagnosis> {
    Some(match reason {
        DropReason::Expired(_) | DropReason::QueueFull(_) => Diagnosis::Overload,
        DropReason::NoRoute => Diagnosis::UnknownAddress,
        DropReason::BroadcastOff => Diagnosis::BroadcastOff,
        DropReason::UnknownSource(_) | DropReason::ForeignAddress(_) => Diagnosis::ForeignAddress,
        DropReason::LateReply | DropReason::DelayedReply | DropReason::NotAsked(_) => {
            Diagnosis::LateReplies
        }
        DropReason::BadCrc(CrcFault::Swapped) => Diagnosis::CrcSwapped,
        DropReason::BadCrc(CrcFault::Missing) => Diagnosis::CrcMissing,
        _ => return None,
    })
}
