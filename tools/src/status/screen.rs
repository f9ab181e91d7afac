//! Status for people.

use sspp_appliance::config::printable;
use sspp_appliance::control::finding::Finding;
use sspp_appliance::control::status::{Counters, FarReport, PortStatus, SiteStatus, Status};

/// What fits on one screen, below the heading.
const MAX_ROWS: usize = 14;

fn span(seconds: u64) -> String {
    match seconds {
        ..120 => format!("{seconds} s"),
        120..7200 => format!("{} min", seconds / 60),
        7200..172_800 => format!("{} h", seconds / 3600),
        _ => format!("{} days", seconds / 86_400),
    }
}

fn ago(age_s: Option<u64>) -> String {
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

fn row(site: &SiteStatus) -> String {
    let key_notes = [
        site.key_is_overdue.then(|| "overdue".to_owned()),
        site.next_key.as_ref().map(|purpose| format!("{} pending", printable(purpose))),
    ];
    let age = site.key_age_s.map_or("unknown".into(), span);
    let key: Vec<_> = [age].into_iter().chain(key_notes.into_iter().flatten()).collect();
    let state = match &site.problem {
        Some(problem) => printable(problem.text.split(':').next().unwrap_or_default()),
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

fn table(sites: &[SiteStatus], shows_all: bool) -> String {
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
    let heading = "site\tunit\tlast exchange\tsuite\tkey age\tto\tfrom\trefused\tstate\n";
    let rows: String = shown.iter().map(|site| row(site)).collect();
    let table = if rows.is_empty() { rows } else { crate::aligned(&(heading.to_owned() + &rows)) };
    (table + &footer).trim_end().into()
}

pub fn own(status: &Status, shows_all: bool) -> String {
    let Status { role, unit, protocol, suite, .. } = status;
    let refusal = status.reload_refusal.as_deref().map(printable);
    let refusal = refusal.map(|why| format!("\n  the last reload was refused: {why}"));
    let waiting = Some(status.sites_awaiting_broadcast_key).filter(|&count| count > 0);
    let waiting =
        waiting.map(|count| format!("\n  sites that await the new broadcast key: {count}"));
    [
        printable(&format!(
            "{role} unit {unit}: {protocol}, suite {suite}, up {}",
            span(status.uptime_s)
        )),
        state(status.problem.as_ref(), status.problem_site.as_deref())
            + &refusal.unwrap_or_default()
            + &waiting.unwrap_or_default(),
        format!("  plaintext port: {}", port(&status.plaintext_port)),
        format!("  ciphertext port: {}", port(&status.ciphertext_port)),
        counters(&status.counters, status.last_device_frame_age_s),
        String::new(),
        table(&status.sites, shows_all),
    ]
    .join("\n")
}

pub fn far(site: &SiteStatus, report: &FarReport) -> String {
    let (SiteStatus { site, unit, .. }, FarReport { version, key_rotations, .. }) = (site, report);
    [
        printable(&format!(
            "site {site}, unit {unit}: ssppd {version}, up {}",
            span(report.uptime_s)
        )),
        state(report.problem.as_ref(), None),
        counters(&report.counters, report.last_device_frame_age_s),
        format!("  key rotations: {key_rotations}"),
    ]
    .join("\n")
}
