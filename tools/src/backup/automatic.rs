//! The automatic backup's part in a command that changes a master unit.

use std::path::Path;

use sspp_appliance::backup::LatestBackup;
use sspp_appliance::control::status::BackupStatus;
use sspp_appliance::control::{Reply, Request};

use crate::daemon_socket::DaemonSocket;
use crate::unit::text::ConfigText;

/// Brings it up to date, through the daemon if that runs. Hold no lock on the config's folder.
pub fn refresh(config_path: &Path, daemon: &DaemonSocket) -> Option<BackupStatus> {
    if daemon.is_expected() {
        let Ok(Reply::Backup(status)) = daemon.ask(Request::RefreshBackup) else { return None };
        return status;
    }
    let mut latest = LatestBackup::default();
    latest.configure(&ConfigText::read(config_path).and_then(|text| text.parse()).ok()?);
    latest.refresh();
    latest.status
}
