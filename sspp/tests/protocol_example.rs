//! The example in `docs/protocol.md` is what this code puts on the line.

use std::time::Duration;

use sspp::{
    Address, CryptoError, Endpoint, Instant, PresharedKey, Random, Received, Settings, Suite,
};

const DOCUMENT: &str = include_str!("../../docs/protocol.md");
const FRAME: &str = "05640bc40a000100acd1c0c1013c0106f973";

struct Counting(u8);

impl Random for Counting {
    fn fill(&mut self, octets: &mut [u8]) -> Result<(), CryptoError> {
        for octet in octets {
            (*octet, self.0) = (self.0, self.0.wrapping_add(1));
        }
        Ok(())
    }
}

fn address(value: u16) -> Address {
    Address::new(value).unwrap()
}

fn at(milliseconds: u64) -> Instant {
    Instant::ORIGIN + Duration::from_millis(milliseconds)
}

fn endpoint(own: u16, peer: u16, suite: Suite, first_random_octet: u8) -> Endpoint {
    let settings = Settings::new(address(own), suite, 1, Duration::from_millis(1));
    let mut endpoint = Endpoint::new(settings, Box::new(Counting(first_random_octet)));
    let key = PresharedKey::new(&std::array::from_fn(|index| index as u8)).unwrap();
    endpoint.add_peer(address(peer), Box::new(key));
    endpoint
}

fn deliver(line: &[u8], to: &mut Endpoint, now: Instant) -> Option<Received> {
    line.iter().filter_map(|&octet| to.receive(octet, now).unwrap()).last()
}

/// OPN, ACK, BEG, DTA and CLS.
fn conversation(suite: Suite) -> [Vec<u8>; 5] {
    let (mut opener, mut answerer) = (endpoint(1, 2, suite, 0x40), endpoint(2, 1, suite, 0x80));
    let control = |from: &mut Endpoint, to: &mut Endpoint, sent_ms, arrived_ms| {
        let mut line = Vec::new();
        assert!(from.send_control(at(sent_ms), &mut line).unwrap());
        deliver(&line, to, at(arrived_ms));
        line
    };
    opener.connect(address(2));
    let opn = control(&mut opener, &mut answerer, 0, 100);
    let ack = control(&mut answerer, &mut opener, 102, 200);
    let beg = control(&mut opener, &mut answerer, 201, 300);

    let (frame, mut dta) = (hex::decode(FRAME).unwrap(), Vec::new());
    assert!(opener.begin_data(address(2), at(450), &mut dta).unwrap());
    frame.chunks(1).for_each(|octet| opener.push_data(octet, &mut dta).unwrap());
    opener.finish_data(&mut dta).unwrap();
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
