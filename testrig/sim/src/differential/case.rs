//! What a seed draws: a line, a master, its polls, and what the devices do about each.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use sspp::Suite;
use sspp_appliance::engine::{Broadcast, Settings, Topology};
use sspp_appliance::scada::ProtocolId;
use sspp_appliance::serial::SerialFormat;

use super::frames::{Operation, Request};
use crate::frames::{is_allowed, is_iec101};
use crate::random::pick;
use crate::{LinkSpec, address_of};

/// Those whose master polls.
pub const PROTOCOLS: [ProtocolId; 4] =
    [ProtocolId::Dnp3, ProtocolId::ModbusRtu, ProtocolId::ModbusAscii, ProtocolId::Iec101];
const POLLS: usize = 100;
/// A session lasts for most of these, and its last fifth must hold a rekey with each site.
const POLLS_WITH_REKEYS: usize = 400;
/// The last polls meet no trouble, and so many of them must succeed.
const CALM_POLLS: usize = 40;
pub const RECOVERY_POLLS: usize = 12;
const KEY_UP: Duration = Duration::from_millis(10);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LineKind {
    Pair,
    HalfDuplexPair,
    KeyedRadio,
    FourWire,
    TwoWire,
    Mixed,
}

#[derive(Debug, Clone, Copy)]
pub struct MasterKind {
    /// The timeout, as a multiple of what the slowest usual poll needs through the units.
    pub patience: f64,
    /// If not, the whole reply must come in time.
    pub times_first_octet: bool,
    pub retries: u32,
    pub flushes: bool,
    /// It waits on after a reply that does not fit. Others fail the poll at once.
    pub skips_misfits: bool,
    pub pause: Duration,
    pub cycle_pause: Duration,
    /// Its timeout is in the master unit's config.
    pub is_declared: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Quirk {
    None,
    Slow,
    Late,
    Deaf,
    MuteOnWrites,
    /// ACKNOWLEDGE and then the data.
    AnswersInTwo,
    AnswersTwice,
    Unsolicited,
}

/// What a device does about one poll.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reaction {
    Answer,
    /// After this multiple of the master's timeout.
    Late(f64),
    /// To this many tries.
    Deaf(u32),
    AnswerInTwo,
    AnswerTwice,
    /// It answers, and this much later speaks unasked.
    Unsolicited(Duration),
}

/// What the cable does not have, or has only as a cut.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Disturbance {
    Cut(Range<usize>),
    /// This station's unit is off during these polls.
    Restart(usize, Range<usize>),
    /// Polling begins as the units start.
    ColdStart,
    Rekeys,
    /// A status request during each of these polls.
    StatusRequests(Vec<usize>),
}

#[derive(Debug, Clone, Copy)]
pub struct Poll {
    pub request: Request,
    pub reaction: Reaction,
    pub ends_cycle: bool,
}

#[derive(Clone)]
pub struct Case {
    pub seed: u64,
    pub line: LineKind,
    pub spec: LinkSpec,
    /// Each device's address and station.
    pub devices: Vec<(u16, usize)>,
    pub master: MasterKind,
    pub quirk: Quirk,
    pub turnaround: Duration,
    /// A device that is late hears nothing meanwhile. Others answer each request in turn.
    pub is_deaf_while_busy: bool,
    pub polls: Vec<Poll>,
    pub disturbance: Option<Disturbance>,
}

fn ms(rng: &mut Rng, choices: &[u64]) -> Duration {
    Duration::from_millis(pick(rng, choices))
}

impl Case {
    /// Protocols, suites and kinds of line come in turn, and the rest by chance.
    pub fn draw(seed: u64) -> Self {
        use LineKind::*;
        let rng = &mut Rng::with_seed(seed);
        let mut rest = seed as usize;
        let mut next = |count: usize| (rest % count, rest /= count).0;
        let protocol = PROTOCOLS[next(PROTOCOLS.len())];
        let last = if is_allowed(protocol, Topology::Mixed) { Mixed } else { Pair };
        let line = [Pair, HalfDuplexPair, KeyedRadio, FourWire, TwoWire, last][next(6)];
        let suite = Suite::ALL[next(Suite::ALL.len())];

        let is_pair = matches!(line, Pair | HalfDuplexPair);
        let count = rng.usize(if is_pair { 1..=2 } else { 2..=3 });
        let device = |number| (address_of(number), if is_pair { 1 } else { number });
        let devices: Vec<_> = (1..=count).map(device).collect();
        let baud = pick(rng, &[1200, 2400, 9600, 9600, 19_200]);
        // A clear drop is on the line itself, and so has its speed.
        let port_baud =
            if line == Mixed { baud } else { pick(rng, &[baud, baud, baud, 2400, 38_400]) };
        let [port, wire] = [port_baud, baud].map(SerialFormat::new_8n1);
        let pair = LinkSpec::with_ports(protocol, suite, port, wire);
        let spec = LinkSpec { seed, ..draw_line(pair, line, count) };

        let quirk = draw_quirk(rng, protocol);
        let turnaround =
            ms(rng, if quirk == Quirk::Slow { &[150, 700, 2500] } else { &[0, 5, 30] });
        let disturbance = (rng.u8(..3) == 0).then(|| draw_disturbance(rng, &spec));
        let count =
            if disturbance == Some(Disturbance::Rekeys) { POLLS_WITH_REKEYS } else { POLLS };
        let polls = draw_polls(rng, count, &devices, quirk, line != Mixed);
        let mut master = draw_master(rng, protocol);
        // As docs/protocols.md requires, since a handshake can make an answer late.
        master.flushes |= is_iec101(protocol)
            && matches!(disturbance, Some(Disturbance::ColdStart | Disturbance::Restart(..)));
        let is_deaf_while_busy = rng.bool();
        Self {
            seed,
            line,
            spec,
            devices,
            master,
            quirk,
            turnaround,
            is_deaf_while_busy,
            polls,
            disturbance,
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.spec.settings[0]
    }

    pub fn protocol(&self) -> ProtocolId {
        self.settings().protocol
    }

    /// Whether the timeout has room for the units' own work, as the docs advise. One that has not
    /// may lose polls to it, and must be declared unless the master is safe from late replies.
    pub fn allows_for_own_work(&self) -> bool {
        let MasterKind { is_declared, flushes, .. } = self.master;
        match self.disturbance {
            None | Some(Disturbance::Cut(_)) => false,
            Some(Disturbance::Rekeys) => !is_declared,
            Some(_) => self.protocol().properties().has_master_timeout && !is_declared && !flushes,
        }
    }

    /// The first cycles with no trouble, in this suite.
    pub fn untroubled(&self, suite: Suite) -> Self {
        let cycles = self.polls.split_inclusive(|poll| poll.ends_cycle).take(2).flatten();
        let polls = cycles.map(|&poll| Poll { reaction: Reaction::Answer, ..poll }).collect();
        let master = MasterKind { is_declared: false, ..self.master };
        let spec = self.spec.clone().with(|settings| settings.session.suite = suite);
        Self { spec, polls, master, disturbance: None, ..self.clone() }
    }

    /// What the master and the devices leave between frames. Modbus asks for no less than 1.75 ms.
    pub fn frame_gap(&self) -> Duration {
        self.settings().plaintext.characters(4).max(Duration::from_millis(2))
    }

    pub fn slower_format(&self) -> SerialFormat {
        let Settings { plaintext, ciphertext, .. } = *self.settings();
        if plaintext.baud < ciphertext.baud { plaintext } else { ciphertext }
    }

    /// The cable runs at the devices' own speed.
    pub fn bare_spec(&self) -> LinkSpec {
        let mut spec = self.spec.clone().with(|settings| settings.ciphertext = settings.plaintext);
        if self.line == LineKind::KeyedRadio {
            spec.bus.key_up = KEY_UP;
        }
        spec
    }
}

fn draw_line(pair: LinkSpec, line: LineKind, count: usize) -> LinkSpec {
    let drops = pair.clone().multi_drop(count).with_broadcast(Broadcast::PerSite);
    match line {
        LineKind::Pair => pair,
        LineKind::HalfDuplexPair => pair.half_duplex(),
        LineKind::FourWire => drops,
        LineKind::TwoWire => drops.half_duplex(),
        LineKind::KeyedRadio => drops.keyed(KEY_UP, Duration::ZERO),
        LineKind::Mixed => pair.mixed(count, 2).half_duplex(),
    }
}

fn draw_quirk(rng: &mut Rng, protocol: ProtocolId) -> Quirk {
    use Quirk::*;
    let in_two = if protocol.properties().has_master_timeout { AnswersInTwo } else { Unsolicited };
    pick(
        rng,
        &[None, Slow, Late, Late, Deaf, Deaf, MuteOnWrites, in_two, AnswersTwice, Unsolicited],
    )
}

fn draw_master(rng: &mut Rng, protocol: ProtocolId) -> MasterKind {
    MasterKind {
        patience: pick(rng, &[1.0, 1.0, 1.3, 2.0, 4.0, 10.0]),
        times_first_octet: protocol.properties().has_master_timeout && rng.bool(),
        retries: pick(rng, &[0, 0, 1, 2]),
        flushes: rng.bool(),
        skips_misfits: !protocol.properties().has_master_timeout || rng.u8(..3) == 0,
        pause: ms(rng, &[0, 0, 20, 100, 500]),
        cycle_pause: ms(rng, &[0, 0, 1000, 5000]),
        is_declared: protocol.properties().has_master_timeout && rng.u8(..4) == 0,
    }
}

fn draw_polls(
    rng: &mut Rng,
    count: usize,
    devices: &[(u16, usize)],
    quirk: Quirk,
    broadcasts: bool,
) -> Vec<Poll> {
    // Reads of one size can be taken for each other.
    let sizes = [pick(rng, &[1, 2, 10]), pick(rng, &[2, 30, 120])];
    let mut cycle = Vec::new();
    for &(address, _) in devices {
        for start in 0..rng.u16(1..=3) {
            let operation = Operation::Read { start, registers: pick(rng, &sizes) };
            cycle.push(Request { address: Some(address), operation });
        }
        let is_answered = quirk != Quirk::MuteOnWrites;
        for _ in 0..if is_answered { rng.u8(..=1) } else { rng.u8(1..=5) } {
            let operation = Operation::Write { registers: pick(rng, &[1, 1, 20]), is_answered };
            cycle.push(Request { address: Some(address), operation });
        }
    }
    if broadcasts && rng.u8(..4) == 0 {
        let operation = Operation::Write { registers: 1, is_answered: false };
        cycle.push(Request { address: None, operation });
    }
    let mut deaf = 0..0;
    let mut reaction = |serial: usize| {
        let is_troubled = (cycle.len()..count - CALM_POLLS).contains(&serial) && rng.u8(..8) == 0;
        match quirk {
            _ if deaf.contains(&serial) => Reaction::Deaf(u32::MAX),
            _ if !is_troubled => Reaction::Answer,
            Quirk::Late if rng.u8(..4) == 0 => Reaction::Deaf(1),
            Quirk::Late => Reaction::Late(1.0 + rng.f64() * pick(rng, &[0.2, 0.9, 2.5])),
            Quirk::Deaf => {
                deaf = serial..(serial + pick(rng, &[0, 0, 3, 12])).min(count - CALM_POLLS);
                Reaction::Deaf(1)
            }
            Quirk::AnswersInTwo => Reaction::AnswerInTwo,
            Quirk::AnswersTwice => Reaction::AnswerTwice,
            Quirk::Unsolicited => Reaction::Unsolicited(Duration::from_millis(rng.u64(20..2000))),
            Quirk::None | Quirk::Slow | Quirk::MuteOnWrites => Reaction::Answer,
        }
    };
    let poll = |serial| Poll {
        request: cycle[serial % cycle.len()],
        reaction: reaction(serial),
        ends_cycle: (serial + 1) % cycle.len() == 0,
    };
    (0..count).map(poll).collect()
}

fn draw_disturbance(rng: &mut Rng, spec: &LinkSpec) -> Disturbance {
    let start = rng.usize(10..30);
    let polls = start..start + pick(rng, &[0, 1, 4, 12]);
    match rng.u8(..6) {
        0 => Disturbance::Cut(start..polls.end + 1),
        1 => Disturbance::Restart(0, polls),
        2 => Disturbance::Restart(spec.has_unit.iter().rposition(|&has| has).unwrap_or(1), polls),
        3 => Disturbance::ColdStart,
        4 => Disturbance::Rekeys,
        _ => Disturbance::StatusRequests(vec![start, start + rng.usize(10..25)]),
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { line, master, quirk, turnaround, disturbance, .. } = self;
        let (protocol, suite) = (self.protocol().name(), self.settings().session.suite);
        write!(
            f,
            "{protocol}, suite {suite}, {line:?} at {} with ports at {}, ",
            self.settings().ciphertext.baud,
            self.settings().plaintext.baud
        )?;
        write!(f, "device {quirk:?} after {turnaround:?}, disturbance {disturbance:?}, {master:?}")
    }
}
