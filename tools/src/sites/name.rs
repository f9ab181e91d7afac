//! Site names, which become folder names on Linux and on any PC that carries them there.

use sspp_appliance::config::{Problem, quoted, site_name_fault};
use sspp_appliance::engine::Role;

/// With this, the longest list of sites still fits in the master's config.
const MAX_NAME_BYTES: usize = 64;
/// Windows forbids the first nine, and a shell expands the rest even in double quotes.
const UNSAFE_CHARACTERS: &str = "/\\:*?\"<>|$`";
const UNSAFE_STARTS: [char; 4] = ['.', '-', '~', '='];
/// A spreadsheet's sum of the addresses can itself be a valid address.
const SUM_LABELS: [&str; 4] = ["total", "totals", "grand total", "sum"];

pub fn parse(cell: &str) -> Result<String, Problem> {
    // Any run of blanks on a line is one space. A line break stays, and is refused.
    let words = cell.split(|c: char| c.is_whitespace() && c != '\n');
    let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    if name.is_empty() {
        return Err(Problem::new("the site has no name", "name it, or delete the row"));
    }
    if SUM_LABELS.iter().any(|label| name.trim_end_matches(':').eq_ignore_ascii_case(label)) {
        let cause = format!("{} looks like a row of totals", quoted(&name));
        return Err(Problem::new(cause, "delete the row, or give the site a longer name"));
    }
    let Some(fault) = site_name_fault(&name).or_else(|| folder_fault(&name)) else {
        return Ok(name);
    };
    let shown: String = name.chars().map(visible).collect();
    Err(Problem::new(
        format!("{} is not a safe folder name: it {fault}", quoted(&shown)),
        "rename the site, with letters, digits, spaces and dashes, like Pump 7",
    ))
}

/// Letter case, invisible characters and the kind or number of blanks make no difference.
pub fn is_same_name(one: &str, other: &str) -> bool {
    let seen = |word: &str| word.replace(is_invisible, "").to_lowercase();
    let words = |name: &str| Vec::from_iter(name.split_whitespace().map(seen));
    words(one) == words(other)
}

/// The extra rules for a name that becomes a new folder.
fn folder_fault(name: &str) -> Option<String> {
    let is_unsafe = |&c: &char| UNSAFE_CHARACTERS.contains(c) || is_invisible(c);
    Some(if let Some(character) = name.chars().find(is_unsafe) {
        format!("contains {}", visible(character))
    } else if let Some(start) = name.chars().next().filter(|c| UNSAFE_STARTS.contains(c)) {
        format!("starts with '{start}'")
    } else if name.ends_with('.') {
        "ends with a dot".into()
    } else if name.len() > MAX_NAME_BYTES {
        format!("is longer than {MAX_NAME_BYTES} bytes")
    } else if name.eq_ignore_ascii_case(Role::Master.name()) {
        "is the master unit's folder".into()
    } else if is_windows_device(name) {
        "is reserved on Windows".into()
    } else {
        return None;
    })
}

/// Controls, zero-width characters and bidirectional overrides.
fn is_invisible(character: char) -> bool {
    // After a letter, Rust escapes only what does not print, and leaves combining accents alone.
    character.is_control()
        || (!character.is_ascii() && format!("a{character}").escape_debug().any(|c| c == '\\'))
}

fn visible(character: char) -> String {
    if is_invisible(character) { character.escape_default().collect() } else { character.into() }
}

fn is_windows_device(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or(name).trim_end().to_ascii_uppercase();
    match stem.strip_prefix("COM").or(stem.strip_prefix("LPT")) {
        Some(number) => number.chars().count() == 1 && number.chars().all(char::is_numeric),
        None => ["CON", "PRN", "AUX", "NUL"].contains(&stem.as_str()),
    }
}
