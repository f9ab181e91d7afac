//! Reads TOML into serde structs, with errors that give the line and the setting.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::error::{Origin, Problem, SetupError};

/// What to add, for each setting that a file cannot do without.
const EXAMPLES: &[&str] = &[
    "format = 1",
    "role = \"master\"",
    "protocol = \"dnp3\"",
    "address = 1",
    "port = \"/dev/ttyUSB0\"",
    "baud = 9600",
    "key_file = \"link.key\"",
    "scada_addresses = \"10, 20-25\"",
    "recipients = [\"age1...\"]",
    "file = \"/mnt/backup/line1.age\"",
    "key = \"...\"",
    "next_for = \"rotation\"",
];
const MIN_SIMILARITY: f64 = 0.8;

/// A parsed file. It borrows its strings from the text, so it holds no copy of a key.
pub(super) struct Document<'a> {
    path: &'a Path,
    /// Counting lines afresh for each of a long line's sites would take seconds.
    newlines: Vec<usize>,
    root: Spanned<DeTable<'a>>,
}

impl<'a> Document<'a> {
    /// Also checks the `format` setting, which every file of ours has.
    pub fn parse(path: &'a Path, text: &'a str, formats: &[&str]) -> Result<Self, SetupError> {
        let mut root = DeTable::parse(text).map_err(|error| syntax_error(path, text, &error))?;
        root.get_mut().iter_mut().for_each(|(_, value)| quote(value.get_mut()));
        let newlines = text.match_indices('\n').map(|(offset, _)| offset).collect();
        let document = Self { path, newlines, root };
        let format = document.root.get_ref().get("format").ok_or(document.missing("format"))?;
        if !format.get_ref().as_str().is_some_and(|format| formats.contains(&format.trim())) {
            let cause = format!("this release reads only format {}", formats.join(" or "));
            let problem = Problem::new(cause, "install the release that wrote the file");
            return Err(document.origin("format").error(problem));
        }
        Ok(document)
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T, SetupError> {
        // serde would take a list of values for a section's settings, in order.
        if let Some((name, _)) = self.root.get_ref().iter().find(|(_, it)| is_list_of_values(it)) {
            return Err(self.origin(name.get_ref()).error(not_one_value()));
        }
        serde_path_to_error::deserialize(Deserializer::from(self.root.clone())).map_err(|error| {
            let keys: Vec<_> = error.path().iter().map(key_of).collect();
            self.explain(&keys.join("."), error.inner().message())
        })
    }

    /// `keys` is like `plaintext.baud` or `peer.0.site`. An absent setting has its section's line.
    pub fn origin(&self, keys: &str) -> Origin {
        let mut parts = keys.split('.');
        let top = parts.next().and_then(|key| self.root.get_ref().get(key));
        let values = std::iter::successors(top, |parent| {
            let (parent, key) = (parent.get_ref(), parts.next()?);
            parent.get(key).or_else(|| parent.get(key.parse::<usize>().ok()?))
        });
        let offset = values.last().map(|value| value.span().start);
        let line = offset.map(|offset| self.newlines.partition_point(|&at| at < offset) + 1);
        let names: Vec<_> = keys.split('.').filter(|key| !is_index(key)).collect();
        let is_shown = !names.is_empty() && names.iter().all(|name| is_setting_name(name));
        Origin::new(self.path, line, is_shown.then(|| names.join(".")))
    }

    pub fn missing(&self, keys: &str) -> SetupError {
        let name = keys.rsplit('.').next().unwrap_or(keys);
        let fix = match EXAMPLES.iter().find(|line| line.split(' ').next() == Some(name)) {
            Some(_) if name == "address" && name != keys => {
                format!("add the far unit's, like `address = 2`, {}", place_of(keys))
            }
            Some(example) => format!("add `{example}` {}", place_of(keys)),
            None => format!("add a [{name}] section"),
        };
        self.origin(keys).error(Problem::new("missing", fix))
    }

    /// serde's own messages name Rust's types, and repeat values that may be keys.
    fn explain(&self, keys: &str, message: &str) -> SetupError {
        if let Some(name) = message.strip_prefix("missing field `") {
            return self.missing(format!("{keys}.{name}").trim_matches(['.', '`']));
        }
        let (_, expected) = message.rsplit_once("expected ").unwrap_or_default();
        let (section, name) = keys.rsplit_once('.').unwrap_or((keys, keys));
        self.origin(keys).error(match message.rsplit_once(". Fix: ") {
            _ if message.starts_with("unknown field") => unknown(name, &place_of(keys), expected),
            Some((cause, fix)) if !message.starts_with("invalid ") => {
                Problem::new(cause, fix.trim_end_matches('.'))
            }
            _ if expected == "a sequence" => not_a_section(&format!("[[{section}]]")),
            _ if expected == "a string" && !is_index(name) => not_one_value(),
            _ => not_a_section(&format!("[{section}]")),
        })
    }
}

/// A value means the same with or without quotes, so serde is given each as text.
fn quote(value: &mut DeValue) {
    let text = match value {
        DeValue::String(_) => return,
        DeValue::Table(table) => return table.iter_mut().for_each(|(_, it)| quote(it.get_mut())),
        DeValue::Array(list) => return list.iter_mut().for_each(|it| quote(it.get_mut())),
        DeValue::Boolean(flag) => flag.to_string(),
        DeValue::Datetime(time) => time.to_string(),
        DeValue::Float(number) => number.to_string(),
        DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix())
            .map_or(number.to_string(), |number| number.to_string()),
    };
    *value = DeValue::String(text.into());
}

fn is_list_of_values(value: &Spanned<DeValue>) -> bool {
    value.get_ref().as_array().is_some_and(|list| list.iter().any(|it| !it.get_ref().is_table()))
}

fn key_of(segment: &Segment) -> String {
    if let Segment::Seq { index } = segment { index.to_string() } else { segment.to_string() }
}

fn is_index(key: &str) -> bool {
    key.parse::<u16>().is_ok()
}

/// Anything else may be a key pasted in the wrong place, and is not repeated in a message.
fn is_setting_name(text: &str) -> bool {
    let digit_count = text.matches(|c: char| c.is_ascii_digit()).count();
    (1..=32).contains(&text.len()) && (digit_count <= 2 || text == "iec101")
}

fn place_of(keys: &str) -> String {
    match keys.split_once('.').filter(|(section, _)| is_setting_name(section)) {
        Some((section, rest)) if rest.contains('.') => format!("under [[{section}]]"),
        Some((section, _)) => format!("under [{section}]"),
        None => "at the top".into(),
    }
}

fn syntax_error(path: &Path, text: &str, error: &toml::de::Error) -> SetupError {
    let before = error.span().and_then(|span| text.get(..span.start));
    let index = before.map(|before| before.matches('\n').count());
    let name = index.and_then(|index| Some(text.lines().nth(index)?.split_once('=')?.0.trim()));
    let name = name.filter(|name| is_setting_name(name)).map(str::to_owned);
    Origin::new(path, index.map(|index| index + 1), name).error(Problem::new(
        format!("not valid TOML: {}", error.message()),
        "write each setting once, as name = value, with text in straight double quotes",
    ))
}

/// `expected` has the known names, each in backticks.
fn unknown(name: &str, place: &str, expected: &str) -> Problem {
    let known: Vec<_> = expected.split('`').skip(1).step_by(2).collect();
    let scored = known.iter().map(|it| (strsim::jaro(&name.to_lowercase(), it), it));
    let fix = match scored.max_by(|one, other| one.0.total_cmp(&other.0)) {
        Some((similarity, nearest)) if similarity > MIN_SIMILARITY => format!("write {nearest}"),
        _ => "correct its spelling, move it or remove it".into(),
    };
    Problem::new("unknown setting", format!("{fix}; the settings {place} are {}", known.join(", ")))
}

fn not_one_value() -> Problem {
    Problem::new("expected one value, found a list or a section", "write name = value")
}

fn not_a_section(heading: &str) -> Problem {
    let fix = format!("write {heading} on a line of its own, with its settings below");
    Problem::new(format!("expected a {heading} section"), fix)
}
