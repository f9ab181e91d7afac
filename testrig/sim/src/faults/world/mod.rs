//! One run: polls under the plan's faults, then recovery, a siege, and recovery again.

mod inflict;
mod observe;

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::time::Duration;

use fastrand::Rng;
use sspp::{Instant, Suite};
use sspp_appliance::engine::{Diagnosis, Side};

use super::adversary::{Adversary, Injection};
use super::breach::{Checker, Verdict};
use super::checks::{Keystreams, Recovery, check_status, check_turns};
use super::devices::Devices;
use super::frames::Frame;
use super::line::{BATCH_PERIOD, Line, MASTER, one_in};
use super::plan::{Fault, Plan, Trick};
use super::tally::{Count, Tally};
use crate::Link;
use crate::wire::earlier;
use inflict::Harm;
use observe::Watch;

/// The devices and the adversary look at the link this often.
const STEP_CHARACTERS: usize = 6;
/// How many polls a site with a stale image goes without before someone visits it.
const POLLS_BEFORE_VISIT: usize = 10;
/// A Modbus broadcast has no answer, so the master pauses instead.
const BROADCAST_PAUSE_CHARACTERS: usize = 200;
const CALM_POLLS: usize = 12;
const POLLS_OF_DEAD_SITE: usize = 10;
const STALLED_POLLS: usize = 4;
/// The release guard can follow a spoilt Modbus frame for 1024 octets, which 128 polls bring.
const POLLS_TO_REGAIN_EARLY_RELEASE: usize = 140;
/// A frame that is held back can begin during its message's end marker.
const EARLY_CHARACTERS: usize = 4;

enum Action {
    Inflict(Fault),
    PowerOn,
    /// The station's device sends this, to one station or to every drop.
    Send(Option<usize>, Frame),
}

/// What the master waits for.
struct Poll {
    site: usize,
    request: Frame,
    /// Once the site's device has made it.
    answer: Option<Frame>,
}

pub(super) struct World<'a> {
    plan: &'a Plan,
    line: &'a Line,
    link: Link,
    rng: Rng,
    devices: Devices<'a>,
    adversary: Adversary,
    /// By station.
    harms: Vec<Harm>,
    watches: Vec<Watch<'a>>,
    keystreams: Keystreams<'a>,
    /// By time and then by serial number, each with its station.
    agenda: BTreeMap<(Instant, u64), (usize, Action)>,
    serial: u64,
    awaited: Option<Poll>,
    /// In the storm a master moves on at any frame from the site, which makes for more collisions.
    needs_right_answer: bool,
    /// The next site to answer is to hide another's frame, and its message to meet this trick.
    impersonation: Option<Option<Trick>>,
    idle_until: Instant,
    is_besieged: bool,
    is_traced: bool,
    tally: Tally,
}

impl<'a> World<'a> {
    pub fn new(plan: &'a Plan, is_traced: bool) -> Self {
        let (line, mut rng) = (&plan.line, Rng::with_seed(!plan.line.spec.seed));
        let mut link = Link::unpowered(line.spec.clone());
        line.stations().for_each(|station| link.disk(station).task_time = plan.disk_time);
        Self {
            plan,
            line,
            devices: Devices::new(line, rng.fork()),
            adversary: Adversary::new(line, rng.fork()),
            harms: line.stations().map(|at| Harm::new(&mut link, at, rng.fork())).collect(),
            watches: line.stations().map(|station| Watch::new(line, station)).collect(),
            keystreams: Keystreams::new(line),
            link,
            rng,
            agenda: BTreeMap::new(),
            serial: 0,
            awaited: None,
            needs_right_answer: false,
            impersonation: None,
            idle_until: Instant::ORIGIN,
            is_besieged: false,
            is_traced,
            tally: Tally::default(),
        }
    }

    pub fn now(&self) -> Instant {
        self.link.now()
    }

    pub fn into_tally(mut self) -> Tally {
        self.tally.add(Count::Seeds, 1);
        self.tally.add(Count::SimulatedSeconds, self.now().since(Instant::ORIGIN).as_secs());
        self.tally.add(Count::CollidedOctets, self.link.collisions());
        self.tally.add(Count::FramesPlanted, self.adversary.frames_planted);
        self.tally.add(Count::KeystreamsCompared, self.keystreams.samples());
        self.tally
    }

    fn trace(&self, station: usize, what: impl FnOnce() -> String) {
        if self.is_traced {
            println!(
                "{:12.6} {station} {}",
                self.now().since(Instant::ORIGIN).as_secs_f64(),
                what()
            );
        }
    }

    fn trace_phase(&self, name: impl fmt::Display) {
        self.trace(MASTER, || format!("== {name}"));
    }

    pub fn run(&mut self) -> Verdict {
        self.trace_phase(self.line);
        self.line.units().into_iter().for_each(|station| self.link.power_on(station));
        self.storm()?;
        self.heal()?;
        self.recover()?;
        self.keep_calm()?;
        self.stall()?;
        self.replay_handshakes()?;
        self.besiege()?;
        self.pause(self.line.poll_timeout())?;
        self.watches.iter_mut().try_for_each(|watch| watch.port.finish(false, &mut self.tally))
    }

    fn storm(&mut self) -> Verdict {
        let mut faults: VecDeque<_> = self.plan.faults.iter().collect();
        for poll in 0..self.plan.polls {
            self.pause(self.idle_until.since(self.now()))?;
            while let Some(planned) = faults.front().filter(|planned| planned.poll == poll) {
                // An ambush must have the whole of a message.
                let is_ambush = matches!(planned.fault, Fault::Ambush(_) | Fault::Obstruct { .. });
                let at = self.now() + if is_ambush { Duration::ZERO } else { planned.after };
                self.schedule(at, planned.station, Action::Inflict(planned.fault));
                faults.pop_front();
            }
            self.act()?;
            if poll % POLLS_BEFORE_VISIT == 0 {
                self.visit_stale_sites()?;
            }
            if self.line.carries_broadcasts() && one_in(&mut self.rng, 20) {
                self.broadcast()?;
            } else {
                let site = self.rng.usize(1..self.line.stations().end);
                self.poll(site)?;
            }
        }
        Ok(())
    }

    /// The faults stop, and what is under way runs out.
    fn heal(&mut self) -> Verdict {
        self.trace_phase("heal");
        self.needs_right_answer = true;
        self.agenda.retain(|_, (_, action)| !matches!(action, Action::Inflict(_)));
        self.impersonation = None;
        self.adversary.withdraw();
        for station in self.line.stations() {
            self.harms[station].mend();
            self.link.line(station).stalled_until = self.now();
        }
        self.run_out()
    }

    fn run_out(&mut self) -> Verdict {
        while let Some(at) = self.next_due() {
            self.pause(at.since(self.now()) + self.line.characters(1))?;
        }
        while self.link.is_injecting() {
            self.pause(self.line.characters(STEP_CHARACTERS))?;
        }
        Ok(())
    }

    fn recover(&mut self) -> Verdict {
        self.trace_phase("recover");
        let mut sites = vec![Recovery::default(); self.line.stations().len() - 1];
        while !sites.iter().all(Recovery::is_complete) {
            for station in self.visit_stale_sites()? {
                sites[station - 1] = Recovery::default();
            }
            for (station, site) in (1..).zip(&mut sites) {
                site.note_poll(station, self.poll(station)?)?;
                self.tally.worst_polls_lost = self.tally.worst_polls_lost.max(site.lost);
            }
        }
        Ok(())
    }

    /// With no faults nothing collides, and a broadcast reaches every site.
    fn keep_calm(&mut self) -> Verdict {
        self.trace_phase("calm");
        let collided = self.link.collisions();
        let mut missed =
            if self.line.carries_broadcasts() { self.line.units() } else { Vec::new() };
        for site in self.line.stations().skip(1).cycle().take(CALM_POLLS) {
            self.poll(site)?;
            missed.retain(|&station| station != MASTER);
            if !missed.is_empty() {
                let sent_at = self.now();
                self.broadcast()?;
                missed.retain(|&station| self.watches[station].broadcast_at < sent_at);
            }
        }
        Checker::Recovery
            .require(missed.is_empty(), || format!("no broadcast reached {missed:?}"))?;
        check_turns(self.link.collisions() - collided)
    }

    /// Early release comes back soon after an outsider has stopped stalling messages.
    fn stall(&mut self) -> Verdict {
        if !self.line.releases_early() {
            return Ok(());
        }
        self.trace_phase("stalls");
        for station in [MASTER, 1].repeat(STALLED_POLLS / 2) {
            let pause = self.line.characters(50) + Duration::from_millis(self.rng.u64(..200));
            self.adversary.lay_ambush(station, Trick::Pause(pause));
            self.poll(1)?;
        }
        self.heal()?;
        for _ in 0..POLLS_TO_REGAIN_EARLY_RELEASE {
            let (is_answered, lead) = (self.poll(1)?, self.line.characters(EARLY_CHARACTERS));
            let was_early = |from: usize, to: usize| {
                self.watches[to].released_at + lead < self.watches[from].data_sent_at
            };
            if is_answered && was_early(MASTER, 1) && was_early(1, MASTER) {
                self.tally.add(Count::EarlyReleasesRegained, 1);
                return Ok(());
            }
        }
        Checker::Early.fail("frames are still held back".into())
    }

    /// Recordings make neither a working site seem faulty, nor a dead one alive.
    fn replay_handshakes(&mut self) -> Verdict {
        self.trace_phase("replayed handshakes");
        let (old_count, writes) = (self.adversary.handshakes().count(), self.link.disk(1).writes);
        for station in [1, MASTER] {
            self.restart(station, false, Duration::ZERO)?;
            self.recover()?;
        }
        // Anyone can send a message under a wrong key, so only those under the present one count.
        if self.is_rotating() || self.link.disk(1).writes > writes {
            return Ok(());
        }
        let recordings: Vec<_> = self.adversary.handshakes().skip(old_count).cloned().collect();
        for is_on in [true, false] {
            if !is_on {
                self.link.power_off(1);
                self.note_cut_off(1)?;
                // Writes do not count, since some devices never answer them.
                (0..POLLS_OF_DEAD_SITE).try_for_each(|_| self.poll(1).map(drop))?;
                self.pause(self.line.settings().session.max_delay)?;
            }
            for message in &recordings {
                // A collision would be a true fault.
                let quiet = self.line.characters(2) + BATCH_PERIOD;
                while self.link.next_activity().is_some_and(|at| at < self.now() + quiet) {
                    self.pause(quiet)?;
                }
                let (to, octets) = (usize::from(message.from == MASTER), message.encode());
                self.trace(to, || format!("is handed {}", hex::encode(&octets)));
                self.link.hand_over(to, Side::Ciphertext, &octets);
                self.pause(self.line.characters(3 * octets.len()))?;
                check_status(is_on, self.diagnosis(MASTER))?;
                is_on.then(|| check_status(true, self.diagnosis(1))).transpose()?;
                self.tally.add(Count::StatusesJudged, 1);
            }
        }
        self.power_on(1);
        self.recover()
    }

    /// What this station's unit says of its first peer.
    fn diagnosis(&mut self, station: usize) -> Option<Diagnosis> {
        self.link.operate(station, |engine, now| engine.health(now)).sites[0].diagnosis
    }

    fn besiege(&mut self) -> Verdict {
        self.trace_phase("siege");

        // Without a key, a recording from another session can pass.
        self.is_besieged = self.line.suite != Suite::DangerUnkeyed;
        self.adversary.besiege(self.plan.siege_len, self.now());
        self.run_out()?;
        self.recover()?;
        self.tally.add(Count::SiegesJudged, self.is_besieged.into());
        Ok(())
    }

    /// Returns whether the site answered.
    fn poll(&mut self, site: usize) -> Verdict<bool> {
        let request = self.devices.request(site, self.adversary.awaits_long_frame(MASTER));
        self.schedule(self.now(), MASTER, Action::Send(Some(site), request.clone()));
        self.awaited = Some(Poll { site, request, answer: None });
        let gives_up_at = self.now() + self.line.poll_timeout();
        while self.awaited.is_some() && self.now() < gives_up_at {
            self.step(gives_up_at)?;
        }
        let is_answered = self.awaited.take().is_none();
        self.pause(self.devices.gap())?;
        Ok(is_answered)
    }

    fn broadcast(&mut self) -> Verdict {
        let frame = self.devices.broadcast();
        let pause = self.line.slow_characters(3 * frame.octets.len() + BROADCAST_PAUSE_CHARACTERS);
        self.schedule(self.now(), MASTER, Action::Send(None, frame));
        self.pause(pause)
    }

    fn pause(&mut self, duration: Duration) -> Verdict {
        let until = self.now() + duration;
        while self.now() < until {
            self.step(until)?;
        }
        Ok(())
    }

    fn schedule(&mut self, at: Instant, station: usize, action: Action) {
        self.serial += 1;
        self.agenda.insert((at, self.serial), (station, action));
    }

    fn next_due(&self) -> Option<Instant> {
        earlier(self.agenda.keys().next().map(|&(at, _)| at), self.adversary.next_due())
    }

    fn step(&mut self, limit: Instant) -> Verdict {
        self.act()?;
        let (now, step) = (self.now(), self.line.characters(STEP_CHARACTERS));
        let look_at = self.link.next_activity().map(|at| at.max(now) + step);
        let until = earlier(look_at, self.next_due()).map_or(limit, |at| at.min(limit));
        self.link.run_for(until.since(now));
        self.line.stations().try_for_each(|station| self.observe(station))
    }

    /// Does all that is due.
    fn act(&mut self) -> Verdict {
        let now = self.now();
        while let Some(entry) = self.agenda.first_entry().filter(|entry| entry.key().0 <= now) {
            let (station, action) = entry.remove();
            let free_at = self.devices.free_at(station);
            match action {
                // A unit that started inside a frame could find another in the rest, by chance.
                Action::Send(..) | Action::PowerOn | Action::Inflict(Fault::Burst)
                    if now < free_at =>
                {
                    self.schedule(free_at, station, action);
                }
                Action::Send(to, frame) => {
                    let mut sent_at = self.devices.note_sending(station, &frame, now);
                    if self.line.has_fifos && !self.line.is_clear(station) {
                        self.link.hand_over(station, Side::Plaintext, &frame.octets);
                        sent_at = now;
                    } else {
                        self.link.send(station, &frame.octets);
                    }
                    self.note_sent(station, to, frame, sent_at);
                }
                Action::PowerOn => self.power_on(station),
                Action::Inflict(fault) => self.inflict(station, fault)?,
            }
        }
        while let Some(Injection { from, octets, .. }) = self.adversary.take_due(now) {
            self.trace(from, || format!("injected {}", hex::encode(&octets)));
            self.tally.add(Count::MessagesInjected, 1);
            self.link.inject(from, &octets);
        }
        for (station, harm) in self.harms.iter().enumerate() {
            harm.update(self.adversary.blocks(station, now), now);
        }
        Ok(())
    }
}
