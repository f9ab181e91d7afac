//! A config as its user saved it. An edit changes no byte but those that it must.

use std::ops::Range;
use std::path::{Path, PathBuf};

use sspp_appliance::config::{Config, MAX_FILE_BYTES, Origin, Problem, SetupError, read_text};
use toml_edit::{Document, Item, Table, Value};

const BYTE_ORDER_MARK: char = '\u{FEFF}';
const LINE_ENDS: [char; 2] = ['\r', '\n'];

#[derive(Clone)]
pub struct Setting {
    /// Empty for the top of the file.
    pub section: String,
    pub name: String,
    /// With none, the setting is left out.
    pub value: Option<Value>,
}

impl Setting {
    pub fn new(section: &str, name: &str, value: Option<impl Into<Value>>) -> Self {
        let value = value.map(|value| value.into().decorated("", ""));
        Self { section: section.into(), name: name.into(), value }
    }

    /// For a flag, which says nothing if it is left out.
    pub fn given(section: &str, name: &str, value: Option<impl Into<Value>>) -> Option<Self> {
        value.is_some().then(|| Self::new(section, name, value))
    }

    pub fn number(section: &str, name: &str, value: Option<impl TryInto<i64>>) -> Option<Self> {
        Self::given(section, name, value.and_then(|value| value.try_into().ok()))
    }

    pub fn line(&self) -> Option<String> {
        Some(format!("{} = {}\n", self.name, self.value.as_ref()?))
    }
}

/// As the config's reader takes it.
pub fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.value().clone(),
        Value::Integer(number) => number.value().to_string(),
        Value::Array(list) => Vec::from_iter(list.iter().map(as_text)).join(","),
        other => other.clone().decorated("", "").to_string(),
    }
}

#[derive(Clone)]
pub struct ConfigText {
    path: PathBuf,
    saved: String,
}

impl ConfigText {
    /// One that is yet to be written.
    pub fn new(path: &Path, saved: String) -> Self {
        Self { path: path.into(), saved }
    }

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

    /// One that already has the value stays as it was written.
    pub fn set(&mut self, setting: &Setting) -> Result<(), SetupError> {
        let Setting { section, name, value } = setting;
        let layout = self.layout()?;
        let parent = if section.is_empty() { Some(layout.as_item()) } else { layout.get(section) };
        let old = parent.and_then(|parent| parent.get(name)?.as_value());
        let (old, line) = (old.and_then(|old| Some((old.span()?, as_text(old)))), setting.line());
        let end_of = |table: &Table| {
            let values = table.iter().filter_map(|(_, item)| Some(item.as_value()?.span()?.end));
            let last = values.max().or(table.span().map(|heading| heading.start)).unwrap_or(0);
            let end = self.line_around(last..last).end;
            end..end
        };
        match (old, value.as_ref().zip(line.as_deref().map(str::trim_end)), parent) {
            (None, None, _) => {}
            (Some((_, old)), Some((new, _)), _) if old == as_text(new) => {}
            (Some((span, _)), Some((new, _)), _) => self.splice(span, &new.to_string()),
            (Some((span, _)), None, Some(Item::Table(_))) => {
                self.remove(self.line_around(span.clone()).start..span.end);
            }
            (None, Some((_, line)), None) => self.append(&format!("[{section}]\n{line}")),
            (None, Some((_, line)), Some(Item::Table(table))) => match table.is_dotted() {
                true => self.splice(end_of(&layout), &format!("\n{section}.{line}")),
                false => self.splice(end_of(table), &format!("\n{line}")),
            },
            _ => {
                let cause = format!("`{section} = {{...}}` cannot be edited");
                let fix = format!("write it as a [{section}] section");
                return Err(self.error(Problem::new(cause, fix)));
            }
        }
        Ok(())
    }

    /// With its line, unless a comment is on it.
    pub fn remove(&mut self, span: Range<usize>) {
        let (saved, line) = (&self.saved, self.line_around(span.clone()));
        let rest = saved[span.end..line.end].trim_start();
        let ending =
            ["\r\n", "\r", "\n"].into_iter().find(|end| saved[line.end..].starts_with(end));
        let whole = line.start..line.end + ending.map_or(0, str::len);
        self.splice(if rest.is_empty() { whole } else { span.start..line.end - rest.len() }, "");
    }

    /// Without the line ending.
    pub fn line_around(&self, span: Range<usize>) -> Range<usize> {
        let text = &self.saved;
        let start = text[..span.start].rfind(LINE_ENDS).map_or(0, |at| at + 1);
        start..text[span.end..].find(LINE_ENDS).map_or(text.len(), |at| span.end + at)
    }

    fn line_ending(&self) -> &'static str {
        let first = self.saved.find(['\r', '\n']).map_or("", |at| &self.saved[at..]);
        ["\r\n", "\r"].into_iter().find(|ending| first.starts_with(ending)).unwrap_or("\n")
    }

    pub fn error(&self, problem: Problem) -> SetupError {
        Origin::file(&self.path).error(problem)
    }
}
