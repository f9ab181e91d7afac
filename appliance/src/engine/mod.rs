//! The appliance without its I/O: octets and the time go in; octets, events and a deadline come
//! out. `ssppd` and the simulator run this same code.
//!
//! Each turn: [`receive`](Engine::receive) what the ports have, [`advance`](Engine::advance),
//! write each port's [`output`](Engine::output), then wait for input or the next deadline.
//!
//! The work is done by four parts, which own their state and which only `Engine` calls: `device`
//! (the plaintext port), `line` (the ciphertext port), `peer` (routes, queues and the matching of
//! replies) and `management`. The engine publishes each `Activity` to all of them, and `statistics`
//! adds those up for status.
//!
//! `send.rs` takes a frame from the device to the line, and `receive.rs` the other way:
//!
//! 1. `receive` gives the octets to the device part, whose framer finds the frame.
//! 2. In `advance`, `take_device_frame` has the peer part route it and queue it.
//! 3. `try_to_send` asks the line part what may go next. That may be a handshake first.
//! 4. `send_frame` numbers and packs the frame, and has the endpoint seal it. On a full-duplex line
//!    this usually starts while the frame is still arriving. `feed_stream` then keeps it going, and
//!    step 2 only ends it.
//! 5. At the far unit, `receive_from_line` gives each octet to the endpoint and takes its events.
//! 6. `take_payload` unpacks a verified payload and queues its frame. An unverified one goes to the
//!    release policy: whole frame, by block or cut-through.
//! 7. In `advance`, `release_early` lets out what that policy allows. `release_queued` has the peer
//!    part check a queued frame's source and its fit to the request, and the device part write it.

mod activity;
mod alarms;
mod change;
mod device;
mod diagnosis;
mod drop_reason;
mod event;
mod inventory;
mod line;
mod line_settings;
mod management;
mod monitor;
mod operator;
mod parameter;
mod peer;
mod port;
mod receive;
mod retune;
mod route;
mod send;
mod settings;
mod side;
mod statistics;

use std::collections::VecDeque;
use std::time::Duration;

use sspp::{Address, Control, CryptoError, Endpoint, Instant, Random};

use crate::keys::KeyChanges;
use crate::scada::Framer;
use crate::version::Build;
use activity::Activity;
use alarms::Alarms;
use change::Changes;
pub use change::{Change, Edit, Edited, Objection, Rejection, Stage, Step, Task, Verdict};
use device::Device;
pub use diagnosis::Diagnosis;
pub use drop_reason::DropReason;
pub use event::{Event, Failure};
pub use inventory::FarInventory;
use line::{Line, Modem};
pub use line_settings::*;
use management::Management;
pub use management::{FarStatus, Finished, Goal, Success};
use monitor::Monitor;
pub use monitor::MonitoredFrame;
pub use parameter::{DAY_S, Parameter, UNSET, Values, framing_value};
use peer::{Label, Peers};
use port::Port;
pub use settings::{Peer, SecondSpeed, Settings};
pub use side::Side;
use statistics::Statistics;
pub use statistics::{
    AddressHealth, AlarmHealth, DropCount, SiteCounts, SiteHealth, UnitCounts, UnitHealth,
};

const MAX_EVENTS: usize = 256;

pub struct Engine {
    /// What it tells its master unit that it was built from.
    pub build: Build,
    settings: Settings,
    settings_edition: u64,
    changes: Changes,
    rng: fastrand::Rng,
    endpoint: Endpoint,
    device: Device,
    line: Line,
    peers: Peers,
    management: Management,
    alarms: Alarms,
    statistics: Statistics,
    monitor: Monitor,
    /// Of the message whose frame may be released early.
    early_label: Option<Label>,
    is_holding_input: bool,
    was_standing_by: bool,
    /// Not yet taken. In a flood the later ones are dropped.
    events: VecDeque<Event>,
}

impl Engine {
    /// `keys` are from a new [`Keeper`](crate::keys::Keeper).
    pub fn new(
        settings: &Settings,
        keys: KeyChanges,
        mut random: Box<dyn Random>,
    ) -> Result<Self, CryptoError> {
        // For back-off, numbering and the boot number, which need no secrecy.
        let mut seed = [0; 8];
        random.fill(&mut seed)?;
        let mut rng = fastrand::Rng::with_seed(u64::from_le_bytes(seed));
        let mut endpoint_settings = settings.endpoint_settings();
        endpoint_settings.boot_number = u64::from_le_bytes(seed) as u32;
        let mut engine = Self {
            build: Build::default(),
            settings: settings.clone(),
            settings_edition: 0,
            changes: Changes::new(settings, rng.clone().fork()),
            rng: rng.clone().fork().fork(),
            endpoint: Endpoint::new(endpoint_settings, random),
            device: Device::new(settings),
            peers: Peers::new(settings, rng.u8(..)),
            line: Line::new(settings, rng),
            management: Management::new(settings),
            alarms: Alarms::default(),
            statistics: Statistics::default(),
            monitor: Monitor::default(),
            early_label: None,
            is_holding_input: false,
            was_standing_by: false,
            events: VecDeque::new(),
        };
        engine.reconfigure(settings.clone(), keys);
        engine.was_standing_by = engine.line.is_standing_by();
        Ok(engine)
    }

    /// Call before `advance`, for each port whose inputs the settings watch.
    pub fn set_inputs(&mut self, side: Side, inputs: Inputs) {
        self.line.modem.iter_mut().for_each(|modem| modem.set_inputs(side, inputs));
        match side {
            Side::Plaintext => self.device.port.set_inputs(inputs),
            Side::Ciphertext => self.line.set_inputs(inputs),
        }
    }

    pub fn receive(&mut self, side: Side, octets: &[u8], now: Instant) -> Result<(), CryptoError> {
        let octets = self.port_mut(side).without_echo(octets);
        if octets.is_empty() {
            return Ok(());
        }
        let Self { device, line, .. } = self;
        match (&mut line.modem, side) {
            (None, _) => {}
            (Some(modem), Side::Plaintext) => {
                modem.hear_device(octets, &mut device.port, &mut line.port, now)
            }
            (Some(modem), Side::Ciphertext) => modem.hear_modem(octets, &mut device.port, now),
        }
        self.follow_call(now)?;
        if self.line.is_online() {
            self.port_mut(side).reads.on_input();
            match side {
                Side::Plaintext => {
                    self.publish(Activity::DeviceInput(octets), now);
                    self.device.receive(octets, self.peers.transactions.asked_address(), now)
                }
                Side::Ciphertext => self.receive_from_line(octets, now)?,
            }
        }
        Ok(())
    }

    /// Does all that is due.
    pub fn advance(&mut self, now: Instant) -> Result<(), CryptoError> {
        self.statistics.started_at.get_or_insert(now);
        self.follow_call(now)?;
        self.endpoint.handle_timeout(now);
        if let Some(peer) = self.management.advance(now) {
            self.publish(Activity::Unanswered(peer), now);
        }
        if self.is_holding_input {
            self.device.framer.on_unread(now);
        }
        self.device.framer.handle_timeout(now);
        self.take_device_frames(now)?;
        self.release_to_device(now);
        if self.line.is_online() {
            self.send_to_line(now)?;
        }
        self.advance_change(now);
        let is_standing_by = self.line.is_standing_by();
        if std::mem::replace(&mut self.was_standing_by, is_standing_by) != is_standing_by {
            self.report(if is_standing_by { Event::StoodDown } else { Event::TookOver }, now);
        }
        self.take_endpoint_events(now);
        self.take_part_events(now);
        self.schedule_reads(now);
        self.is_holding_input = self.peers.to_line.has_enough();
        Ok(())
    }

    /// Tells every part what has happened.
    fn publish(&mut self, activity: Activity, now: Instant) {
        self.statistics.record(activity, &self.settings, now);
        self.monitor.handle(activity);
        self.line.handle(activity, now);
        self.peers.handle(activity, now);
        self.changes.handle(activity, now);
        self.management.handle(activity, &mut self.endpoint, now);
        self.alarms.handle(activity, &mut self.endpoint, now);
        if let Activity::Event(event, _) = activity {
            self.log(event);
        }
    }

    /// Publishes an event, behind any that the parts have from before it.
    fn report(&mut self, event: Event, now: Instant) {
        self.take_part_events(now);
        self.publish(Activity::Event(event, None), now);
    }

    fn log(&mut self, event: Event) {
        // No flood may hide a change of key from the audit trail.
        let must_be_kept = matches!(
            event,
            Event::KeyRotated(_)
                | Event::KeyReplaced(_)
                | Event::OtherMasterEnrolled(_)
                | Event::OtherMasterRevoked(_)
                | Event::TrialBegan
                | Event::TrialEnded
                | Event::ChangeKept
        );
        if self.events.len() < MAX_EVENTS || must_be_kept {
            self.events.push_back(event);
        }
    }

    fn take_part_events(&mut self, now: Instant) {
        while let Some(event) = (self.management.events.pop_front())
            .or_else(|| self.device.port.events.pop_front())
            .or_else(|| self.line.port.events.pop_front())
            .or_else(|| self.peers.poll_event())
        {
            self.publish(Activity::Event(event, None), now);
        }
    }

    /// Lets each port go unread for as long as that changes nothing.
    fn schedule_reads(&mut self, now: Instant) {
        let Self { device, line, peers, .. } = self;
        let arriving = device.framer.candidate();
        let next =
            arriving.and_then(|frame| peers.streamer.next_read(&frame, line.port.idle_at(now)));
        let slack = next.map(|(at, nth)| at.since(now).max(device.port.reads.time_before(nth)));
        device.port.defer_reads(slack.unwrap_or_default(), now);

        let slack = line.port.reads.time_before(self.endpoint.octets_until_payload());
        // A clear drop's frame can hold what looks like the start of a message.
        let is_in_clear_frame = peers.clear_framer.as_ref().is_some_and(Framer::is_busy);
        let stays_awake = is_in_clear_frame || self.endpoint.needs_each_octet();
        let limit = if stays_awake { Duration::ZERO } else { device.line_slack(now) };
        line.port.defer_reads(slack.min(limit), now);
    }

    /// Nothing of one call is kept for the next: no frame, and no session.
    fn follow_call(&mut self, now: Instant) -> Result<(), CryptoError> {
        if self.line.modem.as_mut().is_some_and(|modem| modem.update(now)) {
            let sent_len = self.line.port.pending.len();
            self.discard_frames();
            self.line.port.pending.truncate(sent_len);
            for peer in self.settings.peers.iter().map(|peer| peer.address) {
                self.endpoint.close(peer);
                self.endpoint.send_control_to(peer, Control::Close, now, &mut Vec::new())?;
            }
            let is_online = self.line.is_online();
            self.report(if is_online { Event::CallBegan } else { Event::CallEnded }, now);
            if is_online && self.settings.role == Role::Master {
                self.connect(|_| true);
            }
            self.peers.masters.forget();
        }
        self.line.modem.iter_mut().for_each(|modem| modem.speak(&mut self.device.port, now));
        Ok(())
    }

    pub fn is_in_call(&self) -> bool {
        self.line.modem.as_ref().is_some_and(Modem::is_online)
    }

    /// After a restart this tells the peer before it loses a frame to the old session.
    fn connect(&mut self, is_wanted: impl Fn(Address) -> bool) {
        let may_call =
            !self.settings.takes_turns() || self.settings.protocol.properties().is_stream;
        if let Some(peer) = self.settings.only_peer().filter(|&peer| may_call && is_wanted(peer)) {
            self.endpoint.connect(peer);
        }
    }

    fn port(&self, side: Side) -> &Port {
        if side == Side::Plaintext { &self.device.port } else { &self.line.port }
    }

    fn port_mut(&mut self, side: Side) -> &mut Port {
        if side == Side::Plaintext { &mut self.device.port } else { &mut self.line.port }
    }

    /// Set these after `advance`, and before writing the port's output.
    pub fn outputs(&self, side: Side) -> Outputs {
        let dtr = self.line.modem.as_ref().is_none_or(|modem| modem.dtr(side));
        Outputs { rts: self.port(side).rts(), dtr }
    }

    /// What to write to a port, all at once. Call [`on_written`](Self::on_written) after.
    pub fn output(&self, side: Side) -> &[u8] {
        &self.port(side).pending
    }

    /// `now` is read after the write, so that a stall before it cannot shorten a gap.
    pub fn on_written(&mut self, side: Side, now: Instant) {
        self.port_mut(side).on_written(now);
    }

    /// When to advance again if no input comes. `now` is the time given to `advance`.
    pub fn next_deadline(&self, now: Instant) -> Option<Instant> {
        let Self { device, line, peers, .. } = self;
        let is_streaming = peers.streamer.current().is_some();
        let arriving = is_streaming.then(|| device.framer.candidate()).flatten();
        let deadlines = [
            self.endpoint.next_deadline(now),
            self.management.next_deadline(now),
            self.changes.next_deadline(now),
            self.changes.is_due().then(|| self.ports_idle_at(now)).filter(|&at| at > now),
            self.alarms.next_deadline(now),
            peers.streamer.next_deadline(line.port.total_time()).filter(|&at| at > now),
            device.next_deadline(now),
            line.next_deadline(is_streaming, now),
            peers.next_deadline(),
            arriving.and_then(|frame| peers.streamer.feed_at(&frame, line.port.idle_at(now))),
        ];
        deadlines.into_iter().flatten().min()
    }

    /// If so, the port's input need not wake the caller, who reads it at the next turn all the same.
    pub fn defers_reads(&self, side: Side) -> bool {
        self.port(side).reads.until.is_some()
    }

    /// If so, the port must not be read. Its driver then stops the device by flow control.
    pub fn holds_input(&self, side: Side) -> bool {
        side == Side::Plaintext && self.is_holding_input
    }

    fn discard_frames(&mut self) {
        self.is_holding_input = false;
        self.abandon_stream(false);
        self.management.abandon();
        self.peers.discard();
        self.device.discard();
        self.line.wake_at = None;
    }

    /// Forgets every frame that is arriving, waiting or not yet written. Sessions are kept.
    pub fn discard_traffic(&mut self) {
        self.discard_frames();
        self.line.port.reset();
        self.device.port.reset();
    }

    /// The plaintext port has a new connection, which gets no part of the last one's frames.
    pub fn on_device_connected(&mut self) {
        self.peers.to_device.clear();
        self.device.discard();
        self.device.port.reset();
    }

    /// A field unit tells its master units of each change. While its plaintext port is lost, it
    /// goes on answering them, and drops its device's frames.
    pub fn set_port_lost(&mut self, side: Side, is_lost: bool) {
        self.alarms.set_port_lost(side, is_lost, &mut self.endpoint);
    }

    /// When this port last brought a valid frame, or an authenticated message.
    pub fn genuine_input_at(&self, side: Side) -> Option<Instant> {
        self.statistics.genuine_input_at(side)
    }

    /// The plaintext port may have lost octets, in or out. A stream's devices cannot tell.
    pub fn on_octets_discarded(&mut self, now: Instant) {
        if self.settings.protocol.properties().is_stream {
            self.report(Event::Dropped(DropReason::Discarded, None), now);
        }
    }

    /// Ends what is under way, and tells the peer if that needs no turn and no keying. Write the
    /// output once more, then drop the engine.
    pub fn close(&mut self, now: Instant) -> Result<(), CryptoError> {
        self.device.close(now);
        self.abandon_stream(false);
        if self.settings.takes_turns()
            || self.line.port.needs_keying()
            || self.line.is_standing_by()
        {
            return Ok(());
        }
        for peer in self.settings.peers.iter().map(|peer| peer.address) {
            self.endpoint.close(peer);
            self.endpoint.send_control_to(
                peer,
                Control::Close,
                now,
                &mut self.line.port.pending,
            )?;
        }
        Ok(())
    }

    /// In place of [`close`](Self::close) after an error. The line gets nothing more, and the device
    /// only what ends a spoilt frame.
    pub fn abort(&mut self, now: Instant) {
        self.discard_traffic();
        self.device.close(now);
    }

    pub fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// How many octets from the device have been dropped because they were no frame.
    pub fn junk_octets(&self) -> u64 {
        self.statistics.counts.device_noise_octets
    }
}
