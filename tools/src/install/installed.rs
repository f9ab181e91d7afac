//! The config that a line has now.

use std::path::{Path, PathBuf};

use sspp_appliance::config::Config;

use super::source::name_within;
use crate::unit::revoked::Revoked;
use crate::unit::text::ConfigText;

pub struct Installed {
    pub text: ConfigText,
    pub config: Config,
    /// For each peer, its key's path within the line's folder, if it is there.
    pub key_names: Vec<Option<PathBuf>>,
}

impl Installed {
    /// A damaged config counts as none, so that installing can replace it.
    pub fn read(path: &Path, installed_as: &Path) -> Option<Self> {
        let text = ConfigText::read(path).ok()?;
        let config = text.parse().ok()?;
        let names =
            config.keys.iter().map(|key| name_within(&key.path, text.folder(), installed_as));
        Some(Self { key_names: names.collect(), text, config })
    }

    pub fn revoked_key_names(&self) -> impl Iterator<Item = PathBuf> {
        // A key that is named by another path could be any of them.
        let are_all_known = self.key_names.iter().all(Option::is_some);
        let names =
            Revoked::all_in(&self.text).into_iter().filter_map(|note| note.usual_key_path());
        names.map(PathBuf::from).filter(move |name| {
            are_all_known && !self.key_names.iter().flatten().any(|used| used == name)
        })
    }
}
