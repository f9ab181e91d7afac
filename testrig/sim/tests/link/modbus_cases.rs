//! Modbus as it is found in the field. The numbers are those of the field cases.

use crate::common::*;
use crate::line::*;

const Q: &str = "11 03 00 64 00 02 87 44";
const R: &str = "11 03 04 12 34 56 78 90 C6";
const BROADCAST: &str = "00 06 00 0A 00 01 69 D9";

/// A pair in each suite, and half-duplex multi-drop lines.
fn links(protocol: ProtocolId, baud: u32) -> impl Iterator<Item = Link> {
    let pairs = Suite::ALL.iter().map(move |&suite| running(protocol, suite, baud));
    pairs.chain(USUAL_SUITES.map(|suite| polled(drops(protocol, suite, baud, 2).half_duplex())))
}

/// The pieces are handed over `pause` apart. Returns what comes out, which must have no gap.
fn in_pieces(link: &mut Link, from: Role, pieces: &[&[u8]], pause: Duration) -> Vec<u8> {
    for piece in pieces {
        link.hand_over(from, Side::Plaintext, piece);
        link.run_for(pause);
    }
    link.run_for(seconds(3));
    let (out, character) =
        (link.take_heard(from.other()), link.settings(from).plaintext.characters(1));
    assert!(out.windows(2).all(|two| two[1].0.since(two[0].0) <= character * 5 / 2));
    octets(&out)
}

fn reply_in_pieces(link: &mut Link, pieces: &[&[u8]], pause: Duration) -> Vec<u8> {
    assert!(crosses(link, Master, &bytes(Q)));
    in_pieces(link, Field, pieces, pause)
}

#[test]
fn case_1_a_reply_split_anywhere_comes_out_once_and_whole() {
    let reply = bytes(R);
    for mut link in links(ModbusRtu, 9600) {
        for (at, pause) in (1..reply.len()).flat_map(|at| [(at, ms(16)), (at, ms(40))]) {
            assert_eq!(reply_in_pieces(&mut link, &[&reply[..at], &reply[at..]], pause), reply);
        }
    }
}

#[test]
fn case_2_a_fifo_may_pause_for_longer_than_a_frame_gap() {
    let write = bytes("11 10 00 20 00 04 08 00 01 00 02 00 03 00 04 BF 0A");
    for mut link in links(ModbusRtu, 1200) {
        assert_eq!(
            in_pieces(&mut link, Master, &write.chunks(8).collect::<Vec<_>>(), ms(66)),
            write
        );
    }
}

#[test]
fn case_4_glitches_at_driver_turnaround_are_dropped_and_counted() {
    for mut link in links(ModbusRtu, 9600) {
        for glitch in ["00", "FF"] {
            let dirty = bytes(&format!("{glitch} {R} {glitch}"));
            assert_eq!(reply_in_pieces(&mut link, &[&dirty], ms(0)), bytes(R));
        }
        assert_eq!(link.junk_octets(Field), 4);
    }
}

#[apply(in_usual_suites)]
fn a_glitch_ahead_of_a_broadcast_is_not_taken_for_its_address(suite: Suite) {
    let mut link = running(ModbusRtu, suite, 9600);
    assert_eq!(in_pieces(&mut link, Master, &[&[0], &bytes(BROADCAST)], ms(0)), bytes(BROADCAST));
}

#[test]
fn case_5_a_crc_that_passes_early_does_not_end_the_frame() {
    let (reply, vendor) = (bytes("11 03 02 10 F5 B4 00"), bytes("11 41 AA BB 6B DF CC DD 95 59"));
    for mut link in links(ModbusRtu, 9600) {
        for frame in [&reply, &vendor] {
            assert_eq!(&reply_in_pieces(&mut link, &[&frame[..6], &frame[6..]], ms(16)), frame);
        }
    }
}

#[test]
fn cases_6_to_10_every_shape_of_frame_crosses_in_batches() {
    let long_write = format!("11 10 00 00 00 96 2C {} B3 D9", "55".repeat(300));
    let long_read = format!("11 03 FE {} 5F 46", "55".repeat(254));
    let loopback = "11 08 00 00 01 02 03 04 05 06 FD 51";
    let (file_write, wide_write) =
        ("11 15 09 06 00 03 00 00 00 01 BE EF B4 51", "11 06 1B 59 42 C8 00 00 6C AB");
    let exchanges = [
        ("11 64 0C 0B", "11 64 DE AD BE EF 01 02 03 E6 A5"),
        ("11 A0 01 02 03 04 05 06 9A 07", "11 A0 01 02 03 04 05 06 9A 07"),
        (loopback, loopback),
        ("11 14 07 06 00 03 00 00 00 02 3D 70", "11 14 06 05 06 CA FE F0 0D FF E7"),
        (file_write, file_write),
        ("11 17 00 00 00 01 00 10 00 01 02 AB CD D6 0B", "11 17 02 00 07 3D B5"),
        ("11 18 00 40 84 EF", "11 18 00 06 00 02 00 01 00 02 45 96"),
        (
            "11 2B 0E 01 00 B1 B4",
            "11 2B 0E 01 01 00 00 03 00 02 41 42 01 01 58 02 03 31 2E 30 98 72",
        ),
        ("11 03 1B 59 00 01 50 6D", "11 03 04 42 C8 00 00 7E 74"),
        (wide_write, wide_write),
        ("11 03 00 20 00 00 46 90", R),
        (&long_write, &long_read),
    ];
    for mut link in links(ModbusRtu, 9600) {
        for (from, text) in exchanges.iter().flat_map(|&(q, r)| [(Master, q), (Field, r)]) {
            let frame = bytes(text);
            let pieces: Vec<_> = frame.chunks(if frame.len() > 100 { 16 } else { 3 }).collect();
            assert_eq!(
                in_pieces(&mut link, from, &pieces, ms(16)),
                frame,
                "{}",
                link.settings(from)
            );
        }
    }
}

#[apply(in_usual_suites)]
fn every_function_code_crosses_with_any_length(suite: Suite) {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut link = running(ModbusRtu, suite, 9600);
    for function in 1..=255 {
        for (from, len) in [(Master, rng.usize(0..12)), (Field, rng.usize(0..40))] {
            let data = std::iter::repeat_with(|| rng.u8(..)).take(len);
            let frame =
                modbus::frame(&[0x11, function].into_iter().chain(data).collect::<Vec<_>>());
            link.send(from, &frame);
            link.run_for(seconds(3));
            // Cut-through may have begun a frame that then broke its length rule.
            let out = heard(&mut link, from.other());
            let spoilt = out.strip_suffix(&frame[..]).unwrap_or_else(|| panic!("{frame:02x?}"));
            assert!(spoilt.is_empty() || (suite == CUT_THROUGH && !modbus::is_frame(spoilt)));
        }
    }
}

#[test]
fn case_10_the_limit_is_1024_and_a_longer_frame_is_dropped_whole() {
    for protocol in [ModbusRtu, ModbusAscii] {
        let of_len = |len: usize| {
            frames::with_checksums(protocol, &[&[0x11, 0x41][..], &vec![0x55; len - 4]].concat())
        };
        for mut link in links(protocol, 19_200) {
            assert!(
                crosses(&mut link, Master, &of_len(1024))
                    && crosses(&mut link, Field, &of_len(1024))
            );
            link.send(Master, &of_len(1025));
            link.run_for(seconds(5));
            assert!(
                heard(&mut link, Field).is_empty() && reported(&mut link, 0, Event::Oversize),
                "{protocol:?}"
            );
            assert!(poll_passes(&mut link));
        }
    }
}

#[apply(in_usual_suites)]
fn case_12_a_dead_neighbour_behind_the_same_unit_delays_nobody(suite: Suite) {
    let mut link = running(ModbusRtu, suite, 9600);
    let usual = exchange(&mut link, 1, (&bytes(Q), &bytes(R)), TIMEOUT).unwrap();
    // Cut-through holds a request back, for 6 characters, while the neighbour might yet answer.
    for turn in 0..1000 {
        link.send(Master, &bytes("12 03 00 64 00 02 87 77"));
        link.run_for(ms(200));
        let took = exchange(&mut link, 1, (&bytes(Q), &bytes(R)), TIMEOUT).unwrap();
        assert!(
            took < usual + ms(if suite == CUT_THROUGH { 9 } else { 6 }),
            "{turn}: {took:?} for {usual:?}"
        );
    }
}

#[test]
fn case_13_frames_that_arrive_together_leave_apart() {
    let cases = [(9600, 0, 3650), (1200, 0, 29_200), (9600, 50, 50_000)];
    for (&suite, (baud, frame_gap, least)) in Suite::ALL.iter().flat_map(|s| cases.map(|c| (s, c)))
    {
        let mut link = Link::running(
            LinkSpec::new(ModbusRtu, suite, baud).with(|s| s.frame_gap = ms(frame_gap)),
        );
        let together =
            [BROADCAST, Q].map(|frame| intercept(&mut link, Master, &bytes(frame))).concat();
        link.hand_over(Field, Side::Ciphertext, &together);
        link.run_for(seconds(1));
        let (out, character) =
            (link.take_heard(Field), link.settings(Field).plaintext.characters(1));
        assert_eq!(octets(&out), bytes(&format!("{BROADCAST} {Q}")));
        assert!(out[8].0.since(out[7].0) - character >= Duration::from_micros(least));
    }
}

#[test]
fn case_22_a_modem_probe_does_not_hold_up_the_frame_behind_it() {
    for mut link in links(ModbusRtu, 9600) {
        let usual = exchange(&mut link, 1, (&bytes(Q), &bytes(R)), TIMEOUT).unwrap();
        link.send(Master, b"AT\r");
        link.run_for(ms(50));
        assert!(exchange(&mut link, 1, (&bytes(Q), &bytes(R)), TIMEOUT).unwrap() < usual + ms(15));
        assert_eq!(link.junk_octets(Master), 3);
    }
}

#[test]
fn cases_18_and_19_modbus_ascii_comes_out_as_it_went_in() {
    let with_parity = bytes("3A B1 B1 30 33 30 30 36 B4 30 30 30 B2 B8 36 8D 0A");
    let requests: [&[u8]; 4] =
        [b":11030064000286\r\n", b":11030064000286\n", b":11030064000286\r!", &with_parity];
    for &suite in Suite::ALL {
        for spec in [LinkSpec::new(ModbusAscii, suite, 9600), drops(ModbusAscii, suite, 9600, 2)] {
            let delimiters = sspp_appliance::scada::Delimiters::new(b":>", b"\n!").unwrap();
            let mut link = Link::running(spec.with(|s| s.delimiters = delimiters));
            for request in requests {
                assert_eq!(
                    in_pieces(&mut link, Master, &[&request[..5], &request[5..]], ms(900)),
                    request
                );
                assert!(crosses(&mut link, Field, b">110304abcdef0180\r\n"));
            }
            let one_by_one: Vec<_> = requests[0].chunks(1).collect();
            assert_eq!(in_pieces(&mut link, Master, &one_by_one, seconds(1)), requests[0]);
        }
    }
}

#[apply(in_usual_suites)]
fn modbus_ascii_that_is_wrong_is_dropped_and_the_next_frame_passes(suite: Suite) {
    let mut link = running(ModbusAscii, suite, 9600);
    let good = request(ModbusAscii, 1);
    let wrong: [&[u8]; 6] = [
        b":11030064000287\r\n",
        b":1103006400028\r\n",
        b":110300",
        b">11030064000286\r\n",
        b":00\r\n",
        b"\xff\x00:\r",
    ];
    for bad in wrong {
        link.send(Master, bad);
        assert!(crosses(&mut link, Master, &good) && reported(&mut link, 0, Event::Junk));
        assert!(crosses(&mut link, Field, &response(ModbusAscii, 1)));
    }
}
