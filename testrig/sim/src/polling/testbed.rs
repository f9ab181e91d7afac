//! The link that a plan describes, with its noise and its faults.

use std::time::Duration;

use sspp::{Instant, Suite};
use sspp_appliance::engine::Role;
use sspp_appliance::serial::SerialFormat;

use super::plan::{Fault, Part, Plan, Wiring};
use crate::noise::BitErrors;
use crate::{Link, LinkSpec, Site};

const MIN_LIFETIME: Duration = Duration::from_secs(10);
const DITHER_CHARACTERS: usize = 40;

pub(super) struct Testbed<'a> {
    pub link: Link,
    /// When the first poll may begin. The plan's times count from here.
    pub started_at: Instant,
    wiring: &'a Wiring,
    faults: &'a [Fault],
    rng: fastrand::Rng,
    line_bytes: usize,
}

impl<'a> Testbed<'a> {
    /// The line is clean and has no faults until `start`.
    pub fn new(plan: &'a Plan) -> Self {
        let wiring = &plan.wiring;
        let spec = link_spec(plan);
        let link = if wiring.suite.is_some() { Link::running(spec) } else { Link::bare(spec) };
        let (started_at, rng) = (link.now(), fastrand::Rng::with_seed(plan.seed));
        Self { link, started_at, wiring, faults: &[], rng, line_bytes: 0 }
    }

    /// The plan's times and the count of octets begin afresh.
    pub fn start(&mut self, faults: &'a [Fault]) {
        self.count_line_bytes();
        (self.started_at, self.line_bytes, self.faults) = (self.link.now(), 0, faults);
        self.set_line(true);
    }

    /// Without units, the devices run at the line's own speed.
    pub fn device_format(&self) -> SerialFormat {
        self.wiring.suite.map_or(self.wiring.line, |_| self.wiring.plaintext).format()
    }

    pub fn next_fault_at(&self) -> Option<Instant> {
        self.faults.first().map(|fault| self.started_at + fault.at_s.0)
    }

    pub fn apply_due_faults(&mut self) {
        while self.next_fault_at().is_some_and(|at| at <= self.link.now()) {
            let (fault, rest) = self.faults.split_first().expect("one is due");
            self.faults = rest;
            let role =
                if matches!(fault.part, Part::MasterUnit) { Role::Master } else { Role::Field };
            match (fault.part, fault.works) {
                (Part::Line, works) => self.set_line(works),
                (_, true) => self.link.power_on(role),
                (_, false) => self.link.power_off(role),
            }
        }
    }

    /// A random time, short enough that a rekey can still reach from one poll into the next.
    pub fn dither(&mut self) -> Duration {
        self.wiring.line.format().characters(DITHER_CHARACTERS).mul_f64(self.rng.f64())
    }

    /// The octets sent on the line so far, both ways. This also frees the link's records.
    pub fn count_line_bytes(&mut self) -> usize {
        for station in self.link.stations() {
            self.line_bytes += self.link.take_carried(station).len();
            self.link.take_events(station);
        }
        self.line_bytes
    }

    fn set_line(&mut self, works: bool) {
        let Wiring { bit_error_rate, line, .. } = *self.wiring;
        for station in self.link.stations() {
            let mut noise = BitErrors::new(bit_error_rate, line.format(), self.rng.fork());
            self.link.set_tap(station, move |octet| noise.pass(octet).filter(|_| works));
        }
    }
}

fn link_spec(plan: &Plan) -> LinkSpec {
    let Wiring { protocol, suite, line, plaintext, .. } = plan.wiring;
    let (suite, line) = (suite.unwrap_or(Suite::Ctr), line.format());
    let sites: Vec<_> = plan.wiring.sites.iter().copied().map(Site::protected).collect();
    let mut spec =
        LinkSpec::with_ports(protocol, suite, plaintext.format(), line).with(|settings| {
            if plan.rekey_often {
                let shortest = settings.min_session_lifetime().max(MIN_LIFETIME);
                // A rekey rides on its site's polls, which come less often with more sites.
                settings.session.session_lifetime =
                    (shortest + plan.wiring.key_up_s.0 * 30) * sites.len().max(1) as u32;
            }
        });
    if plan.wiring.is_half_duplex {
        spec = spec.half_duplex();
    }
    if !sites.is_empty() {
        spec = spec.with_drops(&sites);
    }
    (spec.seed, spec.bus.key_up) = (plan.seed, plan.wiring.key_up_s.0);
    spec.with_uart(plan.wiring.uart)
}
