//! The flags that describe a link, and the config that they make.

use clap::builder::PossibleValuesParser;
use sspp::Suite;
use sspp_appliance::config::{Problem, value};
use sspp_appliance::engine::{Delivery, Role};
use sspp_appliance::scada::Protocol;
use sspp_appliance::serial::{Parity, SerialFormat};

pub const KEY_FILE_NAME: &str = "link.key";

#[derive(clap::Args)]
pub struct Link {
    /// dnp3 or modbus-rtu
    #[arg(long, value_parser = value::protocol)]
    protocol: Protocol,
    /// The line's speed, 300 to 115200
    #[arg(long, value_name = "N", value_parser = value::baud)]
    baud: u32,
    /// The speed to the master and the RTU [default: the line's]
    #[arg(long, value_name = "N", value_parser = value::baud)]
    plaintext_baud: Option<u32>,
    /// The line's data bits, parity and stop bits
    #[arg(long, default_value = "8N1", value_parser = value::framing)]
    framing: (Parity, u8),
    /// The same, to the master and the RTU [default: the line's]
    #[arg(long, value_name = "FRAMING", value_parser = value::framing)]
    plaintext_framing: Option<(Parity, u8)>,
    /// steady, or batched for USB adapters and packet radios
    #[arg(long, default_value = "steady", value_parser = value::delivery)]
    delivery: Delivery,
    /// 1 (encrypted), 2 (encrypted, released before it is verified), 3 (readable) or 3-unkeyed
    #[arg(long, default_value = "1", value_parser = value::suite)]
    suite: Suite,
    /// Accept that with 3-unkeyed anyone on the line can forge a command
    #[arg(long)]
    danger_allow_unkeyed: bool,
    /// No effect on a pair, which carries broadcasts under its own key like any other frame
    #[arg(long, value_name = "MODE", ignore_case = true, value_parser = broadcast_modes())]
    broadcast: Option<String>,
    /// The port to the master or RTU, on both units [default: a placeholder to edit]
    #[arg(long, value_name = "PATH")]
    plaintext_port: Option<String>,
    /// The port to the line, on both units [default: a placeholder to edit]
    #[arg(long, value_name = "PATH")]
    ciphertext_port: Option<String>,
}

fn broadcast_modes() -> PossibleValuesParser {
    PossibleValuesParser::new(["off", "group", "per-site", "signed"])
}

fn address(role: Role) -> u16 {
    match role {
        Role::Master => 1,
        Role::Field => 2,
    }
}

impl Link {
    pub fn check(&self) -> Result<(), Problem> {
        if self.suite == Suite::DangerUnkeyed && !self.danger_allow_unkeyed {
            return Err(Problem::new(
                "--suite 3-unkeyed has no key, so anyone on the line can forge a command",
                "use --suite 3, or accept that by adding --danger-allow-unkeyed",
            ));
        }
        if self.plaintext_port.is_some() && self.plaintext_port == self.ciphertext_port {
            let cause = "--plaintext-port and --ciphertext-port are the same";
            return Err(Problem::new(cause, "give two different ports"));
        }
        Ok(())
    }

    pub fn names_its_ports(&self) -> bool {
        self.plaintext_port.is_some() && self.ciphertext_port.is_some()
    }

    pub fn config(&self, role: Role) -> String {
        let plaintext = port_settings(
            // No real device, because a wrong guess could be a console or the other port.
            self.plaintext_port.as_deref().unwrap_or("/dev/serial/by-id/YOUR-PLAINTEXT-PORT"),
            self.plaintext_baud.unwrap_or(self.baud),
            self.plaintext_framing.unwrap_or(self.framing),
        );
        let ciphertext = port_settings(
            self.ciphertext_port.as_deref().unwrap_or("/dev/serial/by-id/YOUR-CIPHERTEXT-PORT"),
            self.baud,
            self.framing,
        );
        let opt_in = match self.suite {
            Suite::DangerUnkeyed => "danger_allow_unkeyed = true\n",
            _ => "",
        };
        format!(
            include_str!("ssppd.toml.template"),
            role = role.name(),
            device = if role == Role::Master { "SCADA master" } else { "RTU" },
            address = address(role),
            peer_address = address(role.other()),
            protocol = self.protocol.name(),
            suite = self.suite,
            opt_in = opt_in,
            plaintext = plaintext,
            ciphertext = ciphertext,
            delivery = self.delivery.name(),
            key_file = KEY_FILE_NAME,
        )
    }
}

fn port_settings(path: &str, baud: u32, (parity, stop_bits): (Parity, u8)) -> String {
    let framing = SerialFormat { baud, parity, stop_bits }.framing();
    format!("port = {}\nbaud = {baud}\nframing = \"{framing}\"", toml::Value::from(path))
}
