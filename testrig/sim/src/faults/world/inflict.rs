//! Does to the link what the plan says.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use sspp::{Address, Instant};
use sspp_appliance::engine::{Goal, Side};
use sspp_appliance::keys::KeyRecord;

use super::{Action, World};
use crate::Link;
use crate::faults::breach::{Checker, Verdict};
use crate::faults::frames::random;
use crate::faults::line::MASTER;
use crate::faults::plan::{Damage, Fault, Trick};
use crate::faults::tally::Count;
use crate::faults::wiretap::{EMPTY_MESSAGE, jamming};
use crate::noise::BitErrors;

const GUSH_MESSAGES: usize = 500;
const BURST_FRAMES: usize = 300;
const RESTORE_TIME: Duration = Duration::from_millis(100);

/// What is wrong at one station.
pub(super) struct Harm {
    /// Shared with the tap on its wire.
    in_force: Rc<Cell<Option<Damage>>>,
    damage: Option<(Damage, Instant)>,
    image: BTreeMap<Address, KeyRecord>,
    /// An image has undone a change to this site's key, at either end.
    may_be_stale: bool,
}

impl Harm {
    pub fn new(link: &mut Link, station: usize, mut rng: Rng) -> Self {
        let (in_force, format) = (Rc::new(Cell::new(None)), link.settings(station).ciphertext);
        let shared = Rc::clone(&in_force);
        link.set_tap(station, move |octet| match shared.get() {
            None => Some(octet),
            Some(Damage::BitErrors { rate }) => {
                BitErrors::new(rate, format, rng.fork()).pass(octet)
            }
            Some(Damage::LostOctets { rate }) => (rng.f64() >= rate).then_some(octet),
            Some(Damage::Collision) => Some(octet ^ rng.u8(1..)),
            Some(Damage::Cut) => None,
        });
        Self {
            in_force,
            damage: None,
            image: link.disk(station).records.clone(),
            may_be_stale: false,
        }
    }

    pub fn update(&self, is_blocked: bool, now: Instant) {
        let damage = self.damage.filter(|&(_, until)| now < until).map(|(damage, _)| damage);
        self.in_force.set(if is_blocked { Some(Damage::Cut) } else { damage });
    }

    pub fn mend(&mut self) {
        self.damage = None;
    }
}

impl World<'_> {
    pub(super) fn inflict(&mut self, station: usize, fault: Fault) -> Verdict {
        self.trace(station, || format!("fault {fault:?}"));
        self.tally.add(Count::Faults, 1);
        let now = self.now();
        match fault {
            Fault::Damage { damage, lasts } => {
                self.harms[station].damage = Some((damage, now + lasts))
            }
            Fault::InsertedOctets { len } => {
                self.link.hand_over(station, Side::Ciphertext, &random(&mut self.rng, len));
            }
            Fault::Stall { lasts } => self.link.line(station).stalled_until = now + lasts,
            Fault::Gush => {
                self.link.hand_over(
                    station,
                    Side::Ciphertext,
                    &EMPTY_MESSAGE.repeat(GUSH_MESSAGES),
                );
            }
            Fault::Burst => {
                for _ in 0..BURST_FRAMES {
                    let (to, frame) = self.devices.unasked(station);
                    self.link.hand_over(station, Side::Plaintext, &frame.octets);
                    self.note_sent(station, Some(to), frame, now);
                }
            }
            Fault::Unsolicited => {
                let (to, frame) = self.devices.unasked(station);
                self.schedule(now, station, Action::Send(Some(to), frame));
            }
            Fault::Impersonate { pause } => self.impersonation = Some(pause.map(Trick::Pause)),
            Fault::Obstruct { jams, lasts, delay } => {
                if jams {
                    let len = lasts.div_duration_f64(self.line.characters(1)) as usize;
                    self.link.inject(usize::from(station == MASTER), &jamming(len));
                } else {
                    self.restart(station, false, Duration::ZERO)?;
                    for other in self.line.stations().filter(|&other| other != station) {
                        self.harms[other].damage = Some((Damage::Cut, now + lasts));
                    }
                }
                self.adversary.lay_ambush(station, Trick::DelayData(delay));
            }
            Fault::Impatience => self.awaited = None,
            Fault::Idle { lasts } => self.idle_until = now + lasts,
            Fault::Restart { is_orderly, down_for } => {
                self.restart(station, is_orderly, down_for)?
            }
            Fault::TakeImage => self.harms[station].image = self.link.disk(station).records.clone(),
            Fault::RestoreImage => self.restore_image(station)?,
            Fault::Rotate => self.rotate(station.max(1)),
            Fault::Ambush(trick) => self.adversary.lay_ambush(station, trick),
            Fault::Replay { count } => (0..count).for_each(|_| self.adversary.replay(None, now)),
            Fault::Reflect => self.adversary.replay(Some(station), now),
            Fault::Splice => self.adversary.splice(now),
        }
        Ok(())
    }

    fn unit_address(&self, station: usize) -> Address {
        self.link.settings(station).session.address
    }

    pub(super) fn restart(
        &mut self,
        station: usize,
        is_orderly: bool,
        mut down_for: Duration,
    ) -> Verdict {
        if !self.link.is_on(station) {
            return Ok(());
        }
        self.tally.add(Count::Restarts, 1);
        if is_orderly {
            self.link.shut_down(station);
            // Closing a port waits for its output.
            down_for += self.line.poll_timeout();
        } else {
            self.link.power_off(station);
            self.note_cut_off(station)?;
        }
        self.schedule(self.now() + down_for, station, Action::PowerOn);
        Ok(())
    }

    pub(super) fn power_on(&mut self, station: usize) {
        self.trace(station, || "power on".into());
        self.link.power_on(station);
        self.watches[station].port.note_restart();
        self.watches.iter_mut().for_each(|watch| watch.chatter.note_errand());
        if self.is_rotating() {
            self.watches.iter_mut().for_each(|watch| watch.disk.note_rotation());
        }
    }

    pub(super) fn is_rotating(&mut self) -> bool {
        self.link.disk(MASTER).records.values().any(|record| record.next.is_some())
    }

    fn restore_image(&mut self, station: usize) -> Verdict {
        self.restart(station, false, RESTORE_TIME)?;
        self.tally.add(Count::ImagesRestored, 1);
        let image = self.harms[station].image.clone();
        let before = std::mem::replace(&mut self.link.disk(station).records, image);
        for site in self.line.units().into_iter().skip(1) {
            let peer = self.unit_address(if station == MASTER { site } else { MASTER });
            let is_undone = (station == MASTER || station == site)
                && !before[&peer].has_same_keys(&self.harms[station].image[&peer]);
            self.harms[site].may_be_stale |= is_undone;
        }
        Ok(())
    }

    fn rotate(&mut self, site: usize) {
        let peer = self.unit_address(site);
        let give =
            |link: &mut Link| link.operate(MASTER, |unit, _| unit.give_order(peer, Goal::Rotate));
        if self.link.is_on(MASTER) && give(&mut self.link).is_ok() {
            for station in [MASTER, site] {
                self.watches[station].disk.note_rotation();
                self.watches[station].chatter.note_errand();
            }
        }
    }

    /// Only a stale image may leave the master unit without a site's key. That takes a visit, with
    /// the master unit's key. Returns the sites that were visited.
    pub(super) fn visit_stale_sites(&mut self) -> Verdict<Vec<usize>> {
        let (master, mut visited) = (self.unit_address(MASTER), Vec::new());
        for site in self.line.units().into_iter().skip(1) {
            let peer = self.unit_address(site);
            let held = self.link.disk(MASTER).records[&peer].clone();
            let key = &self.link.disk(site).records[&master].key;
            if held.key == *key || held.next.as_ref().is_some_and(|next| next.key == *key) {
                continue;
            }
            let is_excused = self.harms[site].may_be_stale;
            Checker::Recovery.require(is_excused, || format!("site {site} is locked out"))?;
            self.trace(site, || "visited".into());
            self.tally.add(Count::ExcusedStaleImage, 1);
            self.restart(site, false, RESTORE_TIME)?;
            self.link.disk(site).records.insert(master, KeyRecord { next: None, ..held });
            self.harms[site].may_be_stale = false;
            visited.push(site);
        }
        Ok(visited)
    }
}
