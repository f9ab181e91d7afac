//! The text of a new config.

use sspp::Suite;
use sspp_appliance::engine::{Delivery, Role, Settings, Side, Topology};
use sspp_appliance::scada::{AddressSet, Protocol};

use super::text::Setting;
use super::{CIPHERTEXT_PLACEHOLDER, PLAINTEXT_PLACEHOLDER, Unit, setting};

pub const FAR_END_COMMENT: &str = "The unit at the far end.";
/// The template has a place of its own for each.
const PLACED_LINE_SETTINGS: [&str; 5] = ["port", "baud", "framing", "delivery", "topology"];

/// What the units of a link have in common. Each text is TOML.
pub struct LinkText {
    protocol: Protocol,
    suite: Suite,
    delivery: Delivery,
    /// The port, its speed and its framing, with no line ending after the last.
    plaintext: String,
    ciphertext: String,
    /// Any other settings of `[ciphertext]`.
    line_settings: String,
    /// Any other sections, each after an empty line.
    sections: String,
}

impl LinkText {
    /// `written` are those that the text is to have as they stand, and `settings` gives the rest.
    pub fn new(settings: &Settings, written: Vec<Setting>) -> Self {
        let lines = |section: &str, is_wanted: &dyn Fn(&str) -> bool| -> String {
            let wanted = written.iter().filter(|it| it.section == section && is_wanted(&it.name));
            wanted.filter_map(Setting::line).collect()
        };
        let port = |section, side, placeholder: &str| {
            let format = settings.format(side);
            let line = |name, default: toml::Value| match lines(section, &|it| it == name) {
                line if line.is_empty() => setting(name, default),
                line => line,
            };
            line("port", placeholder.into())
                + &line("baud", format.baud.into())
                + line("framing", format.framing().into()).trim_end()
        };
        let whole = |section| match lines(section, &|_| true) {
            lines if lines.is_empty() => lines,
            lines => format!("\n[{section}]\n{lines}"),
        };
        Self {
            protocol: settings.protocol,
            suite: settings.session.suite,
            delivery: settings.delivery,
            plaintext: port("plaintext", Side::Plaintext, PLAINTEXT_PLACEHOLDER),
            ciphertext: port("ciphertext", Side::Ciphertext, CIPHERTEXT_PLACEHOLDER),
            line_settings: lines("ciphertext", &|name| !PLACED_LINE_SETTINGS.contains(&name)),
            sections: whole("session") + &whole("modbus"),
        }
    }

    pub fn config(&self, unit: &Unit) -> String {
        let opt_in = match self.suite {
            Suite::DangerUnkeyed => "danger_allow_unkeyed = true\n",
            _ => "",
        };
        let (line, topology) = match unit.topology {
            Topology::PointToPoint => ("a point-to-point link", String::new()),
            shared => ("a multi-drop line", setting("topology", shared.name())),
        };
        let broadcast = unit.broadcast.map(|mode| setting("broadcast", mode.name()));
        format!(
            include_str!("../ssppd.toml.template"),
            role = unit.role.name(),
            line = line,
            device = if unit.role == Role::Master { "SCADA master" } else { "RTU" },
            address = unit.address,
            protocol = self.protocol.name(),
            suite = self.suite,
            opt_in = opt_in,
            broadcast = broadcast.unwrap_or_default(),
            plaintext = self.plaintext,
            ciphertext = self.ciphertext,
            delivery = self.delivery.name(),
            topology = topology,
            line_settings = self.line_settings,
            session = self.sections,
            peers = unit.peers.trim_end(),
        )
    }
}

pub fn master_comment(site: &str, scada_addresses: &AddressSet) -> String {
    format!("The master unit, which knows this site as {site}: {scada_addresses}.")
}
