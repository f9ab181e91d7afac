//! The example in `docs/protocol.md` is what this code puts on the line.

use crate::common::*;

const DOCUMENT: &str = include_str!("../../../docs/protocol.md");
const FRAME: &str = "05640bc40a000100acd1c0c1013c0106f973";
const PACKED_FRAME: &str = "0bc40a000100c0c1013c0106";

/// OPN, ACK, BEG, DTA and CLS.
fn conversation(suite: Suite) -> [Vec<u8>; 5] {
    let (mut opener, mut answerer) = (endpoint(1, 2, suite, 0x40), endpoint(2, 1, suite, 0x80));
    opener.connect(address(2));
    let opn = control(&mut opener, &mut answerer, 0, 100);
    let ack = control(&mut answerer, &mut opener, 102, 200);
    let beg = control(&mut opener, &mut answerer, 201, 300);

    let frame = hex::decode(if suite.is_compact() { PACKED_FRAME } else { FRAME }).unwrap();
    let dta = data(&mut opener, 2, &frame, 450);
    assert!(matches!(deliver(&dta, &mut answerer, at(550)), Some(Received::Verified { .. })));
    assert_eq!(answerer.payload(), frame);

    opener.close(address(2));
    let cls = control(&mut opener, &mut answerer, 600, 700);
    assert!(!answerer.can_send(address(1), at(700)));
    [opn, ack, beg, dta, cls]
}

#[test]
fn the_documented_octets_are_the_real_ones() {
    let document: String = DOCUMENT.split_whitespace().collect();
    let [opn, ack, beg, _, cls] = conversation(Suite::Ctr);
    let control = [("OPN", opn), ("ACK", ack), ("BEG", beg), ("CLS", cls)];
    let control = control.map(|(name, line)| (name.to_owned(), line));
    let data = Suite::ALL.iter().map(|&s| (format!("DTA,{s}"), conversation(s)[3].clone()));
    let entries = control.into_iter().chain(data).map(|(name, line)| name + &hex::encode(line));
    let missing: Vec<String> = entries.filter(|entry| !document.contains(entry)).collect();
    assert_eq!(missing, [""; 0]);
}
