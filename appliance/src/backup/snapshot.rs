//! A unit's config and keys at one moment, laid out as a folder that runs wherever it lies.

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use openssl::sha::Sha256;
use toml_edit::DocumentMut;
use zeroize::Zeroizing;

use crate::config::storage::{MAX_LOCK_WAIT, PUBLIC_MODE, SECRET_MODE, lock_folder};
use crate::config::text::{plain_toml, read_text};
use crate::config::{
    CONFIG_FILE_NAME, Config, KEYS_FOLDER, Origin, PREPARED_EXTENSION, Problem, SetupError,
    folder_of, key_file,
};
use crate::keys::KeyRecord;

/// One file of an archive.
pub struct Member {
    pub text: Zeroizing<String>,
    /// Since 1970. It dates a key file of format 1.
    pub modified_s: u64,
}

pub struct Snapshot {
    /// Its key records are blank.
    pub config: Config,
    /// One for each of the config's keys.
    key_names: Vec<PathBuf>,
    members: BTreeMap<PathBuf, Member>,
}

/// None for a path that could lead out of its folder.
pub fn name_in_archive(path: &Path) -> Option<PathBuf> {
    let parts = path.components().filter(|part| *part != Component::CurDir);
    parts.map(|part| matches!(part, Component::Normal(_)).then_some(part)).collect()
}

/// Those that `site add --prepare` has left, by their paths within the config's folder.
pub fn prepared_keys(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.join(KEYS_FOLDER).read_dir().into_iter().flatten().flatten();
    let names = entries.map(|entry| Path::new(KEYS_FOLDER).join(entry.file_name()));
    names.filter(|name| name.extension().is_some_and(|it| it == PREPARED_EXTENSION)).collect()
}

fn read_key(path: &Path, named_by: &Origin) -> Result<Member, SetupError> {
    let key_file::Stored { text, metadata, .. } = key_file::read_in_any_mode(path, named_by)?;
    Ok(Member { text, modified_s: metadata.mtime().try_into().unwrap_or_default() })
}

impl Snapshot {
    /// It fails if a key is unusable, since the last backup may hold the only good copy.
    pub fn take(path: &Path) -> Result<Self, SetupError> {
        let refuse = |problem| Origin::file(path).error(problem);
        // A wrong path is best explained by the config's reader.
        let lock = lock_folder(folder_of(path), MAX_LOCK_WAIT);
        let (mut text, metadata) = read_text(path).map_err(refuse)?;
        let _lock = lock.map_err(|error| {
            refuse(Problem::new(format!("cannot lock its folder: {error}"), "try again"))
        })?;
        let config = Config::parse(path, &text)?;
        config.check_trust()?;
        let folder = path.parent().unwrap_or(Path::new(""));
        let mut members = BTreeMap::new();
        for name in prepared_keys(folder) {
            let path = folder.join(&name);
            members.insert(name, read_key(&path, &Origin::file(&path))?);
        }
        let key_names = name_keys(&mut text, &config).map_err(|error| {
            refuse(Problem::new(error.to_string(), "give each [[peer]] section a key_file"))
        })?;
        for (name, file) in key_names.iter().zip(&config.keys) {
            members.insert(name.clone(), read_key(&file.path, &file.origin)?);
        }
        let modified_s = metadata.mtime().try_into().unwrap_or_default();
        members.insert(CONFIG_FILE_NAME.into(), Member { text, modified_s });
        Ok(Self { config, key_names, members })
    }

    /// As if the key file at `path` held `record` already.
    pub(super) fn with_key(mut self, path: &Path, record: &KeyRecord) -> Result<Self, SetupError> {
        let mut names = self.key_names.iter().zip(&self.config.keys);
        let name = names.find(|(_, file)| file.path == path).map(|(name, _)| name);
        let member = name.and_then(|name| self.members.get_mut(name)).ok_or_else(|| {
            let cause = format!("it no longer names {}", path.display());
            Origin::file(&self.config.path).error(Problem::new(cause, "undo that, or reload"))
        })?;
        member.text = key_file::render(record);
        Ok(self)
    }

    /// It changes with any name or text, and with `extra`.
    pub(super) fn digest(&self, extra: &str) -> String {
        let files = self.members.iter();
        let parts = files.flat_map(|(name, it)| [name.as_os_str().as_bytes(), it.text.as_bytes()]);
        let mut hash = Sha256::new();
        for part in parts.chain([extra.as_bytes()]) {
            hash.update(&(part.len() as u64).to_le_bytes());
            hash.update(part);
        }
        hex::encode(hash.finish())
    }

    pub fn encrypt<'a>(
        &self,
        recipients: impl Iterator<Item = &'a dyn age::Recipient>,
    ) -> Result<Vec<u8>, SetupError> {
        let encrypt = || -> Result<_, Box<dyn Error>> {
            let mut stream = age::Encryptor::with_recipients(recipients)?.wrap_output(Vec::new())?;
            self.write_archive(&mut stream)?;
            Ok(stream.finish()?)
        };
        encrypt().map_err(|error| {
            let problem = Problem::new(format!("cannot encrypt: {error}"), "check the recipients");
            Origin::file(&self.config.path).error(problem)
        })
    }

    fn write_archive(&self, output: impl Write) -> io::Result<()> {
        let mut archive = tar::Builder::new(output);
        for (name, Member { text, modified_s }) in &self.members {
            let is_config = name == Path::new(CONFIG_FILE_NAME);
            let mut header = tar::Header::new_gnu();
            header.set_entry_type(tar::EntryType::Regular);
            header.set_mode(if is_config { PUBLIC_MODE } else { SECRET_MODE });
            header.set_uid(0);
            header.set_gid(0);
            header.set_mtime(*modified_s);
            header.set_size(text.len() as u64);
            archive.append_data(&mut header, name, text.as_bytes())?;
        }
        archive.finish()
    }
}

/// A key from outside the config's folder gets a name inside it, and `text` is changed to match.
fn name_keys(
    text: &mut Zeroizing<String>,
    config: &Config,
) -> Result<Vec<PathBuf>, Box<dyn Error>> {
    let mut document: DocumentMut = plain_toml(text).parse()?;
    let own_name = |at: usize| {
        let given = document.get("peer")?.get(at)?.get("key_file")?.as_str()?;
        name_in_archive(Path::new(given.trim())).filter(|it| !it.starts_with(CONFIG_FILE_NAME))
    };
    let own_names = Vec::from_iter((0..config.keys.len()).map(own_name));
    let mut taken = BTreeSet::from_iter(own_names.iter().flatten().cloned());
    let (mut names, mut renamed) = (Vec::new(), BTreeMap::new());
    for (at, (own_name, file)) in own_names.into_iter().zip(&config.keys).enumerate() {
        if let Some(name) = own_name {
            names.push(name);
            continue;
        }
        let name = renamed.entry(&file.path).or_insert_with(|| {
            let stem = file.path.file_stem().unwrap_or_default().to_string_lossy();
            let mut name = Path::new(KEYS_FOLDER).join(format!("{stem}.key"));
            let mut copies = 1;
            while !taken.insert(name.clone()) {
                copies += 1;
                name.set_file_name(format!("{stem}-{copies}.key"));
            }
            name
        });
        let setting = document.get_mut("peer").and_then(|it| it.get_mut(at)?.get_mut("key_file"));
        *setting.ok_or("a key_file is missing")? = toml_edit::value(&*name.to_string_lossy());
        names.push(name.clone());
    }
    if !renamed.is_empty() {
        *text = document.to_string().into();
    }
    Ok(names)
}
