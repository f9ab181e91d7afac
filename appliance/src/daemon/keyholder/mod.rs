//! The key process, which alone reads and holds the long-term keys, and touches no port.
//!
//! The line process reaches it over two sockets. One derives keys for control messages, and is
//! answered at once. The other takes the steps of rotations, and reloads, which wait for the disk.

mod client;
mod config_file;
mod files;
mod service;
mod wire;

use std::io;
use std::os::unix::net::UnixStream;

pub(super) use client::{Keyholder, Loaded, Response};
pub use service::answer_key_requests;
pub(super) use wire::Job;

use super::confine;
use crate::arguments::Arguments;

/// Call while there is one thread, and before any key is read or port opened.
pub(super) fn start(arguments: &Arguments) -> io::Result<Keyholder> {
    let (derivations, its_derivations) = UnixStream::pair()?;
    let (jobs, its_jobs) = UnixStream::pair()?;
    match confine::fork()? {
        Some(process) => Keyholder::new(process, derivations, jobs),
        None => {
            drop((derivations, jobs));
            service::run(arguments, its_derivations, its_jobs)
        }
    }
}
