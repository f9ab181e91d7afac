//! The choices that a suite makes in releasing a frame while its message is still arriving.

use std::time::Duration;

use sspp::Instant;

use super::paced::PacedPort;
use super::steadiness::Steadiness;
use crate::engine::drop_reason::DropReason;
use crate::engine::port::Lag;
use crate::scada::RequestHead;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Stage {
    /// No message, or none of this one is fit to release so far.
    #[default]
    Idle,
    /// `start_at` is `None` while another octet is due first.
    Waiting {
        start_at: Option<Instant>,
    },
    Releasing {
        started_at: Instant,
    },
    Delivered,
    Spoilt(Cause),
    /// This message waits for its tag.
    Held,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Guard,
    Gap,
    Other,
}

/// The frame of the message that is arriving.
#[derive(Default)]
pub struct EarlyFrame {
    pub stage: Stage,
    /// As much of it as could be released.
    pub octets: Vec<u8>,
    /// Of all of it.
    pub len: usize,
    pub released_len: usize,
    /// It must not start after this.
    pub deadline: Instant,
}

impl EarlyFrame {
    pub fn is_releasing(&self) -> bool {
        matches!(self.stage, Stage::Releasing { .. })
    }

    pub fn released(&self) -> &[u8] {
        self.octets.get(..self.released_len).unwrap_or_default()
    }

    /// Makes ready for the next message.
    pub fn reset(&mut self, stage: Stage) {
        self.octets.clear();
        (self.stage, self.released_len) = (stage, 0);
    }
}

/// As much of a payload as has come, which may be forged.
pub struct Payload<'a> {
    pub octets: &'a [u8],
    pub deadline: Instant,
    /// It ends as padding does.
    pub may_be_whole: bool,
}

/// What the rest of the engine says of the frame.
#[derive(Clone, Copy)]
pub struct Clearance {
    /// It could go to the device now, if it were genuine.
    pub could_pass: bool,
    /// No verified frame is waiting ahead of it.
    pub is_next: bool,
    /// What it must answer, where it cannot show that itself.
    pub request: Option<RequestHead>,
}

pub enum Readiness {
    Ready,
    NotYet,
    /// The message is to wait for its tag.
    Never,
}

/// What became of a frame that has proved genuine.
pub enum Outcome {
    /// The rest of it has just gone out.
    Completed {
        started_at: Instant,
    },
    /// All of it had gone already.
    Delivered,
    /// The device has yet to be sent it whole.
    Unsent,
    Lost(DropReason),
}

/// A spoilt copy of a verified frame, which would otherwise complete something unverified.
pub enum Decoy {
    Before(Vec<u8>),
    /// A master that has seen a bad reply must not be sent another.
    Instead(Vec<u8>),
}

/// The methods are in the order in which a frame meets them. The defaults release nothing early.
pub trait Policy {
    /// Updates the frame, and moves it from `Idle` to `Waiting` once it can be planned for.
    fn take(
        &mut self,
        _: &mut EarlyFrame,
        _: Payload,
        _: &PacedPort,
        _: Instant,
    ) -> Result<(), Cause> {
        Ok(())
    }

    /// So many octets have been read from the line, and are about to be taken.
    fn on_line_read(&mut self, _len: usize, _: Option<Lag>) {}

    /// After each read, with how much of the message is still to come.
    fn replan(&mut self, _: &mut EarlyFrame, _to_come: usize, _: Option<Lag>, _: Instant) {}

    /// How much of the frame the rest of the engine is to go by.
    fn head_len(&self) -> usize {
        usize::MAX
    }

    fn port_ready_at(&self, port: &PacedPort, now: Instant) -> Instant {
        port.ready_at(now)
    }

    fn readiness(&self, _: &EarlyFrame, _: Clearance, _is_bus_quiet: bool) -> Readiness {
        Readiness::Never
    }

    /// The last word on a frame that is ready and due. `claim` uses up its message's timestamp.
    fn begin(&mut self, _: &EarlyFrame, _: Clearance, _claim: &mut dyn FnMut() -> bool) -> bool {
        false
    }

    /// When a partly released frame is spoilt if no more of it arrives.
    fn gives_up_at(&self, frame: &EarlyFrame, _: &PacedPort, _: Instant) -> Instant {
        frame.deadline
    }

    /// Any other reason to spoil it now.
    fn check(&self, _: &EarlyFrame, _: Clearance, _: &PacedPort, _: Instant) -> Result<(), Cause> {
        Ok(())
    }

    /// Whether its next octet may go now.
    fn admit(&mut self, _: u8, _: &EarlyFrame, _: &PacedPort, _: Instant) -> Result<bool, Cause> {
        Ok(true)
    }

    /// When an octet that it has kept back may go.
    fn resumes_at(&self) -> Option<Instant> {
        None
    }

    /// Writes what makes the device discard a frame that has begun.
    fn spoil(&mut self, _: &EarlyFrame, _: &mut PacedPort, _: Instant) {}

    /// Writes the rest of a frame that has begun, and has now proved genuine.
    fn complete(
        &mut self,
        _: &EarlyFrame,
        _whole: &[u8],
        _: Clearance,
        _: &mut PacedPort,
        _: Instant,
    ) -> Result<(), Cause> {
        Err(Cause::Gap)
    }

    /// Learns from a genuine frame. Returns why it is lost, if it was spoilt and cannot go again.
    fn on_verified(
        &mut self,
        _: &EarlyFrame,
        _: Verified,
        _: &mut PacedPort,
    ) -> Option<DropReason> {
        None
    }

    /// Reports on a message that has failed. Returns the stage in which the next begins.
    fn on_failed(&mut self, _: &EarlyFrame, _: &mut PacedPort) -> Stage {
        Stage::Idle
    }

    /// For each verified frame that is about to be written whole.
    fn decoy(&mut self, _frame: &[u8]) -> Option<Decoy> {
        None
    }

    /// How long the line can go unread.
    fn line_slack(&self, _: &EarlyFrame, _: &PacedPort, _: Instant) -> Duration {
        Duration::MAX
    }

    /// The port may have dropped what it held, and may drop what is written now.
    fn discard(&mut self, _: &mut EarlyFrame, _: &mut PacedPort) {}

    /// The last octets to write before the daemon stops.
    fn close(&mut self) -> Vec<u8> {
        Vec::new()
    }
}

/// A genuine frame, and what is known of the line that brought it.
pub struct Verified<'a> {
    pub frame: &'a [u8],
    pub request: Option<RequestHead>,
    pub steadiness: &'a mut Steadiness,
    pub now: Instant,
}

pub struct WholeFrame;

impl Policy for WholeFrame {}
