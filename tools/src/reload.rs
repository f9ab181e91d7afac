//! `ssppctl reload`.

use crate::daemon_socket::DaemonSocket;
use crate::wording::Outcome;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    daemon: DaemonSocket,
}

pub fn run(arguments: &Arguments) -> Outcome {
    Ok(format!("reloaded: {}", arguments.daemon.reload()?))
}
