//! What a unit tells its operator is not for an outsider or for noise to decide.

use sspp_appliance::engine::{Diagnosis, Event};

use crate::world::breach::{Checker, Verdict};

/// For what a unit says of its peer, while the only fault besides is replayed handshakes.
pub fn check_status(is_peer_on: bool, diagnosis: Option<Diagnosis>) -> Verdict {
    let is_true = match is_peer_on {
        true => !diagnosis.is_some_and(Diagnosis::is_of_link),
        false => matches!(diagnosis, Some(Diagnosis::LineSilent | Diagnosis::SiteSilent)),
    };
    let state = if is_peer_on { "works" } else { "is off" };
    Checker::Status.require(is_true, format_args!("a unit that {state} is shown as {diagnosis:?}"))
}

/// For every event: each simulated line carries 8 bits.
pub fn check_noise(event: Event) -> Verdict {
    Checker::Noise.require(event != Event::SevenBitLine, "noise passed for a 7-bit line")
}
