//! What the two compact suites add to the others: their speed, short headers and key agreement.

use sspp::Mismatch;

use crate::common::*;
use crate::line::*;

#[test]
fn cut_through_meets_its_targets_at_every_response_size() {
    for (protocol, limit) in [(Dnp3, 26.0), (ModbusRtu, 28.0)] {
        let sizes = (1..=250).zip([1200, 9600, 19200].into_iter().cycle());
        let means = sizes.filter_map(|(len, baud)| {
            let response = response_with(protocol, &vec![0xC0; len]);
            mean_added(LinkSpec::new(protocol, CUT_THROUGH, baud), &response, 40)
        });
        let means: Vec<f64> = means.collect();
        assert!(means.iter().all(|mean| (19.99..=limit).contains(mean)), "{means:?}");
        // One of the Modbus replies trips the guard by chance.
        assert_eq!(means.len(), if protocol == Dnp3 { 250 } else { 249 });
    }
}

#[test]
fn cut_through_meets_its_targets_on_a_multi_drop_line() {
    for (protocol, limit) in [(Dnp3, 34.0), (ModbusRtu, 32.0)] {
        let long = match protocol {
            Dnp3 => dnp3::frame(0x44, 1, 17, &[0xC0; 250]),
            _ => response_with(protocol, &[0xC0; 250]),
        };
        for response in [response_from(protocol, 17, 1), long] {
            let spec = drops(protocol, CUT_THROUGH, 2400, 3);
            let [bare_s, protected_s] = [Link::bare(spec.clone()), polled(spec)].map(|mut link| {
                let frames = (&request_to(protocol, 17, 1)[..], &response[..]);
                let took = (0..100).map(|_| exchange(&mut link, 1, frames, TIMEOUT).unwrap());
                took.sum::<Duration>().as_secs_f64() / 100.0
            });
            let added = (protected_s - bare_s) * 240.0;
            assert!(added <= limit, "{protocol:?} {}: {added}", response.len());
        }
    }
}

#[test]
fn the_frames_of_a_long_fragment_do_not_fall_further_and_further_behind() {
    for (frames, last, limit) in [(1, 250, 26.0), (7, 250, 26.0), (7, 40, 26.0), (7, 1, 28.5)] {
        let fragment = [long_response(Dnp3).repeat(frames), response_with(Dnp3, &vec![0xC0; last])];
        let added =
            mean_added(LinkSpec::new(Dnp3, CUT_THROUGH, 2400), &fragment.concat(), 40).unwrap();
        assert!(added <= limit, "{frames} {last}: {added}");
    }
}

#[test]
fn with_fast_plaintext_ports_a_long_dnp3_response_beats_the_bare_cable() {
    let frames = (&request(Dnp3, 1)[..], &long_response(Dnp3)[..]);
    let slow = LinkSpec::new(Dnp3, Suite::Compact, 2400);
    let fast = slow.clone().with(|s| s.plaintext = SerialFormat::new_8n1(115_200));
    let [bare, protected] = [Link::bare(slow), Link::running(fast)].map(|mut link| {
        let start = link.now();
        assert!(exchange(&mut link, 1, frames, TIMEOUT).is_some());
        // Less the two pauses that `exchange` makes, which depend on the port's speed.
        link.now().since(start) - link.settings(Master).plaintext.characters(8)
    });
    assert!(
        protected + SerialFormat::new_8n1(2400).characters(8) <= bare,
        "{protected:?} {bare:?}"
    );
}

#[test]
fn a_message_is_its_packed_frame_a_4_octet_header_the_tag_and_an_end_marker() {
    for (protocol, packed_len) in [(Dnp3, 12), (ModbusRtu, 6), (ModbusAscii, 7)] {
        for (suite, tag_len) in COMPACT_SUITES.into_iter().flat_map(|s| [(s, 8), (s, 11), (s, 16)])
        {
            let spec = LinkSpec::new(protocol, suite, 9600).half_duplex();
            let mut link = polled_pair(spec.with(|s| s.session.compact_tag_len = tag_len));
            assert!(crosses(&mut link, Master, &request(protocol, 1)));
            assert_eq!(link.take_carried(Master).len(), 4 + packed_len + tag_len + 2);
        }
    }
}

fn polled_pair(spec: LinkSpec) -> Link {
    let mut link = Link::running(spec);
    assert!(poll_passes(&mut link));
    link.run_for(seconds(1));
    link.take_carried(Master);
    link
}

#[test]
fn ends_that_differ_in_suite_or_tag_length_say_so_and_pass_nothing() {
    let differences: [fn(&mut sspp::Settings); 3] =
        [|s| s.compact_tag_len = 9, |s| s.suite = CUT_THROUGH, |s| s.suite = Suite::Ctr];
    for differ in differences {
        let mut spec = LinkSpec::new(Dnp3, Suite::Compact, 9600);
        differ(&mut spec.settings[1].session);
        let mut link = Link::running(spec);
        assert!(!poll_passes(&mut link));
        for (at, peer) in [(0, 2), (1, 1)] {
            let differs = sspp::Event::SettingsDiffer(Address::new(peer).unwrap(), Mismatch::Suite);
            assert!(reported(&mut link, at, Event::Protocol(differs)));
        }
    }
}

#[test]
fn a_message_cut_off_anywhere_does_not_cost_the_one_right_behind_it() {
    for (protocol, suite) in each_protocol_with(&COMPACT_SUITES) {
        let mut link = running(protocol, suite, 9600);
        for cut in 0..18 {
            let [first, second] =
                [0, 1].map(|n| intercept(&mut link, Field, &response(protocol, n)));
            let line = [&first[..cut.min(first.len() - 3)], &second].concat();
            let out = outcome_of(&mut link, Field, &line);
            assert!(out.ends_with(&response(protocol, 1)), "{protocol:?} {suite} {cut}");
            // A tag may end with the octet that starts the next message.
            let is_whole = line.starts_with(&first[..first.len() - 2]);
            assert_eq!(count_of(&response(protocol, 0), &out), usize::from(is_whole));
        }
    }
}

#[test]
fn a_replay_is_refused_when_its_short_timestamp_comes_round_again_and_starts_no_rekey() {
    for (protocol, suite) in each_protocol_with(&COMPACT_SUITES) {
        let mut link = running(protocol, suite, 9600);
        let sent_at = link.now();
        let message = intercept(&mut link, Master, &request(protocol, 1));
        for round in 1..=5 {
            link.run_for((sent_at + ms(65_536) * round).since(link.now()));
            assert_eq!(
                count_of(&request(protocol, 1), &outcome_of(&mut link, Master, &message)),
                0
            );
        }
        link.run_for(seconds(5));
        link.take_heard(Field);
        assert_eq!(link.sessions_opened(Master), 0);
        assert!(poll_passes(&mut link));
    }
}

#[test]
fn clocks_that_part_by_more_than_a_short_timestamp_can_show_lead_to_a_new_session() {
    let spec = LinkSpec { drift_ppm: vec![0, 50_000], ..LinkSpec::new(Dnp3, Suite::Compact, 9600) };
    let mut link = Link::running(spec);
    link.run_for(seconds(1500));
    let took = poll_each_second(&mut link, 8);
    assert!(took[0].is_none() && took[4..].iter().all(in_time), "{took:?}");
    assert!(link.take_events(Field).contains(&refused(Refusal::BadDataTag)));
}

#[test]
fn modbus_keeps_its_short_header_when_polled_flat_out() {
    let mut link = polled(drops(ModbusRtu, Suite::Compact, 115_200, 3));
    for turn in 0..3000 {
        assert!(poll(&mut link, 1 + turn % 3).is_some());
    }
    let is_long = |message: &&Vec<u8>| message[1] == 0xD8;
    for end in [Master, Field] {
        assert!(link.take_messages(end).iter().filter(is_long).count() <= 3);
    }
}

/// A numbered timestamp lags the clock, and a site has one floor for broadcasts and all its sessions.
#[test]
fn no_modbus_poll_is_lost_right_behind_a_broadcast_or_a_rekey() {
    let spec = drops(ModbusRtu, Suite::Compact, 115_200, 1).with(|s| {
        s.broadcast = Broadcast::Group;
        s.session.session_lifetime = seconds(10);
    });
    let (mut link, broadcast) = (polled(spec), modbus::frame(&[0, 6, 0, 10, 0, 1]));
    for turn in 0..10_000 {
        if turn % 37 == 0 {
            assert!(crosses(&mut link, Master, &broadcast), "{turn}");
        }
        assert!(poll(&mut link, 1).is_some(), "{turn}");
    }
    assert!(link.sessions_opened(Field) >= 10);
}

/// Followed as it is, a lagging timestamp would make every broadcast seem to come from the future.
#[test]
fn broadcasts_keep_arriving_through_a_session_of_modbus_polls() {
    for drift_ppm in [0, -100, 100] {
        let mut spec = drops(ModbusRtu, Suite::Compact, 19200, 1).with_broadcast(Broadcast::Group);
        spec.drift_ppm = vec![drift_ppm, -drift_ppm];
        let (mut link, broadcast) = (polled(spec), modbus::frame(&[0, 6, 0, 10, 0, 1]));
        for turn in 0..2500 {
            link.run_for(ms(900 + turn % 97));
            assert!(poll(&mut link, 1).is_some());
            assert!(turn % 10 > 0 || crosses(&mut link, Master, &broadcast), "{drift_ppm} {turn}");
        }
    }
}

#[test]
fn one_junk_message_does_not_make_every_site_speak() {
    for suite in COMPACT_SUITES {
        let mut link = polled(drops(Dnp3, suite, 9600, 8));
        for start in [0xD0, 0xD1] {
            link.inject(Master, &[&[0xFA, start][..], &[1; 11], &[0xFA, 0x8C]].concat());
            link.run_for(seconds(2));
        }
        let (log, collisions) = (line_log(&mut link), link.collisions());
        assert!(log.is_empty(), "{suite}: {} answers, {collisions} collisions", log.len());
    }
}

/// With a long `max_delay_ms`, a slow handshake makes a replay of under 40 s fail its tag.
#[test]
fn a_replay_does_not_drop_a_session_whose_handshake_was_delayed() {
    let spec =
        LinkSpec::new(Dnp3, Suite::Compact, 9600).with(|s| s.session.max_delay = seconds(30));
    let mut link = Link::unpowered(spec);
    link.set_tap(Field, |_| None);
    link.power_on(Field);
    link.run_for(seconds(1));
    link.take_carried(Field);
    link.power_on(Master);
    link.run_for(seconds(12));
    let sent = link.take_messages(Field);
    let ack = sent.iter().find(|message| message_type(message) == ACK).unwrap();
    link.clear_tap(Field);
    link.inject(Field, ack);
    link.run_for(seconds(1));
    assert!(poll_passes(&mut link));

    let message = intercept(&mut link, Master, &request(Dnp3, 1));
    assert_eq!(outcome_of(&mut link, Master, &message), request(Dnp3, 1));
    link.run_for(seconds(36));
    link.take_events(Master);
    outcome_of(&mut link, Master, &message.repeat(3));
    link.run_for(seconds(2));
    let mut events = link.take_events(Master);
    events.retain(|event| !matches!(event, Event::Protocol(sspp::Event::Alarm(_))));
    assert_eq!(events, [refused(Refusal::Unasked)]);
}
