//! A line on the real clock: a pseudo-terminal at each end of the bus model.
//!
//! It prints the paths of the ends on one line, and then `END HEX` for all that arrives from an
//! end. They are named `a` (the master's), `b` and so on to `z`, then by number from 26. It takes
//! commands on standard input, prints `ok` after each, and stops at its end:
//!
//! - `cut END`, `mend END`: stop or resume passing on what that end sends
//! - `inject END HEX`: send as if from that end, without colliding with it
//! - `noise RATE`: change the bit error rate
//! - `sync`: nothing

use std::io::{self, Write};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use sspp::Instant;
use sspp_appliance::config::value;
use sspp_appliance::serial::{Parity, SerialFormat};

use crate::bus::{Bus, BusSpec};
use crate::noise::BitErrors;
use crate::pty::{Pty, unless_blocked};
use crate::uart::{Fifo, Uart};
use crate::wire::earlier;

/// As much as a serial driver buffers. Past it the writer has to wait.
const MAX_OCTETS_IN_FLIGHT: usize = 4096;

#[derive(clap::Args)]
pub struct CableSpec {
    #[arg(long, value_parser = value::baud)]
    baud: u32,
    #[arg(long, default_value = "8N1", value_parser = value::framing)]
    framing: (Parity, u8),
    #[arg(long, default_value_t = 0.0)]
    key_up_s: f64,
    #[arg(long, default_value_t = 0.0)]
    bit_error_rate: f64,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The master's and the drops'
    #[arg(long, default_value_t = 2)]
    ends: usize,
    /// All ends share one pair of wires
    #[arg(long)]
    two_wire: bool,
    /// The last end is a second master's
    #[arg(long)]
    standby: bool,
    /// A sender hears itself
    #[arg(long)]
    echo: bool,
    #[arg(long, default_value = "ideal")]
    uart: Uart,
    /// The ends that have that UART, by number from 0. Units do, and devices do not
    #[arg(long, value_delimiter = ',')]
    uart_ends: Vec<usize>,
}

struct End {
    name: String,
    pty: Pty,
    fifo: Fifo,
    is_cut: bool,
}

impl End {
    fn open(index: usize, fifo: Fifo) -> io::Result<Self> {
        let name = ('a'..='z').nth(index).map_or(index.to_string(), String::from);
        Ok(Self { name, pty: Pty::open()?, fifo, is_cut: false })
    }
}

struct Cable {
    format: SerialFormat,
    bit_error_rate: f64,
    ends: Vec<End>,
    bus: Bus,
    rng: fastrand::Rng,
}

impl Cable {
    fn set_taps(&mut self) {
        for (end, on_bus) in self.ends.iter().zip(&mut self.bus.ends) {
            let mut noise = BitErrors::new(self.bit_error_rate, self.format, self.rng.fork());
            let is_cut = end.is_cut;
            on_bus.tap = Some(Box::new(move |octet| noise.pass(octet).filter(|_| !is_cut)));
        }
    }

    fn execute(&mut self, command: &str, now: Instant) -> Option<()> {
        let words: Vec<_> = command.split_whitespace().collect();
        let named =
            words.get(1).and_then(|&name| self.ends.iter().position(|end| end.name == name));
        match words[..] {
            ["sync"] => return Some(()),
            ["inject", _, octets] => self.bus.inject(named?, &hex::decode(octets).ok()?, now),
            [verb @ ("cut" | "mend"), _] => self.ends[named?].is_cut = verb == "cut",
            ["noise", rate] => self.bit_error_rate = rate.parse().ok()?,
            _ => return None,
        }
        self.set_taps();
        Some(())
    }

    fn deliver(&mut self, now: Instant, report: &mut impl Write) -> io::Result<()> {
        // Reported first, so that whoever has seen the effect can find the cause.
        let mut lines = String::new();
        self.bus.advance(now, |from, (_, octet)| {
            lines += &format!("{} {octet:02x}\n", self.ends[from].name);
        });
        report.write_all(lines.as_bytes())?;
        for (at, end) in self.ends.iter_mut().enumerate() {
            let arrived = self.bus.take_received(at, now).into_iter().flatten();
            let octets: Vec<u8> = end.fifo.pass(arrived, now).collect();
            if !octets.is_empty() {
                unless_blocked(rustix::io::write(&end.pty.controller, &octets))?;
            }
        }
        Ok(())
    }

    /// Returns which ends have input, and then whether standard input has.
    fn wait(&self, now: Instant) -> io::Result<Vec<bool>> {
        let batches = self.ends.iter().map(|end| end.fifo.due_at());
        let timeout = batches
            .fold(self.bus.next_activity(), earlier)
            .and_then(|at| Timespec::try_from(at.since(now)).ok());
        let stdin = io::stdin();
        let ends = self.ends.iter().zip(&self.bus.ends).map(|(end, on_bus)| {
            let has_room = on_bus.wire.octets_in_flight() < MAX_OCTETS_IN_FLIGHT;
            PollFd::new(
                &end.pty.controller,
                if has_room { PollFlags::IN } else { PollFlags::empty() },
            )
        });
        let mut descriptors: Vec<_> = ends.chain([PollFd::new(&stdin, PollFlags::IN)]).collect();
        rustix::io::retry_on_intr(|| poll(&mut descriptors, timeout.as_ref()))?;
        Ok(descriptors.iter().map(|descriptor| !descriptor.revents().is_empty()).collect())
    }
}

pub fn run(spec: CableSpec) -> io::Result<()> {
    let started = std::time::Instant::now();
    let now = || Instant::ORIGIN + started.elapsed();
    let mut rng = fastrand::Rng::with_seed(spec.seed);
    let CableSpec { baud, framing: (parity, stop_bits), bit_error_rate, two_wire, echo, .. } = spec;
    let format = SerialFormat { baud, parity, stop_bits };
    let uart = |end| if spec.uart_ends.contains(&end) { spec.uart } else { Uart::Ideal };
    let ends =
        (0..spec.ends).map(|end| End::open(end, Fifo::new(uart(end), format.character_time())));
    let ends = ends.collect::<io::Result<_>>()?;
    let key_up = Duration::try_from_secs_f64(spec.key_up_s).map_err(io::Error::other)?;
    let bus = BusSpec { has_standby: spec.standby, two_wire, echo, key_up, ..BusSpec::default() };
    let bus = Bus::new(bus, format.character_time(), spec.ends, rng.fork());
    let (mut cable, mut report) =
        (Cable { format, bit_error_rate, ends, bus, rng }, io::stdout().lock());
    cable.set_taps();
    let paths: Vec<_> = cable.ends.iter().map(|end| end.pty.path.as_str()).collect();
    writeln!(report, "{}", paths.join(" "))?;
    let (mut buffer, mut commands) = ([0; MAX_OCTETS_IN_FLIGHT], String::new());
    loop {
        let readable = cable.wait(now())?;
        for (at, end) in cable.ends.iter().enumerate().filter(|&(at, _)| readable[at]) {
            let count = unless_blocked(rustix::io::read(&end.pty.controller, &mut buffer))?;
            cable.bus.ends[at].wire.send(&buffer[..count], now());
        }
        cable.deliver(now(), &mut report)?;
        if readable.last() == Some(&true) {
            match rustix::io::read(io::stdin(), &mut buffer)? {
                0 => return Ok(()),
                count => commands.push_str(&String::from_utf8_lossy(&buffer[..count])),
            }
        }
        while let Some(newline) = commands.find('\n') {
            let command: String = commands.drain(..=newline).collect();
            let unknown = || io::Error::other(format!("unknown command {command:?}"));
            cable.execute(&command, now()).ok_or_else(unknown)?;
            writeln!(report, "ok")?;
        }
    }
}
