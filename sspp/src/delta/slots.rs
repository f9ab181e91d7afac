//! What both ends keep: requests, each with the frames of its last reply.

use crate::wire::{DELTA_MAX_REPLY_FRAMES, DELTA_MAX_REQUEST_LEN, RequestName};

/// A slot keeps room for so much of a frame, so that polls that never repeat need no allocation.
const KEPT_ROOM_LEN: usize = 600;
/// No more of one peer's replies are kept. The rest go whole.
const MAX_REPLIES_LEN: usize = 64 * 1024;

#[derive(Default)]
pub(super) struct Slot {
    /// Empty if it was too long to keep.
    pub request: Vec<u8>,
    /// Of the request's latest sending.
    pub name: RequestName,
    pub frames: Vec<Vec<u8>>,
    /// How many of them are from the reply to that sending. The rest are older.
    pub fresh_count: usize,
}

#[derive(Default)]
pub(super) struct Slots {
    slots: Vec<Slot>,
    replies_len: usize,
}

impl Slots {
    pub fn get(&self, index: usize) -> Option<&Slot> {
        self.slots.get(index)
    }

    pub fn base(&self, index: usize, frame_index: usize) -> Option<&[u8]> {
        self.get(index)?.frames.get(frame_index).map(Vec::as_slice).filter(|base| !base.is_empty())
    }

    /// A `whole` request replaces all that the slot held.
    pub fn on_request(&mut self, index: usize, name: RequestName, whole: Option<&[u8]>) {
        self.slots.resize_with(self.slots.len().max(index + 1), Slot::default);
        let Some(slot) = self.slots.get_mut(index) else { return };
        (slot.name, slot.fresh_count) = (name, 0);
        if let Some(request) = whole {
            self.replies_len -= slot.frames.iter().map(Vec::len).sum::<usize>();
            slot.frames.truncate(1);
            if let Some(first) = slot.frames.first_mut() {
                first.clear();
                first.shrink_to(KEPT_ROOM_LEN);
            }
            let kept = if request.len() <= DELTA_MAX_REQUEST_LEN { request } else { &[] };
            kept.clone_into(&mut slot.request);
        }
    }

    /// Keeps the frame if it is the next of the reply to the slot's latest request.
    pub fn on_reply(&mut self, index: usize, name: RequestName, frame_index: usize, frame: &[u8]) {
        let others_len = self.replies_len - self.base(index, frame_index).map_or(0, <[u8]>::len);
        let Some(slot) = self.slots.get_mut(index) else { return };
        if (slot.name, slot.fresh_count) != (name, frame_index)
            || frame_index >= DELTA_MAX_REPLY_FRAMES
            || others_len + frame.len() > MAX_REPLIES_LEN
        {
            return;
        }
        match slot.frames.get_mut(frame_index) {
            Some(kept) if kept.len() == frame.len() || kept.is_empty() => frame.clone_into(kept),
            Some(kept) => *kept = frame.into(),
            None => slot.frames.push(frame.into()),
        }
        (slot.fresh_count, self.replies_len) = (frame_index + 1, others_len + frame.len());
    }

    /// Flips one bit, if anything is kept.
    pub fn damage(&mut self, choice: usize) {
        let kept = self.slots.iter_mut().flat_map(|s| s.frames.iter_mut().chain([&mut s.request]));
        let mut octets: Vec<_> = kept.flatten().collect();
        let index = choice.checked_rem(octets.len());
        if let Some(octet) = index.and_then(|index| octets.get_mut(index)) {
            **octet ^= 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_replies_stay_within_the_bound_and_a_new_request_frees_their_room() {
        let mut slots = Slots::default();
        let kept_len = |slots: &Slots| slots.slots.iter().flat_map(|s| s.frames.concat()).count();
        for index in 0..100 {
            slots.on_request(index, [1; 8], Some(&[1; DELTA_MAX_REQUEST_LEN + 1]));
            (0..100).for_each(|frame_index| slots.on_reply(index, [1; 8], frame_index, &[0; 256]));
        }
        assert_eq!((kept_len(&slots), slots.slots[0].request.len()), (MAX_REPLIES_LEN, 0));
        slots.on_request(0, [2; 8], Some(&[1]));
        slots.on_reply(99, [1; 8], 0, &[0; 256]);
        assert_eq!(kept_len(&slots), MAX_REPLIES_LEN - (DELTA_MAX_REPLY_FRAMES - 1) * 256);
    }
}
