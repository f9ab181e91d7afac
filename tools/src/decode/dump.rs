//! The output of xxd, hexdump, od and Wireshark: an offset, bytes, and perhaps the same as text.

use super::capture::{Capture, MAX_OCTETS};

const USUAL_ROW_LEN: usize = 16;
const MAX_WORD_LEN: usize = 8;
/// Stands for rows that are the same as the one before.
const REPEAT: &str = "*";

struct Row<'a> {
    /// Of the offset.
    digits: &'a str,
    /// What follows it, up to any clear start of a text column.
    bytes: &'a str,
    /// Plain hexdump, and od -x, show little-endian words.
    is_swapped: bool,
}

fn split(line: &str) -> Option<Row<'_>> {
    let line = line.trim();
    let (offset, rest) = line.split_at(line.find(char::is_whitespace).unwrap_or(line.len()));
    let digits = offset.trim_start_matches("0x").trim_end_matches(':');
    // Four digits and one space may as well be two bytes.
    let stands_out = digits.len() > 4 || offset.ends_with(':') || rest.starts_with("  ");
    let is_offset =
        (4..=8).contains(&digits.len()) && digits.bytes().all(|c| c.is_ascii_hexdigit());
    let (rest, is_swapped) = (rest.trim_start(), digits.len() == 7 && !offset.ends_with(':'));
    // hexdump -x has wide gaps between its words.
    let column_starts: &[_] = if is_swapped { &["|", " >"] } else { &["|", " >", "   "] };
    let end = column_starts.iter().filter_map(|start| rest.find(start)).min();
    let bytes = &rest[..end.unwrap_or(rest.len())];
    (is_offset && stands_out).then_some(Row { digits, bytes, is_swapped })
}

/// The offsets' radix and, if they show it, the length of a full row. `None` if the text is no dump.
fn layout(rows: &[Row]) -> Option<(u32, Option<usize>)> {
    let offset = |row: &Row, radix| usize::from_str_radix(row.digits, radix).ok();
    // Each row whose length, less any padding, is the step to the next offset, and whether more bytes follow.
    let steps = |radix| {
        rows.windows(2).filter_map(move |pair| {
            let step = offset(&pair[1], radix)?.checked_sub(offset(&pair[0], radix)?)?;
            let words = pair[0].bytes.split_whitespace().map_while(|word| hex::decode(word).ok());
            let len: usize = words.map(|group| group.len()).sum();
            let is_full = !pair[1].bytes.is_empty();
            let word_len = pair[0].bytes.split_whitespace().next()?.len() / 2;
            let is_padded = !is_full && len.checked_sub(step).is_some_and(|n| n < word_len);
            (step > 0 && (step == len || is_padded)).then_some((len, is_full))
        })
    };
    // Of equals, the last wins.
    let radix = [10, 8, 16].into_iter().max_by_key(|&radix| steps(radix).count())?;
    let row_len = steps(radix).filter_map(|(len, is_full)| is_full.then_some(len)).max();
    let starts_at_zero =
        rows.first().is_some_and(|row| offset(row, 16) == Some(0) && !row.bytes.is_empty());
    let is_dump =
        row_len.is_some() || (starts_at_zero && (rows.len() <= 3 || steps(radix).next().is_some()));
    is_dump.then_some((radix, row_len))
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
        let Some(row) = split(line) else {
            repeats = line.trim() == REPEAT;
            if !repeats {
                capture.skip(line.trim());
            }
            continue;
        };
        let offset = usize::from_str_radix(row.digits, radix).unwrap_or_default();
        if std::mem::take(&mut repeats) {
            let room = (MAX_OCTETS + 1).saturating_sub(capture.octets.len());
            let missing = offset.saturating_sub(previous.0 + previous.1.len()).min(room);
            capture.octets.extend(previous.1.iter().cycle().take(missing));
        } else if row.bytes.is_empty() && offset > previous.0 {
            // The last word may have been padded.
            let padding = (previous.0 + previous.1.len()).saturating_sub(offset);
            if padding < MAX_WORD_LEN {
                capture.octets.truncate(capture.octets.len() - padding);
            }
        }
        previous = (offset, octets(&row, row_len, capture));
        capture.octets.extend(&previous.1);
    }
    true
}

fn octets(row: &Row, row_len: Option<usize>, capture: &mut Capture) -> Vec<u8> {
    let mut octets = Vec::new();
    for word in row.bytes.split(char::is_whitespace) {
        // Two spaces after a row of the usual length are taken to start its text.
        let text_follows = word.is_empty() && !row.is_swapped && octets.len() >= USUAL_ROW_LEN;
        match hex::decode(word) {
            _ if row_len.map_or(text_follows, |len| octets.len() >= len) => break,
            Ok(group) if row.is_swapped => octets.extend(group.into_iter().rev()),
            Ok(group) => octets.extend(group),
            Err(_) => capture.skip(word),
        }
    }
    octets
}
