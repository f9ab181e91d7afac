//! `ssppctl check`.

use sspp::Suite;
use sspp_appliance::config::{Config, printable};
use sspp_appliance::keys::store::check_lasting;
use sspp_appliance::port::{check_ports, port_warnings};

use crate::Outcome;
use crate::unit_config::UnitConfig;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    unit: UnitConfig,
}

pub fn run(arguments: &Arguments) -> Outcome {
    let path = arguments.unit.path()?;
    let config = Config::load(&path)?;
    check_ports(&config)?;
    // A config is often checked away from its unit, or while its daemon runs.
    for warning in port_warnings(&config) {
        eprintln!("warning: {warning}");
    }
    if let Some(problem) = config.keys.iter().find_map(|file| check_lasting(&file.path).err()) {
        eprintln!("warning: {problem}");
    }
    if config.settings.session.suite == Suite::DangerUnkeyed {
        eprintln!("warning: suite 3-unkeyed stops no attacker");
    }
    Ok(format!("{}: ok: {}", printable(&path.to_string_lossy()), config.settings))
}
