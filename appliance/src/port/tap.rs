//! A port that only listens. Its descriptor is read-only, so no bug of ours can transmit.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::{fs, io};

use rustix::fs::{Mode, OFlags};
use rustix::termios::{self, ControlModes, InputModes, OptionalActions, QueueSelector};

use super::device::{self, claim};
use super::findings::missing_hardware;
use super::host::{Host, is_pty};
use super::inspect::{cannot_open, check_available, check_is_terminal};
use super::{ioctl, modes};
use crate::config::Problem;
use crate::serial::{Parity, SerialFormat};

const READ_LEN: usize = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Character {
    pub octet: u8,
    /// Its parity or stop bit was wrong. The octet may still be right.
    pub is_flawed: bool,
}

pub struct Tap {
    port: OwnedFd,
    is_pty: bool,
    marks: Marks,
}

impl Tap {
    /// Refuses what [`Tap::open`] would, without opening it. A second reader would take octets
    /// from the first, so a port in use is refused.
    pub fn check(path: &Path) -> Result<(), Problem> {
        let host = Host::real();
        let node = path.canonicalize().map_err(|error| cannot_open(path, &error))?;
        check_is_terminal(path, &check_available(&host, path)?)?;
        missing_hardware(&host, &node).map_or(Ok(()), Err)
    }

    pub fn open(path: &Path) -> Result<Self, Problem> {
        Self::check(path)?;
        let failed = |error: io::Error| cannot_open(path, &error);
        let is_pty = is_pty(&fs::metadata(path).map_err(failed)?);
        let flags = OFlags::RDONLY | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let port = rustix::fs::open(path, flags, Mode::empty()).map_err(|it| failed(it.into()))?;
        // At once, since a port starts out echoing what it hears.
        claim(port.as_fd(), path)?;
        if !is_pty {
            termios::tcflush(&port, QueueSelector::OFlush).map_err(|it| failed(it.into()))?;
            unkey(port.as_fd());
            termios::ioctl_tiocexcl(&port).map_err(|it| failed(it.into()))?;
            // Batched input would blur the times.
            ioctl::ask_for_low_latency(port.as_fd()).ok();
        }
        Ok(Self { port, is_pty, marks: Marks::default() })
    }

    /// It reads the same at any speed.
    pub fn is_pty(&self) -> bool {
        self.is_pty
    }

    /// Also discards what came at the format before.
    pub fn set_format(&mut self, format: SerialFormat) -> io::Result<()> {
        let mut modes = termios::tcgetattr(&self.port)?;
        modes.set_speed(format.baud)?;
        modes.input_modes = InputModes::INPCK | InputModes::PARMRK;
        modes.control_modes.set(ControlModes::PARENB, format.parity != Parity::None);
        modes.control_modes.set(ControlModes::PARODD, format.parity == Parity::Odd);
        modes.control_modes.set(ControlModes::CSTOPB, format.stop_bits > 1);
        if self.is_pty {
            modes.control_modes -= ControlModes::PARENB;
        }
        termios::tcsetattr(&self.port, OptionalActions::Now, &modes)?;
        unkey(self.as_fd());
        termios::tcflush(&self.port, QueueSelector::IFlush)?;
        self.marks = Marks::default();
        match modes::other_format(&termios::tcgetattr(&self.port)?, format) {
            Some(it) if !self.is_pty => Err(io::Error::other(format!("its driver chose {it}"))),
            _ => Ok(()),
        }
    }

    /// Returns what has arrived, which may be nothing.
    pub fn read(&mut self) -> io::Result<Vec<Character>> {
        let mut buffer = [0; READ_LEN];
        let octets = device::read(self.port.as_fd(), &mut buffer)?;
        Ok(octets.iter().filter_map(|&it| self.marks.push(it)).collect())
    }
}

/// The kernel raises RTS and DTR on opening and on leaving 0 baud, which keys a radio.
fn unkey(port: BorrowedFd) {
    // Some ports have neither.
    ioctl::set_modem_line(port, libc::TIOCM_RTS | libc::TIOCM_DTR, false).ok();
}

impl AsFd for Tap {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.port.as_fd()
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        // Modes outlive us. The next reader expects no marks, and the line no echo.
        modes::make_raw(self.port.as_fd()).ok();
    }
}

/// With `PARMRK` the kernel puts `FF 00` before a flawed octet, and doubles a sound `FF`.
#[derive(Default, Clone, Copy)]
enum Marks {
    #[default]
    Outside,
    Begun,
    BeforeFlawed,
}

impl Marks {
    fn push(&mut self, octet: u8) -> Option<Character> {
        let (next, is_flawed) = match (*self, octet) {
            (Self::Outside, 0xFF) => (Self::Begun, None),
            (Self::Begun, 0x00) => (Self::BeforeFlawed, None),
            (Self::Outside | Self::Begun, _) => (Self::Outside, Some(false)),
            (Self::BeforeFlawed, _) => (Self::Outside, Some(true)),
        };
        *self = next;
        Some(Character { octet, is_flawed: is_flawed? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_are_taken_off_and_remembered() {
        let mut marks = Marks::default();
        let read = [0x11, 0xFF, 0xFF, 0x00, 0xFF, 0x00, 0xFF, 0xFF, 0x00, 0x00, 0x22];
        let characters = read.into_iter().filter_map(|octet| marks.push(octet));
        assert_eq!(
            characters.map(|it| (it.octet, it.is_flawed)).collect::<Vec<_>>(),
            [(0x11, false), (0xFF, false), (0, false), (0xFF, true), (0, true), (0x22, false)]
        );
    }
}
