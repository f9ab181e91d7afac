//! The service can rewrite an installed line's config. That must not let it choose what root writes.

use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path};

use rustix::process::geteuid;

use super::error::{Origin, Problem, SetupError};
use super::paths::{folder_of, installed_line};
use super::{BackupConfig, Config};

fn owner(path: &Path) -> Option<u32> {
    Some(path.metadata().ok()?.uid())
}

impl Config {
    /// Refuses an installed config of another user's that names a file where that user has no say.
    pub fn check_trust(&self) -> Result<(), SetupError> {
        let is_installed = installed_line(&self.path).is_some();
        let author = owner(&self.path).filter(|&it| it != 0 && it != geteuid().as_raw());
        author.filter(|_| is_installed).map_or(Ok(()), |author| self.check_places(author))
    }

    fn check_places(&self, author: u32) -> Result<(), SetupError> {
        let is_on_a_mount = |backup: &&BackupConfig| {
            let goes_up = backup.file.components().any(|it| it == Component::ParentDir);
            let real = folder_of(&backup.file).canonicalize();
            let stays = |top| real.map_or(true, |real| real.starts_with(top));
            !goes_up && backup.mount_folder().is_some_and(stays)
        };
        let backup = self.backup.iter().filter(|it| !is_on_a_mount(it)).map(|it| &it.file);
        let mut files = self.keys.iter().map(|key| &key.path).chain(backup);
        let is_foreign = |path: &&std::path::PathBuf| {
            let real = path.canonicalize().unwrap_or(path.to_path_buf());
            owner(folder_of(&real)).is_some_and(|it| it != author)
        };
        files.find(is_foreign).map_or(Ok(()), |path| {
            Err(Origin::file(&self.path).error(Problem::new(
                format!("the service wrote this file, and it names {}, which is not in a folder of the service's", path.display()),
                "check that this is right, and then make root the file's owner",
            )))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_must_be_in_a_folder_of_the_configs_author() {
        let text = include_str!("../../../configs/dnp3-multi-drop-radio/master.toml");
        let mut config = Config::parse(Path::new("master.toml"), text).unwrap();
        let (folder, author) = (Path::new("/"), owner(Path::new("/")).unwrap());
        config.keys.iter_mut().for_each(|key| key.path = folder.join("site.key"));
        assert!(config.check_places(author).is_ok());
        assert!(config.check_places(author + 1).is_err());

        config.keys.clear();
        for (file, is_trusted) in
            [("/mnt/a/b.age", true), ("/mnt/../etc/b", false), ("/etc/b", false)]
        {
            config.backup = Some(BackupConfig { recipients: Vec::new(), file: file.into() });
            assert_eq!(config.check_places(author + 1).is_ok(), is_trusted, "{file}");
        }
    }
}
