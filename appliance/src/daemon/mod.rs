//! The event loop: one thread, two ports, one `poll`.

mod report;
mod stall;
mod system;
mod wording;

use std::io;
use std::os::unix::net::UnixStream;

use log::{info, warn};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use sspp::{CryptoError, Instant, LongTermKey, Suite};

use crate::config::{Config, SetupError};
use crate::engine::{Engine, Side};
use crate::port::{Port, check_paths};
pub use report::start_logging;
use report::{Notice, Reporter};
use stall::StallWatch;
pub use system::{SystemRandom, forbid_core_dumps};

const READ_BUFFER_LEN: usize = 4096;

#[derive(Debug, thiserror::Error)]
pub enum DaemonError {
    #[error(transparent)]
    Setup(#[from] SetupError),
    #[error(transparent)]
    Crypto(#[from] CryptoError),
    #[error("a system call failed: {0}")]
    System(#[from] io::Error),
}

struct Attachment {
    side: Side,
    port: Port,
    /// It may have input.
    worth_reading: bool,
}

struct Daemon {
    engine: Engine,
    attachments: [Attachment; 2],
    stop: UnixStream,
    stall_watch: StallWatch,
    reporter: Reporter,
}

/// Forwards until a signal says to stop. After an error nothing more is sent.
pub fn run(config: Config) -> Result<(), DaemonError> {
    let Config { settings, plaintext_port, ciphertext_port, keys } = config;
    check_paths(&plaintext_port, &ciphertext_port)?;
    let attach = |side, name, format| {
        let port = Port::open(name, format)?;
        Ok::<_, SetupError>(Attachment { side, port, worth_reading: false })
    };
    let keys = keys.into_iter().map(|key| Box::new(key) as Box<dyn LongTermKey>).collect();
    let mut daemon = Daemon {
        stop: system::stop_signal()?,
        stall_watch: StallWatch::new(settings.session.max_delay)?,
        attachments: [
            attach(Side::Plaintext, plaintext_port, settings.plaintext)?,
            attach(Side::Ciphertext, ciphertext_port, settings.ciphertext)?,
        ],
        engine: Engine::new(&settings, keys, Box::new(SystemRandom))?,
        reporter: Reporter::default(),
    };
    if settings.session.suite == Suite::DangerUnkeyed {
        warn!("suite 3-unkeyed stops no attacker: anyone on the line can forge a command");
    }
    info!("ready: {settings}");
    let outcome = daemon.forward();
    daemon.reporter.flush();
    outcome.inspect(|()| info!("stopped"))
}

impl Daemon {
    fn forward(&mut self) -> Result<(), DaemonError> {
        let mut buffer = [0; READ_BUFFER_LEN];
        loop {
            // Input first: a timer must not find silence on a port that has bytes waiting.
            self.read_ports(&mut buffer)?;
            let now = system::now();
            self.engine.advance(now)?;
            self.write_ports()?;
            while let Some(event) = self.engine.poll_event() {
                self.reporter.report(Notice::Engine(event), now);
            }
            if self.wait(now)? {
                self.engine.close(system::now())?;
                return self.write_ports();
            }
        }
    }

    fn read_ports(&mut self, buffer: &mut [u8]) -> Result<(), DaemonError> {
        for attachment in self.attachments.iter().filter(|attachment| attachment.worth_reading) {
            let octets = attachment.port.read(buffer)?;
            self.engine.receive(attachment.side, octets, system::now())?;
        }
        Ok(())
    }

    fn write_ports(&mut self) -> Result<(), DaemonError> {
        for &Attachment { side, ref port, .. } in &self.attachments {
            if self.engine.output(side).is_empty() {
                continue;
            }
            let took_all = port.write(self.engine.output(side))?;
            let now = system::now();
            self.engine.note_written(side, now);
            if !took_all {
                self.reporter.report(Notice::PortFull(side), now);
            }
        }
        Ok(())
    }

    /// Sleeps until there is something to do. Returns whether we have been asked to stop.
    fn wait(&mut self, advanced_at: Instant) -> Result<bool, DaemonError> {
        let deadline = self.engine.next_deadline(advanced_at);
        let timeout = deadline.and_then(|at| Timespec::try_from(at.since(system::now())).ok());
        let [plaintext, ciphertext] = self.attachments.each_ref().map(|attachment| {
            let resting = self.engine.is_resting(attachment.side);
            PollFd::new(&attachment.port, if resting { PollFlags::empty() } else { PollFlags::IN })
        });
        let mut descriptors = [plaintext, ciphertext, PollFd::new(&self.stop, PollFlags::IN)];
        match poll(&mut descriptors, timeout.as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(io::Error::from(error).into()),
        }
        let [plaintext, ciphertext, stop] = descriptors.map(|descriptor| descriptor.revents());
        if !stop.is_empty() {
            return Ok(true);
        }
        // Messages on the line carry their own age, but frames do not.
        if self.stall_watch.was_stalled(deadline) {
            let [plaintext, _] = &self.attachments;
            plaintext.port.discard_input()?;
            self.reporter.report(Notice::Stalled, system::now());
        }
        for (attachment, events) in self.attachments.iter_mut().zip([plaintext, ciphertext]) {
            if events.intersects(PollFlags::HUP | PollFlags::ERR | PollFlags::NVAL) {
                return Err(attachment.port.lost("it hung up").into());
            }
            attachment.worth_reading =
                !events.is_empty() || self.engine.is_resting(attachment.side);
        }
        Ok(false)
    }
}
