//! `ssppctl reload`.

use crate::daemon_socket::DaemonSocket;
use crate::wording::Outcome;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    daemon: DaemonSocket,
}

pub fn run(arguments: &Arguments) -> Outcome {
    let (summary, changes) = arguments.daemon.reload_in_detail()?;
    arguments.daemon.record(changes);
    Ok(format!("reloaded: {summary}"))
}
