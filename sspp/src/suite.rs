//! The cipher suites of a data session.

use crate::wire;

/// How a data session protects its payloads. Handshakes are encrypted and keyed in every suite.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Suite {
    /// Suite 1: AES-128-CTR and HMAC-SHA-1, held back until verified.
    Ctr,
    /// Suite 2: AES-128-PE and HMAC-SHA-1, released block by block before it is verified.
    Pe,
    /// Suite 3: cleartext and HMAC-SHA-1, held back until verified.
    Cleartext,
    /// `3-unkeyed`: cleartext and plain SHA-1. It detects errors and stops no attacker.
    DangerUnkeyed,
    /// `compact`: AES-128-CTR and HMAC-SHA-256 in as few octets as will do, with forward secrecy.
    /// This project's own extension.
    Compact,
    /// `compact-cut-through`: the same on the line, between ends that release most of a payload
    /// before it is verified.
    CompactCutThrough,
}

impl Suite {
    /// Every suite.
    pub const ALL: &[Self] = &[
        Self::Ctr,
        Self::Pe,
        Self::Cleartext,
        Self::DangerUnkeyed,
        Self::Compact,
        Self::CompactCutThrough,
    ];

    /// The name in configs and on command lines.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ctr => "1",
            Self::Pe => "2",
            Self::Cleartext => "3",
            Self::DangerUnkeyed => "3-unkeyed",
            Self::Compact => "compact",
            Self::CompactCutThrough => "compact-cut-through",
        }
    }

    /// Whether it is one of the two compact suites.
    pub fn is_compact(self) -> bool {
        matches!(self, Self::Compact | Self::CompactCutThrough)
    }

    pub(crate) fn wire_number(self) -> u16 {
        match self {
            Self::Ctr => wire::SUITE_CTR,
            Self::Pe => wire::SUITE_PE,
            Self::Cleartext => wire::SUITE_CLEARTEXT,
            Self::DangerUnkeyed => wire::SUITE_UNKEYED,
            Self::Compact => wire::SUITE_COMPACT,
            Self::CompactCutThrough => wire::SUITE_CUT_THROUGH,
        }
    }
}

impl std::fmt::Display for Suite {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.name())
    }
}
