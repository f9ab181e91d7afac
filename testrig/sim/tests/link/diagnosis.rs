//! Each fault is caused, and both ends are asked what is wrong.

use Diagnosis::*;

use crate::common::*;
use crate::line::*;
use crate::operator::*;

/// As `ssppctl status` asks.
fn diagnosis(link: &mut Link, station: usize) -> Option<Diagnosis> {
    while let Some(id) = link.operate(station, |engine, now| engine.probe(now)) {
        while result_of(link, id).is_none() {
            link.run_for(ms(10));
        }
    }
    link.health(station).first_diagnosis()
}

fn both(link: &mut Link) -> [Option<Diagnosis>; 2] {
    let field = diagnosis(link, 1);
    [diagnosis(link, 0), field]
}

fn each_line(suite: Suite) -> impl Iterator<Item = LinkSpec> {
    let lines =
        BINARY_PROTOCOLS.into_iter().flat_map(move |protocol| every_line(protocol, suite, 9600));
    lines.map(|spec| spec.with(|settings| settings.max_quiet = seconds(20)))
}

/// For longer than the line may be quiet.
fn poll_in_vain(link: &mut Link) {
    (0..6).for_each(|_| assert_eq!(poll(link, 1), None));
}

fn poll_all(link: &mut Link) {
    link.stations().skip(1).for_each(|station| assert!(comes_back(link, station)));
}

#[apply(in_usual_suites)]
fn a_line_that_works_has_no_problem_at_any_moment_and_counts_no_noise(suite: Suite) {
    for spec in each_line(suite) {
        let mut link =
            polled(spec.with(|settings| settings.session.session_lifetime = seconds(30)));
        let protocol = link.settings(Master).protocol;
        for serial in 0..12 {
            for (from, frame) in [
                (0usize, request_to(protocol, 17, serial)),
                (1, response_from(protocol, 17, serial)),
            ] {
                link.send(from, &frame);
                for _ in 0..if from == 0 { 30 } else { 350 } {
                    link.run_for(ms(15));
                    assert_eq!(both(&mut link), [None; 2]);
                }
            }
        }
        let health = link.health(Master);
        let (counts, site) = (health.counts, health.sites[0]);
        assert_eq!((counts.line_noise_octets, counts.refused, counts.dropped), (0, 0, 0));
        assert_eq!((site.counts.frames_to, site.counts.frames_from), (13, 13));
        assert!(site.counts.sessions > 1 && site.quiet.unwrap() < seconds(6));
    }
}

#[apply(in_usual_suites)]
fn a_silent_master(suite: Suite) {
    for spec in each_line(suite) {
        let mut link = polled(spec);
        link.run_for(seconds(21));
        assert_eq!(both(&mut link), [Some(MasterSilent), Some(LineSilent)]);
        assert!(manage(&mut link, 1, Goal::Ping).is_ok());
        assert_eq!(both(&mut link), [Some(MasterSilent); 2]);
        poll_all(&mut link);
        assert_eq!(both(&mut link), [None; 2]);
    }
}

#[apply(in_usual_suites)]
fn a_cut_line(suite: Suite) {
    for spec in each_line(suite) {
        let mut link = polled(spec);
        link.stations().for_each(|station| link.set_tap(station, |_| None));
        poll_in_vain(&mut link);
        assert_eq!(both(&mut link), [Some(LineSilent); 2]);
        link.stations().for_each(|station| link.clear_tap(station));
        poll_all(&mut link);
        assert_eq!(both(&mut link), [None; 2]);
    }
}

#[apply(in_usual_suites)]
fn one_dead_site_among_others(suite: Suite) {
    let mut link = polled(drops(Dnp3, suite, 9600, 2));
    link.power_off(1usize);
    let poll_both = |link: &mut Link| assert!(poll(link, 1).is_none() && poll(link, 2).is_some());
    (0..3).for_each(|_| poll_both(&mut link));
    let id = link.operate(Master, |engine, now| engine.probe(now)).unwrap();
    (0..2).for_each(|_| poll_both(&mut link));
    assert_eq!(result_of(&mut link, id), Some(Err(Failure::Silent)));
    let sites = link.health(Master).sites;
    assert_eq!((sites[0].diagnosis, sites[1].diagnosis), (Some(SiteSilent), None));
}

/// What a receiver at the wrong baud makes of the line: as many octets, and no sense.
fn garble(link: &mut Link, from: usize) {
    let mut rng = fastrand::Rng::with_seed(3);
    link.set_tap(from, move |_| Some(rng.u8(..)));
}

#[apply(in_usual_suites)]
fn noise_or_the_wrong_baud_on_the_line(suite: Suite) {
    for spec in each_line(suite) {
        for from in [0, 1] {
            let mut link = polled(spec.clone());
            garble(&mut link, from);
            poll_in_vain(&mut link);
            assert_eq!(diagnosis(&mut link, 1 - from), Some(LineNoise));
            assert!(link.health(1 - from).counts.line_noise_octets > 100);
        }
    }
}

#[apply(in_usual_suites)]
fn noise_that_holds_a_start_marker_by_chance(suite: Suite) {
    let mut link = polled(drops(Dnp3, suite, 9600, 2).with(|it| it.max_quiet = seconds(20)));
    let mut noise = |octets: &[u8]| {
        link.inject(Master, octets);
        link.run_for(seconds(5));
    };
    noise(&bytes("FA A1"));
    (0..5).for_each(|_| noise(&[0xF8; 10]));
    assert_eq!(diagnosis(&mut link, 1), Some(LineNoise));
}

#[test]
fn a_message_is_no_noise_behind_half_a_marker_or_a_clipped_one_or_in_one_long_read() {
    let mut link = running(ProtocolId::Transparent, Suite::Compact, 1200);
    let clipped = intercept(&mut link, Master, b"first");
    for before in [&clipped[..clipped.len() - 2], &bytes("FA")] {
        link.inject(Master, before);
        link.run_for(seconds(10));
        assert!(crosses(&mut link, Master, b"next"));
    }
    link.set_tap(Master, |_| None);
    link.take_carried(Master);
    link.send(Master, &[7; 600]);
    link.run_for(ms(5800));
    let whole = octets(&link.take_carried(Master));
    link.hand_over(1usize, Side::Ciphertext, &whole);
    assert!(link.hears(1usize, &[7; 600], seconds(10)));
    assert_eq!(link.health(1).counts.line_noise_octets, 0);
}

#[apply(in_usual_suites)]
fn bit_errors_that_spoil_most_handshakes_are_not_taken_for_a_wrong_key(suite: Suite) {
    let mut link = Link::running(LinkSpec { seed: 3, ..LinkSpec::new(Dnp3, suite, 9600) });
    for from in [Master, Field] {
        let mut rng = fastrand::Rng::with_seed(4 + from as u64);
        link.set_tap(from, move |octet| Some(octet ^ (u8::from(rng.u8(..32) == 0) << rng.u8(..8))));
    }
    restart(&mut link, 1);
    let mut found = Vec::new();
    for _ in 0..100 {
        poll_within(&mut link, 1, seconds(2));
        found.extend(both(&mut link).into_iter().flatten());
    }
    let count = |wanted| found[10..].iter().filter(|&&diagnosis| diagnosis == wanted).count();
    assert!(count(WrongKey) == 0 && count(LineNoise) > found.len() / 2, "{found:?}");
}

#[apply(in_usual_suites)]
fn noise_or_the_wrong_baud_at_a_plaintext_port(suite: Suite) {
    for spec in each_line(suite) {
        let mut link = polled(spec);
        let request = request_to(link.settings(Master).protocol, 17, 1);
        for _ in 0..6 {
            link.send(Master, &request);
            link.run_for(seconds(2));
            link.send(1usize, &[0xF8, 0x80, 0x78, 0xF8, 0x80]);
            link.run_for(seconds(2));
        }
        assert_eq!(both(&mut link), [Some(RtuSilent), Some(DeviceNoise)]);
        for _ in 0..6 {
            link.send(Master, &[0xF8, 0x80, 0x78, 0xF8, 0x80]);
            link.run_for(seconds(4));
        }
        assert_eq!(diagnosis(&mut link, 0), Some(DeviceNoise));
    }
}

#[apply(in_usual_suites)]
fn a_peer_that_sends_plaintext(suite: Suite) {
    for protocol in [Dnp3, ModbusRtu, ModbusAscii] {
        for mut spec in every_line(protocol, suite, 9600) {
            let mut bare_master = spec.clone();
            bare_master.has_unit[0] = false;
            let mut link = Link::running(bare_master);
            poll_in_vain(&mut link);
            assert_eq!(diagnosis(&mut link, 1), Some(PeerPlaintext));

            spec.has_unit[1] = false;
            let mut link = Link::running(spec);
            poll_in_vain(&mut link);
            link.send(1usize, &response_from(protocol, 17, 1));
            link.run_for(ms(100));
            assert_eq!(diagnosis(&mut link, 0), Some(PeerPlaintext));
        }
    }
}

#[apply(in_usual_suites)]
fn the_clear_drops_of_a_mixed_line_are_no_fault(suite: Suite) {
    for protocol in BINARY_PROTOCOLS {
        let mut link = polled(LinkSpec::new(protocol, suite, 9600).mixed(2, 2).half_duplex());
        (0..40).for_each(|_| assert!(poll(&mut link, 2).is_some()));
        assert_eq!(both(&mut link), [None; 2]);
    }
}

#[apply(in_usual_suites)]
fn a_wrong_key(suite: Suite) {
    for mut spec in each_line(suite) {
        spec.keys[1] = [0x33; 32];
        let mut link = Link::running(spec);
        poll_in_vain(&mut link);
        assert_eq!(both(&mut link), [Some(WrongKey); 2]);
    }
}

#[apply(in_usual_suites)]
fn another_suite(suite: Suite) {
    for mut spec in each_line(suite) {
        spec.settings[1].session.suite = Suite::Cleartext;
        let mut link = Link::running(spec);
        poll_in_vain(&mut link);
        assert_eq!(both(&mut link), [Some(SettingsDiffer); 2]);
    }
}

#[apply(in_usual_suites)]
fn a_line_slower_than_the_delay_limit(suite: Suite) {
    let mut spec = LinkSpec::new(Dnp3, suite, 9600);
    // Too slow even one way: an ACK that follows its sender's own OPN needs no key-up.
    spec.bus.key_up = ms(1600);
    let mut link = Link::running(spec);
    poll_in_vain(&mut link);
    assert_eq!(diagnosis(&mut link, 0), Some(LineTooSlow));
}

#[apply(in_usual_suites)]
fn a_silent_rtu_and_then_a_cut_line(suite: Suite) {
    for spec in each_line(suite) {
        let mut link = polled(spec);
        let request = request_to(link.settings(Master).protocol, 17, 1);
        let poll_unanswered = |link: &mut Link| {
            for _ in 0..6 {
                link.send(Master, &request);
                link.run_for(seconds(4));
            }
        };
        poll_unanswered(&mut link);
        assert_eq!(both(&mut link), [Some(RtuSilent); 2]);
        let Ok(Success::Status(far)) = manage(&mut link, 1, Goal::Status) else { panic!() };
        assert_eq!(far.diagnosis, Some(RtuSilent));
        link.set_tap(1usize, |_| None);
        poll_unanswered(&mut link);
        assert_eq!(diagnosis(&mut link, 0), Some(LineSilent));
    }
}

#[apply(in_usual_suites)]
fn asking_for_status_all_the_time_pings_a_site_once_in_20_s(suite: Suite) {
    let mut link = polled(LinkSpec::new(Dnp3, suite, 9600));
    for _ in 0..66 {
        link.send(Master, &request(Dnp3, 1));
        link.run_for(seconds(1));
        diagnosis(&mut link, 0);
    }
    assert_eq!(message_types(&mut link, Master).iter().filter(|&&kind| kind == ORD).count(), 4);
}

#[apply(in_usual_suites)]
fn a_recorded_handshake_message_does_not_make_a_dead_unit_seem_alive(suite: Suite) {
    for spec in both_duplexes(drops(Dnp3, suite, 9600, 2)) {
        let mut link = Link::powered(spec);
        link.run_for(seconds(2));
        let ack = link.take_messages(Field).remove(0);
        link.power_off(Field);
        poll_in_vain(&mut link);
        assert_eq!(diagnosis(&mut link, 0), Some(LineSilent));
        for _ in 0..3 {
            link.inject(Field, &ack);
            assert_eq!(poll(&mut link, 1), None);
            link.inject(Field, &ack);
            link.run_for(ms(200));
            let health = link.health(Master);
            assert_eq!(health.first_diagnosis(), Some(SiteSilent));
        }
    }
}

#[apply(in_usual_suites)]
fn a_second_copy_of_the_master_unit_is_named_at_both(suite: Suite) {
    for protocol in BINARY_PROTOCOLS {
        let mut spec = drops(protocol, suite, 9600, 3).half_duplex();
        spec.settings.push(spec.settings[0].clone());
        spec.keys.push(spec.keys[0]);
        spec.has_unit.push(true);
        spec.drift_ppm.push(0);
        let mut link = Link::unpowered(spec.with(|s| s.max_quiet = seconds(20)));
        let count_answered = |link: &mut Link, count: usize| {
            (0..count).filter(|turn| poll_within(link, 1 + turn % 3, seconds(1)).is_some()).count()
        };
        for stations in [0..4usize, 4..5] {
            stations.for_each(|station| link.power_on(station));
            link.run_for(seconds(5));
        }
        assert!(count_answered(&mut link, 15) < 10);
        assert_eq!([0, 4].map(|at| diagnosis(&mut link, at)), [Some(SecondMaster); 2]);
        let sites = link.health(Master).sites;
        assert!(sites.iter().all(|site| site.diagnosis.is_none_or(|d| d == SecondMaster)));
        link.power_off(4);
        link.run_for(seconds(20));
        assert!(count_answered(&mut link, 300) > 290);
        assert_eq!(diagnosis(&mut link, 0), None);
    }
}

#[apply(in_usual_suites)]
fn a_line_that_echoes_is_not_taken_for_a_second_master_unit(suite: Suite) {
    let mut spec = drops(Dnp3, suite, 9600, 2).half_duplex();
    spec.bus.echo = true;
    let mut link = Link::running(spec);
    link.power_off(1);
    poll_in_vain(&mut link);
    assert!(diagnosis(&mut link, 0).is_some_and(|diagnosis| diagnosis != SecondMaster));
}

#[test]
fn a_master_unit_that_is_restored_from_before_a_rotation_names_the_key() {
    for &suite in Suite::ALL {
        for spec in every_line(ModbusRtu, suite, 9600) {
            let mut link = polled(spec);
            let backup = link.disk(Master).records.clone();
            assert_eq!(manage(&mut link, 1, Goal::Rotate), Ok(Success::Rotated));
            link.power_off(Master);
            link.disk(Master).records = backup;
            link.power_on(Master);
            link.run_for(seconds(5));
            link.take_carried(Field);
            poll_in_vain(&mut link);
            // The site may report the bad tags, on the session that it still has.
            assert_eq!(message_types(&mut link, Field), NOTHING, "a wrong key draws no answer");
            assert_eq!(diagnosis(&mut link, 0), Some(WrongKey), "{}", link.settings(Master));
        }
    }
}
