//! Reads a fuzzer's octets as choices. Past their end, every choice is the first.

/// A chunk's length octet that means all the rest.
const REST: u8 = 0xFF;

pub struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn take(&mut self, len: usize) -> &'a [u8] {
        let taken;
        (taken, self.0) = self.0.split_at(len.min(self.0.len()));
        taken
    }

    pub fn octet(&mut self) -> u8 {
        self.take(1).first().copied().unwrap_or_default()
    }

    pub fn flag(&mut self) -> bool {
        self.octet() % 2 == 1
    }

    pub fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[usize::from(self.octet()) % options.len()]
    }

    pub fn chunk(&mut self) -> &'a [u8] {
        match self.octet() {
            REST => self.take(usize::MAX),
            len => self.take(len.into()),
        }
    }

    /// Cuts the octets short, and then flips their bits from some offset on, or adds to them.
    pub fn edit(&mut self, octets: &mut Vec<u8>) {
        octets.truncate(octets.len().saturating_sub(self.octet().into()));
        let (at, mask) = (octets.len().min(self.octet().into()), self.chunk());
        octets.resize(octets.len().max(at + mask.len()), 0);
        octets[at..].iter_mut().zip(mask).for_each(|(octet, mask)| *octet ^= mask);
    }
}

/// For a seed: what [`Input::chunk`] reads as these octets.
pub fn chunk(octets: &[u8]) -> Vec<u8> {
    [&[u8::try_from(octets.len()).unwrap_or(REST)], octets].concat()
}

/// For a seed: an edit that changes nothing.
pub const NO_EDIT: [u8; 3] = [0; 3];

pub fn holds(octets: &[u8], part: &[u8]) -> bool {
    octets.windows(part.len()).any(|window| window == part)
}
