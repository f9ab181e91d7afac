//! The config that a line has now.

use std::path::{Path, PathBuf};

use sspp_appliance::config::{Config, SetupError};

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

    /// What is added at the unit, and so is not in the folder that it was made from.
    pub fn carry_over(&self, text: &mut ConfigText) -> Result<Vec<String>, SetupError> {
        let identity = |config: &Config| (config.settings.role, config.settings.session.address);
        let is_same_unit = identity(&text.parse()?) == identity(&self.config);
        let (old, mut document, mut notes) = (self.text.document()?, text.document()?, Vec::new());
        for name in ["redundancy", "remote_changes", "backup"] {
            if let Some(item) =
                old.get(name).filter(|_| is_same_unit && document.get(name).is_none())
            {
                document.insert(name, item.clone());
                notes.push(format!("The installed `{name}` setting stays."));
            }
        }
        text.update(&document)?;
        Ok(notes)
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
