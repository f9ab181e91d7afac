//! The key process's edits to the config that the daemon runs with.

use std::fs;
use std::io;

use rustix::fs::{Access, access};

use crate::arguments::Arguments;
use crate::config::folder_of;
use crate::config::remote::{Editor, Refused};
use crate::config::saved::ConfigText;
use crate::config::storage::{MAX_LOCK_WAIT, check_lasting, lock_folder, replace_file};
use crate::engine::{Edit, Edited, Objection};

fn cannot_store(why: impl ToString) -> Refused {
    (Objection::CannotStore.into(), Some(why.to_string()))
}

/// `running` is the config's text as it was last read or written. A preview fails if a write would.
pub(super) fn edit(
    arguments: &Arguments,
    running: &str,
    edit: Edit,
    allows_volatile: bool,
) -> Result<Edited<String>, Refused> {
    let unwritable = |error: io::Error| {
        cannot_store(format!("cannot write {}: {error}", arguments.config.display()))
    };
    // So that a link into a writable partition is kept.
    let path = arguments.config.canonicalize().map_err(unwritable)?;
    let _lock = lock_folder(folder_of(&path), MAX_LOCK_WAIT).map_err(unwritable)?;
    let text = ConfigText::read(&arguments.config).map_err(cannot_store)?;
    // An edit by hand that has not been reloaded must be neither lost nor put into force.
    if text.saved != running {
        return Err((Objection::FileChanged.into(), None));
    }
    let edited = Editor { text, parse: &|text| arguments.parse_without_keys(text) }.edit(edit)?;
    if !edited.is_changed {
        return Ok(edited);
    }
    if !allows_volatile {
        check_lasting(&path).map_err(cannot_store)?;
    }
    access(folder_of(&path), Access::WRITE_OK).map_err(|error| unwritable(error.into()))?;
    if !matches!(edit, Edit::Preview(_)) {
        let mode = fs::metadata(&path).map_err(unwritable)?.permissions();
        let write = |text| replace_file(&path, text, |file| file.set_permissions(mode.clone()));
        // A write that has failed may still have landed, and the unit is about to go back.
        write(edited.config.as_str()).inspect_err(|_| drop(write(running))).map_err(unwritable)?;
    }
    Ok(edited)
}
