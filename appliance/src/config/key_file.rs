//! The file that holds a long-term key. No message repeats any of its values.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use sspp::{KEY_LEN, PresharedKey};
use zeroize::Zeroizing;

use super::document::{Document, read_text};
use super::error::{Origin, Problem, SetupError};

const GROUP_AND_OTHER_BITS: u32 = 0o077;
const RESTORE: &str = "copy the file from the other unit, or make new keys with `ssppctl`";

pub fn render(key: &[u8; KEY_LEN]) -> Zeroizing<String> {
    let heading = "# The secret that the two units of a link share. Keep this file at mode 0600.\n";
    let mut digits = Zeroizing::new([0; 2 * KEY_LEN]);
    let encoded = hex::encode_to_slice(key, &mut *digits).map(|()| std::str::from_utf8(&*digits));
    let digits = encoded.ok().and_then(Result::ok).unwrap_or_default();
    Zeroizing::new([heading, "format = 1\nkey = \"", digits, "\"\n"].concat())
}

/// `named_by` is the setting that gave the path.
pub(super) fn load(path: &Path, named_by: &Origin) -> Result<PresharedKey, SetupError> {
    read(path, named_by).map(|(_, key)| key)
}

/// The same, with the file's text.
pub fn read(
    path: &Path,
    named_by: &Origin,
) -> Result<(Zeroizing<String>, PresharedKey), SetupError> {
    let (text, metadata) = read_text(path).map_err(|problem| named_by.error(problem))?;
    let name = path.display();
    if metadata.mode() & GROUP_AND_OTHER_BITS != 0 {
        return Err(named_by.error(Problem::new(
            format!("{name} is open to other users (mode {:04o})", metadata.mode() & 0o7777),
            format!("run `chmod 600 {name}`, and replace the key if they may have read it"),
        )));
    }
    if text.trim().is_empty() {
        return Err(named_by.error(Problem::new(format!("{name} is empty"), RESTORE)));
    }
    let key = {
        let document = Document::parse(path, &text)?;
        document.root().allow_only(&["format", "key"])?.require(
            "key",
            "key = \"...\"",
            parse_key,
        )?
    };
    Ok((text, key))
}

fn parse_key(digits: &str) -> Result<PresharedKey, Problem> {
    let mut key = Zeroizing::new([0; KEY_LEN]);
    if hex::decode_to_slice(digits, &mut *key).is_err() {
        return Err(Problem::new(format!("not {} hexadecimal digits", 2 * KEY_LEN), RESTORE));
    }
    if key.windows(2).all(|pair| pair.first() == pair.last()) {
        return Err(Problem::new("one octet repeated is no secret", RESTORE));
    }
    PresharedKey::new(&key)
        .map_err(|error| Problem::new(error.to_string(), "check the system's OpenSSL"))
}
