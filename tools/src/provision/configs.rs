//! The config of each unit on a multi-drop line.

use sspp_appliance::config::Problem;
use sspp_appliance::engine::{Broadcast, Role, Topology};
use sspp_appliance::scada::Protocol;

use crate::link::Link;
use crate::sites::{Mode, Site};
use crate::unit::{MASTER_ADDRESS, Unit, only_peer, template};

/// `ssppd` reads up to 1 MiB. The rest is left for edits on the unit.
const MAX_CONFIG_BYTES: usize = sspp_appliance::config::MAX_FILE_BYTES as usize - 4096;

pub struct Line<'a> {
    link: &'a Link,
    sites: &'a [Site],
    topology: Topology,
    broadcast: Broadcast,
}

impl<'a> Line<'a> {
    pub fn new(link: &'a Link, sites: &'a [Site], broadcast: Broadcast) -> Self {
        let is_mixed = sites.iter().any(|site| site.mode == Mode::Clear);
        let topology = if is_mixed { Topology::Mixed } else { Topology::MultiDrop };
        Self { link, sites, topology, broadcast }
    }

    pub fn master_config(&self) -> Result<String, Problem> {
        let sections: Vec<_> =
            self.sites.iter().map(|site| master_section(site, self.link.protocol)).collect();
        let config = self.config(Role::Master, MASTER_ADDRESS, sections.join("\n"));
        if config.len() > MAX_CONFIG_BYTES {
            return Err(Problem::new(
                "the master unit's config would not fit its limit of 1 MiB",
                "shorten the names, or write the addresses as ranges",
            ));
        }
        Ok(config)
    }

    pub fn field_config(&self, site: &Site) -> String {
        let comment = template::master_comment(&site.name, &site.scada_addresses);
        self.config(
            Role::Field,
            site.unit_address(self.link.protocol),
            only_peer(&comment, MASTER_ADDRESS),
        )
    }

    fn config(&self, role: Role, address: u16, peers: String) -> String {
        let (topology, broadcast) = (self.topology, Some(self.broadcast));
        self.link.config(&Unit { role, address, topology, broadcast, peers })
    }
}

fn master_section(site: &Site, protocol: Protocol) -> String {
    match site.mode {
        Mode::Clear => format!("[[clear]]\n{}", site.clear_settings()),
        Mode::Protected => format!("[[peer]]\n{}", site.peer_settings(site.unit_address(protocol))),
    }
}
