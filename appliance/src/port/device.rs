//! Opens a device and applies its settings. A UART and a pseudo-terminal differ only here.

use std::io;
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

pub(super) enum Device {
    /// It has no speed, parity or modem lines, and libserialport cannot open it.
    Pty(OwnedFd),
    Uart(Uart),
}

impl Device {
    pub fn open_pty(node: &Path) -> Result<Self, Problem> {
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let pty = rustix::fs::open(node, flags, Mode::empty())
            .map_err(|error| cannot_open(node, &error.into()))?;
        // TIOCEXCL would outlive us for as long as its maker keeps it open.
        claim(pty.as_fd(), node)?;
        Ok(Self::Pty(pty))
    }

    pub fn open_uart(node: &Path, spec: &Spec) -> Result<Self, Problem> {
        let failed = |error| cannot_open(node, &error);
        let uart = Uart::open(node).map_err(failed)?;
        let port = uart.as_fd();
        let unkey = || match spec.wiring.keying {
            Keying::Rts => ioctl::set_modem_line(port, libc::TIOCM_RTS, false).map_err(failed),
            Keying::None | Keying::Kernel => Ok(()),
        };
        // The kernel has just raised RTS.
        unkey()?;
        claim(port, node)?;
        ioctl_tiocexcl(port).map_err(|error| failed(error.into()))?;
        // Many drivers have no such setting. Those that do may set the speed again.
        ioctl::ask_for_low_latency(port).ok();
        set_format(&uart, node, spec)?;
        set_keying(port, node, spec)?;
        // Leaving 0 baud or RS-485 mode can raise it again.
        unkey()?;
        Ok(Self::Uart(uart))
    }

    pub fn inputs(&self) -> io::Result<Inputs> {
        let Self::Uart(uart) = self else {
            return Ok(Inputs { cts: true, dsr: true, dcd: false, is_draining: false });
        };
        let lines = ioctl::modem_lines(uart.as_fd())?;
        Ok(Inputs {
            cts: lines & libc::TIOCM_CTS != 0,
            dcd: lines & libc::TIOCM_CAR != 0,
            dsr: lines & libc::TIOCM_DSR != 0,
            is_draining: ioctl::is_draining(uart.as_fd())?,
        })
    }

    pub fn set_rts(&self, is_on: bool) -> io::Result<()> {
        self.set_line(libc::TIOCM_RTS, is_on)
    }

    pub fn set_dtr(&self, is_on: bool) -> io::Result<()> {
        self.set_line(libc::TIOCM_DTR, is_on)
    }

    fn set_line(&self, line: libc::c_int, is_on: bool) -> io::Result<()> {
        match self {
            Self::Pty(_) => Ok(()),
            Self::Uart(uart) => ioctl::set_modem_line(uart.as_fd(), line, is_on),
        }
    }
}

impl AsFd for Device {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Pty(pty) => pty.as_fd(),
            Self::Uart(uart) => uart.as_fd(),
        }
    }
}

pub(crate) fn hung_up() -> io::Error {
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

fn set_keying(port: BorrowedFd, node: &Path, spec: &Spec) -> Result<(), Problem> {
    let keying = spec.wiring.keying;
    let (outcome, fix) = match keying {
        // The board may have put it in RS-485 mode for good reason.
        Keying::None => return Ok(()),
        Keying::Rts => (rs485::disable(port), "set keying to kernel"),
        Keying::Kernel => (
            rs485::enable(port, &spec.wiring),
            "set keying to rts, or to none if the adapter switches by itself",
        ),
    };
    outcome.map_err(|error| {
        let (node, keying) = (node.display(), keying.name());
        Problem::new(format!("{node} cannot do `keying = \"{keying}\"`: {error}"), fix)
    })
}
