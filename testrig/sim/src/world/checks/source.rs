//! Promise 1: a site speaks only for its own addresses, even to a master that loses its place in
//! a genuine frame, and hunts through the rest for another.

use std::collections::VecDeque;
use std::time::Duration;

use sspp::Instant;
use sspp_appliance::scada::{ProtocolId, dnp3, modbus};

use super::authentic::ruled_lens;
use crate::address_of;
use crate::frames::is_iec101;
use crate::world::breach::{Checker, Verdict};
use crate::world::frames::Frame;
use crate::world::line::Line;

/// A unit learns of a request only when its FIFO hands over the end.
const FIFO_CHARACTERS: usize = 6;
const FIFO_TIME: Duration = Duration::from_millis(2);

/// Whom the master has asked lately. IEC 101's single character has no address, and may come only
/// from there.
#[derive(Default)]
pub struct Asked {
    /// When each request ended, and its site.
    requests: Vec<(Instant, usize)>,
}

impl Asked {
    /// A broadcast has no site, and a master may send one while it waits for an answer.
    pub fn note_request(&mut self, site: Option<usize>, ended_at: Instant) {
        self.requests.extend(site.map(|site| (ended_at, site)));
    }

    /// Those that may be the source of a single character that ends now, the earliest asked first.
    pub fn sites(&self, line: &Line, now: Instant) -> impl Iterator<Item = usize> {
        let known_at = now - line.settings().plaintext.characters(FIFO_CHARACTERS) - FIFO_TIME;
        let [known, ended] =
            [known_at, now].map(|time| self.requests.partition_point(|&(at, _)| at <= time));
        self.requests[known.saturating_sub(1)..ended].iter().map(|&(_, site)| site)
    }
}

/// For a frame that the master has heard whole. Its parser times out at a gap, and reads only as
/// much of a Modbus reply as it asked for in one of its latest `requests`.
pub fn check_source(
    line: &Line,
    (from, frame): (usize, &[u8]),
    gap_at: Option<usize>,
    requests: &VecDeque<Frame>,
) -> Verdict {
    if is_iec101(line.protocol) && line.is_shared() {
        let is_own = line.protocol.source(frame).is_none_or(|source| source == address_of(from));
        return Checker::Source
            .require(is_own, format_args!("site {from} sent {}", hex::encode(frame)));
    }
    let is_misfit = line.protocol == ProtocolId::ModbusRtu
        && requests.iter().all(|request| request.reply_len() != frame.len());
    let Some(lost_at) = is_misfit.then_some(1).or(gap_at) else { return Ok(()) };
    let begins_with_frame = |rest: &[u8]| match line.protocol {
        ProtocolId::Dnp3 => (1..=rest.len()).any(|len| dnp3::is_frame(&rest[..len])),
        _ => ruled_lens(rest)[1].and_then(|len| rest.get(..len)).is_some_and(modbus::is_frame),
    };
    let is_anothers = |rest: &&[u8]| {
        let mut others = line.sites().filter(|&station| station != from);
        others.any(|other| line.protocol.source(rest) == Some(address_of(other)))
            && begins_with_frame(rest)
    };
    match (lost_at..frame.len()).map(|at| &frame[at..]).find(is_anothers) {
        Some(rest) => {
            Err(Checker::Source.breach(format_args!("site {from} sent {}", hex::encode(rest))))
        }
        None => Ok(()),
    }
}
