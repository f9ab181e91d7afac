//! An adversary on the line who knows the plaintext of a compact message, and rewrites it.

use sspp_sim::wiretap::{Message, Wiretap};
use sspp_sim::world::forgery;

use crate::common::*;

pub fn parsed(message: &[u8]) -> Message {
    let spec = LinkSpec::new(Dnp3, CUT_THROUGH, 9600);
    let mut tap = Wiretap::new(&spec.settings[0].session, 0);
    message.iter().find_map(|&octet| tap.push((Instant::ORIGIN, octet))).unwrap()
}

fn packed(protocol: ProtocolId, frame: &[u8]) -> Vec<u8> {
    if protocol != Dnp3 {
        return frame[..frame.len() - 2].to_vec();
    }
    let blocks = [&frame[2..10]].into_iter().chain(frame[10..].chunks(18));
    blocks.flat_map(|block| &block[..block.len() - 2]).copied().collect()
}

/// The message for `genuine`, changed so that it decrypts to `forged`.
pub fn rewritten(protocol: ProtocolId, message: &[u8], genuine: &[u8], forged: &[u8]) -> Vec<u8> {
    let [genuine, forged] = [genuine, forged].map(|frame| packed(protocol, frame));
    forgery::rewritten(&parsed(message), &genuine, &forged).encode()
}

/// Or an adversary's messages would all fail for their framing, and test nothing.
#[test]
fn the_wiretap_reads_and_writes_back_exactly_what_a_unit_sends() {
    for suite in HOLDBACK_SUITES {
        let mut link = running(Dnp3, suite, 9600);
        for octet in 0..=u8::MAX {
            link.send(Master, &dnp3::frame(0xC4, 17, 1, &[0xFA, octet, 0x05].repeat(30)));
            link.run_for(link.settings(Master).ciphertext.characters(250));
        }
        let carried = link.take_carried(Master);
        let mut tap = Wiretap::new(&link.settings(Master).session, 0);
        let messages = carried.iter().filter_map(|&timed| tap.push(timed));
        assert!(messages.flat_map(|message| message.encode()).eq(octets(&carried)));
    }
}
