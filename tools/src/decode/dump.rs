//! The output of xxd, hexdump, od and Wireshark: an offset, bytes, and perhaps the same as text.

use super::capture::{Capture, MAX_OCTETS};

const USUAL_ROW_LEN: usize = 16;
const ROW_LENS: [usize; 3] = [USUAL_ROW_LEN, 8, 32];
/// Stands for rows that are the same as the one before.
const REPEAT: &str = "*";

/// The offset's digits, and the rest of the row.
fn split(line: &str) -> Option<(&str, &str)> {
    let line = line.trim();
    let (offset, rest) = line.split_at(line.find(char::is_whitespace).unwrap_or(line.len()));
    let digits = offset.trim_start_matches("0x").trim_end_matches(':');
    // Four digits and one space may as well be two bytes.
    let stands_out = digits.len() > 4 || offset.ends_with(':') || rest.starts_with("  ");
    let is_offset =
        (4..=8).contains(&digits.len()) && digits.bytes().all(|c| c.is_ascii_hexdigit());
    (is_offset && stands_out).then_some((digits, rest))
}

/// The offsets' radix and the length of a row, if the text is a dump.
fn layout(rows: &[(&str, &str)]) -> Option<(u32, usize)> {
    let offset = |index: usize, radix| usize::from_str_radix(rows.get(index)?.0, radix).ok();
    let is_one_row = rows.len() == 1 || rows.get(1).is_some_and(|(_, rest)| rest.is_empty());
    let mut layouts = ROW_LENS.into_iter().flat_map(|len| [(16, len), (8, len)]);
    let steps = |&(radix, len): &(u32, usize)| {
        (1..rows.len()).any(|row| {
            offset(row, radix).zip(offset(row - 1, radix)).is_some_and(|(b, a)| b == a + len)
        })
    };
    let starts_at_zero = offset(0, 16) == Some(0) && !rows[0].1.is_empty();
    layouts
        .find(steps)
        .or((starts_at_zero && (is_one_row || rows.len() <= 3)).then_some((16, USUAL_ROW_LEN)))
}

/// Returns false, having added nothing, if the text is no dump.
pub fn parse(lines: &[(&str, usize)], capture: &mut Capture) -> bool {
    let rows: Vec<_> = lines.iter().filter_map(|(line, _)| split(line)).collect();
    let Some((radix, row_len)) = layout(&rows).filter(|_| 3 * rows.len() >= lines.len()) else {
        return false;
    };
    let (mut previous, mut repeats) = ((0, Vec::new()), false);
    for &(line, number) in lines {
        capture.begin_line(number);
        let Some((digits, rest)) = split(line) else {
            repeats = line.trim() == REPEAT;
            if !repeats {
                capture.skip(line.trim());
            }
            continue;
        };
        let offset = usize::from_str_radix(digits, radix).unwrap_or_default();
        if std::mem::take(&mut repeats) {
            let room = (MAX_OCTETS + 1).saturating_sub(capture.octets.len());
            let missing = offset.saturating_sub(previous.0 + previous.1.len()).min(room);
            capture.octets.extend(previous.1.iter().cycle().take(missing));
        } else if rest.is_empty() && offset + 1 == previous.0 + previous.1.len() {
            // The last 16-bit word was padded.
            capture.octets.pop();
        }
        // Plain hexdump, and od -x, show little-endian words.
        let is_swapped = digits.len() == 7 && !line.contains(':');
        previous = (offset, row(rest, row_len, is_swapped, capture));
        capture.octets.extend(&previous.1);
    }
    true
}

fn row(text: &str, row_len: usize, is_swapped: bool, capture: &mut Capture) -> Vec<u8> {
    let text = text.trim_start();
    let column_starts = ["|", " >", "   "].iter().filter_map(|start| text.find(start));
    let mut octets = Vec::new();
    for word in text[..column_starts.min().unwrap_or(text.len())].split_whitespace() {
        match hex::decode(word) {
            _ if octets.len() >= row_len => break,
            Ok(group) if is_swapped => octets.extend(group.into_iter().rev()),
            Ok(group) => octets.extend(group),
            Err(_) => capture.skip(word),
        }
    }
    octets
}
