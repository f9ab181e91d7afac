//! The master's table for one peer. It chooses the slots, and makes sure that the peer has them.

use std::collections::VecDeque;

use super::form::{Coding, ReplyForm, RequestForm, Version};
use super::message::{Message, Purpose, Step};
use super::slots::Slots;
use crate::wire::{Content, DELTA_MAX_REPLY_FRAMES, DELTA_SLOTS, Fields, RequestName};

/// For requests that will not be referred to.
const SPARE_SLOT: usize = DELTA_SLOTS - 1;
/// A request keeps its slot until so many others have gone by. A cycle that is too long for the
/// table then still gains on part of its polls. It is prime, so as to fall in with no cycle.
const IDLE_POLLS: u64 = 509;
/// A late reply can be to any of so many. Each can give a forger one more try at the tag.
const MAX_AWAITED_POLLS: usize = 32;
/// With a difference for two counters.
const USUAL_REFERENCE_LEN: usize = 6;

/// A request that the peer may be answering.
struct Awaited {
    name: RequestName,
    slot: usize,
    next_frame_index: usize,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Free,
    Unanswered,
    /// So the peer has it too.
    Answered,
}

#[derive(Default)]
pub(super) struct MasterTable {
    pub slots: Slots,
    /// For each slot, with the count of polls at its last use.
    states: Vec<(State, u64)>,
    poll_count: u64,
    /// The latest that was answered, and those since.
    awaited: VecDeque<Awaited>,
}

fn begins_alike(kept: &[u8], start: &[u8], counters: &[(usize, u8)]) -> bool {
    let mask = |offset| counters.iter().find(|&&(at, _)| at == offset).map_or(0, |&(_, mask)| mask);
    start.len() <= kept.len()
        && kept.iter().zip(start).enumerate().all(|(offset, (a, b))| (a ^ b) & !mask(offset) == 0)
}

impl MasterTable {
    /// The answered requests that begin so, with their slots.
    fn alike<'a>(
        &'a self,
        start: &'a [u8],
        purpose: Purpose,
    ) -> impl Iterator<Item = (usize, &'a [u8])> {
        self.states.iter().enumerate().filter_map(move |(slot, &(state, _))| {
            let Purpose::Poll { counters } = purpose else { return None };
            let kept = self.slots.get(slot)?.request.as_slice();
            (state == State::Answered && begins_alike(kept, start, counters))
                .then_some((slot, kept))
        })
    }

    fn slot_of(&self, request: &[u8], purpose: Purpose) -> Option<usize> {
        let same = self.alike(request, purpose).find(|(_, kept)| kept.len() == request.len());
        same.map(|(slot, _)| slot)
    }

    pub fn expected_saving(&self, start: &[u8], purpose: Purpose) -> Option<usize> {
        let (_, kept) = self.alike(start, purpose).next()?;
        let has_counters = purpose != Purpose::Poll { counters: &[] };
        Some((1 + kept.len()).saturating_sub(if has_counters { USUAL_REFERENCE_LEN } else { 2 }))
    }

    /// It is chosen before the request is known. A late reply may still need an awaited slot.
    fn vacant_slot(&self) -> usize {
        let unawaited = (0..SPARE_SLOT).filter(|&slot| self.awaited.iter().all(|a| a.slot != slot));
        let state = |slot: usize| self.states.get(slot).copied().unwrap_or_default();
        let is_idle = |&slot: &usize| self.poll_count - state(slot).1 >= IDLE_POLLS;
        let free = unawaited.clone().find(|&slot| state(slot).0 != State::Answered);
        let idlest = || unawaited.min_by_key(|&slot| state(slot).1).filter(is_idle);
        free.or_else(idlest).unwrap_or(SPARE_SLOT)
    }

    pub fn begin_whole(&self, purpose: Purpose) -> (Content, Step) {
        let slot = match purpose {
            Purpose::Poll { .. } => self.vacant_slot(),
            Purpose::TimedRequest => SPARE_SLOT,
            _ => return (RequestForm::Unpolled.encode(), Step::None),
        };
        (RequestForm::Whole { slot }.encode(), Step::Request { slot, held: None })
    }

    /// Even where that is no shorter, since only then can the reply be a difference.
    pub fn shorten(&self, request: &[u8], purpose: Purpose) -> Option<(Content, Step)> {
        let slot = self.slot_of(request, purpose)?;
        let kept = self.slots.get(slot)?;
        let (coding, difference) = Coding::against(&kept.request, request)?;
        let held = Version { mark: Version::mark(kept.name), frame_count: kept.fresh_count };
        let mut body = RequestForm::Reference { slot, coding, held }.encode();
        body.extend(difference);
        Some((body, Step::Request { slot, held: Some(held) }))
    }

    pub fn on_sent(&mut self, message: &Message, purpose: Purpose, name: RequestName) {
        let Step::Request { slot, held } = message.step else { return };
        while let Some(before) = self.slot_of(&message.payload, purpose) {
            self.set_state(before, State::Free);
        }
        self.poll_count += 1;
        self.slots.on_request(slot, name, held.is_none().then_some(&message.payload));
        let may_repeat = slot != SPARE_SLOT && matches!(purpose, Purpose::Poll { .. });
        self.set_state(slot, if may_repeat { State::Unanswered } else { State::Free });
        // The first stays: if all the others were lost, it is the one that the peer is at.
        if self.awaited.len() >= MAX_AWAITED_POLLS {
            self.awaited.remove(1);
        }
        self.awaited.push_back(Awaited { name, slot, next_frame_index: 0 });
    }

    fn set_state(&mut self, slot: usize, state: State) {
        self.states.resize(self.states.len().max(slot + 1), Default::default());
        if let Some(entry) = self.states.get_mut(slot) {
            *entry = (state, self.poll_count);
        }
    }

    /// The peer may have lost its table, or have another.
    pub fn distrust(&mut self) {
        self.states.clear();
    }

    /// What a body that begins so could be, the likeliest first.
    pub fn readings<'a>(&'a self, body: &'a [u8]) -> impl Iterator<Item = Message> + 'a {
        let mut fields = Fields(body);
        let form = ReplyForm::decode(&mut fields);
        let read = move |coding: Coding, base, step| {
            let mut rest = Fields(fields.0);
            let payload = coding.rebuild(base, &mut rest)?;
            Some(Message { payload, body_len: body.len() - rest.0.len(), step })
        };
        let is_unbound = matches!(form, Some(ReplyForm::Unbound));
        let unbound = is_unbound.then(|| read(Coding::Whole, None, Step::None)).flatten();
        let bound = self.awaited.iter().rev().filter_map(move |awaited| {
            let (ReplyForm::Bound { coding, hint }, &Awaited { name, slot, .. }) = (form?, awaited)
            else {
                return None;
            };
            let frame_index = ReplyForm::frame_index(hint, name);
            (awaited.next_frame_index..DELTA_MAX_REPLY_FRAMES)
                .contains(&frame_index)
                .then_some(())?;
            let step = Step::Reply { slot, request: name, frame_index };
            read(coding, self.slots.base(slot, frame_index), step)
        });
        unbound.into_iter().chain(bound)
    }

    pub fn on_received(&mut self, message: &Message) {
        let Step::Reply { slot, request, frame_index } = message.step else { return };
        let position = self.awaited.iter().position(|awaited| awaited.name == request);
        self.awaited.drain(..position.unwrap_or_default());
        if let Some(awaited) = position.and(self.awaited.front_mut()) {
            awaited.next_frame_index = frame_index + 1;
        }
        self.slots.on_reply(slot, request, frame_index, &message.payload);
        let is_latest = self.slots.get(slot).is_some_and(|kept| kept.name == request);
        if is_latest && matches!(self.states.get(slot), Some((State::Unanswered, _))) {
            self.set_state(slot, State::Answered);
        }
    }
}
