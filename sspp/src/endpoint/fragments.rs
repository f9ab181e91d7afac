//! Sending and receiving control messages in fragments.
//!
//! The caller chooses to spread an OPN or a REQ. What answers a message in fragments is put in the
//! peer's outbox by itself. The caller then sends one fragment at a time, whenever the line allows.

use super::Endpoint;
use super::verifier::{Verdict, Verifier, route};
use crate::crypto::CryptoError;
use crate::event::{Event, Refusal};
use crate::fragment::{Fragment, Part};
use crate::management::KeyChoice;
use crate::peer::Arrival;
use crate::scheduling::{Control, SessionFacts, Spread};
use crate::time::Instant;
use crate::wire::{Address, Header, Sequence};

impl Endpoint {
    /// Whether this peer's latest session was opened with fragments on offer at both ends. `None`
    /// if it has had no session.
    pub fn takes_fragments(&self, peer: Address) -> Option<bool> {
        self.peers.get(&peer)?.takes_fragments
    }

    /// Of the working session that a data message would go on.
    pub fn session_facts(&self, peer: Address, now: Instant) -> Option<SessionFacts> {
        self.peers.get(&peer)?.session_facts(now)
    }

    /// Puts an OPN in the peer's outbox, whether or not one is due.
    pub fn spread_open(&mut self, peer: Address, now: Instant) -> Result<(), CryptoError> {
        let Some(peer) = self.peers.get_mut(&peer) else { return Ok(()) };
        let draft = peer.draft_control(Control::Open, &mut self.local, now)?;
        draft.into_iter().for_each(|draft| peer.spread(draft, now));
        Ok(())
    }

    /// The same for a REQ, if there is a session.
    #[doc(hidden)]
    pub fn spread_request(
        &mut self,
        peer: Address,
        request: (&[u8], KeyChoice),
        now: Instant,
    ) -> Result<(), CryptoError> {
        let Some(peer) = self.peers.get_mut(&peer) else { return Ok(()) };
        let draft = peer.draft_request(request, &mut self.local, now)?;
        draft.into_iter().for_each(|draft| peer.spread(draft, now));
        Ok(())
    }

    /// A REQ that is no longer wanted must not be finished, for it would then count as fresh.
    #[doc(hidden)]
    pub fn withdraw_request(&mut self, peer: Address) {
        self.peers.get_mut(&peer).into_iter().for_each(|peer| peer.withdraw_request());
    }

    /// What this peer's outbox holds.
    pub fn spreading(&self, peer: Address, now: Instant) -> Option<Spread> {
        self.peers.get(&peer)?.spreading(now)
    }

    /// Writes the next fragment from the outbox, unless a data message is under way. Returns
    /// whether it was the last.
    pub fn send_fragment(
        &mut self,
        peer: Address,
        now: Instant,
        line: &mut Vec<u8>,
    ) -> Result<bool, CryptoError> {
        let idle_peer = self.peers.get_mut(&peer).filter(|_| self.sending.is_none());
        idle_peer.map_or(Ok(false), |peer| peer.send_fragment(&mut self.local, now, line))
    }

    /// Lets a site on a shared line send one fragment.
    pub fn send_token(&self, peer: Address, line: &mut Vec<u8>) {
        let settings = &self.local.settings;
        Fragment::new(Part::Token, (settings.address, peer), settings.place).write(&[], line);
    }
}

impl Verifier<'_> {
    pub fn take_fragment(&mut self, content: &[u8]) -> Result<Verdict, CryptoError> {
        let is_known = |part| part != Part::Alarm || self.local.settings.has_alarms();
        let Some((fragment, data)) = Fragment::decode(content).filter(|it| is_known(it.0.part))
        else {
            return Ok(Err(Refusal::Damaged));
        };
        self.local.report(Event::Fragment(fragment));
        let own = self.local.settings.address;
        let source = match fragment {
            Fragment { is_from_site: true, address, .. } => Some(address),
            Fragment { address, .. } => self.peers.only_peer_of(address.get()),
        };
        let peer = source.and_then(|source| self.peers.get_mut(&source));
        if fragment.part == Part::Alarm {
            let verdict = peer.map_or(Ok(Ok(())), |peer| peer.receive_report(data, self.local))?;
            return Ok(verdict.map(|()| None));
        }
        let Some((content, age, tag)) = peer.and_then(|p| p.reassembly.push(fragment.part, data))
        else {
            return Ok(Ok(None));
        };
        let is_unknown =
            self.local.settings.management_role.is_none() && Header::is_management(&content);
        let (header, body, kind, nonce) = match Header::decode(&content) {
            Ok((header @ Header { sequence: Sequence::Control { kind, nonce }, .. }, body))
                if !is_unknown && Address::new(header.source) == source =>
            {
                (header, body, kind, nonce)
            }
            _ => return Ok(Err(Refusal::Damaged)),
        };
        let Ok((_, peer)) = route(header.addresses(), own, self.peers) else {
            return Ok(Err(Refusal::Damaged));
        };
        let Self { line_time, now, .. } = *self;
        let arrival = Arrival { kind, nonce, tag, age: Some(age), line_time, now };
        Ok(match peer.receive_control(&header, body, arrival, self.local)? {
            // A lost fragment is far likelier than a wrong key.
            Err(Refusal::BadControlTag) => Err(Refusal::Damaged),
            verdict => verdict.map(|()| None),
        })
    }
}
