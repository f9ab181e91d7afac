//! Management requests and responses. A request borrows a session's clock, which shows it fresh.

use super::draft::{Draft, Effect};
use super::{Arrival, Local, Peer, Sent};
use crate::control::{Request, Response};
use crate::crypto::{CryptoError, random_array};
use crate::event::{Event, Refusal};
use crate::management::KeyChoice;
use crate::time::Instant;
use crate::wire::ControlType;

impl Peer {
    pub fn draft_request(
        &mut self,
        (text, key): (&[u8], KeyChoice),
        local: &mut Local,
        now: Instant,
    ) -> Result<Option<Draft>, CryptoError> {
        let has_key = key == KeyChoice::Current || self.next_key.is_some();
        let Some(session) = self.sending_session(now).filter(|_| has_key) else { return Ok(None) };
        session.last_request_ms =
            session.clock_ms(now).max(session.last_request_ms.saturating_add(1));
        let sent = Sent {
            session_id: session.id,
            session_name: session.name,
            began_at: now,
            floor_at: now,
        };
        let request = Request {
            session_id: session.id,
            mark: session.name.mark(),
            timestamp_ms: session.last_request_ms,
            text: text.to_vec(),
        };
        let nonce = random_array(&mut *local.random)?;
        self.draft((ControlType::Req, key), (nonce, &request.encode()), Effect::Request(sent))
            .map(Some)
    }

    pub fn send_response(
        &mut self,
        text: &[u8],
        local: &mut Local,
        now: Instant,
        line: &mut Vec<u8>,
    ) -> Result<bool, CryptoError> {
        let Some(cause) = self.open_request.take() else { return Ok(false) };
        let body = Response { cause, text: text.to_vec() }.encode();
        let draft = self.plain_draft((ControlType::Rsp, &body), Effect::None, local)?;
        match self.answers_in_fragments {
            true => self.spread(draft, now),
            false => self.send_whole(draft, local, now, line)?,
        }
        Ok(true)
    }

    pub(super) fn on_request(
        &mut self,
        Request { session_id, mark, timestamp_ms, text }: Request,
        key: KeyChoice,
        arrival: &Arrival,
        local: &mut Local,
    ) -> Result<(), Refusal> {
        let Arrival { tag, now, .. } = *arrival;
        let Some(session) = self.session(session_id, false).filter(|s| s.name.mark() == mark)
        else {
            self.report_unknown_session(session_id, tag, now);
            return Err(Refusal::UnknownSession);
        };
        if timestamp_ms <= session.last_request_ms {
            return Err(Refusal::Replayed);
        }
        session.last_request_ms = timestamp_ms;
        let timing = arrival.timing(timestamp_ms);
        if now > session.peer_clock.deadline(timing, local.settings.max_delay, now) {
            return Err(Refusal::Late);
        }
        let is_fragmented = arrival.age.is_some();
        (self.open_request, self.answers_in_fragments) = (Some(tag), is_fragmented);
        local.payload = text;
        local.report(Event::Management { peer: self.address, key, is_fragmented });
        Ok(())
    }

    pub(super) fn on_response(
        &mut self,
        response: Response,
        arrival: &Arrival,
        local: &mut Local,
    ) -> Result<(), Refusal> {
        self.open_request.take_if(|tag| *tag == response.cause).ok_or(Refusal::Unasked)?;
        // As with a data message: the peer has moved to the session that the request named.
        let named = self
            .sent
            .iter()
            .find(|(tag, _)| *tag == response.cause)
            .map(|(_, sent)| sent.session_name);
        if named.is_some() && named == self.current.as_ref().map(|session| session.name) {
            self.previous = None;
        }
        local.payload = response.text;
        let (key, is_fragmented) = (KeyChoice::Current, arrival.age.is_some());
        local.report(Event::Management { peer: self.address, key, is_fragmented });
        Ok(())
    }
}
