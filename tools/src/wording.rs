//! What the commands print.

use std::error::Error;
use std::io::Write;

use sspp_appliance::config::printable;
use sspp_appliance::engine::Peer;
use sspp_appliance::scada::ProtocolId;

pub const MAX_NAMES_SHOWN: usize = 20;

/// A command's report, for standard output.
pub type Outcome<T = String> = Result<T, Box<dyn Error>>;

/// The work is done even if nobody reads of it.
pub fn print(report: String) {
    writeln!(std::io::stdout(), "{report}").ok();
}

/// Lines up the columns of text whose cells end in tabs.
pub fn aligned(table: &str) -> String {
    let mut writer = tabwriter::TabWriter::new(Vec::new());
    writer.write_all(table.as_bytes()).ok();
    String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into()
}

pub fn listed(label: &str, names: &[impl AsRef<str>], max_shown: usize) -> Option<String> {
    let shown: Vec<_> = names.iter().take(max_shown).map(AsRef::as_ref).collect();
    let more = if shown.len() < names.len() { ", ..." } else { "" };
    (!names.is_empty()).then(|| format!("{label} ({}): {}{more}", names.len(), shown.join(", ")))
}

pub fn peer_label(peer: &Peer) -> String {
    peer.site.clone().unwrap_or_else(|| format!("unit {}", peer.address))
}

/// For a command that the user may paste into a shell.
pub fn shell_word(text: &str) -> String {
    shlex::try_quote(text).map_or(text.into(), String::from)
}

/// A stream is shown as text, without bit 7, which may be parity.
pub fn describe_frame(frame: &[u8], protocol: ProtocolId) -> String {
    protocol.describe(frame).unwrap_or_else(|| {
        let text = frame.iter().map(|octet| char::from(octet & 0x7F));
        format!("\"{}\"", String::from_iter(text.map(|c| if c.is_control() { '.' } else { c })))
    })
}

pub fn spaced_hex(octets: &[u8]) -> String {
    Vec::from_iter(octets.iter().map(|octet| format!("{octet:02x}"))).join(" ")
}

pub fn report(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| printable(&line)).collect::<Vec<_>>().join("\n")
}
