//! What has changed in a unit's settings, sites and keys, for the journal. A key appears only as
//! its fingerprint.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};
use sspp::Address;
use toml::{Table, Value};

use crate::config::text::plain_toml;
use crate::config::{Config, printable, without_keys};
use crate::control::status::site_name;
use crate::keys::{Fingerprint, Fingerprints};

/// By name. One that is not set is left out.
pub type Fields = BTreeMap<String, String>;

/// A user's text, fit for a log.
pub fn loggable(text: &str) -> String {
    printable(&without_keys(text))
}

/// What has changed at one site, or else for the whole unit.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    pub site: Option<String>,
    pub old: Fields,
    pub new: Fields,
}

impl Change {
    /// From the old and new values, each with its name.
    pub fn new<Name: ToString, Text: ToString>(
        site: Option<&str>,
        old: impl IntoIterator<Item = (Name, Text)>,
        new: impl IntoIterator<Item = (Name, Text)>,
    ) -> Self {
        let field = |(name, text): (Name, Text)| (name.to_string(), loggable(&text.to_string()));
        let (old, new) = (old.into_iter().map(field), new.into_iter().map(field));
        Self { site: site.map(loggable), old: old.collect(), new: new.collect() }
    }

    pub fn journal_fields(&self) -> Vec<(&'static str, String)> {
        let json = |fields| serde_json::to_string(fields).unwrap_or_default();
        let site = self.site.clone().map(|site| ("SSPP_SITE", site));
        let values = [("SSPP_OLD", json(&self.old)), ("SSPP_NEW", json(&self.new))];
        [("SSPP_EVENT", "changed".into())].into_iter().chain(site).chain(values).collect()
    }
}

/// Values are quoted, so that none can pass for another part of the line.
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |value: Option<&String>| {
            value.map_or("none".into(), |it| serde_json::Value::from(it.as_str()).to_string())
        };
        let names = BTreeSet::from_iter(self.old.keys().chain(self.new.keys()));
        let parts = names.into_iter().map(|name| {
            format!("{name} {} -> {}", show(self.old.get(name)), show(self.new.get(name)))
        });
        if self.site.is_some() {
            write!(f, "site {}: ", show(self.site.as_ref()))?;
        }
        f.write_str(&Vec::from_iter(parts).join(", "))
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Unit,
    Peer(Address),
    ClearDrop(String),
    /// A site whose key waits for its unit.
    Prepared(String),
}

/// A unit at one moment. The default is no unit at all.
#[derive(Clone, Default)]
pub struct State(BTreeMap<Subject, Fields>);

const SITE: &str = "site";

fn flatten(prefix: &str, table: &Table, fields: &mut Fields) {
    for (name, value) in table {
        let name = format!("{prefix}{name}");
        match value {
            Value::Table(section) => flatten(&format!("{name}."), section, fields),
            Value::String(text) => drop(fields.insert(name, text.clone())),
            other => drop(fields.insert(name, other.to_string())),
        }
    }
}

impl State {
    /// The settings as they are written in `text`, which `config` was parsed from. It has no keys.
    pub fn new(config: &Config, text: &str) -> Self {
        let (mut state, mut top) =
            (Self::default(), plain_toml(text).parse::<Table>().unwrap_or_default());
        let [peers, _] = ["peer", "clear"].map(|name| top.remove(name));
        flatten("", &top, state.0.entry(Subject::Unit).or_default());
        let sections = peers.iter().flat_map(Value::as_array).flatten().flat_map(Value::as_table);
        for (peer, section) in config.settings.peers.iter().zip(sections) {
            let fields = state.0.entry(Subject::Peer(peer.address)).or_default();
            flatten("", section, fields);
            fields.insert(SITE.into(), site_name(peer, &config.settings));
        }
        for drop in &config.clear_drops {
            let addresses = drop.scada_addresses.to_string();
            let site = drop.site.clone().unwrap_or_else(|| format!("clear {addresses}"));
            let fields = state.0.entry(Subject::ClearDrop(site.clone())).or_default();
            fields.extend([(SITE.into(), site), ("clear_addresses".into(), addresses)]);
        }
        state
    }

    /// `site` is for one that the config does not have.
    pub fn set_keys(&mut self, subject: Subject, site: &str, keys: Fingerprints) {
        let prefix = if matches!(subject, Subject::Prepared(_)) { "prepared_" } else { "" };
        let fields = self.0.entry(subject).or_default();
        fields.entry(SITE.into()).or_insert_with(|| site.into());
        let mut set = |prefix, fingerprint: Option<Fingerprint>| {
            let name = format!("{prefix}key_fingerprint");
            fields.remove(&name);
            fields.extend(fingerprint.map(|it| (name, it.to_string())));
        };
        set(prefix, keys.key);
        set("next_", keys.next);
    }

    pub fn with_keys_of(mut self, other: &Self) -> Self {
        for (subject, fields) in &other.0 {
            let is_key = |name: &str| name.ends_with("key_fingerprint");
            let is_in_config = self.0.contains_key(subject);
            let kept = fields.clone().into_iter().filter(|(name, _)| is_key(name) || !is_in_config);
            self.0.entry(subject.clone()).or_default().extend(kept);
        }
        self
    }

    /// That part of it alone.
    pub fn only(&self, subject: &Subject) -> Self {
        Self(self.0.get(subject).map(|it| (subject.clone(), it.clone())).into_iter().collect())
    }

    pub fn remove(&mut self, subject: &Subject) {
        self.0.remove(subject);
    }

    pub fn changes_since(&self, earlier: &Self) -> Vec<Change> {
        let none = Fields::new();
        let subjects = BTreeSet::from_iter(earlier.0.keys().chain(self.0.keys()));
        let change = |subject| {
            let [old, new] = [earlier, self].map(|state| state.0.get(subject).unwrap_or(&none));
            let [gone, come] = [(old, new), (new, old)].map(|(one, other)| {
                one.iter().filter(move |&(name, value)| other.get(name) != Some(value))
            });
            let site = new.get(SITE).or(old.get(SITE)).map(String::as_str);
            (old != new).then(|| Change::new(site, gone, come))
        };
        subjects.into_iter().filter_map(change).collect()
    }
}
