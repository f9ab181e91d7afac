//! What is explored: a scenario, in a suite, on a kind of line.

use std::fmt;
use std::time::Duration;

use clap::ValueEnum;
use sspp::Suite;
use sspp_appliance::engine::{Broadcast, Role};
use sspp_appliance::scada::ProtocolId;

use crate::LinkSpec;
use crate::world::line::Line;

const BAUD: u32 = 9600;
/// Short enough that faults can carry a rekey past the session's end.
pub(super) const REKEYED_LIFETIME: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Scenario {
    MasterCalls,
    FieldCalls,
    BothCall,
    MasterRekeys,
    FieldRekeys,
    BothRekey,
    Rotation,
    /// The recordings include a whole rotation, and messages under the key before it.
    SecondRotation,
}

impl Scenario {
    /// Whose devices send a frame as it begins.
    pub(super) fn first_senders(self) -> &'static [Role] {
        match self {
            Self::FieldCalls | Self::FieldRekeys => &[Role::Field],
            Self::BothCall | Self::BothRekey => &[Role::Master, Role::Field],
            _ => &[Role::Master],
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LineKind {
    /// Point to point.
    Pair,
    /// Multi-drop, with one site and a broadcast group.
    Group,
    /// The same, with a broadcast key for each site, which a rotation changes.
    PerSite,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Case {
    pub scenario: Scenario,
    pub suite: Suite,
    pub line: LineKind,
}

impl Case {
    pub fn all() -> Vec<Self> {
        let mut cases = Vec::new();
        for &line in LineKind::value_variants() {
            for &scenario in Scenario::value_variants() {
                // A site on a shared line speaks only when it is spoken to.
                if line == LineKind::Pair || scenario.first_senders() == [Role::Master] {
                    cases.extend([Suite::Ctr, Suite::Compact].map(|suite| Self {
                        scenario,
                        suite,
                        line,
                    }));
                }
            }
        }
        cases
    }

    pub(super) fn line(self) -> Line {
        // A unit that is handed whole frames writes whole messages.
        Line { has_fifos: true, ..Line::new(self.spec()) }
    }

    fn spec(self) -> LinkSpec {
        use Scenario::{BothRekey, FieldRekeys, MasterRekeys};
        // Fragments would make each scenario many times as long. The fault simulation has them.
        let mut spec = LinkSpec::new(ProtocolId::Dnp3, self.suite, BAUD)
            .with(|settings| settings.session.fragments = false);
        if matches!(self.scenario, MasterRekeys | FieldRekeys | BothRekey) {
            spec = spec.with(|settings| settings.session.session_lifetime = REKEYED_LIFETIME);
        }
        let broadcast = match self.line {
            LineKind::Pair => return spec,
            LineKind::Group => Broadcast::Group,
            LineKind::PerSite => Broadcast::PerSite,
        };
        spec.multi_drop(1).with_broadcast(broadcast)
    }
}

/// As on the command line.
pub(super) fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().expect("none is skipped").get_name().into()
}

/// The flags that select it.
impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (line, scenario) = (name(self.line), name(self.scenario));
        write!(f, "--line {line} --scenario {scenario} --suite {}", self.suite.name())
    }
}
