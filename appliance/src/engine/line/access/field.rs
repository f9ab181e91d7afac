//! A field unit's turn: at once when the master has called it, and otherwise after a random wait.

use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use sspp::{Address, Control, Envelope, Instant, Part, Urgency};

use super::rejoin::Rejoin;
use super::scheme::{MediumAccess, Next, Situation};
use crate::engine::activity::Activity;
use crate::engine::line::burst::{Burst, FragmentKind, FragmentSent, NextFragment, NextFrame};
use crate::engine::settings::Settings;
use crate::standby::Ends;

/// At least one, so that the master unit, which does not back off, goes first.
const BACK_OFF_SLOTS: RangeInclusive<u32> = 1..=16;
/// No other site contends, but the master unit may speak right behind each of our messages.
const STREAM_BACK_OFF_SLOTS: RangeInclusive<u32> = 2..=2;
/// A slot is long enough to hear that someone started in the one before, once the port's lag is added.
const SLOT_CHARACTERS: usize = 3;
const SLOT_EXTRA: Duration = Duration::from_millis(5);
/// How long the line is left to another site that the master has called. On a four-wire line we
/// cannot hear its answer.
const OTHERS_TURN: Duration = Duration::from_secs(1);
const OTHERS_TURN_CHARACTERS: usize = 100;
/// A report that goes alone can collide, so it waits this long for a stream's next frame to go with.
const STREAM_REPORT_WAIT: Duration = Duration::from_secs(20);
/// A rekey has the last fifth of a session, and takes three or four polls of a site.
const MIN_POLLS_IN_A_LIFETIME: u32 = 20;

pub(super) struct Field {
    masters: Vec<Ends>,
    /// The one of those that addressed us last.
    caller: Address,
    /// Then it is the only site, and no poll may ever come.
    carries_stream: bool,
    slot: Duration,
    others_turn: Duration,
    rng: fastrand::Rng,
    /// The master's latest message was to us, and we have not finished answering.
    has_floor: bool,
    /// It was to us, whether or not we have.
    was_called_last: bool,
    /// The master has asked for a rekey, and a reply has gone out since.
    is_rekey_asked: bool,
    is_accept_due: bool,
    /// When we answered the last poll, and the one before.
    answered_at: [Instant; 2],
    max_poll_interval: Duration,
    /// That message has just come, and gave our device nothing to answer.
    is_turn_spare: bool,
    /// When the master called another site, which we have not heard answer.
    others_called_at: Option<Instant>,
    sent_until: Instant,
    frame_sent_at: Option<Instant>,
    /// Only on a line with broadcasts.
    rejoin: Option<Rejoin>,
    /// Since when we have wanted to speak unasked, and for how many slots the line must be quiet.
    back_off: Option<(Instant, u32)>,
    has_token: bool,
    /// The master has sent a fragment or a token since its last frame.
    has_heard_fragment: bool,
    /// The poll that we are to answer has had its fragment, from either end.
    has_spread: bool,
    /// That poll has just come, so the line is ours whether or not our device answers.
    is_just_polled: bool,
}

impl Field {
    pub fn new(settings: &Settings, master: Address, mut rng: fastrand::Rng) -> Self {
        let (wiring, line) = (settings.ciphertext_wiring, settings.ciphertext);
        let key_up = wiring.rts_lead.max(wiring.cts_timeout.unwrap_or_default() / 2);
        Self {
            masters: settings.masters(),
            caller: master,
            carries_stream: settings.protocol.properties().is_stream,
            slot: key_up + line.characters(SLOT_CHARACTERS) + SLOT_EXTRA,
            others_turn: OTHERS_TURN + line.characters(OTHERS_TURN_CHARACTERS),
            rejoin: settings.broadcast_proof().map(|_| Rejoin::new(rng.fork())),
            rng,
            has_floor: false,
            was_called_last: false,
            is_rekey_asked: false,
            is_accept_due: false,
            answered_at: [Instant::ORIGIN; 2],
            max_poll_interval: settings.session.session_lifetime / MIN_POLLS_IN_A_LIFETIME,
            is_turn_spare: false,
            others_called_at: None,
            sent_until: Instant::ORIGIN,
            frame_sent_at: None,
            back_off: None,
            has_token: false,
            has_heard_fragment: false,
            has_spread: false,
            is_just_polled: false,
        }
    }

    fn take_floor(&mut self, caller: Address, is_spare: bool) {
        self.caller = caller;
        (self.is_turn_spare, self.was_called_last) = (is_spare, true);
        (self.has_floor, self.others_called_at) = (true, None);
    }

    fn give_way(&mut self, now: Instant) {
        (self.has_floor, self.others_called_at) = (false, Some(now));
        self.was_called_last = false;
    }

    fn on_message(
        &mut self,
        envelope @ Envelope { source, destination, is_data, .. }: Envelope,
        now: Instant,
    ) {
        (self.has_token, self.is_just_polled) = (false, false);
        let from_master = self.masters.iter().find(|ends| ends.master == source).copied();
        if is_data && from_master.is_some() {
            self.has_spread = std::mem::take(&mut self.has_heard_fragment);
        }
        self.rejoin
            .iter_mut()
            .for_each(|rejoin| rejoin.on_message(envelope, from_master.is_some(), now));
        match (from_master, destination) {
            (Some(Ends { site, .. }), Some(to)) if to == site => self.take_floor(source, true),
            (Some(_), Some(_)) => self.give_way(now),
            (Some(_), None) => (self.has_floor, self.others_called_at) = (false, None),
            (None, _) => self.others_called_at = None,
        }
    }

    fn on_fragment(&mut self, is_to_us: bool, is_from_master: bool, part: Part, now: Instant) {
        self.has_heard_fragment |= is_from_master;
        // It has broken into our stream, and may have more.
        self.has_floor &= !(is_from_master && self.carries_stream);
        (self.has_token, self.is_just_polled) = (is_to_us && part == Part::Token, false);
        match part {
            // The answer is still to come.
            Part::Alarm => {}
            Part::Token if !is_to_us => self.give_way(now),
            _ if !is_from_master => self.others_called_at = None,
            _ => {}
        }
    }

    fn own_fragment(&self, situation: &Situation) -> Option<NextFragment> {
        let message = situation.endpoint.spreading(self.caller, situation.now);
        message.map(|_| NextFragment { peer: self.caller, kind: FragmentKind::Outbox })
    }

    /// An alarm report takes the place of the poll's one fragment.
    fn report(&self, situation: &Situation) -> Option<NextFragment> {
        let has_room = !self.has_spread || self.carries_stream;
        situation.backlog.alarm.filter(|_| has_room && situation.backlog.held_until.is_none())
    }

    fn rejoin(&mut self, situation: &Situation) -> Next {
        let (now, Some(rejoin)) = (situation.now, &mut self.rejoin) else {
            return Next::Wait(None);
        };
        let master = situation.backlog.master.unwrap_or(self.caller);
        let has_session = situation.endpoint.has_working_session(master, now);
        let Some(call_at) = rejoin.call_at(has_session, now) else { return Next::Wait(None) };
        let busy_until = rejoin.busy_at.max(self.others_called_at).map(|at| at + self.others_turn);
        let quiet_at = situation.carrier.quiet_at().max(busy_until.unwrap_or(Instant::ORIGIN));
        let at = call_at.max(quiet_at + (self.slot + situation.carrier.lag) * rejoin.slots);
        Next::at(at, Burst::control(master, Control::Open), now)
    }

    /// If so, a rekey cannot wait for the next poll.
    fn is_seldom_polled(&self, now: Instant) -> bool {
        let [last, before] = self.answered_at;
        now.since(last).min(last.since(before)) > self.max_poll_interval
            || before == Instant::ORIGIN
    }

    fn burst(&self, situation: &Situation) -> Option<Burst> {
        let due_to =
            |master, control| situation.urgency(master, control).map(|_| (master, control));
        let controls @ [_, error] =
            [Control::Accept, Control::Error].map(|it| due_to(self.caller, it));
        let accept = situation.urgency(self.caller, Control::Accept);
        // The session may have ended since the request, and then no reply can bring the ACK.
        let has_session = situation.endpoint.has_working_session(self.caller, situation.now);
        let is_stuck = situation.backlog.frame.is_some() && !has_session;
        let goes_alone = accept.is_some_and(|urgency| urgency != Urgency::WithData || is_stuck);
        if self.has_floor && (error.is_some() || goes_alone) {
            return Some(Burst { controls, ..Burst::EMPTY });
        }
        let receiver = situation.backlog.frame.and_then(|frame| frame.route.peer());
        let master = receiver.or(situation.backlog.master).unwrap_or(self.caller);
        let due = |control| due_to(master, control);
        // The poll that brought the OPN has been delayed enough.
        let has_room = self.has_floor
            && (self.is_accept_due || self.is_seldom_polled(situation.now))
            && situation.backlog.held_until.is_none();
        let accept = due(Control::Accept).filter(|_| has_room);
        let lead = due(Control::Begin).or(accept);
        // Noise from the device must not take the line, so only an answer is sent as it arrives.
        let frame = situation.backlog.frame.filter(|c| c.is_whole || self.has_floor);
        let needs_session = situation.needs(master, Control::Open);
        // A master unit that is taking over answers our old call before its first poll.
        let begin = due_to(self.caller, Control::Begin).or(due(Control::Begin));
        match frame {
            Some(frame) if situation.endpoint.has_working_session(master, situation.now) => {
                let is_free = self.has_floor
                    && !self.has_spread
                    && lead.is_none()
                    && situation.backlog.held_until.is_none();
                let report = self.report(situation).filter(|_| lead.is_none());
                let fragment = report.or(self.own_fragment(situation).filter(|_| is_free));
                Some(Burst { fragment, ..Burst::frame(frame, lead) })
            }
            _ if self.has_floor && begin.is_some() => {
                Some(Burst { controls: [begin, None], ..Burst::EMPTY })
            }
            // Routine rekeys are left to the master unit.
            _ => {
                let may_call = (self.has_floor && self.is_turn_spare && master == self.caller)
                    || frame.is_some()
                    || self.carries_stream;
                (may_call && needs_session).then(|| Burst::control(master, Control::Open))
            }
        }
    }
}

impl MediumAccess for Field {
    fn reconfigure(&mut self, settings: &Settings) {
        self.masters = settings.masters();
        self.max_poll_interval = settings.session.session_lifetime / MIN_POLLS_IN_A_LIFETIME;
    }

    fn handle(&mut self, activity: Activity, now: Instant) {
        match activity {
            Activity::Message(envelope) => self.on_message(envelope, now),
            Activity::Fragment { from, is_from_master, part } => {
                self.caller = from.filter(|_| part == Part::Token).unwrap_or(self.caller);
                self.on_fragment(from.is_some(), is_from_master, part, now)
            }
            Activity::Verified(master) | Activity::ReleasedEarly(master) => {
                self.take_floor(master, false)
            }
            // After an early release, the answer may have gone already.
            Activity::Polled => {
                self.is_just_polled = !self.carries_stream && self.sent_until <= now
            }
            Activity::ClearTraffic => self.give_way(now),
            _ => {}
        }
    }

    fn choose(&mut self, situation: &Situation) -> Next {
        let fragment = self.own_fragment(situation).filter(|_| self.has_token);
        self.has_token = fragment.is_some();
        let report = self.report(situation).filter(|_| self.is_just_polled && self.has_floor);
        self.is_just_polled = report.is_some();
        if let Some(fragment) = fragment.or(report) {
            return Next::Send(Burst::fragment(fragment));
        }
        if let Some(message) = situation.backlog.management {
            return Next::at(message.from, Burst::management(message), situation.now);
        }
        self.is_rekey_asked = situation.urgency(self.caller, Control::Accept).is_some();
        self.is_accept_due &= self.is_rekey_asked;
        let Some(burst) = self.burst(situation) else {
            (self.back_off, self.is_turn_spare) = (None, false);
            // No poll may ever come, and nobody would send again what a report collided with.
            let quiet_at = situation.carrier.quiet_at().max(self.sent_until) + self.others_turn;
            let at =
                self.frame_sent_at.map_or(quiet_at, |at| quiet_at.max(at + STREAM_REPORT_WAIT));
            return match self.report(situation).filter(|_| self.carries_stream) {
                Some(report) => Next::at(at, Burst::fragment(report), situation.now),
                None => self.rejoin(situation),
            };
        };
        let is_in_turn = self.was_called_last && burst.frame.is_some_and(|c| c.is_in_transaction);
        if self.has_floor || is_in_turn {
            return Next::Send(burst);
        }
        let slots = if self.carries_stream { STREAM_BACK_OFF_SLOTS } else { BACK_OFF_SLOTS };
        let (since, slots) =
            *self.back_off.get_or_insert_with(|| (situation.now, self.rng.u32(slots)));
        // Sites that wait out the same turn keep some of their spacing, or they would start together.
        let turn = self.others_called_at.filter(|&at| since < at + self.others_turn);
        let turn_ends_at = turn.map_or(since, |at| at + self.others_turn + since.since(at) / 2);
        let free_at = turn_ends_at.max(self.sent_until).max(situation.carrier.quiet_at());
        Next::at(free_at + (self.slot + situation.carrier.lag) * slots, burst, situation.now)
    }

    fn on_sent(
        &mut self,
        burst: &Burst,
        is_more_waiting: bool,
        Range { end: until, .. }: Range<Instant>,
    ) {
        if burst.frame.is_some_and(|frame| frame.is_answer && frame.is_last) {
            self.answered_at = [until, self.answered_at[0]];
        }
        self.frame_sent_at = burst.frame.map(|_| until).or(self.frame_sent_at);
        if matches!(burst.controls, [Some((_, Control::Open)), _]) {
            self.rejoin.iter_mut().for_each(Rejoin::on_called);
        }
        let goes_on = |frame: NextFrame| !frame.is_last || (self.has_floor && !frame.is_answer);
        self.has_floor = burst.frame.is_some_and(|frame| goes_on(frame) || is_more_waiting);
        self.is_accept_due |= self.is_rekey_asked && !self.has_floor;
        // The back-off runs from the end of our own burst, which the master may be answering.
        (self.back_off, self.sent_until, self.is_just_polled) = (None, until, false);
    }

    fn on_fragment_sent(&mut self, FragmentSent { until, .. }: FragmentSent) {
        (self.has_token, self.has_spread, self.sent_until) = (false, true, until);
    }

    fn may_respond(&self) -> bool {
        self.has_floor
    }

    fn is_self_paced(&self) -> bool {
        true
    }
}
