//! What the engine has to report. No event holds a secret or octets from a port.

use std::collections::VecDeque;

use sspp::Address;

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
}

impl Event {
    /// The unit that it concerns, if it names one.
    pub fn peer(self) -> Option<Address> {
        use sspp::Event::*;
        match self {
            Self::SiteSilent(peer)
            | Self::ForeignAddress(peer)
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
}

/// Events not yet taken. In a flood the later ones are dropped.
#[derive(Default)]
pub(super) struct Events(VecDeque<Event>);

impl Events {
    pub fn push(&mut self, event: Event) {
        if self.0.len() < MAX_EVENTS {
            self.0.push_back(event);
        }
    }

    pub fn pop(&mut self) -> Option<Event> {
        self.0.pop_front()
    }
}
