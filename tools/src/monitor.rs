//! `ssppctl monitor`.

use std::error::Error;
use std::io::Write;

use jiff::Timestamp;
use sspp_appliance::config::{printable, value};
use sspp_appliance::control::{MonitorLine, Observation, Reply, Request};
use sspp_appliance::scada::ProtocolId;

use crate::daemon_socket::{DaemonSocket, failure, find_site};
use crate::wording::{describe_frame, spaced_hex};

#[derive(clap::Args)]
pub struct Arguments {
    /// Show only this site, by its name or its unit's address
    site: Option<String>,
    /// Also show each frame's bytes. ssppd records this request in its log
    #[arg(long)]
    plaintext: bool,
    /// Stop after this many frames [default: at Ctrl-C]
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    #[command(flatten)]
    daemon: DaemonSocket,
}

fn describe(
    MonitorLine { since_1970_ms, site, observation, .. }: &MonitorLine,
    protocol: ProtocolId,
) -> String {
    let time = Timestamp::from_millisecond(*since_1970_ms as i64).unwrap_or_default();
    let what = match observation {
        Observation::Event(text) => printable(text),
        Observation::Frame { is_request, len, scada_address, plaintext } => {
            let way = if *is_request { "master > RTU" } else { "master < RTU" };
            let address = scada_address.map(|address| format!(" {address}")).unwrap_or_default();
            let content = plaintext.as_ref().map(|frame| {
                format!("  {}: {}", describe_frame(frame, protocol), spaced_hex(frame))
            });
            format!("{way}{address}, {len} bytes{}", content.unwrap_or_default())
        }
    };
    format!("{time:.3}  {}  {what}", printable(site.as_deref().unwrap_or("-")))
}

pub fn run(arguments: &Arguments) -> Result<(), Box<dyn Error>> {
    let status = arguments.daemon.status(false)?;
    let named = value::protocol(&status.protocol)?;
    let protocol =
        status.link_address_bytes.and_then(|len| named.with_address_len(len)).unwrap_or(named);
    let only = arguments.site.as_deref().map(|name| find_site(&status, Some(name))).transpose()?;
    let mut replies = arguments.daemon.send(Request::Monitor { plaintext: arguments.plaintext })?;
    let mut frames = 0;
    while arguments.count.is_none_or(|count| frames < count) {
        let line = match replies.next()? {
            Reply::Seen(line) => line,
            Reply::Watching => {
                eprintln!("watching; press Ctrl-C to stop");
                continue;
            }
            other => return Err(failure(other)),
        };
        if line.missed > 0 {
            eprintln!("missed {} lines, because the output was read too slowly", line.missed);
        }
        if only.is_none_or(|only| line.site.as_ref() == Some(&only.site)) {
            frames += u64::from(matches!(line.observation, Observation::Frame { .. }));
            if writeln!(std::io::stdout(), "{}", describe(&line, protocol)).is_err() {
                break;
            }
        }
    }
    Ok(())
}
