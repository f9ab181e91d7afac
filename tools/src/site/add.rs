//! `ssppctl site add`.

use std::error::Error;
use std::path::PathBuf;

use sspp_appliance::config::{Problem, key_file, quoted, value};
use sspp_appliance::engine::{Peer, Settings};
use sspp_appliance::scada::AddressSet;
use sspp_appliance::scada::modbus::MODBUS_UNIT_BASE;

use super::field_config;
use super::folder::Folder;
use super::master::Master;
use super::sections::{self, ClearDrop};
use crate::Outcome;
use crate::sites::{self, Mode, Site};
use crate::unit::revoked::Revoked;
use crate::unit::wording::{self, peer_label};
use crate::unit::{self, MASTER_ADDRESS};
use crate::unit_config::UnitConfig;

#[derive(clap::Args)]
pub struct Arguments {
    /// The site's name. That of a clear drop converts it
    #[arg(value_name = "SITE", value_parser = sites::name::parse)]
    site: String,
    /// Its devices' addresses, like "5, 10-12" [default: those of the clear drop]
    #[arg(long, value_name = "LIST")]
    scada_addresses: Option<String>,
    /// Where to make the new unit's folder
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    unit: UnitConfig,
}

pub fn run(Arguments { site: name, scada_addresses, out, unit }: &Arguments) -> Outcome {
    let mut master = Master::open(unit)?;
    if !unit::has_sites(&master.config.settings) {
        let fix = "make a multi-drop line with `ssppctl provision`";
        return Err(Problem::new("a point-to-point link has only one site", fix).into());
    }
    let folder = Folder::claim(out)?;
    let protocol = master.config.settings.protocol;
    let given = scada_addresses.as_deref().map(|text| value::scada_addresses(text, protocol));
    let given = given.transpose()?;
    if let Some(at) = master.find(name)? {
        let peer = &master.peers()[at];
        let is_same_run = folder.is_unfinished_with(&master.config.keys[at].path)
            && given.is_none_or(|addresses| addresses == peer.scada_addresses);
        if !is_same_run {
            let cause = format!("{} is already a protected site", quoted(name));
            let fix = "choose another name, or give it a new unit with `ssppctl site replace`";
            return Err(Problem::new(cause, fix).into());
        }
        // The run that was cut short may not have synced it.
        master.write_config(&master.text)?;
        folder.finish()?;
        return Ok(report(&master, peer, &folder, false));
    }

    let clear = sections::find_clear_drop(&master.text, name, protocol)?;
    let scada_addresses = choose_addresses(&master.config.settings, given, clear.as_ref())?;
    let site = Site { name: name.clone(), scada_addresses, mode: Mode::Protected };
    let address = free_unit_address(&master.config.settings, &site)?;
    let mut text = master.text.clone();
    let settings = site.peer_settings(address);
    match &clear {
        Some(drop) => sections::protect(&mut text, drop.at, &settings)?,
        None => sections::add_peer(&mut text, &settings)?,
    }
    let peers = text.parse()?.settings.peers;
    let peer = peers.iter().find(|peer| peer.address.get() == address).ok_or("the site is lost")?;
    let key_path = text.folder().join(unit::key_path_in_master(name));
    if let Some(other) = master.users_of(&key_path).first() {
        let cause = format!("{} holds the key of {}", key_path.display(), peer_label(other));
        return Err(Problem::new(cause, "choose another name").into());
    }

    // Always new: a file that is there may be a revoked unit's.
    let key = unit::new_secret()?;
    folder.stage(&field_config::for_peer(&master, peer)?, &key)?;
    let key_path = master.lock_key(&key_path)?;
    master.write_key(&key_path, &key_file::render(&key))?;
    master.write_config(&text)?;
    folder.finish()?;
    Ok(report(&master, peer, &folder, clear.is_some()))
}

fn choose_addresses(
    settings: &Settings,
    given: Option<AddressSet>,
    clear: Option<&ClearDrop>,
) -> Result<AddressSet, Box<dyn Error>> {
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
    Err(problem.into())
}

fn shared(one: &AddressSet, other: &AddressSet) -> Option<u16> {
    let mut pairs = one.ranges().iter().flat_map(|a| other.ranges().iter().map(move |b| (a, b)));
    pairs.find_map(|(a, b)| Some(*a.start().max(b.start())).filter(|at| at <= a.end().min(b.end())))
}

/// The one that `provision` would give, unless the config has been numbered by hand.
fn free_unit_address(settings: &Settings, site: &Site) -> Result<u16, Problem> {
    let all = match settings.protocol.is_modbus() {
        true => MODBUS_UNIT_BASE..=MODBUS_UNIT_BASE + u16::from(u8::MAX),
        false => MASTER_ADDRESS + 1..=u16::MAX - 1,
    };
    let taken = || settings.peers.iter().map(|peer| peer.address).chain([settings.session.address]);
    // From the top, where it is least likely to be a later site's.
    let mut choices = [site.unit_address(settings.protocol)].into_iter().chain(all.rev());
    choices
        .find(|&address| taken().all(|other| other.get() != address))
        .ok_or_else(|| Problem::new("no unit address is free", "revoke a site first"))
}

fn report(master: &Master, peer: &Peer, folder: &Folder, was_clear: bool) -> String {
    let Peer { address, scada_addresses, .. } = peer;
    let mut lines = vec![format!(
        "Added {} as unit {address}, with SCADA addresses {scada_addresses}.",
        peer_label(peer)
    )];
    if Revoked::all_in(&master.text).iter().any(|note| note.address == address.get()) {
        let note = "A revoked unit had that address. Its key is void, but take it off the line, \
                    or both will answer.";
        lines.push(note.into());
    }
    lines.extend(folder.install_steps(master));
    if was_clear {
        let note = "After the next reload or restart, the drop is polled only through its unit.";
        lines.push(note.into());
    }
    lines.extend(master.reload_steps("When the unit is in place"));
    wording::report(lines)
}
