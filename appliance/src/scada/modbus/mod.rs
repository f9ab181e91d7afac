//! Modbus RTU and Modbus ASCII.

pub mod ascii;
mod field;
mod history;
mod master;
mod master_timing;
mod poll;
mod release;
mod rtu;
mod search;

use std::time::Duration;

use super::frame::{CrcFault, Dialect, Prefix};
use super::packing::Packing;
use super::protocol::{Properties, Protocol};
use super::release::ReleaseRules;
use super::search::{Found, Input};
use super::transactions::{Timing, Transactions};
use poll::{Encoding, FIRST_RESERVED_ADDRESS, Poll};
pub use release::is_minus_one_and_zeros;
pub use rtu::{EXCEPTION_FLAG, MAX_FRAME_LEN, crc_ends, frame, is_frame};
use search::Search;

const RTU: Properties = Properties {
    name: "modbus-rtu",
    title: "Modbus RTU",
    wire_number: 2,
    max_frame_len: MAX_FRAME_LEN,
    destination_end: 1,
    length_end: 2,
    device_addresses: (&[1..=255], "1 to 255"),
    broadcast_addresses: 0..=0,
    // A low address such as `00 06`, in a header, would read as a broadcast write to a device that
    // has no unit. `F8` is no address and no function.
    unit_addresses: 0xF800..=0xF8FF,
    standby_bits: (0x0002, 0x0400),
    ends_at_silence: true,
    trusts_pauses: false,
    max_pause: Duration::from_millis(850),
    is_text: false,
    relies_on_parity: false,
    is_stream: false,
    is_segmented: false,
    is_numbered: true,
    has_master_timeout: true,
    may_hear_ciphertext: true,
};

const ASCII: Properties = Properties {
    name: "modbus-ascii",
    title: "Modbus ASCII",
    wire_number: 3,
    max_frame_len: ascii::MAX_FRAME_LEN,
    ends_at_silence: false,
    max_pause: Duration::from_secs(1),
    is_text: true,
    ..RTU
};

pub(super) struct ModbusRtu;

impl Protocol for ModbusRtu {
    fn properties(&self) -> &'static Properties {
        &RTU
    }

    fn examine(&self, octets: &[u8], dialect: Dialect) -> Prefix {
        rtu::examine(octets, dialect.direction)
    }

    /// A device may break its function's length rule.
    fn is_frame(&self, octets: &[u8], _: Dialect) -> bool {
        is_frame(octets)
    }

    fn search(&self, input: &Input) -> Option<Found> {
        Search(input).run()
    }

    fn candidate_start(&self, input: &Input) -> Option<usize> {
        Search(input).candidate()
    }

    fn crc_fault(&self, input: &Input) -> Option<(usize, CrcFault)> {
        Search(input).crc_fault()
    }

    fn describe(&self, frame: &[u8]) -> Option<String> {
        Some(format!("Modbus RTU, address {}, function {}", frame.first()?, frame.get(1)?))
    }

    fn destination(&self, request: &[u8]) -> Option<u16> {
        request.first().copied().map(u16::from)
    }

    fn is_catch_all(&self, address: u16) -> bool {
        address >= FIRST_RESERVED_ADDRESS.into()
    }

    fn silent_write(&self, request: &[u8]) -> Option<u8> {
        Some(Poll::of(request)).filter(|poll| poll.is_write()).map(Poll::function)
    }

    fn packing(&self) -> &'static dyn Packing {
        &rtu::Packed
    }

    fn release_rules(&self) -> Option<&'static dyn ReleaseRules> {
        Some(&release::Rules)
    }

    fn master_transactions(&self, timing: Timing, last_number: u8) -> Box<dyn Transactions> {
        Box::new(master::Master::new(timing, Encoding::Rtu, last_number))
    }

    fn field_transactions(&self, timing: Timing) -> Box<dyn Transactions> {
        Box::new(field::Field::new(timing, Encoding::Rtu))
    }
}

/// It has no length to go by, and only an 8-bit check, so none of it is released early.
pub(super) struct ModbusAscii;

impl Protocol for ModbusAscii {
    fn properties(&self) -> &'static Properties {
        &ASCII
    }

    fn examine(&self, octets: &[u8], dialect: Dialect) -> Prefix {
        ascii::examine(octets, dialect.delimiters)
    }

    fn search(&self, input: &Input) -> Option<Found> {
        ascii::search(input.octets, input.dialect.delimiters, input.quiet)
    }

    fn describe(&self, frame: &[u8]) -> Option<String> {
        let poll = Poll::of(&ascii::rtu_form(frame));
        Some(format!("Modbus ASCII, address {}, function {}", poll.address(), poll.function()))
    }

    fn destination(&self, request: &[u8]) -> Option<u16> {
        ascii::address(request).map(u16::from)
    }

    fn is_catch_all(&self, address: u16) -> bool {
        ModbusRtu.is_catch_all(address)
    }

    fn silent_write(&self, request: &[u8]) -> Option<u8> {
        ModbusRtu.silent_write(&ascii::rtu_form(request))
    }

    fn packing(&self) -> &'static dyn Packing {
        &ascii::Packed
    }

    fn master_transactions(&self, timing: Timing, last_number: u8) -> Box<dyn Transactions> {
        Box::new(master::Master::new(timing, Encoding::Ascii, last_number))
    }

    fn field_transactions(&self, timing: Timing) -> Box<dyn Transactions> {
        Box::new(field::Field::new(timing, Encoding::Ascii))
    }
}
