//! Reads and writes messages as an outsider would: from the protocol page, and with no key.

use std::ops::Range;

use super::line::Line;

const ESC: u8 = 0xFA;
const SOM: u8 = 0xA1;
const SOT: u8 = 0x92;
const EOM: u8 = 0x8C;
const ABANDON: u8 = 0x9D;
const ESCAPED_ESC: u8 = 0xB8;
const ESCAPED_64: u8 = 0xC7;
const LONG_FORM: u8 = 0xD8;
const OPN: u8 = 0x21;
const ACK: u8 = 0x22;
const BEG: u8 = 0x26;
const DTA: u8 = 0x23;
const NUMBERED_DTA: u8 = 0x27;
const QUEUED_DTA: u8 = 0x28;
const MARKED_TAG_LEN: usize = 10;
const NONCE_AT: usize = 6;
const CONTROL_HEADER_LEN: usize = 20;
pub(super) const EMPTY_MESSAGE: [u8; 4] = [ESC, SOM, ESC, EOM];

/// A message of about this length, which keeps the line busy and is then abandoned.
pub(super) fn jamming(len: usize) -> Vec<u8> {
    [&[ESC, SOM, DTA][..], &vec![0x55; len], &[ESC, ABANDON]].concat()
}

fn is_compact_start(code: u8) -> bool {
    (0xD0..=LONG_FORM).contains(&code)
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Message {
    pub from: usize,
    /// The second octet of its start marker.
    pub start: u8,
    /// Header, body and tag, without escapes.
    pub octets: Vec<u8>,
    pub body: Range<usize>,
    pub is_data: bool,
    /// It was not abandoned or cut off.
    pub is_whole: bool,
}

impl Message {
    pub fn body(&self) -> &[u8] {
        &self.octets[self.body.clone()]
    }

    pub fn nonce(&self) -> Option<&[u8]> {
        self.octets.get(NONCE_AT..CONTROL_HEADER_LEN).filter(|_| !self.is_data)
    }

    pub fn has_queue_time(&self) -> bool {
        [SOM, LONG_FORM].contains(&self.start) && self.octets.first() == Some(&QUEUED_DTA)
    }

    pub fn is_handshake(&self) -> bool {
        !self.is_data && matches!(self.octets.first(), Some(&(OPN | ACK | BEG)))
    }

    pub fn is_beg(&self) -> bool {
        !self.is_data && self.octets.first() == Some(&BEG)
    }

    /// As it goes on the line.
    pub fn encode(&self) -> Vec<u8> {
        let mut line = vec![ESC, self.start];
        if self.start == SOM {
            let (content, tag) = self.octets.split_at(self.body.end);
            escape(content, |_| true, &mut line);
            line.extend([ESC, SOT]);
            escape(tag, |_| true, &mut line);
        } else {
            let is_code = |octet| {
                is_compact_start(octet)
                    || [SOM, EOM, ABANDON, ESCAPED_ESC, ESCAPED_64].contains(&octet)
            };
            escape(&self.octets, |next| next.is_some_and(is_code), &mut line);
        }
        line.extend([ESC, EOM]);
        line
    }
}

fn escape(octets: &[u8], is_needed_before: impl Fn(Option<u8>) -> bool, line: &mut Vec<u8>) {
    for (at, &octet) in octets.iter().enumerate() {
        match octet {
            ESC if is_needed_before(octets.get(at + 1).copied()) => line.extend([ESC, ESCAPED_ESC]),
            0x64 if octets[..at].ends_with(&[0x05]) => line.extend([ESC, ESCAPED_64]),
            _ => line.push(octet),
        }
    }
}

/// Follows what one station sends.
pub(super) struct Wiretap {
    from: usize,
    compact_tag_len: Option<usize>,
    start: Option<u8>,
    octets: Vec<u8>,
    tag_at: Option<usize>,
    is_after_esc: bool,
}

impl Wiretap {
    pub fn new(line: &Line, from: usize) -> Self {
        let compact_tag_len =
            line.suite.is_compact().then(|| line.settings().session.data_tag_len());
        let octets = Vec::new();
        Self { from, compact_tag_len, start: None, octets, tag_at: None, is_after_esc: false }
    }

    /// Returns the message that this octet ends.
    pub fn push(&mut self, octet: u8) -> Option<Message> {
        if !std::mem::replace(&mut self.is_after_esc, octet == ESC) {
            self.octets.extend(self.start.and(Some(octet)).filter(|&octet| octet != ESC));
            return None;
        }
        match octet {
            _ if octet == SOM || (is_compact_start(octet) && self.compact_tag_len.is_some()) => {
                let unfinished = self.end(false);
                self.start = Some(octet);
                return unfinished;
            }
            EOM | ABANDON => return self.end(octet == EOM),
            SOT if self.start == Some(SOM) => self.tag_at = Some(self.octets.len()),
            ESCAPED_ESC | ESC => self.octets.push(ESC),
            ESCAPED_64 => self.octets.push(0x64),
            _ => self.octets.extend([ESC, octet]),
        }
        None
    }

    /// The sender has lost power.
    pub fn cut_off(&mut self) -> Option<Message> {
        self.is_after_esc = false;
        self.end(false)
    }

    fn end(&mut self, has_end_marker: bool) -> Option<Message> {
        let octets = std::mem::replace(&mut self.octets, Vec::with_capacity(64));
        let (tag_at, start) = (self.tag_at.take(), self.start.take()?);
        let header_len = match (start, octets.first()) {
            (0xD0..=0xD3, _) => 2,
            (0xD4..=0xD7, _) => 4,
            (_, Some(&DTA)) => 10,
            (_, Some(&NUMBERED_DTA)) => 11,
            (_, Some(&QUEUED_DTA)) => 13,
            _ => CONTROL_HEADER_LEN,
        };
        let (end, is_whole) = match self.compact_tag_len.filter(|_| start != SOM) {
            Some(tag_len) if has_end_marker => (octets.len().saturating_sub(tag_len), true),
            _ => (
                tag_at.unwrap_or(octets.len()),
                has_end_marker && tag_at.is_some_and(|at| at + MARKED_TAG_LEN == octets.len()),
            ),
        };
        let (body, is_data) = (header_len.min(end)..end, header_len != CONTROL_HEADER_LEN);
        Some(Message { from: self.from, start, octets, body, is_data, is_whole })
    }
}

#[cfg(test)]
mod tests {
    use sspp::Suite;
    use sspp_appliance::scada::Protocol;

    use super::*;
    use crate::Link;
    use crate::faults::frames::Frame;

    /// Or the adversary's messages would all fail for their framing, and test nothing.
    #[test]
    fn what_a_unit_sends_is_read_and_written_back_exactly() {
        let mut rng = fastrand::Rng::with_seed(1);
        for suite in [Suite::Ctr, Suite::Cleartext, Suite::Compact] {
            let line = Line::plain(Protocol::Dnp3, suite);
            let mut link = Link::running(line.spec.clone());
            for _ in 0..500 {
                link.send(0, &Frame::request(line.protocol, Some(17), true, &mut rng).octets);
                link.run_for(line.characters(150));
            }
            let carried: Vec<u8> = link.take_carried(0).iter().map(|timed| timed.1).collect();
            let mut tap = Wiretap::new(&line, 0);
            let messages = carried.iter().filter_map(|&octet| tap.push(octet));
            assert_eq!(messages.flat_map(|message| message.encode()).collect::<Vec<_>>(), carried);
        }
    }
}
