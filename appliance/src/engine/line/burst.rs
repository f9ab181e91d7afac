//! What waits for the line, and what goes on it together.

use std::time::Duration;

use sspp::{Address, Control, Instant};

use crate::engine::route::Route;

/// The frame that is next for the line.
#[derive(Clone, Copy)]
pub struct NextFrame {
    pub route: Route,
    /// If not, it is still arriving, and the rest of this is not known.
    pub is_whole: bool,
    pub len: usize,
    /// A request that should be answered at once.
    pub is_answered: bool,
    /// Nothing more of the same answer follows.
    pub is_last: bool,
    /// It is what the master asked our device for.
    pub is_answer: bool,
    /// It goes with the master's latest numbered request, as a second reply does.
    pub is_in_transaction: bool,
    /// A rekey must not come between it and the request after it.
    pub opens_sequence: bool,
    /// An OPN has gone out for its sake.
    pub was_called_for: bool,
}

/// A management request or response that wants a turn on the line.
#[derive(Clone, Copy)]
pub struct ManagementMessage {
    pub peer: Address,
    /// What must go first, if not the message itself.
    pub control: Option<Control>,
    pub from: Instant,
    /// How long its response may wait for the far unit's disk.
    pub storage_time: Duration,
}

/// What goes out together, in this order.
#[derive(Clone, Copy)]
pub struct Burst {
    pub controls: [Option<(Address, Control)>; 2],
    pub management: Option<ManagementMessage>,
    pub frame: Option<NextFrame>,
}

impl Burst {
    pub fn control(peer: Address, control: Control) -> Self {
        Self { controls: [Some((peer, control)), None], management: None, frame: None }
    }

    pub fn management(message: ManagementMessage) -> Self {
        let control = message.control.map(|control| (message.peer, control));
        Self { controls: [control, None], management: Some(message), frame: None }
    }

    pub fn frame(frame: NextFrame, behind: Option<(Address, Control)>) -> Self {
        Self { controls: [behind, None], management: None, frame: Some(frame) }
    }
}
