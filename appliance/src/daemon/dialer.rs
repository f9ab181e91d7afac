//! Connecting without waiting: a thread of the port process looks the host up and connects, each
//! time that the line process asks. It cannot be told where.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use super::error::DaemonError;
use super::{ipc, system};
use crate::config::Problem;
use crate::port::Endpoint;

/// Room for a problem that names the host twice.
const MAX_ANSWER_BYTES: usize = 2048;

type Answer<T = (TcpStream, SocketAddr)> = Result<T, Problem>;

/// The line process's end. It is readable once there is an answer.
pub(super) struct Dialer(UnixStream);

impl Dialer {
    pub fn new(channel: OwnedFd) -> io::Result<Self> {
        let channel = UnixStream::from(channel);
        channel.set_nonblocking(true).map(|()| Self(channel))
    }

    pub fn ask(&self) -> Result<(), DaemonError> {
        (&self.0).write_all(&[0]).map_err(|_| DaemonError::PortProcessGone)
    }

    pub fn take_answer(&self) -> Result<Option<Answer>, DaemonError> {
        let mut buffer = [0; MAX_ANSWER_BYTES];
        let (text, descriptor) = match ipc::receive_descriptor(&self.0, &mut buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
            received => received.map_err(|_| DaemonError::PortProcessGone)?,
        };
        match (serde_json::from_slice::<Answer<SocketAddr>>(text), descriptor) {
            (Ok(Ok(peer)), Some(descriptor)) => Ok(Some(Ok((descriptor.into(), peer)))),
            (Ok(Err(problem)), _) => Ok(Some(Err(problem))),
            _ => Err(DaemonError::PortProcessGone),
        }
    }
}

impl AsFd for Dialer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// In the port process, once it is confined.
pub(super) fn serve(endpoint: Endpoint, mut channel: UnixStream) -> io::Result<()> {
    let mut answer_one = move || -> io::Result<()> {
        channel.read_exact(&mut [0])?;
        let answer = endpoint.connect();
        let text = serde_json::to_vec(&answer.as_ref().map(|(_, peer)| peer))?;
        ipc::send_descriptor(&channel, &text, answer.as_ref().ok().map(|(it, _)| it.as_fd()))
    };
    system::spawn("dialer", move || while answer_one().is_ok() {})
}
