//! Control messages in a recording, and the key material that they give.

use std::collections::HashMap;

use zeroize::Zeroizing;

use super::{Channel, Inspector, Kind, Material, Reading};
use crate::clock::Age;
use crate::control::{self, Message};
use crate::crypto::CryptoError;
use crate::extension::Extensions;
use crate::key::LongTermKey;
use crate::suite::Suite;
use crate::wire::{
    BROADCAST_ADDRESS, ControlType, ERROR_PROTOCOL, ERROR_SUITE, ERROR_UNKNOWN_SESSION, Header,
    NONCE_LEN, Nonce, Sequence, Tag,
};
use crate::wire::{Body, SessionName};

/// A tag, and the message's age if it came in fragments.
type Seal<'a> = (&'a Tag, Option<Age>);

fn suite(number: u16) -> Option<Suite> {
    Suite::ALL.iter().copied().find(|suite| suite.wire_number() == number)
}

/// Enough of a nonce to match the messages of one handshake by eye.
fn label(nonce: &Nonce) -> String {
    let [a, b, c, d, ..] = *nonce;
    format!("{:08x}", u32::from_be_bytes([a, b, c, d]))
}

impl Inspector {
    fn keys_for(&self, header: &Header) -> impl Iterator<Item = &dyn LongTermKey> {
        let (a, b) = header.addresses();
        let owners = [Some((a.min(b), a.max(b))), None];
        owners.into_iter().filter_map(|owner| self.keys.get(&owner)).flatten().map(Box::as_ref)
    }

    fn open(&self, header: &Header, body: &[u8], tag: Seal) -> Result<Option<Body>, CryptoError> {
        let mut opened = self.keys_for(header).map(|key| control::open(key, (header, body), tag));
        Ok(opened.find_map(Result::transpose).transpose()?.map(|(body, _)| body))
    }

    /// Without its OPN, an ACK's extensions cannot be told from its share, and are left out.
    fn decode(&self, kind: ControlType, body: &[u8]) -> Option<(Message, Extensions)> {
        let opn = body.first_chunk::<NONCE_LEN>().and_then(|nonce| self.opns.get(nonce));
        let suite_number = opn.map_or(0, |(suite, _)| suite.wire_number());
        let (message, extensions) = Message::decode(kind, body, suite_number)?;
        let is_unsure = kind == ControlType::Ack && opn.is_none();
        Some((message, if is_unsure { Extensions::default() } else { extensions }))
    }

    pub(super) fn learn_from(&mut self, content: &[u8], tag: Seal) -> Result<(), CryptoError> {
        let Ok((header, encrypted)) = Header::decode(content) else { return Ok(()) };
        let Sequence::Control { kind, nonce } = header.sequence else { return Ok(()) };
        let Some(body) = self.open(&header, encrypted, tag)? else { return Ok(()) };
        let Some((message, extensions)) = self.decode(kind, &body) else { return Ok(()) };
        let name = match message {
            Message::Opn(opn) => {
                self.protocol = Some(opn.payload_protocol);
                self.opns.extend(suite(opn.suite_number).map(|suite| (nonce, (suite, body))));
                return Ok(());
            }
            Message::Ack(ref ack) => SessionName { opn_nonce: ack.opn_nonce, ack_nonce: nonce },
            Message::Beg { name, .. } => name,
            Message::Cls(_) | Message::Err(_) | Message::Req(_) | Message::Rsp(_) => return Ok(()),
        };
        let opn = self.opns.get(&name.opn_nonce).filter(|(suite, _)| !suite.is_compact());
        let Some((suite, opn_body)) = opn.cloned() else { return Ok(()) };
        let (source, destination) = header.addresses();
        if let Message::Ack(ack) = message {
            for (from, to) in [(source, destination), (destination, source)] {
                let secret = Zeroizing::new([&opn_body[..], &body].concat());
                let material = Material { suite, salt: name.salt(), secret, group_epoch_ms: None };
                self.add_material((from, to, ack.session_id), material);
            }
        }
        if let Some(grant) = extensions.grant {
            let (secret, group_epoch_ms) = (grant.secret.to_vec().into(), Some(grant.epoch_ms));
            let material = Material { suite, salt: Vec::new(), secret, group_epoch_ms };
            self.add_material((source, BROADCAST_ADDRESS, grant.id), material);
        }
        Ok(())
    }

    fn add_material(&mut self, channel: Channel, material: Material) {
        let known = self.materials.entry(channel).or_default();
        known.retain(|other| other.secret != material.secret);
        known.push(material);
    }

    pub(super) fn read_control(
        &self,
        header: &Header,
        kind: ControlType,
        encrypted: &[u8],
        tag: Seal,
    ) -> Result<Reading, CryptoError> {
        if self.keys_for(header).next().is_none() {
            return Ok(Reading::new(Kind::Unchecked, "encrypted; no key was given for it".into()));
        }
        let Some(body) = self.open(header, encrypted, tag)? else {
            let cause =
                if tag.1.is_some() { "a fragment is missing or altered" } else { "altered" };
            return Ok(Reading::new(Kind::Damaged, format!("wrong tag: {cause}, or another key")));
        };
        let (Some((message, extensions)), Sequence::Control { nonce, .. }) =
            (self.decode(kind, &body), header.sequence)
        else {
            return Ok(Reading::new(
                Kind::Damaged,
                "its tag is right, but its content is malformed".into(),
            ));
        };
        let notes = [
            extensions.numbers.then(|| "numbered".into()),
            extensions.data_follows.then(|| "data follows".into()),
            extensions.beg_required.then(|| "BEG required".into()),
            tag.1.map(|age| format!("in fragments over {} ms", age.ms())),
            extensions.grant.map(|grant| format!("key of group {}", grant.id)),
        ];
        let parts: Vec<_> = [describe(&message, &nonce, &self.protocol_names)]
            .into_iter()
            .chain(notes.into_iter().flatten())
            .collect();
        Ok(Reading::new(Kind::Verified, parts.join(", ")))
    }
}

fn subject(text: &[u8]) -> String {
    text.first().map_or("empty".into(), |code| format!("code {code}"))
}

fn describe(message: &Message, nonce: &Nonce, protocol_names: &HashMap<u8, &str>) -> String {
    match message {
        Message::Opn(opn) => {
            let number = opn.suite_number;
            let suite = suite(number).map_or(format!("number {number:04x}"), |s| s.to_string());
            let protocol = (protocol_names.get(&opn.payload_protocol).map(ToString::to_string))
                .unwrap_or_else(|| format!("protocol {}", opn.payload_protocol));
            let replaces = match opn.id_in_use {
                0 => String::new(),
                id => format!(", to replace session {id}"),
            };
            let (name, tag_len, lifetime_s) = (label(nonce), opn.tag_len, opn.lifetime_s);
            format!(
                "handshake {name}, suite {suite}, {tag_len}-byte tags, {protocol}, lifetime {lifetime_s} s{replaces}"
            )
        }
        Message::Ack(ack) => {
            let (name, id, lifetime_s) = (label(&ack.opn_nonce), ack.session_id, ack.lifetime_s);
            format!(
                "handshake {name}, session {id}, lifetime {lifetime_s} s, timestamp {} ms",
                ack.timestamp_ms
            )
        }
        Message::Beg { name, timestamp_ms } => {
            format!("handshake {}, timestamp {timestamp_ms} ms", label(&name.opn_nonce))
        }
        Message::Cls(name) => format!("closes the session of handshake {}", label(&name.opn_nonce)),
        Message::Req(request) => {
            format!(
                "{}, session {}, timestamp {} ms",
                subject(&request.text),
                request.session_id,
                request.timestamp_ms
            )
        }
        Message::Rsp(response) => subject(&response.text),
        Message::Err(report) => match (report.code, report.session_id) {
            (ERROR_UNKNOWN_SESSION, 0) => "unknown session".into(),
            (ERROR_UNKNOWN_SESSION, id) => format!("unknown session {id}"),
            (ERROR_SUITE, _) => "the suite or tag length is not its own".into(),
            (ERROR_PROTOCOL, _) => "the SCADA protocol is not its own".into(),
            (code, _) => format!("unknown code {code}"),
        },
    }
}
