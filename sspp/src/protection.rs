//! What the two ends of a session must agree on.

use crate::suite::Suite;
use crate::wire::{COMPACT_TAG_LENS, TAG_LEN};

/// A suite, and the length of its data messages' tags.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Protection {
    suite: Suite,
    tag_len: u8,
}

impl Protection {
    /// Only a compact suite has a choice of tag, within [`COMPACT_TAG_LENS`].
    pub fn new(suite: Suite, compact_tag_len: usize) -> Self {
        let compact = compact_tag_len.clamp(*COMPACT_TAG_LENS.start(), *COMPACT_TAG_LENS.end());
        Self { suite, tag_len: if suite.is_compact() { compact } else { TAG_LEN } as u8 }
    }

    /// Its suite.
    pub fn suite(self) -> Suite {
        self.suite
    }

    /// In octets.
    pub fn tag_len(self) -> usize {
        self.tag_len.into()
    }
}

/// Like `1`, or `compact:8`.
impl std::fmt::Display for Protection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.suite.is_compact() {
            true => write!(f, "{}:{}", self.suite, self.tag_len),
            false => self.suite.fmt(f),
        }
    }
}
