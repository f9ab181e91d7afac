//! The framing of the compact suites' data messages. `ESC` is escaped only where a code follows it,
//! so escapes are rare enough for a receiver to foresee when a message will end.

use super::{Decoder, Phase, Progress};
use crate::wire::{
    ABANDON, COMPACT_STARTS, Content, EOM, ESC, FORBIDDEN_PAIR, MAX_CONTENT_LEN, SOM,
    SUBSTITUTE_ESC, SUBSTITUTE_FORBIDDEN,
};

pub(crate) const END_MARKER_OCTETS: usize = 2;

fn is_code(octet: u8) -> bool {
    [SOM, EOM, ABANDON, SUBSTITUTE_ESC, SUBSTITUTE_FORBIDDEN].contains(&octet)
        || COMPACT_STARTS.contains(&octet)
}

/// Writes one message.
pub(crate) struct CompactEncoder {
    /// As [`Decoder::content`] will give it.
    content: Content,
}

impl CompactEncoder {
    pub fn start(start: u8, line: &mut Vec<u8>) -> Self {
        line.extend([ESC, start]);
        Self { content: Content::from_slice(&[start]) }
    }

    pub fn write(&mut self, octets: &[u8], line: &mut Vec<u8>) {
        for &octet in octets {
            match self.content.last() {
                Some(&ESC) if is_code(octet) => line.extend([SUBSTITUTE_ESC, octet]),
                Some(&previous) if [previous, octet] == FORBIDDEN_PAIR => {
                    line.extend([ESC, SUBSTITUTE_FORBIDDEN]);
                }
                _ => line.push(octet),
            }
            self.content.push(octet);
        }
    }

    /// Returns the content.
    pub fn finish(mut self, tag: &[u8], line: &mut Vec<u8>) -> Content {
        self.write(tag, line);
        line.extend([ESC, EOM]);
        self.content
    }

    pub fn abandon(self, line: &mut Vec<u8>) {
        line.extend([ESC, ABANDON]);
    }
}

impl Decoder {
    /// Whether a compact message is arriving. Its content begins with the octet of its start
    /// marker, and ends with its tag.
    pub fn is_in_compact(&self) -> bool {
        matches!(self.phase, Phase::Compact { .. })
    }

    /// The content, less a last `ESC` that may yet turn out to begin a marker or a substitute.
    pub fn settled_content(&self) -> &[u8] {
        let unsettled = usize::from(self.is_in_compact() && self.previous == ESC);
        self.content.get(..self.content.len().saturating_sub(unsettled)).unwrap_or_default()
    }

    /// The message has been judged, and only its end marker is still to come.
    pub fn skip_end_marker(&mut self) {
        self.phase = Phase::EndMarker { remaining: END_MARKER_OCTETS };
    }

    pub(super) fn push_compact(&mut self, previous: u8, octet: u8) -> Option<Progress> {
        let is_after_substitute = self.phase == Phase::Compact { needs_code: true };
        self.phase = Phase::Compact { needs_code: false };
        if previous == ESC && is_code(octet) {
            return self.push_code(octet);
        }
        // Needless escapes are refused: they would buy a delayed message more time.
        let is_needless = is_after_substitute && !is_code(octet);
        // The start octet, and an `ESC` that may begin the end marker, are not counted.
        let is_too_long = self.content.len() > MAX_CONTENT_LEN + usize::from(octet == ESC);
        if is_needless || is_too_long || [previous, octet] == FORBIDDEN_PAIR {
            return self.end(Progress::Damaged);
        }
        self.content.push(octet);
        Some(Progress::Content)
    }

    fn push_code(&mut self, code: u8) -> Option<Progress> {
        if code == SUBSTITUTE_ESC {
            self.phase = Phase::Compact { needs_code: true };
            return Some(Progress::Content);
        }
        self.content.pop();
        let [first, second] = FORBIDDEN_PAIR;
        match code {
            EOM => self.end(Progress::CompactEnd),
            ABANDON => self.end(Progress::Abandoned),
            _ if self.content.last() == Some(&first) && self.content.len() <= MAX_CONTENT_LEN => {
                self.content.push(second);
                Some(Progress::Content)
            }
            _ => self.end(Progress::Damaged),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: u8 = *COMPACT_STARTS.start();
    const AWKWARD: [u8; 10] =
        [ESC, ESC, SOM, EOM, ABANDON, START, SUBSTITUTE_ESC, SUBSTITUTE_FORBIDDEN, 0x05, 0x64];

    fn encode(octets: &[u8]) -> Vec<u8> {
        let mut line = Vec::new();
        CompactEncoder::start(START, &mut line).finish(octets, &mut line);
        line
    }

    fn decode(line: &[u8]) -> Vec<Vec<u8>> {
        let mut decoder = Decoder::new(true, true);
        let whole = |&octet| {
            (decoder.push(octet) == Some(Progress::CompactEnd))
                .then(|| decoder.content()[1..].to_vec())
        };
        line.iter().filter_map(whole).collect()
    }

    #[test]
    fn any_message_survives_a_truncated_one_before_it_and_shows_no_dnp3_start() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let octets: Vec<u8> = (0..12).map(|_| AWKWARD[rng.usize(..AWKWARD.len())]).collect();
            let message = encode(&octets);
            assert!(!message.windows(2).any(|pair| pair == FORBIDDEN_PAIR));
            let cut = &message[..rng.usize(..message.len())];
            assert_eq!(decode(&[cut, &message].concat()), [octets]);
        }
    }

    #[test]
    fn whatever_decodes_is_the_one_encoding_of_its_content() {
        let mut rng = fastrand::Rng::with_seed(2);
        let mut decoded = 0;
        for _ in 0..50_000 {
            let inside: Vec<u8> = (0..5).map(|_| AWKWARD[rng.usize(..AWKWARD.len())]).collect();
            let line = [&[ESC, START], &inside[..], &[ESC, EOM]].concat();
            for content in decode(&line) {
                let again = encode(&content);
                assert!(line.windows(again.len()).any(|window| window == again), "{line:02x?}");
                decoded += 1;
            }
        }
        assert!(decoded > 10_000);
    }

    #[test]
    fn an_oversize_message_is_dropped() {
        for filler in [0, ESC] {
            assert_eq!(decode(&encode(&[filler; MAX_CONTENT_LEN])).len(), 1);
            assert_eq!(decode(&encode(&[filler; MAX_CONTENT_LEN + 1])).len(), 0);
        }
    }
}
