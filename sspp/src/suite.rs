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
}

impl Suite {
    /// Every suite.
    pub const ALL: &[Self] = &[Self::Ctr, Self::Pe, Self::Cleartext, Self::DangerUnkeyed];

    /// The name in configs and on command lines.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ctr => "1",
            Self::Pe => "2",
            Self::Cleartext => "3",
            Self::DangerUnkeyed => "3-unkeyed",
        }
    }

    pub(crate) fn wire_number(self) -> u16 {
        match self {
            Self::Ctr => wire::SUITE_CTR,
            Self::Pe => wire::SUITE_PE,
            Self::Cleartext => wire::SUITE_CLEARTEXT,
            Self::DangerUnkeyed => wire::SUITE_UNKEYED,
        }
    }
}

impl std::fmt::Display for Suite {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.name())
    }
}
