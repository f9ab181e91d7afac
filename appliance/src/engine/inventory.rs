//! What a field unit says of its software, key and settings.

use super::parameter::Values;
use crate::keys::Fingerprint;
use crate::version::Build;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct FarInventory {
    pub version: [u8; 3],
    pub build: Build,
    pub fingerprint: Fingerprint,
    pub settings: Values,
}

impl FarInventory {
    pub(super) fn encode(self) -> Vec<u8> {
        let Self { version, build, fingerprint, settings } = self;
        [&version[..], &build.encode(), &fingerprint.0, &settings.encode()].concat()
    }

    pub(super) fn decode(text: &[u8]) -> Option<Self> {
        let (&version, text) = text.split_first_chunk()?;
        let (&build, text) = text.split_first_chunk()?;
        let (&fingerprint, mut text) = text.split_first_chunk()?;
        let (build, fingerprint) = (Build::decode(build), Fingerprint(fingerprint));
        Some(Self { version, build, fingerprint, settings: Values::decode(&mut text)?.0 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Parameter;

    #[test]
    fn it_has_the_documented_layout_and_skips_what_a_later_release_adds() {
        let inventory = FarInventory {
            version: [1, 2, 3],
            build: Build::new("0123456789ab-dirty"),
            fingerprint: Fingerprint([0xCD; 8]),
            settings: Values::from_iter([(Parameter::LineBaud, 1200)]),
        };
        let start = "0102030123456789ab01cdcdcdcdcdcdcdcd";
        let text = inventory.encode();
        assert_eq!(hex::encode(&text), format!("{start}010e000004b0"));
        assert!((0..text.len()).all(|len| FarInventory::decode(&text[..len]).is_none()));
        let later = hex::decode(format!("{start}02ff000000010e000004b0aa")).unwrap();
        assert_eq!(FarInventory::decode(&later), Some(inventory));
    }
}
