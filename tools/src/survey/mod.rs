//! `ssppctl survey`. `docs/commands.md` describes it.
//!
//! Octets from `listen` or `capture` go through a `scanner` for each port and into the `census`.
//! Only sizes, times, addresses and function codes are shown or written.

mod analyzer;
mod autobaud;
mod capture;
mod census;
mod cycle;
mod findings;
mod frame;
mod gain;
mod listen;
mod output;
mod report;
mod scanner;
mod scenario;
mod statistics;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::time::Duration;

use clap::error::ErrorKind;
use sspp_appliance::config::{Problem, value};
use sspp_appliance::scada::ProtocolId;
use sspp_appliance::serial::{Parity, SerialFormat};

use crate::wording::{Outcome, print};
use findings::Findings;
use output::Output;

const MAX_DURATION_S: u64 = 7 * 24 * 3600;

#[derive(clap::Args)]
pub struct Arguments {
    /// The port that hears the line, or two if each hears one direction. Nothing is sent on them
    #[arg(value_name = "PORT", num_args = 1..=2, required_unless_present = "capture")]
    ports: Vec<PathBuf>,
    /// Read the line's raw bytes from this file instead; - is standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["ports", "duration"])]
    capture: Option<PathBuf>,
    /// The line's speed, 300 to 115200 [default: found by trying]
    #[arg(long, value_name = "N", value_parser = value::baud)]
    baud: Option<u32>,
    /// The line's data bits, parity and stop bits, such as 8E1 [default: found by trying]
    #[arg(long, value_parser = framing)]
    framing: Option<(Parity, u8)>,
    /// Stop after this long [default: at Ctrl-C]
    #[arg(long, value_name = "SECONDS")]
    #[arg(value_parser = |text: &str| value::number(text, 1..=MAX_DURATION_S))]
    duration: Option<u64>,
    /// Where to write sites.csv for `ssppctl provision`, and scenario.toml for `sspp-rig sweep`
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

/// The line may turn out to be Modbus ASCII, so 7 data bits are allowed.
fn framing(text: &str) -> Result<(Parity, u8), Problem> {
    value::plaintext_framing(text, ProtocolId::ModbusAscii)
}

pub fn run(Arguments { ports, capture, baud, framing, duration, out }: &Arguments) -> Outcome {
    if capture.is_some() && out.is_some() && baud.is_none() {
        let words = "--out needs --baud, since a capture does not show the line's speed\n";
        return Err(clap::Error::raw(ErrorKind::MissingRequiredArgument, words).into());
    }
    // Now, and not after an hour of listening.
    let output = out.as_deref().map(Output::new).transpose()?;
    let findings = match capture {
        Some(path) => {
            let (parity, stop_bits) = framing.unwrap_or((Parity::None, 1));
            let format = baud.map(|baud| SerialFormat { baud, parity, stop_bits });
            Findings::of(capture::read(path, format)?, None)?
        }
        None => {
            let formats = autobaud::formats(*baud, *framing);
            let (analyzer, search) =
                listen::listen(ports, formats, duration.map(Duration::from_secs))?;
            Findings::of(analyzer, Some(search))?
        }
    };
    let report = report::describe(&findings);
    match output.map(|output| output.write(&findings)) {
        None => Ok(format!("{report}\n\nAdd --out DIR for a site list and a scenario.")),
        Some(Ok(next_steps)) => Ok(format!("{report}\n\n{next_steps}")),
        Some(Err(error)) => {
            print(report);
            Err(error)
        }
    }
}
