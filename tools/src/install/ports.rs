//! The ports in the installed config.

use std::error::Error;
use std::path::Path;

use sspp_appliance::config::{Config, Problem, TcpPort};

use crate::unit::edit::{self, Setting};
use crate::unit::text::ConfigText;
use crate::unit::{CIPHERTEXT_PLACEHOLDER, DANGER_ALLOW_REMOTE, PLAINTEXT_PLACEHOLDER};

#[derive(clap::Args)]
pub struct PortFlags {
    /// The port to the master or RTU: a path, tcp://HOST:PORT or rfc2217://HOST:PORT [default: the
    /// config's]
    #[arg(long, value_name = "PORT", value_parser = port)]
    plaintext_port: Option<String>,
    /// The port to the line [default: the config's]
    #[arg(long, value_name = "PORT", value_parser = port)]
    ciphertext_port: Option<String>,
    /// Allow a plaintext TCP port beyond loopback, where anyone on the network can send commands
    #[arg(long)]
    danger_allow_remote: bool,
}

/// In a config, a relative path would start from the installed folder.
fn port(text: &str) -> Result<String, Problem> {
    let problem = || Problem::new("not a full path", "write it like /dev/ttyAMA0");
    let is_full = TcpPort::parse(text)?.is_some() || Path::new(text).is_absolute();
    is_full.then(|| text.into()).ok_or_else(problem)
}

impl PortFlags {
    /// Returns what the user should know.
    pub fn apply(
        &self,
        text: &mut ConfigText,
        installed: Option<&Config>,
    ) -> Result<Vec<String>, Box<dyn Error>> {
        let paths = |config: &Config| {
            [&config.plaintext_port, &config.ciphertext_port]
                .map(|port| port.path.to_string_lossy().into_owned())
        };
        let sides = [
            ("plaintext", &self.plaintext_port, PLAINTEXT_PLACEHOLDER),
            ("ciphertext", &self.ciphertext_port, CIPHERTEXT_PLACEHOLDER),
        ];
        let (mut document, mut notes) = (text.document()?, Vec::new());
        let allow_remote = Setting::new(DANGER_ALLOW_REMOTE, true);
        if self.danger_allow_remote {
            allow_remote.apply(&mut document);
            text.update(&document)?;
        }
        let was_remote = installed.is_some_and(|config| !config.plaintext_port.must_be_loopback);
        let (offered, installed) = (paths(&text.parse()?), installed.map(paths));
        for (at, (side, flag, placeholder)) in sides.into_iter().enumerate() {
            let working = installed.as_ref().map(|paths| &paths[at]).filter(|p| *p != placeholder);
            let name = format!("{side}.port");
            let written = edit::get(&document, &name).and_then(|port| port.as_str());
            let is_relative = written.is_none_or(|written| port(written.trim()).is_err());
            match (flag, working) {
                (Some(port), _) => Setting::new(&name, port).apply(&mut document),
                _ if is_relative => {
                    let cause = format!(
                        "{name} is a relative path, which will not work once the config is \
                         installed"
                    );
                    let fix = format!("write its full path, or give --{side}-port");
                    return Err(text.error(Problem::new(cause, fix)).into());
                }
                _ if offered[at] != placeholder => {}
                // A placeholder would take a working unit out of service.
                (None, Some(port)) => {
                    Setting::new(&name, port).apply(&mut document);
                    if was_remote && placeholder == PLAINTEXT_PLACEHOLDER {
                        allow_remote.apply(&mut document);
                    }
                    notes.push(format!("The {side} port stays {port}."));
                }
                (None, None) => notes.push(format!(
                    "The {side} port is not set yet: run this again with --{side}-port."
                )),
            }
        }
        text.update(&document)?;
        let [plaintext, ciphertext] = paths(&text.parse()?);
        if plaintext == ciphertext {
            let cause = format!("both ports would be {plaintext}");
            return Err(Problem::new(cause, "give two different ports").into());
        }
        Ok(notes)
    }
}
