//! The folder that is to be installed.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use sspp_appliance::config::{Config, Origin, Problem, SetupError};

use crate::unit::text::ConfigText;
use crate::unit::{self, CONFIG_FILE_NAME, CarriedKey};

/// By their paths within the folder.
pub type Keys = BTreeMap<PathBuf, CarriedKey>;

pub fn require_unit(folder: &Path) -> Result<(), Problem> {
    if folder.join(CONFIG_FILE_NAME).symlink_metadata().is_ok() {
        return Ok(());
    }
    Err(Problem::new(
        format!("cannot find {}", folder.join(CONFIG_FILE_NAME).display()),
        "give the folder of one unit, such as master, that `ssppctl pair`, `provision` or `site` made",
    ))
}

/// `installed_as` is where the config will lie, by which it may already name its keys.
pub fn read_keys(
    folder: &Path,
    text: &ConfigText,
    installed_as: &Path,
) -> Result<Keys, SetupError> {
    let keys = RefCell::new(Keys::new());
    let read_key = |path: &Path, named_by: &Origin| {
        let name = name_within(path, folder, installed_as).ok_or_else(|| {
            named_by.error(Problem::new(
                format!("{} is not in the config's folder", path.display()),
                "move the key there, and name it like key_file = \"link.key\"",
            ))
        })?;
        let key = unit::read_carried_key(&folder.join(&name), named_by)?;
        let record = key.record.clone();
        keys.borrow_mut().insert(name, key);
        Ok(record)
    };
    Config::parse(&folder.join(CONFIG_FILE_NAME), &text.as_read(), read_key)?;
    Ok(keys.into_inner())
}

pub fn name_within(path: &Path, folder: &Path, installed_as: &Path) -> Option<PathBuf> {
    let name = path.strip_prefix(installed_as).or(path.strip_prefix(folder)).ok()?;
    let is_inside = name.components().all(|part| matches!(part, Component::Normal(_)));
    is_inside.then(|| name.components().collect())
}
