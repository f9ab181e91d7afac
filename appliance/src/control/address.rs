//! Where a unit's control socket is. That follows from its config's path alone, so a daemon can be
//! reached though its config is broken.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use crate::config::{folder_of, installed_line};

const RUNTIME_FOLDER: &str = "/run/sspp";
/// The kernel's limit.
const MAX_SOCKET_PATH_LEN: usize = 107;

/// Beside the config, unless that is installed, and so perhaps read-only.
pub fn socket_path(config: &Path) -> PathBuf {
    let in_runtime = installed_line(config).map(|line| Path::new(RUNTIME_FOLDER).join(line));
    let folder = in_runtime.unwrap_or(folder_of(config).to_owned());
    let mut name = config.file_stem().unwrap_or_default().to_owned();
    name.push(".sock");
    folder.join(name)
}

/// Calls `action` with a name for the socket that the kernel will take, however deep its folder.
pub fn with_short_path<T>(
    path: &Path,
    action: impl FnOnce(&Path) -> io::Result<T>,
) -> io::Result<T> {
    if path.as_os_str().len() <= MAX_SOCKET_PATH_LEN {
        return action(path);
    }
    let folder = File::open(folder_of(path))?;
    let alias = PathBuf::from(format!("/proc/self/fd/{}", folder.as_raw_fd()));
    action(&alias.join(path.file_name().unwrap_or_default()))
}

pub fn connect(path: &Path) -> io::Result<UnixStream> {
    with_short_path(path, |path| UnixStream::connect(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_installed_line_has_its_socket_under_run() {
        for (config, socket) in [
            ("/etc/sspp/north/ssppd.toml", "/run/sspp/north/ssppd.sock"),
            ("/etc/sspp2/north/ssppd.toml", "/etc/sspp2/north/ssppd.sock"),
            ("link/a.b.toml", "link/a.b.sock"),
            ("field.toml", "./field.sock"),
        ] {
            assert_eq!(socket_path(Path::new(config)), Path::new(socket));
        }
    }
}
