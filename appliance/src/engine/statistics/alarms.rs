//! What a master unit has learned of one site's alarms.

use std::time::Duration;

use sspp::{Alarm, Instant, SiteAlarm};

/// Long enough for a monitoring system to look three times.
const WARNING_TIME: Duration = Duration::from_secs(15 * 60);
/// A line that has damaged a message here within this time may as well have done so at the site.
const NOISE_MEMORY: Duration = Duration::from_secs(3600);

/// Of one kind of alarm.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct AlarmHealth {
    pub count: u64,
    /// What the site had counted by our first session with it.
    pub earlier: u64,
    /// Since we learned of the latest in `count`.
    pub age: Option<Duration>,
    /// It may be an attack, and is recent.
    pub is_warning: bool,
}

#[derive(Clone, Copy, Default)]
struct Learned {
    count: u64,
    earlier: u64,
    last_at: Option<Instant>,
    warns_until: Instant,
}

#[derive(Default)]
pub(super) struct LearnedAlarms([Learned; Alarm::ALL.len()]);

impl LearnedAlarms {
    /// `damaged_at` is when we last saw a sign of noise ourselves.
    pub fn add(&mut self, news: SiteAlarm, damaged_at: Option<Instant>, now: Instant) {
        let Some(learned) = self.0.get_mut(news.alarm as usize) else { return };
        if news.is_earlier {
            learned.earlier += u64::from(news.count);
            return;
        }
        (learned.count, learned.last_at) = (learned.count + u64::from(news.count), Some(now));
        let is_suspect = match news.alarm {
            Alarm::BadMac => damaged_at.is_none_or(|at| now.since(at) > NOISE_MEMORY),
            other => matches!(other, Alarm::Replayed | Alarm::Late),
        };
        if is_suspect {
            learned.warns_until = now + WARNING_TIME;
        }
    }

    /// In the order of [`Alarm::ALL`].
    pub fn health(&self, now: Instant) -> [AlarmHealth; Alarm::ALL.len()] {
        self.0.map(|Learned { count, earlier, last_at, warns_until }| AlarmHealth {
            count,
            earlier,
            age: last_at.map(|at| now.since(at)),
            is_warning: now < warns_until,
        })
    }
}
