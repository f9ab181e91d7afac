//! Edits to a config. Comments stay, even those on what is removed.

use toml_edit::{ArrayOfTables, Decor, DocumentMut, Item, RawString, Table, TableLike, Value};

use super::error::Problem;

#[derive(Clone)]
pub struct Setting {
    /// Like `suite` or `ciphertext.echo`.
    pub name: String,
    /// With none, the setting is left out.
    pub value: Option<Value>,
}

impl Setting {
    pub fn new(name: &str, value: impl Into<Value>) -> Self {
        Self { name: name.into(), value: Some(value.into().decorated(" ", "")) }
    }

    pub fn unset(name: &str) -> Self {
        Self { name: name.into(), value: None }
    }

    /// One that already has the value, with or without quotes, stays as it was written.
    pub fn apply(&self, document: &mut DocumentMut) {
        let Some(new) = &self.value else { return unset(document, &self.name) };
        let (parent, name) = match self.name.split_once('.') {
            Some((section, name)) => (document.entry(section).or_insert(toml_edit::table()), name),
            None => (document.as_item_mut(), self.name.as_str()),
        };
        let unquoted = |value: &Value| value.to_string().replace(['"', '\'', ' '], "");
        let is_same = |old: &Value| match (old.as_str(), new.as_str()) {
            (Some(old), Some(new)) => old == new,
            _ => unquoted(&old.clone().decorated("", "")) == unquoted(new),
        };
        if let Some(item) = parent.get_mut(name).filter(|it| !it.as_value().is_some_and(is_same)) {
            replace(item, new);
        }
    }
}

pub fn get<'a>(document: &'a DocumentMut, name: &str) -> Option<&'a Item> {
    name.split('.').try_fold(document.as_item(), |parent, key| parent.get(key))
}

fn replace(item: &mut Item, new: &Value) {
    let mut new = new.clone();
    *new.decor_mut() = item.as_value().map(Value::decor).cloned().unwrap_or_default();
    *item = Item::Value(new);
}

fn unset(document: &mut DocumentMut, name: &str) {
    let (parent, name) = match name.split_once('.') {
        Some((section, name)) => (document.get_mut(section), name),
        None => (Some(document.as_item_mut()), name),
    };
    let Some(parent) = parent else { return };
    let position = parent.as_table().and_then(Table::position);
    let comments = parent.as_table_like_mut().map(|table| remove_value(table, name));
    keep_after(document, position, &comments.unwrap_or_default());
}

/// Returns its comments, if no later setting of the section could take them.
fn remove_value(table: &mut dyn TableLike, name: &str) -> String {
    let Some((key, Item::Value(value))) = table.get_key_value(name) else { return String::new() };
    let comments = comments_on(key.leaf_decor(), value.decor());
    let next = table.iter_mut().skip_while(|(key, _)| key.get() != name).nth(1);
    let next = next.filter(|(_, item)| item.is_value());
    let is_kept = next.map(|(mut key, _)| prepend(key.leaf_decor_mut(), &comments)).is_some();
    table.remove(name);
    if is_kept { String::new() } else { comments }
}

/// `kind` is `peer` or `clear`.
fn sections<'a>(
    document: &'a mut DocumentMut,
    kind: &str,
) -> Result<&'a mut ArrayOfTables, Problem> {
    document.entry(kind).or_insert(toml_edit::array()).as_array_of_tables_mut().ok_or_else(|| {
        Problem::new(
            format!("the config's `{kind} = [...]` cannot be edited"),
            format!("write each site as a [[{kind}]] section"),
        )
    })
}

/// Adds a section at the end of the file.
pub fn add(document: &mut DocumentMut, kind: &str, mut section: Table) -> Result<(), Problem> {
    prepend(section.decor_mut(), &format!("{}\n", raw(Some(document.trailing()))));
    section.set_position(Some(isize::MAX));
    document.set_trailing("");
    sections(document, kind).map(|all| all.push(section))
}

pub fn add_comment(document: &mut DocumentMut, comment: &str) {
    document.set_trailing(format!("{}\n{comment}\n", raw(Some(document.trailing()))));
}

/// Rewrites those of a section's settings that `new` has, and leaves the rest.
pub fn amend(
    document: &mut DocumentMut,
    kind: &str,
    at: usize,
    new: &Table,
) -> Result<(), Problem> {
    sections(document, kind)?.get_mut(at).into_iter().for_each(|section| overwrite(section, new));
    Ok(())
}

/// Leaves a setting out of a section.
pub fn unset_in(
    document: &mut DocumentMut,
    kind: &str,
    at: usize,
    name: &str,
) -> Result<(), Problem> {
    let Some(section) = sections(document, kind)?.get_mut(at) else { return Ok(()) };
    let (position, comments) = (section.position(), remove_value(section, name));
    keep_after(document, position, &comments);
    Ok(())
}

/// Turns a clear drop's section into a peer's, where it is.
pub fn protect(document: &mut DocumentMut, at: usize, new: &Table) -> Result<(), Problem> {
    let mut section = sections(document, "clear")?.remove(at);
    overwrite(&mut section, new);
    sections(document, "peer").map(|all| all.push(section))
}

fn overwrite(section: &mut Table, new: &Table) {
    let values = new.iter().filter_map(|(name, item)| Some((name, item.as_value()?)));
    values.for_each(|(name, value)| replace(section.entry(name).or_insert(Item::None), value));
}

/// `note` takes the place of the section's heading.
pub fn remove(
    document: &mut DocumentMut,
    kind: &str,
    at: usize,
    note: &str,
) -> Result<(), Problem> {
    let section = sections(document, kind)?.remove(at);
    let (above, beside) = (raw(section.decor().prefix()), raw(section.decor().suffix()));
    let within = section.get_values().into_iter();
    let within: String = within
        .filter_map(|(keys, value)| Some(comments_on(keys.first()?.leaf_decor(), value.decor())))
        .collect();
    keep_after(document, section.position(), &format!("{above}{note}{beside}\n{within}"));
    Ok(())
}

fn raw(text: Option<&RawString>) -> &str {
    text.and_then(RawString::as_str).unwrap_or_default()
}

/// The lines above a setting, and any comment on its own line.
fn comments_on(key: &Decor, value: &Decor) -> String {
    match (raw(key.prefix()), raw(value.suffix()).trim()) {
        (above, "") => above.trim_end_matches([' ', '\t']).into(),
        (above, beside) => format!("{above}{beside}\n"),
    }
}

fn prepend(decor: &mut Decor, lines: &str) {
    decor.set_prefix(format!("{lines}{}", raw(decor.prefix())));
}

/// To `toml_edit` a comment belongs to what follows it: here the next section, or the file's end.
fn keep_after(document: &mut DocumentMut, position: Option<isize>, comments: &str) {
    if comments.is_empty() {
        return;
    }
    let tables = document.iter_mut().flat_map(|(_, item)| match item {
        Item::Table(table) => vec![table],
        Item::ArrayOfTables(tables) => tables.iter_mut().collect(),
        _ => Vec::new(),
    });
    let later = tables.filter(|table| !table.is_dotted() && table.position() > position);
    if let Some(next) = later.min_by_key(|table| table.position()) {
        return prepend(next.decor_mut(), comments);
    }
    document.set_trailing(format!("{comments}{}", raw(Some(document.trailing()))));
}
