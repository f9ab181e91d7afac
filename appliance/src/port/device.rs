//! Opens a device and applies its settings. A UART and a pseudo-terminal differ only here.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{FlockOperation, Mode, OFlags, flock};
use rustix::io::Errno;
use rustix::termios::ioctl_tiocexcl;

use super::inspect::{busy, cannot_open};
use super::spec::Spec;
use super::uart::Uart;
use super::{ioctl, modes, rs485};
use crate::config::Problem;
use crate::engine::{Inputs, Keying};

/// It has no speed, parity or modem lines, and libserialport cannot open it.
pub(super) fn open_pty(node: &Path) -> Result<OwnedFd, Problem> {
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let pty = rustix::fs::open(node, flags, Mode::empty())
        .map_err(|error| cannot_open(node, &error.into()))?;
    // TIOCEXCL would outlive us for as long as its maker keeps it open.
    claim(pty.as_fd(), node)?;
    Ok(pty)
}

pub(super) fn open_uart(node: &Path, spec: &Spec) -> Result<OwnedFd, Problem> {
    let failed = |error| cannot_open(node, &error);
    let uart = Uart::open(node).map_err(failed)?;
    let (port, is_inverted) = (uart.as_fd(), spec.keys_by_dropping_rts());
    let unkey = || match spec.wiring.keying {
        Keying::Rts => ioctl::set_modem_line(port, libc::TIOCM_RTS, is_inverted).map_err(failed),
        Keying::None | Keying::Kernel => Ok(()),
    };
    // The kernel has just raised RTS.
    unkey()?;
    let outcome = claim(port, node).and_then(|()| {
        ioctl_tiocexcl(port).map_err(|error| failed(error.into()))?;
        // Many drivers have no such setting. Those that do may set the speed again.
        ioctl::ask_for_low_latency(port).ok();
        set_format(&uart, node, spec)?;
        if spec.checks_parity {
            modes::drop_damaged_characters(port).map_err(failed)?;
        }
        set_flow_control(port, node, spec)?;
        set_keying(port, node, spec)?;
        // Leaving 0 baud or RS-485 mode can change it again.
        unkey()
    });
    // Also for a port that is about to be closed for a fault.
    if is_inverted {
        modes::keep_rts_at_close(port).map_err(failed)?;
    }
    outcome.and_then(|()| port.try_clone_to_owned().map_err(failed))
}

pub(crate) struct Device {
    file: File,
    is_pty: bool,
}

impl Device {
    pub(super) fn new(descriptor: OwnedFd, is_pty: bool) -> Self {
        Self { file: descriptor.into(), is_pty }
    }

    /// Returns whether the port took it all. The rest is not kept: it would only go stale.
    pub fn write(&self, octets: &[u8]) -> io::Result<bool> {
        loop {
            match (&self.file).write(octets) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(false),
                outcome => return outcome.map(|count| count == octets.len()),
            }
        }
    }

    pub(super) fn inputs(&self) -> io::Result<Inputs> {
        if self.is_pty {
            return Ok(Inputs { cts: true, dsr: true, dcd: false, is_draining: false });
        }
        let lines = ioctl::modem_lines(self.as_fd())?;
        Ok(Inputs {
            cts: lines & libc::TIOCM_CTS != 0,
            dcd: lines & libc::TIOCM_CAR != 0,
            dsr: lines & libc::TIOCM_DSR != 0,
            is_draining: ioctl::is_draining(self.as_fd())?,
        })
    }

    pub(super) fn set_rts(&self, is_on: bool) -> io::Result<()> {
        self.set_line(libc::TIOCM_RTS, is_on)
    }

    pub(super) fn set_dtr(&self, is_on: bool) -> io::Result<()> {
        self.set_line(libc::TIOCM_DTR, is_on)
    }

    fn set_line(&self, line: libc::c_int, is_on: bool) -> io::Result<()> {
        if self.is_pty { Ok(()) } else { ioctl::set_modem_line(self.as_fd(), line, is_on) }
    }
}

impl AsFd for Device {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

pub(super) fn hung_up() -> io::Error {
    io::Error::other("the port was disconnected")
}

/// Returns what has arrived, which may be nothing.
pub(super) fn read<'a>(port: BorrowedFd, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
    match rustix::io::read(port, &mut *buffer) {
        Ok(0) => Err(hung_up()),
        Ok(count) => Ok(buffer.get(..count).unwrap_or_default()),
        Err(Errno::AGAIN | Errno::INTR) => Ok(&[]),
        Err(error) => Err(error.into()),
    }
}

/// Locks it, and makes it raw.
pub(super) fn claim(port: BorrowedFd, node: &Path) -> Result<(), Problem> {
    flock(port, FlockOperation::NonBlockingLockExclusive).map_err(|_| busy(node))?;
    modes::make_raw(port).map_err(|error| cannot_open(node, &error))
}

fn set_format(uart: &Uart, node: &Path, &Spec { format, .. }: &Spec) -> Result<(), Problem> {
    uart.configure(format).and_then(|()| modes::read_back(uart.as_fd(), format)).map_err(|error| {
        let cause = format!("{} cannot run at {format}: {error}", node.display());
        Problem::new(cause, "change this port's baud or framing, or use another port")
    })
}

fn set_flow_control(port: BorrowedFd, node: &Path, spec: &Spec) -> Result<(), Problem> {
    let outcome = if spec.wiring.has_flow_control { modes::use_flow_control(port) } else { Ok(()) };
    outcome.map_err(|error| {
        let cause = format!("{} cannot do RTS/CTS flow control: {error}", node.display());
        Problem::new(cause, "leave out flow_control, or use another port")
    })
}

fn set_keying(port: BorrowedFd, node: &Path, spec: &Spec) -> Result<(), Problem> {
    let keying = spec.wiring.keying;
    let (outcome, fix) = match keying {
        // The board may have put it in RS-485 mode for good reason.
        Keying::None => return Ok(()),
        Keying::Rts => (rs485::disable(port), "set keying to kernel"),
        Keying::Kernel => (
            rs485::enable(port, &spec.wiring, spec.rts_inverted),
            "set keying to rts, or to none if the adapter switches by itself",
        ),
    };
    outcome.map_err(|error| {
        let (node, keying) = (node.display(), keying.name());
        Problem::new(format!("{node} cannot do `keying = \"{keying}\"`: {error}"), fix)
    })
}
