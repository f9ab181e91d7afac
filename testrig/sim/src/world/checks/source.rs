//! Promise 1: a site speaks only for its own addresses, even to a master that loses its place in
//! a genuine frame, and hunts through the rest for another.

use std::collections::VecDeque;

use sspp_appliance::scada::{ProtocolId, dnp3, modbus};

use super::authentic::ruled_lens;
use crate::address_of;
use crate::world::breach::{Checker, Verdict};
use crate::world::frames::Frame;
use crate::world::line::Line;

/// For a frame that the master has heard whole. Its parser times out at a gap, and reads only as
/// much of a Modbus reply as it asked for in one of its latest `requests`.
pub fn check_source(
    line: &Line,
    (from, frame): (usize, &[u8]),
    gap_at: Option<usize>,
    requests: &VecDeque<Frame>,
) -> Verdict {
    let is_misfit = line.protocol == ProtocolId::ModbusRtu
        && requests.iter().all(|request| request.reply_len() != frame.len());
    let Some(lost_at) = is_misfit.then_some(1).or(gap_at) else { return Ok(()) };
    let begins_with_frame = |rest: &[u8]| match line.protocol {
        ProtocolId::Dnp3 => (1..=rest.len()).any(|len| dnp3::is_frame(&rest[..len])),
        _ => ruled_lens(rest)[1].and_then(|len| rest.get(..len)).is_some_and(modbus::is_frame),
    };
    let is_anothers = |rest: &&[u8]| {
        let mut others = line.stations().skip(1).filter(|&station| station != from);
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
