//! Turns events into log lines, at a bounded rate.

use std::collections::HashMap;
use std::time::Duration;

use log::{Level, Record};
use sspp::{Instant, RateLimit};

use super::audit;
use super::port_wording::PortNews;
use super::wording::describe;
use crate::engine::{Event, Side};

const BURST: u32 = 10;
const INTERVAL: Duration = Duration::from_secs(60);

/// Something to log. Each has its own limit, so a flood of one cannot hide another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Notice {
    Engine(Event),
    PortFull(Side),
    Stalled,
    Port(Side, PortNews),
    Reloaded,
    ReloadRefused,
    KeyFileUnwritten,
    KeysOverdue,
    PlaintextMonitored,
}

/// What follows a notice's own words.
pub(super) enum Detail {
    None,
    Site(String),
    Text(String),
}

struct Tally {
    limit: RateLimit,
    unlogged: u64,
    /// Of the latest.
    detail: Detail,
}

#[derive(Default)]
pub(super) struct Reporter {
    tallies: HashMap<Notice, Tally>,
    /// When a limit lets out something that it has held back.
    flush_at: Option<Instant>,
}

impl Reporter {
    pub fn report(&mut self, notice: Notice, now: Instant) {
        self.report_in_detail(notice, Detail::None, now);
    }

    pub fn report_with(&mut self, notice: Notice, text: impl ToString, now: Instant) {
        self.report_in_detail(notice, Detail::Text(text.to_string()), now);
    }

    pub fn report_in_detail(&mut self, notice: Notice, detail: Detail, now: Instant) {
        let new =
            || Tally { limit: RateLimit::new(BURST, INTERVAL), unlogged: 0, detail: Detail::None };
        let tally = self.tallies.entry(notice).or_insert_with(new);
        tally.unlogged += 1;
        tally.detail = detail;
        self.flush_at = self.flush_at.into_iter().chain(tally.write_if_allowed(notice, now)).min();
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.flush_at
    }

    pub fn handle_timeout(&mut self, now: Instant) {
        if self.flush_at.is_some_and(|at| at <= now) {
            let waiting = self.tallies.iter_mut().filter(|(_, tally)| tally.unlogged > 0);
            self.flush_at =
                waiting.filter_map(|(&notice, tally)| tally.write_if_allowed(notice, now)).min();
        }
    }

    /// Logs all that the limits have held back.
    pub fn flush(&mut self) {
        for (notice, mut tally) in self.tallies.drain().filter(|(_, tally)| tally.unlogged > 0) {
            tally.write(notice);
        }
    }
}

impl Tally {
    /// Otherwise returns when it will be allowed.
    fn write_if_allowed(&mut self, notice: Notice, now: Instant) -> Option<Instant> {
        if !self.limit.allow(now) {
            return Some(self.limit.ready_at());
        }
        self.write(notice);
        None
    }

    fn write(&mut self, notice: Notice) {
        let (times, (level, mut text)) = (std::mem::take(&mut self.unlogged), describe(notice));
        if level > log::max_level() {
            return;
        }
        let mut fields = audit::fields(notice, times);
        match std::mem::replace(&mut self.detail, Detail::None) {
            Detail::None => {}
            Detail::Text(detail) => text += &format!(": {detail}"),
            Detail::Site(site) => {
                text += &format!(": site {site}");
                fields.push(("SSPP_SITE", site));
            }
        }
        if times > 1 {
            text += &format!(" ({times} times since last logged)");
        }
        let alarm = if level == Level::Error { "ALARM: " } else { "" };
        let (mut record, fields) = (Record::builder(), fields.as_slice());
        record.level(level).key_values(&fields);
        log::logger().log(&record.args(format_args!("{alarm}{text}")).build());
    }
}
