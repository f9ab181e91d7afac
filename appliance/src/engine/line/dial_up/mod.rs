//! A dial-up modem on the ciphertext port. With no carrier, the device may give it a few commands
//! and hear its result codes, and nothing else crosses. With a carrier, only messages do.

mod hayes;

use std::time::Duration;

use sspp::Instant;

use crate::engine::event::Event;
use crate::engine::line_settings::{DialUp, Inputs};
use crate::engine::port::Port;
use crate::engine::settings::Settings;
use crate::engine::side::Side;
use hayes::{CONNECT, ERROR, Lines, NO_CARRIER, OK};

/// DCD wakes nobody.
const DCD_POLL_INTERVAL: Duration = Duration::from_millis(20);
/// Some modems raise DCD before they say CONNECT.
const CONNECT_WINDOW: Duration = Duration::from_secs(3);
/// The silence on either side of the device's `+++`.
const ESCAPE_GUARD: Duration = Duration::from_millis(900);
const ESCAPE: &str = "+++";
/// DTR is dropped for this long, to hang up.
const HANG_UP_TIME: Duration = Duration::from_millis(500);
/// Text is dropped rather than queued behind more than this.
const MAX_BACKLOG: Duration = Duration::from_secs(1);

pub struct Modem {
    trusts_dcd: bool,
    line_gap: Duration,
    /// What the modem last told us, and what the engine was last told.
    has_carrier: bool,
    is_online: bool,
    /// The device has not heard CONNECT for this call, and still may until then.
    connect_due_by: Option<Instant>,
    /// NO CARRIER came in a call. It counts if nothing follows by then, as a trailer would.
    call_ends_at: Option<Instant>,
    /// The device has sent `+++`. It counts if nothing follows by then.
    escapes_at: Option<Instant>,
    is_escaped: bool,
    last_device_input_at: Instant,
    device_was_ready: bool,
    hangs_up: bool,
    dtr_low_until: Option<Instant>,
    from_device: Lines,
    from_modem: Lines,
}

fn say(port: &mut Port, words: &[&str], now: Instant) {
    // A bus of devices has no use for a modem's words.
    if port.free_at(now) < now + MAX_BACKLOG && !port.needs_keying() {
        port.pending.extend(words.iter().flat_map(|word| word.bytes()));
    }
}

fn report(device: &mut Port, code: &str, speed: Option<&str>, now: Instant) {
    let space = if speed.is_some() { " " } else { "" };
    say(device, &["\r\n", code, space, speed.unwrap_or_default(), "\r\n"], now);
}

impl Modem {
    pub fn new(settings: &Settings) -> Option<Self> {
        (settings.dial_up != DialUp::Off).then(|| Self {
            trusts_dcd: settings.dial_up == DialUp::Dcd,
            line_gap: settings.line_gap(),
            has_carrier: false,
            is_online: false,
            connect_due_by: None,
            call_ends_at: None,
            escapes_at: None,
            is_escaped: false,
            last_device_input_at: Instant::ORIGIN,
            device_was_ready: false,
            hangs_up: false,
            dtr_low_until: None,
            from_device: Lines::default(),
            from_modem: Lines::default(),
        })
    }

    pub fn is_online(&self) -> bool {
        self.is_online
    }

    /// Across a null-modem cable, the device's DTR is our DSR and our DTR is its DCD.
    pub fn dtr(&self, side: Side) -> bool {
        if side == Side::Plaintext { self.is_online } else { self.dtr_low_until.is_none() }
    }

    pub fn set_inputs(&mut self, side: Side, inputs: Inputs) {
        match side {
            // Only a fall counts, since on a three-wire cable it is never up.
            Side::Plaintext => {
                self.hangs_up |= self.device_was_ready && !inputs.dsr;
                self.device_was_ready = inputs.dsr;
            }
            Side::Ciphertext if self.trusts_dcd => self.has_carrier = inputs.dcd,
            Side::Ciphertext => {}
        }
    }

    pub fn hear_device(
        &mut self,
        octets: &[u8],
        device: &mut Port,
        modem: &mut Port,
        now: Instant,
    ) {
        if now.since(std::mem::replace(&mut self.last_device_input_at, now)) >= ESCAPE_GUARD {
            self.from_device = Lines::default();
        }
        for &octet in octets {
            let Some(line) = self.from_device.push(octet) else { continue };
            match (hayes::command(&line), self.has_carrier || self.is_online) {
                (Some(Ok(command)), false) => say(modem, &[&command, "\r"], now),
                (Some(Err(())), false) => {
                    device.events.push_back(Event::CommandRefused);
                    report(device, ERROR, None, now);
                }
                // The modem never hears the escape, so we stand in for it.
                (Some(command), true) if std::mem::take(&mut self.is_escaped) => {
                    self.hangs_up |= matches!(command.as_deref(), Ok("ATH" | "ATH0" | "ATZ"));
                    report(device, if self.hangs_up { OK } else { ERROR }, None, now);
                }
                _ => {}
            }
        }
        let is_escape = self.is_online && self.from_device.unfinished() == Some(ESCAPE);
        self.escapes_at = is_escape.then(|| now + ESCAPE_GUARD);
    }

    pub fn hear_modem(&mut self, octets: &[u8], device: &mut Port, now: Instant) {
        for &octet in octets {
            if octet != b'\n' {
                self.call_ends_at = None;
            }
            let line = self.from_modem.push(octet);
            let Some((code, speed)) = line.as_deref().and_then(hayes::result) else { continue };
            let is_news = match code {
                _ if !self.is_online => true,
                CONNECT => self.connect_due_by.is_some_and(|by| now <= by),
                _ => false,
            };
            if is_news {
                report(device, code, speed, now);
            }
            match code {
                CONNECT if is_news => {
                    self.has_carrier |= !self.trusts_dcd;
                    self.connect_due_by = (!self.is_online).then_some(Instant::ORIGIN);
                }
                NO_CARRIER if self.is_online => self.call_ends_at = Some(now + self.line_gap),
                NO_CARRIER => self.has_carrier &= self.trusts_dcd,
                _ => {}
            }
        }
    }

    /// Returns whether a call has just begun or ended.
    pub fn update(&mut self, now: Instant) -> bool {
        self.dtr_low_until.take_if(|&mut until| until <= now);
        // Anyone on the line can say NO CARRIER. Hanging up makes it true, so that a call can follow.
        let is_said_to_end = !self.trusts_dcd && self.call_ends_at.is_some_and(|at| at <= now);
        if std::mem::take(&mut self.hangs_up) || is_said_to_end {
            self.dtr_low_until = Some(now + HANG_UP_TIME);
            self.has_carrier &= self.trusts_dcd;
        }
        if self.has_carrier == self.is_online {
            return false;
        }
        self.is_online = self.has_carrier;
        let has_said_connect = self.connect_due_by.take().is_some();
        self.connect_due_by = (self.is_online && !has_said_connect).then(|| now + CONNECT_WINDOW);
        (self.escapes_at, self.is_escaped) = (None, false);
        self.from_device = Lines::default();
        true
    }

    /// Says what has had to wait. Call after `update`, and after discarding an old call's traffic.
    pub fn speak(&mut self, device: &mut Port, now: Instant) {
        if self.escapes_at.take_if(|&mut at| at <= now).is_some() {
            self.is_escaped = true;
            report(device, OK, None, now);
        }
        if self.call_ends_at.take_if(|&mut at| at <= now || !self.is_online).is_some()
            && !self.is_online
        {
            report(device, NO_CARRIER, None, now);
        }
    }

    pub fn next_deadline(&self, now: Instant) -> Option<Instant> {
        // The device's DTR matters only in a call.
        let poll_at = (self.trusts_dcd || self.is_online).then(|| now + DCD_POLL_INTERVAL);
        [poll_at, self.call_ends_at, self.escapes_at, self.dtr_low_until]
            .into_iter()
            .flatten()
            .min()
    }
}
