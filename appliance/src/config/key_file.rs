//! The file that holds a long-term key. No message repeats any of its values.
//!
//! It is written in format 2, or in 3 if it also has a standby's key. Format 1 has only the key.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use sspp::KEY_LEN;
use zeroize::Zeroizing;

use super::document::Document;
use super::error::{Origin, Problem, SetupError};
use super::text::{MAX_FILE_BYTES, plain_toml, read_text};
use super::value::{self, FromText, Optional, Required};
use crate::keys::{KeyRecord, NextKey, Purpose, Secret};

const GROUP_AND_OTHER_BITS: u32 = 0o077;
const RESTORE: &str =
    "copy the file from the other unit, or run `ssppctl site replace --now` at the master unit";
const HEADING: &str =
    "# The secret that the two units of a link share. Keep this file at mode 0600.\n";
/// Room for all of it, so that growing leaves no copy of a key behind.
const MAX_TEXT_LEN: usize = 640;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "format")]
    _format: IgnoredAny,
    key: Required<Secret>,
    made: Optional<Timestamp>,
    rotations: Optional<u32>,
    next_key: Optional<Secret>,
    next_made: Optional<Timestamp>,
    next_for: Optional<Purpose>,
    standby_key: Optional<Secret>,
    standby_made: Optional<Timestamp>,
    standby_rotations: Optional<u32>,
}

/// A key file as it was found.
pub struct Stored {
    pub text: Zeroizing<String>,
    pub metadata: Metadata,
    pub record: KeyRecord,
}

impl Stored {
    pub fn is_open_to_others(&self) -> bool {
        self.metadata.mode() & GROUP_AND_OTHER_BITS != 0
    }
}

fn push_key(text: &mut String, name: &str, key: &[u8; KEY_LEN]) {
    let mut digits = Zeroizing::new([0; 2 * KEY_LEN]);
    let encoded = hex::encode_to_slice(key, &mut *digits).map(|()| std::str::from_utf8(&*digits));
    text.extend([name, " = \"", encoded.ok().and_then(Result::ok).unwrap_or_default(), "\"\n"]);
}

pub fn render(record: &KeyRecord) -> Zeroizing<String> {
    let mut text = Zeroizing::new(String::with_capacity(MAX_TEXT_LEN));
    text.extend([HEADING, if record.standby.is_some() { "format = 3\n" } else { "format = 2\n" }]);
    let standby = record.standby.as_deref().map(|standby| ("standby_", standby));
    for (whose, record) in [("", record)].into_iter().chain(standby) {
        push_key(&mut text, &format!("{whose}key"), &record.key);
        let (made, rotations) = (date(record.made_at_s), record.rotations);
        text.push_str(&format!("{whose}made = \"{made}\"\n{whose}rotations = {rotations}\n"));
    }
    if let Some(NextKey { key, made_at_s, purpose }) = &record.next {
        push_key(&mut text, "next_key", key);
        let (made, purpose) = (date(*made_at_s), purpose.name());
        text.push_str(&format!("next_made = \"{made}\"\nnext_for = \"{purpose}\"\n"));
    }
    text
}

/// An out-of-range time is written as 1970, so that the file can always be read back.
fn date(since_1970_s: u64) -> Timestamp {
    i64::try_from(since_1970_s)
        .ok()
        .and_then(|s| Timestamp::from_second(s).ok())
        .unwrap_or_default()
}

/// The file's text, and what it holds. `named_by` is the setting that gave the path.
pub fn read(path: &Path, named_by: &Origin) -> Result<(Zeroizing<String>, KeyRecord), SetupError> {
    let stored = read_in_any_mode(path, named_by)?;
    if stored.is_open_to_others() {
        let (name, mode) = (path.display(), stored.metadata.mode() & 0o7777);
        return Err(named_by.error(Problem::new(
            format!("{name} is open to other users (mode {mode:04o})"),
            format!("run `chmod 600 {name}`, and replace the key if they may have read it"),
        )));
    }
    Ok((stored.text, stored.record))
}

/// For a key that is on its way to its unit, since a FAT stick has no modes.
pub fn read_in_any_mode(path: &Path, named_by: &Origin) -> Result<Stored, SetupError> {
    let (text, metadata) = read_text(path).map_err(|problem| {
        let is_no_key = path.metadata().is_ok_and(|it| !it.is_file() || it.len() > MAX_FILE_BYTES);
        named_by.error(if is_no_key { Problem::new(problem.cause, RESTORE) } else { problem })
    })?;
    let text = plain_toml(&text);
    if text.trim().is_empty() {
        return Err(named_by.error(Problem::new(format!("{} is empty", path.display()), RESTORE)));
    }
    let record = parse(path, &text, metadata.mtime().try_into().unwrap_or_default());
    // Nobody types this file, so advice on writing TOML would mislead.
    let record = record.map_err(|error| match error.cause() {
        cause if cause.contains(": not valid TOML") || cause.ends_with(": missing") => {
            error.with_fix(&format!("the file is cut short or damaged, so {RESTORE}"))
        }
        _ => error,
    })?;
    Ok(Stored { text, metadata, record })
}

/// A key with no date counts as made when the file was written.
pub fn parse(path: &Path, text: &str, written_at_s: u64) -> Result<KeyRecord, SetupError> {
    let document = Document::parse(path, text, &["1", "2", "3"])?;
    let file: File = document.read()?;
    let next = file.next_key.0.map(|key| {
        let purpose = file.next_for.0.ok_or_else(|| document.missing("next_for"))?;
        Ok(NextKey { key, made_at_s: file.next_made.0.unwrap_or(written_at_s), purpose })
    });
    Ok(KeyRecord {
        key: file.key.0,
        made_at_s: file.made.0.unwrap_or(written_at_s),
        rotations: file.rotations.0.unwrap_or(0),
        next: next.transpose()?,
        standby: file.standby_key.0.map(|key| {
            Box::new(KeyRecord {
                rotations: file.standby_rotations.0.unwrap_or(0),
                ..KeyRecord::new(key, file.standby_made.0.unwrap_or(written_at_s))
            })
        }),
    })
}

impl FromText for Secret {
    type Value = Self;
    fn from_text(digits: &str) -> Result<Self, Problem> {
        let mut key = Self::default();
        if hex::decode_to_slice(digits, &mut *key).is_err() {
            return Err(Problem::new(format!("not {} hexadecimal digits", 2 * KEY_LEN), RESTORE));
        }
        if key.windows(2).all(|pair| pair.first() == pair.last()) {
            return Err(Problem::new(
                "the key is one byte repeated, so it is easy to guess",
                RESTORE,
            ));
        }
        Ok(key)
    }
}

impl FromText for Timestamp {
    /// Seconds since 1970.
    type Value = u64;
    fn from_text(text: &str) -> Result<u64, Problem> {
        let seconds = text.parse().ok().and_then(|at: Self| at.as_second().try_into().ok());
        seconds.ok_or_else(|| Problem::new("not a time", "write it like \"2030-01-31T12:00:00Z\""))
    }
}

impl FromText for u32 {
    type Value = Self;
    fn from_text(text: &str) -> Result<Self, Problem> {
        text.parse().map_err(|_| Problem::new("not a count", "use a whole number"))
    }
}

impl FromText for Purpose {
    type Value = Self;
    fn from_text(text: &str) -> Result<Self, Problem> {
        value::choice(text, Self::ALL, Self::name)
            .map_err(|it| Problem::new("not a choice", it.fix))
    }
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
        let text = format!("format = 1\nkey = \"{}\"", hex::encode(secret(1)));
        assert_eq!(parsed(&text).unwrap(), KeyRecord::new(secret(1), 77));
    }

    #[test]
    fn formats_2_and_3_come_back_whole_and_fit_their_room() {
        for &purpose in Purpose::ALL {
            let next = Some(NextKey { key: secret(2), made_at_s: 1_900_000_000, purpose });
            let worn =
                |first| KeyRecord { rotations: u32::MAX, ..KeyRecord::new(secret(first), 5) };
            for (format, standby) in [("format = 2", None), ("format = 3", Some(worn(3)))] {
                let record = KeyRecord { next: next.clone(), ..worn(1) }.with_standby(standby);
                let text = render(&record);
                assert_eq!((text.capacity(), text.contains(format)), (MAX_TEXT_LEN, true));
                assert_eq!(parsed(&text).unwrap(), record);
            }
        }
    }

    #[test]
    fn a_date_that_no_calendar_has_does_not_spoil_the_file() {
        let text = render(&KeyRecord::new(secret(1), u64::MAX));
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
