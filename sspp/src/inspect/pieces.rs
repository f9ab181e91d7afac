//! Cutting a recording into messages and what lies between them.

use std::collections::HashMap;
use std::ops::Range;

use crate::clock::Age;
use crate::fragment::{Fragment, Reassembly};
use crate::link::{Decoder, Progress};
use crate::wire::{EOM, ESC, FORBIDDEN_PAIR, Tag};

const START_MARKER_LEN: usize = 2;

pub(super) enum Piece {
    /// With an age, it is the last fragment of this message.
    Marked {
        content: Vec<u8>,
        tag: Tag,
        age: Option<Age>,
    },
    /// Any other fragment, with its data.
    Fragment(Fragment, Vec<u8>),
    Compact(Vec<u8>),
    Abandoned,
    Damaged(String),
    Noise,
}

pub(super) fn pieces(recording: &[u8]) -> impl Iterator<Item = (Range<usize>, Piece)> {
    let (mut start, mut messages) = (0, HashMap::<_, Reassembly>::new());
    std::iter::from_fn(move || {
        let rest = recording.get(start..).filter(|rest| !rest.is_empty())?;
        let (len, mut piece) = first_piece(rest, start);
        if let Piece::Fragment(Fragment { address, is_from_site, part }, data) = &piece {
            let whole = messages.entry((*address, *is_from_site)).or_default().push(*part, data);
            piece = whole.map_or(piece, |(content, age, tag)| Piece::Marked {
                content,
                tag,
                age: Some(age),
            });
        }
        start += len;
        Some((start - len..start, piece))
    })
}

/// `offset` is that of `octets` in the recording.
fn first_piece(octets: &[u8], offset: usize) -> (usize, Piece) {
    let (mut decoder, mut piece) = (Decoder::new(true, true), Piece::Noise);
    for (&octet, len) in octets.iter().zip(1..) {
        let progress = decoder.push(octet);
        if decoder.has_just_begun() && len > START_MARKER_LEN {
            if progress == Some(Progress::Damaged) {
                piece = Piece::Damaged("a message cut short by the next".into());
            }
            return (len - START_MARKER_LEN, piece);
        }
        let content = || decoder.content().to_vec();
        match progress {
            Some(Progress::Complete(tag)) => {
                return (len, Piece::Marked { content: content(), tag, age: None });
            }
            Some(Progress::Fragment) => {
                return (
                    len,
                    match Fragment::decode(decoder.content()) {
                        Some((fragment, data)) => Piece::Fragment(fragment, data.to_vec()),
                        None => Piece::Damaged("a fragment with a wrong address or length".into()),
                    },
                );
            }
            Some(Progress::CompactEnd) => return (len, Piece::Compact(content())),
            Some(Progress::Abandoned) => return (len, Piece::Abandoned),
            // What follows, up to the next start, is taken as the rest of this message.
            Some(Progress::Damaged) => {
                let fault = fault(octets.get(..len).unwrap_or_default());
                piece = Piece::Damaged(format!(
                    "a message with {fault} at offset {}",
                    offset + len - 1
                ));
            }
            Some(Progress::Content | Progress::Noise) | None => {}
        }
    }
    if decoder.is_past_start() {
        piece = Piece::Damaged("a message cut short by the end of the recording".into());
    }
    (octets.len(), piece)
}

/// Of a message that became damaged with its last octet.
fn fault(message: &[u8]) -> &'static str {
    match message.last_chunk() {
        Some(&FORBIDDEN_PAIR) => "an unescaped 05 64",
        Some(&[ESC, EOM]) => "too short a tag, ending",
        Some(&[ESC, _]) => "a bad escape",
        _ => "a needless escape, or too many bytes,",
    }
}
