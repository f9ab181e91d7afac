//! The frames to and from the far units: which way each goes, the queues in which they wait, and
//! which request each reply answers.

mod incoming;
mod masters;
mod outgoing;
mod queue;
mod routes;
mod stream;
mod waits;

use std::time::Duration;

use sspp::{Alarm, Envelope, FRAGMENT_OCTETS, Instant, Release, SiteAlarm};

use super::activity::{Activity, Overheard};
use super::drop_reason::DropReason;
use super::event::Event;
use super::line_settings::{Role, Topology};
use super::route::Route;
use super::settings::Settings;
use super::side::Side;
use crate::scada::transactions::{Timing, Transactions};
use crate::scada::{Framer, Grammar};
use crate::serial::SerialFormat;
use masters::Masters;
use queue::FrameQueue;
pub(super) use queue::Label;
use routes::Routes;
pub(super) use stream::Stream;
use stream::Streamer;
use waits::WaitMeter;

/// About what an ACK takes.
const CONTROL_CHARACTERS: usize = 90;

pub(super) struct Peers {
    role: Role,
    pub masters: Masters,
    takes_turns: bool,
    has_differences: bool,
    line: SerialFormat,
    max_wait: Duration,
    handshake_time: Duration,
    pub routes: Routes,
    pub transactions: Box<dyn Transactions>,
    /// When the master last sent a request to another site.
    others_asked_at: Instant,

    pub from_device: Grammar,
    pub to_line: FrameQueue,
    pub streamer: Streamer,
    waits: WaitMeter,
    /// When our last control message leaves the line, and its peer if that had no session.
    rekey_until: (Instant, Option<Route>),

    pub from_line: Grammar,
    pub to_device: FrameQueue,
    /// Finds the frames of clear drops among the line's octets.
    pub clear_framer: Option<Framer>,
}

impl Peers {
    /// Request numbers start at random, so that a restart does not repeat the last one.
    pub fn new(settings: &Settings, last_number: u8) -> Self {
        let Settings { role, protocol, .. } = *settings;
        Self {
            role,
            masters: Masters::new(settings),
            takes_turns: settings.takes_turns(),
            has_differences: settings.session.suite.has_differences(),
            line: settings.ciphertext,
            max_wait: settings.session.max_delay,
            handshake_time: settings.session.handshake_time(),
            routes: Routes::new(settings),
            transactions: match role {
                Role::Master => protocol.master_transactions(timing(settings), last_number),
                Role::Field => protocol.field_transactions(timing(settings)),
            },
            others_asked_at: Instant::ORIGIN,
            from_device: settings.grammar_from(role),
            to_line: FrameQueue::new(Side::Ciphertext, settings),
            streamer: Streamer::new(settings),
            waits: WaitMeter::new(settings),
            rekey_until: (Instant::ORIGIN, None),
            from_line: settings.grammar_from(role.other()),
            to_device: FrameQueue::new(Side::Plaintext, settings),
            clear_framer: None,
        }
    }

    /// Drops waiting frames whose route has changed, or that are to or from a `renewed` peer.
    pub fn reconfigure(&mut self, settings: &Settings, renewed: &[Route]) {
        (self.routes, self.max_wait) = (Routes::new(settings), settings.session.max_delay);
        self.masters.reconfigure(settings);
        self.transactions.reconfigure(timing(settings));
        self.streamer.reconfigure(settings);
        self.to_line.drop_where(DropReason::Reloaded, |label, frame| {
            !self.routes.leads(frame, label.route) || renewed.contains(&label.route)
        });
        self.to_device.drop_where(DropReason::Reloaded, |label, _| renewed.contains(&label.route));
        let new = || Framer::new(self.from_line, settings.silences(Side::Ciphertext));
        let framer = self.clear_framer.take().unwrap_or_else(new);
        self.clear_framer = Some(framer).filter(|_| !settings.clear_addresses.is_empty());
    }

    pub fn handle(&mut self, activity: Activity, now: Instant) {
        match activity {
            Activity::Message(Envelope {
                source, destination: Some(to), is_data: true, ..
            }) if self.masters.all.iter().any(|it| it.master == source && it.site != to) => {
                self.transactions.on_others_turn();
                self.others_asked_at = now;
            }
            // On a full-duplex pair it seldom meets a reply, and the field unit sees it if so.
            Activity::Message(Envelope { is_data: false, .. }) if self.takes_turns => {
                self.transactions.on_control_message(self.line.characters(CONTROL_CHARACTERS));
            }
            Activity::Fragment { from: Some(_), .. } if self.takes_turns => {
                self.transactions.on_control_message(self.line.characters(FRAGMENT_OCTETS));
            }
            Activity::Event(Event::Protocol(sspp::Event::HandshakeUnanswered(master)), _)
                if self.masters.is_guessing() =>
            {
                self.masters.on_unanswered(master);
                self.masters.latest().into_iter().for_each(|master| self.to_line.redirect(master));
            }
            Activity::Event(
                Event::Protocol(
                    sspp::Event::SessionLost(peer)
                    | sspp::Event::Alarm(SiteAlarm { peer, alarm: Alarm::Restart, .. }),
                ),
                _,
            ) => self.transactions.on_session_lost(Route::Peer(peer).via()),
            Activity::ClearTraffic | Activity::Overheard(Overheard { is_data: true, .. }) => {
                self.transactions.on_others_turn()
            }
            _ => {}
        }
    }

    fn asked_at(&self) -> Instant {
        self.transactions.asked_at().max(self.others_asked_at)
    }

    pub fn poll_event(&mut self) -> Option<Event> {
        self.to_line.events.pop_front().or_else(|| self.to_device.events.pop_front())
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        let clear = self.clear_framer.as_ref().and_then(Framer::next_deadline);
        [self.to_line.front_deadline(), self.to_device.front_deadline(), clear]
            .into_iter()
            .flatten()
            .min()
    }

    pub fn is_empty(&self) -> bool {
        self.to_line.is_empty() && self.to_device.is_empty() && self.streamer.current().is_none()
    }

    pub fn discard(&mut self) {
        self.to_line.clear();
        self.to_device.clear();
        self.clear_framer.iter_mut().for_each(Framer::clear);
    }
}

fn timing(settings: &Settings) -> Timing {
    let Settings { plaintext, ciphertext, frame_pause, hold_off, master_timeout, .. } = *settings;
    let (session, packing) =
        (settings.endpoint_settings(), settings.grammar_from(Role::Master).packing);
    let masters_streamer = Streamer::new(&Settings { role: Role::Master, ..settings.clone() });
    Timing {
        plaintext,
        ciphertext,
        frame_pause,
        hold_off,
        master_timeout,
        max_own_delay: settings.max_own_delay(),
        is_multi_drop: settings.topology != Topology::PointToPoint,
        takes_turns: settings.takes_turns(),
        min_crossing: ciphertext.characters(match session.suite {
            suite if suite.release() == Release::CutThrough => 10,
            suite if suite.has_differences() => 13,
            suite if suite.is_compact() => 14,
            _ => 30,
        }),
        start_lag: Box::new(move |len| masters_streamer.start_lag(len)),
        message_time: Box::new(move |len| {
            ciphertext.characters(session.message_len(packing.packed_len(len)))
        }),
    }
}
