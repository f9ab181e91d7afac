//! The first octets of a body, which say how it stands for its payload.

use super::difference;
use crate::wire::{
    Content, DELTA_CHANGED, DELTA_COUNT_MASK, DELTA_HINT_MASK, DELTA_MARK_MASK, DELTA_REFERENCE,
    DELTA_REPLY_CHANGED, DELTA_REPLY_SAME, DELTA_REPLY_WHOLE, DELTA_UNBOUND_REPLY,
    DELTA_UNPOLLED_REQUEST, Fields, RequestName,
};

/// How a payload is given.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Coding {
    Whole,
    /// It is its base.
    Same,
    Difference,
}

impl Coding {
    /// The difference that goes with it. `None` if there can be none.
    pub fn against(base: &[u8], payload: &[u8]) -> Option<(Self, Content)> {
        let difference =
            (base.len() == payload.len()).then(|| difference::encode(base, payload))?;
        Some((if difference.is_empty() { Self::Same } else { Self::Difference }, difference))
    }

    /// Takes as much of `rest` as the coding calls for.
    pub fn rebuild(self, base: Option<&[u8]>, rest: &mut Fields) -> Option<Content> {
        let payload = match self {
            Self::Whole => std::mem::take(&mut rest.0).into(),
            Self::Same => base?.into(),
            Self::Difference => difference::apply(base?, rest)?,
        };
        Some(payload).filter(|payload: &Content| !payload.is_empty())
    }
}

/// Which reply the master holds for a request.
#[derive(Clone, Copy)]
pub(super) struct Version {
    pub mark: u8,
    pub frame_count: usize,
}

impl Version {
    /// Of the reply to the request with this name.
    pub fn mark([_, octet, ..]: RequestName) -> u8 {
        octet & DELTA_MARK_MASK
    }
}

#[derive(Clone, Copy)]
pub(super) enum RequestForm {
    /// It is whole, and no poll.
    Unpolled,
    Whole {
        slot: usize,
    },
    Reference {
        slot: usize,
        coding: Coding,
        held: Version,
    },
}

impl RequestForm {
    pub fn encode(self) -> Content {
        match self {
            Self::Unpolled => Content::from_slice(&[DELTA_UNPOLLED_REQUEST]),
            Self::Whole { slot } => Content::from_slice(&[slot as u8]),
            Self::Reference { slot, coding, held } => {
                let changed = DELTA_CHANGED * u8::from(coding == Coding::Difference);
                let version = changed | held.mark | held.frame_count as u8;
                Content::from_slice(&[DELTA_REFERENCE | slot as u8, version])
            }
        }
    }

    pub fn decode(fields: &mut Fields) -> Option<Self> {
        let octet = fields.u8()?;
        let slot = usize::from(octet & !DELTA_REFERENCE);
        Some(match octet {
            ..DELTA_UNPOLLED_REQUEST => Self::Whole { slot },
            DELTA_UNPOLLED_REQUEST => Self::Unpolled,
            _ => {
                let version = fields.u8()?;
                let (mark, count) = (version & DELTA_MARK_MASK, version & DELTA_COUNT_MASK);
                let is_same = version & DELTA_CHANGED == 0;
                let coding = if is_same { Coding::Same } else { Coding::Difference };
                Self::Reference { slot, coding, held: Version { mark, frame_count: count.into() } }
            }
        })
    }
}

#[derive(Clone, Copy)]
pub(super) enum ReplyForm {
    /// It is whole, and answers no poll.
    Unbound,
    /// The hint narrows down which frame of which poll's reply it is.
    Bound { coding: Coding, hint: u8 },
}

impl ReplyForm {
    pub fn bound(coding: Coding, [first, ..]: RequestName, frame_index: usize) -> Self {
        Self::Bound { coding, hint: first.wrapping_add(frame_index as u8) & DELTA_HINT_MASK }
    }

    /// The frame that a hint stands for, if it is in the reply to the request with this name.
    pub fn frame_index(hint: u8, [first, ..]: RequestName) -> usize {
        (hint.wrapping_sub(first) & DELTA_HINT_MASK).into()
    }

    pub fn encode(self) -> Content {
        Content::from_slice(&[match self {
            Self::Unbound => DELTA_UNBOUND_REPLY,
            Self::Bound { coding: Coding::Whole, hint } => DELTA_REPLY_WHOLE | hint,
            Self::Bound { coding: Coding::Same, hint } => DELTA_REPLY_SAME | hint,
            Self::Bound { coding: Coding::Difference, hint } => DELTA_REPLY_CHANGED | hint,
        }])
    }

    pub fn decode(fields: &mut Fields) -> Option<Self> {
        let octet = fields.u8()?;
        let coding = match octet & !DELTA_HINT_MASK {
            DELTA_REPLY_WHOLE => Coding::Whole,
            DELTA_REPLY_SAME => Coding::Same,
            DELTA_REPLY_CHANGED => Coding::Difference,
            _ => return (octet == DELTA_UNBOUND_REPLY).then_some(Self::Unbound),
        };
        Some(Self::Bound { coding, hint: octet & DELTA_HINT_MASK })
    }
}
