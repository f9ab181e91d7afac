//! Line noise: each bit is wrong with the same chance, whatever happened to the others.

use sspp_appliance::serial::SerialFormat;

const DATA_BITS: u8 = 8;

pub struct BitErrors {
    rate: f64,
    framing_bits: u8,
    rng: fastrand::Rng,
}

impl BitErrors {
    pub fn new(rate: f64, format: SerialFormat, rng: fastrand::Rng) -> Self {
        Self { rate, framing_bits: format.bits_per_character() - DATA_BITS, rng }
    }

    /// What arrives. An error in a start, parity or stop bit loses the character.
    pub fn pass(&mut self, octet: u8) -> Option<u8> {
        if self.rate == 0.0 {
            return Some(octet);
        }
        let mut is_wrong = || self.rng.f64() < self.rate;
        let errors = (0..DATA_BITS).fold(0, |errors, bit| errors | (u8::from(is_wrong()) << bit));
        (0..self.framing_bits).all(|_| !is_wrong()).then_some(octet ^ errors)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_come_at_the_rate_asked_for() {
        let mut noise =
            BitErrors::new(1e-3, SerialFormat::new_8n1(9600), fastrand::Rng::with_seed(1));
        let arrived: Vec<u8> = (0..1_000_000).filter_map(|_| noise.pass(0)).collect();
        let wrong_bits: u32 = arrived.iter().map(|octet| octet.count_ones()).sum();
        assert!((7700..8300).contains(&wrong_bits), "{wrong_bits}");
        assert!((1850..2150).contains(&(1_000_000 - arrived.len())));
    }
}
