//! `ssppctl site add`.

use std::path::PathBuf;

use sspp_appliance::config::{ClearDrop, Problem, key_file, quoted, value};
use sspp_appliance::engine::{Peer, Settings};
use sspp_appliance::scada::AddressSet;

use super::folder::Folder;
use super::master::{Master, MasterFlags, check_lasting};
use crate::files::live;
use crate::sites::{self, Mode, Site};
use crate::unit::prepared::Prepared;
use crate::unit::revoked::Revoked;
use crate::unit::{self, broadcast, edit, standby};
use crate::wording::{Outcome, peer_label, shell_word};

#[derive(clap::Args)]
pub struct Arguments {
    /// The site's name. Give a clear drop's name to convert that drop
    #[arg(value_name = "SITE", value_parser = sites::name::parse)]
    site: String,
    /// Its devices' addresses, like "5, 10-12" [default: those of the clear drop]
    #[arg(long, value_name = "LIST")]
    scada_addresses: Option<String>,
    /// Where to make the new unit's folder. Needed unless --prepare has made it
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Only make the folder. The line does not change until you run `site add` again without this
    /// flag
    #[arg(long, requires = "out")]
    prepare: bool,
    #[command(flatten)]
    unit: MasterFlags,
}

pub fn run(Arguments { site: name, scada_addresses, out, prepare, unit }: &Arguments) -> Outcome {
    unit.require_backup()?;
    let mut master = Master::open(unit)?;
    if !master.config.settings.is_multi_drop_master() {
        let fix = "make a multi-drop line with `ssppctl provision`";
        return Err(Problem::new("a point-to-point link has only one site", fix).into());
    }
    let folder = out.as_deref().map(Folder::claim).transpose()?;
    let protocol = master.config.settings.protocol;
    let given = scada_addresses.as_deref().map(|text| value::scada_addresses(text, protocol));
    let given = given.transpose()?;
    if let Some(at) = master.find(name)? {
        let peer = master.peers()[at].clone();
        let key_path = &master.config.keys[at].path;
        let prepared = Prepared::path(key_path);
        let has_prepared_key = unit::have_same_key(&prepared, key_path);
        let is_cut_short = match &folder {
            Some(folder) => folder.is_unfinished_with(key_path),
            None => has_prepared_key,
        };
        if !is_cut_short || given.is_some_and(|addresses| addresses != peer.scada_addresses) {
            let cause = format!("{} is already a protected site", quoted(name));
            let fix = "choose another name, or give it a new unit with `ssppctl site replace`";
            return Err(Problem::new(cause, fix).into());
        }
        // The run that was cut short may not have synced it.
        master.write_config(&master.text)?;
        if has_prepared_key {
            live::remove(&prepared)?;
        }
        return finish(master, &peer, folder, Vec::new());
    }

    let old = &master.config.settings;
    let clear = master.find_clear_drop(name);
    let scada_addresses = choose_addresses(old, given.clone(), clear.map(|(_, drop)| drop))?;
    let site = Site { name: name.clone(), scada_addresses, mode: Mode::Protected };
    let key_path = master.text.folder().join(unit::key_path_in_master(name));
    let prepared = Prepared::path(&key_path);
    let waiting = Prepared::read(&prepared)?;
    let taken = || old.peers.iter().map(|peer| peer.address).chain([old.session.address]);
    let is_taken =
        |it| taken().flat_map(|at| standby::addresses_of(old, at.get())).any(|at| at == it);
    let address = match waiting.as_ref().and_then(|it| it.address) {
        Some(address) if is_taken(address) => {
            let cause = format!("the prepared unit has address {address}, which is now taken");
            let fix = format!("delete {}, and prepare the unit again", prepared.display());
            return Err(Problem::new(cause, fix).into());
        }
        Some(address) => address,
        None => {
            let mut sides = standby::addresses_of(old, site.free_unit_address(protocol, is_taken)?);
            sides.nth(old.is_standby().into()).ok_or("the site has no address towards a standby")?
        }
    };
    let (mut text, mut document, mut notes) =
        (master.text.clone(), master.text.document()?, Vec::new());
    if let Some(signed) = broadcast::outgrown(old, old.peers.len() + 1) {
        broadcast::setting(signed.broadcast).apply(&mut document);
        notes.push(broadcast::NOW_SIGNED.into());
    }
    match clear {
        Some((at, _)) => edit::protect(&mut document, at, &site.peer_settings(address))?,
        None => edit::add(&mut document, "peer", site.peer_settings(address))?,
    }
    notes.extend(clear.map(|_| "The drop is now polled only through its unit.".into()));
    text.update(&document)?;
    let settings = text.parse()?.settings;
    let peer = settings.peers.iter().find(|peer| peer.address.get() == address);
    let peer = peer.ok_or("the new site is missing from the edited config")?;
    if let Some(other) = master.users_of(&key_path).first() {
        let cause = format!("{} holds the key of {}", key_path.display(), peer_label(other));
        return Err(Problem::new(cause, "choose another name").into());
    }

    check_lasting(&key_path)?;
    if !prepare {
        check_lasting(&master.text.path)?;
    }

    // Never the key at the site's own path, which may be a revoked unit's.
    let key = match waiting {
        Some(waiting) => waiting.key,
        None if folder.is_some() => unit::new_key()?,
        None => {
            let cause = "no unit has been prepared under that name";
            return Err(Problem::new(cause, "give --out DIR, to make its folder").into());
        }
    };
    if let Some(folder) = &folder {
        folder.stage(&text, peer, &key)?;
    }
    let key_path = master.lock_key(if *prepare { &prepared } else { &key_path })?;
    let key_text = if *prepare { Prepared::render(&key, address) } else { key_file::render(&key) };
    master.write_key(&key_path, &key_text)?;
    if let Some(folder) = folder.as_ref().filter(|_| *prepare) {
        folder.finish()?;
        let flag = given.map(|it| format!(" --scada-addresses {}", shell_word(&it.to_string())));
        let last = [
            "The line has not changed. When the unit is in place, run here:".into(),
            format!("  ssppctl site add {}{}", shell_word(name), flag.unwrap_or_default()),
        ];
        let lines = folder.install_steps(&master).into_iter().chain(last).collect();
        return master.back_up(lines);
    }
    master.write_config(&text)?;
    live::remove(&prepared)?;
    finish(master, peer, folder, notes)
}

fn choose_addresses(
    settings: &Settings,
    given: Option<AddressSet>,
    clear: Option<&ClearDrop>,
) -> Result<AddressSet, Problem> {
    let own = clear.map(|drop| drop.scada_addresses.clone()).unwrap_or_default();
    let addresses = given.unwrap_or(own.clone());
    let each = |set: &AddressSet| set.ranges().to_vec().into_iter().flatten();
    let problem = if addresses.is_empty() {
        Problem::new(
            "no clear drop has that name, so the site's addresses are not known",
            "give them like --scada-addresses \"5, 10-12\"",
        )
    } else if let Some(address) = each(&own).find(|&address| !addresses.contains(address)) {
        Problem::new(
            format!("the clear drop also has SCADA address {address}"),
            "leave out --scada-addresses, or include all of the drop's",
        )
    } else if let Some((address, peer)) =
        settings.peers.iter().find_map(|p| Some((shared(&p.scada_addresses, &addresses)?, p)))
    {
        let cause = format!("SCADA address {address} belongs to {}", peer_label(peer));
        Problem::new(cause, "give each address to one site")
    } else if let Some(address) = each(&addresses)
        .find(|&address| settings.clear_addresses.contains(address) && !own.contains(address))
    {
        Problem::new(
            format!("SCADA address {address} belongs to a clear drop"),
            "to convert that drop, give the name that its [[clear]] section has",
        )
    } else {
        return Ok(addresses);
    };
    Err(problem)
}

fn shared(one: &AddressSet, other: &AddressSet) -> Option<u16> {
    let mut pairs = one.ranges().iter().flat_map(|a| other.ranges().iter().map(move |b| (a, b)));
    pairs.find_map(|(a, b)| Some(*a.start().max(b.start())).filter(|at| at <= a.end().min(b.end())))
}

fn finish(master: Master, peer: &Peer, folder: Option<Folder>, notes: Vec<String>) -> Outcome {
    let Peer { address, scada_addresses, .. } = peer;
    let mut lines = vec![format!(
        "Added {} as unit {address}, with SCADA addresses {scada_addresses}.",
        peer_label(peer)
    )];
    if Revoked::all_in(&master.text).iter().any(|note| note.address == address.get()) {
        let note = "A revoked unit had the same unit address. Take that unit off the line, or \
                    both will answer.";
        lines.push(note.into());
    }
    lines.extend(notes);
    if let Some(folder) = folder {
        folder.finish()?;
        lines.extend(folder.install_steps(&master));
    }
    master.apply(
        Some(peer.address),
        lines,
        &format!("the unit of {} cannot be reached", peer_label(peer)),
    )
}
