//! Bounds on what a peer, or anyone on the line, can make an endpoint hold or send.

use std::collections::VecDeque;
use std::time::Duration;

use crate::rate::RateLimit;
use crate::settings::Settings;

pub(super) const MAX_EVENTS: usize = 64;
/// Several handshakes stay open at once, because a retry can overtake the answer on a slow line.
pub(super) const MAX_OPEN_HANDSHAKES: usize = 4;
/// Each kind of answer that others can provoke takes at most one part in this many of the line.
const ANSWER_DUTY_DIVISOR: usize = 20;
const MIN_ANSWER_INTERVAL: Duration = Duration::from_secs(1);

pub(super) fn answer_limit(burst: u32, answer_octets: usize, settings: &Settings) -> RateLimit {
    let interval = settings.line_time(answer_octets * ANSWER_DUTY_DIVISOR);
    RateLimit::new(burst, interval.max(MIN_ANSWER_INTERVAL))
}

pub(super) fn push_bounded<T>(queue: &mut VecDeque<T>, item: T, limit: usize) {
    if queue.len() >= limit {
        queue.pop_front();
    }
    queue.push_back(item);
}
