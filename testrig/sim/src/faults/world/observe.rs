//! Takes what the link has done to the checkers, the devices and the adversary.

use std::collections::VecDeque;

use sspp::{Instant, Refusal, Suite};
use sspp_appliance::engine::Event;

use super::{Action, World};
use crate::Timed;
use crate::faults::breach::Verdict;
use crate::faults::checks::*;
use crate::faults::forgery::impersonating;
use crate::faults::frames::Frame;
use crate::faults::line::{Line, MASTER, address_of};
use crate::faults::tally::Count;
use crate::faults::wiretap::{Message, Wiretap};

/// A message is tried against this many of its sender's frames.
const RECENT_FRAMES: usize = 3;
/// Of a control message.
const MARKER_OCTETS: usize = 6;

/// All that is kept about one station.
pub(super) struct Watch<'a> {
    pub port: PortWatch<'a>,
    pub chatter: Chatter<'a>,
    pub disk: DiskWatch,
    pub broadcast_at: Instant,
    /// When its device's latest frame began to come out.
    pub released_at: Instant,
    /// When its unit's latest data message ended.
    pub data_sent_at: Instant,
    ledger: Ledger<'a>,
    secrecy: Secrecy,
    wiretap: Wiretap,
    recent: VecDeque<Frame>,
}

impl<'a> Watch<'a> {
    pub fn new(line: &'a Line, station: usize) -> Self {
        Self {
            port: PortWatch::new(line, station),
            chatter: Chatter::new(line),
            disk: DiskWatch::default(),
            broadcast_at: Instant::ORIGIN,
            released_at: Instant::ORIGIN,
            data_sent_at: Instant::ORIGIN,
            ledger: Ledger::new(line),
            secrecy: Secrecy::default(),
            wiretap: Wiretap::new(line, station),
            recent: VecDeque::new(),
        }
    }
}

impl World<'_> {
    /// `to` is `None` for a broadcast.
    pub(super) fn note_sent(&mut self, from: usize, to: Option<usize>, frame: Frame, at: Instant) {
        self.trace(from, || format!("device sends {}", hex::encode(&frame.octets)));
        self.tally.add(Count::FramesSent, 1);
        let receivers = to.map_or(1..self.line.stations().end, |to| to..to + 1);
        let is_clear = receivers.clone().any(|station| self.line.is_clear(station));
        for watch in &mut self.watches[receivers] {
            watch.ledger.note_sent(from, frame.clone(), at);
            watch.chatter.note_errand();
        }
        let Watch { chatter, secrecy, recent, .. } = &mut self.watches[from];
        chatter.note_frame_from_device();
        if self.line.is_secret() && !is_clear {
            secrecy.note_secret(&frame);
        }
        recent.drain(..recent.len().saturating_sub(RECENT_FRAMES - 1));
        recent.push_back(frame);
    }

    pub(super) fn observe(&mut self, station: usize) -> Verdict {
        for timed in self.link.take_heard(station) {
            self.digest(timed);
            self.note_heard(station, timed)?;
        }
        let carried = self.link.take_carried(station);
        if self.line.is_clear(station) {
            return Ok(());
        }
        for timed in carried {
            self.digest(timed);
            self.watches[station].secrecy.note_carried(timed.1)?;
            let message = self.watches[station].wiretap.push(timed.1);
            let Some(message) = message else { continue };
            if message.is_data {
                self.watches[station].data_sent_at = timed.0;
            }
            self.note_message(message)?;
        }
        let events = self.link.take_events(station);
        check_events(events.len())?;
        events.into_iter().try_for_each(|event| self.note_event(station, event))?;
        self.watches[station].disk.check(self.link.disk(station).writes)
    }

    /// Its unit has lost power, perhaps in the middle of a frame and of a message.
    pub(super) fn note_cut_off(&mut self, station: usize) -> Verdict {
        self.watches[station].port.finish(true, &mut self.tally)?;
        self.watches[station].wiretap.cut_off().map_or(Ok(()), |message| self.note_message(message))
    }

    fn digest(&mut self, (at, octet): Timed) {
        self.tally.digest(((at.since(Instant::ORIGIN).as_nanos() as u64) << 8) | u64::from(octet));
    }

    fn note_heard(&mut self, station: usize, timed: Timed) -> Verdict {
        let Watch { port, ledger, recent, released_at, .. } = &mut self.watches[station];
        let Some((from, frame)) = ledger.find(port.push(timed)) else { return Ok(()) };
        let gap_at;
        (*released_at, gap_at) = port.timing(frame.octets.len());
        if station == MASTER {
            check_source(self.line, (from, &frame.octets), gap_at, recent)?;
        }
        port.note_genuine(frame.octets.len(), &mut self.tally)?;
        let is_clear = self.line.is_clear(station) || self.line.is_clear(from);
        let is_attacked = self.tally.get(Count::MessagesInjected) > 0;
        let verdict = ledger.note_delivered(from, &frame, timed.0);
        self.trace(station, || format!("device hears {}", hex::encode(&frame.octets)));
        let count = match verdict {
            Ok(()) => Count::FramesDelivered,
            Err(_) if is_clear => Count::ExcusedClear,
            Err(_) if is_attacked && self.line.suite == Suite::DangerUnkeyed => {
                Count::ExcusedUnkeyed
            }
            Err(breach) => return Err(breach),
        };
        self.tally.add(count, 1);
        if station == MASTER {
            let is_answer = |answer: &Option<Frame>| {
                !self.needs_right_answer || answer.as_ref() == Some(&frame)
            };
            self.awaited.take_if(|poll| poll.site == from && is_answer(&poll.answer));
        } else if self.line.protocol.is_broadcast(&frame.octets) {
            self.watches[station].broadcast_at = timed.0;
        } else {
            let response = self.response(station, &frame);
            if let Some(poll) = self.awaited.as_mut().filter(|poll| poll.request == frame) {
                poll.answer = Some(response.clone());
            }
            let at = timed.0 + self.devices.gap();
            self.schedule(at, station, Action::Send(Some(MASTER), response));
        }
        Ok(())
    }

    fn response(&mut self, site: usize, request: &Frame) -> Frame {
        let victim = self.line.stations().skip(1).find(|&other| other != site);
        let victim = victim.filter(|_| self.impersonation.is_some()).map(address_of);
        let is_long = victim.is_some() || self.adversary.awaits_long_frame(site);
        let honest = self.devices.response(site, request, is_long);
        let forged = victim.and_then(|victim| impersonating(&honest, victim, &mut self.rng));
        let Some(forged) = forged else { return honest };
        self.tally.add(Count::Impersonations, 1);
        if let Some(trick) =
            self.impersonation.take().flatten().filter(|_| !self.line.is_clear(site))
        {
            self.adversary.lay_ambush(site, trick);
        }
        forged
    }

    fn note_message(&mut self, message: Message) -> Verdict {
        self.trace(message.from, || format!("sent {}", hex::encode(message.encode())));
        let now = self.now();
        // A flood can collide with a rekey's last message. That is jamming, which nothing stops.
        self.is_besieged &= !(message.is_beg() && self.link.is_injecting());
        self.tally.add(Count::QueueTimesStated, message.has_queue_time().into());
        let Watch { chatter, recent, .. } = &mut self.watches[message.from];
        if message.is_data {
            chatter.note_data_message()?;
        } else {
            chatter.note_control_message(message.octets.len() + MARKER_OCTETS, now)?;
        }
        self.keystreams.note_message(&message, recent)?;
        if message.is_whole {
            self.adversary.overhear(message, recent, now);
        }
        Ok(())
    }

    fn note_event(&mut self, station: usize, event: Event) -> Verdict {
        use sspp::Event::{Refused, SessionOpened};
        self.trace(station, || format!("{event:?}"));
        let count = match event {
            Event::Protocol(SessionOpened(_)) => Some(Count::SessionsOpened),
            Event::Protocol(Refused(Refusal::BadDataTag | Refusal::BadControlTag)) => {
                Some(Count::RefusedForTag)
            }
            Event::Protocol(Refused(Refusal::Replayed)) => Some(Count::RefusedAsReplayed),
            Event::Protocol(Refused(Refusal::Late)) => Some(Count::RefusedAsLate),
            Event::GuardStoppedForgery => Some(Count::StoppedByGuard),
            Event::KeyRotated(_) if station == MASTER => Some(Count::KeysRotated),
            _ => None,
        };
        count.into_iter().for_each(|count| self.tally.add(count, 1));
        check_noise(event)?;
        if self.is_besieged { check_session(event) } else { Ok(()) }
    }
}
