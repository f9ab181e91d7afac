//! What the engine has to report. No event holds a secret or octets from a port.

use std::collections::VecDeque;

use sspp::Address;

use super::orders::Failure;
use crate::keys::KeyFault;

const MAX_EVENTS: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Side {
    Plaintext,
    Ciphertext,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Plaintext, Self::Ciphertext];

    pub fn name(self) -> &'static str {
        match self {
            Self::Plaintext => "plaintext",
            Self::Ciphertext => "ciphertext",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Event {
    Protocol(sspp::Event),
    /// Octets at the plaintext port that were no frame.
    Junk,
    /// So many of them together that they may have been a frame over the limit.
    Oversize,
    /// A frame waited too long to leave by this port.
    Expired(Side),
    /// A frame made room in the full queue of this port.
    QueueFull(Side),
    /// The master sent another Modbus request while this one waited for a session or its device.
    Superseded,
    /// The peer authenticated a payload that is no frame.
    NotAFrame,
    /// Suite 2 released a whole frame, and its message then failed.
    ReleasedUnverified,
    /// Suite 2 released part of a frame, and spoilt it when its message failed.
    Spoilt,
    /// Suite 2 began to release a genuine frame and could not keep it going.
    Starved,
    /// Cut-through released part of a frame, and spoilt it when its message failed.
    CutThroughSpoilt,
    /// The release guard stopped a frame inside one whose message then failed.
    GuardStoppedForgery,
    /// The release guard stopped a genuine Modbus frame.
    GuardTripped,
    /// Cut-through has left gaps in genuine Modbus frames, and holds them back for now.
    UnsteadyLine,
    /// The transmitter reached its cap and was turned off. What the driver holds must not be sent.
    KeyedTooLong(Side),
    /// A frame could not be sent within that cap.
    TooLongToKey,
    /// The modem did not answer RTS.
    NoCts,
    /// What the port heard of its own output was not what it sent.
    EchoDiffers(Side),
    EchoMissing(Side),
    /// The line is clearing the top bit of each octet.
    SevenBitLine,
    /// The master sent a frame to an address that no site has.
    NoRoute,
    /// The master sent a broadcast, and broadcasts are off.
    BroadcastOff,
    /// A frame was dropped because its site did not answer a handshake.
    SiteSilent(Address),
    /// This peer sent a frame under an address that is not its own.
    ForeignAddress(Address),
    /// A frame for one device came under the group key.
    ForgedBroadcast,
    /// A plaintext frame on the line had an address that is not a clear drop's.
    PlaintextRefused,
    /// A Modbus reply came after the master had moved on.
    LateReply,
    CallBegan,
    CallEnded,
    /// The device gave the modem a command that is not on the list.
    CommandRefused,
    /// A new long-term key is stored, and the old one is gone.
    KeyRotated(Address),
    /// The same, since a site's replacement unit has been heard.
    KeyReplaced(Address),
    KeyNotChanged(Address, KeyFault),
    RotationFailed(Address, Failure),
}

impl Event {
    /// The unit that it concerns, if it names one.
    pub fn peer(self) -> Option<Address> {
        use sspp::Event::*;
        match self {
            Self::SiteSilent(peer)
            | Self::ForeignAddress(peer)
            | Self::KeyRotated(peer)
            | Self::KeyReplaced(peer)
            | Self::KeyNotChanged(peer, _)
            | Self::RotationFailed(peer, _)
            | Self::Protocol(
                SessionOpened(peer)
                | SessionClosed(peer)
                | SessionExpired(peer)
                | SessionLost(peer)
                | HandshakeUnanswered(peer)
                | SettingsDiffer(peer, _),
            ) => Some(peer),
            _ => None,
        }
    }

    /// Whether a whole frame was lost.
    fn is_drop(self) -> bool {
        use Event::*;
        matches!(
            self,
            Expired(_)
                | QueueFull(_)
                | Superseded
                | Starved
                | GuardTripped
                | TooLongToKey
                | NoRoute
                | BroadcastOff
                | SiteSilent(_)
                | ForeignAddress(_)
                | ForgedBroadcast
                | PlaintextRefused
                | LateReply
        )
    }
}

/// Events not yet taken. In a flood the later ones are dropped.
#[derive(Default)]
pub(super) struct Events {
    waiting: VecDeque<Event>,
    dropped_frames: u64,
}

impl Events {
    pub fn push(&mut self, event: Event) {
        self.dropped_frames += u64::from(event.is_drop());
        // No flood may hide a change of key from the audit trail.
        let must_be_kept = matches!(event, Event::KeyRotated(_) | Event::KeyReplaced(_));
        if self.waiting.len() < MAX_EVENTS || must_be_kept {
            self.waiting.push_back(event);
        }
    }

    pub fn pop(&mut self) -> Option<Event> {
        self.waiting.pop_front()
    }

    pub fn dropped_frames(&self) -> u64 {
        self.dropped_frames
    }
}
