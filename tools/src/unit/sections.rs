//! Edits to one `[[peer]]` or `[[clear]]` section. Comments stay, even those within it.

use std::error::Error;
use std::ops::Range;

use sspp_appliance::config::{Problem, SetupError, value};
use sspp_appliance::scada::{AddressSet, Protocol};
use toml_edit::{DocumentMut, Item, Table};

use crate::sites::name::is_same_name;
use crate::unit::text::{ConfigText, as_text};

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

/// `kind` is `peer` or `clear`, and each of `all` has the lines of one section.
pub fn add(text: &mut ConfigText, kind: &str, all: &[String]) -> Result<(), SetupError> {
    if !all.is_empty() {
        require_sections(text, kind)?;
    }
    all.iter().for_each(|settings| text.append(&format!("[[{kind}]]\n{settings}")));
    Ok(())
}

fn require_sections(text: &ConfigText, kind: &str) -> Result<(), SetupError> {
    let is_list = text.layout()?.get(kind).is_some_and(Item::is_value);
    if is_list { Err(not_sections(text, kind)) } else { Ok(()) }
}

pub fn remove(text: &mut ConfigText, kind: &str, at: usize, note: &str) -> Result<(), SetupError> {
    rewrite(text, spans(text, kind, at)?, note, "");
    Ok(())
}

/// Rewrites those of the section's settings that `settings` has, and leaves the rest.
pub fn amend(
    text: &mut ConfigText,
    kind: &str,
    at: usize,
    settings: &str,
) -> Result<(), SetupError> {
    let mut old = spans(text, kind, at)?;
    old.settings.retain(|(name, _)| settings.lines().any(|line| has_name(line, name)));
    rewrite(text, old, &format!("[[{kind}]]"), settings);
    Ok(())
}

/// Turns a clear drop's section into a peer's.
pub fn protect(text: &mut ConfigText, at: usize, settings: &str) -> Result<(), SetupError> {
    require_sections(text, "peer")?;
    rewrite(text, spans(text, "clear", at)?, "[[peer]]", settings);
    Ok(())
}

fn has_name(line: &str, name: &str) -> bool {
    line.split(' ').next() == Some(name)
}

/// An old setting that `settings` has too is rewritten where it is, and any other is removed.
fn rewrite(text: &mut ConfigText, old: Spans, heading: &str, settings: &str) {
    let is_new = |line: &&str| !old.settings.iter().any(|(name, _)| has_name(line, name));
    let added: String = settings.lines().filter(is_new).flat_map(|line| ["\n", line]).collect();
    let last = old.settings.last().map_or(old.heading.end, |(_, span)| span.end);
    // From the end, so that the spans before stay true.
    let end = text.line_around(last..last).end;
    text.splice(end..end, &added);
    for (name, span) in old.settings.into_iter().rev() {
        match settings.lines().find(|line| has_name(line, &name)) {
            Some(line) => text.splice(span, line),
            None => text.remove(span),
        }
    }
    text.splice(old.heading, heading);
}

/// A `[[clear]]` section. A parsed config has only the addresses of all of them together.
pub struct ClearDrop {
    /// Its place among the clear drops.
    pub at: usize,
    pub site: Option<String>,
    pub scada_addresses: AddressSet,
}

pub fn clear_drops(
    text: &ConfigText,
    protocol: Protocol,
) -> Result<Vec<ClearDrop>, Box<dyn Error>> {
    let document: DocumentMut = text.as_read().parse()?;
    let entries = (0..).map_while(|at| document.get("clear")?.get(at));
    let setting = |entry: &Item, key| entry.get(key).and_then(Item::as_value).map(as_text);
    let drops = entries.enumerate().map(|(at, entry)| {
        let addresses = setting(entry, "scada_addresses").unwrap_or_default();
        let scada_addresses = value::scada_addresses(&addresses, protocol)?;
        Ok(ClearDrop { at, site: setting(entry, "site"), scada_addresses })
    });
    drops.collect()
}

pub fn find_clear_drop(
    text: &ConfigText,
    name: &str,
    protocol: Protocol,
) -> Result<Option<ClearDrop>, Box<dyn Error>> {
    let is_it = |drop: &ClearDrop| drop.site.as_ref().is_some_and(|site| is_same_name(site, name));
    Ok(clear_drops(text, protocol)?.into_iter().find(is_it))
}
