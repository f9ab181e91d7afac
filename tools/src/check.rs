//! `ssppctl check`.

use std::collections::BTreeMap;

use sspp::Suite;
use sspp_appliance::config::storage::check_lasting;
use sspp_appliance::config::{Config, Problem, printable};
use sspp_appliance::control::is_running;
use sspp_appliance::control::status::site_name;
use sspp_appliance::engine::Settings;
use sspp_appliance::port::{check_ports, port_warnings};

use crate::unit_config::UnitConfig;
use crate::wording::Outcome;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    unit: UnitConfig,
}

fn shared_key(config: &Config) -> Option<Problem> {
    let mut holders = BTreeMap::new();
    let keys = config.settings.peers.iter().zip(&config.keys);
    let mut usable = keys.filter(|(peer, _)| !config.unusable_keys.contains_key(&peer.address));
    usable.find_map(|(peer, file)| {
        let earlier = holders.insert(&file.record.key[..], peer)?;
        let [one, other] = [earlier, peer].map(|peer| site_name(peer, &config.settings));
        let cause = format!("{one} and {other} have the same key, so each can pose as the other");
        Some(Problem::new(cause, "give one a new key with `ssppctl site replace`"))
    })
}

pub fn run(arguments: &Arguments) -> Outcome {
    let path = arguments.unit.path()?;
    let (config, _) = Config::load_despite_keys(&path)?;
    check_ports(&config)?;
    // A config is often checked away from its unit, or while its daemon runs.
    for warning in port_warnings(&config) {
        eprintln!("warning: {warning}");
    }
    if is_running(&path) {
        eprintln!(
            "note: ssppd is running with this config, so ignore a warning that its ports are busy"
        );
    }
    if let Some(problem) = shared_key(&config) {
        eprintln!("warning: {problem}");
    }
    if let Some(problem) = config.keys.iter().find_map(|file| check_lasting(&file.path).err()) {
        eprintln!("warning: a key will not be rotated: {problem}");
    }
    if config.settings.session.suite == Suite::DangerUnkeyed {
        eprintln!("warning: suite 3-unkeyed stops no attacker");
    }
    if config.plaintext_port.tcp.is_some() && !config.plaintext_port.must_be_loopback {
        eprintln!("warning: whoever can reach the plaintext port's network can send commands");
    }
    let Settings { session, plaintext, ciphertext, .. } = &config.settings;
    if session.suite.has_differences() && plaintext.baud <= ciphertext.baud {
        eprintln!(
            "warning: compact-delta polls no faster than compact unless the plaintext port is \
             faster than the line"
        );
    }
    if !config.unusable_keys.is_empty() {
        return Err(Vec::from_iter(config.unusable_keys.into_values()).join("\n").into());
    }
    Ok(format!("{}: ok: {}", printable(&path.to_string_lossy()), config.settings))
}
