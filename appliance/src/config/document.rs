//! Strict reading of TOML files, with errors that give the line and the setting.

use std::borrow::Cow;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::path::Path;

use rustix::fs::{Mode, OFlags};
use toml::Spanned;
use toml::de::{DeTable, DeValue};
use zeroize::Zeroizing;

use super::error::{Origin, Problem, SetupError, quoted};

pub const MAX_FILE_BYTES: u64 = 1 << 20;

/// Reads a whole file. The text is wiped when dropped, since it may hold a key.
pub fn read_text(path: &Path) -> Result<(Zeroizing<String>, Metadata), Problem> {
    let name = path.display();
    let unreadable = |error: io::Error| {
        let fix = match error.kind() {
            io::ErrorKind::InvalidData => "save it as UTF-8",
            io::ErrorKind::PermissionDenied => "run as the file's owner, or change the owner",
            _ => "correct the path; `ssppctl pair` or `provision` makes configs and keys",
        };
        Problem::new(format!("cannot read {name}: {error}"), fix)
    };
    // Non-blocking, or a FIFO or serial port given by mistake would hang us.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let descriptor = rustix::fs::open(path, flags, Mode::empty());
    let file = File::from(descriptor.map_err(|error| unreadable(error.into()))?);
    let metadata = file.metadata().map_err(unreadable)?;
    if !metadata.is_file() {
        return Err(Problem::new(format!("{name} is not a regular file"), "name the file itself"));
    }
    if metadata.len() > MAX_FILE_BYTES {
        return Err(Problem::new(
            format!("{name} has {} bytes, which is over the limit of 1 MiB", metadata.len()),
            "shorten it: remove comments, and write addresses as ranges",
        ));
    }
    // Room for all of it, so that growing leaves no copy behind.
    let mut text = Zeroizing::new(String::with_capacity(metadata.len() as usize + 1));
    file.take(MAX_FILE_BYTES).read_to_string(&mut text).map_err(unreadable)?;
    Ok((normalized(&text), metadata))
}

/// TOML has no place for the bare carriage returns of a serial console, or for the no-break spaces
/// of text pasted from a web page.
fn normalized(text: &str) -> Zeroizing<String> {
    let mut plain = Zeroizing::new(String::with_capacity(text.len() + 1));
    for line in text.lines() {
        plain.extend(line.chars().map(|c| match c {
            '\r' => '\n',
            '\u{A0}' => ' ',
            other => other,
        }));
        plain.push('\n');
    }
    plain
}

/// A parsed file. It borrows its strings from the text.
pub(super) struct Document<'a> {
    path: &'a Path,
    text: &'a str,
    /// Counting lines afresh for each of a long line's sites would take seconds.
    newlines: Vec<usize>,
    root: DeTable<'a>,
    pub format: u8,
}

impl<'a> Document<'a> {
    /// Also checks the `format` setting, which every file of ours has.
    pub fn parse(path: &'a Path, text: &'a str, newest_format: u8) -> Result<Self, SetupError> {
        let newlines = text.match_indices('\n').map(|(offset, _)| offset).collect();
        let mut document = Self { path, text, newlines, root: DeTable::new(), format: 0 };
        document.root = DeTable::parse(text).map(Spanned::into_inner).map_err(|error| {
            let offset = error.span().map(|span| span.start);
            let setting = offset.and_then(|offset| document.setting_on_line_of(offset));
            document.origin(offset, setting).error(Problem::new(
                format!("not valid TOML: {}", error.message()),
                "write each setting once, as name = value, with text in straight double quotes",
            ))
        })?;
        document.format = document.root().require("format", "format = 1", |text| {
            (1..=newest_format).find(|format| format.to_string() == text).ok_or_else(|| {
                let known = if newest_format == 1 {
                    "format 1".into()
                } else {
                    format!("formats 1 to {newest_format}")
                };
                Problem::new(
                    format!("this release reads only {known}"),
                    "install the release that wrote the file",
                )
            })
        })?;
        Ok(document)
    }

    pub fn root(&self) -> Section<'_> {
        Section { document: self, name: None, offset: None, table: Some(&self.root) }
    }

    fn origin(&self, offset: Option<usize>, setting: Option<String>) -> Origin {
        let line = offset.map(|offset| self.newlines.partition_point(|&at| at < offset) + 1);
        Origin::new(self.path, line, setting)
    }

    fn setting_on_line_of(&self, offset: usize) -> Option<String> {
        let line_start = self.text.get(..offset)?.rfind('\n').map_or(0, |newline| newline + 1);
        let (name, _) = self.text.get(line_start..)?.lines().next()?.split_once('=')?;
        Some(name.trim()).filter(|name| is_setting_name(name)).map(str::to_owned)
    }
}

/// Anything else may be a key pasted in the wrong place, and is not repeated in a message.
fn is_setting_name(text: &str) -> bool {
    (1..=32).contains(&text.len()) && text.matches(|c: char| c.is_ascii_digit()).count() <= 2
}

fn as_text<'a>(value: &'a DeValue) -> Result<Cow<'a, str>, Problem> {
    match value {
        DeValue::String(text) => Ok(Cow::Borrowed(text)),
        DeValue::Boolean(flag) => Ok(flag.to_string().into()),
        DeValue::Datetime(time) => Ok(time.to_string().into()),
        DeValue::Float(number) => Ok(number.as_str().into()),
        DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix())
            .map(|number| number.to_string().into())
            .map_err(|_| Problem::new("the number is too large", "correct it")),
        other => Err(Problem::new(
            format!("expected one value, found {}", quoted(other.type_str())),
            "write name = value",
        )),
    }
}

/// A table of settings. An absent one reads as empty.
pub(super) struct Section<'a> {
    document: &'a Document<'a>,
    name: Option<&'static str>,
    offset: Option<usize>,
    table: Option<&'a DeTable<'a>>,
}

impl<'a> Section<'a> {
    fn value(&self, key: &str) -> Option<&'a Spanned<DeValue<'a>>> {
        self.table?.get(key)
    }

    fn full_name(&self, key: &str) -> String {
        self.name.map_or_else(|| key.to_owned(), |section| format!("{section}.{key}"))
    }

    pub fn origin(&self, key: &str) -> Origin {
        let offset = self.value(key).map(|value| value.span().start).or(self.offset);
        self.document.origin(offset, Some(self.full_name(key)))
    }

    pub fn allow_only(self, known: &[&str]) -> Result<Self, SetupError> {
        let keys = self.table.into_iter().flat_map(DeTable::keys);
        let unknown = keys.filter(|key| !known.contains(&key.get_ref().as_ref()));
        let Some(key) = unknown.min_by_key(|key| key.span().start) else { return Ok(self) };
        let setting = is_setting_name(key.get_ref()).then(|| self.full_name(key.get_ref()));
        let place = self.name.map_or("the top of the file".into(), |name| format!("[{name}]"));
        let fix = format!("remove, move or respell it; {place} takes {}", known.join(", "));
        let origin = self.document.origin(Some(key.span().start), setting);
        Err(origin.error(Problem::new("unknown setting", fix)))
    }

    /// A value means the same with or without quotes, so `parse` gets it as text.
    pub fn get<T>(
        &self,
        key: &str,
        parse: impl FnOnce(&str) -> Result<T, Problem>,
    ) -> Result<Option<T>, SetupError> {
        let Some(value) = self.value(key) else { return Ok(None) };
        let parsed = as_text(value.get_ref()).and_then(|text| parse(text.trim()));
        parsed.map(Some).map_err(|problem| self.origin(key).error(problem))
    }

    /// A string exactly as it is written, spaces and line ends included.
    pub fn get_verbatim(&self, key: &str) -> Result<Option<Cow<'a, str>>, SetupError> {
        let text = self.value(key).map(|value| as_text(value.get_ref())).transpose();
        text.map_err(|problem| self.origin(key).error(problem))
    }

    /// Like `require`, but a list is allowed too. `parse` gets its values with commas between.
    pub fn require_list<T>(
        &self,
        key: &str,
        example: &str,
        parse: impl FnOnce(&str) -> Result<T, Problem>,
    ) -> Result<T, SetupError> {
        let Some(list) = self.value(key).and_then(|value| value.get_ref().as_array()) else {
            return self.require(key, example, parse);
        };
        let texts: Result<Vec<_>, _> = list.iter().map(|value| as_text(value.get_ref())).collect();
        texts.and_then(|texts| parse(&texts.join(","))).map_err(|p| self.origin(key).error(p))
    }

    pub fn require<T>(
        &self,
        key: &str,
        example: &str,
        parse: impl FnOnce(&str) -> Result<T, Problem>,
    ) -> Result<T, SetupError> {
        self.get(key, parse)?.ok_or_else(|| {
            let place = self.name.map_or("at the top".into(), |name| format!("under [{name}]"));
            self.origin(key).error(Problem::new("missing", format!("add `{example}` {place}")))
        })
    }

    pub fn section(&self, name: &'static str) -> Result<Self, SetupError> {
        let value = self.value(name);
        value.map_or(Ok(self.child(name, None, None)), |value| {
            self.table_in(name, value, &format!("[{name}]"))
        })
    }

    pub fn sections(&self, name: &'static str) -> Result<Vec<Self>, SetupError> {
        let heading = format!("[[{name}]]");
        let Some(value) = self.value(name) else { return Ok(Vec::new()) };
        let list = value.get_ref().as_array().ok_or_else(|| self.misshapen(name, &heading))?;
        list.iter().map(|entry| self.table_in(name, entry, &heading)).collect()
    }

    fn table_in(
        &self,
        name: &'static str,
        value: &'a Spanned<DeValue<'a>>,
        heading: &str,
    ) -> Result<Self, SetupError> {
        let table = value.get_ref().as_table().ok_or_else(|| self.misshapen(name, heading))?;
        Ok(self.child(name, Some(value.span().start), Some(table)))
    }

    fn misshapen(&self, name: &str, heading: &str) -> SetupError {
        let fix = format!("write {heading} on a line of its own, with its settings below");
        self.origin(name).error(Problem::new(format!("expected a {heading} section"), fix))
    }

    fn child(
        &self,
        name: &'static str,
        offset: Option<usize>,
        table: Option<&'a DeTable<'a>>,
    ) -> Self {
        Self { document: self.document, name: Some(name), offset, table }
    }
}
