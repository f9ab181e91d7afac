//! The flags that describe a link, and the config that they make.

use std::error::Error;
use std::path::Path;

use clap::error::ErrorKind;
use sspp::Suite;
use sspp_appliance::config::Problem;
use sspp_appliance::config::schema::{
    CtsTimeoutMs, FramePauseMs, LinkAddressBytes, MasterTimeoutMs, MaxDelayMs, RtsMs, TagBytes,
};
use sspp_appliance::config::value::{self, FromText};
use sspp_appliance::engine::{Delivery, DialUp, Duplex, FlowControl, Keying, Role, Settings};
use sspp_appliance::scada::ProtocolId;
use toml_edit::Value;

use crate::unit::edit::{self, Setting};
use crate::unit::template::{self, FAR_END_COMMENT};
use crate::unit::text::ConfigText;
use crate::unit::{CONFIG_FILE_NAME, DANGER_ALLOW_REMOTE, MASTER_ADDRESS};

const FIELD_ADDRESS: u16 = 2;

/// A flag that is left out has its default on a new link, and changes nothing on an old one.
#[derive(clap::Args)]
pub struct Link {
    /// The SCADA protocol: dnp3, modbus-rtu, modbus-ascii, iec101, or transparent for any other bytes
    /// on a point-to-point link
    #[arg(long, required = true, value_parser = value::protocol)]
    protocol: Option<ProtocolId>,
    /// The length of an IEC 101 link address: 0, 1 or 2 bytes [default: 1]
    #[arg(long, value_name = "N", value_parser = LinkAddressBytes::from_text)]
    link_address_bytes: Option<u64>,
    /// In transparent mode, a byte that ends a message at once, like 13 or 0x0D [default: none]
    #[arg(long, value_name = "BYTE", value_parser = u8::from_text)]
    delimiter: Option<u8>,
    /// The pause at a plaintext port that ends a message in transparent mode, or a frame of unknown
    /// length [default: 4 characters, and at least 20]
    #[arg(long, value_name = "MS", value_parser = FramePauseMs::from_text)]
    frame_pause_ms: Option<u64>,
    /// In transparent mode, how a plaintext port and its device stop each other: none or rts-cts
    /// [default: none]
    #[arg(long, value_name = "MODE", value_parser = FlowControl::from_text)]
    flow_control: Option<FlowControl>,
    /// The line's speed, 300 to 115200
    #[arg(long, required = true, value_name = "N", value_parser = value::baud)]
    baud: Option<u32>,
    /// The speed of the plaintext ports [default: the line's]
    #[arg(long, value_name = "N", value_parser = value::baud)]
    plaintext_baud: Option<u32>,
    /// The line's data bits, parity and stop bits [default: 8N1]
    #[arg(long, value_parser = |text: &str| value::framing(text).map(|_| text.to_owned()))]
    framing: Option<String>,
    /// The data bits, parity and stop bits of the plaintext ports. Modbus ASCII and transparent
    /// mode may have 7 data bits, like 7E1 or 7O1 [default: the line's]
    #[arg(long, value_name = "FRAMING")]
    plaintext_framing: Option<String>,
    /// How bytes arrive from the line: steady, or batched if they come in bursts, as from a packet
    /// radio or a USB adapter [default: steady]
    #[arg(long, value_parser = Delivery::from_text)]
    delivery: Option<Delivery>,
    /// How frames are protected [default: compact]
    ///   compact              Encrypts each frame, and verifies it before passing it on
    ///   compact-cut-through  Adds the least delay, but the device must check each frame's CRC
    ///   compact-delta        Sends only what has changed, so lengths show how much did. It needs
    ///                        a --plaintext-baud well above --baud
    ///   1                    AGA-12. Works like compact, but is slower
    ///   2                    AGA-12. Encrypts, but passes bytes on before they are verified
    ///   3                    AGA-12. Verifies each frame, but does not encrypt it
    ///   3-unkeyed            AGA-12. Detects errors, but stops no attacker
    #[arg(long, value_parser = value::suite, verbatim_doc_comment)]
    pub suite: Option<Suite>,
    /// The length of a compact suite's MAC, 8 to 16 bytes [default: 8]
    #[arg(long, value_name = "N", value_parser = TagBytes::from_text)]
    tag_bytes: Option<u64>,
    /// Drop a frame that is delayed longer than this. A broadcast must also fit in this time
    /// [default: 3000]
    #[arg(long, value_name = "MS", value_parser = MaxDelayMs::from_text)]
    pub max_delay_ms: Option<u64>,
    /// The Modbus master's response timeout. The units drop a reply that would arrive after it
    #[arg(long, value_name = "MS", value_parser = MasterTimeoutMs::from_text)]
    master_timeout_ms: Option<u64>,
    /// Allow --suite 3-unkeyed, which lets anyone on the line forge a command
    #[arg(long)]
    danger_allow_unkeyed: bool,
    /// Also make standby/, for a second master unit that takes over when its own SCADA master polls
    #[arg(long)]
    pub standby: bool,
    /// The port to the master or RTU, on every unit: a path, tcp://HOST:PORT or rfc2217://HOST:PORT
    /// [default: set later, by `ssppctl install`]
    #[arg(long, value_name = "PORT")]
    plaintext_port: Option<String>,
    /// Allow a plaintext TCP port beyond loopback, where anyone on the network can send commands
    #[arg(long)]
    danger_allow_remote: bool,
    /// The port to the line, on every unit [default: set later, by `ssppctl install`]
    #[arg(long, value_name = "PORT")]
    ciphertext_port: Option<String>,
    /// The line's duplex: full, or half if only one unit may send at a time [default: full]
    #[arg(long, value_parser = Duplex::from_text)]
    duplex: Option<Duplex>,
    /// What turns the line's transmitter on: none, kernel (RS-485 mode) or rts [default: none]
    #[arg(long, value_parser = Keying::from_text)]
    keying: Option<Keying>,
    /// Give this if the ciphertext port hears its own output
    #[arg(long)]
    echo: bool,
    /// The time from RTS to the first byte [default: 0]
    #[arg(long, value_name = "MS", value_parser = RtsMs::from_text)]
    rts_lead_ms: Option<u64>,
    /// The time for which RTS stays on after the last byte [default: 0]
    #[arg(long, value_name = "MS", value_parser = RtsMs::from_text)]
    rts_tail_ms: Option<u64>,
    /// Wait up to this long for CTS before sending [default: CTS is ignored]
    #[arg(long, value_name = "MS", value_parser = CtsTimeoutMs::from_text)]
    cts_timeout_ms: Option<u64>,
    /// Do not send while DCD shows that someone else is sending
    #[arg(long)]
    carrier_sense: bool,
    /// How a unit learns that a call is up: off (not dial-up), dcd or result-codes [default: off]
    #[arg(long, value_name = "MODE", value_parser = DialUp::from_text)]
    dial_up: Option<DialUp>,
}

impl Link {
    /// The master unit of a new point-to-point link. Reading its config checks the flags.
    pub fn new_master(&self, path: &Path) -> Result<(ConfigText, Settings), Box<dyn Error>> {
        let settings = [self.defaults()?, self.given()].concat();
        let mut document = template::config(Role::Master, MASTER_ADDRESS, false, &settings);
        edit::add(&mut document, "peer", template::only_peer(FAR_END_COMMENT, FIELD_ADDRESS))?;
        let text = ConfigText::new(path, &document);
        let config = text.parse().map_err(|error| match error.about_setting() {
            Some((setting, problem)) => flag_error(setting, problem),
            None => error.into(),
        })?;
        Ok((text, config.settings))
    }

    /// What a new link has, unless a flag says otherwise.
    pub fn defaults(&self) -> Result<Vec<Setting>, Problem> {
        let (protocol, baud) = self.protocol.zip(self.baud).ok_or_else(|| {
            Problem::new("there is no config to update", "give --protocol and --baud to make one")
        })?;
        self.check_risks(protocol)?;
        let framing = value::framing_letters(self.framing.as_deref().unwrap_or("8N1"));
        Ok(vec![
            Setting::new("protocol", protocol.name()),
            Setting::new("suite", Suite::Compact.name()),
            Setting::new("plaintext.baud", i64::from(baud)),
            Setting::new("plaintext.framing", &framing),
            Setting::new("ciphertext.baud", i64::from(baud)),
            Setting::new("ciphertext.framing", &framing),
            Setting::new("ciphertext.delivery", Delivery::Steady.name()),
        ])
    }

    /// What a line that had `old` has after these flags.
    pub fn protocol_after(&self, old: ProtocolId) -> ProtocolId {
        let protocol = self.protocol.filter(|new| new.name() != old.name()).unwrap_or(old);
        self.link_address_bytes.and_then(|len| protocol.with_address_len(len)).unwrap_or(protocol)
    }

    pub fn check_risks(&self, protocol: ProtocolId) -> Result<(), Problem> {
        if self.suite == Some(Suite::DangerUnkeyed) && !self.danger_allow_unkeyed {
            return Err(Problem::new(
                "--suite 3-unkeyed has no key, so anyone on the line can forge a command",
                "use --suite 3, or accept that by adding --danger-allow-unkeyed",
            ));
        }
        if self.master_timeout_ms.is_some() && !protocol.properties().has_master_timeout {
            let cause = "--master-timeout-ms is for Modbus, whose replies do not say which \
                         request they answer";
            return Err(Problem::new(cause, "leave it out"));
        }
        if self.plaintext_port.is_some() && self.plaintext_port == self.ciphertext_port {
            let cause = "--plaintext-port and --ciphertext-port are the same";
            return Err(Problem::new(cause, "give two different ports"));
        }
        Ok(())
    }

    /// What to do with a folder once it is on its unit.
    pub fn next_steps(&self) -> String {
        let names_its_ports = self.plaintext_port.is_some() && self.ciphertext_port.is_some();
        let ports =
            if names_its_ports { "" } else { " --plaintext-port PATH --ciphertext-port PATH" };
        format!(
            "On each unit, run this as root. NAME is a name of your choice for the line.\n  \
             ssppctl install FOLDER --line NAME{ports}\n\
             Or, to try a unit without installing it, run this in its folder:\n  \
             ssppd --config {CONFIG_FILE_NAME}{ports}"
        )
    }

    /// The setting of each flag that was given.
    pub fn given(&self) -> Vec<Setting> {
        let word = |word: Option<&str>| word.map(Value::from);
        let number = |number: Option<u64>| number.map(|number| Value::from(number as i64));
        let switch = |is_on: bool| is_on.then(|| Value::from(true));
        let framing = |text: &Option<String>| Some(value::framing_letters(text.as_ref()?).into());
        let is_unkeyed = self.suite.map(|suite| suite == Suite::DangerUnkeyed);
        let all = [
            ("protocol", word(self.protocol.map(ProtocolId::name))),
            ("suite", word(self.suite.map(Suite::name))),
            ("danger_allow_unkeyed", switch(is_unkeyed == Some(true))),
            ("plaintext.port", word(self.plaintext_port.as_deref())),
            (DANGER_ALLOW_REMOTE, switch(self.danger_allow_remote)),
            ("plaintext.baud", number(self.plaintext_baud.map(u64::from))),
            ("plaintext.framing", framing(&self.plaintext_framing)),
            ("plaintext.frame_pause_ms", number(self.frame_pause_ms)),
            ("plaintext.flow_control", word(self.flow_control.map(FlowControl::name))),
            ("ciphertext.port", word(self.ciphertext_port.as_deref())),
            ("ciphertext.baud", number(self.baud.map(u64::from))),
            ("ciphertext.framing", framing(&self.framing)),
            ("ciphertext.delivery", word(self.delivery.map(Delivery::name))),
            ("ciphertext.duplex", word(self.duplex.map(Duplex::name))),
            ("ciphertext.keying", word(self.keying.map(Keying::name))),
            ("ciphertext.echo", switch(self.echo)),
            ("ciphertext.rts_lead_ms", number(self.rts_lead_ms)),
            ("ciphertext.rts_tail_ms", number(self.rts_tail_ms)),
            ("ciphertext.cts_timeout_ms", number(self.cts_timeout_ms)),
            ("ciphertext.carrier_sense", switch(self.carrier_sense)),
            ("ciphertext.dial_up", word(self.dial_up.map(DialUp::name))),
            ("session.tag_bytes", number(self.tag_bytes)),
            ("session.max_delay_ms", number(self.max_delay_ms)),
            ("modbus.master_timeout_ms", number(self.master_timeout_ms)),
            ("iec101.link_address_bytes", number(self.link_address_bytes)),
            ("transparent.delimiter", number(self.delimiter.map(u64::from))),
        ];
        let given = all.into_iter().filter_map(|(name, value)| Some(Setting::new(name, value?)));
        let opt_out = (is_unkeyed == Some(false)).then(|| Setting::unset("danger_allow_unkeyed"));
        given.chain(opt_out).collect()
    }
}

/// A line that cannot work is a bad config, and any other fault is a bad command line.
fn flag_error(setting: &str, problem: &str) -> Box<dyn Error> {
    let (section, name) = setting.split_once('.').unwrap_or(("", setting));
    let is_qualified = name == "port" || matches!(setting, "plaintext.baud" | "plaintext.framing");
    let flag = if is_qualified { setting } else { name };
    let message = format!("--{}: {problem}", flag.replace(['.', '_'], "-"));
    match section {
        "ciphertext" => message.into(),
        _ => clap::Error::raw(ErrorKind::ValueValidation, message + "\n").into(),
    }
}
