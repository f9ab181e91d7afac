//! `ssppctl pair`.

use std::path::PathBuf;

use sspp_appliance::config::{printable, value};
use sspp_appliance::engine::{Broadcast, Role};

use crate::files::{self, NewFile};
use crate::link::Link;
use crate::unit::template::FieldConfigs;
use crate::unit::{self, CONFIG_FILE_NAME, KEY_FILE_NAME};
use crate::wording::Outcome;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    link: Link,
    /// This has no effect, because a pair always carries broadcasts
    #[arg(long, value_name = "MODE", value_parser = value::broadcast)]
    broadcast: Option<Broadcast>,
    /// Where to make the folders master/ and field/
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Replace the configs and keys that are there. Both units then need the new ones
    #[arg(long)]
    force: bool,
}

pub fn run(Arguments { link, out, force, .. }: &Arguments) -> Outcome {
    let roles = [Role::Master, Role::Field];
    let [master_path, field_path] = roles.map(|role| out.join(role.name()).join(CONFIG_FILE_NAME));
    let (master, settings) = link.new_master(&master_path)?;
    let field = FieldConfigs::new(&master, &settings, &link.given())?
        .for_peer(&settings.peers[0], &field_path)?;
    let key = unit::new_key()?;
    let files = [master, field].map(|text| {
        [
            NewFile::key(text.folder().join(KEY_FILE_NAME), &key),
            NewFile::public(text.path, text.saved),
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
         Both folders hold the link's secret key. Take each to its unit by a safe route, and \
         delete it here.\n\
         {}",
        link.next_steps()
    ))
}
