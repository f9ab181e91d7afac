//! The `sspp-sim` command, which `sspp-rig` drives.

use std::error::Error;
use std::io::{self, Write};
use std::time::Duration;

use clap::Parser;
use sspp::Suite;
use sspp_appliance::config::value;
use sspp_appliance::scada::Protocol;
use sspp_appliance::serial::{Parity, SerialFormat};
use sspp_sim::cable::{self, CableSpec};
use sspp_sim::{BusSpec, LinkSpec, latency, polling};

/// The test rig's line model. Its flags and output are internal to the rig.
#[derive(Parser)]
#[command(name = "sspp-sim", version)]
enum Command {
    /// Run a paced line between pseudo-terminals
    Cable {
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
        /// A sender hears itself
        #[arg(long)]
        echo: bool,
    },
    /// Follow the polling plan on standard input, on the virtual clock, and print the outcome
    Poll,
    /// Play each script on standard input to one module, and print what it did
    Play,
    /// Print the character times that two units add to each exchange, on the virtual clock
    Latency {
        #[arg(long, value_parser = value::protocol)]
        protocol: Protocol,
        #[arg(long, value_parser = value::suite)]
        suite: Suite,
        #[arg(long, value_parser = value::baud)]
        baud: u32,
        #[arg(long, value_name = "HEX")]
        request: String,
        #[arg(long, value_name = "HEX")]
        response: String,
        #[arg(long)]
        count: usize,
    },
}

fn main() -> Result<(), Box<dyn Error>> {
    match Command::parse() {
        Command::Cable { baud, framing, key_up_s, bit_error_rate, seed, ends, two_wire, echo } => {
            let format = SerialFormat { baud, parity: framing.0, stop_bits: framing.1 };
            let key_up = Duration::try_from_secs_f64(key_up_s)?;
            let bus = BusSpec { two_wire, echo, key_up, ..BusSpec::default() };
            cable::run(CableSpec { format, ends, bus, bit_error_rate, seed })?;
        }
        Command::Poll => {
            let plan = serde_json::from_str(&io::read_to_string(io::stdin())?)?;
            io::stdout().write_all(&serde_json::to_vec(&polling::run(&plan))?)?;
        }
        Command::Play => {
            for line in io::stdin().lines() {
                let observed = sspp_sim::script::play(&serde_json::from_str(&line?)?)?;
                writeln!(io::stdout(), "{}", serde_json::to_string(&observed)?)?;
            }
        }
        Command::Latency { protocol, suite, baud, request, response, count } => {
            let (request, response) = (hex::decode(request)?, hex::decode(response)?);
            let spec = LinkSpec::new(protocol, suite, baud);
            let samples = latency::added_characters(spec, &request, &response, count);
            for added in samples.ok_or("a frame was lost or changed")? {
                println!("{added:.3}");
            }
        }
    }
    Ok(())
}
