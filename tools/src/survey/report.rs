//! What `survey` tells the user.

use std::io::{self, Write};
use std::time::Duration;

use sspp_appliance::config::printable;

use super::census::Site;
use super::cycle::Cycle;
use super::findings::Findings;
use super::statistics::Spread;
use crate::wording::aligned;

/// A survey that begins in mid-frame has a little noise on the cleanest line.
const NOISY_NOISE_PERCENT: u64 = 5;
const NOISY_NOISE_OCTETS: u64 = 16;
const WRONG_PARITY_PERCENT: u64 = 10;

/// Progress, on standard error. The survey goes on even if the terminal has gone.
pub fn tell(words: &str) {
    writeln!(io::stderr(), "{}", printable(words)).ok();
}

pub fn describe(findings: &Findings) -> String {
    let rows = summary(findings).into_iter().map(|(label, value)| format!("{label}:\t{value}\n"));
    let mut table: String = rows.collect();
    table += "\naddress\trequests\tanswered\tperiod\trequest bytes\tresponse bytes\n";
    for (address, site) in &findings.census.sites {
        let period = findings.span.and(site.period()).map_or("-".into(), seconds);
        let (requests, responses) = (sizes(&site.request_bytes), sizes(&site.response_bytes));
        let (asked, answered) = (site.request_bytes.count, site.answered);
        table += &format!("{address}\t{asked}\t{answered}\t{period}\t{requests}\t{responses}\n");
    }
    let notes = line_notes(findings).into_iter().chain(site_notes(findings));
    let notes: String = notes.map(|note| format!("\n{note}")).collect();
    (aligned(&table) + &notes).trim_end().to_owned()
}

fn seconds(time: Duration) -> String {
    format!("{:.2} s", time.as_secs_f64())
}

fn sizes(bytes: &Spread) -> String {
    match *bytes {
        Spread { count: 0, .. } => "-".into(),
        Spread { min, max, .. } if min == max => min.to_string(),
        Spread { min, max, .. } => format!("{min}-{max}"),
    }
}

fn listed<'a>(addresses: impl IntoIterator<Item = &'a u16>) -> Option<String> {
    let words: Vec<_> = addresses.into_iter().map(u16::to_string).collect();
    (!words.is_empty()).then(|| words.join(", "))
}

fn summary(findings: &Findings) -> Vec<(&'static str, String)> {
    let Findings { census, format, seven_bit_framing, span, tally, noise_len, .. } = findings;
    let line = format.map(|format| match seven_bit_framing {
        Some(framing) if format.stop_bits == 1 => format!("{} {framing}", format.baud),
        _ => format.to_string(),
    });
    let during = span.map(|span| format!(" in {:.0} s", span.as_secs_f64())).unwrap_or_default();
    let heard = format!("{} frames{during}, and {noise_len} noise bytes", tally.frames);
    let period = match Cycle::of(findings) {
        _ if span.is_none() => "unknown, since a capture has no times".into(),
        Some(Cycle { period: Some(period), is_round_robin, .. }) => {
            seconds(period) + if is_round_robin { ", round-robin" } else { "" }
        }
        _ => census.sites.values().filter_map(Site::period).min().map_or("unknown".into(), seconds),
    };
    let broadcasts = match census.broadcast_bytes {
        Spread { count: 0, .. } => "none".into(),
        bytes => format!("{}, of {} bytes", bytes.count, sizes(&bytes)),
    };
    let unsolicited: u64 = census.sites.values().map(|site| site.unsolicited).sum();
    let link_address = census.protocol.address_len().map(|len| {
        let kind = if census.is_balanced { "a balanced" } else { "an unbalanced" };
        format!("{}, on {kind} line", ["none", "1 byte", "2 bytes"][len as usize])
    });
    let rows = [
        ("Protocol", Some(census.protocol.name().to_owned())),
        ("Link address", link_address),
        ("Line", line),
        ("Heard", Some(heard)),
        ("Master", listed(&census.master_addresses)),
        ("Poll period", Some(period)),
        ("Broadcasts", Some(broadcasts)),
        ("Unsolicited", (unsolicited > 0).then(|| unsolicited.to_string())),
    ];
    rows.into_iter().filter_map(|(label, value)| Some((label, value?))).collect()
}

fn line_notes(findings: &Findings) -> Vec<String> {
    let Findings { census, tally, noise_len, .. } = findings;
    let (noise_percent, flawed_percent) =
        (100 * noise_len / tally.octets.max(1), tally.flawed_percent());
    let is_doubled = census.ports.iter().filter(|port| port.requests > 1).count() > 1;
    let notes = [
        (noise_percent >= NOISY_NOISE_PERCENT && *noise_len >= NOISY_NOISE_OCTETS).then(|| {
            format!(
                "The line is noisy: {noise_percent} % of its bytes were in no frame. If they are a \
                 vendor's own and must cross, use transparent mode."
            )
        }),
        (census.protocol.address_len().is_some() && !census.has_fixed_frames).then(|| {
            "No fixed-length frame was heard, so the length of a link address is a guess.".into()
        }),
        (flawed_percent >= WRONG_PARITY_PERCENT).then(|| {
            format!(
                "{flawed_percent} % of the bytes had a wrong parity or stop bit: check the framing."
            )
        }),
        findings.is_partly_protected.then(|| {
            format!(
                "Part of the line is already protected ({} messages). Those sites are not listed.",
                tally.messages
            )
        }),
        is_doubled.then(|| {
            "Both ports heard requests, so the counts are wrong. Listen on one port only.".into()
        }),
        findings.seems_half_duplex().then(|| {
            "One port heard both directions, so the line is taken to be half duplex.".into()
        }),
        findings.seven_bit_framing.map(|_| {
            "The devices use 7 data bits. Between the units the line must carry 8.".into()
        }),
    ];
    let others = findings.other_protocols.iter().map(|(protocol, addresses)| {
        format!("Also {}, for {addresses}. A unit carries one protocol only.", protocol.name())
    });
    notes.into_iter().flatten().chain(others).collect()
}

fn site_notes(findings: &Findings) -> Vec<String> {
    let Findings { census, uncertain_count, special_addresses, .. } = findings;
    let is_mute = |site: &Site| site.response_bytes.count == 0 && site.unsolicited == 0;
    let mute = census.sites.iter().filter(|(_, site)| is_mute(site)).map(|(address, _)| address);
    let unheard = |what| {
        format!(
            "No {what} was heard. On a four-wire or RS-232 line, give a port for each direction."
        )
    };
    let direction = if census.sites.values().all(is_mute) {
        Some(unheard("response"))
    } else if census.sites.values().all(|site| site.request_bytes.count == 0) {
        Some(unheard("request"))
    } else {
        listed(mute).map(|addresses| format!("Polled, but never answered: {addresses}."))
    };
    let is_brief = Cycle::of(findings).is_some_and(|cycle| cycle.rounds < 2);
    let notes = [
        direction,
        is_brief
            .then(|| "No poll was heard twice, so sites may be missing: listen for longer.".into()),
        (*uncertain_count > 0).then(|| {
            format!(
                "Addresses left out, because they were heard too seldom to tell from noise: \
                 {uncertain_count}."
            )
        }),
        (!special_addresses.is_empty()).then(|| {
            format!(
                "Left out as reserved: {special_addresses}. Add 65532, the self-address, to a site \
                 that uses it."
            )
        }),
        census.is_full.then(|| "There were too many sites or polls to count them all.".into()),
    ];
    notes.into_iter().flatten().collect()
}
