//! Promise 4: once the faults stop, traffic comes back unaided.

use crate::world::breach::{Checker, Verdict};

pub const MAX_POLLS_LOST: u32 = 6;
const POLLS_IN_A_ROW: u32 = 3;

/// Of one site.
#[derive(Clone, Default)]
pub struct Recovery {
    pub lost: u32,
    in_a_row: u32,
}

impl Recovery {
    pub fn note_poll(&mut self, station: usize, is_answered: bool) -> Verdict {
        self.in_a_row = if is_answered { self.in_a_row + 1 } else { 0 };
        self.lost += u32::from(!is_answered);
        let lost = self.lost;
        Checker::Recovery
            .require(lost <= MAX_POLLS_LOST, format_args!("site {station} lost {lost} polls"))
    }

    pub fn is_complete(&self) -> bool {
        self.in_a_row >= POLLS_IN_A_ROW
    }
}
