//! A thread that writes to a port whose driver may block. It takes one write at a time. Meanwhile
//! the engine keeps that port's output, so nothing queues where it cannot expire.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use sspp::Instant;

use super::mailbox::MailboxSender;
use super::system;
use crate::port::Device;

pub(super) struct Writer {
    writes: Sender<Vec<u8>>,
    outcomes: Receiver<io::Result<bool>>,
    /// Until the outcome has been taken.
    pub busy_since: Option<Instant>,
}

impl Writer {
    /// The end of each write wakes the event loop.
    pub fn start(device: &Arc<Device>, mailbox: MailboxSender) -> io::Result<Self> {
        let ((writes, its_writes), (its_outcomes, outcomes)) = (channel::<Vec<u8>>(), channel());
        // An idle thread must not keep the port open.
        let device = Arc::downgrade(device);
        system::spawn("writer", move || {
            for octets in its_writes {
                let outcome = device.upgrade().map_or(Ok(false), |device| device.write(&octets));
                its_outcomes.send(outcome).ok();
                mailbox.wake();
            }
        })?;
        Ok(Self { writes, outcomes, busy_since: None })
    }

    pub fn begin(&mut self, octets: &[u8]) {
        self.busy_since = self.writes.send(octets.to_vec()).ok().map(|()| system::now());
    }

    /// That of [`Device::write`], if a write has ended.
    pub fn take_outcome(&mut self, waits: bool) -> Option<io::Result<bool>> {
        self.busy_since?;
        let outcome = if waits { self.outcomes.recv().ok() } else { self.outcomes.try_recv().ok() };
        outcome.inspect(|_| self.busy_since = None)
    }
}
