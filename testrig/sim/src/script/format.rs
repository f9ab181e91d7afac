//! Scripts and their results as JSON. The names are those of `docs/protocol.md`.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use sspp::Place;

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Hex(#[serde(with = "hex")] pub Vec<u8>);

impl fmt::Debug for Hex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(&self.0))
    }
}

#[derive(Deserialize)]
pub struct Script {
    pub(super) module: ModuleSpec,
    pub(super) steps: Vec<Step>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModuleSpec {
    pub address: u16,
    /// Each one's long-term key.
    pub peers: BTreeMap<u16, Hex>,
    pub suite: String,
    pub protocol: String,
    pub tag_octets: usize,
    pub numbered: bool,
    #[serde(default)]
    pub queue_times: bool,
    #[serde(default)]
    pub fragments: bool,
    #[serde(default)]
    pub alarms: bool,
    #[serde(default)]
    pub boot_number: u32,
    #[serde(with = "Line")]
    pub line: Place,
    pub char_ns: u64,
    pub max_delay_ms: u64,
    pub lifetime_s: u64,
    /// Only a group's sender has one.
    pub group: Option<GroupSpec>,
    /// Only a site of two masters has one.
    pub standby: Option<StandbySpec>,
}

#[derive(Deserialize)]
pub struct StandbySpec {
    pub master: u16,
    /// The site's own, on that master's side.
    pub address: u16,
}

#[derive(Deserialize)]
#[serde(remote = "Place", rename_all = "kebab-case")]
enum Line {
    PointToPoint,
    #[serde(rename = "shared-master")]
    Master,
    #[serde(rename = "shared-device")]
    Site,
}

#[derive(Deserialize)]
pub struct GroupSpec {
    pub id: u8,
    pub secret: Hex,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Step {
    Receive {
        at_ns: u64,
        line: Hex,
        #[serde(default)]
        answer_random: RandomValues,
    },
    Send {
        at_ns: u64,
        #[serde(flatten)]
        request: Request,
    },
}

/// What a module is asked to send.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Request {
    pub send: Sending,
    pub to: u16,
    pub random: RandomValues,
    /// Packed by the module. Without one, `payload` is sent as it is.
    pub frame: Option<Hex>,
    pub payload: Hex,
    pub number: Option<u8>,
    pub queue_ms: Option<u64>,
    pub purpose: Option<Purpose>,
    /// How many more alarms of each kind it counts first.
    pub raise: BTreeMap<String, u32>,
    /// The kind that an alarm report is of.
    pub alarm: String,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Purpose {
    Poll,
    Reply,
    LastReply,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
pub enum Sending {
    /// Whatever is due, to any peer.
    #[default]
    #[serde(rename = "answer", alias = "ACK", alias = "BEG", alias = "ERR")]
    Answer,
    #[serde(rename = "OPN")]
    Open,
    #[serde(rename = "first fragment of OPN")]
    OpenInFragments,
    #[serde(rename = "fragment")]
    Fragment,
    #[serde(rename = "token")]
    Token,
    #[serde(rename = "alarm report")]
    AlarmReport,
    #[serde(rename = "CLS")]
    Close,
    #[serde(rename = "DTA")]
    Data,
    #[serde(rename = "long DTA")]
    LongData,
    #[serde(rename = "abandoned DTA")]
    AbandonedData,
    #[serde(rename = "broadcast")]
    Broadcast,
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandomValues {
    pub nonce: Option<Hex>,
    pub share: Option<Hex>,
    pub private_key: Option<Hex>,
    pub session_id: Option<u8>,
}

/// All that one step made a module do.
#[derive(Debug, Default, Serialize)]
pub struct Observed {
    /// Sorted, since the order of answers is the module's choice.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sent: Vec<Hex>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub accepted: Vec<Accepted>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub effects: Vec<Effect>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub learns: Vec<Learned>,
}

/// Alarms that a master has learned of.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Learned {
    pub alarm: String,
    pub count: u32,
    pub earlier: bool,
}

#[derive(Debug, Serialize)]
pub struct Accepted {
    pub peer: u16,
    pub payload: Hex,
    pub number: Option<u8>,
    pub broadcast: bool,
    /// `None` if nothing may go to the device.
    pub frame: Option<Hex>,
    pub release_by_ns: u128,
}

/// What happened to a session.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Opened,
    Closed,
    Lost,
}
