//! Writing and judging ORD and RPT. An order borrows a session's clock, which shows it fresh.

use super::handshake::Arrival;
use super::{Local, Peer, Sent};
use crate::clock::Timing;
use crate::control::{Order, Report};
use crate::crypto::{CryptoError, random_array};
use crate::event::Refusal;
use crate::orders::{KeyChoice, Mail};
use crate::time::Instant;
use crate::wire::ControlType;

impl Peer {
    pub fn send_order(
        &mut self,
        (text, key): (&[u8], KeyChoice),
        local: &mut Local,
        now: Instant,
        line: &mut Vec<u8>,
    ) -> Result<bool, CryptoError> {
        let has_key = key == KeyChoice::Current || self.next_key.is_some();
        let Some(session) = self.sending_session(now).filter(|_| has_key) else { return Ok(false) };
        session.last_order_ms = session.clock_ms(now).max(session.last_order_ms.saturating_add(1));
        let sent = Sent { session_id: session.id, session_name: session.name, began_at: now };
        let order = Order {
            session_id: session.id,
            mark: session.name.mark(),
            stamp_ms: session.last_order_ms,
            text: text.to_vec(),
        };
        let nonce = random_array(&mut *local.random)?;
        let (tag, _) =
            self.seal_with((ControlType::Ord, key), nonce, &order.encode(), local, line)?;
        self.note_sent(tag, sent);
        self.open_order = Some(tag);
        Ok(true)
    }

    pub fn send_report(
        &mut self,
        text: &[u8],
        local: &mut Local,
        line: &mut Vec<u8>,
    ) -> Result<bool, CryptoError> {
        let Some(cause) = self.open_order.take() else { return Ok(false) };
        self.seal(ControlType::Rpt, &Report { cause, text: text.to_vec() }.encode(), local, line)?;
        Ok(true)
    }

    pub(super) fn on_order(
        &mut self,
        Order { session_id, mark, stamp_ms, text }: Order,
        key: KeyChoice,
        arrival: &Arrival,
        local: &mut Local,
    ) -> Result<(), Refusal> {
        let Arrival { tag, line_time, now, .. } = *arrival;
        let Some(session) = self.session(session_id, false).filter(|s| s.name.mark() == mark)
        else {
            self.report_unknown_session(session_id, tag, now);
            return Err(Refusal::UnknownSession);
        };
        if stamp_ms <= session.last_order_ms {
            return Err(Refusal::Replayed);
        }
        session.last_order_ms = stamp_ms;
        let timing = Timing { stamp_ms, line_time };
        if now > session.peer_clock.deadline(timing, local.settings.max_delay, now) {
            return Err(Refusal::Late);
        }
        self.open_order = Some(tag);
        local.mail = Some(Mail { peer: self.address, text, key });
        Ok(())
    }

    pub(super) fn on_report(&mut self, report: Report, local: &mut Local) -> Result<(), Refusal> {
        self.open_order.take_if(|tag| *tag == report.cause).ok_or(Refusal::Unasked)?;
        // As with a data message: the peer has moved to the session that the order named.
        let named = self
            .sent
            .iter()
            .find(|(tag, _)| *tag == report.cause)
            .map(|(_, sent)| sent.session_name);
        if named.is_some() && named == self.current.as_ref().map(|session| session.name) {
            self.previous = None;
        }
        local.mail = Some(Mail { peer: self.address, text: report.text, key: KeyChoice::Current });
        Ok(())
    }
}
