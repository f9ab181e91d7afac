//! Tells systemd that the loop is ready, and still turning. Unlike the usual libraries, it never
//! waits for systemd.

use std::env;
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;

use log::warn;
use sspp::Instant;

/// So that one lost message does no harm.
const FEEDS_PER_TIMEOUT: u32 = 3;

pub(super) struct Supervisor {
    socket: Option<(UnixDatagram, SocketAddr)>,
    /// The interval, and when the next is due.
    feeds: Option<(Duration, Instant)>,
}

fn open(name: &std::ffi::OsStr) -> io::Result<(UnixDatagram, SocketAddr)> {
    let address = match name.as_bytes() {
        [b'@', name @ ..] => SocketAddr::from_abstract_name(name)?,
        _ => SocketAddr::from_pathname(name)?,
    };
    let socket = UnixDatagram::unbound()?;
    socket.set_nonblocking(true)?;
    Ok((socket, address))
}

impl Supervisor {
    pub fn from_environment() -> Self {
        let socket = env::var_os("NOTIFY_SOCKET").and_then(|name| {
            open(&name).inspect_err(|error| warn!("cannot use NOTIFY_SOCKET: {error}")).ok()
        });
        let timeout_us = env::var("WATCHDOG_USEC").ok().and_then(|text| text.parse().ok());
        let timeout =
            timeout_us.filter(|&us| us > 0 && socket.is_some()).map(Duration::from_micros);
        Self { socket, feeds: timeout.map(|time| (time / FEEDS_PER_TIMEOUT, Instant::ORIGIN)) }
    }

    fn send(&self, state: &str) -> bool {
        let socket = self.socket.as_ref();
        socket.is_none_or(|(socket, to)| socket.send_to_addr(state.as_bytes(), to).is_ok())
    }

    pub fn note_ready(&self) {
        if !self.send("READY=1") {
            warn!("cannot tell systemd that ssppd is ready");
        }
    }

    pub fn feed_watchdog(&mut self, now: Instant) {
        if let Some((interval, _)) = self.feeds.filter(|&(_, due_at)| due_at <= now) {
            self.send("WATCHDOG=1");
            self.feeds = Some((interval, now + interval));
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.feeds.map(|(_, due_at)| due_at)
    }
}
