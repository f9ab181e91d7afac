//! What `ssppctl` and `ssppd` say over the control socket: a request in one line of JSON, and then
//! replies of one line each.

mod address;
pub mod alarms;
pub mod drops;
pub mod finding;
pub mod inventory;
mod presence;
pub mod status;

use serde::{Deserialize, Serialize};

use crate::audit;
use crate::engine::{Change, Task, Values, Verdict};
use crate::keys::{Enrolment, TaggedShare};
pub use address::{connect, socket_path, with_short_path};
use inventory::Inventory;
pub use presence::{is_running, mark_running};
use status::{BackupStatus, RemoteStatus, Status};

pub const MAX_REQUEST_BYTES: u64 = 4096;

/// A site is given by its unit's address.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// With `probes`, the daemon first pings a few sites whose polls go unanswered.
    Status {
        probes: bool,
    },
    FarStatus {
        unit: u16,
    },
    /// A site of an earlier release gives its `FarStatus`.
    Inventory {
        unit: u16,
    },
    Ping {
        unit: u16,
    },
    Rotate {
        unit: u16,
    },
    Enrol {
        unit: u16,
        enrolment: Enrolment,
    },
    /// The site's other master unit.
    Revoke {
        unit: u16,
    },
    /// A step in a change of the site's settings.
    Change {
        unit: u16,
        change: Change,
    },
    /// The same at this unit. With none, it only gives its settings.
    ChangeOwn(Option<Task>),
    Reload,
    /// The daemon looks at its files again, and writes the automatic backup if that is stale.
    RefreshBackup,
    Monitor {
        plaintext: bool,
    },
}

impl Request {
    pub fn parse(line: &[u8]) -> Result<Self, String> {
        // The parser's message could repeat the client's bytes.
        let unknown = "ssppd does not know this request: restart it after an upgrade";
        serde_json::from_slice(line).map_err(|_| unknown.into())
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Status(Box<Status>),
    FarStatus(RemoteStatus),
    Inventory(Inventory),
    Pong {
        round_trip_ms: u64,
    },
    Rotated,
    Enrolled(TaggedShare),
    Revoked,
    Verdict(Verdict),
    /// With no verdict, ask again.
    OwnVerdict(Option<Verdict>, Values),
    /// What changed.
    Reloaded(String),
    /// Follows `Reloaded`, with the old and new values.
    Changed(Vec<audit::Change>),
    /// None at a field unit.
    Backup(Option<BackupStatus>),
    /// The first of a monitor's replies.
    Watching,
    Seen(MonitorLine),
    Failed(String),
}

/// A line of a monitor.
#[derive(Debug, Serialize, Deserialize)]
pub struct MonitorLine {
    pub since_1970_ms: u64,
    /// How many earlier lines the client missed by reading slowly.
    pub missed: u64,
    pub site: Option<String>,
    pub observation: Observation,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Observation {
    Frame { is_request: bool, len: usize, scada_address: Option<u16>, plaintext: Option<Vec<u8>> },
    Event(String),
}
