//! The folder that is to be installed.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use sspp_appliance::backup::prepared_keys;
use sspp_appliance::config::key_file::{self, Stored};
use sspp_appliance::config::{KeyFile, Problem, SetupError};

use crate::unit::text::ConfigText;
use crate::unit::{CONFIG_FILE_NAME, read_key};

/// By their paths within the folder.
pub type Keys = BTreeMap<PathBuf, Stored>;

pub fn require_unit(folder: &Path) -> Result<(), Problem> {
    if folder.join(CONFIG_FILE_NAME).symlink_metadata().is_ok() {
        return Ok(());
    }
    Err(Problem::new(
        format!("cannot find {}", folder.join(CONFIG_FILE_NAME).display()),
        "give one unit's folder, such as master. `ssppctl pair`, `provision` and `site` make \
         these folders",
    ))
}

/// `installed_as` is where the config will lie, by which it may already name its keys.
pub fn read_keys(text: &ConfigText, installed_as: &Path) -> Result<Keys, SetupError> {
    let read = |KeyFile { path, origin, .. }: &KeyFile| {
        let name = name_within(path, text.folder(), installed_as).ok_or_else(|| {
            origin.error(Problem::new(
                format!("{} is not in the config's folder", path.display()),
                "move the key there, and name it like key_file = \"link.key\"",
            ))
        })?;
        key_file::read_in_any_mode(&text.folder().join(&name), origin).map(|key| (name, key))
    };
    text.parse()?.keys.iter().map(read).collect()
}

pub fn read_prepared_keys(folder: &Path) -> Result<Keys, SetupError> {
    let read = |name| read_key(&folder.join(&name)).map(|key| (name, key));
    prepared_keys(folder).into_iter().map(read).collect()
}

pub fn name_within(path: &Path, folder: &Path, installed_as: &Path) -> Option<PathBuf> {
    let name = path.strip_prefix(installed_as).or(path.strip_prefix(folder)).ok()?;
    let is_inside = name.components().all(|part| matches!(part, Component::Normal(_)));
    is_inside.then(|| name.components().collect())
}
