//! A peer that has the key, and seals whatever it is given.

use std::time::Duration;

use sspp::fuzzing::{Ending, LinkDecoder};
use sspp::{Address, Endpoint, Event, KEY_LEN, Received};
use sspp_sim::Link;
use sspp_sim::wiretap::{CONTROL_HEADER_LEN, ControlKeys};

use crate::scenario::Scenario;

pub struct Rogue {
    pub endpoint: Endpoint,
    pub victim: Address,
    pub key: [u8; KEY_LEN],
    own: Address,
    scenario: Scenario,
    nonce_count: u8,
}

impl Rogue {
    /// In place of the victim's peer.
    pub fn new(scenario: Scenario) -> Self {
        let (spec, role) = (scenario.spec(), scenario.victim.other());
        let (unit, key) = (&spec.settings[role as usize], spec.keys_of(role as usize)[0]);
        let endpoint = spec.endpoint(role as usize);
        let victim = unit.peers[0].address;
        Self { endpoint, victim, key, own: unit.session.address, scenario, nonce_count: 0 }
    }

    /// Returns the number of the last payload that it heard, if any.
    pub fn listen(&mut self, link: &mut Link, time: Duration) -> Option<u8> {
        link.run_for(time);
        let mut last_number = None;
        for (heard_at, octet) in link.take_carried(self.scenario.victim) {
            self.endpoint.receive(octet, heard_at).expect("OpenSSL works");
            while let Some(event) = self.endpoint.poll_event() {
                if let Event::Payload(Received::Verified { number, .. }) = event {
                    last_number = number;
                }
            }
        }
        self.endpoint.handle_timeout(link.now());
        last_number
    }

    /// The endpoint's control message, if it wrote one, with its body edited under a good tag.
    pub fn reseal(&self, line: &[u8], edit: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
        let mut decoder = LinkDecoder::new(false);
        if !line.iter().any(|&octet| matches!(decoder.push(octet), Some(Ending::Marked(_)))) {
            return Vec::new();
        }
        let (header, encrypted) = decoder.content().split_at(CONTROL_HEADER_LEN);
        let keys = ControlKeys::new(&self.key, header);
        let mut body = keys.apply(encrypted);
        edit(&mut body);
        keys.seal(&body)
    }

    /// A control message of which the endpoint knows nothing.
    pub fn seal(&mut self, type_octet: u8, body: &[u8]) -> Vec<u8> {
        self.nonce_count = self.nonce_count.wrapping_add(1);
        let [to, from] = [self.victim, self.own].map(|address| address.get().to_be_bytes());
        let header = [&[type_octet], &to[..], &from, &[0], &[self.nonce_count; 14]].concat();
        ControlKeys::new(&self.key, &header).seal(body)
    }
}
