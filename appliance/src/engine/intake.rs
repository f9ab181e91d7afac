//! What becomes of each frame from the device: which way it goes, under what number, and when.

use std::time::Duration;

use sspp::{Instant, Suite};

use super::event::Event;
use super::line_settings::Role;
use super::pairing::Pairing;
use super::queue::{FrameQueue, Label};
use super::routes::Route;
use super::settings::Settings;
use super::shared::Shared;
use super::turns::Cargo;
use crate::scada::modbus::Poll;
use crate::scada::{Frame, Protocol, dnp3};
use crate::serial::SerialFormat;

/// No master needs a longer pause after a broadcast than this.
const MAX_BROADCAST_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct Intake {
    role: Role,
    protocol: Protocol,
    plaintext: SerialFormat,
    /// The least time from the start of a message to the start of its frame at the far end.
    min_crossing: Duration,
    /// When a Modbus broadcast ended here, and the earliest that the next message could have started
    /// had it come at once.
    broadcast: Option<(Instant, Instant)>,
}

impl Intake {
    pub fn new(settings: &Settings) -> Self {
        let Settings { role, protocol, plaintext, ciphertext, .. } = *settings;
        let min_crossing = ciphertext.characters(match settings.session.suite {
            Suite::CompactCutThrough => 10,
            Suite::Compact => 14,
            _ => 30,
        });
        Self { role, protocol, plaintext, min_crossing, broadcast: None }
    }

    /// For a frame or its first octets. An error is the reason to drop it, if it is whole.
    pub fn label(&self, octets: &[u8], position: u64, shared: &Shared) -> Result<Label, Event> {
        let route = shared.routes.to(octets).ok_or(Event::NoRoute)?;
        let number = match &shared.pairing {
            Pairing::Field(replies) => {
                let source = self.protocol.source(octets).ok_or(Event::LateReply)?;
                Some(replies.number_for(source, position).ok_or(Event::LateReply)?)
            }
            Pairing::Master(_) | Pairing::None => None,
        };
        Ok(Label { route, number, was_called_for: false })
    }

    /// Call once for each whole frame, after labelling it.
    pub fn note_frame(
        &self,
        frame: &Frame,
        queue: &mut FrameQueue,
        shared: &mut Shared,
        now: Instant,
    ) {
        let route = shared.routes.to(&frame.octets);
        let is_poll = self.role == Role::Master && self.protocol.is_answered(&frame.octets);
        shared.health.note_device_frame(route, is_poll, now);
        shared.tap.note(true, route, &frame.octets);
        match &mut shared.pairing {
            Pairing::None => {}
            Pairing::Field(replies) => {
                let source = self.protocol.source(&frame.octets).unwrap_or_default();
                replies.note_reply(source, frame.position);
            }
            Pairing::Master(requests) => {
                requests.note_new_request();
                // The master has given up on a request that still waits for its session.
                let is_wanted = |label: &Label, request: &[u8]| match label.route {
                    Route::Peer(peer) if !self.protocol.is_broadcast(request) => {
                        shared.endpoint.can_send(peer, now) && !label.was_called_for
                    }
                    _ => true,
                };
                if queue.keep_only(is_wanted) {
                    shared.events.push(Event::Superseded);
                }
            }
        }
    }

    pub fn cargo(&self, label: Label, frame: Option<&[u8]>, shared: &Shared) -> Cargo {
        let request = frame.filter(|_| self.role == Role::Master);
        let is_last =
            |frame| self.protocol.is_modbus() || dnp3::segment(frame).is_some_and(|s| s.last);
        Cargo {
            route: label.route,
            is_whole: frame.is_some(),
            is_answered: request.is_some_and(|request| self.protocol.is_answered(request)),
            is_last: frame.is_some_and(is_last),
            opens_sequence: request.is_some_and(|request| shared.sequence.is_opened_by(request)),
            was_called_for: label.was_called_for,
        }
    }

    /// The number for a message that is about to start.
    pub fn numbered(&self, label: Label, shared: &mut Shared) -> Label {
        match &mut shared.pairing {
            Pairing::Master(requests) => Label { number: Some(requests.next_number()), ..label },
            Pairing::Field(_) | Pairing::None => label,
        }
    }

    /// A master pauses after a Modbus broadcast, while the devices act on it. Holding frames back
    /// would shorten that pause, by more the longer the broadcast.
    pub fn not_before(&self, began_at: Instant) -> Instant {
        self.broadcast.map_or(Instant::ORIGIN, |(ended_at, at_once)| {
            at_once + began_at.since(ended_at).min(MAX_BROADCAST_PAUSE)
        })
    }

    pub fn note_sent(
        &mut self,
        frame: &Frame,
        label: Label,
        is_latest: bool,
        until: Instant,
        shared: &mut Shared,
    ) {
        if self.role == Role::Field {
            return;
        }
        shared.sequence.note_request(&frame.octets, until);
        let Pairing::Master(requests) = &mut shared.pairing else { return };
        if is_latest {
            let address = self.protocol.destination(&frame.octets);
            requests.note_sent(
                label.route,
                address,
                Poll::of(&frame.octets),
                label.number.unwrap_or_default(),
            );
        }
        let delivered_at = until + self.plaintext.characters(frame.octets.len());
        let at_once = match label.route {
            Route::Clear => until,
            _ => delivered_at - self.min_crossing,
        };
        // Its end may have been read late.
        let ended_at =
            frame.began_at + self.plaintext.characters(frame.octets.len().saturating_sub(1));
        self.broadcast = self.protocol.is_broadcast(&frame.octets).then_some((ended_at, at_once));
    }
}
