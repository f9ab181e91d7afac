//! The `sspp-sim` command, which `sspp-rig` drives.

use std::error::Error;
use std::io::{self, Write};
use std::path::PathBuf;

use clap::{Args, Parser};
use sspp::Suite;
use sspp_appliance::config::value;
use sspp_appliance::engine::Broadcast;
use sspp_appliance::scada::ProtocolId;
use sspp_appliance::serial::SerialFormat;
use sspp_sim::cable::{self, CableSpec};
use sspp_sim::faults::Campaign;
use sspp_sim::{LinkSpec, Site, Uart, broadcast_cost, latency, polling, timing};

/// The test rig's line model. Its flags and output are internal to the rig.
#[derive(Parser)]
#[command(name = "sspp-sim", version)]
enum Command {
    /// Run a paced line between pseudo-terminals
    Cable(CableSpec),
    /// Follow the polling plan on standard input, on the virtual clock, and print the outcome
    Poll,
    /// Run a link on the virtual clock, a step for each line of standard input
    Lockstep,
    /// Try every sequence of faults up to a bound on handshakes and rotations. Exit 1 on a breach
    Explore(sspp_sim::explore::Flags),
    /// Play each script on standard input to one module, and print what it did
    Play,
    /// Print the character times that two units add to each exchange, or "lost", on the virtual
    /// clock. Standard input has each request and then its response, in hexadecimal
    Latency(LatencyLine),
    /// Print the share of the line's rate at which a stream of so many bytes crosses, with flow
    /// control, or "lost"
    Stream {
        len: usize,
        #[command(flatten)]
        line: LatencyLine,
    },
    /// Print what it costs to broadcast the frame on standard input, which is in hexadecimal
    Broadcast {
        #[arg(long, value_parser = value::broadcast)]
        mode: Broadcast,
        #[command(flatten)]
        line: LatencyLine,
    },
    /// Time frames through daemons and relays, by the plan on standard input's first line
    Time,
    /// Copy between two terminals, as the control for `time`
    Relay { one: PathBuf, other: PathBuf },
    /// Run seeded lines with faults and an adversary, and check every promise. Exit 1 on a breach
    Faults(Campaign),
    /// Run seeded masters and devices on a cable and through units. Exit 1 if the units do worse
    Differential(sspp_sim::differential::Campaign),
}

#[derive(Args)]
struct LatencyLine {
    #[arg(long, value_parser = value::protocol)]
    protocol: ProtocolId,
    #[arg(long, value_parser = value::suite)]
    suite: Suite,
    #[arg(long, value_parser = value::baud)]
    baud: u32,
    #[arg(long, value_parser = value::baud)]
    plaintext_baud: Option<u32>,
    /// The SCADA address of a drop on a multi-drop line. The first is the one that is polled
    #[arg(long = "site", value_name = "ADDRESS")]
    sites: Vec<u16>,
    #[arg(long, default_value = "ideal")]
    uart: Uart,
}

impl LatencyLine {
    fn spec(&self) -> LinkSpec {
        let Self { protocol, suite, baud, plaintext_baud, .. } = *self;
        let [plaintext, line] = [plaintext_baud.unwrap_or(baud), baud].map(SerialFormat::new_8n1);
        let spec = LinkSpec::with_ports(protocol, suite, plaintext, line).with_uart(self.uart);
        let sites: Vec<_> = self.sites.iter().copied().map(Site::protected).collect();
        if sites.is_empty() { spec } else { spec.with_drops(&sites) }
    }
}

fn print_figure(figure: Option<f64>) {
    println!("{}", figure.map_or("lost".into(), |figure| format!("{figure:.3}")));
}

fn main() -> Result<(), Box<dyn Error>> {
    match Command::parse() {
        Command::Cable(spec) => cable::run(spec)?,
        Command::Faults(campaign) => campaign.run_and_print()?,
        Command::Differential(campaign) => campaign.run_and_print()?,
        Command::Time => timing::run()?,
        Command::Relay { one, other } => timing::relay([&one, &other])?,
        Command::Broadcast { mode, line } => {
            let frame = hex::decode(io::read_to_string(io::stdin())?.trim())?;
            let cost = broadcast_cost::measure(line.spec(), mode, &frame)?;
            io::stdout().write_all(&serde_json::to_vec(&cost)?)?;
        }
        Command::Stream { len, line } => print_figure(latency::share_of_rate(line.spec(), len)),
        Command::Poll => {
            let plan = serde_json::from_str(&io::read_to_string(io::stdin())?)?;
            io::stdout().write_all(&serde_json::to_vec(&polling::run(&plan))?)?;
        }
        Command::Lockstep => polling::lockstep::run()?,
        Command::Explore(flags) => flags.run()?,
        Command::Play => {
            for line in io::stdin().lines() {
                let observed = sspp_sim::script::play(&serde_json::from_str(&line?)?)?;
                writeln!(io::stdout(), "{}", serde_json::to_string(&observed)?)?;
            }
        }
        Command::Latency(line) => {
            let input = io::read_to_string(io::stdin())?;
            let frames: Vec<_> =
                input.split_whitespace().map(hex::decode).collect::<Result<_, _>>()?;
            if frames.len() % 2 == 1 {
                return Err("the last request has no response".into());
            }
            let exchanges: Vec<_> = frames.chunks(2).map(|e| (&e[0][..], &e[1][..])).collect();
            latency::added_to_each(line.spec(), &exchanges).into_iter().for_each(print_figure);
        }
    }
    Ok(())
}
