//! When a frame starts: so that its last CRC is due just as its tag has come, and no sooner, which
//! would only leave a gap.

use std::time::Duration;

use sspp::{COMPACT_TAG_LENS, Instant};

use super::guard::SHORT_FRAME_LEN;
use crate::engine::Settings;
use crate::scada::{LAST_CRC_LEN, Protocol};
use crate::serial::SerialFormat;

/// A DNP3 frame that comes within this many characters of the last had to wait for the line.
const BACK_TO_BACK_CHARACTERS: usize = 16;

/// A Modbus message that falls this many half characters behind is on an unsteady line.
const MAX_SLIP_HALVES: u32 = 3;
/// So is one whose first read brings more payload than this.
const MAX_FIRST_READ_LEN: usize = 10;

/// What is known of when one frame should start.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Plan {
    not_before: Instant,
    /// The earliest start that the message's progress has suggested.
    earliest: Option<Instant>,
    /// `None` while another octet is due first.
    pub start_at: Option<Instant>,
}

pub(super) struct Schedule {
    line: SerialFormat,
    plaintext: SerialFormat,
    is_modbus: bool,
    /// If the far unit is like this one, it sends a DNP3 frame as it arrives, and so idles for each
    /// CRC that it leaves out. The tag then ends this long, plus the frame's own time, after the
    /// first payload octet.
    streamed_lag: Option<Duration>,
}

impl Schedule {
    pub fn new(settings: &Settings) -> Self {
        let Settings { ciphertext: line, plaintext, .. } = *settings;
        let is_modbus = settings.protocol != Protocol::Dnp3;
        let idles = !is_modbus
            && settings.may_stream()
            && plaintext.character_time() == line.character_time();
        // The message began with the frame's first octet.
        let before_first = 1 + settings.short_header_len() + 1;
        let lag = settings.session.data_tag_len().saturating_sub(before_first);
        Self { line, plaintext, is_modbus, streamed_lag: idles.then(|| line.characters(lag)) }
    }

    /// For a frame whose payload has just begun.
    pub fn plan(&self, port_idle_at: Instant, now: Instant) -> Plan {
        let has_waited = now < port_idle_at + self.line.characters(BACK_TO_BACK_CHARACTERS);
        let lag = self.streamed_lag.filter(|_| !has_waited);
        let not_before = lag.map_or(now, |lag| now + lag + self.plaintext.characters(LAST_CRC_LEN));
        Plan { not_before, earliest: None, start_at: None }
    }

    /// So much of the payload has come, and `to_come` octets of the message are on their way.
    /// `None` if the frame could not be trusted to leave without a gap.
    pub fn revise(
        &self,
        plan: Plan,
        frame_len: usize,
        (payload_len, to_come): (usize, usize),
        now: Instant,
    ) -> Option<Plan> {
        let body_time = self.plaintext.characters(frame_len.saturating_sub(LAST_CRC_LEN));
        let just_in_time = now + self.line.characters(to_come) - body_time;
        if !self.is_modbus {
            return Some(Plan { start_at: Some(just_in_time.max(plan.not_before)), ..plan });
        }
        // Each escape makes the tag a character late, and a device allows a gap of one and a half.
        // One long message in seventeen has an escape, and one short message in a million has two.
        let character = self.line.character_time();
        let margin = if frame_len > SHORT_FRAME_LEN { character } else { character / 2 };
        let start_at = just_in_time + margin;
        let is_steady = match plan.earliest {
            None => payload_len <= MAX_FIRST_READ_LEN,
            Some(earliest) => start_at <= earliest + character * MAX_SLIP_HALVES / 2,
        };
        let earliest = Some(plan.earliest.map_or(start_at, |earliest| earliest.min(start_at)));
        // If the next octet is late, we would rather know before starting.
        let start_at = Some(start_at).filter(|&at| at < now + character);
        is_steady.then_some(Plan { earliest, start_at, ..plan })
    }

    /// Whether the line has been busy all the time since then, if it has brought so many octets.
    pub fn was_unbroken(&self, since: Instant, octet_count: usize, now: Instant) -> bool {
        now <= since + self.line.characters(octet_count + 1)
    }

    /// How long past the deadline of its latest octet a frame waits for the next, or for its tag.
    pub fn patience(&self) -> Duration {
        self.line.characters(COMPACT_TAG_LENS.end() + LAST_CRC_LEN)
    }
}
