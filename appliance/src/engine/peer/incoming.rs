//! A frame from the line, until it has gone to our device.

use sspp::Instant;

use super::Peers;
use super::queue::Label;
use crate::engine::drop_reason::DropReason;
use crate::engine::route::Route;
use crate::engine::side::Side;
use crate::scada::transactions::{DeviceState, Handover, LineFrame, Verdict};
use crate::scada::{Frame, Framed, Framer};

impl Label {
    /// With its frame or the first octets of that, and the time at which its message began.
    pub fn line_frame(self, octets: &[u8], began_at: Instant) -> LineFrame<'_> {
        LineFrame { octets, via: self.route.via(), number: self.number, began_at }
    }
}

impl Peers {
    pub fn label_from(&self, route: Route, number: Option<u8>, frame: &[u8]) -> Label {
        Label::new(route, self.from_line.outstation(frame, self.role.other().direction()), number)
    }

    /// Takes octets from the line, whether or not they are part of a message.
    pub fn seek_clear_frames(&mut self, octets: &[u8], is_polling: bool, now: Instant) {
        match &mut self.clear_framer {
            Some(framer) if is_polling && self.transactions.seeks_clear_frames() => {
                framer.push(octets, now)
            }
            Some(framer) => framer.clear(),
            None => {}
        }
    }

    pub fn queue_clear_frames(&mut self, now: Instant) {
        self.clear_framer.iter_mut().for_each(|framer| framer.handle_timeout(now));
        while let Some(framed) = self.clear_framer.as_mut().and_then(Framer::poll) {
            if let Framed::Frame(frame) = framed {
                let label = self.label_from(Route::Clear, None, &frame.octets);
                let deadline = frame.ended_at + self.max_wait;
                self.queue_for_device(frame, label, deadline, now);
            }
        }
    }

    pub fn queue_for_device(
        &mut self,
        mut frame: Frame,
        label: Label,
        deadline: Instant,
        now: Instant,
    ) {
        self.transactions.on_line_frame();
        self.to_device.drop_where(DropReason::Superseded, |_, queued| {
            self.transactions.supersedes(queued, now)
        });
        // A stream's pause says nothing of what another master unit has sent.
        let before = self.to_device.last_route().or(self.masters.latest().map(Route::Peer));
        frame.pause *= u32::from(before.is_none_or(|route| route == label.route));
        self.to_device.push(frame, label, now, deadline);
    }

    pub fn drop_stale_for_device(&mut self, now: Instant) {
        self.to_device.set_asked_at(self.asked_at());
        while self.to_device.has_expired(now) {
            self.to_device.drop_front(DropReason::Expired(Side::Plaintext));
        }
    }

    /// Whether a frame that came this way can go to the device now.
    pub fn check(
        &self,
        from: Route,
        frame: LineFrame,
        device: DeviceState,
        now: Instant,
    ) -> Result<Verdict, DropReason> {
        self.routes.check_source(from, frame.octets, &*self.transactions)?;
        Ok(self.transactions.check(frame, device, now)?)
    }

    /// Returns whether the master now has its whole answer.
    pub fn on_delivered(
        &mut self,
        from: Route,
        frame: LineFrame,
        handover: Handover,
        now: Instant,
    ) -> bool {
        if let Route::Peer(master) = from {
            if self.masters.is_guessing() {
                self.to_line.redirect(master);
            }
            self.masters.on_delivered(master, frame.octets, handover.device_position);
        }
        self.to_device.on_sent(frame.octets, handover.started_at, handover.left_at);
        self.transactions.on_delivered(frame, handover, now)
    }
}
