//! `ssppctl check`.

use std::path::PathBuf;

use sspp::Suite;
use sspp_appliance::config::{Config, printable};
use sspp_appliance::port::{check_available, check_paths};

use crate::Outcome;

#[derive(clap::Args)]
pub struct Arguments {
    /// The unit's config
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
}

pub fn run(arguments: &Arguments) -> Outcome {
    let config = Config::load(&arguments.config)?;
    check_paths(&config.plaintext_port, &config.ciphertext_port)?;
    // A config is often checked away from its unit, or while its daemon runs.
    for port in [&config.plaintext_port, &config.ciphertext_port] {
        if let Err(problem) = check_available(&port.path) {
            eprintln!("warning: {}", port.origin.error(problem));
        }
    }
    if config.settings.session.suite == Suite::DangerUnkeyed {
        eprintln!("warning: suite 3-unkeyed stops no attacker");
    }
    Ok(format!("{}: ok: {}", printable(&arguments.config.to_string_lossy()), config.settings))
}
