//! `ssppctl site replace`.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sspp_appliance::config::{Origin, Problem, key_file};
use sspp_appliance::keys::{KeyRecord, NextKey, Purpose};

use super::folder::Folder;
use super::master::{Master, MasterFlags};
use crate::Outcome;
use crate::unit;
use crate::unit::field_config::FieldConfigs;
use crate::unit::wording::peer_label;

#[derive(clap::Args)]
pub struct Arguments {
    /// The site's name. A point-to-point link needs none
    #[arg(value_name = "SITE")]
    site: Option<String>,
    /// Where to make the new unit's folder
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Cut the old unit off at once, as for a stolen one [default: when the new one is
    /// heard]
    #[arg(long)]
    now: bool,
    #[command(flatten)]
    unit: MasterFlags,
}

pub fn run(Arguments { site, out, now, unit }: &Arguments) -> Outcome {
    let mut master = Master::open(unit)?;
    let at = match site {
        Some(name) => master.find(name)?.ok_or_else(|| master.no_such_site(name))?,
        None if !unit::has_sites(&master.config.settings) => 0,
        None => return Err(Problem::new("no site is given", master.choices()).into()),
    };
    let (peer, key_path) = (master.peers()[at].clone(), master.config.keys[at].path.clone());
    let name = peer_label(&peer);
    if let Some(other) = master.users_of(&key_path).iter().find(|p| p.address != peer.address) {
        return Err(Problem::new(
            format!("{name} shares {} with {}", key_path.display(), peer_label(other)),
            "copy the file, and give each site its own key_file",
        )
        .into());
    }
    let folder = Folder::claim(out)?;
    let config = FieldConfigs::new(&master.text, &master.config.settings, &[])?.for_peer(&peer)?;

    let mut lines = if *now {
        let key = unit::new_secret()?;
        folder.stage(&config, &key)?;
        let key_path = master.lock_key(&key_path)?;
        master.write_key(&key_path, &key_file::render(&key))?;
        vec![format!("Gave {name} a new key, which its old unit lacks.")]
    } else {
        let was_waiting = add_next_key(&mut master, &key_path, &folder, &config)?;
        let first =
            format!("Gave {name} a next key. Its old unit works until the new one is heard.");
        let again =
            "A replacement was already waiting, so this folder has the same key as that one.";
        [first].into_iter().chain(was_waiting.then(|| again.into())).collect()
    };
    folder.finish()?;
    if *now {
        lines.extend(master.group_key_steps());
    }
    lines.extend(folder.install_steps(&master));
    lines.push("If that unit already has a key for the line, add --replace-keys.".into());
    master.apply(
        Some(peer.address),
        lines,
        &format!("the old unit of {name} still works and the new one does not"),
    )
}

/// Returns whether there was one already. It stays, since its unit may be on the way to the site.
fn add_next_key(
    master: &mut Master,
    key_path: &Path,
    folder: &Folder,
    config: &str,
) -> Result<bool, Box<dyn Error>> {
    let found = read_record(key_path)?;
    let next = match found.next.clone() {
        Some(waiting) => waiting,
        None => NextKey {
            key: unit::new_secret()?,
            made_at_s: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            purpose: Purpose::Replacement,
        },
    };
    // Before the lock, so that a slow stick does not hold `ssppd` up.
    folder.stage(config, &next.key)?;
    let key_path = master.lock_key(key_path)?;
    let record = read_record(&key_path)?;
    if !record.has_same_keys(&found) {
        return Err(Problem::new("the site's key has just changed", "run the command again").into());
    }
    let text = key_file::render_record(&KeyRecord { next: Some(next), ..record });
    master.write_key(&key_path, &text)?;
    Ok(found.next.is_some())
}

fn read_record(path: &Path) -> Result<KeyRecord, Problem> {
    let (_, record) = key_file::read(path, &Origin::file(path)).map_err(|error| {
        let fix = "run as root or mend the file, or add --now to do without the old unit";
        Problem::new(format!("cannot keep {}", error.cause()), fix)
    })?;
    // The site may hold only that key, and a file has room for one next key.
    if record.next.as_ref().is_some_and(|next| next.purpose == Purpose::Rotation) {
        return Err(Problem::new(
            "a rotation of this site's key is unfinished",
            "finish it with `ssppctl rotate`, or add --now if the old unit is dead",
        ));
    }
    Ok(record)
}
