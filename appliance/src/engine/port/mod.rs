//! One serial port, in both directions: its output and when that will have left, which a driver
//! cannot be trusted to tell us; its keying and its echo; and when its input is next worth reading.

mod batching;
mod coalescing;
mod echo;
mod keyer;

use std::collections::VecDeque;
use std::time::Duration;

use sspp::Instant;

use super::event::Event;
use super::line_settings::{Inputs, Keying, Wiring};
use super::settings::Settings;
use super::side::Side;
use crate::scada::MAX_FRAME_LEN;
use crate::serial::SerialFormat;
pub(super) use batching::{Batching, Lag};
pub(super) use coalescing::{Coalescing, MAX_READ_DELAY};
use echo::Echo;
pub(super) use keyer::INPUT_POLL_INTERVAL;
use keyer::{Fault, Keyer};

/// A UART may run slow by one part in this many.
const UART_ERROR_DIVISOR: u32 = 50;
/// All ones but the start bit, so a receiver that joins part way through still finds its step.
const PREAMBLE: u8 = 0xFF;

pub struct Port {
    pub format: SerialFormat,
    /// Not yet handed to the port.
    pub pending: Vec<u8>,
    pub reads: Coalescing,
    pub batching: Batching,
    /// What has happened at this port, until the engine takes it.
    pub events: VecDeque<Event>,
    side: Side,
    wiring: Wiring,
    keyer: Option<Keyer>,
    echo: Option<Echo>,
    /// When what the port already has will have left, at its nominal speed and at its slowest.
    drained_at: Instant,
    surely_drained_at: Instant,
    written_time: Duration,
    /// As the driver last said, where we ask it.
    is_draining: bool,
}

impl Port {
    pub fn new(settings: &Settings, side: Side) -> Self {
        let wiring = settings.wiring(side);
        Self {
            format: settings.format(side),
            pending: Vec::with_capacity(MAX_FRAME_LEN),
            reads: Coalescing::new(settings.format(side), settings.session.suite),
            batching: Batching::new(settings.format(side), settings.watches_batching(side)),
            events: VecDeque::new(),
            side,
            wiring,
            keyer: settings
                .is_keyed(side)
                .then(|| Keyer::new(&wiring, settings.max_key_down(side))),
            echo: wiring.echo.then(|| Echo::new(settings.silences(side).silence)),
            drained_at: Instant::ORIGIN,
            surely_drained_at: Instant::ORIGIN,
            written_time: Duration::ZERO,
            is_draining: false,
        }
    }

    fn pending_time(&self) -> Duration {
        self.format.characters(self.pending.len())
    }

    fn after(&self, drained_at: Instant, pending_time: Duration, now: Instant) -> Instant {
        let driver_leads = self.wiring.keying == Keying::Kernel && drained_at < now;
        let start_at = if driver_leads { now + self.wiring.rts_lead } else { drained_at.max(now) };
        if pending_time.is_zero() { drained_at } else { start_at + pending_time }
    }

    /// When the last stop bit leaves, or left.
    pub fn idle_at(&self, now: Instant) -> Instant {
        self.after(self.drained_at, self.pending_time(), now)
    }

    /// The same for a slow UART. Starting sooner would shorten a gap, or build up a backlog in the
    /// driver where nothing expires.
    pub fn free_at(&self, now: Instant) -> Instant {
        if self.pending.is_empty() {
            return self.surely_drained_at;
        }
        self.after(self.surely_drained_at, at_slowest(self.pending_time()), now)
    }

    /// When an octet written now would start.
    pub fn starts_at(&self, now: Instant) -> Instant {
        self.idle_at(now).max(now)
    }

    /// Whether an octet written now would follow a gap.
    pub fn has_run_dry(&self, now: Instant) -> bool {
        now > self.idle_at(now) + self.format.character_time()
    }

    pub fn write(&mut self, octets: &[u8]) {
        self.pending.extend_from_slice(octets);
    }

    /// The time that all output so far takes to send.
    pub fn total_time(&self) -> Duration {
        self.written_time.saturating_add(self.pending_time())
    }

    pub fn on_written(&mut self, now: Instant) {
        let begins_burst = self.drained_at < now;
        (self.drained_at, self.surely_drained_at) = (self.idle_at(now), self.free_at(now));
        self.written_time = self.total_time();
        if let Some(echo) = self.echo.as_mut().filter(|_| !self.pending.is_empty()) {
            echo.expect(&self.pending, begins_burst, self.surely_drained_at);
        }
        self.pending.clear();
    }

    pub fn without_echo<'a>(&mut self, input: &'a [u8]) -> &'a [u8] {
        let (rest, differs) =
            self.echo.as_mut().map_or((input, false), |echo| echo.remove_from(input));
        self.events.extend(differs.then_some(Event::EchoDiffers(self.side)));
        rest
    }

    pub fn set_inputs(&mut self, inputs: Inputs) {
        self.is_draining = inputs.is_draining;
        if let Some(keyer) = &mut self.keyer {
            keyer.inputs = inputs;
        }
    }

    /// With flow control the driver says when its output has left. Returns whether it is overdue.
    pub fn is_held_up(&mut self, now: Instant) -> bool {
        let is_held_up =
            self.wiring.has_flow_control && self.is_draining && self.idle_at(now) <= now;
        if self.wiring.has_flow_control {
            self.drained_at = if is_held_up { now } else { self.drained_at };
            self.surely_drained_at = self.drained_at;
        }
        is_held_up
    }

    pub fn is_keyed(&self) -> bool {
        self.keyer.as_ref().is_some_and(Keyer::is_keyed)
    }

    /// If so, nothing may be written without a claim.
    pub fn needs_keying(&self) -> bool {
        self.wiring.keying == Keying::Rts
    }

    /// Where it keys nothing it stays up, for a device that takes it as CTS.
    pub fn rts(&self) -> bool {
        !self.needs_keying() || self.is_keyed()
    }

    /// Whether a claim would have to turn the transmitter on.
    pub fn is_off(&self) -> bool {
        self.keyer.as_ref().is_some_and(|keyer| !keyer.is_on())
    }

    /// Lets the port go unread for this long, unless its batches are being measured.
    pub fn defer_reads(&mut self, slack: Duration, now: Instant) {
        self.reads.update(slack * u32::from(!self.batching.is_sampling()), now);
    }

    fn burst_time(&self, len: usize) -> Duration {
        at_slowest(self.format.characters(len + self.wiring.preamble_len))
    }

    /// Whether so many octets could ever be sent under the cap on key-down time.
    pub fn fits(&self, len: usize) -> bool {
        self.keyer.as_ref().is_none_or(|keyer| keyer.fits(self.burst_time(len)))
    }

    /// Returns whether so many octets may be written now. Until then, ask again at each turn.
    pub fn claim(&mut self, len: usize, now: Instant) -> bool {
        let burst = self.burst_time(len);
        let Some(keyer) = &mut self.keyer else { return true };
        let was_on = keyer.is_on();
        let is_on = keyer.claim(burst, now);
        if is_on && !was_on {
            self.pending.resize(self.pending.len() + self.wiring.preamble_len, PREAMBLE);
        }
        is_on
    }

    /// Ends a turn, with the input drained. Returns false if what was being sent, or was next, has to be given up.
    pub fn end_turn(&mut self, is_mid_message: bool, now: Instant) -> bool {
        if let Some(echo) =
            self.echo.as_mut().filter(|echo| echo.due_by().is_some_and(|at| at <= now))
        {
            echo.clear();
            self.events.push_back(Event::EchoMissing(self.side));
        }
        let sent_until = (!is_mid_message).then(|| self.free_at(now));
        let fault = self.keyer.as_mut().and_then(|keyer| keyer.update(sent_until, now));
        self.events.extend(fault.map(|fault| match fault {
            Fault::NoCts => Event::NoCts,
            Fault::TooLong => Event::KeyedTooLong(self.side),
        }));
        fault.is_none()
    }

    /// The driver has dropped its output, or is gone.
    pub fn cut_off(&mut self, now: Instant) {
        self.pending.clear();
        self.drained_at = self.drained_at.min(now);
        self.surely_drained_at = self.surely_drained_at.min(now);
    }

    pub fn reset(&mut self) {
        self.cut_off(Instant::ORIGIN);
        self.batching.forget();
        self.keyer.iter_mut().for_each(Keyer::release);
        self.echo.iter_mut().for_each(Echo::clear);
    }

    pub fn next_deadline(&self, is_mid_message: bool, now: Instant) -> Option<Instant> {
        let sent_until = (!is_mid_message).then(|| self.free_at(now));
        let keyer = self.keyer.as_ref().and_then(|keyer| keyer.next_deadline(sent_until, now));
        keyer.into_iter().chain(self.echo.as_ref().and_then(Echo::due_by)).min()
    }
}

fn at_slowest(time: Duration) -> Duration {
    time + time / UART_ERROR_DIVISOR
}
