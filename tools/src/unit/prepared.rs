//! The key that `site add --prepare` keeps for a unit that is not on the line yet.

use std::error::Error;
use std::path::{Path, PathBuf};

pub use sspp_appliance::config::PREPARED_EXTENSION as EXTENSION;
use sspp_appliance::config::{Origin, Problem, key_file};
use sspp_appliance::keys::KeyRecord;
use zeroize::Zeroizing;

/// A comment, so that the file is still a key file.
const ADDRESS_PREFIX: &str = "# unit address = ";

pub struct Prepared {
    pub key: KeyRecord,
    /// The one in the unit's config. A plain key file has none.
    pub address: Option<u16>,
}

impl Prepared {
    /// Where a prepared key is kept until it moves to `key_path`.
    pub fn path(key_path: &Path) -> PathBuf {
        key_path.with_extension(EXTENSION)
    }

    pub fn read(path: &Path) -> Result<Option<Self>, Box<dyn Error>> {
        if path.symlink_metadata().is_err() {
            return Ok(None);
        }
        let (text, record) = key_file::read(path, &Origin::file(path))?;
        let address = text.lines().find_map(|line| line.strip_prefix(ADDRESS_PREFIX));
        let address = address.map(|it| it.trim().parse()).transpose().map_err(|_| {
            let cause = format!("the unit address in {} is damaged", path.display());
            Problem::new(cause, "write the address that the unit's config has")
        })?;
        Ok(Some(Self { key: KeyRecord::new(record.key, record.made_at_s), address }))
    }

    pub fn render(key: &KeyRecord, address: u16) -> Zeroizing<String> {
        let mut text = key_file::render(key);
        text.push_str(&format!("{ADDRESS_PREFIX}{address}\n"));
        text
    }
}
