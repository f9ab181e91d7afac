//! Reads a file of line bytes, raw or written out as text.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use sspp_appliance::config::text::unix_lines;
use sspp_appliance::config::{Origin, Problem, SetupError, printable};

use super::capture::{Capture, MAX_OCTETS};
use super::{dump, hex_text};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Text is taken as hex, and anything else as raw
    Auto,
    Raw,
    /// Bytes with any separators, or the output of xxd, hexdump or od
    Hex,
}

pub fn read(path: &Path, format: Format) -> Result<Capture, SetupError> {
    let is_input = path == Path::new("-");
    let name = if is_input { Path::new("standard input") } else { path };
    let refuse = |cause: &str, fix: &str| Origin::file(name).error(Problem::new(cause, fix));
    let mut content = Vec::new();
    let mut take =
        |source: &mut dyn Read| source.take(MAX_OCTETS as u64 + 1).read_to_end(&mut content);
    let read = match is_input {
        true => take(&mut io::stdin()),
        false => File::open(path).and_then(|mut file| take(&mut file)),
    };
    let len =
        read.map_err(|error| refuse(&format!("cannot be read: {error}"), "check the path"))?;
    let mut capture = parse(content, format);
    if len.max(capture.octets.len()) > MAX_OCTETS {
        let cause = format!("holds more than {} MiB", MAX_OCTETS >> 20);
        return Err(refuse(&cause, "split it between messages"));
    }
    if capture.octets.is_empty() {
        let fix = "give a capture of the line, or add --format raw";
        return Err(refuse("holds no bytes, raw or in hex", fix));
    }
    capture.name = printable(&name.to_string_lossy());
    capture.warn();
    Ok(capture)
}

pub fn parse(content: Vec<u8>, format: Format) -> Capture {
    let mut capture = Capture::default();
    let Some(text) = as_text(&content, format) else {
        capture.octets = content;
        return capture;
    };
    let lines: Vec<_> = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()).collect();
    if !dump::parse(&lines, &mut capture) {
        hex_text::parse(&lines, &mut capture);
    }
    capture
}

/// `None` if the bytes are to be taken as they are.
fn as_text(content: &[u8], format: Format) -> Option<String> {
    // A byte-order mark overrides UTF-8.
    let (text, encoding, _) = encoding_rs::UTF_8.decode(content);
    // Words in a legacy code page, or the odd control character, do not make it binary.
    let is_odd = |c: &char| (!c.is_ascii() || c.is_control()) && !c.is_whitespace();
    let is_marker = |pair: &[u8]| matches!(pair, [0xFA, 0x8C..=0xFF]);
    let is_binary = (encoding == encoding_rs::UTF_8 && content.windows(2).any(is_marker))
        || text.chars().filter(is_odd).count() > 1 + text.chars().count() / 3;
    let is_blank = |c| matches!(c, '\u{FEFF}' | '\u{FFFD}' | '\u{200B}' | '\u{1A}' | '\0');
    (format == Format::Hex || (format == Format::Auto && !is_binary))
        .then(|| unix_lines(&without_colours(&text).replace(is_blank, " ")).collect())
}

/// Serial terminals colour the two directions.
fn without_colours(text: &str) -> String {
    let mut parts = text.split("\x1b[");
    let first = parts.next();
    let rest = parts.map(|part| part.split_once(char::is_alphabetic).map_or("", |(_, rest)| rest));
    first.into_iter().chain(rest).collect()
}
