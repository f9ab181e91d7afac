//! Work for the keeper of the long-term keys, which runs elsewhere.

use std::collections::VecDeque;
use std::time::Duration;

use sspp::Address;

use crate::keys::{KeyTask, Work};

/// How long a field unit waits for its disk before it says that it is still waiting.
pub const STORAGE_GRACE: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Tasks {
    pub waiting: VecDeque<KeyTask>,
    last_ticket: u64,
}

impl Tasks {
    /// Returns its ticket.
    pub fn push(&mut self, peer: Address, work: Work) -> u64 {
        self.last_ticket += 1;
        self.waiting.push_back(KeyTask { ticket: self.last_ticket, peer, work });
        self.last_ticket
    }
}
