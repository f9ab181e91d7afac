//! The `sspp-sim` command, which `sspp-rig` drives.

use std::error::Error;

use clap::Parser;
use sspp::Suite;
use sspp_appliance::config::value;
use sspp_appliance::scada::Protocol;
use sspp_appliance::serial::SerialFormat;
use sspp_sim::{LinkSpec, cable, latency};

/// The test rig's line model. Its flags and output are internal to the rig.
#[derive(Parser)]
#[command(name = "sspp-sim", version)]
enum Command {
    /// Run a paced cable between two pseudo-terminals
    Cable {
        #[arg(long, value_parser = value::baud)]
        baud: u32,
    },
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
        Command::Cable { baud } => cable::run(SerialFormat::new_8n1(baud).character_time())?,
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
