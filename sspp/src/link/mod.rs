//! The link layer: markers and escaping. It has no length field, so a sender can stream.

pub(crate) mod compact;

use crate::wire::{
    COMPACT_STARTS, EOM, ESC, FORBIDDEN_PAIR, FRAGMENT_FROM, FRAGMENT_HEADER_OCTETS,
    FRAGMENT_LEN_MASK, FRAGMENT_TO, MAX_CONTENT_LEN, SOM, SOT, SUBSTITUTE_ESC,
    SUBSTITUTE_FORBIDDEN, TAG_LEN, Tag,
};

/// A long run of noise is reported again after this many octets.
const NOISE_REPORT_OCTETS: usize = 256;

/// Writes one message.
pub(crate) struct Encoder {
    previous: u8,
}

impl Encoder {
    pub fn start(line: &mut Vec<u8>) -> Self {
        Self::start_with(SOM, line)
    }

    pub fn start_with(start: u8, line: &mut Vec<u8>) -> Self {
        line.extend([ESC, start]);
        Self { previous: start }
    }

    pub fn write(&mut self, octets: &[u8], line: &mut Vec<u8>) {
        for &octet in octets {
            if octet == ESC {
                line.extend([ESC, SUBSTITUTE_ESC]);
            } else if [self.previous, octet] == FORBIDDEN_PAIR {
                line.extend([ESC, SUBSTITUTE_FORBIDDEN]);
            } else {
                line.push(octet);
            }
            self.previous = octet;
        }
    }

    pub fn finish(mut self, tag: &[u8], line: &mut Vec<u8>) {
        line.extend([ESC, SOT]);
        self.previous = SOT;
        self.write(tag, line);
        line.extend([ESC, EOM]);
    }

    /// Ends the message without a trailer, so that it can never be authenticated.
    pub fn abandon(self, line: &mut Vec<u8>) {
        line.extend([ESC, EOM]);
    }
}

/// What one line octet did.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Progress {
    /// Header or payload grew by one octet.
    Content,
    Complete(Tag),
    /// A compact message is complete, and its tag ends its content.
    CompactEnd,
    /// A fragment is complete. Its content begins with the octet of its start marker.
    Fragment,
    Abandoned,
    /// The message broke the link layer's rules, or another began inside it.
    Damaged,
    /// Octets outside any message.
    Noise,
}

#[derive(Default, Clone, Copy, PartialEq, Eq)]
enum Phase {
    #[default]
    Hunting,
    Content,
    Trailer,
    Fragment,
    Compact {
        /// The last line octets were `ESC` and its substitute.
        needs_code: bool,
    },
    /// Of a compact message that has been judged.
    EndMarker {
        remaining: usize,
    },
}

/// Finds messages in line octets.
#[derive(Default)]
pub(crate) struct Decoder {
    pub knows_compact: bool,
    knows_fragments: bool,
    /// The rest of the message is not expected.
    pub is_stalled: bool,
    phase: Phase,
    previous: u8,
    content: Vec<u8>,
    trailer: Vec<u8>,
    line_octets: usize,
    noise_octets: usize,
}

impl Decoder {
    pub fn new(knows_compact: bool, knows_fragments: bool) -> Self {
        Self { knows_compact, knows_fragments, ..Self::default() }
    }

    /// Header and payload of the latest message, unescaped.
    pub fn content(&self) -> &[u8] {
        &self.content
    }

    /// How many octets the latest message has taken on the line.
    pub fn line_octets(&self) -> usize {
        self.line_octets
    }

    /// The fewest further octets that could bring a message to `content_len` octets of content.
    pub fn octets_to_content_len(&self, content_len: usize) -> usize {
        let escaping = usize::from(self.previous == ESC);
        match self.phase {
            Phase::Hunting => 2 + content_len - escaping,
            Phase::Content => content_len.saturating_sub(self.content.len()),
            Phase::Fragment => self.octets_to_fragment_end(),
            Phase::Trailer | Phase::Compact { .. } | Phase::EndMarker { .. } => 0,
        }
    }

    /// The fewest further octets that could complete a message of at least `content_len`.
    pub fn octets_to_end(&self, content_len: usize) -> usize {
        let trailer = match self.phase {
            Phase::Hunting | Phase::Content => 2 + TAG_LEN + 2,
            Phase::Trailer => TAG_LEN.saturating_sub(self.trailer.len()) + 2,
            Phase::Fragment => return self.octets_to_fragment_end(),
            Phase::Compact { .. } => return 1,
            Phase::EndMarker { remaining } => return remaining,
        };
        if self.phase == Phase::Hunting && self.knows_compact {
            return 1;
        }
        if self.phase == Phase::Hunting && self.knows_fragments {
            return FRAGMENT_HEADER_OCTETS - 1;
        }
        let escaping = self.phase != Phase::Hunting && self.previous == ESC;
        self.octets_to_content_len(content_len) + trailer - usize::from(escaping)
    }

    fn octets_to_fragment_end(&self) -> usize {
        // The content has no `ESC`.
        let header_len = FRAGMENT_HEADER_OCTETS - 1;
        let data_len = self.content.get(header_len - 1).map_or(0, |bits| bits & FRAGMENT_LEN_MASK);
        (header_len + usize::from(data_len)).saturating_sub(self.content.len())
    }

    /// Whether a message has begun, or may be about to.
    pub fn is_in_message(&self) -> bool {
        self.phase != Phase::Hunting || self.previous == ESC
    }

    pub fn is_past_start(&self) -> bool {
        self.phase != Phase::Hunting
    }

    /// Whether the last octet ended a start marker.
    pub fn has_just_begun(&self) -> bool {
        self.is_past_start() && self.line_octets == 2
    }

    pub fn is_in_trailer(&self) -> bool {
        self.phase == Phase::Trailer
    }

    pub fn push(&mut self, octet: u8) -> Option<Progress> {
        let previous = std::mem::replace(&mut self.previous, octet);
        // No valid message holds this pair, so it starts one whatever came before.
        if (previous, octet) == (ESC, SOM) {
            return self.restart(Phase::Content);
        }
        if self.knows_compact && previous == ESC && COMPACT_STARTS.contains(&octet) {
            let interrupted = self.restart(Phase::Compact { needs_code: false });
            self.content.push(octet);
            return interrupted;
        }
        // A compact message may hold these pairs, so they start nothing inside a live message.
        let may_be_fragment =
            self.is_stalled || matches!(self.phase, Phase::Hunting | Phase::Fragment);
        if self.knows_fragments
            && may_be_fragment
            && previous == ESC
            && [FRAGMENT_TO, FRAGMENT_FROM].contains(&octet)
        {
            let interrupted = self.restart(Phase::Fragment);
            self.content.push(octet);
            return interrupted;
        }
        self.line_octets = self.line_octets.saturating_add(1);
        match self.phase {
            Phase::Hunting => return self.count_noise(octet),
            Phase::Compact { .. } => return self.push_compact(previous, octet),
            Phase::EndMarker { remaining: 2.. } => self.phase = Phase::EndMarker { remaining: 1 },
            Phase::EndMarker { .. } => self.phase = Phase::Hunting,
            Phase::Content | Phase::Trailer | Phase::Fragment => {
                return self.push_marked(previous, octet);
            }
        }
        None
    }

    fn push_marked(&mut self, previous: u8, octet: u8) -> Option<Progress> {
        match (previous, octet) {
            (ESC, _) => self.push_escaped(octet),
            (_, ESC) => None,
            _ if [previous, octet] == FORBIDDEN_PAIR => self.end(Progress::Damaged),
            _ => self.store(octet),
        }
    }

    fn restart(&mut self, phase: Phase) -> Option<Progress> {
        let interrupted = !matches!(self.phase, Phase::Hunting | Phase::EndMarker { .. });
        (self.phase, self.is_stalled) = (phase, false);
        self.content.clear();
        self.trailer.clear();
        self.line_octets = 2;
        self.noise_octets = 0;
        interrupted.then_some(Progress::Damaged)
    }

    fn count_noise(&mut self, octet: u8) -> Option<Progress> {
        self.content.clear();
        if octet == ESC {
            return None;
        }
        let report = self.noise_octets == 0;
        self.noise_octets = (self.noise_octets + 1) % NOISE_REPORT_OCTETS;
        report.then_some(Progress::Noise)
    }

    fn push_escaped(&mut self, code: u8) -> Option<Progress> {
        let [first, second] = FORBIDDEN_PAIR;
        match (self.phase, code) {
            (_, SUBSTITUTE_ESC) => self.store(ESC),
            // Needless escapes are refused: they would buy a delayed message more time.
            (_, SUBSTITUTE_FORBIDDEN) if self.section().last() == Some(&first) => {
                self.store(second)
            }
            (Phase::Content, SOT) => {
                self.phase = Phase::Trailer;
                None
            }
            (Phase::Content, EOM) => self.end(Progress::Abandoned),
            (Phase::Trailer, EOM) => {
                let tag = Tag::try_from(self.trailer.as_slice());
                self.end(tag.map_or(Progress::Damaged, Progress::Complete))
            }
            _ => self.end(Progress::Damaged),
        }
    }

    fn section(&self) -> &[u8] {
        if self.phase == Phase::Trailer { &self.trailer } else { &self.content }
    }

    fn store(&mut self, octet: u8) -> Option<Progress> {
        match self.phase {
            Phase::Content if self.content.len() < MAX_CONTENT_LEN => {
                self.content.push(octet);
                Some(Progress::Content)
            }
            Phase::Trailer if self.trailer.len() < TAG_LEN => {
                self.trailer.push(octet);
                None
            }
            Phase::Fragment => {
                self.content.push(octet);
                (self.octets_to_fragment_end() == 0).then(|| self.end(Progress::Fragment))?
            }
            _ => self.end(Progress::Damaged),
        }
    }

    fn end(&mut self, outcome: Progress) -> Option<Progress> {
        self.phase = Phase::Hunting;
        // The rest of a damaged message is no news.
        self.noise_octets = usize::from(outcome == Progress::Damaged);
        Some(outcome)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const AWKWARD: [u8; 8] = [ESC, SOM, SOT, EOM, SUBSTITUTE_ESC, SUBSTITUTE_FORBIDDEN, 0x05, 0x64];

    fn encode(content: &[u8], tag: &Tag) -> Vec<u8> {
        let mut line = Vec::new();
        let mut encoder = Encoder::start(&mut line);
        encoder.write(content, &mut line);
        encoder.finish(tag, &mut line);
        line
    }

    fn decode(line: &[u8]) -> Vec<(Vec<u8>, Tag)> {
        let mut decoder = Decoder::default();
        let complete = |&octet| match decoder.push(octet) {
            Some(Progress::Complete(tag)) => Some((decoder.content().to_vec(), tag)),
            _ => None,
        };
        line.iter().filter_map(complete).collect()
    }

    #[test]
    fn any_message_survives_whatever_precedes_it_and_shows_no_dnp3_start() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let mut awkward = |count| -> Vec<u8> {
                (0..count).map(|_| AWKWARD[rng.usize(..AWKWARD.len())]).collect()
            };
            let (junk, content) = (awkward(5), awkward(12));
            let tag: Tag = awkward(TAG_LEN).try_into().unwrap();
            let message = encode(&content, &tag);
            assert!(!message.windows(2).any(|pair| pair == FORBIDDEN_PAIR));
            let cut = &message[..rng.usize(..message.len())];
            for before in [&junk[..], cut] {
                assert_eq!(decode(&[before, &message].concat()), [(content.clone(), tag)]);
            }
        }
    }

    #[test]
    fn a_message_has_one_encoding() {
        let with_content = |content: &[u8]| {
            decode(&[&[ESC, SOM], content, &[ESC, SOT], &[0; TAG_LEN], &[ESC, EOM]].concat())
        };
        assert_eq!(with_content(&[0x05, ESC, SUBSTITUTE_FORBIDDEN]).len(), 1);
        assert_eq!(with_content(&[0x06, ESC, SUBSTITUTE_FORBIDDEN]), []);
        assert_eq!(with_content(&[0x05, 0x64]), []);
        assert_eq!(with_content(&[ESC, ESC]), []);
    }

    #[test]
    fn an_oversize_message_is_dropped() {
        assert_eq!(decode(&encode(&[0; MAX_CONTENT_LEN], &[0; TAG_LEN])).len(), 1);
        assert_eq!(decode(&encode(&[0; MAX_CONTENT_LEN + 1], &[0; TAG_LEN])), []);
    }

    #[test]
    fn octets_to_end_never_overstates() {
        let message = encode(&AWKWARD, &[ESC, 1, 2, 3, 4, 5, 6, 7, 8, ESC]);
        let mut decoder = Decoder::default();
        for (index, &octet) in message.iter().enumerate() {
            assert!(decoder.octets_to_end(AWKWARD.len()) <= message.len() - index);
            decoder.push(octet);
        }
    }
}
