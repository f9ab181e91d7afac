//! One message of `compact-delta`, as both ends must come to see it.

use super::form::Version;
use crate::wire::{Content, RequestName};

/// What a payload is in the conversation. Only `compact-delta` makes use of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Purpose {
    /// A request that is to be answered, and that may come again.
    Poll {
        /// The offset and the mask of each field that changes from one time to the next.
        counters: &'static [(usize, u8)],
    },
    /// A request that is to be answered, and that must take as long as ever.
    TimedRequest,
    /// A frame of the reply to the latest request.
    Reply {
        /// No more follows unless the master asks for it.
        is_last: bool,
    },
    /// Anything else.
    Other,
}

/// What a message does to the tables.
#[derive(Clone, Copy)]
pub(super) enum Step {
    None,
    /// With no version, it is whole.
    Request {
        slot: usize,
        held: Option<Version>,
    },
    Reply {
        slot: usize,
        request: RequestName,
        frame_index: usize,
    },
}

pub(crate) struct Message {
    pub payload: Content,
    /// Of what is sent for it, once that is known.
    pub body_len: usize,
    pub(super) step: Step,
}

impl Message {
    /// What the tag covers after the ciphertext. With the payload in it, tables that are out of
    /// step can only make the tag fail.
    pub fn tagged_tail(&self) -> Content {
        let (request, frame_index) = match self.step {
            Step::Reply { request, frame_index, .. } => (request, frame_index as u8),
            _ => Default::default(),
        };
        let mut tail = self.payload.clone();
        tail.extend(request.into_iter().chain([frame_index]));
        tail.extend((self.body_len as u16).to_be_bytes());
        tail
    }
}
