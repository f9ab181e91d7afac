//! All that a config asks of one port.

use std::time::Duration;

use crate::config::Config;
use crate::engine::{DialUp, Keying, Side, Wiring};
use crate::serial::SerialFormat;

pub(crate) struct Spec {
    pub format: SerialFormat,
    pub wiring: Wiring,
    pub max_key_down: Duration,
    /// DCD says whether a call is up.
    pub follows_calls: bool,
}

impl Spec {
    pub fn new(config: &Config, side: Side) -> Self {
        let settings = &config.settings;
        Self {
            format: settings.format(side),
            wiring: settings.wiring(side),
            max_key_down: settings.max_key_down(side),
            follows_calls: side == Side::Ciphertext && settings.dial_up == DialUp::Dcd,
        }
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
