//! Listens on real ports, until the time is up, a signal comes or a port is lost.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use sspp_appliance::config::Problem;
use sspp_appliance::port::Tap;
use sspp_appliance::serial::SerialFormat;

use super::analyzer::Analyzer;
use super::autobaud::{Autobaud, Search};
use super::report::tell;

const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
const SILENCE_TO_MENTION: Duration = Duration::from_secs(10);

struct Taps<'a>(Vec<(&'a Path, Tap)>);

pub fn listen(
    paths: &[PathBuf],
    formats: Vec<SerialFormat>,
    duration: Option<Duration>,
) -> Result<(Analyzer, Search), Box<dyn Error>> {
    let is_stopped = Arc::new(AtomicBool::new(false));
    // SIGHUP too, so that a dropped login still leaves the files.
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, is_stopped.clone())?;
    }
    let mut taps = Taps::open(paths)?;
    let seeks_baud = formats.windows(2).any(|pair| pair[0].baud != pair[1].baud);
    if seeks_baud && taps.0.iter().any(|(_, tap)| tap.is_pty()) {
        tell("warning: a pseudo-terminal does not show the line's speed, so give --baud");
    }
    let mut autobaud = Autobaud::new(taps.supported(formats)?, paths.len());
    taps.set_format(autobaud.format())?;
    let until = duration.map_or("until Ctrl-C".into(), |it| format!("for {} s", it.as_secs()));
    tell(&format!("Listening at {} {until}.", autobaud.format()));

    let (started, mut has_mentioned_silence) = (Instant::now(), false);
    loop {
        // Before the last read, so that all that came before the end is counted.
        let is_over = is_stopped.load(Ordering::Relaxed)
            || duration.is_some_and(|duration| started.elapsed() >= duration);
        let outcome = taps.read_into(&mut autobaud, started);
        if is_over {
            break;
        }
        if let Err(lost) = outcome.and_then(|()| steer(&mut autobaud, &mut taps, started.elapsed()))
        {
            if autobaud.search().octets == 0 {
                return Err(lost.into());
            }
            tell(&format!("warning: the survey ended early: {lost}"));
            break;
        }
        let is_silent = autobaud.search().octets == 0 && started.elapsed() > SILENCE_TO_MENTION;
        if is_silent && !std::mem::replace(&mut has_mentioned_silence, true) {
            tell("Nothing has been heard yet.");
        }
    }
    Ok(autobaud.finish())
}

/// Lets the search move on, and the ports and the user follow it.
fn steer(autobaud: &mut Autobaud, taps: &mut Taps, now: Duration) -> Result<(), Problem> {
    let (format, was_settled) = (autobaud.format(), autobaud.is_settled());
    let (tried_count, was_exhausted) =
        (autobaud.search().tried.len(), autobaud.search().is_exhausted);
    autobaud.pass_time(now);
    if autobaud.format() != format {
        taps.set_format(autobaud.format())?;
    }
    if autobaud.is_settled() && !was_settled {
        tell(&format!("The line reads at {}. Still listening.", autobaud.format()));
    } else if autobaud.search().is_exhausted && !was_exhausted {
        tell("No frames so far. Trying each speed again, for longer.");
    } else if autobaud.search().tried.len() > tried_count {
        tell(&format!("Trying {}.", autobaud.format()));
    }
    Ok(())
}

impl<'a> Taps<'a> {
    fn open(paths: &'a [PathBuf]) -> Result<Self, Problem> {
        if let Some(file) = paths.iter().find(|path| path.is_file()) {
            let cause = format!("{} is a file, and not a serial port", file.display());
            return Err(Problem::new(cause, "to read a capture, put --capture before it"));
        }
        // Opening pulses RTS, so neither is opened unless both can be.
        paths.iter().try_for_each(|path| Tap::check(path))?;
        if matches!(paths, [a, b] if a.canonicalize().ok() == b.canonicalize().ok()) {
            return Err(Problem::new("the two ports are the same", "give it once"));
        }
        let taps = paths.iter().map(|path| Ok((path.as_path(), Tap::open(path)?)));
        taps.collect::<Result<_, _>>().map(Self)
    }

    /// Those that every port can run at, if there are any.
    fn supported(&mut self, mut formats: Vec<SerialFormat>) -> Result<Vec<SerialFormat>, Problem> {
        let mut refusals = Vec::new();
        formats.retain(|&format| self.set_format(format).map_err(|it| refusals.push(it)).is_ok());
        match refusals.into_iter().next() {
            Some(refusal) if formats.is_empty() => return Err(refusal),
            Some(refusal) => tell(&format!("warning: some formats cannot be tried: {refusal}")),
            None => {}
        }
        Ok(formats)
    }

    fn set_format(&mut self, format: SerialFormat) -> Result<(), Problem> {
        self.0.iter_mut().try_for_each(|(path, tap)| {
            tap.set_format(format).map_err(|error| {
                let cause = format!("{} cannot run at {format}: {error}", path.display());
                Problem::new(cause, "use another port")
            })
        })
    }

    /// Waits a tick at most.
    fn read_into(&mut self, autobaud: &mut Autobaud, started: Instant) -> Result<(), Problem> {
        let mut ports: Vec<_> =
            self.0.iter().map(|(_, tap)| PollFd::new(tap, PollFlags::IN)).collect();
        match poll(&mut ports, Some(&TICK)) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(Problem::new(format!("cannot wait: {error}"), "try again")),
        }
        self.0.iter_mut().enumerate().try_for_each(|(port, (path, tap))| {
            let characters = tap.read().map_err(|error| {
                Problem::new(format!("lost {}: {error}", path.display()), "connect it again")
            })?;
            autobaud.hear(port, &characters, started.elapsed());
            Ok(())
        })
    }
}
