//! The line that a revoked site leaves in its master unit's config.
//!
//! It is a comment, so that it goes wherever the file goes. `install` knows by it that a copy is
//! older than the revocation.

use sspp_appliance::config::text::plain_toml;
use sspp_appliance::config::value;
use sspp_appliance::engine::Peer;
use sspp_appliance::scada::{AddressSet, ProtocolId};
use toml_edit::{DocumentMut, Item, Value};

use super::text::ConfigText;

const NAME: &str = "revoked";

#[derive(Clone, PartialEq, Eq)]
pub struct Revoked {
    pub site: Option<String>,
    pub address: u16,
    pub scada_addresses: AddressSet,
}

impl Revoked {
    pub fn of(Peer { address, site, scada_addresses, .. }: &Peer) -> Self {
        Self {
            site: site.clone(),
            address: address.get(),
            scada_addresses: scada_addresses.clone(),
        }
    }

    pub fn all_in(text: &ConfigText) -> Vec<Self> {
        plain_toml(&text.saved).lines().filter_map(Self::parse).collect()
    }

    /// A site that was revoked, added and revoked again counts twice.
    pub fn only_in(text: &ConfigText, other: &ConfigText) -> Vec<Self> {
        let mut notes = Self::all_in(text);
        for known in Self::all_in(other) {
            if let Some(at) = notes.iter().position(|note| *note == known) {
                notes.remove(at);
            }
        }
        notes
    }

    fn parse(line: &str) -> Option<Self> {
        let line = line.trim_start().strip_prefix('#')?.trim_start();
        let table: DocumentMut = line.starts_with(NAME).then(|| line.parse().ok())??;
        let note = table.get(NAME)?;
        // DNP3's addresses include all of Modbus's.
        let addresses = |text| value::scada_addresses(text, ProtocolId::Dnp3).ok();
        Some(Self {
            site: note.get("site").and_then(Item::as_str).map(Into::into),
            address: note.get("address")?.as_integer()?.try_into().ok()?,
            scada_addresses: note.get("scada_addresses")?.as_str().and_then(addresses)?,
        })
    }

    pub fn comment(&self) -> String {
        let Self { site, address, scada_addresses } = self;
        let site = site.as_deref().map(|name| format!("site = {}, ", Value::from(name)));
        let site = site.unwrap_or_default();
        format!(
            "# {NAME} = {{ {site}address = {address}, scada_addresses = \"{scada_addresses}\" }}"
        )
    }

    /// Where `provision` or `site add` put its key.
    pub fn usual_key_path(&self) -> Option<String> {
        self.site.as_deref().filter(|name| !name.contains('/')).map(super::key_path_in_master)
    }

    pub fn is_about(&self, peer: &Peer) -> bool {
        self.address == peer.address.get() || (self.site.is_some() && self.site == peer.site)
    }
}
