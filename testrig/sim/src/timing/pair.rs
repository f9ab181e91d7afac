//! Two daemons, or two relays, and the line between them.

use std::io;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use sspp_appliance::serial::SerialFormat;

use super::messages::{find_data, forged_copy, forged_opn};
use super::plan::Plan;
use crate::pty::{Pty, unless_blocked};

/// A frame that is this late may be waiting for a handshake, whose messages we hold.
const READ_TIMEOUT: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
const FRAME_TIMEOUT: Duration = Duration::from_secs(10);
/// A daemon allows for a UART that is this much slow.
const SLOW_UART_FACTOR: f64 = 1.02;

pub(super) struct Sample {
    pub delay: Duration,
    pub is_behind_control: bool,
}

struct Port {
    pty: Pty,
    /// When the last frame that came out would have left a UART.
    free_at: Instant,
}

impl Port {
    fn open() -> io::Result<Self> {
        Ok(Self { pty: Pty::open()?, free_at: Instant::now() })
    }

    fn write(&self, octets: &[u8]) -> io::Result<()> {
        let written = rustix::io::write(&self.pty.controller, octets)?;
        if written == octets.len() { Ok(()) } else { Err(io::Error::other("a port is not read")) }
    }

    fn read(&self, output: &mut Vec<u8>) -> io::Result<()> {
        let mut buffer = [0; 1024];
        let len = unless_blocked(rustix::io::read(&self.pty.controller, &mut buffer))?;
        output.extend_from_slice(&buffer[..len]);
        Ok(())
    }

    fn awaits_reading(&self) -> io::Result<bool> {
        let mut descriptors = [PollFd::new(&self.pty.controller, PollFlags::IN)];
        Ok(rustix::io::retry_on_intr(|| poll(&mut descriptors, Some(&READ_TIMEOUT)))? > 0)
    }

    fn wait_until_free(&self) {
        std::thread::sleep(self.free_at.saturating_duration_since(Instant::now()));
    }

    fn note_sent(&mut self, len: usize, baud: u32, at: Instant) {
        self.free_at = at + SerialFormat::new_8n1(baud).characters(len).mul_f64(SLOW_UART_FACTOR);
    }
}

pub(super) struct Pair<'a> {
    plan: &'a Plan,
    is_relay: bool,
    /// The master's, then the field's.
    plaintext: [Port; 2],
    ciphertext: [Port; 2],
    output: Vec<u8>,
    rng: fastrand::Rng,
}

impl<'a> Pair<'a> {
    pub fn open(plan: &'a Plan, is_relay: bool) -> io::Result<Self> {
        Ok(Self {
            plan,
            is_relay,
            plaintext: [Port::open()?, Port::open()?],
            ciphertext: [Port::open()?, Port::open()?],
            output: Vec::new(),
            rng: fastrand::Rng::with_seed(1),
        })
    }

    pub fn paths(&self) -> Vec<&str> {
        let ports = self.plaintext.iter().zip(&self.ciphertext).flat_map(<[&Port; 2]>::from);
        ports.map(|port| port.pty.path.as_str()).collect()
    }

    /// A request and its response, each through both units.
    pub fn exchange(&mut self) -> io::Result<[Sample; 4]> {
        let Plan { request, response, .. } = self.plan;
        Ok([
            self.seal(0, request)?,
            self.unseal(1, request)?,
            self.seal(1, response)?,
            self.unseal(0, response)?,
        ])
    }

    /// Leaves in `output` all that the unit has put on the line, with any control message.
    fn seal(&mut self, unit: usize, frame: &[u8]) -> io::Result<Sample> {
        let (is_relay, addresses) = (self.is_relay, self.plan.unit_addresses);
        let find = |output: &[u8]| match is_relay {
            true => output.ends_with(frame).then(|| output.len() - frame.len()),
            false => find_data(output).map(|message| message.start),
        };
        self.output.clear();
        self.ciphertext[unit].wait_until_free();
        if self.plan.is_flooded {
            let route = (addresses[1 - unit], addresses[unit]);
            self.ciphertext[unit].write(&forged_opn(route, &mut self.rng))?;
        }
        let written_at = Instant::now();
        self.plaintext[unit].write(frame)?;
        loop {
            let is_ready = self.ciphertext[unit].awaits_reading()?;
            let now = Instant::now();
            self.ciphertext[unit].read(&mut self.output)?;
            if let Some(start) = find(&self.output) {
                self.ciphertext[unit].note_sent(self.output.len() - start, self.plan.baud, now);
                return Ok(Sample { delay: now - written_at, is_behind_control: start > 0 });
            }
            if !is_ready {
                self.carry_handshake(unit)?;
            }
            check_timeout(written_at)?;
        }
    }

    fn carry_handshake(&mut self, unit: usize) -> io::Result<()> {
        for (from, to) in [(unit, 1 - unit), (1 - unit, unit)] {
            if from != unit {
                self.ciphertext[from].read(&mut self.output)?;
            }
            self.ciphertext[to].write(&self.output)?;
            self.output.clear();
        }
        Ok(())
    }

    /// Hands the unit all that is in `output`.
    fn unseal(&mut self, unit: usize, frame: &[u8]) -> io::Result<Sample> {
        let message = find_data(&self.output).map_or(frame, |message| &self.output[message]);
        let forgery = if self.plan.is_flooded { forged_copy(message) } else { Vec::new() };
        let input = [&forgery[..], &self.output].concat();
        self.output.clear();
        self.plaintext[unit].wait_until_free();
        let written_at = Instant::now();
        self.ciphertext[unit].write(&input)?;
        loop {
            self.plaintext[unit].awaits_reading()?;
            let now = Instant::now();
            self.plaintext[unit].read(&mut self.output)?;
            if self.output == frame || (self.is_relay && self.output.ends_with(frame)) {
                self.plaintext[unit].note_sent(frame.len(), self.plan.baud, now);
                return Ok(Sample { delay: now - written_at, is_behind_control: false });
            }
            check_timeout(written_at)?;
        }
    }
}

fn check_timeout(written_at: Instant) -> io::Result<()> {
    let is_lost = written_at.elapsed() > FRAME_TIMEOUT;
    if is_lost { Err(io::Error::other("a frame did not come out as it went in")) } else { Ok(()) }
}
