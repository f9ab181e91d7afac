//! The master unit's config of a new line.

use std::error::Error;
use std::time::Duration;

use sspp_appliance::config::{
    Origin, Problem, check_broadcast, shortest_safe_broadcast, signed_broadcast_time,
};
use sspp_appliance::engine::{Role, Topology};
use sspp_appliance::scada::Protocol;

use super::{Arguments, Plan};
use crate::sites::{self, Mode, Site};
use crate::unit::template::LinkText;
use crate::unit::text::{ConfigText, Setting};
use crate::unit::{MASTER_ADDRESS, Unit};

/// `ssppd` reads up to 1 MiB. The rest is left for edits on the unit.
const MAX_CONFIG_BYTES: usize = sspp_appliance::config::MAX_FILE_BYTES as usize - 4096;
const DELAY_STEP_MS: u64 = 100;

pub fn plan(arguments: &Arguments) -> Result<Plan, Box<dyn Error>> {
    let Arguments { site_list, link, broadcast, .. } = arguments;
    let mut settings = link.check()?;
    let sites = sites::read(site_list, settings.protocol)?;
    let count = sites.iter().filter(|site| site.mode == Mode::Protected).count();
    settings.topology = if count < sites.len() { Topology::Mixed } else { Topology::MultiDrop };
    settings.broadcast = broadcast.unwrap_or(shortest_safe_broadcast(&settings, count));
    let (mut given, mut notes) = (link.given(settings.session.suite)?, Vec::new());
    // Every unit has the limit, so to raise it only as the line grows would take a visit to each.
    let needed = signed_broadcast_time(&settings);
    if broadcast.is_none() && link.max_delay_ms.is_none() && needed > settings.session.max_delay {
        let ms = (needed.as_millis() as u64 + 1).next_multiple_of(DELAY_STEP_MS);
        settings.session.max_delay = Duration::from_millis(ms);
        given.extend(Setting::number("session", "max_delay_ms", Some(ms)));
        notes.push(format!(
            "So slow a line needs longer for a broadcast, so max_delay_ms is {ms}: a frame may be \
             that late."
        ));
    }
    check_broadcast(&settings, count)?;

    let sections = Vec::from_iter(sites.iter().map(|site| section(site, settings.protocol)));
    let text = LinkText::new(&settings, given.clone()).config(&Unit {
        role: Role::Master,
        address: MASTER_ADDRESS,
        topology: settings.topology,
        broadcast: Some(settings.broadcast),
        peers: sections.join("\n"),
    });
    if text.len() > MAX_CONFIG_BYTES {
        let problem = Problem::new(
            "the master unit's config would not fit its limit of 1 MiB",
            "shorten the names, or write the addresses as ranges",
        );
        return Err(Origin::file(site_list).error(problem).into());
    }
    let master = ConfigText::new(&arguments.master_config(), text);
    Ok(Plan { master, sites, given, added: Default::default(), notes })
}

fn section(site: &Site, protocol: Protocol) -> String {
    match site.mode {
        Mode::Clear => format!("[[clear]]\n{}", site.clear_settings()),
        Mode::Protected => format!("[[peer]]\n{}", site.peer_settings(site.unit_address(protocol))),
    }
}
