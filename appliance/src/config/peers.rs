//! The `[[peer]]` and `[[clear]]` sections: who is on the line, and which addresses each has.

use std::collections::BTreeSet;

use sspp::{Address, Protection, Suite};

use super::document::Document;
use super::error::{Problem, SetupError};
use super::schema::{Addresses, File, TagBytes};
use super::value::{self, FromText};
use crate::engine::{Peer, Role, Settings, Topology};
use crate::scada::{AddressMap, AddressSet, ProtocolId};
use crate::standby::Ends;

pub const MAX_SITES: usize = 4096;
/// For one site. It is more than there are suites and tag lengths.
const MAX_SUITES: usize = 32;

/// A drop that has no unit.
#[derive(Debug, Clone)]
pub struct ClearDrop {
    pub site: Option<String>,
    pub scada_addresses: AddressSet,
}

type ParseAddresses = fn(&str, ProtocolId) -> Result<AddressSet, Problem>;

/// Fills in the settings' peers, and returns the clear drops.
pub(super) fn read(
    file: &File,
    document: &Document,
    settings: &mut Settings,
) -> Result<Vec<ClearDrop>, SetupError> {
    check_counts(file, settings).map_err(|(keys, problem)| document.origin(keys).error(problem))?;
    let (routes, protocol) = (settings.is_multi_drop_master(), settings.protocol);
    let (mut unit_addresses, mut owners) = (BTreeSet::new(), AddressMap::default());
    let mut claim = |section: (&'static str, usize), given: &Addresses, parse: ParseAddresses| {
        let origin = |(kind, at)| document.origin(&format!("{kind}.{at}.scada_addresses"));
        let addresses = parse(&given.text(), protocol).map_err(|it| origin(section).error(it))?;
        owners.claim(&addresses, section).map_err(|(address, other)| {
            let cause = format!("{address} is also at {}", origin(other));
            origin(section).error(Problem::new(cause, "give each address to one site"))
        })?;
        Ok(addresses)
    };
    settings.peers.clear();
    for (at, peer) in file.peer.iter().enumerate() {
        let address = peer.address.0;
        let clash = match address {
            _ if address == settings.session.address => Some("this is this unit's own address"),
            _ => (!unit_addresses.insert(address)).then_some("another [[peer]] has this address"),
        };
        if let Some(cause) = clash {
            let problem = Problem::new(cause, "give the far unit's address here");
            return Err(document.origin(&format!("peer.{at}.address")).error(problem));
        }
        let scada_addresses = match (&peer.scada_addresses, routes) {
            (Some(given), true) => claim(("peer", at), given, value::scada_addresses)?,
            (Some(given), false) => claim(("peer", at), given, refuse_addresses)?,
            (None, true) => return Err(document.missing(&format!("peer.{at}.scada_addresses"))),
            (None, false) => AddressSet::default(),
        };
        let protections = peer.suites.as_ref().map(|given| protections(&given.text(), file));
        let refuse = |problem| document.origin(&format!("peer.{at}.suites")).error(problem);
        let protections = protections.transpose().map_err(refuse)?.unwrap_or_default();
        let site = peer.site.0.clone();
        settings.peers.push(Peer { address, site, scada_addresses, protections });
    }
    if settings.redundancy.is_some() {
        check_other_addresses(settings).map_err(|it| document.origin("redundancy").error(it))?;
    }
    let mut drops = Vec::new();
    for (at, drop) in file.clear.iter().enumerate() {
        let scada_addresses = claim(("clear", at), &drop.scada_addresses, value::clear_addresses)?;
        drops.push(ClearDrop { site: drop.site.0.clone(), scada_addresses });
    }
    settings.clear_addresses =
        drops.iter().flat_map(|drop| drop.scada_addresses.ranges()).cloned().collect();
    Ok(drops)
}

/// Like `1, compact:10`.
fn protections(text: &str, file: &File) -> Result<Vec<Protection>, Problem> {
    if file.role.0 != Role::Master {
        return Err(Problem::new("this is only for a master unit", "leave it out"));
    }
    let parse = |word: &str| {
        let (suite, tag_len) = word.split_once(':').unwrap_or((word, "8"));
        let (suite, tag_len) = (value::suite(suite.trim())?, TagBytes::from_text(tag_len.trim())?);
        if suite == Suite::DangerUnkeyed && file.danger_allow_unkeyed.0 != Some(true) {
            let fix = "use suite 3, or add `danger_allow_unkeyed = true` at the top";
            return Err(Problem::new("3-unkeyed has no key", fix));
        }
        Ok(Protection::new(suite, tag_len as usize))
    };
    match text.split(',').count() {
        ..=MAX_SUITES => text.split(',').map(parse).collect(),
        _ => Err(Problem::new("too many suites", format!("give at most {MAX_SUITES}"))),
    }
}

/// No unit may have an address that another has on the other master unit's side.
fn check_other_addresses(settings: &Settings) -> Result<(), Problem> {
    let sites = BTreeSet::from_iter(settings.peers.iter().map(|peer| peer.address));
    let is_unfit = |&&site: &&Address| {
        let other = Ends { master: settings.session.address, site }.other(settings.protocol);
        other.is_none_or(|other| sites.contains(&other.site))
    };
    sites.iter().find(is_unfit).map_or(Ok(()), |site| {
        Err(Problem::new(
            format!("unit {site} would have no free address towards the other master unit"),
            "give that site's unit another address",
        ))
    })
}

fn check_counts(file: &File, settings: &Settings) -> Result<(), (&'static str, Problem)> {
    let (peers, clear, routes) =
        (file.peer.len(), file.clear.len(), settings.is_multi_drop_master());
    if clear > 0 && !(routes && settings.topology == Topology::Mixed) {
        return Err((
            "clear",
            Problem::new(
                "only the master unit of a mixed line has clear drops",
                "set `topology = \"mixed\"` under [ciphertext] in every unit, or remove [[clear]]",
            ),
        ));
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
    Err(("peer", problem))
}

fn refuse_addresses(_: &str, _: ProtocolId) -> Result<AddressSet, Problem> {
    Err(Problem::new(
        "only a multi-drop master unit chooses a peer by address",
        "remove it, or in a master unit set `topology = \"multi-drop\"` under [ciphertext]",
    ))
}
