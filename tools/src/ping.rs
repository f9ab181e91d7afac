//! `ssppctl ping`.

use std::error::Error;

use sspp_appliance::config::printable;
use sspp_appliance::control::{Reply, Request};

use crate::daemon_socket::{DaemonSocket, failure, find_site};

#[derive(clap::Args)]
pub struct Arguments {
    /// The site's name, or its unit's address. A line with one site needs neither
    site: Option<String>,
    /// Ask every site. At a standby master unit, this proves that it could take over
    #[arg(long, conflicts_with = "site")]
    all: bool,
    /// How many times to ask
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=1000))]
    count: u16,
    #[command(flatten)]
    daemon: DaemonSocket,
}

pub fn run(arguments: &Arguments) -> Result<(), Box<dyn Error>> {
    let status = arguments.daemon.master_status()?;
    let sites = match arguments.all {
        true => &status.sites,
        false => std::slice::from_ref(find_site(&status, arguments.site.as_deref())?),
    };
    let (count, mut lost) = (sites.len() * usize::from(arguments.count), 0);
    for site in sites.iter().cycle().take(count) {
        let name = printable(&site.site);
        match arguments.daemon.ask(Request::Ping { unit: site.unit })? {
            Reply::Pong { round_trip_ms } => {
                crate::wording::print(format!("{name}: answered in {round_trip_ms} ms"))
            }
            other => {
                crate::wording::print(format!("{name}: {}", failure(other)));
                lost += 1;
            }
        }
    }
    if lost > 0 {
        return Err(format!("{lost} of {count} pings failed").into());
    }
    Ok(())
}
