//! Names and paths, as reports show them.

use sspp_appliance::config::printable;
use sspp_appliance::engine::Peer;

pub const MAX_NAMES_SHOWN: usize = 20;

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
    let is_plain = |c: char| c.is_alphanumeric() || "/._-+:@".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        return text.into();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

pub fn report(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| printable(&line)).collect::<Vec<_>>().join("\n")
}
