//! The `[plaintext]` and `[ciphertext]` sections.

use std::ops::RangeInclusive;

use super::document::Section;
use super::error::{Problem, SetupError};
use super::{milliseconds, value};
use crate::engine::{DialUp, Duplex, Keying, Settings, Side, Wiring};
use crate::scada::Protocol;
use crate::serial::{Parity, SerialFormat};

pub(super) const PLAINTEXT_SETTINGS: &[&str] = &[
    "port",
    "baud",
    "framing",
    "frame_pause_ms",
    "frame_gap_ms",
    "echo",
    "keying",
    "rts_lead_ms",
    "rts_tail_ms",
];
pub(super) const CIPHERTEXT_SETTINGS: &[&str] = &[
    "port",
    "baud",
    "framing",
    "delivery",
    "max_gap_ms",
    "topology",
    "duplex",
    "dial_up",
    "echo",
    "keying",
    "rts_lead_ms",
    "rts_tail_ms",
    "cts_timeout_ms",
    "carrier_sense",
    "preamble_bytes",
    "max_key_down_ms",
];
const FRAME_PAUSE_RANGE_MS: RangeInclusive<u64> = 1..=2000;
const FRAME_GAP_RANGE_MS: RangeInclusive<u64> = 0..=500;
const MAX_GAP_RANGE_MS: RangeInclusive<u64> = 1..=30_000;
pub const RTS_RANGE_MS: RangeInclusive<u64> = 0..=1000;
/// The kernel's own limit.
const MAX_KERNEL_DELAY_MS: u128 = 100;
pub const CTS_TIMEOUT_RANGE_MS: RangeInclusive<u64> = 1..=2000;
const KEY_DOWN_RANGE_MS: RangeInclusive<u64> = 1..=600_000;
const PREAMBLE_RANGE: RangeInclusive<usize> = 0..=32;

/// `protocol` is given for the plaintext port, where it may allow 7 data bits.
pub(super) fn format(
    port: &Section,
    protocol: Option<Protocol>,
) -> Result<SerialFormat, SetupError> {
    let baud = port.require("baud", "baud = 9600", value::baud)?;
    let framing = port.get("framing", |text| match protocol {
        Some(protocol) => value::plaintext_framing(text, protocol),
        None => value::framing(text),
    })?;
    let (parity, stop_bits) = framing.unwrap_or((Parity::None, 1));
    Ok(SerialFormat { baud, parity, stop_bits })
}

fn wiring(port: &Section) -> Result<Wiring, SetupError> {
    let preamble_len = port.get("preamble_bytes", |text| value::number(text, PREAMBLE_RANGE))?;
    let wiring = Wiring {
        keying: port.get("keying", value::keying)?.unwrap_or(Keying::None),
        echo: port.get("echo", value::flag)?.unwrap_or(false),
        rts_lead: milliseconds(port, "rts_lead_ms", RTS_RANGE_MS)?.unwrap_or_default(),
        rts_tail: milliseconds(port, "rts_tail_ms", RTS_RANGE_MS)?.unwrap_or_default(),
        cts_timeout: milliseconds(port, "cts_timeout_ms", CTS_TIMEOUT_RANGE_MS)?,
        preamble_len: preamble_len.unwrap_or(0),
        senses_carrier: port.get("carrier_sense", value::flag)?.unwrap_or(false),
        max_key_down: milliseconds(port, "max_key_down_ms", KEY_DOWN_RANGE_MS)?,
    };
    check_wiring(&wiring).map_err(|(key, problem)| port.origin(key).error(problem))?;
    Ok(wiring)
}

/// An error comes with the setting that is at fault.
pub fn check_wiring(wiring: &Wiring) -> Result<(), (&'static str, Problem)> {
    for (key, time) in [("rts_lead_ms", wiring.rts_lead), ("rts_tail_ms", wiring.rts_tail)] {
        if wiring.keying == Keying::None && !time.is_zero() {
            return Err((key, Problem::new("nothing drives RTS", "set keying to rts or kernel")));
        }
        if wiring.keying == Keying::Kernel && time.as_millis() > MAX_KERNEL_DELAY_MS {
            let cause = format!("the kernel waits at most {MAX_KERNEL_DELAY_MS} ms");
            return Err((key, Problem::new(cause, "set keying to rts")));
        }
    }
    if wiring.cts_timeout.is_some() && wiring.keying != Keying::Rts {
        return Err(("cts_timeout_ms", Problem::new("CTS answers RTS", "set keying to rts")));
    }
    Ok(())
}

/// What the line's settings demand of one another, likewise.
pub fn check_line(settings: &Settings) -> Result<(), (&'static str, Problem)> {
    let (wiring, is_dial_up) = (settings.ciphertext_wiring, settings.dial_up != DialUp::Off);
    if is_dial_up && settings.ciphertext.bits_per_character() != 10 {
        let cause = "a dial-up modem carries only 10-bit characters";
        return Err((
            "framing",
            Problem::new(cause, "use 8N1 here; the plaintext port may differ"),
        ));
    }
    if is_dial_up && (wiring.keying != Keying::None || settings.duplex == Duplex::Half) {
        let cause = "a dial-up modem is full duplex, and is not keyed";
        return Err(("dial_up", Problem::new(cause, "leave out keying and duplex")));
    }
    if wiring.senses_carrier && settings.duplex == Duplex::Full {
        let cause = "on a full-duplex line a carrier does not mean that the line is busy";
        return Err(("carrier_sense", Problem::new(cause, "set duplex to half, or leave it out")));
    }
    if wiring.echo && settings.duplex == Duplex::Full {
        let cause = "on a full-duplex line an echo cannot be told from the far end's bytes";
        return Err((
            "echo",
            Problem::new(cause, "set duplex to half, or turn the modem's echo off"),
        ));
    }
    let shortest = settings.min_key_down(Side::Ciphertext);
    if wiring.max_key_down.is_some_and(|cap| cap <= shortest) {
        let fix = format!("use more than {}", shortest.as_millis() + 1);
        return Err(("max_key_down_ms", Problem::new("a handshake would not fit", fix)));
    }
    Ok(())
}

pub(super) fn read_plaintext(port: &Section, settings: &mut Settings) -> Result<(), SetupError> {
    settings.plaintext_wiring = wiring(port)?;
    settings.frame_pause =
        milliseconds(port, "frame_pause_ms", FRAME_PAUSE_RANGE_MS)?.unwrap_or(settings.frame_pause);
    settings.frame_gap =
        milliseconds(port, "frame_gap_ms", FRAME_GAP_RANGE_MS)?.unwrap_or_default();
    Ok(())
}

pub(super) fn read_ciphertext(port: &Section, settings: &mut Settings) -> Result<(), SetupError> {
    settings.ciphertext_wiring = wiring(port)?;
    settings.delivery = port.get("delivery", value::delivery)?.unwrap_or(settings.delivery);
    settings.topology = port.get("topology", value::topology)?.unwrap_or(settings.topology);
    settings.duplex = port.get("duplex", value::duplex)?.unwrap_or(settings.duplex);
    settings.dial_up = port.get("dial_up", value::dial_up)?.unwrap_or(settings.dial_up);
    settings.max_gap = milliseconds(port, "max_gap_ms", MAX_GAP_RANGE_MS)?;
    check_line(settings).map_err(|(key, problem)| port.origin(key).error(problem))
}
