//! A field unit's config, made from its master unit's.

use std::error::Error;
use std::path::Path;

use sspp_appliance::config::SetupError;
use sspp_appliance::engine::{Peer, Role, Settings};
use toml_edit::{DocumentMut, Item};

use super::template::{self, LinkText};
use super::text::{ConfigText, Setting};
use super::{CONFIG_FILE_NAME, Unit, wording};

pub struct FieldConfigs<'a> {
    master: &'a Settings,
    link: LinkText,
}

impl<'a> FieldConfigs<'a> {
    /// The master unit's ports are its own, so they are placeholders unless `given` has them.
    pub fn new(
        text: &ConfigText,
        master: &'a Settings,
        given: &[Setting],
    ) -> Result<Self, Box<dyn Error>> {
        let document: DocumentMut = text.as_read().parse()?;
        let mut written = Vec::from_iter(given.iter().filter(|it| it.name == "port").cloned());
        for section in ["plaintext", "ciphertext", "session", "modbus"] {
            let table = document.get(section).and_then(Item::as_table_like);
            let shared =
                table.into_iter().flat_map(|t| t.iter()).filter(|(name, _)| *name != "port");
            written.extend(shared.map(|(name, it)| Setting::new(section, name, it.as_value())));
        }
        Ok(Self { master, link: LinkText::new(master, written) })
    }

    pub fn for_peer(&self, peer: &Peer) -> Result<String, SetupError> {
        let has_sites = super::has_sites(self.master);
        let comment = match has_sites {
            true => template::master_comment(&wording::peer_label(peer), &peer.scada_addresses),
            false => template::FAR_END_COMMENT.into(),
        };
        let config = self.link.config(&Unit {
            role: Role::Field,
            address: peer.address.get(),
            topology: self.master.topology,
            broadcast: has_sites.then_some(self.master.broadcast),
            peers: super::only_peer(&comment, self.master.session.address.get()),
        });
        super::parse_without_keys(Path::new(CONFIG_FILE_NAME), &config)?;
        Ok(config)
    }
}
