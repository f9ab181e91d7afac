//! A config as its user saved it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use toml_edit::DocumentMut;

use super::Config;
use super::edit::Setting;
use super::error::{Origin, Problem, SetupError};
use super::text::{BYTE_ORDER_MARK, MAX_FILE_BYTES, plain_toml, read_text};

#[derive(Debug, Clone)]
pub struct ConfigText {
    pub path: PathBuf,
    pub saved: String,
}

impl ConfigText {
    /// One that is yet to be written.
    pub fn new(path: &Path, document: &DocumentMut) -> Self {
        Self { path: path.into(), saved: document.to_string() }
    }

    pub fn read(path: &Path) -> Result<Self, SetupError> {
        let (saved, _) = read_text(path).map_err(|problem| Origin::file(path).error(problem))?;
        Ok(Self { path: path.into(), saved: saved.to_string() })
    }

    /// What its paths are relative to.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// As `ssppd` would read it, were all its keys in order.
    pub fn parse(&self) -> Result<Config, SetupError> {
        if self.saved.len() as u64 > MAX_FILE_BYTES {
            let fix = "shorten its comments, or write the addresses as ranges";
            return Err(self.error(Problem::new("it would be over the limit of 1 MiB", fix)));
        }
        Config::parse(&self.path, &self.saved)
    }

    pub fn document(&self) -> Result<DocumentMut, SetupError> {
        plain_toml(&self.saved).parse().map_err(|error: toml_edit::TomlError| {
            self.error(Problem::new(format!("not valid TOML: {}", error.message()), "correct it"))
        })
    }

    /// Takes an edited `document`, with the file's own line ending and byte-order mark. A line
    /// that was not edited keeps its no-break spaces.
    pub fn update(&mut self, document: &DocumentMut) -> Result<(), SetupError> {
        let edited = document.to_string();
        if edited == self.document()?.to_string() {
            return Ok(());
        }
        let old = self.saved.trim_start_matches(BYTE_ORDER_MARK);
        let mark = self.saved.strip_suffix(old).unwrap_or_default();
        let ending = ["\r\n", "\n", "\r"].into_iter().find(|it| old.contains(it)).unwrap_or("\n");
        let as_typed: HashMap<_, _> =
            old.split(['\r', '\n']).map(|line| (plain_toml(line).to_string(), line)).collect();
        let lines = edited.lines().flat_map(|line| [*as_typed.get(line).unwrap_or(&line), ending]);
        self.saved = [mark].into_iter().chain(lines).collect();
        Ok(())
    }

    pub fn apply(&mut self, settings: &[Setting]) -> Result<(), SetupError> {
        let mut document = self.document()?;
        settings.iter().for_each(|setting| setting.apply(&mut document));
        self.update(&document)
    }

    pub fn error(&self, problem: Problem) -> SetupError {
        Origin::file(&self.path).error(problem)
    }
}
