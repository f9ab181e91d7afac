//! A master unit counts no alarm that the site did not raise, whatever is forged or replayed.

use std::collections::BTreeMap;

use sspp::{Alarm, Refusal};
use sspp_appliance::engine::{DropReason, Event};

use crate::world::breach::{Checker, Verdict};

/// A unit keeps this many events of one turn, and drops the rest.
const MAX_EVENTS: usize = 256;

/// Of one site, in all its lives.
#[derive(Default)]
pub struct AlarmLedger {
    raised: BTreeMap<Alarm, u64>,
    /// By each master unit's station, since that unit started.
    learned: BTreeMap<(usize, Alarm), u64>,
}

impl AlarmLedger {
    pub fn note_raised(&mut self, alarm: Alarm) {
        *self.raised.entry(alarm).or_default() += 1;
    }

    /// The site's own, as its log would have them.
    pub fn note_events(&mut self, events: &[Event]) {
        use Refusal::*;
        for event in events {
            self.note_raised(match event {
                Event::Protocol(sspp::Event::Refused(refusal)) => match refusal {
                    BadDataTag | BadControlTag | UnknownSession => Alarm::BadMac,
                    Replayed => Alarm::Replayed,
                    Late | SlowHandshake => Alarm::Late,
                    _ => continue,
                },
                Event::Dropped(DropReason::ForgedBroadcast, _) => Alarm::BadMac,
                _ => continue,
            });
        }
        // A refusal may be among those that were dropped.
        if events.len() >= MAX_EVENTS {
            for alarm in [Alarm::BadMac, Alarm::Replayed, Alarm::Late] {
                self.note_raised(alarm);
            }
        }
    }

    /// It will be told again of what the site has counted so far.
    pub fn note_restart_of(&mut self, master: usize) {
        self.learned.retain(|&(station, _), _| station != master);
    }

    pub fn learned(&self, master: usize, alarm: Alarm) -> u64 {
        self.learned.get(&(master, alarm)).copied().unwrap_or(0)
    }

    pub fn note_learned(&mut self, master: usize, alarm: Alarm, count: u32) -> Verdict {
        let learned = self.learned(master, alarm) + u64::from(count);
        self.learned.insert((master, alarm), learned);
        let raised = self.raised.get(&alarm).copied().unwrap_or(0);
        Checker::Alarm.require(
            learned <= raised,
            format_args!("{learned} of {alarm:?} were counted, and the site raised {raised}"),
        )
    }
}
