//! A link whose devices and virtual clock are in another program's hands.
//!
//! The first line of standard input is the setup, and each later one a step. Each step is answered
//! by one line. No time passes between an answer and the next step.

use std::error::Error;
use std::io::{self, Write};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sspp::Instant;

use super::plan::{Seconds, Wiring};
use super::testbed::new_link;
use crate::script::Hex;
use crate::{Link, MASTER, Timed, octets};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Setup {
    wiring: Wiring,
    master_timeout_s: Seconds,
    /// From the stop bit of a frame's last octet until a device knows that it was the last.
    frame_end_s: Seconds,
    seed: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Action {
    /// The device at this station sends.
    Send(usize, Hex),
    /// A third party sends toward the drops.
    Inject(Hex),
    /// What this station sends no longer arrives.
    Cut(usize),
    Mend(usize),
}

/// The actions happen now. Then the link runs until that time, or until a device has a frame.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Step {
    actions: Vec<Action>,
    until_ns: u64,
}

#[derive(Serialize)]
struct Answer {
    now_ns: u128,
    /// Each with the station whose device heard it.
    frames: Vec<(usize, Hex)>,
    /// What the master's station has put on the line during this step.
    carried: Hex,
}

struct Lockstep {
    link: Link,
    started_at: Instant,
    frame_end: Duration,
    /// By station: the frame that its device is hearing.
    partial: Vec<Vec<Timed>>,
}

impl Lockstep {
    fn new(setup: &Setup) -> Self {
        let link = new_link(&setup.wiring, Some(setup.master_timeout_s), setup.seed);
        let partial = vec![Vec::new(); link.stations().len()];
        Self { started_at: link.now(), link, frame_end: setup.frame_end_s.0, partial }
    }

    fn step(&mut self, step: Step) -> Answer {
        for action in step.actions {
            match action {
                Action::Send(from, frame) => self.link.send(from, &frame.0),
                Action::Inject(message) => self.link.inject(MASTER, &message.0),
                Action::Cut(from) => self.link.set_tap(from, |_| None),
                Action::Mend(from) => self.link.clear_tap(from),
            }
        }
        let stop_at = self.started_at + Duration::from_nanos(step.until_ns);
        let mut frames = Vec::new();
        while frames.is_empty() && self.link.now() < stop_at {
            let ends = self.link.stations().filter_map(|station| self.frame_ends_at(station));
            self.link.run_until_either_hears(ends.fold(stop_at, Instant::min));
            frames.extend(self.link.stations().filter_map(|station| self.take_frame(station)));
        }
        Answer {
            now_ns: self.link.now().since(self.started_at).as_nanos(),
            frames,
            carried: Hex(octets(&self.link.take_carried(MASTER))),
        }
    }

    fn frame_ends_at(&self, station: usize) -> Option<Instant> {
        self.partial[station].last().map(|&(at, _)| at + self.frame_end)
    }

    fn take_frame(&mut self, station: usize) -> Option<(usize, Hex)> {
        self.partial[station].extend(self.link.take_heard(station));
        self.frame_ends_at(station).filter(|&at| at <= self.link.now())?;
        Some((station, Hex(octets(&std::mem::take(&mut self.partial[station])))))
    }
}

pub fn run() -> Result<(), Box<dyn Error>> {
    let mut lines = io::stdin().lines();
    let mut lockstep = Lockstep::new(&serde_json::from_str(&lines.next().ok_or("no setup")??)?);
    for line in lines {
        let answer = lockstep.step(serde_json::from_str(&line?)?);
        io::stdout().write_all((serde_json::to_string(&answer)? + "\n").as_bytes())?;
    }
    Ok(())
}
