//! What an endpoint has to report. No event holds a secret or octets from the line.

use crate::wire::Address;

/// Something worth logging or counting.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Event {
    /// A handshake with this peer completed.
    SessionOpened(Address),
    /// The peer closed the session.
    SessionClosed(Address),
    /// The session reached the end of its life, and no handshake had replaced it.
    SessionExpired(Address),
    /// The peer does not know our session, as after a restart.
    SessionLost(Address),
    /// The peer did not answer a handshake, which is being tried again.
    HandshakeUnanswered(Address),
    /// The peer holds the right key, but its settings differ from ours.
    SettingsDiffer(Address, Mismatch),
    /// The peer has used its next long-term key, which is now its only one.
    #[doc(hidden)]
    KeyChanged(Address),
    /// A message was not accepted.
    Refused(Refusal),
    /// The sender gave up on a message that it had begun.
    Abandoned,
    /// Octets that belong to no message.
    Noise,
}

/// A setting on which two ends must agree.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mismatch {
    /// The cipher suite.
    Suite,
    /// What the payloads are.
    PayloadProtocol,
}

/// Why a message was not accepted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Refusal {
    /// Cut short, too long or malformed.
    Damaged,
    /// Of a wire version or message type that this release does not know.
    Unsupported,
    /// Carries our own address as its source.
    Reflected,
    /// Addressed to another module, or from a module that is not our peer.
    WrongAddress,
    /// A control message that fails its tag: altered, or made with another long-term key.
    BadControlTag,
    /// A data message that fails its tag.
    BadDataTag,
    /// A data message on a session that we do not have.
    UnknownSession,
    /// Already seen, or overtaken by a later message.
    Replayed,
    /// A control message that answers nothing we are asking, as when two handshakes cross.
    Unasked,
    /// Outside the session clock's tolerance.
    Late,
    /// Part of a handshake whose round trip took too long.
    SlowHandshake,
    /// A broadcast under a group key that we do not have.
    UnknownGroup,
    /// An order to a module that gives them, or a report to one that obeys.
    #[doc(hidden)]
    WrongRole,
}
