//! The systemd drop-in that lets a line reach its TCP ports and its backup's disk.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use sspp_appliance::config::storage::PUBLIC_MODE;
use sspp_appliance::config::{BackupConfig, Config, PortConfig, Problem, TcpPort};
use sspp_appliance::engine::Side;

use super::root::Root;
use crate::files::live::{self, Access};

const FILE_NAME: &str = "sspp-sandbox.conf";
const FIRST_UNPRIVILEGED_PORT: u16 = 1024;

/// As `IPAddressAllow=` has it.
fn far_ends(port: &PortConfig, tcp: &TcpPort) -> String {
    match tcp.address() {
        Some(address) if address.is_loopback() => "localhost".into(),
        Some(address) if !tcp.listens => address.to_string(),
        None if port.must_be_loopback || tcp.host == "localhost" => "localhost".into(),
        // A name can move and needs a name server, and a client can come from anywhere.
        _ => "any".into(),
    }
}

/// `None` for a line with no TCP port.
fn network(config: &Config) -> Option<String> {
    let ports = Side::BOTH.map(|side| config.port(side));
    let ports: Vec<_> = ports.into_iter().filter_map(|it| Some((it, it.tcp.as_ref()?))).collect();
    let allowed: BTreeSet<_> = ports.iter().map(|(port, tcp)| far_ends(port, tcp)).collect();
    let mut text = format!(
        "[Unit]\n\
         After=network.target\n\n\
         [Service]\n\
         PrivateNetwork=no\n\
         RestrictAddressFamilies=AF_INET AF_INET6\n\
         IPAddressAllow={}\n",
        Vec::from_iter(allowed).join(" ")
    );
    if ports.iter().any(|(_, tcp)| tcp.listens && tcp.number < FIRST_UNPRIVILEGED_PORT) {
        text += "CapabilityBoundingSet=CAP_NET_BIND_SERVICE\n\
                 AmbientCapabilities=CAP_NET_BIND_SERVICE\n";
    }
    (!ports.is_empty()).then_some(text)
}

fn text(config: &Config) -> Option<String> {
    let mount = config.backup.as_ref().and_then(BackupConfig::mount_folder);
    let backup = mount.map(|folder| format!("[Service]\nReadWritePaths=-{folder}\n"));
    let text = String::from_iter(network(config).into_iter().chain(backup));
    let heading = "# Written by `ssppctl install`, which also replaces and removes it.";
    (!text.is_empty()).then(|| format!("{heading}\n{text}"))
}

/// Returns what the user should know, if that changed anything.
pub fn update(root: &Root, line: &str, config: &Config) -> Result<Option<String>, Problem> {
    let folder = root.locate(Path::new(&format!("/etc/systemd/system/ssppd@{line}.service.d")))?;
    let (path, wanted) = (folder.join(FILE_NAME), text(config));
    if fs::read_to_string(&path).ok() == wanted {
        return Ok(None);
    }
    let Some(text) = wanted else {
        live::remove(&path)?;
        // It stays if it holds the user's own settings.
        fs::remove_dir(&folder).ok();
        return Ok(Some(format!("Removed {}, which the line no longer needs.", path.display())));
    };
    live::make_public_folders(&folder)?;
    live::write(&path, &text, Access { mode: PUBLIC_MODE, owner: None }, None)?;
    Ok(Some(format!(
        "Wrote {}, which lets the line reach its TCP ports or its backup.",
        path.display()
    )))
}
