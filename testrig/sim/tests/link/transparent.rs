//! Transparent mode: any octets, with their bursts and pauses.

use sspp_appliance::engine::{Diagnosis, Inputs};
use sspp_appliance::scada::ProtocolId::Transparent;
use sspp_sim::Uart;
use sspp_sim::random::random;

use crate::common::*;
use crate::line::*;

const UARTS: [Uart; 4] = [Uart::Ideal, Uart::Ns16550a, Uart::Pl011, Uart::Ftdi];

fn pair(suite: Suite, baud: u32) -> LinkSpec {
    LinkSpec::new(Transparent, suite, baud)
}

fn stream(len: usize) -> Vec<u8> {
    random(&mut fastrand::Rng::with_seed(len as u64), len)
}

/// Each burst that the device has heard, and the pause before it.
fn bursts(link: &mut Link, at: Role) -> Vec<(Duration, Vec<u8>)> {
    let (character, heard) = (link.settings(at).plaintext.character_time(), link.take_heard(at));
    let mut ended_at = Instant::ORIGIN;
    let burst = |burst: &[Timed]| {
        let pause = burst[0]
            .0
            .since(std::mem::replace(&mut ended_at, burst[burst.len() - 1].0) + character);
        (pause, octets(burst))
    };
    heard.chunk_by(|a, b| b.0.since(a.0) == character).map(burst).collect()
}

/// Field cases 41 and 42, and a DF1 frame and its acknowledgement.
#[test]
fn what_no_framer_takes_crosses_in_every_suite() {
    let exchanges = [
        (bytes("0A 03 00 10 00 01 B4 84"), bytes("0A 03 02 12 34")),
        (request(ModbusRtu, 1), [stream(300), response(ModbusRtu, 1)].concat()),
        (
            [bytes("10 02 07 11 41 00 53 B9"), vec![0; 12], bytes("10 03 6B 4C")].concat(),
            bytes("10 06"),
        ),
        (bytes("FA A1 21 00 01 00 02 05 64 FA 8C"), vec![0]),
    ];
    for spec in Suite::ALL.iter().flat_map(|&suite| both_duplexes(pair(suite, 9600))) {
        let mut link = Link::running(spec);
        for (request, response) in &exchanges {
            assert!(crosses(&mut link, Master, request) && crosses(&mut link, Field, response));
        }
        assert_eq!(link.health(Master).first_diagnosis(), None);
    }
}

#[apply(in_usual_suites)]
fn a_burst_of_up_to_1024_octets_leaves_without_a_gap_and_pauses_are_kept(suite: Suite) {
    for (uart, baud) in UARTS.into_iter().flat_map(|uart| [(uart, 1200), (uart, 9600)]) {
        for spec in both_duplexes(pair(suite, baud).with_uart(uart)) {
            let mut link = Link::running(spec);
            let port = link.settings(Master).plaintext;
            let least = port.characters(22) + ms(40);
            let sent =
                [(1024, ms(0)), (1, least), (16, ms(300)), (7, least), (8, ms(900)), (333, least)];
            for (len, pause) in sent {
                link.run_for(pause);
                link.send(Master, &stream(len));
                link.run_for(port.characters(len));
            }
            link.run_for(port.characters(3000));
            let heard = bursts(&mut link, Field);
            assert_eq!(
                Vec::from_iter(heard.iter().map(|(_, burst)| burst.clone())),
                sent.map(|(len, _)| stream(len)),
                "{uart:?} {baud}"
            );
            for ((kept, _), (_, pause)) in heard.iter().zip(sent).skip(1) {
                // A port that batches blurs a burst's ends.
                let blur = if uart == Uart::Ideal { ms(4) } else { port.characters(4) + ms(20) };
                assert!(*kept + blur >= pause * 15 / 16, "{uart:?} {baud}: {kept:?} for {pause:?}");
            }
        }
    }
}

#[test]
fn a_short_pause_is_kept_and_a_backlog_of_pauses_drains() {
    let mut link = Link::running(pair(Suite::Compact, 9600));
    link.send(Master, &stream(1000));
    link.run_for(ms(1065));
    let mut delays = Vec::new();
    for _ in 0..100 {
        link.send(Master, b"tick");
        delays.push(link.now());
        link.run_for(ms(300));
    }
    let heard = link.take_heard(Field);
    assert!(heard[1000].0.since(heard[999].0) >= ms(20));
    assert!(heard[1000 + 4 * 99].0.since(delays[99]) < ms(50));
}

#[test]
fn one_typed_key_crosses_promptly() {
    for (uart, limit) in [(Uart::Ideal, ms(34)), (Uart::Ns16550a, ms(45))] {
        let mut link = Link::running(pair(Suite::Compact, 9600).with_uart(uart));
        for &key in b"SET 51P 2.5\r" {
            link.send(Master, &[key]);
            assert!(link.hears(Field, &[key], limit), "{uart:?}");
            link.run_for(ms(80));
        }
    }
}

#[test]
fn a_delimiter_ends_a_message_with_no_wait_for_a_pause() {
    let mut link = Link::running(pair(Suite::Compact, 9600).with(|settings| {
        settings.frame_pause = ms(500);
        settings.delimiters = settings.delimiters.with_message_end(b'\r', true);
    }));
    link.send(Master, b"ACC\x8Dpass");
    link.run_for(ms(100));
    assert_eq!(heard(&mut link, Field), b"ACC\x8D");
    assert!(link.hears(Field, b"pass", ms(500)));
}

fn with_flow_control(spec: LinkSpec) -> LinkSpec {
    spec.with(|settings| settings.plaintext_wiring.has_flow_control = true)
}

#[apply(in_usual_suites)]
fn a_64_kb_stream_crosses_whole_at_90_percent_of_the_lines_rate(suite: Suite) {
    let data = stream(64 * 1024);
    for (port_baud, baud, has_flow_control) in [
        (9600, 9600, true),
        (115_200, 1200, true),
        (115_200, 115_200, true),
        (115_200, 9600, false),
    ] {
        let [port, line] = [port_baud, baud].map(SerialFormat::new_8n1);
        let spec = LinkSpec::with_ports(Transparent, suite, port, line).with_uart(Uart::Ns16550a);
        let spec =
            spec.with(|s| s.session.session_lifetime = line.characters(40_000).max(seconds(10)));
        let mut link = Link::running(if has_flow_control { with_flow_control(spec) } else { spec });
        let began_at = link.now();
        link.send(Field, &data);
        assert!(link.hears(Master, &data, line.characters(2 * data.len())), "{port_baud} {baud}");
        let share = line.characters(data.len()).div_duration_f64(link.now().since(began_at));
        assert!(share >= 0.9, "{port_baud} {baud}: {share}");
    }
}

#[test]
fn past_the_buffer_flow_control_loses_nothing_and_without_it_the_loss_is_counted() {
    let (data, port, line) =
        (stream(200 * 1024), SerialFormat::new_8n1(115_200), SerialFormat::new_8n1(19_200));
    let spec = LinkSpec::with_ports(Transparent, Suite::Compact, port, line);
    let mut link = Link::running(with_flow_control(spec.clone()));
    link.send(Master, &data);
    assert!(link.hears(Field, &data, seconds(130)));

    let mut link = Link::running(spec);
    link.send(Master, &data);
    link.run_for(seconds(110));
    let (heard, health) = (heard(&mut link, Field), link.health(Master));
    assert!(heard.starts_with(&data[..128 * 1024]) && heard.len() < data.len());
    assert_eq!(health.drops[0].count as usize * 1024, data.len() - heard.len());
    assert_eq!(health.first_diagnosis(), Some(Diagnosis::Overload));
}

#[test]
fn flow_control_loses_nothing_when_one_read_holds_thousands_of_messages() {
    let (data, port, line) =
        (b"1\r".repeat(3000), SerialFormat::new_8n1(115_200), SerialFormat::new_8n1(9600));
    let spec = LinkSpec::with_ports(Transparent, Suite::Compact, port, line)
        .with(|s| s.delimiters = s.delimiters.with_message_end(b'\r', false));
    let mut link = Link::running(with_flow_control(spec));
    link.send(Master, &data);
    assert!(link.hears(Field, &data, seconds(100)));
}

#[test]
fn a_device_that_holds_its_input_back_for_a_while_loses_nothing() {
    let (mut link, data) =
        (Link::running(with_flow_control(pair(Suite::Compact, 9600))), stream(5000));
    link.force_inputs(Field, Side::Plaintext, Inputs { is_draining: true, ..Inputs::default() });
    link.send(Master, &data);
    link.run_for(seconds(30));
    assert_eq!(heard(&mut link, Field), NOTHING);
    link.force_inputs(Field, Side::Plaintext, Inputs::default());
    assert!(link.hears(Field, &data, seconds(7)));
}

#[apply(in_usual_suites)]
fn a_message_that_the_line_loses_is_counted_and_shown_and_a_restart_is_no_loss(suite: Suite) {
    let mut link = Link::running(pair(suite, 9600));
    assert!((0..300).all(|_| crosses(&mut link, Field, b"a")));
    link.power_off(Field);
    link.power_on(Field);
    assert!(crosses(&mut link, Field, b"b"));
    assert_eq!(drops_at(&mut link, Master), []);

    let lost = [b"c", b"d"].map(|burst| intercept(&mut link, Field, burst));
    assert!(crosses(&mut link, Field, b"e"));
    assert_eq!(drops_at(&mut link, Master), [DropReason::LostOnLine; 2]);
    assert!(crosses(&mut link, Master, b"f"));
    assert_eq!(link.health(Master).first_diagnosis(), Some(Diagnosis::DataLost));
    assert_eq!(outcome_of(&mut link, Field, &lost[1]), NOTHING);
}

#[test]
fn a_damaged_message_is_shown_even_if_it_is_the_first_or_the_last() {
    let mut link = Link::running(pair(Suite::Compact, 9600));
    let mut message = intercept(&mut link, Field, &stream(50));
    message[30] ^= 0x10;
    assert_eq!(outcome_of(&mut link, Field, &message), NOTHING);
    assert_eq!(link.health(Master).first_diagnosis(), Some(Diagnosis::DataLost));
    assert!(crosses(&mut link, Field, b"more"));
    assert_eq!(link.health(Master).first_diagnosis(), Some(Diagnosis::DataLost));
    link.run_for(seconds(130));
    assert_eq!(link.health(Master).first_diagnosis(), None);
}

/// As when a port is lost or a call ends. The far unit sees no gap in the numbers.
#[test]
fn what_a_unit_discards_is_counted_and_shown() {
    let [slow, fast] = [1200, 115_200].map(SerialFormat::new_8n1);
    for (at, port, line) in [(Master, fast, slow), (Field, slow, fast)] {
        let mut link = Link::running(LinkSpec::with_ports(Transparent, Suite::Compact, port, line));
        link.hand_over(Master, Side::Plaintext, &stream(4096));
        link.run_for(seconds(1));
        link.operate(at, |engine, _| engine.discard_traffic());
        link.run_for(seconds(40));
        let (heard, health) = (heard(&mut link, Field), link.health(at));
        assert_eq!((heard.len(), health.counts.dropped), (1024, 3), "{at:?}");
        assert_eq!(health.first_diagnosis(), Some(Diagnosis::DataLost));
    }
}

#[test]
fn status_finds_out_whether_a_stream_that_goes_one_way_still_arrives() {
    let mut link = Link::running(pair(Suite::Compact, 9600));
    for diagnosis in [None, Some(Diagnosis::LineSilent)] {
        link.send(Master, b"reading");
        link.run_for(seconds(30));
        assert!(link.operate(Master, |engine, now| engine.probe(now)).is_some());
        link.run_for(seconds(10));
        assert_eq!(link.health(Master).first_diagnosis(), diagnosis);
        link.power_off(Field);
    }
}

#[test]
fn what_waits_for_a_dead_line_is_dropped_and_not_sent_later() {
    let mut link = Link::unpowered(pair(Suite::Compact, 9600));
    link.power_on(Master);
    for _ in 0..3 {
        link.send(Master, &stream(2000));
        link.run_for(seconds(3));
    }
    link.run_for(seconds(4));
    link.power_on(Field);
    link.run_for(seconds(20));
    assert_eq!((heard(&mut link, Field), link.health(Master).counts.dropped), (vec![], 6));
}

#[test]
fn nothing_comes_out_of_a_message_that_fails_its_tag() {
    for suite in KEYED_SUITES {
        let mut link = Link::running(pair(suite, 9600));
        let mut message = intercept(&mut link, Master, &stream(200));
        message[100] ^= 0x10;
        assert_eq!(outcome_of(&mut link, Master, &message), NOTHING, "{suite}");
    }
}

#[test]
fn swapped_cables_leak_nothing_and_are_named() {
    let call = octets(&{
        let mut link = Link::unpowered(pair(Suite::Compact, 9600));
        link.power_on(Master);
        link.run_for(seconds(1));
        link.take_carried(Master)
    });
    // The field unit has its device at its ciphertext port, and the line at the other.
    let mut link = Link::unpowered(pair(Suite::Compact, 9600));
    link.power_on(Field);
    link.run_for(seconds(130));
    link.inject(Master, b"Password: OTTER\r\n");
    link.run_for(seconds(1));
    assert_eq!(link.health(Field).first_diagnosis(), Some(Diagnosis::PeerPlaintext));
    link.send(Field, &call);
    link.run_for(seconds(10));
    assert_eq!(link.health(Field).first_diagnosis(), Some(Diagnosis::CablesSwapped));
    assert_eq!(heard(&mut link, Field), NOTHING);
}

fn half_duplex_pairs(baud: u32) -> [LinkSpec; 3] {
    let spec = pair(Suite::Compact, baud)
        .with_uart(Uart::Ns16550a)
        .with(|s| s.session.session_lifetime = seconds(60).max(s.min_session_lifetime()));
    [
        spec.clone().half_duplex(),
        spec.clone().half_duplex().with_uart(Uart::Ftdi),
        spec.keyed(ms(30), ms(5)),
    ]
}

#[test]
fn on_a_half_duplex_line_a_stream_crosses_whole_after_either_unit_has_restarted() {
    for spec in half_duplex_pairs(9600) {
        for (restarted, from) in
            [(Field, Master), (Field, Field), (Master, Master), (Master, Field)]
        {
            let mut link = Link::running(spec.clone());
            link.power_off(restarted);
            link.power_on(restarted);
            link.run_for(seconds(2));
            assert!(crosses(&mut link, from, &stream(3000)), "{restarted:?} {from:?}");
        }
    }
}

#[test]
fn on_a_half_duplex_line_a_long_stream_that_goes_one_way_outlives_its_sessions() {
    for spec in half_duplex_pairs(9600) {
        for &from in Role::ALL {
            let (mut link, data) = (Link::running(spec.clone()), stream(70_000));
            link.hand_over(from, Side::Plaintext, &data);
            for _ in 0..20 {
                link.run_for(seconds(5));
                assert_eq!(link.health(Master).first_diagnosis(), None, "{from:?}");
            }
            assert!(heard(&mut link, from.other()) == data, "{from:?}");
            assert!(link.sessions_opened(Master) > 0 && link.collisions() == 0, "{from:?}");
        }
    }
}

#[test]
fn on_a_half_duplex_line_a_rekey_does_not_meet_the_readings_that_a_device_sends_unasked() {
    for spec in half_duplex_pairs(1200) {
        for (len, period) in [(40, seconds(1)), (200, seconds(5))] {
            let (mut link, reading) = (Link::running(spec.clone()), stream(len));
            let count = seconds(300).div_duration_f64(period) as usize;
            for _ in 0..count {
                link.send(Field, &reading);
                link.run_for(period);
            }
            link.run_for(seconds(10));
            assert!(heard(&mut link, Master) == reading.repeat(count), "{len}");
            assert!(link.sessions_opened(Master) > 1);
        }
    }
}
