//! Any octets at all. A frame is a burst, or as much of one as a message holds.

use std::collections::BTreeMap;
use std::time::Duration;

use sspp::Instant;

use super::frame::{Dialect, MAX_FRAME_LEN, Prefix};
use super::packing::{Packing, Unpacked};
use super::protocol::{NO_ADDRESSES, Properties, Protocol};
use super::search::{Found, Input, Quiet};
use super::transactions::{
    DeviceFrame, Handover, LineFrame, Match, Rejection, Sent, Timing, Transactions, Via,
};

/// The number of a unit's first message since it started. The rest count from 1 to 255.
const FIRST_NUMBER: u8 = 0;

pub(super) struct Transparent;

impl Protocol for Transparent {
    fn properties(&self) -> &'static Properties {
        const {
            &Properties {
                name: "transparent",
                title: "transparent mode",
                wire_number: 7,
                max_frame_len: MAX_FRAME_LEN,
                destination_end: 1,
                length_end: 1,
                device_addresses: NO_ADDRESSES,
                broadcast_addresses: 0..=0,
                unit_addresses: 2..=0xFFFE,
                standby_bits: (0x8000, 0x8000),
                ends_at_silence: false,
                trusts_pauses: true,
                max_pause: Duration::ZERO,
                is_text: false,
                relies_on_parity: false,
                is_stream: true,
                is_segmented: false,
                is_numbered: true,
                has_master_timeout: false,
                may_hear_ciphertext: false,
            }
        }
    }

    fn examine(&self, _: &[u8], _: Dialect) -> Prefix {
        Prefix::UnknownLength
    }

    fn is_frame(&self, octets: &[u8], _: Dialect) -> bool {
        (1..=MAX_FRAME_LEN).contains(&octets.len())
    }

    /// It is asked after every octet.
    fn search(&self, &Input { octets, quiet, dialect, .. }: &Input) -> Option<Found> {
        let has_ended = quiet > Quiet::Flowing
            || octets.len() >= MAX_FRAME_LEN
            || octets.last().is_some_and(|&octet| dialect.delimiters.ends_message(octet));
        has_ended.then_some(Found::Frame(0..octets.len()))
    }

    fn describe(&self, _: &[u8]) -> Option<String> {
        None
    }

    fn destination(&self, _: &[u8]) -> Option<u16> {
        None
    }

    fn packing(&self) -> &'static dyn Packing {
        &Unpacked
    }

    fn master_transactions(&self, timing: Timing, _: u8) -> Box<dyn Transactions> {
        self.field_transactions(timing)
    }

    fn field_transactions(&self, _: Timing) -> Box<dyn Transactions> {
        Box::new(Numbering::default())
    }
}

/// No device can tell that part of a stream is missing, so each direction counts its messages. A
/// field unit counts for each of its master units.
#[derive(Default)]
struct Numbering {
    next_to_send: BTreeMap<Via, u8>,
    expected: BTreeMap<Via, u8>,
}

fn after(number: u8) -> u8 {
    number % u8::MAX + 1
}

impl Transactions for Numbering {
    fn match_frame(&self, _: DeviceFrame) -> Result<Match, Rejection> {
        Ok(Match { number: None, is_answer: true })
    }

    /// A message that is abandoned uses none up.
    fn next_number(&mut self, via: Via) -> Option<u8> {
        Some(self.next_to_send.get(&via).copied().unwrap_or(FIRST_NUMBER))
    }

    fn on_sent(&mut self, sent: &Sent) {
        let next = self.next_to_send.entry(sent.via).or_insert(FIRST_NUMBER);
        *next = after(*next);
    }

    fn count_missing(&mut self, via: Via, number: u8) -> usize {
        let expected = self.expected.insert(via, after(number)).filter(|_| number != FIRST_NUMBER);
        let round = usize::from(u8::MAX);
        expected.map_or(0, |expected| (usize::from(number) + round - usize::from(expected)) % round)
    }

    fn on_delivered(&mut self, _: LineFrame, _: Handover, _: Instant) -> bool {
        true
    }
}
