//! DNP3 responses that come faster than the line can take them.

use crate::common::*;
use crate::line::*;
use crate::operator::*;

const FINAL: u8 = 0x40;

/// 2 KB in nine frames.
fn fragment(serial: u8, application_control: u8) -> Vec<u8> {
    let data = [&[application_control, 0x81][..], &[serial; 2046]].concat();
    frames::dnp3_segments(17, serial.wrapping_mul(9), &data).concat()
}

fn links(suite: Suite, line_baud: u32, port_baud: u32) -> impl Iterator<Item = Link> {
    let specs = every_line(Dnp3, suite, line_baud).into_iter();
    specs.map(move |spec| polled(spec.with(|s| s.plaintext = SerialFormat::new_8n1(port_baud))))
}

fn respond(link: &mut Link, octets: &[u8]) -> Vec<u8> {
    assert!(crosses(link, Master, &request_to(Dnp3, 17, 1)));
    link.send(Field, octets);
    link.run_for(link.settings(Master).ciphertext.characters(3 * octets.len()));
    heard(link, Master)
}

#[apply(in_usual_suites)]
fn a_response_of_48_kb_crosses_whole(suite: Suite) {
    for (line_baud, port_baud) in [(9600, 9600), (9600, 19_200), (1200, 115_200)] {
        for (mut link, control) in links(suite, line_baud, port_baud).zip([0, FINAL, FINAL, 0]) {
            let response: Vec<_> = (0..24).flat_map(|serial| fragment(serial, control)).collect();
            assert!(respond(&mut link, &response) == response, "{line_baud} {port_baud}");
            assert_eq!(drops_at(&mut link, Field), []);
        }
    }
}

#[apply(in_usual_suites)]
fn so_it_does_to_a_master_whose_port_is_the_slowest(suite: Suite) {
    let mut spec = LinkSpec::new(Dnp3, suite, 19_200);
    spec.settings[0].plaintext = SerialFormat::new_8n1(9600);
    let response: Vec<_> = (0..24).flat_map(|serial| fragment(serial, 0)).collect();
    assert!(respond(&mut Link::running(spec), &response) == response);
}

#[apply(in_usual_suites)]
fn a_true_overload_drops_whole_fragments_and_shows_in_status(suite: Suite) {
    for port_baud in [19_200, 115_200] {
        let mut link = links(suite, 9600, port_baud).next().unwrap();
        let fragments: Vec<_> = (0..200).map(|serial| fragment(serial, FINAL)).collect();
        assert!(crosses(&mut link, Master, &request_to(Dnp3, 17, 1)));
        link.send(Field, &fragments.concat());
        link.run_for(link.settings(Field).plaintext.characters(fragments.concat().len()));
        let health = link.health(Field);
        assert!(health.address_faults().any(|f| (f.0, f.1) == (Diagnosis::Overload, Some(17))));
        link.run_for(seconds(200));
        let heard = heard(&mut link, Master);
        let whole: Vec<_> = heard.chunks(fragments[0].len()).collect();
        assert!(whole.iter().all(|&part| fragments.iter().any(|sent| sent == part)));
        assert!((24..150).contains(&whole.len()), "{}", whole.len());
    }
}

#[apply(in_usual_suites)]
fn the_rest_of_a_response_goes_stale_once_the_master_asks_again(suite: Suite) {
    let mut link = links(suite, 9600, 115_200).next().unwrap();
    assert!(crosses(&mut link, Master, &request_to(Dnp3, 17, 1)));
    link.send(Field, &(0..20).flat_map(|serial| fragment(serial, 0)).collect::<Vec<u8>>());
    link.run_for(seconds(8));
    assert!(poll_within(&mut link, 1, seconds(4)).is_some());
}

#[apply(in_usual_suites)]
fn a_response_goes_stale_behind_a_line_that_has_stopped(suite: Suite) {
    let mut link = links(suite, 9600, 115_200).next().unwrap();
    link.send(Field, &(0..20).flat_map(|serial| fragment(serial, 0)).collect::<Vec<u8>>());
    link.run_for(seconds(8));
    link.shut_down(Master);
    link.run_for(seconds(10));
    link.take_heard(Master);
    link.power_on(Master);
    link.run_for(seconds(30));
    assert_eq!(heard(&mut link, Master), NOTHING);
}
