//! The Serial SCADA Protection Protocol (SSPP), as specified in `docs/protocol.md`.
//!
//! An [`Endpoint`] is one module on a serial line. It does no I/O and reads no clock: the caller
//! hands it line octets, the time and randomness, and takes back line octets, payloads, events and
//! the next deadline. It knows nothing of what a payload means.

#![warn(missing_docs)]
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic)]

mod alarm;
mod clock;
mod control;
mod crypto;
mod data;
mod delta;
mod endpoint;
mod ephemeral;
mod event;
mod extension;
mod fragment;
#[doc(hidden)]
pub mod fuzzing;
mod group;
#[doc(hidden)]
pub mod inspect;
mod key;
mod link;
#[doc(hidden)]
pub mod management;
mod outgoing;
mod peer;
mod proof;
mod protection;
mod rate;
mod replay;
mod scheduling;
mod session;
mod settings;
mod short;
mod suite;
mod time;
mod wire;

pub use alarm::{Alarm, SiteAlarm};
pub use crypto::{CryptoError, Random};
pub use delta::{DeltaEstimator, Purpose};
pub use endpoint::Endpoint;
pub use event::{Envelope, Event, Mismatch, Received, Refusal};
pub use fragment::{FRAGMENT_OCTETS, Fragment, Part};
pub use key::{KEY_LEN, LongTermKey, PresharedKey};
pub use outgoing::Outgoing;
pub use proof::BroadcastProof;
pub use protection::Protection;
pub use rate::RateLimit;
pub use scheduling::{Control, SessionFacts, Spread, Urgency};
pub use settings::{GroupRole, Settings};
pub use short::Place;
pub use suite::{Release, Suite};
pub use time::Instant;
pub use wire::{
    Address, BLOCK_LEN, COMPACT_TAG_LENS, ESC, FRAGMENT_HEADER_OCTETS, MAX_PAYLOAD_LEN,
    START_MARKER_LEN, marked_addresses, seven_bit_source,
};
