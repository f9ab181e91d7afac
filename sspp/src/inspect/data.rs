//! Data messages in a recording.

use std::collections::HashMap;
use std::time::Duration;

use super::{Channel, Inspector, Kind, Material, Reading};
use crate::crypto::{AesMode, CryptoError, unkeyed_tag};
use crate::data::DataKeys;
use crate::group::period_salt;
use crate::settings::Settings;
use crate::short::{Addressing, ShortHeader};
use crate::wire::{Address, COMPACT_TAG_LENS, DataSequence, Header, Tag};

const FORWARD_SECRET: &str = "a compact suite cannot be decrypted from a recording";

/// The latest timestamp under each set of keys.
pub(super) type Timestamps = HashMap<(Channel, usize), u32>;

fn compact(fields: &str, rest: &[u8]) -> Reading {
    if rest.len() <= *COMPACT_TAG_LENS.start() {
        return Reading::new(Kind::Damaged, format!("{fields}, too short to hold a tag"));
    }
    Reading::new(
        Kind::Unchecked,
        format!("{fields}, {} bytes with the tag; {FORWARD_SECRET}", rest.len()),
    )
}

pub(super) fn read_short(content: &[u8]) -> Reading {
    let Some((short, rest)) = ShortHeader::decode(content) else {
        return Reading::new(Kind::Damaged, "a compact message whose header is cut short".into());
    };
    let way = match short.addressing {
        Addressing::FromLower => "lower -> higher address".into(),
        Addressing::FromHigher => "higher -> lower address".into(),
        Addressing::ToSite(site) => format!("master -> {site}"),
        Addressing::FromSite(site) => format!("{site} -> master"),
    };
    let parity = if short.parity == 0 { "even" } else { "odd" };
    compact(
        &format!("DTA {way}: {parity} session, short timestamp {} ms", short.timestamp_low_ms),
        rest,
    )
}

impl Material {
    fn keys(&self, header: &Header, timestamp_ms: u32) -> Result<Option<DataKeys>, CryptoError> {
        let Some(source) = Address::new(header.source) else { return Ok(None) };
        let settings = Settings::new(source, self.suite, 0, Duration::ZERO);
        let group_salt = self.group_epoch_ms.map(|epoch_ms| period_salt(epoch_ms, timestamp_ms));
        let salt = group_salt.as_ref().map_or(&self.salt[..], |salt| salt);
        DataKeys::derive(&settings, salt, &self.secret, header.addresses(), AesMode::DecryptBlocks)
            .map(Some)
    }
}

impl Inspector {
    /// A compact message has no `tag` apart from its body.
    pub(super) fn read_data(
        &self,
        header: &Header,
        DataSequence { session_id, timestamp_ms, number, queue_ms }: DataSequence,
        (content, body): (&[u8], &[u8]),
        tag: Option<&Tag>,
        timestamps: &mut Timestamps,
    ) -> Result<Reading, CryptoError> {
        let number = number.map(|number| format!(", number {number}")).unwrap_or_default();
        let queued = if queue_ms > 0 { format!(", queued {queue_ms} ms") } else { String::new() };
        let fields = format!("session {session_id}, timestamp {timestamp_ms} ms{number}{queued}");
        let Some(tag) = tag else { return Ok(compact(&fields, body)) };
        let reading = |kind, note: &str, payload| Reading {
            kind,
            summary: format!("{fields}{note}"),
            payload,
        };
        let channel = (header.source, header.destination, session_id);
        let materials = self.materials.get(&channel).map_or(&[][..], Vec::as_slice);
        for (index, material) in materials.iter().enumerate() {
            let Some(keys) = material.keys(header, timestamp_ms)? else { continue };
            if !keys.verify(content, tag)? {
                continue;
            }
            let mut payload = Vec::new();
            if !keys.open(&header.sequence, body, &mut payload)? {
                return Ok(reading(
                    Kind::Damaged,
                    "; its tag is right, but its padding or length is wrong",
                    None,
                ));
            }
            let latest_ms = timestamps.entry((channel, index)).or_default();
            let note = if timestamp_ms <= *latest_ms { "; REPLAYED, or out of order" } else { "" };
            *latest_ms = timestamp_ms.max(*latest_ms);
            return Ok(reading(Kind::Verified, note, Some(payload)));
        }
        Ok(if unkeyed_tag(content)? == *tag {
            reading(Kind::Unchecked, "; unkeyed, so anyone could have made it", Some(body.to_vec()))
        } else if !materials.is_empty() {
            reading(
                Kind::Damaged,
                "; wrong tag: altered, or an unrecorded session with this id",
                None,
            )
        } else {
            // In suite 3 the body is the payload.
            let missing = if self.keys.is_empty() { "the key" } else { "its OPN and ACK" };
            reading(
                Kind::Unchecked,
                &format!(", {} bytes; not checked without {missing}", body.len()),
                Some(body.to_vec()),
            )
        })
    }
}
