//! Field units' alarms, as their master units learn of them.

use sspp::Alarm::{self, *};
use sspp_appliance::engine::AlarmHealth;
use sspp_appliance::scada::ProtocolId::Transparent;
use sspp_sim::Uart;
use sspp_sim::wiretap::{Kind, Message, Wiretap, fragment};

use crate::common::*;
use crate::line::*;
use crate::operator::*;

const MAX_ADDED_CHARACTERS: f64 = 25.0;
const REPORT_OCTETS: usize = 17;
const REPORT: u8 = 0x0C;
const SITE: usize = 1;

fn lines(protocol: ProtocolId, suite: Suite, baud: u32) -> Vec<LinkSpec> {
    let pair = LinkSpec::new(protocol, suite, baud);
    let mut lines = every_line(protocol, suite, baud);
    lines.push(pair.clone().multi_drop(3).keyed(ms(100), ms(5)));
    lines.extend((protocol != Iec101).then(|| pair.mixed(3, 2).half_duplex()));
    lines
}

fn health_at(link: &mut Link, master: usize, site: usize, alarm: Alarm) -> AlarmHealth {
    let peer = link.address_at(master, site);
    link.health(master).sites.iter().find(|it| it.peer == peer).unwrap().alarms[alarm as usize]
}

fn count(link: &mut Link, alarm: Alarm) -> u64 {
    health_at(link, 0, SITE, alarm).count
}

/// Of all sites and kinds.
fn total(link: &mut Link) -> u64 {
    link.health(Master).sites.iter().flat_map(|site| site.alarms).map(|it| it.count).sum()
}

fn messages(link: &mut Link, from: usize) -> Vec<Message> {
    let mut wiretap = Wiretap::new(&link.settings(from).session, from);
    link.take_carried(from).into_iter().filter_map(|timed| wiretap.push(timed)).collect()
}

fn reports(link: &mut Link, from: usize) -> Vec<Message> {
    let is_report = |it: &Message| it.kind == Kind::Fragment && it.octets[2] == REPORT;
    messages(link, from).into_iter().filter(is_report).collect()
}

/// The message of a poll that has been answered.
fn recording(link: &mut Link) -> Message {
    link.take_carried(Master);
    assert!(poll(link, SITE).is_some());
    messages(link, 0).pop().unwrap()
}

/// The same with a wrong tag.
fn forgery(link: &mut Link) -> Vec<u8> {
    let mut message = recording(link);
    *message.octets.last_mut().unwrap() ^= 1;
    message.encode()
}

fn inject(link: &mut Link, from: usize, octets: &[u8]) {
    link.inject(from, octets);
    link.run_for(link.settings(from).ciphertext.characters(octets.len() + 20));
}

/// Its RTU does not answer.
fn poll_in_vain(link: &mut Link) {
    let settings = link.settings(Master);
    let timeout = settings.ciphertext.characters(120) + ms(400);
    let serial = link.now().since(Instant::ORIGIN).as_millis() as u16;
    link.send(Master, &request_to(settings.protocol, address_of(SITE), serial));
    link.run_for(timeout);
}

fn poll_twice(link: &mut Link) {
    assert!(poll(link, SITE).is_some() && poll(link, SITE).is_some());
}

fn change_config(link: &mut Link) {
    link.operate(SITE, |engine, _| engine.on_config_changed());
}

fn set_port_lost(link: &mut Link, side: Side, is_lost: bool) {
    link.operate(SITE, |engine, _| engine.set_port_lost(side, is_lost));
}

#[test]
fn a_forged_frame_shows_within_two_polls_on_every_line_and_in_every_suite() {
    for (protocol, suite) in every_protocol_and_suite(Topology::MultiDrop) {
        for spec in lines(protocol, suite, 9600) {
            println!("{}", spec.settings[0]);
            let mut link = polled(spec);
            let forged = forgery(&mut link);
            assert_eq!(total(&mut link), 0);
            inject(&mut link, 0, &forged);
            poll_twice(&mut link);
            assert_eq!((count(&mut link, BadMac), total(&mut link)), (1, 1));
            assert!(health_at(&mut link, 0, SITE, BadMac).is_warning);
            assert_eq!((link.health(Master).first_diagnosis(), link.collisions()), (None, 0));
        }
    }
}

#[test]
fn so_it_does_in_a_stream_that_is_idle() {
    for &suite in Suite::ALL {
        for spec in both_duplexes(LinkSpec::new(Transparent, suite, 9600)) {
            let mut link = Link::running(spec);
            assert!(crosses(&mut link, Master, b"login"));
            let mut message = messages(&mut link, 0).pop().unwrap();
            *message.octets.last_mut().unwrap() ^= 1;
            inject(&mut link, 0, &message.encode());
            link.run_for(seconds(2));
            assert_eq!(count(&mut link, BadMac), 1, "{suite}");
            assert!(crosses(&mut link, Master, b"root") && crosses(&mut link, Field, b"#"));
        }
    }
}

#[apply(in_usual_suites)]
fn so_it_does_while_the_rtu_is_silent(suite: Suite) {
    for protocol in BINARY_PROTOCOLS {
        for spec in lines(protocol, suite, 9600) {
            let mut link = polled(spec);
            let forged = forgery(&mut link);
            poll_in_vain(&mut link);
            inject(&mut link, 0, &forged);
            (0..2).for_each(|_| poll_in_vain(&mut link));
            assert_eq!((count(&mut link, BadMac), link.collisions()), (1, 0));
        }
    }
}

#[test]
fn a_message_that_never_ends_hides_no_report() {
    for spec in both_duplexes(drops(ModbusRtu, Suite::Compact, 9600, 2)) {
        let mut link = polled(spec);
        recording(&mut link);
        let reply = messages(&mut link, SITE).pop().unwrap().encode();
        inject(&mut link, SITE, &reply[..6]);
        set_port_lost(&mut link, Side::Plaintext, true);
        (0..2).for_each(|_| poll_in_vain(&mut link));
        assert_eq!(count(&mut link, PlaintextPortLost), 1);
    }
}

#[test]
fn a_report_waits_for_a_polled_streams_next_reply_and_so_meets_no_poll() {
    let spec = LinkSpec::new(Transparent, Suite::Compact, 2400).half_duplex();
    let mut link = Link::running(spec.with_uart(Uart::Pl011));
    let at_start = link.collisions();
    for (raised, pause_ms) in (1..).zip((1200..1800).step_by(20)) {
        link.run_for(seconds(30));
        assert!(crosses(&mut link, Master, b"poll") && crosses(&mut link, Field, b"reply"));
        change_config(&mut link);
        link.run_for(ms(pause_ms));
        assert_eq!(count(&mut link, ConfigChanged), raised - 1);
        assert!(crosses(&mut link, Master, b"poll") && crosses(&mut link, Field, b"reply"));
        assert_eq!((count(&mut link, ConfigChanged), link.collisions()), (raised, at_start));
    }
    change_config(&mut link);
    link.run_for(seconds(30));
    assert_eq!(count(&mut link, ConfigChanged), 31, "it goes alone once the polls have stopped");
}

#[apply(in_usual_suites)]
fn a_frame_in_flight_as_a_site_restarts_is_no_forgery(suite: Suite) {
    let mut link = polled(LinkSpec::new(Dnp3, suite, 9600));
    let in_flight = intercept(&mut link, Master, &request_to(Dnp3, address_of(SITE), 1));
    restart(&mut link, SITE);
    link.run_for(seconds(1));
    assert_eq!(count(&mut link, Restart), 1);
    inject(&mut link, 0, &in_flight);
    assert!(comes_back(&mut link, SITE));
    poll_twice(&mut link);
    assert_eq!(total(&mut link), 1);

    restart(&mut link, SITE);
    link.run_for(seconds(5));
    inject(&mut link, 0, &in_flight);
    link.run_for(seconds(1));
    assert_eq!(count(&mut link, BadMac), 1, "later it is, though no frame has come since");
}

#[test]
fn a_forgery_counts_whatever_session_it_names() {
    let mut link = polled(drops(Dnp3, Suite::Ctr, 9600, 2));
    let mut message = recording(&mut link);
    message.octets[5] ^= 1;
    inject(&mut link, 0, &message.encode());
    link.run_for(ms(200));
    poll_twice(&mut link);
    assert_eq!(count(&mut link, BadMac), 1);
}

#[apply(in_usual_suites)]
fn each_kind_is_counted_once_and_only_what_may_be_an_attack_warns_for_a_while(suite: Suite) {
    for spec in every_line(Dnp3, suite, 9600) {
        let mut link = polled(spec);
        restart(&mut link, SITE);
        assert!(comes_back(&mut link, SITE));
        let replay = recording(&mut link).encode();
        inject(&mut link, 0, &replay);
        let late = intercept(&mut link, Master, &request_to(Dnp3, address_of(SITE), 1));
        link.run_for(seconds(4));
        inject(&mut link, 0, &late);
        change_config(&mut link);
        [true, true, false]
            .into_iter()
            .for_each(|is_lost| set_port_lost(&mut link, Side::Ciphertext, is_lost));
        (0..4).for_each(|_| poll_twice(&mut link));
        let kinds = [Restart, Replayed, Late, CiphertextPortLost, ConfigChanged];
        assert_eq!((kinds.map(|it| count(&mut link, it)), total(&mut link)), ([1; 5], 5));
        let warns = |link: &mut Link| kinds.map(|it| health_at(link, 0, SITE, it).is_warning);
        assert_eq!(warns(&mut link), [false, true, true, false, false]);
        link.run_for(seconds(900));
        assert_eq!(warns(&mut link), [false; 5]);
    }
}

#[test]
fn a_bad_mac_is_no_warning_on_a_line_that_the_master_unit_finds_noisy() {
    let mut link = polled(drops(ModbusRtu, Suite::Compact, 9600, 2));
    let forged = forgery(&mut link);
    let mut reply = messages(&mut link, SITE).pop().unwrap();
    *reply.octets.last_mut().unwrap() ^= 1;
    inject(&mut link, SITE, &reply.encode());
    inject(&mut link, 0, &forged);
    poll_twice(&mut link);
    let AlarmHealth { count, is_warning, .. } = health_at(&mut link, 0, SITE, BadMac);
    assert_eq!((count, is_warning), (1, false));
}

#[apply(in_usual_suites)]
fn a_lost_plaintext_port_is_the_sites_problem_until_it_is_back(suite: Suite) {
    for spec in lines(ModbusRtu, suite, 9600) {
        let mut link = polled(spec);
        set_port_lost(&mut link, Side::Plaintext, true);
        (0..2).for_each(|_| poll_in_vain(&mut link));
        assert_eq!(link.health(Master).sites[0].diagnosis, Some(Diagnosis::PortMissing));
        assert_eq!(heard(&mut link, SITE), NOTHING);
        let Ok(Success::Status(status)) = manage(&mut link, SITE, Goal::Status) else { panic!() };
        assert_eq!(status.diagnosis, Some(Diagnosis::PortMissing));
        set_port_lost(&mut link, Side::Plaintext, false);
        (0..2).for_each(|_| poll_twice(&mut link));
        assert_eq!(link.health(Master).sites[0].diagnosis, None);
        assert_eq!([PlaintextPortLost, PlaintextPortBack].map(|it| count(&mut link, it)), [1, 1]);
    }
}

#[apply(in_usual_suites)]
fn a_report_adds_at_most_25_characters_to_a_poll_and_then_nothing_is_sent(suite: Suite) {
    for (protocol, baud) in [(Dnp3, 1200), (ModbusRtu, 1200), (ModbusRtu, 9600)] {
        for uart in [Uart::Ideal, Uart::Ns16550a, Uart::Pl011] {
            for spec in lines(protocol, suite, baud) {
                let name = format!("{}, {uart:?}", spec.settings[0]);
                let mut link = polled(spec.with_uart(uart));
                let polls = |link: &mut Link, count| {
                    let mut took = Vec::from_iter((0..count).map(|_| poll(link, SITE).unwrap()));
                    took.sort();
                    took
                };
                polls(&mut link, 10);
                assert_eq!(reports(&mut link, SITE), [], "{name}");
                change_config(&mut link);
                [true, false]
                    .into_iter()
                    .for_each(|is_lost| set_port_lost(&mut link, Side::Ciphertext, is_lost));
                let slowest = polls(&mut link, 5)[4];
                assert_eq!((reports(&mut link, SITE).len(), total(&mut link)), (4, 2), "{name}");
                let added = slowest.saturating_sub(polls(&mut link, 9)[4]);
                let added = added.div_duration_f64(link.settings(Master).ciphertext.characters(1));
                assert!(added <= MAX_ADDED_CHARACTERS, "{added} on {name}");
                assert_eq!((reports(&mut link, SITE), link.collisions()), (vec![], 0), "{name}");
            }
        }
    }
}

#[test]
fn a_flood_of_forgeries_draws_few_reports_hides_no_other_kind_and_is_counted_in_full() {
    for spec in every_line(ModbusRtu, Suite::Ctr, 9600) {
        let mut link = polled(spec);
        let (forged, start) = (forgery(&mut link), link.now());
        for _ in 0..400 {
            inject(&mut link, 0, &forged);
            link.run_for(ms(30));
            assert!(poll(&mut link, SITE).is_some());
        }
        let taken = link.settings(Master).ciphertext.characters(REPORT_OCTETS);
        let taken = taken * reports(&mut link, SITE).len() as u32;
        assert!(taken < link.now().since(start) / 150, "{taken:?}");
        change_config(&mut link);
        poll_twice(&mut link);
        assert_eq!(count(&mut link, ConfigChanged), 1);
        link.run_for(seconds(10));
        poll_twice(&mut link);
        assert_eq!(count(&mut link, BadMac), 400);
    }
}

#[test]
fn a_lost_report_is_sent_again_and_a_rekey_makes_good_the_loss_of_both() {
    for spec in every_line(ModbusRtu, Suite::Compact, 9600) {
        let mut link = polled(spec.with(|it| it.session.session_lifetime = seconds(60)));
        for (lost, learned) in [(1, 1), (2, 1)] {
            link.set_tap(SITE, |_| None);
            change_config(&mut link);
            link.run_for(ms(100));
            let mut sent = reports(&mut link, SITE).len();
            while sent < lost {
                poll_in_vain(&mut link);
                sent += reports(&mut link, SITE).len();
            }
            link.clear_tap(SITE);
            poll_twice(&mut link);
            link.run_for(ms(100));
            assert_eq!(count(&mut link, ConfigChanged), learned);
            link.take_carried(SITE);
        }
        link.run_for(seconds(60));
        assert_eq!((count(&mut link, ConfigChanged), total(&mut link)), (2, 2));
    }
}

#[test]
fn a_report_cannot_be_replayed_altered_reflected_or_laid_at_another_site() {
    for &suite in Suite::ALL {
        let mut link = polled(drops(Dnp3, suite, 9600, 2));
        change_config(&mut link);
        poll_twice(&mut link);
        let report = reports(&mut link, SITE).remove(0);
        let mut attempts = vec![report.encode(), fragment(&[&[0xE0], &report.octets[..]].concat())];
        for (at, bits) in [(1, 1), (3, 0x60), (6, 2), (14, 1)] {
            let mut altered = report.clone();
            altered.octets[at] ^= bits;
            attempts.push(altered.encode());
        }
        for octets in &attempts {
            [0, SITE].into_iter().for_each(|from| inject(&mut link, from, octets));
        }
        assert_eq!((total(&mut link), messages(&mut link, SITE)), (1, vec![]), "{suite}");
    }
}

#[test]
fn nor_carried_over_a_restart_while_the_old_session_is_kept() {
    let mut link = polled(LinkSpec::new(Dnp3, Suite::Ctr, 9600));
    link.set_tap(SITE, |_| None);
    change_config(&mut link);
    link.run_for(ms(100));
    let report = reports(&mut link, SITE).remove(0).encode();
    link.clear_tap(SITE);
    link.power_off(SITE);
    link.power_on(SITE);
    // Its call is lost, so the master unit opens the session, and keeps the one before.
    lose(&mut link, Field, OPN, usize::MAX);
    link.run_for(ms(200));
    poll_in_vain(&mut link);
    link.run_for(seconds(2));
    assert_eq!(count(&mut link, Restart), 1);
    inject(&mut link, SITE, &report);
    assert_eq!(total(&mut link), 1);
}

#[test]
fn a_master_unit_that_restarts_shows_what_went_before_as_earlier() {
    for spec in every_line(Dnp3, Suite::Compact, 9600) {
        let mut link = polled(spec);
        let replay = recording(&mut link).encode();
        inject(&mut link, 0, &replay);
        poll_twice(&mut link);
        restart(&mut link, 0);
        assert!(comes_back(&mut link, SITE));
        let expected = AlarmHealth { earlier: 1, ..AlarmHealth::default() };
        assert_eq!((health_at(&mut link, 0, SITE, Replayed), total(&mut link)), (expected, 0));
    }
}

#[test]
fn a_unit_without_alarms_at_either_end_is_sent_no_report() {
    for old in [0, SITE] {
        for mut spec in every_line(ModbusRtu, Suite::Compact, 9600) {
            let session = &mut spec.settings[old].session;
            (session.alarms, session.fragments) = (false, false);
            let mut link = polled(spec);
            let forged = forgery(&mut link);
            inject(&mut link, 0, &forged);
            poll_twice(&mut link);
            assert_eq!((reports(&mut link, SITE), total(&mut link)), (vec![], 0));
        }
    }
}

#[apply(in_usual_suites)]
fn a_standby_learns_from_its_next_handshake_and_then_from_reports(suite: Suite) {
    for spec in every_line(ModbusRtu, suite, 9600) {
        let mut link = Link::running(spec.with_standby());
        let standby = link.stations().end - 1;
        assert!(comes_back(&mut link, SITE));
        let forged = forgery(&mut link);
        inject(&mut link, 0, &forged);
        poll_twice(&mut link);
        let peer = link.address_at(standby, SITE);
        let id = link.operate(standby, |engine, _| engine.request(peer, Goal::Ping)).unwrap();
        link.run_for(seconds(20));
        assert!(result_of(&mut link, id).unwrap().is_ok());
        assert_eq!(health_at(&mut link, standby, SITE, BadMac).earlier, 1);
        (0..3).for_each(|_| poll_twice(&mut link));
        let replay = recording(&mut link).encode();
        inject(&mut link, 0, &replay);
        (0..2).for_each(|_| poll_twice(&mut link));
        assert_eq!([0, standby].map(|at| health_at(&mut link, at, SITE, Replayed).count), [1, 1]);
    }
}
