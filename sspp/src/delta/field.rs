//! A field module's table. It keeps what the master tells it to, and answers the latest request.

use std::collections::BTreeMap;

use super::form::{Coding, ReplyForm, RequestForm, Version};
use super::message::{Message, Purpose, Step};
use super::slots::Slots;
use crate::wire::{Content, DELTA_MAX_REPLY_FRAMES, Fields, RequestName};

/// The request that is being answered.
struct Asked {
    name: RequestName,
    slot: usize,
    /// How many frames of the reply before both ends hold.
    base_count: usize,
    next_frame_index: usize,
    /// The reply has ended, unless the master asks for more of it.
    has_ended: bool,
}

#[derive(Default)]
pub(super) struct FieldTable {
    pub slots: Slots,
    asked: Option<Asked>,
    /// By slot and frame, a running mean of the octets that a difference would have saved.
    savings: BTreeMap<(usize, usize), usize>,
}

impl FieldTable {
    fn answered(&self, purpose: Purpose) -> Option<(&Asked, Step)> {
        let asked = self.asked.as_ref().filter(|_| matches!(purpose, Purpose::Reply { .. }))?;
        let &Asked { name: request, slot, next_frame_index: frame_index, .. } = asked;
        (!asked.has_ended && frame_index < DELTA_MAX_REPLY_FRAMES)
            .then_some((asked, Step::Reply { slot, request, frame_index }))
    }

    fn base(&self, asked: &Asked) -> Option<&[u8]> {
        let is_held = asked.next_frame_index < asked.base_count;
        self.slots.base(asked.slot, asked.next_frame_index).filter(|_| is_held)
    }

    pub fn expected_saving(&self, purpose: Purpose) -> Option<usize> {
        let (asked, _) = self.answered(purpose)?;
        let (base, saving) =
            (self.base(asked)?, self.savings.get(&(asked.slot, asked.next_frame_index)));
        Some(saving.copied().unwrap_or(base.len()))
    }

    pub fn begin_whole(&self, purpose: Purpose) -> (Content, Step) {
        let Some((asked, step)) = self.answered(purpose) else {
            return (ReplyForm::Unbound.encode(), Step::None);
        };
        (ReplyForm::bound(Coding::Whole, asked.name, asked.next_frame_index).encode(), step)
    }

    pub fn shorten(&self, reply: &[u8], purpose: Purpose) -> Option<(Content, Step)> {
        let (asked, step) = self.answered(purpose)?;
        let (coding, difference) = Coding::against(self.base(asked)?, reply)?;
        let mut body = ReplyForm::bound(coding, asked.name, asked.next_frame_index).encode();
        body.extend(difference);
        (body.len() <= reply.len()).then_some((body, step))
    }

    pub fn on_sent(&mut self, Message { payload, step, .. }: &Message, purpose: Purpose) {
        let Step::Reply { slot, request, frame_index } = *step else { return };
        if let Some(asked) = self.asked.as_mut().filter(|asked| asked.name == request) {
            asked.next_frame_index = frame_index + 1;
            asked.has_ended = purpose == Purpose::Reply { is_last: true };
        }
        // It was bound before its end showed that it is no reply. Nothing is to be compared with it.
        if !matches!(purpose, Purpose::Reply { .. }) {
            return;
        }
        if let Some(base) = self.slots.base(slot, frame_index) {
            let difference = Coding::against(base, payload);
            let saved_len = difference.map_or(0, |(_, d)| payload.len().saturating_sub(d.len()));
            let mean = self.savings.entry((slot, frame_index)).or_insert(base.len());
            *mean = (*mean + saved_len) / 2;
        }
        self.slots.on_reply(slot, request, frame_index, payload);
    }

    /// What a body that begins so would be.
    pub fn reading(&self, body: &[u8]) -> Option<Message> {
        let mut fields = Fields(body);
        let (coding, base, step) = match RequestForm::decode(&mut fields)? {
            RequestForm::Unpolled => (Coding::Whole, None, Step::None),
            RequestForm::Whole { slot } => {
                (Coding::Whole, None, Step::Request { slot, held: None })
            }
            RequestForm::Reference { slot, coding, held } => {
                let base = self.slots.get(slot).map(|kept| kept.request.as_slice());
                (coding, base, Step::Request { slot, held: Some(held) })
            }
        };
        let payload = coding.rebuild(base, &mut fields)?;
        Some(Message { payload, body_len: body.len() - fields.0.len(), step })
    }

    pub fn on_received(&mut self, message: &Message, name: RequestName) {
        let Step::Request { slot, held } = message.step else {
            // It may be a confirm, which brings more of the same reply.
            return self.asked.iter_mut().for_each(|asked| asked.has_ended = false);
        };
        let kept = self.slots.get(slot).zip(held);
        let base_count = kept
            .filter(|(kept, held)| held.mark == Version::mark(kept.name))
            .map_or(0, |(kept, held)| held.frame_count.min(kept.fresh_count));
        if held.is_none() {
            self.savings.retain(|&(of_slot, _), _| of_slot != slot);
        }
        self.slots.on_request(slot, name, held.is_none().then_some(&message.payload));
        self.asked = Some(Asked { name, slot, base_count, next_frame_index: 0, has_ended: false });
    }
}
