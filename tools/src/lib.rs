//! The inside of `ssppctl`. It is not an interface for other programs.

#![doc(hidden)]

mod audit;
mod backup;
mod check;
mod daemon_socket;
pub mod decode;
mod files;
mod install;
mod inventory;
mod link;
mod monitor;
mod pair;
mod ping;
mod ports;
mod provision;
mod reload;
mod rotate;
mod set;
mod site;
pub mod sites;
mod standby;
mod status;
mod survey;
mod tune;
mod unit;
mod unit_config;
mod wording;

use std::process::ExitCode;

use clap::Parser;

use wording::print;

/// Sets up, checks and manages the units that protect a serial SCADA line.
#[derive(Parser)]
#[command(name = "ssppctl", version)]
pub enum Command {
    /// Make the configs and a new key for both units of a point-to-point link
    Pair(pair::Arguments),
    /// Make the configs and keys for every unit of a multi-drop line, from a list of its sites
    Provision(provision::Arguments),
    /// Install a unit's config and keys on this board, for the ssppd@ service
    Install(install::Arguments),
    /// Add, replace or revoke one site at a master unit
    #[command(subcommand)]
    Site(site::Command),
    /// Add a standby master unit to a running line, or revoke one
    #[command(subcommand)]
    Standby(standby::Command),
    /// Check a config, its key file and its ports, without opening the ports
    Check(check::Arguments),
    /// Show a running unit's sites and counters, and the first thing that is wrong
    Status(status::Arguments),
    /// Ask every site for its software, settings and key fingerprint
    Inventory(inventory::Arguments),
    /// Check over the line that a site's unit answers. Nothing is sent to its RTU
    Ping(ping::Arguments),
    /// Give the sites new keys over the line, while polling goes on
    Rotate(rotate::Arguments),
    /// Change the settings of one site, or of the whole line, while polling goes on
    Set(set::Arguments),
    /// Write a unit's config and keys to one encrypted file
    Backup(backup::make::Arguments),
    /// Make a unit's folder from a backup
    Restore(backup::restore::Arguments),
    /// Make a running unit read its config and keys again, keeping its sessions
    Reload(reload::Arguments),
    /// Show frames and events as they pass
    Monitor(monitor::Arguments),
    /// List this machine's serial ports, with their stable names
    Ports(ports::Arguments),
    /// Make a unit's built-in UARTs hand over each byte as it comes. The service does this itself
    Tune(tune::Arguments),
    /// Listen to an unprotected line, and write its site list and a scenario for the rig
    Survey(survey::Arguments),
    /// List the messages in a capture of a line, decrypted where the keys allow
    Decode(decode::Arguments),
}

pub fn run(command: Command) -> ExitCode {
    let outcome = match command {
        Command::Pair(arguments) => pair::run(&arguments).map(print),
        Command::Provision(arguments) => provision::run(&arguments).map(print),
        Command::Install(arguments) => install::run(&arguments).map(print),
        Command::Site(command) => site::run(&command).map(print),
        Command::Standby(command) => standby::run(&command),
        Command::Check(arguments) => check::run(&arguments).map(print),
        Command::Status(arguments) => match status::run(&arguments) {
            Ok(exit_status) => return exit_status,
            Err(error) => Err(error),
        },
        Command::Inventory(arguments) => inventory::run(&arguments),
        Command::Backup(arguments) => backup::make::run(&arguments).map(print),
        Command::Restore(arguments) => backup::restore::run(&arguments).map(print),
        Command::Ping(arguments) => ping::run(&arguments),
        Command::Rotate(arguments) => rotate::run(&arguments),
        Command::Set(arguments) => set::run(&arguments),
        Command::Reload(arguments) => reload::run(&arguments).map(print),
        Command::Monitor(arguments) => monitor::run(&arguments),
        Command::Ports(arguments) => ports::run(&arguments).map(print),
        Command::Tune(arguments) => tune::run(&arguments),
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
