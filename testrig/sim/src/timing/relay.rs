//! The least that a program between two ports can do.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, OFlags};

/// Ends when either terminal hangs up.
pub fn relay(paths: [&Path; 2]) -> io::Result<()> {
    let open = |path| rustix::fs::open(path, OFlags::RDWR | OFlags::NOCTTY, Mode::empty());
    let (one, other) = (File::from(open(paths[0])?), File::from(open(paths[1])?));
    let mut buffer = [0; 4096];
    loop {
        let mut descriptors = [&one, &other].map(|port| PollFd::new(port, PollFlags::IN));
        rustix::io::retry_on_intr(|| poll(&mut descriptors, None))?;
        let ways = [(&one, &other), (&other, &one)];
        for (descriptor, (mut from, mut to)) in descriptors.iter().zip(ways) {
            if descriptor.revents().contains(PollFlags::HUP) {
                return Ok(());
            }
            if !descriptor.revents().is_empty() {
                let len = from.read(&mut buffer)?;
                to.write_all(&buffer[..len])?;
            }
        }
    }
}
