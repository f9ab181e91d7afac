//! Each checker passes what is allowed, and fires on a made-up breach.

use std::collections::VecDeque;
use std::time::Duration;

use fastrand::Rng;
use sspp::{Address, Alarm, Instant, Suite};
use sspp_appliance::engine::{Diagnosis, Event};
use sspp_appliance::scada::ProtocolId::{self, Dnp3, Iec101, ModbusRtu, Transparent};

use super::*;
use crate::LinkSpec;
use crate::frames::every_protocol;
use crate::random::random;
use crate::wiretap::{Kind, Message};
use crate::world::breach::{Checker, Verdict};
use crate::world::forgery::{impersonating, planted};
use crate::world::frames::{Form, Frame};
use crate::world::line::Line;
use crate::world::tally::{Count, Tally};

fn at(seconds: u64) -> Instant {
    Instant::ORIGIN + Duration::from_secs(seconds)
}

fn plain(protocol: ProtocolId, suite: Suite) -> Line {
    Line::new(LinkSpec::new(protocol, suite, 9600))
}

fn frame(protocol: ProtocolId, seed: u64) -> Frame {
    Frame::request(protocol, Some(17), true, &mut Rng::with_seed(seed))
}

fn fired(verdict: Verdict) -> Option<Checker> {
    verdict.err().map(|breach| breach.checker)
}

/// The device hears these octets, and then a genuine frame.
fn hear(line: &Line, station: usize, spurious: &[u8]) -> Option<Checker> {
    let (mut monitor, genuine) = (PortMonitor::new(line, station), frame(line.protocol, 9).octets);
    for &octet in spurious.iter().chain(&genuine) {
        monitor.push((at(1), octet)).unwrap();
    }
    fired(monitor.note_genuine(genuine.len(), &mut Tally::default()))
}

#[test]
fn each_master_unit_may_count_an_alarm_once_in_each_of_its_lives() {
    let mut ledger = AlarmLedger::default();
    ledger.note_events(&[Event::Protocol(sspp::Event::Refused(sspp::Refusal::Replayed))]);
    assert_eq!(fired(ledger.note_learned(0, Alarm::BadMac, 1)), Some(Checker::Alarm));
    assert_eq!([0, 4].map(|at| fired(ledger.note_learned(at, Alarm::Replayed, 1))), [None; 2]);
    ledger.note_restart_of(0);
    let again = [0, 4].map(|at| fired(ledger.note_learned(at, Alarm::Replayed, 1)));
    assert_eq!(again, [None, Some(Checker::Alarm)]);
}

#[test]
fn a_holdback_suite_may_put_out_no_spurious_octet() {
    for protocol in every_protocol() {
        let line = plain(protocol, Suite::Ctr);
        assert_eq!(hear(&line, 1, &[]), None);
        assert_eq!(hear(&line, 1, &[0]), Some(Checker::Authentic));
    }
}

#[test]
fn with_a_weak_check_no_suite_may_put_out_a_spurious_octet_or_leave_a_gap() {
    for (protocol, suite) in [(Iec101, Suite::Pe), (Transparent, Suite::CompactCutThrough)] {
        let line = plain(protocol, suite);
        assert_eq!(hear(&line, 1, &[0]), Some(Checker::Authentic));
        let mut monitor = PortMonitor::new(&line, 1);
        let verdicts = [1, 2].map(|second| fired(monitor.push((at(second), 0x10))));
        assert_eq!(verdicts, [None, Some(Checker::Authentic)]);
    }
}

#[test]
fn what_a_stream_loses_is_reported_unless_a_unit_restarted() {
    let line = plain(Transparent, Suite::Ctr);
    let outcome = |drops_s: &[u64], restart_s| {
        let mut ledger = Ledger::new(&line, 1);
        (1..=4).for_each(|seed| ledger.note_sent(0, frame(Transparent, seed), at(10 * seed)));
        drops_s.iter().for_each(|&second| ledger.losses[0].note_drop(at(second)));
        ledger.losses[0].note_restart(at(restart_s));
        let mut deliver = |seed| ledger.note_delivered(0, &frame(Transparent, seed), at(10 * seed));
        fired(deliver(1).and(deliver(4)))
    };
    assert_eq!(outcome(&[20, 40], 0), None);
    assert_eq!(outcome(&[40], 0), Some(Checker::Loss));
    assert_eq!(outcome(&[5, 40], 0), Some(Checker::Loss));
    assert_eq!(outcome(&[], 25), None);
}

#[test]
fn a_stream_may_wait_behind_what_either_master_unit_sent_before_it() {
    let line = Line::new(LinkSpec::new(Transparent, Suite::Ctr, 9600).with_standby());
    let outcome = |deliveries: [(u64, u64); 4]| {
        let (mut ledger, sender) = (Ledger::new(&line, 1), |seed| if seed == 3 { 0 } else { 2 });
        (1..=4).for_each(|seed| ledger.note_sent(sender(seed), frame(Transparent, seed), at(10)));
        fired(deliveries.into_iter().try_for_each(|(seed, second)| {
            ledger.note_delivered(sender(seed), &frame(Transparent, seed), at(second))
        }))
    };
    assert_eq!(outcome([(3, 10), (1, 13), (2, 16), (4, 19)]), None);
    assert_eq!(outcome([(1, 13), (2, 16), (3, 19), (4, 22)]), None);
    assert_eq!(outcome([(3, 10), (1, 13), (2, 16), (4, 23)]), Some(Checker::Fresh));
    assert_eq!(outcome([(1, 13), (2, 16), (4, 19), (3, 22)]), Some(Checker::Fresh));
}

#[test]
fn an_iec_101_site_speaks_for_its_own_address_or_when_it_was_just_asked() {
    let (mut line, mut asked) = (plain(Iec101, Suite::Ctr), Asked::default());
    line.spec = line.spec.multi_drop(2);
    let own = frame(Iec101, 1).octets;
    let verdicts = [1, 2].map(|from| fired(check_source(&line, (from, &own), None, &[].into())));
    assert_eq!(verdicts, [None, Some(Checker::Source)]);
    for (site, second) in [(Some(1), 1), (Some(2), 3), (None, 5)] {
        asked.note_request(site, at(second));
    }
    let sites = [2, 3, 4, 6].map(|second| Vec::from_iter(asked.sites(&line, at(second))));
    assert_eq!(sites, [&[1][..], &[1, 2], &[2], &[2]]);
}

#[test]
fn cut_through_may_put_out_a_spoilt_frame_but_none_inside_it() {
    let spoilt = |frame: &Frame| [&frame.octets[..frame.octets.len() - 2], &[0xFF; 2]].concat();
    for protocol in [Dnp3, ModbusRtu] {
        let (line, genuine) = (plain(protocol, Suite::CompactCutThrough), frame(protocol, 2));
        assert_eq!(hear(&line, 1, &spoilt(&genuine)), None);
        for seed in 0..20 {
            let forged = planted(&genuine, &mut Rng::with_seed(seed)).unwrap();
            assert_eq!(hear(&line, 1, &spoilt(&forged)), Some(Checker::Authentic));
        }
    }
}

#[test]
fn only_a_reserved_address_is_excused_and_only_across_a_restart() {
    let line = plain(ModbusRtu, Suite::CompactCutThrough);
    let outcome = |address, restarts| {
        let (mut monitor, mut tally) = (PortMonitor::new(&line, 1), Tally::default());
        let forged = Frame::new(ModbusRtu, vec![address, 6, 0, 1, 0, 2]).octets;
        for (place, &octet) in forged.iter().enumerate() {
            monitor.push((at(1), octet)).unwrap();
            if restarts && place == 0 {
                monitor.note_restart();
            }
        }
        (fired(monitor.finish(false, &mut tally)), tally.get(Count::ExcusedRunOut))
    };
    assert_eq!(outcome(0xF8, true), (None, 1));
    assert_eq!(outcome(0xF8, false), (Some(Checker::Authentic), 0));
    assert_eq!(outcome(247, true), (Some(Checker::Authentic), 0));
}

#[test]
fn suite_2_is_excused_no_more_than_chance() {
    let (line, forged) = (plain(Dnp3, Suite::Pe), frame(Dnp3, 1).octets);
    assert_eq!(hear(&line, 1, &forged), None);
    assert_eq!(hear(&line, 1, &forged.repeat(3)), Some(Checker::Authentic));
}

#[test]
fn only_a_clear_address_is_excused_on_a_mixed_line() {
    let mut line = plain(ModbusRtu, Suite::Ctr);
    line.spec = line.spec.mixed(2, 2);
    let reply = |from| vec![from, 3, 2, 0x12, 0x34];
    assert_eq!(hear(&line, 0, &Frame::new(ModbusRtu, reply(18)).octets), None);
    assert_eq!(hear(&line, 0, &Frame::new(ModbusRtu, reply(17)).octets), Some(Checker::Authentic));
}

#[test]
fn a_power_cut_may_leave_part_of_a_frame_behind_a_clear_one() {
    let mut line = plain(ModbusRtu, Suite::Ctr);
    line.spec = line.spec.mixed(2, 2);
    let [clear, protected] =
        [18, 17].map(|from| Frame::new(ModbusRtu, vec![from, 3, 2, 1, 2]).octets);
    let cut_after = |len| {
        let mut monitor = PortMonitor::new(&line, 0);
        clear.iter().chain(&protected[..len]).for_each(|&it| monitor.push((at(1), it)).unwrap());
        fired(monitor.finish(true, &mut Tally::default()))
    };
    assert_eq!([5, protected.len()].map(cut_after), [None, Some(Checker::Authentic)]);
}

#[test]
fn a_frame_comes_once_in_order_and_fresh() {
    let line = plain(Dnp3, Suite::Ctr);
    let outcome = |sent: &[u64], delivered: &[u64], after_s| {
        let mut ledger = Ledger::new(&line, 1);
        sent.iter().for_each(|&seed| ledger.note_sent(0, frame(Dnp3, seed), at(0)));
        let mut frames = delivered.iter().map(|&seed| frame(Dnp3, seed));
        fired(frames.try_for_each(|frame| ledger.note_delivered(0, &frame, at(after_s))))
    };
    assert_eq!(outcome(&[1, 2, 3, 3], &[1, 3, 3], 3), None);
    assert_eq!(outcome(&[1, 2], &[1, 1], 1), Some(Checker::Once));
    assert_eq!(outcome(&[1, 2], &[2, 1], 1), Some(Checker::Order));
    assert_eq!(outcome(&[1], &[1], 4), Some(Checker::Fresh));
    let many: Vec<u64> = (0..300).collect();
    assert_eq!(outcome(&many, &many[44..], 1), None);
    assert_eq!(outcome(&many, &many, 1), Some(Checker::Queue));
}

#[test]
fn plaintext_on_the_line_is_seen_whole_or_packed() {
    for protocol in every_protocol() {
        let carry = |octets: &[u8]| {
            let mut secrecy = Secrecy::default();
            secrecy.note_secret(&frame(protocol, 1));
            fired(octets.iter().try_for_each(|&octet| secrecy.note_carried(octet)))
        };
        assert_eq!(carry(&random(&mut Rng::with_seed(2), 1000)), None);
        for form in [Form::Whole, Form::Packed] {
            assert_eq!(carry(&frame(protocol, 1).payload(form)), Some(Checker::Secret));
        }
    }
}

#[test]
fn a_keystream_or_a_nonce_that_is_used_twice_is_seen() {
    let twice = |suite, kind, frame_seeds: [u64; 2], stream_seeds: [u64; 2]| {
        let line = plain(Dnp3, suite);
        let mut keystreams = Keystreams::new(&line);
        fired(frame_seeds.into_iter().zip(stream_seeds).try_for_each(|(frame_seed, seed)| {
            let recent = VecDeque::from([frame(Dnp3, 7), frame(Dnp3, frame_seed)]);
            let mut octets = recent[1].payload(Form::all_in(suite, Dnp3)[0]);
            let stream = random(&mut Rng::with_seed(seed), 100);
            octets.iter_mut().zip(stream).for_each(|(octet, key)| *octet ^= key);
            let body = 0..octets.len();
            let message = Message {
                from: 0,
                kind,
                start: 0xA1,
                octets,
                body,
                is_whole: true,
                left_at: at(0),
            };
            keystreams.note_message(&message, &recent)
        }))
    };
    let cases = [
        (Suite::Ctr, Kind::Dta, [1, 2]),
        (Suite::Compact, Kind::Dta, [1, 2]),
        (Suite::Pe, Kind::Dta, [1, 1]),
        (Suite::Cleartext, Kind::Opn, [1, 1]),
    ];
    for (suite, kind, frames) in cases {
        assert_eq!(twice(suite, kind, frames, [3, 4]), None);
        assert_eq!(twice(suite, kind, frames, [3, 3]), Some(Checker::Keystream));
    }
}

#[test]
fn a_unit_may_not_chatter() {
    let line = plain(Dnp3, Suite::Ctr);
    let one_each = |period: usize| {
        let mut chatter = Chatter::new(&line);
        let mut times = (0..1000).map(|n: usize| at(0) + line.characters(n * period));
        fired(times.try_for_each(|now| chatter.note_control_message(50, now)))
    };
    assert_eq!((one_each(300), one_each(200)), (None, Some(Checker::Chatter)));
    let mut chatter = Chatter::new(&line);
    chatter.note_frame_from_device();
    let three = [(); 3].map(|()| fired(chatter.note_data_message()));
    assert_eq!(three, [None, None, Some(Checker::Chatter)]);
}

#[test]
fn only_a_rekey_that_is_due_earns_its_messages() {
    let rekeys = |lifetime_s| {
        let mut line = plain(Dnp3, Suite::Ctr);
        line.spec =
            line.spec.with(|it| it.session.session_lifetime = Duration::from_secs(lifetime_s));
        let mut chatter = Chatter::new(&line);
        fired((0..100).try_for_each(|second| {
            chatter.note_session(Address::new(2).unwrap(), at(second));
            chatter.note_control_message(250, at(second))
        }))
    };
    assert_eq!([3, 60].map(rekeys), [None, Some(Checker::Chatter)]);
}

#[test]
fn a_dropped_session_and_a_collision_are_seen() {
    let event = |make: fn(Address) -> sspp::Event| Event::Protocol(make(Address::new(2).unwrap()));
    assert_eq!(fired(check_session(event(sspp::Event::SessionOpened))), None);
    assert_eq!(fired(check_session(event(sspp::Event::SessionLost))), Some(Checker::Session));
    assert_eq!([0, 1].map(check_collisions).map(fired), [None, Some(Checker::Collision)]);
}

#[test]
fn events_and_writes_are_bounded() {
    assert_eq!([256, 500].map(check_events).map(fired), [None, Some(Checker::Events)]);
    let mut disk = DiskMonitor::default();
    assert_eq!(fired(disk.check(1)), Some(Checker::Disk));
    disk.note_rotation();
    assert_eq!([2, 50].map(|writes| fired(disk.check(writes))), [None, Some(Checker::Disk)]);
}

#[test]
fn a_site_that_keeps_losing_polls_has_not_recovered() {
    let mut site = Recovery::default();
    for _ in 0..recovery::MAX_POLLS_LOST {
        [false, true, true]
            .into_iter()
            .for_each(|is_answered| site.note_poll(1, is_answered).unwrap());
        assert!(!site.is_complete());
    }
    assert_eq!(fired(site.note_poll(1, false)), Some(Checker::Recovery));
}

#[test]
fn another_sites_frame_is_only_data_unless_the_master_loses_its_place() {
    let mut rng = Rng::with_seed(1);
    let read = |count| Frame::new(ModbusRtu, vec![17, 3, 0, 0, 0, count]);
    for (asked, answered, gap_at, verdict) in [
        (frame(Dnp3, 1), frame(Dnp3, 1), None, None),
        (frame(Dnp3, 1), frame(Dnp3, 1), Some(9), Some(Checker::Source)),
        (read(9), read(9), None, None),
        (read(2), read(9), None, Some(Checker::Source)),
    ] {
        let mut line = plain(asked.protocol, Suite::Ctr);
        line.spec = line.spec.multi_drop(2);
        let (honest, requests) = (answered.response(17, true, &mut rng), VecDeque::from([asked]));
        let judge = |sent: &Frame| fired(check_source(&line, (1, &sent.octets), gap_at, &requests));
        assert_eq!(judge(&impersonating(&honest, 18, &mut rng).unwrap()), verdict);
        assert_eq!(judge(&honest), None);
    }
}

#[test]
fn a_false_status_and_a_false_alarm_are_seen() {
    let judge = |is_on| [None, Some(Diagnosis::SiteSilent)].map(|d| fired(check_status(is_on, d)));
    assert_eq!(judge(true), [None, Some(Checker::Status)]);
    assert_eq!(judge(false), [Some(Checker::Status), None]);
    let events = [Event::Junk, Event::SevenBitLine];
    assert_eq!(events.map(check_noise).map(fired), [None, Some(Checker::Noise)]);
}
