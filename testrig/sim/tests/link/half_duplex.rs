//! RS-485, keyed modems and radios.

use sspp_appliance::engine::Inputs;

use crate::common::*;
use crate::line::*;

fn keyed(spec: LinkSpec, lead_ms: u64, tail_ms: u64) -> LinkSpec {
    spec.keyed(ms(lead_ms), ms(tail_ms))
}

/// When RTS rose and fell, for each time that it has done both.
fn key_downs(link: &Link, at: Role, side: Side) -> Vec<(Instant, Instant)> {
    let changes = link.outputs(at, side).windows(2);
    changes.filter(|two| two[0].1.rts && !two[1].1.rts).map(|two| (two[0].0, two[1].0)).collect()
}

fn is_keyed(link: &Link, at: Role) -> bool {
    link.outputs(at, Side::Ciphertext).last().unwrap().1.rts
}

fn only_openings(link: &mut Link, also: &[Event]) -> bool {
    let is_fine = |event: &Event| is_opening(event) || also.contains(event);
    link.stations().all(|station| link.take_events(station).iter().all(is_fine))
}

/// Field cases 16 and 17.
#[apply(in_usual_suites)]
fn rts_is_low_at_rest_and_covers_each_burst_with_its_lead_and_tail(suite: Suite) {
    let mut link = Link::running(keyed(LinkSpec::new(Dnp3, suite, 1200), 50, 20));
    assert!(Role::ALL.iter().all(|&role| !link.outputs(role, Side::Ciphertext)[0].1.rts));
    assert!(link.outputs(Master, Side::Plaintext).iter().all(|(_, outputs)| outputs.rts));
    assert!(poll_passes(&mut link));
    let (carried, character) = (link.take_carried(Master), ms(10_000) / 1200);
    let (rose, fell) = *key_downs(&link, Master, Side::Ciphertext).last().unwrap();
    assert_eq!(carried[0].0.since(rose), ms(50) + character);
    let tail = fell.since(carried.last().unwrap().0);
    assert!(tail >= ms(20) && tail < ms(30), "{tail:?}");
}

#[apply(in_usual_suites)]
fn rts_waits_for_a_slow_driver_but_not_past_the_cap(suite: Suite) {
    let spec = keyed(LinkSpec::new(Dnp3, suite, 9600), 0, 0);
    let mut link =
        Link::running(spec.with(|s| s.ciphertext_wiring.max_key_down = Some(seconds(1))));
    link.force_inputs(Master, Side::Ciphertext, Inputs { is_draining: true, ..Inputs::default() });
    link.send(Master, &request(Dnp3, 1));
    link.run_for(ms(900));
    assert!(is_keyed(&link, Master));
    link.run_for(ms(200));
    assert!(
        !is_keyed(&link, Master) && reported(&mut link, 0, Event::KeyedTooLong(Side::Ciphertext))
    );
    link.force_inputs(Master, Side::Ciphertext, Inputs::default());
    assert!(heard(&mut link, Field) == request(Dnp3, 1) && poll_passes(&mut link));
}

#[apply(in_usual_suites)]
fn a_long_response_is_split_under_the_cap_and_a_frame_that_cannot_fit_is_dropped(suite: Suite) {
    let spec = keyed(LinkSpec::new(Dnp3, suite, 9600), 10, 5);
    let capped = |cap| spec.clone().with(move |s| s.ciphertext_wiring.max_key_down = Some(ms(cap)));
    let fragment =
        [0x40, 1, 2, 3, 0x84].map(|transport| dnp3::frame(0x44, 1, 10, &[transport; 250]));
    let mut link = Link::running(capped(800));
    assert!(crosses(&mut link, Field, &fragment.concat()));
    let bursts = key_downs(&link, Field, Side::Ciphertext);
    assert!(bursts.len() >= 4 && bursts.iter().all(|(rose, fell)| fell.since(*rose) <= ms(800)));

    let mut link = Link::running(capped(300));
    assert!(
        !crosses(&mut link, Field, &fragment[0])
            && drops_at(&mut link, 1).contains(&DropReason::TooLongToKey)
    );
    assert!(poll_passes(&mut link));
}

/// Field case 32.
#[test]
fn a_radio_with_key_up_delay_and_squelch_noise_loses_no_poll_and_raises_no_alarm() {
    for (protocol, suite) in each_protocol_with(&[&USUAL_SUITES[..], &[Suite::Pe]].concat()) {
        let radio = |lead_ms, preamble_len| {
            let mut spec = keyed(drops(protocol, suite, 9600, 2), lead_ms, 5);
            (spec.bus.deaf_time, spec.bus.noise_after) = (ms(40), bytes("FF 7E C3"));
            Link::running(spec.with(|s| {
                s.session.session_lifetime = seconds(60);
                s.ciphertext_wiring.preamble_len = preamble_len;
            }))
        };
        let mut link = radio(50, 0);
        assert!(
            (0..1000).all(|turn| poll(&mut link, 1 + turn % 2).is_some()),
            "{protocol:?} {suite}"
        );
        assert!(
            only_openings(&mut link, &[Event::Protocol(sspp::Event::Noise)])
                && link.collisions() == 0
        );
        assert_eq!(poll(&mut radio(30, 0), 1), None);
        assert!(poll(&mut radio(30, 12), 1).is_some());
    }
}

/// Field case 33.
#[apply(in_usual_suites)]
fn a_bell_202_modem_is_keyed_once_for_each_frame_and_waited_for(suite: Suite) {
    let mut spec = keyed(LinkSpec::new(ModbusRtu, suite, 1200), 0, 10);
    (spec.bus.cts_delay, spec.bus.deaf_time) = (ms(50), ms(20));
    let mut link = Link::running(spec.with(|s| {
        s.ciphertext_wiring.cts_timeout = Some(ms(200));
        s.ciphertext_wiring.senses_carrier = true;
    }));
    let before = key_downs(&link, Field, Side::Ciphertext).len();
    let frames = (&request(ModbusRtu, 1)[..], &long_response(ModbusRtu)[..]);
    assert!(exchange(&mut link, 1, frames, seconds(10)).is_some());
    link.run_for(ms(100));
    assert_eq!(
        (key_downs(&link, Field, Side::Ciphertext).len() - before, link.collisions()),
        (1, 0)
    );

    link.take_carried(Master);
    link.force_inputs(Master, Side::Ciphertext, Inputs::default());
    assert_eq!((poll(&mut link, 1), link.take_carried(Master)), (None, vec![]));
    let (rose, fell) = *key_downs(&link, Master, Side::Ciphertext).last().unwrap();
    assert!(fell.since(rose) <= ms(201) && reported(&mut link, 0, Event::NoCts));
}

#[apply(in_usual_suites)]
fn a_unit_waits_for_a_busy_line_but_a_stuck_carrier_does_not_silence_it(suite: Suite) {
    let spec = keyed(LinkSpec::new(Dnp3, suite, 9600), 0, 0);
    let mut link = Link::running(spec.with(|s| s.ciphertext_wiring.senses_carrier = true));
    link.send(Field, &long_response(Dnp3));
    link.run_for(ms(450));
    assert!(crosses(&mut link, Master, &request(Dnp3, 1)));
    link.run_for(seconds(1));
    assert_eq!((heard(&mut link, Master), link.collisions()), (long_response(Dnp3), 0));

    link.force_inputs(Master, Side::Ciphertext, Inputs { dcd: true, ..Inputs::default() });
    let start = link.now();
    assert!(crosses(&mut link, Master, &request(Dnp3, 2)) && link.now().since(start) > ms(1500));
}

#[test]
fn a_clear_reply_that_ends_like_the_start_of_a_marker_delays_no_poll() {
    let spec = LinkSpec::new(ModbusRtu, Suite::Ctr, 9600).mixed(2, 2).half_duplex();
    let mut link = polled(spec.with(|s| s.delivery = Delivery::Batched));
    let usual = poll(&mut link, 1).unwrap();
    let frames = (request_to(ModbusRtu, 18, 1), response_from(ModbusRtu, 18, 0x0FEC));
    assert!(frames.1.ends_with(&START[..1]));
    assert!(exchange(&mut link, 2, (&frames.0, &frames.1), seconds(1)).is_some());
    assert!(poll(&mut link, 1).is_some_and(|took| took < usual + ms(10)));
}

#[test]
fn a_two_wire_line_that_echoes_and_glitches_carries_every_poll() {
    for (protocol, suite) in each_protocol_with(Suite::ALL) {
        let mut spec = LinkSpec::new(protocol, suite, 9600).mixed(2, 2).half_duplex();
        (spec.bus.echo, spec.bus.noise_before) = (true, vec![0]);
        spec.bus.batching = Some(Batching { period: ms(16), max_len: 62 });
        let mut link = Link::running(spec.with(|s| {
            s.ciphertext_wiring.echo = true;
            s.delivery = Delivery::Batched;
            s.session.session_lifetime = seconds(30);
        }));
        assert!(
            (0..400).all(|turn| poll(&mut link, 1 + turn % 2).is_some()),
            "{protocol:?} {suite}"
        );
        assert!(only_openings(&mut link, &[]) && link.collisions() == 0);
    }
}

#[apply(in_usual_suites)]
fn an_echo_that_is_set_and_absent_is_named(suite: Suite) {
    let spec = LinkSpec::new(Dnp3, suite, 9600).with(|s| s.ciphertext_wiring.echo = true);
    let mut link = Link::unpowered(spec);
    link.power_on(Master);
    link.run_for(seconds(1));
    assert!(reported(&mut link, 0, Event::EchoMissing(Side::Ciphertext)));
}

/// Field case 3.
#[apply(in_usual_suites)]
fn exactly_one_echo_is_removed_at_the_plaintext_port(suite: Suite) {
    let write = bytes("11 06 00 0A 01 F4 AB 4F");
    let twice = write.repeat(2);
    let cases: [(bool, &[u8], &[u8], usize); 4] = [
        (true, &write, &write, 1),
        (true, &write, &[], 0),
        (false, &[], &write, 1),
        (true, &twice, &[], 1),
    ];
    for (echoes, at_once, later, replies) in cases {
        let mut spec = LinkSpec::new(ModbusRtu, suite, 9600);
        spec.settings[1].plaintext_wiring.echo = echoes;
        let mut link = Link::running(spec);
        link.send(Master, &write);
        assert!(link.run_until_heard(Field, 8, TIMEOUT));
        link.hand_over(Field, Side::Plaintext, at_once);
        link.run_for(ms(if echoes { 20 } else { 5 }));
        link.send(Field, later);
        link.run_for(TIMEOUT);
        assert_eq!(heard(&mut link, Master), write.repeat(replies));
    }
}

/// Field case 15, as far as it can be simulated.
#[test]
fn a_plaintext_port_keyed_by_rts_is_released_before_a_quick_device_answers() {
    let mut spec = LinkSpec::new(ModbusRtu, Suite::Pe, 9600);
    spec.settings[1].plaintext_wiring.keying = Keying::Rts;
    let mut link = Link::running(spec);
    link.send(Master, &request(ModbusRtu, 1));
    link.run_for(seconds(1));
    let (at_rtu, bursts) = (link.take_heard(Field), key_downs(&link, Field, Side::Plaintext));
    let [(rose, fell)] = bursts[..] else { panic!("{bursts:?}") };
    assert!(rose < at_rtu[0].0 && fell >= at_rtu[7].0 && fell.since(at_rtu[7].0) < ms(1));
}

/// Field case 31.
#[test]
fn a_packet_radio_may_deliver_a_message_in_pieces() {
    for &suite in Suite::ALL {
        for mut spec in both_duplexes(drops(ModbusRtu, suite, 9600, 2)) {
            spec.bus.batching = Some(Batching { period: ms(150), max_len: 32 });
            let mut link = polled(spec.with(|s| {
                s.delivery = Delivery::Batched;
                s.session.session_lifetime = seconds(60);
            }));
            for _ in 0..60 {
                link.send(Master, &request(ModbusRtu, 1));
                assert!(
                    link.run_until_heard(Field, 8, TIMEOUT) && poll_is_answered_whole(&mut link)
                );
                assert!(poll(&mut link, 2).is_some());
            }
            assert!(link.sessions_opened(Field) >= 2 && link.collisions() == 0);
        }
    }
}

fn poll_is_answered_whole(link: &mut Link) -> bool {
    link.take_heard(Field);
    link.send(Field, &long_response(ModbusRtu));
    link.run_until_heard(Master, 255, TIMEOUT);
    let (at_master, character) =
        (link.take_heard(Master), link.settings(Master).plaintext.characters(1));
    octets(&at_master) == long_response(ModbusRtu)
        && at_master.windows(2).all(|two| two[1].0.since(two[0].0) == character)
}

/// Field case 18.
#[apply(in_usual_suites)]
fn a_line_that_drops_the_top_bit_is_named(suite: Suite) {
    // No parity, even and odd.
    for parity in [None, Some(0), Some(1)] {
        let mut link = Link::unpowered(LinkSpec::new(ModbusAscii, suite, 9600));
        link.set_tap(Master, move |octet| {
            let top_bit = parity.is_some_and(|parity| (octet & 0x7F).count_ones() % 2 != parity);
            Some((octet & 0x7F) | (u8::from(top_bit) << 7))
        });
        link.stations().for_each(|station| link.power_on(station));
        assert!(poll(&mut link, 1).is_none() && reported(&mut link, 1, Event::SevenBitLine));
    }
}

#[test]
fn noise_that_looks_like_one_header_is_not_taken_for_a_line_that_drops_the_top_bit() {
    let mut link = running(Dnp3, Suite::Ctr, 9600);
    let mut is_named_after = |source: u8| {
        outcome_of(&mut link, Master, &[0x7A, 0x21, DTA, 0, 2, 0, source]);
        reported(&mut link, 1, Event::SevenBitLine)
    };
    assert_eq!([1, 3, 3].map(&mut is_named_after), [false, false, true]);
}

#[test]
fn nor_are_messages_that_lose_their_first_octet() {
    let mut link = running(Dnp3, Suite::Ctr, 9600);
    for serial in 0..3 {
        let message = intercept(&mut link, Master, &request(Dnp3, serial));
        assert_eq!(outcome_of(&mut link, Master, &message[1..]), NOTHING);
    }
    assert!(!reported(&mut link, 1, Event::SevenBitLine));
}

#[apply(in_usual_suites)]
fn a_message_that_trickles_in_does_not_silence_a_unit(suite: Suite) {
    let spec = LinkSpec::new(Dnp3, suite, 9600).half_duplex();
    let mut link = Link::running(spec.with(|s| s.delivery = Delivery::Batched));
    link.inject(Field, &[0xFA, 0xA1, 0x23]);
    link.send(Master, &request(Dnp3, 1));
    for _ in 0..6 {
        link.run_for(ms(450));
        link.inject(Field, &[0x55]);
    }
    assert_eq!(heard(&mut link, Field), request(Dnp3, 1));
}

#[test]
fn a_read_that_the_master_has_given_up_is_not_sent_but_a_command_is() {
    let mut link = Link::powered(LinkSpec::new(Dnp3, Suite::Compact, 1200).half_duplex());
    let command = dnp3::frame(0xC4, 10, 1, &[0xC0, 0xC1, 5, 12, 1]);
    for frame in [&request(Dnp3, 1), &command, &request(Dnp3, 2)] {
        link.send(Master, frame);
        link.run_for(ms(400));
    }
    link.run_for(seconds(10));
    assert_eq!(heard(&mut link, Field), [command, request(Dnp3, 2)].concat());
}

#[test]
fn a_site_whose_session_ends_before_its_reply_sends_the_ack_alone() {
    for lifetime_s in 14..20 {
        let spec = drops(Dnp3, Suite::Ctr, 2400, 4).half_duplex();
        let mut link = polled(spec.with(|it| it.session.session_lifetime = seconds(lifetime_s)));
        for (serial, site) in (0..40).zip((1..=4).cycle()) {
            let [request, reply] =
                [request_to, response_from].map(|it| it(Dnp3, address_of(site), serial));
            link.send(Master, &request);
            assert!(link.hears(site, &request, TIMEOUT));
            link.run_for(ms(900));
            link.send(site, &reply);
            assert!(link.hears(Master, &reply, seconds(2)), "{lifetime_s} s, poll {serial}");
            link.run_for(ms(20));
        }
    }
}
