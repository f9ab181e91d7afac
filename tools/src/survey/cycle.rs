//! Works out the master's schedule from how often, and when, each poll was heard.

use std::time::Duration;

use super::census::Poll;
use super::findings::Findings;
use super::frame::RequestKey;

/// A master that never rests for longer than this is polling flat out.
const MAX_ROUND_ROBIN_PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub address: u16,
    pub request_key: RequestKey,
    pub poll: &'a Poll,
}

impl Entry<'_> {
    pub fn count(&self) -> u64 {
        self.poll.request_bytes.count
    }
}

/// It holds only polls that were answered. The times are `None` for a capture.
pub struct Cycle<'a> {
    /// In the order heard. There is at least one.
    pub polls: Vec<Entry<'a>>,
    /// Those asked less often, the commonest first.
    pub extras: Vec<Entry<'a>>,
    pub rounds: u64,
    pub period: Option<Duration>,
    /// After each exchange.
    pub pause: Option<Duration>,
    pub is_round_robin: bool,
}

impl<'a> Cycle<'a> {
    pub fn of(findings: &'a Findings) -> Option<Self> {
        let entries = findings.census.sites.iter().flat_map(|(&address, site)| {
            site.polls.iter().map(move |(&request_key, poll)| Entry { address, request_key, poll })
        });
        let mut entries: Vec<_> = entries.filter(|it| it.poll.response_bytes.count > 0).collect();
        entries.sort_by_key(|entry| (std::cmp::Reverse(entry.count()), entry.poll.rank));
        // By answers, since retries swell the count of a site that is hard to reach.
        let rounds = entries.iter().map(|entry| entry.poll.response_bytes.count).max()?;
        // The survey may begin and end in mid-cycle, and noise takes some.
        let in_cycle =
            |entry: &Entry| entry.count() + 1 >= rounds || 3 * entry.count() > 2 * rounds;
        let (mut polls, extras): (Vec<_>, _) = entries.into_iter().partition(in_cycle);
        polls.sort_by_key(|entry| entry.poll.rank);

        let sorted = |time: fn(&Poll) -> Option<Duration>| {
            let times = polls.iter().filter_map(|entry| findings.span.and(time(entry.poll)));
            let mut times: Vec<_> = times.collect();
            times.sort();
            times
        };
        let (periods, pauses) =
            (sorted(|it| it.intervals.median()), sorted(|it| it.pauses.median()));
        let is_brief = |pause: &Duration| *pause <= MAX_ROUND_ROBIN_PAUSE;
        let brief: Vec<_> = pauses.iter().copied().filter(is_brief).collect();
        let is_round_robin = brief.len() == pauses.len();
        let pause = brief.iter().sum::<Duration>().checked_div(brief.len() as u32);
        let period = periods.get(periods.len() / 2).copied();
        Some(Self { polls, extras, rounds, period, pause, is_round_robin })
    }
}
