//! What an endpoint does with octets from the line.

use super::Endpoint;
use super::compact::{ShortOpening, Step};
use super::judge::{Judge, Message};
use crate::clock::Timing;
use crate::crypto::CryptoError;
use crate::event::{Event, Refusal};
use crate::link::{Decoder, Progress};
use crate::suite::Suite;
use crate::time::Instant;
use crate::turn::Heard;
use crate::wire::{Address, BLOCK_LEN, DATA_HEADER_LEN, Header};

/// News of a payload, which is in [`Endpoint::payload`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Received {
    /// A whole payload: authentic, new and fresh.
    #[non_exhaustive]
    Verified {
        /// Who sent it.
        peer: Address,
        /// It must not be released after this.
        deadline: Instant,
        /// The sender's number for it, if both ends number their payloads.
        number: Option<u8>,
        /// It came to the whole group. With no [proof](crate::BroadcastProof), any member could
        /// have made it.
        is_broadcast: bool,
    },
    /// More of a payload, which may be forged: in suite 2 a block, which may end in padding, and in
    /// the compact suites an octet or two, which may be the tag's. Either `Verified` or `Failed`
    /// follows. A caller that ignores these gets holdback.
    #[non_exhaustive]
    Unverified {
        /// Who seems to have sent it.
        peer: Address,
        /// It must not be released after this.
        deadline: Instant,
        /// As for `Verified`. If it was changed on the line, the payload is noise.
        number: Option<u8>,
        /// The block ends as padding does.
        may_be_last: bool,
    },
    /// What was `Unverified` has not been accepted. In a compact suite the message may go on past
    /// its [expected length](Endpoint::expect_payload_len), and be `Verified` after all.
    Failed,
}

impl Endpoint {
    /// Takes one octet from the line.
    pub fn receive(&mut self, octet: u8, now: Instant) -> Result<Option<Received>, CryptoError> {
        let outcome = match self.decoder.push(octet) {
            None => return Ok(None),
            Some(Progress::Content) if self.decoder.is_in_compact() => {
                match self.continue_compact(now)? {
                    Step::News(received) => return Ok(received),
                    Step::Judged(verdict) => verdict.map_err(Event::Refused),
                }
            }
            Some(Progress::Content) => return self.open_early(now),
            Some(Progress::Complete(tag)) => {
                let is_spent = self.early.as_ref().is_some_and(|early| early.spent);
                let (mut judge, decoder, _) = self.judge(now);
                let content = decoder.content();
                let message =
                    Message { content, tag: &tag, cause: tag, is_compact: false, is_spent };
                judge.open(&message)?.map_err(Event::Refused)
            }
            Some(Progress::CompactEnd) => self.open_compact(now)?.map_err(Event::Refused),
            Some(Progress::Damaged) => Err(Event::Refused(Refusal::Damaged)),
            Some(Progress::Abandoned) => Err(Event::Abandoned),
            Some(Progress::Noise) => Err(Event::Noise),
        };
        let failed =
            (self.early.is_some() || self.is_streaming_short()).then_some(Received::Failed);
        (self.early, self.short) = (None, None);
        Ok(outcome.unwrap_or_else(|event| {
            self.local.report(event);
            failed
        }))
    }

    /// The payload that the last call of [`receive`](Self::receive) with a result told of.
    pub fn payload(&self) -> &[u8] {
        &self.payload
    }

    /// The addresses of the latest whole message, whoever it was for, if not yet taken.
    pub fn take_heard(&mut self) -> Option<Heard> {
        self.heard.take()
    }

    /// Whether a message has begun with a whole start marker, and has not ended.
    pub fn is_in_message(&self) -> bool {
        self.decoder.is_past_start()
    }

    /// How many octets the line must yet deliver before `receive` can have more payload to give,
    /// if the message in progress is undamaged. A caller can sleep through them. In a compact suite,
    /// once a length is expected, unverified octets do not count.
    pub fn octets_until_payload(&self) -> usize {
        if !self.decoder.is_in_message() {
            return 0;
        }
        if self.decoder.is_in_compact() {
            return self.octets_until_compact_payload();
        }
        if self.early.as_ref().is_some_and(|early| early.delivered) {
            return DATA_HEADER_LEN + BLOCK_LEN;
        }
        let to_end = self.decoder.octets_to_end(DATA_HEADER_LEN + 1);
        if self.local.settings.suite != Suite::Pe || self.decoder.is_in_trailer() {
            return to_end;
        }
        let header_len = Header::data_len(self.decoder.content());
        let blocks = self.decoder.content().len().saturating_sub(header_len) / BLOCK_LEN;
        let next_block_end = header_len + (blocks + 1) * BLOCK_LEN;
        let to_block = self.decoder.octets_to_content_len(next_block_end);
        // Where blocks are being given out, the end of the message adds none.
        if blocks == 0 || self.early.is_some() { to_block } else { to_end.min(to_block) }
    }

    pub(super) fn timing(&self, stamp_ms: u32) -> Timing {
        Timing { stamp_ms, line_time: self.local.settings.line_time(self.decoder.line_octets()) }
    }

    /// Lends out what a message can change, beside the message.
    pub(super) fn judge(
        &mut self,
        now: Instant,
    ) -> (Judge<'_>, &Decoder, Option<&mut ShortOpening>) {
        let Self { local, peers, payload, heard, decoder, short, .. } = self;
        let line_time = local.settings.line_time(decoder.line_octets());
        (Judge { local, peers, payload, heard, line_time, now }, decoder, short.as_mut())
    }
}
