//! Traffic comes back unaided.

use crate::common::*;

const VICTIMS: [&[Role]; 3] = [&[Master], &[Field], &[Master, Field]];

/// Cuts the power at some point of a poll, restores it, and polls each second.
fn polls_after_restart(
    spec: LinkSpec,
    victims: &[Role],
    announcement_lost: bool,
) -> Vec<Option<Duration>> {
    let mut rng = fastrand::Rng::with_seed(spec.seed);
    let mut link = Link::running(spec);
    assert!(poll_passes(&mut link));
    link.send(Master, &request(link.settings(Master).protocol, 500));
    link.run_for(link.settings(Master).ciphertext.characters(rng.usize(..60)));
    victims.iter().for_each(|&role| link.power_off(role));
    link.run_for(ms(rng.u64(200..5000)));
    for &role in victims {
        lose(&mut link, role, OPN, usize::from(announcement_lost));
        link.power_on(role);
        link.run_for(ms(rng.u64(..100)));
    }
    poll_each_second(&mut link, 12)
}

fn each_restart(baud: u32, check: impl Fn(&[Option<Duration>]) -> bool) {
    for (protocol, suite) in each_protocol_with(Suite::ALL) {
        for (victims, seed) in VICTIMS.iter().flat_map(|v| (0..10).map(move |seed| (v, seed))) {
            let spec = LinkSpec { seed, ..LinkSpec::new(protocol, suite, baud) };
            let polls = polls_after_restart(spec, victims, seed % 2 == 1);
            assert!(check(&polls), "{protocol:?} {suite} {victims:?} seed {seed}: {polls:?}");
        }
    }
}

#[test]
fn at_9600_baud_a_restart_costs_at_most_two_polls() {
    each_restart(9600, |polls| polls[2..].iter().all(in_time));
}

#[test]
fn at_1200_baud_traffic_is_back_within_eight_seconds() {
    each_restart(1200, |polls| {
        // At this speed an exchange takes over a second, so the last poll is still under way.
        let lost = polls[..polls.len() - 1].iter().rposition(Option::is_none);
        let first = lost.map_or(0, |lost| lost + 1);
        polls[first].is_some_and(|took| seconds(first as u64) + took <= seconds(8))
    });
}

#[test]
fn either_end_may_speak_first() {
    for (protocol, suite) in each_protocol_with(Suite::ALL) {
        for &speaker in Role::ALL {
            let mut link = Link::unpowered(LinkSpec::new(protocol, suite, 9600));
            for &role in Role::ALL {
                lose(&mut link, role, OPN, 1);
                link.power_on(role);
            }
            link.run_for(seconds(60));
            let frame =
                if speaker == Master { request(protocol, 1) } else { response(protocol, 1) };
            assert!(crosses(&mut link, speaker, &frame), "{protocol:?} {suite} {speaker:?}");
        }
    }
}

#[apply(in_usual_suites)]
fn a_cut_line_comes_back_however_long_it_was_cut(suite: Suite) {
    for cut_s in [5, 100, 400] {
        let spec = LinkSpec::new(Dnp3, suite, 9600);
        let mut link = Link::running(spec.with(|s| s.session.session_lifetime = seconds(110)));
        Role::ALL.iter().for_each(|&role| link.set_tap(role, |_| None));
        assert!(poll_each_second(&mut link, cut_s).iter().all(Option::is_none));
        Role::ALL.iter().for_each(|&role| link.clear_tap(role));
        assert!(poll_each_second(&mut link, 10)[4..].iter().all(in_time), "{cut_s}");
    }
}

#[apply(in_usual_suites)]
fn a_command_that_waited_over_three_seconds_for_a_session_is_dropped(suite: Suite) {
    for (wait_ms, arrives) in [(2500, true), (3000, false)] {
        let mut link = Link::unpowered(LinkSpec::new(Dnp3, suite, 9600));
        link.power_on(Master);
        link.send(Master, &request(Dnp3, 1));
        link.run_for(ms(wait_ms));
        link.power_on(Field);
        link.run_for(seconds(20));
        assert_eq!(heard(&mut link, Field) == request(Dnp3, 1), arrives);
        let silent = DropReason::SiteSilent(link.settings(Field).session.address);
        assert_eq!(drops_at(&mut link, Master) == [silent], !arrives);
    }
}

#[apply(in_usual_suites)]
fn modbus_requests_that_awaited_a_session_all_go_out_in_order(suite: Suite) {
    let mut link = Link::unpowered(LinkSpec::new(ModbusRtu, suite, 9600));
    let broadcast = modbus::frame(&[0, 6, 0, 10, 0, 1]);
    link.power_on(Master);
    for frame in [&broadcast, &request(ModbusRtu, 1), &request(ModbusRtu, 2)] {
        link.send(Master, frame);
        link.run_for(ms(500));
    }
    link.power_on(Field);
    link.run_for(seconds(5));
    assert_eq!(
        heard(&mut link, Field),
        [broadcast, request(ModbusRtu, 1), request(ModbusRtu, 2)].concat()
    );
}

#[apply(in_usual_suites)]
fn a_unit_that_shuts_down_closes_the_session(suite: Suite) {
    let mut link = running(Dnp3, suite, 9600);
    link.shut_down(Field);
    link.run_for(seconds(1));
    let [close] = &link.take_messages(Field)[..] else { panic!("expected one message") };
    assert_eq!(close[2], CLS);
    let closed = Event::Protocol(sspp::Event::SessionClosed(Address::new(2).unwrap()));
    assert_eq!(link.take_events(Master), [closed]);

    link.power_on(Field);
    link.run_for(seconds(1));
    link.inject(Field, close);
    link.run_for(seconds(1));
    assert!(!link.take_events(Master).contains(&closed) && poll_passes(&mut link));
}

#[apply(in_usual_suites)]
fn clocks_that_have_parted_are_mended_by_a_new_session(suite: Suite) {
    // Far more drift than the session clock follows.
    let spec = LinkSpec { drift_ppm: vec![0, 5000], ..LinkSpec::new(Dnp3, suite, 9600) };
    let mut link = Link::running(spec);
    link.run_for(seconds(1000));
    let polls = poll_each_second(&mut link, 6);
    assert!(polls[0].is_none() && polls[2..].iter().all(in_time), "{polls:?}");
}
