//! `ssppctl standby`: a second master unit for a running line.
//!
//! The new unit makes a key pair. The running one takes its public key to each site over the line, and
//! brings the site's own back. So each new key is known only to its site and to the new unit.

mod answer;
mod enrol;
mod keys;

use std::error::Error;

use crate::wording::print;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Step 1, on the new master unit: make its key pair
    Prepare(keys::Prepare),
    /// Step 2, on the running master unit: give the sites the new unit's public key, over the line
    Add(enrol::Add),
    /// Step 3, on the new master unit: make its config and keys from the sites' answers
    Finish(keys::Finish),
    /// Make the sites forget their other master unit. Run it on the one that stays
    Revoke(enrol::Revoke),
}

pub fn run(command: &Command) -> Result<(), Box<dyn Error>> {
    match command {
        Command::Prepare(arguments) => keys::prepare(arguments).map(print),
        Command::Add(arguments) => enrol::add(arguments),
        Command::Finish(arguments) => keys::finish(arguments).map(print),
        Command::Revoke(arguments) => enrol::revoke(arguments),
    }
}
