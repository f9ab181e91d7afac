//! Edits to one `[[peer]]` or `[[clear]]` section. Comments stay, even those within it.

use std::error::Error;
use std::ops::Range;

use sspp_appliance::config::{Problem, SetupError, value};
use sspp_appliance::scada::{AddressSet, Protocol};
use toml_edit::{DocumentMut, Item, Table, Value};

use crate::sites::name::is_same_name;
use crate::unit::text::ConfigText;

const LINE_ENDS: [char; 2] = ['\r', '\n'];

/// Where a section's parts are in the saved text.
struct Spans {
    heading: Range<usize>,
    /// Each from its name to the end of its value, in the file's order.
    settings: Vec<(String, Range<usize>)>,
}

fn spans(text: &ConfigText, kind: &str, at: usize) -> Result<Spans, SetupError> {
    let layout = text.layout()?;
    let find = |table: &Table| {
        let start = table.span()?.start;
        let end = start + text.as_saved().get(start..)?.find("]]")? + "]]".len();
        let settings = table.iter().map(|(name, item)| {
            Some((name.into(), table.key(name)?.span()?.start..item.span()?.end))
        });
        Some(Spans { heading: start..end, settings: settings.collect::<Option<_>>()? })
    };
    let table = layout.get(kind).and_then(Item::as_array_of_tables).and_then(|all| all.get(at));
    table.and_then(find).ok_or_else(|| not_sections(text, kind))
}

fn not_sections(text: &ConfigText, kind: &str) -> SetupError {
    text.error(Problem::new(
        format!("`{kind} = [...]` cannot be edited"),
        format!("write each site as a [[{kind}]] section"),
    ))
}

pub fn add_peer(text: &mut ConfigText, settings: &str) -> Result<(), SetupError> {
    require_peer_sections(text)?;
    text.append(&format!("[[peer]]\n{settings}"));
    Ok(())
}

fn require_peer_sections(text: &ConfigText) -> Result<(), SetupError> {
    let is_list = text.layout()?.get("peer").is_some_and(Item::is_value);
    if is_list { Err(not_sections(text, "peer")) } else { Ok(()) }
}

pub fn remove_peer(text: &mut ConfigText, at: usize, note: &str) -> Result<(), SetupError> {
    rewrite(text, spans(text, "peer", at)?, note, "");
    Ok(())
}

/// Turns a clear drop's section into a peer's.
pub fn protect(text: &mut ConfigText, at: usize, settings: &str) -> Result<(), SetupError> {
    require_peer_sections(text)?;
    rewrite(text, spans(text, "clear", at)?, "[[peer]]", settings);
    Ok(())
}

/// An old setting that `settings` has too is rewritten where it is, and any other is removed.
fn rewrite(text: &mut ConfigText, old: Spans, heading: &str, settings: &str) {
    let has_name = |line: &str, name: &str| line.split(' ').next() == Some(name);
    let is_new = |line: &&str| !old.settings.iter().any(|(name, _)| has_name(line, name));
    let added: String = settings.lines().filter(is_new).flat_map(|line| ["\n", line]).collect();
    let last = old.settings.last().map_or(old.heading.end, |(_, span)| span.end);
    // From the end, so that the spans before stay true.
    let end = line_around(text.as_saved(), last..last).end;
    text.splice(end..end, &added);
    for (name, span) in old.settings.into_iter().rev() {
        match settings.lines().find(|line| has_name(line, &name)) {
            Some(line) => text.splice(span, line),
            None => remove(text, span),
        }
    }
    text.splice(old.heading, heading);
}

/// With its line, unless a comment is on it.
fn remove(text: &mut ConfigText, span: Range<usize>) {
    let saved = text.as_saved();
    let line = line_around(saved, span.clone());
    let rest = saved[span.end..line.end].trim_start();
    let ending = ["\r\n", "\r", "\n"].into_iter().find(|end| saved[line.end..].starts_with(end));
    let whole = line.start..line.end + ending.map_or(0, str::len);
    text.splice(if rest.is_empty() { whole } else { span.start..line.end - rest.len() }, "");
}

/// Without the line ending.
fn line_around(text: &str, span: Range<usize>) -> Range<usize> {
    let start = text[..span.start].rfind(LINE_ENDS).map_or(0, |at| at + 1);
    start..text[span.end..].find(LINE_ENDS).map_or(text.len(), |at| span.end + at)
}

pub struct ClearDrop {
    /// Its place among the clear drops.
    pub at: usize,
    pub scada_addresses: AddressSet,
}

/// A parsed config has only the addresses of all its clear drops together.
pub fn find_clear_drop(
    text: &ConfigText,
    name: &str,
    protocol: Protocol,
) -> Result<Option<ClearDrop>, Box<dyn Error>> {
    let document: DocumentMut = text.as_read().parse()?;
    let entries = (0..).map_while(|at| document.get("clear")?.get(at));
    let setting = |entry: &Item, key| entry.get(key).and_then(Item::as_value).map(as_text);
    let is_it = |entry| setting(entry, "site").is_some_and(|site| is_same_name(&site, name));
    let Some((at, entry)) = entries.enumerate().find(|&(_, entry)| is_it(entry)) else {
        return Ok(None);
    };
    let addresses = setting(entry, "scada_addresses").unwrap_or_default();
    Ok(Some(ClearDrop { at, scada_addresses: value::scada_addresses(&addresses, protocol)? }))
}

/// As the config's reader takes it.
fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.value().clone(),
        Value::Integer(number) => number.value().to_string(),
        Value::Array(list) => Vec::from_iter(list.iter().map(as_text)).join(","),
        other => other.clone().decorated("", "").to_string(),
    }
}
