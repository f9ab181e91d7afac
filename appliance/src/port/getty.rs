//! Login prompts that init would start on a port, and how to stop one.

use std::fs;
use std::path::Path;

use super::host::{Host, attribute, entries};
use crate::config::Problem;

/// In systemd's order of precedence.
const UNIT_FOLDERS: [&str; 5] = [
    "etc/systemd/system",
    "run/systemd/system",
    "run/systemd/generator",
    "usr/lib/systemd/system",
    "lib/systemd/system",
];
const INITTAB_REMEDY: &str = "remove its line from /etc/inittab, and run `kill -HUP 1`";

/// Whether or not it runs just now. `node` has no symbolic link in it.
pub(super) fn enabled(host: &Host, node: &Path) -> Option<Problem> {
    let cause = format!("{} has a login prompt (getty) that is enabled to start", node.display());
    Some(Problem::new(cause, remedy_for_enabled(host, node)?))
}

/// `process` is the getty's folder in /proc.
pub(super) fn remedy_for_running(host: &Host, node: &Path, process: &Path) -> String {
    let groups = attribute(process, "cgroup").unwrap_or_default();
    let unit = groups.split(['/', '\n']).find_map(|unit| getty_on(host, node, unit));
    unit.map(masking).or_else(|| remedy_for_enabled(host, node)).unwrap_or_else(|| {
        masking(&format!("serial-getty@{}", node.file_name().unwrap_or_default().to_string_lossy()))
    })
}

fn remedy_for_enabled(host: &Host, node: &Path) -> Option<String> {
    let in_inittab = || is_in_inittab(host, node).then(|| INITTAB_REMEDY.to_owned());
    wanted_unit(host, node).as_deref().map(masking).or_else(in_inittab)
}

/// Disabling is not enough: systemd starts one on every kernel console.
fn masking(unit: &str) -> String {
    format!("run `systemctl mask --now {unit}`")
}

/// The unit's name without `.service`, if it is a getty for this port.
fn getty_on<'a>(host: &Host, node: &Path, unit: &'a str) -> Option<&'a str> {
    let name = unit.strip_suffix(".service")?;
    let (template, instance) = name.split_once('@')?;
    let port = instance.replace('-', "/").replace("\\x2d", "-");
    (template.ends_with("getty") && host.is_name_of(node, &port)).then_some(name)
}

fn wanted_unit(host: &Host, node: &Path) -> Option<String> {
    let folders = UNIT_FOLDERS.iter().flat_map(|folder| entries(&host.root.join(folder)));
    let lists = folders
        .filter(|list| list.extension().is_some_and(|kind| kind == "wants" || kind == "requires"));
    lists.flat_map(|list| entries(&list)).find_map(|link| {
        let unit = getty_on(host, node, link.file_name()?.to_str()?)?;
        (!is_masked(host, unit)).then(|| unit.to_owned())
    })
}

fn is_masked(host: &Host, unit: &str) -> bool {
    let template = unit.split_inclusive('@').next().unwrap_or(unit);
    let files = [unit, template].into_iter().flat_map(|name| {
        UNIT_FOLDERS.map(|folder| host.root.join(folder).join(format!("{name}.service")))
    });
    // A mask is an empty file, or a link to /dev/null.
    files.filter_map(|file| fs::metadata(file).ok()).next().is_some_and(|file| file.len() == 0)
}

/// systemd ignores the file, which an upgraded machine may still have.
fn is_in_inittab(host: &Host, node: &Path) -> bool {
    let starts_getty = |line: &str| match *line.trim().splitn(4, ':').collect::<Vec<_>>() {
        // BusyBox takes the id for the port.
        [id, _, action, command] if !id.starts_with('#') && action != "off" => {
            command.contains("getty")
                && command.split_whitespace().chain([id]).any(|name| host.is_name_of(node, name))
        }
        _ => false,
    };
    !host.root.join("run/systemd/system").exists()
        && attribute(&host.root, "etc/inittab").is_some_and(|table| table.lines().any(starts_getty))
}

#[cfg(test)]
mod tests {
    use super::super::mock_host::MockHost;
    use super::*;

    const TEMPLATE: &str = "/lib/systemd/system/serial-getty@.service";

    #[test]
    fn an_enabled_unit_is_found_under_any_name_until_it_is_masked() {
        for (folder, unit, mask) in [
            ("etc/systemd/system", "serial-getty@ttyS1", "serial-getty@ttyS1"),
            ("run/systemd/generator", "serial-getty@serial0", "serial-getty@"),
            ("usr/lib/systemd/system", "getty@serial-by\\x2did-a", "getty@serial-by\\x2did-a"),
        ] {
            let mock = MockHost::new();
            let node = mock.add_uart("ttyS1", "4:65");
            mock.link("dev/serial0", &node);
            mock.link("dev/serial/by-id/a", &node);
            mock.link(&format!("{folder}/getty.target.wants/{unit}.service"), Path::new(TEMPLATE));
            assert!(enabled(&mock.host, &mock.add_uart("ttyS10", "4:74")).is_none());
            assert_eq!(enabled(&mock.host, &node).unwrap().fix, masking(unit));
            mock.link(&format!("etc/systemd/system/{mask}.service"), Path::new("/dev/null"));
            assert!(enabled(&mock.host, &node).is_none());
        }
    }

    #[test]
    fn inittab_counts_unless_the_line_is_off_or_systemd_runs() {
        let mock = MockHost::new();
        let node = mock.add_uart("ttyS1", "4:65");
        for (line, is_enabled) in [
            ("#T0:23:respawn:/sbin/getty -L ttyS1 9600 vt100", false),
            ("T0:23:off:/sbin/getty -L ttyS1 9600 vt100", false),
            ("T0:23:respawn:/sbin/getty -L ttyS1 9600 vt100", true),
            ("ttyS1::respawn:/sbin/getty -L 0 - vt100", true),
        ] {
            mock.write("etc/inittab", line);
            let fix = enabled(&mock.host, &node).map(|problem| problem.fix);
            assert_eq!(fix.as_deref(), is_enabled.then_some(INITTAB_REMEDY), "{line}");
        }
        mock.write("run/systemd/system/any.service", "[Unit]");
        assert!(enabled(&mock.host, &node).is_none());
    }

    #[test]
    fn a_running_getty_is_stopped_by_the_name_of_its_own_unit() {
        let mock = MockHost::new();
        let node = mock.add_uart("ttyS1", "4:65");
        mock.link("dev/serial0", &node);
        let groups = mock.write("proc/9/cgroup", "0::/system.slice/serial-getty@serial0.service\n");
        let fix = remedy_for_running(&mock.host, &node, groups.parent().unwrap());
        assert_eq!(fix, "run `systemctl mask --now serial-getty@serial0`");
    }
}
