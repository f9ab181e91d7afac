//! The file that takes the sites' answers to the new master unit. It holds no secret: only that
//! unit's config, and each site's public key.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;

use sspp::management::Share;
use sspp::{KEY_LEN, LongTermKey, PresharedKey};
use sspp_appliance::config::Problem;
use sspp_appliance::keys::Fingerprint;
use toml_edit::{DocumentMut, Item, Table};

use crate::unit::text::ConfigText;

const SECTION: &str = "enrolled";
const CHECK_LEN: usize = 10;

pub struct Answer {
    pub config: DocumentMut,
    /// By the site's unit address in that config.
    pub shares: BTreeMap<u16, Share>,
}

pub fn parse_share(digits: &str) -> Result<Share, Problem> {
    let mut share = Share::default();
    hex::decode_to_slice(digits.trim(), &mut share).map(|()| share).map_err(|_| {
        Problem::new(
            "a public key is 64 hexadecimal digits",
            "copy it as `standby prepare` printed it",
        )
    })
}

/// How the journals of both master units name the new one's public key.
pub fn fingerprint_field(public_key: &Share) -> Option<(&'static str, Fingerprint)> {
    Fingerprint::of(public_key).map(|it| ("enrolment_key_fingerprint", it))
}

/// It is typed at the new unit, so the file itself may travel by any route.
fn check_code(document: &DocumentMut, public_key: &Share) -> Result<String, Box<dyn Error>> {
    let text = document.to_string();
    let lines = Vec::from_iter(text.lines().map(str::trim).filter(|line| !line.is_empty()));
    let mut digest = [0; KEY_LEN];
    PresharedKey::new(public_key)?.derive(lines.join("\n").as_bytes(), &mut digest)?;
    Ok(hex::encode(&digest[..CHECK_LEN]))
}

impl Answer {
    /// The file's text, and its check code.
    pub fn render(mut self, public_key: &Share) -> Result<(String, String), Box<dyn Error>> {
        let shares = self.shares.iter().map(|(unit, share)| (unit.to_string(), hex::encode(share)));
        let mut section = Table::from_iter(shares);
        section.set_position(Some(isize::MAX));
        self.config.insert(SECTION, Item::Table(section));
        Ok((self.config.to_string(), check_code(&self.config, public_key)?))
    }

    pub fn read(path: &Path, public_key: &Share, code: &str) -> Result<Self, Box<dyn Error>> {
        let text = ConfigText::read(path)?;
        let mut config = text.document()?;
        if !check_code(&config, public_key)?.eq_ignore_ascii_case(code.trim()) {
            return Err(text.error(Problem::new(
                "the check code does not fit. It is mistyped, the file has been changed, or \
                 `standby add` was given another public key",
                "check the code, or run `standby add` again with the key that `standby prepare` prints here",
            )).into());
        }
        let section = config.remove(SECTION).and_then(|item| item.into_table().ok());
        let share = |(unit, digits): (&str, &Item)| -> Result<_, Box<dyn Error>> {
            Ok((unit.parse()?, parse_share(digits.as_str().unwrap_or_default())?))
        };
        let shares = section.unwrap_or_default().iter().map(share).collect::<Result<_, _>>()?;
        Ok(Self { config, shares })
    }
}
