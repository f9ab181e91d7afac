//! Turns events into log lines, at a bounded rate.

use std::collections::HashMap;
use std::time::Duration;

use log::{Level, Record};
use sspp::{Instant, RateLimit, SiteAlarm};

use super::audit;
use super::wording::{Notice, describe};
use crate::engine::Event;

const BURST: u32 = 10;
const INTERVAL: Duration = Duration::from_secs(60);
/// Each site has its own limit, and noise reaches them all.
const SITE_ALARM_INTERVAL: Duration = Duration::from_secs(600);

impl Notice {
    /// Addresses share a limit, since a device can send any number of them.
    fn kind(self) -> Self {
        match self {
            Self::Engine(Event::Dropped(reason, _)) => Self::Engine(Event::Dropped(reason, None)),
            Self::Engine(Event::Protocol(sspp::Event::Alarm(news))) => {
                Self::Engine(Event::Protocol(sspp::Event::Alarm(SiteAlarm { count: 0, ..news })))
            }
            other => other,
        }
    }

    /// How many events it stands for, and the interval of its limit.
    fn weight(self) -> (u64, Duration) {
        match self {
            Self::Engine(Event::Protocol(sspp::Event::Alarm(news))) => {
                (news.count.into(), SITE_ALARM_INTERVAL)
            }
            _ => (1, INTERVAL),
        }
    }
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
    /// The latest of its kind, and that one's detail.
    notice: Notice,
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
        let (times, interval) = notice.weight();
        let limit = RateLimit::new(BURST, interval);
        let new = Tally { limit, unlogged: 0, notice, detail: Detail::None };
        let tally = self.tallies.entry(notice.kind()).or_insert(new);
        (tally.unlogged, tally.notice, tally.detail) = (tally.unlogged + times, notice, detail);
        self.flush_at = self.flush_at.into_iter().chain(tally.write_if_allowed(now)).min();
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.flush_at
    }

    pub fn handle_timeout(&mut self, now: Instant) {
        if self.flush_at.is_some_and(|at| at <= now) {
            let waiting = self.tallies.values_mut().filter(|tally| tally.unlogged > 0);
            self.flush_at = waiting.filter_map(|tally| tally.write_if_allowed(now)).min();
        }
    }

    /// Logs all that the limits have held back.
    pub fn flush(&mut self) {
        for (_, mut tally) in self.tallies.drain().filter(|(_, tally)| tally.unlogged > 0) {
            tally.write();
        }
    }
}

impl Tally {
    /// Otherwise returns when it will be allowed.
    fn write_if_allowed(&mut self, now: Instant) -> Option<Instant> {
        if !self.limit.allow(now) {
            return Some(self.limit.ready_at());
        }
        self.write();
        None
    }

    fn write(&mut self) {
        let notice = self.notice;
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
