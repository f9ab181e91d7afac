//! Where the event loop sleeps. Unlike `poll`, this sets nothing up again at each turn, and asks
//! only the driver that has news.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::time::Duration;

use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::Errno;
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};
use sspp::Instant;

#[derive(Clone, Copy)]
pub(super) enum Source {
    Plaintext,
    Ciphertext,
    Stop,
    Mailbox,
    /// What leads to a TCP port's next connection.
    PlaintextConnector,
    CiphertextConnector,
    Timer,
}

const SOURCE_COUNT: usize = Source::Timer as usize + 1;

/// A descriptor's place in the poller. A close alone would not end it while another thread or
/// process has the same port open.
pub(super) struct Registration {
    epoll: Rc<OwnedFd>,
    descriptor: Box<dyn AsFd>,
    source: Source,
    wants_input: bool,
}

impl Registration {
    /// A hang-up ends the wait either way.
    pub fn set_wants_input(&mut self, wants_input: bool) -> io::Result<()> {
        if std::mem::replace(&mut self.wants_input, wants_input) != wants_input {
            let flags = if wants_input { EventFlags::IN } else { EventFlags::empty() };
            epoll::modify(&self.epoll, &self.descriptor, self.source.into(), flags)?;
        }
        Ok(())
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        epoll::delete(&self.epoll, &self.descriptor).ok();
    }
}

impl From<Source> for EventData {
    fn from(source: Source) -> Self {
        Self::new_u64(source as u64)
    }
}

pub(super) struct Poller {
    epoll: Rc<OwnedFd>,
    /// On the engine's clock.
    timer: OwnedFd,
    timer_due_at: Option<Instant>,
}

impl Poller {
    pub fn new(stop: impl AsFd, mailbox: impl AsFd) -> io::Result<Self> {
        let epoll = epoll::create(CreateFlags::CLOEXEC)?;
        let timer = timerfd_create(TimerfdClockId::Boottime, TimerfdFlags::CLOEXEC)?;
        epoll::add(&epoll, stop, Source::Stop.into(), EventFlags::IN)?;
        epoll::add(&epoll, mailbox, Source::Mailbox.into(), EventFlags::IN)?;
        // Setting it again clears it, so it is never read.
        epoll::add(&epoll, &timer, Source::Timer.into(), EventFlags::IN)?;
        Ok(Self { epoll: epoll.into(), timer, timer_due_at: None })
    }

    pub fn register(
        &self,
        descriptor: impl AsFd + 'static,
        source: Source,
    ) -> io::Result<Registration> {
        let descriptor = Box::new(descriptor);
        epoll::add(&self.epoll, &descriptor, source.into(), EventFlags::IN)?;
        Ok(Registration { epoll: Rc::clone(&self.epoll), descriptor, source, wants_input: true })
    }

    /// Returns what has happened at each source, in their order.
    pub fn wait(&mut self, deadline: Instant) -> io::Result<[EventFlags; SOURCE_COUNT]> {
        if self.timer_due_at.replace(deadline) != Some(deadline) {
            // Zero would stop the timer.
            let since_boot = deadline.since(Instant::ORIGIN).max(Duration::from_nanos(1));
            let it_value = since_boot.try_into().map_err(io::Error::other)?;
            let setting = Itimerspec { it_value, it_interval: Timespec::default() };
            timerfd_settime(&self.timer, TimerfdTimerFlags::ABSTIME, &setting)?;
        }
        let mut space = [MaybeUninit::uninit(); SOURCE_COUNT];
        let mut outcomes = [EventFlags::empty(); SOURCE_COUNT];
        let events = match epoll::wait(&self.epoll, &mut space, None) {
            Err(Errno::INTR) => return Ok(outcomes),
            events => events?.0,
        };
        for event in events.iter().copied() {
            if let Some(outcome) = outcomes.get_mut({ event.data }.u64() as usize) {
                *outcome = event.flags;
            }
        }
        Ok(outcomes)
    }
}
