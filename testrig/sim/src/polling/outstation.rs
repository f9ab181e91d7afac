//! The field device: it answers the requests that the plan says the master has sent.

use std::collections::VecDeque;

use sspp::Instant;

use super::plan::Plan;
use crate::Timed;
use crate::receiver::Receiver;

/// A request older than this many others is no longer looked for.
const MAX_EXPECTED: usize = 16;

/// One use of an exchange. The time tells it from others with the same frames.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Poll {
    pub exchange: usize,
    pub began_at: Instant,
}

pub(super) struct Outstation<'a> {
    plan: &'a Plan,
    receiver: Receiver,
    /// Polls whose request is on its way, oldest first.
    expected: VecDeque<Poll>,
    /// Polls to answer, and when.
    owed: VecDeque<(Instant, Poll)>,
    /// How many have been drawn from each list of turnarounds.
    drawn: Vec<usize>,
}

impl<'a> Outstation<'a> {
    pub fn new(plan: &'a Plan, receiver: Receiver, site: usize) -> Self {
        // Each site begins at its own place, so that their turnarounds do not move together.
        let start = |list: &Vec<_>| list.len() * site / plan.wiring.sites.len().max(1);
        let drawn = plan.turnarounds_s.iter().map(start).collect();
        Self { plan, receiver, expected: VecDeque::new(), owed: VecDeque::new(), drawn }
    }

    /// An exchange with no request is an unsolicited response, due at once.
    pub fn expect(&mut self, poll: Poll) {
        if self.plan.exchanges[poll.exchange].request.is_none() {
            return self.owed.push_back((poll.began_at, poll));
        }
        if self.expected.len() == MAX_EXPECTED {
            self.expected.pop_front();
        }
        self.expected.push_back(poll);
    }

    /// Returns the poll whose request this octet ended.
    pub fn hear(&mut self, timed: Timed) -> Option<Poll> {
        self.receiver.hear(timed);
        let was_heard = |poll: &Poll| {
            let request = self.plan.exchanges[poll.exchange].request.as_ref();
            let began_at = request.and_then(|frame| self.receiver.has_just_heard(&frame.0));
            began_at.is_some_and(|at| at >= poll.began_at)
        };
        let position = self.expected.iter().rposition(was_heard)?;
        // Frames keep their order, so the earlier ones are lost.
        let poll = self.expected.drain(..=position).next_back()?;
        let list = self.plan.exchanges[poll.exchange].turnarounds;
        let turnarounds = &self.plan.turnarounds_s[list];
        let turnaround = turnarounds[self.drawn[list] % turnarounds.len()];
        self.drawn[list] += 1;
        self.owed.push_back((timed.0 + turnaround.0, poll));
        Some(poll)
    }

    pub fn next_answer_at(&self) -> Option<Instant> {
        self.owed.front().map(|&(at, _)| at)
    }

    pub fn take_answer(&mut self, now: Instant) -> Option<Poll> {
        self.next_answer_at().filter(|&at| at <= now)?;
        self.owed.pop_front().map(|(_, poll)| poll)
    }
}
