//! `ssppctl site`: changes to one site of a master unit, which leave the others as they are.

mod add;
mod folder;
pub mod master;
mod replace;
mod revoke;

use crate::wording::Outcome;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Protect a new site or a clear drop, and make its unit's folder
    Add(add::Arguments),
    /// Make a folder with a new key, for a unit that replaces a site's old one
    Replace(replace::Arguments),
    /// Remove a site and its key. Frames for its SCADA addresses are then dropped
    Revoke(revoke::Arguments),
}

pub fn run(command: &Command) -> Outcome {
    match command {
        Command::Add(arguments) => add::run(arguments),
        Command::Replace(arguments) => replace::run(arguments),
        Command::Revoke(arguments) => revoke::run(arguments),
    }
}
