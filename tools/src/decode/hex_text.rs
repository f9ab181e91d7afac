//! Hex as people paste it: from a log, a terminal program, source code or an email.

use super::capture::Capture;

const COMMENT_STARTS: [&str; 2] = ["#", "//"];
/// Of a number that belongs to a label, such as a length or a time.
const MAX_VALUE_OCTETS: usize = 7;
const DIRECTIONS: [&str; 6] = ["tx", "rx", "send", "recv", "sent", "received"];

pub fn parse(lines: &[(&str, usize)], capture: &mut Capture) {
    if parse_wrapped(lines, capture) {
        return;
    }
    for &(line, number) in lines {
        capture.begin_line(number);
        if let Some(literals) = python_literals(line) {
            capture.octets.extend(literals);
            continue;
        }
        let line = before_comment(line);
        let words: Vec<_> = line.split_whitespace().collect();
        for word in between_labels(&words).into_iter().flat_map(parts) {
            match octets(word) {
                Some(octets) => capture.octets.extend(octets),
                None => capture.skip(word),
            }
        }
    }
}

/// The stretches of a line that are bytes. Labels may come before or after them, with values of their own.
fn between_labels<'a>(words: &'a [&'a str]) -> Vec<&'a [&'a str]> {
    // A lone word with colons is bytes, even if it looks like a time.
    let stretches = || words.split(|word| is_label(word, words.len() > 1));
    let groups = |stretch| parts(stretch).filter_map(octets);
    let is_octet = |word: &&str| octets(word).is_some_and(|group| group.len() == 1);
    let is_no_value = |&stretch: &&'a [&'a str]| {
        groups(stretch).flatten().count() > MAX_VALUE_OCTETS
            || (stretch.len() > 1 && stretch.iter().all(is_octet))
    };
    let mut sure: Vec<_> = stretches().filter(is_no_value).collect();
    if !sure.is_empty() {
        // The last of several reads may have been of one byte.
        if let [before @ .., direction, octet] = words {
            let is_a_read = is_direction(direction) && before.iter().any(|it| is_direction(it));
            sure.extend((is_a_read && is_octet(octet)).then_some(std::slice::from_ref(octet)));
        }
        return sure;
    }
    // Of equals, the last wins.
    stretches().max_by_key(|&stretch| groups(stretch).count()).into_iter().collect()
}

fn before_comment(line: &str) -> &str {
    COMMENT_STARTS.iter().fold(line, |line, start| line.split(start).next().unwrap_or(line))
}

fn parts<'a>(words: &'a [&str]) -> impl Iterator<Item = &'a str> {
    let is_separator = |c: char| ",;:-|[]<>(){}\"'`=\\".contains(c);
    words.iter().flat_map(move |word| word.split(is_separator)).filter(|part| !part.is_empty())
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
    is_name || (has_company && (is_time || is_date)) || is_direction(word)
}

fn is_direction(word: &str) -> bool {
    let bare = word.trim_matches(|c: char| !c.is_alphanumeric());
    DIRECTIONS.iter().any(|direction| bare.eq_ignore_ascii_case(direction))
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
fn python_literals(line: &str) -> Option<Vec<u8>> {
    let (mut rest, mut found) = (line.as_bytes(), None::<Vec<u8>>);
    let mut is_word_start = true;
    loop {
        match *rest {
            [b'b', quote @ (b'\'' | b'"'), ref text @ ..] if is_word_start => {
                let (octets, after) = python_literal(text, quote)?;
                found.get_or_insert_default().extend(octets);
                rest = after;
            }
            [] | [b'#', b' ', ..] | [b'/', b'/', ..] => return found,
            [other, ref after @ ..] => {
                (is_word_start, rest) = (!other.is_ascii_alphanumeric(), after)
            }
        }
    }
}

/// The literal whose opening quote came just before `text`, and what follows it.
fn python_literal(mut text: &[u8], quote: u8) -> Option<(Vec<u8>, &[u8])> {
    let mut octets = Vec::new();
    loop {
        let (octet, len) = match *text {
            [b'\\', b'x', high, low, ..] => (*hex::decode([high, low]).ok()?.first()?, 4),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', escaped, ..] => (escaped, 2),
            [end, ..] if end == quote => return Some((octets, &text[1..])),
            [printable, ..] => (printable, 1),
            [] => return None,
        };
        octets.push(octet);
        text = &text[len..];
    }
}
