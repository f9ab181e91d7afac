//! Remembers which devices a port has used, and finds the right one again.

use std::path::{Path, PathBuf};

use super::binding::Place;
use super::host::Host;
use super::identity::{FileVersion, Identity};
use super::inspect::{cannot_open, check_available, check_kind};
use super::naming::{is_kept_by_udev, link_versions};
use super::spec::Spec;
use crate::config::Problem;

const MAX_REMEMBERED: usize = 64;

/// A device that may be opened as the port.
#[derive(Debug)]
pub(super) struct Found {
    /// A path that leads to it now, which is the port's own name if that does.
    pub name: PathBuf,
    pub(super) node: PathBuf,
    pub(super) identity: Identity,
}

impl Found {
    fn at(host: &Host, path: &Path) -> Result<Self, Problem> {
        let node = path.canonicalize().map_err(|error| cannot_open(path, &error))?;
        let identity = Identity::of(host, &node).map_err(|error| cannot_open(path, &error))?;
        Ok(Self { name: path.to_owned(), node, identity })
    }

    /// Does not open the device, and so keys no transmitter.
    pub fn check(&self, host: &Host, spec: &Spec) -> Result<(), Problem> {
        check_kind(spec, &self.name, &check_available(host, &self.node)?)
    }

    /// A number can change hands up to the moment when its device is opened.
    pub(super) fn confirm(&self, host: &Host) -> Result<(), Problem> {
        if Self::at(host, &self.node)?.identity.is_same_device(&self.identity) {
            return Ok(());
        }
        let cause = format!("{} changed while it was being opened", self.node.display());
        Err(Problem::new(cause, "check its plug"))
    }
}

pub(super) struct Locator {
    path: PathBuf,
    /// The latest is last.
    devices: Vec<Identity>,
    links_when_opened: Vec<FileVersion>,
}

impl Locator {
    /// Its number may pass to another adapter even before it is first opened.
    pub fn at(place: &Place) -> Self {
        Self { devices: Vec::from_iter(place.adapter()), ..Self::new(&place.path) }
    }

    fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), devices: Vec::new(), links_when_opened: Vec::new() }
    }

    /// `other` is the unit's other port, whose devices are never this one's.
    pub fn find(&self, host: &Host, other: &Self) -> Result<Found, Problem> {
        let node = self.devices.last().and_then(|latest| latest.find(host));
        let moved_to = node.filter(|node| self.path.canonicalize().ok().as_ref() != Some(node));
        let path = moved_to.as_ref().unwrap_or(&self.path);
        let found = Found::at(host, path)?;
        let refuse = |what| {
            let fix = "put the port back as it was, or check the cables and restart ssppd";
            Err(Problem::new(format!("{} is now {what}", path.display()), fix))
        };
        if other.has_been(&found.identity) {
            return refuse("a device that has been the other port");
        }
        let is_first = self.devices.is_empty();
        if is_first
            || self.has_been(&found.identity)
            || self.names_replacement(host, &found.identity)
        {
            return Ok(found);
        }
        refuse("another device")
    }

    pub fn note_opened(&mut self, found: Found) {
        self.links_when_opened = link_versions(&self.path);
        // The first identity is kept: it may have shown that the serial number has a twin.
        let known_at = self.devices.iter().position(|it| it.is_same_device(&found.identity));
        let identity = known_at.map_or(found.identity, |at| self.devices.remove(at));
        if self.devices.len() == MAX_REMEMBERED {
            self.devices.remove(0);
        }
        self.devices.push(identity);
    }

    fn has_been(&self, device: &Identity) -> bool {
        self.devices.iter().any(|known| known.is_same_device(device))
    }

    /// Whether the path shows that a new device is meant to replace the old one.
    fn names_replacement(&self, host: &Host, new: &Identity) -> bool {
        match new {
            Identity::Usb(_) => {
                let is_kept = |adapter| is_kept_by_udev(host, &self.path, adapter);
                is_kept(new) && self.devices.last().is_some_and(is_kept)
            }
            // A link left behind leads to whoever got the number next.
            Identity::Pty(_) | Identity::Fixed(_) => {
                link_versions(&self.path) != self.links_when_opened
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rustix::pty::{OpenptFlags, openpt, ptsname};

    use super::super::mock_host::{A, B, C, MockHost};
    use super::*;

    fn opened(mock: &MockHost, path: &Path) -> Locator {
        let mut locator = Locator::new(path);
        locator.note_opened(Found::at(&mock.host, path).unwrap());
        locator
    }

    /// The name of the device that would be opened, or the cause of the refusal.
    fn outcome(mock: &MockHost, port: &Locator, other: &Locator) -> String {
        match port.find(&mock.host, other) {
            Ok(found) => found.node.file_name().unwrap().to_string_lossy().into_owned(),
            Err(problem) => problem.cause,
        }
    }

    #[test]
    fn adapters_are_found_again_when_their_numbers_swap() {
        type Plug = (&'static str, u8, Option<&'static str>);
        let cases: [([Plug; 2], [&str; 2]); 5] = [
            ([("1-1", 0, A), ("1-2", 0, B)], ["1-1", "1-2"]),
            ([("1-1", 0, A), ("1-2", 0, B)], ["1-2", "1-1"]),
            ([("1-1", 0, A), ("1-1", 1, A)], ["1-3", "1-3"]),
            ([("1-1", 0, None), ("1-2", 0, None)], ["1-1", "1-2"]),
            ([("1-1", 0, A), ("1-2", 0, A)], ["1-1", "1-2"]),
        ];
        for ([plain, cipher], [plain_socket, cipher_socket]) in cases {
            let mock = MockHost::new();
            let plaintext = mock.plug("ttyUSB0", plain.0, plain.1, plain.2);
            let ciphertext = mock.plug("ttyUSB1", cipher.0, cipher.1, cipher.2);
            let (plaintext, ciphertext) = (opened(&mock, &plaintext), opened(&mock, &ciphertext));
            mock.unplug("ttyUSB1");
            mock.plug("ttyUSB0", cipher_socket, cipher.1, cipher.2);
            assert!(outcome(&mock, &plaintext, &ciphertext).contains("has been the other port"));
            mock.plug("ttyUSB1", plain_socket, plain.1, plain.2);
            assert_eq!(outcome(&mock, &plaintext, &ciphertext), "ttyUSB1");
            assert_eq!(outcome(&mock, &ciphertext, &plaintext), "ttyUSB0");
        }
    }

    #[test]
    fn an_adapter_goes_by_the_ports_name_only_while_that_leads_to_it() {
        let mock = MockHost::new();
        let name = mock.link("etc/rtu", &mock.plug("ttyUSB0", "1-1", 0, A));
        let (port, other) = (opened(&mock, &name), opened(&mock, &mock.add_uart("ttyS1", "4:65")));
        assert_eq!(port.find(&mock.host, &other).unwrap().name, name);
        mock.plug("ttyUSB0", "1-2", 0, B);
        let moved_to = mock.plug("ttyUSB1", "1-1", 0, A);
        assert_eq!(port.find(&mock.host, &other).unwrap().name, moved_to);
    }

    #[test]
    fn another_adapter_is_refused_under_a_name_that_any_may_get() {
        for (ours, theirs, name) in [(A, C, None), (None, None, Some("dev/serial/by-id/usb-x"))] {
            let mock = MockHost::new();
            let node = mock.plug("ttyUSB0", "1-1", 0, ours);
            let plaintext = opened(&mock, &name.map_or(node.clone(), |it| mock.link(it, &node)));
            let ciphertext = opened(&mock, &mock.add_uart("ttyS1", "4:65"));
            mock.plug("ttyUSB0", "1-4", 0, theirs);
            assert!(outcome(&mock, &plaintext, &ciphertext).ends_with("is now another device"));
        }
    }

    #[test]
    fn a_named_socket_takes_a_spare_adapter_but_never_the_other_ports() {
        let mock = MockHost::new();
        let socket = mock.link("dev/serial/by-path/1", &mock.plug("ttyUSB0", "1-1", 0, A));
        let plaintext = opened(&mock, &socket);
        let mut ciphertext = opened(&mock, &mock.plug("ttyUSB1", "1-2", 0, B));
        let spare = mock.plug("ttyUSB1", "1-2", 0, Some("FT0DDDDD"));
        ciphertext.note_opened(Found::at(&mock.host, &spare).unwrap());
        mock.plug("ttyUSB0", "1-1", 0, B);
        assert!(outcome(&mock, &plaintext, &ciphertext).contains("has been the other port"));
        mock.plug("ttyUSB0", "1-1", 0, C);
        assert_eq!(outcome(&mock, &plaintext, &ciphertext), "ttyUSB0");
    }

    #[test]
    fn a_link_left_behind_does_not_lead_to_the_next_terminal_of_that_number() {
        let mock = MockHost::new();
        let terminal = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        let node = PathBuf::from(ptsname(&terminal, []).unwrap().into_string().unwrap());
        let mut plaintext = opened(&mock, &mock.link("run/rtu", &node));
        let ciphertext = opened(&mock, &mock.add_uart("ttyS1", "4:65"));
        assert!(plaintext.find(&mock.host, &ciphertext).is_ok());
        // Which number comes next cannot be chosen, so this terminal poses as the newcomer.
        plaintext.devices =
            vec![Identity::Pty(FileVersion::of(&mock.host.dev.metadata().unwrap()))];
        assert!(outcome(&mock, &plaintext, &ciphertext).ends_with("is now another device"));
        std::fs::rename(mock.link("run/new", &node), &plaintext.path).unwrap();
        assert!(plaintext.find(&mock.host, &ciphertext).is_ok());
    }

    #[test]
    fn a_number_that_changes_hands_during_the_open_is_noticed() {
        let mock = MockHost::new();
        let found = Found::at(&mock.host, &mock.plug("ttyUSB0", "1-1", 0, A)).unwrap();
        assert!(found.confirm(&mock.host).is_ok());
        mock.plug("ttyUSB0", "1-2", 0, B);
        assert!(found.confirm(&mock.host).is_err());
    }
}
