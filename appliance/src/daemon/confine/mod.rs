//! Cutting the daemon into three processes, and limiting what each can do. A kernel that cannot
//! enforce a limit gets a warning, and traffic goes on.

mod calls;
mod network;
mod paths;
mod process;

use std::fs::File;
use std::path::{Path, PathBuf};

use crate::config::{Config, folder_of, printable};
pub(super) use network::Network;
pub(super) use paths::forbid_files;
pub(super) use process::{exit_at_once, fork};

fn warning(process: &str, means: &str, why: impl std::fmt::Display) -> String {
    format!("the {process} process is not confined by {means}: {why}")
}

/// Returns warnings. Call it before starting threads, except any that can open no files.
pub(super) fn line_process(config: &Config) -> Vec<String> {
    // Either means is enough.
    forbid_files().ok();
    let by_call = calls::restrict_line().err().map(|why| warning("line", "seccomp", why));
    let exposed = config.keys.iter().find(|file| File::open(&file.path).is_ok()).map(|file| {
        format!("the line process could read {}", printable(&file.path.to_string_lossy()))
    });
    [by_call, exposed].into_iter().flatten().collect()
}

/// The same.
pub(super) fn port_process(network: &Network) -> Vec<String> {
    let by_path = paths::allow_only_ports(&network.resolver_paths)
        .err()
        .map(|why| warning("port", "Landlock", why));
    let by_call =
        calls::restrict_ports(network.connects).err().map(|why| warning("port", "seccomp", why));
    [by_path, by_call].into_iter().flatten().collect()
}

/// The same.
pub(super) fn key_process(config: &Path, key_folders: &[PathBuf], socket: &Path) -> Vec<String> {
    let by_path = paths::allow_only_keys(config, key_folders, folder_of(socket)).err();
    let by_path = by_path.map(|why| warning("key", "Landlock", why));
    let by_call = calls::restrict_keys().err().map(|why| warning("key", "seccomp", why));
    [by_path, by_call].into_iter().flatten().collect()
}

#[cfg(test)]
mod tests;
