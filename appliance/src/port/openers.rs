//! Who else uses a UART: the kernel as its console, a login prompt, or any other program.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{major, minor};

use super::host::{Host, attribute, entries};
use super::{console, getty};
use crate::config::Problem;

/// In `/proc/PID/stat`, counted from the field after the program's name.
const CONTROLLING_TERMINAL_FIELD: usize = 4;

/// A process that has a port.
pub(super) struct Opener {
    pub name: String,
    pub id: u32,
    /// Its folder in /proc.
    process: PathBuf,
}

impl Opener {
    fn at(process: PathBuf) -> Option<Self> {
        let id = process.file_name()?.to_str()?.parse().ok()?;
        let name = attribute(&process, "comm").filter(|_| id != std::process::id())?;
        Some(Self { name, id, process })
    }

    pub fn is_getty(&self) -> bool {
        self.name.ends_with("getty")
    }

    pub fn problem(&self, host: &Host, node: &Path) -> Problem {
        let Self { name, id, process } = self;
        let fix = match name.as_str() {
            _ if self.is_getty() => getty::remedy_for_running(host, node, process),
            "ModemManager" => "run `systemctl mask --now ModemManager`".to_owned(),
            "hciattach" | "btattach" if console::is_raspberry_pi(host) => {
                "add `dtoverlay=disable-bt` to config.txt, run `systemctl disable hciuart`, and \
                 reboot"
                    .to_owned()
            }
            _ => "stop that program, or give another port".to_owned(),
        };
        Problem::new(format!("{} is in use by {name} (process {id})", node.display()), fix)
    }
}

/// `node` has no symbolic link in it.
pub(super) fn check_not_in_use(host: &Host, node: &Path) -> Result<(), Problem> {
    let program = || Some(users(host, node).next()?.problem(host, node));
    console::active(host, node).or_else(program).map_or(Ok(()), Err)
}

pub(super) fn users(host: &Host, node: &Path) -> impl Iterator<Item = Opener> {
    let number = host.sysfs_folder(node).and_then(|folder| attribute(&folder, "dev"));
    let lockers = fs::metadata(node).map(|device| lockers(host, &device)).unwrap_or_default();
    entries(&host.proc).into_iter().filter_map(Opener::at).filter(move |user| {
        // Another user's descriptors are hidden, but its locks, terminal and arguments are not.
        holds_open(&user.process, node)
            || lockers.contains(&Some(user.id))
            || (number.is_some() && controlling_terminal(&user.process) == number)
            || (user.is_getty() && has_as_argument(host, &user.process, node))
    })
}

/// The process behind each lock on a device, where the kernel names one.
pub(super) fn lockers(host: &Host, device: &Metadata) -> Vec<Option<u32>> {
    let inode = format!("{:02x}:{:02x}:{}", major(device.dev()), minor(device.dev()), device.ino());
    let locks = attribute(&host.proc, "locks").unwrap_or_default();
    let fields = locks.split_whitespace();
    let before_inode = fields.clone().zip(fields.skip(1)).filter(|&(_, next)| next == inode);
    before_inode.map(|(id, _)| id.parse().ok()).collect()
}

fn holds_open(process: &Path, node: &Path) -> bool {
    entries(&process.join("fd")).iter().any(|link| fs::read_link(link).is_ok_and(|to| to == node))
}

/// As `MAJOR:MINOR`.
fn controlling_terminal(process: &Path) -> Option<String> {
    let status = attribute(process, "stat")?;
    let (_, after_name) = status.rsplit_once(')')?;
    let number = after_name.split_whitespace().nth(CONTROLLING_TERMINAL_FIELD)?.parse().ok()?;
    Some(format!("{}:{}", major(number), minor(number)))
}

fn has_as_argument(host: &Host, process: &Path, node: &Path) -> bool {
    let arguments = attribute(process, "cmdline").unwrap_or_default();
    arguments.split('\0').any(|argument| host.is_name_of(node, argument))
}

#[cfg(test)]
mod tests {
    use super::super::mock_host::MockHost;
    use super::*;

    /// Above the kernel's limit, so never the test's own.
    const PROCESS: &str = "proc/5000000";

    /// The complaint about ttyS1, on a machine that has none about ttyS10.
    fn complaint(arrange: impl Fn(&MockHost, &Path)) -> String {
        let mock = MockHost::new();
        let node = mock.add_uart("ttyS1", "4:65\n");
        arrange(&mock, &node);
        check_not_in_use(&mock.host, &mock.add_uart("ttyS10", "4:74\n")).unwrap();
        check_not_in_use(&mock.host, &node).unwrap_err().to_string()
    }

    #[test]
    fn a_console_is_refused_under_its_alias() {
        let message = complaint(|mock, node| {
            mock.link("dev/serial0", node);
            mock.write("proc/cmdline", "console=serial0,115200 console=tty1 rootwait\n");
        });
        assert!(message.contains("kernel console. Fix: remove `console=serial0,115200` from"));
    }

    #[test]
    fn a_console_that_the_firmware_chose_is_refused() {
        let message =
            complaint(|mock, _| drop(mock.write("sys/class/tty/console/active", "tty0 ttyS1\n")));
        assert!(message.contains("is a kernel console"));
    }

    #[test]
    fn a_getty_is_known_by_its_arguments() {
        let message = complaint(|mock, _| {
            mock.write(&format!("{PROCESS}/comm"), "agetty\n");
            mock.write(&format!("{PROCESS}/cmdline"), "/sbin/agetty\0-L\0ttyS1\0vt220\0");
        });
        assert!(message.contains("agetty (process 5000000)"));
        assert!(message.contains("systemctl mask --now serial-getty@ttyS1"));
    }

    #[test]
    fn a_login_is_known_by_its_terminal() {
        let message = complaint(|mock, _| {
            mock.write(&format!("{PROCESS}/comm"), "a) b\n");
            mock.write(&format!("{PROCESS}/stat"), "5000000 (a) b) S 1 7 7 1089 7 4194560\n");
        });
        assert!(message.contains("in use by a) b"));
    }

    #[test]
    fn another_program_is_known_by_its_descriptor() {
        let message = complaint(|mock, node| {
            mock.write(&format!("{PROCESS}/comm"), "ModemManager\n");
            mock.link(&format!("{PROCESS}/fd/9"), node);
        });
        assert!(message.contains("systemctl mask --now ModemManager"));
    }

    #[test]
    fn another_users_program_is_known_by_its_lock() {
        let message = complaint(|mock, node| {
            let file = fs::metadata(node).unwrap();
            let inode =
                format!("{:02x}:{:02x}:{}", major(file.dev()), minor(file.dev()), file.ino());
            mock.write("proc/locks", &format!("1: FLOCK  ADVISORY  WRITE 5000000 {inode} 0 EOF\n"));
            mock.write(&format!("{PROCESS}/comm"), "picocom\n");
        });
        assert!(message.contains("in use by picocom (process 5000000)"));
    }

    #[test]
    fn a_raspberry_pis_bluetooth_is_moved_off_the_port() {
        let message = complaint(|mock, node| {
            mock.make_raspberry_pi();
            mock.write(&format!("{PROCESS}/comm"), "hciattach\n");
            mock.link(&format!("{PROCESS}/fd/3"), node);
        });
        assert!(message.contains("dtoverlay=disable-bt"));
    }
}
