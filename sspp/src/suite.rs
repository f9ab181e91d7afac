//! The cipher suites of a data session.

use crate::wire::{BLOCK_LEN, PUBLIC_KEY_LEN, SHARE_LEN};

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
    /// `compact-delta`: `compact`, but what repeats is left out. Lengths show how much has changed.
    CompactDelta,
}

/// When a receiver hands a payload to its device.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Release {
    /// Once its tag has been checked.
    WholeFrame,
    /// Each cipher block as it arrives.
    ByBlock,
    /// Each octet as it arrives, but for the last check octets.
    CutThrough,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cipher {
    None,
    Ctr,
    /// Position embedding, which works on whole blocks and so needs padding.
    Pe,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mac {
    /// Plain SHA-1.
    Unkeyed,
    HmacSha1,
    HmacSha256,
}

pub(crate) struct Properties {
    name: &'static str,
    pub wire_number: u16,
    pub cipher: Cipher,
    pub mac: Mac,
    is_compact: bool,
    release: Release,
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
        Self::CompactDelta,
    ];

    pub(crate) fn properties(self) -> Properties {
        use {Mac::*, Release::*};
        let (name, wire_number, cipher, mac, is_compact, release) = match self {
            Self::Ctr => ("1", 0x0001, Cipher::Ctr, HmacSha1, false, WholeFrame),
            Self::Pe => ("2", 0x0002, Cipher::Pe, HmacSha1, false, ByBlock),
            Self::Cleartext => ("3", 0x0007, Cipher::None, HmacSha1, false, WholeFrame),
            Self::DangerUnkeyed => ("3-unkeyed", 0x0003, Cipher::None, Unkeyed, false, WholeFrame),
            Self::Compact => ("compact", 0x8001, Cipher::Ctr, HmacSha256, true, WholeFrame),
            Self::CompactCutThrough => {
                ("compact-cut-through", 0x8002, Cipher::Ctr, HmacSha256, true, CutThrough)
            }
            Self::CompactDelta => {
                ("compact-delta", 0x8003, Cipher::Ctr, HmacSha256, true, WholeFrame)
            }
        };
        Properties { name, wire_number, cipher, mac, is_compact, release }
    }

    /// The name in configs and on command lines.
    pub fn name(self) -> &'static str {
        self.properties().name
    }

    /// Whether it has short headers, packed payloads and an ephemeral key.
    pub fn is_compact(self) -> bool {
        self.properties().is_compact
    }

    /// Whether it sends references and differences in place of what repeats.
    pub fn has_differences(self) -> bool {
        self == Self::CompactDelta
    }

    /// Whether it hides payloads.
    pub fn is_encrypted(self) -> bool {
        self.properties().cipher != Cipher::None
    }

    /// The earliest that a receiver may hand a payload over.
    pub fn release(self) -> Release {
        self.properties().release
    }

    /// Its cipher works on multiples of this many octets.
    pub fn block_len(self) -> usize {
        if self.properties().cipher == Cipher::Pe { BLOCK_LEN } else { 1 }
    }

    /// As an OPN gives it.
    pub fn wire_number(self) -> u16 {
        self.properties().wire_number
    }

    /// The suite with that number, if there is one.
    pub fn from_wire_number(number: u16) -> Option<Self> {
        Self::ALL.iter().copied().find(|suite| suite.wire_number() == number)
    }

    /// Of each end's key share in a handshake.
    pub(crate) fn share_len(self) -> usize {
        if self.is_compact() { PUBLIC_KEY_LEN } else { SHARE_LEN }
    }
}

impl std::fmt::Display for Suite {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.name())
    }
}
