//! Keeps a port on its USB adapter from one run to the next, whatever number the kernel gives it.

use std::fs::{self, OpenOptions};
use std::io::{self, BufReader, ErrorKind, Read};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::host::Host;
use super::identity::{Identity, UsbPort, usb_ports};
use super::naming::{is_kept_by_udev, unstable_name};
use crate::config::storage::{PUBLIC_MODE, Volatile, replace_file, volatility};
use crate::config::{Config, Problem, STORE_FOLDER, SetupError, folder_of, installed_line};
use crate::engine::Side;

const MAX_RECORD_BYTES: u64 = 1 << 16;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Record {
    /// As the config gave it. Whoever changes that has chosen the adapter anew.
    name: PathBuf,
    name_is_stable: bool,
    adapter: UsbPort,
}

struct Binding {
    name: PathBuf,
    file: PathBuf,
}

/// Where a port is now.
pub(super) struct Place {
    pub path: PathBuf,
    /// None unless a USB adapter is there.
    record: Option<Record>,
}

impl Place {
    pub(super) fn adapter(&self) -> Option<Identity> {
        self.record.as_ref().map(|record| Identity::Usb(record.adapter.clone()))
    }
}

impl Binding {
    fn new(config: &Config, side: Side) -> Self {
        // The service can write nowhere else.
        let store = installed_line(&config.path).map(|line| Path::new(STORE_FOLDER).join(line));
        let folder = store.filter(|store| store.is_dir()).unwrap_or(folder_of(&config.path).into());
        let mut file_name = config.path.file_stem().unwrap_or_default().to_owned();
        file_name.push(format!(".{}-adapter", side.name()));
        Self::at(&config.port(side).path, &folder.join(file_name))
    }

    fn at(name: &Path, file: &Path) -> Self {
        Self { name: name.into(), file: file.into() }
    }

    /// The same from whichever folder the daemon is started.
    fn full_name(&self) -> PathBuf {
        let folder = folder_of(&self.name).canonicalize().ok().filter(|_| self.name.is_symlink());
        let is_in_dev = self.name.starts_with("/dev");
        let resolved = folder.filter(|_| !is_in_dev).zip(self.name.file_name());
        resolved.map_or(self.name.clone(), |(folder, name)| folder.join(name))
    }

    /// Root reads this too, and the service's user may have left a link or a FIFO in its place.
    fn read(&self) -> io::Result<Option<Record>> {
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let file = match OpenOptions::new().read(true).custom_flags(flags).open(&self.file) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        let record: Record = serde_json::from_reader(BufReader::new(file.take(MAX_RECORD_BYTES)))?;
        Ok(Some(record).filter(|record| record.name == self.full_name()))
    }

    fn refusal(&self, cause: String, remedy: &str) -> Problem {
        let (name, file) = (self.name.display(), self.file.display());
        let fix = format!(
            "{remedy}use the port's stable name from `ssppctl ports`. Or make sure that {name} \
             has the right cable, and delete {file}"
        );
        Problem::new(cause, fix)
    }

    /// Opens nothing. `other` is the unit's other port.
    fn locate(&self, host: &Host, other: &Self) -> Result<Place, Problem> {
        let name = self.name.display();
        let place = |path: &Path, adapter: Option<UsbPort>, name_is_stable| Place {
            path: path.into(),
            record: adapter.map(|adapter| Record {
                name: self.full_name(),
                name_is_stable,
                adapter,
            }),
        };
        let adapter = match self.name.canonicalize().and_then(|node| Identity::of(host, &node)) {
            Ok(Identity::Usb(adapter)) => Some(adapter),
            Ok(_) => return Ok(place(&self.name, None, true)),
            Err(_) => None,
        };
        let named = adapter.clone().map(Identity::Usb);
        let is_stable = named.as_ref().is_some_and(|it| is_kept_by_udev(host, &self.name, it));
        let known = if is_stable { Ok(None) } else { self.read() };
        let known = known.map_err(|error| {
            self.refusal(format!("cannot read {}: {error}", self.file.display()), "")
        })?;
        // A stable name that leads nowhere is waited for: its old adapter may serve another line now.
        if let Some(known) = known.filter(|known| named.is_some() || !known.name_is_stable) {
            let bound = Identity::Usb(known.adapter.clone());
            let is_at_name = named.is_some_and(|named| bound.is_same_device(&named));
            let path = if is_at_name { Some(self.name.clone()) } else { bound.find(host) };
            return path.map(|path| Place { path, record: Some(known.clone()) }).ok_or_else(|| {
                let cause =
                    format!("{name} is bound to {}, which is not plugged in", known.adapter);
                self.refusal(cause, "plug it in. If it has been replaced, ")
            });
        }
        let others = other.read().ok().flatten().map(|record| Identity::Usb(record.adapter));
        if named.zip(others).is_some_and(|(named, others)| others.is_same_device(&named)) {
            return Err(Problem::new(
                format!("{name} is the adapter of the other port"),
                format!(
                    "put each adapter back in its own socket. Or check both cables, and delete {}",
                    other.file.display()
                ),
            ));
        }
        Ok(place(&self.name, adapter, is_stable))
    }

    /// Stores the port's adapter. If that would not last, returns a warning, or an error where
    /// another link's adapter is there to take the name. `own_count` is of the unit's own adapters.
    fn keep(
        &self,
        host: &Host,
        place: &Place,
        own_count: usize,
    ) -> Result<Option<Problem>, Problem> {
        let Some(record) = &place.record else { return Ok(None) };
        let is_stored = self.read().is_ok_and(|found| found.as_ref() == Some(record));
        let is_guess = !is_stored && usb_ports(host).len() > own_count;
        let unkept = |why: String, is_unsafe| {
            let Some(Problem { cause, fix }) = unstable_name(host, &place.path) else {
                return Ok(None);
            };
            let problem = Problem::new(format!("{cause}, and {} {why}", self.file.display()), fix);
            if is_unsafe { Err(problem) } else { Ok(Some(problem)) }
        };
        let warning = volatility(folder_of(&self.file)).map_or(Ok(None), |kind| {
            // A config that is itself in memory will not survive a reboot either.
            let is_trial = kind == Volatile::Memory && !self.file.starts_with(STORE_FOLDER);
            unkept(format!("is {kind}"), is_guess && !is_trial)
        })?;
        match if is_stored { Ok(()) } else { self.write(record) } {
            Ok(()) => Ok(warning),
            Err(error) => unkept(format!("cannot be written: {error}"), is_guess),
        }
    }

    fn write(&self, record: &Record) -> io::Result<()> {
        let text = serde_json::to_string_pretty(record)? + "\n";
        // It holds no secret, and the service must be able to read what a run as root has left.
        let mode = fs::Permissions::from_mode(PUBLIC_MODE);
        replace_file(&self.file, &text, |file| file.set_permissions(mode))
    }
}

/// Where one of a config's ports is now.
pub(super) fn locate(config: &Config, side: Side) -> Result<Place, Problem> {
    let [plaintext, ciphertext] = Side::BOTH.map(|side| Binding::new(config, side));
    match side {
        Side::Plaintext => plaintext.locate(&Host::real(), &ciphertext),
        Side::Ciphertext => ciphertext.locate(&Host::real(), &plaintext),
    }
}

/// Finds each port's adapter and stores which it is, without opening either. Returns warnings too.
pub(super) fn bind_ports(config: &Config) -> Result<([Place; 2], Vec<SetupError>), SetupError> {
    let at = |side| move |problem| config.port(side).origin.error(problem);
    let [plaintext, ciphertext] = Side::BOTH.map(|side| locate(config, side).map_err(at(side)));
    let places = [plaintext?, ciphertext?];
    let own_count = places.iter().filter(|place| place.record.is_some()).count();
    let mut warnings = Vec::new();
    for (side, place) in Side::BOTH.into_iter().zip(&places) {
        let kept = Binding::new(config, side).keep(&Host::real(), place, own_count);
        warnings.extend(kept.map_err(at(side))?.map(at(side)));
    }
    Ok((places, warnings))
}

#[cfg(test)]
mod tests {
    use super::super::mock_host::{A, B, C, MockHost};
    use super::*;

    /// The two devices that a daemon would open, or why it would not start.
    fn start(mock: &MockHost, names: [&str; 2]) -> String {
        let host = &mock.host;
        let [one, two] = [0, 1]
            .map(|at| Binding::at(&host.dev.join(names[at]), &host.root.join(at.to_string())));
        let run = || {
            let (first, second) = (one.locate(host, &two)?, two.locate(host, &one)?);
            one.keep(host, &first, 2)?;
            two.keep(host, &second, 2)?;
            let name = |it: Place| it.path.strip_prefix(&host.dev).unwrap().display().to_string();
            Ok([first, second].map(name).join(" "))
        };
        run().unwrap_or_else(|problem: Problem| problem.to_string())
    }

    const NUMBERS: [&str; 2] = ["ttyUSB0", "ttyUSB1"];

    fn bound(serials: [Option<&str>; 2]) -> MockHost {
        let mock = MockHost::new();
        mock.plug("ttyUSB0", "1-1", 0, serials[0]);
        mock.plug("ttyUSB1", "1-2", 0, serials[1]);
        assert_eq!(start(&mock, NUMBERS), "ttyUSB0 ttyUSB1");
        mock
    }

    #[test]
    fn a_link_in_place_of_a_record_is_not_followed() {
        let mock = bound([None, None]);
        let [record, elsewhere] = ["0", "elsewhere"].map(|name| mock.host.root.join(name));
        fs::rename(&record, &elsewhere).unwrap();
        std::os::unix::fs::symlink(&elsewhere, &record).unwrap();
        assert!(start(&mock, NUMBERS).contains("cannot read"));
    }

    #[test]
    fn adapters_are_followed_when_numbers_and_buses_change() {
        for serials in [[A, B], [None, None], [A, A]] {
            let mock = bound(serials);
            mock.plug("ttyUSB0", "3-4", 0, C);
            mock.plug("ttyUSB1", "3-1", 0, serials[0]);
            mock.plug("ttyUSB2", "3-2", 0, serials[1]);
            for _ in 0..2 {
                assert_eq!(start(&mock, NUMBERS), "ttyUSB1 ttyUSB2");
            }
        }
    }

    #[test]
    fn a_replacement_is_refused_until_it_is_named_or_the_record_is_deleted() {
        for is_renamed in [true, false] {
            let mock = bound([A, B]);
            mock.link("dev/serial/by-id/c", &mock.plug("ttyUSB0", "1-1", 0, C));
            assert!(start(&mock, NUMBERS).contains("FT0AAAAA, which is not plugged in"));
            if is_renamed {
                assert_eq!(start(&mock, ["serial/by-id/c", "ttyUSB1"]), "serial/by-id/c ttyUSB1");
            } else {
                fs::remove_file(mock.host.root.join("0")).unwrap();
                assert_eq!(start(&mock, NUMBERS), "ttyUSB0 ttyUSB1");
            }
        }
    }

    #[test]
    fn a_named_socket_takes_a_spare_but_not_the_other_ports_adapter() {
        let (mock, names) = (bound([A, B]), ["serial/by-path/1", "ttyUSB1"]);
        mock.link("dev/serial/by-path/1", &mock.host.dev.join("ttyUSB0"));
        assert_eq!(start(&mock, names), names.join(" "));
        mock.plug("ttyUSB2", "1-3", 0, A);
        mock.plug("ttyUSB0", "1-1", 0, C);
        assert_eq!(start(&mock, names), names.join(" "));
        mock.unplug("ttyUSB1");
        mock.plug("ttyUSB0", "1-1", 0, B);
        assert!(start(&mock, names).contains("the adapter of the other port"));
    }

    #[test]
    fn a_spoilt_record_is_not_taken_for_none() {
        let mock = bound([A, B]);
        mock.write("0", "{");
        assert!(start(&mock, NUMBERS).starts_with("cannot read"));
    }

    #[test]
    fn with_nowhere_to_store_it_a_number_is_refused_once_there_is_a_third_adapter() {
        let mock = bound([A, B]);
        fs::remove_file(mock.host.root.join("0")).unwrap();
        fs::create_dir(mock.host.root.join(".0.new")).unwrap();
        assert_eq!(start(&mock, NUMBERS), "ttyUSB0 ttyUSB1");
        mock.plug("ttyUSB2", "1-3", 0, C);
        assert!(start(&mock, NUMBERS).contains("cannot be written"));
    }

    #[test]
    fn built_in_uarts_leave_no_record() {
        let mock = MockHost::new();
        mock.add_uart("ttyS1", "4:65");
        mock.add_uart("ttyS2", "4:66");
        assert_eq!(start(&mock, ["ttyS1", "ttyS2"]), "ttyS1 ttyS2");
        assert!(!mock.host.root.join("0").exists());
    }
}
