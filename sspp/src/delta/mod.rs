//! `compact-delta`: a repeated request goes as a reference, and its reply as the difference from
//! the last one.

mod difference;
mod field;
mod form;
mod master;
mod message;
mod slots;

use crate::wire::{Content, Fields, RequestName};
use field::FieldTable;
use form::{Coding, ReplyForm, RequestForm};
use master::MasterTable;
pub(crate) use message::Message;
pub use message::Purpose;

enum End {
    Master(MasterTable),
    Field(FieldTable),
}

/// What a module remembers of its conversation with one peer.
pub(crate) struct Table {
    end: End,
    /// In both directions, by the messages that were shorter than in `compact`.
    pub saved_octets: u64,
}

fn name(tag: &[u8]) -> RequestName {
    tag.first_chunk().copied().unwrap_or_default()
}

impl Table {
    pub fn new(is_master: bool) -> Self {
        let end = match is_master {
            true => End::Master(MasterTable::default()),
            false => End::Field(FieldTable::default()),
        };
        Self { end, saved_octets: 0 }
    }

    pub fn clear(&mut self) {
        self.end = Self::new(matches!(self.end, End::Master(_))).end;
    }

    /// Each request goes whole once more.
    pub fn distrust(&mut self) {
        if let End::Master(table) = &mut self.end {
            table.distrust();
        }
    }

    /// For a payload that begins so. `None` if it must go whole.
    pub fn expected_saving(&self, start: &[u8], purpose: Purpose) -> Option<usize> {
        match &self.end {
            End::Master(table) => table.expected_saving(start, purpose),
            End::Field(table) => table.expected_saving(purpose),
        }
    }

    /// The body for a payload, or for its start. More can then be added to both.
    pub fn encode(&self, payload: &[u8], is_whole: bool, purpose: Purpose) -> (Content, Message) {
        let short = is_whole.then(|| match &self.end {
            End::Master(table) => table.shorten(payload, purpose),
            End::Field(table) => table.shorten(payload, purpose),
        });
        let (body, step) = short.flatten().unwrap_or_else(|| {
            let (mut body, step) = match &self.end {
                End::Master(table) => table.begin_whole(purpose),
                End::Field(table) => table.begin_whole(purpose),
            };
            body.extend_from_slice(payload);
            (body, step)
        });
        let message = Message { payload: payload.into(), body_len: body.len(), step };
        (body, message)
    }

    pub fn on_sent(&mut self, message: &Message, purpose: Purpose, tag: &[u8]) {
        self.count(message);
        match &mut self.end {
            End::Master(table) => table.on_sent(message, purpose, name(tag)),
            End::Field(table) => table.on_sent(message, purpose),
        }
    }

    /// Whether the rest of a body that begins so is its payload.
    pub fn is_whole(&self, start: &[u8]) -> bool {
        match self.end {
            End::Master(_) => matches!(
                ReplyForm::decode(&mut Fields(start)),
                Some(ReplyForm::Unbound | ReplyForm::Bound { coding: Coding::Whole, .. })
            ),
            End::Field(_) => matches!(
                RequestForm::decode(&mut Fields(start)),
                Some(RequestForm::Unpolled | RequestForm::Whole { .. })
            ),
        }
    }

    /// What a body that begins so could be, the likeliest first. Only its tag can tell.
    pub fn readings<'a>(&'a self, start: &'a [u8]) -> impl Iterator<Item = Message> + 'a {
        let (replies, request) = match &self.end {
            End::Master(table) => (Some(table.readings(start)), None),
            End::Field(table) => (None, table.reading(start)),
        };
        replies.into_iter().flatten().chain(request)
    }

    /// Call once the message has been accepted.
    pub fn on_received(&mut self, message: &Message, tag: &[u8]) {
        self.count(message);
        match &mut self.end {
            End::Master(table) => table.on_received(message),
            End::Field(table) => table.on_received(message, name(tag)),
        }
    }

    fn count(&mut self, message: &Message) {
        self.saved_octets += message.payload.len().saturating_sub(message.body_len) as u64;
    }

    pub fn damage(&mut self, choice: usize) {
        match &mut self.end {
            End::Master(table) => table.slots.damage(choice),
            End::Field(table) => table.slots.damage(choice),
        }
    }
}

/// Works out what `compact-delta` would send for a conversation between a master and one peer.
pub struct DeltaEstimator {
    master: Table,
    field: Table,
    message_count: u64,
}

impl Default for DeltaEstimator {
    fn default() -> Self {
        Self { master: Table::new(true), field: Table::new(false), message_count: 0 }
    }
}

impl DeltaEstimator {
    /// Takes the next payload, and returns how many octets would be sent in its place.
    pub fn body_len(&mut self, is_from_master: bool, payload: &[u8], purpose: Purpose) -> usize {
        let Self { master, field, message_count } = self;
        let (sender, receiver) = if is_from_master { (master, field) } else { (field, master) };
        *message_count += 1;
        let (_, message) = sender.encode(payload, true, purpose);
        sender.on_sent(&message, purpose, &message_count.to_le_bytes());
        receiver.on_received(&message, &message_count.to_le_bytes());
        message.body_len
    }
}
