//! Cuts one port's octets into frames of any protocol, protected messages and noise.
//!
//! The daemon's `Framer` knows its protocol and direction, and must decide at once. This knows
//! neither, but can wait for what follows. Both use the same grammars.

use std::collections::BTreeSet;
use std::time::Duration;

use sspp::inspect::{self, Inspector};

use sspp_appliance::scada::{Direction, GLITCHES, Grammar, Prefix, ProtocolId, modbus};

use super::frame::Frame;

const MESSAGE_START: u8 = 0xFA;
/// Of a protected message, on the line. Beyond this it is taken for noise.
const MAX_MESSAGE_LEN: usize = 2 * sspp::MAX_PAYLOAD_LEN;
/// Of a Modbus frame that has no length rule.
const MAX_UNRULED_LEN: usize = 256;
/// A radio or an RS-485 driver may put this much before a frame.
const MAX_LEADING_NOISE: usize = 8;
const PARITY_BIT: u8 = 0x80;

#[derive(Clone, Copy)]
pub struct Arrival {
    /// Of the octet's last bit.
    pub at: Duration,
    pub follows_pause: bool,
}

pub enum Content {
    /// Each way to read it. One of IEC 101 may not show how long its address is.
    Frame(Vec<Frame>),
    Message,
}

pub struct Piece {
    pub content: Content,
    pub len: usize,
    pub first_octet_at: Duration,
    pub ended_at: Duration,
    /// It began where a frame would: after a pause or another frame. Chance matches seldom do.
    pub is_clean: bool,
}

/// The answer depends on octets that have not come.
struct TooSoon;
type Attempt = Result<Option<(Content, usize)>, TooSoon>;

#[derive(Default)]
pub struct Scanner {
    undecided: Vec<u8>,
    arrivals: Vec<Arrival>,
    /// Since the last pause or piece.
    noise_run_len: usize,
    /// The last Modbus RTU frame, if it was a request.
    last_request: Vec<u8>,
    /// Modbus RTU responses less requests.
    response_surplus: i64,
    /// Until then its single characters are noise.
    pub has_heard_iec101: bool,
    /// Glitches are not counted.
    pub noise_len: u64,
    /// The 7-bit framings that some Modbus ASCII frame has contradicted.
    refuted_framings: BTreeSet<&'static str>,
}

impl Scanner {
    pub fn push(&mut self, octet: u8, arrival: Arrival) {
        self.undecided.push(octet);
        self.arrivals.push(arrival);
    }

    pub fn undecided_since(&self) -> Option<Duration> {
        self.arrivals.first().map(|arrival| arrival.at)
    }

    pub fn allows_framing(&self, framing: &str) -> bool {
        !self.refuted_framings.contains(framing)
    }

    /// With `is_final` nothing is left undecided.
    pub fn scan(&mut self, is_final: bool) -> Vec<Piece> {
        let (undecided, arrivals) = (&mut self.undecided, &mut self.arrivals);
        let (mut octets, mut arrivals) = (std::mem::take(undecided), std::mem::take(arrivals));
        let (mut start, mut pieces) = (0, Vec::new());
        while let Some(first) = arrivals.get(start) {
            if first.follows_pause {
                self.noise_run_len = 0;
            }
            let rest =
                Remainder { octets: &octets[start..], arrivals: &arrivals[start..], is_final };
            match self.piece_at(&rest) {
                Err(TooSoon) => break,
                Ok(None) => {
                    self.noise_len += u64::from(!GLITCHES.contains(&octets[start]));
                    self.noise_run_len = self.noise_run_len.saturating_add(1);
                    start += 1;
                }
                Ok(Some((content, len))) => {
                    start += len;
                    let (first_octet_at, ended_at) = (first.at, arrivals[start - 1].at);
                    let is_clean = self.is_clean();
                    pieces.push(Piece { content, len, first_octet_at, ended_at, is_clean });
                    self.noise_run_len = 0;
                }
            }
        }
        (self.undecided, self.arrivals) = (octets.split_off(start), arrivals.split_off(start));
        pieces
    }

    fn is_clean(&self) -> bool {
        self.noise_run_len <= MAX_LEADING_NOISE
    }

    /// The strongest evidence is tried first.
    fn piece_at(&mut self, rest: &Remainder) -> Attempt {
        if let Some(frame) =
            rest.frame(ProtocolId::Dnp3.grammar(Direction::Request))?.and_then(Frame::dnp3)
        {
            return Ok(Some(found(frame)));
        }
        if let Some(text) = rest.frame(ProtocolId::ModbusAscii.grammar(Direction::Request))? {
            return Ok(self.ascii(text).map(found));
        }
        if let Some(len) = rest.message_len()? {
            return Ok(Some((Content::Message, len)));
        }
        if let Some(found) = self.iec101(rest)? {
            return Ok(Some(found));
        }
        Ok(self.rtu(rest)?.map(found))
    }

    fn iec101(&mut self, rest: &Remainder) -> Attempt {
        let mut readings = Vec::new();
        for protocol in ProtocolId::IEC_101 {
            let octets = rest.frame(protocol.grammar(Direction::Request))?;
            readings.extend(octets.map(|octets| Frame::iec101(protocol, octets)));
        }
        // Where a sum is 16, a frame can begin with one that has a shorter address.
        let Some(len) = readings.iter().map(|frame| frame.len).max() else { return Ok(None) };
        readings.retain(|frame| frame.len == len);
        let rtu = |way| rest.frame(ProtocolId::ModbusRtu.grammar(way));
        let is_noise = len == 1 && !(self.has_heard_iec101 && self.is_clean());
        // A CRC is stronger than a sum.
        if is_noise || rtu(Direction::Request)?.or(rtu(Direction::Response)?).is_some() {
            return Ok(None);
        }
        self.has_heard_iec101 = true;
        Ok(Some((Content::Frame(readings), len)))
    }

    fn ascii(&mut self, text: &[u8]) -> Option<Frame> {
        let digits = text.iter().map(|octet| octet & !PARITY_BIT).filter(u8::is_ascii_hexdigit);
        let mut message = hex::decode(Vec::from_iter(digits)).ok()?;
        message.pop();
        let rtu = modbus::frame(&message);
        let fits = |way| {
            ProtocolId::ModbusRtu.grammar(way).examine(&rtu) == Prefix::Complete { len: rtu.len() }
        };
        let direction = match (fits(Direction::Request), fits(Direction::Response)) {
            (true, false) => Some(Direction::Request),
            (false, true) => Some(Direction::Response),
            _ => None,
        };
        for octet in text {
            let by_parity = if octet.count_ones() % 2 == 0 { "7O1" } else { "7E1" };
            self.refuted_framings.insert(by_parity);
            self.refuted_framings.extend((octet & PARITY_BIT == 0).then_some("7N2"));
        }
        Frame::modbus(ProtocolId::ModbusAscii, &message, text.len(), direction)
    }

    fn rtu(&mut self, rest: &Remainder) -> Result<Option<Frame>, TooSoon> {
        let request = rest.frame(ProtocolId::ModbusRtu.grammar(Direction::Request))?;
        let response = rest.frame(ProtocolId::ModbusRtu.grammar(Direction::Response))?;
        let (octets, direction) = match (request, response) {
            (Some(request), Some(response)) if request == response => (request, None),
            // A frame still passes with a 00 after it, or without one that ends its CRC.
            (Some(request), Some(_)) if !self.expects_response(request) => {
                (request, Some(Direction::Request))
            }
            (_, Some(response)) => (response, Some(Direction::Response)),
            (Some(request), None) => (request, Some(Direction::Request)),
            (None, None) if !self.is_clean() => return Ok(None),
            (None, None) => match rest.unruled_frame()? {
                Some(octets) => (octets, None),
                None => return Ok(None),
            },
        };
        if modbus::is_minus_one_and_zeros(octets) {
            return Ok(None);
        }
        self.last_request.clear();
        match direction {
            Some(Direction::Request) => {
                self.last_request.extend(octets);
                self.response_surplus -= 1;
            }
            Some(Direction::Response) => self.response_surplus += 1,
            None => {}
        }
        Ok(Frame::modbus(ProtocolId::ModbusRtu, octets, octets.len(), direction))
    }

    fn expects_response(&self, as_request: &[u8]) -> bool {
        match &self.last_request[..] {
            // A port that hears only the outstations.
            [] => self.response_surplus > 1,
            last => last.get(..2) == as_request.get(..2) && last != as_request,
        }
    }
}

fn found(frame: Frame) -> (Content, usize) {
    (Content::Frame(vec![frame]), frame.len)
}

/// The undecided octets from some offset on.
struct Remainder<'a> {
    octets: &'a [u8],
    arrivals: &'a [Arrival],
    is_final: bool,
}

impl Remainder<'_> {
    fn frame(&self, grammar: Grammar) -> Result<Option<&[u8]>, TooSoon> {
        match grammar.examine(self.octets) {
            Prefix::Complete { len } => Ok(self.octets.get(..len)),
            Prefix::Partial { .. } => self.wait_for(MAX_MESSAGE_LEN).map(|()| None),
            Prefix::UnknownLength | Prefix::Invalid => Ok(None),
        }
    }

    fn wait_for(&self, len: usize) -> Result<(), TooSoon> {
        if self.is_final || self.octets.len() >= len { Ok(()) } else { Err(TooSoon) }
    }

    fn message_len(&self) -> Result<Option<usize>, TooSoon> {
        let entry_within = |len: usize| {
            let octets = self.octets.get(..len).unwrap_or(self.octets);
            Inspector::default().entries(octets).next()?.ok()
        };
        let may_begin = self.octets.first() == Some(&MESSAGE_START)
            && entry_within(2).is_some_and(|entry| entry.kind != inspect::Kind::Noise);
        match may_begin.then(|| entry_within(MAX_MESSAGE_LEN)).flatten() {
            Some(entry) if entry.kind == inspect::Kind::Unchecked => Ok(Some(entry.octets.end)),
            Some(entry) if entry.octets.end == self.octets.len() => {
                self.wait_for(MAX_MESSAGE_LEN).map(|()| None)
            }
            _ => Ok(None),
        }
    }

    /// A vendor's function has only its CRC, so a pause or another CRC must follow it.
    fn unruled_frame(&self) -> Result<Option<&[u8]>, TooSoon> {
        if self.octets.get(1).is_none_or(|&function| function == 0) {
            return Ok(None);
        }
        self.wait_for(2 * MAX_UNRULED_LEN)?;
        let ends_from = |start: usize| {
            let octets = &self.octets[start..];
            modbus::crc_ends(octets.get(..MAX_UNRULED_LEN).unwrap_or(octets))
        };
        let end = ends_from(0).find(|&end| {
            self.arrivals.get(end).is_none_or(|next| next.follows_pause)
                || ends_from(end).next().is_some()
        });
        Ok(end.map(|end| &self.octets[..end]))
    }
}
