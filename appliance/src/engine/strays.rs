//! What the octets between messages say about the line.

/// More than a driver's glitches or a radio's squelch, and no more than the shortest poll.
const CLEAR_FRAME_LEN: usize = 6;
/// How a message begins, less bit 7: the start marker's second octet, the version in the type
/// octet, and the high octet of a low address.
const SEVEN_BIT_START: [u8; 3] = [0x21, 0x20, 0x00];
const SEVEN_BIT_MASK: [u8; 3] = [0x7F, 0x78, 0x7F];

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
        let masked = self.latest.iter().zip(SEVEN_BIT_MASK).map(|(octet, mask)| octet & mask);
        if masked.eq(SEVEN_BIT_START) {
            return Some(Stray::SevenBitMessage);
        }
        (self.len >= CLEAR_FRAME_LEN).then_some(Stray::MayBeClearFrame)
    }
}
