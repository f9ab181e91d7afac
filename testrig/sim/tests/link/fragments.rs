//! Rekeys, management requests and calls, spread over the polls of a master that never pauses.

use std::cell::Cell;
use std::rc::Rc;

use sspp_sim::Uart;

use crate::common::*;
use crate::line::*;
use crate::operator::*;

const MAX_ADDED_CHARACTERS: f64 = 25.0;
const LAST_FRAGMENT: u8 = 0xCC;

fn poll_flat_out(
    link: &mut Link,
    stations: &[usize],
    is_done: impl FnMut(&mut Link) -> bool,
) -> f64 {
    flat_out(link, stations, poll, is_done)
}

/// Polls these stations in turn until `is_done`, and loses no poll. Returns the characters by which
/// the slowest took longer than the median of its station.
fn flat_out(
    link: &mut Link,
    stations: &[usize],
    poll: impl Fn(&mut Link, usize) -> Option<Duration>,
    mut is_done: impl FnMut(&mut Link) -> bool,
) -> f64 {
    let (mut took, limit) = (vec![Vec::new(); stations.len()], link.now() + seconds(3600));
    while took[0].len() < 3 || !is_done(link) {
        assert!(link.now() < limit, "it was never done");
        for (&station, took) in stations.iter().zip(&mut took) {
            took.push(
                poll(link, station)
                    .unwrap_or_else(|| panic!("a poll of {station} is lost at {:?}", link.now())),
            );
        }
    }
    // Most of those may have had a fragment, so the median is taken from the polls after them.
    let beyond_median = |(&station, took): (&usize, &Vec<Duration>)| {
        let mut usual: Vec<_> = (0..9).map(|_| poll(link, station).unwrap()).collect();
        usual.sort();
        took.iter().max().unwrap().saturating_sub(usual[usual.len() / 2])
    };
    let worst = stations.iter().zip(&took).map(beyond_median).max().unwrap();
    worst.div_duration_f64(link.settings(Master).ciphertext.character_time())
}

/// Until each of these stations has opened a new session.
fn across_rekeys(link: &mut Link, polled: &[usize], mut rekeyed: Vec<usize>) -> f64 {
    poll_flat_out(link, polled, |link| {
        rekeyed.retain(|&station| link.sessions_opened(station) == 0);
        rekeyed.is_empty()
    })
}

/// With every session nearly due its rekey, and the polls just begun.
fn aged(spec: LinkSpec, age: Duration) -> Link {
    let mut link = polled(spec);
    link.run_for(age.saturating_sub(link.now().since(Instant::ORIGIN)));
    link
}

/// Each with the stations that are polled. On a shared line, one more site is not.
fn lines(
    protocol: ProtocolId,
    suite: Suite,
    baud: u32,
) -> Vec<(&'static str, LinkSpec, Vec<usize>)> {
    let pair = LinkSpec::new(protocol, suite, baud);
    let shared = pair.clone().multi_drop(3).with_broadcast(Broadcast::PerSite);
    vec![
        ("pair", pair.clone(), vec![1]),
        ("half-duplex pair", pair.clone().half_duplex(), vec![1]),
        ("four-wire", shared.clone(), vec![1, 2]),
        ("two-wire", shared.clone().half_duplex(), vec![1, 2]),
        ("mixed", pair.mixed(3, 2).half_duplex(), vec![1, 2]),
        ("keyed", shared.keyed(ms(100), ms(5)), vec![1, 2, 3]),
    ]
}

fn each_line(suite: Suite, check: impl Fn(LinkSpec, &[usize]) -> f64) {
    let mut too_slow = Vec::new();
    for (protocol, baud) in [(Dnp3, 1200), (ModbusRtu, 1200), (ModbusRtu, 9600)] {
        for uart in [Uart::Ideal, Uart::Ns16550a, Uart::Pl011] {
            for (name, spec, polled) in lines(protocol, suite, baud) {
                let line = format!("{name}, {protocol:?} at {baud}, {uart:?}");
                println!("{line}");
                let added = check(spec.with_uart(uart), &polled);
                too_slow.extend((added > MAX_ADDED_CHARACTERS).then_some((line, added)));
            }
        }
    }
    assert_eq!(too_slow, []);
}

#[apply(in_usual_suites)]
fn a_rekey_adds_at_most_25_characters_to_a_poll(suite: Suite) {
    each_line(suite, |spec, polled| {
        let units = (1..spec.has_unit.len()).filter(|&station| spec.has_unit[station]).collect();
        across_rekeys(&mut aged(spec, seconds(2865)), polled, units)
    });
}

#[apply(in_usual_suites)]
fn so_does_a_management_request_to_a_polled_site_or_an_idle_one(suite: Suite) {
    each_line(suite, |spec, stations| {
        let mut link = polled(spec);
        let last = link.stations().end - 1;
        let mut jobs = vec![
            (1, Goal::Ping),
            (last, Goal::Inventory),
            (last, Goal::Status),
            (last, Goal::Rotate),
        ];
        let mut is_waiting = false;
        poll_flat_out(&mut link, stations, |link| {
            for finished in link.take_finished() {
                assert!(finished.result.is_ok(), "{finished:?}");
                is_waiting = false;
            }
            if let Some((station, goal)) = (!is_waiting).then(|| jobs.pop()).flatten() {
                submit(link, station, goal);
                is_waiting = true;
            }
            !is_waiting
        })
    });
}

#[apply(in_usual_suites)]
fn so_does_a_call_to_a_site_that_is_dead_and_then_is_not(suite: Suite) {
    for (baud, uart) in [(1200, Uart::Ideal), (9600, Uart::Ideal), (9600, Uart::Pl011)] {
        for spec in both_duplexes(drops(ModbusRtu, suite, baud, 2).with_uart(uart)) {
            let mut link = Link::unpowered(spec);
            [0, 1].into_iter().for_each(|station| link.power_on(station));
            // The pauses of the first polls are not yet known to be so short.
            link.run_for(seconds(25));
            (0..40).for_each(|_| _ = poll(&mut link, 1));
            let wakes_at = link.now() + seconds(30);
            let added = poll_flat_out(&mut link, &[1], |link| {
                if link.now() >= wakes_at && !link.is_on(2) {
                    link.power_on(2);
                }
                link.sessions_opened(2) > 0
            });
            assert!(added <= MAX_ADDED_CHARACTERS, "{baud}, {uart:?}: {added}");
        }
    }
}

/// The response has so many application fragments, and the master confirms each if `confirms`.
fn poll_events(link: &mut Link, station: usize, fragments: u8, confirms: bool) -> Option<Duration> {
    let (start, address) = (link.now(), address_of(station));
    let mut request = request_to(Dnp3, address, 1);
    for nth in 1..=fragments {
        let control = 0x20 | u8::from(nth == 1) << 7 | u8::from(nth == fragments) << 6;
        let response = dnp3::frame(0x44, 1, address, &[0xC0, control, 0x81, 0, 0]);
        exchange(link, station, (&request, &response), TIMEOUT)?;
        request = dnp3::frame(0xC4, address, 1, &[0xC0, 0xC0, 0x00]);
    }
    let took = link.now().since(start);
    if confirms {
        link.send(Master, &request);
        link.run_for(link.settings(Master).plaintext.characters(request.len()));
    }
    Some(took)
}

#[apply(in_usual_suites)]
fn a_poll_with_confirms_or_several_fragments_gets_no_second_share_of_a_rekey(suite: Suite) {
    let mut too_slow = Vec::new();
    for (fragments, confirms) in [(1, true), (2, true), (1, false)] {
        for (name, spec, polled) in lines(Dnp3, suite, 2400) {
            let mut rekeyed: Vec<_> =
                (1..spec.has_unit.len()).filter(|&at| spec.has_unit[at]).collect();
            let has_unpolled = rekeyed.iter().any(|at| !polled.contains(at));
            let mut link = aged(spec, seconds(2865));
            let poll = |link: &mut Link, station| poll_events(link, station, fragments, confirms);
            polled.iter().for_each(|&station| _ = poll(&mut link, station));
            let added = flat_out(&mut link, &polled, poll, |link| {
                rekeyed.retain(|&station| link.sessions_opened(station) == 0);
                rekeyed.is_empty()
            });
            // The master times each fragment. A token to an unpolled site finds no gap behind a confirm,
            // and `docs/lines.md` allows it this much.
            let limit =
                if has_unpolled { 30.0 } else { MAX_ADDED_CHARACTERS } * f64::from(fragments);
            too_slow.extend((added > limit).then_some((name, fragments, confirms, added)));
        }
    }
    assert_eq!(too_slow, []);
}

#[test]
fn forty_sites_at_1200_baud_are_all_rekeyed_in_fragments() {
    let spec = drops(ModbusRtu, Suite::Compact, 1200, 40).with_broadcast(Broadcast::Signed);
    let (mut link, stations) = (aged(spec.half_duplex(), seconds(1500)), Vec::from_iter(1..=40));
    let added = across_rekeys(&mut link, &stations, stations.clone());
    assert!(added <= MAX_ADDED_CHARACTERS, "{added}");
}

fn has_fragment(link: &mut Link, from: usize) -> bool {
    link.take_messages(from).iter().any(|message| {
        let after_end = message.windows(4).filter(|four| four[..2] == [0xFA, 0x8C]);
        after_end.into_iter().any(|four| FRAGMENT_STARTS.contains(&[four[2], four[3]]))
    })
}

#[apply(in_usual_suites)]
fn a_peer_that_takes_no_fragments_is_sent_none(suite: Suite) {
    for (name, mut spec, stations) in lines(Dnp3, suite, 9600) {
        spec.settings[1..].iter_mut().for_each(|settings| settings.session.fragments = false);
        let mut link = aged(spec, seconds(2870));
        across_rekeys(&mut link, &stations, vec![1]);
        assert!(!has_fragment(&mut link, 0), "{name}");
    }
}

#[apply(in_usual_suites)]
fn a_rekey_is_in_time_though_its_fragments_are_spoilt_or_it_has_no_room_for_them(suite: Suite) {
    for (name, spec, stations) in lines(Dnp3, suite, 2400) {
        let mut link = aged(spec.clone(), seconds(2870));
        let mut recent = [0; 8];
        link.set_tap(Master, move |octet| {
            recent.rotate_left(1);
            recent[7] = octet;
            Some(octet ^ u8::from(matches!(recent, [0xFA, 0xE0, _, _, LAST_FRAGMENT, ..])))
        });
        across_rekeys(&mut link, &stations, vec![1]);
        let age = link.now().since(Instant::ORIGIN);
        assert!((seconds(3080)..seconds(3200)).contains(&age), "{name}: {age:?}");

        let shortest = spec.settings[0].min_session_lifetime() * 3;
        let mut link = polled(spec.with(|settings| settings.session.session_lifetime = shortest));
        let end = link.now() + shortest * 2;
        poll_flat_out(&mut link, &stations, |link| link.now() > end);
        let events = link.take_events(Master);
        let expired = Event::Protocol(sspp::Event::SessionExpired(unit(&link, 1)));
        assert!(!events.contains(&expired), "{name}");
    }
}

/// The fragments of a ping, which the field unit has not heard.
fn withheld_request(link: &mut Link) -> Vec<u8> {
    assert!(poll(link, 1).is_some());
    link.take_carried(Master);
    link.set_tap(Master, |_| None);
    submit(link, 1, Goal::Ping);
    link.run_for(ms(200));
    link.clear_tap(Master);
    let fragments = octets(&link.take_carried(Master));
    assert!(fragments.starts_with(&FRAGMENT_STARTS[0]));
    fragments
}

#[apply(in_usual_suites)]
fn a_request_in_fragments_is_refused_if_it_is_held_up_or_repeated(suite: Suite) {
    let mut link = polled(LinkSpec::new(Dnp3, suite, 9600));
    let fragments = withheld_request(&mut link);
    outcome_of(&mut link, Master, &fragments);
    link.run_for(ms(200));
    assert!(link.take_finished()[0].result.is_ok());
    outcome_of(&mut link, Master, &fragments);
    assert!(reported(&mut link, 1, refused(Refusal::Replayed)));

    let fragments = withheld_request(&mut link);
    link.run_for(ms(3100));
    outcome_of(&mut link, Master, &fragments);
    assert!(reported(&mut link, 1, refused(Refusal::Late)));
}

#[apply(in_usual_suites)]
fn a_request_to_a_dead_site_fails_while_the_others_are_polled(suite: Suite) {
    let mut link = polled(drops(Dnp3, suite, 2400, 2).half_duplex());
    link.power_off(2);
    submit(&mut link, 2, Goal::Ping);
    let (start, mut results) = (link.now(), Vec::new());
    let added = poll_flat_out(&mut link, &[1], |link| {
        results.extend(link.take_finished().iter().map(|finished| finished.result));
        !results.is_empty()
    });
    assert_eq!(results, [Err(Failure::Silent)]);
    assert!(added <= MAX_ADDED_CHARACTERS && link.now() < start + seconds(40), "{added}");
}

#[test]
fn a_rotation_survives_the_loss_of_any_one_fragment_or_token_and_costs_no_poll() {
    let shared = drops(Dnp3, Suite::Compact, 19_200, 2).half_duplex();
    for (spec, site) in [(LinkSpec::new(Dnp3, Suite::Compact, 19_200), 1), (shared, 2)] {
        for from in [0, site] {
            for nth in 1.. {
                let (mut link, seen) = (polled(spec.clone()), Rc::new(Cell::new(0)));
                let (count, mut previous) = (Rc::clone(&seen), 0);
                link.set_tap(from, move |octet| {
                    let is_start =
                        FRAGMENT_STARTS.contains(&[std::mem::replace(&mut previous, octet), octet]);
                    count.set(count.get() + usize::from(is_start));
                    Some(if is_start && count.get() == nth { 0 } else { octet })
                });
                let result = manage_while(&mut link, site, Goal::Rotate, |link| {
                    assert!(poll(link, 1).is_some(), "{from}, {nth}")
                });
                assert_eq!(result, Ok(Success::Rotated), "{from}, {nth}");
                let [master, field] = records(&mut link, site);
                assert!(master.key == field.key && master.rotations >= 1);
                if seen.get() < nth {
                    assert!(nth > 20);
                    break;
                }
            }
        }
    }
}

#[test]
fn a_rekey_that_falls_due_between_slow_polls_does_not_hold_the_next_one_up() {
    let mut too_slow = Vec::new();
    for first in 2820..2840 {
        let mut link = aged(LinkSpec::new(Dnp3, Suite::Compact, 1200), seconds(first));
        let mut took = Vec::new();
        for _ in 0..6 {
            let next_at = link.now() + seconds(20);
            took.push(poll(&mut link, 1).unwrap());
            link.run_for(next_at.since(link.now()));
        }
        assert_eq!(link.sessions_opened(1), 1);
        let added = (*took.iter().max().unwrap() - *took.iter().min().unwrap())
            .div_duration_f64(link.settings(Master).ciphertext.character_time());
        too_slow.extend((added > MAX_ADDED_CHARACTERS).then_some((first, added)));
    }
    assert_eq!(too_slow, []);
}

#[test]
fn dead_sites_do_not_take_the_fragments_that_live_ones_need() {
    let mut link = aged(drops(ModbusRtu, Suite::Compact, 1200, 12).half_duplex(), seconds(2500));
    (1..=9).for_each(|station| link.power_off(station));
    let added = across_rekeys(&mut link, &[10, 11, 12], vec![10, 11, 12]);
    assert!(added <= MAX_ADDED_CHARACTERS, "{added} at {:?}", link.now());
}

#[test]
fn an_unpolled_site_gets_a_renewed_group_though_its_beg_was_half_sent() {
    let spec = drops(ModbusRtu, Suite::Compact, 9600, 3).with_broadcast(Broadcast::PerSite);
    let mut link = aged(spec, seconds(2865));
    let opened = Event::Protocol(sspp::Event::SessionOpened(unit(&link, 2)));
    while !reported(&mut link, 0, opened) {
        poll(&mut link, 1).unwrap();
    }
    revoke(&mut link, 3);
    let end = link.now() + seconds(60);
    poll_flat_out(&mut link, &[1], |link| link.now() > end);
    let frame = crate::broadcast::broadcast(ModbusRtu);
    assert_eq!(crate::broadcast::send_and_count(&mut link, &frame), [1, 1, 0]);
}

#[test]
fn a_request_is_answered_though_the_device_died_during_a_rekey() {
    for (baud, polls) in [(1200, 3), (1200, 10), (9600, 3), (9600, 10)] {
        let mut link = aged(LinkSpec::new(Dnp3, Suite::Compact, baud).half_duplex(), seconds(2865));
        while !octets(&link.take_carried(Master)).starts_with(&FRAGMENT_STARTS[0]) {
            poll(&mut link, 1).unwrap();
        }
        (0..polls).for_each(|_| assert!(poll(&mut link, 1).is_some()));
        let poll_in_vain = |link: &mut Link| {
            link.send(Master, &request_to(Dnp3, address_of(1), 1));
            link.run_for(seconds(1));
        };
        (0..12).for_each(|_| poll_in_vain(&mut link));
        let result = manage_while(&mut link, 1, Goal::Ping, poll_in_vain);
        assert!(result.is_ok(), "{baud}, {polls}: {result:?}");
    }
}

#[test]
fn an_unpolled_site_is_managed_and_rekeyed_though_keying_up_takes_longer_than_any_gap() {
    for baud in [1200, 9600] {
        let spec = drops(ModbusRtu, Suite::Compact, baud, 2).keyed(ms(100), ms(5));
        let mut link = aged(spec, seconds(2800));
        (0..40).for_each(|_| assert!(poll(&mut link, 1).is_some()));
        let result =
            manage_while(&mut link, 2, Goal::Ping, |link| assert!(poll(link, 1).is_some()));
        assert!(result.is_ok(), "{baud}: {result:?}");
        across_rekeys(&mut link, &[1], vec![2]);
        assert!(link.now().since(Instant::ORIGIN) < seconds(3080), "{baud}");
        assert_eq!(link.collisions(), 0);
    }
}

#[apply(in_usual_suites)]
fn a_site_that_restarts_between_its_ack_and_the_last_of_beg_costs_one_poll(suite: Suite) {
    let spec = drops(Dnp3, suite, 9600, 1).half_duplex();
    let mut link = polled(spec.with(|it| it.session.session_lifetime = seconds(100)));
    while link.sessions_opened(Master) == 0 {
        assert!(poll(&mut link, 1).is_some());
    }
    restart(&mut link, 1);
    assert_eq!([0; 2].map(|_| poll(&mut link, 1).is_some()), [false, true]);
}
