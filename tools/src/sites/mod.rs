//! The site list of a multi-drop line. `docs/configuration.md` gives its format.

mod addresses;
pub mod name;
mod table;

use std::collections::HashMap;
use std::path::Path;

use sspp_appliance::config::{
    MAX_SITES, Origin, Problem, SetupError, check_topology, quoted, value,
};
use sspp_appliance::engine::Topology;
use sspp_appliance::scada::{AddressMap, AddressSet, ProtocolId};
use toml_edit::{Table, Value};

use crate::unit::key_path_in_master;
use table::{Row, row_origin};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Protected,
    Clear,
}

pub struct Site {
    /// Safe as the name of a folder, and on one line.
    pub name: String,
    pub scada_addresses: AddressSet,
    pub mode: Mode,
}

impl Site {
    /// It depends on no other row, so editing the list renumbers no other site. The two highest
    /// link addresses of IEC 101 have none of their own, and get the last.
    pub fn unit_address(&self, protocol: ProtocolId) -> u16 {
        let all = &protocol.properties().unit_addresses;
        self.lowest_address().saturating_add(*all.start()).min(*all.end())
    }

    fn lowest_address(&self) -> u16 {
        self.scada_addresses.ranges().first().map_or(0, |range| *range.start())
    }

    /// The usual one, unless that is taken: then the highest, which a later site is least likely
    /// to need.
    pub fn free_unit_address(
        &self,
        protocol: ProtocolId,
        is_taken: impl Fn(u16) -> bool,
    ) -> Result<u16, Problem> {
        let all = protocol.properties().unit_addresses.clone();
        let mut choices = [self.unit_address(protocol)].into_iter().chain(all.rev());
        choices
            .find(|&address| !is_taken(address))
            .ok_or_else(|| Problem::new("no unit address is free", "revoke a site first"))
    }

    /// Its `[[clear]]` section.
    pub fn clear_settings(&self) -> Table {
        Table::from_iter([
            ("site", self.name.clone()),
            ("scada_addresses", self.scada_addresses.to_string()),
        ])
    }

    /// Its `[[peer]]` section.
    pub fn peer_settings(&self, unit_address: u16) -> Table {
        Table::from_iter([
            ("site", Value::from(&self.name)),
            ("address", i64::from(unit_address).into()),
            ("scada_addresses", self.scada_addresses.to_string().into()),
            ("key_file", key_path_in_master(&self.name).into()),
        ])
    }
}

/// The sites in order of address, so that the order of the rows makes no difference.
pub fn read(path: &Path, protocol: ProtocolId) -> Result<Vec<Site>, SetupError> {
    check_topology(protocol, Topology::MultiDrop).map_err(|it| Origin::file(path).error(it))?;
    let rows = table::read(path, MAX_SITES)?;
    let (mut rows_by_name, mut owners) = (HashMap::new(), AddressMap::default());
    let mut sites = Vec::new();
    for row in &rows {
        let refuse = |problem| row_origin(path, row.number).error(problem);
        let site = site(row, protocol).map_err(refuse)?;
        if let Some(other) = rows_by_name.insert(site.name.to_lowercase(), row.number) {
            return Err(refuse(Problem::new(
                format!("the name {} is also in row {other}", quoted(&site.name)),
                "give each site one row, and a name that differs by more than letter case",
            )));
        }
        owners.claim(&site.scada_addresses, row).map_err(|(address, other)| {
            let Row { number, site: name, .. } = other;
            let cause = format!("address {address} is also in row {number}, {}", quoted(name));
            refuse(Problem::new(cause, "give each address to one site"))
        })?;
        sites.push(site);
    }
    let warning = |row: &Row| {
        let spill = row.spill.as_ref().map(|number| {
            Problem::new(
                format!("{number} is in the column after the addresses, and is not taken as one"),
                "if it is one, put double quotes around the list",
            )
        });
        addresses::day_number(&row.scada_addresses).or(spill)
    };
    if let Some((row, warning)) = rows.iter().find_map(|row| Some((row, warning(row)?))) {
        eprintln!("warning: {}", row_origin(path, row.number).error(warning));
    }
    sites.sort_by_key(Site::lowest_address);
    Ok(sites)
}

fn site(row: &Row, protocol: ProtocolId) -> Result<Site, Problem> {
    let name = name::parse(&row.site)?;
    let (mode, parse): (_, fn(&str, ProtocolId) -> _) = match row.mode.to_lowercase().as_str() {
        "" | "protected" => (Mode::Protected, value::scada_addresses),
        "clear" => {
            check_topology(protocol, Topology::Mixed)?;
            (Mode::Clear, value::clear_addresses)
        }
        _ => {
            return Err(Problem::new(
                format!("{} is not a mode", quoted(&row.mode)),
                "use protected or clear, and put double quotes around a list of addresses",
            ));
        }
    };
    let scada_addresses = parse(addresses::as_typed(&row.scada_addresses, protocol)?, protocol)?;
    Ok(Site { name, scada_addresses, mode })
}
