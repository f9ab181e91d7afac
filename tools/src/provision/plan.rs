//! What `provision` is asked for, and what the line is to be.

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::Arg;
use sspp_appliance::config::{Problem, quoted, value};
use sspp_appliance::engine::{Broadcast, Role};

use crate::link::Link;
use crate::sites::Site;
use crate::unit::edit::Setting;
use crate::unit::text::ConfigText;
use crate::unit::{CONFIG_FILE_NAME, standby};

#[derive(clap::Args)]
#[command(mut_args(optional_in_update))]
pub struct Arguments {
    /// The site list, with the columns site, scada_addresses and, optionally, mode
    #[arg(value_name = "SITES.csv")]
    pub site_list: PathBuf,
    #[command(flatten)]
    pub link: Link,
    /// How to protect broadcasts: per-site, signed, group or off. With group, any field unit can
    /// forge a broadcast. With off, broadcasts are dropped [default: the shorter of per-site and
    /// signed]
    #[arg(long, value_name = "MODE", value_parser = value::broadcast)]
    pub broadcast: Option<Broadcast>,
    /// Where to make master/ and a folder for each protected site
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
    /// Update the line in DIR, and keep its keys. Only the sites and the settings that you give are
    /// changed
    #[arg(long)]
    pub keep_keys: bool,
    /// Take a setting, such as ciphertext.echo, out of every config
    #[arg(long, value_name = "SECTION.NAME", requires = "keep_keys", value_parser = parse_unset)]
    pub unset: Vec<Setting>,
    /// Replace the configs and keys in DIR. Every unit then needs the new ones. With --keep-keys,
    /// the keys stay, and the list may remove a site, make it a clear drop or bring a revoked site
    /// back
    #[arg(long)]
    pub force: bool,
}

fn optional_in_update(flag: Arg) -> Arg {
    match flag.get_id().as_str() {
        "protocol" | "baud" => flag.required(false).required_unless_present("keep_keys"),
        _ => flag,
    }
}

fn parse_unset(text: &str) -> Result<Setting, Problem> {
    text.contains('.').then(|| Setting::unset(text)).ok_or_else(|| {
        Problem::new(format!("{} names no section", quoted(text)), "write it like ciphertext.echo")
    })
}

impl Arguments {
    pub fn master_folder(&self) -> PathBuf {
        self.out.join(Role::Master.name())
    }

    pub fn standby_config(&self) -> PathBuf {
        self.out.join(standby::FOLDER).join(CONFIG_FILE_NAME)
    }

    pub fn master_config(&self) -> PathBuf {
        self.master_folder().join(CONFIG_FILE_NAME)
    }
}

/// What a line is to be.
pub struct Plan {
    pub master: ConfigText,
    pub standby: Option<ConfigText>,
    pub sites: Vec<Site>,
    /// What every unit's config is to have.
    pub given: Vec<Setting>,
    /// The unit addresses of the sites that an update adds. Any files of theirs are leftovers.
    pub added: BTreeSet<u16>,
    pub notes: Vec<String>,
}
