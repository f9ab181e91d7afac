//! The clients that are watching frames go by. A slow one misses lines.

use std::sync::mpsc::TrySendError;

use super::mailbox::{Answer, ReplyChannel};
use super::system;
use crate::control::{MonitorLine, Observation, Reply};

const MAX_MONITORS: usize = 4;

struct Monitor {
    answers: ReplyChannel,
    wants_plaintext: bool,
    missed: u64,
}

#[derive(Default)]
pub(super) struct Monitors(Vec<Monitor>);

impl Monitors {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns whether there was room.
    pub fn add(&mut self, answers: ReplyChannel, wants_plaintext: bool) -> bool {
        self.forget_gone();
        let has_room = self.0.len() < MAX_MONITORS;
        let reply =
            if has_room { Reply::Watching } else { Reply::Failed("too many monitors".into()) };
        answers.try_send(Answer::Reply(reply)).ok();
        self.0.extend(has_room.then_some(Monitor { answers, wants_plaintext, missed: 0 }));
        has_room
    }

    pub fn forget_gone(&mut self) {
        let is_gone = |sent| matches!(sent, Err(TrySendError::Disconnected(_)));
        self.0.retain(|monitor| !is_gone(monitor.answers.try_send(Answer::Nothing)));
    }

    /// `observation` is told whether to include plaintext.
    pub fn show(&mut self, site: Option<&str>, observation: impl Fn(bool) -> Observation) {
        self.0.retain_mut(|monitor| {
            let line = MonitorLine {
                since_1970_ms: system::date().as_millis() as u64,
                missed: std::mem::take(&mut monitor.missed),
                site: site.map(String::from),
                observation: observation(monitor.wants_plaintext),
            };
            let missed = line.missed;
            match monitor.answers.try_send(Answer::Reply(Reply::Seen(line))) {
                Ok(()) => {}
                Err(TrySendError::Full(_)) => monitor.missed = missed + 1,
                Err(TrySendError::Disconnected(_)) => return false,
            }
            true
        });
    }
}
