//! The steps by which a unit's settings are changed while it runs, and what can come of each.

use serde::{Deserialize, Serialize};
use sspp::Address;

use crate::engine::parameter::{Parameter, Values};
use crate::engine::settings::Settings;

/// The numbers go on the wire.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Step {
    /// Changes nothing.
    Check = 0,
    Try = 1,
    Keep = 2,
}

/// Any can be repeated.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Change {
    pub step: Step,
    /// How long a trial may last.
    pub limit_s: u16,
    pub values: Values,
}

/// How far a unit has come with some values. The numbers go on the wire.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Stage {
    /// It would try them.
    Acceptable = 0,
    Staged = 1,
    /// It is running with them.
    OnTrial = 2,
    /// They are in its config.
    Kept = 3,
}

/// The numbers go on the wire.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Objection {
    Forbidden = 0x80,
    Weaker = 0x81,
    Invalid = 0x82,
    CannotStore = 0x83,
    FileChanged = 0x84,
    Busy = 0x85,
    NotOnTrial = 0x86,
    PortCannot = 0x87,
}

impl Objection {
    const ALL: [Self; 8] = [
        Self::Forbidden,
        Self::Weaker,
        Self::Invalid,
        Self::CannotStore,
        Self::FileChanged,
        Self::Busy,
        Self::NotOnTrial,
        Self::PortCannot,
    ];
}

/// With the setting that it is about, if there is one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Rejection(pub Objection, pub Option<Parameter>);

impl From<Objection> for Rejection {
    fn from(objection: Objection) -> Self {
        Self(objection, None)
    }
}

pub type Verdict = Result<Stage, Rejection>;

impl Change {
    pub(in crate::engine) fn encode(self) -> Vec<u8> {
        [&[self.step as u8][..], &self.limit_s.to_be_bytes(), &self.values.encode()].concat()
    }

    /// `None` if it has a step or a setting that is not known.
    pub(in crate::engine) fn decode(text: &[u8]) -> Option<Self> {
        let (&[step, high, low], mut rest) = text.split_first_chunk()?;
        let step = [Step::Check, Step::Try, Step::Keep].into_iter().find(|&it| it as u8 == step)?;
        let (values, _) = Values::decode(&mut rest).filter(|&(_, are_known)| are_known)?;
        Some(Self { step, limit_s: u16::from_be_bytes([high, low]), values })
    }
}

pub(in crate::engine) fn encode_verdict(verdict: Verdict) -> [u8; 2] {
    match verdict {
        Ok(stage) => [stage as u8, 0],
        Err(Rejection(objection, about)) => [objection as u8, about.map_or(0, |it| it as u8)],
    }
}

pub(in crate::engine) fn decode_verdict([code, about]: [u8; 2]) -> Verdict {
    let stages = [Stage::Acceptable, Stage::Staged, Stage::OnTrial, Stage::Kept];
    stages.into_iter().find(|&it| it as u8 == code).ok_or_else(|| {
        let known = Objection::ALL.into_iter().find(|&it| it as u8 == code);
        Rejection(known.unwrap_or(Objection::Invalid), Parameter::from_number(about))
    })
}

/// Work for whoever has the config file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Edit {
    /// Nothing is written.
    Preview(Values),
    Write(Values),
    /// Gives a field unit a second line speed, for as long as its master may have either.
    AddSpeed {
        baud: u32,
        limit_s: u16,
    },
    /// At a master unit: this site may have this suite and tag, or is known to have.
    Allow {
        site: Address,
        values: Values,
        is_certain: bool,
    },
}

/// What the config has after an edit, or would have.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Edited<T = Settings> {
    pub config: T,
    pub is_changed: bool,
}
