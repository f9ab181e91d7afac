//! The link that a plan describes, with its noise and its faults.

use std::time::Duration;

use sspp::{Instant, Suite};
use sspp_appliance::engine::Role;
use sspp_appliance::serial::SerialFormat;

use super::plan::{Fault, Part, Plan, Seconds, Wiring};
use super::rekeys::Rekeys;
use crate::noise::BitErrors;
use crate::{Link, LinkSpec, MASTER, Site};

pub(super) struct Testbed<'a> {
    pub link: Link,
    /// When the first poll may begin. The plan's times count from here.
    pub started_at: Instant,
    /// The octets sent on the line, both ways.
    pub line_bytes: usize,
    pub rekeys: Rekeys,
    wiring: &'a Wiring,
    faults: &'a [Fault],
    rng: fastrand::Rng,
}

impl<'a> Testbed<'a> {
    /// The line is clean and has no faults until `start`.
    pub fn new(plan: &'a Plan) -> Self {
        let wiring = &plan.wiring;
        let link = new_link(wiring, plan.master_timeout_s, plan.seed);
        let rekeys =
            Rekeys::new(link.settings(MASTER).session.session_lifetime, link.stations().len() - 1);
        let (started_at, rng) = (link.now(), fastrand::Rng::with_seed(plan.seed));
        Self { link, started_at, wiring, faults: &[], rng, line_bytes: 0, rekeys }
    }

    /// The plan's times and the count of octets begin afresh.
    pub fn start(&mut self, faults: &'a [Fault]) {
        self.take_records(false);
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

    /// Leaves the line idle until the next rekey is near, unless it is near already.
    /// The plan's times stand still meanwhile. Returns whether it waited.
    pub fn skip_to_rekey(&mut self, poll_interval: Duration, cycle_len: usize) -> bool {
        let pace = (poll_interval, cycle_len);
        let Some(idle) = self.rekeys.spare_time(pace, self.link.now(), &mut self.rng) else {
            return false;
        };
        self.link.run_for(idle);
        self.started_at = self.started_at + idle;
        self.take_records(false);
        true
    }

    /// Brings the counts up to date, and frees the link's records.
    pub fn take_records(&mut self, is_polling: bool) {
        for station in self.link.stations() {
            self.line_bytes += self.link.take_carried(station).len();
            if self.link.sessions_opened(station) > 0 && station != MASTER {
                self.rekeys.on_session_opened(station - 1, self.link.now(), is_polling);
            }
        }
    }

    fn set_line(&mut self, works: bool) {
        let Wiring { bit_error_rate, line, .. } = *self.wiring;
        for station in self.link.stations() {
            let mut noise = BitErrors::new(bit_error_rate, line.format(), self.rng.fork());
            self.link.set_tap(station, move |octet| noise.pass(octet).filter(|_| works));
        }
    }
}

pub(super) fn new_link(wiring: &Wiring, master_timeout: Option<Seconds>, seed: u64) -> Link {
    let Wiring { protocol, suite, line, plaintext, .. } = *wiring;
    let (suite, line) = (suite.unwrap_or(Suite::Ctr), line.format());
    let sites: Vec<_> = wiring.sites.iter().copied().map(Site::protected).collect();
    let mut spec = LinkSpec::with_ports(protocol, suite, plaintext.format(), line)
        .with(|settings| settings.master_timeout = master_timeout.map(|timeout| timeout.0));
    if wiring.is_half_duplex {
        spec = spec.half_duplex();
    }
    if !sites.is_empty() {
        spec = spec.with_drops(&sites);
    }
    (spec.seed, spec.bus.key_up) = (seed, wiring.key_up_s.0);
    let spec = spec.with_uart(wiring.uart);
    if wiring.suite.is_some() { Link::running(spec) } else { Link::bare(spec) }
}
