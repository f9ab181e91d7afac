//! The daemon's engine on a virtual clock, driven as `ssppd` drives it.

use std::time::Duration;

use sspp::{CryptoError, Instant, KEY_LEN, LongTermKey, PresharedKey, Random};
use sspp_appliance::engine::{Engine, Event, Inputs, Outputs, Settings, Side};

const MILLION: u128 = 1_000_000;

/// Repeatable, and so never fit for real keys.
struct SeededRandom(fastrand::Rng);

impl Random for SeededRandom {
    fn fill(&mut self, octets: &mut [u8]) -> Result<(), CryptoError> {
        self.0.fill(octets);
        Ok(())
    }
}

/// A monotonic clock that starts at boot and runs at its own crystal's rate.
struct Clock {
    booted_at: Instant,
    millionths: u128,
}

impl Clock {
    fn read(&self, now: Instant) -> Instant {
        let nanoseconds = now.since(self.booted_at).as_nanos() * self.millionths / MILLION;
        Instant::ORIGIN + Duration::from_nanos(nanoseconds as u64)
    }

    fn when_it_reads(&self, reading: Instant) -> Instant {
        let scaled = reading.since(Instant::ORIGIN).as_nanos() * MILLION;
        self.booted_at + Duration::from_nanos(scaled.div_ceil(self.millionths) as u64)
    }
}

pub(crate) struct Unit {
    engine: Engine,
    clock: Clock,
    unread: [Vec<u8>; 2],
    deadline: Option<Instant>,
}

/// What one turn of the loop gave.
pub(crate) struct Turn {
    pub outputs: [Outputs; 2],
    pub plaintext: Vec<u8>,
    pub ciphertext: Vec<u8>,
    pub events: Vec<Event>,
}

impl Unit {
    pub fn boot(
        settings: &Settings,
        keys: &[[u8; KEY_LEN]],
        drift_ppm: i32,
        rng: fastrand::Rng,
        now: Instant,
    ) -> Self {
        let load =
            |key| Box::new(PresharedKey::new(key).expect("OpenSSL works")) as Box<dyn LongTermKey>;
        Self {
            engine: Engine::new(
                settings,
                keys.iter().map(load).collect(),
                Box::new(SeededRandom(rng)),
            )
            .expect("OpenSSL works"),
            clock: Clock {
                booted_at: now,
                millionths: MILLION.saturating_add_signed(drift_ppm.into()),
            },
            unread: Default::default(),
            deadline: Some(now),
        }
    }

    pub fn deliver(&mut self, side: Side, octets: impl IntoIterator<Item = u8>) {
        octets.into_iter().for_each(|octet| self.unread[side as usize].push(octet));
    }

    pub fn junk_octets(&self) -> u64 {
        self.engine.junk_octets()
    }

    /// When `poll` would return.
    pub fn wakes_at(&self, now: Instant) -> Option<Instant> {
        let wakes = |side| !self.unread[side as usize].is_empty() && !self.engine.is_resting(side);
        if Side::BOTH.into_iter().any(wakes) { Some(now) } else { self.deadline }
    }

    /// `inputs` are those of the ports that are watched.
    pub fn turn(&mut self, inputs: [Option<Inputs>; 2], now: Instant) -> Turn {
        let reading = self.clock.read(now);
        for side in Side::BOTH {
            let unread = &mut self.unread[side as usize];
            self.engine.receive(side, unread, reading).expect("OpenSSL works");
            unread.clear();
            inputs[side as usize].inspect(|&inputs| self.engine.set_inputs(side, inputs));
        }
        self.engine.advance(reading).expect("OpenSSL works");
        let turn = self.collect(reading);
        self.deadline = self.engine.next_deadline(reading).map(|at| self.clock.when_it_reads(at));
        turn
    }

    pub fn shut_down(mut self, now: Instant) -> Turn {
        let reading = self.clock.read(now);
        self.engine.close(reading).expect("OpenSSL works");
        self.collect(reading)
    }

    fn collect(&mut self, reading: Instant) -> Turn {
        let [plaintext, ciphertext] = Side::BOTH.map(|side| {
            let output = self.engine.output(side).to_vec();
            self.engine.note_written(side, reading);
            output
        });
        let events = std::iter::from_fn(|| self.engine.poll_event()).collect();
        let outputs = Side::BOTH.map(|side| self.engine.outputs(side));
        Turn { outputs, plaintext, ciphertext, events }
    }
}
