//! Medium access: what goes on the line next, and when.
//!
//! On a full-duplex point-to-point line a unit speaks when it likes. On any other, the master unit
//! gives out the turns and a field unit speaks when it is spoken to. Two master units leave
//! the line to whichever is polling.

mod field;
mod fragment_turns;
mod full_duplex;
mod master;
mod pauses;
mod redundant;
mod rejoin;
mod scheme;
mod spreading;

use crate::engine::line_settings::{DialUp, Role};
use crate::engine::settings::Settings;
pub(super) use scheme::Situation;
pub use scheme::{Backlog, MediumAccess, Next};

pub fn new(settings: &Settings, rng: fastrand::Rng) -> Box<dyn MediumAccess> {
    let peer = settings.only_peer().unwrap_or(settings.session.address);
    let scheme: Box<dyn MediumAccess> = match settings.role {
        _ if !settings.takes_turns() => Box::new(full_duplex::FullDuplex::new(settings, peer)),
        Role::Master => Box::new(master::Master::new(settings)),
        Role::Field => Box::new(field::Field::new(settings, peer, rng)),
    };
    // A call is with one master unit.
    match (settings.role, settings.dial_up) {
        (Role::Master, DialUp::Off) => Box::new(redundant::Redundant::new(settings, scheme)),
        _ => scheme,
    }
}
