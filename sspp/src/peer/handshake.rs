//! Opening and closing sessions: what each control message means.

use std::time::Duration;

use super::inbox::ReceivedOpn;
use super::{Arrival, Local, Peer};
use crate::clock::Timing;
use crate::control::{Ack, ErrorReport, Message, Opn};
use crate::crypto::CryptoError;
use crate::ephemeral::{Ephemeral, HandshakeRole};
use crate::event::{Event, Mismatch, Refusal};
use crate::extension::Extensions;
use crate::management::{KeyChoice, ManagementRole};
use crate::protection::Protection;
use crate::session::{Agreement, Session};
use crate::settings::Settings;
use crate::time::Instant;
use crate::wire::{
    Body, ERROR_PROTOCOL, ERROR_SUITE, ERROR_UNKNOWN_SESSION, Header, PSK_LABEL, SESSION_KIND_DATA,
    SessionName,
};

/// The outcome of a control message with a good tag.
type Verdict = Result<(), Refusal>;

impl Peer {
    pub fn receive_control(
        &mut self,
        header: &Header,
        encrypted: &[u8],
        mut arrival: Arrival,
        local: &mut Local,
    ) -> Result<Verdict, CryptoError> {
        let Some((body, key)) = self.open_control((header, encrypted), &mut arrival, local)? else {
            return Ok(Err(Refusal::BadControlTag));
        };
        let arrival = &arrival;
        let role = local.settings.management_role;
        let Some((message, extensions)) =
            Message::decode(arrival.kind, &body, self.preferred.suite().wire_number())
        else {
            return Ok(Err(Refusal::Damaged));
        };
        let share = match &message {
            Message::Opn(opn) => {
                self.agree_to(opn, &local.settings).ok().map(|it| (&opn.share, it))
            }
            Message::Ack(ack) => Some((&ack.share, self.preferred)),
            _ => None,
        };
        let public_key = share.filter(|(_, protection)| protection.suite().is_compact());
        if !public_key.map_or(Ok(true), |(key, _)| Ephemeral::is_usable(key))? {
            return Ok(Err(Refusal::Damaged));
        }
        // Any other message is taken only if it names something of ours that is recent.
        let may_be_recording = matches!(message, Message::Opn(_));
        let first_event = local.events.len();
        let verdict = match message {
            Message::Opn(opn) => self.on_opn(opn, extensions, body, arrival, local)?,
            Message::Ack(ack) => self.on_ack(&ack, extensions, &body, arrival, local)?,
            Message::Beg { name, timestamp_ms } => {
                self.on_beg(name, timestamp_ms, extensions, arrival, local)
            }
            Message::Cls(name) => self.on_cls(name, local),
            Message::Err(report) => self.on_err(report, arrival.now, local),
            Message::Req(request) if role == Some(ManagementRole::Server) => {
                self.on_request(request, key, arrival, local)
            }
            Message::Rsp(response) if role == Some(ManagementRole::Client) => {
                self.on_response(response, arrival, local)
            }
            Message::Req(_) | Message::Rsp(_) => Err(Refusal::WrongRole),
        };
        if verdict.is_ok() && !may_be_recording {
            self.unanswered = 0;
            local.report_before(first_event, Event::Authenticated(self.address));
        }
        Ok(verdict)
    }

    /// An OPN may be a recording, so it changes no open session.
    fn on_opn(
        &mut self,
        opn: Opn,
        extensions: Extensions,
        body: Body,
        arrival: &Arrival,
        local: &mut Local,
    ) -> Result<Verdict, CryptoError> {
        let Arrival { nonce, tag, now, .. } = *arrival;
        if let Err((mismatch, code)) = self.agree_to(&opn, &local.settings) {
            local.report(Event::SettingsDiffer(self.address, mismatch));
            self.queue_error(ErrorReport { code, session_id: 0, cause: tag }, now);
            return Ok(Ok(()));
        }
        let is_rekey =
            self.sessions().any(|s| (s.id, s.name.mark()) == (opn.id_in_use, opn.mark_in_use));
        let working = self.current.as_ref().is_some_and(|s| !s.lost && s.can_send(now));
        let handshakes = &mut self.handshakes;
        // When two handshakes cross, the lower address's goes ahead. But an OPN may be a replay, so
        // it cannot cancel the rekey of a working session. A lower address that has forgotten that
        // session must leave the rekey unanswered instead.
        let is_lower = self.own < self.address;
        let awaits_answer = handshakes.attempts.iter().any(|attempt| now <= attempt.answer_due_by);
        if is_lower && awaits_answer && opn.id_in_use != 0 && !is_rekey {
            return Ok(Err(Refusal::Unasked));
        }
        let request = ReceivedOpn { opn, extensions, nonce, body, received_at: now, is_rekey };
        if let Err(refusal) = handshakes.inbox.admit(&request) {
            return Ok(Err(refusal));
        }
        handshakes.backoff.yield_to_peer(is_rekey, now);
        if !is_lower && (is_rekey || !working) {
            handshakes.attempts.clear();
        }
        // A BEG that is due must go first, and a recording must not displace a rekey.
        let owes_beg = handshakes.beg_due && self.current.is_some();
        if arrival.age.is_some() && !owes_beg && (is_rekey || self.outbox.is_none()) {
            let draft = self.draft_ack(&request, local, now)?;
            self.spread(draft, now);
        } else {
            handshakes.inbox.queue(request);
            if is_rekey {
                self.withdraw_offer();
            }
        }
        Ok(Ok(()))
    }

    fn on_ack(
        &mut self,
        ack: &Ack,
        extensions: Extensions,
        ack_body: &Body,
        arrival: &Arrival,
        local: &mut Local,
    ) -> Result<Verdict, CryptoError> {
        let mut attempts = self.handshakes.attempts.iter().filter(|a| a.key == KeyChoice::Current);
        let Some(attempt) = attempts.find(|a| a.nonce == ack.opn_nonce) else {
            return Ok(Err(Refusal::Unasked));
        };
        let handshake_role = HandshakeRole::Opener { own: self.own, peer: self.address };
        let agree =
            |own: &Ephemeral| own.agree(&ack.share, handshake_role, (&*self.key, PSK_LABEL));
        let transport_keys = attempt.ephemeral.as_ref().map(agree).transpose()?;
        let agreement = Agreement {
            addresses: (self.own, self.address),
            name: SessionName { opn_nonce: attempt.nonce, ack_nonce: arrival.nonce },
            opn_body: &attempt.body,
            ack_body,
            ack,
            transport_keys: transport_keys.as_ref(),
            extensions: &extensions,
            keeps_table: extensions.table_kept,
            epoch: arrival.now,
            // The peer's began as our OPN ended, which with fragments can be minutes ago.
            born_at: arrival.age.map_or(arrival.now, |_| attempt.left_at),
            peer_epoch: attempt.left_at,
        };
        let mut session = Session::new(&self.opening(local), &agreement)?;
        let timing = arrival.timing(ack.timestamp_ms);
        let verdict = check_round_trip(&mut session, timing, arrival.now, &local.settings);
        if verdict.is_ok() {
            session.join(extensions.grant, timing.timestamp_ms, &local.settings);
            self.establish(session, local);
            self.handshakes.beg_due = true;
            if arrival.age.is_some() {
                let draft = self.draft_beg(local, arrival.now)?;
                draft.into_iter().for_each(|draft| self.spread(draft, arrival.now));
            }
        }
        Ok(verdict)
    }

    fn on_beg(
        &mut self,
        name: SessionName,
        timestamp_ms: u32,
        extensions: Extensions,
        arrival: &Arrival,
        local: &mut Local,
    ) -> Verdict {
        let mut session =
            self.handshakes.inbox.take_offer(|offer| offer.name == name).ok_or(Refusal::Unasked)?;
        let timing = arrival.timing(timestamp_ms);
        check_round_trip(&mut session, timing, arrival.now, &local.settings)?;
        session.join(extensions.grant, timing.timestamp_ms, &local.settings);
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
        if mismatch != Mismatch::Suite || !self.turn_to(None, now) {
            local.report(Event::SettingsDiffer(self.address, mismatch));
        }
        Ok(())
    }

    fn agree_to(&self, opn: &Opn, settings: &Settings) -> Result<Protection, (Mismatch, u8)> {
        let protection = self.offered_in(opn).filter(|_| opn.session_kind == SESSION_KIND_DATA);
        let protection = protection.ok_or((Mismatch::Suite, ERROR_SUITE))?;
        match opn.payload_protocol == settings.payload_protocol {
            true => Ok(protection),
            false => Err((Mismatch::PayloadProtocol, ERROR_PROTOCOL)),
        }
    }

    fn on_session_lost(&mut self, report: ErrorReport, now: Instant, local: &mut Local) -> Verdict {
        let name = self.session_reported(&report, &local.settings, now).ok_or(Refusal::Unasked)?;
        if let Some(lost) = self.previous.take_if(|it| self.handshakes.beg_due && it.name == name) {
            // A site that opened both in one boot has restarted since, and has lost both.
            let boot = |session: &Session| session.site_alarms.map(|counts| counts.boot_number);
            let current = self.current.as_mut().filter(|it| boot(it) == boot(&lost));
            if let Some(session) = current.filter(|it| boot(it).is_some()) {
                (session.is_in_doubt, session.rekey_at) = (true, now);
            }
            return Ok(());
        }
        let session = self.current.as_mut().filter(|s| s.name == name).ok_or(Refusal::Unasked)?;
        session.give_up(now, self.handshakes.backoff.handshake_allowance());
        self.sent.clear();
        self.table.iter_mut().for_each(|table| table.distrust());
        self.handshakes.backoff.on_peer_alive();
        local.report(Event::SessionLost(self.address));
        Ok(())
    }
}

/// The timestamp in ACK or BEG is the time that the peer took to answer, which does not count.
fn check_round_trip(
    session: &mut Session,
    timing: Timing,
    now: Instant,
    settings: &Settings,
) -> Verdict {
    if now > session.peer_clock.deadline(timing, settings.max_handshake_delay(), now) {
        return Err(Refusal::SlowHandshake);
    }
    session.round_trip = now.since(session.peer_clock.deadline(timing, Duration::ZERO, now));
    session.peer_clock.observe(timing, Duration::ZERO, now);
    Ok(())
}
