//! A SCADA master that follows a polling plan over a link, on the virtual clock.

mod gaps;
pub mod lockstep;
mod plan;
mod rekeys;
mod testbed;

use std::time::Duration;

use sspp::Instant;

use crate::MASTER;
use crate::receiver::{Receiver, Transmission};
use crate::schedule::Schedule;
use crate::script::Hex;
use gaps::Gaps;
use plan::Exchange;
pub use plan::{Outcome, Plan};
use testbed::Testbed;

const WARM_UP_TRIES: usize = 3;

/// When the latest poll's request arrived, its response began to, and it ended.
#[derive(Default)]
struct Times {
    delivered_at: Option<Instant>,
    first_byte_at: Option<Instant>,
    ended_at: Option<Instant>,
}

struct Master<'a> {
    plan: &'a Plan,
    testbed: Testbed<'a>,
    /// By station. A label is the number of an exchange.
    receivers: Vec<Receiver<usize>>,
    /// The serial and the exchange of each poll that an outstation is yet to answer.
    responses: Schedule<(usize, usize)>,
    /// By site: how many have been drawn from each list of turnarounds.
    drawn: Vec<Vec<usize>>,
    serial: usize,
    /// The station that the latest poll is for.
    polled: usize,
    times: Times,
    gaps: Gaps,
    samples: Vec<u8>,
}

pub fn run(plan: &Plan) -> Outcome {
    let mut master = Master::new(plan);
    master.warm_up();
    let mut timers: Vec<_> =
        plan.extras.iter().map(|extra| (extra.first_s.0, extra.exchanges.iter().cycle())).collect();
    for (count, cycle) in plan.cycles.iter().cycle().enumerate() {
        let began = master.elapsed();
        let Testbed { link, line_bytes, rekeys, .. } = &master.testbed;
        let has_rekeys = rekeys.has_waited_for(plan.min_rekeys, link.now());
        let is_long_enough = began >= plan.duration_s.0 && count >= plan.min_cycles;
        if is_long_enough && has_rekeys && *line_bytes >= plan.min_line_bytes {
            break;
        }
        let poll_interval = began / master.serial.max(1) as u32;
        if !has_rekeys && master.testbed.skip_to_rekey(poll_interval, cycle.len()) {
            // A master that never stopped would not have had this poll that ends a silence.
            let len = master.samples.len();
            master.poll(cycle[cycle.len() - 1]);
            master.samples.truncate(len);
        }
        for &exchange in cycle {
            master.poll(exchange);
        }
        for (extra, (due, exchanges)) in plan.extras.iter().zip(&mut timers) {
            if *due <= master.elapsed() {
                *due += next_multiple(master.elapsed() - *due, extra.every_s.0);
                master.poll(*exchanges.next().expect("a poll has an exchange"));
            }
        }
        if let Some(period) = plan.period_s {
            master.pause_until(master.testbed.started_at + next_multiple(began, period.0));
        }
    }
    master.testbed.take_records(true);
    Outcome {
        span_s: master.elapsed().as_secs_f64(),
        samples: master.samples,
        line_bytes: master.testbed.line_bytes,
        gapped_frames: master.gaps.frames,
        rekeys: master.testbed.rekeys.count,
    }
}

/// Missed turns are skipped, not made up for.
fn next_multiple(time: Duration, period: Duration) -> Duration {
    Duration::from_nanos(((time.as_nanos() / period.as_nanos() + 1) * period.as_nanos()) as u64)
}

impl<'a> Master<'a> {
    fn new(plan: &'a Plan) -> Self {
        let testbed = Testbed::new(plan);
        let (stations, format) = (testbed.link.stations(), testbed.device_format());
        let sites = stations.len() - 1;
        // Each site begins at its own place, so that their turnarounds do not move together.
        let starts =
            |site| plan.turnarounds_s.iter().map(|list| list.len() * site / sites).collect();
        Self {
            plan,
            testbed,
            receivers: stations.map(|_| Receiver::new(plan.wiring.protocol, format)).collect(),
            responses: Schedule::new(),
            drawn: (0..sites).map(starts).collect(),
            serial: 0,
            polled: MASTER,
            times: Times::default(),
            gaps: Gaps::new(format),
            samples: Vec::new(),
        }
    }

    /// A site that never answers is left to show as lost polls.
    fn warm_up(&mut self) {
        for &exchange in &self.plan.warm_up {
            (0..WARM_UP_TRIES).any(|_| self.poll(exchange));
        }
        self.samples.clear();
        self.testbed.start(&self.plan.faults);
    }

    fn elapsed(&self) -> Duration {
        self.testbed.link.now().since(self.testbed.started_at)
    }

    /// Returns whether it was answered.
    fn poll(&mut self, exchange: usize) -> bool {
        let (began, began_at) = (self.elapsed(), self.testbed.link.now());
        let details = &self.plan.exchanges[exchange];
        (self.serial, self.times) = (self.serial + 1, Times::default());
        self.polled = details.site + 1;
        self.gaps.begin_poll();
        match &details.request {
            Some(request) => self.send(
                (MASTER, self.polled),
                (self.serial, exchange),
                std::slice::from_ref(request),
            ),
            // An unsolicited response.
            None => self.responses.add(began_at, (self.serial, exchange)),
        }
        let gives_up_at = began_at + details.timeout_s.0;
        while self.testbed.link.now() < gives_up_at && self.times.ended_at.is_none() {
            self.step(gives_up_at);
        }
        let Times { delivered_at, first_byte_at, ended_at } = self.times;
        let [delivered, first_byte, ended] =
            [delivered_at, details.request.as_ref().and(first_byte_at), ended_at]
                .map(|at| at.map_or(f64::NAN, |at| at.since(began_at).as_secs_f64()));
        let sample = [exchange as f64, began.as_secs_f64(), delivered, first_byte, ended];
        self.samples.extend(sample.into_iter().flat_map(f64::to_le_bytes));
        if ended_at.is_some() {
            // Frames keep their order, so no earlier one can come now, and none need be looked for.
            for station in [MASTER, self.polled] {
                let format = self.testbed.device_format();
                self.receivers[station] = Receiver::new(self.plan.wiring.protocol, format);
            }
        }
        self.pause_until(self.testbed.link.now() + self.plan.pause_s.0);
        self.testbed.take_records(true);
        self.testbed.rekeys.polls_since_last += 1;
        ended_at.is_some()
    }

    fn send(
        &mut self,
        (from, to): (usize, usize),
        (serial, label): (usize, usize),
        frames: &[Hex],
    ) {
        let frames: Vec<_> = frames.iter().map(|frame| frame.0.clone()).collect();
        self.testbed.link.send(from, &frames.concat());
        let began_at = self.testbed.link.now();
        self.receivers[to].expect(Transmission { serial, label, began_at }, frames);
    }

    fn pause_until(&mut self, stop_at: Instant) {
        while self.testbed.link.now() < stop_at {
            self.step(stop_at);
        }
    }

    fn step(&mut self, stop_at: Instant) {
        let due = [self.responses.next_due(), self.testbed.next_fault_at()];
        self.testbed
            .link
            .run_until_either_hears(due.into_iter().flatten().fold(stop_at, Instant::min));
        self.testbed.apply_due_faults();
        for station in self.testbed.link.stations() {
            for timed in self.testbed.link.take_heard(station) {
                let is_polled = station == self.polled && self.times.delivered_at.is_none();
                if is_polled || station == MASTER {
                    self.gaps.hear(station == MASTER, timed.0);
                }
                match self.receivers[station].hear(timed) {
                    Some(request) if station != MASTER => self.answer(request, timed.0),
                    Some(response) if response.serial == self.serial => {
                        self.times.first_byte_at = Some(response.began_at);
                        self.times.ended_at = Some(timed.0);
                    }
                    _ => {}
                }
            }
        }
        while let Some((serial, exchange)) = self.responses.take_due(self.testbed.link.now()) {
            let Exchange { site, response, .. } = &self.plan.exchanges[exchange];
            if !response.is_empty() {
                self.send((site + 1, MASTER), (serial, exchange), response);
            }
        }
    }

    /// An outstation has heard this request.
    fn answer(&mut self, Transmission { serial, label, .. }: Transmission<usize>, now: Instant) {
        let Exchange { site, response, turnarounds: list, .. } = &self.plan.exchanges[label];
        if serial == self.serial {
            self.times.delivered_at.get_or_insert(now);
            self.times.ended_at = response.is_empty().then_some(now);
        }
        let (turnarounds, drawn) = (&self.plan.turnarounds_s[*list], &mut self.drawn[*site][*list]);
        self.responses.add(now + turnarounds[*drawn % turnarounds.len()].0, (serial, label));
        *drawn += 1;
    }
}
