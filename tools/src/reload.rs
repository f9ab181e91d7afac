//! `ssppctl reload`.

use sspp_appliance::config::printable;
use sspp_appliance::control::{Reply, Request};

use crate::Outcome;
use crate::daemon_socket::{DaemonSocket, failure};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    daemon: DaemonSocket,
}

pub fn run(arguments: &Arguments) -> Outcome {
    match arguments.daemon.ask(Request::Reload)? {
        Reply::Reloaded(changes) => Ok(format!("reloaded: {}", printable(&changes))),
        other => Err(failure(other)),
    }
}
