//! Text files, however they were saved.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::path::Path;

use rustix::fs::{Mode, OFlags};
use zeroize::Zeroizing;

use super::error::Problem;

pub const MAX_FILE_BYTES: u64 = 1 << 20;
pub const BYTE_ORDER_MARK: char = '\u{FEFF}';

/// Reads a whole file. The text is wiped when dropped, since it may hold a key.
pub fn read_text(path: &Path) -> Result<(Zeroizing<String>, Metadata), Problem> {
    let name = path.display();
    let unreadable = |error: io::Error| {
        let fix = match error.kind() {
            io::ErrorKind::InvalidData => "save it as UTF-8",
            io::ErrorKind::PermissionDenied => "run as the file's owner, or change the owner",
            _ => "correct the path; `ssppctl pair` or `provision` makes configs and keys",
        };
        Problem::new(format!("{name} cannot be read: {error}"), fix)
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
    Ok((text, metadata))
}

/// With LF for CR LF and for the bare CR of a serial console, and with no byte-order mark.
pub fn unix_lines(text: &str) -> impl Iterator<Item = char> {
    normalize_line_endings::normalized(text.trim_start_matches(BYTE_ORDER_MARK).chars())
}

/// TOML also has no place for the no-break spaces of text pasted from a web page.
pub fn plain_toml(text: &str) -> Zeroizing<String> {
    let mut plain = Zeroizing::new(String::with_capacity(text.len()));
    plain.extend(unix_lines(text).map(|c| if c == '\u{A0}' { ' ' } else { c }));
    plain
}
