//! A raw pseudo-terminal, whose controller never blocks.

use std::io;
use std::os::fd::OwnedFd;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions};

pub(crate) struct Pty {
    pub path: String,
    pub controller: OwnedFd,
    /// Held open, so that it stays up while its user restarts.
    _terminal: OwnedFd,
}

impl Pty {
    pub fn open() -> io::Result<Self> {
        let controller = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
        pty::grantpt(&controller)?;
        pty::unlockpt(&controller)?;
        rustix::fs::fcntl_setfl(&controller, OFlags::NONBLOCK)?;
        let path = pty::ptsname(&controller, Vec::new())?.to_string_lossy().into_owned();
        let terminal = rustix::fs::open(&path, OFlags::RDWR | OFlags::NOCTTY, Mode::empty())?;
        let mut modes = termios::tcgetattr(&terminal)?;
        modes.make_raw();
        termios::tcsetattr(&terminal, OptionalActions::Now, &modes)?;
        Ok(Self { path, controller, _terminal: terminal })
    }
}

/// A pseudo-terminal that would block is one that has nothing to say, or that nobody reads.
pub(crate) fn unless_blocked(result: rustix::io::Result<usize>) -> io::Result<usize> {
    match result {
        Err(Errno::AGAIN) => Ok(0),
        other => Ok(other?),
    }
}
