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
    latest: [u8; 7],
    /// Of the last header that seemed to have lost its top bits.
    suspect_source: Option<[u8; 2]>,
}

impl Strays {
    pub fn note_message(&mut self) {
        *self = Self::default();
    }

    pub fn push(&mut self, octet: u8) -> Option<Stray> {
        let [_, a, b, c, d, e, f] = self.latest;
        self.latest = [a, b, c, d, e, f, octet];
        self.len = self.len.saturating_add(1);
        // The top bits are parity, or else were cleared. Not so in a message that only lost its start.
        let header = [b, c, d, e, f, octet];
        let has_parity = header.iter().all(|octet| octet.count_ones() % 2 == b.count_ones() % 2);
        let is_seven_bit = has_parity || [a, b] == [0x7A, 0x21];
        // The start marker's second octet, a type, and two usual unit addresses. Noise has that
        // now and then, but not twice from one source.
        if let [0x21, 0x21..=0x28, addresses @ ..] = header.map(|octet| octet & LOW_BITS) {
            let is_usual = is_seven_bit && matches!(addresses, [0x00 | 0x78, _, 0x00 | 0x78, _]);
            let [.., high, low] = addresses;
            if is_usual && self.suspect_source.replace([high, low]) == Some([high, low]) {
                return Some(Stray::SevenBitMessage);
            }
        }
        (self.len >= CLEAR_FRAME_LEN).then_some(Stray::MayBeClearFrame)
    }
}
