//! The master unit's config of a new line.

use std::collections::BTreeSet;
use std::error::Error;
use std::time::Duration;

use sspp_appliance::config::{
    Origin, Problem, check_broadcast, shortest_safe_broadcast, signed_broadcast_time,
};
use sspp_appliance::engine::{Redundancy, Role, Topology};

use super::plan::{Arguments, Plan};
use crate::sites::{self, Mode};
use crate::unit::edit::{self, Setting};
use crate::unit::text::ConfigText;
use crate::unit::{self, MASTER_ADDRESS, standby, template};

/// `ssppd` reads up to 1 MiB. The rest is left for edits on the unit.
const MAX_CONFIG_BYTES: usize = sspp_appliance::config::text::MAX_FILE_BYTES as usize - 4096;
const DELAY_STEP_MS: u64 = 100;

pub fn plan(arguments: &Arguments) -> Result<Plan, Box<dyn Error>> {
    let Arguments { site_list, link, broadcast, .. } = arguments;
    let (_, mut settings) = link.new_master(&arguments.master_config())?;
    let sites = sites::read(site_list, settings.protocol)?;
    let count = sites.iter().filter(|site| site.mode == Mode::Protected).count();
    settings.topology = if count < sites.len() { Topology::Mixed } else { Topology::MultiDrop };
    settings.broadcast = broadcast.unwrap_or(shortest_safe_broadcast(&settings, count));
    let (mut given, mut notes) = (link.defaults()?, Vec::new());
    given.push(Setting::new("ciphertext.topology", settings.topology.name()));
    given.push(unit::broadcast::setting(settings.broadcast));
    given.extend(link.given());
    // Raise the limit now: raising it as the line grows would take a visit to every unit.
    let needed = signed_broadcast_time(&settings);
    if broadcast.is_none() && link.max_delay_ms.is_none() && needed > settings.session.max_delay {
        let ms = (needed.as_millis() as u64 + 1).next_multiple_of(DELAY_STEP_MS);
        settings.session.max_delay = Duration::from_millis(ms);
        given.push(Setting::new("session.max_delay_ms", ms as i64));
        notes.push(format!(
            "A broadcast takes a long time on this line, so max_delay_ms is {ms}. The units \
             accept any frame that is up to that late."
        ));
    }
    check_broadcast(&settings, count)?;

    let mut document = template::config(Role::Master, MASTER_ADDRESS, true, &given);
    settings.redundancy = link.standby.then_some(Redundancy::Primary);
    settings.redundancy.into_iter().for_each(|role| standby::setting(role).apply(&mut document));
    let mut taken = BTreeSet::new();
    for site in &sites {
        let address = site.free_unit_address(settings.protocol, |it| taken.contains(&it))?;
        taken.extend(standby::addresses_of(&settings, address));
        match site.mode {
            Mode::Protected => edit::add(&mut document, "peer", site.peer_settings(address))?,
            Mode::Clear => edit::add(&mut document, "clear", site.clear_settings())?,
        }
    }
    let master = ConfigText::new(&arguments.master_config(), &document);
    if master.saved.len() > MAX_CONFIG_BYTES {
        let problem = Problem::new(
            "the master unit's config would not fit its limit of 1 MiB",
            "shorten the names, or write the addresses as ranges",
        );
        return Err(Origin::file(site_list).error(problem).into());
    }
    let standby = link.standby.then(|| standby::other_config(&master, &arguments.standby_config()));
    Ok(Plan {
        master,
        standby: standby.transpose()?,
        sites,
        given,
        added: Default::default(),
        notes,
    })
}
