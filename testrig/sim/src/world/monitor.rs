//! Passes frames between the link and the devices, and shows the checkers all that happens.

use std::collections::VecDeque;
use std::fmt::Arguments;

use fastrand::Rng;
use sspp::{Alarm, Instant, Refusal, SiteAlarm, Suite};
use sspp_appliance::engine::{DropReason, Event, Failure, Goal, Side};

use super::breach::{Checker, Verdict};
use super::checks::*;
use super::devices::{Devices, Transmission};
use super::frames::Frame;
use super::line::Line;
use super::tally::{Count, Tally};
use crate::wiretap::{Kind, Message, Wiretap};
use crate::{Link, MASTER, Timed};

/// A message is tried against this many of its sender's frames.
const RECENT_FRAMES: usize = 3;

/// All that is kept about one station.
pub struct Monitor<'a> {
    /// The latest frames from its device.
    pub recent: VecDeque<Frame>,
    /// When the latest frame to its device began to come out.
    pub released_at: Instant,
    /// When its unit's latest message ended, and its latest data message.
    pub sent_at: Instant,
    pub data_sent_at: Instant,
    pub alarms: AlarmLedger,
    port: PortMonitor<'a>,
    chatter: Chatter<'a>,
    disk: DiskMonitor,
    ledger: Ledger<'a>,
    secrecy: Secrecy,
    asked: Asked,
    /// The station whose frame its device heard last.
    heard_from: usize,
    wiretap: Wiretap,
}

/// What one unit has done.
#[derive(Default)]
pub struct Observed {
    /// Only whole ones.
    pub messages: Vec<Message>,
    pub events: Vec<Event>,
}

pub struct World<'a> {
    pub line: &'a Line,
    pub link: Link,
    pub devices: Devices<'a>,
    /// By station.
    pub monitors: Vec<Monitor<'a>>,
    pub tally: Tally,
    keystreams: Keystreams<'a>,
    is_traced: bool,
}

impl<'a> World<'a> {
    /// With every unit off.
    pub fn new(line: &'a Line, rng: Rng, is_traced: bool) -> Self {
        let monitor = |station| Monitor {
            recent: VecDeque::new(),
            released_at: Instant::ORIGIN,
            sent_at: Instant::ORIGIN,
            data_sent_at: Instant::ORIGIN,
            alarms: AlarmLedger::default(),
            port: PortMonitor::new(line, station),
            chatter: Chatter::new(line),
            disk: DiskMonitor::default(),
            ledger: Ledger::new(line, station),
            secrecy: Secrecy::default(),
            asked: Asked::default(),
            heard_from: MASTER,
            wiretap: Wiretap::new(&line.settings().session, station),
        };
        Self {
            line,
            link: Link::unpowered(line.spec.clone()),
            devices: Devices::new(line, rng),
            monitors: line.stations().map(monitor).collect(),
            tally: Tally::default(),
            keystreams: Keystreams::new(line),
            is_traced,
        }
    }

    pub fn now(&self) -> Instant {
        self.link.now()
    }

    pub fn trace(&self, station: usize, what: Arguments) {
        if self.is_traced {
            println!("{:12.6} {station} {what}", self.now().since(Instant::ORIGIN).as_secs_f64());
        }
    }

    pub fn trace_octets(&self, station: usize, what: &str, octets: &[u8]) {
        if self.is_traced {
            self.trace(station, format_args!("{what} {}", hex::encode(octets)));
        }
    }

    /// Judges what the devices have heard since their last genuine frames.
    pub fn finish(&mut self) -> Verdict {
        self.monitors.iter_mut().try_for_each(|monitor| monitor.port.finish(false, &mut self.tally))
    }

    pub fn into_tally(mut self) -> Tally {
        self.tally.add(Count::Seeds, 1);
        self.tally.add(Count::SimulatedSeconds, self.now().since(Instant::ORIGIN).as_secs());
        self.tally.add(Count::CollidedOctets, self.link.collisions());
        self.tally.add(Count::Impersonations, self.devices.impersonations);
        let losses =
            self.monitors.iter().flat_map(|it| &it.ledger.losses).map(|losses| losses.matched);
        self.tally.add(Count::LossesReported, losses.sum());
        self.tally.add(Count::KeystreamsCompared, self.keystreams.samples());
        self.tally
    }

    pub fn power_on(&mut self, station: usize) {
        self.trace(station, format_args!("power on"));
        self.link.power_on(station);
        self.monitors[station].port.note_restart();
        self.monitors[station].alarms.note_raised(Alarm::Restart);
        for monitor in &mut self.monitors {
            monitor.alarms.note_restart_of(station);
            monitor.chatter.note_cause();
            monitor.ledger.losses.iter_mut().for_each(|it| it.note_restart(self.link.now()));
        }
        self.monitors[station].ledger.started_at = self.link.now();
        if self.is_rotating() {
            self.monitors.iter_mut().for_each(|monitor| monitor.disk.note_rotation());
        }
    }

    /// What a site then sends of a stream is not missing at the master that it does not go to.
    pub fn note_change_of_master(&mut self) {
        let now = self.now();
        self.line.masters().for_each(|at| self.monitors[at].ledger.losses[1].note_restart(now));
    }

    /// Call once its unit has lost power, perhaps in the middle of a frame and of a message.
    pub fn note_cut_off(&mut self, station: usize) -> Verdict {
        let Monitor { port, ledger, .. } = &mut self.monitors[station];
        // A genuine Modbus frame that ends in 00 has a good CRC one octet sooner too.
        if let Some((_, frame)) = ledger.find(&[port.unchecked(), &[0]].concat()) {
            port.note_genuine(frame.octets.len() - 1, &mut self.tally)?;
        }
        port.finish(true, &mut self.tally)?;
        let message = self.monitors[station].wiretap.cut_off();
        message.map_or(Ok(()), |message| self.note_message(&message))
    }

    /// Returns the request's id. The master unit must be on.
    pub fn rotate(&mut self, master: usize, site: usize) -> Result<u64, Failure> {
        let peer = self.link.address_at(master, site);
        let id = self.link.operate(master, |engine, _| engine.request(peer, Goal::Rotate))?;
        for station in [master, site] {
            self.monitors[station].disk.note_rotation();
            self.monitors[station].chatter.note_rotation();
        }
        Ok(id)
    }

    pub fn is_rotating(&mut self) -> bool {
        let mut masters = self.line.masters();
        masters.any(|at| self.link.disk(at).records.values().any(|record| record.next.is_some()))
    }

    /// The devices begin each frame that is due.
    pub fn send_due(&mut self) {
        while let Some((due, ends_at)) = self.devices.take_due(self.link.now()) {
            if self.line.has_fifos && !self.line.is_clear(due.from) {
                self.hand_over(due);
            } else {
                self.link.send(due.from, &due.frame.octets);
                self.note_sent(due, ends_at);
            }
        }
    }

    /// Its sender's unit reads the frame all at once.
    pub fn hand_over(&mut self, transmission: Transmission) {
        self.link.hand_over(transmission.from, Side::Plaintext, &transmission.frame.octets);
        self.note_sent(transmission, self.now());
    }

    fn note_sent(&mut self, Transmission { from, to, frame }: Transmission, at: Instant) {
        self.trace_octets(from, "device sends", &frame.octets);
        self.tally.add(Count::FramesSent, 1);
        self.monitors[from].asked.note_request(to, at);
        let receivers = match to {
            None => Vec::from_iter(self.line.sites()),
            // The other master may poll meanwhile.
            Some(to) if self.line.is_master(to) => self.line.masters().collect(),
            Some(to) => vec![to],
        };
        let is_clear = receivers.iter().any(|&station| self.line.is_clear(station));
        for station in receivers {
            let monitor = &mut self.monitors[station];
            monitor.ledger.note_sent(from, frame.clone(), at);
            monitor.chatter.note_cause();
        }
        let Monitor { chatter, secrecy, recent, .. } = &mut self.monitors[from];
        chatter.note_frame_from_device();
        if self.line.is_secret() && !is_clear {
            secrecy.note_secret(&frame);
        }
        recent.drain(..recent.len().saturating_sub(RECENT_FRAMES - 1));
        recent.push_back(frame);
    }

    /// Takes all that has happened at this station since the last call.
    pub fn observe(&mut self, station: usize) -> Verdict<Observed> {
        // First, since a loss is reported before the next message comes out.
        let events = self.link.take_events(station);
        check_events(events.len())?;
        self.monitors[station].alarms.note_events(&events);
        events.iter().try_for_each(|&event| self.note_event(station, event))?;
        for timed in self.link.take_heard(station) {
            self.digest(timed);
            self.note_heard(station, timed)?;
        }
        let (carried, mut messages) = (self.link.take_carried(station), Vec::new());
        if self.line.is_clear(station) {
            return Ok(Observed::default());
        }
        for timed in carried {
            self.digest(timed);
            self.monitors[station].secrecy.note_carried(timed.1)?;
            if let Some(message) = self.monitors[station].wiretap.push(timed) {
                self.note_message(&message)?;
                messages.extend(message.is_whole.then_some(message));
            }
        }
        self.monitors[station].disk.check(self.link.disk(station).writes)?;
        Ok(Observed { messages, events })
    }

    fn digest(&mut self, (at, octet): Timed) {
        self.tally.digest(((at.since(Instant::ORIGIN).as_nanos() as u64) << 8) | u64::from(octet));
    }

    fn note_heard(&mut self, station: usize, timed: Timed) -> Verdict {
        let Monitor { port, ledger, heard_from, .. } = &mut self.monitors[station];
        port.push(timed)?;
        let Some((mut from, frame)) = ledger.find(port.unchecked()) else { return Ok(()) };
        if std::mem::replace(heard_from, from) != from && self.line.is_stream() {
            self.note_change_of_master();
        }
        let Monitor { port, ledger, recent, released_at, asked, .. } = &mut self.monitors[station];
        let is_master = self.line.is_master(station);
        let gap_at;
        (*released_at, gap_at) = port.timing(frame.octets.len());
        if is_master {
            check_source(self.line, (from, &frame.octets), gap_at, recent)?;
        }
        port.note_genuine(frame.octets.len(), &mut self.tally)?;
        let is_clear = self.line.is_clear(station) || self.line.is_clear(from);
        let is_attacked = self.tally.get(Count::MessagesInjected) > 0;
        let verdict = if frame.octets.len() == 1 && is_master && self.line.is_shared() {
            let mut sites = asked.sites(self.line, timed.0);
            let source = sites.find(|&site| ledger.note_delivered(site, &frame, timed.0).is_ok());
            from = source.unwrap_or(from);
            Checker::Source.require(source.is_some(), "E5 came, and not from the site just asked")
        } else {
            ledger.note_delivered(from, &frame, timed.0)
        };
        self.trace_octets(station, "device hears", &frame.octets);
        let count = match verdict {
            Ok(()) => Count::FramesDelivered,
            Err(_) if is_clear => Count::ExcusedClear,
            Err(_) if is_attacked && self.line.suite == Suite::DangerUnkeyed => {
                Count::ExcusedUnkeyed
            }
            Err(breach) => return Err(breach),
        };
        self.tally.add(count, 1);
        self.devices.hear(station, from, &frame, timed.0);
        Ok(())
    }

    fn note_message(&mut self, message: &Message) -> Verdict {
        self.trace_octets(message.from, "sent", &message.octets);
        self.tally.add(Count::QueueTimesStated, message.has_queue_time().into());
        self.tally.add(Count::FragmentsSent, (message.kind == Kind::Fragment).into());
        let Monitor { chatter, recent, sent_at, data_sent_at, .. } =
            &mut self.monitors[message.from];
        *sent_at = message.left_at;
        if message.is_data() {
            *data_sent_at = message.left_at;
            let is_shorter = |frame: &Frame| message.body.len() < frame.core.len();
            let is_shortened =
                message.is_whole && !recent.is_empty() && recent.iter().all(is_shorter);
            self.tally.add(
                Count::ShortenedMessages,
                (is_shortened && self.line.suite.has_differences()).into(),
            );
            chatter.note_data_message()?;
        } else {
            chatter.note_control_message(
                message.octets.len() + message.marker_len(),
                message.left_at,
            )?;
        }
        self.keystreams.note_message(message, recent)
    }

    fn note_event(&mut self, station: usize, event: Event) -> Verdict {
        use sspp::Event::{Refused, SessionOpened};
        self.trace(station, format_args!("{event:?}"));
        let count = match event {
            Event::Protocol(SessionOpened(_)) => Some(Count::SessionsOpened),
            Event::Protocol(Refused(Refusal::BadDataTag | Refusal::BadControlTag)) => {
                Some(Count::RefusedForTag)
            }
            Event::Protocol(Refused(Refusal::Replayed)) => Some(Count::RefusedAsReplayed),
            Event::Protocol(Refused(Refusal::Late)) => Some(Count::RefusedAsLate),
            Event::Dropped(DropReason::NotAsked(_), _) => Some(Count::RefusedAsUnasked),
            Event::GuardStoppedForgery => Some(Count::StoppedByGuard),
            Event::KeyRotated(_) if self.line.is_master(station) => Some(Count::KeysRotated),
            Event::TookOver => Some(Count::Takeovers),
            _ => None,
        };
        count.into_iter().for_each(|count| self.tally.add(count, 1));
        if let Event::Protocol(SessionOpened(peer)) = event {
            self.monitors[station].chatter.note_session(peer, self.link.now());
        }
        if let Event::Protocol(sspp::Event::Alarm(SiteAlarm { peer, alarm, count, .. })) = event {
            let site = self.line.sites().find(|&site| self.link.address_at(station, site) == peer);
            let site = site.ok_or_else(|| Checker::Alarm.breach("an alarm came from no site"))?;
            self.monitors[site].alarms.note_learned(station, alarm, count)?;
            self.tally.add(Count::AlarmsLearned, count.into());
        }
        if let (Event::Dropped(reason, _), true) = (event, self.line.is_stream()) {
            // Other reasons do not say which way the message was going.
            let ways = if reason == DropReason::LostOnLine {
                station..station + 1
            } else {
                self.line.stations()
            };
            let now = self.now();
            let losses = self.monitors[ways].iter_mut().flat_map(|to| &mut to.ledger.losses);
            losses.for_each(|losses| losses.note_drop(now));
        }
        check_noise(event)
    }
}
