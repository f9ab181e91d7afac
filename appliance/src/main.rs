//! The `ssppd` command.

use std::process::ExitCode;

use clap::Parser;
use sspp_appliance::arguments::Arguments;
use sspp_appliance::daemon;

fn main() -> ExitCode {
    let outcome = daemon::run(Arguments::parse());
    log::logger().flush();
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("ssppd: {error}");
            ExitCode::FAILURE
        }
    }
}
