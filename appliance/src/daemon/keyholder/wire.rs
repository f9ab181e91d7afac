//! What the line and key processes say to each other. No long-term key is ever part of it.

use std::collections::BTreeMap;
use std::io::Write;

use serde::{Deserialize, Serialize};
use sspp::Address;

use crate::config::remote::Refused;
use crate::control::status::BackupStatus;
use crate::engine::{Edit, Edited};
use crate::keys::{KeyChanges, KeyOutcome, KeyTask};

/// Stands for a key until it is released.
pub(super) type KeyId = u64;

const MAX_CONTEXT_LEN: usize = 39;
pub(super) const DERIVATION_LEN: usize = size_of::<KeyId>() + 1 + MAX_CONTEXT_LEN;
pub(super) const MAX_JOB_BYTES: u64 = 1024;

/// A key's id, a length, and so much context. With none it releases the key, and has no answer.
pub(super) fn encode_derivation(id: KeyId, context: &[u8]) -> Option<[u8; DERIVATION_LEN]> {
    let mut request = [0; DERIVATION_LEN];
    let mut rest = &mut request[..];
    let fields = [&id.to_le_bytes()[..], &[context.len().try_into().ok()?], context];
    fields.iter().try_for_each(|field| rest.write_all(field)).ok()?;
    Some(request)
}

pub(super) fn decode_derivation(request: &[u8; DERIVATION_LEN]) -> Option<(KeyId, &[u8])> {
    let (id, rest) = request.split_first_chunk()?;
    let (&len, context) = rest.split_first()?;
    Some((KeyId::from_le_bytes(*id), context.get(..len.into())?))
}

#[derive(Serialize, Deserialize)]
pub enum Job {
    Key(KeyTask),
    Reload,
    Edit(Edit),
    RefreshBackup,
    /// The line process may delete nothing, since the keys can lie beside the socket.
    RemoveControlSocket,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Load {
    pub config_text: String,
    pub keys: KeyChanges<KeyId>,
    pub unusable_keys: BTreeMap<Address, String>,
    pub warnings: Vec<String>,
}

/// A `Load` at the start, and then one for each job but the last, in order.
#[derive(Serialize, Deserialize)]
pub(super) enum Outcome {
    /// With what went wrong at the file, if anything.
    Key(KeyOutcome<KeyId>, Option<String>),
    Load(Result<Load, String>),
    /// With whether the file has been written.
    Edited(Result<(Edited<String>, bool), Refused>),
    BackupRefreshed,
}

/// Any job can change the backup's state.
pub(super) type Report = (Outcome, Option<BackupStatus>);
