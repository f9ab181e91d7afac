//! `ssppctl check`.

use std::path::PathBuf;

use sspp::Suite;
use sspp_appliance::config::{Config, printable};
use sspp_appliance::port::{check_ports, unavailable_ports, unstable_names};

use crate::Outcome;

#[derive(clap::Args)]
pub struct Arguments {
    /// The unit's config
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
}

pub fn run(arguments: &Arguments) -> Outcome {
    let config = Config::load(&arguments.config)?;
    check_ports(&config)?;
    // A config is often checked away from its unit, or while its daemon runs.
    for warning in unavailable_ports(&config).into_iter().chain(unstable_names(&config)) {
        eprintln!("warning: {warning}");
    }
    if config.settings.session.suite == Suite::DangerUnkeyed {
        eprintln!("warning: suite 3-unkeyed stops no attacker");
    }
    Ok(format!("{}: ok: {}", printable(&arguments.config.to_string_lossy()), config.settings))
}
