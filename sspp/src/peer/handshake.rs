//! Opening and closing sessions: what each control message means, and which to send next.

use std::collections::VecDeque;
use std::time::Duration;

use super::backoff::Backoff;
use super::inbox::{Inbox, Request};
use super::{Local, MAX_OPEN_HANDSHAKES, Peer, push_bounded};
use crate::clock::Timing;
use crate::control::{
    self, ACK_LINE_OCTETS, Ack, Body, Control, ErrorReport, Opn, SessionName, Share,
};
use crate::crypto::{CryptoError, random_array};
use crate::event::{Event, Mismatch, Refusal};
use crate::session::{Agreement, Session, stamp_ms};
use crate::settings::Settings;
use crate::time::Instant;
use crate::wire::{
    ControlType, ERROR_PROTOCOL, ERROR_SUITE, ERROR_UNKNOWN_SESSION, Header, Nonce,
    SESSION_KIND_DATA, Sequence, TAG_LEN, Tag,
};

/// A control message as it arrived.
pub(crate) struct Arrival {
    pub kind: ControlType,
    pub nonce: Nonce,
    pub tag: Tag,
    pub line_time: Duration,
    pub now: Instant,
}

/// An OPN of ours that awaits its ACK.
struct Attempt {
    nonce: Nonce,
    body: Body,
    tag: Tag,
    left_at: Instant,
    answer_due_by: Instant,
}

pub(super) struct Handshakes {
    pub inbox: Inbox,
    attempts: VecDeque<Attempt>,
    beg_due: bool,
    connect_once: bool,
    backoff: Backoff,
}

impl Handshakes {
    pub fn new(settings: &Settings) -> Self {
        Self {
            inbox: Inbox::new(settings),
            attempts: VecDeque::new(),
            beg_due: false,
            connect_once: false,
            backoff: Backoff::new(settings),
        }
    }

    /// Opening a session ends every other handshake. So the sessions that both ends open, they
    /// open in the same order.
    pub fn conclude(&mut self) {
        self.inbox.reset();
        self.attempts.clear();
        self.beg_due = false;
        self.connect_once = false;
        self.backoff.note_session_opened();
    }

    /// A new attempt must not push out one whose answer may still be on its way.
    fn earliest_opn(&self, backlog: bool) -> Instant {
        let oldest = self.attempts.front().filter(|_| self.attempts.len() >= MAX_OPEN_HANDSHAKES);
        let room_at = oldest.map_or(Instant::ORIGIN, |attempt| attempt.answer_due_by);
        self.backoff.earliest_opn(backlog).max(room_at)
    }
}

/// The outcome of a control message with a good tag.
type Verdict = Result<(), Refusal>;

impl Peer {
    pub fn connect(&mut self) {
        self.handshakes.connect_once = true;
    }

    pub(super) fn next_opn_at(&self, now: Instant) -> Option<Instant> {
        let needed_now = self.handshakes.connect_once || (self.backlog && !self.can_send(now));
        let needed_at = if needed_now { now } else { self.current.as_ref()?.rekey_at };
        Some(needed_at.max(self.handshakes.earliest_opn(self.backlog)))
    }

    pub fn has_control(&self, now: Instant) -> bool {
        self.handshakes.beg_due
            || self.close_to_send.is_some()
            || self.handshakes.inbox.has_request()
            || self.error_to_send.is_some()
            || self.next_opn_at(now).is_some_and(|due| due <= now)
    }

    /// Writes the most urgent control message, if one is due.
    pub fn send_control(
        &mut self,
        local: &mut Local,
        now: Instant,
        line: &mut Vec<u8>,
    ) -> Result<bool, CryptoError> {
        let beg_due = std::mem::take(&mut self.handshakes.beg_due);
        if let Some(session) = self.current.as_ref().filter(|_| beg_due) {
            let body = session.name.encode_beg(session.clock_ms(now));
            self.seal(ControlType::Beg, &body, local, line)?;
        } else if let Some(name) = self.close_to_send.take() {
            self.seal(ControlType::Cls, &name.encode_cls(), local, line)?;
        } else if let Some(request) = self.handshakes.inbox.take_request() {
            self.send_ack(&request, local, now, line)?;
        } else if let Some(report) = self.error_to_send.take() {
            self.seal(ControlType::Err, &report.encode(), local, line)?;
        } else if self.next_opn_at(now).is_some_and(|due| due <= now) {
            self.send_opn(local, now, line)?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Returns the message's nonce and tag, and its time on the line.
    fn seal(
        &self,
        kind: ControlType,
        body: &Body,
        local: &mut Local,
        line: &mut Vec<u8>,
    ) -> Result<(Nonce, Tag, Duration), CryptoError> {
        let nonce = random_array(&mut *local.random)?;
        let sequence = Sequence::Control { kind, nonce };
        let header = Header::new(local.settings.address, self.address, sequence);
        let start = line.len();
        let tag = control::seal(&*self.key, &header, body, line)?;
        Ok((nonce, tag, local.settings.line_time(line.len() - start)))
    }

    fn send_opn(
        &mut self,
        local: &mut Local,
        now: Instant,
        line: &mut Vec<u8>,
    ) -> Result<(), CryptoError> {
        if self.handshakes.backoff.is_retry() {
            local.report(Event::HandshakeUnanswered(self.address));
        }
        let opn = Opn {
            session_kind: SESSION_KIND_DATA,
            suite_number: local.settings.suite.wire_number(),
            tag_len: TAG_LEN as u8,
            payload_protocol: local.settings.payload_protocol,
            id_in_use: self.current.as_ref().map_or(0, |session| session.id),
            mark_in_use: self.current.as_ref().map(|s| s.name.mark()).unwrap_or_default(),
            lifetime_s: local.settings.lifetime_s(),
        };
        let body = opn.encode(&new_share(local)?);
        let (nonce, tag, line_time) = self.seal(ControlType::Opn, &body, local, line)?;
        let (left_at, settings) = (now + line_time, &local.settings);
        let answer_due_by =
            left_at + settings.max_handshake_delay() + settings.line_time(ACK_LINE_OCTETS);
        let attempt = Attempt { nonce, body, tag, left_at, answer_due_by };
        push_bounded(&mut self.handshakes.attempts, attempt, MAX_OPEN_HANDSHAKES);
        let [jitter] = random_array(&mut *local.random)?;
        self.handshakes.backoff.note_opn(now, jitter);
        self.handshakes.connect_once = false;
        Ok(())
    }

    fn send_ack(
        &mut self,
        request: &Request,
        local: &mut Local,
        now: Instant,
        line: &mut Vec<u8>,
    ) -> Result<(), CryptoError> {
        let [mut session_id] = random_array(&mut *local.random)?;
        while [0, request.opn.id_in_use].contains(&session_id)
            || self.session(session_id, true).is_some()
        {
            session_id = session_id.wrapping_add(1);
        }
        let ack = Ack {
            opn_nonce: request.nonce,
            stamp_ms: stamp_ms(request.received_at, now),
            session_id,
            lifetime_s: request.opn.lifetime_s.min(local.settings.lifetime_s()),
        };
        let ack_body = ack.encode(&new_share(local)?);
        let (ack_nonce, _, line_time) = self.seal(ControlType::Ack, &ack_body, local, line)?;
        let agreement = Agreement {
            peer: self.address,
            name: SessionName { opn_nonce: request.nonce, ack_nonce },
            opn_body: &request.body,
            ack_body: &ack_body,
            ack: &ack,
            epoch: request.received_at,
            peer_epoch: now + line_time,
        };
        let offer = Session::new(&local.settings, &agreement)?;
        self.handshakes.inbox.add_offer(request, offer);
        Ok(())
    }

    pub fn receive_control(
        &mut self,
        header: &Header,
        encrypted: &[u8],
        arrival: &Arrival,
        local: &mut Local,
    ) -> Result<Verdict, CryptoError> {
        let Some(body) = control::open(&*self.key, header, encrypted, &arrival.tag)? else {
            return Ok(Err(Refusal::BadControlTag));
        };
        Ok(match Control::decode(arrival.kind, &body) {
            None => Err(Refusal::Damaged),
            Some(Control::Opn(opn)) => self.on_opn(opn, body, arrival, local),
            Some(Control::Ack(ack)) => self.on_ack(&ack, &body, arrival, local)?,
            Some(Control::Beg { name, stamp_ms }) => self.on_beg(name, stamp_ms, arrival, local),
            Some(Control::Cls(name)) => self.on_cls(name, local),
            Some(Control::Err(report)) => self.on_err(report, arrival.now, local),
        })
    }

    /// An OPN may be a recording, so it changes no open session.
    fn on_opn(&mut self, opn: Opn, body: Body, arrival: &Arrival, local: &mut Local) -> Verdict {
        let Arrival { nonce, tag, now, .. } = *arrival;
        if let Some((mismatch, code)) = mismatch(&opn, &local.settings) {
            local.report(Event::SettingsDiffer(self.address, mismatch));
            self.queue_error(ErrorReport { code, session_id: 0, cause: tag }, now);
            return Ok(());
        }
        let is_rekey =
            self.sessions().any(|s| (s.id, s.name.mark()) == (opn.id_in_use, opn.mark_in_use));
        let working = self.current.as_ref().is_some_and(|s| !s.lost && s.can_send(now));
        let handshakes = &mut self.handshakes;
        // When two handshakes cross, the lower address's goes ahead. But what may be a recording
        // does not get to cancel the rekey of a working session, so a lower address that has
        // forgotten that session must leave the rekey unanswered instead.
        let is_lower = local.settings.address < self.address;
        let awaits_answer = handshakes.attempts.iter().any(|attempt| now <= attempt.answer_due_by);
        if is_lower && awaits_answer && opn.id_in_use != 0 && !is_rekey {
            return Err(Refusal::Unasked);
        }
        handshakes.inbox.admit(Request { opn, nonce, body, received_at: now, is_rekey })?;
        handshakes.backoff.yield_to_peer(now);
        if !is_lower && (is_rekey || !working) {
            handshakes.attempts.clear();
        }
        Ok(())
    }

    fn on_ack(
        &mut self,
        ack: &Ack,
        ack_body: &Body,
        arrival: &Arrival,
        local: &mut Local,
    ) -> Result<Verdict, CryptoError> {
        let Some(attempt) = self.handshakes.attempts.iter().find(|a| a.nonce == ack.opn_nonce)
        else {
            return Ok(Err(Refusal::Unasked));
        };
        let agreement = Agreement {
            peer: self.address,
            name: SessionName { opn_nonce: attempt.nonce, ack_nonce: arrival.nonce },
            opn_body: &attempt.body,
            ack_body,
            ack,
            epoch: arrival.now,
            peer_epoch: attempt.left_at,
        };
        let mut session = Session::new(&local.settings, &agreement)?;
        let verdict = check_round_trip(&mut session, ack.stamp_ms, arrival, &local.settings);
        if verdict.is_ok() {
            self.establish(session, local);
            self.handshakes.beg_due = true;
        }
        Ok(verdict)
    }

    fn on_beg(
        &mut self,
        name: SessionName,
        stamp_ms: u32,
        arrival: &Arrival,
        local: &mut Local,
    ) -> Verdict {
        let mut session =
            self.handshakes.inbox.take_offer(|offer| offer.name == name).ok_or(Refusal::Unasked)?;
        check_round_trip(&mut session, stamp_ms, arrival, &local.settings)?;
        self.establish(session, local);
        self.previous = None;
        Ok(())
    }

    fn on_cls(&mut self, name: SessionName, local: &mut Local) -> Verdict {
        self.current.take_if(|session| session.name == name).ok_or(Refusal::Unasked)?;
        self.previous = None;
        local.report(Event::SessionClosed(self.address));
        Ok(())
    }

    fn on_err(&mut self, report: ErrorReport, now: Instant, local: &mut Local) -> Verdict {
        let mismatch = match report.code {
            ERROR_UNKNOWN_SESSION => return self.on_session_lost(report, now, local),
            ERROR_SUITE => Mismatch::Suite,
            ERROR_PROTOCOL => Mismatch::PayloadProtocol,
            _ => return Err(Refusal::Unsupported),
        };
        if !self.handshakes.attempts.iter().any(|attempt| attempt.tag == report.cause) {
            return Err(Refusal::Unasked);
        }
        local.report(Event::SettingsDiffer(self.address, mismatch));
        Ok(())
    }

    fn on_session_lost(&mut self, report: ErrorReport, now: Instant, local: &mut Local) -> Verdict {
        let is_recent = self.sent_tags.contains(&report.cause);
        let session = self.current.as_mut().filter(|s| is_recent && s.id == report.session_id);
        let session = session.ok_or(Refusal::Unasked)?;
        session.lost = true;
        session.rekey_at = now;
        // Payloads sent now would be lost; they can wait for the handshake.
        session.held_until = now + self.handshakes.backoff.handshake_allowance();
        self.sent_tags.clear();
        self.handshakes.backoff.note_peer_alive();
        local.report(Event::SessionLost(self.address));
        Ok(())
    }
}

fn new_share(local: &mut Local) -> Result<Share, CryptoError> {
    let mut share = Share::default();
    local.random.fill(&mut *share)?;
    Ok(share)
}

fn mismatch(opn: &Opn, settings: &Settings) -> Option<(Mismatch, u8)> {
    let offered = (opn.session_kind, opn.suite_number, usize::from(opn.tag_len));
    if offered != (SESSION_KIND_DATA, settings.suite.wire_number(), TAG_LEN) {
        Some((Mismatch::Suite, ERROR_SUITE))
    } else if opn.payload_protocol != settings.payload_protocol {
        Some((Mismatch::PayloadProtocol, ERROR_PROTOCOL))
    } else {
        None
    }
}

/// The stamp in ACK or BEG is the time that the peer took to answer, which does not count.
fn check_round_trip(
    session: &mut Session,
    stamp_ms: u32,
    arrival: &Arrival,
    settings: &Settings,
) -> Verdict {
    let (timing, now) = (Timing { stamp_ms, line_time: arrival.line_time }, arrival.now);
    if now > session.peer_clock.deadline(timing, settings.max_handshake_delay(), now) {
        return Err(Refusal::SlowHandshake);
    }
    session.peer_clock.observe(timing, now);
    Ok(())
}
