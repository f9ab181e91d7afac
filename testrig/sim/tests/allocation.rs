//! Once a line is running, the engine allocates nothing for a frame. OpenSSL's own heap is not seen.

use std::time::Duration;

use sspp::Suite;
use sspp_appliance::scada::{ProtocolId, dnp3};
use sspp_sim::{Link, LinkSpec, frames};

const ADDRESS: u8 = 17;
const WARM_UP_POLLS: usize = 80;
const POLLS: usize = 40;

/// A poll, and the longest reply that its protocol allows.
fn exchange(protocol: ProtocolId) -> [Vec<u8>; 2] {
    let poll = vec![ADDRESS, 3, 0, 0, 0, 125];
    let reply = [&[ADDRESS, 3, 250][..], &[0x11; 250]].concat();
    match protocol {
        ProtocolId::Dnp3 => [
            dnp3::frame(0xC4, ADDRESS.into(), 1, &[0xC0, 0xC1, 1, 60, 1, 6]),
            dnp3::frame(0x44, 1, ADDRESS.into(), &[0xC0; 250]),
        ],
        ProtocolId::Iec101 => {
            [&[0x5B, ADDRESS][..], &[&[0x08, ADDRESS][..], &[0x11; 253]].concat()]
                .map(|content| frames::with_checksums(protocol, content))
        }
        ProtocolId::Transparent => [reply.clone(), reply],
        _ => [poll, reply].map(|content| frames::with_checksums(protocol, &content)),
    }
}

fn allocations_in_polls(link: &mut Link, count: usize) -> u64 {
    let frames = exchange(link.settings(0).protocol);
    for (from, frame) in frames.iter().enumerate().cycle().take(2 * count) {
        link.send(from, frame);
        assert!(link.hears(1 - from, frame, Duration::from_secs(5)));
        link.run_for(Duration::from_millis(10));
    }
    link.take_engine_costs()
}

#[test]
fn a_running_line_allocates_nothing() {
    let mut allocating = Vec::new();
    for (&suite, &protocol) in
        Suite::ALL.iter().flat_map(|suite| ProtocolId::ALL.iter().map(move |p| (suite, p)))
    {
        let pair = LinkSpec::new(protocol, suite, 9600);
        let lines = [
            ("pair", pair.clone()),
            ("multi-drop", pair.clone().multi_drop(2)),
            ("mixed", pair.mixed(3, 3).half_duplex()),
        ];
        let is_allowed = |spec: &LinkSpec| frames::is_allowed(protocol, spec.settings[0].topology);
        for (name, mut spec) in lines.into_iter().filter(|(_, spec)| is_allowed(spec)) {
            spec.meter = |work| allocation_counter::measure(work).count_total;
            let mut link = Link::running(spec);
            assert!(allocations_in_polls(&mut link, WARM_UP_POLLS) > 0, "the meter counts nothing");
            let count = allocations_in_polls(&mut link, POLLS);
            allocating.extend((count > 0).then_some((suite, protocol, name, count)));
        }
    }
    assert_eq!(allocating, []);
}
