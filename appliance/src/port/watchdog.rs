//! Turns a transmitter off even if this process is stopped or hangs: the kernel kills the process,
//! and closing the port drops RTS. The `Broker` raises one that is inverted.

#![allow(unsafe_code)]

use std::time::Duration;
use std::{io, mem, ptr};

/// Lets the engine, which cuts a burst off at the cap itself, be a little late.
const GRACE: Duration = Duration::from_millis(500);

pub(super) struct Watchdog {
    timer: libc::timer_t,
    limit: Duration,
}

fn check(code: libc::c_int) -> io::Result<()> {
    if code == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

impl Watchdog {
    pub fn new(max_key_down: Duration) -> io::Result<Self> {
        // SAFETY: it holds only integers and raw pointers.
        let mut event: libc::sigevent = unsafe { mem::zeroed() };
        event.sigev_notify = libc::SIGEV_SIGNAL;
        event.sigev_signo = libc::SIGKILL;
        let mut timer = ptr::null_mut();
        // SAFETY: both pointers are to live values of the right type.
        check(unsafe { libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer) })?;
        Ok(Self { timer, limit: max_key_down + GRACE })
    }

    pub fn arm(&self) -> io::Result<()> {
        self.set(self.limit)
    }

    pub fn disarm(&self) -> io::Result<()> {
        self.set(Duration::ZERO)
    }

    fn set(&self, time: Duration) -> io::Result<()> {
        // SAFETY: it holds only integers.
        let mut setting: libc::itimerspec = unsafe { mem::zeroed() };
        setting.it_value.tv_sec = time.as_secs().try_into().map_err(io::Error::other)?;
        setting.it_value.tv_nsec = time.subsec_nanos() as _;
        // SAFETY: the timer lives until `drop`, and the old setting need not be returned.
        check(unsafe { libc::timer_settime(self.timer, 0, &setting, ptr::null_mut()) })
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // SAFETY: the timer is live and never used again.
        unsafe { libc::timer_delete(self.timer) };
    }
}
