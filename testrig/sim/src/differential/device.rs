//! The devices at one station, which share its port.

use std::collections::BTreeMap;
use std::time::Duration;

use sspp::Instant;

use super::case::{Case, Reaction};
use super::frames;
use crate::Timed;
use crate::receiver::Receiver;
use crate::schedule::Schedule;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Answer,
    LateAnswer,
    Acknowledgement,
    Repeat,
    Unsolicited,
}

/// One or more frames that a device sends together.
pub struct Reply {
    pub serial: usize,
    pub purpose: Purpose,
    pub frames: Vec<Vec<u8>>,
}

pub struct Devices<'a> {
    case: &'a Case,
    station: usize,
    timeout: Duration,
    pub receiver: Receiver<()>,
    /// How many tries of each poll have been heard.
    pub tries: BTreeMap<usize, u32>,
    busy_until: BTreeMap<u16, Instant>,
    port_free_at: Instant,
    due: Schedule<Reply>,
}

impl<'a> Devices<'a> {
    pub fn new(case: &'a Case, station: usize, timeout: Duration) -> Self {
        Self {
            case,
            station,
            timeout,
            receiver: Receiver::new(case.protocol(), case.settings().plaintext),
            tries: BTreeMap::new(),
            busy_until: BTreeMap::new(),
            port_free_at: Instant::ORIGIN,
            due: Schedule::new(),
        }
    }

    fn time_of(&self, frames: &[Vec<u8>]) -> Duration {
        self.case.settings().plaintext.characters(frames.iter().map(Vec::len).sum())
            + self.case.frame_gap()
    }

    pub fn hear(&mut self, timed: Timed) {
        if let Some(request) = self.receiver.hear(timed) {
            self.react(request.serial, timed.0);
        }
    }

    fn react(&mut self, serial: usize, now: Instant) {
        let (poll, protocol) = (self.case.polls[serial], self.case.protocol());
        let is_ours = |address| self.case.devices.contains(&(address, self.station));
        if !poll.request.address.is_none_or(is_ours) {
            return;
        }
        let tries = *self.tries.entry(serial).and_modify(|tries| *tries += 1).or_insert(1);
        let Some(address) = poll.request.address.filter(|_| poll.request.is_answered()) else {
            return;
        };
        let busy_until = self.busy_until.get(&address).copied().unwrap_or(now);
        if busy_until > now && self.case.is_deaf_while_busy {
            return;
        }
        let gap = self.case.frame_gap();
        let mut at = busy_until.max(now) + gap + self.case.turnaround;
        let (answer, mut purpose) = (poll.request.reply(protocol, serial), Purpose::Answer);
        let answer_time = self.time_of(&answer);
        let mut plan = |at, purpose, frames| self.due.add(at, Reply { serial, purpose, frames });
        match poll.reaction {
            Reaction::Deaf(deaf_tries) if tries <= deaf_tries => return,
            Reaction::Late(timeouts) if tries == 1 => {
                (at, purpose) = (at + self.timeout.mul_f64(timeouts), Purpose::LateAnswer);
            }
            Reaction::AnswerInTwo => {
                plan(at, Purpose::Acknowledgement, vec![poll.request.acknowledgement(protocol)]);
                at = at + gap * 4 + self.case.turnaround;
            }
            // On a shared line the units drop a second E5, since nobody is asked by then.
            Reaction::AnswerTwice if answer[0].len() == 1 && self.case.spec.settings.len() > 2 => {}
            Reaction::AnswerTwice => plan(at + answer_time, Purpose::Repeat, answer.clone()),
            // Ciphertext holds Modbus frames by chance, so a clear drop is heard only when asked.
            Reaction::Unsolicited(_)
                if protocol.properties().has_master_timeout
                    && !self.case.spec.has_unit[self.station] => {}
            Reaction::Unsolicited(after) => {
                let frame = frames::unsolicited(protocol, address, serial);
                plan(at + answer_time + after, Purpose::Unsolicited, vec![frame]);
            }
            _ => {}
        }
        plan(at, purpose, answer);
        self.busy_until.insert(address, at);
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.due.next_due().map(|at| at.max(self.port_free_at))
    }

    pub fn poll_reply(&mut self, now: Instant) -> Option<Reply> {
        self.next_deadline().filter(|&at| at <= now)?;
        let reply = self.due.take_due(now)?;
        self.port_free_at =
            now + self.case.settings().ciphertext_wiring.rts_lead + self.time_of(&reply.frames);
        Some(reply)
    }
}
