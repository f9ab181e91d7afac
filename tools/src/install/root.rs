//! The system that is installed to: this one, or an image of another.

use std::fs;
use std::path::{Component, Path, PathBuf};

use sspp_appliance::config::{INSTALLED_FOLDER, Problem, STORE_FOLDER};

use crate::files::live::{self, MAX_LINKS, Owner};

const USER: &str = "sspp";

/// A line's two folders, as its system names them and as this machine finds them.
pub struct Places {
    pub root: Root,
    pub installed_as: PathBuf,
    pub stored_as: PathBuf,
    pub config_folder: PathBuf,
    pub store: PathBuf,
}

impl Places {
    pub fn new(root: Root, line: &str) -> Result<Self, Problem> {
        let [installed_as, stored_as] =
            [INSTALLED_FOLDER, STORE_FOLDER].map(|folder| Path::new(folder).join(line));
        let (config_folder, store) = (root.locate(&installed_as)?, root.locate(&stored_as)?);
        if config_folder == store {
            return Err(Problem::new(
                format!("{} and {} are one folder", installed_as.display(), stored_as.display()),
                "replace the symbolic link between them with a copy",
            ));
        }
        Ok(Self { root, installed_as, stored_as, config_folder, store })
    }
}

pub struct Root(PathBuf);

impl Root {
    pub fn new(folder: &Path) -> Result<Self, Problem> {
        folder.canonicalize().map(Self).map_err(|error| {
            let cause = format!("cannot open {}: {error}", folder.display());
            Problem::new(cause, "give --root the folder where the image is mounted")
        })
    }

    /// Where this machine finds the system's `path`. A link is followed as the system itself would
    /// follow it, so none leads out of an image.
    pub fn locate(&self, path: &Path) -> Result<PathBuf, Problem> {
        let (mut found, mut links_left) = (self.0.clone(), MAX_LINKS);
        let walked = self.walk(&mut found, path, &mut links_left);
        walked.map(|()| found).ok_or_else(|| live::too_many_links(path))
    }

    fn walk(&self, at: &mut PathBuf, path: &Path, links_left: &mut usize) -> Option<()> {
        for component in path.components() {
            match component {
                Component::RootDir => at.clone_from(&self.0),
                Component::ParentDir if *at != self.0 => drop(at.pop()),
                Component::Normal(name) => match fs::read_link(at.join(name)) {
                    Ok(target) => {
                        *links_left = links_left.checked_sub(1)?;
                        self.walk(at, &target, links_left)?;
                    }
                    Err(_) => at.push(name),
                },
                _ => {}
            }
        }
        Some(())
    }

    /// What a link in the located `folder` must hold to reach the system's `path`. It is relative,
    /// so that it never leads from a mounted image to this machine's own keys.
    pub fn link_target(&self, folder: &Path, path: &Path) -> PathBuf {
        let up = folder.ancestors().take_while(|&above| above != self.0);
        up.map(|_| Component::ParentDir).chain(path.components().skip(1)).collect()
    }

    pub fn service_user(&self) -> Result<Owner, Problem> {
        let path = self.locate(Path::new("/etc/passwd"))?;
        let users = fs::read(&path).map_err(|error| {
            let cause = format!("cannot read {}: {error}", path.display());
            Problem::new(cause, "give --root the folder where the image's root is mounted")
        })?;
        let parse = |line: &str| match line.split(':').collect::<Vec<_>>()[..] {
            [USER, _, user, group, ..] => {
                Some(Owner { user: user.parse().ok()?, group: group.parse().ok()? })
            }
            _ => None,
        };
        String::from_utf8_lossy(&users).lines().find_map(parse).ok_or_else(|| {
            Problem::new(
                format!("{} has no user {USER}", path.display()),
                "install the sspp package there first, or add the user with systemd-sysusers",
            )
        })
    }
}
