//! The `ssppd` command.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use log::LevelFilter;
use sspp_appliance::config::{Config, Origin, PortPath};
use sspp_appliance::daemon::{self, DaemonError};

/// Protects one serial DNP3 or Modbus link with SSPP, between two ports.
#[derive(Parser)]
#[command(name = "ssppd", version)]
struct Arguments {
    /// The unit's config, as made by `ssppctl pair`
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// The port to the SCADA master or RTU, in place of the config's
    #[arg(long, value_name = "PATH")]
    plaintext_port: Option<PathBuf>,
    /// The port to the modem or line, in place of the config's
    #[arg(long, value_name = "PATH")]
    ciphertext_port: Option<PathBuf>,
    /// error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
}

fn run(arguments: Arguments) -> Result<(), DaemonError> {
    daemon::forbid_core_dumps()?;
    let mut config = Config::load(&arguments.config)?;
    for (port, path, flag) in [
        (&mut config.plaintext_port, arguments.plaintext_port, "--plaintext-port"),
        (&mut config.ciphertext_port, arguments.ciphertext_port, "--ciphertext-port"),
    ] {
        if let Some(path) = path {
            let origin = Origin::new(&arguments.config, None, Some(flag.to_owned()));
            *port = PortPath { path, origin };
        }
    }
    daemon::start_logging(arguments.log_level);
    daemon::run(config)
}

fn main() -> ExitCode {
    match run(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("ssppd: {error}");
            ExitCode::FAILURE
        }
    }
}
