//! Moves the world on, and does to it what the plan and the adversary say.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use sspp::{Address, Instant};
use sspp_appliance::engine::Side;
use sspp_appliance::keys::KeyRecord;

use super::adversary::{Adversary, Injection};
use super::plan::{Attack, Damage, Fault, Plan};
use crate::noise::BitErrors;
use crate::random::random;
use crate::schedule::Schedule;
use crate::wire::earlier;
use crate::wiretap::{EMPTY_MESSAGE, END_MARKER, Kind, jamming};
use crate::world::breach::{Checker, Verdict};
use crate::world::checks::check_session;
use crate::world::line::Line;
use crate::world::tally::{Count, Tally};
use crate::world::{Observed, World};
use crate::{Link, MASTER};

/// The devices and the adversary look at the link this often.
const STEP_CHARACTERS: usize = 6;
const EMPTY_MESSAGES: usize = 500;
const RESTORE_TIME: Duration = Duration::from_millis(100);

/// What is wrong at one station.
struct Impairment {
    /// Shared with the tap on its wire.
    in_force: Rc<Cell<Option<Damage>>>,
    damage: Option<(Damage, Instant)>,
    image: BTreeMap<Address, KeyRecord>,
    /// An image has undone a change to this site's key, at either end.
    may_be_stale: bool,
}

impl Impairment {
    fn new(link: &mut Link, station: usize, mut rng: Rng) -> Self {
        let (in_force, format) = (Rc::new(Cell::new(None)), link.settings(station).ciphertext);
        let shared = Rc::clone(&in_force);
        let (mut previous, mut next_offset) = (0, 0);
        link.set_tap(station, move |octet| {
            let offset = next_offset;
            next_offset = if [previous, octet] == END_MARKER { 0 } else { offset + 1 };
            previous = octet;
            match shared.get() {
                None => Some(octet),
                Some(Damage::BitErrors { rate }) => {
                    BitErrors::new(rate, format, rng.fork()).pass(octet)
                }
                Some(Damage::LostOctets { rate }) => (rng.f64() >= rate).then_some(octet),
                Some(Damage::Collision) => Some(octet ^ rng.u8(1..)),
                Some(Damage::Clipped { len }) => (offset >= len).then_some(octet),
                Some(Damage::Cut) => None,
            }
        });
        Self {
            in_force,
            damage: None,
            image: link.disk(station).records.clone(),
            may_be_stale: false,
        }
    }

    fn update(&self, is_blocked: bool, now: Instant) {
        let damage = self.damage.filter(|&(_, until)| now < until).map(|(damage, _)| damage);
        self.in_force.set(if is_blocked { Some(Damage::Cut) } else { damage });
    }
}

pub(super) struct Injector<'a> {
    pub world: World<'a>,
    pub adversary: Adversary,
    pub rng: Rng,
    /// The master sends nothing before this.
    pub idle_until: Instant,
    /// The only fault is a flood, which must cost no session.
    pub is_flooded: bool,
    /// When something of the adversary's was last seen on its way, or octets last collided.
    jammed_at: Instant,
    /// When the long streams so far will have crossed.
    drained_at: Instant,
    line: &'a Line,
    /// By station.
    impairments: Vec<Impairment>,
    /// A station, and its fault or else the end of its outage.
    pub schedule: Schedule<(usize, Option<Fault>)>,
}

impl<'a> Injector<'a> {
    pub fn new(plan: &'a Plan, is_traced: bool) -> Self {
        let (line, mut rng) = (&plan.line, Rng::with_seed(!plan.line.spec.seed));
        let mut world = World::new(line, rng.fork(), is_traced);
        line.stations().for_each(|station| world.link.disk(station).task_time = plan.disk_time);
        let impairment = |station| Impairment::new(&mut world.link, station, rng.fork());
        Self {
            impairments: line.stations().map(impairment).collect(),
            world,
            adversary: Adversary::new(line, rng.fork()),
            rng,
            idle_until: Instant::ORIGIN,
            is_flooded: false,
            jammed_at: Instant::ORIGIN,
            drained_at: Instant::ORIGIN,
            line,
            schedule: Schedule::new(),
        }
    }

    pub fn into_tally(mut self) -> Tally {
        self.world.tally.add(Count::FramesPlanted, self.adversary.frames_planted);
        self.world.into_tally()
    }

    fn next_due(&self) -> Option<Instant> {
        let others = earlier(self.world.devices.next_due(), self.adversary.next_due());
        earlier(self.schedule.next_due(), others)
    }

    pub fn pause(&mut self, duration: Duration) -> Verdict {
        let until = self.world.now() + duration;
        while self.world.now() < until {
            self.step(until)?;
        }
        Ok(())
    }

    pub fn step(&mut self, limit: Instant) -> Verdict {
        self.act()?;
        let (now, step) = (self.world.now(), self.line.characters(STEP_CHARACTERS));
        let look_at = self.world.link.next_activity().map(|at| at.max(now) + step);
        let until = earlier(look_at, self.next_due()).map_or(limit, |at| at.min(limit));
        let collided = self.world.link.collisions();
        self.world.link.run_for(until.since(now));
        if self.world.link.is_injecting() || self.world.link.collisions() > collided {
            self.jammed_at = until;
        }
        for station in self.line.stations() {
            let Observed { messages, events } = self.world.observe(station)?;
            for message in messages {
                // A flood, or an answer to it, can collide with a rekey's last message. That is
                // jamming, which nothing stops.
                let began_at = message.left_at
                    - self
                        .line
                        .characters(message.octets.len() + STEP_CHARACTERS + message.marker_len());
                let may_end_rekey = message.kind == Kind::Beg
                    || (message.kind == Kind::Fragment && self.line.is_master(station));
                self.is_flooded &= !(may_end_rekey && began_at <= self.jammed_at);
                self.adversary.overhear(message, &self.world.monitors[station].recent, until);
            }
            events.into_iter().filter(|_| self.is_flooded).try_for_each(check_session)?;
        }
        Ok(())
    }

    /// Does all that is due.
    pub fn act(&mut self) -> Verdict {
        let now = self.world.now();
        while let Some((station, fault)) = self.schedule.take_due(now) {
            let free_at = self.world.devices.free_at(station);
            match fault {
                // A unit that started inside a frame could find another in the rest, by chance.
                None | Some(Fault::Burst) if now < free_at => {
                    self.schedule.add(free_at, (station, fault))
                }
                None => self.world.power_on(station),
                Some(fault) => self.inject(station, fault)?,
            }
        }
        self.world.send_due();
        while let Some(Injection { from, octets }) = self.adversary.take_due(now) {
            self.world.trace_octets(from, "injected", &octets);
            self.world.tally.add(Count::MessagesInjected, 1);
            self.world.link.inject(from, &octets);
        }
        for (station, impairment) in self.impairments.iter().enumerate() {
            impairment.update(self.adversary.blocks(station, now), now);
        }
        Ok(())
    }

    /// The faults stop, and what is under way runs out.
    pub fn heal(&mut self) -> Verdict {
        self.schedule.retain(|(_, fault)| fault.is_none());
        self.adversary.withdraw();
        for station in self.line.stations() {
            self.impairments[station].damage = None;
            self.world.devices.by_station[station].impersonates = false;
            self.world.link.line(station).stalled_until = self.world.link.now();
        }
        while let Some(at) = self.next_due() {
            self.pause(at.since(self.world.now()) + self.line.characters(1))?;
        }
        self.pause(self.drained_at.since(self.world.now()))?;
        while self.world.link.is_injecting() {
            self.pause(self.line.characters(STEP_CHARACTERS))?;
        }
        Ok(())
    }

    pub fn inject(&mut self, station: usize, fault: Fault) -> Verdict {
        self.world.trace(station, format_args!("fault {fault:?}"));
        let World { link, devices, tally, .. } = &mut self.world;
        tally.add(Count::Faults, 1);
        let now = link.now();
        match fault {
            Fault::Damage { damage, lasts } => {
                self.impairments[station].damage = Some((damage, now + lasts))
            }
            Fault::InsertedOctets { len } => {
                link.hand_over(station, Side::Ciphertext, &random(&mut self.rng, len));
            }
            Fault::Stall { lasts } => link.line(station).stalled_until = now + lasts,
            Fault::EmptyMessages => {
                link.hand_over(station, Side::Ciphertext, &EMPTY_MESSAGE.repeat(EMPTY_MESSAGES));
            }
            Fault::Burst => {
                for transmission in devices.burst(station) {
                    // Unlike frames, what waits of a stream does not go stale.
                    let len = transmission.frame.octets.len() * usize::from(self.line.is_stream());
                    self.drained_at = self.drained_at.max(now) + self.line.slow_characters(2 * len);
                    self.world.hand_over(transmission);
                }
            }
            Fault::Unsolicited => {
                let transmission = devices.unsolicited(station);
                devices.send(transmission, now);
            }
            Fault::Impersonate { pause } if self.line.sites().len() > 1 => {
                let site = if self.line.is_master(station) { 2 } else { station };
                devices.by_station[site].impersonates = true;
                if let Some(pause) = pause.filter(|_| !self.line.is_clear(site)) {
                    self.adversary.intercept(site, Attack::Pause(pause));
                }
            }
            Fault::Impersonate { .. } => {}
            Fault::Obstruct { jams, lasts, delay } => {
                if jams {
                    let len = lasts.div_duration_f64(self.line.characters(1)) as usize;
                    link.inject(usize::from(self.line.is_master(station)), &jamming(len));
                } else {
                    self.restart(station, false, Duration::ZERO)?;
                    for other in self.line.stations().filter(|&other| other != station) {
                        self.impairments[other].damage = Some((Damage::Cut, now + lasts));
                    }
                }
                self.adversary.intercept(station, Attack::DelayData(delay));
            }
            Fault::Impatience => devices.give_up(),
            Fault::Idle { lasts } => self.idle_until = now + lasts,
            Fault::Restart { is_orderly, down_for } => {
                self.restart(station, is_orderly, down_for)?
            }
            Fault::DamageTable if link.is_on(station) => {
                let peers = link.settings(station).peers.iter().map(|peer| peer.address);
                let (peers, choice) = (Vec::from_iter(peers), self.rng.usize(..));
                link.operate(station, |engine, _| {
                    peers.iter().for_each(|&peer| engine.damage_table(peer, choice))
                });
                tally.add(Count::TablesDamaged, 1);
            }
            Fault::DamageTable => {}
            Fault::TakeImage => {
                self.impairments[station].image = link.disk(station).records.clone()
            }
            Fault::RestoreImage => self.restore_image(station)?,
            Fault::Rotate { is_by_idle } => {
                let idle = self.line.other_master(devices.master).filter(|_| is_by_idle);
                let master = idle.unwrap_or(devices.master);
                let site = if self.line.is_master(station) { 1 } else { station };
                link.is_on(master).then(|| self.world.rotate(master, site));
            }
            Fault::Takeover => {
                devices.hand_over();
                self.world.note_change_of_master();
            }
            Fault::Readdress => self.adversary.readdress(self.line, now),
            Fault::Intercept(attack) => {
                devices.by_station[station].must_be_long |= attack == Attack::Plant;
                self.adversary.intercept(station, attack);
            }
            Fault::Replay { count } => (0..count).for_each(|_| self.adversary.replay(None, now)),
            Fault::Reflect => self.adversary.replay(Some(station), now),
            Fault::Splice => self.adversary.splice(now),
        }
        Ok(())
    }

    /// The site's key at this master unit, and the site's own.
    fn records(&mut self, master: usize, site: usize) -> [KeyRecord; 2] {
        let link = &mut self.world.link;
        let (peer, primary) =
            (link.address_at(master, site), link.settings(MASTER).session.address);
        let (own, standby) = link.disk(site).records[&primary].clone().split();
        [
            link.disk(master).records[&peer].clone(),
            standby.filter(|_| master != MASTER).unwrap_or(own),
        ]
    }

    pub fn restart(&mut self, station: usize, is_orderly: bool, mut down_for: Duration) -> Verdict {
        if !self.world.link.is_on(station) {
            return Ok(());
        }
        self.world.tally.add(Count::Restarts, 1);
        if is_orderly {
            self.world.link.shut_down(station);
            // Closing a port waits for its output.
            down_for += self.line.poll_timeout();
        } else {
            self.world.link.power_off(station);
            self.world.note_cut_off(station)?;
        }
        self.schedule.add(self.world.now() + down_for, (station, None));
        Ok(())
    }

    fn restore_image(&mut self, station: usize) -> Verdict {
        self.restart(station, false, RESTORE_TIME)?;
        self.world.tally.add(Count::ImagesRestored, 1);
        let image = self.impairments[station].image.clone();
        let before = std::mem::replace(&mut self.world.link.disk(station).records, image);
        for site in self.line.protected_sites() {
            let peer = match self.line.is_master(station) {
                true => self.world.link.address_at(station, site),
                false if station == site => self.world.link.settings(MASTER).session.address,
                false => continue,
            };
            let is_undone = !before[&peer].has_same_keys(&self.impairments[station].image[&peer]);
            self.impairments[site].may_be_stale |= is_undone;
        }
        Ok(())
    }

    /// Only a stale image may leave a master unit without a site's key. That takes a visit, with
    /// that unit's key. Returns the sites that were visited.
    pub fn visit_stale_sites(&mut self) -> Verdict<Vec<usize>> {
        let mut visited = Vec::new();
        for site in self.line.protected_sites() {
            let records = Vec::from_iter(self.line.masters().map(|at| self.records(at, site)));
            let fits = |[held, own]: &[KeyRecord; 2]| {
                held.key == own.key || held.next.as_ref().is_some_and(|next| next.key == own.key)
            };
            if records.iter().all(fits) {
                continue;
            }
            let is_excused = self.impairments[site].may_be_stale;
            Checker::Recovery.require(is_excused, format_args!("site {site} is locked out"))?;
            self.world.trace(site, format_args!("visited"));
            self.world.tally.add(Count::ExcusedStaleImage, 1);
            self.restart(site, false, RESTORE_TIME)?;
            // A recording of the site's old life could still move a master unit on to its next key.
            let mut keys = records.into_iter().map(|[held, _]| held.promoted().unwrap_or(held));
            let record = keys.next().expect("a line has a master").with_standby(keys.next());
            self.world.link.disk(site).records.values_mut().for_each(|own| *own = record.clone());
            self.impairments[site].may_be_stale = false;
            visited.push(site);
        }
        Ok(visited)
    }
}
