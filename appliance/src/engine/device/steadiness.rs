//! Whether the line is steady enough for a frame to go out early without a gap.

/// Trust comes back on evidence and not with time, so one stall costs little, and a line that keeps
/// stalling costs no more frames.
const STEADY_MESSAGES_FOR_TRUST: u16 = 32;
/// One brief gap in so many messages may only be a stall of this board.
const MESSAGES_BETWEEN_BRIEF_GAPS: u16 = 1024;

#[derive(Default)]
pub struct Steadiness {
    steady_messages_due: u16,
    messages_until_gap_is_forgotten: u16,
}

impl Steadiness {
    /// For a genuine message, before any gap in its frame is noted.
    pub fn on_verified(&mut self, has_slipped: bool) {
        self.messages_until_gap_is_forgotten =
            self.messages_until_gap_is_forgotten.saturating_sub(1);
        self.steady_messages_due = match self.steady_messages_due {
            0 => 0,
            due if !has_slipped => due - 1,
            _ => STEADY_MESSAGES_FOR_TRUST,
        };
    }

    /// For a gap in a genuine frame. Returns whether the line is now distrusted.
    pub fn on_gap(&mut self, was_brief: bool) -> bool {
        let distrusts = !was_brief || self.messages_until_gap_is_forgotten > 0;
        self.messages_until_gap_is_forgotten = MESSAGES_BETWEEN_BRIEF_GAPS;
        self.steady_messages_due = STEADY_MESSAGES_FOR_TRUST * u16::from(distrusts);
        distrusts
    }

    pub fn is_steady(&self) -> bool {
        self.steady_messages_due == 0
    }
}
