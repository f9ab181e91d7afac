//! `ssppctl site replace`.

use std::error::Error;
use std::path::{Path, PathBuf};

use sspp_appliance::config::{Origin, Problem, key_file};
use sspp_appliance::engine::Peer;
use sspp_appliance::keys::{KeyRecord, NextKey, Purpose};

use super::folder::Folder;
use super::master::{Master, MasterFlags, check_lasting};
use crate::unit;
use crate::wording::{Outcome, peer_label};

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
    if !now {
        unit.require_backup()?;
    }
    let mut master = Master::open(unit)?;
    let at = match site {
        Some(name) => master.find(name)?.ok_or_else(|| master.no_such_site(name))?,
        None if !master.config.settings.is_multi_drop_master() => 0,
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
    check_lasting(&key_path)?;
    let folder = Folder::claim(out)?;

    let mut lines = if *now {
        let key = unit::new_key()?;
        folder.stage(&master.text, &peer, &key)?;
        let key_path = master.lock_key(&key_path)?;
        master.write_key(&key_path, &key_file::render(&key))?;
        vec![format!("Gave {name} a new key. Its old unit is cut off.")]
    } else {
        let was_waiting = add_next_key(&mut master, &key_path, &folder, &peer)?;
        let first = format!(
            "Made a key for the new unit of {name}. Its old unit works until the new one is \
             heard."
        );
        let again =
            "A replacement was already waiting, so this folder has the same key as that one.";
        [first].into_iter().chain(was_waiting.then(|| again.into())).collect()
    };
    folder.finish()?;
    if *now {
        lines.extend(master.cut_off_steps(&name));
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
    peer: &Peer,
) -> Result<bool, Box<dyn Error>> {
    let found = read_record(key_path)?;
    let KeyRecord { key, made_at_s, .. } = found.promoted().map_or_else(unit::new_key, Ok)?;
    // Before the lock, so that a slow stick does not hold `ssppd` up.
    folder.stage(&master.text, peer, &KeyRecord::new(key.clone(), made_at_s))?;
    let key_path = master.lock_key(key_path)?;
    let record = read_record(&key_path)?;
    if !record.has_same_keys(&found) {
        return Err(Problem::new("the site's key has just changed", "run the command again").into());
    }
    let next = Some(NextKey { key, made_at_s, purpose: Purpose::Replacement });
    master.write_key(&key_path, &key_file::render(&KeyRecord { next, ..record }))?;
    Ok(found.next.is_some())
}

fn read_record(path: &Path) -> Result<KeyRecord, Problem> {
    let fix = "run as root, or restore the file. Or add --now, which cuts the old unit off at \
               once";
    let (_, record) = key_file::read(path, &Origin::file(path)).map_err(unit::cannot_keep(fix))?;
    // The site may hold only that key, and a file has room for one next key.
    if record.next.as_ref().is_some_and(|next| next.purpose == Purpose::Rotation) {
        return Err(Problem::new(
            "a rotation of this site's key is unfinished",
            "finish it with `ssppctl rotate`, or add --now if the old unit is dead",
        ));
    }
    Ok(record)
}
