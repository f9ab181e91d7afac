//! What waits for the line, and what goes on it together.

use std::time::Duration;

use sspp::{Address, Alarm, Control, Instant, Spread};

use crate::engine::route::Route;

/// The frame that is next for the line.
#[derive(Clone, Copy)]
pub struct NextFrame {
    pub route: Route,
    pub len: usize,
    /// If not, it is still arriving, and the rest of this is not known.
    pub is_whole: bool,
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
    /// It is to show why a site is silent, and status is waiting for it.
    pub is_probe: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FragmentKind {
    Token,
    /// The first of a new OPN.
    Open,
    /// The first of the management request that waits.
    Request,
    /// The next from the peer's outbox.
    Outbox,
    /// A field unit's report of this count.
    Alarm(Alarm),
}

#[derive(Clone, Copy)]
pub struct NextFragment {
    pub peer: Address,
    pub kind: FragmentKind,
}

#[derive(Clone, Copy)]
pub struct FragmentSent {
    pub fragment: NextFragment,
    /// The message whose last fragment it was.
    pub finished: Option<Spread>,
    pub until: Instant,
}

/// What goes out together, in this order.
#[derive(Clone, Copy)]
pub struct Burst {
    pub controls: [Option<(Address, Control)>; 2],
    pub management: Option<ManagementMessage>,
    pub fragment: Option<NextFragment>,
    pub frame: Option<NextFrame>,
}

impl Burst {
    pub const EMPTY: Self =
        Self { controls: [None; 2], management: None, fragment: None, frame: None };

    pub fn is_only_fragment(&self) -> bool {
        self.fragment.is_some() && self.frame.is_none()
    }

    pub fn control(peer: Address, control: Control) -> Self {
        Self { controls: [Some((peer, control)), None], ..Self::EMPTY }
    }

    pub fn management(message: ManagementMessage) -> Self {
        let control = message.control.map(|control| (message.peer, control));
        Self { controls: [control, None], management: Some(message), ..Self::EMPTY }
    }

    pub fn fragment(fragment: NextFragment) -> Self {
        Self { fragment: Some(fragment), ..Self::EMPTY }
    }

    pub fn frame(frame: NextFrame, behind: Option<(Address, Control)>) -> Self {
        Self { controls: [behind, None], frame: Some(frame), ..Self::EMPTY }
    }
}
