//! An endpoint's peers, with an index of their deadlines, so that a turn costs the same for any
//! number of them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;

use crate::peer::{Local, Peer};
use crate::time::Instant;
use crate::wire::Address;

#[derive(Default)]
pub(super) struct Peers {
    all: BTreeMap<Address, Peer>,
    /// Each peer's next deadline, as it was when the peer was last looked at.
    deadlines: BTreeSet<(Instant, Address)>,
    indexed_at: BTreeMap<Address, Option<Instant>>,
    /// These may have changed since.
    touched: Vec<Address>,
}

impl Deref for Peers {
    type Target = BTreeMap<Address, Peer>;

    fn deref(&self) -> &Self::Target {
        &self.all
    }
}

impl Peers {
    fn touch(&mut self, address: Address) {
        // A caller that never handles timeouts must not make the list grow for ever.
        if self.touched.len() > 2 * self.all.len() {
            self.touched.sort_unstable();
            self.touched.dedup();
        }
        if self.touched.last() != Some(&address) {
            self.touched.push(address);
        }
    }

    /// The one peer to which we are this module, as a site is to each of its two masters.
    pub fn only_peer_of(&self, own: u16) -> Option<Address> {
        let few = self.all.iter().take(if self.all.len() <= 2 { 2 } else { 0 });
        let mut found = few.filter(|(_, peer)| peer.own.get() == own).map(|(&at, _)| at);
        found.next().filter(|_| found.next().is_none())
    }

    pub fn insert(&mut self, address: Address, peer: Peer) -> Option<Peer> {
        self.touch(address);
        self.all.insert(address, peer)
    }

    pub fn remove(&mut self, address: &Address) -> Option<Peer> {
        if let Some(at) = self.indexed_at.remove(address).flatten() {
            self.deadlines.remove(&(at, *address));
        }
        self.all.remove(address)
    }

    pub fn get_mut(&mut self, address: &Address) -> Option<&mut Peer> {
        self.all.contains_key(address).then(|| self.touch(*address));
        self.all.get_mut(address)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Peer> {
        self.touched = self.all.keys().copied().collect();
        self.all.values_mut()
    }

    fn overdue(
        deadlines: &BTreeSet<(Instant, Address)>,
        now: Instant,
    ) -> impl Iterator<Item = Address> {
        deadlines.iter().take_while(move |&&(at, _)| at <= now).map(|&(_, address)| address)
    }

    pub fn handle_timeout(&mut self, now: Instant, local: &mut Local) {
        self.touched.extend(Self::overdue(&self.deadlines, now));
        for address in self.touched.drain(..) {
            let Some(peer) = self.all.get_mut(&address) else { continue };
            peer.forget_expired(now, local);
            let next = peer.next_deadline(now);
            let before = self.indexed_at.insert(address, next).flatten();
            if before != next {
                before.map(|at| self.deadlines.remove(&(at, address)));
                self.deadlines.extend(next.map(|at| (at, address)));
            }
        }
    }

    pub fn next_deadline(&self, now: Instant) -> Option<Instant> {
        let stale = self.touched.iter().copied().chain(Self::overdue(&self.deadlines, now));
        let of_stale = stale.filter_map(|address| self.all.get(&address)?.next_deadline(now));
        let is_true = |&&(at, address): &&_| at > now && !self.touched.contains(&address);
        of_stale.chain(self.deadlines.iter().find(is_true).map(|&(at, _)| at)).min()
    }
}
