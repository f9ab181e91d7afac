//! At the running master unit: telling the sites of their other one.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::PathBuf;

use sspp::PresharedKey;
use sspp::management::{Share, enrolment_tag};
use sspp_appliance::audit::Change;
use sspp_appliance::config::{Problem, key_file, printable};
use sspp_appliance::control::{Reply, Request};
use sspp_appliance::engine::Redundancy;
use sspp_appliance::keys::{Enrolment, TaggedShare};

use super::answer::{Answer, fingerprint_field, parse_share};
use crate::daemon_socket::failure;
use crate::files::{self, NewFile};
use crate::site::master::{Master, MasterFlags, check_lasting};
use crate::unit::edit::Setting;
use crate::unit::{self, CIPHERTEXT_PLACEHOLDER, PLAINTEXT_PLACEHOLDER, standby};
use crate::wording::{peer_label, print, shell_word};

#[derive(clap::Args)]
pub struct Add {
    /// What `standby prepare` printed on the new unit
    #[arg(value_name = "PUBLIC-KEY", value_parser = parse_share)]
    public_key: Share,
    #[command(flatten)]
    sites: Sites,
    /// The file to write for `standby finish`. It holds no secret
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

#[derive(clap::Args)]
pub struct Revoke {
    #[command(flatten)]
    sites: Sites,
}

#[derive(clap::Args)]
struct Sites {
    /// The sites' names [default: every site]
    #[arg(value_name = "SITE")]
    names: Vec<String>,
    /// Go ahead even though this cuts off another master unit that may be working
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    unit: MasterFlags,
}

impl Sites {
    /// The master unit, and these sites' places among its peers.
    fn open(&self) -> Result<(Master, Vec<usize>), Box<dyn Error>> {
        let mut master = Master::open(&self.unit)?;
        master.unlock();
        let find = |name: &String| master.find(name)?.ok_or_else(|| master.no_such_site(name));
        let mut chosen = self.names.iter().map(find).collect::<Result<Vec<_>, _>>()?;
        if chosen.is_empty() {
            chosen.extend(0..master.peers().len());
        }
        let is_active = master.daemon.status(false)?.redundancy.is_none_or(|it| it.is_active);
        if !is_active && !self.force {
            let cause =
                "this master unit is not the one that is polling, and would cut that one off";
            return Err(Problem::new(cause, "run the command there, or add --force").into());
        }
        Ok((master, chosen))
    }

    fn set(&self, setting: Setting) -> Result<(), Box<dyn Error>> {
        let master = Master::open(&self.unit)?;
        let mut text = master.text.clone();
        text.apply(&[setting])?;
        if text.saved != master.text.saved {
            master.write_config(&text)?;
            print(master.apply(None, Vec::new(), "it works as before")?);
        }
        Ok(())
    }
}

/// Prints each site's outcome. Returns the error to end with, if any was missed.
fn at_each(
    master: &Master,
    chosen: &[usize],
    (done, again): (&str, &str),
    mut work: impl FnMut(usize) -> Result<(), Box<dyn Error>>,
) -> Result<(), Box<dyn Error>> {
    let mut missed = Vec::new();
    for &at in chosen {
        let name = printable(&peer_label(&master.peers()[at]));
        let outcome = work(at).inspect_err(|_| missed.push(name.clone()));
        print(
            outcome.map_or_else(
                |why| format!("{name}: missed: {why}"),
                |()| format!("{name}: {done}"),
            ),
        );
    }
    if missed.is_empty() {
        return Ok(());
    }
    let cause = format!("missed {}: {}", missed.len(), missed.join(", "));
    let fix = format!(
        "fix each cause above, and {again} for those sites. A unit that does not take the request \
         needs an upgrade"
    );
    Err(Problem::new(cause, fix).into())
}

pub fn add(Add { public_key, sites, out }: &Add) -> Result<(), Box<dyn Error>> {
    let (master, chosen) = sites.open()?;
    let settings = &master.config.settings;
    if settings.redundancy.is_some() && sites.names.is_empty() && !sites.force {
        let cause = "this line has another master unit already, whose keys this would replace";
        return Err(Problem::new(cause, "name the sites that it lacks, or add --force").into());
    }
    let mut other = standby::other_config(&master.text, out)?;
    other.apply(&[
        Setting::new("plaintext.port", PLAINTEXT_PLACEHOLDER),
        Setting::new("ciphertext.port", CIPHERTEXT_PLACEHOLDER),
        Setting::unset(unit::DANGER_ALLOW_REMOTE),
    ])?;
    check_lasting(&master.text.path)?;
    // The sites' answers cannot be had again, so the file must be known to be writable.
    let empty = [NewFile::public(out.clone(), String::new())];
    files::refuse_existing(&empty, "give another --out")?;
    files::write_all(&empty, false)?;

    let (date_s, mut shares) = (unit::date_s().try_into().unwrap_or(u32::MAX), BTreeMap::new());
    let again = "once this file is finished with, start again from `standby prepare`";
    let outcome = at_each(&master, &chosen, ("enrolled", again), |at| {
        let (peer, file) = (&master.peers()[at], &master.config.keys[at]);
        let key = PresharedKey::new(&key_file::read(&file.path, &file.origin)?.1.key)?;
        let new_master =
            TaggedShare { share: *public_key, tag: enrolment_tag(&key, &[*public_key])? };
        let enrolment = Enrolment { new_master, date_s };
        match master.daemon.ask(Request::Enrol { unit: peer.address.get(), enrolment })? {
            Reply::Enrolled(TaggedShare { share, tag }) => {
                let new = fingerprint_field(public_key);
                master.daemon.record([Change::new(Some(&peer_label(peer)), None, new)]);
                if tag != enrolment_tag(&key, &[*public_key, share])? {
                    return Err("the answer is not from the holder of the site's key".into());
                }
                shares.insert(standby::other_ends(settings, peer)?.site.get(), share);
                Ok(())
            }
            other => Err(failure(other)),
        }
    });
    if shares.is_empty() {
        std::fs::remove_file(out)?;
        return outcome;
    }
    let (text, code) = Answer { config: other.document()?, shares }.render(public_key)?;
    files::write_all(&[NewFile::public(out.clone(), text)], true)?;
    let name = shell_word(&out.file_name().unwrap_or_default().to_string_lossy());
    print(printable(&format!("Take {} to the new unit, and run there:", out.display())));
    print(format!("  ssppctl standby finish {name} --check {code} --out FOLDER"));
    sites.set(standby::setting(settings.redundancy.unwrap_or(Redundancy::Primary)))?;
    outcome
}

pub fn revoke(Revoke { sites }: &Revoke) -> Result<(), Box<dyn Error>> {
    let (master, chosen) = sites.open()?;
    at_each(&master, &chosen, ("revoked", "repeat this"), |at| {
        let peer = &master.peers()[at];
        match master.daemon.ask(Request::Revoke { unit: peer.address.get() })? {
            Reply::Revoked => {
                let new = Some(("other_master", "revoked"));
                master.daemon.record([Change::new(Some(&peer_label(peer)), None, new)]);
                Ok(())
            }
            other => Err(failure(other)),
        }
    })?;
    // A standby keeps the setting, which its addresses go with.
    if sites.names.is_empty() && !master.config.settings.is_standby() {
        sites.set(Setting::unset("redundancy"))?;
    }
    Ok(())
}
