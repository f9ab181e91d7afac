//! All that a seed decides beforehand: the line, and its faults as data.

use std::time::Duration;

use fastrand::Rng;
use sspp::Suite;
use sspp_appliance::scada::ProtocolId;

use super::line::draw_line;
use crate::random::{one_in, pick};
use crate::world::line::Line;

const POLLS: usize = 1000;

/// What befalls the octets that one station sends, for a while.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Damage {
    BitErrors {
        rate: f64,
    },
    LostOctets {
        rate: f64,
    },
    /// As by a transmitter that is no part of the line.
    Collision,
    /// Each message loses its first octets, as behind a radio that keys up too slowly.
    Clipped {
        len: usize,
    },
    Cut,
}

/// What the adversary does with the next data message that it keeps from the line.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Attack {
    /// It and all that follow it, so that no later message overtakes it.
    Delay(Duration),
    /// The same, but control messages ahead of it pass.
    DelayData(Duration),
    /// Stops for so long part way through it.
    Pause(Duration),
    /// Sends it behind the next one.
    Reorder,
    Duplicate,
    /// Sends it with a wrong tag, and then as it was.
    SpoilThenSend,
    /// Makes it decrypt to another frame with good CRCs.
    Rewrite,
    /// Makes its first octets hold a whole frame. It may pause on the way, or stop short.
    Plant,
    /// It passes, as does all else until the next fragment.
    OnFragment(Fate),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fate {
    Held(Duration),
    Repeated,
    Altered,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    Damage {
        damage: Damage,
        lasts: Duration,
    },
    /// The station's unit hears octets that nobody sent.
    InsertedOctets {
        len: usize,
    },
    /// What it sends is held up, and then comes all at once.
    Stall {
        lasts: Duration,
    },
    /// Its unit reads hundreds of empty messages at once.
    EmptyMessages,
    /// Its DNP3 device hands over more frames at once than a queue holds. Or a long stream comes.
    Burst,
    /// Its device hides another site's frame in a response, whose message may also pause. For the
    /// master's, read the second site's, which may be clear.
    Impersonate {
        pause: Option<Duration>,
    },
    /// Its next frame is kept waiting, for the line or else for a session, and is then delayed.
    Obstruct {
        jams: bool,
        lasts: Duration,
        delay: Duration,
    },
    /// Its device speaks out of turn.
    Unsolicited,
    /// The master gives up on its poll, and sends the next.
    Impatience,
    /// The master sends nothing.
    Idle {
        lasts: Duration,
    },
    Restart {
        is_orderly: bool,
        down_for: Duration,
    },
    /// A bit flips in a table of `compact-delta`. Nothing on the line puts those out of step.
    DamageTable,
    TakeImage,
    RestoreImage,
    /// By the master unit that is polling, or else by the one that is not.
    Rotate {
        is_by_idle: bool,
    },
    Intercept(Attack),
    /// Recordings, sent again as they were.
    Replay {
        count: usize,
    },
    /// A recording, sent as if from this station, whoever made it.
    Reflect,
    /// The start of one recording and the end of another.
    Splice,
    /// The other master polls from now on.
    Takeover,
    /// A recording, with the addresses of the other master unit's side.
    Readdress,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Planned {
    pub poll: usize,
    /// From the start of that poll.
    pub after: Duration,
    /// One that has a unit.
    pub station: usize,
    pub fault: Fault,
}

#[derive(Clone)]
pub struct Plan {
    pub seed: u64,
    pub line: Line,
    pub polls: usize,
    /// In the order of their polls.
    pub faults: Vec<Planned>,
    /// How many octets of forgeries and recordings follow the recovery.
    pub flood_len: usize,
    /// What each write of a key file takes.
    pub disk_time: Duration,
}

impl Plan {
    pub fn draw(seed: u64, suite: Option<Suite>) -> Self {
        Self::draw_with(seed, suite, false)
    }

    /// Some lines have a standby even if it is not asked for.
    pub fn draw_with(seed: u64, suite: Option<Suite>, needs_standby: bool) -> Self {
        // Neighbouring seeds would otherwise draw the same numbers, one step apart.
        let mut rng = Rng::with_seed(seed).fork();
        let suite = suite.unwrap_or(Suite::ALL[(seed % Suite::ALL.len() as u64) as usize]);
        let line = draw_line(&mut rng, suite, needs_standby);
        // Each seed leaves out some kinds, so that the gravest do not always mask the subtle.
        let mut kinds: Vec<_> = KINDS.iter().filter(|_| !one_in(&mut rng, 3)).collect();
        kinds.push(&KINDS[rng.usize(..KINDS.len())]);
        kinds.extend(STANDBY_KINDS.iter().filter(|_| line.spec.standby().is_some()));
        let (polls_per_fault, units) = (pick(&mut rng, &[2, 5, 10, 30]), line.units());
        let mut faults: Vec<_> = (0..POLLS / polls_per_fault)
            .map(|_| Planned {
                poll: rng.usize(..POLLS),
                after: line.characters(rng.usize(..120)),
                station: pick(&mut rng, &units),
                fault: pick(&mut rng, &kinds)(&mut rng, &line),
            })
            .collect();
        faults.sort_by_key(|planned| planned.poll);
        let flood_len = pick(&mut rng, &[1000, 1000, 1000, 8000]);
        let disk_time = Duration::from_millis(pick(&mut rng, &[0, 40, 400]));
        Self { seed, line, polls: POLLS, faults, flood_len, disk_time }
    }
}

/// From an instant to several times `max_delay`, and most often short.
fn a_while(rng: &mut Rng, line: &Line) -> Duration {
    let max_delay = line.settings().session.max_delay;
    pick(rng, &[line.characters(50), line.characters(500), max_delay * 5]).mul_f64(rng.f64())
}

fn damage(rng: &mut Rng, line: &Line, damage: Damage) -> Fault {
    Fault::Damage { damage, lasts: a_while(rng, line).min(line.characters(3000)) }
}

type Kind = fn(&mut Rng, &Line) -> Fault;

const STANDBY_KINDS: &[Kind] = &[|_, _| Fault::Takeover, |_, _| Fault::Readdress];

const KINDS: &[Kind] = &[
    |rng, line| {
        let rate = pick(rng, &[1e-3, 1e-2, 1e-1]);
        damage(rng, line, Damage::BitErrors { rate })
    },
    |rng, line| {
        let rate = pick(rng, &[1e-2, 1e-1]);
        damage(rng, line, Damage::LostOctets { rate })
    },
    |rng, line| Fault::Damage {
        damage: Damage::Collision,
        lasts: line.characters(rng.usize(1..30)),
    },
    |rng, line| {
        let len = pick(rng, &[1, 1, 2, 5]);
        damage(rng, line, Damage::Clipped { len })
    },
    |rng, line| Fault::Damage { damage: Damage::Cut, lasts: a_while(rng, line) },
    |rng, _| {
        let len = if one_in(rng, 10) { rng.usize(1..2000) } else { rng.usize(1..5) };
        if one_in(rng, 20) { Fault::EmptyMessages } else { Fault::InsertedOctets { len } }
    },
    |rng, line| Fault::Stall { lasts: a_while(rng, line) },
    |rng, line| match line.protocol {
        ProtocolId::Dnp3 if one_in(rng, 100) => Fault::Burst,
        ProtocolId::Transparent if one_in(rng, 5) => Fault::Burst,
        ProtocolId::ModbusRtu | ProtocolId::ModbusAscii => Fault::Impatience,
        _ => Fault::Unsolicited,
    },
    |rng, line| match rng.u8(..8) {
        0 => {
            Fault::Idle { lasts: line.settings().session.session_lifetime.mul_f64(1.5 * rng.f64()) }
        }
        1 => Fault::Idle { lasts: a_while(rng, line) },
        _ => Fault::Impatience,
    },
    |rng, line| Fault::Restart { is_orderly: one_in(rng, 3), down_for: a_while(rng, line) },
    |rng, _| if rng.bool() { Fault::TakeImage } else { Fault::RestoreImage },
    |rng, line| match one_in(rng, 3) {
        true => Fault::Rotate { is_by_idle: rng.bool() },
        false if line.suite.has_differences() => Fault::DamageTable,
        false => Fault::TakeImage,
    },
    |rng, line| {
        let max_delay = line.settings().session.max_delay;
        Fault::Intercept(Attack::Delay(max_delay.mul_f64(5.0 * rng.f64())))
    },
    |rng, _| {
        Fault::Intercept(pick(rng, &[Attack::Reorder, Attack::Duplicate, Attack::SpoilThenSend]))
    },
    |rng, line| Fault::Intercept(Attack::Pause(a_while(rng, line))),
    |rng, line| Fault::Impersonate { pause: (!one_in(rng, 4)).then(|| a_while(rng, line)) },
    |rng, line| {
        let max_delay = line.settings().session.max_delay;
        let [lasts, delay] = [(); 2].map(|()| max_delay.mul_f64(rng.f64().sqrt()));
        Fault::Obstruct { jams: line.spec.bus.two_wire && rng.bool(), lasts, delay }
    },
    |_, _| Fault::Intercept(Attack::Rewrite),
    |_, _| Fault::Intercept(Attack::Plant),
    |rng, line| {
        let held = Fate::Held(a_while(rng, line));
        Fault::Intercept(Attack::OnFragment(pick(
            rng,
            &[held, held, Fate::Repeated, Fate::Altered],
        )))
    },
    |rng, _| Fault::Replay { count: rng.usize(1..5) },
    |rng, _| if rng.bool() { Fault::Reflect } else { Fault::Splice },
];
