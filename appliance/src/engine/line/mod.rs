//! The ciphertext port, in both directions: when this unit may send, and how messages arrive.

mod access;
mod arrival;
mod burst;
mod carrier;
mod dial_up;
mod noise;

use std::ops::Range;
use std::time::Duration;

use sspp::{BroadcastProof, Endpoint, FRAGMENT_OCTETS, Instant, Refusal};

use super::activity::Activity;
use super::event::Event;
use super::line_settings::{Inputs, Role, Topology};
use super::port::Port;
use super::route::Route;
use super::settings::{MESSAGE_OVERHEAD_OCTETS, Settings};
use super::side::Side;
pub(super) use access::{Backlog, Next};
use access::{MediumAccess, Situation};
use arrival::Arrival;
pub(super) use burst::{
    Burst, FragmentKind, FragmentSent, ManagementMessage, NextFragment, NextFrame,
};
use carrier::CarrierSense;
pub(super) use dial_up::Modem;
use noise::Noise;

/// Generous lengths, for the cap on key-down time.
const CONTROL_OCTETS: usize = 128;
const ESCAPE_DIVISOR: usize = 32;

pub(super) struct Line {
    pub port: Port,
    pub modem: Option<Modem>,
    pub arrival: Arrival,
    access: Box<dyn MediumAccess>,
    carrier: CarrierSense,
    noise: Noise,
    is_mixed: bool,
    /// Drops with no unit need silence between one burst and the next.
    burst_gap: Duration,
    /// The quiet that follows a frame's message, and when the last such quiet ends.
    frame_gap: Duration,
    frame_gap_until: Instant,
    /// On a half-duplex line a stream stops this long after a message, besides the ports' lag, so
    /// that the far unit can begin.
    listening_time: Option<Duration>,
    control_len: usize,
    proof_excess_len: usize,
    /// When there may be something to send.
    pub wake_at: Option<Instant>,
}

impl Line {
    pub fn new(settings: &Settings, rng: fastrand::Rng) -> Self {
        let is_mixed = settings.topology == Topology::Mixed;
        Self {
            port: Port::new(settings, Side::Ciphertext),
            modem: Modem::new(settings),
            arrival: Arrival::new(settings),
            access: access::new(settings, rng),
            carrier: CarrierSense::new(settings),
            noise: Noise::default(),
            is_mixed,
            burst_gap: settings.protocol_gap(Side::Ciphertext) * u32::from(is_mixed),
            frame_gap: settings.flush_time() * u32::from(settings.pauses_break_cut_through()),
            frame_gap_until: Instant::ORIGIN,
            listening_time: (settings.takes_turns() && settings.protocol.properties().is_stream)
                .then(|| {
                    settings.line_keying_time() + settings.line_turnaround() + settings.flush_time()
                }),
            control_len: 0,
            proof_excess_len: 0,
            wake_at: None,
        }
    }

    pub fn reconfigure(&mut self, settings: &Settings) {
        self.access.reconfigure(settings);
        self.carrier.reconfigure(settings);
        self.arrival.reconfigure(settings);
        let proof = settings.broadcast_proof().filter(|_| settings.role == Role::Master);
        self.control_len = CONTROL_OCTETS + proof.map_or(0, BroadcastProof::credential_octets);
        self.proof_excess_len = settings.proof_excess_len();
    }

    pub fn is_online(&self) -> bool {
        self.modem.as_ref().is_none_or(Modem::is_online)
    }

    pub fn set_inputs(&mut self, inputs: Inputs) {
        self.port.set_inputs(inputs);
        self.carrier.set_carrier(inputs.dcd);
    }

    pub fn handle(&mut self, activity: Activity, now: Instant) {
        match activity {
            Activity::Message(_) | Activity::Fragment { .. } => {
                self.noise = Noise::default();
                if self.listening_time.is_some() {
                    self.frame_gap_until = now;
                }
            }
            Activity::Verified(_) | Activity::Authenticated(_) => {
                self.port.batching.on_genuine_burst();
                let lag = self.port.batching.lag().unwrap_or_default().any_octet;
                self.carrier.set_lag(lag);
                self.arrival.lag = lag;
            }
            // Clear frames could hold anything.
            Activity::LineNoise(octet) => {
                let is_seven_bit = self.noise.push(octet) && !self.is_mixed;
                self.port.events.extend(is_seven_bit.then_some(Event::SevenBitLine));
            }
            Activity::Event(Event::Protocol(sspp::Event::Refused(Refusal::Damaged)), _) => {
                self.port.batching.on_bad_burst();
            }
            _ => {}
        }
        self.access.handle(activity, now);
    }

    pub fn may_carry_clear_frame(&self) -> bool {
        self.is_mixed && self.noise.may_be_clear_frame()
    }

    /// Call after the endpoint has taken a read of this length.
    pub fn on_read(&mut self, len: usize, endpoint: &Endpoint, now: Instant) {
        // A clear drop's frame can end with the first octet of a start marker.
        let is_in_message = if self.is_mixed {
            endpoint.is_in_message()
        } else {
            endpoint.octets_until_payload() > 0
        };
        self.carrier.on_input(len, is_in_message, now - self.port.batching.quiet_before(len));
    }

    /// Whether a message has begun, and has paused for longer than any should.
    pub fn has_stalled_message(&self, now: Instant) -> bool {
        self.carrier.message_may_go_on_until().is_some_and(|until| until <= now)
    }

    pub fn may_respond(&self) -> bool {
        self.access.may_respond()
    }

    pub fn is_self_paced(&self) -> bool {
        self.access.is_self_paced()
    }

    pub fn is_standing_by(&self) -> bool {
        self.access.is_standing_by()
    }

    pub fn choose(&mut self, backlog: Backlog, endpoint: &Endpoint, now: Instant) -> Next {
        let next =
            self.access.choose(&Situation { backlog, endpoint, carrier: &self.carrier, now });
        if let Next::Wait(until) = next {
            self.carrier.stop_waiting();
            self.wake_at = until;
        }
        next
    }

    /// Returns whether the burst may be written now. Until then, ask again at each turn.
    pub fn claim(&mut self, burst: &Burst, not_before: Instant, now: Instant) -> bool {
        let start_at =
            not_before.max(self.port.free_at(now) + self.burst_gap).max(self.frame_gap_until);
        self.wake_at = match start_at {
            _ if start_at > now => Some(start_at),
            _ if self.port.is_keyed() => None,
            _ => self.carrier.busy_until(burst.is_only_fragment() && self.noise.is_empty(), now),
        };
        let controls =
            burst.controls.iter().flatten().count().max(burst.management.is_some().into());
        let frame = burst.frame.map(|frame| (frame.len, frame.route == Route::Broadcast));
        let len = self.burst_len(controls, frame) + burst.fragment.map_or(0, |_| FRAGMENT_OCTETS);
        let is_ours = self.wake_at.is_none() && self.port.claim(len, now);
        if is_ours {
            self.carrier.stop_waiting();
        }
        is_ours
    }

    pub fn on_sent(&mut self, burst: &Burst, is_more_waiting: bool, time: Range<Instant>) {
        if burst.frame.is_some() {
            // The far unit hears our end late and waits to be sure, and we hear its start late.
            let listening = self.listening_time.map(|time| time + self.carrier.lag * 3);
            // Short messages follow each other with no break, or they would back up.
            let listening = listening.filter(|&it| time.end.since(time.start) >= it * 2);
            self.frame_gap_until = time.end + listening.unwrap_or(self.frame_gap);
        }
        if !burst.is_only_fragment() {
            self.access.on_sent(burst, is_more_waiting, time);
        }
    }

    pub fn on_fragment_sent(&mut self, sent: FragmentSent) {
        self.access.on_fragment_sent(sent);
    }

    /// Whether such a frame could ever be sent under the cap on key-down time.
    pub fn fits(&self, frame_len: usize, is_broadcast: bool) -> bool {
        self.port.fits(self.burst_len(1, Some((frame_len, is_broadcast))))
    }

    pub fn next_deadline(&self, is_mid_message: bool, now: Instant) -> Option<Instant> {
        let port = self.port.next_deadline(is_mid_message, now).filter(|_| self.is_online());
        let modem = self.modem.as_ref().and_then(|modem| modem.next_deadline(now));
        [self.wake_at, port, self.port.reads.until, modem].into_iter().flatten().min()
    }

    fn burst_len(&self, controls: usize, frame: Option<(usize, bool)>) -> usize {
        let len = frame.map_or(0, |(len, is_broadcast)| {
            len + self.proof_excess_len * usize::from(is_broadcast)
        });
        controls * self.control_len + MESSAGE_OVERHEAD_OCTETS + len + len / ESCAPE_DIVISOR
    }
}
