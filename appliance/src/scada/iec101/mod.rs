//! IEC 60870-5-101, unbalanced and balanced. An 8-bit sum is too weak to guard an early release, so
//! every frame waits for its tag.

mod frame;
mod transactions;

use std::time::Duration;

use super::frame::{Dialect, Prefix};
use super::packing::Packing;
use super::protocol::{NO_ADDRESSES, Properties, Protocol};
use super::search::{Found, Input};
use super::transactions::{Timing, Transactions};
use frame::Format;
pub use frame::{ACK, MAX_FRAME_LEN, fixed, variable};

const ONE_OCTET: Properties = Properties {
    name: "iec101",
    title: "IEC 101",
    wire_number: 4,
    max_frame_len: MAX_FRAME_LEN,
    destination_end: 3,
    length_end: 1,
    device_addresses: (&[0..=254], "0 to 254"),
    broadcast_addresses: 255..=255,
    unit_addresses: 2..=0xFFFE,
    standby_bits: (0x8000, 0x8000),
    ends_at_silence: true,
    trusts_pauses: true,
    max_pause: Duration::from_millis(850),
    is_text: false,
    relies_on_parity: true,
    is_stream: false,
    is_segmented: false,
    is_numbered: true,
    has_master_timeout: false,
    may_hear_ciphertext: false,
};

pub(super) struct Iec101 {
    format: Format,
    properties: Properties,
}

pub(super) static WITH_ONE_OCTET: Iec101 =
    Iec101 { format: Format { address_len: 1 }, properties: ONE_OCTET };

pub(super) static WITH_NO_ADDRESS: Iec101 = Iec101 {
    format: Format { address_len: 0 },
    properties: Properties {
        title: "IEC 101 with no link address",
        wire_number: 5,
        device_addresses: NO_ADDRESSES,
        ..ONE_OCTET
    },
};

pub(super) static WITH_TWO_OCTETS: Iec101 = Iec101 {
    format: Format { address_len: 2 },
    properties: Properties {
        title: "IEC 101 with 2-byte link addresses",
        wire_number: 6,
        destination_end: 4,
        device_addresses: (&[0..=0xFFFE], "0 to 65534"),
        broadcast_addresses: 0xFFFF..=0xFFFF,
        ..ONE_OCTET
    },
};

impl Iec101 {
    fn constant(&self) -> &'static Self {
        match self.format.address_len {
            0 => &WITH_NO_ADDRESS,
            1 => &WITH_ONE_OCTET,
            _ => &WITH_TWO_OCTETS,
        }
    }
}

impl Protocol for Iec101 {
    fn properties(&self) -> &'static Properties {
        &self.constant().properties
    }

    fn examine(&self, octets: &[u8], _: Dialect) -> Prefix {
        self.format.examine(octets)
    }

    fn search(&self, input: &Input) -> Option<Found> {
        self.format.search(input)
    }

    fn candidate_start(&self, input: &Input) -> Option<usize> {
        (self.format.examine(input.octets) != Prefix::Invalid).then_some(0)
    }

    fn describe(&self, frame: &[u8]) -> Option<String> {
        let Some(function) = frame::function(frame) else {
            return Some(format!("IEC 101, single character {:02X}", frame.first()?));
        };
        let station = if frame::is_primary(frame) { "primary" } else { "secondary" };
        let address = self.destination(frame).filter(|_| self.format.address_len > 0);
        let address =
            address.map(|address| format!(", link address {address}")).unwrap_or_default();
        Some(format!("IEC 101{address}, {station} function {function}"))
    }

    fn destination(&self, request: &[u8]) -> Option<u16> {
        self.format.address(request)
    }

    fn is_answered(&self, request: &[u8]) -> bool {
        !self.is_broadcast(request) && frame::is_answered(request)
    }

    fn packing(&self) -> &'static dyn Packing {
        &self.constant().format
    }

    fn counters(&self, _: &[u8]) -> Option<&'static [(usize, u8)]> {
        Some(frame::PACKED_COUNTERS)
    }

    fn master_transactions(&self, _: Timing, last_number: u8) -> Box<dyn Transactions> {
        Box::new(transactions::Station::new(last_number))
    }

    fn field_transactions(&self, _: Timing) -> Box<dyn Transactions> {
        Box::new(transactions::Station::new(0))
    }
}
