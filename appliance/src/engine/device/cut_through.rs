//! `compact-cut-through`: all of a frame but its last CRC goes to the device as it arrives, past a
//! guard that lets nothing unverified be taken for a frame.

use std::time::Duration;

use sspp::Instant;

use super::backoff::{Backoff, CONTENT, RELEASE};
use super::guard::Guard;
use super::paced::PacedPort;
use super::policy::{
    Cause, Clearance, Decoy, EarlyFrame, Payload, Policy, Readiness, Stage, Verified,
};
use super::schedule::Schedule;
use crate::engine::drop_reason::DropReason;
use crate::engine::event::Event;
use crate::engine::port::Lag;
use crate::engine::settings::Settings;
use crate::scada::release::{LAST_CRC_LEN, ReleaseRules};
use crate::scada::{Direction, Grammar, REQUEST_HEAD_LEN, RequestHead, request_head};

/// A frame that silence ends goes on after a gap of up to this and 4 characters. A device that reads
/// by length then loses nothing, and one that reads by silence has lost it either way.
const MAX_GAP: Duration = Duration::from_millis(40);
const MAX_GAP_CHARACTERS: usize = 4;
/// Each escape makes the tag a character late. A frame's margin and one short gap cover this many,
/// and for each further one it takes another such gap on its way.
const ESCAPES_COVERED: usize = 2;

pub struct CutThrough {
    grammar: Grammar,
    rules: &'static dyn ReleaseRules,
    /// If so, a frame that is held up cannot be resumed, and costs its poll.
    ends_at_silence: bool,
    schedule: Schedule,
    guard: Guard,
    trial_guard: Guard,
    backoff: Backoff,
    progress: Progress,
}

/// Of the message that is arriving.
#[derive(Default)]
struct Progress {
    unpacked_len: usize,
    /// The poll that its frame is or answers, once that has begun to go out.
    poll: Option<RequestHead>,
    /// How many octets the line has brought since then.
    line_len: usize,
    /// How much of its payload had come before.
    start_len: usize,
    /// The short gaps that it has taken for escapes, and when the last one ends.
    gaps_taken: usize,
    resumes_at: Option<Instant>,
    has_gap: bool,
    /// The guard has stopped its frame, which goes on if it proves genuine.
    is_paused: bool,
}

impl CutThrough {
    pub fn new(settings: &Settings, rules: &'static dyn ReleaseRules) -> Self {
        let grammar = settings.grammar_from(settings.role.other());
        Self {
            grammar,
            rules,
            ends_at_silence: grammar.properties().ends_at_silence,
            schedule: Schedule::new(settings),
            guard: Guard::new(grammar, rules),
            trial_guard: Guard::new(grammar, rules),
            backoff: Backoff::default(),
            progress: Progress::default(),
        }
    }

    /// Having seen such a frame spoilt, the master may be asking again.
    fn is_fragile_reply(&self) -> bool {
        self.ends_at_silence && self.grammar.dialect.direction == Direction::Response
    }

    /// Polls are told apart only where an early release can cost one.
    fn poll_of(&self, body: &[u8], request: Option<RequestHead>) -> Option<RequestHead> {
        if self.is_fragile_reply() {
            request
        } else {
            self.ends_at_silence.then(|| request_head(body))
        }
    }

    fn watch_for_gap(&mut self, frame: &EarlyFrame, port: &PacedPort, now: Instant) {
        if frame.released_len > 0 && port.has_run_dry(now) {
            self.progress.has_gap = true;
            self.guard.mark_gap();
        }
    }

    fn takes_gap(&mut self, frame: &EarlyFrame, port: &PacedPort, now: Instant) -> bool {
        let progress = &mut self.progress;
        let escapes =
            (progress.line_len + progress.start_len).saturating_sub(progress.unpacked_len);
        let is_in_body = self.ends_at_silence && frame.octets.len() + LAST_CRC_LEN < frame.len;
        if is_in_body
            && progress.resumes_at.is_none()
            && escapes > ESCAPES_COVERED + progress.gaps_taken
        {
            progress.gaps_taken += 1;
            progress.resumes_at = Some(port.idle_at(now) + port.format.character_time());
        }
        progress.resumes_at.take_if(|&mut at| at <= now);
        progress.resumes_at.is_some()
    }

    /// Verified or not: a master that has seen a bad reply moves on, and the rest may never come.
    fn end_message(&mut self, stage: Stage) {
        let Progress { poll: Some(poll), has_gap, .. } = std::mem::take(&mut self.progress) else {
            return;
        };
        match stage {
            Stage::Spoilt(Cause::Guard) => self.backoff.on_failure(poll, CONTENT),
            Stage::Spoilt(_) => self.backoff.on_failure(poll, RELEASE),
            _ if has_gap => self.backoff.on_failure(poll, RELEASE),
            _ => self.backoff.on_good_frame(poll),
        }
    }

    /// Whether a frame that waited for its tag would have gone early with no trouble.
    fn try_held_frame(&mut self, frame: &[u8], request: Option<RequestHead>) {
        let body = frame.get(..frame.len().saturating_sub(LAST_CRC_LEN)).unwrap_or_default();
        let Some(poll) = self.poll_of(body, request) else { return };
        if self.grammar.misleads(frame)
            || (self.backoff.holds(poll)
                && !self.guard.would_pass(body, frame.len(), &mut self.trial_guard))
        {
            self.backoff.on_bad_frame(poll);
        } else {
            self.backoff.on_good_frame(poll);
        }
    }
}

impl Policy for CutThrough {
    fn take(
        &mut self,
        frame: &mut EarlyFrame,
        payload: Payload,
        port: &PacedPort,
        now: Instant,
    ) -> Result<(), Cause> {
        if frame.stage == Stage::Idle {
            let Some(len) = self.grammar.frame_len(payload.octets) else { return Ok(()) };
            (frame.stage, frame.len) = (Stage::Waiting { start_at: None }, len);
            self.schedule.begin(port.idle_at(now), now);
        }
        let packing = self.grammar.packing;
        let end = payload.octets.len().min(packing.packed_len(frame.len));
        for &octet in payload.octets.get(self.progress.unpacked_len..end).unwrap_or_default() {
            packing.unpack_octet(&mut frame.octets, octet);
        }
        (self.progress.unpacked_len, frame.deadline) =
            (end, payload.deadline + self.schedule.patience());
        Ok(())
    }

    fn on_line_read(&mut self, len: usize, _: Option<Lag>) {
        self.progress.line_len = self.progress.line_len.saturating_add(len);
    }

    fn replan(&mut self, frame: &mut EarlyFrame, to_come: usize, lag: Option<Lag>, now: Instant) {
        frame.stage =
            self.schedule.revise(frame.len, self.progress.unpacked_len, to_come, lag, now);
    }

    fn head_len(&self) -> usize {
        self.rules.addresses_end()
    }

    fn port_ready_at(&self, port: &PacedPort, now: Instant) -> Instant {
        port.ready_to_follow_at(now)
    }

    fn readiness(&self, frame: &EarlyFrame, clearance: Clearance, is_bus_quiet: bool) -> Readiness {
        let shows_poll = frame.octets.len() >= REQUEST_HEAD_LEN.min(frame.len - LAST_CRC_LEN);
        let is_ready =
            clearance.could_pass && is_bus_quiet && (shows_poll || !self.ends_at_silence);
        if is_ready { Readiness::Ready } else { Readiness::NotYet }
    }

    fn begin(
        &mut self,
        frame: &EarlyFrame,
        clearance: Clearance,
        _: &mut dyn FnMut() -> bool,
    ) -> bool {
        let EarlyFrame { ref octets, len, .. } = *frame;
        let poll = self.poll_of(octets, clearance.request);
        let is_safe = |poll| {
            self.rules.may_cut_through(octets, len, self.grammar.dialect.direction, poll)
                && !self.backoff.holds(poll)
                && self.guard.would_pass(octets, len, &mut self.trial_guard)
        };
        let begins = self.guard.is_clean() && (!self.ends_at_silence || poll.is_some_and(is_safe));
        if begins {
            self.guard.begin(octets, len);
            (self.progress.poll, self.progress.line_len) = (poll, 0);
            self.progress.start_len = self.progress.unpacked_len;
        }
        begins
    }

    fn resumes_at(&self) -> Option<Instant> {
        self.progress.resumes_at
    }

    fn gives_up_at(&self, frame: &EarlyFrame, port: &PacedPort, now: Instant) -> Instant {
        let gap_until = port.idle_at(now) + MAX_GAP + port.format.characters(MAX_GAP_CHARACTERS);
        if self.ends_at_silence { gap_until.min(frame.deadline) } else { frame.deadline }
    }

    fn check(
        &self,
        frame: &EarlyFrame,
        clearance: Clearance,
        _: &PacedPort,
        now: Instant,
    ) -> Result<(), Cause> {
        (clearance.could_pass && clearance.is_next && now < frame.deadline)
            .then_some(())
            .ok_or(Cause::Other)
    }

    fn admit(
        &mut self,
        octet: u8,
        frame: &EarlyFrame,
        port: &PacedPort,
        now: Instant,
    ) -> Result<bool, Cause> {
        if self.takes_gap(frame, port, now) {
            return Ok(false);
        }
        if !self.progress.is_paused {
            self.watch_for_gap(frame, port, now);
            self.progress.is_paused = !self.guard.admit(octet);
        }
        match self.progress.is_paused {
            true if self.ends_at_silence => Err(Cause::Guard),
            is_paused => Ok(!is_paused),
        }
    }

    /// Fills the frame out to its length with a wrong CRC, or a device that reads by length would
    /// take the next frame for the rest of it.
    fn spoil(&mut self, frame: &EarlyFrame, port: &mut PacedPort, now: Instant) {
        self.watch_for_gap(frame, port, now);
        if !self.is_fragile_reply() || port.can_continue(now) {
            port.pending.extend((frame.released_len..frame.len).map_while(|_| self.guard.filler()));
        }
        self.guard.mark_spoilt();
        // On a bus, the next octets may be another device's. Only a start marker makes this cheap.
        while !self.ends_at_silence && !self.guard.is_clean() {
            let Some(filler) = self.guard.filler() else { break };
            port.write(&[filler]);
            self.guard.mark_spoilt();
        }
    }

    fn complete(
        &mut self,
        frame: &EarlyFrame,
        whole: &[u8],
        clearance: Clearance,
        port: &mut PacedPort,
        now: Instant,
    ) -> Result<(), Cause> {
        self.watch_for_gap(frame, port, now);
        if self.ends_at_silence && now > self.gives_up_at(frame, port, now) {
            return Err(Cause::Gap);
        }
        let rest = whole.strip_prefix(frame.released());
        port.write(
            rest.filter(|rest| clearance.could_pass && self.guard.finish(rest))
                .ok_or(Cause::Other)?,
        );
        // A gap that only escapes made will not come again.
        if let Stage::Releasing { started_at } = frame.stage {
            self.progress.has_gap &=
                !self.schedule.was_unbroken(started_at, self.progress.line_len, now);
        }
        Ok(())
    }

    fn on_verified(
        &mut self,
        early: &EarlyFrame,
        verified: Verified,
        port: &mut PacedPort,
    ) -> Option<DropReason> {
        // Only a genuine frame counts, so that a forgery cannot make us distrust the whole line.
        let had_gap = self.ends_at_silence
            && self.progress.has_gap
            && early.stage != Stage::Spoilt(Cause::Guard);
        if had_gap && verified.steadiness.on_gap(early.stage != Stage::Spoilt(Cause::Gap)) {
            port.events.push_back(Event::UnsteadyLine);
        }
        if self.progress.poll.is_none() {
            self.try_held_frame(verified.frame, verified.request);
        }
        self.end_message(early.stage);
        match early.stage {
            _ if !self.is_fragile_reply() => None,
            Stage::Spoilt(Cause::Guard) => Some(DropReason::GuardTripped),
            Stage::Spoilt(Cause::Gap) => Some(DropReason::Starved),
            Stage::Spoilt(Cause::Other) => Some(DropReason::LateReply),
            _ => None,
        }
    }

    fn on_failed(&mut self, frame: &EarlyFrame, port: &mut PacedPort) -> Stage {
        self.end_message(frame.stage);
        match frame.stage {
            Stage::Spoilt(Cause::Guard) => port.events.push_back(Event::GuardStoppedForgery),
            Stage::Spoilt(_) => port.events.push_back(Event::CutThroughSpoilt),
            _ => {}
        }
        Stage::Idle
    }

    fn decoy(&mut self, frame: &[u8]) -> Option<Decoy> {
        (!self.guard.pass(frame)).then(|| match self.guard.decoy(frame) {
            Some(copy) if !self.is_fragile_reply() => Decoy::Before(copy),
            copy => Decoy::Instead(copy.unwrap_or_default()),
        })
    }

    fn line_slack(&self, frame: &EarlyFrame, port: &PacedPort, now: Instant) -> Duration {
        match frame.stage {
            Stage::Waiting { start_at } => start_at.map_or(Duration::ZERO, |at| at.since(now) / 2),
            Stage::Releasing { .. } if !self.progress.is_paused => port.idle_at(now).since(now) / 2,
            _ => Duration::MAX,
        }
    }

    fn discard(&mut self, frame: &mut EarlyFrame, _: &mut PacedPort) {
        if frame.is_releasing() {
            self.guard.mark_spoilt();
            frame.stage = Stage::Spoilt(Cause::Other);
        } else if frame.stage != Stage::Idle {
            frame.stage = Stage::Held;
        }
    }

    fn close(&mut self) -> Vec<u8> {
        self.guard.run_out()
    }
}
