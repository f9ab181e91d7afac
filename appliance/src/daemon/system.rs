//! The clock, randomness and signals that the daemon gives the engine.

use std::io;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use log::{info, warn};
use nix::sys::signal::{SigSet, SigmaskHow};
use rustix::io::{Errno, retry_on_intr};
use rustix::mm::{MlockAllFlags, mlockall};
use rustix::process::{DumpableBehavior, Resource, geteuid, getrlimit, set_dumpable_behavior};
use rustix::rand::{GetRandomFlags, getrandom};
use rustix::time::{ClockId, clock_gettime};
use signal_hook::consts::{SIGINT, SIGTERM};
use sspp::{CryptoError, Instant, Random};

/// Monotonic, and it counts through a suspend, so that old messages do not wake up fresh.
pub(super) fn now() -> Instant {
    Instant::ORIGIN + Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default()
}

/// Since the boot, less any suspend.
pub(super) fn time_awake() -> Duration {
    Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default()
}

/// Since 1970. Only key ages and monitors use it.
pub(super) fn date() -> Duration {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// Starts a thread that takes no signals, so that the event loop sees each as it comes.
pub(super) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let before = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let thread = std::thread::Builder::new().name(name.into()).spawn(work);
    before.thread_set_mask()?;
    thread.map(drop)
}

/// Under a limit, locking would make some later allocation fail, and end the daemon.
pub(super) fn lock_memory() -> io::Result<()> {
    if getrlimit(Resource::Memlock).current.is_some() && !geteuid().is_root() {
        return Err(io::Error::other("that needs root, or LimitMEMLOCK=infinity"));
    }
    Ok(mlockall(MlockAllFlags::CURRENT | MlockAllFlags::FUTURE | MlockAllFlags::ONFAULT)?)
}

/// Places the log's lines in time on a unit whose wall clock is wrong.
pub(super) fn log_boot() {
    let id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id");
    let uptime_s = now().since(Instant::ORIGIN).as_secs();
    info!("boot {}, up {uptime_s} s", id.as_deref().map_or("unknown", str::trim));
}

/// OpenSSL would wait too, but without a word.
pub(super) fn wait_for_entropy() -> io::Result<()> {
    let draw = |flags| retry_on_intr(|| getrandom(&mut [0; 1], flags));
    if draw(GetRandomFlags::NONBLOCK) == Err(Errno::AGAIN) {
        warn!(
            "waiting for the kernel's random generator to be seeded; nothing passes until then. \
             A hardware random source avoids this wait"
        );
        // Only a caller that blocks makes the kernel gather entropy of its own accord.
        draw(GetRandomFlags::empty())?;
        info!("the kernel's random generator is seeded");
    }
    Ok(())
}

/// OpenSSL's generator, which waits for the kernel's to be seeded.
pub struct SystemRandom;

impl Random for SystemRandom {
    fn fill(&mut self, octets: &mut [u8]) -> Result<(), CryptoError> {
        openssl::rand::rand_priv_bytes(octets).map_err(CryptoError::new)
    }
}

/// A socket that becomes readable when we are asked to stop.
pub(super) fn stop_signal() -> io::Result<UnixStream> {
    let (reader, writer) = UnixStream::pair()?;
    for signal in [SIGINT, SIGTERM] {
        signal_hook::low_level::pipe::register(signal, writer.try_clone()?)?;
    }
    Ok(reader)
}

/// A core file would hold the keys. Unlike a size limit, this also stops a dump into a pipe.
pub(super) fn forbid_core_dumps() -> io::Result<()> {
    Ok(set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}
