//! All that a config asks of one port.

use std::time::Duration;

use crate::config::Config;
use crate::engine::{DialUp, Keying, Side, Topology, Wiring};
use crate::serial::SerialFormat;

#[derive(Clone, Copy)]
pub(crate) struct Spec {
    pub format: SerialFormat,
    pub wiring: Wiring,
    pub rts_inverted: Option<bool>,
    pub max_key_down: Duration,
    /// DCD says whether a call is up.
    pub follows_calls: bool,
    /// Otherwise a damaged character would reach the far device with its parity made good.
    pub checks_parity: bool,
    /// Messages on the line carry their own age, but frames do not, even from a clear drop.
    pub input_shows_age: bool,
    pub max_delay: Duration,
}

impl Spec {
    pub fn new(config: &Config, side: Side) -> Self {
        let settings = &config.settings;
        Self {
            format: settings.format(side),
            wiring: settings.wiring(side),
            rts_inverted: config.port(side).rts_inverted,
            max_key_down: settings.max_key_down(side),
            follows_calls: side == Side::Ciphertext && settings.dial_up == DialUp::Dcd,
            checks_parity: side == Side::Plaintext
                && settings.protocol.properties().relies_on_parity,
            input_shows_age: side == Side::Ciphertext && settings.topology != Topology::Mixed,
            max_delay: settings.session.max_delay,
        }
    }

    #[cfg(test)]
    pub(super) fn plain(baud: u32) -> Self {
        Self {
            format: SerialFormat::new_8n1(baud),
            wiring: Wiring::PLAIN,
            rts_inverted: None,
            max_key_down: Duration::ZERO,
            follows_calls: false,
            checks_parity: false,
            input_shows_age: false,
            max_delay: Duration::ZERO,
        }
    }

    /// Whether the transmitter is on while RTS is off, as it is by default once the port is closed.
    pub(super) fn keys_by_dropping_rts(&self) -> bool {
        self.wiring.keying == Keying::Rts && self.rts_inverted == Some(true)
    }

    /// A setting that cannot work without real modem lines.
    pub(super) fn setting_that_needs_a_uart(&self) -> Option<&'static str> {
        let settings = [
            (self.wiring.keying == Keying::Kernel, "keying = \"kernel\""),
            (self.wiring.senses_carrier, "carrier_sense = true"),
            (self.follows_calls, "dial_up = \"dcd\""),
        ];
        settings.into_iter().find_map(|(is_set, setting)| is_set.then_some(setting))
    }
}
