//! Field cases 35 to 41: Modbus traffic that is no plain request and reply, and that a cable carries.

use crate::common::*;
use crate::line::*;
use crate::operator::*;

const P: &str = "0A 03 00 10 00 01 84 B4";
const A: &str = "0A 03 02 12 34 10 F2";

fn pairs(suite: Suite) -> [LinkSpec; 2] {
    both_duplexes(LinkSpec::new(ModbusRtu, suite, 9600))
}

/// The device at address 10 is at station 1.
fn multi_drops_with(suite: Suite, addresses: &[u16]) -> [LinkSpec; 2] {
    let first = Site { addresses: addresses.iter().map(|&a| a..=a).collect(), is_clear: false };
    let spec = LinkSpec::new(ModbusRtu, suite, 9600);
    both_duplexes(spec.with_drops(&[first, Site::protected(18)]))
}

fn multi_drops(suite: Suite) -> [LinkSpec; 2] {
    multi_drops_with(suite, &[10])
}

fn fault_at_master(link: &mut Link) -> (Diagnosis, Option<u16>) {
    let health = link.health(0);
    let (diagnosis, address, _) = health.address_faults().next().unwrap();
    assert_eq!(health.first_diagnosis(), Some(diagnosis));
    (diagnosis, address)
}

/// What the master hears when these frames follow its request on the device's bus, `gap` apart.
fn answers(link: &mut Link, request: &[u8], frames: &[Vec<u8>], gap: Duration) -> Vec<u8> {
    assert!(crosses(link, Master, request));
    for frame in frames {
        link.send(Field, frame);
        link.run_for(link.settings(Field).plaintext.characters(frame.len()) + gap);
    }
    link.run_for(ms(400));
    heard(link, Master)
}

/// How long each of these requests takes to reach the device, when they are sent `period` apart.
fn delays(link: &mut Link, requests: &[Vec<u8>], period: Duration) -> Vec<Duration> {
    let start = link.now();
    for request in requests {
        link.send(Master, request);
        link.run_for(period);
    }
    link.run_for(seconds(1));
    let at_device = link.take_heard(Field);
    assert_eq!(octets(&at_device), requests.concat());
    let frames = at_device.chunks(requests[0].len()).zip(0..);
    frames.map(|(frame, index)| frame[0].0.since(start + period * index)).collect()
}

#[apply(in_usual_suites)]
fn case_35_writes_that_get_no_answer_all_arrive_at_once(suite: Suite) {
    for spec in pairs(suite).into_iter().chain(multi_drops(suite)) {
        let mut link = Link::running(spec);
        let writes = vec![bytes("0A 06 00 20 00 01 48 BB"); 5];
        let delays = delays(&mut link, &writes, ms(200));
        // Cut-through holds a request back while an answer may come.
        assert!(delays.iter().all(|delay| delay.abs_diff(delays[0]) < ms(15)), "{delays:?}");
    }
}

#[apply(in_usual_suites)]
fn a_device_that_answers_reads_and_not_writes_is_no_problem(suite: Suite) {
    let mut link = running(ModbusRtu, suite, 9600);
    assert_eq!(answers(&mut link, &bytes(P), &[bytes(A)], ms(5)), bytes(A));
    delays(&mut link, &vec![bytes("0A 06 00 20 00 01 48 BB"); 5], seconds(2));
    assert_eq!([0, 1].map(|at| link.health(at).first_diagnosis()), [None; 2]);
}

#[apply(in_usual_suites)]
fn case_36_a_second_reply_crosses(suite: Suite) {
    for spec in pairs(suite).into_iter().chain(multi_drops(suite)) {
        let mut link = Link::running(spec);
        for first in [bytes("0A 83 05 F0 F1"), bytes(A)] {
            let both = [first, bytes(A)];
            for gap in [ms(5), ms(100), seconds(1)] {
                assert_eq!(answers(&mut link, &bytes(P), &both, gap), both.concat());
            }
        }
    }
}

#[apply(in_usual_suites)]
fn a_reply_with_no_request_crosses(suite: Suite) {
    for spec in pairs(suite).into_iter().chain(multi_drops(suite)) {
        let mut link = Link::running(spec);
        assert!(crosses(&mut link, Field, &bytes(A)), "before any poll");
        assert_eq!(answers(&mut link, &bytes(P), &[bytes(A)], ms(5)), bytes(A));
        let last = link.stations().end - 1;
        assert!(poll_address(&mut link, last, 18, 1).is_some());
        assert!(crosses(&mut link, Field, &bytes(A)), "after another's poll");
    }
}

fn others_exchanges() -> [[Vec<u8>; 2]; 3] {
    let write = modbus::frame(&[0x0B, 6, 0, 1, 0, 2]);
    [
        [bytes("0B 03 00 00 00 01 84 A0"), modbus::frame(&[0x0B, 3, 2, 0, 7])],
        // Read as a reply, this request would be 21 octets long.
        [modbus::frame(&[0x0B, 3, 0x10, 0, 0, 1]), modbus::frame(&[0x0B, 3, 2, 0, 7])],
        [write.clone(), write],
    ]
}

#[apply(in_usual_suites)]
fn case_37_another_masters_exchange_stays_on_its_bus_and_ends_no_transaction(suite: Suite) {
    for spec in multi_drops(suite) {
        let mut link = Link::running(spec);
        for [request, reply] in others_exchanges() {
            for gap in [ms(5), ms(20)] {
                let frames = [request.clone(), reply.clone(), bytes(A)];
                assert_eq!(answers(&mut link, &bytes(P), &frames, gap), bytes(A));
                assert_eq!(drops_at(&mut link, Master), []);
                assert_eq!(drops_at(&mut link, Field), [DropReason::OthersFrame; 2]);
            }
        }
        assert_eq!([0, 1].map(|at| link.health(at).first_diagnosis()), [None; 2]);
    }
}

#[apply(in_usual_suites)]
fn a_pair_carries_another_masters_exchange_and_then_the_reply(suite: Suite) {
    for spec in pairs(suite) {
        let mut link = Link::running(spec);
        for [request, reply] in others_exchanges() {
            let frames = [request, reply, bytes(A)];
            assert_eq!(answers(&mut link, &bytes(P), &frames, ms(20)), frames.concat());
        }
    }
}

#[apply(in_usual_suites)]
fn another_dnp3_masters_exchange_stays_on_its_bus(suite: Suite) {
    for spec in both_duplexes(drops(Dnp3, suite, 9600, 2)) {
        let mut link = polled(spec);
        let request = dnp3::frame(0xC4, 18, 2, &[0xC0, 0xC1, 1]);
        let reply = dnp3::frame(0x44, 2, 18, &[0xC0, 0xC1, 0x81, 0, 0]);
        let (ours, frames) =
            (request_to(Dnp3, 17, 1), [request, reply, response_from(Dnp3, 17, 1)]);
        assert_eq!(answers(&mut link, &ours, &frames, ms(20)), frames[2]);
        assert_eq!(drops_at(&mut link, Master), []);
    }
}

#[apply(in_usual_suites)]
fn case_38_reads_at_address_0_take_no_longer_as_they_go_on(suite: Suite) {
    let (request, reply) = (bytes("00 03 00 10 00 01 84 1E"), bytes("00 03 02 12 34 88 F3"));
    for spec in pairs(suite) {
        let mut link = Link::running(spec);
        let mut poll = |_| {
            link.run_for(ms(50));
            exchange(&mut link, 1, (&request, &reply), TIMEOUT).unwrap()
        };
        let took: Vec<_> = (0..60).map(&mut poll).collect();
        assert!(took.iter().all(|time| time.abs_diff(took[0]) < ms(5)), "{took:?}");
    }
    let mut link = Link::running(multi_drops(suite)[0].clone().with_broadcast(Broadcast::Group));
    assert_eq!(answers(&mut link, &request, &[reply], ms(5)), NOTHING);
    assert_eq!(fault_at_master(&mut link), (Diagnosis::ForeignAddress, Some(0)));
}

#[apply(in_usual_suites)]
fn broadcasts_in_a_row_take_no_longer_as_they_go_on(suite: Suite) {
    for spec in pairs(suite) {
        let broadcasts = vec![modbus::frame(&[0, 6, 0, 1, 0, 1]); 100];
        let delays = delays(&mut Link::running(spec), &broadcasts, ms(60));
        // One long header, or an escape, delays the rest by its own length and no more.
        assert!(delays[99].abs_diff(delays[2]) < ms(12), "{delays:?}");
    }
}

#[apply(in_usual_suites)]
fn case_39_status_names_an_address_that_no_site_has_until_one_has(suite: Suite) {
    let request = bytes("FF 03 00 10 00 01 90 11");
    for (without, with) in multi_drops(suite).into_iter().zip(multi_drops_with(suite, &[10, 255])) {
        let mut link = Link::running(without);
        assert!(!crosses(&mut link, Master, &request));
        assert_eq!(fault_at_master(&mut link), (Diagnosis::UnknownAddress, Some(255)));
        link.reload(Master, with.settings[0].clone());
        assert_eq!(answers(&mut link, &request, &[bytes(A)], ms(5)), bytes(A));
        assert_eq!(link.health(0).first_diagnosis(), None);
    }
}

#[apply(in_usual_suites)]
fn case_39_status_names_a_reply_from_an_address_that_is_not_the_sites(suite: Suite) {
    for spec in multi_drops(suite) {
        let (mut link, reply) = (Link::running(spec), response_from(ModbusRtu, 11, 1));
        assert_eq!(answers(&mut link, &bytes(P), &[reply], ms(5)), NOTHING);
        assert_eq!(fault_at_master(&mut link), (Diagnosis::ForeignAddress, Some(11)));
    }
}

#[apply(in_usual_suites)]
fn case_40_any_run_of_idle_octets_may_lead_a_reply(suite: Suite) {
    let vendors = (bytes("FD 60 02 49 F1"), bytes("FD 60 03 00 11 22 33 0A DF 22"));
    for spec in pairs(suite) {
        let mut link = Link::running(spec);
        for (request, reply) in [vendors.clone(), (bytes(P), bytes(A))] {
            for (idle, len) in [(0xFF, 3), (0xFF, 4), (0x00, 40), (0xFF, 1500), (0xFF, 5000)] {
                let burst = [vec![idle; len], reply.clone()].concat();
                assert_eq!(answers(&mut link, &request, &[burst], ms(5)), reply, "{len}");
            }
        }
    }
}

#[apply(in_usual_suites)]
fn case_41_status_names_swapped_and_missing_crcs(suite: Suite) {
    for period in [ms(50), seconds(2)] {
        let mut link = running(ModbusRtu, suite, 9600);
        for _ in 0..3 {
            link.send(Master, &bytes("0A 03 00 10 00 01 B4 84"));
            link.run_for(period);
        }
        assert_eq!(fault_at_master(&mut link), (Diagnosis::CrcSwapped, Some(10)));
    }
    let mut link = running(ModbusRtu, suite, 9600);
    answers(&mut link, &bytes(P), &[bytes("0A 03 02 12 34")], seconds(2));
    let Ok(Success::Status(far)) = manage(&mut link, 1, Goal::Status) else { panic!() };
    assert_eq!(far.diagnosis, Some(Diagnosis::CrcMissing));
}

#[apply(in_usual_suites)]
fn a_burst_of_noise_is_no_missing_crc(suite: Suite) {
    let mut link = running(ModbusRtu, suite, 9600);
    for _ in 0..4 {
        let frames = [bytes(A), bytes("00 FE 00")];
        assert_eq!(answers(&mut link, &bytes(P), &frames, seconds(1)), bytes(A));
    }
    assert_eq!(link.health(1).first_diagnosis(), None);
}

#[apply(in_usual_suites)]
fn a_reply_from_another_address_is_not_cut_short_to_a_request(suite: Suite) {
    let (mut link, reply) = (running(ModbusRtu, suite, 9600), bytes("0B 03 04 00 00 00 44 50 00"));
    assert!(modbus::is_frame(&reply[..8]));
    assert_eq!(answers(&mut link, &bytes(P), std::slice::from_ref(&reply), ms(5)), reply);
}

#[apply(in_usual_suites)]
fn a_long_write_from_a_slow_port_is_answered(suite: Suite) {
    let spec = LinkSpec::new(ModbusRtu, suite, 9600);
    let mut link = Link::running(spec.with(|s| s.plaintext = SerialFormat::new_8n1(1200)));
    let write = modbus::frame(&[&[10, 16, 0, 0, 0, 100, 200][..], &[1; 200]].concat());
    assert!(exchange(&mut link, 1, (&write, &modbus::frame(&write[..6])), TIMEOUT).is_some());
}

#[apply(in_usual_suites)]
fn a_site_cannot_speak_unasked_while_the_master_waits_for_another(suite: Suite) {
    let mut link = Link::running(multi_drops(suite)[0].clone());
    assert!(crosses(&mut link, Master, &bytes(P)));
    link.run_for(seconds(3));
    link.send(2, &response_from(ModbusRtu, 18, 1));
    link.run_for(seconds(1));
    assert!(crosses(&mut link, Field, &bytes(A)));
}

#[apply(in_usual_suites)]
fn a_crc_that_comes_in_a_later_batch_is_not_missing(suite: Suite) {
    let mut link = running(ModbusRtu, suite, 9600);
    for part in bytes(P).chunks(6) {
        link.hand_over(Master, Side::Plaintext, part);
        link.run_for(ms(60));
    }
    link.run_for(seconds(2));
    assert_eq!((heard(&mut link, Field), drops_at(&mut link, Master)), (bytes(P), vec![]));
}

#[apply(in_usual_suites)]
fn one_dead_device_shows_among_several_behind_a_unit(suite: Suite) {
    for protocol in [Dnp3, ModbusRtu, ModbusAscii] {
        let mut link = running(protocol, suite, 9600);
        for serial in 0..4 {
            assert!(poll_address(&mut link, 1, 17, serial).is_some());
            link.send(Master, &request_to(protocol, 18, serial));
            link.run_for(seconds(2));
        }
        for station in [0, 1] {
            let addresses = link.health(station).addresses.into_iter();
            let rows: Vec<_> =
                addresses.map(|a| (a.address, a.requests, a.replies, a.diagnosis)).collect();
            assert_eq!(rows, [(17, 4, 4, None), (18, 4, 0, Some(Diagnosis::RtuSilent))]);
        }
        assert_eq!(fault_at_master(&mut link), (Diagnosis::RtuSilent, Some(18)));
    }
}

#[apply(in_usual_suites)]
fn status_is_not_ok_while_every_other_poll_is_lost(suite: Suite) {
    let mut link = running(ModbusRtu, suite, 9600);
    for _ in 0..4 {
        assert_eq!(answers(&mut link, &bytes(P), &[], ms(5)), NOTHING);
        assert_eq!(answers(&mut link, &bytes(P), &[bytes(A)], ms(5)), bytes(A));
    }
    assert_eq!(fault_at_master(&mut link), (Diagnosis::PollsLost, Some(10)));
    (0..16).for_each(|_| drop(answers(&mut link, &bytes(P), &[bytes(A)], ms(5))));
    assert_eq!(link.health(0).first_diagnosis(), None);
}
