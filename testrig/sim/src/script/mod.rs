//! Drives one module step by step, with every time and random value given, so that what it does
//! can be compared with the test vectors or with another implementation.

mod format;
mod named_random;
mod player;

use std::error::Error;

use format::Step;
pub use format::{
    Accepted, Effect, Hex, Learned, ModuleSpec, Observed, RandomValues, Request, Script, Sending,
};
pub use player::Player;

/// What each step gave.
pub fn play(script: &Script) -> Result<Vec<Observed>, Box<dyn Error>> {
    let mut player = Player::new(&script.module)?;
    let play_step = |step: &Step| match step {
        Step::Send { at_ns, request } => player.send(request, *at_ns),
        Step::Receive { at_ns, line, answer_random } => {
            player.receive(&line.0, answer_random, *at_ns)
        }
    };
    script.steps.iter().map(play_step).collect()
}
