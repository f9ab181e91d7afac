//! New configs.

use std::error::Error;
use std::path::Path;

use sspp_appliance::engine::{Peer, Role, Settings};
use toml_edit::{DocumentMut, Item, Table, value};

use super::edit::{self, Setting};
use super::text::ConfigText;
use super::{CIPHERTEXT_PLACEHOLDER, DANGER_ALLOW_REMOTE, KEY_FILE_NAME, PLAINTEXT_PLACEHOLDER};
use crate::wording::peer_label;

pub const FAR_END_COMMENT: &str = "The unit at the far end.";
/// What a field unit takes from its master unit's config: settings, and whole sections.
const SHARED: [&str; 13] = [
    "protocol",
    "suite",
    "danger_allow_unkeyed",
    "broadcast",
    "plaintext.baud",
    "plaintext.framing",
    "plaintext.frame_pause_ms",
    "plaintext.flow_control",
    "ciphertext",
    "session",
    "modbus",
    "iec101",
    "transparent",
];

/// It has no peers yet.
pub fn config(role: Role, address: u16, is_multi_drop: bool, settings: &[Setting]) -> DocumentMut {
    let text = format!(
        include_str!("../ssppd.toml.template"),
        role = role.name(),
        line = if is_multi_drop { "a multi-drop line" } else { "a point-to-point link" },
        device = if role == Role::Master { "SCADA master" } else { "RTU" },
        address = address,
        plaintext_port = PLAINTEXT_PLACEHOLDER,
        ciphertext_port = CIPHERTEXT_PLACEHOLDER,
    );
    let mut document = text.parse().expect("the template is TOML");
    settings.iter().for_each(|setting| setting.apply(&mut document));
    document
}

/// The section of a unit that has one peer.
pub fn only_peer(comment: &str, address: u16) -> Table {
    let mut section = Table::new();
    section["address"] = value(i64::from(address));
    section["key_file"] = value(KEY_FILE_NAME);
    section.decor_mut().set_prefix(format!("# {comment}\n"));
    section
}

/// Makes field units' configs from their master unit's.
pub struct FieldConfigs<'a> {
    master: &'a Settings,
    shared: Vec<Setting>,
}

impl<'a> FieldConfigs<'a> {
    /// The master unit's ports are its own, so they are placeholders unless `given` has them.
    pub fn new(
        text: &ConfigText,
        master: &'a Settings,
        given: &[Setting],
    ) -> Result<Self, Box<dyn Error>> {
        let (document, mut shared) = (text.document()?, Vec::new());
        for name in SHARED {
            let Some(item) = edit::get(&document, name) else { continue };
            let copy = |name: &str, item: &Item| Some(Setting::new(name, item.as_value()?));
            match item.as_table_like() {
                Some(all) => shared
                    .extend(all.iter().flat_map(|(key, it)| copy(&format!("{name}.{key}"), it))),
                None => shared.extend(copy(name, item)),
            }
        }
        let is_port = |setting: &Setting| {
            setting.name.ends_with(".port") || setting.name == DANGER_ALLOW_REMOTE
        };
        shared.retain(|setting| !is_port(setting));
        shared.extend(given.iter().filter(|setting| is_port(setting)).cloned());
        Ok(Self { master, shared })
    }

    pub fn for_peer(&self, peer: &Peer, path: &Path) -> Result<ConfigText, Box<dyn Error>> {
        let is_multi_drop = self.master.is_multi_drop_master();
        let (name, addresses) = (peer_label(peer), &peer.scada_addresses);
        let comment = match is_multi_drop {
            true => format!("The master unit, which knows this site as {name}: {addresses}."),
            false => FAR_END_COMMENT.into(),
        };
        let mut document = config(Role::Field, peer.address.get(), is_multi_drop, &self.shared);
        if let Some(own) = peer.protections.last() {
            Setting::new("suite", own.suite().name()).apply(&mut document);
            let value = own.suite().is_compact().then(|| (own.tag_len() as i64).into());
            Setting { name: "session.tag_bytes".into(), value }.apply(&mut document);
        }
        edit::add(&mut document, "peer", only_peer(&comment, self.master.session.address.get()))?;
        let text = ConfigText::new(path, &document);
        text.parse()?;
        Ok(text)
    }
}
