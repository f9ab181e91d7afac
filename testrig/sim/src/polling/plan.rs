//! What the rig asks for, and what it gets back. `sspp_rig/sweep/plan.py` explains each field.

use std::fmt::Display;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use sspp::Suite;
use sspp_appliance::config::value;
use sspp_appliance::scada::ProtocolId;
use sspp_appliance::serial::{Parity, SerialFormat};

use crate::Uart;
use crate::script::Hex;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    pub wiring: Wiring,
    pub exchanges: Vec<Exchange>,
    pub turnarounds_s: Vec<Vec<Seconds>>,
    pub warm_up: Vec<usize>,
    pub cycles: Vec<Vec<usize>>,
    pub extras: Vec<Extra>,
    pub period_s: Option<Seconds>,
    pub pause_s: Seconds,
    pub duration_s: Seconds,
    pub min_cycles: usize,
    pub min_line_bytes: usize,
    pub faults: Vec<Fault>,
    pub min_rekeys: usize,
    pub master_timeout_s: Option<Seconds>,
    pub seed: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wiring {
    #[serde(deserialize_with = "protocol")]
    pub protocol: ProtocolId,
    #[serde(deserialize_with = "suite_or_none")]
    pub suite: Option<Suite>,
    pub line: Port,
    pub plaintext: Port,
    pub uart: Uart,
    pub key_up_s: Seconds,
    pub bit_error_rate: f64,
    pub is_half_duplex: bool,
    pub sites: Vec<u16>,
}

#[derive(Deserialize, Clone, Copy)]
#[serde(deny_unknown_fields)]
pub struct Port {
    baud: u32,
    #[serde(deserialize_with = "framing")]
    framing: (Parity, u8),
}

impl Port {
    pub fn format(self) -> SerialFormat {
        let (parity, stop_bits) = self.framing;
        SerialFormat { baud: self.baud, parity, stop_bits }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exchange {
    pub request: Option<Hex>,
    pub response: Vec<Hex>,
    pub turnarounds: usize,
    pub timeout_s: Seconds,
    pub site: usize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Extra {
    pub exchanges: Vec<usize>,
    pub first_s: Seconds,
    pub every_s: Seconds,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    pub at_s: Seconds,
    pub part: Part,
    pub works: bool,
}

#[derive(Deserialize, Clone, Copy)]
#[serde(rename_all = "kebab-case")]
pub enum Part {
    Line,
    MasterUnit,
    FieldUnit,
}

#[derive(Deserialize, Clone, Copy)]
#[serde(try_from = "f64")]
pub struct Seconds(pub Duration);

impl TryFrom<f64> for Seconds {
    type Error = std::time::TryFromFloatSecsError;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        Duration::try_from_secs_f64(seconds).map(Self)
    }
}

#[derive(Serialize)]
pub struct Outcome {
    /// Five little-endian `f64`s for each poll: its exchange, when it began, and from then to the
    /// request's arrival, the response's first start bit and the end. NaN is never. They are
    /// packed because a million lists would take the rig several times the memory.
    #[serde(with = "hex")]
    pub samples: Vec<u8>,
    pub span_s: f64,
    pub line_bytes: usize,
    pub gapped_frames: usize,
    pub rekeys: usize,
}

fn parsed<'de, D: Deserializer<'de>, T, E: Display>(
    deserializer: D,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<T, D::Error> {
    parse(&String::deserialize(deserializer)?).map_err(D::Error::custom)
}

fn protocol<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ProtocolId, D::Error> {
    parsed(deserializer, value::protocol)
}

fn suite_or_none<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Suite>, D::Error> {
    parsed(deserializer, |name| (name != "none").then(|| value::suite(name)).transpose())
}

fn framing<'de, D: Deserializer<'de>>(deserializer: D) -> Result<(Parity, u8), D::Error> {
    parsed(deserializer, value::framing)
}
