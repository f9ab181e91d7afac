//! Behind ports that hand over their input in batches.

use sspp_sim::Uart;
use sspp_sim::latency::added_to_each;

use crate::common::*;
use crate::line::*;

pub const UARTS: [Uart; 5] =
    [Uart::Ideal, Uart::Ns16550a, Uart::Pl011, Uart::Ftdi, Uart::FtdiLowered];

/// A read of so many registers, with values that no release guard objects to.
fn read(count: u8) -> [Vec<u8>; 2] {
    let data: Vec<u8> = (0..2 * count).map(|index| 0x40 | (index % 61)).collect();
    [modbus::frame(&[17, 3, 0, 0, 0, count]), response_with(ModbusRtu, &data)]
}

/// The median, once each unit has seen a few frames.
fn added(spec: LinkSpec, [request, response]: &[Vec<u8>; 2]) -> f64 {
    let added = added_to_each(spec, &[(&request[..], &response[..]); 15]);
    let mut added: Vec<f64> =
        added[4..].iter().map(|added| added.expect("no poll is lost")).collect();
    added.sort_by(f64::total_cmp);
    added[added.len() / 2]
}

#[test]
fn cut_through_holds_back_no_more_than_a_fifo_needs() {
    for baud in [1200, 9600] {
        for (uart, limit) in [(Uart::Ideal, 28.0), (Uart::Ns16550a, 58.0), (Uart::Pl011, 72.0)] {
            let added =
                added(LinkSpec::new(ModbusRtu, CUT_THROUGH, baud).with_uart(uart), &read(30));
            assert!(added <= limit, "{uart:?} at {baud}: {added}");
        }
    }
}

#[test]
fn cut_through_is_never_much_slower_than_compact() {
    for (uart, baud) in UARTS.into_iter().flat_map(|uart| [(uart, 1200), (uart, 9600)]) {
        for count in [1, 2, 3, 4, 6, 7, 9, 14, 30, 125] {
            let [whole, early] = COMPACT_SUITES.map(|suite| {
                added(LinkSpec::new(ModbusRtu, suite, baud).with_uart(uart), &read(count))
            });
            assert!(
                early <= whole + 3.0,
                "{uart:?} at {baud}, {count} registers: {early} and {whole}"
            );
            assert!(
                count < 125 || early < whole - 150.0,
                "{uart:?} at {baud}: {early} and {whole}"
            );
        }
    }
}

/// Replies of every length, from the first on.
fn assert_no_gaps(spec: LinkSpec, what: &str) {
    let mut link = Link::running(spec);
    let limit = link.settings(Master).plaintext.character_time() * 5 / 2;
    let mut rng = fastrand::Rng::with_seed(1);
    for poll in 0..120 {
        for (from, frame) in
            [Master, Field].into_iter().zip(read(if poll == 0 { 60 } else { rng.u8(1..=45) }))
        {
            link.run_for(ms(20) + Duration::from_micros(rng.u64(..16_000)));
            link.send(from, &frame);
            link.run_until_heard(from.other(), frame.len(), seconds(10));
            let heard = link.take_heard(from.other());
            assert_eq!(octets(&heard), frame, "{what}, poll {poll}");
            let longest = heard.windows(2).map(|pair| pair[1].0.since(pair[0].0)).max();
            assert!(longest <= Some(limit), "{what}, poll {poll}: {longest:?}");
        }
    }
}

#[test]
fn no_modbus_frame_that_goes_early_has_a_gap() {
    for (uart, suite) in UARTS.into_iter().flat_map(|uart| [(uart, Suite::Pe), (uart, CUT_THROUGH)])
    {
        for baud in [1200, 9600, 19_200] {
            for (spec, is_half) in
                both_duplexes(LinkSpec::new(ModbusRtu, suite, baud).with_uart(uart))
                    .into_iter()
                    .zip([false, true])
            {
                assert_no_gaps(
                    spec,
                    &format!("{uart:?}, suite {suite} at {baud}, half duplex {is_half}"),
                );
            }
        }
    }
}

#[test]
fn an_older_peers_rekey_right_behind_a_request_leaves_no_gap_in_it() {
    let mut spec = LinkSpec::new(ModbusRtu, CUT_THROUGH, 9600).with_uart(Uart::Pl011);
    spec.settings[0].session.fragments = false;
    let mut link = Link::running(spec);
    let [request, _] = read(1);
    let message = intercept(&mut link, Master, &request);
    link.inject(Master, &[&message[..], &START, &[0; 60]].concat());
    link.run_for(ms(200));
    let heard = link.take_heard(Field);
    assert_eq!(octets(&heard), request);
    assert!(heard[7].0.since(heard[0].0) <= link.settings(Field).plaintext.characters(8));
}

/// Each kind of line on which a message must be one burst.
fn one_burst_lines(protocol: ProtocolId, suite: Suite) -> [LinkSpec; 3] {
    let pair = LinkSpec::new(protocol, suite, 2400);
    [pair.clone().half_duplex(), pair.clone().keyed(ms(50), ms(2)), pair.mixed(2, 2)]
}

fn long_response_from(protocol: ProtocolId, address: u16) -> Vec<u8> {
    let data: Vec<u8> = (0..250).map(|index| 0x40 | (index % 61)).collect();
    match protocol {
        Dnp3 => dnp3::frame(0x44, 1, address, &[&[0xC0], &data[1..]].concat()),
        _ => modbus::frame(&[&[address as u8, 3, 250], &data[..]].concat()),
    }
}

/// Polls, and has the device send a long response with this pause in it. Returns what the field
/// unit put on the line for that, and when the device began.
fn long_poll(link: &mut Link, pause: Duration) -> (Vec<Timed>, Instant) {
    let (protocol, port) = (link.settings(Master).protocol, link.settings(Master).plaintext);
    let request = if protocol == Dnp3 { request_to(Dnp3, 17, 1) } else { read(125)[0].clone() };
    let response = long_response_from(protocol, 17);
    link.run_for(ms(300));
    link.send(Master, &request);
    assert!(link.run_until_frame(1, &request, link.now() + TIMEOUT));
    link.run_for(ms(30));
    link.take_carried(1);
    let began_at = link.now();
    link.send(1, &response[..100]);
    link.run_for(port.characters(100) + pause);
    link.send(1, &response[100..]);
    assert!(link.run_until_frame(0, &response, link.now() + TIMEOUT));
    link.run_for(port.characters(3));
    (link.take_carried(1), began_at)
}

fn longest_pause(carried: &[Timed]) -> Duration {
    carried.windows(2).map(|pair| pair[1].0.since(pair[0].0)).max().unwrap()
}

#[apply(in_usual_suites)]
fn a_burst_starts_while_its_frame_is_arriving_and_has_no_pause(suite: Suite) {
    for (protocol, uart) in BINARY_PROTOCOLS.into_iter().flat_map(|p| UARTS.map(|uart| (p, uart))) {
        for spec in one_burst_lines(protocol, suite) {
            let mut link = polled(spec.with_uart(uart));
            let line = link.settings(1).ciphertext;
            let (carried, began_at) = long_poll(&mut link, Duration::ZERO);
            let start = carried[0].0.since(began_at);
            // The compact suites leave out 34 octets of a DNP3 frame, and must wait for as long.
            assert!(start < line.characters(60), "{protocol:?}, {uart:?}: {start:?}");
            assert_eq!(longest_pause(&carried), line.character_time(), "{protocol:?}, {uart:?}");
        }
    }
}

#[test]
fn a_device_that_pauses_in_a_frame_loses_nothing_and_is_then_waited_for() {
    for (protocol, suite) in each_protocol_with(&HOLDBACK_SUITES) {
        for spec in one_burst_lines(protocol, suite) {
            let mut link = polled(spec);
            let line = link.settings(1).ciphertext;
            let messages = |carried: &[Timed]| {
                octets(carried).windows(2).filter(|pair| starts_message(pair)).count()
            };
            let (first, _) = long_poll(&mut link, line.characters(30));
            let (second, began_at) = long_poll(&mut link, line.characters(30));
            assert_eq!([messages(&first), messages(&second)], [2, 1], "{protocol:?}, {suite}");
            assert_eq!(longest_pause(&second), line.character_time());
            assert!(second[0].0.since(began_at) < line.characters(90));
        }
    }
}

#[test]
fn a_reply_with_several_escapes_has_several_short_gaps_and_no_long_one() {
    let mut link = running(ModbusRtu, CUT_THROUGH, 9600);
    let [request, reply] = read(125);
    assert!(crosses(&mut link, Master, &request));
    // A forger can choose the ciphertext, and the tag's lateness shows before it is checked.
    let message = intercept(&mut link, Field, &reply);
    let with_escapes = message.iter().enumerate().flat_map(|(at, &octet)| match at {
        50 | 100 | 150 | 200 => vec![0x05],
        51 | 101 | 151 | 201 => vec![0xFA, 0xC7],
        _ => vec![octet],
    });
    link.inject(Field, &Vec::from_iter(with_escapes));
    link.run_for(seconds(1));
    let (heard, port) = (link.take_heard(Master), link.settings(Master).plaintext);
    assert_eq!(heard.len(), reply.len());
    assert_eq!(longest_pause(&heard), port.characters(2));
}

/// The allowance is that of docs/lines.md.
#[apply(in_usual_suites)]
fn the_manuals_timeout_is_long_enough_from_the_first_poll(suite: Suite) {
    let mut too_slow = Vec::new();
    for (protocol, uart) in BINARY_PROTOCOLS.into_iter().flat_map(|p| UARTS.map(|uart| (p, uart))) {
        let pair = LinkSpec::new(protocol, suite, 1200).with_uart(uart);
        let polls = [
            [request_to(protocol, 17, 1), response_from(protocol, 17, 1)],
            [
                if protocol == Dnp3 { request_to(Dnp3, 17, 1) } else { read(125)[0].clone() },
                long_response_from(protocol, 17),
            ],
        ];
        for spec in [pair.clone(), pair.multi_drop(2).half_duplex()] {
            for [request, response] in &polls {
                let added = added_to_each(spec.clone(), &[(&request[..], &response[..]); 4]);
                let worst = added.into_iter().map(Option::unwrap).fold(0.0, f64::max);
                let beyond = worst - (request.len() + response.len()) as f64;
                too_slow.extend((beyond > 100.0).then_some((protocol, uart, beyond)));
            }
        }
    }
    assert_eq!(too_slow, []);
}

#[test]
fn a_reply_behind_a_whole_ack_is_waited_for_in_the_fifo() {
    for &suite in Suite::ALL {
        let spec = LinkSpec::new(Dnp3, suite, 1200).half_duplex().with_uart(Uart::Pl011);
        let mut link =
            polled(spec.with(|it| {
                (it.session.session_lifetime, it.session.fragments) = (seconds(45), false)
            }));
        assert!((0..600).all(|_| poll(&mut link, 1).is_some()), "{suite}");
        assert!(link.sessions_opened(Master) > 10);
        assert_eq!(link.collisions(), 0, "{suite}");
    }
}
