//! Exchanges that come in twos, and that a rekey must not come between: select and operate, which
//! the outstation times, and a delay measurement and the time that is written after it.

use std::time::Duration;

use sspp::Instant;

use super::frame::{destination, function, function_code};

/// Longer than outstations wait for an operate.
const MAX_HOLD: Duration = Duration::from_secs(15);

pub(super) struct Sequence {
    /// The outstation that has had the first of two requests, and until when the second is awaited.
    pub open: Option<(u16, Instant)>,
    /// Of the latest request other than a confirm.
    pub asked_at: Instant,
}

impl Sequence {
    pub const NONE: Self = Self { open: None, asked_at: Instant::ORIGIN };

    pub fn is_opened_by(request: &[u8]) -> bool {
        let openers = [function::SELECT, function::DELAY_MEASURE, function::RECORD_CURRENT_TIME];
        function_code(request).is_some_and(|code| openers.contains(&code))
    }

    pub fn on_request(&mut self, request: &[u8], now: Instant) {
        let Some(address) = destination(request) else { return };
        if function_code(request).is_none_or(|code| code == function::CONFIRM) {
            return;
        }
        self.asked_at = now;
        if Self::is_opened_by(request) {
            self.open = Some((address, now + MAX_HOLD));
        } else {
            self.open.take_if(|&mut (open_address, _)| open_address == address);
        }
    }
}
