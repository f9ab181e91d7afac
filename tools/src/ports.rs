//! `ssppctl ports`.

use std::path::Path;

use serde_json::{Value, json};
use sspp_appliance::config::printable;
use sspp_appliance::port::{Listing, list_ports};

use crate::wording::Outcome;

const NO_PORTS: &str = "This machine has no serial ports. Plug in a USB adapter, or on a \
                        Raspberry Pi add `enable_uart=1` to config.txt and reboot.";

#[derive(clap::Args)]
pub struct Arguments {
    /// Print JSON, for scripts
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Outcome {
    let ports = list_ports();
    Ok(match &ports[..] {
        _ if arguments.json => as_json(&ports)?,
        [] => NO_PORTS.to_owned(),
        _ => ports.iter().map(in_words).collect::<Vec<_>>().join("\n\n"),
    })
}

fn text(path: &Path) -> String {
    printable(&path.to_string_lossy())
}

fn in_words(port: &Listing) -> String {
    let other_names = port.aliases.iter().filter(|&alias| Some(alias) != port.stable_name.as_ref());
    let mut rows = vec![format!("{}: {}", text(&port.device), port.description)];
    rows.extend(port.stable_name.iter().map(|name| format!("stable name: {}", text(name))));
    rows.extend(other_names.map(|name| format!("other name: {}", text(name))));
    rows.extend(port.driver.iter().map(|driver| format!("driver: {driver}")));
    rows.extend(port.latency_timer_ms.map(|ms| format!("latency timer: {ms} ms")));
    rows.extend(port.used_by.iter().map(|(name, id)| format!("used by: {name} (process {id})")));
    rows.extend(port.problems.iter().map(|problem| format!("warning: {problem}")));
    rows.iter().map(|row| printable(row)).collect::<Vec<_>>().join("\n  ")
}

/// Control characters are spelt out here too, since `jq -r` would hand them to a terminal.
fn as_json(ports: &[Listing]) -> serde_json::Result<String> {
    let describe = |port: &Listing| {
        let users = port.used_by.iter();
        let users = users.map(|(name, id)| json!({ "program": printable(name), "pid": id }));
        let warnings = port.problems.iter();
        let warnings =
            warnings.map(|it| json!({ "cause": printable(&it.cause), "fix": printable(&it.fix) }));
        json!({
            "device": text(&port.device),
            "stable_name": port.stable_name.as_deref().map(text),
            "aliases": Value::from_iter(port.aliases.iter().map(|alias| text(alias))),
            "description": printable(&port.description),
            "driver": port.driver.as_deref().map(printable),
            "latency_timer_ms": port.latency_timer_ms,
            "used_by": Value::from_iter(users),
            "warnings": Value::from_iter(warnings),
        })
    };
    serde_json::to_string_pretty(&json!({ "ports": Value::from_iter(ports.iter().map(describe)) }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_devices_text_cannot_drive_the_terminal() {
        let hostile = "a\x1b[2J\u{9b}\nb";
        let port = Listing {
            device: "/dev/ttyUSB0".into(),
            stable_name: Some(hostile.into()),
            aliases: vec![hostile.into()],
            description: hostile.into(),
            driver: None,
            latency_timer_ms: None,
            used_by: vec![(hostile.into(), 7)],
            problems: Vec::new(),
        };
        let words = in_words(&port);
        assert_eq!(words.matches(char::is_control).collect::<String>(), "\n\n");
        let json: Value = serde_json::from_str(&as_json(&[port]).unwrap()).unwrap();
        assert_eq!(json["ports"][0]["description"], r"a\u{1b}[2J\u{9b}\nb");
    }
}
