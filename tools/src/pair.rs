//! `ssppctl pair`.

use std::path::PathBuf;

use sspp::{KEY_LEN, Random};
use sspp_appliance::config::{key_file, printable};
use sspp_appliance::daemon::SystemRandom;
use sspp_appliance::engine::Role;
use zeroize::Zeroizing;

use crate::Outcome;
use crate::files::{self, NewFile, PUBLIC_MODE, SECRET_MODE};
use crate::link::{KEY_FILE_NAME, Link};

const CONFIG_FILE_NAME: &str = "ssppd.toml";

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    link: Link,
    /// Where to make the folders master/ and field/
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Replace the configs and keys that are there. Both units then need the new ones
    #[arg(long)]
    force: bool,
}

pub fn run(Arguments { link, out, force }: &Arguments) -> Outcome {
    link.check()?;
    let mut key = Zeroizing::new([0; KEY_LEN]);
    SystemRandom.fill(&mut *key)?;
    let key_text = key_file::render(&key);

    let units = [Role::Master, Role::Field].map(|role| (out.join(role.name()), link.config(role)));
    let files = units.each_ref().map(|(folder, config)| {
        [
            NewFile { path: folder.join(KEY_FILE_NAME), text: &key_text, mode: SECRET_MODE },
            NewFile { path: folder.join(CONFIG_FILE_NAME), text: config, mode: PUBLIC_MODE },
        ]
    });
    files::write_all(files.as_flattened(), *force)?;

    let [master, field] = units.map(|(folder, _)| printable(&folder.to_string_lossy()));
    let edit = if link.names_its_ports() { "" } else { "set both ports in ssppd.toml, then " };
    Ok(format!(
        "Made {master} for the unit at the SCADA master, and {field} for the unit at the RTU.\n\
         Each holds the link's secret key: copy it to its unit by a safe route, and delete it here.\n\
         On each unit, {edit}run:\n  \
         ssppctl check --config {CONFIG_FILE_NAME}\n  \
         ssppd --config {CONFIG_FILE_NAME}"
    ))
}
