//! What the engine is told about its unit and its two ports.

use std::time::Duration;

use sspp::{Address, Suite};

use crate::scada::modbus::Direction;
use crate::scada::{Grammar, Protocol, Silences};
use crate::serial::SerialFormat;

/// Just over the 16 ms for which a USB adapter holds its input.
const DEFAULT_MIN_PAUSE: Duration = Duration::from_millis(20);
const DEFAULT_PAUSE_CHARACTERS: usize = 4;
/// A UART holds up to a FIFO's worth of input.
const FIFO_CHARACTERS: usize = 16;
const SILENCE_BEYOND_PAUSE: Duration = Duration::from_millis(100);
const TIMEOUT_BEYOND_SILENCE: Duration = Duration::from_millis(850);

/// Which end of the line a unit is at.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Master,
    Field,
}

impl Role {
    pub const ALL: &[Self] = &[Self::Master, Self::Field];

    pub fn name(self) -> &'static str {
        match self {
            Self::Master => "master",
            Self::Field => "field",
        }
    }

    pub fn other(self) -> Self {
        match self {
            Self::Master => Self::Field,
            Self::Field => Self::Master,
        }
    }
}

/// How the line hands over a message's octets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    Steady,
    Batched,
}

impl Delivery {
    pub const ALL: &[Self] = &[Self::Steady, Self::Batched];

    pub fn name(self) -> &'static str {
        match self {
            Self::Steady => "steady",
            Self::Batched => "batched",
        }
    }
}

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Settings {
    pub role: Role,
    pub protocol: Protocol,
    pub peer: Address,
    pub plaintext: SerialFormat,
    pub ciphertext: SerialFormat,
    pub delivery: Delivery,
    /// The quiet that ends a frame which has no length rule.
    pub frame_pause: Duration,
    pub session: sspp::Settings,
}

impl Settings {
    pub fn new(
        role: Role,
        protocol: Protocol,
        suite: Suite,
        (address, peer): (Address, Address),
        plaintext: SerialFormat,
        ciphertext: SerialFormat,
    ) -> Self {
        let character_time = ciphertext.character_time();
        Self {
            role,
            protocol,
            peer,
            plaintext,
            ciphertext,
            delivery: Delivery::Steady,
            frame_pause: plaintext.characters(DEFAULT_PAUSE_CHARACTERS).max(DEFAULT_MIN_PAUSE),
            session: sspp::Settings::new(address, suite, protocol.wire_number(), character_time),
        }
    }

    /// The shortest session that leaves time to rekey behind the longest frame, twice over.
    pub fn min_session_lifetime(&self) -> Duration {
        let longest_frame = self.ciphertext.characters(self.protocol.max_frame_len());
        (self.session.handshake_time() + longest_frame) * 10
    }

    /// The longest that it can take to see that a frame has ended.
    pub fn max_framing_delay(&self) -> Duration {
        self.silences().silence
    }

    /// The rules for frames that enter at the plaintext port of a unit with this role.
    pub(super) fn grammar_from(&self, role: Role) -> Grammar {
        match (self.protocol, role) {
            (Protocol::Dnp3, _) => Grammar::Dnp3,
            (Protocol::ModbusRtu, Role::Master) => Grammar::Modbus(Direction::Request),
            (Protocol::ModbusRtu, Role::Field) => Grammar::Modbus(Direction::Response),
        }
    }

    pub(super) fn silences(&self) -> Silences {
        let pause = self.frame_pause;
        let silence = pause + self.plaintext.characters(FIFO_CHARACTERS) + SILENCE_BEYOND_PAUSE;
        Silences { pause, silence, timeout: silence + TIMEOUT_BEYOND_SILENCE }
    }
}

impl std::fmt::Display for Settings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { peer, plaintext, ciphertext, .. } = self;
        let sspp::Settings { address, suite, .. } = self.session;
        let (role, protocol) = (self.role.name(), self.protocol.name());
        write!(f, "{role} unit {address}, peer {peer}, {protocol}, suite {suite}, ")?;
        write!(f, "plaintext {plaintext}, ciphertext {ciphertext}")
    }
}
