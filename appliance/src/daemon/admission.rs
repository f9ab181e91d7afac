//! Which of two clients has a listening port.

use std::time::Duration;

use sspp::Instant;

/// For a client to bring its first valid frame or authenticated message.
const TIME_TO_PROVE: Duration = Duration::from_secs(10);
/// A client that reconnects may be seen before the close of its last connection.
const TIME_TO_CLOSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub(super) struct Client {
    pub since: Instant,
    pub has_spoken: bool,
}

/// What the engine knows of the port.
#[derive(Clone, Copy)]
pub(super) struct Traffic {
    /// Of the last valid frame or authenticated message, on any connection.
    pub genuine_at: Option<Instant>,
    pub max_quiet: Duration,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Admit,
    Refuse,
    /// Until then, or until it speaks.
    Wait(Option<Instant>),
}

/// A client that works keeps the port. One that has only connected holds up nobody who speaks.
pub(super) fn judge(newcomer: Client, holder: Client, traffic: Traffic, now: Instant) -> Verdict {
    let worked_at = traffic.genuine_at.filter(|&at| at >= holder.since);
    let kept_until = worked_at.map_or(holder.since + TIME_TO_PROVE, |at| at + traffic.max_quiet);
    let (is_kept, refuse_at) = (now < kept_until, newcomer.since + TIME_TO_CLOSE);
    match (newcomer.has_spoken, worked_at) {
        (true, _) if !is_kept || !holder.has_spoken => Verdict::Admit,
        (false, None) if is_kept => Verdict::Wait(Some(kept_until)),
        // A terminal server has nothing to say until it is given the port.
        (false, None) => Verdict::Admit,
        (false, Some(_)) if !is_kept => Verdict::Wait(None),
        _ if now < refuse_at => Verdict::Wait(Some(refuse_at)),
        _ => Verdict::Refuse,
    }
}

#[cfg(test)]
mod tests {
    use super::Verdict::{Admit, Refuse, Wait};
    use super::*;

    fn at(second: u64) -> Instant {
        Instant::ORIGIN + Duration::from_secs(second)
    }

    /// For a silent newcomer and one that has spoken, of a second ago. The holder came at 100 s.
    fn verdicts(has_spoken: bool, genuine_s: u64, now_s: u64) -> [Verdict; 2] {
        let holder = Client { since: at(100), has_spoken };
        let traffic =
            Traffic { genuine_at: Some(at(genuine_s)), max_quiet: Duration::from_secs(120) };
        [false, true].map(|has_spoken| {
            judge(Client { since: at(now_s - 1), has_spoken }, holder, traffic, at(now_s))
        })
    }

    #[test]
    fn a_working_client_keeps_the_port_until_it_has_long_been_quiet() {
        assert_eq!(verdicts(true, 101, 220), [Refuse, Refuse]);
        assert_eq!(verdicts(true, 101, 221), [Wait(None), Admit]);
    }

    #[test]
    fn a_silent_client_gives_way_at_once_and_a_noisy_one_soon() {
        assert_eq!(verdicts(false, 99, 101), [Wait(Some(at(110))), Admit]);
        assert_eq!(verdicts(true, 99, 109), [Wait(Some(at(110))), Refuse]);
        assert_eq!(verdicts(true, 99, 110), [Admit, Admit]);
    }
}
