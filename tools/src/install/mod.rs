//! `ssppctl install`.

mod drop_in;
mod installed;
mod keys;
mod ports;
mod root;
mod source;
mod stale;

use std::path::{Path, PathBuf};

use sspp_appliance::config::storage::{PUBLIC_MODE, volatility};
use sspp_appliance::config::{Problem, quoted};

use crate::audit::Watch;
use crate::files::live::{self, Access};
use crate::files::lock::Locks;
use crate::unit::text::ConfigText;
use crate::unit::{CONFIG_FILE_NAME, KEYS_FOLDER, edit};
use crate::wording::{self, MAX_NAMES_SHOWN, Outcome, listed};
use installed::Installed;
use keys::{KeyChange, Step, Store};
use ports::PortFlags;
use root::{Places, Root};
use stale::Update;

/// The config that the last one replaced, which may hold edits made at the unit.
const PREVIOUS_CONFIG_NAME: &str = "ssppd.toml.previous";
const MAX_LINE_NAME_BYTES: usize = 64;

#[derive(clap::Args)]
pub struct Arguments {
    /// The unit's folder, with ssppd.toml and its keys
    #[arg(value_name = "FOLDER")]
    folder: PathBuf,
    /// A name for the line, which then runs as the service ssppd@NAME
    #[arg(long, value_name = "NAME", value_parser = line_name)]
    line: String,
    #[command(flatten)]
    ports: PortFlags,
    /// Replace installed keys that differ from the folder's, even if they have been rotated
    #[arg(long)]
    replace_keys: bool,
    /// Install into the system image that is mounted here
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
}

/// Only what systemd takes without escaping, and no shell or option parser misreads.
fn line_name(text: &str) -> Result<String, Problem> {
    let is_fit = text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        && text.len() <= MAX_LINE_NAME_BYTES;
    is_fit.then(|| text.into()).ok_or_else(|| {
        Problem::new(
            format!("{} cannot name a service", quoted(text)),
            format!(
                "use up to {MAX_LINE_NAME_BYTES} ASCII letters, digits, - and _, beginning with a \
                 letter or digit, like line4"
            ),
        )
    })
}

pub fn run(arguments: &Arguments) -> Outcome {
    let Arguments { folder, line, ports, replace_keys, root } = arguments;
    source::require_unit(folder)?;
    let places = Places::new(Root::new(root.as_deref().unwrap_or(Path::new("/")))?, line)?;
    let owner = places.root.service_user()?;
    // The service can write in that folder.
    live::resolve(&places.config_folder.join(CONFIG_FILE_NAME))?;
    let config_path = places.root.locate(&places.installed_as.join(CONFIG_FILE_NAME))?;
    let read_both = || -> Result<_, Box<dyn std::error::Error>> {
        let installed = Installed::read(&config_path, &places.installed_as);
        let mut text = ConfigText::read(&folder.join(CONFIG_FILE_NAME))?;
        let mut keys = source::read_keys(&text, &places.installed_as)?;
        // At a unit that is in use, one may have been added and revoked since.
        if installed.is_none() {
            keys.extend(source::read_prepared_keys(folder)?);
        }
        let mut notes = ports.apply(&mut text, installed.as_ref().map(|found| &found.config))?;
        if let Some(installed) = &installed {
            notes.extend(installed.carry_over(&mut text)?);
        }
        Ok((installed, text, keys, notes))
    };
    // Once to refuse a bad folder before anything is made, and again when nothing can change it.
    let (_, text, keys, _) = read_both()?;
    let spare = text.parse()?.settings.is_multi_drop_master().then_some(Path::new(KEYS_FOLDER));
    let store = Store::new(&places, owner, &keys, spare);
    let mut locks = Locks::default();
    live::make_public_folders(&places.config_folder)?;
    locks.take(&places.config_folder)?;
    store.prepare(&mut locks)?;
    let _watch = Watch::new([config_path.clone()]);
    let (installed, mut text, keys, notes) = read_both()?;
    let config = text.parse()?;

    // A revocation that was cut short leaves a key, which must not be kept for a later site.
    for name in installed.iter().flat_map(Installed::revoked_key_names) {
        live::remove(&places.store.join(name))?;
    }
    let is_loose = keys.values().any(|key| key.is_open_to_others());
    let steps = keys.into_iter().map(|(name, key)| store.plan(name, key, *replace_keys));
    let steps = steps.collect::<Result<Vec<_>, _>>()?;
    let update = installed.as_ref().map(|found| Update::new(line, found, (&text, &config), &steps));
    if let Some(update) = &update {
        update.check(&steps, *replace_keys)?;
        let mut document = text.document()?;
        update
            .revoked_here
            .iter()
            .for_each(|note| edit::add_comment(&mut document, &note.comment()));
        text.update(&document)?;
        text.parse()?;
    }
    // The keys go first, so that the config never names one that is missing.
    let leftovers = store.carry_out(&steps)?;
    let sandbox_note = drop_in::update(&places.root, line, &config)?;
    let previous = write_config(&config_path, &text)?;
    for name in update.iter().flat_map(Update::revoked_keys) {
        live::remove(&places.store.join(name))?;
    }

    let mut lines = vec![format!(
        "Installed {}, with its keys in {}.",
        config_path.display(),
        places.store.display()
    )];
    lines.extend(
        previous.map(|path| format!("The previous config is saved as {}.", path.display())),
    );
    lines.extend(describe_keys(&steps));
    lines.extend(update.and_then(|update| update.cut_off("Sites that this config no longer has")));
    lines.extend(leftovers.iter().map(|folder| {
        format!(
            "Files that the config no longer uses are in {}. Delete that folder.",
            folder.display()
        )
    }));
    if is_loose {
        let note = "Other users could read the keys in the folder, as is usual on a USB stick. \
                    The installed keys are private.";
        lines.push(note.into());
    }
    if folder.canonicalize().is_ok_and(|folder| folder != places.config_folder) {
        lines.push(format!(
            "{} still holds secret keys. Delete it, or lock it away.",
            folder.display()
        ));
    }
    for folder in [&places.config_folder, &places.store].into_iter().filter(|_| root.is_none()) {
        lines.extend(volatility(folder).map(|kind| {
            format!("Warning: {} is {kind}, so the next boot may undo this.", folder.display())
        }));
    }
    lines.extend(notes);
    let has_new_sandbox = sandbox_note.is_some();
    lines.extend(sandbox_note);
    lines.extend(next_steps(arguments, installed.is_some(), has_new_sandbox));
    Ok(wording::report(lines))
}

/// Returns where the config that was there has been saved, if it was another.
fn write_config(path: &Path, text: &ConfigText) -> Result<Option<PathBuf>, Problem> {
    let access = Access { mode: PUBLIC_MODE, owner: None };
    let old = ConfigText::read(path).ok().filter(|old| old.saved != text.saved);
    let previous = path.with_file_name(PREVIOUS_CONFIG_NAME);
    if let Some(old) = &old {
        live::write(&previous, &old.saved, access, None)?;
    }
    live::write(path, &text.saved, access, None)?;
    Ok(old.map(|_| previous))
}

fn describe_keys(steps: &[Step]) -> Vec<String> {
    let list = |label, change| {
        let with_change = steps.iter().filter(|step| step.change == change);
        let names: Vec<_> = with_change.map(|step| step.name.to_string_lossy()).collect();
        listed(label, &names, MAX_NAMES_SHOWN)
    };
    let kept = list("Installed keys that differ from the folder's, and were kept", KeyChange::Kept);
    let advice = "They may have been rotated. Add --replace-keys only if the far ends have the folder's keys.";
    let advice = kept.is_some().then(|| advice.into());
    let lines = [
        list("Keys added", KeyChange::Added),
        list("Keys replaced", KeyChange::Replaced),
        kept,
        advice,
    ];
    lines.into_iter().flatten().collect()
}

fn next_steps(
    Arguments { line, root, .. }: &Arguments,
    is_update: bool,
    has_new_sandbox: bool,
) -> Vec<String> {
    let start = format!("  systemctl enable --now ssppd@{line}");
    let place = if root.is_some() { "on the unit" } else { "as root" };
    if has_new_sandbox {
        let restart = format!("  systemctl try-restart ssppd@{line}");
        let steps = [format!("Next, {place}:"), "  systemctl daemon-reload".into()];
        steps.into_iter().chain(is_update.then_some(restart)).chain([start]).collect()
    } else if is_update {
        let reload = format!("  ssppctl reload --line {line}");
        vec![format!("Next, {place}:"), reload, "Or, if the line is not running:".into(), start]
    } else {
        vec![format!("Next, {place}:"), start]
    }
}
