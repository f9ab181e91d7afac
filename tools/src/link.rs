//! The flags that describe a link, and the config that they make.

use std::error::Error;
use std::time::Duration;

use clap::error::ErrorKind;
use sspp::{Address, Suite};
use sspp_appliance::config::{
    MASTER_TIMEOUT_RANGE_MS, MAX_DELAY_RANGE_MS, Problem, check_max_delay, value,
};
use sspp_appliance::engine::{Delivery, Role, Settings};
use sspp_appliance::scada::Protocol;
use sspp_appliance::serial::{Parity, SerialFormat};

use crate::line_flags::LineFlags;
use crate::unit::template::LinkText;
use crate::unit::text::Setting;
use crate::unit::{CONFIG_FILE_NAME, MASTER_ADDRESS};

/// A flag that is left out has its default on a new link, and changes nothing on an old one.
#[derive(clap::Args)]
pub struct Link {
    /// dnp3, modbus-rtu or modbus-ascii
    #[arg(long, required = true, value_parser = value::protocol)]
    pub protocol: Option<Protocol>,
    /// The line's speed, 300 to 115200
    #[arg(long, required = true, value_name = "N", value_parser = value::baud)]
    baud: Option<u32>,
    /// The speed to the master and the RTU [default: the line's]
    #[arg(long, value_name = "N", value_parser = value::baud)]
    plaintext_baud: Option<u32>,
    /// The line's data bits, parity and stop bits [default: 8N1]
    #[arg(long, value_parser = value::framing)]
    framing: Option<(Parity, u8)>,
    /// The same, to the master and the RTU; Modbus ASCII may have 7 data bits [default: the line's]
    #[arg(long, value_name = "FRAMING")]
    plaintext_framing: Option<String>,
    /// steady, or batched for USB adapters and packet radios [default: steady]
    #[arg(long, value_parser = value::delivery)]
    delivery: Option<Delivery>,
    /// 1 (encrypted), 2 (encrypted, released before it is verified), 3 (readable), 3-unkeyed,
    /// compact (encrypted, and quicker than 1) or compact-cut-through (quickest; the device must
    /// check its CRC) [default: compact]
    #[arg(long, value_parser = value::suite)]
    pub suite: Option<Suite>,
    /// The length of a compact suite's MAC, 8 to 16 [default: 8]
    #[arg(long, value_name = "N")]
    tag_bytes: Option<String>,
    /// How late a frame may be, and the longest that a broadcast may hold the line [default: 3000]
    #[arg(long, value_name = "MS")]
    #[arg(value_parser = |text: &str| value::number(text, MAX_DELAY_RANGE_MS))]
    pub max_delay_ms: Option<u64>,
    /// How long the Modbus master waits for a reply, so that none reaches it after it has given up
    #[arg(long, value_name = "MS")]
    #[arg(value_parser = |text: &str| value::number(text, MASTER_TIMEOUT_RANGE_MS))]
    master_timeout_ms: Option<u64>,
    /// Accept that with 3-unkeyed anyone on the line can forge a command
    #[arg(long)]
    danger_allow_unkeyed: bool,
    /// The port to the master or RTU, on every unit [default: a placeholder to edit]
    #[arg(long, value_name = "PATH")]
    plaintext_port: Option<String>,
    /// The port to the line, on every unit [default: a placeholder to edit]
    #[arg(long, value_name = "PATH")]
    ciphertext_port: Option<String>,
    #[command(flatten)]
    line: LineFlags,
}

impl Link {
    /// Returns the settings that the flags give a new link, with no peers to speak of.
    pub fn check(&self) -> Result<Settings, Box<dyn Error>> {
        let (protocol, baud) = self.protocol.zip(self.baud).ok_or_else(|| {
            Problem::new("there is no config to update", "give --protocol and --baud to make one")
        })?;
        let (suite, ciphertext) = (self.suite.unwrap_or(Suite::Compact), self.format(baud));
        let plaintext = self.plaintext_format(protocol, ciphertext)?;
        self.check_risks(protocol)?;
        // No rule for a line looks at the addresses.
        let address = Address::new(MASTER_ADDRESS).ok_or("the master's address is reserved")?;
        let mut settings =
            Settings::new(Role::Master, protocol, suite, (address, address), plaintext, ciphertext);
        settings.delivery = self.delivery.unwrap_or(settings.delivery);
        let session = &mut settings.session;
        session.compact_tag_len = self.tag_len(suite)?.unwrap_or(session.compact_tag_len);
        session.max_delay = self.max_delay_ms.map_or(session.max_delay, Duration::from_millis);
        check_max_delay(&settings).map_err(|problem| invalid_value("--max-delay-ms", &problem))?;
        self.line.apply(&mut settings)?;
        Ok(settings)
    }

    pub fn check_risks(&self, protocol: Protocol) -> Result<(), Problem> {
        if self.suite == Some(Suite::DangerUnkeyed) && !self.danger_allow_unkeyed {
            return Err(Problem::new(
                "--suite 3-unkeyed has no key, so anyone on the line can forge a command",
                "use --suite 3, or accept that by adding --danger-allow-unkeyed",
            ));
        }
        if self.master_timeout_ms.is_some() && !protocol.is_modbus() {
            let cause =
                "--master-timeout-ms is for Modbus; a DNP3 master knows a late reply itself";
            return Err(Problem::new(cause, "leave it out"));
        }
        if self.plaintext_port.is_some() && self.plaintext_port == self.ciphertext_port {
            let cause = "--plaintext-port and --ciphertext-port are the same";
            return Err(Problem::new(cause, "give two different ports"));
        }
        Ok(())
    }

    fn format(&self, baud: u32) -> SerialFormat {
        let (parity, stop_bits) = self.framing.unwrap_or((Parity::None, 1));
        SerialFormat { baud, parity, stop_bits }
    }

    /// What is valid depends on `--protocol`, so clap cannot parse this flag by itself.
    fn plaintext_format(
        &self,
        protocol: Protocol,
        line: SerialFormat,
    ) -> Result<SerialFormat, clap::Error> {
        let parse = |text| value::plaintext_framing(text, protocol);
        let framing =
            self.plaintext_framing.as_deref().map_or(Ok((line.parity, line.stop_bits)), parse);
        let (parity, stop_bits) = framing.map_err(|p| invalid_value("--plaintext-framing", &p))?;
        Ok(SerialFormat { baud: self.plaintext_baud.unwrap_or(line.baud), parity, stop_bits })
    }

    fn tag_len(&self, suite: Suite) -> Result<Option<usize>, clap::Error> {
        let len = self.tag_bytes.as_deref().map(|text| value::tag_len(text, suite));
        len.transpose().map_err(|problem| invalid_value("--tag-bytes", &problem))
    }

    /// What to do with a folder once it is on its unit.
    pub fn next_steps(&self) -> String {
        let names_its_ports = self.plaintext_port.is_some() && self.ciphertext_port.is_some();
        let edit = if names_its_ports { "" } else { "set both ports in ssppd.toml, then " };
        format!(
            "On each unit, {edit}run:\n  \
             ssppctl check --config {CONFIG_FILE_NAME}\n  \
             ssppd --config {CONFIG_FILE_NAME}\n\
             Or, to run it as a service:\n  \
             ssppctl install FOLDER --line NAME"
        )
    }

    /// The setting of each flag that was given. `suite` is the one that the link is to have.
    pub fn given(&self, suite: Suite) -> Result<Vec<Setting>, clap::Error> {
        // From the flag's own text, since a `SerialFormat` shows 7E1 as the 8N1 that carries it.
        let plaintext_framing = self
            .plaintext_framing
            .as_ref()
            .map(|text| text.to_ascii_uppercase().replace(|c: char| !c.is_alphanumeric(), ""));
        let is_unkeyed = suite == Suite::DangerUnkeyed;
        let opt_in = Setting::new("", "danger_allow_unkeyed", is_unkeyed.then_some(true));
        let all = [
            Setting::given("", "protocol", self.protocol.map(Protocol::name)),
            Setting::given("", "suite", self.suite.map(Suite::name)),
            self.suite.map(|_| opt_in),
            Setting::given("plaintext", "port", self.plaintext_port.as_deref()),
            Setting::number("plaintext", "baud", self.plaintext_baud),
            Setting::given("plaintext", "framing", plaintext_framing),
            Setting::given("ciphertext", "port", self.ciphertext_port.as_deref()),
            Setting::number("ciphertext", "baud", self.baud),
            Setting::given("ciphertext", "framing", self.framing.map(|_| self.format(0).framing())),
            Setting::given("ciphertext", "delivery", self.delivery.map(Delivery::name)),
            Setting::number("session", "tag_bytes", self.tag_len(suite)?),
            Setting::number("session", "max_delay_ms", self.max_delay_ms),
            Setting::number("modbus", "master_timeout_ms", self.master_timeout_ms),
        ];
        Ok(all.into_iter().flatten().chain(self.line.given()).collect())
    }

    /// For a new link, whose `settings` are from `check`.
    pub fn text(&self, settings: &Settings) -> Result<LinkText, clap::Error> {
        Ok(LinkText::new(settings, self.given(settings.session.suite)?))
    }
}

fn invalid_value(flag: &str, problem: &Problem) -> clap::Error {
    clap::Error::raw(ErrorKind::ValueValidation, format!("invalid value for '{flag}': {problem}\n"))
}
