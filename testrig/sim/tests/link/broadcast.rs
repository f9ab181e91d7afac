//! Broadcast, in each mode.

use crate::common::*;
use crate::line::*;

fn with_group(spec: LinkSpec) -> LinkSpec {
    spec.with_broadcast(Broadcast::Group)
}

/// Field cases 11 and 28.
pub fn broadcast(protocol: ProtocolId) -> Vec<u8> {
    match protocol {
        Dnp3 => bytes("05 64 0B C4 FF FF 01 00 9F 0F C0 C2 08 14 00 06 31 A7"),
        ModbusRtu => bytes("00 06 00 0A 00 01 69 D9"),
        ModbusAscii => ascii::frame(&[0, 6, 0, 10, 0, 1]),
        ProtocolId::Transparent | ProtocolId::Iec101NoAddress => panic!("it has no addresses"),
        Iec101 | ProtocolId::Iec101TwoOctets => {
            let head = frames::iec101_head(protocol, 0x44, 0xFFFF);
            frames::with_checksums(protocol, &[head, bytes("67 01 06 FF 00 00")].concat())
        }
    }
}

/// How many copies each drop's device then hears, and nothing else.
pub fn copies(link: &mut Link, frame: &[u8]) -> Vec<usize> {
    link.run_for(seconds(1));
    let count = |station| {
        let all = octets(&link.take_heard(station));
        assert_eq!(all, frame.repeat(all.len() / frame.len()));
        all.len() / frame.len()
    };
    (1..=3).map(count).collect()
}

pub fn send_and_count(link: &mut Link, frame: &[u8]) -> Vec<usize> {
    link.send(Master, frame);
    copies(link, frame)
}

#[test]
fn a_broadcast_is_one_message_and_comes_out_once_at_each_site() {
    for mode in MODES {
        for (protocol, suite) in every_protocol_and_suite(Topology::MultiDrop) {
            for spec in both_duplexes(drops(protocol, suite, 9600, 3).with_broadcast(mode)) {
                let (mut link, frame) = (polled(spec), broadcast(protocol));
                assert_eq!(send_and_count(&mut link, &frame), [1; 3], "{protocol:?} {suite}");
                assert_eq!(line_log(&mut link).len(), 1);
                assert_eq!(send_and_count(&mut link, &frame), [1; 3]);
                assert!((1..=3).all(|station| poll(&mut link, station).is_some()));
            }
        }
    }
}

#[apply(in_usual_suites)]
fn all_three_dnp3_broadcast_addresses_go_to_everyone(suite: Suite) {
    let mut link = polled(with_group(drops(Dnp3, suite, 9600, 3)));
    for address in 0xFFFD..=0xFFFF {
        assert_eq!(send_and_count(&mut link, &request_to(Dnp3, address, 1)), [1; 3]);
    }
}

#[apply(in_usual_suites)]
fn by_default_a_broadcast_goes_nowhere_and_a_site_may_refuse_them(suite: Suite) {
    let mut link = polled(drops(ModbusRtu, suite, 9600, 3));
    assert_eq!(send_and_count(&mut link, &broadcast(ModbusRtu)), [0; 3]);
    assert!(
        link.take_carried(Master).is_empty()
            && drops_at(&mut link, 0).contains(&DropReason::BroadcastOff)
    );

    let mut spec = with_group(drops(ModbusRtu, suite, 9600, 3));
    spec.settings[2].broadcast = Broadcast::Off;
    assert_eq!(send_and_count(&mut polled(spec), &broadcast(ModbusRtu)), [1, 0, 1]);
}

#[apply(in_usual_suites)]
fn sites_that_nobody_polls_get_every_broadcast_through_rekeys(suite: Suite) {
    for mode in MODES {
        let spec = drops(Dnp3, suite, 9600, 3).half_duplex().with_broadcast(mode);
        let mut link = Link::running(spec.with(|s| s.session.session_lifetime = seconds(100)));
        link.run_for(seconds(3));
        for turn in 0..500 {
            assert_eq!(send_and_count(&mut link, &broadcast(Dnp3)), [1; 3], "{turn}");
            link.run_for(ms(turn % 700));
        }
        assert!(link.sessions_opened(Field) >= 6);
    }
}

#[apply(in_usual_suites)]
fn after_a_restart_sites_are_called_one_at_a_time_and_a_dead_one_rarely(suite: Suite) {
    let mut link = polled(with_group(drops(Dnp3, suite, 9600, 64)));
    link.power_off(64);
    link.power_on(Master);
    link.run_for(seconds(1000));
    let calls = line_log(&mut link).iter().filter(|m| m.2 == OPN).count();
    assert!((64..=75).contains(&calls) && link.collisions() == 0, "{calls}");
    assert_eq!(send_and_count(&mut link, &broadcast(Dnp3)), [1; 3]);
}

#[test]
fn a_recorded_broadcast_is_refused_at_once_after_a_rekey_and_after_any_restart() {
    for mode in MODES {
        for (protocol, suite) in each_protocol_with(&KEYED_SUITES) {
            let spec = drops(protocol, suite, 9600, 3).with_broadcast(mode);
            let (mut link, frame) = (
                polled(spec.with(|s| s.session.session_lifetime = seconds(20))),
                broadcast(protocol),
            );
            let mut recordings = Vec::new();
            for turn in 0..200 {
                match turn {
                    50 => link.power_on(2),
                    120 => link.power_on(0),
                    _ => {}
                }
                poll_within(&mut link, 1 + turn % 3, ms(600));
                link.take_carried(Master);
                link.send(Master, &frame);
                // It may have to wait for a handshake.
                link.run_for(ms(500));
                recordings.extend(
                    link.take_messages(Master)
                        .into_iter()
                        .filter(|m| m.get(3..5) == Some(&[0xFF; 2])),
                );
                (1..=3).for_each(|station: usize| drop(link.take_heard(station)));
                poll_within(&mut link, 1 + (turn + 1) % 3, ms(600));
                link.inject(Master, &recordings[recordings.len().saturating_sub(2)..].concat());
                link.run_for(ms(400));
                assert!(
                    (1..=3).all(|station: usize| link.take_heard(station).is_empty()),
                    "{mode:?} {protocol:?} {suite} {turn}"
                );
            }
            assert!(recordings.len() >= 200 && reported(&mut link, 1, refused(Refusal::Replayed)));
        }
    }
}

#[test]
fn a_broadcast_that_is_altered_late_or_overtaken_is_refused() {
    for mode in MODES {
        for suite in KEYED_SUITES {
            let (mut link, frame) =
                (polled(drops(Dnp3, suite, 9600, 3).with_broadcast(mode)), broadcast(Dnp3));
            for at in 2.. {
                // A new one each time, or the later ones would be refused just for their age.
                let mut message = intercept(&mut link, Master, &frame);
                // A site checks only its own slot: the unit tests change each.
                let end = if mode == Broadcast::PerSite { frame.len() } else { message.len() - 2 };
                if at >= end {
                    break;
                }
                message[at] ^= 1;
                link.inject(Master, &message);
                link.run_for(link.settings(Master).ciphertext.characters(message.len() + 10));
            }
            assert_eq!(copies(&mut link, &frame), [0; 3]);

            let message = intercept(&mut link, Master, &frame);
            link.run_for(ms(3100));
            link.inject(Master, &message);
            assert_eq!(copies(&mut link, &frame), [0; 3]);

            let message = intercept(&mut link, Master, &frame);
            assert!(poll(&mut link, 2).is_some());
            link.inject(Master, &message);
            assert_eq!(copies(&mut link, &frame), [1, 0, 1], "a later poll has reached site 2");
        }
    }
}

#[apply(in_usual_suites)]
fn a_site_whose_group_key_was_lost_on_the_way_gets_it_again(suite: Suite) {
    for mode in MODES {
        let mut link = Link::powered(drops(Dnp3, suite, 9600, 3).with_broadcast(mode));
        lose(&mut link, Master, BEG, 1);
        assert_eq!((poll(&mut link, 1), poll(&mut link, 1).is_some()), (None, true));
        assert_eq!(send_and_count(&mut link, &broadcast(Dnp3)), [1; 3]);
    }
}

#[apply(in_usual_suites)]
fn broadcasts_go_on_when_the_timestamp_wraps_after_49_days(suite: Suite) {
    for mode in MODES {
        let spec = drops(Dnp3, suite, 9600, 3).with_broadcast(mode);
        let mut link = polled(spec.with(|s| s.session.session_lifetime = seconds(86_400)));
        link.run_for((Instant::ORIGIN + ms((1 << 32) - 3000)).since(link.now()));
        assert!((0..6).all(|_| send_and_count(&mut link, &broadcast(Dnp3)) == [1; 3]));
    }
}

/// Field case 11.
#[apply(in_usual_suites)]
fn the_pause_after_a_modbus_broadcast_is_kept(suite: Suite) {
    for mode in MODES {
        let long = modbus::frame(&[&[0, 16, 0, 0, 0, 50, 100][..], &[0x55; 100]].concat());
        for frame in [broadcast(ModbusRtu), long] {
            let pair = LinkSpec::new(ModbusRtu, suite, 9600);
            for spec in [pair, drops(ModbusRtu, suite, 9600, 3).with_broadcast(mode)] {
                let (mut link, request) = (polled(spec), request_to(ModbusRtu, 17, 1));
                let format = link.settings(Master).plaintext;
                link.send(Master, &frame);
                link.run_for(format.characters(frame.len()) + ms(100));
                link.send(Master, &request);
                link.run_for(seconds(1));
                let at_rtu = link.take_heard(Field);
                assert_eq!(octets(&at_rtu), [&frame[..], &request].concat());
                let pause =
                    at_rtu[frame.len()].0.since(at_rtu[frame.len() - 1].0) - format.characters(1);
                assert!(pause >= ms(100) && pause < ms(125), "{pause:?}");
            }
        }
    }
}

/// The field unit has begun a rekey, and the master unit's ACK is being kept from it.
fn with_ack_withheld(suite: Suite, mode: Broadcast) -> (Link, Vec<u8>) {
    let mut link = polled(drops(Dnp3, suite, 9600, 3).with_broadcast(mode));
    let late = [1, 2].map(|serial| intercept(&mut link, Master, &request_to(Dnp3, 17, serial)));
    link.run_for(seconds(4));
    link.set_tap(Master, |_| None);
    link.take_carried(Master);
    link.inject(Master, &late.concat());
    link.run_for(ms(350));
    link.clear_tap(Master);
    let ack = link.take_messages(Master).remove(0);
    assert_eq!(ack[2], ACK);
    (link, ack)
}

#[apply(in_usual_suites)]
fn a_broadcast_accepted_under_one_session_is_refused_under_the_next(suite: Suite) {
    for mode in MODES {
        let (mut link, ack) = with_ack_withheld(suite, mode);
        link.send(Master, &broadcast(Dnp3));
        link.run_for(ms(200));
        let recording = octets(&link.take_carried(Master));
        assert_eq!(outcome_of(&mut link, Master, &ack), broadcast(Dnp3));
        assert_eq!(outcome_of(&mut link, Master, &recording), NOTHING);
        assert!(link.sessions_opened(Field) == 1 && poll(&mut link, 1).is_some());
    }
}

#[apply(in_usual_suites)]
fn a_broadcast_overtaken_under_one_session_is_refused_under_the_next(suite: Suite) {
    for mode in MODES {
        let (mut link, ack) = with_ack_withheld(suite, mode);
        let held = intercept(&mut link, Master, &broadcast(Dnp3));
        assert!(crosses(&mut link, Master, &request_to(Dnp3, 17, 3)));
        assert_eq!(outcome_of(&mut link, Master, &[ack, held].concat()), NOTHING);
        assert_eq!(link.sessions_opened(Field), 1);
    }
}

#[test]
fn it_is_not_ahead_of_a_clock_that_follows_slow_polls() {
    for (ports, uart) in
        [1200, 9600].into_iter().flat_map(|it| crate::uarts::UARTS.map(|u| (it, u)))
    {
        let [ports, line] = [ports, 115_200].map(SerialFormat::new_8n1);
        let spec = LinkSpec::with_ports(Dnp3, Suite::Compact, ports, line).multi_drop(3);
        let mut link = polled(with_group(spec).with_uart(uart));
        for pause in [seconds(600), Duration::ZERO] {
            link.run_for(pause);
            assert!((1..=3).all(|site| poll(&mut link, site).is_some()));
            link.stations().for_each(|station| drop(link.take_heard(station)));
            assert_eq!(send_and_count(&mut link, &broadcast(Dnp3)), [1; 3], "{ports:?} {uart:?}");
        }
    }
}
