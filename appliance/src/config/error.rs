//! One message for whatever is wrong with a file or a port.

use std::path::{Path, PathBuf};

/// A cause and its remedy, not yet tied to a setting.
#[derive(Debug, serde::Serialize, serde::Deserialize)]
pub struct Problem {
    pub cause: String,
    pub fix: String,
}

impl Problem {
    pub fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { cause: cause.into(), fix: fix.into() }
    }
}

impl std::fmt::Display for Problem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}. Fix: {}.", printable(&self.cause), printable(&self.fix))
    }
}

impl std::error::Error for Problem {}

/// Where a value came from: a line of a file, or a flag that overrides it.
#[derive(Debug, Clone)]
pub struct Origin {
    file: PathBuf,
    line: Option<usize>,
    setting: Option<String>,
}

impl Origin {
    pub fn new(file: &Path, line: Option<usize>, setting: Option<String>) -> Self {
        Self { file: file.to_owned(), line, setting }
    }

    pub fn file(file: &Path) -> Self {
        Self::new(file, None, None)
    }

    /// A cause that begins with the file's name does not get it twice.
    pub fn error(&self, problem: Problem) -> SetupError {
        let origin = self.to_string();
        let message = match problem.cause.strip_prefix(&origin) {
            Some(rest) if rest.starts_with(' ') => problem.to_string(),
            _ => format!("{}: {problem}", printable(&origin)),
        };
        let message = without_keys(&message);
        SetupError { message, setting: self.setting.clone() }
    }
}

impl std::fmt::Display for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.file.display())?;
        self.line.iter().try_for_each(|line| write!(f, ":{line}"))?;
        self.setting.iter().try_for_each(|setting| write!(f, ": {setting}"))
    }
}

/// `FILE:LINE: SETTING: cause. Fix: remedy.` on one line.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct SetupError {
    message: String,
    setting: Option<String>,
}

impl SetupError {
    /// Rebuilds an error from the text that another process sent.
    pub(crate) fn relayed(text: String) -> Self {
        Self { message: printable(&text), setting: None }
    }

    pub(super) fn with_fix(self, fix: &str) -> Self {
        Self { message: format!("{}. Fix: {fix}.", self.cause()), ..self }
    }

    /// Without the remedy.
    pub fn cause(&self) -> &str {
        self.message.rsplit_once(". Fix: ").map_or(&self.message, |(cause, _)| cause)
    }

    /// The setting at fault, and what the message says of it.
    pub fn about_setting(&self) -> Option<(&str, &str)> {
        let setting = self.setting.as_deref()?;
        Some((setting, self.message.split_once(&format!(": {setting}: "))?.1))
    }
}

/// A key that was pasted into a config must not reach the log.
pub fn without_keys(text: &str) -> String {
    const MIN_KEY_DIGITS: usize = 33;
    let runs = text.as_bytes().chunk_by(|a, b| a.is_ascii_hexdigit() == b.is_ascii_hexdigit());
    let is_key = |run: &[u8]| run.len() >= MIN_KEY_DIGITS && run.iter().all(u8::is_ascii_hexdigit);
    let shown =
        runs.map(|run| if is_key(run) { "(a key?)".into() } else { String::from_utf8_lossy(run) });
    shown.collect()
}

/// Control characters and bidirectional overrides. The joiners and marks of Arabic, Hebrew and
/// Indic writing are allowed.
pub(super) fn disturbs_text(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

/// Keeps a user's text from breaking the line or driving the terminal.
pub fn printable(text: &str) -> String {
    let escape = |c: char| if disturbs_text(c) { c.escape_default().collect() } else { vec![c] };
    text.chars().flat_map(escape).collect()
}

/// A user's value as a message shows it.
pub fn quoted(text: &str) -> String {
    const MAX_CHARACTERS: usize = 40;
    // Hide keys first: a truncated key would not be recognised.
    let text = without_keys(text);
    match text.char_indices().nth(MAX_CHARACTERS).and_then(|(end, _)| text.get(..end)) {
        Some(start) => format!("\"{start}...\""),
        None => format!("\"{text}\""),
    }
}
