//! Serial ports. A UART and a pseudo-terminal are opened differently, and then used alike.

mod inspect;
mod uart;

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use rustix::fs::{FlockOperation, Mode, OFlags, flock};
use rustix::io::Errno;
use rustix::termios::{self, ControlModes, InputModes, OptionalActions, QueueSelector};

use crate::config::{PortPath, Problem, SetupError};
use crate::serial::{Parity, SerialFormat};
use inspect::{busy, cannot_open, is_pty};
pub use inspect::{check_available, check_paths};
use uart::Uart;

/// A driver reports the nearest speed that it can make. One part in this many is near enough.
const BAUD_ERROR_DIVISOR: u32 = 50;

/// An open port: raw, non-blocking and locked.
pub(crate) struct Port {
    device: Box<dyn AsFd>,
    name: PortPath,
}

impl Port {
    pub fn open(name: PortPath, format: SerialFormat) -> Result<Self, SetupError> {
        let device = open_device(&name.path, format).map_err(|p| name.origin.error(p))?;
        let port = Self { device, name };
        // What arrived while nobody was listening is of unknown age.
        port.discard_input()?;
        Ok(port)
    }

    /// Returns what has arrived, which may be nothing.
    pub fn read<'a>(&self, buffer: &'a mut [u8]) -> Result<&'a [u8], SetupError> {
        match rustix::io::read(self, &mut *buffer) {
            Ok(0) => Err(self.lost("it hung up")),
            Ok(count) => Ok(buffer.get(..count).unwrap_or_default()),
            Err(Errno::AGAIN | Errno::INTR) => Ok(&[]),
            Err(error) => Err(self.lost(error)),
        }
    }

    /// Returns whether the port took it all. The rest is not kept: it would only go stale.
    pub fn write(&self, octets: &[u8]) -> Result<bool, SetupError> {
        match rustix::io::retry_on_intr(|| rustix::io::write(self, octets)) {
            Ok(count) => Ok(count == octets.len()),
            Err(Errno::AGAIN) => Ok(false),
            Err(error) => Err(self.lost(error)),
        }
    }

    pub fn discard_input(&self) -> Result<(), SetupError> {
        termios::tcflush(self, QueueSelector::IFlush).map_err(|error| self.lost(error))
    }

    pub fn lost(&self, cause: impl std::fmt::Display) -> SetupError {
        let cause = format!("lost {}: {cause}", self.name.path.display());
        self.name.origin.error(Problem::new(cause, "reconnect the port and start ssppd again"))
    }
}

impl AsFd for Port {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.device.as_fd()
    }
}

fn open_device(path: &Path, format: SerialFormat) -> Result<Box<dyn AsFd>, Problem> {
    let failed = |error: Errno| cannot_open(path, &error.into());
    // A pseudo-terminal has no speed, parity or modem lines, and libserialport cannot open one.
    let device: Box<dyn AsFd> = if is_pty(&check_available(path)?) {
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let pty = rustix::fs::open(path, flags, Mode::empty()).map_err(failed)?;
        claim(&pty, path)?;
        Box::new(pty)
    } else {
        let uart = Uart::open(path).map_err(|error| cannot_open(path, &error))?;
        claim(&uart, path)?;
        uart.configure(format).and_then(|()| read_back(&uart, format)).map_err(|error| {
            let cause = format!("{} cannot run at {format}: {error}", path.display());
            Problem::new(cause, "change this port's baud or framing, or use another port")
        })?;
        Box::new(uart)
    };
    Ok(device)
}

/// Locks the port and makes it raw, whatever its last user left.
fn claim(device: &impl AsFd, path: &Path) -> Result<(), Problem> {
    flock(device, FlockOperation::NonBlockingLockExclusive).map_err(|_| busy(path))?;
    let made_raw = termios::tcgetattr(device).and_then(|mut modes| {
        modes.make_raw();
        modes.input_modes = InputModes::empty();
        // libserialport's "no flow control" leaves this set, and without CTS nothing would leave.
        modes.control_modes -= ControlModes::CRTSCTS;
        modes.control_modes |= ControlModes::CLOCAL | ControlModes::CREAD;
        termios::tcsetattr(device, OptionalActions::Now, &modes)
    });
    made_raw.map_err(|error| cannot_open(path, &error.into()))
}

/// A driver drops what it cannot do without an error, as the Raspberry Pi's mini UART does parity.
fn read_back(device: &impl AsFd, wanted: SerialFormat) -> io::Result<()> {
    let modes = termios::tcgetattr(device)?;
    let has = |flag| modes.control_modes.contains(flag);
    let parity = match (has(ControlModes::PARENB), has(ControlModes::PARODD)) {
        (false, _) => Parity::None,
        (true, false) => Parity::Even,
        (true, true) => Parity::Odd,
    };
    let stop_bits = 1 + u8::from(has(ControlModes::CSTOPB));
    let actual = SerialFormat { baud: modes.output_speed(), parity, stop_bits };
    let near_enough = actual.baud.abs_diff(wanted.baud) <= wanted.baud / BAUD_ERROR_DIVISOR;
    if near_enough && (SerialFormat { baud: wanted.baud, ..actual }) == wanted {
        return Ok(());
    }
    Err(io::Error::other(format!("its driver chose {actual}")))
}
