//! The port process, which opens the ports and hands them over. So the line process needs to open
//! no file, and seccomp alone can keep it from the keys.
//!
//! It reads nothing from a port. It is given the config before any octet from the line has been
//! parsed, and from then on hears only which of the two ports is wanted.

use std::io::{self, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use log::warn;
use nix::sys::signal::SigSet;
use rustix::process::{Pid, WaitOptions, waitpid};

use super::error::DaemonError;
use super::keyholder::Keyholder;
use super::{confine, ipc, system};
use crate::arguments::Arguments;
use crate::config::{Problem, SetupError};
use crate::engine::Side;
use crate::port::{Broker, Description, Opened};

/// Warnings, or why the daemon cannot run.
type Start = Result<Vec<String>, String>;
/// See [`Broker::open`].
type Opening<T = Opened> = Result<Option<T>, Problem>;

pub(super) struct PortProcess {
    process: Pid,
    socket: UnixStream,
}

impl PortProcess {
    /// Call while there is one thread. The new process gives up its copy of `keyholder`.
    pub fn fork(arguments: &Arguments, keyholder: Keyholder) -> io::Result<(Self, Keyholder)> {
        let (socket, its_socket) = UnixStream::pair()?;
        let Some(process) = confine::fork()? else {
            drop((socket, keyholder));
            // It fails once the line process has gone, or else that one reports the loss.
            serve(arguments, &its_socket).ok();
            confine::exit_at_once()
        };
        Ok((Self { process, socket }, keyholder))
    }

    /// Has both ports checked and opened, so that the first [`open`](Self::open) of each succeeds.
    pub fn start(&self, config_text: &str) -> Result<(), DaemonError> {
        let start: Start = ipc::send(&self.socket, &config_text)
            .and_then(|()| ipc::receive(BufReader::new(&self.socket), u64::MAX))
            .map_err(|_| DaemonError::PortProcessGone)?;
        start.map_err(SetupError::relayed)?.iter().for_each(|warning| warn!("{warning}"));
        Ok(())
    }

    /// Waits for as long as the driver takes.
    pub fn open(&self, side: Side) -> Result<Opening, DaemonError> {
        let ask = || -> io::Result<Opening> {
            (&self.socket).write_all(&[u8::from(side == Side::Ciphertext)])?;
            let descriptor = ipc::receive_descriptor(&self.socket)?;
            let opening: Opening<Description> =
                ipc::receive(BufReader::new(&self.socket), u64::MAX)?;
            let opened = |(descriptor, description)| Opened { descriptor, description };
            Ok(opening.map(|description| descriptor.zip(description).map(opened)))
        };
        ask().map_err(|_| DaemonError::PortProcessGone)
    }
}

impl Drop for PortProcess {
    /// It may hold a port, which the next daemon must find free.
    fn drop(&mut self) {
        self.socket.shutdown(Shutdown::Both).ok();
        waitpid(Some(self.process), WaitOptions::empty()).ok();
    }
}

type FirstOpenings = [Option<Opened>; 2];

/// Before it is confined, because this may write the record of an adapter.
fn start(
    arguments: &Arguments,
    config_text: &str,
) -> Result<(Broker, FirstOpenings, Vec<String>), SetupError> {
    let config = arguments.parse_without_keys(config_text)?;
    let (mut broker, warnings) = Broker::new(&config)?;
    let mut open =
        |side| broker.open(side, system::now()).map_err(|it| config.port(side).origin.error(it));
    let first = [open(Side::Plaintext)?, open(Side::Ciphertext)?];
    let warnings = warnings.iter().map(SetupError::to_string).chain(confine::port_process());
    Ok((broker, first, warnings.collect()))
}

fn serve(arguments: &Arguments, mut socket: &UnixStream) -> io::Result<()> {
    // Outlive the line process, which may leave a transmitter on.
    SigSet::all().thread_block()?;
    let config_text: String = ipc::receive(BufReader::new(socket), u64::MAX)?;
    let (mut broker, [mut plaintext, mut ciphertext], warnings) =
        match start(arguments, &config_text) {
            Ok(started) => started,
            Err(error) => return ipc::send(socket, &Start::Err(error.to_string())),
        };
    ipc::send(socket, &Start::Ok(warnings))?;
    loop {
        let mut request = [0];
        socket.read_exact(&mut request)?;
        let (side, first) = match request {
            [0] => (Side::Plaintext, plaintext.take()),
            _ => (Side::Ciphertext, ciphertext.take()),
        };
        let opening = first.map_or_else(|| broker.open(side, system::now()), |it| Ok(Some(it)));
        let opened = opening.as_ref().ok().and_then(Option::as_ref);
        ipc::send_descriptor(socket, opened.map(|it| it.descriptor.as_fd()))?;
        // This closes our descriptor before the port can be used, so that its user's close is the last.
        let opening: Opening<Description> = opening.map(|opened| opened.map(|it| it.description));
        ipc::send(socket, &opening)?;
    }
}
