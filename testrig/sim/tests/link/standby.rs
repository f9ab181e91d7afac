//! A line with two master units.

use sspp::PresharedKey;
use sspp::management::{ManagementRole, Rotation, enrolment_tag};
use sspp_appliance::keys::{Enrolment, TaggedShare};

use crate::common::*;
use crate::line::*;
use crate::operator::*;

const PRIMARY: usize = 0;
const SCADA_TIMEOUT: Duration = Duration::from_secs(1);

/// On four wires the two masters do not hear each other, and on two they may or may not.
fn lines(protocol: ProtocolId, suite: Suite, baud: u32) -> Vec<LinkSpec> {
    let mut lines = every_line(protocol, suite, baud);
    let mut apart = drops(protocol, suite, baud, 3).half_duplex();
    apart.bus.masters_are_apart = true;
    lines.push(apart);
    lines.into_iter().map(LinkSpec::with_standby).collect()
}

fn standby(link: &Link) -> usize {
    link.stations().end - 1
}

fn sites(link: &Link) -> std::ops::Range<usize> {
    1..standby(link)
}

pub fn poll_from(link: &mut Link, master: usize, site: usize, timeout: Duration) -> bool {
    let (protocol, start) = (link.settings(Master).protocol, link.now());
    let serial = start.since(Instant::ORIGIN).as_millis() as u16;
    let [request, response] =
        [request_to, response_from].map(|it| it(protocol, address_of(site), serial));
    let gap = link.settings(Master).plaintext.characters(4) + ms(5);
    link.send(master, &request);
    let is_answered = link.run_until_frame(site, &request, start + timeout) && {
        link.run_for(gap);
        link.send(site, &response);
        link.run_until_frame(master, &response, start + timeout)
    };
    link.run_for(gap);
    is_answered
}

/// How many polls each site loses.
fn rounds(link: &mut Link, master: usize, count: usize, timeout: Duration) -> Vec<usize> {
    let mut lost = vec![0; sites(link).len()];
    for site in sites(link).cycle().take(count * lost.len()) {
        lost[site - 1] += usize::from(!poll_from(link, master, site, timeout));
    }
    lost
}

fn loses_none(link: &mut Link, master: usize, count: usize) -> bool {
    rounds(link, master, count, TIMEOUT).iter().all(|&lost| lost == 0)
}

fn polled_by(master: usize, spec: LinkSpec) -> Link {
    let mut link = Link::running(spec);
    rounds(&mut link, master, 2, TIMEOUT);
    link.run_for(seconds(3));
    assert!(loses_none(&mut link, master, 2));
    for station in link.stations() {
        link.take_heard(station);
        link.take_carried(station);
    }
    link
}

fn manage_from(
    link: &mut Link,
    (master, site): (usize, usize),
    goal: Goal,
    mut meanwhile: impl FnMut(&mut Link),
) -> Result<Success, Failure> {
    let peer = link.address_at(master, site);
    let id = link.operate(master, |engine, _| engine.request(peer, goal)).unwrap();
    let gives_up_at = link.now() + seconds(300);
    loop {
        assert!(link.now() < gives_up_at, "the request never ended");
        meanwhile(link);
        if let Some(result) = result_of(link, id) {
            return result;
        }
    }
}

fn idly(link: &mut Link) {
    link.run_for(ms(50));
}

#[apply(in_usual_suites)]
fn an_idle_standby_is_silent_and_costs_no_poll_however_the_sites_fare(suite: Suite) {
    for spec in lines(ModbusRtu, suite, 19_200) {
        let mut link =
            polled_by(PRIMARY, spec.with(|it| it.session.session_lifetime = seconds(20)));
        let idle = standby(&link);
        // It then has a session, which runs out.
        assert!(manage_from(&mut link, (idle, 1), Goal::Ping, idly).is_ok());
        link.take_carried(idle);
        for _ in 0..30 {
            assert!(loses_none(&mut link, PRIMARY, 2));
            link.run_for(seconds(1));
        }
        restart(&mut link, 1);
        link.run_for(seconds(40));
        assert!(rounds(&mut link, PRIMARY, 3, TIMEOUT).iter().all(|&lost| lost <= 1));
        let health = link.health(idle);
        assert!(health.is_standing_by && health.other_master_quiet < Some(seconds(1)));
        assert_eq!((health.first_diagnosis(), health.counts.refused), (None, 0));
        assert_eq!(link.health(1).first_diagnosis(), None);
        link.shut_down(idle);
        link.run_for(seconds(1));
        assert_eq!((link.take_carried(idle), link.take_heard(idle)), (vec![], vec![]));
    }
}

#[test]
fn either_takes_over_in_mid_poll_with_at_most_one_poll_lost_for_each_site() {
    let speeds = [(9600, SCADA_TIMEOUT), (1200, seconds(3))];
    for ((baud, timeout), protocol) in
        speeds.into_iter().flat_map(|it| [Dnp3, ModbusRtu, Iec101].map(|p| (it, p)))
    {
        for spec in [Suite::Ctr, CUT_THROUGH, Suite::CompactDelta]
            .map(|it| lines(protocol, it, baud))
            .concat()
        {
            let mut link = polled_by(PRIMARY, spec);
            for (old, new) in [(PRIMARY, standby(&link)), (standby(&link), PRIMARY)] {
                link.send(old, &request_to(protocol, address_of(1), 7));
                link.run_for(link.settings(old).ciphertext.characters(22));
                link.power_off(old);
                link.run_for(timeout);
                let lost = rounds(&mut link, new, 4, timeout);
                assert!(lost.iter().all(|&lost| lost <= 1), "{lost:?} on {}", link.settings(new));
                link.take_carried(old);
                link.power_on(old);
                assert!(loses_none(&mut link, new, 10), "{}", link.settings(new));
                assert_eq!(link.take_carried(old), [], "the one that is back stays silent");
            }
        }
    }
}

#[test]
fn a_takeover_in_the_middle_of_a_rotation_needs_no_key_of_the_other() {
    for spec in lines(Dnp3, Suite::Compact, 9600) {
        for cut_ms in (0..900).step_by(110) {
            let mut link = polled_by(PRIMARY, spec.clone());
            link.run_for(seconds(11));
            submit(&mut link, 1, Goal::Rotate);
            link.run_for(ms(cut_ms));
            link.power_off(PRIMARY);
            link.run_for(SCADA_TIMEOUT);
            let new = standby(&link);
            assert!(rounds(&mut link, new, 3, SCADA_TIMEOUT).iter().all(|&lost| lost <= 1));
            link.power_on(PRIMARY);
            rounds(&mut link, PRIMARY, 3, TIMEOUT);
            assert!(loses_none(&mut link, PRIMARY, 1));
        }
    }
}

#[apply(in_usual_suites)]
fn two_masters_that_poll_in_turn_each_get_their_own_replies(suite: Suite) {
    for spec in [Dnp3, ModbusRtu, Iec101].map(|protocol| lines(protocol, suite, 9600)).concat() {
        let mut link = polled_by(PRIMARY, spec);
        let masters = [standby(&link), PRIMARY];
        rounds(&mut link, masters[0], 2, TIMEOUT);
        for (&master, &other) in masters.iter().zip(masters.iter().rev()).cycle().take(10) {
            link.take_heard(other);
            assert!(loses_none(&mut link, master, 1), "{}", link.settings(master));
            assert_eq!(link.take_heard(other), []);
        }
    }
}

#[test]
fn a_slow_reply_goes_to_the_unit_that_asked_and_an_unsolicited_frame_to_the_last_that_polled() {
    let mut link = polled_by(PRIMARY, LinkSpec::new(Dnp3, Suite::Compact, 9600).with_standby());
    let other = standby(&link);
    for (master, outstation) in [(PRIMARY, 5), (other, 6)] {
        let request = request_to(Dnp3, outstation, 1);
        link.send(master, &request);
        assert!(link.hears(1, &request, TIMEOUT));
    }
    let unsolicited = dnp3::frame(0x44, 1, 5, &[0xC0, 0xF0, 0x82, 0, 0]);
    let replies = [5, 6].map(|outstation| response_from(Dnp3, outstation, 1));
    for (frame, master) in [(&replies[0], PRIMARY), (&replies[1], other), (&unsolicited, other)] {
        link.send(1, frame);
        assert!(link.hears(master, frame, TIMEOUT));
    }
    link.run_for(seconds(1));
    assert_eq!([PRIMARY, other].map(|at| heard(&mut link, at)), [NOTHING; 2]);
}

#[test]
fn a_site_that_has_restarted_finds_the_master_unit_that_is_polling() {
    let unsolicited = dnp3::frame(0x44, 1, address_of(1), &[0xC0, 0xF0, 0x82, 0, 0]);
    for spec in lines(Dnp3, Suite::Compact, 9600) {
        for active in [PRIMARY, spec.standby().unwrap()] {
            let mut link = polled_by(active, spec.clone());
            restart(&mut link, 1);
            link.run_for(seconds(1));
            link.send(1, &unsolicited);
            assert!(link.hears(active, &unsolicited, TIMEOUT), "{}", link.settings(active));
        }
    }
}

/// The polls that the primary loses while the standby does this at every site.
fn cost_of(goal: Goal, link: &mut Link, (pause, timeout): (Duration, Duration)) -> usize {
    let (idle, mut lost) = (standby(link), 0);
    let mut polled = sites(link).cycle();
    let mut poll = |link: &mut Link| {
        lost += usize::from(!poll_from(link, PRIMARY, polled.next().unwrap(), timeout));
        link.run_for(pause);
    };
    (0..40).for_each(|_| poll(link));
    for site in sites(link) {
        let result = manage_from(link, (idle, site), goal, &mut poll);
        assert!(result.is_ok(), "{result:?} on {}", link.settings(idle));
    }
    (0..3).for_each(|_| poll(link));
    assert!(link.health(idle).is_standing_by && heard(link, idle).is_empty());
    lost
}

#[test]
fn the_standby_is_proved_and_rotated_while_the_primary_polls() {
    for (baud, timeout, pause) in
        [(9600, SCADA_TIMEOUT, seconds(1)), (1200, seconds(3), seconds(8))]
    {
        for spec in [Dnp3, ModbusRtu].map(|protocol| lines(protocol, Suite::Compact, baud)).concat()
        {
            let are_apart = !spec.bus.two_wire || spec.bus.masters_are_apart;
            let mut link = polled_by(PRIMARY, spec);
            let ([before, _], site_count) = (records(&mut link, 1), sites(&link).len());
            for goal in [Goal::Ping, Goal::Rotate] {
                let in_pauses = cost_of(goal, &mut link, (pause, timeout));
                let flat_out = cost_of(goal, &mut link, (Duration::ZERO, timeout));
                println!(
                    "{goal:?}: {in_pauses} and {flat_out} lost, apart {are_apart}: {}",
                    link.settings(Master)
                );
                assert_eq!(in_pauses, 0);
                let on_two_wires = if baud == 1200 && goal == Goal::Rotate { 2 } else { 0 };
                assert!(flat_out <= site_count * if are_apart { 4 } else { on_two_wires });
            }
            let [at_primary, at_site] = records(&mut link, 1);
            assert_eq!((at_primary, &at_site.key), (before.clone(), &before.key));
            assert_eq!(at_site.standby.unwrap().rotations, 2);
        }
    }
}

#[test]
fn broadcasts_work_from_either() {
    let frame = request_to(ModbusRtu, 0, 1);
    for mode in MODES {
        let spec = drops(ModbusRtu, Suite::Compact, 9600, 3).with_broadcast(mode).with_standby();
        let mut link = polled_by(PRIMARY, spec);
        for master in [standby(&link), PRIMARY, standby(&link)] {
            // The other sites get its group though it does not poll them.
            poll_from(&mut link, master, 1, TIMEOUT);
            link.run_for(seconds(4));
            link.send(master, &frame);
            link.run_for(seconds(1));
            assert!(sites(&link).all(|site| heard(&mut link, site) == frame));
        }
    }
}

#[apply(in_usual_suites)]
fn a_command_cannot_be_replayed_from_one_to_the_other(suite: Suite) {
    let mut link = polled_by(PRIMARY, drops(Dnp3, suite, 9600, 2).with_standby());
    let (other, command) = (standby(&link), request_to(Dnp3, address_of(1), 9));
    rounds(&mut link, other, 2, TIMEOUT);
    link.run_for(seconds(2));
    link.take_carried(PRIMARY);
    link.set_tap(PRIMARY, |_| None);
    link.send(PRIMARY, &command);
    link.run_for(ms(150));
    let mut wiretap = sspp_sim::wiretap::Wiretap::new(&link.settings(PRIMARY).session, PRIMARY);
    let message = link.take_carried(PRIMARY).into_iter().find_map(|it| wiretap.push(it)).unwrap();
    let (master_bits, site_bits) = Dnp3.properties().standby_bits;
    let as_others = message.readdressed(site_bits, master_bits, true).encode();
    for (octets, count) in
        [(&as_others, 0), (&message.encode(), 1), (&as_others, 0), (&message.encode(), 0)]
    {
        link.inject(other, octets);
        link.run_for(ms(300));
        assert_eq!(count_of(&command, &heard(&mut link, 1)), count);
    }
}

/// Returns the key that the new unit would make.
fn enrol(
    link: &mut Link,
    (by, site): (usize, usize),
    is_tagged: bool,
) -> Result<KeyRecord, Failure> {
    let (new, peer) = (standby(link) - by, link.address_at(by, site));
    let key = PresharedKey::new(&link.disk(by).records[&peer].key).unwrap();
    let pair = Rotation::with_secret(&[7; 32]).unwrap();
    let tag = if is_tagged { enrolment_tag(&key, &[pair.share()]).unwrap() } else { [0; 16] };
    let enrolment = Enrolment { new_master: TaggedShare { share: pair.share(), tag }, date_s: 0 };
    let polling = |link: &mut Link| assert!(poll_from(link, by, site, TIMEOUT));
    let result = manage_from(link, (by, site), Goal::Enrol(enrolment), polling)?;
    let Success::Enrolled(TaggedShare { share, tag }) = result else { panic!("{result:?}") };
    assert_eq!(tag, enrolment_tag(&key, &[pair.share(), share]).unwrap());
    let ends = (unit(link, new), link.address_at(new, site));
    Ok(KeyRecord::new(pair.first_key(ManagementRole::Client, ends, &share).unwrap().unwrap(), 0))
}

#[test]
fn either_revokes_the_other_and_enrols_a_new_one_while_it_polls() {
    for spec in lines(ModbusRtu, Suite::Compact, 9600) {
        for (by, other) in [(PRIMARY, spec.standby().unwrap()), (spec.standby().unwrap(), PRIMARY)]
        {
            let mut link = polled_by(other, spec.clone());
            link.disk(1).task_time = ms(400);
            rounds(&mut link, by, 2, TIMEOUT);
            let polling = |link: &mut Link| assert!(poll_from(link, by, 1, TIMEOUT));
            assert_eq!(
                manage_from(&mut link, (by, 1), Goal::Revoke, polling),
                Ok(Success::Revoked)
            );
            let status = manage_from(&mut link, (by, 1), Goal::Status, idly);
            assert!(matches!(status, Ok(Success::Status(far)) if !far.has_other_master));
            for _ in 0..2 {
                assert!(
                    !(0..3).any(|_| poll_from(&mut link, other, 1, TIMEOUT)),
                    "its open session too"
                );
                restart(&mut link, 1);
            }
            link.power_off(other);
            link.run_for(TIMEOUT);
            rounds(&mut link, by, 2, TIMEOUT);
            assert_eq!(
                enrol(&mut link, (by, 1), false),
                Err(Failure::FarKeys(KeyFault::OutOfStep))
            );
            let (key, peer) = (enrol(&mut link, (by, 1), true).unwrap(), link.address_at(other, 1));
            link.disk(other).records.insert(peer, key);
            link.power_on(other);
            for _ in 0..2 {
                for master in [other, by] {
                    assert!((0..2).any(|_| poll_from(&mut link, master, 1, TIMEOUT)));
                }
                restart(&mut link, 1);
            }
        }
    }
}

#[test]
fn a_stream_changes_master_with_no_loss_reported() {
    let spec = LinkSpec::new(ProtocolId::Transparent, Suite::Compact, 9600).with_standby();
    for mut link in both_duplexes(spec).map(Link::running) {
        for master in [PRIMARY, 2, 2, PRIMARY, 2] {
            for (from, to) in [(master, 1), (1, master)] {
                link.send(from, b"hello");
                assert!(link.hears(to, b"hello", TIMEOUT));
                link.run_for(seconds(1));
            }
        }
        assert!(link.stations().all(|station| drops_at(&mut link, station).is_empty()));
    }
}

#[test]
fn a_stream_from_the_other_master_does_not_wait_out_its_own_pause() {
    let spec = LinkSpec::new(ProtocolId::Transparent, Suite::Compact, 9600).with_standby();
    let mut link = Link::running(spec);
    for (master, limit) in [(2, TIMEOUT), (PRIMARY, TIMEOUT), (2, ms(300)), (PRIMARY, ms(300))] {
        link.run_for(seconds(2));
        for from in [2 - master, master] {
            link.send(from, b"hello");
            assert!(link.hears(1, b"hello", limit));
        }
    }
}

#[test]
fn a_takeover_with_a_session_that_the_site_has_lost_costs_one_poll() {
    for timeout in (3000..8000).step_by(250).map(ms) {
        let spec = drops(ModbusRtu, Suite::Compact, 1200, 3).with_standby();
        let mut link = polled_by(PRIMARY, spec);
        let new = standby(&link);
        assert!(manage_from(&mut link, (new, 1), Goal::Ping, idly).is_ok());
        restart(&mut link, 1);
        rounds(&mut link, PRIMARY, 3, TIMEOUT);
        link.power_off(PRIMARY);
        link.run_for(TIMEOUT);
        assert!(!poll_from(&mut link, new, 1, timeout));
        // No call to another site delays the retry.
        assert!(poll_from(&mut link, new, 1, ms(1000)), "{timeout:?}");
    }
}

#[test]
fn a_dead_site_does_not_keep_the_new_master_unit_from_calling_the_others() {
    let mut link = polled_by(PRIMARY, drops(ModbusRtu, Suite::Compact, 9600, 3).with_standby());
    let new = standby(&link);
    [PRIMARY, 1].into_iter().for_each(|station| link.power_off(station));
    assert!(!(0..3).any(|_| poll_from(&mut link, new, 1, TIMEOUT)));
    let sessions = link.health(new).sites.into_iter().map(|site| site.has_session);
    assert_eq!(Vec::from_iter(sessions), [false, true, true]);
}

#[test]
fn a_takeover_answers_the_call_that_a_restarted_site_made_long_before() {
    let unsolicited = dnp3::frame(0x44, 1, address_of(1), &[0xC0, 0xF0, 0x82, 0, 0]);
    for spec in lines(Dnp3, Suite::Compact, 9600) {
        let mut link = polled_by(PRIMARY, spec);
        let other = standby(&link);
        rounds(&mut link, other, 3, TIMEOUT);
        restart(&mut link, 1);
        link.run_for(seconds(1));
        link.send(1, &unsolicited);
        assert!(link.hears(other, &unsolicited, TIMEOUT));
        assert!(loses_none(&mut link, other, 2));
        link.power_off(other);
        link.run_for(TIMEOUT);
        assert!(loses_none(&mut link, PRIMARY, 2), "{}", link.settings(PRIMARY));
    }
}

#[test]
fn a_takeover_tries_both_keys_of_its_own_unfinished_rotation_at_once() {
    for spec in lines(Dnp3, Suite::Compact, 9600) {
        let mut link = polled_by(PRIMARY, spec);
        let new = standby(&link);
        let (peer, old_key) = (link.address_at(new, 1), KeyRecord::new([9; 32].into(), 0).key);
        let record = link.disk(new).records.get_mut(&peer).unwrap();
        let key = std::mem::replace(&mut record.key, old_key);
        record.next = Some(NextKey { key, made_at_s: 0, purpose: Purpose::Rotation });
        restart(&mut link, new);
        // Its calls back off meanwhile.
        link.power_off(1);
        assert!(manage_from(&mut link, (new, 1), Goal::Ping, idly).is_err());
        link.power_on(1);
        rounds(&mut link, PRIMARY, 2, TIMEOUT);
        link.power_off(PRIMARY);
        link.run_for(TIMEOUT);
        assert!(poll_from(&mut link, new, 1, seconds(2)), "{}", link.settings(new));
    }
}

#[test]
fn a_late_poll_from_before_the_other_masters_turn_casts_no_doubt_on_a_reply() {
    let mut link = polled_by(PRIMARY, drops(ModbusRtu, Suite::Compact, 1200, 1).with_standby());
    let other = standby(&link);
    link.send(other, &request_to(ModbusRtu, address_of(1), 1));
    link.run_for(seconds(10));
    rounds(&mut link, PRIMARY, 2, TIMEOUT);
    assert!(poll_from(&mut link, other, 1, TIMEOUT));
}

#[test]
fn the_other_masters_stream_does_not_revive_a_stale_message() {
    let spec = LinkSpec::new(ProtocolId::Transparent, Suite::Ctr, 9600).with_standby();
    let mut link = Link::running(spec);
    restart(&mut link, PRIMARY);
    link.run_for(seconds(2));
    // It waits for a second call, and states that in a message of type 28.
    link.set_tap(PRIMARY, |_| None);
    link.send(PRIMARY, b"stale");
    link.run_for(ms(300));
    lose(&mut link, Master, 0x28, 1);
    link.run_for(ms(1200));
    let held = link.take_messages(PRIMARY).pop().unwrap();
    link.clear_tap(PRIMARY);
    link.send(2, b"fresh");
    link.run_for(ms(1800));
    link.send(2, b"fresh");
    link.run_for(ms(150));
    link.inject(PRIMARY, &held);
    link.run_for(seconds(3));
    assert_eq!(heard(&mut link, 1), b"freshfresh");
    assert_eq!(drops_at(&mut link, 1), [DropReason::Expired(Side::Plaintext)]);
}

#[test]
fn a_takeover_as_its_session_runs_out_costs_at_most_one_poll() {
    let pair = LinkSpec::new(ModbusRtu, Suite::Compact, 1200).with_standby();
    for spec in both_duplexes(pair.with(|it| it.session.session_lifetime = seconds(200))) {
        for idle in (190_000..200_000).step_by(250).map(ms) {
            let mut link = polled_by(PRIMARY, spec.clone());
            assert!(manage_from(&mut link, (2, 1), Goal::Ping, idly).is_ok());
            link.run_for(idle - seconds(10));
            link.power_off(PRIMARY);
            link.run_for(seconds(10));
            assert!(rounds(&mut link, 2, 3, seconds(8))[0] <= 1, "{idle:?}");
        }
    }
}

#[test]
fn masters_that_poll_in_turn_still_report_unanswered_calls() {
    let mut link = polled_by(PRIMARY, drops(Dnp3, Suite::Compact, 9600, 1).with_standby());
    let (other, peer) = (standby(&link), link.address_at(2, 1));
    link.disk(other).records.insert(peer, KeyRecord::new([9; 32].into(), 0));
    restart(&mut link, other);
    for _ in 0..3 {
        link.send(other, &request_to(Dnp3, address_of(1), 1));
        link.run_for(ms(400));
        assert!(poll_from(&mut link, PRIMARY, 1, TIMEOUT));
        link.run_for(seconds(4));
    }
    assert!(reported(&mut link, other, Event::Protocol(sspp::Event::HandshakeUnanswered(peer))));
}

fn recorded_from_site(link: &mut Link, work: impl FnOnce(&mut Link)) -> Vec<u8> {
    link.take_carried(1);
    work(link);
    link.take_carried(1).into_iter().map(|(_, octet)| octet).collect()
}

#[test]
fn replays_of_the_other_master_units_traffic_stop_no_frame() {
    let mut link = polled_by(2, LinkSpec::new(Dnp3, Suite::Ctr, 1200).with_standby());
    let reply = recorded_from_site(&mut link, |link| assert!(poll_from(link, 2, 1, TIMEOUT)));
    let response = recorded_from_site(&mut link, |link| {
        assert!(manage_from(link, (2, 1), Goal::Ping, idly).is_ok());
    });
    link.power_off(2);
    rounds(&mut link, PRIMARY, 3, TIMEOUT);
    link.take_heard(1);

    let command = request_to(Dnp3, address_of(1), 9);
    for second in 0..30 {
        link.inject(1, &response);
        link.run_for(ms(600));
        if second >= 20 && second % 4 == 0 {
            link.send(PRIMARY, &command);
        }
        link.run_for(ms(400));
    }
    link.run_for(seconds(2));
    assert_eq!(heard(&mut link, 1), command.repeat(3));

    link.inject(1, &reply);
    link.run_for(seconds(1));
    restart(&mut link, 1);
    let unsolicited = dnp3::frame(0x44, 1, address_of(1), &[0xC0, 0xF0, 0x82, 0, 0]);
    assert!((0..4).any(|_| {
        link.send(1, &unsolicited);
        link.hears(PRIMARY, &unsolicited, seconds(5))
    }));
}
