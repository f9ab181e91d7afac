//! What a reload has changed, in words.

use std::collections::BTreeMap;

use sspp::Address;

use crate::config::Config;
use crate::control::status::site_name;
use crate::engine::Settings;
use crate::keys::KeyChange;

pub(super) const NO_CHANGE: &str = "nothing has changed";
const MAX_NAMES: usize = 8;

fn list(what: &str, names: &[String]) -> Option<String> {
    let more = names.len().saturating_sub(MAX_NAMES);
    let more = if more > 0 { format!(" and {more} more") } else { String::new() };
    let shown = names.get(..MAX_NAMES).unwrap_or(names).join(", ");
    (!names.is_empty()).then(|| format!("{what} {shown}{more}"))
}

/// `keys` are in the order of the new settings' peers.
pub(super) fn describe(was: &Config, config: &Config, keys: &[(Address, KeyChange)]) -> String {
    let (old, new) = (&was.settings, &config.settings);
    let mut before: BTreeMap<_, _> = old.peers.iter().map(|peer| (peer.address, peer)).collect();
    let [mut added, mut rekeyed, mut next, mut edited, mut keyless] = Default::default();
    for (peer, (_, change)) in new.peers.iter().zip(keys) {
        let names: &mut Vec<_> = match (before.remove(&peer.address), change) {
            _ if config.unusable_keys.contains_key(&peer.address) => &mut keyless,
            (None, _) => &mut added,
            (_, KeyChange::All(_)) => &mut rekeyed,
            (_, KeyChange::Next(..)) => &mut next,
            (Some(was), _) if was != peer => &mut edited,
            _ => continue,
        };
        names.push(site_name(peer, new));
    }
    let removed: Vec<_> = before.values().map(|peer| site_name(peer, old)).collect();
    let limits = |s: &Settings| {
        let modbus = (s.hold_off, s.master_timeout);
        (s.session.session_lifetime, s.session.max_delay, modbus, s.max_quiet, s.max_key_age)
    };
    let clear_drops = |config: &Config| {
        let drops = config.clear_drops.iter().cloned();
        Vec::from_iter(drops.map(|drop| (drop.site, drop.scada_addresses)))
    };
    let parts = [
        list("added", &added),
        list("removed", &removed),
        list("no usable key for", &keyless),
        list("a new key for", &rekeyed),
        list("a change of next key for", &next),
        list("a new name or addresses for", &edited),
        (clear_drops(was) != clear_drops(config)).then(|| "a change of clear drops".into()),
        (old.broadcast != new.broadcast).then(|| format!("{} broadcasts", new.broadcast.name())),
        (old.redundancy != new.redundancy).then(|| "a change of redundancy".into()),
        (old.allows_remote_changes != new.allows_remote_changes)
            .then(|| "a change of remote_changes".into()),
        (was.backup != config.backup).then(|| "new backup settings".into()),
        (limits(old) != limits(new)).then(|| "new time limits".into()),
    ];
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    if parts.is_empty() { NO_CHANGE.into() } else { parts.join("; ") }
}
