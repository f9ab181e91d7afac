//! Notices a port that takes output and returns nothing, as a stalled USB adapter does. A dead
//! device or a run of broadcasts looks the same, so each reopening doubles the wait for the next.

use std::time::Duration;

use sspp::Instant;

const FIRST_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);
/// One frame takes many writes. Those within this time count as one try.
const TRY_SPACING: Duration = Duration::from_secs(1);
const MIN_UNANSWERED_TRIES: u32 = 5;
/// After this many prompt answers in a row, a silence is reported promptly again.
const ANSWERS_TO_FORGET: u32 = 10;
/// Lets the last output clear the adapter, and a quick answer begin.
const SETTLING_TIME: Duration = Duration::from_millis(200);
const MAX_WAIT_FOR_A_BREAK: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Report,
    Reopen,
}

#[derive(Clone, Copy)]
struct Unanswered {
    first_at: Instant,
    latest_at: Instant,
    tries: u32,
    silent_since: Option<Instant>,
    has_refused_output: bool,
}

pub(super) struct SilenceWatch {
    carries_stream: bool,
    timeout: Duration,
    unanswered: Option<Unanswered>,
    drained_at: Instant,
    prompt_answers: u32,
    has_answered: bool,
    was_reopened: bool,
}

impl SilenceWatch {
    pub fn new(carries_stream: bool) -> Self {
        Self {
            carries_stream,
            timeout: FIRST_TIMEOUT,
            unanswered: None,
            drained_at: Instant::ORIGIN,
            prompt_answers: 0,
            has_answered: false,
            was_reopened: false,
        }
    }

    pub fn note_written(&mut self, wire_time: Duration, now: Instant) {
        self.drained_at = self.drained_at.max(now) + wire_time;
        let first = Unanswered {
            first_at: now,
            latest_at: now,
            tries: 1,
            silent_since: None,
            has_refused_output: false,
        };
        let unanswered = self.unanswered.get_or_insert(first);
        if now.since(unanswered.latest_at) >= TRY_SPACING {
            unanswered.latest_at = now;
            unanswered.tries = unanswered.tries.saturating_add(1);
        }
        let has_waited = now.since(unanswered.first_at) >= self.timeout;
        if has_waited && unanswered.tries >= MIN_UNANSWERED_TRIES {
            unanswered.silent_since.get_or_insert(now);
        }
    }

    pub fn note_refused(&mut self) {
        self.unanswered.iter_mut().for_each(|it| it.has_refused_output = true);
    }

    pub fn note_input(&mut self) {
        self.has_answered = true;
        let Some(Unanswered { tries, .. }) = self.unanswered.take() else { return };
        let is_prompt = tries < MIN_UNANSWERED_TRIES;
        self.prompt_answers = if is_prompt { self.prompt_answers.saturating_add(1) } else { 0 };
        if self.prompt_answers >= ANSWERS_TO_FORGET {
            self.timeout = FIRST_TIMEOUT;
        }
    }

    /// Silence while the port was closed says nothing about it.
    pub fn note_opened(&mut self) {
        self.unanswered = None;
    }

    /// When a verdict is due. Only a write sets this, so an idle daemon has no timer.
    pub fn deadline(&self) -> Option<Instant> {
        let (unanswered, at_a_break) = (self.unanswered?, self.drained_at + SETTLING_TIME);
        // Continuous writes must not delay the verdict for ever, unless they are a stream that is
        // leaving: it needs no answer, and nobody would send again what a reopening cut off.
        let at_the_latest = unanswered.silent_since? + MAX_WAIT_FOR_A_BREAK;
        let is_flowing = self.carries_stream && !unanswered.has_refused_output;
        Some(if is_flowing { at_a_break } else { at_a_break.min(at_the_latest) })
    }

    /// Reopening drops DTR, which would end a call.
    pub fn take_verdict(&mut self, may_be_in_call: bool, now: Instant) -> Option<Verdict> {
        self.deadline().filter(|&due_at| due_at <= now)?;
        self.unanswered = None;
        self.prompt_answers = 0;
        self.timeout = (self.timeout * 2).min(MAX_TIMEOUT);
        let only_transmits = self.was_reopened && !self.has_answered;
        if may_be_in_call || only_transmits {
            return Some(Verdict::Report);
        }
        self.was_reopened = true;
        Some(Verdict::Reopen)
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::Verdict::{Reopen, Report};
    use super::*;

    const FRAME_TIME: Duration = Duration::from_millis(10);

    fn at(second: u64) -> Instant {
        Instant::ORIGIN + Duration::from_secs(second)
    }

    /// Writes once a second, and returns each verdict with its second.
    fn poll(
        watch: &mut SilenceWatch,
        seconds: Range<u64>,
        is_answered: impl Fn(u64) -> bool,
        is_in_call: bool,
    ) -> Vec<(u64, Verdict)> {
        let one = |second| {
            watch.note_written(FRAME_TIME, at(second));
            if is_answered(second) {
                watch.note_input();
            }
            assert_eq!(watch.take_verdict(is_in_call, at(second) + FRAME_TIME), None);
            Some((second, watch.take_verdict(is_in_call, at(second + 1))?))
        };
        seconds.filter_map(one).collect()
    }

    #[test]
    fn a_stalled_port_is_reopened_after_a_minute_and_then_ever_more_rarely() {
        let verdicts = poll(&mut SilenceWatch::new(false), 0..12_000, |second| second == 0, false);
        let expected = [61, 182, 423, 904, 1865, 3786, 7387, 10_988].map(|at| (at, Reopen));
        assert_eq!(verdicts, expected);
    }

    #[test]
    fn a_port_that_has_worked_again_gets_the_short_wait_again() {
        let verdicts =
            poll(&mut SilenceWatch::new(false), 0..400, |s| (200..300).contains(&s), false);
        assert_eq!(verdicts.last(), Some(&(360, Reopen)));
    }

    #[test]
    fn a_port_that_only_transmits_is_reopened_once() {
        let verdicts = poll(&mut SilenceWatch::new(false), 0..500, |_| false, false);
        assert_eq!(verdicts, [(60, Reopen), (181, Report), (422, Report)]);
    }

    #[test]
    fn a_port_that_answers_rarely_is_soon_left_alone() {
        let verdicts = poll(&mut SilenceWatch::new(false), 0..86_400, |s| s % 300 == 0, false);
        assert_eq!(verdicts, [(61, Reopen), (182, Reopen), (541, Reopen)]);
    }

    #[test]
    fn a_call_is_not_broken() {
        assert_eq!(poll(&mut SilenceWatch::new(false), 0..100, |s| s == 0, true), [(61, Report)]);
    }

    #[test]
    fn a_few_frames_in_many_writes_set_no_timer() {
        let mut watch = SilenceWatch::new(false);
        for (hour, write) in (0..4).flat_map(|hour| (0..50).map(move |write| (hour, write))) {
            watch.note_written(FRAME_TIME, at(hour * 3600) + FRAME_TIME * write);
        }
        assert_eq!(watch.deadline(), None);
    }

    #[test]
    fn output_without_a_break_only_delays_the_verdict() {
        let mut watch = SilenceWatch::new(false);
        let first = (0..1000).find(|&second| {
            watch.note_written(Duration::from_secs(1), at(second));
            watch.take_verdict(false, at(second)).is_some()
        });
        assert_eq!(first, Some(120));
    }

    #[test]
    fn a_stream_is_not_cut_while_the_port_takes_it() {
        let mut watch = SilenceWatch::new(true);
        for second in 0..1000 {
            watch.note_written(Duration::from_secs(1), at(second));
            assert_eq!(watch.take_verdict(false, at(second)), None);
        }
        assert_eq!(watch.deadline(), Some(at(1000) + SETTLING_TIME));
        watch.note_refused();
        assert_eq!(watch.take_verdict(false, at(999)), Some(Reopen));
    }
}
