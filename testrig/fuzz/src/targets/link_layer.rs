//! Any octets to the link layer's decoder, and then any message.
//!
//! That message must be found, no message may have a second encoding, and the buffer stays bounded.

use sspp::fuzzing::{Ending, LinkDecoder};
use sspp_sim::wiretap::{self, COMPACT_STARTS, FRAGMENT_STARTS, MARKED_TAG_LEN};

use crate::input::{Input, chunk};

const MAX_CONTENT_LEN: usize = 4123;

/// The whole messages, each as the protocol would have it sent.
fn decode(line: &[u8], knows_compact: bool) -> Vec<Vec<u8>> {
    let (mut decoder, mut messages) = (LinkDecoder::new(knows_compact), Vec::new());
    let mut earliest_ends = Vec::new();
    for (at, &octet) in line.iter().enumerate() {
        earliest_ends.push(at + decoder.octets_to_end());
        let ending = decoder.push(octet);
        // A compact message also keeps its start octet, and the first of its end marker.
        assert!(decoder.content().len() <= MAX_CONTENT_LEN + 2);
        let message = match ending {
            Some(Ending::Marked(tag)) => wiretap::marked(decoder.content(), &tag),
            Some(Ending::Compact) if knows_compact => wiretap::compact(decoder.content()),
            Some(Ending::Compact) => panic!("a compact message in another suite"),
            Some(Ending::Fragment) => wiretap::fragment(decoder.content()),
            _ => continue,
        };
        assert!(line[..=at].ends_with(&message), "a second encoding of {message:02x?}");
        assert_eq!(decoder.line_octets(), message.len());
        let while_arriving = &earliest_ends[at + 3 - message.len()..];
        assert!(while_arriving.iter().all(|&end| end <= at + 1), "a reader would oversleep");
        messages.push(message);
    }
    messages
}

pub fn check(input: &[u8]) -> bool {
    let mut input = Input(input);
    let (knows_compact, is_compact, start) =
        (input.flag(), input.flag(), input.pick(&Vec::from_iter(COMPACT_STARTS)));
    let filler_len = if input.octet() == 1 { MAX_CONTENT_LEN - 16 } else { 0 };
    let tag = [(); MARKED_TAG_LEN].map(|()| input.octet());
    let content = [&vec![tag[0]; filler_len], input.chunk()].concat();
    let message = if is_compact {
        wiretap::compact(&[&[start], &content[..]].concat())
    } else {
        wiretap::marked(&content, &tag)
    };
    let before = decode(input.0, knows_compact);
    let mut expected = before.clone();
    let mut found = decode(&[input.0, &message].concat(), knows_compact);
    if content.len() <= MAX_CONTENT_LEN && (knows_compact || !is_compact) {
        expected.push(message);
    } else {
        // To this decoder the message is noise, which may hold a fragment.
        let within = found.split_off(before.len().min(found.len()));
        assert!(within.iter().all(|it| FRAGMENT_STARTS.contains(&it[1])), "{within:02x?}");
    }
    assert_eq!(found, expected);
    !before.is_empty()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let awkward = [0xFA, 0xFA, 0xA1, 0x05, 0x64, 0xFA, 0xD0, 0xFA, 0x8C, 0xFA];
    let line = [
        wiretap::marked(&awkward, &awkward),
        wiretap::compact(&[&[0xD8], &awkward[..]].concat()),
        wiretap::fragment(&[&[0xE0, 0, 2, 0x4A], &awkward[..]].concat()),
        vec![0xFA, 0xA1, 1, 0xFA, 0x8C, 0xFA, 0xD1, 1, 0xFA, 0x9D],
    ];
    let seed = |bits: u8| {
        let choices = [bits & 1, (bits >> 1) & 1, 0, bits >> 2];
        [&choices[..], &awkward, &chunk(&[&awkward[..], &[0; 6]].concat()), &line.concat()].concat()
    };
    (0..8).map(seed).collect()
}
