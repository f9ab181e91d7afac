//! A whole link on a virtual clock: at each station a device, usually a unit, and the line.

use std::iter::from_fn;
use std::time::Duration;

use sspp::{Address, Instant};
use sspp_appliance::engine::{
    Engine, Event, Finished, Inputs, Keying, Outputs, Settings, Side, UnitHealth,
};

use crate::bus::Bus;
use crate::disk::Disk;
use crate::spec::{LinkSpec, Station};
use crate::uart::{Fifo, Uart};
use crate::unit::{Turn, Unit};
use crate::wire::{Wire, earlier};
use crate::wiretap::starts_message;

/// More turns than this at one instant means that the daemon would spin.
const MAX_TURNS_PER_INSTANT: u32 = 100;

const MAX_FIFO_DELAY: Duration = Duration::from_millis(50);

/// An octet, and when its stop bit arrived.
pub type Timed = (Instant, u8);

pub fn octets(timed: &[Timed]) -> Vec<u8> {
    timed.iter().map(|&(_, octet)| octet).collect()
}

pub fn is_opening(event: &Event) -> bool {
    matches!(event, Event::Protocol(sspp::Event::SessionOpened(_)))
}

struct End {
    unit: Option<Unit>,
    disk: Disk,
    from_device: Wire,
    to_device: Wire,
    /// By side.
    fifos: [Fifo; 2],
    /// By side, in place of what the line model says.
    forced_inputs: [Option<Inputs>; 2],
    device_heard: Vec<Timed>,
    line_carried: Vec<Timed>,
    events: Vec<Event>,
    finished: Vec<Finished>,
    /// Each change of a port's modem lines.
    outputs: [Vec<(Instant, Outputs)>; 2],
    turns: u64,
}

impl End {
    fn new(settings: &Settings, uart: Uart, disk: Disk) -> Self {
        Self {
            unit: None,
            disk,
            finished: Vec::new(),
            from_device: Wire::new(settings.plaintext.character_time()),
            to_device: Wire::new(settings.plaintext.character_time()),
            fifos: Side::BOTH.map(|side| Fifo::new(uart, settings.format(side).character_time())),
            forced_inputs: [None; 2],
            device_heard: Vec::new(),
            line_carried: Vec::new(),
            events: Vec::new(),
            outputs: Default::default(),
            turns: 0,
        }
    }

    fn next_activity(&self, now: Instant) -> Option<Instant> {
        let unit = self.unit.as_ref().and_then(|unit| unit.wakes_at(now));
        let wires = earlier(self.from_device.next_arrival(), self.to_device.next_arrival());
        self.fifos.iter().map(Fifo::due_at).fold(earlier(wires, unit), earlier)
    }
}

pub struct Link {
    spec: LinkSpec,
    rng: fastrand::Rng,
    now: Instant,
    ends: Vec<End>,
    bus: Bus,
    engine_costs: u64,
}

impl Link {
    /// With every unit off.
    pub fn unpowered(spec: LinkSpec) -> Self {
        let ends: Vec<_> = spec
            .settings
            .iter()
            .enumerate()
            .map(|(at, s)| End::new(s, spec.uart, spec.disk_of(at)))
            .collect();
        let mut rng = fastrand::Rng::with_seed(spec.seed);
        let character_time = spec.settings[0].ciphertext.character_time();
        let bus = Bus::new(spec.bus.clone(), character_time, ends.len(), rng.fork());
        Self { rng, spec, now: Instant::ORIGIN, ends, bus, engine_costs: 0 }
    }

    /// With no units: the baseline.
    pub fn bare(mut spec: LinkSpec) -> Self {
        spec.has_unit.fill(false);
        Self::unpowered(spec)
    }

    /// With every unit just switched on.
    pub fn powered(spec: LinkSpec) -> Self {
        let mut link = Self::unpowered(spec);
        link.stations().for_each(|station| link.power_on(station));
        link
    }

    /// With every unit on, the handshakes over, and their traces cleared.
    pub fn running(spec: LinkSpec) -> Self {
        let settings = &spec.settings[0];
        let batching = spec.bus.batching.map(|batching| batching.period * 3).unwrap_or_default();
        let batching = batching + MAX_FIFO_DELAY * u32::from(spec.uart != Uart::Ideal);
        let key_up =
            spec.bus.key_up + settings.ciphertext_wiring.rts_lead + spec.bus.cts_delay + batching;
        let idle = Duration::from_secs(spec.bus.two_wire.into());
        let handshakes = 2 * settings.peers.len() as u32 + 1;
        let settling = (settings.session.handshake_time() + key_up * 3) * handshakes + idle;
        let mut link = Self::powered(spec);
        link.run_for(settling);
        for station in link.stations() {
            link.take_carried(station);
            link.take_events(station);
        }
        link
    }

    pub fn now(&self) -> Instant {
        self.now
    }

    pub fn stations(&self) -> std::ops::Range<usize> {
        0..self.ends.len()
    }

    pub fn settings(&self, at: impl Station) -> &Settings {
        &self.spec.settings[at.index()]
    }

    fn end(&mut self, at: impl Station) -> &mut End {
        &mut self.ends[at.index()]
    }

    pub fn power_on(&mut self, at: impl Station) {
        let (spec, at) = (&self.spec, at.index());
        if spec.has_unit[at] {
            let (end, rng) = (&mut self.ends[at], self.rng.fork());
            let settings = end.disk.settings().unwrap_or_else(|| spec.settings[at].clone());
            end.unit = Some(Unit::boot(&settings, &end.disk, spec.drift_ppm[at], rng, self.now));
        }
    }

    /// From now on each unit's settings can be changed over the line.
    pub fn write_configs(&mut self) {
        for (end, settings) in self.ends.iter_mut().zip(&self.spec.settings) {
            end.disk.config = Some(crate::config::text_of(settings));
        }
    }

    pub fn is_on(&self, at: impl Station) -> bool {
        self.ends[at.index()].unit.is_some()
    }

    pub fn disk(&mut self, at: impl Station) -> &mut Disk {
        &mut self.end(at).disk
    }

    /// With these settings, and the keys on its disk.
    pub fn reload(&mut self, at: impl Station, settings: Settings) {
        let End { unit, disk, .. } = &mut self.ends[at.index()];
        assert_eq!(self.spec.settings[at.index()].needs_restart_for(&settings), None);
        unit.iter_mut().for_each(|unit| unit.reload(&settings, disk, self.now));
        self.spec.settings[at.index()] = settings;
    }

    /// As through its control socket. The unit must be on.
    pub fn operate<T>(
        &mut self,
        at: impl Station,
        action: impl FnOnce(&mut Engine, Instant) -> T,
    ) -> T {
        let now = self.now;
        self.end(at).unit.as_mut().expect("the unit is on").operate(now, action)
    }

    pub fn health(&mut self, at: impl Station) -> UnitHealth {
        self.operate(at, |engine, now| engine.health(now))
    }

    /// The management requests that the master units have finished since the last call.
    pub fn take_finished(&mut self) -> Vec<Finished> {
        self.ends.iter_mut().flat_map(|end| end.finished.drain(..)).collect()
    }

    /// The address by which the master unit at one station knows the field unit at another.
    pub fn address_at(&self, master: usize, site: usize) -> Address {
        let settings = self.settings(site);
        let ends = settings.standby_ends().filter(|_| self.settings(master).is_standby());
        ends.map_or(settings.session.address, |ends| ends.site)
    }

    /// A key file that is being written may or may not have been replaced.
    pub fn power_off(&mut self, at: impl Station) {
        let write_lands = self.write_ends_at(at).is_some() && self.rng.bool();
        self.cut_power(at, write_lands);
    }

    pub fn cut_power(&mut self, at: impl Station, write_lands: bool) {
        let (now, end) = (self.now, &mut self.ends[at.index()]);
        if let Some(unit) = end.unit.take().filter(|_| write_lands) {
            unit.finish_write(&mut end.disk, now);
        }
        self.end(at).to_device.cut_off(now);
        self.line(at).cut_off(now);
        self.set_rts(at.index(), false);
    }

    /// When the write of a key file that is under way will be done.
    pub fn write_ends_at(&self, at: impl Station) -> Option<Instant> {
        self.ends[at.index()].unit.as_ref()?.write_ends_at()
    }

    pub fn delay_writes(&mut self, at: impl Station, delay: Duration) {
        self.end(at).unit.iter_mut().for_each(|unit| unit.delay_writes(delay));
    }

    /// Until then no timer wakes its unit.
    pub fn suspend(&mut self, at: impl Station, until: Instant) {
        self.end(at).unit.iter_mut().for_each(|unit| unit.suspend(until));
    }

    /// As on SIGTERM.
    pub fn shut_down(&mut self, at: impl Station) {
        if let Some(unit) = self.end(at).unit.take() {
            self.apply(at.index(), unit.shut_down(self.now));
        }
    }

    /// The device at this station starts to send.
    pub fn send(&mut self, from: impl Station, octets: &[u8]) {
        let (now, has_unit) = (self.now, self.spec.has_unit[from.index()]);
        let wire = if has_unit { &mut self.end(from).from_device } else { self.line(from) };
        wire.send(octets, now);
    }

    /// Its unit is handed these all at once, as by a FIFO or a USB adapter.
    pub fn hand_over(&mut self, at: impl Station, side: Side, octets: &[u8]) {
        self.end(at).unit.iter_mut().for_each(|unit| unit.deliver(side, octets.iter().copied()));
    }

    /// A third party sends on the line, as if from this station and without colliding with it.
    pub fn inject(&mut self, from: impl Station, octets: &[u8]) {
        self.bus.inject(from.index(), octets, self.now);
    }

    /// Takes off the line what this station has yet to finish sending. It counts as carried.
    pub fn divert(&mut self, from: usize) {
        self.ends[from].line_carried.extend(self.bus.ends[from].wire.drain());
    }

    /// Whether some of what a third party has sent is still on its way.
    pub fn is_injecting(&self) -> bool {
        self.bus.is_injecting()
    }

    /// Each octet that this station sends is replaced by what `tap` returns.
    pub fn set_tap(&mut self, from: impl Station, tap: impl FnMut(u8) -> Option<u8> + 'static) {
        self.bus.ends[from.index()].tap = Some(Box::new(tap));
    }

    pub fn clear_tap(&mut self, from: impl Station) {
        self.bus.ends[from.index()].tap = None;
    }

    pub fn line(&mut self, from: impl Station) -> &mut Wire {
        &mut self.bus.ends[from.index()].wire
    }

    pub fn wire_to_device(&mut self, at: impl Station) -> &mut Wire {
        &mut self.end(at).to_device
    }

    /// Holds a port's modem lines, whatever the line does.
    pub fn force_inputs(&mut self, at: impl Station, side: Side, inputs: Inputs) {
        self.end(at).forced_inputs[side as usize] = Some(inputs);
    }

    /// Every change so far in the modem lines that this station's unit drives.
    pub fn outputs(&self, at: impl Station, side: Side) -> &[(Instant, Outputs)] {
        &self.ends[at.index()].outputs[side as usize]
    }

    pub fn collisions(&self) -> u64 {
        self.bus.collisions
    }

    pub fn junk_octets(&self, at: impl Station) -> u64 {
        self.ends[at.index()].unit.as_ref().map_or(0, Unit::junk_octets)
    }

    /// What the device at this station has heard since the last call.
    pub fn take_heard(&mut self, at: impl Station) -> Vec<Timed> {
        std::mem::take(&mut self.end(at).device_heard)
    }

    /// What this station has put on the line since the last call, before any tap or stall.
    pub fn take_carried(&mut self, from: impl Station) -> Vec<Timed> {
        std::mem::take(&mut self.end(from).line_carried)
    }

    /// The same, cut at each start marker.
    pub fn take_messages(&mut self, from: impl Station) -> Vec<Vec<u8>> {
        let line = octets(&self.take_carried(from));
        let starts = (0..line.len()).filter(|&at| starts_message(&line[at..]));
        let bounds: Vec<usize> = starts.chain([line.len()]).collect();
        bounds.windows(2).map(|pair| line[pair[0]..pair[1]].to_vec()).collect()
    }

    pub fn take_events(&mut self, at: impl Station) -> Vec<Event> {
        std::mem::take(&mut self.end(at).events)
    }

    /// How many of the events that it takes are new sessions.
    pub fn sessions_opened(&mut self, at: impl Station) -> usize {
        self.take_events(at).into_iter().filter(is_opening).count()
    }

    /// How often this station's unit has woken since the last call.
    pub fn take_turns(&mut self, at: impl Station) -> u64 {
        std::mem::take(&mut self.end(at).turns)
    }

    /// What the spec's meter has counted, at all stations, since the last call.
    pub fn take_engine_costs(&mut self) -> u64 {
        std::mem::take(&mut self.engine_costs)
    }

    pub fn run_for(&mut self, duration: Duration) {
        self.run_while(duration, |_| true);
    }

    /// Runs until the device at this station has `count` octets to take. False if time ran out.
    pub fn run_until_heard(&mut self, at: impl Station, count: usize, limit: Duration) -> bool {
        let waiting = |link: &Self| link.ends[at.index()].device_heard.len() < count;
        self.run_while(limit, waiting);
        !waiting(self)
    }

    /// Whether what the device at this station hears next is this frame.
    pub fn hears(&mut self, at: impl Station, frame: &[u8], limit: Duration) -> bool {
        self.run_until_heard(at, frame.len(), limit);
        octets(&self.take_heard(at)) == frame
    }

    /// Runs until what the device has heard ends with the frame. A clear drop hears much else.
    pub fn run_until_frame(&mut self, at: impl Station, frame: &[u8], until: Instant) -> bool {
        let mut heard = Vec::new();
        while !heard.ends_with(frame) && self.run_until_heard(at, 1, until.since(self.now)) {
            heard.extend(octets(&self.take_heard(at)));
        }
        heard.ends_with(frame)
    }

    /// Runs until any device has something to take, or until `stop_at`.
    pub fn run_until_either_hears(&mut self, stop_at: Instant) {
        let waiting = |link: &Self| link.ends.iter().all(|end| end.device_heard.is_empty());
        self.run_while(stop_at.since(self.now), waiting);
    }

    /// When an octet next arrives anywhere, or a unit wakes.
    pub fn next_activity(&self) -> Option<Instant> {
        let ends = self.ends.iter().map(|end| end.next_activity(self.now));
        ends.fold(self.bus.next_activity(), earlier)
    }

    fn run_while(&mut self, limit: Duration, go_on: impl Fn(&Self) -> bool) {
        let stop_at = self.now + limit;
        let mut turns_at_this_instant = 0;
        while go_on(self) {
            let Some(next) = self.next_activity().filter(|&at| at <= stop_at) else {
                self.now = stop_at;
                return;
            };
            turns_at_this_instant = if next <= self.now { turns_at_this_instant + 1 } else { 0 };
            assert!(turns_at_this_instant < MAX_TURNS_PER_INSTANT, "the engine spins");
            let now = self.now.max(next);
            self.now = now;
            self.bus.advance(now, |from, timed| self.ends[from].line_carried.push(timed));
            self.stations().for_each(|station| self.step(station));
        }
    }

    fn step(&mut self, at: usize) {
        let (now, end) = (self.now, &mut self.ends[at]);
        let from_line = self.bus.take_received(at, now).into_iter().flatten();
        if !self.spec.has_unit[at] {
            return end.device_heard.extend(from_line.map(|octet| (now, octet)));
        }
        end.device_heard.extend(from_fn(|| end.to_device.take_arrived(now)));
        let from_device = from_fn(|| end.from_device.take_arrived(now)).map(|(_, octet)| octet);
        let [device_fifo, line_fifo] = &mut end.fifos;
        let from_device = device_fifo.pass(from_device, now);
        let from_line = line_fifo.pass(from_line, now);
        let Some(unit) = &mut end.unit else { return };
        unit.deliver(Side::Plaintext, from_device);
        unit.deliver(Side::Ciphertext, from_line);
        if unit.wakes_at(now).is_some_and(|at| at <= now) {
            let inputs = Side::BOTH.map(|side| {
                let of_line = || {
                    if side == Side::Ciphertext {
                        self.bus.inputs(at, now)
                    } else {
                        Inputs::default()
                    }
                };
                let is_watched = self.spec.settings[at].watches_inputs(side);
                is_watched.then(|| end.forced_inputs[side as usize].unwrap_or_else(of_line))
            });
            let turn = unit.turn(inputs, &mut end.disk, self.spec.meter, now);
            if end.disk.config.is_some() {
                let Settings { plaintext, ciphertext, .. } = unit.settings();
                self.bus.ends[at].wire.character_time = ciphertext.character_time();
                end.from_device.character_time = plaintext.character_time();
                end.to_device.character_time = plaintext.character_time();
            }
            self.apply(at, turn);
        }
    }

    fn set_rts(&mut self, at: usize, is_high: bool) {
        if self.spec.settings[at].ciphertext_wiring.keying == Keying::Rts {
            self.bus.set_rts(at, is_high, self.now);
        }
    }

    fn apply(&mut self, at: usize, turn: Turn) {
        let now = self.now;
        self.set_rts(at, turn.outputs[Side::Ciphertext as usize].rts);
        self.line(at).send(&turn.ciphertext, now);
        let end = &mut self.ends[at];
        end.to_device.send(&turn.plaintext, now);
        for (changes, outputs) in end.outputs.iter_mut().zip(turn.outputs) {
            if changes.last().is_none_or(|&(_, last)| last != outputs) {
                changes.push((now, outputs));
            }
        }
        end.events.extend(turn.events);
        end.finished.extend(turn.finished);
        end.turns += 1;
        self.engine_costs += turn.cost;
    }
}
