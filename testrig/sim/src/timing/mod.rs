//! Times single frames through real daemons, and through plain relays beside them.
//!
//! It reads a plan, and prints the ports of each pair of daemons and then of each pair of relays:
//! the master's plaintext and ciphertext port, then the field's. At the next line of input it
//! begins. A daemon sends no faster than its ports' speed, so the pairs take turns, and only one
//! frame is ever on its way.

mod messages;
mod pair;
mod plan;
mod relay;

use std::io::{self, BufRead};

use serde::Serialize;

use pair::{Pair, Sample};
use plan::Plan;
pub use relay::relay;

/// For sessions to open, and memory to be touched.
const WARM_UP_EXCHANGES: usize = 100;

#[derive(Serialize)]
struct Outcome {
    /// The places among the daemons' delays of frames that left behind a control message.
    behind_control: Vec<usize>,
}

pub fn run() -> io::Result<()> {
    let mut lines = io::stdin().lock().lines();
    let mut next_line = || lines.next().unwrap_or_else(|| Err(io::ErrorKind::UnexpectedEof.into()));
    let plan: Plan = serde_json::from_str(&next_line()?)?;
    let open = |is_relay| (0..plan.pairs).map(|_| Pair::open(&plan, is_relay)).collect();
    let (daemons, relays): (io::Result<Vec<_>>, io::Result<Vec<_>>) = (open(false), open(true));
    let mut kinds = [daemons?, relays?];
    kinds.iter().flatten().for_each(|pair| println!("{}", pair.paths().join(" ")));
    next_line()?;

    let mut samples: [Vec<Sample>; 2] = [(); 2].map(|()| Vec::with_capacity(plan.frames + 4));
    for turn in 0.. {
        if samples[0].len() >= plan.frames {
            break;
        }
        for (pairs, samples) in kinds.iter_mut().zip(&mut samples) {
            let exchange = pairs[turn % plan.pairs].exchange()?;
            if turn >= WARM_UP_EXCHANGES * plan.pairs {
                samples.extend(exchange);
            }
        }
    }
    for (path, samples) in plan.delay_files.iter().zip(&samples) {
        let delays = samples.iter().flat_map(|s| (s.delay.as_nanos() as u64).to_le_bytes());
        std::fs::write(path, delays.collect::<Vec<u8>>())?;
    }
    let behind_control = (0..samples[0].len()).filter(|&at| samples[0][at].is_behind_control);
    println!("{}", serde_json::to_string(&Outcome { behind_control: behind_control.collect() })?);
    // The daemons are stopped before their ports go.
    next_line().ok();
    Ok(())
}
