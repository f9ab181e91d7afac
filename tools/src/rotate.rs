//! `ssppctl rotate`.

use std::error::Error;

use sspp_appliance::audit::Change;
use sspp_appliance::config::{DAY_S, printable};
use sspp_appliance::control::status::SiteStatus;
use sspp_appliance::control::{Reply, Request};
use sspp_appliance::engine::Broadcast;

use crate::daemon_socket::{DaemonSocket, failure, find_site};
use crate::wording::print;

#[derive(clap::Args)]
pub struct Arguments {
    /// The sites' names, or their units' addresses [default: every site]
    #[arg(value_name = "SITE")]
    sites: Vec<String>,
    /// Skip each site whose key is younger than this. Use it to finish an earlier run
    #[arg(long, value_name = "DAYS")]
    older_than_days: Option<u32>,
    #[command(flatten)]
    daemon: DaemonSocket,
}

impl Arguments {
    /// A key of unknown age is due, and so is one whose rotation was cut short.
    fn is_due(&self, site: &SiteStatus) -> bool {
        let min_age_s = u64::from(self.older_than_days.unwrap_or(0)) * DAY_S;
        site.key_age_s.is_none_or(|age_s| age_s >= min_age_s)
            || site.next_key.as_deref() == Some("rotation")
    }
}

/// Even a rotation that fails may have changed the key, or left a next key.
fn key_change(daemon: &DaemonSocket, before: &SiteStatus) -> Option<Change> {
    let after = daemon.status(false).ok()?.sites.into_iter().find(|it| it.unit == before.unit)?;
    let [old, new] = [before, &after].map(|site| {
        let fields = [("key_fingerprint", &site.key_fingerprint), ("next_key", &site.next_key)];
        Vec::from_iter(fields.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?))))
    });
    (old != new).then(|| Change::new(Some(&before.site), old, new))
}

pub fn run(arguments: &Arguments) -> Result<(), Box<dyn Error>> {
    let status = arguments.daemon.master_status()?;
    let named = arguments.sites.iter().map(|name| Ok(find_site(&status, Some(name))?.unit));
    let named = named.collect::<Result<Vec<_>, Box<dyn Error>>>()?;
    let chosen = status.sites.iter().filter(|site| named.is_empty() || named.contains(&site.unit));
    let due: Vec<_> = chosen.filter(|site| arguments.is_due(site)).collect();
    let mut missed = Vec::new();
    for site in &due {
        let name = printable(&site.site);
        let reply = arguments.daemon.ask(Request::Rotate { unit: site.unit });
        arguments.daemon.record(key_change(&arguments.daemon, site));
        match reply {
            Ok(Reply::Rotated) => print(format!("{name}: rotated")),
            other => {
                print(format!("{name}: missed: {}", other.map_or_else(|error| error, failure)));
                missed.push(name);
            }
        }
    }
    print(format!("rotated {} of {} keys", due.len() - missed.len(), due.len()));
    if status.broadcast == Broadcast::Group.name() && missed.len() < due.len() {
        print(
            "Anyone who has an old key may still know the broadcast key. Restart this unit to \
             make a new broadcast key."
                .into(),
        );
    }
    let is_automatic = status.backup.as_ref().is_some_and(|backup| backup.file.is_some());
    if missed.len() < due.len() && !is_automatic {
        eprintln!("Earlier copies of these keys no longer work. Back up this unit now.");
    }
    if missed.is_empty() {
        return Ok(());
    }
    let (count, names) = (missed.len(), missed.join(", "));
    Err(format!(
        "missed {count}: {names}. Fix each cause above, and run `ssppctl rotate` again for \
         those sites"
    )
    .into())
}
