//! The file that holds a long-term key. No message repeats any of its values.
//!
//! A new key is written in format 1, which every release reads. Format 2 adds what rotation needs.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use jiff::Timestamp;
use sspp::KEY_LEN;
use zeroize::Zeroizing;

use super::document::{Document, MAX_FILE_BYTES, Section, read_text};
use super::error::{Origin, Problem, SetupError};
use super::value;
use crate::keys::{KeyRecord, NextKey, Purpose, Secret};

const GROUP_AND_OTHER_BITS: u32 = 0o077;
const RESTORE: &str = "copy the file from the other unit, or make new keys with `ssppctl`";
const HEADING: &str =
    "# The secret that the two units of a link share. Keep this file at mode 0600.\n";
const NEWEST_FORMAT: u8 = 2;
const FORMAT_2_SETTINGS: &[&str] =
    &["format", "key", "made", "rotations", "next_key", "next_made", "next_for"];
/// Room for all of it, so that growing leaves no copy of a key behind.
const MAX_TEXT_LEN: usize = 512;

fn push_key(text: &mut String, name: &str, key: &[u8; KEY_LEN]) {
    let mut digits = Zeroizing::new([0; 2 * KEY_LEN]);
    let encoded = hex::encode_to_slice(key, &mut *digits).map(|()| std::str::from_utf8(&*digits));
    text.extend([name, " = \"", encoded.ok().and_then(Result::ok).unwrap_or_default(), "\"\n"]);
}

fn start(format: u8, key: &[u8; KEY_LEN]) -> Zeroizing<String> {
    let mut text = Zeroizing::new(String::with_capacity(MAX_TEXT_LEN));
    text.push_str(&format!("{HEADING}format = {format}\n"));
    push_key(&mut text, "key", key);
    text
}

/// In format 1.
pub fn render(key: &[u8; KEY_LEN]) -> Zeroizing<String> {
    start(1, key)
}

pub fn render_record(record: &KeyRecord) -> Zeroizing<String> {
    let mut text = start(NEWEST_FORMAT, &record.key);
    let (made, rotations) = (date(record.made_at_s), record.rotations);
    text.push_str(&format!("made = \"{made}\"\nrotations = {rotations}\n"));
    if let Some(NextKey { key, made_at_s, purpose }) = &record.next {
        push_key(&mut text, "next_key", key);
        let (made, purpose) = (date(*made_at_s), purpose.name());
        text.push_str(&format!("next_made = \"{made}\"\nnext_for = \"{purpose}\"\n"));
    }
    text
}

/// A time that no calendar has is written as 1970, so that the file can always be read back.
fn date(since_1970_s: u64) -> Timestamp {
    i64::try_from(since_1970_s)
        .ok()
        .and_then(|s| Timestamp::from_second(s).ok())
        .unwrap_or_default()
}

/// The file's text, and what it holds. `named_by` is the setting that gave the path.
pub fn read(path: &Path, named_by: &Origin) -> Result<(Zeroizing<String>, KeyRecord), SetupError> {
    let name = path.display();
    let (text, metadata) = read_text(path).map_err(|problem| {
        let is_huge = path.metadata().is_ok_and(|file| file.len() > MAX_FILE_BYTES);
        named_by.error(if is_huge { Problem::new(problem.cause, RESTORE) } else { problem })
    })?;
    if metadata.mode() & GROUP_AND_OTHER_BITS != 0 {
        return Err(named_by.error(Problem::new(
            format!("{name} is open to other users (mode {:04o})", metadata.mode() & 0o7777),
            format!("run `chmod 600 {name}`, and replace the key if they may have read it"),
        )));
    }
    if text.trim().is_empty() {
        return Err(named_by.error(Problem::new(format!("{name} is empty"), RESTORE)));
    }
    let record = parse(path, &text, metadata.mtime().try_into().unwrap_or_default());
    // Nobody types this file, so advice on writing TOML would mislead.
    let record = record.map_err(|error| match error.cause() {
        cause if cause.contains(": not valid TOML") || cause.ends_with(": missing") => {
            error.with_fix(&format!("the file is cut short or spoilt, so {RESTORE}"))
        }
        _ => error,
    })?;
    Ok((text, record))
}

/// Format 1 has no date, so its key counts as made when the file was written.
pub fn parse(path: &Path, text: &str, written_at_s: u64) -> Result<KeyRecord, SetupError> {
    let document = Document::parse(path, text, NEWEST_FORMAT)?;
    let known = if document.format == 1 { &["format", "key"] } else { FORMAT_2_SETTINGS };
    let top = document.root().allow_only(known)?;
    Ok(KeyRecord {
        key: top.require("key", "key = \"...\"", parse_key)?,
        made_at_s: top.get("made", parse_date)?.unwrap_or(written_at_s),
        rotations: top.get("rotations", parse_count)?.unwrap_or(0),
        next: next_key(&top, written_at_s)?,
    })
}

fn next_key(top: &Section, written_at_s: u64) -> Result<Option<NextKey>, SetupError> {
    let Some(key) = top.get("next_key", parse_key)? else { return Ok(None) };
    let purpose = top.require("next_for", "next_for = \"rotation\"", |text| {
        value::choice(text, Purpose::ALL, Purpose::name)
            .map_err(|Problem { fix, .. }| Problem::new("not a choice in this release", fix))
    })?;
    let made_at_s = top.get("next_made", parse_date)?.unwrap_or(written_at_s);
    Ok(Some(NextKey { key, made_at_s, purpose }))
}

fn parse_key(digits: &str) -> Result<Secret, Problem> {
    let mut key = Secret::default();
    if hex::decode_to_slice(digits, &mut *key).is_err() {
        return Err(Problem::new(format!("not {} hexadecimal digits", 2 * KEY_LEN), RESTORE));
    }
    if key.windows(2).all(|pair| pair.first() == pair.last()) {
        return Err(Problem::new("one octet repeated is no secret", RESTORE));
    }
    Ok(key)
}

fn parse_date(text: &str) -> Result<u64, Problem> {
    let seconds = text.parse().ok().and_then(|at: Timestamp| at.as_second().try_into().ok());
    seconds.ok_or_else(|| Problem::new("not a time", "write it like \"2030-01-31T12:00:00Z\""))
}

fn parse_count(text: &str) -> Result<u32, Problem> {
    text.parse().map_err(|_| Problem::new("not a count", "use a whole number"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secret(first: u8) -> Secret {
        Secret::new(std::array::from_fn(|at| first + at as u8))
    }

    fn parsed(text: &str) -> Result<KeyRecord, SetupError> {
        parse(Path::new("link.key"), text, 77)
    }

    #[test]
    fn format_1_takes_its_date_from_the_file() {
        assert_eq!(parsed(&render(&secret(1))).unwrap(), KeyRecord::new(secret(1), 77));
    }

    #[test]
    fn format_2_comes_back_whole_and_fits_its_room() {
        for &purpose in Purpose::ALL {
            let next = Some(NextKey { key: secret(2), made_at_s: 1_900_000_000, purpose });
            let record = KeyRecord { key: secret(1), made_at_s: 5, rotations: u32::MAX, next };
            let text = render_record(&record);
            assert_eq!(text.capacity(), MAX_TEXT_LEN);
            assert_eq!(parsed(&text).unwrap(), record);
        }
    }

    #[test]
    fn a_date_that_no_calendar_has_does_not_spoil_the_file() {
        let text = render_record(&KeyRecord::new(secret(1), u64::MAX));
        assert_eq!(parsed(&text).unwrap(), KeyRecord::new(secret(1), 0));
    }

    #[test]
    fn a_key_in_the_wrong_setting_is_not_repeated() {
        let digits = hex::encode(secret(9));
        for setting in ["made", "rotations", "next_for"] {
            let text = format!(
                "format = 2\nkey = \"{digits}\"\nnext_key = \"{digits}\"\n{setting} = \"{digits}\""
            );
            let error = parsed(&text).unwrap_err().to_string();
            assert!(error.contains(setting) && !error.contains(&digits[..8]), "{error}");
        }
    }
}
