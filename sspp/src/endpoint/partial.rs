//! A data message that is on its way out, or is being decrypted before its tag has come.

use super::peers::Peers;
use crate::data::{DataKeys, Sealer};
use crate::delta::{self, Purpose};
use crate::peer::Sent;
use crate::protection::Protection;
use crate::session::Session;
use crate::time::Instant;
use crate::wire::{Address, DataSequence, Header, SessionName};

pub(super) struct Sending {
    /// `None` for a broadcast.
    pub to: Option<(Address, Sent)>,
    pub protection: Protection,
    pub sealer: Sealer,
    pub purpose: Purpose,
    /// In `compact-delta`, once any of the body has gone.
    pub delta: Option<delta::Message>,
}

/// A message whose short header has arrived.
pub(super) struct PartialCompact {
    pub arrived_at: Instant,
    /// Unless it cannot be accepted under the session that it seems to be on.
    pub stream: Option<Stream>,
    /// No wait may depend on what it decrypts to.
    pub is_read_at_once: bool,
}

pub(super) struct Stream {
    pub peer: Address,
    pub header: Header,
    pub sequence: DataSequence,
    pub protection: Protection,
    pub keys: DataKeys,
    pub expected_len: Option<usize>,
}

/// A suite 2 message that is being decrypted before its tag is known.
pub(super) struct PartialBlocks {
    pub peer: Address,
    pub session_id: u8,
    pub session_name: SessionName,
    pub timestamp_ms: u32,
    pub number: Option<u8>,
    pub keys: DataKeys,
    pub is_used: bool,
    pub delivered: bool,
}

impl PartialBlocks {
    pub fn session<'a>(&self, peers: &'a mut Peers) -> Option<&'a mut Session> {
        let session = peers.get_mut(&self.peer)?.session(self.session_id, false)?;
        (session.name == self.session_name).then_some(session)
    }
}
