//! Control messages, which travel on the static session: their bodies and their protection.

use zeroize::Zeroizing;

use crate::clock::Age;
use crate::crypto::{Aes, AesMode, CryptoError, Hmac, tags_match};
use crate::extension::Extensions;
use crate::key::{KEY_LEN, LongTermKey};
use crate::link::Encoder;
use crate::suite::Suite;
use crate::wire::{
    Body, ControlType, FRAGMENTS_LABEL, Fields, Header, MIN_LIFETIME_S, Nonce, SHARE_LEN,
    STATIC_KEY_LABEL, SessionName, Tag,
};

/// One end's contribution to the session keys.
pub(crate) type Share = Zeroizing<Vec<u8>>;

pub(crate) struct Opn {
    pub session_kind: u8,
    pub suite_number: u16,
    pub tag_len: u8,
    pub payload_protocol: u8,
    /// The id of the opener's present session, or 0.
    pub id_in_use: u8,
    /// That session's mark, or zeros.
    pub mark_in_use: [u8; 4],
    pub lifetime_s: u32,
    pub share: Share,
}

pub(crate) struct Ack {
    pub opn_nonce: Nonce,
    pub timestamp_ms: u32,
    pub session_id: u8,
    pub lifetime_s: u32,
    pub share: Share,
}

#[derive(Clone, Copy)]
pub(crate) struct ErrorReport {
    pub code: u8,
    pub session_id: u8,
    /// The tag of the message that caused it, which proves the report fresh.
    pub cause: Tag,
}

pub(crate) struct Request {
    pub session_id: u8,
    pub mark: [u8; 4],
    pub timestamp_ms: u32,
    pub text: Vec<u8>,
}

pub(crate) struct Response {
    /// The tag of the request that it answers.
    pub cause: Tag,
    pub text: Vec<u8>,
}

pub(crate) enum Message {
    Opn(Opn),
    Ack(Ack),
    Beg { name: SessionName, timestamp_ms: u32 },
    Cls(SessionName),
    Err(ErrorReport),
    Req(Request),
    Rsp(Response),
}

fn body(fields: &[&[u8]]) -> Body {
    Zeroizing::new(fields.concat())
}

impl Opn {
    pub fn encode(&self) -> Body {
        body(&[
            &[self.session_kind],
            &self.suite_number.to_be_bytes(),
            &[self.tag_len, self.payload_protocol, self.id_in_use],
            &self.mark_in_use,
            &self.lifetime_s.to_be_bytes(),
            &self.share,
        ])
    }
}

impl Ack {
    pub fn encode(&self) -> Body {
        body(&[
            &self.opn_nonce,
            &self.timestamp_ms.to_be_bytes(),
            &[self.session_id],
            &self.lifetime_s.to_be_bytes(),
            &self.share,
        ])
    }
}

impl SessionName {
    pub fn encode_beg(&self, timestamp_ms: u32) -> Body {
        body(&[&self.opn_nonce, &self.ack_nonce, &timestamp_ms.to_be_bytes()])
    }

    pub fn encode_cls(&self) -> Body {
        body(&[&self.opn_nonce, &self.ack_nonce])
    }

    fn decode(fields: &mut Fields) -> Option<Self> {
        Some(Self { opn_nonce: fields.array()?, ack_nonce: fields.array()? })
    }
}

impl ErrorReport {
    pub fn encode(&self) -> Body {
        body(&[&[self.code, self.session_id], &self.cause])
    }
}

impl Request {
    pub fn encode(&self) -> Body {
        body(&[&[self.session_id], &self.mark, &self.timestamp_ms.to_be_bytes(), &self.text])
    }
}

impl Response {
    pub fn encode(&self) -> Body {
        body(&[&self.cause, &self.text])
    }
}

impl Message {
    /// An ACK does not say its suite, and so the length of its share: it is our own.
    pub fn decode(kind: ControlType, body: &[u8], own_suite: u16) -> Option<(Self, Extensions)> {
        let fields = &mut Fields(body);
        let message = match kind {
            ControlType::Opn => {
                let (session_kind, suite_number) = (fields.u8()?, fields.u16()?);
                Self::Opn(Opn {
                    session_kind,
                    suite_number,
                    tag_len: fields.u8()?,
                    payload_protocol: fields.u8()?,
                    id_in_use: fields.u8()?,
                    mark_in_use: fields.array()?,
                    lifetime_s: lifetime_s(fields)?,
                    share: share(fields, suite_number)?,
                })
            }
            ControlType::Ack => Self::Ack(Ack {
                opn_nonce: fields.array()?,
                timestamp_ms: fields.u32()?,
                session_id: fields.u8().filter(|&id| id != 0)?,
                lifetime_s: lifetime_s(fields)?,
                share: share(fields, own_suite)?,
            }),
            ControlType::Beg => {
                Self::Beg { name: SessionName::decode(fields)?, timestamp_ms: fields.u32()? }
            }
            ControlType::Cls => Self::Cls(SessionName::decode(fields)?),
            ControlType::Err => Self::Err(ErrorReport {
                code: fields.u8()?,
                session_id: fields.u8()?,
                cause: fields.array()?,
            }),
            ControlType::Req => Self::Req(Request {
                session_id: fields.u8()?,
                mark: fields.array()?,
                timestamp_ms: fields.u32()?,
                text: std::mem::take(&mut fields.0).to_vec(),
            }),
            ControlType::Rsp => Self::Rsp(Response {
                cause: fields.array()?,
                text: std::mem::take(&mut fields.0).to_vec(),
            }),
        };
        Some((message, Extensions::decode(fields)))
    }
}

fn lifetime_s(fields: &mut Fields) -> Option<u32> {
    fields.u32().filter(|&lifetime_s| lifetime_s >= MIN_LIFETIME_S)
}

fn share(fields: &mut Fields, suite_number: u16) -> Option<Share> {
    let share;
    let len = Suite::from_wire_number(suite_number).map_or(SHARE_LEN, Suite::share_len);
    (share, fields.0) = fields.0.split_at_checked(len)?;
    Some(Zeroizing::new(share.to_vec()))
}

/// Each control message has keys of its own, derived from its header. The header's random nonce
/// keeps them from repeating without a stored counter, and its addresses make them one-way.
fn message_keys(key: &dyn LongTermKey, header: &Header) -> Result<(Aes, Hmac), CryptoError> {
    let mut derived = Zeroizing::new([0; KEY_LEN]);
    key.derive(&[STATIC_KEY_LABEL, &header.encode()].concat(), &mut derived)?;
    let mut fields = Fields(&*derived);
    let cipher = Aes::new(AesMode::Ctr, &fields.secret()?)?;
    cipher.start_at(&header.sequence.counter_block())?;
    Ok((cipher, Hmac::sha256(fields.0)?))
}

/// A control message of ours, encrypted.
pub(crate) struct Sealed {
    /// Header and body.
    pub content: Vec<u8>,
    /// What it has if it goes whole. An answer names it by this either way.
    pub tag: Tag,
    mac: Hmac,
}

impl Sealed {
    pub fn new(key: &dyn LongTermKey, header: &Header, body: &Body) -> Result<Self, CryptoError> {
        let (cipher, mac) = message_keys(key, header)?;
        let mut encrypted = body.clone();
        cipher.apply(&mut encrypted)?;
        let content = [&header.encode()[..], &encrypted].concat();
        Ok(Self { tag: mac.tag(&content)?, content, mac })
    }

    pub fn write(&self, line: &mut Vec<u8>) {
        let mut encoder = Encoder::start(line);
        encoder.write(&self.content, line);
        encoder.finish(&self.tag, line);
    }

    /// No content begins as the label does, so this tag is good for no whole message.
    pub fn last_fragment_tag(&self, age: Age) -> Result<Tag, CryptoError> {
        self.mac.tag(&[FRAGMENTS_LABEL, &age.0.to_be_bytes(), &self.content].concat())
    }
}

/// Returns the body and the tag that names the message, or `None` if the tag that came is wrong.
/// A message that came in fragments has an age.
pub(crate) fn open(
    key: &dyn LongTermKey,
    (header, encrypted): (&Header, &[u8]),
    (tag, age): (&Tag, Option<Age>),
) -> Result<Option<(Body, Tag)>, CryptoError> {
    let (cipher, mac) = message_keys(key, header)?;
    let content = [&header.encode()[..], encrypted].concat();
    let sealed = Sealed { tag: mac.tag(&content)?, content, mac };
    if !tags_match(&age.map_or(Ok(sealed.tag), |age| sealed.last_fragment_tag(age))?, tag) {
        return Ok(None);
    }
    let mut body = body(&[encrypted]);
    cipher.apply(&mut body)?;
    Ok(Some((body, sealed.tag)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::*;

    fn opn(lifetime_s: u32) -> Body {
        let opn = Opn {
            session_kind: 1,
            suite_number: 1,
            tag_len: 10,
            payload_protocol: 1,
            id_in_use: 0,
            mark_in_use: [0; 4],
            lifetime_s,
            share: vec![0; SHARE_LEN].into(),
        };
        opn.encode()
    }

    #[test]
    fn bodies_have_their_stated_length_and_may_grow_but_not_shrink() {
        let name = SessionName { opn_nonce: [1; NONCE_LEN], ack_nonce: [2; NONCE_LEN] };
        let share = vec![0; SHARE_LEN].into();
        let ack = Ack {
            opn_nonce: name.opn_nonce,
            timestamp_ms: 0,
            session_id: 1,
            lifetime_s: 60,
            share,
        };
        let report = ErrorReport { code: 1, session_id: 1, cause: [0; TAG_LEN] };
        for (kind, body, line_octets) in [
            (ControlType::Opn, opn(60), OPN_OVERHEAD_OCTETS + SHARE_LEN),
            (ControlType::Ack, ack.encode(), ACK_OVERHEAD_OCTETS + SHARE_LEN),
            (ControlType::Beg, name.encode_beg(0), BEG_LINE_OCTETS),
            (ControlType::Cls, name.encode_cls(), BEG_LINE_OCTETS - 4),
            (ControlType::Err, report.encode(), ERR_LINE_OCTETS),
        ] {
            assert_eq!(OVERHEAD_OCTETS + body.len(), line_octets, "{kind:?}");
            assert!(Message::decode(kind, &body, 1).is_some());
            assert!(Message::decode(kind, &[&body[..], b"later"].concat(), 1).is_some());
            assert!(Message::decode(kind, &body[..body.len() - 1], 1).is_none());
        }
    }

    #[test]
    fn a_lifetime_that_would_mean_constant_rekeying_is_malformed() {
        assert!(Message::decode(ControlType::Opn, &opn(MIN_LIFETIME_S - 1), 1).is_none());
    }
}
