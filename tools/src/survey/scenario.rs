//! The line as a scenario for `sspp-rig sweep`, within the limits that the rig sets.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use sspp_appliance::scada::ProtocolId;
use sspp_appliance::serial::SerialFormat;
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, value};

use super::census::Census;
use super::cycle::{Cycle, Entry};
use super::findings::Findings;

const FORMAT: i64 = 1;
const MAX_POLLS: usize = 256;
const MAX_DROPS: usize = 100;
const MODBUS_ADDRESSES: RangeInclusive<u16> = 1..=247;
const IEC_101_ADDRESSES: RangeInclusive<u16> = 0..=254;
const PERIOD_RANGE_S: RangeInclusive<f64> = 0.01..=3600.0;
const TIMER_RANGE_S: RangeInclusive<f64> = 1.0..=86_400.0;
const TURNAROUND_RANGE_MS: RangeInclusive<f64> = 0.0..=60_000.0;
/// The rig's own turnaround and pause, which stand in where a capture has no times.
pub const DEFAULT_IDLE_PER_POLL_S: f64 = 0.12;
/// Often enough to count towards the timeout, and too seldom to change the polling rate.
const LARGEST_EVERY_S: f64 = 3600.0;

pub struct Scenario {
    pub text: String,
    /// How it departs from what was heard.
    pub caveats: BTreeSet<String>,
}

struct Writer<'a> {
    findings: &'a Findings,
    caveats: BTreeSet<String>,
}

pub fn write(findings: &Findings, cycle: &Cycle, format: SerialFormat) -> Scenario {
    let mut writer = Writer { findings, caveats: BTreeSet::new() };
    let polls = writer.polls(cycle, format);
    let mut document = DocumentMut::new();
    document["format"] = value(FORMAT);
    document["name"] = value("Surveyed line");
    document["protocol"] = value(findings.census.protocol.name());
    document["baud"] = value(i64::from(format.baud));
    document["framing"] = value(format.framing());
    let addresses: BTreeSet<_> = polls.iter().map(|poll| poll["address"].as_integer()).collect();
    match addresses.len() {
        ..=1 => {}
        2..=MAX_DROPS => document["topology"] = value("multi-drop"),
        _ => {
            writer.note(format!("All sites share one field unit: the rig has {MAX_DROPS} at most."))
        }
    }
    if findings.seems_half_duplex() {
        document["duplex"] = value("half");
    }
    if let Some(period) = cycle.period.filter(|_| !cycle.is_round_robin) {
        document["period_s"] = number(period.as_secs_f64(), PERIOD_RANGE_S);
    }
    if let Some(pause) = cycle.pause {
        document["pause_ms"] = value(pause.as_millis() as i64);
    }
    document["changing_percent"] = value(findings.gain().changing_percent() as i64);
    if cycle.period.is_none() {
        writer.note("No poll period was measured, so polling is round-robin: set period_s.".into());
    }
    if findings.census.protocol.address_len().is_some_and(|len| len != 1)
        || findings.census.is_balanced
    {
        writer.note("The rig's IEC 101 is unbalanced, with link addresses of one byte.".into());
    }
    let mut heard = findings.census.sites.values().flat_map(|site| site.polls.values());
    if heard.any(|poll| poll.response_bytes.count == 0) {
        writer
            .note("Polls that were never answered are left out, and so are their timeouts.".into());
    }
    document["poll"] = Item::ArrayOfTables(polls);
    let caveats: String = writer.caveats.iter().map(|caveat| format!("# {caveat}\n")).collect();
    let text = format!(
        "# From ssppctl survey. Add the master's timeout_ms, which cannot be heard.\n\
         {caveats}{document}"
    );
    Scenario { text, caveats: writer.caveats }
}

fn number(figure: f64, range: RangeInclusive<f64>) -> Item {
    value((figure.clamp(*range.start(), *range.end()) * 100.0).round() / 100.0)
}

impl Writer<'_> {
    fn note(&mut self, caveat: String) {
        self.caveats.insert(caveat);
    }

    fn polls(&mut self, cycle: &Cycle, format: SerialFormat) -> ArrayOfTables {
        let all = || cycle.polls.iter().chain(&cycle.extras);
        let exchange_s = |Entry { poll, .. }: &Entry| {
            let bytes = poll.request_bytes.mean + poll.response_bytes.mean;
            bytes * format.character_time().as_secs_f64() + DEFAULT_IDLE_PER_POLL_S
        };
        let span_s = self.findings.span.map_or_else(
            || all().map(|entry| exchange_s(entry) * entry.count() as f64).sum(),
            |span| span.as_secs_f64(),
        );
        let mut tables = ArrayOfTables::new();
        // One place is kept for the largest response.
        for (index, entry) in all().enumerate().take(MAX_POLLS - 1) {
            let mut table = self.poll(entry, entry.poll.response_bytes.mean, "");
            if index >= cycle.polls.len() {
                // Commands come in flurries, so their median interval would overstate them.
                let at_least_s = span_s / (entry.count() + 1) as f64;
                let median_s = entry.poll.intervals.median().map(|it| it.as_secs_f64());
                let every_s = median_s.filter(|&median_s| median_s >= at_least_s);
                let every_s = every_s.unwrap_or(span_s / entry.count() as f64);
                table["every_s"] = number(every_s, TIMER_RANGE_S);
            }
            tables.push(table);
        }
        if all().count() > tables.len() {
            self.note(format!("It has {} of the {} polls heard.", tables.len(), all().count()));
        }
        let bytes = |entry: &&Entry| entry.poll.response_bytes.max as i64;
        let written = tables.iter().filter_map(|table| table["response_bytes"].as_integer()).max();
        if let Some(entry) = all().max_by_key(bytes).filter(|entry| Some(bytes(entry)) > written) {
            let mut table = self.poll(entry, entry.poll.response_bytes.max, ", largest response");
            table["every_s"] = value(LARGEST_EVERY_S);
            tables.push(table);
        }
        tables
    }

    fn poll(&mut self, entry: &Entry, response_bytes: f64, name_suffix: &str) -> Table {
        let Entry { address, request_key, poll } = *entry;
        let (request_range, response_range) = match self.findings.census.protocol {
            ProtocolId::Dnp3 => (15..=292, 15..=16_384),
            ProtocolId::ModbusRtu => (5..=260, 5..=260),
            ProtocolId::ModbusAscii => (11..=513, 11..=513),
            ProtocolId::Iec101 | ProtocolId::Iec101NoAddress | ProtocolId::Iec101TwoOctets => {
                (4..=261, 1..=261)
            }
            ProtocolId::Transparent => (1..=1024, 1..=1024),
        };
        let what =
            request_key.function.map_or("link check".into(), |code| format!("function {code}"));
        let mut table = Table::new();
        table["name"] = value(format!("{what} at {address}{name_suffix}"));
        table["address"] = value(i64::from(self.address(address)));
        table["request_bytes"] = self.size(poll.request_bytes.mean, request_range);
        table["response_bytes"] = self.size(response_bytes, response_range);
        if self.findings.span.is_some() {
            let mean_ms = poll.turnaround_ms.mean.min(*TURNAROUND_RANGE_MS.end());
            table["turnaround_ms"] = number(mean_ms, TURNAROUND_RANGE_MS);
            table["turnaround_sd_ms"] = number(poll.turnaround_ms.deviation(), 0.0..=mean_ms);
        }
        table
    }

    fn size(&mut self, bytes: f64, range: RangeInclusive<i64>) -> Item {
        let bytes = bytes.round() as i64;
        if bytes > *range.end() {
            self.note(format!("Sizes over {} bytes are cut to that.", range.end()));
        }
        value(bytes.clamp(*range.start(), *range.end()))
    }

    /// The rig's Modbus devices cannot have a reserved address, though real ones do. Its link
    /// addresses have one octet.
    fn address(&mut self, address: u16) -> u16 {
        let Census { protocol, sites, .. } = &self.findings.census;
        let usable =
            if protocol.address_len().is_some() { IEC_101_ADDRESSES } else { MODBUS_ADDRESSES };
        if *protocol == ProtocolId::Dnp3 || usable.contains(&address) {
            return address;
        }
        let rank =
            sites.range(*usable.end()..address).filter(|(it, _)| !usable.contains(it)).count();
        let stand_in = usable.rev().filter(|it| !sites.contains_key(it)).nth(rank).unwrap_or(1);
        self.note(format!("Address {stand_in} stands in for {address}."));
        stand_in
    }
}
