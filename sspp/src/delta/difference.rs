//! Which octets of a payload differ from those at the same positions of its base, and what they
//! now are. It is a tree of bitmaps, so its length depends only on which positions differ.

use crate::wire::{Content, Fields};

const BRANCHES: usize = 8;

/// How many octets each bit of the first bitmap stands for.
fn top_span(len: usize) -> usize {
    let mut span = 1;
    while span * BRANCHES < len {
        span *= BRANCHES;
    }
    span
}

/// The two must be of one length. Returns nothing if they are the same.
pub(super) fn encode(base: &[u8], payload: &[u8]) -> Content {
    let mut difference = Content::new();
    if base != payload {
        write(base, payload, top_span(base.len()), &mut difference);
    }
    difference
}

fn write(base: &[u8], payload: &[u8], span: usize, difference: &mut Content) {
    let parts = base.chunks(span).zip(payload.chunks(span));
    let changed = (0..BRANCHES).zip(parts).filter(|(_, (old, new))| old != new);
    difference.push(changed.clone().map(|(index, _)| 0x80 >> index).sum());
    for (_, (old, new)) in changed {
        match span {
            1 => difference.extend_from_slice(new),
            _ => write(old, new, span / BRANCHES, difference),
        }
    }
}

/// Takes one difference off the front of `fields`. `None` if it is cut short or does not fit.
pub(super) fn apply(base: &[u8], fields: &mut Fields) -> Option<Content> {
    let mut payload = Content::from_slice(base);
    read(&mut payload, top_span(base.len()), fields)?;
    Some(payload)
}

fn read(payload: &mut [u8], span: usize, fields: &mut Fields) -> Option<()> {
    let bitmap = fields.u8()?;
    for index in (0..BRANCHES).filter(|index| bitmap & (0x80 >> index) != 0) {
        let part = payload.chunks_mut(span).nth(index)?;
        match span {
            1 => part.fill(fields.u8()?),
            _ => read(part, span / BRANCHES, fields)?,
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_change_is_rebuilt_and_a_difference_that_is_cut_short_is_not() {
        let mut rng = fastrand::Rng::with_seed(1);
        for len in (1..80).chain([255, 512, 513, 4095]) {
            let base: Vec<u8> = (0..len).map(|_| rng.u8(..)).collect();
            let mut payload = base.clone();
            for _ in 0..5 {
                payload[rng.usize(..len)] ^= rng.u8(1..);
                let difference = encode(&base, &payload);
                let mut fields = Fields(&difference);
                assert_eq!(apply(&base, &mut fields).as_deref(), Some(&payload[..]));
                assert_eq!(fields.0, []);
                assert_eq!(apply(&base, &mut Fields(&difference[..difference.len() - 1])), None);
            }
        }
    }

    #[test]
    fn a_value_that_is_elsewhere_in_the_frame_makes_it_no_shorter() {
        let base: Vec<u8> = (0..100).collect();
        let len_with = |value: &[u8]| encode(&base, &[value, &base[4..]].concat()).len();
        assert_eq!(len_with(&base[50..54]), len_with(&[200; 4]));
    }

    #[test]
    fn a_bit_beyond_the_base_is_refused() {
        assert_eq!(apply(&[0; 3], &mut Fields(&[0x10, 7])), None);
    }
}
