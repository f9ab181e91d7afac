//! DNP3.

mod confirm;
mod field;
mod frame;
mod master;
mod sequence;
mod time_sync;

use std::time::Duration;

use super::frame::{Dialect, Prefix, Segment};
use super::packing::Packing;
use super::protocol::{Properties, Protocol};
use super::release::ReleaseRules;
use super::search::{Found, Input};
use super::transactions::{Timing, Transactions};
pub use frame::{
    MAX_ADDRESS, MAX_FRAME_LEN, SELF_ADDRESS, frame, function_code, is_frame, segment,
};

pub(super) struct Dnp3;

impl Protocol for Dnp3 {
    fn properties(&self) -> &'static Properties {
        const {
            &Properties {
                name: "dnp3",
                title: "DNP3",
                wire_number: 1,
                max_frame_len: MAX_FRAME_LEN,
                destination_end: 6,
                length_end: 3,
                device_addresses: (
                    &[0..=MAX_ADDRESS, SELF_ADDRESS..=SELF_ADDRESS],
                    "0 to 65519, or 65532 (self-address)",
                ),
                broadcast_addresses: 0xFFFD..=0xFFFF,
                unit_addresses: 2..=0xFFFE,
                standby_bits: (0x8000, 0x8000),
                ends_at_silence: false,
                trusts_pauses: false,
                max_pause: Duration::from_millis(850),
                is_text: false,
                relies_on_parity: false,
                is_stream: false,
                is_segmented: true,
                is_numbered: false,
                has_master_timeout: false,
                may_hear_ciphertext: true,
            }
        }
    }

    fn examine(&self, octets: &[u8], _: Dialect) -> Prefix {
        frame::examine(octets)
    }

    fn search(&self, input: &Input) -> Option<Found> {
        frame::search(input.octets, input.quiet)
    }

    fn describe(&self, frame: &[u8]) -> Option<String> {
        let function = function_code(frame).map(|code| format!(", function {code}"));
        let (from, to) = (self.source(frame)?, self.destination(frame)?);
        Some(format!("DNP3 from {from} to {to}{}", function.unwrap_or_default()))
    }

    fn destination(&self, request: &[u8]) -> Option<u16> {
        frame::destination(request)
    }

    fn source(&self, response: &[u8]) -> Option<u16> {
        frame::source(response)
    }

    fn is_catch_all(&self, address: u16) -> bool {
        address == SELF_ADDRESS
    }

    fn is_answered(&self, request: &[u8]) -> bool {
        !self.is_broadcast(request) && frame::is_answered(request)
    }

    fn segment(&self, frame: &[u8]) -> Option<Segment> {
        segment(frame)
    }

    fn packing(&self) -> &'static dyn Packing {
        &frame::Packed
    }

    fn counters(&self, request: &[u8]) -> Option<&'static [(usize, u8)]> {
        (!time_sync::may_be_part(request)).then_some(frame::PACKED_COUNTERS)
    }

    fn is_unsolicited(&self, response: &[u8]) -> bool {
        function_code(response) == Some(frame::function::UNSOLICITED_RESPONSE)
    }

    fn release_rules(&self) -> Option<&'static dyn ReleaseRules> {
        Some(&frame::Rules)
    }

    fn master_transactions(&self, timing: Timing, _: u8) -> Box<dyn Transactions> {
        Box::new(master::Master::new(timing))
    }

    fn field_transactions(&self, timing: Timing) -> Box<dyn Transactions> {
        Box::new(field::Field::new(timing))
    }
}
