//! The OPNs that a peer has sent us, and the sessions that we have offered in answer.

use std::collections::VecDeque;

use super::limits::{MAX_OPEN_HANDSHAKES, answer_limit, push_bounded};
use crate::control::Opn;
use crate::event::Refusal;
use crate::extension::Extensions;
use crate::rate::RateLimit;
use crate::session::Session;
use crate::settings::Settings;
use crate::time::Instant;
use crate::wire::{Body, Nonce};

const REMEMBERED_OPNS: usize = 32;
const ACK_BURST: u32 = 4;

/// An OPN that awaits the line.
pub(super) struct ReceivedOpn {
    pub opn: Opn,
    pub extensions: Extensions,
    pub nonce: Nonce,
    pub body: Body,
    pub received_at: Instant,
    /// It names a session that we hold, so it is no old recording.
    pub is_rekey: bool,
}

struct Lane {
    to_answer: Option<ReceivedOpn>,
    offers: VecDeque<Session>,
    seen_nonces: VecDeque<Nonce>,
    limit: RateLimit,
}

/// Rekeys have a lane to themselves, so that recordings cannot crowd them out until a working
/// session expires.
pub(super) struct Inbox {
    rekeys: Lane,
    others: Lane,
}

impl Inbox {
    pub fn new(settings: &Settings) -> Self {
        let lane = || Lane {
            to_answer: None,
            offers: VecDeque::new(),
            seen_nonces: VecDeque::new(),
            limit: answer_limit(ACK_BURST, settings.ack_line_octets(), settings),
        };
        Self { rekeys: lane(), others: lane() }
    }

    fn lane(&mut self, is_rekey: bool) -> &mut Lane {
        if is_rekey { &mut self.rekeys } else { &mut self.others }
    }

    fn lanes(&mut self) -> [&mut Lane; 2] {
        [&mut self.rekeys, &mut self.others]
    }

    /// Whether it may be answered.
    pub fn admit(&mut self, request: &ReceivedOpn) -> Result<(), Refusal> {
        if self.lanes().iter().any(|lane| lane.seen_nonces.contains(&request.nonce)) {
            return Err(Refusal::Replayed);
        }
        let lane = self.lane(request.is_rekey);
        if !lane.limit.allow(request.received_at) {
            return Err(Refusal::Unasked);
        }
        push_bounded(&mut lane.seen_nonces, request.nonce, REMEMBERED_OPNS);
        Ok(())
    }

    pub fn queue(&mut self, request: ReceivedOpn) {
        let lane = self.lane(request.is_rekey);
        lane.to_answer = Some(request);
    }

    /// The one that `take_opn` would give.
    pub fn next_opn(&self) -> Option<&ReceivedOpn> {
        let all = self.rekeys.to_answer.iter().chain(&self.others.to_answer);
        all.min_by_key(|request| request.extensions.data_follows)
    }

    pub fn take_opn(&mut self) -> Option<ReceivedOpn> {
        let nonce = self.next_opn()?.nonce;
        self.lanes().into_iter().find_map(|lane| lane.to_answer.take_if(|r| r.nonce == nonce))
    }

    pub fn add_offer(&mut self, is_rekey: bool, offer: Session) {
        push_bounded(&mut self.lane(is_rekey).offers, offer, MAX_OPEN_HANDSHAKES);
    }

    pub fn offers(&self) -> impl Iterator<Item = &Session> {
        self.rekeys.offers.iter().chain(&self.others.offers)
    }

    pub fn offers_mut(&mut self) -> impl Iterator<Item = &mut Session> {
        self.lanes().into_iter().flat_map(|lane| &mut lane.offers)
    }

    pub fn take_offer(&mut self, wanted: impl Fn(&Session) -> bool) -> Option<Session> {
        let take = |lane: &mut Lane| lane.offers.remove(lane.offers.iter().position(&wanted)?);
        self.lanes().into_iter().find_map(take)
    }

    /// Forgets the handshakes under way, but not which OPNs we have seen.
    pub fn reset(&mut self) {
        for lane in self.lanes() {
            lane.offers.clear();
            lane.to_answer = None;
            lane.limit.refill();
        }
    }
}
