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
        self.latest = [a, b, c, d, e, f, octet & LOW_BITS];
        self.len = self.len.saturating_add(1);
        // A start marker, a type, and two usual unit addresses. Noise has that
        // now and then, but not twice from one source.
        if let [0x7A, 0x21, 0x21..=0x28, addresses @ ..] = self.latest {
            let is_usual = matches!(addresses, [0x00 | 0x78, _, 0x00 | 0x78, _]);
            let [.., high, low] = addresses;
            if is_usual && self.suspect_source.replace([high, low]) == Some([high, low]) {
                return Some(Stray::SevenBitMessage);
            }
        }
        (self.len >= CLEAR_FRAME_LEN).then_some(Stray::MayBeClearFrame)
    }
}
