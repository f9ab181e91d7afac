//! What a run has met, so that a run that met nothing cannot pass for evidence.

use std::collections::BTreeMap;
use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Count {
    Seeds,
    SimulatedSeconds,
    FramesSent,
    FramesDelivered,
    Faults,
    MessagesInjected,
    FramesPlanted,
    Impersonations,
    LossesReported,
    QueueTimesStated,
    FragmentsSent,
    AlarmsLearned,
    CollidedOctets,
    Restarts,
    ImagesRestored,
    TablesDamaged,
    ShortenedMessages,
    KeysRotated,
    Takeovers,
    SessionsOpened,
    FloodsJudged,
    StatusesJudged,
    EarlyReleasesRegained,
    KeystreamsCompared,
    RefusedForTag,
    RefusedAsReplayed,
    RefusedAsLate,
    RefusedAsUnasked,
    StoppedByGuard,
    SpoiltOctets,
    ExcusedSuite2,
    ExcusedUnkeyed,
    ExcusedClear,
    ExcusedStaleImage,
    ExcusedRunOut,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Tally {
    counts: BTreeMap<Count, u64>,
    /// The most polls that one site lost in one recovery.
    pub worst_polls_lost: u32,
    /// Of every octet at a device or on the line, and its time.
    pub digest: u64,
}

impl Tally {
    pub fn get(&self, count: Count) -> u64 {
        self.counts.get(&count).copied().unwrap_or(0)
    }

    pub fn add(&mut self, count: Count, more: u64) {
        *self.counts.entry(count).or_default() += more;
    }

    pub fn digest(&mut self, value: u64) {
        const FNV_PRIME: u64 = 0x100_0000_01B3;
        self.digest = (self.digest.rotate_left(5) ^ value).wrapping_mul(FNV_PRIME);
    }

    pub fn merge(&mut self, other: &Self) {
        other.counts.iter().for_each(|(&count, &more)| self.add(count, more));
        self.worst_polls_lost = self.worst_polls_lost.max(other.worst_polls_lost);
        self.digest(other.digest);
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (count, value) in &self.counts {
            writeln!(f, "{:20}{value:>16}", format!("{count:?}"))?;
        }
        writeln!(f, "{:20}{:>16}", "WorstPollsLost", self.worst_polls_lost)?;
        write!(f, "{:20}{:016x}", "Digest", self.digest)
    }
}
