//! `ssppctl provision`.

mod keys;
mod new;
mod report;
mod update;

use std::collections::BTreeSet;
use std::error::Error;
use std::path::{Path, PathBuf};

use clap::Arg;
use sspp_appliance::config::{Config, Problem, quoted, value};
use sspp_appliance::engine::{Broadcast, Peer, Role};

use crate::Outcome;
use crate::files::lock::Locks;
use crate::files::{self, NewFile};
use crate::link::Link;
use crate::sites::{self, Site};
use crate::unit::field_config::FieldConfigs;
use crate::unit::text::{ConfigText, Setting};
use crate::unit::wording::peer_label;
use crate::unit::{self, CONFIG_FILE_NAME, KEY_FILE_NAME};
use report::Changes;

#[derive(clap::Args)]
#[command(mut_args(optional_in_update))]
pub struct Arguments {
    /// The site list, with the columns site, scada_addresses and, optionally, mode
    #[arg(value_name = "SITES.csv")]
    site_list: PathBuf,
    #[command(flatten)]
    link: Link,
    /// per-site (a MAC for each site); signed; group (the shortest, but any field unit can forge
    /// one); or off [default: the shorter of per-site and signed]
    #[arg(long, value_name = "MODE", value_parser = value::broadcast)]
    broadcast: Option<Broadcast>,
    /// Where to make master/ and a folder for each protected site
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Update the line in DIR: change only the sites and the flags that are given, and keep its keys
    #[arg(long)]
    keep_keys: bool,
    /// Take a setting, such as ciphertext.echo, out of every config
    #[arg(long, value_name = "SECTION.NAME", requires = "keep_keys", value_parser = parse_unset)]
    unset: Vec<Setting>,
    /// Replace the configs and keys that are there, so that every unit needs the new ones. With
    /// --keep-keys, only let the list remove a site, make it clear or bring a revoked one back
    #[arg(long)]
    force: bool,
}

fn optional_in_update(flag: Arg) -> Arg {
    match flag.get_id().as_str() {
        "protocol" | "baud" => flag.required(false).required_unless_present("keep_keys"),
        _ => flag,
    }
}

fn parse_unset(text: &str) -> Result<Setting, Problem> {
    let (section, name) = text.split_once('.').ok_or_else(|| {
        Problem::new(format!("{} names no section", quoted(text)), "write it like ciphertext.echo")
    })?;
    Ok(Setting::new(section, name, None::<bool>))
}

impl Arguments {
    fn master_folder(&self) -> PathBuf {
        self.out.join(Role::Master.name())
    }

    fn master_config(&self) -> PathBuf {
        self.master_folder().join(CONFIG_FILE_NAME)
    }
}

/// What a line is to be.
struct Plan {
    master: ConfigText,
    sites: Vec<Site>,
    /// What every unit's config is to have.
    given: Vec<Setting>,
    /// The unit addresses of the sites that an update adds. Any files of theirs are leftovers.
    added: BTreeSet<u16>,
    notes: Vec<String>,
}

pub fn run(arguments: &Arguments) -> Outcome {
    let Arguments { link, out, keep_keys, force, .. } = arguments;
    let mut locks = Locks::default();
    if *keep_keys {
        keys::require_earlier_run(&arguments.master_folder())?;
        locks.take(&arguments.master_folder())?;
    }
    let plan = if *keep_keys { update::plan(arguments) } else { new::plan(arguments) }?;
    let config = check(&plan.master)?;
    let new_configs = FieldConfigs::new(&plan.master, &config.settings, &plan.given)?;

    let (mut files, mut site_files, mut changes) = (Vec::new(), Vec::new(), Changes::default());
    let mut unused = Vec::from_iter(&arguments.unset);
    let mut changed = |text: ConfigText| -> Result<_, Box<dyn Error>> {
        if *keep_keys && !keys::is_missing(text.path()) {
            let old = ConfigText::read(text.path())?;
            let layout = old.layout()?;
            unused.retain(|it| layout.get(&it.section).and_then(|s| s.get(&it.name)).is_none());
            if old.as_saved() == text.as_saved() {
                return Ok(None);
            }
        }
        Ok(Some(NewFile::public(text.path().into(), text.as_saved().into())))
    };
    for (peer, key_file) in config.settings.peers.iter().zip(&config.keys) {
        // A name that was written by hand need not be safe as a folder's.
        let name = peer_label(peer);
        sites::name::parse(&name)?;
        let (key_path, config_path) =
            (out.join(&name).join(KEY_FILE_NAME), out.join(&name).join(CONFIG_FILE_NAME));
        let is_old = *keep_keys && !plan.added.contains(&peer.address.get());
        let key = match if is_old { keys::read_kept(&key_file.path)? } else { None } {
            Some(record) => keys::for_site(&key_path, &record)?,
            None => {
                let key = unit::new_key()?;
                files.push(NewFile::secret(key_file.path.clone(), key.clone()));
                changes.new_keys.push(name.clone());
                Some(key)
            }
        };
        let text = match is_old && !keys::is_missing(&config_path) {
            true => edit_field_config(&config_path, peer, &plan.given)?,
            false => ConfigText::new(&config_path, new_configs.for_peer(peer)?),
        };
        let both = [key.map(|key| NewFile::secret(key_path, key)), changed(text)?];
        changes.folders.extend(both.iter().any(Option::is_some).then_some(name));
        site_files.extend(both.into_iter().flatten());
    }
    if *keep_keys {
        keys::refuse_prepared(&arguments.master_folder(), &changes.new_keys)?;
    }
    files.extend(changed(plan.master.clone())?);
    if let Some(Setting { section, name, .. }) = unused.first() {
        let cause = format!("no config has {}", quoted(&format!("{section}.{name}")));
        return Err(Problem::new(cause, "respell it, or leave that --unset out").into());
    }
    if !files.is_empty() {
        changes.folders.insert(0, Role::Master.name().into());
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
    let report = report::describe(out, &plan, &config.settings, keep_keys.then_some(&changes));
    Ok(report + &link.next_steps())
}

fn edit_field_config(
    path: &Path,
    peer: &Peer,
    given: &[Setting],
) -> Result<ConfigText, Box<dyn Error>> {
    let mut text = ConfigText::read(path)?;
    let address = Setting::number("", "address", Some(peer.address.get()));
    address.iter().chain(given).try_for_each(|setting| text.set(setting))?;
    check(&text)?;
    Ok(text)
}

fn check(text: &ConfigText) -> Result<Config, String> {
    text.parse().map_err(|error| format!("nothing was written, since ssppd would refuse {error}"))
}
