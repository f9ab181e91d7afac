//! Hex as people paste it: from a log, a terminal program, source code or an email.

use super::capture::Capture;

const COMMENT_STARTS: [&str; 2] = ["#", "//"];
const DIRECTIONS: [&str; 6] = ["tx", "rx", "send", "recv", "sent", "received"];

pub fn parse(lines: &[(&str, usize)], capture: &mut Capture) {
    if parse_wrapped(lines, capture) {
        return;
    }
    for &(line, number) in lines {
        capture.begin_line(number);
        if let Some(literal) = python_literal(line) {
            capture.octets.extend(literal);
            continue;
        }
        let line = COMMENT_STARTS
            .iter()
            .fold(line, |line, start| line.split(start).next().unwrap_or(line));
        let words: Vec<_> = line.split_whitespace().collect();
        // A lone word with colons is bytes, even if it looks like a time.
        let labels = words.iter().rposition(|word| is_label(word, words.len() > 1));
        let is_separator = |c: char| ",;:-|[]<>(){}\"'`=\\".contains(c);
        let rest = &words[labels.map_or(0, |last| last + 1)..];
        for word in
            rest.iter().flat_map(|word| word.split(is_separator)).filter(|word| !word.is_empty())
        {
            match octets(word) {
                Some(octets) => capture.octets.extend(octets),
                None => capture.skip(word),
            }
        }
    }
}

/// One long run of digits, which a mail program may have broken in the middle of a byte.
fn parse_wrapped(lines: &[(&str, usize)], capture: &mut Capture) -> bool {
    let is_run = |line: &str| line.bytes().all(|c| c.is_ascii_hexdigit());
    let lines = || lines.iter().map(|&(line, number)| (line.trim(), number));
    let digits: String = lines().map(|(line, _)| line).collect();
    let is_wrapped = lines().next().is_some_and(|(line, _)| line.len() > 2) && is_run(&digits);
    let Some(all) = hex::decode(digits).ok().filter(|_| is_wrapped) else { return false };
    let mut digit_count = 0;
    for (line, number) in lines() {
        capture.begin_line(number);
        digit_count += line.len();
        capture.octets.extend(&all[capture.octets.len()..digit_count / 2]);
    }
    true
}

/// A direction, a time, a date, or a name that ends as labels do.
fn is_label(word: &str, has_company: bool) -> bool {
    let bare = word.trim_matches(|c: char| !c.is_alphanumeric());
    let groups = |text: &str, separator| -> Vec<usize> {
        let is_digits = |group: &str| group.bytes().all(|c| c.is_ascii_digit());
        text.split(separator).map(|group| if is_digits(group) { group.len() } else { 0 }).collect()
    };
    let is_time =
        matches!(groups(bare.split(['.', ',']).next().unwrap_or(bare), ':')[..], [1 | 2, 2, 2]);
    let is_date = matches!(groups(bare.split('T').next().unwrap_or(bare), '-')[..], [4, 2, 2]);
    let is_name = word.ends_with([':', '=']) && bare.split(':').any(|part| octets(part).is_none());
    is_name
        || (has_company && (is_time || is_date))
        || DIRECTIONS.iter().any(|direction| bare.eq_ignore_ascii_case(direction))
}

/// Of a word such as `fa`, `FAA1`, `0x5`, `$FA` or `FAh`.
fn octets(word: &str) -> Option<Vec<u8>> {
    let word = word.to_ascii_lowercase();
    let marked = ["0x", "x", "$"].iter().find_map(|prefix| word.strip_prefix(prefix));
    let digits = marked.or(word.strip_suffix('h')).unwrap_or(&word).replace("0x", "");
    let padding = if digits.len() == 1 { "0" } else { "" };
    hex::decode([padding, &digits].concat()).ok().filter(|octets| !octets.is_empty())
}

/// What pyserial shows: `b'\xfa\xa1!\x00'`, in which a printable byte stands for itself.
fn python_literal(line: &str) -> Option<Vec<u8>> {
    let (start, quote) = ["b'", "b\""]
        .iter()
        .filter_map(|&open| Some((line.find(open)?, open.as_bytes()[1])))
        .min()?;
    let is_word_start = !line[..start].ends_with(char::is_alphanumeric);
    let (mut text, mut octets) =
        (line.as_bytes().get(start + 2..).filter(|_| is_word_start)?, Vec::new());
    loop {
        let (octet, len) = match *text {
            [b'\\', b'x', high, low, ..] => (*hex::decode([high, low]).ok()?.first()?, 4),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', escaped, ..] => (escaped, 2),
            [end, ..] if end == quote => return Some(octets),
            [printable, ..] => (printable, 1),
            [] => return None,
        };
        octets.push(octet);
        text = &text[len..];
    }
}
