//! Opening and renewing sessions.

use sspp::Mismatch;

use crate::common::*;

fn short_lived(protocol: ProtocolId, suite: Suite, baud: u32) -> LinkSpec {
    LinkSpec::new(protocol, suite, baud).with(|settings| {
        settings.session.session_lifetime = settings.min_session_lifetime().max(seconds(10));
    })
}

#[test]
fn a_session_opens_with_three_messages() {
    let mut link = Link::unpowered(LinkSpec::new(Dnp3, Suite::Ctr, 9600));
    link.power_on(Field);
    link.run_for(seconds(5));
    link.take_carried(Field);
    link.power_on(Master);
    link.run_for(seconds(5));
    assert_eq!(message_types(&mut link, Master), [OPN, BEG]);
    assert_eq!(message_types(&mut link, Field), [ACK]);
}

#[test]
fn handshakes_that_cross_at_any_offset_give_one_session() {
    for (first, offset_ms) in Role::ALL.iter().flat_map(|r| (0..200).map(move |at| (*r, at))) {
        let mut link = Link::unpowered(LinkSpec::new(Dnp3, Suite::Ctr, 9600));
        Role::ALL.iter().for_each(|&role| link.line(role).latency = ms(60));
        link.power_on(first);
        link.run_for(ms(offset_ms));
        link.power_on(first.other());
        link.run_for(seconds(1));
        let opened = [Master, Field].map(|role| link.sessions_opened(role));
        assert!(opened == [1, 1] && poll_passes(&mut link), "{first:?} {offset_ms}: {opened:?}");
    }
}

#[test]
fn rekeying_loses_no_modbus_poll() {
    for (&suite, baud) in Suite::ALL.iter().flat_map(|suite| [300, 1200, 19200].map(|b| (suite, b)))
    {
        let mut link = Link::running(short_lived(ModbusRtu, suite, baud));
        let until = link.now() + link.settings(Master).session.session_lifetime * 4;
        while link.now() < until {
            assert!(poll_passes(&mut link), "{suite} {baud}");
        }
        assert!(link.sessions_opened(Field) >= 4);
    }
}

#[test]
fn rekeying_loses_no_dnp3_frame_in_either_direction() {
    let protocol = Dnp3;
    for &suite in Suite::ALL {
        for (baud, period_ms) in [(300, 5300), (1200, 1100), (19200, 70)] {
            let mut link = Link::running(short_lived(protocol, suite, baud));
            let count =
                (link.settings(Master).session.session_lifetime * 4).as_millis() / period_ms;
            let (mut requests, mut responses) = (Vec::new(), Vec::new());
            for serial in 0..count as u16 {
                link.send(Master, &request(protocol, serial));
                link.send(Field, &response(protocol, serial));
                requests.extend(request(protocol, serial));
                responses.extend(response(protocol, serial));
                link.run_for(ms(period_ms as u64));
            }
            settle(&mut link);
            assert!(heard(&mut link, Field) == requests, "{protocol:?} {suite} {baud}");
            assert!(heard(&mut link, Master) == responses, "{protocol:?} {suite} {baud}");
            assert!(link.sessions_opened(Field) >= 4);
        }
    }
}

#[test]
fn a_rekey_survives_the_loss_of_any_of_its_messages() {
    for suite in KEYED_SUITES {
        for (from, message_type) in [(Master, OPN), (Field, ACK), (Master, BEG)] {
            let spec = LinkSpec::new(Dnp3, suite, 9600);
            let mut link = Link::running(spec.with(|s| s.session.session_lifetime = seconds(60)));
            lose(&mut link, from, message_type, 2);
            assert!(poll_each_second(&mut link, 130).iter().all(in_time));
            assert_eq!(link.sessions_opened(Field), 2, "{suite} {message_type:#x}");
        }
    }
}

#[test]
fn a_message_of_the_old_session_cannot_follow_one_of_the_new() {
    for &suite in Suite::ALL {
        let mut link = Link::running(short_lived(Dnp3, suite, 19200));
        link.run_for((Instant::ORIGIN + ms(7800)).since(link.now()));
        let older = intercept(&mut link, Field, &response(Dnp3, 1));
        link.run_for(seconds(1));
        assert_eq!(link.sessions_opened(Master), 1);
        assert!(crosses(&mut link, Field, &response(Dnp3, 2)));
        assert_eq!(outcome_of(&mut link, Field, &older), NOTHING);
    }
}

#[test]
fn a_session_that_cannot_be_renewed_ends() {
    let mut link = Link::running(short_lived(Dnp3, Suite::Ctr, 19200));
    Role::ALL.iter().for_each(|&role| lose(&mut link, role, OPN, usize::MAX));
    let answered = poll_each_second(&mut link, 20).iter().flatten().count();
    assert_eq!(answered, 10);
    let expired = Event::Protocol(sspp::Event::SessionExpired(Address::new(2).unwrap()));
    assert!(link.take_events(Master).contains(&expired));
}

#[test]
fn crystal_drift_costs_nothing_over_a_day_long_session() {
    for drift_ppm in [[100, -100], [-100, 100]] {
        let spec = LinkSpec { drift_ppm: drift_ppm.into(), ..LinkSpec::new(Dnp3, Suite::Pe, 9600) };
        let mut link = Link::running(spec.with(|s| s.session.session_lifetime = seconds(86_400)));
        for idle_s in [60; 500].into_iter().chain([30_000, 60]) {
            link.run_for(seconds(idle_s));
            assert!(poll_passes(&mut link));
        }
        link.line(Master).latency = ms(3200);
        assert!(!crosses(&mut link, Master, &request(Dnp3, 1)));
        assert_eq!(link.sessions_opened(Master), 0);
    }
}

#[test]
fn delaying_the_handshake_buys_no_time_for_later_messages() {
    for (delayed, sender) in [(Master, Master), (Master, Field), (Field, Master), (Field, Field)] {
        let mut link = Link::unpowered(LinkSpec::new(Dnp3, Suite::Ctr, 9600));
        link.line(delayed).latency = ms(1400);
        Role::ALL.iter().for_each(|&role| link.power_on(role));
        link.run_for(seconds(10));
        link.line(delayed).latency = ms(0);
        assert!(poll_passes(&mut link));
        link.line(sender).latency = ms(3100);
        assert!(!crosses(&mut link, sender, &request(Dnp3, 1)), "{delayed:?} {sender:?}");
    }
}

#[test]
fn a_slow_line_needs_and_gets_a_longer_delay_limit() {
    for (max_delay_s, works) in [(3, false), (10, true)] {
        let spec = LinkSpec::new(Dnp3, Suite::Ctr, 9600);
        let mut link = Link::unpowered(spec.with(|s| s.session.max_delay = seconds(max_delay_s)));
        for &role in Role::ALL {
            link.line(role).latency = seconds(2);
            link.power_on(role);
        }
        assert_eq!(poll_passes(&mut link), works);
        assert_eq!(link.take_events(Master).contains(&refused(Refusal::SlowHandshake)), !works);
    }
}

#[test]
fn units_that_differ_in_key_suite_or_protocol_pass_nothing_and_say_why() {
    let base = || LinkSpec::new(Dnp3, Suite::Ctr, 9600);
    let with_field = |other: LinkSpec| {
        let field = other.settings[1].clone();
        LinkSpec { settings: vec![base().settings[0].clone(), field], ..base() }
    };
    for (spec, mismatch) in [
        (LinkSpec { keys: vec![[1; 32], [2; 32]], ..base() }, None),
        (with_field(LinkSpec::new(Dnp3, Suite::DangerUnkeyed, 9600)), Some(Mismatch::Suite)),
        (with_field(LinkSpec::new(ModbusRtu, Suite::Ctr, 9600)), Some(Mismatch::PayloadProtocol)),
    ] {
        let mut link = Link::running(spec);
        assert!(poll_each_second(&mut link, 60).iter().all(Option::is_none));
        let sent = message_types(&mut link, Master);
        assert!(sent.iter().all(|&kind| kind == OPN) && sent.len() < 30, "{sent:?}");
        let Some(mismatch) = mismatch else {
            assert!(link.take_events(Field).contains(&refused(Refusal::BadControlTag)));
            assert_eq!(link.take_carried(Field), []);
            continue;
        };
        for &role in Role::ALL {
            let differ =
                sspp::Event::SettingsDiffer(link.settings(role).peers[0].address, mismatch);
            assert!(link.take_events(role).contains(&Event::Protocol(differ)));
        }
    }
}

#[test]
fn the_longest_delay_limit_works_with_a_round_trip_near_half_of_it() {
    let spec = LinkSpec::new(Dnp3, Suite::Ctr, 9600).with(|s| s.session.max_delay = seconds(60));
    let mut link = Link::unpowered(spec);
    for &role in Role::ALL {
        link.line(role).latency = seconds(14);
        link.power_on(role);
    }
    link.send(Master, &request(Dnp3, 1));
    link.run_for(seconds(60));
    assert_eq!(heard(&mut link, Field), request(Dnp3, 1));
}

#[test]
fn a_rekey_on_the_slowest_line_does_not_expire_the_frames_behind_it() {
    let mut rng = fastrand::Rng::with_seed(8);
    let mut link = Link::running(short_lived(Dnp3, Suite::Pe, 300));
    for serial in 0..500 {
        let frames = [request(Dnp3, serial), response(Dnp3, serial)].concat();
        Role::ALL.iter().for_each(|&role| link.send(role, &frames));
        link.run_for(ms(rng.u64(12_000..14_000)));
        assert!(Role::ALL.iter().all(|&role| heard(&mut link, role) == frames), "{serial}");
    }
    assert!(link.sessions_opened(Field) > 30);
}

#[test]
fn a_restart_that_crosses_the_far_ends_rekey_gives_one_session() {
    for (restarted, rekey_s) in [(Master, 180), (Field, 160)] {
        for offset_ms in (0..3000).step_by(50) {
            let spec = LinkSpec::new(Dnp3, Suite::Ctr, 1200);
            let mut link = Link::running(spec.with(|s| s.session.session_lifetime = seconds(200)));
            link.power_off(restarted);
            link.run_for((Instant::ORIGIN + seconds(rekey_s) + ms(offset_ms)).since(link.now()));
            link.power_on(restarted);
            link.run_for(seconds(10));
            assert!(poll_passes(&mut link), "{restarted:?} {offset_ms}");
        }
    }
}
