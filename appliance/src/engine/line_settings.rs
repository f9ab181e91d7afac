//! How a port is wired, and what kind of line lies behind it.

use std::time::Duration;

use sspp::BroadcastProof;
use sspp::management::ManagementRole;

use crate::scada::Direction;

/// An enum whose values have names in configs and on command lines.
macro_rules! choices {
    ($(#[$doc:meta])* $name:ident { $($(#[$value_doc:meta])* $value:ident = $word:literal),+ }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum $name {
            $($(#[$value_doc])* $value),+
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$value),+];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$value => $word),+
                }
            }
        }
    };
}

choices! {
    /// Which end of the line a unit is at.
    Role { Master = "master", Field = "field" }
}

choices! {
    /// Which of a line's two master units this is.
    Redundancy { Primary = "primary", Standby = "standby" }
}

choices! {
    /// How the line hands over a message's octets.
    Delivery { Steady = "steady", Batched = "batched" }
}

choices! {
    Topology {
        PointToPoint = "point-to-point",
        MultiDrop = "multi-drop",
        /// Multi-drop, and some drops have no unit.
        Mixed = "mixed"
    }
}

choices! {
    Duplex { Full = "full", Half = "half" }
}

choices! {
    /// How a broadcast is authenticated on a multi-drop line.
    Broadcast { Off = "off", Group = "group", PerSite = "per-site", Signed = "signed" }
}

impl Broadcast {
    pub fn proof(self) -> Option<BroadcastProof> {
        match self {
            Self::Off => None,
            Self::Group => Some(BroadcastProof::GroupKey),
            Self::PerSite => Some(BroadcastProof::PerSite),
            Self::Signed => Some(BroadcastProof::Signature),
        }
    }
}

choices! {
    /// How a unit learns that a call is up.
    DialUp { Off = "off", Dcd = "dcd", ResultCodes = "result-codes" }
}

choices! {
    FlowControl { None = "none", RtsCts = "rts-cts" }
}

choices! {
    /// What turns a port's transmitter on and off.
    Keying {
        /// Nothing, or the adapter by itself.
        None = "none",
        /// The driver's RS-485 mode.
        Kernel = "kernel",
        /// The engine, with RTS.
        Rts = "rts"
    }
}

impl Role {
    pub fn in_management(self) -> ManagementRole {
        if self == Self::Master { ManagementRole::Client } else { ManagementRole::Server }
    }

    /// Of the frames that this unit's own device sends.
    pub fn direction(self) -> Direction {
        if self == Self::Master { Direction::Request } else { Direction::Response }
    }

    pub fn other(self) -> Self {
        match self {
            Self::Master => Self::Field,
            Self::Field => Self::Master,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Wiring {
    pub keying: Keying,
    /// The port hears what it sends.
    pub echo: bool,
    /// From RTS to the first start bit, and from the last stop bit to its end.
    pub rts_lead: Duration,
    pub rts_tail: Duration,
    /// If set, nothing is sent until CTS answers RTS.
    pub cts_timeout: Option<Duration>,
    /// Octets of idle pattern at the start of each burst.
    pub preamble_len: usize,
    /// DCD means that someone else is sending.
    pub senses_carrier: bool,
    /// RTS and CTS stop and start the octets each way. The driver works them.
    pub has_flow_control: bool,
    /// By default, a little over the longest burst.
    pub max_key_down: Option<Duration>,
    /// A network lies between the unit and the wire, and delays each read and write by its own time.
    pub is_network: bool,
}

impl Wiring {
    pub const PLAIN: Self = Self {
        keying: Keying::None,
        echo: false,
        rts_lead: Duration::ZERO,
        rts_tail: Duration::ZERO,
        cts_timeout: None,
        preamble_len: 0,
        senses_carrier: false,
        has_flow_control: false,
        max_key_down: None,
        is_network: false,
    };

    /// The most that keying adds to a burst.
    pub(crate) fn keying_time(&self) -> Duration {
        self.rts_lead + self.cts_timeout.unwrap_or_default() + self.rts_tail
    }
}

/// The modem lines that the engine drives.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Outputs {
    pub rts: bool,
    pub dtr: bool,
}

/// What a port says of itself, besides its octets.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Inputs {
    pub cts: bool,
    pub dcd: bool,
    pub dsr: bool,
    /// The driver still holds output.
    pub is_draining: bool,
}
