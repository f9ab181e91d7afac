//! What the octets at the plaintext port look like, when they make no frames.

use std::collections::VecDeque;

use sspp::Instant;

use crate::engine::settings::Settings;
use crate::engine::side::Side;
use crate::scada::{Framed, Framer, Grammar, ProtocolId};

/// Two of the longest frames that have a length rule.
const KEPT_LEN: usize = 600;

/// The latest, since the last frame.
#[derive(Default)]
pub(super) struct DeviceInput(VecDeque<u8>);

impl DeviceInput {
    pub fn push(&mut self, octets: &[u8]) {
        self.0.extend(octets);
        self.0.drain(..self.0.len().saturating_sub(KEPT_LEN));
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Whether they hold the start of a message that a peer has sent to us.
    pub fn is_ciphertext(&self, settings: &Settings) -> bool {
        let octets = Vec::from(self.0.clone());
        let mut headers =
            octets.windows(7).filter_map(|start| sspp::marked_addresses(start.first_chunk()?));
        headers
            .any(|(source, to)| to == settings.session.address && settings.peer(source).is_some())
    }

    /// Another protocol, whose frames make up most of them.
    pub fn protocol(&self, settings: &Settings) -> Option<ProtocolId> {
        let (octets, dialect) =
            (Vec::from(self.0.clone()), settings.grammar_from(settings.role).dialect);
        let others = ProtocolId::framed().filter(|&other| other != settings.protocol);
        let lens =
            others.map(|other| (other, len_in_frames(&octets, other.grammar(dialect), settings)));
        lens.max_by_key(|&(_, len)| len)
            .filter(|&(_, len)| 2 * len > octets.len())
            .map(|(other, _)| other)
    }
}

/// How many of these octets are in frames, if they all came at once.
pub(super) fn len_in_frames(octets: &[u8], grammar: Grammar, settings: &Settings) -> usize {
    let mut framer = Framer::new(grammar, settings.silences(Side::Ciphertext));
    framer.push(octets, Instant::ORIGIN);
    while let Some(at) = framer.next_deadline() {
        framer.handle_timeout(at);
    }
    let len = |framed| if let Framed::Frame(frame) = framed { frame.octets.len() } else { 0 };
    std::iter::from_fn(|| framer.poll()).map(len).sum()
}
