//! Copies of the frames at the plaintext port, kept only while someone is watching.

use std::collections::VecDeque;

use sspp::Address;

use super::activity::Activity;
use super::route::Route;

const MAX_FRAMES: usize = 256;

pub struct MonitoredFrame {
    pub is_from_device: bool,
    /// None for a broadcast, a clear drop, or an address that no site has.
    pub peer: Option<Address>,
    pub frame: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Monitor(Option<VecDeque<MonitoredFrame>>);

impl Monitor {
    pub fn set_open(&mut self, is_open: bool) {
        self.0 = is_open.then(|| self.0.take().unwrap_or_default());
    }

    pub fn handle(&mut self, activity: Activity) {
        let (is_from_device, route, frame) = match activity {
            Activity::FromDevice { frame, to, .. } => (true, to, frame.octets.as_slice()),
            Activity::ToDevice { frame, from } => (false, Some(from), frame),
            _ => return,
        };
        if let Some(frames) = self.0.as_mut().filter(|kept| kept.len() < MAX_FRAMES) {
            let peer = route.and_then(Route::peer);
            frames.push_back(MonitoredFrame { is_from_device, peer, frame: frame.to_vec() });
        }
    }

    pub fn poll(&mut self) -> Option<MonitoredFrame> {
        self.0.as_mut()?.pop_front()
    }
}
