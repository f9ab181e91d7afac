//! One master unit and many field units on a shared line.

use crate::common::*;
use crate::line::*;

#[test]
fn each_device_hears_only_its_own_traffic_in_every_suite() {
    for (protocol, suite) in every_protocol_and_suite(Topology::MultiDrop) {
        for spec in both_duplexes(drops(protocol, suite, 9600, 4)) {
            let mut link = Link::running(spec);
            for station in [1, 3, 2, 4, 4, 1, 3] {
                assert!(poll(&mut link, station).is_some(), "{protocol:?} {suite} {station}");
                assert!(link.stations().all(|other| link.take_heard(other).is_empty()));
            }
            assert_eq!(link.collisions(), 0);
            for station in link.stations() {
                let events = link.take_events(station);
                assert!(events.iter().all(is_opening), "{events:?}");
            }
        }
    }
}

#[apply(in_usual_suites)]
fn a_site_may_have_several_addresses_and_the_dnp3_self_address(suite: Suite) {
    let site =
        Site { addresses: [10..=12, 0xFFFC..=0xFFFC].into_iter().collect(), is_clear: false };
    let spec = LinkSpec::new(Dnp3, suite, 9600).with_drops(&[Site::protected(17), site]);
    let mut link = Link::running(spec);
    for address in 10..=12 {
        assert!(poll_address(&mut link, 2, address, 1).is_some());
    }
    // Field case 28.
    let frames = (bytes("05 64 05 C9 FC FF 01 00 8C 0E"), bytes("05 64 05 0B 01 00 0A 00 6D ED"));
    assert!(exchange(&mut link, 2, (&frames.0, &frames.1), TIMEOUT).is_some());

    link.take_carried(Master);
    link.send(Master, &request_to(Dnp3, 13, 1));
    link.run_for(seconds(1));
    assert!(
        link.take_carried(Master).is_empty()
            && drops_at(&mut link, 0).contains(&DropReason::NoRoute)
    );
}

#[test]
fn a_site_cannot_answer_for_another() {
    for (protocol, suite) in each_protocol_with(Suite::ALL) {
        let mut link = polled(drops(protocol, suite, 9600, 2));
        let (request, forged) = (request_to(protocol, 17, 1), response_from(protocol, 18, 1));
        assert_eq!(exchange(&mut link, 1, (&request, &forged), TIMEOUT), None);
        let forger = link.settings(1).session.address;
        assert!(drops_at(&mut link, 0).contains(&DropReason::ForeignAddress(forger)));
        // Nor while the other is being polled.
        link.send(Master, &request_to(protocol, 18, 2));
        link.run_for(ms(200));
        link.send(1, &response_from(protocol, 18, 2));
        link.run_for(TIMEOUT);
        assert_eq!(heard(&mut link, Master), NOTHING, "{protocol:?} {suite}");
    }
}

#[apply(in_usual_suites)]
fn one_sites_key_opens_nothing_at_another(suite: Suite) {
    let mut spec = drops(Dnp3, suite, 9600, 2);
    spec.keys[2] = [7; 32];
    let mut link = Link::running(spec);
    assert_eq!((poll(&mut link, 2), poll(&mut link, 1).is_some()), (None, true));
    assert!(reported(&mut link, 2, refused(Refusal::BadControlTag)));
}

/// Field case 12, with the dead site's unit off from the start, or lost later, or only its device.
#[apply(in_usual_suites)]
fn a_dead_site_costs_the_others_nothing(suite: Suite) {
    for (protocol, dies) in BINARY_PROTOCOLS.into_iter().flat_map(|p| (0..3).map(move |d| (p, d))) {
        for spec in both_duplexes(drops(protocol, suite, 9600, 2)) {
            let spec = spec.with(|s| s.session.session_lifetime = seconds(200));
            let mut link = if dies == 0 { Link::running(spec) } else { polled(spec) };
            if dies < 2 {
                link.power_off(2);
            }
            poll(&mut link, 1);
            let usual =
                poll(&mut link, 1).unwrap() + link.settings(Master).ciphertext.characters(6);
            let mut slow_polls = 0;
            for serial in 0..1000 {
                link.send(Master, &request_to(protocol, 18, serial));
                link.run_for(ms(260));
                slow_polls += usize::from(poll(&mut link, 1).unwrap() > usual);
            }
            // Only those that carried a rekey.
            let rekeys = link.sessions_opened(Master);
            assert!(
                slow_polls <= 25 * rekeys && rekeys < 10,
                "{protocol:?} {dies}: {slow_polls} {rekeys}"
            );
            assert_eq!(link.collisions(), 0);
        }
    }
}

#[test]
fn a_site_that_restarts_loses_one_poll_and_one_that_returns_loses_none() {
    for (protocol, suite) in each_protocol_with(Suite::ALL) {
        for spec in both_duplexes(drops(protocol, suite, 1200, 20)) {
            let mut link = polled(spec);
            for station in 1..=20 {
                link.power_on(station);
            }
            link.run_for(seconds(60));
            assert_eq!(line_log(&mut link), [], "a field unit speaks only when it has cause");
            assert!((1..=20).all(|station| poll(&mut link, station).is_none()));
            assert!(
                (1..=20).all(|station| poll(&mut link, station).is_some()),
                "{protocol:?} {suite}"
            );
            assert_eq!(link.collisions(), 0);
        }
        // A Modbus master may have given up by the end of a handshake, unless it is known to wait.
        let spec = drops(protocol, suite, 1200, 2).with(|s| s.master_timeout = Some(TIMEOUT));
        let mut link = Link::unpowered(spec);
        link.power_on(Master);
        assert!((0..20).all(|_| poll(&mut link, 1).is_none()));
        link.power_on(1);
        assert!(poll(&mut link, 1).is_some());
    }
}

#[apply(in_usual_suites)]
fn a_restart_of_the_master_unit_causes_no_storm(suite: Suite) {
    for spec in both_duplexes(drops(Dnp3, suite, 9600, 64)) {
        let mut link = polled(spec);
        link.shut_down(Master);
        link.power_on(Master);
        link.run_for(seconds(600));
        assert!((1..=64).all(|station| poll(&mut link, station).is_some()));
        let handshake_messages = line_log(&mut link).iter().filter(|m| is_handshake(m.2)).count();
        assert_eq!((handshake_messages, link.collisions()), (3 * 64, 0));
    }
}

#[apply(in_usual_suites)]
fn recorded_calls_from_many_sites_cannot_make_the_master_unit_chatter(suite: Suite) {
    let mut link = Link::running(drops(Dnp3, suite, 9600, 32));
    link.power_off(Master);
    let mut recordings = Vec::new();
    for station in (1..=32).cycle().take(160) {
        link.power_on(station);
        link.send(station, &response_from(Dnp3, address_of(station), 0));
        link.run_for(ms(400));
        recordings.push(octets(&link.take_carried(station)));
        link.power_off(station);
    }
    link.power_on(Master);
    link.run_for(seconds(1200));
    link.take_carried(Master);
    let start = link.now();
    for recording in &recordings {
        link.inject(1, recording);
        link.run_for(ms(400));
    }
    let busy =
        link.settings(Master).ciphertext.character_time() * link.take_carried(Master).len() as u32;
    assert!(busy > ms(500) && busy < link.now().since(start) / 14, "{busy:?}");
}

#[test]
fn an_hour_of_64_drops_at_1200_baud_half_duplex_loses_no_poll() {
    poll_64_drops_for_an_hour([(ModbusRtu, Suite::Compact)].into_iter());
}

#[test]
#[ignore = "takes minutes"]
fn an_hour_of_64_drops_loses_no_poll_in_any_usual_suite() {
    poll_64_drops_for_an_hour(each_protocol_with(&USUAL_SUITES));
}

fn poll_64_drops_for_an_hour(lines: impl Iterator<Item = (ProtocolId, Suite)>) {
    for (protocol, suite) in lines {
        let mut spec = drops(protocol, suite, 1200, 64).half_duplex();
        (spec.drift_ppm[0], spec.drift_ppm[64]) = (100, -100);
        let mut link = polled(spec);
        let (until, mut polls) = (link.now() + seconds(3600), 0);
        while link.now() < until {
            assert!(poll(&mut link, 1 + polls % 64).is_some(), "{protocol:?} poll {polls}");
            link.run_for(ms(100));
            polls += 1;
        }
        let log = line_log(&mut link);
        let is_reply = |&(_, from, kind): &(Instant, usize, u8)| from > 0 && !is_handshake(kind);
        let in_a_poll =
            log.split(is_reply).map(|poll| poll.iter().filter(|m| is_handshake(m.2)).count());
        assert_eq!((in_a_poll.max(), link.collisions()), (Some(0), 0));
        assert!(link.sessions_opened(Master) >= 64 && polls > 2000, "{polls}");
    }
}

#[test]
fn rekeys_lose_no_poll_in_any_suite_however_few_the_drops() {
    for ((protocol, suite), count) in
        each_protocol_with(Suite::ALL).zip([1, 2, 3].into_iter().cycle())
    {
        for spec in both_duplexes(drops(protocol, suite, 9600, count)) {
            let mut link = polled(spec.with(|s| s.session.session_lifetime = seconds(30)));
            for turn in 0..2000 {
                assert!(poll(&mut link, 1 + turn % count).is_some(), "{protocol:?} {suite} {turn}");
            }
            assert!(link.sessions_opened(Field) >= 3 && link.collisions() == 0);
        }
    }
}

#[test]
fn a_lost_handshake_message_costs_at_most_one_poll() {
    for suite in Suite::ALL {
        for (from, kind) in [(Master, OPN), (Field, ACK), (Master, BEG)] {
            let spec = drops(Dnp3, *suite, 9600, 2).half_duplex();
            let mut link = polled(spec.with(|s| s.session.session_lifetime = seconds(60)));
            lose(&mut link, from, kind, 1);
            let lost = (0..1400).filter(|turn| poll(&mut link, 1 + turn % 2).is_none()).count();
            assert!(lost <= 1 && link.sessions_opened(Field) >= 2, "{suite} {kind:x}: {lost}");
        }
    }
}

#[apply(in_usual_suites)]
fn a_site_that_is_rarely_polled_keeps_its_session(suite: Suite) {
    let mut link = polled(drops(Dnp3, suite, 1200, 3).half_duplex());
    let usual = poll(&mut link, 2).unwrap();
    for _ in 0..5 {
        link.run_for(seconds(5000));
        assert!(poll(&mut link, 2).unwrap() < usual + ms(50));
    }
}

/// Field case 27: an outstation talks first, with the master silent or talking at the same instant.
#[apply(in_usual_suites)]
fn unsolicited_responses_get_through_after_a_restart_at_either_end(suite: Suite) {
    let null_response = bytes("05 64 0A 44 01 00 0A 00 6E 25 C0 F0 82 80 00 6B 7D");
    let confirm = bytes("05 64 08 C4 0A 00 01 00 FC 42 C0 D0 00 1B 49");
    let read = bytes("05 64 0B C4 0A 00 01 00 AC D1 C0 C1 01 3C 01 06 F9 73");
    let pair = LinkSpec::new(Dnp3, suite, 9600);
    let line = pair.clone().with_drops(&[Site::protected(10), Site::protected(11)]);
    for spec in both_duplexes(pair).into_iter().chain(both_duplexes(line)) {
        for (restarted, master_talks) in [(1, false), (1, true), (0, false), (0, true)] {
            let mut link = Link::running(spec.clone());
            assert!(crosses(&mut link, Field, &null_response));
            link.power_on(restarted);
            let (mut at_master, mut at_rtu) = (Vec::new(), Vec::new());
            for _ in 0..4 {
                link.send(1, &null_response);
                link.send(0, if master_talks { &read } else { &[] });
                link.run_for(seconds(2));
                at_master.extend(heard(&mut link, Master));
                at_rtu.extend(heard(&mut link, Field));
            }
            assert!(count_of(&null_response, &at_master) >= 3, "{restarted} {master_talks}");
            assert!(count_of(&read, &at_rtu) >= 3 * usize::from(master_talks));
            assert!(crosses(&mut link, Master, &confirm));
        }
    }
}

#[apply(in_usual_suites)]
fn sites_that_report_at_the_same_instant_mostly_miss_each_other(suite: Suite) {
    let mut link = polled(drops(Dnp3, suite, 9600, 3).half_duplex());
    let mut arrived = 0;
    for serial in 0..200 {
        let reports = [1, 2, 3].map(|station| response_from(Dnp3, address_of(station), serial));
        (1..).zip(&reports).for_each(|(station, report): (usize, _)| link.send(station, report));
        link.run_for(seconds(2));
        let at_master = heard(&mut link, Master);
        arrived += reports.iter().map(|report| count_of(report, &at_master)).sum::<usize>();
    }
    assert!((500..600).contains(&arrived) && link.collisions() > 0, "{arrived}");
}

#[apply(in_usual_suites)]
fn sites_that_report_during_anothers_turn_on_four_wires_do_not_start_together(suite: Suite) {
    let mut link = polled(drops(Dnp3, suite, 9600, 3));
    for serial in 0..20 {
        assert!(poll(&mut link, 3).is_some());
        let reports = [1, 2].map(|station| response_from(Dnp3, address_of(station), serial));
        for (station, report) in (1usize..).zip(&reports) {
            link.send(station, report);
            link.run_for(ms(400));
        }
        link.run_for(seconds(2));
        assert_eq!(heard(&mut link, Master), reports.concat());
    }
}

#[apply(in_usual_suites)]
fn noise_from_a_device_does_not_take_the_shared_line(suite: Suite) {
    let mut link = polled(drops(ModbusRtu, suite, 9600, 2));
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..100 {
        link.send(1, &std::iter::repeat_with(|| rng.u8(..)).take(100).collect::<Vec<_>>());
        assert!(poll(&mut link, 2).is_some());
    }
    assert_eq!(link.take_carried(1), []);
}

#[apply(in_usual_suites)]
fn a_rekey_that_rode_on_an_unanswered_poll_does_not_lock_the_site_out(suite: Suite) {
    for master_restarts in [true, false] {
        let mut link = polled(drops(ModbusRtu, suite, 9600, 2));
        link.run_for(seconds(2700));
        while message_types(&mut link, Master).iter().rev().nth(1) != Some(&OPN) {
            assert!(crosses(&mut link, Master, &request_to(ModbusRtu, 17, 1)));
        }
        link.set_tap(Master, |_| None);
        if master_restarts {
            link.power_on(Master)
        } else {
            link.run_for(seconds(800))
        }
        link.clear_tap(Master);
        assert!(poll(&mut link, 1).is_some());
    }
}

fn random_line(rng: &mut fastrand::Rng) -> LinkSpec {
    let (protocol, suite) =
        (rng.choice(protocols_on(Topology::MultiDrop)).unwrap(), *rng.choice(Suite::ALL).unwrap());
    let pair = LinkSpec {
        seed: rng.u64(..),
        ..LinkSpec::new(protocol, suite, [1200, 9600][rng.usize(..2)])
    };
    let is_mixed = rng.bool() && frames::is_allowed(protocol, Topology::Mixed);
    let last = if is_mixed { Site::clear(19) } else { Site::protected(19) };
    let mut spec = match rng.usize(..3) {
        0 => pair.half_duplex(),
        1 => pair.with_drops(&[Site::protected(17), Site::protected(18), last]),
        _ => pair.with_drops(&[Site::protected(17), Site::protected(18), last]).half_duplex(),
    };
    let (echo, is_batched, has_group) = (spec.bus.two_wire && rng.bool(), rng.bool(), rng.bool());
    spec.bus.echo = echo;
    spec.bus.batching = is_batched.then_some(Batching { period: ms(100), max_len: 200 });
    spec.with(|s| {
        s.ciphertext_wiring.echo = echo;
        s.delivery = if is_batched { Delivery::Batched } else { Delivery::Steady };
        s.broadcast = if has_group { Broadcast::Group } else { Broadcast::Off };
        s.session.session_lifetime = s.ciphertext.characters(50_000);
        // Or a session that expires later, since the faults kept it from a rekey, would cost a poll.
        s.master_timeout = Some(TIMEOUT);
    })
}

fn random_fault(link: &mut Link, rng: &mut fastrand::Rng) {
    let (protocol, count) = (link.settings(Master).protocol, link.stations().end);
    let (site, station, mut noise) = (rng.usize(1..count), rng.usize(..count), rng.fork());
    match rng.usize(..10) {
        0 => link.power_on(station),
        1 => link.set_tap(station, move |octet| Some(octet ^ u8::from(noise.u8(..) < 3))),
        2 => link.clear_tap(station),
        3 => link.send(Master, &request_to(protocol, address_of(site), 1)),
        4 => link.send(site, &response_from(protocol, address_of(site), 1)),
        5 => link.run_for(link.settings(Master).session.session_lifetime.mul_f64(rng.f64() / 2.0)),
        6 => {
            let recording = octets(&link.take_carried(station));
            let from = rng.usize(..=recording.len());
            link.inject(station, &recording[from..recording.len().min(from + 300)]);
        }
        _ => drop(poll(link, site)),
    }
    link.run_for(ms(rng.u64(..500)));
}

#[test]
fn any_shared_line_recovers_once_random_faults_stop() {
    for seed in 0..400 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut link = Link::running(random_line(&mut rng));
        (0..40).for_each(|_| random_fault(&mut link, &mut rng));
        link.stations().for_each(|station| link.clear_tap(station));
        link.run_for(TIMEOUT);
        for round in 0..8 {
            let lost =
                link.stations().skip(1).filter(|&site| poll(&mut link, site).is_none()).count();
            assert!(
                lost == 0 || round < 3,
                "seed {seed}, round {round}: {}",
                link.settings(Master)
            );
        }
    }
}

#[test]
fn an_unsolicited_response_does_not_use_up_the_turn_of_the_answer_behind_it() {
    let mut link = polled(drops(Dnp3, Suite::Compact, 9600, 2).half_duplex());
    let unsolicited = dnp3::frame(0x44, 1, 17, &[0xC0, 0xF0, 0x82, 0, 0]);
    for serial in 0..8 {
        assert!(crosses(&mut link, Master, &request_to(Dnp3, 17, serial)));
        assert!(crosses(&mut link, Field, &unsolicited));
        let answer = response_from(Dnp3, 17, serial);
        link.send(Field, &answer);
        assert!(link.hears(Master, &answer, ms(70)), "{serial}");
        link.run_for(seconds(1));
    }
}
