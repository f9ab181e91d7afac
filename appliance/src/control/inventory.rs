//! A site's inventory, in words.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::engine::{FarInventory, Values};

/// A setting whose value at a site is not the one that its master unit has on record.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Difference {
    pub setting: String,
    pub site: String,
    pub master: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Inventory {
    pub version: String,
    pub build: String,
    pub key_fingerprint: String,
    pub settings: BTreeMap<String, String>,
    pub differences: Vec<Difference>,
}

impl Inventory {
    pub fn new(far: FarInventory, record: Values) -> Self {
        let [major, minor, patch] = far.version;
        let differences = far.settings.without(record).iter().filter_map(|(it, value)| {
            let (site, master) = (it.show(value), it.show(record.get(it)?));
            Some(Difference { setting: it.name().into(), site, master })
        });
        Self {
            version: format!("{major}.{minor}.{patch}"),
            build: far.build.to_string(),
            key_fingerprint: far.fingerprint.to_string(),
            settings: far.settings.by_name(),
            differences: differences.collect(),
        }
    }
}
