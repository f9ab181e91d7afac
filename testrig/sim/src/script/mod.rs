//! Drives one module step by step, with every time and random value given, so that what it does
//! can be compared with the test vectors or with another implementation.

mod format;
mod named_random;
mod player;

use std::error::Error;
use std::io::{BufRead, Write};

pub use format::{Accepted, Effect, Hex, ModuleSpec, Observed, RandomValues, Request, Sending};
use format::{Script, Step};
pub use player::Player;

/// Reads one script a line, and writes for each a line with what every step gave.
pub fn play_all(input: impl BufRead, mut output: impl Write) -> Result<(), Box<dyn Error>> {
    for line in input.lines() {
        let Script { module, steps } = serde_json::from_str(&line?)?;
        let mut player = Player::new(&module)?;
        let play = |step: &Step| match step {
            Step::Send { at_ns, request } => player.send(request, *at_ns),
            Step::Receive { at_ns, line } => player.receive(&line.0, *at_ns),
        };
        let observed = steps.iter().map(play).collect::<Result<Vec<_>, _>>()?;
        writeln!(output, "{}", serde_json::to_string(&observed)?)?;
    }
    Ok(())
}
