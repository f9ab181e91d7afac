//! Times a frame's start so that its last CRC is due just as its tag arrives. Starting sooner would
//! leave a gap. Where the port hands its input over in batches, it starts later by as much.

use std::time::Duration;

use sspp::{COMPACT_TAG_LENS, Instant};

use super::policy::Stage;
use crate::engine::port::Lag;
use crate::engine::settings::Settings;
use crate::scada::release::{LAST_CRC_LEN, SHORT_FRAME_LEN};
use crate::serial::SerialFormat;

/// A frame that comes within this many characters of the last had to wait for the line.
const BACK_TO_BACK_CHARACTERS: usize = 16;

/// A message that falls this many half characters behind, beyond its port's lag, is on an unsteady line.
const MAX_SLIP_HALVES: u32 = 3;
/// So is one whose first read brings more payload than this.
const MAX_FIRST_READ_LEN: usize = 10;

pub(super) struct Schedule {
    line: SerialFormat,
    plaintext: SerialFormat,
    ends_at_silence: bool,
    /// If the far unit is like this one, it sends a frame as it arrives, and so idles for each inner
    /// CRC that it leaves out. The tag then ends this long, plus the frame's own time, after the
    /// first payload octet.
    streamed_lag: Option<Duration>,
    /// For the frame that is arriving.
    not_before: Instant,
    /// The earliest start that its message's progress has suggested.
    earliest: Option<Instant>,
    /// Of any octet from the line.
    lag: Duration,
}

impl Schedule {
    pub fn new(settings: &Settings) -> Self {
        let Settings { ciphertext: line, plaintext, .. } = *settings;
        let ends_at_silence = settings.protocol.properties().ends_at_silence;
        let has_inner_crcs = settings.protocol.packing().crcs_within(usize::MAX) > 0;
        let idles = has_inner_crcs
            && !settings.sends_in_one_burst()
            && plaintext.character_time() == line.character_time();
        // The message began with the frame's first octet.
        let before_first = 1 + settings.endpoint_settings().short_header_len() + 1;
        let lag = settings.session.data_tag_len().saturating_sub(before_first);
        Self {
            line,
            plaintext,
            ends_at_silence,
            streamed_lag: idles.then(|| line.characters(lag)),
            not_before: Instant::ORIGIN,
            earliest: None,
            lag: Duration::ZERO,
        }
    }

    /// For a frame whose payload has just begun.
    pub fn begin(&mut self, port_idle_at: Instant, now: Instant) {
        let has_waited = now < port_idle_at + self.line.characters(BACK_TO_BACK_CHARACTERS);
        let lag = self.streamed_lag.filter(|_| !has_waited);
        self.not_before =
            lag.map_or(now, |lag| now + lag + self.plaintext.characters(LAST_CRC_LEN));
        self.earliest = None;
    }

    /// So much of the payload has come, and `to_come` octets of the message are on their way.
    /// The frame is held back if it could not be trusted to leave without a gap.
    pub fn revise(
        &mut self,
        frame_len: usize,
        payload_len: usize,
        to_come: usize,
        lag: Option<Lag>,
        now: Instant,
    ) -> Stage {
        let body_time = self.plaintext.characters(frame_len.saturating_sub(LAST_CRC_LEN));
        let just_in_time = now + self.line.characters(to_come) - body_time;
        if !self.ends_at_silence {
            return Stage::Waiting { start_at: Some(just_in_time.max(self.not_before)) };
        }
        let Some(Lag { any_octet, tag }) = lag else { return Stage::Held };
        self.lag = any_octet;
        // Each escape makes the tag a character late, and a device allows a gap of one and a half.
        // One long message in seventeen has an escape, and one short message in a million has two.
        let character = self.line.character_time();
        let margin = if frame_len > SHORT_FRAME_LEN { character } else { character / 2 };
        // The next batch must come before what we have runs out.
        let has_body = payload_len + LAST_CRC_LEN >= frame_len;
        let fed_at = now + character + any_octet - self.plaintext.characters(payload_len);
        let start_at =
            (just_in_time + tag).max(if has_body { Instant::ORIGIN } else { fed_at }) + margin;
        let is_steady = match self.earliest {
            None => {
                self.line.characters(payload_len.saturating_sub(MAX_FIRST_READ_LEN)) <= any_octet
            }
            Some(earliest) => start_at <= earliest + character * MAX_SLIP_HALVES / 2 + any_octet,
        };
        self.earliest = Some(self.earliest.map_or(start_at, |earliest| earliest.min(start_at)));
        // If the next octet is late, we would rather know before starting.
        let start_at = Some(start_at).filter(|&at| at < now + character + any_octet);
        if is_steady { Stage::Waiting { start_at } } else { Stage::Held }
    }

    /// Whether the line has been busy all the time since then, if it has brought so many octets.
    pub fn was_unbroken(&self, since: Instant, octet_count: usize, now: Instant) -> bool {
        now <= since + self.line.characters(octet_count + 1) + self.lag
    }

    /// How long past the deadline of its latest octet a frame waits for the next, or for its tag.
    pub fn patience(&self) -> Duration {
        self.line.characters(COMPACT_TAG_LENS.end() + LAST_CRC_LEN)
    }
}
