//! Serial ports: finding, checking, opening and using them. `docs/lines.md` describes it all.

mod binding;
mod console;
mod device;
mod findings;
mod getty;
mod hardware;
mod host;
mod identity;
mod inspect;
mod inventory;
mod ioctl;
mod latency;
mod locator;
#[cfg(test)]
mod mock_host;
mod modes;
mod naming;
mod openers;
mod rs485;
mod spec;
mod tap;
mod uart;
mod watchdog;

use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::{fmt, io};

use rustix::io::Errno;
use rustix::termios::{self, QueueSelector};

use crate::config::{Problem, printable};
use crate::engine::{Inputs, Keying, Outputs};
pub(crate) use binding::{Place, bind_ports};
use device::Device;
pub(crate) use device::hung_up;
pub use findings::{next_boot_warnings, port_warnings};
pub(crate) use host::Host;
use identity::Identity;
use inspect::cannot_open;
pub use inspect::{check_ports, unavailable_ports};
pub use inventory::{Listing, list_ports};
pub(crate) use locator::{Found, Locator};
pub(crate) use spec::Spec;
pub use tap::{Character, Tap};
use watchdog::Watchdog;

/// An open port: raw, non-blocking and locked. After any error it is of no more use.
pub(crate) struct Port {
    device: Device,
    node: PathBuf,
    keying: Keying,
    outputs: Outputs,
    /// With [`Keying::Rts`]. It is armed whenever RTS is on.
    watchdog: Option<Watchdog>,
    latency_timer_ms: Option<u32>,
}

impl Port {
    /// For a device that has passed [`Found::check`].
    pub fn open(host: &Host, found: &Found, spec: &Spec) -> Result<Self, Problem> {
        let (node, keying) = (&found.node, spec.wiring.keying);
        let failed = |error| cannot_open(node, &error);
        let watchdog = (keying == Keying::Rts).then(|| Watchdog::new(spec.max_key_down));
        let watchdog = watchdog.transpose().map_err(failed)?;
        let is_pty = matches!(found.identity, Identity::Pty(_));
        let device = if is_pty { Device::open_pty(node) } else { Device::open_uart(node, spec) }?;
        found.confirm(host)?;
        let port = Self {
            device,
            node: node.clone(),
            keying,
            outputs: Outputs { rts: keying != Keying::Rts, dtr: true },
            watchdog,
            latency_timer_ms: latency::shorten_timer(host, node),
        };
        // What arrived while nobody was listening is of unknown age.
        port.discard_input().map_err(failed)?;
        Ok(port)
    }

    /// Returns what has arrived, which may be nothing.
    pub fn read<'a>(&self, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
        device::read(self.as_fd(), buffer)
    }

    /// Returns whether the port took it all. The rest is not kept: it would only go stale.
    pub fn write(&self, octets: &[u8]) -> io::Result<bool> {
        match rustix::io::retry_on_intr(|| rustix::io::write(self, octets)) {
            Ok(count) => Ok(count == octets.len()),
            Err(Errno::AGAIN) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    /// Never after transmitting: a quick device has begun its answer by then.
    pub fn discard_input(&self) -> io::Result<()> {
        Ok(termios::tcflush(self, QueueSelector::IFlush)?)
    }

    pub fn discard_output(&self) -> io::Result<()> {
        Ok(termios::tcflush(self, QueueSelector::OFlush)?)
    }

    pub fn inputs(&self) -> io::Result<Inputs> {
        self.device.inputs()
    }

    /// Makes no system call unless a line changes.
    pub fn set_outputs(&mut self, wanted: Outputs) -> io::Result<()> {
        if wanted.dtr != self.outputs.dtr {
            self.device.set_dtr(wanted.dtr)?;
            self.outputs.dtr = wanted.dtr;
        }
        if wanted.rts != self.outputs.rts && self.keying != Keying::Kernel {
            self.set_rts(wanted.rts)?;
        }
        Ok(())
    }

    fn set_rts(&mut self, is_on: bool) -> io::Result<()> {
        if is_on {
            self.watchdog.iter().try_for_each(Watchdog::arm)?;
        }
        self.device.set_rts(is_on)?;
        self.outputs.rts = is_on;
        if !is_on {
            self.watchdog.iter().try_for_each(Watchdog::disarm)?;
        }
        Ok(())
    }

    pub fn is_keyed(&self) -> bool {
        self.keying == Keying::Rts && self.outputs.rts
    }

    /// Cuts short the burst, if there is one.
    pub fn unkey(&mut self) -> io::Result<()> {
        if !self.is_keyed() {
            return Ok(());
        }
        self.set_rts(false)?;
        self.discard_output()
    }

    pub fn has_slow_latency_timer(&self) -> bool {
        self.latency_timer_ms > Some(latency::SHORTEST_TIMER_MS)
    }
}

impl AsFd for Port {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.device.as_fd()
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.node.to_string_lossy()))?;
        self.latency_timer_ms.iter().try_for_each(|ms| write!(f, " (latency timer {ms} ms)"))
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        // The close would drop RTS too, but only once the output had left.
        self.unkey().ok();
        self.watchdog = None;
    }
}
