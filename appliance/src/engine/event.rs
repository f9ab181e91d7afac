//! What the engine has to report. No event holds a secret, or more of a frame than its address.

use sspp::Address;

use super::drop_reason::DropReason;
use super::side::Side;
use crate::keys::KeyFault;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Event {
    Protocol(sspp::Event),
    /// Octets at the plaintext port that were no frame.
    Junk,
    /// So many of them together that they may have been a frame over the limit.
    Oversize,
    /// A whole frame was dropped, which was to or from the device with this SCADA address.
    Dropped(DropReason, Option<u16>),
    /// The peer authenticated a payload that is no frame.
    NotAFrame,
    /// Suite 2 released a whole frame, and its message then failed.
    ReleasedUnverified,
    /// Suite 2 released part of a frame, and spoilt it when its message failed.
    Spoilt,
    /// Cut-through released part of a frame, and spoilt it when its message failed.
    CutThroughSpoilt,
    /// The release guard stopped a frame inside one whose message then failed.
    GuardStoppedForgery,
    /// Cut-through has left gaps in genuine frames, and holds them back for now.
    UnsteadyLine,
    /// The transmitter reached its cap and was turned off. What the driver holds must not be sent.
    KeyedTooLong(Side),
    /// The modem did not answer RTS.
    NoCts,
    /// What the port heard of its own output was not what it sent.
    EchoDiffers(Side),
    EchoMissing(Side),
    /// The line is clearing the top bit of each octet.
    SevenBitLine,
    CallBegan,
    CallEnded,
    /// The device gave the modem a command that is not on the list.
    CommandRefused,
    /// A new long-term key is stored, and the old one is gone.
    KeyRotated(Address),
    /// The same, since a site's replacement unit has been heard.
    KeyReplaced(Address),
    /// This master unit has given us a new key with the other, or has taken that key away.
    OtherMasterEnrolled(Address),
    OtherMasterRevoked(Address),
    /// A master unit whose line has another has begun to carry polls, or has heard the other do so.
    TookOver,
    StoodDown,
    /// New settings are about to be tried, have lapsed, or are in the config.
    TrialBegan,
    TrialEnded,
    ChangeKept,
    KeyNotChanged(Address, KeyFault),
    RotationFailed(Address, Failure),
}

impl Event {
    /// The unit that it concerns, if it names one.
    pub fn peer(self) -> Option<Address> {
        use sspp::Event::*;
        match self {
            Self::Dropped(reason, _) => reason.peer(),
            Self::KeyRotated(peer)
            | Self::KeyReplaced(peer)
            | Self::OtherMasterEnrolled(peer)
            | Self::OtherMasterRevoked(peer)
            | Self::KeyNotChanged(peer, _)
            | Self::RotationFailed(peer, _)
            | Self::Protocol(
                SessionOpened(peer)
                | SessionClosed(peer)
                | SessionExpired(peer)
                | SessionLost(peer)
                | HandshakeUnanswered(peer)
                | SettingsDiffer(peer, _)
                | Alarm(sspp::SiteAlarm { peer, .. }),
            ) => Some(peer),
            _ => None,
        }
    }
}

/// Why a management request came to nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Failure {
    NotMaster,
    TooManyJobs,
    /// A port is lost, or there is no call.
    NoLine,
    NoTurn,
    Silent,
    /// It answers handshakes, and not this request.
    NotUnderstood,
    /// A reload removed the site or changed its keys.
    Reloaded,
    OwnKeys(KeyFault),
    FarKeys(KeyFault),
    /// The key has changed, and a session that was made under the old one may live on.
    OldSessionKept,
}
