//! What happens to traffic. Every part of the engine is told, and the statistics count it.

use sspp::{Address, Envelope, Part};

use super::drop_reason::DropReason;
use super::event::Event;
use super::route::Route;
use crate::scada::Frame;

#[derive(Clone, Copy)]
pub(super) struct Overheard {
    /// By the address that we know it by. A broadcast has none.
    pub site: Option<Address>,
    pub is_from_site: bool,
    pub is_data: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Activity<'a> {
    /// The plaintext port has brought these.
    DeviceInput(&'a [u8]),
    /// Our device has sent a whole frame, which may have been refused at once.
    FromDevice { frame: &'a Frame, to: Option<Route>, refusal: Option<DropReason> },
    /// It has sent so many octets that are no frame.
    DeviceNoise(usize),
    /// It has been sent a whole frame.
    ToDevice { frame: &'a [u8], from: Route },
    /// A frame for the master has come. `is_final` if no more of its answer is due.
    Reply { from: Route, is_final: bool },
    /// The line has brought something.
    LineInput,
    /// An octet from the line that is in no message.
    LineNoise(u8),
    /// On a mixed line, so many of those that they may be a clear drop's frame.
    ClearTraffic,
    /// A whole message, whoever it was for and whether or not it was genuine.
    Message(Envelope),
    /// That message is to or from the line's other master unit.
    Overheard(Overheard),
    /// A fragment or a token. It has a `from` if it is for us.
    Fragment { from: Option<Address>, is_from_master: bool, part: Part },
    /// A message under our own address, which is not our echo.
    SecondMaster,
    /// A control message from this peer was accepted.
    Authenticated(Address),
    /// A data message from this peer, to us alone, was accepted.
    Verified(Address),
    /// That message, to a field unit, holds a request that should be answered.
    Polled,
    /// Our device has been sent a whole frame ahead of the end of this peer's message.
    ReleasedEarly(Address),
    /// This peer has not answered a management request, or the handshake that followed one.
    Unanswered(Address),
    /// Something for the log, and the source of the message that caused it, if one did.
    Event(Event, Option<Address>),
}
