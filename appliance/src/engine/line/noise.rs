//! What the octets between messages say about the line.

/// More than a driver's glitches or a radio's squelch, and no more than the shortest poll.
const CLEAR_FRAME_LEN: usize = 6;

#[derive(Default)]
pub struct Noise {
    len: usize,
    latest: [u8; 7],
    /// Of the last header that seemed to have lost its top bits.
    suspect_source: Option<[u8; 2]>,
}

impl Noise {
    /// Returns whether it shows a line that clears top bits. Noise looks like such a header now and
    /// then, but not twice from one source.
    pub fn push(&mut self, octet: u8) -> bool {
        self.latest.rotate_left(1);
        (self.latest[6], self.len) = (octet, self.len.saturating_add(1));
        sspp::seven_bit_source(self.latest)
            .is_some_and(|source| self.suspect_source.replace(source) == Some(source))
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn may_be_clear_frame(&self) -> bool {
        self.len >= CLEAR_FRAME_LEN
    }
}
