//! A field unit's alarms: what raises one, and which report is due to which master unit. Medium
//! access finds the moment.

use std::collections::BTreeMap;
use std::time::Duration;

use sspp::{Address, Alarm, Endpoint, Instant, RateLimit, Refusal};

use super::activity::Activity;
use super::drop_reason::DropReason;
use super::event::Event;
use super::line::{FragmentKind, NextFragment};
use super::settings::Settings;
use super::side::Side;

/// Anyone on the line can raise three kinds of alarm. With their repeats, the reports to one master
/// unit then take under 2 % of the line.
const BURST: u32 = 4;
const INTERVAL_CHARACTERS: usize = 6000;
const MIN_INTERVAL: Duration = Duration::from_secs(10);

/// Nothing answers a report, so each goes twice. If both are lost, the next handshake has the count.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Progress {
    New,
    Repeat,
    /// The repeat waits until the master unit is heard, since the line may be down.
    Sent,
    Done,
}

/// Of one kind of alarm, to one master unit. Each has its own limit, so a flood hides no other kind.
struct Report {
    master: Address,
    alarm: Alarm,
    progress: Progress,
    limit: RateLimit,
}

#[derive(Default)]
pub(super) struct Alarms {
    /// None at a master unit, which raises no alarms.
    masters: Vec<Address>,
    /// From when each has surely left the session that we had before our start.
    moved_on_at: BTreeMap<Address, Instant>,
    /// How long after our first session with it a frame on that one may still come.
    max_in_flight: Duration,
    interval: Duration,
    reports: Vec<Report>,
    is_plaintext_lost: bool,
    is_ciphertext_lost: bool,
}

impl Alarms {
    pub fn reconfigure(&mut self, settings: &Settings) {
        self.masters = settings.masters().iter().map(|ends| ends.master).collect();
        self.reports.retain(|report| self.masters.contains(&report.master));
        self.interval = settings.ciphertext.characters(INTERVAL_CHARACTERS).max(MIN_INTERVAL);
        self.max_in_flight = settings.session.max_delay + settings.session.handshake_time();
    }

    pub fn raise(&mut self, alarm: Alarm, endpoint: &mut Endpoint) {
        endpoint.raise_alarm(alarm, 1);
        for &master in &self.masters {
            match self.reports.iter_mut().find(|it| (it.master, it.alarm) == (master, alarm)) {
                Some(report) => report.progress = Progress::New,
                None => {
                    let limit = RateLimit::new(BURST, self.interval);
                    self.reports.push(Report { master, alarm, progress: Progress::New, limit });
                }
            }
        }
    }

    pub fn set_port_lost(&mut self, side: Side, is_lost: bool, endpoint: &mut Endpoint) {
        let is_lost = is_lost && !self.masters.is_empty();
        let state = match side {
            Side::Plaintext => &mut self.is_plaintext_lost,
            Side::Ciphertext => &mut self.is_ciphertext_lost,
        };
        match (side, std::mem::replace(state, is_lost), is_lost) {
            (Side::Plaintext, false, true) => self.raise(Alarm::PlaintextPortLost, endpoint),
            (Side::Plaintext, true, false) => self.raise(Alarm::PlaintextPortBack, endpoint),
            (Side::Ciphertext, false, true) => self.raise(Alarm::CiphertextPortLost, endpoint),
            _ => {}
        }
    }

    pub fn lacks_plaintext_port(&self) -> bool {
        self.is_plaintext_lost
    }

    pub fn handle(&mut self, activity: Activity, endpoint: &mut Endpoint, now: Instant) {
        match activity {
            _ if self.masters.is_empty() => {}
            Activity::Verified(master) => drop(self.moved_on_at.insert(master, now)),
            Activity::Event(Event::Protocol(sspp::Event::SessionOpened(master)), _) => {
                self.moved_on_at.entry(master).or_insert(now + self.max_in_flight);
            }
            _ => {}
        }
        match activity {
            Activity::Verified(master) | Activity::Authenticated(master) => {
                let is_sent =
                    |it: &&mut Report| (it.master, it.progress) == (master, Progress::Sent);
                self.reports
                    .iter_mut()
                    .filter(is_sent)
                    .for_each(|it| it.progress = Progress::Repeat);
            }
            Activity::Event(event, source) => {
                let source =
                    source.filter(|it| self.moved_on_at.get(it).is_some_and(|&at| at <= now));
                let has_session = || source.is_some_and(|it| endpoint.has_working_session(it, now));
                if let Some(alarm) = alarm_for(event, has_session) {
                    self.raise(alarm, endpoint);
                }
            }
            _ => {}
        }
    }

    /// The most pressing report that may go now. `latest` is the master unit that polled last.
    pub fn next(
        &self,
        latest: Option<Address>,
        endpoint: &Endpoint,
        now: Instant,
    ) -> Option<NextFragment> {
        let due = self.reports.iter().filter(|it| {
            let is_new = it.progress == Progress::New && it.limit.ready_at() <= now;
            (is_new || it.progress == Progress::Repeat)
                && endpoint.can_report_alarms(it.master, now)
        });
        let first = due.min_by_key(|it| (Some(it.master) != latest, it.progress, it.alarm))?;
        Some(NextFragment { peer: first.master, kind: FragmentKind::Alarm(first.alarm) })
    }

    pub fn on_sent(&mut self, master: Address, alarm: Alarm, now: Instant) {
        for report in self.reports.iter_mut().filter(|it| (it.master, it.alarm) == (master, alarm))
        {
            let is_first = report.progress == Progress::New && report.limit.allow(now);
            report.progress = if is_first { Progress::Sent } else { Progress::Done };
        }
    }

    pub fn next_deadline(&self, now: Instant) -> Option<Instant> {
        let new = self.reports.iter().filter(|report| report.progress == Progress::New);
        new.map(|report| report.limit.ready_at()).filter(|&at| at > now).min()
    }
}

/// `has_session` says whether we have a working one with the source of the message, which has left
/// the one from before our start.
fn alarm_for(event: Event, has_session: impl Fn() -> bool) -> Option<Alarm> {
    match event {
        Event::Protocol(sspp::Event::Refused(refusal)) => match refusal {
            Refusal::BadDataTag | Refusal::BadControlTag => Some(Alarm::BadMac),
            // A forger can name any session. Otherwise it is only that we have restarted.
            Refusal::UnknownSession => has_session().then_some(Alarm::BadMac),
            Refusal::Replayed => Some(Alarm::Replayed),
            Refusal::Late | Refusal::SlowHandshake => Some(Alarm::Late),
            _ => None,
        },
        Event::Dropped(DropReason::ForgedBroadcast, _) => Some(Alarm::BadMac),
        _ => None,
    }
}
