//! A frame's wait at its sender and its delay on the line share one limit, of 3 s here.

use sspp_appliance::engine::{Broadcast, Duplex, Inputs};
use sspp_sim::Site;

use crate::common::*;

/// What the far device hears of a request that waits for a session, and is then held up.
fn after_session_wait(
    protocol: ProtocolId,
    suite: Suite,
    wait: Duration,
    delay: Duration,
) -> Vec<u8> {
    let mut link = Link::unpowered(LinkSpec::new(protocol, suite, 19200));
    link.power_on(Master);
    link.send(Master, &request(protocol, 1));
    link.run_for(wait);
    link.power_on(Field);
    while link.sessions_opened(Field) == 0 {
        link.run_for(Duration::from_micros(200));
    }
    link.take_carried(Master);
    link.set_tap(Master, |_| None);
    link.run_for(ms(150));
    let message = octets(&link.take_carried(Master));
    link.run_for(delay - ms(150));
    link.clear_tap(Master);
    outcome_of(&mut link, Master, &message)
}

#[test]
fn a_wait_for_a_session_counts_towards_the_delay_limit() {
    for (protocol, suite) in each_protocol_with(Suite::ALL) {
        let heard = |wait, delay| after_session_wait(protocol, suite, ms(wait), ms(delay));
        assert_eq!(heard(2000, 600), request(protocol, 1), "{suite}");
        assert_eq!(heard(2000, 1000), NOTHING, "{suite}");
        assert_eq!(heard(600, 2000), request(protocol, 1), "{suite}");
        assert_eq!(heard(600, 2400), NOTHING, "{suite}");
    }
}

#[test]
fn a_wait_for_the_line_counts_for_polls_and_broadcasts() {
    let broadcast = dnp3::frame(0xC4, 0xFFFF, 1, &[0xC0, 0xC1, 0x08]);
    for (suite, frame) in KEYED_SUITES
        .into_iter()
        .flat_map(|suite| [request(Dnp3, 1), broadcast.clone()].map(|frame| (suite, frame)))
    {
        let heard = |delay| {
            let spec = LinkSpec::new(Dnp3, suite, 19200).with_drops(&[Site::protected(10)]);
            let mut link = Link::running(spec.with(|settings| {
                (settings.duplex, settings.broadcast) = (Duplex::Half, Broadcast::PerSite);
                settings.ciphertext_wiring.senses_carrier = true;
            }));
            link.force_inputs(Master, Side::Ciphertext, Inputs { dcd: true, ..Inputs::default() });
            link.send(Master, &frame);
            link.run_for(ms(1200));
            link.force_inputs(Master, Side::Ciphertext, Inputs::default());
            link.set_tap(Master, |_| None);
            link.run_for(delay);
            link.clear_tap(Master);
            let message = octets(&link.take_carried(Master));
            outcome_of(&mut link, Master, &message)
        };
        assert_eq!(heard(ms(1600)), frame, "{suite}");
        assert_eq!(heard(ms(2000)), NOTHING, "{suite}");
    }
}

#[test]
fn an_overloaded_line_is_not_spent_on_frames_that_arrive_too_old() {
    for suite in [Suite::Ctr, Suite::Compact] {
        let mut spec = LinkSpec::new(Dnp3, suite, 9600);
        spec.bus.key_up = ms(200);
        let mut link = Link::running(spec);
        let frames: Vec<_> = (0..1000).map(|serial| request(Dnp3, serial)).collect();
        link.send(Master, &frames.concat());
        link.run_for(seconds(30));
        let (sent, heard) = (link.take_messages(Master).len(), heard(&mut link, Field));
        assert!((300..1000).contains(&sent), "{suite}: {sent}");
        assert_eq!(heard.len(), sent * frames[0].len(), "{suite}");
    }
}

#[test]
fn a_frame_that_is_too_old_does_not_slip_out_behind_one_that_is_refused() {
    let heard = |delay| {
        let sites = [Site::protected(10), Site::protected(20)];
        let spec = LinkSpec::new(Dnp3, Suite::Compact, 19200).with_drops(&sites);
        let mut link = Link::running(spec.with(|settings| {
            (settings.duplex, settings.ciphertext_wiring.senses_carrier) = (Duplex::Half, true);
        }));
        [1usize, 2].into_iter().for_each(|site| link.set_tap(site, |_| None));
        link.force_inputs(1usize, Side::Ciphertext, Inputs { dcd: true, ..Inputs::default() });
        link.send(1usize, &response_from(Dnp3, 10, 1));
        link.run_for(ms(1200));
        link.force_inputs(1usize, Side::Ciphertext, Inputs::default());
        link.run_for(delay - ms(500));
        link.send(2usize, &response_from(Dnp3, 99, 1));
        link.run_for(ms(500));
        let messages = [2usize, 1].map(|site| link.take_messages(site).pop().unwrap());
        link.hand_over(Master, Side::Ciphertext, &messages.concat());
        link.run_for(ms(100));
        heard(&mut link, Master)
    };
    assert_eq!(heard(ms(1200)), response_from(Dnp3, 10, 1));
    assert_eq!(heard(ms(2200)), NOTHING);
}
