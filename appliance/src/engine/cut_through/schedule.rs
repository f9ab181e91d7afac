//! When a frame starts: so that its last CRC is due just as its tag has come, and no sooner, which
//! would only leave a gap.

use std::time::Duration;

use sspp::Instant;

use super::guard::SHORT_FRAME_LEN;
use crate::engine::Settings;
use crate::scada::{LAST_CRC_LEN, Protocol};
use crate::serial::SerialFormat;

/// A Modbus frame starts this part of a character later, for the scheduling of both units.
const MARGIN_DIVISOR: u32 = 4;
/// A DNP3 frame that comes within this many characters of the last had to wait for the line.
const BACK_TO_BACK_CHARACTERS: usize = 16;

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

    /// The soonest that a frame whose payload has just begun should start, whatever comes next.
    pub fn not_before(&self, port_idle_at: Instant, now: Instant) -> Instant {
        let has_waited = now < port_idle_at + self.line.characters(BACK_TO_BACK_CHARACTERS);
        let lag = self.streamed_lag.filter(|_| !has_waited);
        lag.map_or(now, |lag| now + lag + self.plaintext.characters(LAST_CRC_LEN))
    }

    /// `to_come` octets of the message are still on their way.
    pub fn start_at(&self, frame_len: usize, to_come: usize, now: Instant) -> Instant {
        // One long message in seventeen has an escape.
        let escapes = usize::from(frame_len > SHORT_FRAME_LEN);
        let margin = self.line.characters(escapes) + self.line.character_time() / MARGIN_DIVISOR;
        let verified_at = now + self.line.characters(to_come) + margin * self.is_modbus.into();
        verified_at - self.plaintext.characters(frame_len.saturating_sub(LAST_CRC_LEN))
    }
}
