//! Ports behind a network, which delays each segment by its own time.

use std::collections::VecDeque;

use fastrand::Rng;
use sspp_appliance::engine::Settings;
use sspp_sim::wire::Wire;

use crate::common::*;

const POLLS: u16 = 30;
const MAX_JITTER_MS: u64 = 300;
const TICK: Duration = Duration::from_micros(250);

/// One direction of a TCP connection.
#[derive(Default)]
struct Stream(VecDeque<(Instant, Vec<u8>)>);

impl Stream {
    fn send(&mut self, segment: Vec<u8>, rng: &mut Rng, now: Instant) {
        // Calm spells give a unit the chance to trust the port.
        let one_in = if now.since(Instant::ORIGIN).as_secs() % 8 < 4 { 60 } else { 3 };
        let jitter_ms = if rng.u8(..one_in) == 0 { rng.u64(..MAX_JITTER_MS) } else { 0 };
        self.0.extend((!segment.is_empty()).then(|| (now + ms(jitter_ms), segment)));
    }

    fn receive(&mut self, now: Instant) -> Vec<u8> {
        let count = self.0.iter().take_while(|(due_at, _)| *due_at <= now).count();
        self.0.drain(..count).flat_map(|(_, segment)| segment).collect()
    }
}

/// A link in which one port of one unit is at a terminal server.
struct Remote {
    link: Link,
    port: (Role, Side),
    rng: Rng,
    to_unit: Stream,
    from_unit: Stream,
    /// The server's own port, in and out.
    input: Wire,
    output: Wire,
}

impl Remote {
    /// A unit that is not `told` takes the server for a cable.
    fn new(mut spec: LinkSpec, port @ (at, side): (Role, Side), is_told: bool) -> Self {
        let Settings { plaintext_wiring, ciphertext_wiring, .. } = &mut spec.settings[at.index()];
        [plaintext_wiring, ciphertext_wiring][side as usize].is_network = is_told;
        let mut link = Link::running(spec);
        if side == Side::Ciphertext {
            link.set_tap(at.other(), |_| None);
        }
        let [input, output] =
            [(); 2].map(|()| Wire::new(link.settings(at).format(side).character_time()));
        let (to_unit, from_unit) = Default::default();
        Self { link, port, rng: Rng::with_seed(7), to_unit, from_unit, input, output }
    }

    /// Returns what the device at `listener` has heard.
    fn tick(&mut self, listener: Role) -> Vec<Timed> {
        let (link, rng, (at, side)) = (&mut self.link, &mut self.rng, self.port);
        link.run_for(TICK);
        let now = link.now();
        let (written, arrived): (Vec<_>, Vec<_>) = match side {
            Side::Ciphertext => (link.line(at).drain().collect(), link.take_carried(at.other())),
            Side::Plaintext => (
                link.wire_to_device(at).drain().collect(),
                std::iter::from_fn(|| self.input.take_arrived(now)).collect(),
            ),
        };
        if side == Side::Ciphertext {
            link.line(at).cut_off(now);
        }
        self.from_unit.send(octets(&written), rng, now);
        self.to_unit.send(octets(&arrived), rng, now);
        link.hand_over(at, side, &self.to_unit.receive(now));
        match (side, self.from_unit.receive(now)) {
            (Side::Ciphertext, due) => link.inject(at, &due),
            (Side::Plaintext, due) => self.output.send(&due, now),
        }
        match self.port == (listener, Side::Plaintext) {
            true => std::iter::from_fn(|| self.output.take_arrived(now)).collect(),
            false => link.take_heard(listener),
        }
    }

    /// Whether it comes out whole, with no gap that Modbus forbids.
    fn crosses(&mut self, from: Role, frame: &[u8]) -> bool {
        match self.port == (from, Side::Plaintext) {
            true => self.input.send(frame, self.link.now()),
            false => self.link.send(from, frame),
        }
        let (mut heard, mut until) = (Vec::new(), self.link.now() + seconds(3));
        while self.link.now() < until {
            heard.extend(self.tick(from.other()));
            if heard.len() >= frame.len() {
                until = until.min(self.link.now() + ms(20));
            }
        }
        let longest = self.link.settings(from).plaintext.character_time() * 5 / 2;
        octets(&heard) == frame && heard.windows(2).all(|two| two[1].0.since(two[0].0) <= longest)
    }

    fn failed_polls(mut self) -> usize {
        let fails = |&serial: &u16| {
            let reply = response_with(ModbusRtu, &[serial as u8; 40]);
            let request = modbus::frame(&[0x11, 3, 0, serial as u8, 0, 20]);
            !(self.crosses(Master, &request) && self.crosses(Field, &reply))
        };
        (0..POLLS).filter(fails).count()
    }
}

fn every_port() -> impl Iterator<Item = (Role, Side)> {
    [Master, Field].into_iter().flat_map(|at| Side::BOTH.map(|side| (at, side)))
}

#[test]
fn jitter_at_any_port_puts_no_gap_in_a_modbus_frame() {
    for suite in [Suite::Compact, Suite::Pe, CUT_THROUGH, Suite::CompactDelta] {
        let spec = LinkSpec::new(ModbusRtu, suite, 9600);
        for port in every_port() {
            for (duplex, spec) in [("full", spec.clone()), ("half", spec.clone().half_duplex())] {
                let failed = Remote::new(spec, port, true).failed_polls();
                assert_eq!(failed, 0, "{suite} at {port:?}, {duplex} duplex");
            }
        }
    }
}

#[test]
fn the_same_jitter_spoils_frames_at_a_unit_that_takes_it_for_a_cable() {
    for port in every_port() {
        let spec = LinkSpec::new(ModbusRtu, CUT_THROUGH, 9600);
        assert_ne!(Remote::new(spec, port, false).failed_polls(), 0, "{port:?}");
    }
}

#[apply(in_usual_suites)]
fn a_frame_in_two_segments_comes_out_whole_or_not_at_all(suite: Suite) {
    let spec = LinkSpec::new(ModbusRtu, suite, 9600).with(|s| s.plaintext_wiring.is_network = true);
    let mut link = Link::running(spec);
    for (serial, apart_ms) in (0..).zip([5, 50, 400, 1400, 5000]) {
        for split in 1..8 {
            let frame = request(ModbusRtu, serial * 8 + split);
            let (first, second) = frame.split_at(split.into());
            link.hand_over(Master, Side::Plaintext, first);
            link.run_for(ms(apart_ms));
            assert_eq!(link.take_carried(Master), []);
            link.hand_over(Master, Side::Plaintext, second);
            link.run_for(seconds(3));
            let expected = if apart_ms < 5000 { &frame[..] } else { &[] };
            assert_eq!(heard(&mut link, Field), expected, "{split} then {apart_ms} ms");
            assert!(poll_passes(&mut link));
            link.take_carried(Master);
        }
    }
}

#[test]
fn a_frame_is_not_made_of_two_connections() {
    let spec = LinkSpec::new(ModbusRtu, Suite::Compact, 9600);
    let mut link = Link::running(spec.with(|s| s.plaintext_wiring.is_network = true));
    let frame = request(ModbusRtu, 1);
    link.hand_over(Master, Side::Plaintext, &frame[..4]);
    link.run_for(ms(10));
    link.operate(Master, |engine, _| engine.on_device_connected());
    link.hand_over(Master, Side::Plaintext, &frame[4..]);
    link.run_for(seconds(3));
    assert_eq!(heard(&mut link, Field), NOTHING);
    assert!(poll_passes(&mut link));
}
