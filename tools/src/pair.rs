//! `ssppctl pair`.

use std::path::PathBuf;

use sspp_appliance::config::{printable, value};
use sspp_appliance::engine::{Broadcast, Redundancy, Role};

use crate::audit::Watch;
use crate::files::{self, NewFile};
use crate::link::Link;
use crate::unit::template::FieldConfigs;
use crate::unit::{self, CONFIG_FILE_NAME, KEY_FILE_NAME, standby};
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
    let config_in = |folder| out.join(folder).join(CONFIG_FILE_NAME);
    let (mut master, settings) = link.new_master(&config_in(Role::Master.name()))?;
    let field = FieldConfigs::new(&master, &settings, &link.given())?
        .for_peer(&settings.peers[0], &config_in(Role::Field.name()))?;
    let (key, standby_key) = (unit::new_key()?, link.standby.then(unit::new_key).transpose()?);
    let mut units = vec![(field, key.clone().with_standby(standby_key.clone()))];
    if let Some(standby_key) = standby_key {
        master.apply(&[standby::setting(Redundancy::Primary)])?;
        units.push((standby::other_config(&master, &config_in(standby::FOLDER))?, standby_key));
    }
    units.insert(0, (master, key));
    let files = Vec::from_iter(units.into_iter().map(|(text, key)| {
        [
            NewFile::key(text.folder().join(KEY_FILE_NAME), &key),
            NewFile::public(text.path, text.saved),
        ]
    }));
    if !force {
        let fix = "give another --out, or add --force to replace both units' configs and keys";
        files::refuse_existing(files.as_flattened(), fix)?;
    }
    let _watch = Watch::new(files.iter().map(|[_, config]| config.path.clone()));
    files::write_all(files.as_flattened(), *force)?;

    let [master, field, standby] = [Role::Master.name(), Role::Field.name(), standby::FOLDER]
        .map(|folder| printable(&out.join(folder).to_string_lossy()));
    let standby = link.standby.then(|| format!("Made {standby} for the standby master unit.\n"));
    Ok(format!(
        "Made {master} for the unit at the SCADA master, and {field} for the unit at the RTU.\n\
         {}The folders hold secret keys. Take each to its unit by a safe route, and \
         delete it here.\n\
         {}",
        standby.unwrap_or_default(),
        link.next_steps()
    ))
}
