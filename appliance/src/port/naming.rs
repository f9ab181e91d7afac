//! Whether a port's path can be trusted to lead to the same cable again.

use std::fs;
use std::iter::successors;
use std::path::{Path, PathBuf};

use super::host::{Host, entries};
use super::identity::{FileVersion, Identity};
use crate::config::Problem;

/// The kernel's own limit.
const MAX_LINKS: usize = 40;

/// The symbolic links between a path and its device.
fn links(path: &Path) -> impl Iterator<Item = PathBuf> {
    let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    successors(Some(path.to_owned()), follow).take(MAX_LINKS).filter(|hop| hop.is_symlink())
}

/// These change when any link on the way is made anew.
pub(super) fn link_versions(path: &Path) -> Vec<FileVersion> {
    links(path)
        .filter_map(|link| link.symlink_metadata().ok())
        .map(|it| FileVersion::of(&it))
        .collect()
}

/// Whether udev keeps this path on one adapter or one socket. Adapters with no serial number of
/// their own share a name in `by-id`.
pub(super) fn is_kept_by_udev(host: &Host, path: &Path, adapter: &Identity) -> bool {
    links(path).filter_map(|link| link.parent()?.canonicalize().ok()).any(|folder| {
        folder.starts_with(&host.dev) && (adapter.has_serial_number() || !folder.ends_with("by-id"))
    })
}

/// Where udev puts the name by which this USB adapter is best known.
pub(super) fn stable_folder(host: &Host, adapter: &Identity) -> PathBuf {
    host.dev.join(if adapter.has_serial_number() { "serial/by-id" } else { "serial/by-path" })
}

pub(super) fn links_to(node: &Path, folder: &Path) -> impl Iterator<Item = PathBuf> {
    // Such as /dev/stdin, which leads to the port only for someone logged in on it.
    let is_own_descriptor = |link: &Path| {
        fs::read_link(link).is_ok_and(|to| to.starts_with("/proc") || to.starts_with("fd"))
    };
    entries(folder).into_iter().filter(move |link| {
        link.is_symlink()
            && !is_own_descriptor(link)
            && link.canonicalize().is_ok_and(|target| target == node)
    })
}

/// What is wrong with a path that may lead to another adapter after a restart.
pub(super) fn unstable_name(host: &Host, path: &Path) -> Option<Problem> {
    let node = path.canonicalize().ok()?;
    let adapter = Identity::of(host, &node).ok()?;
    if !matches!(adapter, Identity::Usb(_)) || is_kept_by_udev(host, path, &adapter) {
        return None;
    }
    let folder = stable_folder(host, &adapter);
    let fix = match links_to(&node, &folder).next() {
        Some(stable) => format!("use {}", stable.display()),
        None => format!("use this adapter's name in {}", folder.display()),
    };
    let cause = format!(
        "{} may name a different adapter after a reboot, or after one is plugged in again",
        path.display()
    );
    Some(Problem::new(cause, fix))
}

#[cfg(test)]
mod tests {
    use super::super::mock_host::MockHost;
    use super::*;

    #[test]
    fn a_kernel_number_is_warned_of_with_the_name_to_use() {
        let mock = MockHost::new();
        let node = mock.plug("ttyUSB0", "1-1", 0, Some("FT0AAAAA"));
        let by_id = mock.link("dev/serial/by-id/usb-FTDI_FT0AAAAA-if00-port0", &node);
        for path in [node.clone(), mock.link("etc/sspp/rtu", &node)] {
            let problem = unstable_name(&mock.host, &path).unwrap();
            assert_eq!(problem.fix, format!("use {}", by_id.display()));
        }
        let own_rule = mock.link("dev/rtu", &node);
        let built_in = mock.add_uart("ttyS1", "4:65");
        for path in [mock.link("etc/sspp/rtu", &by_id), by_id, own_rule, built_in] {
            assert!(unstable_name(&mock.host, &path).is_none(), "{path:?}");
        }
    }

    #[test]
    fn an_adapter_with_no_serial_number_of_its_own_is_named_by_its_socket() {
        for serial in [None, Some("0001"), Some("CLONED00")] {
            let mock = MockHost::new();
            let node = mock.plug("ttyUSB0", "1-1", 0, serial);
            if serial == Some("CLONED00") {
                mock.plug("ttyUSB1", "1-2", 0, serial);
            }
            let by_id = mock.link("dev/serial/by-id/usb-Serial-if00-port0", &node);
            let by_path = mock.link("dev/serial/by-path/pci0-usb-0:1:1.0-port0", &node);
            let problem = unstable_name(&mock.host, &by_id).unwrap();
            assert_eq!(problem.fix, format!("use {}", by_path.display()));
            assert!(unstable_name(&mock.host, &by_path).is_none());
        }
    }
}
