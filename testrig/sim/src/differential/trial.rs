//! One run of a case, with or without the units.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use sspp::Instant;
use sspp_appliance::engine::DropReason::GuardTripped;
use sspp_appliance::engine::{Event, Goal, Topology};

use super::case::{Case, Disturbance, LineKind, RECOVERY_POLLS};
use super::device::{Devices, Purpose};
use super::master::{Master, Outcome, Timeouts};
use crate::receiver::Transmission;
use crate::{Link, is_opening};

/// How long a unit on a shared line may wait before it speaks unasked.
const TURN_WAIT: Duration = Duration::from_millis(1800);
const TURN_WAIT_CHARACTERS: usize = 200;
/// The line is left idle for so many handshakes' time before the first poll, and after the last.
const SETTLING_HANDSHAKES: u32 = 6;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Score {
    pub polls: u64,
    /// Polls with no answer, and unanswered writes that did not arrive.
    pub lost: u64,
    pub wrong: u64,
    /// Second replies and unsolicited frames that did not arrive, with no race and with one.
    pub lost_frames: u64,
    pub lost_racing_frames: u64,
    /// Failures among the last polls.
    pub failed_at_end: u64,
    /// Frames that a device sent out of turn with a request close by, or on four wires another such
    /// frame. Whether the two meet depends on the delay, so they are luck on any line.
    pub races: u64,
    pub handshakes: u64,
    /// Genuine frames that cut-through's release guard stopped, as it must to keep forgeries out.
    pub guard_drops: u64,
}

impl Score {
    pub fn failed(&self) -> u64 {
        self.lost + self.wrong
    }

    pub fn has_recovered(&self) -> bool {
        self.failed_at_end == 0
    }
}

impl std::ops::Add for Score {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            polls: self.polls + other.polls,
            lost: self.lost + other.lost,
            wrong: self.wrong + other.wrong,
            lost_frames: self.lost_frames + other.lost_frames,
            lost_racing_frames: self.lost_racing_frames + other.lost_racing_frames,
            failed_at_end: self.failed_at_end + other.failed_at_end,
            races: self.races + other.races,
            handshakes: self.handshakes + other.handshakes,
            guard_drops: self.guard_drops + other.guard_drops,
        }
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { polls, lost, wrong, lost_frames, lost_racing_frames, races, .. } = self;
        write!(f, "{polls} polls: {lost} lost, {wrong} wrong; {races} races; ")?;
        write!(f, "other frames lost: {lost_frames}, and {lost_racing_frames} in races; ")?;
        write!(f, "{} handshakes, {} stopped by the guard", self.handshakes, self.guard_drops)
    }
}

pub struct Trial<'a> {
    case: &'a Case,
    link: Link,
    has_units: bool,
    is_traced: bool,
    cut_station: Option<usize>,
    pub master: Master<'a>,
    stations: Vec<Devices<'a>>,
    /// The serial of each request, and when it was sent.
    sent: Vec<(usize, Instant)>,
    /// Each frame that was out of turn, and when it began and ended.
    out_of_turn: Vec<((usize, Purpose), Range<Instant>)>,
    handshakes: u64,
    guard_drops: u64,
}

fn settling(case: &Case) -> Duration {
    (case.settings().session.handshake_time() + case.settings().ciphertext_wiring.rts_lead * 3)
        * SETTLING_HANDSHAKES
}

impl<'a> Trial<'a> {
    pub fn new(case: &'a Case, timeouts: Timeouts, has_units: bool, is_traced: bool) -> Self {
        let timeout = timeouts.reply;
        let declared = case.master.is_declared.then_some(timeout);
        let mut link = match has_units {
            true => Link::powered(case.spec.clone().with(|s| s.master_timeout = declared)),
            false => Link::bare(case.bare_spec()),
        };
        if case.disturbance != Some(Disturbance::ColdStart) {
            link.run_for(settling(case));
            link.take_events(0);
        }
        Self {
            case,
            has_units,
            is_traced,
            cut_station: None,
            master: Master::new(case, timeouts, link.now()),
            stations: link.stations().skip(1).map(|at| Devices::new(case, at, timeout)).collect(),
            link,
            sent: Vec::new(),
            out_of_turn: Vec::new(),
            handshakes: 0,
            guard_drops: 0,
        }
    }

    fn trace(&self, what: fmt::Arguments) {
        if self.is_traced {
            let line = if self.has_units { "units" } else { "cable" };
            println!("{line} {:10.4} {what}", self.link.now().since(Instant::ORIGIN).as_secs_f64());
        }
    }

    pub fn run(mut self) -> Self {
        while let Some(master_at) = self.master.next_deadline() {
            self.step(master_at);
        }
        let end = self.link.now() + settling(self.case);
        while self.link.now() < end {
            self.step(end);
        }
        self
    }

    fn step(&mut self, stop_at: Instant) {
        let devices_at = self.stations.iter().filter_map(Devices::next_deadline);
        self.link.run_until_either_hears(devices_at.fold(stop_at, Instant::min));
        let (now, polls_before) = (self.link.now(), self.master.outcomes.len());
        self.link.take_heard(0).into_iter().for_each(|octet| self.master.hear(octet));
        if let Some((serial, frame)) = self.master.advance(now) {
            if self.sent.last().is_none_or(|&(last, _)| last != serial) {
                self.disturb(serial);
            }
            self.trace(format_args!("poll {serial} {}", hex::encode(&frame)));
            self.link.send(0, &frame);
            self.sent.push((serial, now));
            let sent = Transmission { serial, label: (), began_at: now };
            self.stations.iter_mut().for_each(|at| at.receiver.expect(sent, vec![frame.clone()]));
        }
        for (serial, outcome) in self.master.outcomes.iter().enumerate().skip(polls_before) {
            self.trace(format_args!("poll {serial} {outcome:?}"));
        }
        for station in self.link.stations() {
            self.link.take_carried(station);
            for event in self.link.take_events(station) {
                self.handshakes += u64::from(is_opening(&event) && station == 0);
                self.guard_drops += u64::from(matches!(event, Event::Dropped(GuardTripped, _)));
                self.trace(format_args!("  unit {station}: {event:?}"));
            }
            if station > 0 {
                self.step_devices(station, now);
            }
        }
    }

    fn step_devices(&mut self, station: usize, now: Instant) {
        let devices = &mut self.stations[station - 1];
        let is_cut = self.cut_station == Some(station);
        let heard = self.link.take_heard(station).into_iter().filter(|_| !is_cut);
        heard.for_each(|octet| devices.hear(octet));
        let Some(reply) = devices.poll_reply(now).filter(|_| !is_cut) else { return };
        let octets = reply.frames.concat();
        let (purpose, serial, len) = (reply.purpose, reply.serial, octets.len());
        self.trace(format_args!("  device {station}: {purpose:?} for {serial}, {len} octets"));
        self.link.send(station, &octets);
        if matches!(purpose, Purpose::Repeat | Purpose::Unsolicited | Purpose::LateAnswer) {
            let time = now..now + self.case.settings().plaintext.characters(len);
            self.out_of_turn.push(((serial, purpose), time));
        }
        self.master
            .receiver
            .expect(Transmission { serial, label: purpose, began_at: now }, reply.frames);
    }

    /// Call as each poll begins.
    fn disturb(&mut self, serial: usize) {
        let link = &mut self.link;
        match &self.case.disturbance {
            Some(Disturbance::Restart(station, polls)) if self.has_units => {
                (serial == polls.start).then(|| link.shut_down(*station));
                (serial == polls.end).then(|| link.power_on(*station));
            }
            // To the master, a unit that is off is a cut line.
            Some(Disturbance::Restart(station @ 1.., polls)) => {
                self.cut_station = polls.contains(&serial).then_some(*station);
            }
            Some(Disturbance::Cut(polls) | Disturbance::Restart(_, polls)) => {
                for station in link.stations() {
                    match polls.contains(&serial) {
                        true => link.set_tap(station, |_| None),
                        false => link.clear_tap(station),
                    }
                }
            }
            Some(Disturbance::StatusRequests(serials))
                if self.has_units && serials.contains(&serial) =>
            {
                let peer = link.settings(0).peers[0].address;
                link.operate(0, |engine, _| engine.request(peer, Goal::Status)).expect("has room");
            }
            _ => {}
        }
    }

    pub fn duration(&self) -> Duration {
        self.link.now().since(Instant::ORIGIN)
    }

    /// `usual_poll` is the longest that a poll usually takes through the units.
    pub fn score(&self, usual_poll: Duration) -> Score {
        let has_arrived = |serial: usize| {
            let address = self.case.polls[serial].request.address;
            let mut devices =
                self.case.devices.iter().filter(|d| address.is_none_or(|to| to == d.0));
            devices.all(|&(_, station)| self.stations[station - 1].tries.contains_key(&serial))
        };
        let outcome = |(serial, &outcome)| match outcome {
            Outcome::Sent if !has_arrived(serial) => Outcome::Lost,
            other => other,
        };
        let outcomes: Vec<_> = self.master.outcomes.iter().enumerate().map(outcome).collect();
        let count = |polls: &[Outcome], kind| polls.iter().filter(|&&o| o == kind).count() as u64;
        let last = &outcomes[outcomes.len().saturating_sub(RECOVERY_POLLS)..];
        let turn_wait = match self.case.settings().topology {
            Topology::PointToPoint => Duration::ZERO,
            _ => TURN_WAIT + self.case.settings().ciphertext.characters(TURN_WAIT_CHARACTERS),
        };
        // On four wires sites cannot hear one another, and a clear drop does not listen.
        let is_deaf = matches!(self.case.line, LineKind::FourWire | LineKind::Mixed);
        let spacing = turn_wait * u32::from(is_deaf);
        let (races, calm): (Vec<_>, Vec<_>) = self.out_of_turn.iter().partition(|(_, time)| {
            let near = time.start - usual_poll - spacing..time.end + usual_poll + turn_wait;
            let meets =
                |(_, other): &(_, Range<Instant>)| other != time && near.contains(&other.start);
            self.sent.iter().any(|(_, sent_at)| near.contains(sent_at))
                || (is_deaf && self.out_of_turn.iter().any(meets))
        });
        let count_lost = |frames: &[&((usize, Purpose), _)]| {
            let is_lost =
                |id: &(_, _)| id.1 != Purpose::LateAnswer && !self.master.heard.contains(id);
            frames.iter().filter(|(id, _)| is_lost(id)).count() as u64
        };
        Score {
            polls: outcomes.len() as u64,
            lost: count(&outcomes, Outcome::Lost),
            wrong: count(&outcomes, Outcome::Wrong),
            lost_frames: count_lost(&calm),
            lost_racing_frames: count_lost(&races),
            failed_at_end: count(last, Outcome::Lost) + count(last, Outcome::Wrong),
            races: races.len() as u64,
            // More than a start and one more for each site would be a storm, and no excuse.
            handshakes: self.handshakes.min(2 * self.stations.len() as u64),
            guard_drops: self.guard_drops,
        }
    }
}
