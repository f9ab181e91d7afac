//! The `ssppd` command.

use std::process::ExitCode;

use clap::Parser;
use sspp_appliance::arguments::Arguments;
use sspp_appliance::config::{Config, Origin, PortPath};
use sspp_appliance::daemon::{self, DaemonError};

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
