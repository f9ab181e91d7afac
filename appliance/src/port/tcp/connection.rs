//! A TCP connection as a port.

use std::cell::Cell;
use std::fmt;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::rc::Rc;
use std::time::{Duration, Instant};

use rustix::net::sockopt;

use super::rfc2217::Rfc2217;
use crate::config::TcpPort;
use crate::port::spec::Spec;
use crate::port::transport::Transport;

/// The shortest that the kernel offers.
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(1);
/// Over five times the fastest serial port. The daemon has real-time priority, so a flood would
/// take the processor from every other line.
const MAX_OCTETS_PER_SECOND: usize = 64 * 1024;
const DISCARD_BUFFER_LEN: usize = 4096;

/// Counts the input of each second, from one connection to the next.
#[derive(Clone, Default)]
pub(crate) struct InputMeter(Rc<Cell<Option<(Instant, usize)>>>);

impl InputMeter {
    fn add(&self, len: usize) -> io::Result<()> {
        let current = self.0.get().filter(|(since, _)| since.elapsed().as_secs() == 0);
        let (since, earlier_len) = current.unwrap_or((Instant::now(), 0));
        self.0.set(Some((since, earlier_len + len)));
        if earlier_len + len > MAX_OCTETS_PER_SECOND {
            return Err(io::Error::other("the far end sends far faster than any serial port"));
        }
        Ok(())
    }
}

pub(crate) struct Connection {
    stream: Rc<TcpStream>,
    port: TcpPort,
    pub peer: SocketAddr,
    rfc2217: Option<Rfc2217>,
    input_shows_age: bool,
    pub meter: InputMeter,
}

impl Connection {
    pub fn new(
        (stream, peer): (TcpStream, SocketAddr),
        port: &TcpPort,
        spec: &Spec,
        meter: InputMeter,
    ) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        stream.set_nodelay(true)?;
        // Otherwise the kernel would go on sending after a close, however late.
        sockopt::set_socket_linger(&stream, Some(Duration::ZERO))?;
        sockopt::set_tcp_keepidle(&stream, KEEPALIVE_INTERVAL)?;
        sockopt::set_tcp_keepintvl(&stream, KEEPALIVE_INTERVAL)?;
        sockopt::set_socket_keepalive(&stream, true)?;
        let mut connection = Self {
            stream: stream.into(),
            port: port.clone(),
            peer,
            rfc2217: port.speaks_rfc2217.then(|| Rfc2217::new(spec.format)),
            input_shows_age: spec.input_shows_age,
            meter,
        };
        connection.set_max_delay(spec.max_delay)?;
        connection.flush()?;
        Ok(connection)
    }

    pub fn stream(&self) -> Rc<TcpStream> {
        Rc::clone(&self.stream)
    }

    /// Until then it must be read, and carries nothing.
    pub fn is_agreed(&self) -> bool {
        self.rfc2217.as_ref().is_none_or(Rfc2217::is_agreed)
    }

    /// Whether the far end has sent anything. It stays to be read.
    pub fn has_spoken(&self) -> io::Result<bool> {
        Ok(self.rfc2217.is_some() || received_len(self.stream.peek(&mut [0]))? > 0)
    }

    /// Returns the length of the data, and whether more may be waiting.
    fn receive(&mut self, buffer: &mut [u8]) -> io::Result<(usize, bool)> {
        let len = received_len((&*self.stream).read(buffer))?;
        self.meter.add(len)?;
        let is_full = len == buffer.len();
        let Some(rfc2217) = &mut self.rfc2217 else { return Ok((len, is_full)) };
        let data = buffer.iter().take(len).filter_map(|&it| rfc2217.receive(it).transpose());
        let data = data.collect::<io::Result<Vec<u8>>>()?;
        buffer.iter_mut().zip(&data).for_each(|(place, &octet)| *place = octet);
        self.flush()?;
        Ok((data.len(), is_full))
    }

    /// Returns whether more may be waiting.
    pub fn skip_input(&mut self) -> io::Result<bool> {
        Ok(self.receive(&mut [0; DISCARD_BUFFER_LEN])?.1)
    }

    fn flush(&mut self) -> io::Result<()> {
        let Some(rfc2217) = &mut self.rfc2217 else { return Ok(()) };
        send(&self.stream, rfc2217.output.drain(..).as_slice())
    }
}

fn received_len(outcome: io::Result<usize>) -> io::Result<usize> {
    match outcome {
        Ok(0) => Err(io::Error::other("the far end closed the connection")),
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(0),
        outcome => outcome,
    }
}

/// All in a full buffer is stale, and only a new connection is rid of it.
fn send(mut stream: &TcpStream, octets: &[u8]) -> io::Result<()> {
    stream.write_all(octets).map_err(|error| match error.kind() {
        ErrorKind::WouldBlock => io::Error::other("the far end has stopped taking output"),
        _ => error,
    })
}

impl Transport for Connection {
    fn read<'a>(&mut self, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
        let (len, _) = self.receive(buffer)?;
        Ok(buffer.get(..len).unwrap_or_default())
    }

    fn write(&mut self, octets: &[u8]) -> io::Result<bool> {
        match &mut self.rfc2217 {
            None => send(&self.stream, octets)?,
            Some(rfc2217) if rfc2217.is_suspended => return Ok(false),
            Some(rfc2217) => rfc2217.send(octets),
        }
        self.flush().map(|()| true)
    }

    fn discard_input(&mut self) -> io::Result<()> {
        // Behind a long backlog, more may wait in the far end's own buffer.
        if !self.input_shows_age && self.skip_input()? {
            return Err(io::Error::other("input has piled up, and is of unknown age"));
        }
        Ok(())
    }

    fn on_hang_up(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// The kernel ends a connection that has been dead for this long, and with it all that either
    /// end has yet to deliver.
    fn set_max_delay(&mut self, max_delay: Duration) -> io::Result<()> {
        let timeout_ms = max_delay.as_millis().try_into().map_err(io::Error::other)?;
        Ok(sockopt::set_tcp_user_timeout(&*self.stream, timeout_ms)?)
    }
}

impl fmt::Display for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (connected to {})", self.port, self.peer)
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    /// With its far end.
    fn connection() -> (Connection, TcpStream) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let far_end = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let port = TcpPort::parse("tcp-listen://127.0.0.1:1").unwrap().unwrap();
        let (accepted, spec) = (listener.accept().unwrap(), Spec::plain(9600));
        (Connection::new(accepted, &port, &spec, InputMeter::default()).unwrap(), far_end)
    }

    #[test]
    fn a_full_send_buffer_is_an_error_and_is_never_delivered() {
        let (mut connection, mut far_end) = connection();
        let mut writes = std::iter::repeat_with(|| connection.write(&[0; 1000]));
        let taken_len = 1000 * writes.by_ref().take_while(Result::is_ok).count();
        drop(connection);
        let mut delivered = Vec::new();
        let ending = far_end.read_to_end(&mut delivered).unwrap_err();
        assert!(ending.kind() == ErrorKind::ConnectionReset && delivered.len() < taken_len);
    }

    #[test]
    fn a_long_backlog_is_not_drained_but_ends_the_connection() {
        let (mut connection, mut far_end) = connection();
        far_end.write_all(&[0; 2 * DISCARD_BUFFER_LEN]).unwrap();
        while !connection.has_spoken().unwrap() {}
        assert!(connection.discard_input().unwrap_err().to_string().contains("piled up"));
    }
}
