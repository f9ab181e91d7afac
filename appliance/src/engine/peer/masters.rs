//! Which of a field unit's master units each frame from its device goes to: a reply to the one that
//! asked, and anything else to the one that polled last.

use sspp::Address;

use crate::engine::settings::Settings;
use crate::scada::ProtocolId;
use crate::scada::transactions::DeviceFrame;
use crate::standby::Ends;

/// A request that has gone to the device.
#[derive(Clone, Copy)]
struct Request {
    master: Address,
    /// Its source and destination, where the protocol has them.
    addresses: (Option<u16>, Option<u16>),
    /// The device's octets before this position began before it.
    device_position: u64,
}

pub struct Masters {
    protocol: ProtocolId,
    /// None at a master unit.
    pub all: Vec<Ends>,
    latest: Option<Request>,
    /// The one before that, if it was the other master unit's.
    overtaken: Option<Request>,
    /// Which to call until one has polled. Only the one that is polling answers.
    guess: usize,
}

impl Masters {
    pub fn new(settings: &Settings) -> Self {
        let (protocol, all) = (settings.protocol, settings.masters());
        Self { protocol, all, latest: None, overtaken: None, guess: 0 }
    }

    pub fn reconfigure(&mut self, settings: &Settings) {
        self.all = settings.masters();
        let is_gone = |request: &mut Request| self.all.iter().all(|it| it.master != request.master);
        self.latest.take_if(is_gone);
        self.overtaken.take_if(is_gone);
    }

    /// A new call may be with either.
    pub fn forget(&mut self) {
        (self.latest, self.overtaken) = (None, None);
    }

    pub fn latest(&self) -> Option<Address> {
        let guess = || self.all.get(self.guess).or(self.all.first()).map(|ends| ends.master);
        self.latest.map(|request| request.master).or_else(guess)
    }

    pub fn is_guessing(&self) -> bool {
        self.latest.is_none() && self.all.len() > 1
    }

    pub fn on_unanswered(&mut self, master: Address) {
        if self.latest() == Some(master) {
            self.guess ^= 1;
        }
    }

    pub fn on_delivered(&mut self, master: Address, request: &[u8], device_position: u64) {
        let addresses = (self.protocol.source(request), self.protocol.destination(request));
        let request = Request { master, addresses, device_position };
        if !self.all.is_empty() {
            self.overtaken = self.latest.replace(request).filter(|before| before.master != master);
        }
    }

    /// `None` at a master unit, and while only the whole frame can tell.
    pub fn receiver(&self, frame: DeviceFrame) -> Option<Address> {
        let Some((latest, overtaken)) = self.latest.zip(self.overtaken) else {
            return self.latest();
        };
        let addresses =
            (self.protocol.destination(frame.octets), self.protocol.source(frame.octets));
        let is_for_overtaken = frame.position < latest.device_position
            || (addresses == overtaken.addresses && addresses != latest.addresses);
        let is_for_overtaken = is_for_overtaken && !self.protocol.is_unsolicited(frame.octets);
        frame.is_whole.then_some(if is_for_overtaken { overtaken.master } else { latest.master })
    }
}
