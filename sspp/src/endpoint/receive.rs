//! What an endpoint does with octets from the line.

use super::Endpoint;
use super::compact::Step;
use super::partial::PartialCompact;
use super::verifier::{Message, Verifier};
use crate::clock::Timing;
use crate::crypto::CryptoError;
use crate::event::{Event, Received, Refusal};
use crate::link::{Decoder, Progress};
use crate::suite::Release;
use crate::time::Instant;
use crate::wire::{BLOCK_LEN, DATA_HEADER_LEN, Header};

impl Endpoint {
    /// Takes one octet from the line. Poll for its events before giving it the next.
    pub fn receive(&mut self, octet: u8, now: Instant) -> Result<(), CryptoError> {
        if let Some(received) = self.decode(octet, now)? {
            self.local.report(Event::Payload(received));
        }
        Ok(())
    }

    fn decode(&mut self, octet: u8, now: Instant) -> Result<Option<Received>, CryptoError> {
        let outcome = match self.decoder.push(octet) {
            None => return Ok(None),
            Some(Progress::Content) if self.decoder.is_in_compact() => {
                match self.continue_compact(now)? {
                    Step::Continues(received) => return Ok(received),
                    Step::Verified(verdict) => verdict.map_err(Event::Refused),
                }
            }
            Some(Progress::Content) => return self.open_early(now),
            Some(Progress::Complete(tag)) => {
                let is_used = self.early.as_ref().is_some_and(|early| early.is_used);
                let (mut verifier, decoder, _) = self.verifier(now);
                let content = decoder.content();
                let message =
                    Message { content, tag: &tag, cause: tag, is_compact: false, is_used };
                verifier.open(&message)?.map_err(Event::Refused)
            }
            Some(Progress::CompactEnd) => self.open_compact(now)?.map_err(Event::Refused),
            Some(Progress::Fragment) => {
                let (mut verifier, decoder, _) = self.verifier(now);
                verifier.take_fragment(decoder.content())?.map_err(Event::Refused)
            }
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

    /// The payload that the latest [`Event::Payload`] told of.
    pub fn payload(&self) -> &[u8] {
        self.local.payload.get(self.form_len()..).unwrap_or_default()
    }

    /// Whether a message has begun with a whole start marker, and has not ended.
    pub fn is_in_message(&self) -> bool {
        self.decoder.is_past_start()
    }

    /// The rest of the message that is arriving may never come, so it must hide no fragment.
    #[doc(hidden)]
    pub fn on_message_stalled(&mut self) {
        self.decoder.is_stalled = true;
    }

    /// Whether the last octet ended a start marker.
    #[doc(hidden)]
    pub fn has_just_begun(&self) -> bool {
        self.decoder.has_just_begun()
    }

    /// How many octets the line must yet deliver before `receive` can have more payload to give,
    /// if the message in progress is undamaged. A caller can sleep through them, unless it
    /// [needs each](Self::needs_each_octet). In a compact suite, once a length is expected,
    /// unverified octets do not count.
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
        if self.local.settings.suite.release() != Release::ByBlock || self.decoder.is_in_trailer() {
            return to_end;
        }
        let header_len = Header::data_len(self.decoder.content());
        let blocks = self.decoder.content().len().saturating_sub(header_len) / BLOCK_LEN;
        let next_block_end = header_len + (blocks + 1) * BLOCK_LEN;
        let to_block = self.decoder.octets_to_content_len(next_block_end);
        // Where blocks are being given out, the end of the message adds none.
        if blocks == 0 || self.early.is_some() { to_block } else { to_end.min(to_block) }
    }

    pub(super) fn timing(&self, timestamp_ms: u32) -> Timing {
        Timing {
            timestamp_ms,
            line_time: self.local.settings.line_time(self.decoder.line_octets()),
        }
    }

    /// Lends out what a message can change, beside the message.
    pub(super) fn verifier(
        &mut self,
        now: Instant,
    ) -> (Verifier<'_>, &Decoder, Option<&mut PartialCompact>) {
        let Self { local, peers, decoder, short, .. } = self;
        let line_time = local.settings.line_time(decoder.line_octets());
        (Verifier { local, peers, line_time, now }, decoder, short.as_mut())
    }
}
