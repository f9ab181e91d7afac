//! What `provision` tells the user.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use sspp_appliance::config::printable;
use sspp_appliance::engine::{Broadcast, Role, Settings};

use super::plan::Plan;
use crate::sites::Mode;
use crate::unit::{
    CONFIG_FILE_NAME, KEY_FILE_NAME, KEY_SUFFIX, KEYS_FOLDER, key_path_in_master, standby,
};
use crate::wording::{MAX_NAMES_SHOWN, listed, peer_label};

/// What an update has written, by name.
#[derive(Default)]
pub struct Changes {
    pub folders: Vec<String>,
    pub new_keys: Vec<String>,
}

/// `update` is given if keys were kept.
pub fn describe(out: &Path, plan: &Plan, settings: &Settings, update: Option<&Changes>) -> String {
    let names = |mode| {
        let of_mode = plan.sites.iter().filter(|site| site.mode == mode);
        of_mode.map(|site| site.name.as_str()).collect::<Vec<_>>()
    };
    let (protected, clear) =
        (Vec::from_iter(settings.peers.iter().map(peer_label)), names(Mode::Clear));
    let mut lines = vec![format!(
        "{} holds master/ for the unit at the SCADA master, and a folder for each protected site.",
        out.display()
    )];
    lines.extend(plan.standby.is_some().then(|| "standby/ is for the standby master unit.".into()));
    lines.extend(listed("Protected", &protected, MAX_NAMES_SHOWN));
    lines.extend(listed(
        "Clear drops, which anyone on the line can command",
        &clear,
        MAX_NAMES_SHOWN,
    ));
    lines.push(match settings.broadcast {
        Broadcast::Off => "Broadcasts are dropped. To carry them, give --broadcast.".into(),
        mode if clear.is_empty() => format!("Broadcasts are carried: {}.", mode.name()),
        mode => format!(
            "Broadcasts are carried: {}, and in the clear for the clear drops.",
            mode.name()
        ),
    });
    lines.extend(plan.notes.iter().cloned());
    if let Some(Changes { folders, new_keys }) = update {
        lines.push(format!("Keys kept: {}.", protected.len() - new_keys.len()));
        lines.extend(listed("New keys", new_keys, usize::MAX));
        let changed = listed("Changed folders to install", folders, usize::MAX);
        lines.push(changed.unwrap_or("No folder has changed.".into()));
        let how = "Install each with `ssppctl install`. It keeps any key that has been rotated \
                   on the unit.";
        lines.extend((!folders.is_empty()).then(|| how.into()));
    }
    let standby = plan.standby.is_some().then_some(standby::FOLDER);
    let label = "No longer part of the line, and left for you to delete";
    lines.extend(listed(
        label,
        &leftovers(out, &protected.iter().map(String::as_str).chain(standby).collect()),
        usize::MAX,
    ));

    let report: String = lines.iter().map(|line| printable(line) + "\n").collect();
    report
        + "The folders hold secret keys. Take each to its own unit only, by a safe route.\n\
               To change the line later, run this again with --keep-keys on an up-to-date \
               copy of master/.\n"
}

/// The unit folders and the master's key files that belong to no protected site.
fn leftovers(out: &Path, protected: &BTreeSet<&str>) -> Vec<String> {
    let master = Role::Master.name();
    let is_unit = |name: &str| {
        [CONFIG_FILE_NAME, KEY_FILE_NAME].iter().any(|file| out.join(name).join(file).exists())
    };
    let folders = names_in(out)
        .filter(|name| name != master && !protected.contains(name.as_str()) && is_unit(name))
        .map(|name| format!("{name}/"));
    let key_files = names_in(&out.join(master).join(KEYS_FOLDER)).filter_map(|name| {
        let site = name.strip_suffix(KEY_SUFFIX).filter(|site| !protected.contains(site))?;
        Some(format!("{master}/{}", key_path_in_master(site)))
    });
    folders.chain(key_files).collect()
}

fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let names = entries.map(|entry| entry.file_name().to_string_lossy().into_owned());
    BTreeSet::from_iter(names).into_iter()
}
