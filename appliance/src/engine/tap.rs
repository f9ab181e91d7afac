//! Copies of the frames at the plaintext port, kept only while someone is watching.

use std::collections::VecDeque;

use sspp::Address;

use super::routes::Route;

const MAX_SIGHTINGS: usize = 256;

pub struct Sighting {
    pub is_from_device: bool,
    /// None for a broadcast, a clear drop, or an address that no site has.
    pub peer: Option<Address>,
    pub frame: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Tap(Option<VecDeque<Sighting>>);

impl Tap {
    pub fn set_open(&mut self, is_open: bool) {
        self.0 = is_open.then(|| self.0.take().unwrap_or_default());
    }

    pub fn note(&mut self, is_from_device: bool, route: Option<Route>, frame: &[u8]) {
        if let Some(sightings) = self.0.as_mut().filter(|kept| kept.len() < MAX_SIGHTINGS) {
            let peer = route.and_then(Route::peer);
            sightings.push_back(Sighting { is_from_device, peer, frame: frame.to_vec() });
        }
    }

    pub fn pop(&mut self) -> Option<Sighting> {
        self.0.as_mut()?.pop_front()
    }
}
