//! Status for people.

use std::time::SystemTime;

use sspp::Suite;
use sspp_appliance::config::printable;
use sspp_appliance::control::finding::Finding;
use sspp_appliance::control::status::{
    AddressStatus, AlarmStatus, BackupState, BackupStatus, ClearStatus, Counters, DropStatus,
    PortStatus, RedundancyStatus, RemoteStatus, SiteStatus, Status,
};

use super::lines::{Line, Severity};
use crate::wording::aligned;

/// What fits on one screen, below the heading.
const MAX_ROWS: usize = 14;
const MAX_ADDRESS_ROWS: usize = 8;
const MAX_DROP_ROWS: usize = 4;
const MAX_ALARM_ROWS: usize = 4;

pub fn span(seconds: u64) -> String {
    match seconds {
        ..120 => format!("{seconds} s"),
        120..7200 => format!("{} min", seconds / 60),
        7200..172_800 => format!("{} h", seconds / 3600),
        _ => format!("{} days", seconds / 86_400),
    }
}

pub fn ago(age_s: Option<u64>) -> String {
    age_s.map_or("never".into(), |age_s| format!("{} ago", span(age_s)))
}

fn state(problem: Option<&Finding>, site: Option<&str>) -> String {
    let at = site.map(|site| format!("at {}: ", printable(site))).unwrap_or_default();
    problem.map_or("  state: ok".into(), |problem| {
        format!("  problem: {at}{}", printable(&problem.text))
    })
}

fn counters(counters: &Counters, last_frame_age_s: Option<u64>) -> String {
    let Counters {
        frames_from_device,
        frames_to_device,
        frames_dropped,
        messages_refused,
        device_noise_bytes,
        line_noise_bytes,
    } = counters;
    format!(
        "  device: {frames_from_device} frames in (last: {}), {frames_to_device} out, \
         {device_noise_bytes} bytes of noise\n  \
         line: {messages_refused} messages refused, {frames_dropped} frames dropped, \
         {line_noise_bytes} bytes of noise",
        ago(last_frame_age_s)
    )
}

fn port(port: &PortStatus) -> String {
    printable(&port.path) + if port.missing.is_some() { " (missing)" } else { "" }
}

fn backup_state(state: BackupState) -> &'static str {
    match state {
        BackupState::None => "none",
        BackupState::Current => "current",
        BackupState::Stale => "stale",
        BackupState::Failing => "failing",
    }
}

fn backup(BackupStatus { state, made_at_s, file, kept_as, error }: &BackupStatus) -> String {
    let date_s = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let age_s = made_at_s.and_then(|made_at_s| date_s.checked_sub(made_at_s));
    let made = age_s.map(|age_s| format!(", made {} ago", span(age_s))).unwrap_or_default();
    let rest = match (error, file) {
        (Some(error), _) => format!(": {error}"),
        (None, Some(file)) => format!(", in {file}"),
        _ if *state == BackupState::Current => String::new(),
        _ => ". Run `ssppctl backup`".into(),
    };
    let kept = kept_as.as_ref().map(|it| format!(". One that may be newer is kept as {it}"));
    let rest = rest + &kept.unwrap_or_default();
    format!("\n  backup: {}{made}{}", backup_state(*state), printable(&rest))
}

fn headline(problem: &Finding) -> String {
    printable(problem.headline())
}

/// The cells of the heading and the rows end in tabs.
fn table(heading: &str, rows: String, footer: &str) -> Option<String> {
    let table = if rows.is_empty() { rows } else { aligned(&format!("{heading}\n{rows}")) };
    Some((table + footer).trim_end().to_owned()).filter(|table| !table.is_empty())
}

fn site_row(site: &SiteStatus) -> String {
    let key_notes = [
        site.key_is_overdue.then(|| "overdue".to_owned()),
        site.next_key.as_ref().map(|purpose| format!("{} pending", printable(purpose))),
    ];
    let age = site.key_age_s.map_or("unknown".into(), span);
    let key: Vec<_> = [age].into_iter().chain(key_notes.into_iter().flatten()).collect();
    let state = match &site.problem {
        Some(problem) => headline(problem),
        None if site.has_session => "ok".into(),
        None => "no session yet".into(),
    };
    let SiteStatus { unit, frames_to, frames_from, messages_refused, .. } = site;
    format!(
        "{}\t{unit}\t{}\t{}\t{}\t{frames_to}\t{frames_from}\t{messages_refused}\t{state}\n",
        printable(&site.site),
        ago(site.last_exchange_age_s),
        printable(&site.suite),
        key.join(", "),
    )
}

fn site_table(sites: &[SiteStatus], shows_all: bool) -> Option<String> {
    let mut shown: Vec<_> = sites.iter().collect();
    let mut footer = String::new();
    if !shows_all && sites.len() > MAX_ROWS {
        shown.retain(|site| site.problem.is_some());
        let troubled = shown.len();
        // A site that is down comes before one whose key is only old.
        shown.sort_by_key(|site| site.problem.as_ref().is_some_and(|p| p.code == "key_overdue"));
        shown.truncate(MAX_ROWS);
        footer = format!("{} sites, {troubled} with a problem; --all lists every one", sites.len());
    }
    let heading = "site\tunit\tlast exchange\tsuite\tkey age\tto\tfrom\trefused\tstate";
    table(heading, shown.into_iter().map(site_row).collect(), &footer)
}

fn clear_row(drop: &ClearStatus) -> String {
    let ClearStatus { frames_to, frames_from, frames_dropped, .. } = drop;
    let state = match &drop.problem {
        Some(problem) => headline(problem),
        None if *frames_to == 0 => "not polled yet".into(),
        None => "ok".into(),
    };
    format!(
        "{}\t{}\t{}\t{frames_to}\t{frames_from}\t{frames_dropped}\tunprotected, {state}\n",
        printable(&drop.site),
        printable(&drop.scada_addresses),
        ago(drop.last_exchange_age_s),
    )
}

fn clear_table(drops: &[ClearStatus], shows_all: bool) -> Option<String> {
    let mut shown: Vec<_> = drops.iter().collect();
    let mut footer = String::new();
    if !shows_all && drops.len() > MAX_ADDRESS_ROWS {
        shown.sort_by_key(|drop| drop.problem.is_none());
        shown.truncate(MAX_ADDRESS_ROWS);
        footer = format!("{} clear drops, all unprotected; --all lists every one", drops.len());
    }
    let heading = "clear drop\taddresses\tlast exchange\tto\tfrom\tdropped\tstate";
    table(heading, shown.into_iter().map(clear_row).collect(), &footer)
}

fn address_row(status: &AddressStatus) -> String {
    let AddressStatus { address, requests, replies, frames_dropped, .. } = status;
    format!(
        "{address}\t{}\t{}\t{requests}\t{replies}\t{frames_dropped}\t{}{}\n",
        status.site.as_deref().map_or("-".into(), printable),
        ago(status.last_reply_age_s),
        if status.is_unprotected { "unprotected, " } else { "" },
        status.problem.as_ref().map_or("ok".into(), headline),
    )
}

/// Unless all are asked for, it lists only what a site's own row cannot show.
fn address_table(status: &Status, shows_all: bool) -> Option<String> {
    let mut shown: Vec<_> = status.addresses.iter().collect();
    if !shows_all {
        let is_alone = |one: &AddressStatus| {
            let mut others = status.addresses.iter().filter(|other| other.address != one.address);
            one.site.is_some() && others.all(|other| other.site != one.site)
        };
        let is_long = shown.len() > MAX_ADDRESS_ROWS;
        shown.retain(|one| (one.problem.is_some() || !is_long) && !is_alone(one));
        shown.truncate(MAX_ADDRESS_ROWS);
    }
    let heading = "address\tsite\tlast reply\trequests\treplies\tdropped\tstate";
    table(heading, shown.into_iter().map(address_row).collect(), "")
}

fn drop_list(drops: &[DropStatus], shows_all: bool) -> Option<String> {
    let row = |DropStatus { text, address, count, last_age_s, .. }: &DropStatus| {
        let address = address.map(|address| format!("address {address}, ")).unwrap_or_default();
        format!("\n  {address}{count} in all, last {}: {}", ago(Some(*last_age_s)), printable(text))
    };
    let count = if shows_all { drops.len() } else { drops.len().min(MAX_DROP_ROWS) };
    let rows: String = drops.iter().take(count).map(row).collect();
    let more = if count < drops.len() { "\n  --all lists the earlier ones" } else { "" };
    (count > 0).then(|| format!("dropped frames:{rows}{more}"))
}

/// Warnings first, and then the latest.
fn alarm_list(sites: &[SiteStatus], shows_all: bool) -> Option<String> {
    let of_sites = sites.iter().flat_map(|site| site.alarms.iter().map(move |it| (&site.site, it)));
    let mut alarms: Vec<_> = of_sites.collect();
    alarms.sort_by_key(|(_, it)| (!it.is_warning, it.last_age_s.unwrap_or(u64::MAX)));
    let row = |&(site, AlarmStatus { text, count, earlier, last_age_s, .. }): &(&String, &_)| {
        let counts = [
            (*count > 0).then(|| format!("{count} in all, last {}", ago(*last_age_s))),
            (*earlier > 0).then(|| format!("{earlier} before the first session")),
        ];
        let counts: Vec<_> = counts.into_iter().flatten().collect();
        printable(&format!("{site}, {}: {text}", counts.join(", and ")))
    };
    let count = if shows_all { alarms.len() } else { alarms.len().min(MAX_ALARM_ROWS) };
    let rows: Vec<_> = alarms.iter().take(count).map(row).collect();
    let more = if count < alarms.len() { "\n  --all lists the others" } else { "" };
    (count > 0).then(|| format!("alarms from sites:\n  {}{more}", rows.join("\n  ")))
}

/// Of a master unit whose line has another.
fn duty(status: &Status) -> Option<String> {
    let RedundancyStatus { role, is_active, .. } = status.redundancy.as_ref()?;
    Some(format!("{role}, {}", if *is_active { "active" } else { "standing by" }))
}

pub fn own(status: &Status, shows_all: bool) -> String {
    let Status { role, unit, protocol, suite, .. } = status;
    let refusal = status.reload_refusal.as_deref().map(printable);
    let refusal = refusal.map(|why| format!("\n  the last reload was refused: {why}"));
    let waiting = Some(status.sites_awaiting_broadcast_key).filter(|&count| count > 0);
    let waiting =
        waiting.map(|count| format!("\n  sites that await the new broadcast key: {count}"));
    let other = status.redundancy.as_ref().map(|it| ago(it.other_poll_age_s));
    let other = other.map(|ago| format!("\n  the other master unit was last heard to poll: {ago}"));
    let saved: u64 = status.sites.iter().map(|site| site.bytes_saved).sum();
    let saved = (suite == Suite::CompactDelta.name()).then(|| format!(", {saved} bytes saved"));
    let tables = [
        site_table(&status.sites, shows_all),
        clear_table(&status.clear_drops, shows_all),
        address_table(status, shows_all),
        drop_list(&status.drops, shows_all),
        alarm_list(&status.sites, shows_all),
    ];
    [
        printable(&format!(
            "{role} unit {unit}{}: {protocol}, suite {suite}, up {}",
            duty(status).map(|duty| format!(" ({duty})")).unwrap_or_default(),
            span(status.uptime_s)
        )),
        state(status.problem.as_ref(), status.problem_site.as_deref())
            + &other.unwrap_or_default()
            + &refusal.unwrap_or_default()
            + &waiting.unwrap_or_default(),
        format!("  plaintext port: {}", port(&status.plaintext_port)),
        format!("  ciphertext port: {}", port(&status.ciphertext_port)),
        counters(&status.counters, status.last_device_frame_age_s)
            + &saved.unwrap_or_default()
            + &status.backup.as_ref().map(backup).unwrap_or_default(),
        String::new(),
        tables.into_iter().flatten().collect::<Vec<_>>().join("\n\n"),
    ]
    .join("\n")
}

fn line_row(Line { name, severity, reason, status }: &Line) -> String {
    let cells = status.as_ref().map_or(["-"; 5].map(String::from), |status| {
        let well = status.sites.iter().filter(|site| site.problem.is_none()).count()
            + status.clear_drops.iter().filter(|drop| drop.problem.is_none()).count();
        [
            printable(&duty(status).unwrap_or(status.role.clone())),
            printable(&status.protocol),
            span(status.uptime_s),
            format!("{well} of {}", status.sites.len() + status.clear_drops.len()),
            status.backup.as_ref().map_or("-", |backup| backup_state(backup.state)).into(),
        ]
    });
    let reason = reason.as_ref().map(|it| format!(": {}", printable(it))).unwrap_or_default();
    format!("{}\t{}\t{}{reason}\n", printable(name), cells.join("\t"), severity.name())
}

pub fn lines(lines: &[Line]) -> String {
    let heading = "line\trole\tprotocol\tup\tsites ok\tbackup\tstate";
    table(heading, lines.iter().map(line_row).collect(), "").unwrap_or_default()
}

/// A monitoring system shows the first line, and takes what follows a bar for figures.
pub fn check(all: &[Line], worst: Severity) -> String {
    let well = all.iter().filter(|line| line.severity == Severity::Ok).count();
    let first = all.iter().find(|line| line.severity == worst);
    let first = first.and_then(|line| Some(format!("; {}: {}", line.name, line.reason.as_ref()?)));
    let (word, first) = (worst.name().to_uppercase(), printable(&first.unwrap_or_default()));
    format!("SSPP {word}: {well} of {} ok{first}\n{}", all.len(), lines(all)).replace('|', "¦")
}

pub fn far(site: &SiteStatus, report: &RemoteStatus) -> String {
    let (SiteStatus { site, unit, .. }, RemoteStatus { version, key_rotations, .. }) =
        (site, report);
    [
        printable(&format!(
            "site {site}, unit {unit}: ssppd {version}, up {}",
            span(report.uptime_s)
        )),
        state(report.problem.as_ref(), None),
        counters(&report.counters, report.last_device_frame_age_s),
        format!("  key rotations: {key_rotations}")
            + if report.has_other_master {
                "\n  it has a key with another master unit"
            } else {
                ""
            },
    ]
    .join("\n")
}
