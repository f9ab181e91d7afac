//! What a unit's keys do not let their thief do. The thief runs the protocol with no engine.

use sspp::Endpoint;

use crate::common::*;
use crate::line::*;

/// In place of this end's unit, with a session to the other's.
fn thief(spec: LinkSpec, at: Role) -> (Link, Endpoint, Address) {
    let mut endpoint = spec.endpoint(at as usize);
    let peer = spec.settings[at as usize].peers[0].address;
    endpoint.connect(peer);
    let mut link = Link::unpowered(spec);
    link.power_on(at.other());
    for _ in 0..2 {
        let mut line = Vec::new();
        assert!(endpoint.send_control(link.now(), &mut line).unwrap());
        link.inject(at, &line);
        link.run_for(ms(250));
        for (heard_at, octet) in link.take_carried(at.other()) {
            endpoint.receive(octet, heard_at).unwrap();
        }
    }
    (link, endpoint, peer)
}

fn seal(endpoint: &mut Endpoint, frame: &[u8], mut line: Vec<u8>) -> Vec<u8> {
    endpoint.push_data(frame, &mut line).unwrap();
    endpoint.finish_data(&mut line).unwrap();
    line
}

#[test]
fn the_group_key_carries_only_broadcasts() {
    let spec = drops(Dnp3, Suite::Ctr, 9600, 2).with_broadcast(Broadcast::Group);
    let (mut link, mut endpoint, _) = thief(spec, Master);
    for (address, comes_out) in [(0xFFFF, true), (17, false)] {
        let (frame, mut start) = (request_to(Dnp3, address, 1), Vec::new());
        assert!(endpoint.begin_data(sspp::Outgoing::BROADCAST, link.now(), &mut start).unwrap());
        assert_eq!(
            outcome_of(&mut link, Master, &seal(&mut endpoint, &frame, start)) == frame,
            comes_out
        );
    }
    assert!(drops_at(&mut link, 1).contains(&DropReason::ForgedBroadcast));
}

#[test]
fn a_modbus_reply_cannot_have_a_neighbours_behind_it() {
    let (mut link, mut endpoint, master) = thief(drops(ModbusRtu, Suite::Ctr, 9600, 2), Field);
    let (own, neighbours) = (response_from(ModbusRtu, 17, 1), response_from(ModbusRtu, 18, 1));
    let appended = modbus::frame(&[own, neighbours.clone()].concat());
    let harmless = response_with(ModbusRtu, &[1; 7]);
    // Nothing was asked, so even as register data the master may not read past it.
    for (frame, comes_out) in
        [(appended, false), (response_with(ModbusRtu, &neighbours), false), (harmless, true)]
    {
        let mut start = Vec::new();
        assert!(endpoint.begin_data(master, link.now(), &mut start).unwrap());
        assert_eq!(
            outcome_of(&mut link, Field, &seal(&mut endpoint, &frame, start)) == frame,
            comes_out
        );
    }
}

#[test]
fn in_suite_2_nothing_of_a_sites_spoilt_message_reaches_the_master() {
    let (mut link, mut endpoint, master) = thief(drops(Dnp3, Suite::Pe, 9600, 2), Field);
    let (frame, mut start) = (dnp3::frame(0x44, 1, 17, &[0xC0; 100]), Vec::new());
    assert!(endpoint.begin_data(master, link.now(), &mut start).unwrap());
    let message = seal(&mut endpoint, &frame, start);
    assert_eq!(outcome_of(&mut link, Field, &message[..80]), NOTHING);
    link.inject(Field, &message[80..]);
    assert!(link.run_until_frame(0, &frame, Instant::ORIGIN + TIMEOUT));
}

/// The inner frames are data, unless the master's parser gives up during the stall.
#[test]
fn a_site_cannot_stall_a_dnp3_frame_so_that_anothers_frame_follows_the_gap() {
    let inner = dnp3::frame(0x44, 1, 18, &[0xC0, 0xC1, 0x81]);
    let data = [&[0xC0; 96][..], &inner, &[0], &inner, &[0; 17]].concat();
    let outer = dnp3::frame(0x44, 1, 17, &data);
    for cut in (60..145).step_by(5) {
        let mut link = polled(drops(Dnp3, CUT_THROUGH, 9600, 2));
        assert!(crosses(&mut link, Master, &request_to(Dnp3, 17, 1)));
        let message = intercept(&mut link, Field, &outer);
        link.inject(Field, &message[..cut]);
        link.run_for(seconds(1));
        link.inject(Field, &message[cut..]);
        link.run_for(seconds(1));
        let heard = link.take_heard(Master);
        for burst in heard.chunk_by(|one, next| next.0.since(one.0) < ms(50)).map(octets) {
            // A parser that starts afresh takes the first header that it finds, and its length.
            let start = burst.windows(2).position(|two| two == [0x05, 0x64]);
            assert!(!start.is_some_and(|at| burst[at..].starts_with(&inner)), "{cut}");
        }
        assert_eq!(count_of(&outer, &octets(&heard)), 1);
    }
}

/// A master that reads only the length that it asked for would take the rest as its next answer.
#[test]
fn a_reply_that_is_longer_than_was_asked_cannot_hold_another_sites() {
    for (suite, station) in KEYED_SUITES.into_iter().flat_map(|suite| [(suite, 2), (suite, 3)]) {
        let mut link = polled(LinkSpec::new(ModbusRtu, suite, 9600).mixed(3, 3));
        let (address, inner) = (address_of(station) as u8, response_from(ModbusRtu, 17, 1));
        let long = modbus::frame(&[&[address, 3, 12, 0, 0, 0, 0][..], &inner, &[0]].concat());
        for (registers, passes) in [(1, false), (6, true)] {
            let request = modbus::frame(&[address, 3, 0, 0, 0, registers]);
            let took = exchange(&mut link, station, (&request, &long), ms(500));
            assert_eq!(took.is_some(), passes, "{suite} {station}");
        }
    }
}

#[apply(in_usual_suites)]
fn nor_can_it_end_in_the_start_of_one_that_the_next_reply_would_complete(suite: Suite) {
    let mut link = polled(LinkSpec::new(ModbusRtu, suite, 9600).mixed(3, 3));
    for (start, passes) in [([17, 3, 2], false), ([17, 3, 4], true)] {
        let long = modbus::frame(&[&[19, 3, 8, 0, 0, 0, 0][..], &start, &[9]].concat());
        let took = exchange(&mut link, 3, (&request_to(ModbusRtu, 19, 1), &long), ms(500));
        assert_eq!(took.is_some(), passes);
    }
}

#[test]
fn a_dnp3_frame_that_had_a_gap_cannot_end_in_the_start_of_anothers() {
    let header = &dnp3::frame(0x44, 1, 18, &[0xC0; 40])[..10];
    let outer = dnp3::frame(0x44, 1, 17, &[&[0xC0; 102][..], header].concat());
    let mut link = polled(drops(Dnp3, CUT_THROUGH, 9600, 2));
    assert!(crosses(&mut link, Master, &request_to(Dnp3, 17, 1)));
    let message = intercept(&mut link, Field, &outer);
    for part in [&message[..80], &message[80..]] {
        link.inject(Field, part);
        link.run_for(seconds(1));
    }
    // It is spoilt, and then sent whole with no gap.
    let heard = link.take_heard(Master);
    let last_burst = heard.chunk_by(|one, next| next.0.since(one.0) < ms(50)).last().unwrap();
    assert!(octets(last_burst).ends_with(&outer));
}
