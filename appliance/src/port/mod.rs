//! Ports: finding, checking, opening and using them. `docs/lines.md` describes the serial ones.

mod binding;
mod broker;
mod console;
mod device;
mod driver;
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
mod tcp;
mod transport;
mod trigger;
mod uart;
mod watchdog;

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::{fmt, io};

use rustix::termios::{self, QueueSelector};

use crate::config::printable;
use crate::engine::{Inputs, Keying, Outputs};
pub(crate) use broker::{Broker, Description, Opened};
pub(crate) use device::Device;
pub use findings::port_warnings;
pub use inspect::{check_ports, unavailable_ports};
pub use inventory::{Listing, list_ports};
pub(crate) use spec::Spec;
pub use tap::{Character, Tap};
pub(crate) use tcp::{Connection, Endpoint, InputMeter};
pub(crate) use transport::Transport;
pub use trigger::lower_trigger_levels;
use watchdog::Watchdog;

/// An open UART or pseudo-terminal: raw, non-blocking and locked.
pub(crate) struct Port {
    device: Arc<Device>,
    description: Description,
    spec: Spec,
    keying: Keying,
    is_rts_inverted: bool,
    /// As the engine means them, before any inversion.
    outputs: Outputs,
    /// With [`Keying::Rts`]. It is armed whenever the transmitter is on.
    watchdog: Option<Watchdog>,
}

impl Port {
    pub fn new(Opened { descriptor, description }: Opened, spec: &Spec) -> io::Result<Self> {
        let keying = spec.wiring.keying;
        let watchdog = (keying == Keying::Rts).then(|| Watchdog::new(spec.max_key_down));
        let mut port = Self {
            device: Device::new(descriptor, description.is_pty).into(),
            description,
            spec: *spec,
            keying,
            is_rts_inverted: spec.keys_by_dropping_rts(),
            outputs: Outputs { rts: keying != Keying::Rts, dtr: true },
            watchdog: watchdog.transpose()?,
        };
        // What arrived while nobody was listening is of unknown age.
        port.discard_input()?;
        Ok(port)
    }

    /// To write to, perhaps from another thread.
    pub fn device(&self) -> &Arc<Device> {
        &self.device
    }

    /// In RS-485 mode a driver may wait inside `write` until the octets have left, as the PL011's
    /// does. A board can have that mode on whatever the config says.
    pub fn may_block(&self) -> bool {
        rs485::is_enabled(self.as_fd())
    }

    fn set_rts(&mut self, is_on: bool) -> io::Result<()> {
        if is_on {
            self.watchdog.iter().try_for_each(Watchdog::arm)?;
        }
        self.device.set_rts(is_on != self.is_rts_inverted)?;
        self.outputs.rts = is_on;
        if !is_on {
            self.watchdog.iter().try_for_each(Watchdog::disarm)?;
        }
        Ok(())
    }

    pub fn has_slow_latency_timer(&self) -> bool {
        self.description.latency_timer_ms > Some(latency::SHORTEST_TIMER_MS)
    }
}

impl Transport for Port {
    fn read<'a>(&mut self, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
        device::read(self.as_fd(), buffer)
    }

    fn write(&mut self, octets: &[u8]) -> io::Result<bool> {
        self.device.write(octets)
    }

    fn discard_input(&mut self) -> io::Result<()> {
        Ok(termios::tcflush(self.as_fd(), QueueSelector::IFlush)?)
    }

    fn discard_output(&mut self) -> io::Result<()> {
        Ok(termios::tcflush(self.as_fd(), QueueSelector::OFlush)?)
    }

    fn on_hang_up(&mut self) -> io::Result<()> {
        Err(device::hung_up())
    }

    fn retune(&mut self, spec: &Spec) -> io::Result<()> {
        let (old, is_uart) = (std::mem::replace(&mut self.spec, *spec), !self.description.is_pty);
        if self.watchdog.is_some() && old.max_key_down != spec.max_key_down {
            self.unkey()?;
            self.watchdog = None;
            self.watchdog = Some(Watchdog::new(spec.max_key_down)?);
        }
        if is_uart && self.keying == Keying::Kernel && old.wiring != spec.wiring {
            rs485::enable(self.as_fd(), &spec.wiring, spec.rts_inverted)?;
        }
        if is_uart && old.format != spec.format {
            modes::set_format(self.as_fd(), spec.format)?;
        }
        Ok(())
    }

    fn inputs(&self) -> io::Result<Inputs> {
        self.device.inputs()
    }

    /// Makes no system call unless a line changes.
    fn set_outputs(&mut self, wanted: Outputs) -> io::Result<()> {
        if wanted.dtr != self.outputs.dtr {
            self.device.set_dtr(wanted.dtr)?;
            self.outputs.dtr = wanted.dtr;
        }
        if wanted.rts != self.outputs.rts && self.keying != Keying::Kernel {
            self.set_rts(wanted.rts)?;
        }
        Ok(())
    }

    fn is_keyed(&self) -> bool {
        self.keying == Keying::Rts && self.outputs.rts
    }

    fn unkey(&mut self) -> io::Result<()> {
        if !self.is_keyed() {
            return Ok(());
        }
        self.set_rts(false)?;
        self.discard_output()
    }
}

impl AsFd for Port {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.device.as_fd()
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Description { node, latency_timer_ms, trigger_level_octets, .. } = &self.description;
        f.write_str(&printable(node))?;
        latency_timer_ms.iter().try_for_each(|ms| write!(f, " (latency timer {ms} ms)"))?;
        trigger_level_octets.iter().try_for_each(|len| write!(f, " (receive trigger level {len})"))
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        // The close may drop RTS too, but only once the output had left.
        self.unkey().ok();
        self.watchdog = None;
    }
}
