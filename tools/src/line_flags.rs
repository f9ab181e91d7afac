//! The flags for half-duplex, keyed and dial-up lines.

use std::time::Duration;

use sspp_appliance::config::ports::{CTS_TIMEOUT_RANGE_MS, RTS_RANGE_MS, check_line, check_wiring};
use sspp_appliance::config::{Problem, value};
use sspp_appliance::engine::{DialUp, Duplex, Keying, Settings, Wiring};

use crate::unit::text::Setting;

/// Each flag is named after its setting under `[ciphertext]`.
#[derive(clap::Args)]
pub struct LineFlags {
    /// full, or half if only one unit may send at a time [default: full]
    #[arg(long, value_parser = value::duplex)]
    duplex: Option<Duplex>,
    /// What turns the line's transmitter on: none, kernel (RS-485 mode) or rts [default: none]
    #[arg(long, value_parser = value::keying)]
    keying: Option<Keying>,
    /// The line's port hears what it sends
    #[arg(long)]
    echo: bool,
    /// The time from RTS to the first byte [default: 0]
    #[arg(long, value_name = "MS", value_parser = |text: &str| value::number(text, RTS_RANGE_MS))]
    rts_lead_ms: Option<u64>,
    /// The time for which RTS stays on after the last byte [default: 0]
    #[arg(long, value_name = "MS", value_parser = |text: &str| value::number(text, RTS_RANGE_MS))]
    rts_tail_ms: Option<u64>,
    /// Wait up to this long for CTS before sending [default: CTS is ignored]
    #[arg(long, value_name = "MS")]
    #[arg(value_parser = |text: &str| value::number(text, CTS_TIMEOUT_RANGE_MS))]
    cts_timeout_ms: Option<u64>,
    /// Do not send while DCD shows that someone else is sending
    #[arg(long)]
    carrier_sense: bool,
    /// How a unit learns that a call is up: off (not dial-up), dcd or result-codes [default: off]
    #[arg(long, value_name = "MODE", value_parser = value::dial_up)]
    dial_up: Option<DialUp>,
}

impl LineFlags {
    /// Sets these flags in `settings`, under the config reader's rules.
    pub fn apply(&self, settings: &mut Settings) -> Result<(), Problem> {
        settings.duplex = self.duplex.unwrap_or(settings.duplex);
        settings.dial_up = self.dial_up.unwrap_or(settings.dial_up);
        settings.ciphertext_wiring = Wiring {
            keying: self.keying.unwrap_or(Keying::None),
            echo: self.echo,
            rts_lead: Duration::from_millis(self.rts_lead_ms.unwrap_or(0)),
            rts_tail: Duration::from_millis(self.rts_tail_ms.unwrap_or(0)),
            cts_timeout: self.cts_timeout_ms.map(Duration::from_millis),
            senses_carrier: self.carrier_sense,
            ..Wiring::PLAIN
        };
        let checked = check_wiring(&settings.ciphertext_wiring).and_then(|()| check_line(settings));
        checked.map_err(|(name, Problem { cause, fix })| {
            Problem::new(format!("--{}: {cause}", name.replace('_', "-")), fix)
        })
    }

    pub fn given(&self) -> Vec<Setting> {
        let text = |name, word: Option<&str>| Setting::given("ciphertext", name, word);
        let flag = |name, is_on: bool| Setting::given("ciphertext", name, is_on.then_some(true));
        let number = |name, time_ms| Setting::number("ciphertext", name, time_ms);
        let all = [
            text("duplex", self.duplex.map(Duplex::name)),
            text("keying", self.keying.map(Keying::name)),
            flag("echo", self.echo),
            number("rts_lead_ms", self.rts_lead_ms),
            number("rts_tail_ms", self.rts_tail_ms),
            number("cts_timeout_ms", self.cts_timeout_ms),
            flag("carrier_sense", self.carrier_sense),
            text("dial_up", self.dial_up.map(DialUp::name)),
        ];
        all.into_iter().flatten().collect()
    }
}
