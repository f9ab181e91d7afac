//! Ports that are TCP connections, raw or with RFC 2217. `docs/terminal-servers.md` describes them.

mod connection;
mod endpoint;
mod rfc2217;
mod telnet;

pub(crate) use connection::{Connection, InputMeter};
pub(crate) use endpoint::Endpoint;
pub(super) use endpoint::{check_endpoints, endpoint_warnings};
