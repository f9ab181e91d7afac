//! Keeps a second `ssppctl`, and `ssppd`, from changing a folder meanwhile.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;
use sspp_appliance::config::Problem;

const TRIES: u32 = 400;
const INTERVAL: Duration = Duration::from_millis(25);

/// The same lock as a `LockedKeyFile` takes. Take a config's folder before those of its keys.
#[derive(Default)]
pub struct Locks(BTreeMap<PathBuf, File>);

impl Locks {
    pub fn take(&mut self, folder: &Path) -> Result<(), Problem> {
        let failed = |error: io::Error| {
            Problem::new(
                format!("cannot open {}: {error}", folder.display()),
                "correct the path, or run as root",
            )
        };
        let real = folder.canonicalize().map_err(failed)?;
        if self.0.contains_key(&real) {
            return Ok(());
        }
        let file = File::open(&real).map_err(failed)?;
        for _ in 0..TRIES {
            match flock(&file, FlockOperation::NonBlockingLockExclusive) {
                Ok(()) => {
                    self.0.insert(real, file);
                    return Ok(());
                }
                Err(Errno::AGAIN | Errno::INTR) => std::thread::sleep(INTERVAL),
                Err(error) => return Err(failed(error.into())),
            }
        }
        Err(Problem::new(
            format!("another program is changing {}", folder.display()),
            "wait for it to end, and run the command again",
        ))
    }
}
