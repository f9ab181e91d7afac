//! A whole point-to-point link on a virtual clock: device, unit, line, unit, device.

use std::time::Duration;

use sspp::{Address, Instant, KEY_LEN, Suite};
use sspp_appliance::engine::{Event, Role, Settings, Side};
use sspp_appliance::scada::Protocol;
use sspp_appliance::serial::SerialFormat;

use crate::unit::{Turn, Unit};
use crate::wire::Wire;

/// More turns than this at one instant means that the daemon would spin.
const MAX_TURNS_PER_INSTANT: u32 = 100;

/// An octet, and when its stop bit arrived.
pub type Timed = (Instant, u8);

/// How to build a link. Each array is the master's end, then the field's.
#[derive(Clone)]
pub struct LinkSpec {
    pub settings: [Settings; 2],
    pub keys: [[u8; KEY_LEN]; 2],
    pub drift_ppm: [i32; 2],
    pub key_up: Duration,
    pub seed: u64,
}

impl LinkSpec {
    /// Every port at `baud`, 8N1.
    pub fn new(protocol: Protocol, suite: Suite, baud: u32) -> Self {
        let format = SerialFormat::new_8n1(baud);
        let address = |role: Role| Address::new(role as u16 + 1).expect("not reserved");
        let settings = [Role::Master, Role::Field].map(|role| {
            let addresses = (address(role), address(role.other()));
            Settings::new(role, protocol, suite, addresses, format, format)
        });
        Self {
            settings,
            keys: [[0x5A; KEY_LEN]; 2],
            drift_ppm: [0; 2],
            key_up: Duration::ZERO,
            seed: 1,
        }
    }

    /// Changes the settings at both ends.
    pub fn with(mut self, change: impl Fn(&mut Settings)) -> Self {
        self.settings.iter_mut().for_each(change);
        self
    }
}

type Tap = Box<dyn FnMut(u8) -> Option<u8>>;

struct End {
    /// The device is wired straight to the line.
    is_bare: bool,
    unit: Option<Unit>,
    from_device: Wire,
    to_device: Wire,
    /// The line from this end to the other.
    line: Wire,
    /// Octets that a third party sends to the other end.
    intruder: Wire,
    tap: Option<Tap>,
    device_heard: Vec<Timed>,
    line_carried: Vec<Timed>,
    events: Vec<Event>,
    turns: u64,
}

impl End {
    fn new(settings: &Settings) -> Self {
        let wire = |format: SerialFormat| Wire::new(format.character_time());
        Self {
            is_bare: false,
            unit: None,
            from_device: wire(settings.plaintext),
            to_device: wire(settings.plaintext),
            line: wire(settings.ciphertext),
            intruder: wire(settings.ciphertext),
            tap: None,
            device_heard: Vec::new(),
            line_carried: Vec::new(),
            events: Vec::new(),
            turns: 0,
        }
    }

    fn next_activity(&self, now: Instant) -> Option<Instant> {
        let wires = [&self.from_device, &self.to_device, &self.line, &self.intruder];
        let unit = self.unit.as_ref().and_then(|unit| unit.wakes_at(now));
        wires.into_iter().filter_map(Wire::next_arrival).chain(unit).min()
    }

    /// What reaches the far unit.
    fn take_from_line(&mut self, now: Instant) -> Vec<u8> {
        let mut octets = self.line.take_arrived(now);
        self.line_carried.extend(octets.iter().map(|&octet| (now, octet)));
        if let Some(tap) = &mut self.tap {
            octets = octets.into_iter().filter_map(tap).collect();
        }
        octets.extend(self.intruder.take_arrived(now));
        octets
    }

    fn step(&mut self, from_line: &[u8], now: Instant) {
        if self.is_bare {
            return self.device_heard.extend(from_line.iter().map(|&octet| (now, octet)));
        }
        self.device_heard.extend(self.to_device.take_arrived(now).into_iter().map(|o| (now, o)));
        let from_device = self.from_device.take_arrived(now);
        let Some(unit) = &mut self.unit else { return };
        unit.deliver(Side::Plaintext, &from_device);
        unit.deliver(Side::Ciphertext, from_line);
        if unit.wakes_at(now).is_some_and(|at| at <= now) {
            let turn = unit.turn(now);
            self.apply(turn, now);
        }
    }

    fn apply(&mut self, turn: Turn, now: Instant) {
        self.to_device.send(&turn.plaintext, now);
        self.line.send(&turn.ciphertext, now);
        self.events.extend(turn.events);
        self.turns += 1;
    }
}

pub struct Link {
    spec: LinkSpec,
    rng: fastrand::Rng,
    now: Instant,
    ends: [End; 2],
}

impl Link {
    /// With both units off.
    pub fn unpowered(spec: LinkSpec) -> Self {
        let mut ends = spec.settings.each_ref().map(End::new);
        ends.iter_mut().for_each(|end| end.line.key_up = spec.key_up);
        Self { rng: fastrand::Rng::with_seed(spec.seed), spec, now: Instant::ORIGIN, ends }
    }

    /// With no units: the baseline.
    pub fn bare(spec: LinkSpec) -> Self {
        let mut link = Self::unpowered(spec);
        link.ends.iter_mut().for_each(|end| end.is_bare = true);
        link
    }

    /// With both units on, their handshake over and its traces cleared.
    pub fn running(spec: LinkSpec) -> Self {
        let settling = (spec.settings[0].session.handshake_time() + spec.key_up * 3) * 3;
        let mut link = Self::unpowered(spec);
        for &role in Role::ALL {
            link.power_on(role);
        }
        link.run_for(settling);
        for &role in Role::ALL {
            link.take_carried(role);
            link.take_events(role);
        }
        link
    }

    pub fn now(&self) -> Instant {
        self.now
    }

    pub fn settings(&self, role: Role) -> &Settings {
        &self.spec.settings[role as usize]
    }

    fn end(&mut self, role: Role) -> &mut End {
        &mut self.ends[role as usize]
    }

    pub fn power_on(&mut self, role: Role) {
        let LinkSpec { settings, keys, drift_ppm, .. } = &self.spec;
        let at = role as usize;
        let unit = Unit::boot(&settings[at], &keys[at], drift_ppm[at], self.rng.fork(), self.now);
        self.end(role).unit = Some(unit);
    }

    pub fn power_off(&mut self, role: Role) {
        let now = self.now;
        let end = self.end(role);
        end.unit = None;
        end.line.cut_off(now);
        end.to_device.cut_off(now);
    }

    /// As on SIGTERM.
    pub fn shut_down(&mut self, role: Role) {
        let now = self.now;
        let end = self.end(role);
        if let Some(unit) = end.unit.take() {
            end.apply(unit.shut_down(now), now);
        }
    }

    /// The device at this end starts to send.
    pub fn send(&mut self, from: Role, octets: &[u8]) {
        let now = self.now;
        let end = self.end(from);
        let wire = if end.is_bare { &mut end.line } else { &mut end.from_device };
        wire.send(octets, now);
    }

    /// A third party sends on the line, as if from this end and without colliding with it.
    pub fn inject(&mut self, from: Role, octets: &[u8]) {
        let now = self.now;
        let end = self.end(from);
        end.intruder.send_in_turn_with(&mut end.line, octets, now);
    }

    /// Each octet that this end's unit sends is replaced by what `tap` returns.
    pub fn set_tap(&mut self, from: Role, tap: impl FnMut(u8) -> Option<u8> + 'static) {
        self.end(from).tap = Some(Box::new(tap));
    }

    pub fn clear_tap(&mut self, from: Role) {
        self.end(from).tap = None;
    }

    pub fn line(&mut self, from: Role) -> &mut Wire {
        &mut self.end(from).line
    }

    /// What the device at this end has heard since the last call.
    pub fn take_heard(&mut self, role: Role) -> Vec<Timed> {
        std::mem::take(&mut self.end(role).device_heard)
    }

    /// What this end's unit has put on the line since the last call, before any tap.
    pub fn take_carried(&mut self, from: Role) -> Vec<Timed> {
        std::mem::take(&mut self.end(from).line_carried)
    }

    pub fn take_events(&mut self, role: Role) -> Vec<Event> {
        std::mem::take(&mut self.end(role).events)
    }

    /// How often this end's unit has woken since the last call.
    pub fn take_turns(&mut self, role: Role) -> u64 {
        std::mem::take(&mut self.end(role).turns)
    }

    pub fn run_for(&mut self, duration: Duration) {
        self.run_while(duration, |_| true);
    }

    /// Runs until the device at this end has `count` octets to take. False if time ran out.
    pub fn run_until_heard(&mut self, role: Role, count: usize, limit: Duration) -> bool {
        let waiting = |link: &Self| link.ends[role as usize].device_heard.len() < count;
        self.run_while(limit, waiting);
        !waiting(self)
    }

    /// Runs until either device has something to take, or until `stop_at`.
    pub fn run_until_either_hears(&mut self, stop_at: Instant) {
        let waiting = |link: &Self| link.ends.iter().all(|end| end.device_heard.is_empty());
        self.run_while(stop_at.since(self.now), waiting);
    }

    fn run_while(&mut self, limit: Duration, go_on: impl Fn(&Self) -> bool) {
        let stop_at = self.now + limit;
        let mut turns_at_this_instant = 0;
        while go_on(self) {
            let next = self.ends.iter().filter_map(|end| end.next_activity(self.now)).min();
            let Some(next) = next.filter(|&at| at <= stop_at) else {
                self.now = stop_at;
                return;
            };
            turns_at_this_instant = if next <= self.now { turns_at_this_instant + 1 } else { 0 };
            assert!(turns_at_this_instant < MAX_TURNS_PER_INSTANT, "the engine spins");
            let now = self.now.max(next);
            self.now = now;
            let [from_master, from_field] = self.ends.each_mut().map(|end| end.take_from_line(now));
            self.end(Role::Master).step(&from_field, now);
            self.end(Role::Field).step(&from_master, now);
        }
    }
}
