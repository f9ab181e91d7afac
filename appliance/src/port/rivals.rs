//! Who else uses a UART: the kernel as its console, a login prompt, or any other program.

use std::fs;
use std::path::Path;

use rustix::fs::{major, minor};

use super::host::{Host, attribute, entries};
use crate::config::Problem;

/// In `/proc/PID/stat`, counted from the field after the program's name.
const CONTROLLING_TERMINAL_FIELD: usize = 4;

/// `node` has no symbolic link in it.
pub(super) fn check_no_rival(host: &Host, node: &Path) -> Result<(), Problem> {
    console(host, node).or_else(|| program(host, node)).map_or(Ok(()), Err)
}

/// Aliases count, such as the Raspberry Pi's `serial0`.
fn is_name_of(host: &Host, node: &Path, name: &str) -> bool {
    host.dev.join(name).canonicalize().is_ok_and(|named| named == node)
}

fn console(host: &Host, node: &Path) -> Option<Problem> {
    let command_line = attribute(&host.proc, "cmdline").unwrap_or_default();
    let asked_for = command_line.split_whitespace().find(|word| {
        let name = word.strip_prefix("console=").and_then(|value| value.split(',').next());
        name.is_some_and(|name| is_name_of(host, node, name))
    });
    let active = attribute(&host.sys, "class/tty/console/active").unwrap_or_default();
    let fix = match asked_for {
        Some(word) => format!("remove `{word}` from the kernel's command line, and reboot"),
        None if active.split_whitespace().any(|name| is_name_of(host, node, name)) => {
            "put `console=tty1` on the kernel's command line, and reboot".to_owned()
        }
        None => return None,
    };
    Some(Problem::new(format!("{} is a kernel console", node.display()), fix))
}

fn program(host: &Host, node: &Path) -> Option<Problem> {
    let number = host.sysfs_folder(node).and_then(|folder| attribute(&folder, "dev"));
    entries(&host.proc).into_iter().find_map(|process| {
        let id: u32 = process.file_name()?.to_str()?.parse().ok()?;
        let name = attribute(&process, "comm").filter(|_| id != std::process::id())?;
        let is_getty = name.ends_with("getty");
        // Another user's descriptors are hidden, but its terminal and its arguments are not.
        let uses_it = holds_open(&process, node)
            || (number.is_some() && controlling_terminal(&process) == number)
            || (is_getty && has_as_argument(host, &process, node));
        let terminal = node.file_name()?.to_string_lossy();
        let fix = match name.as_str() {
            _ if !uses_it => return None,
            _ if is_getty => format!("run `systemctl mask --now serial-getty@{terminal}`"),
            "ModemManager" => "run `systemctl mask --now ModemManager`".to_owned(),
            _ => "stop that program, or give another port".to_owned(),
        };
        Some(Problem::new(format!("{} is in use by {name} (process {id})", node.display()), fix))
    })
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
    arguments.split('\0').any(|argument| is_name_of(host, node, argument))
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
        check_no_rival(&mock.host, &mock.add_uart("ttyS10", "4:74\n")).unwrap();
        check_no_rival(&mock.host, &node).unwrap_err().to_string()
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
}
