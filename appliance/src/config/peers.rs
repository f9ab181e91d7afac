//! The `[[peer]]` and `[[clear]]` sections: who is on the line, and which addresses each has.

use std::collections::BTreeSet;

use super::document::Section;
use super::error::{Problem, SetupError};
use super::{site_name, value};
use crate::engine::{Peer, Settings, Topology};
use crate::scada::{AddressMap, AddressSet};

pub const MAX_SITES: usize = 4096;
const ADDRESSES_EXAMPLE: &str = "scada_addresses = \"10, 20-25\"";

/// A drop that has no unit.
#[derive(Debug, Clone)]
pub struct ClearDrop {
    pub site: Option<String>,
    pub scada_addresses: AddressSet,
}

/// Fills in the settings' peers. Returns their sections in the same order, and the clear drops.
pub(super) fn read<'a>(
    top: &Section<'a>,
    settings: &mut Settings,
) -> Result<(Vec<Section<'a>>, Vec<ClearDrop>), SetupError> {
    let routes = settings.is_multi_drop_master();
    let sections = top.sections("peer")?.into_iter();
    let sections =
        sections.map(|s| s.allow_only(&["address", "key_file", "site", "scada_addresses"]));
    let sections = sections.collect::<Result<Vec<_>, _>>()?;
    let clear = top.sections("clear")?.into_iter();
    let clear = clear.map(|section| section.allow_only(&["site", "scada_addresses"]));
    let clear = clear.collect::<Result<Vec<_>, _>>()?;
    check_counts(top, settings, routes, (sections.len(), clear.len()))?;

    let (mut unit_addresses, mut owners) = (BTreeSet::new(), AddressMap::default());
    settings.peers.clear();
    for section in &sections {
        let address = section.require("address", "address = 2", value::address)?;
        let clash = match address {
            _ if address == settings.session.address => Some("this is our own address"),
            _ => (!unit_addresses.insert(address)).then_some("another [[peer]] has this address"),
        };
        if let Some(cause) = clash {
            let fix = "give the far unit's address here";
            return Err(section.origin("address").error(Problem::new(cause, fix)));
        }
        let scada_addresses = if routes {
            let parse = |text: &str| value::scada_addresses(text, settings.protocol);
            claim(section, parse, &mut owners)?
        } else {
            section.get("scada_addresses", refuse_addresses)?.unwrap_or_default()
        };
        let site = section.get("site", site_name::parse)?;
        settings.peers.push(Peer { address, site, scada_addresses });
    }
    let mut drops = Vec::new();
    for section in &clear {
        let site = section.get("site", site_name::parse)?;
        let parse = |text: &str| value::clear_addresses(text, settings.protocol);
        drops.push(ClearDrop { site, scada_addresses: claim(section, parse, &mut owners)? });
    }
    settings.clear_addresses =
        drops.iter().flat_map(|drop| drop.scada_addresses.ranges()).cloned().collect();
    Ok((sections, drops))
}

fn check_counts(
    top: &Section,
    settings: &Settings,
    routes: bool,
    (peers, clear): (usize, usize),
) -> Result<(), SetupError> {
    if clear > 0 && !(routes && settings.topology == Topology::Mixed) {
        return Err(top.origin("clear").error(Problem::new(
            "only the master unit of a mixed line has clear drops",
            "set `topology = \"mixed\"` under [ciphertext] in every unit, or remove [[clear]]",
        )));
    }
    let problem = match routes {
        true if (1..=MAX_SITES).contains(&(peers + clear)) => return Ok(()),
        true => Problem::new(
            format!("a line has 1 to {MAX_SITES} sites, and the file has {}", peers + clear),
            "make the config with `ssppctl provision`",
        ),
        false if peers == 1 => return Ok(()),
        false => Problem::new(
            format!("this unit needs exactly one [[peer]], and the file has {peers}"),
            "give one [[peer]] section, with the far unit's address and a key_file; only a master \
             unit with `topology = \"multi-drop\"` has more",
        ),
    };
    Err(top.origin("peer").error(problem))
}

fn claim<'s, 'a>(
    section: &'s Section<'a>,
    parse: impl Fn(&str) -> Result<AddressSet, Problem>,
    owners: &mut AddressMap<&'s Section<'a>>,
) -> Result<AddressSet, SetupError> {
    section.require_list("scada_addresses", ADDRESSES_EXAMPLE, |text| {
        let addresses = parse(text)?;
        owners.claim(&addresses, section).map_err(|(address, other)| {
            let cause = format!("{address} is also at {}", other.origin("scada_addresses"));
            Problem::new(cause, "give each address to one site")
        })?;
        Ok(addresses)
    })
}

fn refuse_addresses(_: &str) -> Result<AddressSet, Problem> {
    Err(Problem::new(
        "only a multi-drop master unit chooses a peer by address",
        "remove it, or in a master unit set `topology = \"multi-drop\"` under [ciphertext]",
    ))
}
