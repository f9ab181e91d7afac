//! The config of a line's other master unit.

use std::error::Error;
use std::path::Path;

use sspp::Address;
use sspp_appliance::config::Problem;
use sspp_appliance::engine::{Peer, Redundancy, Settings};
use sspp_appliance::standby::{Ends, other_address};
use toml_edit::{DocumentMut, Table, Value};

use super::edit::{self, Setting};
use super::text::ConfigText;
use super::{KEY_FILE_NAME, key_path_in_master};
use crate::sites;
use crate::wording::peer_label;

pub const FOLDER: &str = "standby";

pub fn setting(role: Redundancy) -> Setting {
    Setting::new("redundancy", role.name())
}

/// Those that a unit with this address takes up: on a line with a standby, one on each side.
pub fn addresses_of(settings: &Settings, address: u16) -> impl Iterator<Item = u16> + use<> {
    let other = settings.redundancy.and(Address::new(address));
    let other = other.and_then(|it| other_address(it, settings.protocol));
    [address].into_iter().chain(other.map(Address::get))
}

/// The addresses by which the other master unit and this site know each other.
pub fn other_ends(settings: &Settings, peer: &Peer) -> Result<Ends, Problem> {
    let ends = Ends { master: settings.session.address, site: peer.address };
    ends.other(settings.protocol).ok_or_else(|| {
        let cause = format!("{} has no address towards a second master unit", peer_label(peer));
        Problem::new(cause, "give its unit another address")
    })
}

/// The same line from the other side. A config with no `redundancy` is taken to be the primary's.
pub fn other_config(master: &ConfigText, path: &Path) -> Result<ConfigText, Box<dyn Error>> {
    let (settings, mut document) = (master.parse()?.settings, master.document()?);
    let role = if settings.is_standby() { Redundancy::Primary } else { Redundancy::Standby };
    setting(role).apply(&mut document);
    // Its backups must not take the place of this unit's.
    document.remove("backup");
    let key_file = |peer: &Peer| match settings.is_multi_drop_master() {
        true => key_path_in_master(
            &sites::name::parse(&peer_label(peer)).unwrap_or(peer.address.to_string()),
        ),
        false => KEY_FILE_NAME.into(),
    };
    for (at, peer) in settings.peers.iter().enumerate() {
        let section = Table::from_iter([("key_file", key_file(peer))]);
        edit::amend(&mut document, "peer", at, &section)?;
    }
    readdress(&mut document, &settings, &settings.peers)?;
    let text = ConfigText::new(path, &document);
    text.parse()?;
    Ok(text)
}

/// Gives a config whose sites are `peers` the addresses that go with those of `master`.
pub fn readdress(
    document: &mut DocumentMut,
    master: &Settings,
    peers: &[Peer],
) -> Result<(), Problem> {
    for (at, peer) in peers.iter().enumerate() {
        let is_it = |it: &&Peer| it.scada_addresses == peer.scada_addresses;
        let Some(known) = master.peers.iter().find(is_it) else { continue };
        let Ends { master, site } = other_ends(master, known)?;
        Setting::new("address", i64::from(master.get())).apply(document);
        let section = Table::from_iter([("address", Value::from(i64::from(site.get())))]);
        edit::amend(document, "peer", at, &section)?;
    }
    Ok(())
}
