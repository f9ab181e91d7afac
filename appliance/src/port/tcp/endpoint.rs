//! Looking up a TCP port's host, and making its socket. All of this can block.

use std::net::{SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::time::Duration;

use crate::config::{Config, Problem, SetupError, TcpPort};
use crate::engine::Side;

/// For each of a host's addresses. It allows for two lost SYNs.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);

pub(crate) struct Endpoint {
    pub port: TcpPort,
    must_be_loopback: bool,
}

impl Endpoint {
    /// `None` for a serial port.
    pub fn of(config: &Config, side: Side) -> Option<Self> {
        let port = config.port(side);
        Some(Self { port: port.tcp.clone()?, must_be_loopback: port.must_be_loopback })
    }

    fn look_up(&self) -> Result<Vec<SocketAddr>, Problem> {
        let TcpPort { host, number, .. } = &self.port;
        (host.as_str(), *number).to_socket_addrs().map(Vec::from_iter).map_err(|error| {
            Problem::new(
                format!("cannot find {host}: {error}"),
                "check the name, or give an address",
            )
        })
    }

    fn check(&self, addresses: &[SocketAddr]) -> Result<(), Problem> {
        let mut restricted = addresses.iter().filter(|_| self.must_be_loopback);
        restricted.try_for_each(|address| self.port.require_loopback(address.ip()))
    }

    /// Looked up afresh, and judged by what they are now.
    fn addresses(&self) -> Result<Vec<SocketAddr>, Problem> {
        let addresses = self.look_up()?;
        self.check(&addresses).map(|()| addresses)
    }

    pub fn listen(&self) -> Result<TcpListener, Problem> {
        let listener = TcpListener::bind(&self.addresses()?[..]);
        listener.and_then(|it| it.set_nonblocking(true).map(|()| it)).map_err(|error| {
            let fix = "give one of this host's addresses, and a port number that is free. One \
                       below 1024 needs root, or `ssppctl install`";
            Problem::new(format!("cannot listen at {}: {error}", self.port), fix)
        })
    }

    pub fn connect(&self) -> Result<(TcpStream, SocketAddr), Problem> {
        let mut why = String::from("nothing listens there");
        for address in self.addresses()? {
            match TcpStream::connect_timeout(&address, CONNECT_TIMEOUT) {
                // With no listener, the kernel can pick that very port number for our own end.
                Ok(stream) if stream.local_addr().is_ok_and(|own| own == address) => {}
                Ok(stream) => return Ok((stream, address)),
                Err(error) => why = error.to_string(),
            }
        }
        let cause = format!("cannot connect to {}: {why}", self.port);
        Err(Problem::new(cause, "check the server, and the network to it"))
    }
}

/// Refuses what could never work. A name is looked up only where that decides it, and one that is
/// not found passes.
pub(in crate::port) fn check_endpoints(config: &Config) -> Result<(), SetupError> {
    let [plaintext, ciphertext] = Side::BOTH.map(|side| Endpoint::of(config, side));
    let Some(plaintext) = plaintext else { return Ok(()) };
    let found = |endpoint: &Endpoint| endpoint.look_up().unwrap_or_default();
    if plaintext.must_be_loopback {
        plaintext.check(&found(&plaintext)).map_err(|it| config.plaintext_port.origin.error(it))?;
    }
    let Some(ciphertext) = ciphertext.filter(|it| it.port.number == plaintext.port.number) else {
        return Ok(());
    };
    let others = found(&ciphertext);
    if found(&plaintext).iter().any(|address| others.contains(address)) {
        let cause = format!("{} is the plaintext port too", ciphertext.port);
        let problem = Problem::new(cause, "give two different ports");
        return Err(config.ciphertext_port.origin.error(problem));
    }
    Ok(())
}

/// Makes no connection: a terminal server takes one client at a time, and may key a radio for it.
pub(in crate::port) fn endpoint_warnings(config: &Config) -> impl Iterator<Item = SetupError> {
    Side::BOTH.into_iter().filter_map(|side| {
        let endpoint = Endpoint::of(config, side)?;
        let problem =
            if endpoint.port.listens { endpoint.listen().err() } else { endpoint.look_up().err() };
        Some(config.port(side).origin.error(problem?))
    })
}
