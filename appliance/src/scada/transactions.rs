//! Matching each reply with its request, and keeping the timing that an exchange depends on.

use std::time::Duration;

use sspp::Instant;

use super::frame::{Frame, RequestHead};
use crate::serial::SerialFormat;

/// The number of a frame that answers no request.
pub const UNASKED: u8 = 0;

/// What a unit knows of its master, and of the delays that it and the far unit add.
pub struct Timing {
    pub plaintext: SerialFormat,
    pub ciphertext: SerialFormat,
    /// The quiet that ends a frame which has no length rule.
    pub frame_pause: Duration,
    pub hold_off: Option<Duration>,
    pub master_timeout: Option<Duration>,
    pub max_own_delay: Duration,
    /// A pair carries all that it hears, as a cable would. A site leaves out other masters' traffic.
    pub is_multi_drop: bool,
    /// A master on such a line has one request out at a time.
    pub takes_turns: bool,
    /// The least time from the start of a message to the start of its frame at the far end.
    pub min_crossing: Duration,
    /// From the first bit of a request of this length to the start of its message, on a free line.
    pub start_lag: Box<dyn Fn(usize) -> Duration>,
    /// How long the message takes for a frame of this length.
    pub message_time: Box<dyn Fn(usize) -> Duration>,
}

/// Which way a frame crosses the line.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Via {
    Unit(u16),
    AllUnits,
    Clear,
}

/// How long a frame has waited for the line.
#[derive(Clone, Copy)]
pub struct Wait {
    pub since: Instant,
    pub total: Duration,
    /// The most of that which its keying can have taken.
    pub keying: Duration,
    /// All but the wait behind one frame that was itself on time.
    pub unusual: Duration,
    /// The most of that which a master is taken to allow for.
    pub limit: Duration,
    pub is_behind_management: bool,
}

/// A frame from our device, or its first octets.
#[derive(Clone, Copy)]
pub struct DeviceFrame<'a> {
    pub octets: &'a [u8],
    pub is_whole: bool,
    pub position: u64,
    pub began_at: Instant,
}

/// How such a frame relates to the latest request.
#[derive(Default)]
pub struct Match {
    pub number: Option<u8>,
    /// With it, our device has answered the master.
    pub is_answer: bool,
}

/// A frame that has gone on the line.
pub struct Sent<'a> {
    pub frame: &'a Frame,
    pub via: Via,
    pub number: Option<u8>,
    pub wait: Wait,
    pub message_time: Duration,
    /// When its message ends.
    pub until: Instant,
    /// No other frame waits behind it.
    pub is_latest: bool,
}

/// A frame from the line, or its first octets.
#[derive(Clone, Copy)]
pub struct LineFrame<'a> {
    pub octets: &'a [u8],
    pub via: Via,
    pub number: Option<u8>,
    /// When its message began.
    pub began_at: Instant,
}

/// How such a frame has gone to our device.
pub struct Handover {
    pub started_at: Instant,
    pub left_at: Instant,
    /// The position that the device's next octet will have.
    pub device_position: u64,
    /// No other frame waits behind it.
    pub is_latest: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rejection {
    /// The master has moved on.
    Late,
    /// The units' own work has made it so late that the master may have given up.
    Delayed,
    /// It is a request that has been given up, and another has come.
    Superseded,
    /// It belongs to another master's traffic on the devices' bus.
    OtherMaster,
}

/// Whether a frame from the line can go to the device now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Pass,
    /// Until then, or until the device's own frame has ended.
    Hold(Option<Instant>),
}

/// What our device is doing, as a frame from the line is considered.
#[derive(Clone, Copy)]
pub struct DeviceState {
    pub is_sending: bool,
    /// It has been sent the start of that frame.
    pub has_start: bool,
}

/// One unit's part. The methods are in the order in which a frame meets them: first one from the
/// device, and then one from the line. Each default lets the frame through.
pub trait Transactions {
    /// Takes the limits that a reload can change.
    fn reconfigure(&mut self, _: Timing) {}

    /// The device that a field unit has asked last, where that helps to find its reply.
    fn asked_address(&self) -> Option<u8> {
        None
    }

    /// Whether a frame that begins so may go on the line before it has ended.
    fn may_stream(&self, _: DeviceFrame) -> bool {
        true
    }

    fn match_frame(&self, _: DeviceFrame) -> Result<Match, Rejection> {
        Ok(Match::default())
    }

    /// For each whole frame from the device, after it has been matched.
    fn on_device_frame(&mut self, _: &Frame) {}

    /// For a frame that is waiting for the line.
    fn check_waiting(&self, _: &Frame, _number: Option<u8>, _: Wait) -> Result<(), Rejection> {
        Ok(())
    }

    /// The earliest start for the message of a frame that began at this time, and may be whole.
    fn not_before(&self, _began_at: Instant, _: Option<&Frame>) -> Option<Instant> {
        None
    }

    /// Whether a rekey must not come between this request and the next.
    fn opens_sequence(&self, _request: &[u8]) -> bool {
        false
    }

    /// Until when the rest of such a sequence, or of an exchange with more than two frames, is awaited.
    fn sequence_until(&self) -> Option<Instant> {
        None
    }

    /// For a request whose message is about to start.
    fn next_number(&mut self, _: Via) -> Option<u8> {
        None
    }

    fn on_sent(&mut self, _: &Sent) {}

    /// The master has sent a request to another site, or the other master unit has sent one.
    fn on_others_turn(&mut self) {}

    /// A message has been heard that only the units have a use for, and that takes this long.
    fn on_control_message(&mut self, _: Duration) {}

    /// That unit has lost the session that we last sent on.
    fn on_session_lost(&mut self, _: Via) {}

    /// Whether to look for a clear drop's frames among the line's octets.
    fn seeks_clear_frames(&self) -> bool {
        true
    }

    /// The request that a reply from the line must fit, where a reply cannot show that itself.
    fn awaited_request(&self) -> Option<RequestHead> {
        None
    }

    /// Whether a frame may begin to go to the device before it is verified.
    fn may_release_early(&self) -> bool {
        true
    }

    /// A whole frame has come from the line, and is about to be queued for the device.
    fn on_line_frame(&mut self) {}

    /// How many messages are missing ahead of the one with this number, where that shows.
    fn count_missing(&mut self, _: Via, _number: u8) -> usize {
        0
    }

    /// Whether a frame that has no address may come this way, as the answer to the last request.
    fn awaits_answer_from(&self, _: Via) -> bool {
        false
    }

    /// Whether a new frame takes the place of this one, which is in the queue.
    fn supersedes(&self, _queued: &[u8], _now: Instant) -> bool {
        false
    }

    /// Whether the master could read part of this reply as a frame from one of these addresses.
    fn hides_frame(&self, _reply: &[u8], _is_foreign: &dyn Fn(u16) -> bool) -> bool {
        false
    }

    fn check(&self, _: LineFrame, _: DeviceState, _now: Instant) -> Result<Verdict, Rejection> {
        Ok(Verdict::Pass)
    }

    /// A whole frame is being held until then.
    fn on_held(&mut self, _frame: &[u8], _until: Instant) {}

    /// Returns whether the master now has its whole answer.
    fn on_delivered(&mut self, _: LineFrame, _: Handover, _now: Instant) -> bool;

    /// When the master last asked anew, and so lost interest in the rest of an earlier response.
    fn asked_at(&self) -> Instant {
        Instant::ORIGIN
    }
}
