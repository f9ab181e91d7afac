//! A SCADA master that follows a polling plan over a link, on the virtual clock.

mod outstation;
mod plan;
mod testbed;

use std::time::Duration;

use sspp::Instant;
use sspp_appliance::engine::Role;

use crate::receiver::Receiver;
use outstation::{Outstation, Poll};
pub use plan::{Outcome, Plan};
use testbed::Testbed;

const WARM_UP_TRIES: usize = 3;

/// The poll that the master is waiting on.
struct Attempt {
    poll: Poll,
    frames_heard: usize,
    delivered_at: Option<Instant>,
    /// When the outstation began its answer. A frame from before then answers some other poll.
    answered_at: Option<Instant>,
    first_byte_at: Option<Instant>,
    ended_at: Option<Instant>,
}

struct Master<'a> {
    plan: &'a Plan,
    testbed: Testbed<'a>,
    /// By site. The first is station 1.
    outstations: Vec<Outstation<'a>>,
    receiver: Receiver,
    attempt: Option<Attempt>,
    samples: Vec<u8>,
}

pub fn run(plan: &Plan) -> Outcome {
    let mut master = Master::new(plan);
    master.warm_up();
    let mut extras_due: Vec<Duration> = plan.extras.iter().map(|extra| extra.first_s.0).collect();
    for (count, cycle) in plan.cycles.iter().cycle().enumerate() {
        let began = master.elapsed();
        let has_enough_octets = master.testbed.count_line_bytes() >= plan.min_line_bytes;
        if began >= plan.duration_s.0 && count >= plan.min_cycles && has_enough_octets {
            break;
        }
        for &exchange in cycle {
            master.poll(exchange);
        }
        for (extra, due) in plan.extras.iter().zip(&mut extras_due) {
            if *due <= master.elapsed() {
                *due += next_multiple(master.elapsed() - *due, extra.every_s.0);
                master.poll(extra.exchange);
            }
        }
        if let Some(period) = plan.period_s {
            master.run_until(master.testbed.started_at + next_multiple(began, period.0));
        }
    }
    let (span_s, line_bytes) = (master.elapsed().as_secs_f64(), master.testbed.count_line_bytes());
    Outcome { samples: master.samples, span_s, line_bytes }
}

/// Missed turns are skipped, not made up for.
fn next_multiple(time: Duration, period: Duration) -> Duration {
    Duration::from_nanos(((time.as_nanos() / period.as_nanos() + 1) * period.as_nanos()) as u64)
}

impl<'a> Master<'a> {
    fn new(plan: &'a Plan) -> Self {
        let testbed = Testbed::new(plan);
        let new_receiver = || Receiver::new(plan.wiring.protocol, testbed.device_format());
        let drops = testbed.link.stations().skip(1);
        let outstations =
            drops.map(|station| Outstation::new(plan, new_receiver(), station - 1)).collect();
        let receiver = new_receiver();
        Self { plan, testbed, outstations, receiver, attempt: None, samples: Vec::new() }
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
        let poll = Poll { exchange, began_at };
        self.outstations[details.site].expect(poll);
        if let Some(request) = &details.request {
            self.testbed.link.send(Role::Master, &request.0);
        }
        let [delivered_at, answered_at, first_byte_at, ended_at] = [None; 4];
        self.attempt = Some(Attempt {
            poll,
            frames_heard: 0,
            delivered_at,
            answered_at,
            first_byte_at,
            ended_at,
        });
        self.run_until(began_at + details.timeout_s.0);
        let attempt = self.attempt.take().expect("set above");
        let first_byte_at =
            attempt.ended_at.and(details.request.as_ref()).and(attempt.first_byte_at);
        let [delivered, first_byte, ended] =
            [attempt.delivered_at, first_byte_at, attempt.ended_at]
                .map(|at| at.map_or(f64::NAN, |at| at.since(began_at).as_secs_f64()));
        let sample = [exchange as f64, began.as_secs_f64(), delivered, first_byte, ended];
        self.samples.extend(sample.into_iter().flat_map(f64::to_le_bytes));
        self.testbed.count_line_bytes();
        let dither = if self.plan.rekey_often { self.testbed.dither() } else { Duration::ZERO };
        self.run_until(self.testbed.link.now() + self.plan.pause_s.0 + dither);
        attempt.ended_at.is_some()
    }

    /// Stops early when the attempt in progress ends.
    fn run_until(&mut self, stop_at: Instant) {
        while self.testbed.link.now() < stop_at
            && self.attempt.as_ref().is_none_or(|attempt| attempt.ended_at.is_none())
        {
            let answers = self.outstations.iter().filter_map(Outstation::next_answer_at);
            let pause_at = answers.chain(self.testbed.next_fault_at()).fold(stop_at, Instant::min);
            self.testbed.link.run_until_either_hears(pause_at);
            self.testbed.apply_due_faults();
            (0..self.outstations.len()).for_each(|site| self.serve_outstation(site));
            self.listen();
        }
    }

    fn serve_outstation(&mut self, site: usize) {
        let (link, outstation) = (&mut self.testbed.link, &mut self.outstations[site]);
        let station = site + 1;
        for timed in link.take_heard(station) {
            let heard = outstation.hear(timed);
            if let Some(attempt) = self.attempt.as_mut().filter(|a| Some(a.poll) == heard) {
                attempt.delivered_at = Some(timed.0);
                if self.plan.exchanges[attempt.poll.exchange].response.is_empty() {
                    attempt.ended_at = Some(timed.0);
                }
            }
        }
        while let Some(poll) = outstation.take_answer(link.now()) {
            if let Some(attempt) = self.attempt.as_mut().filter(|attempt| attempt.poll == poll) {
                attempt.answered_at = Some(link.now());
            }
            for frame in &self.plan.exchanges[poll.exchange].response {
                link.send(station, &frame.0);
            }
        }
    }

    fn listen(&mut self) {
        for timed in self.testbed.link.take_heard(Role::Master) {
            self.receiver.hear(timed);
            let Some(attempt) = &mut self.attempt else { continue };
            let response = &self.plan.exchanges[attempt.poll.exchange].response;
            let next_frame = response.get(attempt.frames_heard);
            let heard = next_frame.and_then(|frame| self.receiver.has_just_heard(&frame.0));
            if let Some(began_at) = heard.filter(|&at| attempt.answered_at.is_some_and(|a| a <= at))
            {
                attempt.first_byte_at.get_or_insert(began_at);
                attempt.frames_heard += 1;
                attempt.ended_at = (attempt.frames_heard == response.len()).then_some(timed.0);
            }
        }
    }
}
