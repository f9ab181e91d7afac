//! What `compact-delta` would gain, from running its tables on the frames that were heard.

use std::time::Duration;

use sspp::{Address, DeltaEstimator, Place, Settings, Suite};
use sspp_appliance::scada::{Direction, Grammar};
use sspp_appliance::serial::SerialFormat;

/// The estimate is for plaintext ports so many times as fast as the line, if a UART can be.
const PORT_SPEED_RATIO: u32 = 16;
const MAX_PORT_BAUD: u32 = 115_200;

#[derive(Default, Clone, Copy)]
pub struct Totals {
    frames: usize,
    octets: usize,
    compact_octets: usize,
    delta_octets: usize,
    /// Of the frames that were shortened, which their sender must first have whole.
    shortened_frames: usize,
    shortened_octets: usize,
    compact_reply_octets: usize,
    delta_reply_octets: usize,
}

/// For one site.
#[derive(Default)]
pub struct Gain {
    estimator: DeltaEstimator,
    pub totals: Totals,
}

impl Gain {
    pub fn add(&mut self, grammar: Grammar, frame: &[u8], is_answer: bool) {
        let Some(payload) = grammar.packed(true).pack(frame) else { return };
        let is_request = grammar.dialect.direction == Direction::Request;
        let body_len =
            self.estimator.body_len(is_request, &payload, grammar.purpose(frame, is_answer));
        let (is_shortened, is_reply) =
            (usize::from(body_len < payload.len()), usize::from(!is_request));
        self.totals = self.totals.plus(Totals {
            frames: 1,
            octets: frame.len(),
            compact_octets: payload.len(),
            delta_octets: body_len,
            shortened_frames: is_shortened,
            shortened_octets: is_shortened * frame.len(),
            compact_reply_octets: is_reply * payload.len(),
            delta_reply_octets: is_reply * body_len,
        });
    }
}

/// Polls without a break, as percentages of the bare cable's.
pub struct Rates {
    pub port_baud: u32,
    pub compact: f64,
    pub delta: f64,
}

impl Totals {
    pub fn plus(self, other: Self) -> Self {
        Self {
            frames: self.frames + other.frames,
            octets: self.octets + other.octets,
            compact_octets: self.compact_octets + other.compact_octets,
            delta_octets: self.delta_octets + other.delta_octets,
            shortened_frames: self.shortened_frames + other.shortened_frames,
            shortened_octets: self.shortened_octets + other.shortened_octets,
            compact_reply_octets: self.compact_reply_octets + other.compact_reply_octets,
            delta_reply_octets: self.delta_reply_octets + other.delta_reply_octets,
        }
    }

    /// How much of the replies would still be sent.
    pub fn changing_percent(&self) -> usize {
        (100 * self.delta_reply_octets).div_ceil(self.compact_reply_octets.max(1)).min(100)
    }

    /// `idle` is all the turnarounds and pauses.
    pub fn rates(&self, line: SerialFormat, is_shared: bool, idle: Duration) -> Option<Rates> {
        let port_baud = line.baud.saturating_mul(PORT_SPEED_RATIO).min(MAX_PORT_BAUD);
        let port = SerialFormat { baud: port_baud.max(line.baud), ..line };
        let mut unit = Settings::new(Address::new(1)?, Suite::Compact, 0, line.character_time());
        unit.place = if is_shared { Place::Master } else { Place::PointToPoint };
        let share = |body_len: usize, wait: Duration| {
            let messages = line.characters(body_len + self.frames * unit.message_len(0));
            let time = messages + port.characters(self.octets) + wait + idle;
            100.0 * (line.characters(self.octets) + idle).div_duration_f64(time)
        };
        // A message's header goes while its frame is still arriving.
        let wait = (port.characters(self.shortened_octets))
            .saturating_sub(line.characters(self.shortened_frames * unit.header_len()));
        Some(Rates {
            port_baud: port.baud,
            compact: share(self.compact_octets, Duration::ZERO),
            delta: share(self.delta_octets, wait),
        })
    }
}
