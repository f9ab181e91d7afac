//! `ssppctl site revoke`.

use std::path::Path;

use sspp_appliance::config::{Problem, quoted};

use super::master::{Master, MasterFlags, check_lasting};
use crate::files::live;
use crate::sites::name::is_same_name;
use crate::unit::edit;
use crate::unit::prepared::Prepared;
use crate::unit::revoked::Revoked;
use crate::wording::{Outcome, peer_label};

#[derive(clap::Args)]
pub struct Arguments {
    /// The site's name
    #[arg(value_name = "SITE")]
    site: String,
    #[command(flatten)]
    unit: MasterFlags,
}

pub fn run(Arguments { site, unit }: &Arguments) -> Outcome {
    let mut master = Master::open(unit)?;
    let Some(at) = master.find(site)? else { return finish_earlier_run(master, site) };
    if master.peers().len() == 1 && master.config.settings.clear_addresses.is_empty() {
        let fix = "cut its unit off with `ssppctl site replace --now`, or stop the service";
        return Err(Problem::new("the only site on a line cannot be revoked", fix).into());
    }
    let (peer, key_path) = (master.peers()[at].clone(), master.config.keys[at].path.clone());
    let (mut text, mut document) = (master.text.clone(), master.text.document()?);
    edit::remove(&mut document, "peer", at, &Revoked::of(&peer).comment())?;
    text.update(&document)?;
    let config = text.parse()?;
    // The config goes first, since one that names a missing key would stop every site.
    master.write_config(&text)?;
    (master.text, master.config) = (text, config);

    let mut lines = vec![format!(
        "Revoked {}. Frames for SCADA addresses {} are dropped.",
        peer_label(&peer),
        peer.scada_addresses
    )];
    lines.extend(master.users_of(&key_path).into_iter().map(|other| {
        let name = peer_label(other);
        format!("{name} has the same key: give it a new one with `ssppctl site replace --now`.")
    }));
    finish(master, site, Some(&key_path), lines)
}

/// That run may have been cut short before it removed the key.
fn finish_earlier_run(master: Master, name: &str) -> Outcome {
    if master.find_clear_drop(name).is_some() {
        let cause = format!("{} is a clear drop, and has no key", quoted(name));
        return Err(Problem::new(cause, "to stop polling it, delete its [[clear]] section").into());
    }
    let is_it = |note: &Revoked| match &note.site {
        Some(site) => is_same_name(site, name),
        None => note.address.to_string() == name,
    };
    let note = Revoked::all_in(&master.text).into_iter().find(is_it);
    let path = note.ok_or_else(|| master.no_such_site(name))?.usual_key_path();
    let path = path.map(|path| master.text.folder().join(path));
    finish(master, name, path.as_deref(), vec![format!("{name} is already revoked.")])
}

/// Cut the site off even if its key cannot be removed, or the storage is volatile.
fn finish(mut master: Master, name: &str, key: Option<&Path>, mut lines: Vec<String>) -> Outcome {
    let mut paths = key.into_iter().flat_map(|path| [Prepared::path(path), path.into()]);
    let removed = paths.try_for_each(|path| remove_key(&mut master, &path));
    lines.extend(master.cut_off_steps(name));
    let lasting = check_lasting(&master.text.path);
    let report = master.apply(None, lines, &format!("{name} still answers"))?;
    removed.and(lasting).map_err(|Problem { cause, fix }| {
        Problem::new(format!("the site is revoked, but {cause}"), fix)
    })?;
    Ok(report)
}

/// With any link to it. One that a site still uses stays.
fn remove_key(master: &mut Master, path: &Path) -> Result<(), Problem> {
    if path.symlink_metadata().is_err() || !master.users_of(path).is_empty() {
        return Ok(());
    }
    let removed = master.lock_key(path).and_then(|real| live::remove(&real));
    removed.and_then(|()| live::remove(path))
}
