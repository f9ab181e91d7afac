//! Builds the engine's settings from a config, and checks them against one another.

use std::time::Duration;

use sspp::Suite;

use super::error::Problem;
use super::schema::{Alarms, File, Modbus, Session};
use super::value;
use crate::engine::{
    DAY_S, DialUp, Duplex, FlowControl, Keying, Role, SecondSpeed, Settings, Side, Topology, Wiring,
};
use crate::scada::{Delimiters, Properties, ProtocolId};
use crate::serial::SerialFormat;

/// The kernel's own limit.
const MAX_KERNEL_DELAY_MS: u128 = 100;

/// An error comes with the setting that is at fault.
type Checked<T = ()> = Result<T, (String, Problem)>;

fn refuse<T>(setting: &str, cause: impl Into<String>, fix: impl Into<String>) -> Checked<T> {
    Err((setting.into(), Problem::new(cause, fix)))
}

/// All but the peers.
pub(super) fn read(file: &File) -> Checked<Settings> {
    let suite = file.suite.0.unwrap_or(Suite::Ctr);
    if suite == Suite::DangerUnkeyed && file.danger_allow_unkeyed.0 != Some(true) {
        return refuse(
            "suite",
            "3-unkeyed has no key, so anyone on the line can forge a command",
            "use suite 3, or accept that by adding `danger_allow_unkeyed = true` at the top",
        );
    }
    let (protocol, address) = (protocol(file)?, file.address.0);
    let [plaintext, ciphertext] = formats(file)?;
    let mut settings =
        Settings::new(file.role.0, protocol, suite, (address, address), plaintext, ciphertext);
    settings.broadcast = file.broadcast.0.unwrap_or(settings.broadcast);
    settings.redundancy = file.redundancy.0;
    if settings.redundancy.is_some() && settings.role == Role::Field {
        return only_for("redundancy", "a master unit");
    }
    settings.allows_remote_changes = file.remote_changes.0.unwrap_or(true);
    read_ports(file, &mut settings);
    if settings.second_speed.is_some() && settings.role == Role::Master {
        return only_for("ciphertext.second_baud", "a field unit");
    }
    check_wiring("plaintext", &settings.plaintext_wiring, file.plaintext.rts_inverted.0)?;
    check_wiring("ciphertext", &settings.ciphertext_wiring, file.ciphertext.rts_inverted.0)?;
    check_line(&settings)?;
    check_protocol(&settings)?;
    file.session.iter().try_for_each(|session| read_session(session, &mut settings))?;
    let framing_delay = settings.max_framing_delay();
    if settings.session.max_delay <= framing_delay {
        return refuse(
            "session.max_delay_ms",
            "this is shorter than the time that the unit needs to find the end of a frame",
            format!("use more than {}, or a shorter frame_pause_ms", framing_delay.as_millis()),
        );
    }
    file.modbus.iter().try_for_each(|modbus| read_modbus(modbus, &mut settings))?;
    read_delimiter(file, &mut settings)?;
    if let Some(Alarms { quiet_s, key_age_days }) = &file.alarms {
        let key_age_s = key_age_days.0.map(|days| days * DAY_S);
        settings.max_quiet = quiet_s.0.map_or(settings.max_quiet, Duration::from_secs);
        settings.max_key_age = key_age_s.map_or(settings.max_key_age, Duration::from_secs);
    }
    Ok(settings)
}

fn protocol(File { protocol, iec101, .. }: &File) -> Checked<ProtocolId> {
    let len = iec101.as_ref().and_then(|given| given.link_address_bytes.0);
    match len.map_or(Some(protocol.0), |len| protocol.0.with_address_len(len)) {
        Some(protocol) => Ok(protocol),
        None => only_for("iec101.link_address_bytes", "the protocol iec101"),
    }
}

fn only_for<T>(setting: &str, protocol: &str) -> Checked<T> {
    refuse(setting, format!("this is only for {protocol}"), "leave it out")
}

fn read_delimiter(file: &File, settings: &mut Settings) -> Checked {
    let Some(octet) = file.transparent.as_ref().and_then(|given| given.delimiter.0) else {
        return Ok(());
    };
    if !settings.protocol.properties().is_stream {
        return only_for("transparent.delimiter", "transparent mode");
    }
    let is_seven_bit = file
        .plaintext
        .framing
        .as_deref()
        .is_some_and(|text| value::framing_letters(text).starts_with('7'));
    settings.delimiters = settings.delimiters.with_message_end(octet, is_seven_bit);
    Ok(())
}

pub fn check_topology(protocol: ProtocolId, topology: Topology) -> Result<(), Problem> {
    let Properties { title, may_hear_ciphertext, .. } = protocol.properties();
    if topology != Topology::PointToPoint && !protocol.has_addresses() {
        let cause = format!(
            "{title} cannot be on a multi-drop line, because the units have no address to route by"
        );
        return Err(Problem::new(cause, "use a point-to-point link, from `ssppctl pair`"));
    }
    if topology == Topology::Mixed && !may_hear_ciphertext {
        let cause = format!(
            "{title} cannot be on a mixed line, because a clear drop could take ciphertext for a \
             frame"
        );
        return Err(Problem::new(cause, "give every drop a unit"));
    }
    Ok(())
}

fn check_protocol(
    &Settings { protocol, topology, plaintext_wiring: wiring, .. }: &Settings,
) -> Checked {
    check_topology(protocol, topology).map_err(|it| ("ciphertext.topology".into(), it))?;
    if wiring.has_flow_control && !protocol.properties().is_stream {
        return only_for("plaintext.flow_control", "transparent mode");
    }
    if wiring.has_flow_control && wiring.keying != Keying::None {
        let cause = "RTS cannot both key a transmitter and stop the device";
        return refuse("plaintext.flow_control", cause, "leave out this or keying");
    }
    Ok(())
}

fn formats(File { plaintext, ciphertext, protocol, .. }: &File) -> Checked<[SerialFormat; 2]> {
    let [device, line] =
        [&plaintext.framing, &ciphertext.framing].map(|it| it.as_deref().unwrap_or("8N1"));
    let format = |side: &str, baud: u64, framing: Result<_, Problem>| -> Checked<_> {
        let (parity, stop_bits) = framing.map_err(|it| (format!("{side}.framing"), it))?;
        Ok(SerialFormat { baud: baud as u32, parity, stop_bits })
    };
    Ok([
        format("plaintext", plaintext.baud.0, value::plaintext_framing(device, protocol.0))?,
        format("ciphertext", ciphertext.baud.0, value::framing(line))?,
    ])
}

fn read_ports(File { plaintext: device, ciphertext: line, .. }: &File, settings: &mut Settings) {
    settings.plaintext_wiring = Wiring {
        keying: device.keying.0.unwrap_or(Keying::None),
        echo: device.echo.0.unwrap_or(false),
        rts_lead: device.rts_lead_ms.millis().unwrap_or_default(),
        rts_tail: device.rts_tail_ms.millis().unwrap_or_default(),
        has_flow_control: device.flow_control.0 == Some(FlowControl::RtsCts),
        ..Wiring::PLAIN
    };
    settings.frame_pause = device.frame_pause_ms.millis().unwrap_or(settings.frame_pause);
    settings.frame_gap = device.frame_gap_ms.millis().unwrap_or_default();
    settings.ciphertext_wiring = Wiring {
        keying: line.keying.0.unwrap_or(Keying::None),
        echo: line.echo.0.unwrap_or(false),
        rts_lead: line.rts_lead_ms.millis().unwrap_or_default(),
        rts_tail: line.rts_tail_ms.millis().unwrap_or_default(),
        cts_timeout: line.cts_timeout_ms.millis(),
        preamble_len: line.preamble_bytes.0.unwrap_or(0) as usize,
        senses_carrier: line.carrier_sense.0.unwrap_or(false),
        has_flow_control: false,
        max_key_down: line.max_key_down_ms.millis(),
        is_network: false,
    };
    let limit = Duration::from_secs(line.second_baud_s.0.unwrap_or(0));
    settings.second_speed = line.second_baud.0.map(|baud| SecondSpeed { baud: baud as u32, limit });
    settings.delivery = line.delivery.0.unwrap_or(settings.delivery);
    settings.topology = line.topology.0.unwrap_or(settings.topology);
    settings.duplex = line.duplex.0.unwrap_or(settings.duplex);
    settings.dial_up = line.dial_up.0.unwrap_or(settings.dial_up);
    settings.max_gap = line.max_gap_ms.millis();
}

fn check_wiring(side: &str, wiring: &Wiring, rts_inverted: Option<bool>) -> Checked {
    let needs_keying = |setting: &str| {
        refuse(setting, "this setting has no effect without keying", "set keying to rts or kernel")
    };
    if wiring.keying == Keying::None && rts_inverted == Some(true) {
        return needs_keying(&format!("{side}.rts_inverted"));
    }
    for (name, time) in [("rts_lead_ms", wiring.rts_lead), ("rts_tail_ms", wiring.rts_tail)] {
        let setting = format!("{side}.{name}");
        if wiring.keying == Keying::None && !time.is_zero() {
            return needs_keying(&setting);
        }
        if wiring.keying == Keying::Kernel && time.as_millis() > MAX_KERNEL_DELAY_MS {
            let cause = format!("the kernel waits at most {MAX_KERNEL_DELAY_MS} ms");
            return refuse(&setting, cause, "set keying to rts");
        }
    }
    Ok(())
}

fn check_line(settings: &Settings) -> Checked {
    let (wiring, is_dial_up) = (settings.ciphertext_wiring, settings.dial_up != DialUp::Off);
    if wiring.cts_timeout.is_some() && wiring.keying != Keying::Rts {
        return refuse(
            "ciphertext.cts_timeout_ms",
            "the unit can wait for CTS only if it keys the transmitter with RTS",
            "set keying to rts",
        );
    }
    if is_dial_up && settings.ciphertext.bits_per_character() != 10 {
        let cause = "a dial-up modem carries only 10-bit characters";
        return refuse("ciphertext.framing", cause, "use 8N1 here; the plaintext port may differ");
    }
    if is_dial_up && (wiring.keying != Keying::None || settings.duplex == Duplex::Half) {
        let cause = "a dial-up modem is full duplex, and is not keyed";
        return refuse("ciphertext.dial_up", cause, "leave out keying and duplex");
    }
    if wiring.senses_carrier && settings.duplex == Duplex::Full {
        let cause = "on a full-duplex line a carrier does not mean that the line is busy";
        return refuse("ciphertext.carrier_sense", cause, "set duplex to half, or leave it out");
    }
    if wiring.echo && settings.duplex == Duplex::Full {
        let cause = "on a full-duplex line an echo cannot be told from the far end's bytes";
        return refuse(
            "ciphertext.echo",
            cause,
            "set duplex to half, or turn the modem's echo off",
        );
    }
    let shortest = settings.min_key_down(Side::Ciphertext);
    if wiring.max_key_down.is_some_and(|cap| cap <= shortest) {
        let fix = format!("use more than {}", shortest.as_millis() + 1);
        return refuse("ciphertext.max_key_down_ms", "this is too short to send a handshake", fix);
    }
    Ok(())
}

fn read_session(given: &Session, settings: &mut Settings) -> Checked {
    let shortest_s = settings.min_session_lifetime().as_secs() + 1;
    let session = &mut settings.session;
    if given.lifetime_s.0.is_some_and(|lifetime_s| lifetime_s < shortest_s) {
        let cause = "too short to rekey in time at this line speed";
        return refuse("session.lifetime_s", cause, format!("use {shortest_s} or more"));
    }
    if given.tag_bytes.0.is_some() && !session.suite.is_compact() {
        let cause = format!("suite {} has a fixed tag of 10 bytes", session.suite);
        return refuse("session.tag_bytes", cause, "leave this out, or use a compact suite");
    }
    session.max_delay = given.max_delay_ms.millis().unwrap_or(session.max_delay);
    session.session_lifetime =
        given.lifetime_s.0.map_or(session.session_lifetime, Duration::from_secs);
    session.compact_tag_len = given.tag_bytes.0.map_or(session.compact_tag_len, |len| len as usize);
    Ok(())
}

fn read_modbus(given: &Modbus, settings: &mut Settings) -> Checked {
    settings.hold_off = given.hold_off_ms.millis();
    settings.master_timeout = given.master_timeout_ms.millis();
    let (starts, ends) = (given.ascii_starts.as_deref(), given.ascii_ends.as_deref());
    let is_used =
        settings.hold_off.or(settings.master_timeout).is_some() || starts.or(ends).is_some();
    // DNP3 configs that have this section are in service.
    if is_used
        && !settings.protocol.properties().has_master_timeout
        && settings.protocol != ProtocolId::Dnp3
    {
        return only_for("modbus", "Modbus");
    }
    let Some(ascii) =
        Delimiters::new(starts.unwrap_or(":").as_bytes(), ends.unwrap_or("\n").as_bytes())
    else {
        return refuse(
            if ends.is_some() { "modbus.ascii_ends" } else { "modbus.ascii_starts" },
            "a delimiter must be ASCII, and not a hexadecimal digit, CR or both a start and an end",
            "write the characters together, like ascii_starts = \":>\" and ascii_ends = \"\\n\"",
        );
    };
    settings.delimiters = ascii;
    Ok(())
}
