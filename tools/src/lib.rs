//! The inside of `ssppctl`. It is not an interface for other programs.

#![doc(hidden)]

mod check;
mod decode;
mod files;
mod line_flags;
mod link;
mod pair;
mod ports;
mod provision;
mod sites;
mod survey;
mod unit;
mod unit_config;

use std::error::Error;
use std::io::Write;
use std::process::ExitCode;

use clap::Parser;

/// Keys and checks SSPP appliances.
#[derive(Parser)]
#[command(name = "ssppctl", version)]
pub enum Command {
    /// Make the configs and a new key for both units of a point-to-point link
    Pair(pair::Arguments),
    /// Make the configs and keys for every unit of a multi-drop line, from a list of its sites
    Provision(provision::Arguments),
    /// Check a config, its key file and its ports, without opening the ports
    Check(check::Arguments),
    /// List this machine's serial ports, with their stable names
    Ports(ports::Arguments),
    /// Listen to an unprotected line, and write its site list and a scenario for the rig
    Survey(survey::Arguments),
    /// List the messages in a capture of a line, decrypted where the keys allow
    Decode(decode::Arguments),
}

/// A command's report, for standard output.
type Outcome = Result<String, Box<dyn Error>>;

pub fn run() -> ExitCode {
    // The work is done even if nobody reads of it.
    let print = |report: String| drop(writeln!(std::io::stdout(), "{report}"));
    let outcome = match Command::parse() {
        Command::Pair(arguments) => pair::run(&arguments).map(print),
        Command::Provision(arguments) => provision::run(&arguments).map(print),
        Command::Check(arguments) => check::run(&arguments).map(print),
        Command::Ports(arguments) => ports::run(&arguments).map(print),
        Command::Survey(arguments) => survey::run(&arguments).map(print),
        Command::Decode(arguments) => decode::run(&arguments),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            if let Some(bad_command_line) = error.downcast_ref::<clap::Error>() {
                bad_command_line.exit();
            }
            eprintln!("ssppctl: {error}");
            ExitCode::FAILURE
        }
    }
}
