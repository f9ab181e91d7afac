//! What a caller needs in order to choose the moment for each control message itself, as on a line
//! where modules must take turns.

use std::ops::Range;
use std::time::Duration;

use crate::time::Instant;

/// A control message that an endpoint may have for a peer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Control {
    /// BEG.
    Begin,
    /// CLS.
    Close,
    /// ACK.
    Accept,
    /// ERR.
    Error,
    /// OPN.
    Open,
    /// OPN, which tells the peer that a data message is right behind it.
    OpenBeforeData,
}

impl Control {
    /// Each kind, the most pressing first.
    pub const IN_ORDER: &[Self] =
        &[Self::Begin, Self::Close, Self::Accept, Self::Error, Self::Open];
}

/// How long a control message that is due can wait.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Urgency {
    /// Payloads cannot cross without it.
    Needed,
    /// It renews a session that still works.
    Routine,
    /// It is to go with our next data message: the peer asked for that, or it is on its way in
    /// fragments and that message cannot wait for them.
    WithData,
}

/// A control message that is going in fragments.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Spread {
    /// OPN.
    Open,
    /// BEG.
    Begin,
    /// REQ.
    Request,
    /// ACK or RSP.
    Answer,
}

/// What a caller needs in order to plan a rekey.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SessionFacts {
    /// When the session can be sent on.
    pub life: Range<Instant>,
    /// The delay of its handshake, there and back, beyond the messages' own time on the line.
    pub round_trip: Duration,
}
