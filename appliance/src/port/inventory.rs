//! The machine's UARTs, from /sys, /proc and /dev alone. libserialport's list would open each 8250
//! port to see whether it is real, which raises RTS.

use std::path::{Path, PathBuf};

use super::hardware::Hardware;
use super::host::{Host, entries};
use super::identity::Identity;
use super::naming::{links_to, stable_folder};
use super::{findings, latency, openers};
use crate::config::Problem;

const ALIAS_FOLDERS: [&str; 3] = ["", "serial/by-id", "serial/by-path"];

/// Its text comes from devices and other programs, and is not yet fit for a terminal.
pub struct Listing {
    pub device: PathBuf,
    /// The one to put in a config. A USB adapter has none without udev.
    pub stable_name: Option<PathBuf>,
    /// Every symbolic link to the device.
    pub aliases: Vec<PathBuf>,
    pub description: String,
    pub driver: Option<String>,
    pub latency_timer_ms: Option<u32>,
    /// The name and id of each process that has it.
    pub used_by: Vec<(String, u32)>,
    pub problems: Vec<Problem>,
}

pub fn list_ports() -> Vec<Listing> {
    list(&Host::real())
}

fn list(host: &Host) -> Vec<Listing> {
    let terminals = entries(&host.sys.join("class/tty"));
    let mut names: Vec<_> = terminals.iter().filter_map(|it| it.file_name()?.to_str()).collect();
    // So that ttyS2 comes before ttyS10.
    names.sort_by_key(|name| (name.trim_end_matches(|c: char| c.is_ascii_digit()), name.len()));
    names.into_iter().filter_map(|name| describe(host, &host.dev.join(name))).collect()
}

fn describe(host: &Host, node: &Path) -> Option<Listing> {
    let hardware = Hardware::of(host, node).filter(|hardware| !hardware.is_phantom())?;
    let folders = ALIAS_FOLDERS.map(|folder| host.dev.join(folder));
    let aliases: Vec<_> = folders.iter().flat_map(|folder| links_to(node, folder)).collect();
    let stable_name = stable_name(host, node, &aliases);
    let mut users: Vec<_> = openers::users(host, node).collect();
    let used_by = users.iter().map(|user| (user.name.clone(), user.id)).collect();
    // That is what the port is for.
    users.retain(|user| user.name != "ssppd");
    let mut problems = findings::of_node(host, node, &users);
    problems.extend(stable_name.is_none().then(|| {
        let cause = format!("{} has no stable name", node.display());
        Problem::new(cause, "install udev, which makes the names in /dev/serial")
    }));
    Some(Listing {
        device: node.to_owned(),
        stable_name,
        aliases,
        description: hardware.description(),
        driver: hardware.driver(),
        latency_timer_ms: latency::timer_ms(host, node),
        used_by,
        problems,
    })
}

fn stable_name(host: &Host, node: &Path, aliases: &[PathBuf]) -> Option<PathBuf> {
    let within = |folder: &Path| aliases.iter().find(|it| it.parent() == Some(folder)).cloned();
    match Identity::of(host, node).ok()? {
        adapter @ Identity::Usb(_) => within(&stable_folder(host, &adapter))
            .or_else(|| within(&host.dev.join("serial/by-path")))
            .or_else(|| within(&host.dev)),
        // A Raspberry Pi's `serial0` stays with the pins when an overlay changes their UART.
        _ => within(&host.dev).or_else(|| Some(node.to_owned())),
    }
}

#[cfg(test)]
mod tests {
    use super::super::mock_host::MockHost;
    use super::*;

    #[test]
    fn only_real_uarts_are_listed_and_in_order_of_number() {
        let mock = MockHost::new();
        let [tenth, second, _] = ["ttyS10", "ttyS2", "ttyS3"].map(|it| mock.add_uart(it, "4:66"));
        mock.write("sys/class/tty/ttyS2/type", "4\n");
        mock.write("sys/class/tty/ttyS3/type", "0\n");
        mock.write("sys/class/tty/tty1/dev", "4:1\n");
        mock.write("dev/tty1", "");
        let names: Vec<_> = list(&mock.host).into_iter().map(|port| port.stable_name).collect();
        assert_eq!(names, [Some(second), Some(tenth)]);
    }

    #[test]
    fn a_raspberry_pis_pins_go_by_their_alias() {
        let mock = MockHost::new();
        let alias = mock.link("dev/serial0", &mock.add_driven_uart("ttyS0", "bcm2835-aux-uart"));
        let port = list(&mock.host).remove(0);
        assert_eq!(port.stable_name.unwrap().as_os_str(), alias.as_os_str());
        assert_eq!(port.driver.unwrap(), "bcm2835-aux-uart");
        assert!(port.description.contains("mini UART"));
    }

    #[test]
    fn an_adapter_goes_by_its_serial_number_or_else_its_socket() {
        let mock = MockHost::new();
        let links = [(0, Some("FT0AAAAA")), (1, None)].map(|(number, serial)| {
            let node = mock.plug(&format!("ttyUSB{number}"), &format!("1-{number}"), 0, serial);
            ["id", "path"].map(|by| mock.link(&format!("dev/serial/by-{by}/{number}"), &node))
        });
        mock.plug("ttyUSB2", "1-2", 0, None);
        let ports = list(&mock.host);
        assert_eq!(ports[0].description, "USB adapter 0403:6001, serial number FT0AAAAA");
        assert_eq!((&ports[0].aliases[..], ports[0].latency_timer_ms), (&links[0][..], Some(16)));
        let names: Vec<_> = ports.iter().map(|port| port.stable_name.as_ref()).collect();
        assert_eq!(names, [Some(&links[0][0]), Some(&links[1][1]), None]);
        assert!(ports[2].problems.iter().any(|it| it.cause.ends_with("has no stable name")));
    }

    #[test]
    fn any_user_but_the_daemon_is_a_problem() {
        let mock = MockHost::new();
        mock.link("proc/5000000/fd/3", &mock.add_uart("ttyS1", "4:65"));
        for (name, problem_count) in [("ssppd", 0), ("minicom", 1)] {
            mock.write("proc/5000000/comm", name);
            let port = list(&mock.host).remove(0);
            assert_eq!(port.used_by, [(name.to_owned(), 5_000_000)]);
            assert_eq!(port.problems.len(), problem_count);
        }
    }
}
