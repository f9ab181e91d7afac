//! Changing settings over the line.

use sspp_appliance::config::remote::parse_assignment;
use sspp_appliance::engine::{Change, Parameter, Settings, Stage, Step, Task, Values, Verdict};
use sspp_appliance::rollout::{self, Missed, Progress, Rollout, Scope, Silence, with_protection};

use crate::common::*;
use crate::line::*;
use crate::operator::*;

const SCADA_TIMEOUT: Duration = Duration::from_secs(1);
/// Longer than any trial on these lines.
const SETTLING_TIME: Duration = Duration::from_secs(600);

/// `ssppctl set`. `meanwhile` passes the time, and returns false to kill it.
struct Operator<'a> {
    link: &'a mut Link,
    meanwhile: &'a mut dyn FnMut(&mut Link) -> bool,
    is_dead: bool,
    /// So that one that is dead runs out of patience.
    skipped: Duration,
    told: Vec<Progress>,
}

impl Operator<'_> {
    fn until<T>(&mut self, mut poll: impl FnMut(&mut Link) -> Option<T>) -> Result<T, Silence> {
        while !self.is_dead {
            if let Some(outcome) = poll(self.link) {
                return Ok(outcome);
            }
            self.is_dead = !(self.meanwhile)(self.link);
        }
        self.skipped += SETTLING_TIME;
        Err("killed".into())
    }
}

impl rollout::Master for Operator<'_> {
    fn ask_own(&mut self, task: Task) -> Result<Verdict, Silence> {
        self.until(|link| link.operate(Master, |engine, now| engine.change(task, now)))
    }

    fn ask_site(&mut self, site: Address, change: Change) -> Result<Verdict, Silence> {
        let goal = Goal::Change(change);
        let id =
            self.until(|link| link.operate(Master, |engine, _| engine.request(site, goal)).ok())?;
        match self.until(|link| result_of(link, id))? {
            Ok(Success::Changed(verdict)) => Ok(verdict),
            other => Err(format!("{other:?}")),
        }
    }

    fn pause(&mut self, time: Duration) {
        let until = self.link.now() + time;
        self.until(|link| (link.now() >= until).then_some(())).ok();
    }

    fn clock(&self) -> Duration {
        self.link.now().since(Instant::ORIGIN) + self.skipped
    }

    fn tell(&mut self, _: Option<Address>, progress: Progress) {
        self.told.push(progress);
    }
}

fn running(link: &mut Link, station: usize) -> Settings {
    link.operate(station, |engine, _| engine.settings().clone())
}

fn values(link: &mut Link, words: &str) -> Values {
    let session = running(link, 0).session;
    let given = words.split(' ').map(|word| parse_assignment(word).unwrap()).collect();
    with_protection(given, (session.suite, session.data_tag_len()))
}

fn set_while(
    link: &mut Link,
    site: Option<usize>,
    words: &str,
    meanwhile: &mut dyn FnMut(&mut Link) -> bool,
) -> (Missed, Vec<Progress>) {
    let (values, own) = (values(link, words), Values::of(&running(link, 0)));
    let chosen = link.stations().skip(1).filter(|&at| site.is_none_or(|site| site == at));
    let sites = Vec::from_iter(chosen.map(|at| unit(link, at)));
    let scope = if site.is_some() { Scope::Sites } else { Scope::Line };
    let mut master =
        Operator { link, meanwhile, is_dead: false, skipped: Duration::ZERO, told: vec![] };
    let missed =
        Rollout { master: &mut master, own, scope, sites: &sites, is_dry_run: false }.run(values);
    (missed, master.told)
}

fn idly(link: &mut Link) -> bool {
    link.run_for(ms(20));
    true
}

fn set(link: &mut Link, words: &str) -> Missed {
    set_while(link, None, words, &mut idly).0
}

fn poll_in(link: &mut Link, site: usize, timeout: Duration) -> bool {
    crate::standby::poll_from(link, 0, site, timeout)
}

/// How many polls each site loses before it answers one.
fn polls_to_answer(link: &mut Link) -> Vec<usize> {
    let sites = link.stations().skip(1);
    let lost = |site| (0..40).position(|_| poll_in(link, site, seconds(3))).unwrap_or(usize::MAX);
    sites.map(lost).collect()
}

fn installed(spec: LinkSpec) -> Link {
    let mut link = Link::running(spec);
    link.write_configs();
    link.stations().for_each(|at| link.disk(at).task_time = ms(30));
    polls_to_answer(&mut link);
    link.run_for(seconds(2));
    link
}

fn has(settings: &Settings, values: Values) -> bool {
    values.without(Values::of(settings)).is_empty()
}

#[track_caller]
fn assert_all_have(link: &mut Link, words: &str) {
    let values = values(link, words);
    link.run_for(seconds(4));
    for station in link.stations() {
        let stored = link.disk(station).settings().unwrap();
        assert!(has(&running(link, station), values) && has(&stored, values), "{stored}");
        assert!(
            stored.second_speed.is_none()
                && stored.peers.iter().all(|it| it.protections.is_empty())
        );
    }
    assert!(polls_to_answer(link).iter().all(|&lost| lost <= 1));
}

fn restart_all(link: &mut Link) {
    link.stations().for_each(|station| restart(link, station));
    link.run_for(seconds(2));
}

#[test]
fn a_polled_line_changes_suite_with_at_most_one_poll_lost_for_each_site() {
    let moves = [
        (Suite::Ctr, "suite=compact"),
        (Suite::Pe, "suite=compact-delta"),
        (Suite::Compact, "suite=compact-cut-through tag_bytes=12"),
    ];
    for (protocol, (old, words)) in
        [Dnp3, ModbusRtu].into_iter().flat_map(|it| moves.map(|m| (it, m)))
    {
        for (spec, pause) in
            every_line(protocol, old, 9600).into_iter().flat_map(|it| [(it.clone(), 0), (it, 300)])
        {
            let mut link = installed(spec);
            let (mut sites, mut lost) =
                (link.stations().skip(1).cycle(), vec![0; link.stations().len()]);
            let mut polling = |link: &mut Link| {
                let site = sites.next().unwrap();
                lost[site] += usize::from(!poll_in(link, site, SCADA_TIMEOUT));
                link.run_for(ms(pause));
                true
            };
            (0..12).for_each(|_| assert!(polling(&mut link)));
            let (missed, told) = set_while(&mut link, None, words, &mut polling);
            (0..9).for_each(|_| assert!(polling(&mut link)));
            let line = format!("{words}, pause {pause}, on {}", link.settings(Master));
            assert_eq!(missed, [], "{line}: {told:?}");
            assert!(lost.iter().all(|&lost| lost <= 1), "{lost:?}: {line}");
            assert_all_have(&mut link, words);
            restart_all(&mut link);
            assert_all_have(&mut link, words);
        }
    }
}

#[test]
fn every_other_setting_is_changed_and_kept() {
    let words = "broadcast=signed lifetime_s=900 max_delay_ms=4000 quiet_s=300 key_age_days=90 \
                 hold_off_ms=50 master_timeout_ms=2500 frame_pause_ms=25 frame_gap_ms=3 \
                 plaintext.baud=19200 framing=8E1 rts_lead_ms=12 rts_tail_ms=4 ciphertext.baud=4800";
    let mut link = installed(drops(ModbusRtu, Suite::Compact, 9600, 3).keyed(ms(8), ms(2)));
    assert_eq!(set(&mut link, words), []);
    assert_all_have(&mut link, words);
    assert!(reaches_all(&mut link));
    let writes = link.disk(1).writes;
    assert_eq!(set(&mut link, words), []);
    assert_eq!(link.disk(1).writes, writes);
    assert_eq!(set(&mut link, "master_timeout_ms=none broadcast=off"), []);
    assert_all_have(&mut link, "master_timeout_ms=none broadcast=off");
}

/// Whether each site's device gets a broadcast, once.
fn reaches_all(link: &mut Link) -> bool {
    let frame = request_to(ModbusRtu, 0, 1);
    link.run_for(seconds(5));
    link.stations().for_each(|station| drop(link.take_heard(station)));
    link.send(Master, &frame);
    link.run_for(seconds(2));
    link.stations().skip(1).all(|site| heard(link, site) == frame)
}

#[test]
fn a_site_that_is_down_keeps_its_suite_and_its_broadcasts_until_the_command_is_repeated() {
    for mode in MODES {
        let mut link = installed(drops(ModbusRtu, Suite::Ctr, 9600, 3).with_broadcast(mode));
        link.power_off(2);
        assert_eq!(set(&mut link, "suite=compact"), [Some(unit(&link, 2))]);
        for _ in 0..2 {
            link.power_on(2);
            assert!(polls_to_answer(&mut link).iter().all(|&lost| lost <= 1));
            let suites = link.health(Master).sites.into_iter().map(|it| it.protection.suite());
            assert!(suites.eq([Suite::Compact, Suite::Ctr, Suite::Compact]));
            assert!(reaches_all(&mut link));
            assert_eq!(link.health(Master).first_diagnosis(), None);
            restart(&mut link, 0);
        }
        assert_eq!(set(&mut link, "suite=compact"), []);
        assert_all_have(&mut link, "suite=compact tag_bytes=10");
        assert!(reaches_all(&mut link));
    }
}

#[test]
fn one_site_is_changed_by_itself() {
    let mut link = installed(drops(Dnp3, Suite::Pe, 9600, 2));
    assert_eq!(set_while(&mut link, Some(2), "suite=compact-delta", &mut idly).0, []);
    restart_all(&mut link);
    assert!(polls_to_answer(&mut link).iter().all(|&lost| lost <= 1));
    assert_eq!(polls_to_answer(&mut link), [0, 0]);
    let suites = [0, 1, 2].map(|at| running(&mut link, at).session.suite);
    assert_eq!(suites, [Suite::Pe, Suite::Pe, Suite::CompactDelta]);
}

fn configs(link: &mut Link) -> Vec<Option<String>> {
    link.stations().map(|station| link.disk(station).config.clone()).collect()
}

#[test]
fn a_speed_or_a_keying_time_that_does_not_work_is_undone() {
    for mut spec in every_line(Dnp3, Suite::Compact, 1200) {
        spec.bus.min_character_time = ms(4);
        let mut link = installed(spec);
        let (before, began_at) = (configs(&mut link), link.now());
        assert_eq!(set(&mut link, "ciphertext.baud=9600").len(), link.stations().len());
        assert!(link.now() < began_at + seconds(120), "{:?}", link.now().since(began_at));
        assert_all_have(&mut link, "ciphertext.baud=1200");
        assert_eq!(configs(&mut link), before);
        assert_eq!(set(&mut link, "ciphertext.baud=2400"), []);
        assert_all_have(&mut link, "ciphertext.baud=2400");
    }
    let mut spec = drops(Dnp3, Suite::Compact, 9600, 2).keyed(ms(30), ms(2));
    spec.bus.deaf_time = ms(25);
    let mut link = installed(spec);
    let before = configs(&mut link);
    for site in [None, Some(2)] {
        assert_ne!(set_while(&mut link, site, "rts_lead_ms=1", &mut idly).0, []);
        link.run_for(seconds(5));
        assert_all_have(&mut link, "rts_lead_ms=30");
        assert_eq!(configs(&mut link), before);
    }
}

#[test]
fn a_new_speed_stops_a_sites_polls_only_briefly() {
    for (old, new, timeout) in
        [(1200, 2400, seconds(3)), (9600, 19_200, SCADA_TIMEOUT), (9600, 1200, seconds(3))]
    {
        for spec in every_line(Dnp3, Suite::Compact, old) {
            let mut link = installed(spec);
            let mut sites = link.stations().skip(1).cycle();
            let (mut answered_at, mut longest) = (vec![link.now(); link.stations().len()], ms(0));
            let mut polling = |link: &mut Link| {
                let site = sites.next().unwrap();
                if poll_in(link, site, timeout) {
                    answered_at[site] = link.now();
                }
                longest = longest.max(link.now().since(answered_at[site]));
                true
            };
            let words = format!("ciphertext.baud={new}");
            let missed = set_while(&mut link, None, &words, &mut polling).0;
            (0..12).for_each(|_| assert!(polling(&mut link)));
            assert_eq!(missed, []);
            assert!(longest < seconds(13), "{longest:?} on {}", link.settings(Master));
        }
    }
}

#[test]
fn a_delay_limit_that_no_handshake_could_keep_is_undone() {
    let mut link = installed(LinkSpec::new(Dnp3, Suite::Compact, 9600));
    link.stations().for_each(|station| link.line(station).latency = ms(300));
    restart_all(&mut link);
    for site in [None, Some(1)] {
        assert_ne!(set_while(&mut link, site, "max_delay_ms=1000", &mut idly).0, []);
        link.run_for(seconds(10));
        assert_all_have(&mut link, "max_delay_ms=3000");
    }
}

#[test]
fn a_master_unit_with_an_old_config_finds_its_sites_by_the_same_command() {
    let mut link = installed(drops(Dnp3, Suite::Ctr, 9600, 2));
    let old = link.disk(Master).config.clone();
    assert_eq!(set(&mut link, "suite=compact"), []);
    link.disk(Master).config = old;
    restart(&mut link, 0);
    assert_eq!(set(&mut link, "suite=compact"), []);
    assert_all_have(&mut link, "suite=compact");
}

#[test]
fn the_speed_is_left_alone_unless_every_site_is_there() {
    let mut link = installed(drops(Dnp3, Suite::Compact, 9600, 3));
    link.power_off(3);
    assert_eq!(set(&mut link, "quiet_s=77 ciphertext.baud=19200").len(), 4);
    assert!(link.stations().all(|station| link.disk(station).writes == 0));
}

fn ask(link: &mut Link, step: Step, words: &str) -> Verdict {
    let values = words.split(' ').map(|word| parse_assignment(word).unwrap()).collect();
    match manage(link, 1, Goal::Change(Change { step, limit_s: 20, values })) {
        Ok(Success::Changed(verdict)) => verdict,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_site_itself_refuses_what_is_weaker_forbidden_or_untried() {
    use sspp_appliance::engine::Objection::*;
    use sspp_appliance::engine::Rejection;
    for (suite, words, about) in [
        (Suite::Ctr, "suite=2", Parameter::Suite),
        (Suite::Ctr, "suite=3", Parameter::Suite),
        (Suite::Cleartext, "suite=3-unkeyed", Parameter::Suite),
        (Suite::Compact, "suite=1", Parameter::Suite),
        (Suite::Ctr, "suite=compact", Parameter::TagBytes),
        (Suite::Ctr, "suite=compact tag_bytes=9", Parameter::TagBytes),
        (Suite::Ctr, "broadcast=group", Parameter::Broadcast),
    ] {
        let mut link = installed(drops(Dnp3, suite, 19_200, 1));
        for step in [Step::Check, Step::Try, Step::Keep] {
            assert_eq!(ask(&mut link, step, words), Err(Rejection(Weaker, Some(about))), "{words}");
        }
    }
    let mut link = installed(drops(Dnp3, Suite::Ctr, 19_200, 1));
    assert_eq!(ask(&mut link, Step::Keep, "quiet_s=9"), Err(NotOnTrial.into()));
    let unkeyed = Err(Rejection(Invalid, Some(Parameter::RtsLeadMs)));
    assert_eq!(ask(&mut link, Step::Try, "rts_lead_ms=9"), unkeyed);
    assert_eq!(ask(&mut link, Step::Try, "quiet_s=9"), Ok(Stage::Staged));
    assert_eq!(ask(&mut link, Step::Try, "quiet_s=8"), Err(Busy.into()));
    link.run_for(seconds(21));
    assert_eq!(ask(&mut link, Step::Keep, "quiet_s=9"), Err(NotOnTrial.into()));
    link.disk(1).config.as_mut().unwrap().insert_str(0, "remote_changes = false\n");
    for words in ["quiet_s=9", "ciphertext.baud=1200"] {
        assert_eq!(ask(&mut link, Step::Try, words), Err(Forbidden.into()));
    }
    assert_eq!(link.disk(1).writes, 0);
}

#[test]
fn a_replayed_or_delayed_request_does_nothing() {
    let mut link = installed(drops(Dnp3, Suite::Compact, 9600, 1));
    link.take_carried(Master);
    assert_eq!(set(&mut link, "quiet_s=9"), []);
    let recorded = octets(&link.take_carried(Master));
    assert_eq!(set(&mut link, "quiet_s=10"), []);

    link.take_carried(Master);
    link.set_tap(Master, |_| None);
    let values = values(&mut link, "quiet_s=11");
    assert!(
        manage(&mut link, 1, Goal::Change(Change { step: Step::Try, limit_s: 600, values }))
            .is_err()
    );
    let delayed = octets(&link.take_carried(Master));
    assert!(delayed.len() > 40);
    link.clear_tap(Master);
    link.run_for(seconds(4));
    for piece in [delayed, recorded].concat().chunks(20) {
        link.inject(Master, piece);
        link.run_for(ms(30));
        assert_eq!(running(&mut link, 1).max_quiet, seconds(10));
    }
}

#[test]
#[ignore = "takes 20 s"]
fn two_hundred_sites_are_changed() {
    let mut link = Link::running(drops(Dnp3, Suite::Ctr, 115_200, 200));
    link.write_configs();
    assert_eq!(set(&mut link, "suite=compact"), []);
    assert_all_have(&mut link, "suite=compact");
}

#[derive(Debug, Clone, Copy)]
enum Victim {
    Command,
    Master,
    Site,
    Both,
}

/// Cuts the change short at its nth step: the start or end of a message or of a write.
/// Returns whether it had so many.
fn survives_cut(
    spec: &LinkSpec,
    words: &str,
    (nth, stride): (usize, usize),
    victim: Victim,
    lands: bool,
) -> bool {
    let mut link = installed(spec.clone());
    let (mut steps, mut was_busy) = (0, Vec::new());
    let mut cutting = |link: &mut Link| {
        let is_writing = |at| link.write_ends_at(at).is_some();
        let mut is_busy = Vec::from_iter(link.stations().map(is_writing));
        is_busy.extend(link.stations().map(|at| link.line(at).octets_in_flight() > 0));
        let is_step = std::mem::replace(&mut was_busy, is_busy) != was_busy;
        steps += usize::from(is_step);
        let is_cut = is_step && steps == 1 + nth * stride;
        let stations: &[usize] = match victim {
            Victim::Command => &[],
            Victim::Master => &[0],
            Victim::Site => &[1],
            Victim::Both => &[0, 1],
        };
        for &station in stations.iter().filter(|_| is_cut) {
            link.cut_power(station, lands);
            link.power_on(station);
        }
        let next = link.next_activity().map_or(ms(100), |at| at.since(link.now()));
        link.run_for(next.clamp(ms(1), ms(100)));
        !is_cut || matches!(victim, Victim::Site)
    };
    set_while(&mut link, None, words, &mut cutting);
    let case = format!("{words}: {victim:?} at step {nth}, {lands}, on {}", link.settings(Master));
    link.run_for(SETTLING_TIME);
    for is_after_restart in [false, true] {
        let lost = polls_to_answer(&mut link);
        assert!(lost.iter().all(|&lost| lost <= 8), "{lost:?}, {is_after_restart}: {case}");
        link.run_for(seconds(1));
        let speeds = Vec::from_iter(link.stations().map(|at| link.disk(at).settings().unwrap()));
        let speed = |it: &Settings| (it.ciphertext, it.second_speed);
        assert!(speeds.iter().all(|it| speed(it) == speed(&speeds[0])), "unsettled: {case}");
        restart_all(&mut link);
    }
    assert_eq!(set(&mut link, words), [], "{case}");
    assert_all_have(&mut link, words);
    steps > nth * stride
}

/// Returns how many cuts it tried.
fn explore(specs: &[LinkSpec], stride: usize) -> usize {
    let victims = [Victim::Command, Victim::Master, Victim::Site, Victim::Both];
    let mut count = 0;
    for (spec, words) in
        specs.iter().flat_map(|it| [(it, "suite=compact"), (it, "ciphertext.baud=4800")])
    {
        for (victim, lands) in victims.into_iter().flat_map(|it| [(it, false), (it, true)]).skip(1)
        {
            let steps = (0..)
                .take_while(|&nth| survives_cut(spec, words, (nth, stride), victim, lands))
                .count();
            assert!(steps * stride > 20);
            count += steps;
        }
    }
    count
}

#[test]
fn no_power_cut_in_a_change_loses_a_site() {
    explore(&[LinkSpec::new(Dnp3, Suite::Ctr, 9600)], 3);
}

#[test]
#[ignore = "for `make test-explore`"]
fn no_power_cut_at_any_step_of_a_change_on_any_line_loses_a_site() {
    let specs = [Dnp3, ModbusRtu].map(|protocol| every_line(protocol, Suite::Ctr, 9600)).concat();
    println!("{} cuts", explore(&specs, 1));
}
