//! At the new master unit: its key pair, and the keys that it makes with that.

use std::error::Error;
use std::path::{Path, PathBuf};

use sspp::management::{ManagementRole, Rotation};
use sspp_appliance::audit::Change;
use sspp_appliance::config::{Config, Origin, Problem, key_file};
use sspp_appliance::daemon::SystemRandom;
use sspp_appliance::engine::Peer;
use sspp_appliance::keys::KeyRecord;
use toml_edit::DocumentMut;

use super::answer::{Answer, fingerprint_field};
use crate::audit::{self, Watch};
use crate::files::{self, NewFile, live};
use crate::site::master::{Master, MasterFlags, check_lasting};
use crate::sites::{Mode, Site};
use crate::unit::text::ConfigText;
use crate::unit::{self, CONFIG_FILE_NAME, broadcast, edit};
use crate::wording::{self, MAX_NAMES_SHOWN, Outcome, listed, peer_label, shell_word};

const PRIVATE_KEY_NAME: &str = "enrolment.private";

#[derive(clap::Args)]
pub struct Prepare {
    /// A new folder for the unit. To give a working unit more sites, its own folder, such as
    /// /etc/sspp/NAME
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

#[derive(clap::Args)]
pub struct Finish {
    /// The file from `standby add`
    #[arg(value_name = "FILE")]
    answer: PathBuf,
    /// The code that `standby add` printed
    #[arg(long, value_name = "CODE")]
    check: String,
    /// The folder that `standby prepare` was given
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

fn read_private_key(folder: &Path) -> Result<KeyRecord, Box<dyn Error>> {
    let path = folder.join(PRIVATE_KEY_NAME);
    if path.symlink_metadata().is_err() {
        let cause = format!("{} has no key pair", folder.display());
        let fix = "give the folder that `standby prepare` was given. A key pair serves one \
                   `standby finish`, so for more sites start again from `standby prepare`";
        return Err(Problem::new(cause, fix).into());
    }
    Ok(key_file::read(&path, &Origin::file(&path))?.1)
}

/// A key pair that is there already stays, since the sites may have its public key.
pub fn prepare(Prepare { out }: &Prepare) -> Outcome {
    let path = out.join(PRIVATE_KEY_NAME);
    if path.symlink_metadata().is_err() {
        let record = unit::new_key()?;
        let new = fingerprint_field(&Rotation::with_secret(&record.key)?.share());
        files::write_all(&[NewFile::key(path, &record)], false)?;
        audit::record(&out.join(CONFIG_FILE_NAME), [Change::new(None, None, new)]);
    }
    let public_key = hex::encode(Rotation::with_secret(&read_private_key(out)?.key)?.share());
    Ok(wording::report([
        "Next, on the master unit that is polling. Name sites after the key to enrol only those:"
            .into(),
        format!("  ssppctl standby add {public_key} --out standby.toml"),
    ]))
}

/// A site, and its new key if it answered.
type Enrolled<'a> = (&'a Peer, Option<KeyRecord>);

pub fn finish(Finish { answer, check, out }: &Finish) -> Outcome {
    let private_key = read_private_key(out)?.key;
    let public_key = Rotation::with_secret(&private_key)?.share();
    let Answer { config, shares } = Answer::read(answer, &public_key, check)?;
    let text = ConfigText::new(&out.join(CONFIG_FILE_NAME), &config);
    let config = text.parse()?;
    let key_of = |peer: &Peer| -> Result<_, Box<dyn Error>> {
        let Some(share) = shares.get(&peer.address.get()) else { return Ok(None) };
        let ends = (config.settings.session.address, peer.address);
        let key =
            Rotation::with_secret(&private_key)?.first_key(ManagementRole::Client, ends, share)?;
        Ok(Some(KeyRecord::new(key.ok_or("a site's public key is unusable")?, unit::date_s())))
    };
    let sites = config.settings.peers.iter().map(|peer| Ok((peer, key_of(peer)?)));
    let sites = sites.collect::<Result<Vec<Enrolled>, Box<dyn Error>>>()?;
    let report = match text.path.exists() {
        true => add_to_unit(&config, &sites),
        false => make_unit(text, &config, &sites),
    }?;
    // With the answers it would give the keys, for as long as it lay here.
    live::remove(&out.join(PRIVATE_KEY_NAME))?;
    Ok(report)
}

fn make_unit(text: ConfigText, config: &Config, sites: &[Enrolled]) -> Outcome {
    let (folder, mut files) = (text.folder().to_string_lossy().into_owned(), Vec::new());
    for ((_, key), file) in sites.iter().zip(&config.keys) {
        let key = key.clone().map_or_else(|| KeyRecord::unknown(&mut SystemRandom), Ok)?;
        files.push(NewFile::key(file.path.clone(), &key));
    }
    let _watch = Watch::new([text.path.clone()]);
    // Last, so that a run that is cut short can be repeated.
    files.push(NewFile::public(text.path, text.saved));
    files::write_all(&files, true)?;
    let missed = sites.iter().filter(|(_, key)| key.is_none()).map(|(peer, _)| peer_label(peer));
    let missed =
        listed("Not enrolled, and so out of its reach", &Vec::from_iter(missed), MAX_NAMES_SHOWN);
    let steps = [
        format!(
            "Made {folder}. Its speeds and line settings are the other master unit's. Next, as root:"
        ),
        format!(
            "  ssppctl install {} --line NAME --plaintext-port PATH --ciphertext-port PATH",
            shell_word(&folder)
        ),
    ];
    Ok(wording::report(missed.into_iter().chain(steps)))
}

/// Its own settings, and its keys with other sites, stay.
fn add_to_unit(offered: &Config, sites: &[Enrolled]) -> Outcome {
    let flags = MasterFlags::of(offered.path.clone());
    flags.require_backup()?;
    let mut master = Master::open(&flags)?;
    if master.config.settings.session.address != offered.settings.session.address {
        let problem = Problem::new(
            "this is not the other master unit of that line",
            "give that one's folder",
        );
        return Err(master.text.error(problem).into());
    }
    let enrolled =
        Vec::from_iter(sites.iter().filter_map(|(peer, key)| Some((*peer, key.as_ref()?))));
    let (mut text, mut document) = (master.text.clone(), master.text.document()?);
    for (peer, _) in &enrolled {
        add_site(&mut document, &text.parse()?, peer)?;
        text.update(&document)?;
    }
    let config = text.parse()?;
    check_lasting(&text.path)?;
    for (peer, file) in config.settings.peers.iter().zip(&config.keys) {
        if let Some((_, key)) = enrolled.iter().find(|(it, _)| it.address == peer.address) {
            check_lasting(&file.path)?;
            let path = master.lock_key(&file.path)?;
            master.write_key(&path, &key_file::render(key))?;
        }
    }
    master.write_config(&text)?;
    let names = Vec::from_iter(enrolled.iter().map(|(peer, _)| peer_label(peer)));
    let lines = Vec::from_iter(listed("New keys", &names, MAX_NAMES_SHOWN));
    master.apply(None, lines, "those sites cannot be reached")
}

fn add_site(document: &mut DocumentMut, config: &Config, peer: &Peer) -> Result<(), Problem> {
    let old = &config.settings;
    if old.peer(peer.address).is_some() {
        return Ok(());
    }
    let scada_addresses = peer.scada_addresses.clone();
    let site = Site {
        name: crate::sites::name::parse(&peer_label(peer))?,
        scada_addresses,
        mode: Mode::Protected,
    };
    let section = site.peer_settings(peer.address.get());
    if let Some(signed) = broadcast::outgrown(old, old.peers.len() + 1) {
        broadcast::setting(signed.broadcast).apply(document);
    }
    match config.clear_drops.iter().position(|drop| drop.site == peer.site) {
        Some(at) => edit::protect(document, at, &section),
        None => edit::add(document, "peer", section),
    }
}
