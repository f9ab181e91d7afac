//! One dynamic session: keys, both clocks and replay state.

use std::ops::Range;
use std::time::Duration;

use zeroize::Zeroizing;

use crate::alarm::AlarmCounts;
use crate::clock::{PeerClock, Timing, timestamp_ms};
use crate::control::Ack;
use crate::crypto::{AesMode, CryptoError};
use crate::data::DataKeys;
use crate::ephemeral::TransportKeys;
use crate::extension::Extensions;
use crate::group::{Grant, Membership};
use crate::proof::BroadcastProof;
use crate::protection::Protection;
use crate::replay::ReplayGuard;
use crate::scheduling::SessionFacts;
use crate::settings::{GroupRole, Settings};
use crate::suite::Mac;
use crate::time::Instant;
use crate::wire::{Address, Body, MAX_CONTENT_LEN, Secret, SessionName};

/// One late message may have been held up. This many in a row suggest that the clocks have drifted.
const LATE_MESSAGES_BEFORE_REKEY: u8 = 2;
/// Just over the tenth of its life at which the higher address rekeys.
const ENDING_DIVISOR: u32 = 9;
/// A broadcast's timestamp is the difference of two readings, each cut to whole milliseconds.
const BROADCAST_ROUNDING: Duration = Duration::from_millis(1);
/// Of a timestamp whose low octet is a number.
const MAX_TIMESTAMP_LAG_MS: u32 = 255;
const ROUND_OF_NUMBERS: Duration = Duration::from_millis(256);

/// What a handshake settled, as one end saw it.
pub(crate) struct Agreement<'a> {
    /// Ours, and the peer's.
    pub addresses: (Address, Address),
    pub name: SessionName,
    pub opn_body: &'a Body,
    pub ack_body: &'a Body,
    pub ack: &'a Ack,
    /// In the compact suites.
    pub transport_keys: Option<&'a TransportKeys>,
    /// What the peer added to its OPN or ACK.
    pub extensions: &'a Extensions,
    /// As the ACK says.
    pub keeps_table: bool,
    /// When we received the peer's OPN or ACK.
    pub epoch: Instant,
    /// When its lifetime begins.
    pub born_at: Instant,
    /// The earliest that the peer can have received ours.
    pub peer_epoch: Instant,
}

pub(crate) struct Session {
    pub id: u8,
    pub name: SessionName,
    pub protection: Protection,
    pub send_keys: DataKeys,
    pub receive_keys: DataKeys,
    pub peer_clock: PeerClock,
    pub replay: ReplayGuard,
    pub rekey_at: Instant,
    /// The peer has said that it does not know this session, or is about to drop it.
    pub lost: bool,
    /// The peer has probably lost it, though no ERR has named it.
    pub is_in_doubt: bool,
    /// Nothing is sent before this, while a replacement is negotiated.
    pub held_until: Instant,
    /// When the keys are wiped: the peer's last message has had time to arrive.
    pub forget_at: Instant,
    /// Both ends number their data messages.
    pub is_numbered: bool,
    /// Both ends take data messages that state a queue time.
    pub has_queue_times: bool,
    /// Both ends take control messages in fragments.
    pub takes_fragments: bool,
    /// Both ends have alarms.
    pub has_alarms: bool,
    /// At a master, what the site said in this session's handshake.
    pub site_alarms: Option<AlarmCounts>,
    /// It takes over the table of the session before.
    pub keeps_table: bool,
    /// The handshake's delay, there and back. A prompt message looks this old to its receiver.
    pub round_trip: Duration,
    /// While it is only offered, a data message cannot stand in for BEG.
    pub needs_beg: bool,
    pub membership: Option<Membership>,
    /// What a group's secret is xored with in this session's handshake.
    pub group_mask: Secret,
    pub epoch: Instant,
    /// The timestamp of the last request that was sent or taken.
    pub last_request_ms: u32,
    life: Range<Instant>,
    /// How far behind the sender's clock a data message's timestamp can be.
    timestamp_lag: Duration,
    last_timestamp_ms: u32,
    late_in_a_row: u8,
}

impl Session {
    pub fn new(settings: &Settings, agreement: &Agreement) -> Result<Self, CryptoError> {
        let Agreement { addresses: (own, peer), name, epoch, born_at, .. } = *agreement;
        let transport_keys =
            agreement.transport_keys.map_or(&[][..], |transport_keys| &transport_keys.0);
        let secret =
            Zeroizing::new([transport_keys, agreement.opn_body, agreement.ack_body].concat());
        let keys = |route, block_mode| {
            DataKeys::derive(settings, &name.salt(), &secret, route, block_mode)
        };
        let lifetime_s = agreement.ack.lifetime_s.min(settings.lifetime_s());
        let lifetime = Duration::from_secs(lifetime_s.into());
        // One end rekeys; the other steps in only if that has not happened.
        let rekey_tenths = if own < peer { 8 } else { 9 };
        let is_numbered = settings.numbers_payloads && agreement.extensions.numbers;
        let has_alarms = settings.has_alarms() && agreement.extensions.alarms;
        let takes_alarms = has_alarms && settings.is_master_of(peer);
        let lags = is_numbered && settings.suite.is_compact();
        Ok(Self {
            id: agreement.ack.session_id,
            name,
            protection: settings.protection(),
            send_keys: keys((own.get(), peer.get()), AesMode::EncryptBlocks)?,
            receive_keys: keys((peer.get(), own.get()), AesMode::DecryptBlocks)?,
            peer_clock: PeerClock::new(agreement.peer_epoch),
            replay: ReplayGuard::default(),
            rekey_at: born_at + lifetime / 10 * rekey_tenths,
            lost: false,
            is_in_doubt: false,
            held_until: epoch,
            forget_at: epoch + lifetime + settings.max_delay + settings.line_time(MAX_CONTENT_LEN),
            is_numbered,
            has_queue_times: settings.queue_times && agreement.extensions.queue_times,
            takes_fragments: settings.fragments && agreement.extensions.fragments,
            has_alarms,
            site_alarms: agreement.extensions.alarm_counts.filter(|_| takes_alarms),
            keeps_table: agreement.keeps_table,
            round_trip: Duration::ZERO,
            // An unkeyed tag proves nothing.
            needs_beg: settings.suite.properties().mac == Mac::Unkeyed
                || agreement.extensions.beg_required,
            membership: None,
            group_mask: TransportKeys::group_mask(agreement.transport_keys, &name)?,
            epoch,
            last_request_ms: 0,
            life: born_at..born_at + lifetime,
            timestamp_lag: Duration::from_millis(if lags {
                MAX_TIMESTAMP_LAG_MS.into()
            } else {
                0
            }),
            last_timestamp_ms: 0,
            late_in_a_row: 0,
        })
    }

    pub fn can_send(&self, now: Instant) -> bool {
        (self.held_until..self.life.end).contains(&now)
    }

    /// Whether it carries payloads both ways, as far as we know.
    pub fn works(&self, now: Instant) -> bool {
        self.can_send(now)
            && !self.lost
            && !self.is_in_doubt
            && self.late_in_a_row < LATE_MESSAGES_BEFORE_REKEY
    }

    /// Payloads sent now would be lost, so they wait this long for a handshake.
    pub fn give_up(&mut self, now: Instant, wait: Duration) {
        (self.lost, self.rekey_at, self.held_until) = (true, now, now + wait);
    }

    pub fn facts(&self) -> SessionFacts {
        SessionFacts { life: self.life.clone(), round_trip: self.round_trip }
    }

    /// Whether the peer is soon to open a session itself, or to find this one over.
    pub fn is_ending(&self, now: Instant) -> bool {
        now + self.life.end.since(self.life.start) / ENDING_DIVISOR >= self.life.end
    }

    /// How old a prompt message may seem to the peer.
    pub fn usual_delay(&self) -> Duration {
        self.round_trip + self.timestamp_lag
    }

    /// Takes a grant that came in the handshake message with this timestamp.
    pub fn join(&mut self, grant: Option<Grant>, joined_ms: u32, settings: &Settings) {
        let grant = grant.filter(|_| settings.group_role == Some(GroupRole::Member));
        let needs_proof = settings.broadcast_proof != BroadcastProof::GroupKey;
        let grant = grant.filter(|grant| grant.credential.is_some() || !needs_proof);
        self.membership =
            grant.map(|grant| Membership { grant: grant.masked(&self.group_mask), joined_ms });
    }

    pub fn clock_ms(&self, now: Instant) -> u32 {
        timestamp_ms(self.epoch, now)
    }

    /// Timestamps only rise, so no counter block is used twice. A day's lifetime is far from overflow.
    pub fn next_timestamp_ms(&mut self, now: Instant) -> Option<u32> {
        self.last_timestamp_ms = self.clock_ms(now).max(self.last_timestamp_ms.checked_add(1)?);
        Some(self.last_timestamp_ms)
    }

    /// A timestamp whose low octet is this number, if there is a recent one left; otherwise the oldest
    /// recent one, which leaves the most for next time. It is later than `after`.
    pub fn next_timestamp_for(&mut self, number: u8, after: Instant, now: Instant) -> Option<u32> {
        let clock_ms = self.clock_ms(now);
        // The peer may round `after` up.
        let after_ms = self.clock_ms(after).checked_add((after > self.epoch).into())?;
        let earliest_ms = self.last_timestamp_ms.max(after_ms).checked_add(1)?;
        let carrying_ms = clock_ms.checked_sub((clock_ms as u8).wrapping_sub(number).into());
        let oldest_ms = clock_ms.saturating_sub(MAX_TIMESTAMP_LAG_MS).max(earliest_ms);
        self.last_timestamp_ms = carrying_ms.filter(|&ms| ms >= earliest_ms).unwrap_or(oldest_ms);
        Some(self.last_timestamp_ms)
    }

    /// The same, a whole round of numbers further behind the clock, if there is such a one left.
    /// The next session's first timestamp is then sure to be later, whatever its number.
    pub fn next_early_timestamp_for(
        &mut self,
        number: u8,
        after: Instant,
        now: Instant,
    ) -> Option<u32> {
        let (last_ms, round) = (self.last_timestamp_ms, ROUND_OF_NUMBERS);
        let timestamp_ms = self.next_timestamp_for(number, after, now - round);
        let timestamp_ms =
            timestamp_ms.filter(|&ms| ms as u8 == number && ms <= self.clock_ms(now - round));
        self.last_timestamp_ms = timestamp_ms.unwrap_or(last_ms);
        timestamp_ms
    }

    /// The same as `admit`, but a member may have made the broadcast. So it does not move our estimate
    /// of the peer's clock, start a rekey, or take a timestamp that the peer has yet to reach.
    pub fn admit_broadcast(
        &mut self,
        timing: Timing,
        tolerance: Duration,
        now: Instant,
    ) -> Option<Instant> {
        let deadline = self.peer_clock.deadline(timing, tolerance, now);
        if self.peer_clock.lead(timing, now) > BROADCAST_ROUNDING {
            return None;
        }
        self.replay.advance(timing.timestamp_ms);
        (now <= deadline).then_some(deadline)
    }

    /// Uses up the timestamp of a whole message that is verified and new, and judges its timing. If
    /// it is fresh, returns how long it stays so.
    pub fn admit(&mut self, timing: Timing, tolerance: Duration, now: Instant) -> Option<Instant> {
        let deadline = self.peer_clock.deadline(timing, tolerance, now);
        let ahead = self.peer_clock.lead(timing, now) > tolerance;
        // Without a key anyone can make a timestamp far ahead, which must not become the floor.
        if !ahead {
            self.replay.advance(timing.timestamp_ms);
        }
        if ahead || now > deadline {
            self.late_in_a_row = self.late_in_a_row.saturating_add(1);
            if self.late_in_a_row >= LATE_MESSAGES_BEFORE_REKEY {
                self.rekey_at = self.rekey_at.min(now);
            }
            return None;
        }
        self.late_in_a_row = 0;
        Some(deadline)
    }

    /// Call once a data message has been accepted.
    pub fn follow_clock(&mut self, timing: Timing, now: Instant) {
        self.peer_clock.observe(timing, self.timestamp_lag, now);
    }
}
