//! Why a unit drops a whole frame.

use sspp::Address;

use super::side::Side;
use crate::scada::CrcFault;
use crate::scada::transactions::Rejection;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum DropReason {
    /// It waited too long to leave by this port, or an earlier frame of its fragment did.
    Expired(Side),
    /// The queue of this port had no room for it, or for another frame of its fragment.
    QueueFull(Side),
    /// The master sent another request during this one's configured hold-off.
    Superseded,
    /// Suite 2 began to release it and could not keep it going.
    Starved,
    /// The release guard stopped a genuine frame.
    GuardTripped,
    /// It could not be sent within the cap on key-down time.
    TooLongToKey,
    /// The modem did not answer RTS, or the transmitter was cut off.
    KeyingFailed,
    /// A reload took its site away, or gave it a new key.
    Reloaded,
    /// A port was lost or full, a call ended, or the unit was held up.
    Discarded,
    /// The master sent it to an address that no site has.
    NoRoute,
    BroadcastOff,
    /// This peer did not answer a handshake.
    SiteSilent(Address),
    /// This peer sent it under an address that no site has.
    UnknownSource(Address),
    /// This peer sent it under another site's address.
    ForeignAddress(Address),
    /// It was for one device, and came under the group key.
    ForgedBroadcast,
    /// It was in plaintext on the line, with an address that is not a clear drop's.
    PlaintextRefused,
    /// A reply came after the master had moved on.
    LateReply,
    /// The units' own work made a reply so late that the master may have given up.
    DelayedReply,
    /// It belongs to another master's traffic on the devices' bus.
    OthersFrame,
    BadCrc(CrcFault),
    /// A later message of a stream has come, and this one has not.
    LostOnLine,
    /// It has no address, and this peer was not the one that the master had just asked.
    NotAsked(Address),
}

impl DropReason {
    /// The unit that it concerns, if it names one.
    pub fn peer(self) -> Option<Address> {
        match self {
            Self::SiteSilent(peer)
            | Self::UnknownSource(peer)
            | Self::ForeignAddress(peer)
            | Self::NotAsked(peer) => Some(peer),
            _ => None,
        }
    }
}

impl From<Rejection> for DropReason {
    fn from(rejection: Rejection) -> Self {
        match rejection {
            Rejection::Late => Self::LateReply,
            Rejection::Delayed => Self::DelayedReply,
            Rejection::Superseded => Self::Superseded,
            Rejection::OtherMaster => Self::OthersFrame,
        }
    }
}
