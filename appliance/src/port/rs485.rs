//! The driver's RS-485 mode, in which it switches the transmitter itself.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use super::ioctl::{self, Rs485};
use crate::engine::Wiring;

const ENABLED: u32 = 1 << 0;
const RTS_ON_SEND: u32 = 1 << 1;
const RTS_AFTER_SEND: u32 = 1 << 2;
const RX_DURING_TX: u32 = 1 << 4;
const TERMINATE_BUS: u32 = 1 << 5;

pub(super) fn enable(
    port: BorrowedFd,
    wiring: &Wiring,
    is_inverted: Option<bool>,
) -> io::Result<()> {
    let unsupported = |error| io::Error::other(format!("its driver has no RS-485 mode ({error})"));
    let wanted = mode_for(wiring, is_inverted, ioctl::rs485(port).map_err(unsupported)?);
    ioctl::set_rs485(port, wanted).map_err(unsupported)?;
    let mismatch = mismatch(wanted, ioctl::rs485(port)?, is_inverted.is_some());
    mismatch.map_or(Ok(()), |what| Err(io::Error::other(what)))
}

pub(super) fn is_enabled(port: BorrowedFd) -> bool {
    ioctl::rs485(port).is_ok_and(|mode| mode.flags & ENABLED != 0)
}

/// While the mode is on, the driver ignores what it is told to do with RTS.
pub(super) fn disable(port: BorrowedFd) -> io::Result<()> {
    if is_enabled(port) && (ioctl::set_rs485(port, Rs485::default()).is_err() || is_enabled(port)) {
        return Err(io::Error::other("its driver stays in RS-485 mode"));
    }
    Ok(())
}

fn has_inverted_rts(mode: Rs485) -> bool {
    mode.flags & (RTS_ON_SEND | RTS_AFTER_SEND) == RTS_AFTER_SEND
}

/// Termination, and a polarity that is not given, belong to the board and its device tree.
fn mode_for(wiring: &Wiring, is_inverted: Option<bool>, present: Rs485) -> Rs485 {
    let is_inverted = is_inverted.unwrap_or(has_inverted_rts(present));
    let polarity = if is_inverted { RTS_AFTER_SEND } else { RTS_ON_SEND };
    let echo = if wiring.echo { RX_DURING_TX } else { 0 };
    let milliseconds = |time: Duration| u32::try_from(time.as_millis()).unwrap_or(u32::MAX);
    Rs485 {
        flags: ENABLED | polarity | echo | (present.flags & TERMINATE_BUS),
        lead_ms: milliseconds(wiring.rts_lead),
        tail_ms: milliseconds(wiring.rts_tail),
        ..Rs485::default()
    }
}

/// A driver drops what it cannot do without an error.
fn mismatch(wanted: Rs485, actual: Rs485, is_polarity_given: bool) -> Option<String> {
    let differs = |flag| (wanted.flags ^ actual.flags) & flag != 0;
    let chose = if differs(ENABLED) {
        "to leave RS-485 mode off".to_owned()
    } else if is_polarity_given && has_inverted_rts(actual) != has_inverted_rts(wanted) {
        format!("rts_inverted = {}", has_inverted_rts(actual))
    } else if differs(RX_DURING_TX) {
        format!("echo = {}", actual.flags & RX_DURING_TX != 0)
    } else if actual.lead_ms != wanted.lead_ms {
        format!("rts_lead_ms = {}", actual.lead_ms)
    } else if actual.tail_ms != wanted.tail_ms {
        format!("rts_tail_ms = {}", actual.tail_ms)
    } else {
        return None;
    };
    Some(format!("its driver chose {chose}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const WIRING: Wiring = Wiring {
        echo: true,
        rts_lead: Duration::from_millis(3),
        rts_tail: Duration::from_millis(7),
        ..Wiring::PLAIN
    };

    #[test]
    fn the_mode_follows_the_wiring_and_keeps_what_the_board_chose() {
        let plain = mode_for(&WIRING, None, Rs485::default());
        assert_eq!((plain.flags, plain.lead_ms, plain.tail_ms), (0b01_0011, 3, 7));
        let board = Rs485 { flags: RTS_AFTER_SEND | TERMINATE_BUS | RX_DURING_TX, ..plain };
        assert_eq!(mode_for(&Wiring::PLAIN, None, board).flags, 0b10_0101);
        assert_eq!(mode_for(&Wiring::PLAIN, Some(false), board).flags, 0b10_0011);
        assert_eq!(mode_for(&Wiring::PLAIN, Some(true), plain).flags, 0b00_0101);
    }

    #[test]
    fn whatever_the_driver_drops_is_named() {
        let wanted = mode_for(&WIRING, None, Rs485::default());
        let inverted = Rs485 { flags: wanted.flags ^ RTS_ON_SEND ^ RTS_AFTER_SEND, ..wanted };
        assert_eq!(mismatch(wanted, wanted, true), None);
        assert_eq!(mismatch(wanted, inverted, false), None);
        for (actual, words) in [
            (Rs485::default(), "RS-485 mode off"),
            (inverted, "rts_inverted = true"),
            (Rs485 { flags: ENABLED, ..wanted }, "echo = false"),
            (Rs485 { lead_ms: 0, ..wanted }, "rts_lead_ms = 0"),
            (Rs485 { tail_ms: 1, ..wanted }, "rts_tail_ms = 1"),
        ] {
            assert!(mismatch(wanted, actual, true).unwrap().ends_with(words));
        }
    }
}
