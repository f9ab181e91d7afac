//! A config as its user saved it. An edit changes no byte but those that it must.

use std::ops::Range;
use std::path::{Path, PathBuf};

use sspp_appliance::config::{Config, MAX_FILE_BYTES, Origin, Problem, SetupError, read_text};
use toml_edit::{Document, Item};

const BYTE_ORDER_MARK: char = '\u{FEFF}';

#[derive(Clone)]
pub struct ConfigText {
    path: PathBuf,
    saved: String,
}

impl ConfigText {
    pub fn read(path: &Path) -> Result<Self, SetupError> {
        let refuse = |problem| Origin::file(path).error(problem);
        // For its checks. What it returns has lost the line endings.
        read_text(path).map_err(refuse)?;
        let saved = std::fs::read_to_string(path).map_err(|error| {
            refuse(Problem::new(format!("cannot read it: {error}"), "run the command again"))
        })?;
        Ok(Self { path: path.into(), saved })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What its paths are relative to.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    pub fn as_saved(&self) -> &str {
        &self.saved
    }

    /// As `ssppd` would read it, were all its keys in order.
    pub fn parse(&self) -> Result<Config, SetupError> {
        if self.saved.len() as u64 > MAX_FILE_BYTES {
            let fix = "shorten its comments, or write the addresses as ranges";
            return Err(self.error(Problem::new("it would be over the limit of 1 MiB", fix)));
        }
        super::parse_without_keys(&self.path, &self.as_read())
    }

    pub fn as_read(&self) -> String {
        self.saved.replace("\r\n", "\n").replace('\r', "\n").replace('\u{A0}', " ")
    }

    /// Its spans are those of the saved text, since whatever TOML forbids is swapped for as many
    /// bytes of what it allows.
    pub fn layout(&self) -> Result<Document<String>, SetupError> {
        let lines = self.saved.split("\r\n").map(|line| line.replace('\r', "\n"));
        let text = lines.collect::<Vec<_>>().join("\r\n").replace('\u{A0}', "  ");
        let unmarked = text.strip_prefix(BYTE_ORDER_MARK).map(|rest| format!("   {rest}"));
        Document::parse(unmarked.unwrap_or(text)).map_err(|error| {
            self.error(Problem::new(format!("not valid TOML: {}", error.message()), "correct it"))
        })
    }

    /// Lines in `text` get the file's own ending.
    pub fn splice(&mut self, span: Range<usize>, text: &str) {
        let text = text.replace('\n', self.line_ending());
        self.saved.replace_range(span, &text);
    }

    /// Adds a paragraph at the end.
    pub fn append(&mut self, lines: &str) {
        let (end, is_ended) = (self.saved.len(), self.saved.ends_with(['\r', '\n']));
        let gap = if is_ended { "\n" } else { "\n\n" };
        self.splice(end..end, &format!("{gap}{}\n", lines.trim_end()));
    }

    pub fn has_relative_port(&self, section: &str) -> Result<bool, SetupError> {
        let layout = self.layout()?;
        let port = layout.get(section).and_then(|s| s.get("port")).and_then(Item::as_str);
        Ok(!port.is_some_and(|port| Path::new(port.trim()).is_absolute()))
    }

    pub fn set_port(&mut self, section: &str, port: &str) -> Result<(), SetupError> {
        let span = self.layout()?.get(section).and_then(|s| s.get("port")).and_then(Item::span);
        let missing = || Problem::new(format!("{section}.port is missing"), "add it");
        let span = span.ok_or_else(|| self.error(missing()))?;
        self.splice(span, &toml_edit::Value::from(port).to_string());
        Ok(())
    }

    fn line_ending(&self) -> &'static str {
        let first = self.saved.find(['\r', '\n']).map_or("", |at| &self.saved[at..]);
        ["\r\n", "\r"].into_iter().find(|ending| first.starts_with(ending)).unwrap_or("\n")
    }

    pub fn error(&self, problem: Problem) -> SetupError {
        Origin::file(&self.path).error(problem)
    }
}
