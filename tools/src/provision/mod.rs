//! `ssppctl provision`.

mod keys;
mod new;
mod plan;
mod report;
mod update;

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;

use sspp_appliance::config::{Config, Problem, quoted};
use sspp_appliance::engine::{Peer, Role};
use sspp_appliance::keys::KeyRecord;
use sspp_appliance::standby::other_address;

use crate::audit::Watch;
use crate::files::lock::Locks;
use crate::files::{self, NewFile};
use crate::sites;
use crate::unit::edit::{self, Setting};
use crate::unit::template::FieldConfigs;
use crate::unit::text::ConfigText;
use crate::unit::{self, CONFIG_FILE_NAME, KEY_FILE_NAME};
use crate::wording::{Outcome, peer_label};
pub use plan::Arguments;
use report::Changes;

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
        if *keep_keys && !keys::is_missing(&text.path) {
            let old = ConfigText::read(&text.path)?;
            let document = old.document()?;
            unused.retain(|it| edit::get(&document, &it.name).is_none());
            if old.saved == text.saved {
                return Ok(None);
            }
        }
        Ok(Some(NewFile::public(text.path, text.saved)))
    };
    let mut standby_files = Vec::new();
    let standby = plan.standby.as_ref().map(check).transpose()?;
    let standby_keys = standby.iter().flat_map(|it| it.settings.peers.iter().zip(&it.keys));
    let standby_keys =
        BTreeMap::from_iter(standby_keys.map(|(it, key)| (Some(it.address), &key.path)));
    let standby_address = |peer: &Peer| other_address(peer.address, config.settings.protocol);
    for (peer, key_file) in config.settings.peers.iter().zip(&config.keys) {
        // A name that was written by hand need not be safe as a folder's.
        let name = peer_label(peer);
        sites::name::parse(&name)?;
        if standby.is_some() && name.eq_ignore_ascii_case(unit::standby::FOLDER) {
            let cause = format!("the site {} has the name of the standby's folder", quoted(&name));
            return Err(Problem::new(cause, "rename the site").into());
        }
        let (key_path, config_path) =
            (out.join(&name).join(KEY_FILE_NAME), out.join(&name).join(CONFIG_FILE_NAME));
        let is_old = *keep_keys && !plan.added.contains(&peer.address.get());
        let is_kept = is_old && !keys::is_missing(&key_file.path);
        let own = is_kept.then(|| keys::read_own(&key_path)).transpose()?.flatten();
        let (own, own_for_standby) = own.map(KeyRecord::split).unzip();
        let mut own_for_standby = own_for_standby.flatten();
        // It may have been revoked.
        let has_lost_standby = own_for_standby.take_if(|_| standby.is_none()).is_some();
        let key_for = |at: &Path, own: &Option<KeyRecord>, files: &mut Vec<NewFile>| {
            Ok::<_, Box<dyn Error>>(match if is_old { keys::read_kept(at)? } else { None } {
                Some(record) => keys::for_site(&key_path, own.as_ref(), &record)?,
                None => {
                    let key = unit::new_key()?;
                    files.push(NewFile::key(at.into(), &key));
                    Some(key)
                }
            })
        };
        let key = key_for(&key_file.path, &own, &mut files)?;
        changes.new_keys.extend((!is_kept).then(|| name.clone()));
        let standby_key = match standby_keys.get(&standby_address(peer)) {
            Some(at) => key_for(at, &own_for_standby, &mut standby_files)?,
            None => None,
        };
        let is_changed = key.is_some() || standby_key.is_some() || has_lost_standby;
        let key = key.or(own).filter(|_| is_changed);
        let key = key.map(|key| key.with_standby(standby_key.or(own_for_standby)));
        let text = match is_old && !keys::is_missing(&config_path) {
            true => edit_field_config(&config_path, peer, &plan.given)?,
            false => new_configs.for_peer(peer, &config_path)?,
        };
        let both = [key.map(|key| NewFile::key(key_path, &key)), changed(text)?];
        changes.folders.extend(both.iter().any(Option::is_some).then_some(name));
        site_files.extend(both.into_iter().flatten());
    }
    if *keep_keys {
        keys::refuse_prepared(&arguments.master_folder(), &changes.new_keys)?;
    }
    files.extend(changed(plan.master.clone())?);
    standby_files.extend(plan.standby.clone().map(&mut changed).transpose()?.flatten());
    if let Some(Setting { name, .. }) = unused.first() {
        let cause = format!("no config has {}", quoted(name));
        return Err(Problem::new(cause, "correct its spelling, or leave that --unset out").into());
    }
    if !standby_files.is_empty() {
        changes.folders.insert(0, unit::standby::FOLDER.into());
    }
    if !files.is_empty() {
        changes.folders.insert(0, Role::Master.name().into());
    }
    // A new site's folder holds nothing that the master unit's record lacks.
    let sites = site_files.iter().map(|file| file.path.with_file_name(CONFIG_FILE_NAME));
    let masters = [arguments.master_config(), arguments.standby_config()];
    let _watch = Watch::new(sites.filter(|config| config.exists()).chain(masters));
    // The master's go first, so that --keep-keys can finish a run that was cut short.
    files.extend(standby_files.into_iter().chain(site_files));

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
    text.apply(&[&[Setting::new("address", i64::from(peer.address.get()))], given].concat())?;
    check(&text)?;
    Ok(text)
}

fn check(text: &ConfigText) -> Result<Config, String> {
    text.parse().map_err(|error| format!("nothing was written, since ssppd would refuse {error}"))
}
