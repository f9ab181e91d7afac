//! The text of a new config.

use sspp::Suite;
use sspp_appliance::engine::{Delivery, Role, Topology};
use sspp_appliance::scada::{AddressSet, Protocol};

use super::{Unit, setting};

pub const FAR_END_COMMENT: &str = "The unit at the far end.";

/// What the units of a link have in common. Each text is TOML.
pub struct LinkText {
    pub protocol: Protocol,
    pub suite: Suite,
    pub delivery: Delivery,
    /// The port, its speed and its framing, with no line ending after the last.
    pub plaintext: String,
    pub ciphertext: String,
    /// Any other settings of `[ciphertext]`.
    pub line_settings: String,
    /// Any other sections, each after an empty line.
    pub sections: String,
}

impl LinkText {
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
