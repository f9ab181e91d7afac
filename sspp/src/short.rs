//! The compact suites' short header: all of a data message's header that the receiver cannot
//! restore. The tag covers the restored header, so a wrong guess only fails.

use smallvec::SmallVec;

use crate::wire::{Fields, Header, SHORT_START};

/// A restored timestamp is at most this far ahead of the peer's clock, and otherwise behind it. Two
/// crystals drift apart by less over the longest session.
const MAX_AHEAD_MS: u64 = 20_000;

/// Where a module stands on its line, which decides the addresses that its messages can leave out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Place {
    /// It is alone with one peer.
    PointToPoint,
    /// Each other module on the line has this one as its only peer.
    Master,
    /// It is one of those others.
    Site,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Addressing {
    FromLower,
    FromHigher,
    ToSite(u16),
    FromSite(u16),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct ShortHeader {
    pub addressing: Addressing,
    /// The lowest bit of the session's id.
    pub parity: u8,
    pub timestamp_low_ms: u16,
}

impl ShortHeader {
    /// With the octet of the start marker.
    pub const MIN_LEN: usize = 3;

    pub fn new(header: &Header, session_id: u8, timestamp_ms: u32, place: Place) -> Self {
        let addressing = match place {
            Place::PointToPoint if header.source < header.destination => Addressing::FromLower,
            Place::PointToPoint => Addressing::FromHigher,
            Place::Master => Addressing::ToSite(header.destination),
            Place::Site => Addressing::FromSite(header.source),
        };
        Self { addressing, parity: session_id & 1, timestamp_low_ms: timestamp_ms as u16 }
    }

    /// The octet of the start marker, and the fields.
    pub fn encode(&self) -> (u8, SmallVec<[u8; 4]>) {
        let (code, site) = match self.addressing {
            Addressing::FromLower => (0, None),
            Addressing::FromHigher => (1, None),
            Addressing::ToSite(site) => (2, Some(site)),
            Addressing::FromSite(site) => (3, Some(site)),
        };
        let fields = site.into_iter().chain([self.timestamp_low_ms]).flat_map(u16::to_be_bytes);
        (SHORT_START + 2 * code + self.parity, fields.collect())
    }

    /// Returns the header and what follows it. `None` if it is cut short, or the form is long.
    pub fn decode(content: &[u8]) -> Option<(Self, &[u8])> {
        let mut fields = Fields(content);
        let start = fields.u8()?.checked_sub(SHORT_START)?;
        let addressing = match start / 2 {
            0 => Addressing::FromLower,
            1 => Addressing::FromHigher,
            2 => Addressing::ToSite(fields.u16()?),
            3 => Addressing::FromSite(fields.u16()?),
            _ => return None,
        };
        Some((Self { addressing, parity: start & 1, timestamp_low_ms: fields.u16()? }, fields.0))
    }

    /// The whole timestamp, if the sender's clock read about this when the header arrived.
    pub fn timestamp_ms(&self, peer_clock_ms: u32) -> u32 {
        let latest_ms = u64::from(peer_clock_ms) + MAX_AHEAD_MS;
        let behind_ms = (latest_ms as u16).wrapping_sub(self.timestamp_low_ms);
        let timestamp_ms =
            latest_ms.checked_sub(behind_ms.into()).unwrap_or(self.timestamp_low_ms.into());
        u32::try_from(timestamp_ms).unwrap_or(u32::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timestamp_is_restored_from_45_s_behind_to_20_s_ahead() {
        for timestamp_ms in [1, 65_535, 65_536, 100_000, 86_400_000] {
            let short = ShortHeader {
                addressing: Addressing::FromLower,
                parity: 0,
                timestamp_low_ms: timestamp_ms as u16,
            };
            for clock_ms in
                [timestamp_ms, timestamp_ms + 45_535, u32::saturating_sub(timestamp_ms, 20_000)]
            {
                assert_eq!(short.timestamp_ms(clock_ms), timestamp_ms);
            }
            assert_eq!(short.timestamp_ms(timestamp_ms + 45_536), timestamp_ms + 65_536);
        }
    }
}
