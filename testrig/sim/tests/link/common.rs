pub use std::time::Duration;

pub use macro_rules_attribute::apply;
pub use sspp::{Address, Instant, Refusal, Suite};
pub use sspp_appliance::engine::Role::{Field, Master};
pub use sspp_appliance::engine::{Delivery, DropReason, Event, Role, Side, Topology};
pub use sspp_appliance::scada::ProtocolId::{Dnp3, Iec101, ModbusAscii, ModbusRtu};
pub use sspp_appliance::scada::{ProtocolId, ascii, dnp3, modbus};
pub use sspp_appliance::serial::SerialFormat;
pub use sspp_sim::wiretap::starts_message;
pub use sspp_sim::{Link, LinkSpec, Station, Timed, frames, is_opening, octets};

use sspp_appliance::engine::{Broadcast, Settings};
use sspp_sim::latency::added_to_each;

pub const HOLDBACK_SUITES: [Suite; 3] = [Suite::Ctr, Suite::Cleartext, Suite::Compact];
pub const KEYED_SUITES: [Suite; 5] =
    [Suite::Ctr, Suite::Pe, Suite::Cleartext, Suite::Compact, CUT_THROUGH];
/// For the tests of lines and field cases that do not try every suite.
pub const USUAL_SUITES: [Suite; 3] = [Suite::Ctr, Suite::Compact, CUT_THROUGH];
pub const BINARY_PROTOCOLS: [ProtocolId; 2] = [Dnp3, ModbusRtu];
pub const CUT_THROUGH: Suite = Suite::CompactCutThrough;
pub const COMPACT_SUITES: [Suite; 2] = [Suite::Compact, CUT_THROUGH];
pub const NOTHING: [u8; 0] = [];
pub const START: [u8; 2] = [0xFA, 0xA1];
pub const FRAGMENT_STARTS: [[u8; 2]; 2] = [[0xFA, 0xE0], [0xFA, 0xE1]];
pub const DTA: u8 = 0x23;
pub const OPN: u8 = 0x21;
pub const ACK: u8 = 0x22;
pub const CLS: u8 = 0x24;
pub const BEG: u8 = 0x26;

/// Makes a test of the function for each of [`USUAL_SUITES`].
macro_rules! in_usual_suites {
    ($(#[$attribute:meta])* fn $name:ident $parameters:tt $body:block) => {
        $(#[$attribute])*
        fn $name $parameters $body

        mod $name {
            use crate::common::USUAL_SUITES;

            #[test]
            fn suite_1() {
                super::$name(USUAL_SUITES[0]);
            }

            #[test]
            fn compact() {
                super::$name(USUAL_SUITES[1]);
            }

            #[test]
            fn cut_through() {
                super::$name(USUAL_SUITES[2]);
            }
        }
    };
}
pub(crate) use in_usual_suites;

pub fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

pub fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub fn each_protocol_with(suites: &[Suite]) -> impl Iterator<Item = (ProtocolId, Suite)> {
    BINARY_PROTOCOLS
        .into_iter()
        .flat_map(|protocol| suites.iter().map(move |&suite| (protocol, suite)))
}

pub fn protocols_on(topology: Topology) -> Vec<ProtocolId> {
    ProtocolId::ALL.iter().copied().filter(|&each| frames::is_allowed(each, topology)).collect()
}

pub fn every_protocol_and_suite(topology: Topology) -> impl Iterator<Item = (ProtocolId, Suite)> {
    let with_suites = |protocol| Suite::ALL.iter().map(move |&suite| (protocol, suite));
    protocols_on(topology).into_iter().flat_map(with_suites)
}

pub fn running(protocol: ProtocolId, suite: Suite, baud: u32) -> Link {
    Link::running(LinkSpec::new(protocol, suite, baud))
}

/// 18 octets of DNP3 or 8 of Modbus, different for each `serial`.
pub fn request_to(protocol: ProtocolId, address: u16, serial: u16) -> Vec<u8> {
    let [high, low] = serial.to_be_bytes();
    match protocol {
        Dnp3 => dnp3::frame(0xC4, address, 1, &[0xC0, 0xC1, 0x01, high, low, 0x06]),
        Iec101 => frames::with_checksums(protocol, &[0x53, address as u8, high, low]),
        _ => frames::with_checksums(protocol, &[address as u8, 3, high, low, 0, 1]),
    }
}

/// 17 octets of DNP3 or 7 of Modbus.
pub fn response_from(protocol: ProtocolId, address: u16, serial: u16) -> Vec<u8> {
    let [high, low] = serial.to_be_bytes();
    match protocol {
        Dnp3 => dnp3::frame(0x44, 1, address, &[0xC0, 0xC1, 0x81, high, low]),
        Iec101 => frames::with_checksums(protocol, &[0x08, address as u8, high, low]),
        _ => frames::with_checksums(protocol, &[address as u8, 3, 2, high, low]),
    }
}

/// Of the device on a point-to-point line.
fn device_address(protocol: ProtocolId) -> u16 {
    if protocol == Dnp3 { 10 } else { 0x11 }
}

pub fn request(protocol: ProtocolId, serial: u16) -> Vec<u8> {
    request_to(protocol, device_address(protocol), serial)
}

pub fn response(protocol: ProtocolId, serial: u16) -> Vec<u8> {
    response_from(protocol, device_address(protocol), serial)
}

pub fn response_with(protocol: ProtocolId, data: &[u8]) -> Vec<u8> {
    match protocol {
        Dnp3 => dnp3::frame(0x44, 1, 10, data),
        _ => frames::with_checksums(protocol, &[&[0x11, 3, data.len() as u8], data].concat()),
    }
}

/// 292 octets of DNP3 or 255 of Modbus.
pub fn long_response(protocol: ProtocolId) -> Vec<u8> {
    response_with(protocol, &(0..250).map(|index| 0xC0 ^ index).collect::<Vec<u8>>())
}

pub fn heard(link: &mut Link, at: impl Station) -> Vec<u8> {
    octets(&link.take_heard(at))
}

pub fn count_of(frame: &[u8], stream: &[u8]) -> usize {
    stream.windows(frame.len()).filter(|&window| window == frame).count()
}

/// Runs for as long as the longest frame needs to cross.
pub fn settle(link: &mut Link) {
    let settings = link.settings(Master);
    link.run_for(settings.ciphertext.characters(700) + settings.plaintext.characters(700));
}

/// Whether the frame, and nothing else, comes out at the other end.
pub fn crosses(link: &mut Link, from: Role, frame: &[u8]) -> bool {
    link.send(from, frame);
    link.run_until_heard(from.other(), frame.len(), seconds(40));
    link.run_for(link.settings(from).plaintext.characters(20));
    heard(link, from.other()) == frame
}

pub fn poll_passes(link: &mut Link) -> bool {
    let protocol = link.settings(Master).protocol;
    crosses(link, Master, &request(protocol, 999)) && crosses(link, Field, &response(protocol, 999))
}

/// The frame's message, which is kept from reaching the far unit.
pub fn intercept(link: &mut Link, from: Role, frame: &[u8]) -> Vec<u8> {
    link.take_carried(from);
    link.set_tap(from, |_| None);
    link.send(from, frame);
    let Settings { ciphertext, broadcast, .. } = *link.settings(from);
    let proof_len = if matches!(broadcast, Broadcast::Off | Broadcast::Group) { 0 } else { 70 };
    link.run_for(ciphertext.characters(frame.len() + 70 + proof_len));
    link.clear_tap(from);
    octets(&link.take_carried(from))
}

/// What comes out at the far end when a third party sends these octets.
pub fn outcome_of(link: &mut Link, from: Role, line_octets: &[u8]) -> Vec<u8> {
    link.inject(from, line_octets);
    link.run_for(link.settings(from).ciphertext.characters(2 * line_octets.len() + 20));
    heard(link, from.other())
}

/// Of the message that starts with these three octets.
pub fn message_type(line: &[u8]) -> u8 {
    if line.starts_with(&START) { line[2] } else { DTA }
}

pub fn message_types(link: &mut Link, from: Role) -> Vec<u8> {
    link.take_messages(from).iter().map(|message| message_type(message)).collect()
}

/// Whether the next octet is the type of a message, whole or in fragments.
pub fn is_before_type(recent: [u8; 5]) -> bool {
    recent.ends_with(&START) || matches!(recent, [0xFA, 0xE0 | 0xE1, _, _, 0x4C])
}

/// Cuts off the next `count` messages of this type, or their first fragments, just after their start.
pub fn lose(link: &mut Link, from: Role, message_type: u8, mut count: usize) {
    let (mut recent, mut losing) = ([0; 5], false);
    link.set_tap(from, move |octet| {
        if is_before_type(recent) {
            losing = octet == message_type && count > 0;
            count -= usize::from(losing);
        }
        recent.rotate_left(1);
        recent[4] = octet;
        losing &= !starts_message(&recent[3..]) && !FRAGMENT_STARTS.contains(&[recent[3], octet]);
        Some(octet).filter(|&octet| !losing || octet == 0xFA)
    });
}

pub fn refused(why: Refusal) -> Event {
    Event::Protocol(sspp::Event::Refused(why))
}

/// Why this station's unit has dropped frames, since its events were last taken.
pub fn drops_at(link: &mut Link, at: impl Station) -> Vec<DropReason> {
    let reason = |event| if let Event::Dropped(reason, _) = event { Some(reason) } else { None };
    link.take_events(at).into_iter().filter_map(reason).collect()
}

/// The mean character times that the units add to a poll with this response. `None` if one is lost.
pub fn mean_added(spec: LinkSpec, response: &[u8], count: usize) -> Option<f64> {
    let request = request(spec.settings[0].protocol, 1);
    let added = added_to_each(spec, &vec![(&request[..], response); count]);
    Some(added.into_iter().sum::<Option<f64>>()? / count as f64)
}

/// Sends a different request each second, and answers each that arrives. Returns how long each
/// poll took, if it was answered at all.
pub fn poll_each_second(link: &mut Link, count: u16) -> Vec<Option<Duration>> {
    let (protocol, start) = (link.settings(Master).protocol, link.now());
    let mut took = vec![None; count.into()];
    let (mut at_rtu, mut at_master) = (Vec::new(), Vec::new());
    for tick in 0..=u32::from(count) * 100 + 20 {
        let second = (tick / 100) as u16;
        if tick % 100 == 0 && second < count {
            link.send(Master, &request(protocol, second));
        }
        link.run_for(ms(10));
        at_rtu.extend(heard(link, Field));
        at_master.extend(heard(link, Master));
        for serial in second.saturating_sub(8)..=second.min(count - 1) {
            if take_through(&request(protocol, serial), &mut at_rtu) {
                link.send(Field, &response(protocol, serial));
            }
            if take_through(&response(protocol, serial), &mut at_master) {
                took[usize::from(serial)] = Some(link.now().since(start + seconds(serial.into())));
            }
        }
    }
    took
}

fn take_through(frame: &[u8], stream: &mut Vec<u8>) -> bool {
    let found = stream.windows(frame.len()).position(|window| window == frame);
    found.inspect(|at| drop(stream.drain(..at + frame.len()))).is_some()
}

pub fn in_time(took: &Option<Duration>) -> bool {
    took.is_some_and(|took| took <= seconds(1))
}
