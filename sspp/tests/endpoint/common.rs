use std::time::Duration;

use sspp::{Address, CryptoError, Instant, PresharedKey, Random, Settings};
pub use sspp::{Endpoint, Event, Received, Refusal, Suite};

struct Counting(u8);

impl Random for Counting {
    fn fill(&mut self, octets: &mut [u8]) -> Result<(), CryptoError> {
        for octet in octets {
            (*octet, self.0) = (self.0, self.0.wrapping_add(1));
        }
        Ok(())
    }
}

pub fn address(value: u16) -> Address {
    Address::new(value).unwrap()
}

pub fn at(milliseconds: u64) -> Instant {
    Instant::ORIGIN + Duration::from_millis(milliseconds)
}

pub fn endpoint(own: u16, peer: u16, suite: Suite, first_random_octet: u8) -> Endpoint {
    endpoint_with(own, peer, suite, first_random_octet, |_| {})
}

pub fn endpoint_with(
    own: u16,
    peer: u16,
    suite: Suite,
    first_random_octet: u8,
    change: impl FnOnce(&mut Settings),
) -> Endpoint {
    let mut settings = Settings::new(address(own), suite, 1, Duration::from_millis(1));
    change(&mut settings);
    let mut endpoint = Endpoint::new(settings, Box::new(Counting(first_random_octet)));
    let key = PresharedKey::new(&std::array::from_fn(|index| index as u8)).unwrap();
    endpoint.add_peer(address(peer), Box::new(key));
    endpoint
}

pub fn events(line: &[u8], to: &mut Endpoint, now: Instant) -> Vec<Event> {
    let mut events = Vec::new();
    for &octet in line {
        to.receive(octet, now).unwrap();
        events.extend(std::iter::from_fn(|| to.poll_event()));
    }
    events
}

/// Returns the last news of a payload.
pub fn deliver(line: &[u8], to: &mut Endpoint, now: Instant) -> Option<Received> {
    events(line, to, now).into_iter().rev().find_map(|event| match event {
        Event::Payload(received) => Some(received),
        _ => None,
    })
}

/// The control message that is due.
pub fn due(from: &mut Endpoint, sent_ms: u64) -> Vec<u8> {
    let mut line = Vec::new();
    assert!(from.send_control(at(sent_ms), &mut line).unwrap());
    line
}

/// Sends that message, and returns it.
pub fn control(from: &mut Endpoint, to: &mut Endpoint, sent_ms: u64, arrived_ms: u64) -> Vec<u8> {
    let line = due(from, sent_ms);
    deliver(&line, to, at(arrived_ms));
    line
}

pub fn data(from: &mut Endpoint, to: u16, payload: &[u8], sent_ms: u64) -> Vec<u8> {
    let mut line = Vec::new();
    assert!(from.begin_data(address(to), at(sent_ms), &mut line).unwrap());
    payload.chunks(1).for_each(|octet| from.push_data(octet, &mut line).unwrap());
    from.finish_data(&mut line).unwrap();
    line
}
