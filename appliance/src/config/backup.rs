//! The `[backup]` section: where a master unit keeps a backup, and who can open it.

use std::path::{Path, PathBuf};

use age::x25519::Recipient;
use bech32::FromBase32;

use super::document::Document;
use super::error::{Problem, SetupError};
use super::schema::File;
use crate::engine::Role;

/// So that `restore` can limit the size of a header.
const MAX_RECIPIENTS: usize = 32;
const MAKE_ONE: &str = "give the public key, age1..., that `age-keygen` prints";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BackupConfig {
    pub recipients: Vec<Recipient>,
    pub file: PathBuf,
}

impl BackupConfig {
    /// The folder above the file's stick or share. A sandbox's rule for the file's own folder would
    /// not last once a disk was mounted on it, and to look at a share that has hung would stop the start.
    pub fn mount_folder(&self) -> Option<&'static str> {
        ["/mnt", "/media"].into_iter().find(|top| self.file.starts_with(top))
    }
}

pub(super) fn read(
    file: &File,
    document: &Document,
    folder: &Path,
) -> Result<Option<BackupConfig>, SetupError> {
    let Some(given) = &file.backup else { return Ok(None) };
    if file.role.0 != Role::Master {
        let problem = Problem::new("only a master unit backs itself up", "remove the section");
        return Err(document.origin("backup").error(problem));
    }
    let recipients = parse_recipients(&given.recipients.text())
        .map_err(|problem| document.origin("backup.recipients").error(problem))?;
    Ok(Some(BackupConfig { recipients, file: folder.join(&given.file.0) }))
}

/// No message repeats the text, which may be a secret key.
pub fn parse_recipients(text: &str) -> Result<Vec<Recipient>, Problem> {
    let words = text.split(|c: char| c == ',' || c.is_whitespace()).filter(|it| !it.is_empty());
    let recipients = words.zip(1..).map(parse_recipient).collect::<Result<Vec<_>, _>>()?;
    match recipients.len() {
        0 => Err(Problem::new("there is no recipient", MAKE_ONE)),
        1..=MAX_RECIPIENTS => Ok(recipients),
        _ => Err(Problem::new("too many recipients", format!("give at most {MAX_RECIPIENTS}"))),
    }
}

fn parse_recipient((word, number): (&str, usize)) -> Result<Recipient, Problem> {
    if word.to_uppercase().starts_with("AGE-SECRET-KEY-") {
        let fix = format!("keep it off this unit, and {MAKE_ONE}");
        return Err(Problem::new(format!("recipient {number} is a secret key"), fix));
    }
    word.parse().ok().filter(|_| is_usable_point(word)).ok_or_else(|| {
        let cause = format!("recipient {number} is mistyped, or is no X25519 key of age's");
        Problem::new(cause, MAKE_ONE)
    })
}

/// The library panics if it has to encrypt to a point of low order.
fn is_usable_point(word: &str) -> bool {
    let point = || Vec::from_base32(&bech32::decode(word).ok()?.1).ok()?.try_into().ok();
    point().is_some_and(|point| x25519_dalek::x25519([1; 32], point) != [0; 32])
}

#[cfg(test)]
mod tests {
    use bech32::{ToBase32, Variant};

    use super::*;

    #[test]
    fn only_a_key_that_can_be_encrypted_to_is_a_recipient() {
        let key = |octet| bech32::encode("age", [octet; 32].to_base32(), Variant::Bech32).unwrap();
        assert_eq!(parse_recipients(&format!("{}, {}", key(1), key(2))).unwrap().len(), 2);
        for bad in [key(0), key(1) + "q", String::new(), [key(1), " ".into()].concat().repeat(33)] {
            assert!(parse_recipients(&bad).is_err(), "{bad}");
        }
    }
}
