//! Field case 34. The tests play both modems: off line, a tap keeps the two ends apart.

use sspp_appliance::engine::{DialUp, Inputs};

use crate::common::*;
use crate::line::*;

fn on_hook(mode: DialUp, suite: Suite) -> Link {
    let mut link = Link::running(LinkSpec::new(ModbusRtu, suite, 9600).with(|s| s.dial_up = mode));
    Role::ALL.iter().for_each(|&role| link.set_tap(role, |_| None));
    link
}

fn modem_says(link: &mut Link, at: Role, text: &str) {
    link.hand_over(at, Side::Ciphertext, format!("\r\n{text}\r\n").as_bytes());
}

fn set_call(link: &mut Link, is_up: bool) {
    for &role in Role::ALL {
        if is_up {
            link.clear_tap(role)
        } else {
            link.set_tap(role, |_| None)
        }
        modem_says(link, role, if is_up { "CONNECT 2400/ARQ" } else { "NO CARRIER" });
        link.force_inputs(role, Side::Ciphertext, Inputs { dcd: is_up, ..Inputs::default() });
    }
    link.run_for(ms(600));
}

/// What the modem and the device then get.
fn device_says(link: &mut Link, text: &[u8]) -> (Vec<u8>, Vec<u8>) {
    link.take_carried(Master);
    link.take_heard(Master);
    link.send(Master, text);
    link.run_for(ms(1100));
    (octets(&link.take_carried(Master)), heard(link, Master))
}

fn dtr_history(link: &Link, side: Side) -> Vec<bool> {
    link.outputs(Master, side).iter().map(|(_, outputs)| outputs.dtr).collect()
}

#[test]
fn each_call_has_a_new_session_and_nothing_of_the_last_is_delivered() {
    for (mode, suite) in
        [DialUp::Dcd, DialUp::ResultCodes].into_iter().flat_map(|m| KEYED_SUITES.map(|s| (m, s)))
    {
        let mut link = on_hook(mode, suite);
        assert_eq!(device_says(&mut link, b"ATDT5550100\r").0, b"ATDT5550100\r");
        link.run_for(seconds(20));
        assert_eq!(link.take_carried(Master), []);
        set_call(&mut link, true);
        assert!(Role::ALL.iter().all(|&role| heard(&mut link, role) == b"\r\nCONNECT 2400\r\n"));
        assert!(poll_passes(&mut link) && link.sessions_opened(Field) == 1);

        let undelivered = intercept(&mut link, Master, &request(ModbusRtu, 1));
        link.send(Master, &request(ModbusRtu, 2));
        link.run_for(ms(12));
        set_call(&mut link, false);
        assert!(
            Role::ALL.iter().all(|&role| heard(&mut link, role) == b"\r\nNO CARRIER\r\n"),
            "{mode:?}"
        );
        link.send(Master, &request(ModbusRtu, 3));
        link.run_for(ms(50));
        set_call(&mut link, true);
        assert!(Role::ALL.iter().all(|&role| heard(&mut link, role) == b"\r\nCONNECT 2400\r\n"));
        assert_eq!(outcome_of(&mut link, Master, &undelivered), NOTHING);
        assert!(poll_passes(&mut link) && link.sessions_opened(Field) == 1);
        assert_eq!(dtr_history(&link, Side::Plaintext), [false, true, false, true]);
    }
}

#[apply(in_usual_suites)]
fn with_no_carrier_no_frame_crosses_either_way(suite: Suite) {
    let mut link = on_hook(DialUp::Dcd, suite);
    let command = bytes("11 05 00 01 FF 00 DF 6A");
    let disguises: [&[u8]; 4] = [b"", b"\r\nCONNECT ", b"\r\nOK", b"AT"];
    for disguise in disguises {
        let disguised = [disguise, &command, b"\r\n"].concat();
        assert_eq!(device_says(&mut link, &disguised), (vec![], vec![]));
        link.hand_over(Field, Side::Ciphertext, &disguised);
    }
    modem_says(&mut link, Field, ":11050001FF00EA");
    modem_says(&mut link, Field, "CONNECT :11050001FF00EA");
    modem_says(&mut link, Field, "RING");
    link.run_for(seconds(1));
    assert_eq!(heard(&mut link, Field), b"\r\nCONNECT\r\n\r\nRING\r\n");
}

#[apply(in_usual_suites)]
fn only_listed_commands_reach_the_modem_and_only_with_no_carrier(suite: Suite) {
    let mut link = on_hook(DialUp::Dcd, suite);
    for (said, passed) in [
        ("at e0 v1 s0=2\r\n", "ATE0V1S0=2\r"),
        ("ATZ\r", "ATZ\r"),
        ("+++ATH0\r", "ATH0\r"),
        ("ATX3DT9,555-0100\r", "ATX3DT9,555-0100\r"),
    ] {
        assert_eq!(device_says(&mut link, said.as_bytes()), (passed.into(), vec![]));
    }
    for refused in [
        "AT&C0",
        "AT&D0",
        "ATS2=43",
        "ATS0=1S2=43",
        "ATO",
        "ATV0",
        "AT&W",
        "ATH1",
        "AT+FCLASS=1",
        "ATD5;&C0",
    ] {
        assert_eq!(
            device_says(&mut link, format!("{refused}\r").as_bytes()),
            (vec![], b"\r\nERROR\r\n".into()),
            "{refused}"
        );
        assert!(reported(&mut link, 0, Event::CommandRefused));
    }
    set_call(&mut link, true);
    assert_eq!(device_says(&mut link, b"ATDT5550100\r"), (vec![], vec![]));
    link.take_heard(Field);
    modem_says(&mut link, Master, "RING");
    assert!(poll_passes(&mut link));
}

#[test]
fn data_that_looks_like_modem_talk_does_not_end_the_call() {
    for mode in [DialUp::Dcd, DialUp::ResultCodes] {
        let mut link = on_hook(mode, Suite::Cleartext);
        set_call(&mut link, true);
        Role::ALL.iter().for_each(|&role| drop(link.take_heard(role)));
        let frame = response_with(ModbusRtu, b"+++\rATH\r\nNO CARRIER\r\n");
        let request = modbus::frame(&[&[0x11, 0x41][..], b"+++\rATH\r"].concat());
        assert!(exchange(&mut link, 1, (&request, &frame), TIMEOUT).is_some());
        link.run_for(seconds(2));
        assert!(poll_passes(&mut link) && dtr_history(&link, Side::Ciphertext) == [true]);
    }
}

#[apply(in_usual_suites)]
fn the_device_hangs_up_by_dtr_or_by_the_escape_sequence(suite: Suite) {
    let mut link = on_hook(DialUp::ResultCodes, suite);
    set_call(&mut link, true);
    link.run_for(seconds(1));
    assert_eq!(device_says(&mut link, b"+++"), (vec![], b"\r\nOK\r\n".into()));
    assert_eq!(device_says(&mut link, b"ATH\r"), (vec![], b"\r\nOK\r\n".into()));
    assert!(reported(&mut link, 0, Event::CallEnded));

    set_call(&mut link, false);
    set_call(&mut link, true);
    for dsr in [true, false] {
        link.force_inputs(Master, Side::Plaintext, Inputs { dsr, ..Inputs::default() });
        link.run_for(seconds(1));
    }
    assert_eq!(dtr_history(&link, Side::Ciphertext), [true, false, true, false, true]);
}

#[apply(in_usual_suites)]
fn a_false_no_carrier_hangs_up_so_that_a_new_call_can_follow(suite: Suite) {
    let mut link = on_hook(DialUp::ResultCodes, suite);
    set_call(&mut link, true);
    modem_says(&mut link, Master, "NO CARRIER");
    link.run_for(seconds(1));
    assert_eq!(dtr_history(&link, Side::Ciphertext), [true, false, true]);
}

#[apply(in_usual_suites)]
fn a_call_that_ends_in_mid_frame_leaves_no_transmitter_keyed(suite: Suite) {
    let mut spec = LinkSpec::new(ModbusRtu, suite, 9600).with(|s| s.dial_up = DialUp::Dcd);
    spec.settings[1].plaintext_wiring.keying = Keying::Rts;
    let mut link = Link::running(spec);
    set_call(&mut link, true);
    link.send(Master, &modbus::frame(&[&[0x11, 0x41][..], &[0x55; 200]].concat()));
    assert!(link.run_until_heard(Field, 1, TIMEOUT));
    set_call(&mut link, false);
    assert!(!link.outputs(Field, Side::Plaintext).last().unwrap().1.rts);
    assert_eq!(heard(&mut link, Field).len(), 204, "and no result code");
}

#[apply(in_usual_suites)]
fn the_first_poll_of_a_call_is_answered_though_it_waits_for_the_handshake(suite: Suite) {
    let spec = LinkSpec::new(ModbusRtu, suite, 1200);
    let mut link = Link::running(spec.with(|s| s.dial_up = DialUp::ResultCodes));
    set_call(&mut link, true);
    assert!(poll(&mut link, 1).unwrap() > seconds(1));
}
