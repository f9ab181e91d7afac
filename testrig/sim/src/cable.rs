//! A cable on the real clock: two pseudo-terminals, with a paced wire each way.
//!
//! It prints the paths of ends `a` and `b` on one line, and then `END HEX` for all that arrives
//! from an end. It takes commands on standard input, prints `ok` after each, and stops at its end:
//!
//! - `cut END`, `mend END`: stop or resume passing on what that end sends
//! - `inject END HEX`: send as if from that end, without colliding with it
//! - `sync`: nothing

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions};
use sspp::Instant;
use sspp_appliance::serial::SerialFormat;

use crate::noise::BitErrors;
use crate::wire::Wire;

const END_NAMES: [&str; 2] = ["a", "b"];
/// As much as a serial driver buffers. Past it the writer has to wait.
const MAX_OCTETS_IN_FLIGHT: usize = 4096;

/// What the cable does to what it carries, the same each way.
#[derive(Clone, Copy)]
pub struct CableSpec {
    pub format: SerialFormat,
    pub key_up: Duration,
    pub bit_error_rate: f64,
    pub seed: u64,
}

struct End {
    path: String,
    controller: OwnedFd,
    /// Held open, so that the cable stays up while its user restarts.
    _terminal: OwnedFd,
    sent: Wire,
    injected: Wire,
    noise: BitErrors,
    cut: bool,
}

impl End {
    fn open(spec: CableSpec, rng: &mut fastrand::Rng) -> io::Result<Self> {
        let controller = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
        pty::grantpt(&controller)?;
        pty::unlockpt(&controller)?;
        rustix::fs::fcntl_setfl(&controller, OFlags::NONBLOCK)?;
        let path = pty::ptsname(&controller, Vec::new())?.to_string_lossy().into_owned();
        let terminal = rustix::fs::open(&path, OFlags::RDWR | OFlags::NOCTTY, Mode::empty())?;
        let mut modes = termios::tcgetattr(&terminal)?;
        modes.make_raw();
        termios::tcsetattr(&terminal, OptionalActions::Now, &modes)?;
        let character_time = spec.format.character_time();
        let (mut sent, injected) = (Wire::new(character_time), Wire::new(character_time));
        sent.key_up = spec.key_up;
        let noise = BitErrors::new(spec.bit_error_rate, spec.format, rng.fork());
        Ok(Self { path, controller, _terminal: terminal, sent, injected, noise, cut: false })
    }

    fn interest(&self) -> PollFd<'_> {
        let has_room = self.sent.octets_in_flight() < MAX_OCTETS_IN_FLIGHT;
        PollFd::new(&self.controller, if has_room { PollFlags::IN } else { PollFlags::empty() })
    }
}

/// A pseudo-terminal that would block is one that has nothing to say, or that nobody reads.
fn unless_blocked(result: rustix::io::Result<usize>) -> io::Result<usize> {
    match result {
        Err(Errno::AGAIN) => Ok(0),
        other => Ok(other?),
    }
}

fn obey(command: &str, ends: &mut [End; 2], now: Instant) -> Option<()> {
    if command.trim() == "sync" {
        return Some(());
    }
    let mut words = command.split_whitespace();
    let (verb, name) = (words.next()?, words.next()?);
    let end = &mut ends[END_NAMES.iter().position(|&known| known == name)?];
    match verb {
        "cut" | "mend" => end.cut = verb == "cut",
        "inject" => {
            end.injected.send_in_turn_with(&mut end.sent, &hex::decode(words.next()?).ok()?, now);
        }
        _ => return None,
    }
    Some(())
}

fn deliver(ends: &mut [End; 2], now: Instant, report: &mut impl Write) -> io::Result<()> {
    for (from, name) in END_NAMES.into_iter().enumerate() {
        let mut octets = ends[from].sent.take_arrived(now);
        // Reported first, so that whoever has seen the effect can find the cause.
        if !octets.is_empty() {
            writeln!(report, "{name} {}", hex::encode(&octets))?;
        }
        let End { cut, noise, .. } = &mut ends[from];
        octets = octets.into_iter().filter(|_| !*cut).filter_map(|o| noise.pass(o)).collect();
        let octets = [ends[from].injected.take_arrived(now), octets].concat();
        if !octets.is_empty() {
            unless_blocked(rustix::io::write(&ends[1 - from].controller, &octets))?;
        }
    }
    Ok(())
}

pub fn run(spec: CableSpec) -> io::Result<()> {
    let started = std::time::Instant::now();
    let now = || Instant::ORIGIN + started.elapsed();
    let mut rng = fastrand::Rng::with_seed(spec.seed);
    let mut ends = [End::open(spec, &mut rng)?, End::open(spec, &mut rng)?];
    let (stdin, mut report) = (io::stdin(), io::stdout().lock());
    writeln!(report, "{} {}", ends[0].path, ends[1].path)?;
    let (mut buffer, mut commands) = ([0; MAX_OCTETS_IN_FLIGHT], String::new());
    loop {
        let wires = ends.iter().flat_map(|end| [&end.sent, &end.injected]);
        let wake_at = wires.filter_map(Wire::next_arrival).min();
        let timeout = wake_at.and_then(|at| Timespec::try_from(at.since(now())).ok());
        let mut descriptors =
            [ends[0].interest(), ends[1].interest(), PollFd::new(&stdin, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut descriptors, timeout.as_ref()))?;
        let [a, b, commanded] = descriptors.map(|descriptor| !descriptor.revents().is_empty());

        for (end, _) in ends.iter_mut().zip([a, b]).filter(|&(_, readable)| readable) {
            let count = unless_blocked(rustix::io::read(&end.controller, &mut buffer))?;
            end.sent.send(&buffer[..count], now());
        }
        deliver(&mut ends, now(), &mut report)?;
        if commanded {
            match rustix::io::read(&stdin, &mut buffer)? {
                0 => return Ok(()),
                count => commands.push_str(&String::from_utf8_lossy(&buffer[..count])),
            }
        }
        while let Some(newline) = commands.find('\n') {
            let command: String = commands.drain(..=newline).collect();
            obey(&command, &mut ends, now())
                .ok_or_else(|| io::Error::other(format!("unknown command {command:?}")))?;
            writeln!(report, "ok")?;
        }
    }
}
