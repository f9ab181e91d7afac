//! What the octets between messages say about the line.

/// More than a driver's glitches or a radio's squelch, and no more than the shortest poll.
const CLEAR_FRAME_LEN: usize = 6;
const LOW_BITS: u8 = 0x7F;

pub(super) enum Stray {
    MayBeClearFrame,
    /// A message that has lost its top bits.
    SevenBitMessage,
}

#[derive(Default)]
pub(super) struct Strays {
    len: usize,
    latest: [u8; 3],
}

impl Strays {
    pub fn note_message(&mut self) {
        *self = Self::default();
    }

    pub fn push(&mut self, octet: u8) -> Option<Stray> {
        let [_, second, third] = self.latest;
        self.latest = [second, third, octet];
        self.len = self.len.saturating_add(1);
        // The start marker's second octet, a type, and the high octet of a usual unit address.
        if let [0x21, 0x21..=0x27, 0x00 | 0x78] = self.latest.map(|octet| octet & LOW_BITS) {
            return Some(Stray::SevenBitMessage);
        }
        (self.len >= CLEAR_FRAME_LEN).then_some(Stray::MayBeClearFrame)
    }
}
