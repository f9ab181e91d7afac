//! A port that is a TCP connection, written as a URL.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::num::NonZeroU16;

use super::error::{Problem, quoted};
use crate::engine::{DialUp, Keying, Settings, Side};

/// Each scheme, whether it speaks RFC 2217, and whether it listens.
const SCHEMES: [(&str, bool, bool); 4] = [
    ("tcp", false, false),
    ("rfc2217", true, false),
    ("tcp-listen", false, true),
    ("rfc2217-listen", true, true),
];
const MAX_NAME_BYTES: usize = 253;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TcpPort {
    scheme: &'static str,
    pub speaks_rfc2217: bool,
    pub listens: bool,
    /// A name, or an address with no brackets.
    pub host: String,
    pub number: u16,
}

impl TcpPort {
    /// `None` for a path.
    pub fn parse(text: &str) -> Result<Option<Self>, Problem> {
        let Some((scheme, rest)) = text.split_once("://") else { return Ok(None) };
        let refuse = |what, fix: &str| Problem::new(format!("{} {what}", quoted(text)), fix);
        let known = SCHEMES.into_iter().find(|(name, ..)| name.eq_ignore_ascii_case(scheme));
        let (scheme, speaks_rfc2217, listens) = known.ok_or_else(|| {
            let fix = "begin it with tcp://, rfc2217://, tcp-listen:// or rfc2217-listen://";
            refuse("is no kind of port", fix)
        })?;
        let (host, number) = rest
            .rsplit_once(':')
            .and_then(|(host, number)| Some((host, number.parse::<NonZeroU16>().ok()?.get())))
            .ok_or_else(|| {
                refuse("does not end in a port number", "add one from 1 to 65535, like :4001")
            })?;
        let host = bare_host(host).ok_or_else(|| {
            refuse(
                "has no valid host",
                "give a name, or an address like 192.0.2.7 or [2001:db8::7]",
            )
        })?;
        let port = Self { scheme, speaks_rfc2217, listens, host, number };
        if !listens && port.address().is_some_and(|address| address.is_unspecified()) {
            let fix = format!("give the server's address, or use {scheme}-listen://");
            return Err(refuse("names no host to connect to", &fix));
        }
        Ok(Some(port))
    }

    /// `None` if the host is a name.
    pub fn address(&self) -> Option<IpAddr> {
        self.host.parse().ok().map(|address: IpAddr| address.to_canonical())
    }

    /// For a plaintext port that must stay on this host. `address` is one that its host has.
    pub fn require_loopback(&self, address: IpAddr) -> Result<(), Problem> {
        if address.to_canonical().is_loopback() {
            return Ok(());
        }
        Err(Problem::new(
            format!(
                "{self} would put plaintext on the network, where anyone can read it and send \
                 commands: {address} is not a loopback address"
            ),
            "use 127.0.0.1, or accept that with `danger_allow_remote = true` under [plaintext], \
             which --danger-allow-remote writes",
        ))
    }
}

fn bare_host(text: &str) -> Option<String> {
    if let Some(inside) = text.strip_prefix('[') {
        return Some(inside.strip_suffix(']')?.parse::<Ipv6Addr>().ok()?.to_string());
    }
    let is_label = |label: &str| {
        !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    let name = text.strip_suffix('.').unwrap_or(text);
    // The resolver would read 10.1 or 010.0.0.1 as some other address.
    let is_number = name.chars().all(|c| c.is_ascii_digit() || c == '.');
    let is_name = !is_number && name.len() <= MAX_NAME_BYTES && name.split('.').all(is_label);
    (is_name || text.parse::<std::net::Ipv4Addr>().is_ok()).then(|| text.to_ascii_lowercase())
}

impl fmt::Display for TcpPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { scheme, host, number, .. } = self;
        let (open, close) = if host.contains(':') { ("[", "]") } else { ("", "") };
        write!(f, "{scheme}://{open}{host}{close}:{number}")
    }
}

/// Modem lines must change in step with the octets, which a network cannot promise.
pub(super) fn check_settings(settings: &Settings, side: Side) -> Result<(), Problem> {
    let (wiring, is_line) = (settings.wiring(side), side == Side::Ciphertext);
    let leave_it =
        "leave it out of this unit's config, and have the terminal server or the modem do it";
    let needs_modem_lines = [
        (wiring.keying != Keying::None, "keying", leave_it),
        (wiring.senses_carrier, "carrier_sense", leave_it),
        (wiring.has_flow_control, "flow_control", "leave it out, or use a serial port"),
        (settings.dial_up != DialUp::Off, "dial_up", "use serial ports for a dial-up line"),
    ];
    if let Some((_, name, fix)) = needs_modem_lines.into_iter().find(|&(is_set, ..)| is_set) {
        return Err(Problem::new(format!("a TCP port has no modem lines for `{name}`"), fix));
    }
    let framing_delay = settings.max_framing_delay();
    if !is_line && settings.session.max_delay <= framing_delay {
        return Err(Problem::new(
            "on a TCP port it can take longer than max_delay_ms to find the end of a frame",
            format!("set session.max_delay_ms above {}", framing_delay.as_millis()),
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_read_and_shown_in_one_spelling() {
        for (text, shown) in [
            ("TCP://Server-1.Example.:4001", "tcp://server-1.example.:4001"),
            ("rfc2217://[2001:DB8:0::7]:1", "rfc2217://[2001:db8::7]:1"),
            ("tcp-listen://0.0.0.0:65535", "tcp-listen://0.0.0.0:65535"),
        ] {
            assert_eq!(TcpPort::parse(text).unwrap().unwrap().to_string(), shown);
        }
        assert_eq!(TcpPort::parse("/dev/serial/by-path/pci-0:1").unwrap(), None);
    }

    #[test]
    fn a_bad_url_is_refused_for_its_own_fault() {
        let faults: [(&str, &[&str]); 4] = [
            ("no kind", &["udp://a:1", "://a:1"]),
            (
                "port number",
                &["tcp://a", "tcp://a:0", "tcp://a:65536", "tcp://a:1/", "tcp://[::1]"],
            ),
            ("valid host", &["tcp://:1", "tcp://::1:1", "tcp://a\nb:1", "tcp://10.1:1"]),
            ("to connect to", &["tcp://0.0.0.0:1", "rfc2217://[::]:1"]),
        ];
        for (words, texts) in faults {
            for text in texts {
                assert!(TcpPort::parse(text).unwrap_err().cause.contains(words), "{text}");
            }
        }
    }
}
