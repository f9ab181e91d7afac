//! The link layer's decoder by itself, for the fuzz targets. It is no part of the stable interface.

use crate::link::{Decoder, Progress};

/// How a message ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Ending {
    /// Whole, with this tag.
    Marked(Vec<u8>),
    /// Whole. Its content begins with the octet of its start marker, and ends with its tag.
    Compact,
    /// A whole fragment. Its content begins with the octet of its start marker.
    Fragment,
    /// Its sender gave it up.
    Abandoned,
    /// It broke the rules.
    Damaged,
}

/// Finds messages in line octets.
pub struct LinkDecoder(Decoder);

impl LinkDecoder {
    /// As in a compact suite, or in another.
    pub fn new(knows_compact: bool) -> Self {
        Self(Decoder::new(knows_compact, true))
    }

    /// Takes one octet from the line.
    pub fn push(&mut self, octet: u8) -> Option<Ending> {
        match self.0.push(octet)? {
            Progress::Complete(tag) => Some(Ending::Marked(tag.to_vec())),
            Progress::CompactEnd => Some(Ending::Compact),
            Progress::Fragment => Some(Ending::Fragment),
            Progress::Abandoned => Some(Ending::Abandoned),
            Progress::Damaged => Some(Ending::Damaged),
            Progress::Content | Progress::Noise => None,
        }
    }

    /// Of the latest message, unescaped.
    pub fn content(&self) -> &[u8] {
        self.0.content()
    }

    /// How many octets the latest message has taken on the line.
    pub fn line_octets(&self) -> usize {
        self.0.line_octets()
    }

    /// The fewest further octets that could complete a message.
    pub fn octets_to_end(&self) -> usize {
        self.0.octets_to_end(0)
    }
}
