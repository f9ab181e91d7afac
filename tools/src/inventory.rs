//! `ssppctl inventory`.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};

use jiff::Timestamp;
use serde_json::{Value, json};
use sspp_appliance::config::printable;
use sspp_appliance::control::inventory::{Difference, Inventory};
use sspp_appliance::control::status::{ClearStatus, SiteStatus, Status};
use sspp_appliance::control::{Reply, Request};

use crate::daemon_socket::{DaemonSocket, failure, find_site};
use crate::status::screen::{ago, span};
use crate::unit::date_s;
use crate::wording::{Outcome, aligned};

const COLUMNS: [&str; 11] = [
    "site",
    "unit",
    "state",
    "version",
    "build",
    "suite",
    "key_fingerprint",
    "key_age_s",
    "last_contact",
    "differences",
    "reason",
];
/// A spreadsheet would run a cell that starts so.
const FORMULA_STARTS: [char; 4] = ['=', '+', '-', '@'];

#[derive(clap::Args)]
pub struct Arguments {
    /// The sites' names, or their units' addresses [default: every site]
    #[arg(value_name = "SITE")]
    sites: Vec<String>,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Print JSON, which also has each site's other settings
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    daemon: DaemonSocket,
}

#[derive(Default)]
struct Row {
    site: String,
    unit: Option<u16>,
    state: &'static str,
    /// Unless the state is `ok`.
    reason: Option<String>,
    version: Option<String>,
    suite: Option<String>,
    key_fingerprint: Option<String>,
    key_age_s: Option<u64>,
    last_contact_age_s: Option<u64>,
    far: Option<Inventory>,
}

impl Row {
    /// What the site has not said is from the master unit's own record.
    fn of_site(site: &SiteStatus, reply: Reply) -> Self {
        let known = Self {
            site: site.site.clone(),
            unit: Some(site.unit),
            suite: Some(site.suite.clone()),
            key_fingerprint: site.key_fingerprint.clone(),
            key_age_s: site.key_age_s,
            last_contact_age_s: site.last_contact_age_s,
            ..Self::default()
        };
        match reply {
            Reply::Inventory(far) => Self {
                state: "ok",
                version: Some(far.version.clone()),
                suite: far.settings.get("suite").cloned().or(known.suite),
                key_fingerprint: Some(far.key_fingerprint.clone()),
                far: Some(far),
                ..known
            },
            Reply::FarStatus(far) => Self {
                state: "old_release",
                reason: Some("its release cannot tell its build or settings".into()),
                version: Some(far.version),
                ..known
            },
            other => {
                Self { state: "unreachable", reason: Some(failure(other).to_string()), ..known }
            }
        }
    }

    fn of_clear_drop(drop: &ClearStatus) -> Self {
        Self {
            site: drop.site.clone(),
            state: "clear",
            reason: Some("it has no unit, and so no protection".into()),
            last_contact_age_s: drop.last_exchange_age_s,
            ..Self::default()
        }
    }

    fn differences(&self) -> Option<String> {
        let show = |Difference { setting, site, master }: &Difference| {
            format!("{setting}={site} (master {master})")
        };
        Some(Vec::from_iter(self.far.as_ref()?.differences.iter().map(show)).join("; "))
    }

    /// The last contact is a time, since a file may be read long after.
    fn as_json(&self, date_s: u64) -> Value {
        let time = |age_s| Timestamp::from_second(date_s.checked_sub(age_s)?.try_into().ok()?).ok();
        json!({
            "site": self.site,
            "unit": self.unit,
            "state": self.state,
            "reason": self.reason,
            "version": self.version,
            "build": self.far.as_ref().map(|far| &far.build),
            "suite": self.suite,
            "key_fingerprint": self.key_fingerprint,
            "key_age_s": self.key_age_s,
            "last_contact": self.last_contact_age_s.and_then(time).map(|at| at.to_string()),
            "differences": self.far.as_ref().map(|far| &far.differences),
            "settings": self.far.as_ref().map(|far| &far.settings),
        })
    }

    fn as_csv(&self, date_s: u64) -> [String; COLUMNS.len()] {
        let mut fields = self.as_json(date_s);
        fields["differences"] = self.differences().into();
        COLUMNS.map(|name| match &fields[name] {
            Value::Null => String::new(),
            Value::String(text) if text.trim_start().starts_with(FORMULA_STARTS) => {
                format!("'{text}")
            }
            Value::String(text) => text.clone(),
            other => other.to_string(),
        })
    }

    fn as_table_row(&self) -> String {
        let differences = self.differences().filter(|text| !text.is_empty());
        let cells = [
            Some(self.site.clone()),
            Some(self.state.into()),
            self.version.clone(),
            self.far.as_ref().map(|far| far.build.clone()),
            self.suite.clone(),
            self.key_fingerprint.clone(),
            self.key_age_s.map(span),
            Some(ago(self.last_contact_age_s)),
            self.reason.clone().or(differences),
        ];
        cells.map(|cell| printable(cell.as_deref().unwrap_or("-"))).join("\t") + "\n"
    }
}

fn table(master: &Status, rows: &[Row]) -> String {
    let Status { unit, version, build, .. } = master;
    let build = build.as_deref().unwrap_or("unknown");
    let heading =
        "site\tstate\tversion\tbuild\tsuite\tkey fingerprint\tkey age\tlast contact\tdifferences\n";
    let rows = String::from_iter(rows.iter().map(Row::as_table_row));
    let top = printable(&format!("master unit {unit}: version {version}, build {build}"));
    format!("{top}\n{}", aligned(&format!("{heading}{rows}")))
}

fn csv(rows: &[Row], date_s: u64) -> Outcome {
    let mut table = csv::Writer::from_writer(Vec::new());
    table.write_record(COLUMNS)?;
    rows.iter().try_for_each(|row| table.write_record(row.as_csv(date_s)))?;
    Ok(String::from_utf8(table.into_inner()?)?)
}

/// The master unit's status, and the rows.
fn collect(Arguments { sites, daemon, .. }: &Arguments) -> Outcome<(Status, Vec<Row>)> {
    let status = daemon.master_status()?;
    let named = sites.iter().map(|name| find_site(&status, Some(name)).map(|site| site.unit));
    let named = named.collect::<Result<Vec<_>, _>>()?;
    let mut units = Vec::from_iter(status.sites.iter().map(|site| site.unit));
    units.retain(|unit| named.is_empty() || named.contains(unit));
    let mut replies = BTreeMap::new();
    for (&unit, number) in units.iter().zip(1..) {
        if io::stderr().is_terminal() {
            write!(io::stderr(), "asking site {number} of {}\r", units.len()).ok();
        }
        replies.insert(unit, daemon.ask(Request::Inventory { unit })?);
    }
    // Again, since asking can take long, and is itself a contact.
    let status = daemon.status(false)?;
    let sites = status.sites.iter();
    let rows = sites.filter_map(|site| Some(Row::of_site(site, replies.remove(&site.unit)?)));
    let clear_drops = status.clear_drops.iter().filter(|_| named.is_empty());
    let rows = rows.chain(clear_drops.map(Row::of_clear_drop)).collect();
    Ok((status, rows))
}

pub fn run(arguments: &Arguments) -> Outcome<()> {
    let ((master, rows), date_s) = (collect(arguments)?, date_s());
    let text = if arguments.json {
        let sites = Vec::from_iter(rows.iter().map(|row| row.as_json(date_s)));
        format!(
            "{:#}\n",
            json!({ "version": master.version, "build": master.build, "sites": sites })
        )
    } else if arguments.csv {
        csv(&rows, date_s)?
    } else {
        table(&master, &rows)
    };
    // A list that a full disk has cut short must not pass for whole.
    let written = io::stdout().write_all(text.as_bytes());
    Ok(written.map_err(|error| format!("cannot write the inventory: {error}"))?)
}
