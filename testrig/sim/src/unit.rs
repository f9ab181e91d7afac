//! The daemon's engine on a virtual clock, driven as `ssppd` drives it.

use std::collections::VecDeque;
use std::time::Duration;

use sspp::{CryptoError, Instant, Random};
use sspp_appliance::engine::{Edit, Engine, Event, Finished, Inputs, Outputs, Settings, Side};
use sspp_appliance::keys::{Keeper, KeyTask};

use crate::disk::Disk;
use crate::wire::earlier;

/// Runs one turn of an engine, and returns what it cost.
pub type Meter = fn(&mut dyn FnMut()) -> u64;

/// The most that the daemon reads at once.
const READ_LEN: usize = 4096;
const MILLION: u128 = 1_000_000;

/// Repeatable, and so never fit for real keys.
pub(crate) struct SeededRandom(pub fastrand::Rng);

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

fn date_s(now: Instant) -> u64 {
    now.since(Instant::ORIGIN).as_secs()
}

#[derive(Clone, Copy)]
enum DiskTask {
    Key(KeyTask),
    Config(Edit),
}

pub(crate) struct Unit {
    engine: Engine,
    clock: Clock,
    unread: [Vec<u8>; 2],
    deadline: Option<Instant>,
    keeper: Keeper,
    /// Each with the time at which the key process will have done it.
    key_tasks: VecDeque<(Instant, DiskTask)>,
}

/// What one turn of the loop gave.
pub(crate) struct Turn {
    pub outputs: [Outputs; 2],
    pub plaintext: Vec<u8>,
    pub ciphertext: Vec<u8>,
    pub events: Vec<Event>,
    pub finished: Vec<Finished>,
    pub cost: u64,
}

impl Unit {
    pub fn boot(
        settings: &Settings,
        disk: &Disk,
        drift_ppm: i32,
        rng: fastrand::Rng,
        now: Instant,
    ) -> Self {
        let random = Box::new(SeededRandom(rng.clone().fork()));
        let mut keeper = settings.keeper(random);
        let keys = keeper.load(disk.records.clone()).expect("OpenSSL works");
        Self {
            engine: Engine::new(settings, keys, Box::new(SeededRandom(rng)))
                .expect("OpenSSL works"),
            keeper,
            key_tasks: VecDeque::new(),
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

    pub fn reload(&mut self, settings: &Settings, disk: &Disk, now: Instant) {
        let keys = self.keeper.load(disk.records.clone()).expect("OpenSSL works");
        self.operate(now, |engine, _| engine.reconfigure(settings.clone(), keys));
    }

    /// As for a request at the control socket. `action` is given the unit's own time.
    pub fn operate<T>(
        &mut self,
        now: Instant,
        action: impl FnOnce(&mut Engine, Instant) -> T,
    ) -> T {
        self.deadline = Some(now);
        action(&mut self.engine, self.clock.read(now))
    }

    /// The power fails just after a write that was under way has reached the disk.
    pub fn finish_write(mut self, disk: &mut Disk, now: Instant) {
        if let Some((_, task)) = self.key_tasks.pop_front() {
            self.perform(task, disk, now);
        }
    }

    fn perform(&mut self, task: DiskTask, disk: &mut Disk, now: Instant) {
        let reading = self.clock.read(now);
        match task {
            DiskTask::Key(task) => {
                let outcome = self.keeper.perform(task, disk, date_s(now)).expect("OpenSSL works");
                self.engine.on_key_outcome(outcome, reading);
            }
            DiskTask::Config(edit) => self.engine.on_edited(disk.edit(edit), reading),
        }
    }

    pub fn settings(&self) -> &Settings {
        self.engine.settings()
    }

    /// When the keeper will have done its next task.
    pub fn write_ends_at(&self) -> Option<Instant> {
        self.key_tasks.front().map(|&(done_at, _)| done_at)
    }

    pub fn delay_writes(&mut self, delay: Duration) {
        self.key_tasks.iter_mut().for_each(|(done_at, _)| *done_at = *done_at + delay);
    }

    pub fn suspend(&mut self, until: Instant) {
        self.deadline = self.deadline.map(|at| at.max(until));
    }

    pub fn junk_octets(&self) -> u64 {
        self.engine.junk_octets()
    }

    /// When `poll` would return.
    pub fn wakes_at(&self, now: Instant) -> Option<Instant> {
        let wakes = |side| {
            !self.unread[side as usize].is_empty()
                && !self.engine.defers_reads(side)
                && !self.engine.holds_input(side)
        };
        if Side::BOTH.into_iter().any(wakes) { Some(now) } else { self.deadline }
    }

    /// `inputs` are those of the ports that are watched.
    pub fn turn(
        &mut self,
        inputs: [Option<Inputs>; 2],
        disk: &mut Disk,
        meter: Meter,
        now: Instant,
    ) -> Turn {
        let reading = self.clock.read(now);
        while let Some(&(_, task)) = self.key_tasks.front().filter(|(done_at, _)| *done_at <= now) {
            self.key_tasks.pop_front();
            self.perform(task, disk, now);
        }
        let cost = meter(&mut || {
            for side in Side::BOTH {
                let unread = &mut self.unread[side as usize];
                let len =
                    if self.engine.holds_input(side) { 0 } else { unread.len().min(READ_LEN) };
                self.engine
                    .receive(side, unread.drain(..len).as_slice(), reading)
                    .expect("OpenSSL works");
                inputs[side as usize].inspect(|&inputs| self.engine.set_inputs(side, inputs));
            }
            self.engine.advance(reading).expect("OpenSSL works");
        });
        let turn = Turn { cost, ..self.collect(reading) };
        while let Some(task) = (self.engine.poll_key_task().map(DiskTask::Key))
            .or_else(|| self.engine.poll_edit().map(DiskTask::Config))
        {
            let starts_at = self.key_tasks.back().map_or(now, |&(done_at, _)| done_at);
            self.key_tasks.push_back((starts_at + disk.task_time, task));
        }
        let deadline = self.engine.next_deadline(reading).map(|at| self.clock.when_it_reads(at));
        self.deadline = earlier(deadline, self.key_tasks.front().map(|&(done_at, _)| done_at));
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
            self.engine.on_written(side, reading);
            output
        });
        let finished = std::iter::from_fn(|| self.engine.poll_finished()).collect();
        let events = std::iter::from_fn(|| self.engine.poll_event()).collect();
        let outputs = Side::BOTH.map(|side| self.engine.outputs(side));
        Turn { outputs, plaintext, ciphertext, events, finished, cost: 0 }
    }
}
