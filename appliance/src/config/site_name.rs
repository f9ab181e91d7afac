//! What any site's name must be, whether it comes from a config, a site list or a command line.

use super::error::{Problem, disturbs_text, quoted};
use super::value::FromText;

const MAX_BYTES: usize = 255;

/// Why a name could not be shown as it is. It completes "it ...".
pub fn site_name_fault(name: &str) -> Option<String> {
    match name.chars().find(|&character| disturbs_text(character)) {
        Some(character) => Some(format!("contains {}", character.escape_default())),
        None if name.is_empty() => Some("is empty".into()),
        None => (name.len() > MAX_BYTES).then(|| format!("is longer than {MAX_BYTES} bytes")),
    }
}

pub(super) struct SiteName;

impl FromText for SiteName {
    type Value = String;
    fn from_text(text: &str) -> Result<String, Problem> {
        let Some(fault) = site_name_fault(text) else { return Ok(text.to_owned()) };
        let cause = format!("{} is not a name: it {fault}", quoted(text));
        Err(Problem::new(cause, "type the name again, as one short line of text"))
    }
}
