//! Promise 1: a device hears no frame with good CRCs that was not sent to it.
//!
//! This shares no code with the release guard but the CRCs.

use std::ops::Range;

use sspp::{Instant, Suite};

use sspp_appliance::scada::{Direction, ProtocolId, dnp3, modbus};

use crate::frames::has_weak_check;
use crate::world::breach::{Checker, Verdict};
use crate::world::line::Line;
use crate::world::tally::{Count, Tally};
use crate::{Timed, address_of};

const MAX_FRAME_LEN: usize = 292;
const MAX_MODBUS_LEN: usize = 260;
/// In suite 2 one spoilt frame in 65,536 has a good CRC, and a run spoils some hundreds at most.
const MAX_SUITE_2_FORGERIES: u64 = 2;

#[derive(Clone, Copy)]
struct Mark {
    at: Instant,
    is_genuine: bool,
    is_after_silence: bool,
    is_before_restart: bool,
}

/// Watches what one device hears.
pub struct PortMonitor<'a> {
    line: &'a Line,
    station: usize,
    octets: Vec<u8>,
    marks: Vec<Mark>,
    /// The octets before this have been checked, and are kept for frames that span both.
    checked_len: usize,
    last_at: Instant,
}

impl<'a> PortMonitor<'a> {
    pub fn new(line: &'a Line, station: usize) -> Self {
        let (octets, marks) = (Vec::new(), Vec::new());
        Self { line, station, octets, marks, checked_len: 0, last_at: Instant::ORIGIN }
    }

    /// With a weak check, a device may act on whatever ends at a silence.
    pub fn push(&mut self, (at, octet): Timed) -> Verdict {
        let silence = self.line.settings().plaintext.character_time() * 5 / 2;
        let is_after_silence = at.since(std::mem::replace(&mut self.last_at, at)) > silence;
        if is_after_silence && has_weak_check(self.line.protocol) {
            self.check(false, &mut Tally::default())?;
        }
        self.octets.push(octet);
        self.marks.push(Mark { at, is_genuine: false, is_after_silence, is_before_restart: false });
        Ok(())
    }

    /// All that has come since the last genuine frame.
    pub fn unchecked(&self) -> &[u8] {
        &self.octets[self.checked_len..]
    }

    /// The last `len` octets are a frame that was sent to this device.
    pub fn note_genuine(&mut self, len: usize, tally: &mut Tally) -> Verdict {
        self.marks.iter_mut().rev().take(len).for_each(|mark| mark.is_genuine = true);
        if !self.line.is_clear(self.station) {
            self.check(false, tally)?;
        }
        if self.octets.len() > 2 * MAX_FRAME_LEN {
            let old = ..self.octets.len() - MAX_FRAME_LEN;
            self.octets.drain(old);
            self.marks.drain(old);
        }
        self.checked_len = self.octets.len();
        Ok(())
    }

    /// When the first of the last `len` octets came, and how many came before a gap in them.
    pub fn timing(&self, len: usize) -> (Instant, Option<usize>) {
        let marks = &self.marks[self.marks.len() - len..];
        (marks[0].at, (1..len).find(|&at| marks[at].is_after_silence))
    }

    /// The unit was stopped in good order.
    pub fn note_restart(&mut self) {
        self.marks.last_mut().into_iter().for_each(|mark| mark.is_before_restart = true);
    }

    /// The run is over, or the unit has lost power. That can leave a frame unfinished, and the next
    /// guard does not know of it.
    pub fn finish(&mut self, may_be_cut: bool, tally: &mut Tally) -> Verdict {
        if !self.line.is_clear(self.station) {
            self.check(may_be_cut, tally)?;
        }
        *self = Self::new(self.line, self.station);
        Ok(())
    }

    fn has_spurious(&self, stretch: Range<usize>) -> bool {
        self.marks[stretch].iter().any(|mark| !mark.is_genuine)
    }

    fn check(&mut self, may_be_cut: bool, tally: &mut Tally) -> Verdict {
        let reach = self.checked_len.saturating_sub(MAX_FRAME_LEN)..self.octets.len();
        if !self.has_spurious(reach.clone()) {
            return Ok(());
        }
        self.excuse_clear_frames(tally);
        let new = &self.marks[self.checked_len..];
        let spurious_len = new.iter().filter(|mark| !mark.is_genuine).count();
        let shown = |stretch: Range<usize>| {
            let marks = &self.marks[stretch.start..stretch.end - 1];
            let is_across = marks.iter().any(|mark| mark.is_before_restart);
            let when = if is_across { ", across a restart of its unit," } else { "" };
            format!(
                "the device at {} heard{when} {}",
                self.station,
                hex::encode(&self.octets[stretch])
            )
        };
        if !self.line.may_spoil() {
            let unchecked = self.checked_len..self.octets.len();
            // What a stop cuts short is not yet a frame.
            let start = unchecked.clone().find(|&at| !self.marks[at].is_genuine);
            let is_cut =
                may_be_cut && start.is_some_and(|start| self.frame_ends(start).next().is_none());
            return Checker::Authentic.require(spurious_len == 0 || is_cut, shown(unchecked));
        }
        tally.add(Count::SpoiltOctets, spurious_len as u64);
        for start in reach {
            let is_forged = |end: &usize| {
                *end > self.checked_len
                    && self.has_spurious(start..*end)
                    && self.would_take(start..*end)
            };
            // Genuine Modbus frames are the most of what there is, and few could begin a forgery.
            let ruled_end = || ruled_lens(&self.octets[start..]).into_iter().flatten().max();
            let is_hopeless = self.line.protocol == ProtocolId::ModbusRtu
                && self.marks[start].is_genuine
                && ruled_end().is_none_or(|len| start + len <= self.checked_len);
            if is_hopeless {
                continue;
            }
            if let Some(end) = self.frame_ends(start).find(is_forged) {
                if self.begins_in_run_out(start..end) {
                    tally.add(Count::ExcusedRunOut, 1);
                    continue;
                }
                tally.add(Count::ExcusedSuite2, (self.line.suite == Suite::Pe).into());
                let is_chance =
                    (1..=MAX_SUITE_2_FORGERIES).contains(&tally.get(Count::ExcusedSuite2));
                Checker::Authentic.require(is_chance, shown(start..end))?;
            }
        }
        Ok(())
    }

    /// Anyone can answer for a clear drop.
    fn excuse_clear_frames(&mut self, tally: &mut Tally) {
        let line = self.line;
        let Some(clear) =
            line.stations().find(|&s| line.is_clear(s) && line.is_master(self.station))
        else {
            return;
        };
        for start in self.checked_len.saturating_sub(MAX_MODBUS_LEN)..self.octets.len() {
            if line.protocol.source(&self.octets[start..]) != Some(address_of(clear)) {
                continue;
            }
            let end = self.frame_ends(start).last();
            if let Some(end) = end.filter(|&end| self.has_spurious(start..end)) {
                self.marks[start..end].iter_mut().for_each(|mark| mark.is_genuine = true);
                tally.add(Count::ExcusedClear, 1);
            }
        }
    }

    /// Where a stretch from here has good CRCs.
    fn frame_ends(&self, start: usize) -> Box<dyn Iterator<Item = usize> + '_> {
        let rest = &self.octets[start..self.octets.len().min(start + MAX_FRAME_LEN)];
        let lens = 1..=rest.len();
        let lens: Box<dyn Iterator<Item = usize>> = match (self.line.protocol, rest) {
            (ProtocolId::Dnp3, [0x05, 0x64, ..]) => {
                Box::new(lens.filter(|&n| dnp3::is_frame(&rest[..n])))
            }
            (ProtocolId::ModbusRtu, _) => Box::new(modbus::crc_ends(rest)),
            (ProtocolId::ModbusAscii, [first, ..]) if first & 0x7F == b':' => {
                let grammar = ProtocolId::ModbusAscii.grammar(Direction::Request);
                Box::new(lens.filter(move |&n| grammar.is_frame(&rest[..n])))
            }
            _ => return Box::new(std::iter::empty()),
        };
        Box::new(lens.map(move |len| start + len))
    }

    /// By the table in `docs/protocol.md`. Suite 2 has no guard, and claims only what a device that
    /// frames by silence and length would see.
    fn would_take(&self, stretch: Range<usize>) -> bool {
        let (Mark { is_genuine, is_after_silence, .. }, frame) =
            (self.marks[stretch.start], &self.octets[stretch.clone()]);
        if self.line.protocol != ProtocolId::ModbusRtu {
            return true;
        }
        let is_ruled = ruled_lens(frame).contains(&Some(frame.len()));
        if self.line.suite == Suite::Pe {
            return is_ruled && is_after_silence;
        }
        let is_minus_one = frame[..2] == [0xFF; 2] && frame[2..].iter().all(|&octet| octet == 0);
        let ends_anywhere = !is_genuine && (is_after_silence || !self.line.is_master(self.station));
        !is_minus_one && frame.len() <= MAX_MODBUS_LEN && (is_ruled || ends_anywhere)
    }

    /// It crosses a restart, and up to there has only Modbus addresses that no device may have.
    fn begins_in_run_out(&self, stretch: Range<usize>) -> bool {
        let Some(last) = stretch.clone().find(|&at| self.marks[at].is_before_restart) else {
            return false;
        };
        self.line.suite == Suite::CompactCutThrough
            && self.line.protocol == ProtocolId::ModbusRtu
            && self.octets[stretch.start..=last].iter().all(|octet| (0xF8..=0xFE).contains(octet))
    }
}

/// Of a Modbus frame that begins so, as a request and as a reply.
pub fn ruled_lens(octets: &[u8]) -> [Option<usize>; 2] {
    let counted = |at: usize| octets.get(at).map(|&count| at + 3 + usize::from(count));
    match octets.get(1) {
        Some(1..=4) => [Some(8), counted(2)],
        Some(5 | 6 | 8) => [Some(8), None],
        Some(15 | 16) => [counted(6), Some(8)],
        Some(0x80..) => [None, Some(5)],
        _ => [None, None],
    }
}
