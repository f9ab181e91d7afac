//! Private parts that the fuzz targets drive by themselves.

use std::time::Duration;

use sspp::Instant;

pub use crate::daemon::answer_key_requests;
use crate::scada::{self, Framed, Grammar, Silences};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Piece {
    Frame { position: u64, octets: Vec<u8> },
    Junk { count: usize },
}

pub struct Framer(scada::Framer);

impl Framer {
    pub fn new(grammar: Grammar, [pause, silence, timeout]: [Duration; 3]) -> Self {
        Self(scada::Framer::new(
            grammar,
            Silences { pause, silence, timeout, character: pause / 20 },
        ))
    }

    pub fn push(&mut self, octets: &[u8], now: Instant) {
        self.0.push(octets, now);
    }

    /// Meets each deadline on the way.
    pub fn wait_until(&mut self, end: Instant) {
        while let Some(due_at) = self.0.next_deadline().filter(|&due_at| due_at <= end) {
            self.0.handle_timeout(due_at);
        }
    }

    pub fn poll(&mut self) -> Option<Piece> {
        Some(match self.0.poll()? {
            Framed::Frame(frame) => {
                Piece::Frame { position: frame.position, octets: frame.octets.to_vec() }
            }
            Framed::Junk { count } => Piece::Junk { count },
            Framed::BadCrc { .. } => return self.poll(),
        })
    }

    /// The position and octets of the frame that seems to be arriving.
    pub fn candidate(&self) -> Option<(u64, &[u8])> {
        self.0.candidate().map(|candidate| (candidate.position, candidate.octets))
    }
}
