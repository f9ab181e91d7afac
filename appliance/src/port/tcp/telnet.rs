//! Telnet's framing (RFC 854 and 855), which RFC 2217 rides on.

const IAC: u8 = 255;
pub(super) const DONT: u8 = 254;
pub(super) const DO: u8 = 253;
pub(super) const WONT: u8 = 252;
pub(super) const WILL: u8 = 251;
const SB: u8 = 250;
const SE: u8 = 240;
/// The longest that we act on is an option, a command and a speed. The rest of any other is dropped.
const MAX_SUBNEGOTIATION_LEN: usize = 8;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Item {
    Data(u8),
    Negotiation {
        verb: u8,
        option: u8,
    },
    /// It begins with its option.
    Subnegotiation(Vec<u8>),
}

impl Item {
    pub fn encode(&self, output: &mut Vec<u8>) {
        let escape = |octet: u8, output: &mut Vec<u8>| {
            output.extend(std::iter::repeat_n(octet, 1 + usize::from(octet == IAC)));
        };
        match self {
            Self::Data(octet) => escape(*octet, output),
            Self::Negotiation { verb, option } => output.extend([IAC, *verb, *option]),
            Self::Subnegotiation(octets) => {
                output.extend([IAC, SB]);
                octets.iter().for_each(|&octet| escape(octet, output));
                output.extend([IAC, SE]);
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Decoder {
    is_after_iac: bool,
    verb: Option<u8>,
    subnegotiation: Option<Vec<u8>>,
}

impl Decoder {
    pub fn push(&mut self, octet: u8) -> Option<Item> {
        if let Some(verb) = self.verb.take() {
            return Some(Item::Negotiation { verb, option: octet });
        }
        match (std::mem::take(&mut self.is_after_iac), octet) {
            (false, IAC) => self.is_after_iac = true,
            (false, _) | (true, IAC) => match &mut self.subnegotiation {
                None => return Some(Item::Data(octet)),
                Some(octets) if octets.len() < MAX_SUBNEGOTIATION_LEN => octets.push(octet),
                Some(_) => {}
            },
            (true, SE) => return self.subnegotiation.take().map(Item::Subnegotiation),
            (true, command) => {
                self.subnegotiation = (command == SB).then(Vec::new);
                self.verb = (WILL..=DONT).contains(&command).then_some(command);
            }
        }
        None
    }
}

#[cfg(test)]
pub(super) mod tests {
    use fastrand::Rng;

    use super::*;

    /// Mostly octets that mean something to Telnet or to RFC 2217.
    pub fn loaded_octet(rng: &mut Rng) -> u8 {
        match rng.u8(..6) {
            0 | 1 => IAC,
            2 => rng.choice([SB, SE, WILL, WONT, DO, DONT, 44]).unwrap(),
            3 => rng.u8(..13) + 100 * rng.u8(..2),
            _ => rng.u8(..),
        }
    }

    fn random_item(rng: &mut Rng) -> Item {
        match rng.u8(..4) {
            0 => Item::Negotiation { verb: rng.u8(WILL..=DONT), option: loaded_octet(rng) },
            1 => {
                let len = rng.usize(..=MAX_SUBNEGOTIATION_LEN);
                Item::Subnegotiation((0..len).map(|_| loaded_octet(rng)).collect())
            }
            _ => Item::Data(loaded_octet(rng)),
        }
    }

    fn decode(decoder: &mut Decoder, octets: &[u8]) -> Vec<Item> {
        octets.iter().filter_map(|&octet| decoder.push(octet)).collect()
    }

    #[test]
    fn the_octets_are_those_of_the_rfc() {
        let octets = [1, 255, 255, 255, 241, 255, 253, 44, 255, 250, 44, 255, 255, 255, 240, 240];
        let expected = [
            Item::Data(1),
            Item::Data(255),
            Item::Negotiation { verb: DO, option: 44 },
            Item::Subnegotiation(vec![44, 255]),
            Item::Data(240),
        ];
        assert_eq!(decode(&mut Decoder::default(), &octets), expected);
    }

    #[test]
    fn any_items_are_decoded_as_they_were_encoded_even_after_noise() {
        let mut rng = Rng::with_seed(1);
        for _ in 0..20_000 {
            let (mut decoder, mut octets) = (Decoder::default(), Vec::new());
            for _ in 0..rng.usize(..40) {
                decoder.push(loaded_octet(&mut rng));
                let kept_len = decoder.subnegotiation.as_ref().map_or(0, Vec::len);
                assert!(kept_len <= MAX_SUBNEGOTIATION_LEN);
            }
            // These end whatever the noise began.
            decode(&mut decoder, &[0, IAC, SE]);
            let items: Vec<_> = (0..20).map(|_| random_item(&mut rng)).collect();
            items.iter().for_each(|item| item.encode(&mut octets));
            assert_eq!(decode(&mut decoder, &octets), items);
        }
    }
}
