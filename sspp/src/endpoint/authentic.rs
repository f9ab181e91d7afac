//! Checking the tag of a data message to us alone.

use crate::crypto::CryptoError;
use crate::data::DataKeys;
use crate::delta::{self, Table};
use crate::wire::{Content, Header};

/// A message whose tag is right.
pub(super) struct Authentic<'a> {
    pub body: &'a [u8],
    pub tag: &'a [u8],
    /// In `compact-delta`, what the body stands for.
    pub rebuilt: Option<delta::Message>,
}

/// With a table, the body is decrypted first, since the tag covers what it stands for. A body that
/// stands for nothing fails just as a wrong tag does, so that a forger learns nothing of it.
pub(super) fn authenticate<'a>(
    (keys, table): (&DataKeys, Option<&Table>),
    header: &Header,
    (body, tag): (&'a [u8], &'a [u8]),
) -> Result<Option<Authentic<'a>>, CryptoError> {
    let mut content = Content::from_slice(&header.encode());
    content.extend_from_slice(body);
    let is_right_with = |tail: &[u8]| keys.verify_with((&content, tail), tag);
    let Some(table) = table else {
        return Ok(is_right_with(&[])?.then_some(Authentic { body, tag, rebuilt: None }));
    };
    let mut clear = Content::from_slice(body);
    keys.start_message(&header.sequence)?;
    keys.transform(&mut clear)?;
    for message in table.readings(&clear).filter(|message| message.body_len == body.len()) {
        if is_right_with(&message.tagged_tail())? {
            return Ok(Some(Authentic { body, tag, rebuilt: Some(message) }));
        }
    }
    Ok(None)
}
