//! One run: polls under the plan's faults, then recovery, and then one attack at a time.

use std::time::Duration;

use sspp::{Alarm, Suite};
use sspp_appliance::engine::Side;

use super::injector::Injector;
use super::plan::{Attack, Fault, Plan};
use crate::MASTER;
use crate::random::one_in;
use crate::world::breach::{Checker, Verdict};
use crate::world::checks::{Recovery, check_collisions, check_status};
use crate::world::tally::Count;

/// How many polls a site with a stale image goes without before someone visits it.
const POLLS_BEFORE_VISIT: usize = 10;
/// A Modbus broadcast has no answer, so the master pauses instead.
const BROADCAST_PAUSE_CHARACTERS: usize = 200;
const CALM_POLLS: usize = 12;
/// Longer than a management request waits for its turn.
const JOB_WAIT: Duration = Duration::from_secs(35);
const MAX_JOB_WAITS: usize = 20;
/// Reports of other kinds, and a rekey's fragments, may go first.
const POLLS_FOR_ALARM: usize = 30;
const IMPERSONATIONS: usize = 40;
/// Enough that two are reads. Writes do not count, since some devices never answer them.
const POLLS_OF_DEAD_SITE: usize = 10;
/// The release guard can follow a spoilt Modbus frame for 1024 octets, which 128 polls bring.
const POLLS_TO_REGAIN_EARLY_RELEASE: usize = 140;
/// A frame that is held back can begin during its message's end marker.
const EARLY_CHARACTERS: usize = 4;

pub(super) fn run(plan: &Plan, injector: &mut Injector) -> Verdict {
    injector.begin(plan.line.to_string());
    plan.line.units().into_iter().for_each(|station| injector.world.link.power_on(station));
    injector.follow(plan)?;
    injector.finish_idle_masters_jobs()?;
    injector.recover()?;
    injector.keep_calm()?;
    if plan.line.spec.standby().is_some() {
        injector.take_over()?;
    }
    if plan.line.releases_early() {
        injector.stall()?;
    }
    if plan.line.sites().len() > 1 {
        injector.impersonate()?;
    }
    injector.raise_alarms()?;
    injector.replay_handshakes()?;
    injector.flood(plan.flood_len)?;
    injector.world.finish()
}

impl Injector<'_> {
    fn begin(&self, phase: impl std::fmt::Display) {
        self.world.trace(MASTER, format_args!("== {phase}"));
    }

    fn follow(&mut self, plan: &Plan) -> Verdict {
        let mut faults = plan.faults.iter().peekable();
        self.world.devices.takes_any_answer = true;
        for poll in 0..plan.polls {
            self.pause(self.idle_until.since(self.world.now()))?;
            while let Some(planned) = faults.next_if(|planned| planned.poll == poll) {
                // An interception must have the whole of a message.
                let after = match planned.fault {
                    Fault::Intercept(_) | Fault::Impersonate { .. } | Fault::Obstruct { .. } => {
                        Duration::ZERO
                    }
                    _ => planned.after,
                };
                self.schedule.add(self.world.now() + after, (planned.station, Some(planned.fault)));
            }
            self.act()?;
            if poll % POLLS_BEFORE_VISIT == 0 {
                self.visit_stale_sites()?;
            }
            if plan.line.carries_broadcasts() && one_in(&mut self.rng, 20) {
                self.broadcast()?;
            } else {
                let site = self.rng.usize(plan.line.sites());
                self.poll(site)?;
            }
        }
        self.world.devices.takes_any_answer = false;
        Ok(())
    }

    /// A rotation by the master unit that is not polling may collide with polls.
    fn finish_idle_masters_jobs(&mut self) -> Verdict {
        let Some(idle) = self.world.line.other_master(self.world.devices.master) else {
            return Ok(());
        };
        self.recover()?;
        for _ in 0..MAX_JOB_WAITS {
            let began_at = self.world.now();
            self.poll(1)?;
            self.pause(JOB_WAIT)?;
            if self.world.monitors[idle].sent_at <= began_at {
                return Ok(());
            }
        }
        Err(Checker::Chatter.breach("the idle master unit does not fall silent"))
    }

    fn recover(&mut self) -> Verdict {
        self.begin("recover");
        self.heal()?;
        let mut sites = vec![Recovery::default(); self.world.line.sites().len()];
        while !sites.iter().all(Recovery::is_complete) {
            for station in self.visit_stale_sites()? {
                sites[station - 1] = Recovery::default();
            }
            for (station, site) in (1..).zip(&mut sites) {
                site.note_poll(station, self.poll(station)?)?;
                self.world.tally.worst_polls_lost =
                    self.world.tally.worst_polls_lost.max(site.lost);
            }
        }
        Ok(())
    }

    /// With no faults nothing collides, and a broadcast reaches every site.
    fn keep_calm(&mut self) -> Verdict {
        self.begin("calm");
        let (line, collided) = (self.world.line, self.world.link.collisions());
        let (began_at, mut missed) = (self.world.now(), line.protected_sites());
        missed.retain(|_| line.carries_broadcasts());
        for site in line.sites().cycle().take(CALM_POLLS) {
            self.poll(site)?;
            if !missed.is_empty() {
                let sent_at = self.world.now();
                self.broadcast()?;
                missed.retain(|&at| self.world.devices.by_station[at].heard_broadcast_at < sent_at);
            }
        }
        Checker::Recovery
            .require(missed.is_empty(), format_args!("no broadcast reached {missed:?}"))?;
        let idle = line.other_master(self.world.devices.master).map(|at| &self.world.monitors[at]);
        let is_silent = idle.is_none_or(|idle| idle.sent_at.max(idle.released_at) <= began_at);
        Checker::Chatter
            .require(is_silent, "the idle master unit, or its master, was not left out")?;
        check_collisions(self.world.link.collisions() - collided)
    }

    /// The polling master unit dies in the middle of a poll, and later comes back.
    fn take_over(&mut self) -> Verdict {
        self.begin("takeover");
        let (line, old) = (self.world.line, self.world.devices.master);
        self.world.devices.poll(1, self.world.now());
        let into_poll = line.characters(self.rng.usize(..120));
        self.pause(into_poll)?;
        self.world.link.power_off(old);
        self.world.note_cut_off(old)?;
        self.pause(line.poll_timeout())?;
        self.inject(old, Fault::Takeover)?;
        for site in line.sites() {
            let is_answered = self.poll(site)? || self.poll(site)?;
            Checker::Recovery
                .require(is_answered, format_args!("site {site} lost two polls to a takeover"))?;
        }
        self.world.power_on(old);
        self.recover()?;
        self.keep_calm()
    }

    /// A site loses its plaintext port, and the master unit hears of that and of its return.
    fn raise_alarms(&mut self) -> Verdict {
        self.begin("alarms");
        let (sites, master) = (self.world.line.protected_sites(), self.world.devices.master);
        let site = sites[self.rng.usize(..sites.len())];
        self.pause(self.world.line.poll_timeout())?;
        for alarm in [Alarm::PlaintextPortLost, Alarm::PlaintextPortBack] {
            let is_lost = alarm == Alarm::PlaintextPortLost;
            self.world.link.operate(site, |it, _| it.set_port_lost(Side::Plaintext, is_lost));
            self.world.monitors[site].alarms.note_raised(alarm);
            let mut polls = 0;
            while self.world.monitors[site].alarms.learned(master, alarm) == 0 {
                Checker::Alarm
                    .require(polls < POLLS_FOR_ALARM, format_args!("{alarm:?} never came"))?;
                self.poll(site)?;
                polls += 1;
            }
        }
        self.recover()
    }

    /// Long enough to make a gap in a frame that is going out early.
    fn draw_stall(&mut self) -> Duration {
        self.world.line.characters(50) + Duration::from_millis(self.rng.u64(..200))
    }

    /// Each site in turn hides another's frame in its response. Among other faults that seldom gets
    /// as far as the master.
    fn impersonate(&mut self) -> Verdict {
        self.begin("impersonation");
        for site in self.world.line.sites().cycle().take(IMPERSONATIONS) {
            let pause = Some(self.draw_stall());
            self.inject(site, Fault::Impersonate { pause })?;
            self.poll(site)?;
        }
        self.recover()
    }

    /// Early release comes back soon after an outsider has stopped stalling messages.
    fn stall(&mut self) -> Verdict {
        self.begin("stalls");
        let (line, master) = (self.world.line, self.world.devices.master);
        for station in [master, 1, master, 1] {
            let pause = self.draw_stall();
            self.adversary.intercept(station, Attack::Pause(pause));
            self.poll(1)?;
        }
        self.heal()?;
        for _ in 0..POLLS_TO_REGAIN_EARLY_RELEASE {
            let (is_answered, monitors) = (self.poll(1)?, &self.world.monitors);
            let was_early = |from: usize, to: usize| {
                monitors[to].released_at + line.characters(EARLY_CHARACTERS)
                    < monitors[from].data_sent_at
            };
            if is_answered && was_early(master, 1) && was_early(1, master) {
                self.world.tally.add(Count::EarlyReleasesRegained, 1);
                return Ok(());
            }
        }
        Err(Checker::Early.breach("frames are still held back"))
    }

    /// Recordings make neither a working site seem faulty, nor a dead one alive.
    fn replay_handshakes(&mut self) -> Verdict {
        let (line, master) = (self.world.line, self.world.devices.master);
        let (old_count, writes) =
            (self.adversary.handshakes().count(), self.world.link.disk(1).writes);
        for station in [1, master] {
            self.restart(station, false, Duration::ZERO)?;
            self.recover()?;
        }
        // Anyone can send a message under a wrong key, so only those under the present one count.
        if self.world.is_rotating() || self.world.link.disk(1).writes > writes {
            return Ok(());
        }
        self.begin("replayed handshakes");
        let recordings: Vec<_> = self.adversary.handshakes().skip(old_count).cloned().collect();
        // A FIFO holds the end of a unit's own echo for up to 4 characters.
        let quiet =
            line.characters(6) + line.spec.bus.batching.map_or(Duration::ZERO, |b| b.period);
        for is_on in [true, false] {
            if !is_on {
                self.world.link.power_off(1);
                self.world.note_cut_off(1)?;
                (0..POLLS_OF_DEAD_SITE).try_for_each(|_| self.poll(1).map(drop))?;
                self.pause(line.settings().session.max_delay)?;
                if line.is_stream() {
                    self.probe()?;
                }
            }
            for message in &recordings {
                // A collision would be a true fault.
                while self
                    .world
                    .link
                    .next_activity()
                    .is_some_and(|at| at < self.world.now() + quiet)
                {
                    self.pause(quiet)?;
                }
                let (to, octets) =
                    (if line.is_master(message.from) { 1 } else { master }, message.encode());
                self.world.trace_octets(to, "is handed", &octets);
                self.world.link.hand_over(to, Side::Ciphertext, &octets);
                self.pause(line.characters(3 * octets.len()))?;
                check_status(is_on, self.world.link.health(master).sites[0].diagnosis)?;
                for site in is_on.then(|| self.world.link.health(1).sites).into_iter().flatten() {
                    check_status(is_on, site.diagnosis)?;
                }
                self.world.tally.add(Count::StatusesJudged, 1);
            }
        }
        self.world.power_on(1);
        self.recover()
    }

    /// As `ssppctl status` does.
    fn probe(&mut self) -> Verdict {
        // A unit that has restarted uses the same ids again.
        self.world.link.take_finished();
        let id =
            self.world.link.operate(self.world.devices.master, |engine, now| engine.probe(now));
        while id.is_some_and(|id| self.world.link.take_finished().iter().all(|job| job.id != id)) {
            self.pause(self.world.line.poll_timeout())?;
        }
        Ok(())
    }

    fn flood(&mut self, len: usize) -> Verdict {
        self.begin("flood");
        // Without a key, a recording from another session can pass.
        self.is_flooded = self.world.line.suite != Suite::DangerUnkeyed;
        self.adversary.flood(len, self.world.now());
        self.recover()?;
        self.world.tally.add(Count::FloodsJudged, self.is_flooded.into());
        self.pause(self.world.line.poll_timeout())
    }

    /// Returns whether the site answered.
    fn poll(&mut self, site: usize) -> Verdict<bool> {
        let gives_up_at = self.world.now() + self.world.line.poll_timeout();
        self.world.devices.poll(site, self.world.link.now());
        while self.world.devices.is_waiting() && self.world.now() < gives_up_at {
            self.step(gives_up_at)?;
        }
        let is_answered = !self.world.devices.is_waiting();
        self.world.devices.give_up();
        self.pause(self.world.devices.gap())?;
        Ok(is_answered)
    }

    fn broadcast(&mut self) -> Verdict {
        let len = self.world.devices.broadcast(self.world.link.now());
        self.pause(self.world.line.slow_characters(3 * len + BROADCAST_PAUSE_CHARACTERS))
    }
}
