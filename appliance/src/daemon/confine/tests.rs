//! Each process's limits are put on a copy of this test program, which then tries what they forbid.

use std::fs::{self, OpenOptions};
use std::io;
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::unix::net::UnixDatagram;
use std::process::Command;

use rustix::fs::{Mode, OFlags, fcntl_get_seals, ioctl_blksszget, openat};
use rustix::io::Errno;
use rustix::process::{Pid, getppid, test_kill_process};
use rustix::termios::tcgetattr;

use super::*;

const FOLDER_VARIABLE: &str = "SSPP_TEST_CONFINED_FOLDER";

/// In the copy, returns the folder to work in. Otherwise runs the copy, and checks that it passed.
fn in_copy() -> Option<PathBuf> {
    if let Some(folder) = std::env::var_os(FOLDER_VARIABLE) {
        return Some(folder.into());
    }
    if std::thread::spawn(|| forbid_files().is_err()).join().unwrap() {
        eprintln!("skipped: this kernel or emulator has no Landlock");
        return None;
    }
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("unit")).unwrap();
    for name in ["unit/ssppd.toml", "unit/link.key", "other.key"] {
        fs::write(folder.path().join(name), "text").unwrap();
    }
    let mut copy = Command::new(std::env::current_exe().unwrap());
    copy.args(["--exact", std::thread::current().name().unwrap()])
        .env(FOLDER_VARIABLE, folder.path());
    let report = String::from_utf8(copy.output().unwrap().stdout).unwrap();
    assert!(report.contains("ok. 1 passed"), "{report}");
    None
}

fn open_terminal() -> io::Result<File> {
    OpenOptions::new().read(true).write(true).open("/dev/ptmx")
}

/// Whether each can be done: a program, two kinds of socket, and a signal to the parent or a look into it.
fn ways_out(parent: Pid) -> [bool; 5] {
    [
        Command::new("/bin/true").status().is_ok(),
        UdpSocket::bind("127.0.0.1:0").is_ok(),
        UnixDatagram::unbound().is_ok(),
        test_kill_process(parent).is_ok(),
        fs::read_link(format!("/proc/{}/exe", parent.as_raw_nonzero())).is_ok(),
    ]
}

#[test]
fn the_port_process_can_open_a_port_and_cannot_touch_a_key() {
    let Some(folder) = in_copy() else { return };
    let parent = getppid().unwrap();
    let (key, server) = (folder.join("unit/link.key"), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = server.local_addr().unwrap();
    assert!(fs::read(&key).is_ok() && ways_out(parent) == [true; 5]);
    assert!(port_process(&Network::default()).is_empty());
    assert!(open_terminal().is_ok() && std::thread::spawn(|| ()).join().is_ok());
    let by_proc = Path::new("/proc/self/root").join(key.strip_prefix("/").unwrap());
    assert!(fs::read(&key).is_err() && fs::read(by_proc).is_err());
    assert!(fs::write(&key, "").is_err() && fs::remove_file(&key).is_err());
    assert!(TcpStream::connect(address).is_err());
    assert!(fs::hard_link(&key, folder.join("copy")).is_err());
    assert_eq!(ways_out(parent), [false; 5]);
}

#[test]
fn a_port_process_that_connects_can_do_no_more_than_that() {
    let Some(folder) = in_copy() else { return };
    let (parent, server) = (getppid().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let resolver_paths = vec![folder.join("unit/ssppd.toml")];
    assert!(port_process(&Network { connects: true, resolver_paths }).is_empty());
    assert!(TcpStream::connect(server.local_addr().unwrap()).is_ok());
    assert!(fs::read(folder.join("unit/ssppd.toml")).is_ok());
    assert!(fs::read(folder.join("unit/link.key")).is_err());
    assert_eq!(ways_out(parent), [false; 5]);
}

#[test]
fn without_landlock_the_line_process_can_use_its_port_and_cannot_touch_a_key() {
    let Some(folder) = in_copy() else { return };
    let (parent, terminal) = (getppid().unwrap(), open_terminal().unwrap());
    // The daemon keeps this folder open, to show that it is running.
    let (key, unit) = (folder.join("unit/link.key"), File::open(folder.join("unit")).unwrap());
    let by_folder = || openat(&unit, "link.key", OFlags::RDONLY, Mode::empty());
    assert!(fs::read(&key).is_ok() && by_folder().is_ok() && ways_out(parent) == [true; 5]);
    calls::restrict_line().unwrap();
    assert!(tcgetattr(&terminal).is_ok() && std::thread::spawn(|| ()).join().is_ok());
    assert!(fs::read(&key).is_err() && by_folder().is_err() && open_terminal().is_err());
    assert!(OpenOptions::new().write(true).open(&key).is_err() && fs::remove_file(&key).is_err());
    assert!(fs::rename(&key, folder.join("moved")).is_err());
    assert_eq!(ways_out(parent), [false; 5]);
}

#[test]
fn the_key_process_can_replace_its_keys_and_cannot_touch_a_port() {
    let Some(folder) = in_copy() else { return };
    let parent = getppid().unwrap();
    let unit = folder.join("unit");
    assert!(open_terminal().is_ok() && ways_out(parent) == [true; 5]);
    let warnings = key_process(
        &unit.join("ssppd.toml"),
        std::slice::from_ref(&unit),
        &unit.join("ssppd.sock"),
    );
    assert!(warnings.is_empty(), "{warnings:?}");
    File::create_new(unit.join("new")).unwrap().sync_all().unwrap();
    fs::rename(unit.join("new"), unit.join("link.key")).unwrap();
    assert!(open_terminal().is_err() && fs::read(folder.join("other.key")).is_err());
    assert_eq!(ways_out(parent), [false; 5]);
}

#[test]
fn seccomp_alone_stops_a_file_being_emptied_and_requests_that_no_port_needs() {
    let Some(folder) = in_copy() else { return };
    let (key, terminal) = (folder.join("unit/link.key"), open_terminal().unwrap());
    let refusals = || {
        [fcntl_get_seals(&terminal).err(), ioctl_blksszget(&terminal).err()]
            .map(|error| error == Some(Errno::NOSYS))
    };
    assert_eq!(refusals(), [false; 2]);
    calls::restrict_ports(false).unwrap();
    assert_eq!(refusals(), [true; 2]);
    assert!(fs::write(&key, "").is_err() && fs::read(&key).unwrap() == b"text");
    assert!(tcgetattr(terminal.try_clone().unwrap()).is_ok());
}
