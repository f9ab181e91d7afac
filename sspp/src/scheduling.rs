//! What a caller needs in order to choose the moment for each control message itself, as on a line
//! where modules must take turns.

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
    /// The peer asked for it to go with our next data message.
    WithData,
}
