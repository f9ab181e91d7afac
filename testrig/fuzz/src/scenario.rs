//! A simulated line of the fuzzer's choice, and the unit on it that is given the input.

use std::time::Duration;

use sspp::Suite;
use sspp_appliance::engine::{Broadcast, Role, Side, Topology};
use sspp_appliance::scada::{Direction, Prefix, ProtocolId};
use sspp_sim::frames::{has_weak_check, is_allowed, with_checksums};
use sspp_sim::{Link, LinkSpec, octets};

use crate::frames::{self, DEVICE};
use crate::input::Input;

/// The address of a mixed line's drop that has no unit.
pub const CLEAR_DEVICE: u8 = 18;
pub const POLL_TIMEOUT: Duration = Duration::from_secs(2);
/// Longer than any frame waits in a queue, or stays unfinished.
pub const SETTLING_TIME: Duration = Duration::from_secs(8);
const BAUD: u32 = 38_400;
const PAUSES_MS: [u64; 8] = [0, 1, 10, 50, 300, 1000, 4000, 50_000];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LineKind {
    Cable,
    HalfDuplex,
    MultiDrop,
    Mixed,
    /// Multi-drop, and the frame that a field unit waits for is a broadcast.
    Broadcasting(Broadcast),
}

impl LineKind {
    fn topology(self) -> Topology {
        match self {
            Self::Cable | Self::HalfDuplex => Topology::PointToPoint,
            Self::MultiDrop | Self::Broadcasting(_) => Topology::MultiDrop,
            Self::Mixed => Topology::Mixed,
        }
    }
}

const LINE_KINDS: [LineKind; 7] = [
    LineKind::Cable,
    LineKind::HalfDuplex,
    LineKind::MultiDrop,
    LineKind::Mixed,
    LineKind::Broadcasting(Broadcast::Group),
    LineKind::Broadcasting(Broadcast::PerSite),
    LineKind::Broadcasting(Broadcast::Signed),
];

#[derive(Clone, Copy)]
pub struct Scenario {
    pub suite: Suite,
    pub protocol: ProtocolId,
    pub line: LineKind,
    pub victim: Role,
}

pub fn pause(input: &mut Input) -> Duration {
    Duration::from_millis(input.pick(&PAUSES_MS))
}

impl Scenario {
    pub fn read(input: &mut Input) -> Self {
        let (suite, protocol) = (input.pick(Suite::ALL), input.pick(ProtocolId::ALL));
        let line =
            Some(input.pick(&LINE_KINDS)).filter(|line| is_allowed(protocol, line.topology()));
        Self {
            suite,
            protocol,
            line: line.unwrap_or(LineKind::Cable),
            victim: input.pick(Role::ALL),
        }
    }

    /// Every scenario, with the input that chooses it.
    pub fn all() -> impl Iterator<Item = (Self, [u8; 4])> {
        let counts = [Suite::ALL.len(), ProtocolId::ALL.len(), LINE_KINDS.len(), Role::ALL.len()];
        (0..counts.iter().product()).filter_map(move |mut rest: usize| {
            let choices = counts.map(|count| {
                let choice = rest % count;
                rest /= count;
                choice as u8
            });
            let scenario = Self::read(&mut Input(&choices));
            (scenario.line == LINE_KINDS[usize::from(choices[2])]).then_some((scenario, choices))
        })
    }

    pub fn spec(self) -> LinkSpec {
        let spec = LinkSpec::new(self.protocol, self.suite, BAUD);
        match self.line {
            LineKind::Cable => spec,
            LineKind::HalfDuplex => spec.half_duplex(),
            LineKind::MultiDrop => spec.multi_drop(1),
            LineKind::Mixed => spec.mixed(2, 2),
            LineKind::Broadcasting(mode) => spec.multi_drop(1).with_broadcast(mode),
        }
    }

    pub fn awaits_broadcast(self) -> bool {
        matches!((self.line, self.victim), (LineKind::Broadcasting(_), Role::Field))
    }

    pub fn holds_back(self) -> bool {
        !matches!(self.suite, Suite::Pe | Suite::CompactCutThrough) || has_weak_check(self.protocol)
    }

    /// What the device at this end would send, without its CRCs.
    fn core_from(self, end: Role, serial: u8) -> Vec<u8> {
        match end {
            Role::Master => frames::request_core(self.protocol, serial),
            Role::Field => frames::response_core(self.protocol, DEVICE, serial),
        }
    }

    /// The frame that the victim waits for, without its CRCs.
    pub fn awaited_core(self, serial: u8) -> Vec<u8> {
        if self.awaits_broadcast() {
            frames::broadcast_core(self.protocol, serial)
        } else {
            self.core_from(self.victim.other(), serial)
        }
    }

    pub fn awaited_frame(self, serial: u8) -> Vec<u8> {
        with_checksums(self.protocol, &self.awaited_core(serial))
    }

    pub fn frame_from(self, end: Role, serial: u8) -> Vec<u8> {
        with_checksums(self.protocol, &self.core_from(end, serial))
    }

    /// At the line's pace, or in one read.
    pub fn give_victim(self, link: &mut Link, octets: &[u8], is_paced: bool) {
        if is_paced {
            link.inject(self.victim.other(), octets);
            link.run_for(link.settings(self.victim).ciphertext.characters(octets.len()));
        } else {
            link.hand_over(self.victim, Side::Ciphertext, octets);
        }
    }

    pub fn crosses(self, link: &mut Link, from: Role, serial: u8) -> bool {
        let frame = self.frame_from(from, serial);
        link.send(from, &frame);
        let has_come = link.run_until_frame(from.other(), &frame, link.now() + POLL_TIMEOUT);
        link.run_for(Duration::from_millis(5));
        has_come
    }

    pub fn poll_passes(self, link: &mut Link, serial: u8) -> bool {
        self.crosses(link, Role::Master, serial) && self.crosses(link, Role::Field, serial)
    }

    /// All that the victim's device has heard, which must be whole frames.
    pub fn take_frames(self, link: &mut Link) -> Vec<Vec<u8>> {
        let (heard, gap) =
            (link.take_heard(self.victim), link.settings(self.victim).plaintext.characters(3));
        let mut found = Vec::new();
        for burst in heard.chunk_by(|(before, _), (after, _)| after.since(*before) < gap) {
            let mut rest = octets(burst);
            while !rest.is_empty() {
                let prefix = match self.protocol {
                    ProtocolId::ModbusRtu => Prefix::UnknownLength,
                    protocol => protocol.grammar(Direction::Request).examine(&rest),
                };
                let len = if let Prefix::Complete { len } = prefix { len } else { rest.len() };
                let frame: Vec<u8> = rest.drain(..len).collect();
                // A stream's messages may follow on with no gap.
                let is_stream = self.protocol == ProtocolId::Transparent;
                assert!(
                    is_stream || frames::is_good(self.protocol, &frame),
                    "the device heard {frame:02x?}"
                );
                found.push(frame);
            }
        }
        found
    }
}
