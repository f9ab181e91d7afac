//! What an endpoint has to report. No event holds a secret or octets from the line.

use crate::alarm::SiteAlarm;
use crate::fragment::Fragment;
use crate::management::KeyChoice;
use crate::time::Instant;
use crate::wire::Address;

/// Everything that an endpoint has to say comes as one of these, in the order in which it happened.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Event {
    /// A whole message has ended, whoever it was for. What became of it follows.
    Message(Envelope),
    /// A fragment or a token has ended, whoever it was for. A last fragment has no `Message`, and
    /// what became of its message follows.
    Fragment(Fragment),
    /// A payload has arrived, or more of one.
    Payload(Received),
    /// A control message from this peer was accepted, which cannot be an old recording.
    Authenticated(Address),
    /// A management request that is authentic, new and fresh, or the response to our last one. Its
    /// text is in [`payload`](crate::Endpoint::payload).
    #[doc(hidden)]
    Management { peer: Address, key: KeyChoice, is_fragmented: bool },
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
    /// A site has told us of alarms that we did not know of.
    Alarm(SiteAlarm),
    /// A message was not accepted.
    Refused(Refusal),
    /// The sender gave up on a message that it had begun.
    Abandoned,
    /// Octets that belong to no message.
    Noise,
}

/// News of a payload, which is in [`payload`](crate::Endpoint::payload).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Received {
    /// A whole payload: authentic, new and fresh.
    #[non_exhaustive]
    Verified {
        /// Who sent it.
        peer: Address,
        /// It must not be released after this.
        deadline: Instant,
        /// The sender's number for it, if both ends number their payloads.
        number: Option<u8>,
        /// It came to the whole group. With no [proof](crate::BroadcastProof), any member could
        /// have made it.
        is_broadcast: bool,
    },
    /// More of a payload, which may be forged: in suite 2 a block, which may end in padding, and in
    /// the compact suites an octet or two, which may be the tag's. Either `Verified` or `Failed`
    /// follows. A caller that ignores these gets holdback.
    #[non_exhaustive]
    Unverified {
        /// Who seems to have sent it.
        peer: Address,
        /// It must not be released after this.
        deadline: Instant,
        /// As for `Verified`. If it was changed on the line, the payload is noise.
        number: Option<u8>,
        /// The block ends as padding does.
        may_be_last: bool,
    },
    /// What was `Unverified` has not been accepted. In a compact suite the message may go on past
    /// its [expected length](crate::Endpoint::expect_payload_len), and be `Verified` after all.
    Failed,
}

/// The addresses of a whole message that was on the line. They are not authenticated.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Envelope {
    /// Who seems to have sent it.
    pub source: Address,
    /// `None` for a broadcast.
    pub destination: Option<Address>,
    /// It is a data message, and so may carry a payload.
    pub is_data: bool,
    /// It is an OPN, and so answers nothing.
    pub is_call: bool,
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
    /// A management request to a client, or a response to a server.
    #[doc(hidden)]
    WrongRole,
}
