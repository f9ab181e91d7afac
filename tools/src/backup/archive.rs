//! Opens a backup, in memory. Anyone who knows a recipient can make one, so nothing in it is
//! trusted.

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use age::{DecryptError, Decryptor};
use sspp_appliance::backup::{MAX_BACKUP_BYTES, Member, is_age_file, name_in_archive};
use sspp_appliance::config::text::{MAX_FILE_BYTES, plain_toml};
use sspp_appliance::config::{
    CONFIG_FILE_NAME, Config, KEYS_FOLDER, MAX_SITES, PREPARED_EXTENSION, Problem, key_file, quoted,
};
use tar::EntryType;
use zeroize::Zeroizing;

/// The library's time grows with the square of a header's lines.
const MAX_HEADER_BYTES: usize = 8 << 10;
/// It takes 1 GiB, and a few seconds.
const MAX_WORK_FACTOR: u8 = 20;
/// A key and a prepared key for each site, and folders.
const MAX_ENTRIES: usize = 3 * MAX_SITES;
const ANOTHER_COPY: &str = "use another copy of the backup";

pub type Members = BTreeMap<PathBuf, Member>;

pub struct Backup(Vec<u8>);

fn damaged() -> Problem {
    Problem::new("it is cut short or damaged", ANOTHER_COPY)
}

impl Backup {
    pub fn read(path: &Path) -> Result<Self, Problem> {
        let unreadable =
            |error| Problem::new(format!("cannot be read: {error}"), "correct the path");
        let not_a_backup = |why| {
            let fix = "give a file that `ssppctl backup` or ssppd wrote";
            Err(Problem::new(format!("not a backup, since it is {why}"), fix))
        };
        match fs::metadata(path).map_err(unreadable)? {
            found if !found.is_file() => return not_a_backup("not a regular file"),
            found if found.len() > MAX_BACKUP_BYTES => return not_a_backup("too large"),
            _ => {}
        }
        let octets = fs::read(path).map_err(unreadable)?;
        if !is_age_file(&octets) {
            return not_a_backup("cut short, or not in age's binary format");
        }
        let has_header = octets.windows(5).take(MAX_HEADER_BYTES).any(|it| it == b"\n--- ");
        if has_header { Ok(Self(octets)) } else { Err(damaged()) }
    }

    fn decryptor(&self) -> Result<Decryptor<&[u8]>, Problem> {
        Decryptor::new_buffered(&self.0[..]).map_err(|_| damaged())
    }

    pub fn has_passphrase(&self) -> Result<bool, Problem> {
        Ok(self.decryptor()?.is_scrypt())
    }

    /// None if it is the wrong one.
    pub fn open_by_passphrase(&self, passphrase: &str) -> Result<Option<Members>, Problem> {
        let mut identity = age::scrypt::Identity::new(passphrase.into());
        identity.set_max_work_factor(MAX_WORK_FACTOR);
        self.open(&[identity])
    }

    /// None if no identity fits.
    pub fn open(&self, identities: &[impl age::Identity]) -> Result<Option<Members>, Problem> {
        let mut stream = match self.decryptor()?.decrypt(identities.iter().map(|it| it as _)) {
            Ok(stream) => stream,
            Err(DecryptError::DecryptionFailed | DecryptError::NoMatchingKeys) => return Ok(None),
            Err(DecryptError::ExcessiveWork { required, .. }) => {
                let cause =
                    format!("its work factor is {required}, and the limit is {MAX_WORK_FACTOR}");
                return Err(Problem::new(cause, "if you trust it, open it with `age` and `tar`"));
            }
            Err(_) => return Err(damaged()),
        };
        // All of it, since a cut shows only at the end.
        let mut archive = Zeroizing::new(Vec::with_capacity(self.0.len()));
        stream.read_to_end(&mut archive).map_err(|_| damaged())?;
        let members = unpack(&archive).and_then(check).map_err(|why| {
            Problem::new(format!("it does not hold a unit's folder: {why}"), ANOTHER_COPY)
        })?;
        Ok(Some(members))
    }
}

fn unpack(archive: &[u8]) -> Result<Members, Box<dyn Error>> {
    // The library's messages repeat the contents, which may be keys.
    let not_tar = |_: io::Error| "it is no whole tar archive";
    let (mut archive, mut members) = (tar::Archive::new(archive), Members::new());
    for (count, entry) in archive.entries().map_err(not_tar)?.enumerate() {
        let mut entry = entry.map_err(not_tar)?;
        let path = entry.path().map_err(not_tar)?.into_owned();
        let refuse = |fault| format!("{} {fault}", quoted(&path.to_string_lossy()));
        let name = name_in_archive(&path).ok_or_else(|| refuse("leads out of the folder"))?;
        match entry.header().entry_type() {
            _ if count >= MAX_ENTRIES => return Err("it has too many files".into()),
            _ if entry.size() > MAX_FILE_BYTES => return Err(refuse("is too large").into()),
            EntryType::Directory => continue,
            EntryType::Regular => {}
            _ => return Err(refuse("is a link, or some other special file").into()),
        }
        let mut text = Zeroizing::new(String::with_capacity(entry.size() as usize + 1));
        if entry.read_to_string(&mut text).ok() != Some(entry.size() as usize) {
            return Err(refuse("is cut short, or is not text").into());
        }
        let modified_s = entry.header().mtime().map_err(not_tar)?;
        if members.insert(name, Member { text, modified_s }).is_some() {
            return Err(refuse("is there twice").into());
        }
    }
    Ok(members)
}

/// There must be a config and its keys, and besides them only prepared keys.
fn check(members: Members) -> Result<Members, Box<dyn Error>> {
    let config_name = Path::new(CONFIG_FILE_NAME);
    let text = &members.get(config_name).ok_or(format!("it lacks {CONFIG_FILE_NAME}"))?.text;
    let config = Config::parse(config_name, text).map_err(|error| error.cause().to_owned())?;
    let mut named = BTreeSet::new();
    for key in &config.keys {
        let name = name_in_archive(&key.path).filter(|name| members.contains_key(name));
        named.insert(name.ok_or(format!("it lacks {}", quoted(&key.path.to_string_lossy())))?);
    }
    for (name, member) in members.iter().filter(|(name, _)| *name != config_name) {
        let is_prepared = name.parent() == Some(Path::new(KEYS_FOLDER))
            && name.extension().is_some_and(|it| it == PREPARED_EXTENSION);
        if !is_prepared && !named.contains(name) {
            return Err(
                format!("{} is not one of its keys", quoted(&name.to_string_lossy())).into()
            );
        }
        key_file::parse(name, &plain_toml(&member.text), 0).map_err(|it| it.cause().to_owned())?;
    }
    Ok(members)
}
