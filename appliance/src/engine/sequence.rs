//! DNP3 exchanges that come in twos, and that a rekey must not come between: select and operate,
//! which the outstation times, and a delay measurement and the time that is written after it.

use std::time::Duration;

use sspp::Instant;

use crate::scada::Protocol;
use crate::scada::dnp3::{self, function};

/// Longer than outstations wait for an operate.
const MAX_HOLD: Duration = Duration::from_secs(15);

pub(super) struct SequenceWatch {
    protocol: Protocol,
    /// The outstation that has had the first of two requests.
    open: Option<(u16, Instant)>,
    /// Of the latest request other than a confirm, to any site.
    pub asked_at: Instant,
}

impl SequenceWatch {
    pub fn new(protocol: Protocol) -> Self {
        Self { protocol, open: None, asked_at: Instant::ORIGIN }
    }

    fn function(&self, request: &[u8]) -> Option<u8> {
        dnp3::function_code(request).filter(|_| self.protocol == Protocol::Dnp3)
    }

    pub fn is_opened_by(&self, request: &[u8]) -> bool {
        let openers = [function::SELECT, function::DELAY_MEASURE, function::RECORD_CURRENT_TIME];
        self.function(request).is_some_and(|code| openers.contains(&code))
    }

    pub fn note_request(&mut self, request: &[u8], now: Instant) {
        let Some(address) = self.protocol.destination(request) else { return };
        if self.function(request).is_none_or(|code| code == function::CONFIRM) {
            return;
        }
        self.asked_at = now;
        if self.is_opened_by(request) {
            self.open = Some((address, now + MAX_HOLD));
        } else {
            self.open.take_if(|&mut (open_address, _)| open_address == address);
        }
    }

    /// Until when routine control messages must wait, if they must.
    pub fn held_until(&self, now: Instant) -> Option<Instant> {
        self.open.map(|(_, until)| until).filter(|&until| until > now)
    }
}
