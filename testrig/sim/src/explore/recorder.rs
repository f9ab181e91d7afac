//! Stands between the units: it records each message, and holds it until it is passed on or lost.

use std::collections::VecDeque;

use sspp::Instant;
use sspp_appliance::engine::Role;

use crate::wiretap::Message;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    /// It is on its way, or its sender lost power before it had left.
    Unheard,
    Lost,
    Heard,
}

#[derive(Default)]
pub(super) struct Recorder {
    /// A message's number is its place in these two.
    pub messages: Vec<Message>,
    pub fates: Vec<Fate>,
    /// By sender, as is the next.
    pub stalled_until: [Option<Instant>; 2],
    in_flight: [VecDeque<usize>; 2],
}

impl Recorder {
    /// Returns the message's number.
    pub fn record(&mut self, message: Message) -> usize {
        let number = self.messages.len();
        self.in_flight[message.from].push_back(number);
        self.messages.push(message);
        self.fates.push(Fate::Unheard);
        number
    }

    pub fn next_arrival(&self, from: Role) -> Option<Instant> {
        let &next = self.in_flight[from as usize].front()?;
        self.stalled_until[from as usize].max(Some(self.messages[next].left_at))
    }

    /// Takes the next message off the line. It is lost until someone hears it.
    pub fn take(&mut self, from: Role) -> usize {
        let number = self.in_flight[from as usize].pop_front().expect("one is arriving");
        self.fates[number] = Fate::Lost;
        number
    }

    /// The sender has lost power: what had not left is gone.
    pub fn cut_off(&mut self, from: Role, now: Instant) {
        self.in_flight[from as usize].retain(|&number| self.messages[number].left_at <= now);
    }

    pub fn numbers_with(&self, fate: Fate) -> impl Iterator<Item = usize> {
        (0..self.fates.len()).filter(move |&number| self.fates[number] == fate)
    }
}
