//! `ssppctl provision`.

mod configs;
mod keys;
mod report;

use std::path::PathBuf;

use sspp_appliance::config::{Origin, check_broadcast, value};
use sspp_appliance::engine::{Broadcast, Role};

use crate::Outcome;
use crate::files::{self, NewFile};
use crate::link::Link;
use crate::sites::{self, Mode};
use crate::unit::{self, CONFIG_FILE_NAME, KEY_FILE_NAME};
use configs::Line;
use report::Changes;

#[derive(clap::Args)]
pub struct Arguments {
    /// The site list, with the columns site, scada_addresses and, optionally, mode
    #[arg(value_name = "SITES.csv")]
    site_list: PathBuf,
    #[command(flatten)]
    link: Link,
    /// off; per-site (a MAC for each site: for up to 6 or 7); signed (for more); or group (the
    /// shortest, but any field unit can forge one)
    #[arg(long, value_name = "MODE", default_value = "off", value_parser = value::broadcast)]
    broadcast: Broadcast,
    /// Where to make master/ and a folder for each protected site
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Replace the configs that are there, but keep the keys in DIR/master and make only missing ones
    #[arg(long)]
    keep_keys: bool,
    /// Replace the configs and keys that are there. Every unit then needs the new ones
    #[arg(long)]
    force: bool,
}

pub fn run(Arguments { site_list, link, broadcast, out, keep_keys, force }: &Arguments) -> Outcome {
    let mut settings = link.check()?;
    let sites = sites::read(site_list, link.protocol)?;
    settings.broadcast = *broadcast;
    check_broadcast(&settings, sites.iter().filter(|site| site.mode == Mode::Protected).count())?;
    let line = Line::new(link, &sites, *broadcast);
    let master = out.join(Role::Master.name());
    let master_config = line.master_config().map_err(|p| Origin::file(site_list).error(p))?;
    if *keep_keys {
        keys::require_earlier_run(&master)?;
    }

    let (mut files, mut site_files, mut changes) = (Vec::new(), Vec::new(), Changes::default());
    let is_needed = |file: &NewFile| !(*keep_keys && file.is_on_disk());
    for site in sites.iter().filter(|site| site.mode == Mode::Protected) {
        let key_path = master.join(unit::key_path_in_master(&site.name));
        let kept = if *keep_keys { keys::read_kept(&key_path)? } else { None };
        let folder = out.join(&site.name);
        let key = match kept {
            Some((text, record)) => {
                keys::site_ahead(&folder.join(KEY_FILE_NAME), &record)?.unwrap_or(text)
            }
            None => {
                let key = unit::new_key()?;
                files.push(NewFile::secret(key_path, key.clone()));
                changes.new_keys.push(&site.name);
                key
            }
        };
        let both = [
            NewFile::secret(folder.join(KEY_FILE_NAME), key),
            NewFile::public(folder.join(CONFIG_FILE_NAME), line.field_config(site)),
        ];
        if both.iter().any(is_needed) {
            site_files.extend(both);
            changes.folders.push(&site.name);
        }
    }
    let master_config = NewFile::public(master.join(CONFIG_FILE_NAME), master_config);
    if is_needed(&master_config) {
        files.push(master_config);
    }
    if !files.is_empty() {
        changes.folders.insert(0, Role::Master.name());
    }
    // The master's go first, so that --keep-keys can finish a run that was cut short.
    files.append(&mut site_files);

    let replace = *force || *keep_keys;
    if !replace {
        let fix = "add --keep-keys to update the line, or --force to replace every key, or give \
                   another --out";
        files::refuse_existing(&files, fix)?;
    }
    files::write_all(&files, replace)?;
    Ok(report::describe(out, link, &sites, keep_keys.then_some(&changes)))
}
