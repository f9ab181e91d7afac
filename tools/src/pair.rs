//! `ssppctl pair`.

use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use sspp_appliance::config::printable;
use sspp_appliance::engine::{Broadcast, Role, Topology};

use crate::Outcome;
use crate::files::{self, NewFile};
use crate::link::Link;
use crate::unit::template::FAR_END_COMMENT;
use crate::unit::{self, CONFIG_FILE_NAME, KEY_FILE_NAME, MASTER_ADDRESS, Unit};

const FIELD_ADDRESS: u16 = 2;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    link: Link,
    /// No effect on a pair, which carries broadcasts under its own key like any other frame
    #[arg(long, value_name = "MODE", ignore_case = true, value_parser = broadcast_modes())]
    broadcast: Option<String>,
    /// Where to make the folders master/ and field/
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Replace the configs and keys that are there. Both units then need the new ones
    #[arg(long)]
    force: bool,
}

fn broadcast_modes() -> PossibleValuesParser {
    PossibleValuesParser::new(Broadcast::ALL.iter().map(|mode| mode.name()))
}

fn address(role: Role) -> u16 {
    match role {
        Role::Master => MASTER_ADDRESS,
        Role::Field => FIELD_ADDRESS,
    }
}

pub fn run(Arguments { link, out, force, .. }: &Arguments) -> Outcome {
    let text = link.text(&link.check()?)?;
    let key = unit::new_key()?;
    let roles = [Role::Master, Role::Field];
    let files = roles.map(|role| {
        let config = text.config(&Unit {
            role,
            address: address(role),
            topology: Topology::PointToPoint,
            broadcast: None,
            peers: unit::only_peer(FAR_END_COMMENT, address(role.other())),
        });
        let folder = out.join(role.name());
        [
            NewFile::secret(folder.join(KEY_FILE_NAME), key.clone()),
            NewFile::public(folder.join(CONFIG_FILE_NAME), config),
        ]
    });
    if !force {
        let fix = "give another --out, or add --force to replace both units' configs and keys";
        files::refuse_existing(files.as_flattened(), fix)?;
    }
    files::write_all(files.as_flattened(), *force)?;

    let [master, field] = roles.map(|role| printable(&out.join(role.name()).to_string_lossy()));
    Ok(format!(
        "Made {master} for the unit at the SCADA master, and {field} for the unit at the RTU.\n\
         Each holds the link's secret key: copy it to its unit by a safe route, and delete it here.\n\
         {}",
        link.next_steps()
    ))
}
