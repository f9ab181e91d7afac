//! A config's settings, each checked by itself. `docs/configuration.md` says what they mean.

use std::path::PathBuf;

use serde::Deserialize;
use serde::de::IgnoredAny;
use sspp::{Address, COMPACT_TAG_LENS, Suite};

use super::site_name::SiteName;
use super::value::{Number, Optional, Required};
use crate::engine::{
    Broadcast, Delivery, DialUp, Duplex, FlowControl, Keying, Redundancy, Role, Topology,
};
use crate::scada::ProtocolId;
use crate::serial::BAUD_RANGE;

pub type Baud = Number<{ *BAUD_RANGE.start() as u64 }, { *BAUD_RANGE.end() as u64 }>;
pub type RtsMs = Number<0, 1000>;
pub type CtsTimeoutMs = Number<1, 2000>;
pub type MaxDelayMs = Number<1000, 60_000>;
pub type TagBytes =
    Number<{ *COMPACT_TAG_LENS.start() as u64 }, { *COMPACT_TAG_LENS.end() as u64 }>;
pub type FramePauseMs = Number<1, 2000>;
pub type FrameGapMs = Number<0, 500>;
pub type LifetimeS = Number<10, 86_400>;
pub type HoldOffMs = Number<0, 30_000>;
pub type QuietS = Number<1, 604_800>;
pub type KeyAgeDays = Number<1, 36_500>;
pub type LinkAddressBytes = Number<0, 2>;
pub type MasterTimeoutMs = Number<10, 60_000>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    #[serde(rename = "format")]
    _format: IgnoredAny,
    pub role: Required<Role>,
    pub redundancy: Optional<Redundancy>,
    pub address: Required<Address>,
    pub protocol: Required<ProtocolId>,
    pub suite: Optional<Suite>,
    pub danger_allow_unkeyed: Optional<bool>,
    pub broadcast: Optional<Broadcast>,
    pub remote_changes: Optional<bool>,
    pub plaintext: Plaintext,
    pub ciphertext: Ciphertext,
    pub session: Option<Session>,
    pub modbus: Option<Modbus>,
    pub iec101: Option<Iec101>,
    pub transparent: Option<Transparent>,
    pub alarms: Option<Alarms>,
    pub backup: Option<Backup>,
    #[serde(default)]
    pub peer: Vec<Peer>,
    #[serde(default)]
    pub clear: Vec<Clear>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Plaintext {
    pub port: Required<PathBuf>,
    pub baud: Required<Baud>,
    pub framing: Option<String>,
    pub frame_pause_ms: Optional<FramePauseMs>,
    pub frame_gap_ms: Optional<FrameGapMs>,
    pub flow_control: Optional<FlowControl>,
    pub echo: Optional<bool>,
    pub keying: Optional<Keying>,
    pub rts_lead_ms: Optional<RtsMs>,
    pub rts_tail_ms: Optional<RtsMs>,
    pub rts_inverted: Optional<bool>,
    pub danger_allow_remote: Optional<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Ciphertext {
    pub port: Required<PathBuf>,
    pub baud: Required<Baud>,
    pub second_baud: Optional<Baud>,
    pub second_baud_s: Optional<Number<0, 65_535>>,
    pub framing: Option<String>,
    pub delivery: Optional<Delivery>,
    pub max_gap_ms: Optional<Number<1, 30_000>>,
    pub topology: Optional<Topology>,
    pub duplex: Optional<Duplex>,
    pub dial_up: Optional<DialUp>,
    pub echo: Optional<bool>,
    pub keying: Optional<Keying>,
    pub rts_lead_ms: Optional<RtsMs>,
    pub rts_tail_ms: Optional<RtsMs>,
    pub rts_inverted: Optional<bool>,
    pub cts_timeout_ms: Optional<CtsTimeoutMs>,
    pub carrier_sense: Optional<bool>,
    pub preamble_bytes: Optional<Number<0, 32>>,
    pub max_key_down_ms: Optional<Number<1, 600_000>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Session {
    pub lifetime_s: Optional<LifetimeS>,
    pub max_delay_ms: Optional<MaxDelayMs>,
    pub tag_bytes: Optional<TagBytes>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Modbus {
    pub hold_off_ms: Optional<HoldOffMs>,
    pub master_timeout_ms: Optional<MasterTimeoutMs>,
    pub ascii_starts: Option<String>,
    pub ascii_ends: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Iec101 {
    pub link_address_bytes: Optional<LinkAddressBytes>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Transparent {
    pub delimiter: Optional<u8>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Alarms {
    pub quiet_s: Optional<QuietS>,
    pub key_age_days: Optional<KeyAgeDays>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Backup {
    pub recipients: Addresses,
    pub file: Required<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Peer {
    pub address: Required<Address>,
    pub key_file: Required<PathBuf>,
    pub site: Optional<SiteName>,
    pub scada_addresses: Option<Addresses>,
    pub suites: Option<Addresses>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Clear {
    pub site: Optional<SiteName>,
    pub scada_addresses: Addresses,
}

/// SCADA addresses, suites or age's public keys, in one text or in a list.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string")]
pub(super) enum Addresses {
    Text(String),
    List(Vec<String>),
}

impl Addresses {
    pub fn text(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::List(texts) => texts.join(","),
        }
    }
}
