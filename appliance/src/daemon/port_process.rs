//! The port process, which opens the ports and hands them over. So the line process needs to open
//! no file, and seccomp alone can keep it from the keys.
//!
//! It reads nothing from a port. It is given the config before any octet from the line has been
//! parsed, and from then on hears only which of the two ports is wanted.

use std::io::{self, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use log::warn;
use nix::sys::signal::SigSet;
use rustix::process::{Pid, WaitOptions, waitpid};

use super::error::DaemonError;
use super::keyholder::Keyholder;
use super::{confine, dialer, ipc, system};
use crate::arguments::Arguments;
use crate::config::{Problem, SetupError};
use crate::engine::Side;
use crate::port::{Broker, Description, Endpoint, Opened};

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

    fn ask_for(&self, side: Side) -> io::Result<Option<OwnedFd>> {
        (&self.socket).write_all(&[u8::from(side == Side::Ciphertext)])?;
        Ok(ipc::receive_descriptor(&self.socket, &mut [0])?.1)
    }

    /// Call once, for a TCP port: its listener, or the channel to its dialer.
    pub fn take_socket(&self, side: Side) -> Result<OwnedFd, DaemonError> {
        self.ask_for(side).ok().flatten().ok_or(DaemonError::PortProcessGone)
    }

    /// For a serial port. Waits for as long as the driver takes.
    pub fn open(&self, side: Side) -> Result<Opening, DaemonError> {
        let ask = || -> io::Result<Opening> {
            let descriptor = self.ask_for(side)?;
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

/// What the line process is given when it first asks for a port.
enum First {
    Serial(Opened),
    Socket(OwnedFd),
}

type Started = (Broker, [Option<First>; 2], Vec<String>);

/// It opens the ports before it is confined, because that may write the record of an adapter.
fn start(arguments: &Arguments, config_text: &str) -> Result<Started, DaemonError> {
    let config = arguments.parse_without_keys(config_text)?;
    let ((mut broker, warnings), mut dialers) = (Broker::new(&config)?, Vec::new());
    let mut open = |side| -> Result<_, DaemonError> {
        let refuse = |problem| config.port(side).origin.error(problem);
        Ok(match Endpoint::of(&config, side) {
            None => broker.open(side, system::now()).map_err(refuse)?.map(First::Serial),
            Some(endpoint) if endpoint.port.listens => {
                Some(First::Socket(endpoint.listen().map_err(refuse)?.into()))
            }
            Some(endpoint) => {
                let (channel, its_channel) = UnixStream::pair()?;
                dialers.push((endpoint, channel));
                Some(First::Socket(its_channel.into()))
            }
        })
    };
    let first = [open(Side::Plaintext)?, open(Side::Ciphertext)?];
    let warnings = warnings.iter().map(SetupError::to_string);
    let warnings = warnings.chain(confine::port_process(&confine::Network::of(&config))).collect();
    dialers.into_iter().try_for_each(|(endpoint, channel)| dialer::serve(endpoint, channel))?;
    Ok((broker, first, warnings))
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
        let opening = match first {
            None => broker.open(side, system::now()),
            Some(First::Serial(opened)) => Ok(Some(opened)),
            Some(First::Socket(descriptor)) => {
                ipc::send_descriptor(socket, &[0], Some(descriptor.as_fd()))?;
                continue;
            }
        };
        let opened = opening.as_ref().ok().and_then(Option::as_ref);
        ipc::send_descriptor(socket, &[0], opened.map(|it| it.descriptor.as_fd()))?;
        // This closes our descriptor before the port can be used, so that its user's close is the last.
        let opening: Opening<Description> = opening.map(|opened| opened.map(|it| it.description));
        ipc::send(socket, &opening)?;
    }
}
