//! Edits to the master unit's config of a line that exists.

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;

use sspp_appliance::config::{Config, Problem, quoted};
use sspp_appliance::engine::Topology;
use sspp_appliance::scada::{AddressSet, ProtocolId};
use toml_edit::{DocumentMut, Table};

use super::keys;
use super::plan::{Arguments, Plan};
use crate::sites::name::is_same_name;
use crate::sites::{self, Mode, Site};
use crate::unit::edit::{self, Setting};
use crate::unit::revoked::Revoked;
use crate::unit::text::ConfigText;
use crate::unit::{broadcast, standby};

pub fn plan(arguments: &Arguments) -> Result<Plan, Box<dyn Error>> {
    let master = ConfigText::read(&arguments.master_config())?;
    let old = master.parse()?.settings;
    if old.is_standby() {
        let problem = Problem::new("this is a standby's config", "put its folder in standby/");
        return Err(master.error(problem).into());
    }
    if arguments.link.standby && old.redundancy.is_none() {
        let fix = "add one over the line, with `ssppctl standby prepare`";
        return Err(Problem::new("this line was made without a standby", fix).into());
    }
    let mut plan = plan_for(master, arguments)?;
    if old.redundancy.is_some() && keys::is_missing(&arguments.standby_config()) {
        let note = "There is no standby/ here. Make the same change at the standby, and give it \
                    any new site with `ssppctl standby`.";
        plan.notes.push(note.into());
    } else if old.redundancy.is_some() {
        let mut text = plan_for(ConfigText::read(&arguments.standby_config())?, arguments)?.master;
        let (peers, mut document) = (text.parse()?.settings.peers, text.document()?);
        standby::readdress(&mut document, &plan.master.parse()?.settings, &peers)?;
        text.update(&document)?;
        plan.standby = Some(text);
    }
    Ok(plan)
}

fn plan_for(mut master: ConfigText, arguments: &Arguments) -> Result<Plan, Box<dyn Error>> {
    let Arguments { site_list, link, broadcast: mode, unset, force, .. } = arguments;
    let config = master.parse()?;
    let old = &config.settings;
    if !old.is_multi_drop_master() {
        let cause = "this is not the master unit of a multi-drop line";
        return Err(master.error(Problem::new(cause, "give another --out")).into());
    }
    let protocol = link.protocol_after(old.protocol);
    link.check_risks(protocol)?;
    let sites = sites::read(site_list, protocol)?;
    let mut given = unset.clone();
    if protocol.name() != old.protocol.name() {
        given.push(Setting::unset("iec101.link_address_bytes"));
    }
    given.extend(link.given());
    given.extend(mode.map(broadcast::setting));
    let count = sites.iter().filter(|site| site.mode == Mode::Protected).count();
    let has_clear = count < sites.len();
    if has_clear || !old.clear_addresses.is_empty() {
        let topology = if has_clear { Topology::Mixed } else { Topology::MultiDrop };
        given.push(Setting::new("ciphertext.topology", topology.name()));
    }

    let (mut document, revoked) = (master.document()?, Revoked::all_in(&master));
    let added = follow_list(&mut document, (&config, &revoked), &sites, protocol, *force)?;
    given.iter().for_each(|setting| setting.apply(&mut document));
    let mut notes = Vec::new();
    let has_grown = mode.is_none() && count > old.peers.len();
    if let Some(signed) = broadcast::outgrown(old, count).filter(|_| has_grown) {
        broadcast::setting(signed.broadcast).apply(&mut document);
        notes.push(broadcast::NOW_SIGNED.into());
    }
    master.update(&document)?;
    Ok(Plan { master, standby: None, sites, given, added, notes })
}

/// Gives the config the list's sites, and returns the unit addresses of those that are new to it.
fn follow_list(
    document: &mut DocumentMut,
    (Config { settings: old, clear_drops, .. }, revoked): (&Config, &[Revoked]),
    sites: &[Site],
    protocol: ProtocolId,
    force: bool,
) -> Result<BTreeSet<u16>, Problem> {
    let mut unseen = Unseen::new(sites);
    let addresses_of =
        |site: &Site| Table::from_iter([("scada_addresses", site.scada_addresses.to_string())]);
    // The list may only be out of date.
    let allow = |cause: String| match force {
        true => Ok(()),
        false => Err(Problem::new(
            cause,
            "correct the site list, or add --force if you mean this change",
        )),
    };
    let allow_removal = |name: &Option<String>, addresses: &AddressSet| {
        let label = name.as_deref().map_or(format!("the site at {addresses}"), quoted);
        allow(format!("the list lacks {label}, which is on the line"))
    };
    let were_protected = old.peers.iter().map(|peer| &peer.scada_addresses);
    let guarded = were_protected.chain(revoked.iter().map(|note| &note.scada_addresses));
    let guarded: AddressSet = guarded.flat_map(|set| set.ranges().iter().cloned()).collect();
    for site in sites.iter().filter(|site| site.mode == Mode::Clear) {
        let mut each = site.scada_addresses.ranges().iter().cloned().flatten();
        if let Some(at) = each.find(|&at| guarded.contains(at) && !old.clear_addresses.contains(at))
        {
            allow(format!(
                "the list would make SCADA address {at} a clear drop, with no protection"
            ))?;
        }
    }

    // A unit's address depends on the protocol's family.
    let renumbers =
        protocol.properties().unit_addresses != old.protocol.properties().unit_addresses;
    let mut taken = BTreeSet::from([old.session.address.get()]);
    // From the end, so that the earlier indexes stay valid.
    for (at, peer) in old.peers.iter().enumerate().rev() {
        match unseen.take(&peer.site, &peer.scada_addresses, Mode::Protected) {
            Some(site) => {
                let mut address = peer.address.get();
                if renumbers {
                    address = site.free_unit_address(protocol, |it| taken.contains(&it))?;
                    edit::amend(
                        document,
                        "peer",
                        at,
                        &Table::from_iter([("address", i64::from(address))]),
                    )?;
                }
                taken.extend(standby::addresses_of(old, address));
                if site.scada_addresses != peer.scada_addresses {
                    edit::amend(document, "peer", at, &addresses_of(site))?;
                }
            }
            None => {
                allow_removal(&peer.site, &peer.scada_addresses)?;
                let stays = unseen.find(&peer.site, &peer.scada_addresses, Mode::Clear).is_some();
                let note = if stays { String::new() } else { Revoked::of(peer).comment() };
                edit::remove(document, "peer", at, &note)?;
            }
        }
    }
    let mut added = BTreeSet::new();
    let mut new_peer = |site: &Site| -> Result<Table, Problem> {
        let address = site.free_unit_address(protocol, |it| taken.contains(&it))?;
        taken.extend(standby::addresses_of(old, address));
        added.insert(address);
        Ok(site.peer_settings(address))
    };
    for (at, drop) in clear_drops.iter().enumerate().rev() {
        let mut take = |mode| unseen.take(&drop.site, &drop.scada_addresses, mode);
        if let Some(site) = take(Mode::Protected) {
            edit::protect(document, at, &new_peer(site)?)?;
        } else if let Some(site) = take(Mode::Clear) {
            if site.scada_addresses != drop.scada_addresses {
                edit::amend(document, "clear", at, &addresses_of(site))?;
            }
        } else {
            allow_removal(&drop.site, &drop.scada_addresses)?;
            edit::remove(document, "clear", at, "")?;
        }
    }
    for site in sites.iter().filter(|site| unseen.0.contains_key(site.name.as_str())) {
        if revoked.iter().flat_map(|note| &note.site).any(|name| is_same_name(name, &site.name)) {
            allow(format!("the list has {}, which was revoked", quoted(&site.name)))?;
        }
        match site.mode {
            Mode::Protected => edit::add(document, "peer", new_peer(site)?)?,
            Mode::Clear => edit::add(document, "clear", site.clear_settings())?,
        }
    }
    Ok(added)
}

/// The list's sites that have no section yet, by name.
struct Unseen<'a>(BTreeMap<&'a str, &'a Site>);

impl<'a> Unseen<'a> {
    fn new(sites: &'a [Site]) -> Self {
        Self(sites.iter().map(|site| (site.name.as_str(), site)).collect())
    }

    fn take(
        &mut self,
        name: &Option<String>,
        addresses: &AddressSet,
        mode: Mode,
    ) -> Option<&'a Site> {
        let site = self.find(name, addresses, mode)?;
        self.0.remove(site.name.as_str())
    }

    /// A section with no name goes by its addresses.
    fn find(&self, name: &Option<String>, addresses: &AddressSet, mode: Mode) -> Option<&'a Site> {
        let is_it = |site: &&&Site| match name {
            Some(name) => is_same_name(name, &site.name),
            None => site.scada_addresses == *addresses,
        };
        let exact = name.as_deref().and_then(|name| self.0.get(name));
        exact.or_else(|| self.0.values().find(is_it)).filter(|it| it.mode == mode).copied()
    }
}
