//! `compact-delta`: what it saves, and that its tables stay in step.

use sspp_sim::latency::added_to_each;

use crate::common::*;

const DELTA: Suite = Suite::CompactDelta;
/// Both markers, the timestamp and the tag.
const PAIR_OVERHEAD_LEN: usize = 14;

fn fast_ports(protocol: ProtocolId, suite: Suite) -> LinkSpec {
    let [plaintext, line] = [19_200, 1200].map(SerialFormat::new_8n1);
    LinkSpec::with_ports(protocol, suite, plaintext, line)
}

/// The `round`th sending of the poll for a `block` of data, and a reply with this data.
fn exchange(protocol: ProtocolId, block: u8, round: u8, data: &[u8]) -> (Vec<u8>, Vec<Vec<u8>>) {
    let (application, toggle) = (0xC0 | (round & 0x0F), (round & 1) << 5);
    match protocol {
        Dnp3 => (
            dnp3::frame(0xC4, 17, 1, &[0xC0 | (round & 0x3F), application, 1, 30, 1, 0, block, 99]),
            frames::dnp3_segments(17, round, &[&[application, 0x81, 0, 0], data].concat()),
        ),
        _ => {
            let [request, head]: [&[u8]; 2] = match protocol {
                Iec101 => [&[0x53 | toggle, 17, 102, block], &[0x08, 17]],
                _ => [&[17, 3, block, 0, 0, data.len() as u8 / 2], &[17, 3, data.len() as u8]],
            };
            let reply = frames::with_checksums(protocol, &[head, data].concat());
            (frames::with_checksums(protocol, request), vec![reply])
        }
    }
}

struct Line {
    link: Link,
    round: u8,
}

impl Line {
    fn new(spec: LinkSpec) -> Self {
        Self { link: Link::running(spec), round: 0 }
    }

    /// How many octets the request and the reply took on the line. `None` if either was lost.
    fn poll(&mut self, block: u8, data: &[u8]) -> Option<[usize; 2]> {
        self.round = self.round.wrapping_add(1);
        let (link, round) = (&mut self.link, self.round);
        let (request, reply) = exchange(link.settings(Master).protocol, block, round, data);
        let mut cross = |from: Role, frames: Vec<u8>| {
            link.take_carried(from);
            link.send(from, &frames);
            link.run_until_heard(from.other(), frames.len(), seconds(8));
            link.run_for(ms(50));
            let heard = heard(link, from.other());
            assert!(heard.len() < frames.len() || heard == frames, "a wrong frame came out");
            let messages = link.take_messages(from).into_iter();
            let data = messages.filter(|message| matches!(message[..], [0xFA, 0xD0..=0xD8, ..]));
            (heard == frames).then(|| data.flatten().count())
        };
        Some([cross(Master, request)?, cross(Field, reply.concat())?])
    }

    /// Whether the poll was answered in few octets, though its reply is long.
    fn is_short(&mut self, block: u8) -> Option<bool> {
        self.poll(block, &[block; 100]).map(|[_, reply]| reply < 60)
    }

    fn learn(&mut self, blocks: u8) {
        (0..3 * blocks).for_each(|poll| assert!(self.is_short(poll % blocks).is_some()));
    }
}

#[test]
fn a_repeated_poll_takes_a_few_octets_whatever_its_counters_say() {
    for (protocol, bodies) in
        [(ModbusRtu, [2, 1]), (ModbusAscii, [2, 1]), (Iec101, [4, 1]), (Dnp3, [6, 6])]
    {
        let mut line = Line::new(fast_ports(protocol, DELTA));
        line.learn(2);
        let mut lens: Vec<_> = (0..70).map(|_| line.poll(1, &[1; 100]).unwrap()).collect();
        lens.sort_unstable();
        // Only now and then is there an escape or a long header.
        assert!(lens[60] <= bodies.map(|len| len + PAIR_OVERHEAD_LEN), "{protocol:?}: {lens:?}");
        assert!(lens.iter().all(|&[_, reply]| reply < 35), "{protocol:?}: {lens:?}");
    }
}

#[test]
fn changing_replies_come_out_exactly_on_every_kind_of_line() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (protocol, len) in [(Dnp3, 700), (ModbusRtu, 250), (Iec101, 200)] {
        let pair = fast_ports(protocol, DELTA).with_uart(sspp_sim::Uart::Pl011);
        for spec in [pair.clone(), pair.clone().keyed(ms(50), ms(2)), pair.multi_drop(2)] {
            let (mut line, mut data) = (Line::new(spec), vec![0; len]);
            let mut reply_len = 0;
            for _ in 0..20 {
                (0..rng.usize(..10)).for_each(|_| data[rng.usize(..len)] = rng.u8(..));
                reply_len += line.poll(0, &data).unwrap()[1];
            }
            assert!(reply_len < 20 * len / 3, "{protocol:?}: {reply_len}");
        }
    }
}

#[test]
fn a_response_in_several_fragments_is_shortened_past_its_confirms() {
    let mut link = Link::running(fast_ports(Dnp3, DELTA));
    for round in 0..3 {
        link.take_carried(Field);
        assert!(crosses(&mut link, Master, &exchange(Dnp3, 0, round, &[]).0));
        for (control, value) in [(0xA0, 1), (0x20, 2), (0x60, 3)] {
            let fragment = [&[control, 0x81][..], &[value; 200]].concat();
            assert!(crosses(&mut link, Field, &frames::dnp3_segments(17, round, &fragment)[0]));
            assert!(crosses(&mut link, Master, &dnp3::frame(0xC4, 17, 1, &[0xC0, 0xC0, 0])));
        }
        assert_eq!(link.take_carried(Field).len() < 100, round > 0);
    }
}

#[test]
fn what_does_not_repeat_costs_one_octet_more_than_in_compact() {
    for &protocol in ProtocolId::ALL {
        let [compact, delta] = [Suite::Compact, DELTA].map(|suite| {
            let mut link = Link::running(fast_ports(protocol, suite));
            let lens = (0..9).map(|serial| {
                let frames =
                    [(Master, request(protocol, serial)), (Field, response(protocol, serial))];
                frames.map(|(from, frame)| {
                    link.run_for(seconds(1));
                    link.take_carried(from);
                    assert!(crosses(&mut link, from, &frame));
                    link.run_for(ms(100));
                    link.take_carried(from).len()
                })
            });
            lens.min().unwrap()
        });
        assert!(delta[0] <= compact[0] + 1 && delta[1] <= compact[1] + 1, "{protocol:?}");
    }
}

#[test]
fn no_frame_waits_for_a_difference_that_would_not_pay() {
    let mut rng = fastrand::Rng::with_seed(1);
    for protocol in BINARY_PROTOCOLS {
        let new = (0..20)
            .map(|round| exchange(protocol, 0, round, &sspp_sim::random::random(&mut rng, 240)));
        let same = (0..20).map(|round| exchange(protocol, 0, round, &[7; 240]));
        for (port_baud, polls) in [(19_200, Vec::from_iter(new)), (1200, Vec::from_iter(same))] {
            let polls: Vec<_> =
                polls.iter().map(|(ask, reply)| (&ask[..], &reply[0][..])).collect();
            let [compact, delta] = [Suite::Compact, DELTA].map(|suite| {
                let [plaintext, line] = [port_baud, 1200].map(SerialFormat::new_8n1);
                let added =
                    added_to_each(LinkSpec::with_ports(protocol, suite, plaintext, line), &polls);
                added[10..].iter().map(|added| added.unwrap()).sum::<f64>() / 10.0
            });
            assert!(delta <= compact + 3.0, "{protocol:?} at {port_baud}: {delta} and {compact}");
        }
    }
}

#[test]
fn a_reply_that_has_all_changed_fits_the_timeout_that_whole_frames_need() {
    for port_baud in [1200, 2400, 19_200] {
        let replies = [7, 7, 7, 7, 8].map(|value| exchange(ModbusRtu, 0, 0, &[value; 250]));
        let polls: Vec<_> = replies.iter().map(|(ask, reply)| (&ask[..], &reply[0][..])).collect();
        let [plaintext, line] = [port_baud, 1200].map(SerialFormat::new_8n1);
        let added = added_to_each(LinkSpec::with_ports(ModbusRtu, DELTA, plaintext, line), &polls);
        assert!(added[4].unwrap() <= 8.0 + 255.0 + 30.0, "{port_baud}: {added:?}");
    }
}

#[test]
fn one_lost_message_costs_one_poll_and_only_its_own_request_goes_whole() {
    for (protocol, from) in BINARY_PROTOCOLS.into_iter().flat_map(|p| [(p, Master), (p, Field)]) {
        let mut line = Line::new(fast_ports(protocol, DELTA));
        line.learn(2);
        line.link.set_tap(from, |_| None);
        assert_eq!(line.poll(0, &[9; 100]), None);
        line.link.clear_tap(from);
        let next = [1, 0, 0, 1].map(|block| line.is_short(block));
        assert_eq!(next, [true, false, true, true].map(Some), "{protocol:?} {from:?}");
    }
}

#[test]
fn a_lost_frame_of_a_long_response_spoils_neither_the_rest_nor_the_next_poll() {
    let mut line = Line::new(fast_ports(Dnp3, DELTA));
    assert!((0..2).all(|_| line.poll(0, &[1; 700]).is_some()));
    let (request, reply) =
        exchange(Dnp3, 0, 9, &[&[2; 5][..], &[1; 300], &[2], &[1; 394]].concat());
    assert!(crosses(&mut line.link, Master, &request) && crosses(&mut line.link, Field, &reply[0]));
    intercept(&mut line.link, Field, &reply[1]);
    assert!(crosses(&mut line.link, Field, &reply[2]));
    assert!((0..2).all(|_| line.poll(0, &[1; 700]).is_some()));
}

#[test]
fn a_fade_in_a_long_response_costs_neither_the_rest_nor_the_session() {
    let mut line = Line::new(LinkSpec::new(Dnp3, DELTA, 9600));
    let (request, reply) = exchange(Dnp3, 0, 9, &[1; 2400]);
    assert!(crosses(&mut line.link, Master, &request));
    reply[..6].iter().for_each(|frame| drop(intercept(&mut line.link, Field, frame)));
    assert!(reply[6..].iter().all(|frame| crosses(&mut line.link, Field, frame)));
    assert_eq!(line.link.sessions_opened(Field), 0);
}

#[test]
fn a_late_reply_or_an_unsolicited_one_crosses_after_many_lost_polls() {
    for lost_count in [1, 30, 70] {
        let mut line = Line::new(fast_ports(Dnp3, DELTA));
        line.learn(1);
        let (request, reply) = exchange(Dnp3, 0, 9, &[0; 100]);
        assert!(crosses(&mut line.link, Master, &request));
        (0..lost_count).for_each(|_| drop(intercept(&mut line.link, Master, &request)));
        let unsolicited = dnp3::frame(0x44, 1, 17, &[0xC0, 0xF0, 0x82, 0, 0]);
        assert!(crosses(&mut line.link, Field, &unsolicited), "{lost_count}");
        assert!(lost_count > 30 || crosses(&mut line.link, Field, &reply[0]), "{lost_count}");
    }
}

#[test]
fn a_rekey_makes_no_poll_go_whole() {
    let pair = fast_ports(ModbusRtu, DELTA).with(|s| s.session.session_lifetime = seconds(120));
    for spec in [pair.clone(), pair.multi_drop(2).half_duplex()] {
        let mut line = Line::new(spec);
        line.learn(3);
        line.link.take_events(Field);
        for block in (0..3).cycle().take(12) {
            line.link.run_for(seconds(25));
            assert_eq!(line.is_short(block), Some(true));
        }
        assert!(line.link.sessions_opened(Field) >= 2);
    }
}

#[test]
fn a_restart_that_a_routine_rekey_hides_costs_no_poll() {
    let spec = fast_ports(ModbusRtu, DELTA).with(|s| s.session.session_lifetime = seconds(120));
    let mut line = Line::new(spec.multi_drop(2));
    line.learn(3);
    line.link.power_off(Field);
    line.link.power_on(Field);
    line.link.run_for(seconds(120));
    assert!((0..3).all(|block| line.is_short(block) == Some(false)));
}

#[test]
fn a_damaged_table_gives_a_refusal_and_then_mends() {
    // The master unit's copy of the reply, and the field unit's of the request.
    for (at, peer, choice) in [(Master, Field, 50), (Field, Master, 105)] {
        let mut line = Line::new(fast_ports(ModbusRtu, DELTA));
        assert_eq!(line.is_short(0), Some(false));
        let peer = line.link.settings(peer).session.address;
        line.link.operate(at, |engine, _| engine.damage_table(peer, choice));
        assert_eq!([0; 3].map(|block| line.is_short(block)), [None, Some(false), Some(true)]);
    }
}

#[test]
fn a_cycle_too_long_for_the_table_still_gains_on_part_of_it() {
    let [plaintext, fast_line] = [115_200, 19_200].map(SerialFormat::new_8n1);
    let mut line = Line::new(LinkSpec::with_ports(Dnp3, DELTA, plaintext, fast_line));
    let mut cycle = || (0..200).filter(|&block| line.is_short(block).unwrap()).count();
    assert_eq!([cycle(), cycle(), cycle(), cycle()], [0, 126, 126, 126]);
}

#[test]
fn replays_among_forgeries_end_no_session() {
    let mut line = Line::new(fast_ports(Dnp3, DELTA));
    line.learn(1);
    let (request, reply) = exchange(Dnp3, 0, 9, &[0; 100]);
    assert!(crosses(&mut line.link, Master, &request));
    let message = intercept(&mut line.link, Field, &reply[0]);
    assert_eq!(outcome_of(&mut line.link, Field, &message), reply[0]);
    line.link.take_events(Field);
    for _ in 0..6 {
        assert_eq!(outcome_of(&mut line.link, Field, &message), NOTHING);
    }
    line.link.run_for(seconds(5));
    assert_eq!((line.link.take_events(Field), line.is_short(0)), (vec![], Some(true)));
}

/// Which flipped bits move a body's end would otherwise show what those bits are.
#[test]
fn the_time_of_an_err_does_not_depend_on_what_a_damaged_message_decrypts_to() {
    let delays = [Suite::Compact, CUT_THROUGH, DELTA].map(|suite| {
        let [plaintext, slower] = [115_200, 9600].map(SerialFormat::new_8n1);
        let spec = LinkSpec::with_ports(ModbusRtu, suite, plaintext, slower);
        // So that one message stays fresh for all the tries.
        let mut line = Line::new(spec.with(|s| s.session.max_delay = seconds(40)));
        line.learn(1);
        let (request, reply) = exchange(ModbusRtu, 0, 9, &[&[1][..], &[0; 99]].concat());
        assert!(crosses(&mut line.link, Master, &request));
        let message = intercept(&mut line.link, Field, &reply[0]);
        let mut delays = Vec::from_iter((0..16).filter_map(|bit| {
            let mut damaged = [&message[..14], &[0xFA, 0x8C]].concat();
            damaged[4 + bit / 8] ^= 1 << (bit % 8);
            line.link.take_carried(Master);
            let sent_at = line.link.now();
            line.link.inject(Field, &damaged);
            line.link.run_for(seconds(2));
            line.link.take_carried(Master).first().map(|(at, _)| at.since(sent_at))
        }));
        assert_eq!(delays.len(), 14, "{suite}");
        delays.dedup();
        delays
    });
    assert!(delays.iter().all(|delays| delays.len() == 1), "{delays:?}");
}
