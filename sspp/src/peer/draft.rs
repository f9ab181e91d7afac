//! A message of ours, and what its going will change.

use crate::control::Sealed;
use crate::ephemeral::Ephemeral;
use crate::fragment::Fragmenter;
use crate::management::KeyChoice;
use crate::session::Session;
use crate::time::Instant;
use crate::wire::{Body, Nonce, SessionName};

/// A data message or a request of ours.
#[derive(Clone, Copy)]
pub(crate) struct Sent {
    pub session_id: u8,
    pub session_name: SessionName,
    pub began_at: Instant,
    /// The latest that a group member's floor can be for it.
    pub floor_at: Instant,
}

/// What sending a message does.
pub(super) enum Effect {
    None,
    Attempt { nonce: Nonce, body: Body, ephemeral: Option<Ephemeral>, key: KeyChoice },
    Offer { session: Box<Session>, is_rekey: bool },
    Begin,
    Request(Sent),
}

/// A message that is ready to go.
pub(crate) struct Draft {
    pub(super) sealed: Sealed,
    pub(super) effect: Effect,
}

pub(super) struct Outbox {
    pub(super) fragmenter: Fragmenter,
    pub(super) effect: Effect,
}
