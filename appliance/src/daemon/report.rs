//! Turns events into log lines, at a bounded rate.

use std::collections::HashMap;
use std::io::{self, Write};
use std::time::Duration;

use log::{Level, LevelFilter, log};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use sspp::{Instant, RateLimit};

use super::port_wording::PortNews;
use super::wording::describe;
use crate::engine::{Event, Side};

const BURST: u32 = 10;
const INTERVAL: Duration = Duration::from_secs(60);

/// Standard error, except that it drops a line rather than stall traffic behind a stuck reader.
struct StderrOrNothing;

impl Write for StderrOrNothing {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut stderr = io::stderr();
        let mut writable = [PollFd::new(&stderr, PollFlags::OUT)];
        poll(&mut writable, Some(&Timespec::default()))?;
        if writable.iter().any(|fd| fd.revents() == PollFlags::OUT) {
            stderr.write_all(line)?;
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn start_logging(level: LevelFilter) {
    let mut builder = env_logger::Builder::new();
    builder.filter_level(level).format_target(false).format_timestamp_millis();
    // The journal stamps lines itself.
    if std::env::var_os("JOURNAL_STREAM").is_some() {
        builder.format_timestamp(None);
    }
    builder.target(env_logger::Target::Pipe(Box::new(StderrOrNothing))).init();
}

/// Something to log. Each has its own limit, so a flood of one cannot hide another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Notice {
    Engine(Event),
    PortFull(Side),
    Stalled,
    Port(Side, PortNews),
}

struct Tally {
    limit: RateLimit,
    unlogged: u64,
    /// Of the latest.
    detail: Option<String>,
}

#[derive(Default)]
pub(super) struct Reporter(HashMap<Notice, Tally>);

impl Reporter {
    pub fn report(&mut self, notice: Notice, now: Instant) {
        self.tally(notice, None, now);
    }

    /// The detail follows the notice's own words, and shares its limit.
    pub fn report_with(&mut self, notice: Notice, detail: impl ToString, now: Instant) {
        self.tally(notice, Some(detail.to_string()), now);
    }

    fn tally(&mut self, notice: Notice, detail: Option<String>, now: Instant) {
        let new = || Tally { limit: RateLimit::new(BURST, INTERVAL), unlogged: 0, detail: None };
        let tally = self.0.entry(notice).or_insert_with(new);
        tally.unlogged += 1;
        tally.detail = detail;
        if tally.limit.allow(now) {
            write_line(notice, tally.detail.take(), std::mem::take(&mut tally.unlogged));
        }
    }

    /// Logs what the limits have held back.
    pub fn flush(&mut self) {
        for (notice, tally) in self.0.drain().filter(|(_, tally)| tally.unlogged > 0) {
            write_line(notice, tally.detail, tally.unlogged);
        }
    }
}

fn write_line(notice: Notice, detail: Option<String>, times: u64) {
    let (level, mut text) = describe(notice);
    text.extend(detail.map(|detail| format!(": {detail}")));
    let alarm = if level == Level::Error { "ALARM: " } else { "" };
    match times {
        1 => log!(level, "{alarm}{text}"),
        _ => log!(level, "{alarm}{text} ({times} times since last logged)"),
    }
}
