//! Generous lengths on the line, for the cap on key-down time.

use sspp::BroadcastProof;

use super::line_settings::Role;
use super::queue::Label;
use super::routes::Route;
use super::settings::{MESSAGE_OVERHEAD_OCTETS, Settings};
use crate::scada::Frame;

const CONTROL_OCTETS: usize = 128;
const ESCAPE_DIVISOR: usize = 32;

pub(super) struct Lengths {
    control_len: usize,
    proof_excess_len: usize,
}

impl Lengths {
    pub fn new(settings: &Settings) -> Self {
        let proof = settings.broadcast_proof().filter(|_| settings.role == Role::Master);
        Self {
            control_len: CONTROL_OCTETS + proof.map_or(0, BroadcastProof::credential_octets),
            proof_excess_len: settings.proof_excess_len(),
        }
    }

    pub fn of_burst(&self, controls: usize, cargo: Option<(&Frame, Label)>) -> usize {
        let len = cargo.map_or(0, |(frame, label)| {
            frame.octets.len()
                + self.proof_excess_len * usize::from(label.route == Route::Broadcast)
        });
        controls * self.control_len + MESSAGE_OVERHEAD_OCTETS + len + len / ESCAPE_DIVISOR
    }
}
