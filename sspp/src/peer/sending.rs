//! Which control messages a peer is due, and what they say.

use super::draft::{Draft, Effect};
use super::inbox::ReceivedOpn;
use super::{Local, Peer};
use crate::clock::timestamp_ms;
use crate::control::{Ack, Opn, Share};
use crate::crypto::{CryptoError, random_array};
use crate::ephemeral::{Ephemeral, HandshakeRole, TransportKeys};
use crate::extension::Extensions;
use crate::management::KeyChoice;
use crate::protection::Protection;
use crate::scheduling::{Control, Spread, Urgency};
use crate::session::{Agreement, Session};
use crate::time::Instant;
use crate::wire::{ControlType, PSK_LABEL, SESSION_KIND_DATA, SHARE_LEN, SessionName};

impl Peer {
    pub fn connect(&mut self) {
        self.handshakes.connect_once = true;
    }

    pub(super) fn next_opn_at(&self, now: Instant) -> Option<Instant> {
        let needed_now = self.handshakes.connect_once
            || (self.backlog && !self.can_send(now))
            || (self.awaits_new_group() && !self.handshakes.beg_due);
        let needed_at = if needed_now { now } else { self.current.as_ref()?.rekey_at };
        Some(needed_at.max(self.handshakes.earliest_opn(self.backlog)))
    }

    /// `None` if no such message is due.
    pub fn urgency(&self, control: Control, now: Instant) -> Option<Urgency> {
        let routine_if = |can_wait| if can_wait { Urgency::Routine } else { Urgency::Needed };
        let works = self.has_working_session(now);
        match control {
            // An ACK that overtook it would make the peer forget the session that it begins.
            Control::Begin if !self.handshakes.beg_due || self.current.is_none() => None,
            Control::Begin if self.handshakes.inbox.next_opn().is_some() => Some(Urgency::Needed),
            Control::Begin if self.spreading(now) == Some(Spread::Begin) => {
                let is_ending =
                    self.previous.as_ref().is_some_and(|previous| previous.is_ending(now));
                match self.stays_on_previous(now) {
                    true => is_ending.then_some(Urgency::Routine),
                    false => Some(Urgency::WithData),
                }
            }
            Control::Begin => Some(routine_if(self.stays_on_previous(now))),
            Control::Close => self.close_to_send.and(Some(Urgency::Needed)),
            Control::Accept => self.handshakes.inbox.next_opn().map(|request| {
                let with_data = request.extensions.data_follows.then_some(Urgency::WithData);
                with_data.unwrap_or(routine_if(request.is_rekey && works))
            }),
            Control::Error => self.error_to_send.and(Some(Urgency::Needed)),
            Control::Open | Control::OpenBeforeData => {
                self.next_opn_at(now).filter(|&due| due <= now).map(|_| routine_if(works))
            }
        }
    }

    pub fn most_pressing(&self, now: Instant) -> Option<Control> {
        Control::IN_ORDER.iter().copied().find(|&control| self.urgency(control, now).is_some())
    }

    /// `None` if there is no such message. There is always an OPN.
    pub fn draft_control(
        &mut self,
        control: Control,
        local: &mut Local,
        now: Instant,
    ) -> Result<Option<Draft>, CryptoError> {
        let plain = match control {
            Control::Begin => return self.draft_beg(local, now),
            Control::Close => {
                self.close_to_send.take().map(|name| (ControlType::Cls, name.encode_cls()))
            }
            Control::Accept => {
                let request = self.handshakes.inbox.take_opn();
                return request.map(|request| self.draft_ack(&request, local, now)).transpose();
            }
            Control::Error => {
                self.error_to_send.take().map(|report| (ControlType::Err, report.encode()))
            }
            Control::Open => return self.draft_opn(false, local).map(Some),
            Control::OpenBeforeData => return self.draft_opn(true, local).map(Some),
        };
        plain.map(|(kind, body)| self.plain_draft((kind, &body), Effect::None, local)).transpose()
    }

    pub(super) fn draft_beg(
        &self,
        local: &mut Local,
        now: Instant,
    ) -> Result<Option<Draft>, CryptoError> {
        let Some(session) = self.current.as_ref().filter(|_| self.handshakes.beg_due) else {
            return Ok(None);
        };
        let grant = local.grant(self.member(), session.protection, session.epoch)?;
        let grant = grant.map(|grant| grant.masked(&session.group_mask));
        let fields = session.name.encode_beg(session.clock_ms(now));
        let body = Extensions { grant, ..Extensions::default() }.append_to(&fields);
        self.plain_draft((ControlType::Beg, &body), Effect::Begin, local).map(Some)
    }

    fn draft_opn(&self, data_follows: bool, local: &mut Local) -> Result<Draft, CryptoError> {
        let (share, ephemeral) = new_share(self.preferred, local)?;
        let opn = Opn {
            session_kind: SESSION_KIND_DATA,
            suite_number: self.preferred.suite().wire_number(),
            tag_len: self.preferred.tag_len() as u8,
            payload_protocol: local.settings.payload_protocol,
            id_in_use: self.current.as_ref().map_or(0, |session| session.id),
            mark_in_use: self.current.as_ref().map(|s| s.name.mark()).unwrap_or_default(),
            lifetime_s: local.settings.lifetime_s(),
            share,
        };
        let extensions = Extensions {
            numbers: local.settings.numbers_payloads,
            data_follows,
            queue_times: local.settings.queue_times,
            fragments: local.settings.fragments,
            alarms: local.settings.has_alarms(),
            alarm_counts: self.own_alarms(local),
            beg_required: local.group(self.preferred)?.is_some(),
            ..Extensions::default()
        };
        let (body, nonce) =
            (extensions.append_to(&opn.encode()), random_array(&mut *local.random)?);
        let key = self.key_for_opn(local);
        let effect = Effect::Attempt { nonce, body: body.clone(), ephemeral, key };
        self.draft((ControlType::Opn, key), (nonce, &body), effect)
    }

    pub(super) fn draft_ack(
        &self,
        request: &ReceivedOpn,
        local: &mut Local,
        now: Instant,
    ) -> Result<Draft, CryptoError> {
        let protection = self.offered_in(&request.opn).unwrap_or(self.preferred);
        let session_id = self.new_session_id(&request.opn, protection, local)?;
        let (share, ephemeral) = new_share(protection, local)?;
        let handshake_role = HandshakeRole::Answerer { own: self.own, peer: self.address };
        let agree =
            |own: Ephemeral| own.agree(&request.opn.share, handshake_role, (&*self.key, PSK_LABEL));
        let transport_keys = ephemeral.map(agree).transpose()?;
        let ack_nonce = random_array(&mut *local.random)?;
        let name = SessionName { opn_nonce: request.nonce, ack_nonce };
        let ack = Ack {
            opn_nonce: request.nonce,
            timestamp_ms: timestamp_ms(request.received_at, now),
            session_id,
            lifetime_s: request.opn.lifetime_s.min(local.settings.lifetime_s()),
            share,
        };
        let mask = TransportKeys::group_mask(transport_keys.as_ref(), &name)?;
        // We go on sending on the old session, whose frames a new group's could then overtake.
        let grant = match self.awaits_new_group() {
            true => None,
            false => local.grant(self.member(), protection, request.received_at)?,
        };
        let extensions = Extensions {
            numbers: local.settings.numbers_payloads && request.extensions.numbers,
            queue_times: local.settings.queue_times && request.extensions.queue_times,
            fragments: local.settings.fragments && request.extensions.fragments,
            alarms: local.settings.has_alarms() && request.extensions.alarms,
            alarm_counts: self.own_alarms(local).filter(|_| request.extensions.alarms),
            table_kept: request.is_rekey && self.table.is_some() && protection == self.protection(),
            grant: grant.map(|grant| grant.masked(&mask)),
            ..Extensions::default()
        };
        let ack_body = extensions.append_to(&ack.encode());
        let agreement = Agreement {
            addresses: (self.own, self.address),
            name,
            opn_body: &request.body,
            ack_body: &ack_body,
            ack: &ack,
            transport_keys: transport_keys.as_ref(),
            extensions: &request.extensions,
            keeps_table: extensions.table_kept,
            epoch: request.received_at,
            born_at: request.received_at,
            // Set as the ACK goes.
            peer_epoch: now,
        };
        let mut session = Box::new(Session::new(&local.settings.with(protection), &agreement)?);
        // Until it is open, a data message would be read in the suite before.
        session.needs_beg |= !self.alternatives.is_empty();
        let effect = Effect::Offer { session, is_rekey: request.is_rekey };
        self.draft((ControlType::Ack, KeyChoice::Current), (ack_nonce, &ack_body), effect)
    }

    fn new_session_id(
        &self,
        opn: &Opn,
        protection: Protection,
        local: &mut Local,
    ) -> Result<u8, CryptoError> {
        // A short header tells a session from the one before by the id's lowest bit alone.
        let before = Some(opn.id_in_use).filter(|&id| id != 0);
        let before = before.or(self.current.as_ref().map(|session| session.id));
        let before = before.filter(|_| protection.suite().is_compact());
        let [mut id] = random_array(&mut *local.random)?;
        while [0, opn.id_in_use].contains(&id)
            || before.is_some_and(|before| before & 1 == id & 1)
            || self.sessions().chain(self.unsent_offer()).any(|session| session.id == id)
        {
            id = id.wrapping_add(1);
        }
        Ok(id)
    }
}

fn new_share(
    protection: Protection,
    local: &mut Local,
) -> Result<(Share, Option<Ephemeral>), CryptoError> {
    if protection.suite().is_compact() {
        let ephemeral = Ephemeral::new(&mut *local.random)?;
        return Ok((Share::new(ephemeral.public.to_vec()), Some(ephemeral)));
    }
    let mut share = Share::new(vec![0; SHARE_LEN]);
    local.random.fill(&mut share)?;
    Ok((share, None))
}
