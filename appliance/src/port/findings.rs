//! Every problem with a port, including those that would begin at the next boot, so that one visit
//! can fix them all. The daemon reports only the first.

use std::fs;
use std::path::Path;

use super::hardware::Hardware;
use super::host::{Host, is_pty};
use super::inspect::{check_access, check_available, problems};
use super::naming::unstable_name;
use super::openers::{Opener, users};
use super::spec::Spec;
use super::tcp::endpoint_warnings;
use super::{console, driver, getty, latency};
use crate::config::{Config, Problem, SetupError};

/// Opens neither port.
pub fn port_warnings(config: &Config) -> Vec<SetupError> {
    let serial = problems(config, |host, side, path| of_path(host, path, &Spec::new(config, side)));
    serial.into_iter().chain(endpoint_warnings(config)).collect()
}

/// What would take a port at the next boot, though it is not using one now.
pub(super) fn next_boot_warnings(config: &Config) -> Vec<SetupError> {
    problems(config, |host, _, path| at_next_boot(host, path))
}

fn at_next_boot(host: &Host, path: &Path) -> Vec<Problem> {
    let Ok(node) = path.canonicalize() else { return Vec::new() };
    console::at_next_boot(host, &node).into_iter().chain(getty::enabled(host, &node)).collect()
}

fn of_path(host: &Host, path: &Path, spec: &Spec) -> Vec<Problem> {
    let is_uart = |node: &_| fs::metadata(node).is_ok_and(|device| !is_pty(&device));
    let obstacle = || check_available(host, path).err();
    let Some(node) = path.canonicalize().ok().filter(is_uart) else {
        return Vec::from_iter(obstacle());
    };
    let users: Vec<_> = users(host, &node).collect();
    let mut problems = of_node(host, &node, &users);
    // A lock whose holder is out of our sight, as from inside a container.
    if problems.is_empty() {
        problems.extend(obstacle());
    }
    problems.extend(missing_hardware(host, &node));
    if let Some(hardware) = Hardware::of(host, &node) {
        problems.extend(driver::unsupported_settings(&hardware, &node, spec));
    }
    problems.extend(unstable_name(host, path));
    problems
}

/// `node` has no symbolic link in it.
pub(super) fn of_node(host: &Host, node: &Path, users: &[Opener]) -> Vec<Problem> {
    // A login's shell and its children are one obstacle, not many.
    let user = users.iter().find(|user| user.is_getty()).or(users.first());
    let is_getty_running = user.is_some_and(Opener::is_getty);
    let problems = [
        console::active(host, node).or_else(|| console::at_next_boot(host, node)),
        user.map(|user| user.problem(host, node)),
        getty::enabled(host, node).filter(|_| !is_getty_running),
        // A getty takes the port from its group, so joining the group would not help.
        check_access(node).err().filter(|_| user.is_none()),
        latency::slow_timer(host, node),
    ];
    problems.into_iter().flatten().collect()
}

pub(super) fn missing_hardware(host: &Host, node: &Path) -> Option<Problem> {
    Hardware::of(host, node)?.is_phantom().then(|| {
        let cause = format!("{} has no serial hardware (UART) behind it", node.display());
        Problem::new(cause, "give a port that `ssppctl ports` lists")
    })
}

#[cfg(test)]
mod tests {
    use super::super::mock_host::MockHost;
    use super::*;
    use crate::serial::Parity;

    fn assert_causes(mock: &MockHost, path: &Path, parity: Parity, expected: &[&str]) {
        let mut spec = Spec::plain(9600);
        spec.format.parity = parity;
        let problems = of_path(&mock.host, path, &spec);
        assert_eq!(problems.len(), expected.len(), "{problems:?}");
        for (problem, words) in problems.iter().zip(expected) {
            assert!(problem.cause.contains(words), "{problem}");
        }
    }

    #[test]
    fn a_new_raspberry_pi_shows_all_its_faults_at_once() {
        let mock = MockHost::new();
        let node = mock.add_driven_uart("ttyS0", "bcm2835-aux-uart");
        let alias = mock.link("dev/serial0", &node);
        assert_causes(&mock, &alias, Parity::None, &[]);
        mock.write("proc/cmdline", "console=ttyS0,115200");
        mock.write("run/systemd/generator/getty.target.wants/serial-getty@ttyS0.service", "");
        assert_causes(&mock, &alias, Parity::Even, &["console", "enabled to start", "no parity"]);
        assert!(at_next_boot(&mock.host, &alias).iter().any(|it| it.cause.contains("enabled")));
        mock.write("proc/5000000/comm", "agetty");
        mock.link("proc/5000000/fd/0", &node);
        assert_causes(&mock, &alias, Parity::None, &["console", "in use by agetty"]);
    }

    #[test]
    fn an_adapter_as_it_leaves_the_factory_is_slow_and_needs_a_stable_name() {
        let mock = MockHost::new();
        let node = mock.plug("ttyUSB0", "1-1", 0, None);
        assert_causes(&mock, &node, Parity::None, &["timer of 16 ms", "a different adapter"]);
    }

    #[test]
    fn a_port_with_no_chip_is_named() {
        let mock = MockHost::new();
        let node = mock.add_uart("ttyS3", "4:67");
        mock.write("sys/class/tty/ttyS3/type", "0\n");
        assert_causes(&mock, &node, Parity::None, &["no serial hardware"]);
    }
}
