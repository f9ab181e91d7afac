//! A field unit's config, made from its master unit's.

use std::error::Error;
use std::path::Path;

use sspp_appliance::engine::{Peer, Role};
use toml_edit::{DocumentMut, Item};

use super::master::Master;
use crate::unit::template::{self, LinkText};
use crate::unit::{
    self, CIPHERTEXT_PLACEHOLDER, CONFIG_FILE_NAME, PLAINTEXT_PLACEHOLDER, Unit, setting,
};

/// The template has a place of its own for each.
const PLACED_LINE_SETTINGS: [&str; 5] = ["port", "baud", "framing", "delivery", "topology"];

pub fn for_peer(master: &Master, peer: &Peer) -> Result<String, Box<dyn Error>> {
    let settings = &master.config.settings;
    let document: DocumentMut = master.text.as_read().parse()?;
    let copy = |section, is_wanted: &dyn Fn(&str) -> bool| -> String {
        let table = document.get(section).and_then(Item::as_table_like);
        let wanted = table.into_iter().flat_map(|t| t.iter()).filter(|(name, _)| is_wanted(name));
        let values = wanted.filter_map(|(name, item)| Some((name, item.as_value()?.clone())));
        values.map(|(name, value)| format!("{name} = {}\n", value.decorated("", ""))).collect()
    };
    // The rest of [plaintext] is about the cable to the SCADA master.
    let port = |section, path| {
        setting("port", path)
            + copy(section, &|name| ["baud", "framing"].contains(&name)).trim_end()
    };
    let whole = |section| match copy(section, &|_| true) {
        lines if lines.is_empty() => lines,
        lines => format!("\n[{section}]\n{lines}"),
    };
    let link = LinkText {
        protocol: settings.protocol,
        suite: settings.session.suite,
        delivery: settings.delivery,
        plaintext: port("plaintext", PLAINTEXT_PLACEHOLDER),
        ciphertext: port("ciphertext", CIPHERTEXT_PLACEHOLDER),
        line_settings: copy("ciphertext", &|name| !PLACED_LINE_SETTINGS.contains(&name)),
        sections: whole("session") + &whole("modbus"),
    };
    let has_sites = unit::has_sites(settings);
    let comment = match has_sites {
        true => template::master_comment(&unit::wording::peer_label(peer), &peer.scada_addresses),
        false => template::FAR_END_COMMENT.into(),
    };
    let config = link.config(&Unit {
        role: Role::Field,
        address: peer.address.get(),
        topology: settings.topology,
        broadcast: has_sites.then_some(settings.broadcast),
        peers: unit::only_peer(&comment, settings.session.address.get()),
    });
    unit::parse_without_keys(Path::new(CONFIG_FILE_NAME), &config)?;
    Ok(config)
}
