//! A simulated unit's config file, for a line whose settings are changed as it runs.

use std::path::Path;

use sspp_appliance::config::remote::Editor;
use sspp_appliance::config::saved::ConfigText;
use sspp_appliance::config::{Config, SetupError};
use sspp_appliance::engine::{Edit, Edited, Objection, Rejection, Settings};

use crate::disk::{Disk, DiskFault};

const PATH: &str = "ssppd.toml";

/// With the suite, the speeds and the kind of line, and defaults for the rest.
pub(crate) fn text_of(settings: &Settings) -> String {
    let Settings { session, ciphertext_wiring: wiring, .. } = settings;
    let redundancy = settings.redundancy.map(|it| format!("redundancy = '{}'", it.name()));
    let peers = settings.peers.iter().map(|peer| {
        let routes = settings.is_multi_drop_master();
        let addresses = routes.then(|| format!("scada_addresses = '{}'\n", peer.scada_addresses));
        format!(
            "[[peer]]\naddress = {}\nkey_file = 'key'\n{}",
            peer.address,
            addresses.unwrap_or_default()
        )
    });
    let lines = [
        format!("format = 1\nrole = '{}'\naddress = {}", settings.role.name(), session.address),
        format!("protocol = '{}'\nsuite = '{}'", settings.protocol.name(), session.suite),
        format!("broadcast = '{}'\n{}", settings.broadcast.name(), redundancy.unwrap_or_default()),
        format!("[plaintext]\nport = 'a'\nbaud = {}", settings.plaintext.baud),
        format!("[ciphertext]\nport = 'b'\nbaud = {}", settings.ciphertext.baud),
        format!("topology = '{}'\nduplex = '{}'", settings.topology.name(), settings.duplex.name()),
        format!(
            "keying = '{}'\nrts_lead_ms = {}",
            wiring.keying.name(),
            wiring.rts_lead.as_millis()
        ),
        format!("rts_tail_ms = {}", wiring.rts_tail.as_millis()),
    ];
    Vec::from_iter(lines.into_iter().chain(peers)).join("\n")
}

fn parse(text: &str) -> Result<Config, SetupError> {
    Config::parse(Path::new(PATH), text)
}

impl Disk {
    /// What its unit would start with, if it has a config.
    pub fn settings(&self) -> Option<Settings> {
        Some(parse(self.config.as_ref()?).expect("no edit leaves a config invalid").settings)
    }

    pub(crate) fn edit(&mut self, edit: Edit) -> Result<Edited, Rejection> {
        let saved = self.config.clone().ok_or(Objection::CannotStore)?;
        let editor = Editor { text: ConfigText { path: PATH.into(), saved }, parse: &parse };
        let Edited { config: text, is_changed } = editor.edit(edit).map_err(|(it, _)| it)?;
        let config = parse(&text).expect("the editor has parsed it").settings;
        if is_changed && !matches!(edit, Edit::Preview(_)) {
            if self.fault != DiskFault::ReadOnly {
                (self.config, self.writes) = (Some(text), self.writes + 1);
            }
            if self.fault != DiskFault::None {
                return Err(Objection::CannotStore.into());
            }
        }
        Ok(Edited { config, is_changed })
    }
}
