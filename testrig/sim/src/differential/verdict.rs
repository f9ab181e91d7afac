//! Runs a case both ways, and says whether the units did worse.

use std::time::Duration;

use sspp::{BLOCK_LEN, Suite};
use sspp_appliance::engine::Settings;

use super::case::{Case, Disturbance, Quirk, RECOVERY_POLLS};
use super::master::Timeouts;
use super::trial::{Score, Trial};

/// The tightest timeout is this far above the need, for escapes and for a wake-up.
const MARGIN_CHARACTERS: usize = 10;
const MARGIN: Duration = Duration::from_millis(2);
/// What the docs tell every timeout to allow for a fragment, and for a whole message.
const FRAGMENT_CHARACTERS: usize = 25;
const OWN_WORK_CHARACTERS: usize = 128;
const MIN_OWN_WORK: Duration = Duration::from_millis(400);
const PATIENT_TIMEOUT: Duration = Duration::from_secs(30);
const HANDSHAKE_MESSAGES: u64 = 3;
/// One message out of turn can make a poll late, and that one's reply the next.
const POLLS_FOR_A_MESSAGE: u64 = 2;

#[derive(Debug, Clone, Copy)]
pub struct Comparison {
    pub cable: Score,
    pub units: Score,
    /// What one handshake may cost: also the polls that fall in it, and as many for them to drain.
    handshake_polls: u64,
    /// How long such a master stays behind is luck, so only the sums can judge the case.
    falls_behind_on_cable: bool,
}

/// In characters of the line: `compact-delta` may wait for a frame's end, and then send it whole.
fn awaited_len(case: &Case) -> usize {
    let Settings { plaintext, ciphertext, protocol, .. } = *case.settings();
    let ratio = (plaintext.baud / ciphertext.baud) as usize;
    if ratio >= 2 { 2 + protocol.properties().max_frame_len / ratio } else { 18 }
}

/// The longest that an untroubled poll takes through the units.
fn need(case: &Case) -> Duration {
    // An early-release suite holds a frame back when it must, and a timeout has to allow for that.
    let (suite, padding_len) = match case.settings().session.suite {
        // Padding for a request and three frames, and a block before each side can start.
        Suite::Pe => (Suite::Ctr, 6 * BLOCK_LEN),
        Suite::CompactCutThrough => (Suite::Compact, 0),
        Suite::CompactDelta => (Suite::Compact, awaited_len(case)),
        suite => (suite, 0),
    };
    let untroubled = case.untroubled(suite);
    let need_with = |turnaround| {
        let timeouts = Timeouts { reply: PATIENT_TIMEOUT, turnaround };
        Trial::new(&untroubled, timeouts, true, false).run().master.need
    };
    // A poll may have to wait behind a broadcast.
    need_with(need_with(PATIENT_TIMEOUT)) + case.settings().ciphertext.characters(padding_len)
}

pub fn compare(case: &Case, is_traced: bool) -> Comparison {
    let (need, line) = (need(case), case.slower_format());
    let mut timeout =
        need.mul_f64(case.master.patience) + line.characters(MARGIN_CHARACTERS) + MARGIN;
    if case.allows_for_own_work() {
        timeout += line.characters(OWN_WORK_CHARACTERS).max(MIN_OWN_WORK);
    } else if matches!(case.disturbance, Some(Disturbance::Rekeys | Disturbance::StatusRequests(_)))
    {
        timeout += line.characters(FRAGMENT_CHARACTERS - MARGIN_CHARACTERS);
    }
    let timeouts = Timeouts { reply: timeout, turnaround: timeout };
    let mut case = case.clone();
    if case.disturbance == Some(Disturbance::Rekeys) {
        let lifetime = Trial::new(&case, timeouts, true, false).run().duration() * 4 / 5;
        case.spec =
            case.spec.with(|s| s.session.session_lifetime = lifetime.max(s.min_session_lifetime()));
    }
    let trials =
        [false, true].map(|has_units| Trial::new(&case, timeouts, has_units, is_traced).run());
    let [cable, units] = trials.each_ref().map(|trial| trial.score(need));
    let in_handshake = case.settings().session.handshake_time().div_duration_f64(timeout) as u64;
    Comparison {
        cable,
        units,
        falls_behind_on_cable: trials[0].master.has_fallen_behind,
        handshake_polls: HANDSHAKE_MESSAGES * POLLS_FOR_A_MESSAGE + 2 * in_handshake,
    }
}

impl Comparison {
    pub fn fault(&self, case: &Case) -> Option<&'static str> {
        let Self { cable, units, handshake_polls, falls_behind_on_cable } = self;
        let own_work = match &case.disturbance {
            None => 0,
            // A rekey that rides on the polls of a deaf device may not end in time.
            Some(Disturbance::Rekeys)
                if case.allows_for_own_work() && case.quirk != Quirk::Deaf =>
            {
                0
            }
            Some(Disturbance::StatusRequests(polls)) => polls.len() as u64 * handshake_polls,
            Some(_) => units.handshakes * handshake_polls,
        };
        let allowance = own_work + units.races * POLLS_FOR_A_MESSAGE + units.guard_drops;
        // Rekeys and the release guard go on to the end, and a frame out of turn can fall there.
        let rekeys = if case.disturbance == Some(Disturbance::Rekeys) { own_work } else { 0 };
        let may_fail_at_end =
            (units.guard_drops + rekeys + units.races.saturating_sub(cable.races))
                .min(RECOVERY_POLLS as u64 / 2);
        let faults = [
            (units.failed_at_end > may_fail_at_end, "the units do not recover"),
            (units.wrong > cable.wrong + units.races, "the units answer wrongly more"),
            (units.failed() > cable.failed() + allowance, "the units lose more polls"),
            (
                units.lost_frames > cable.lost_frames + own_work + units.guard_drops,
                "the units lose more second replies or unsolicited frames",
            ),
        ];
        faults
            .into_iter()
            .find_map(|(is_so, fault)| (is_so && !falls_behind_on_cable).then_some(fault))
    }
}
