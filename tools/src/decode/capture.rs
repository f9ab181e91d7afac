//! A file of line bytes, raw or written out as text.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use sspp_appliance::config::{Origin, Problem, SetupError, printable, quoted};

use super::{dump, hex_text};

const MAX_FILE_MIB: usize = 16;
pub const MAX_OCTETS: usize = MAX_FILE_MIB << 20;
const MAX_WARNINGS: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Text is taken as hex, and anything else as raw
    Auto,
    Raw,
    /// Bytes with any separators, or the output of xxd, hexdump or od
    Hex,
}

#[derive(Default)]
pub struct Capture {
    pub name: String,
    pub octets: Vec<u8>,
    /// For text: the offset of each line's first octet, and the line's number.
    lines: Vec<(usize, usize)>,
    skipped_words: usize,
    /// About the first few of them.
    warnings: Vec<String>,
}

impl Capture {
    pub fn new(name: String, content: Vec<u8>, format: Format) -> Self {
        let mut capture = Self { name, ..Self::default() };
        match as_text(&content, format) {
            None => capture.octets = content,
            Some(text) => capture.parse(&text),
        }
        capture
    }

    pub fn read(path: &Path, format: Format) -> Result<Self, SetupError> {
        let is_input = path == Path::new("-");
        let name = if is_input { Path::new("standard input") } else { path };
        let refuse = |cause: &str, fix: &str| Origin::file(name).error(Problem::new(cause, fix));
        let mut content = Vec::new();
        let mut take =
            |source: &mut dyn Read| source.take(MAX_OCTETS as u64 + 1).read_to_end(&mut content);
        let read = if is_input {
            take(&mut io::stdin())
        } else {
            File::open(path).and_then(|mut file| take(&mut file))
        };
        read.map_err(|error| refuse(&format!("cannot be read: {error}"), "check the path"))?;
        let too_long =
            || refuse(&format!("holds more than {MAX_FILE_MIB} MiB"), "split it between messages");
        if content.len() > MAX_OCTETS {
            return Err(too_long());
        }
        let capture = Self::new(printable(&name.to_string_lossy()), content, format);
        if capture.octets.len() > MAX_OCTETS {
            return Err(too_long());
        }
        if capture.octets.is_empty() {
            return Err(refuse(
                "holds no bytes, raw or in hex",
                "give a capture of the line, or add --format raw",
            ));
        }
        capture.warn();
        Ok(capture)
    }

    fn parse(&mut self, text: &str) {
        let text = without_colours(text).replace("\r\n", "\n");
        let lines = text.split(['\n', '\r']).zip(1..).filter(|(line, _)| !line.trim().is_empty());
        let lines: Vec<_> = lines.collect();
        if !dump::parse(&lines, self) {
            hex_text::parse(&lines, self);
        }
    }

    /// What is added next comes from this line of the text.
    pub fn begin_line(&mut self, number: usize) {
        self.lines.push((self.octets.len(), number));
    }

    pub fn skip(&mut self, word: &str) {
        self.skipped_words += 1;
        if self.warnings.len() < MAX_WARNINGS {
            let line = self.lines.last().map_or(1, |&(_, number)| number);
            self.warnings.push(format!(
                "line {line}: skipped {}, which is not hex",
                printable(&quoted(word))
            ));
        }
    }

    fn warn(&self) {
        let more = self.skipped_words - self.warnings.len();
        let more = (more > 0).then(|| format!("skipped {more} more words"));
        self.warnings
            .iter()
            .chain(&more)
            .for_each(|warning| eprintln!("warning: {}: {warning}", self.name));
    }

    pub fn line_of(&self, offset: usize) -> Option<usize> {
        let after = self.lines.partition_point(|&(start, _)| start <= offset);
        self.lines[..after].last().map(|&(_, number)| number)
    }
}

/// Serial terminals colour the two directions.
fn without_colours(text: &str) -> String {
    let mut parts = text.split("\x1b[");
    let first = parts.next();
    let rest = parts.map(|part| part.split_once(char::is_alphabetic).map_or("", |(_, rest)| rest));
    first.into_iter().chain(rest).collect()
}

/// `None` if the bytes are to be taken as they are.
fn as_text(content: &[u8], format: Format) -> Option<String> {
    let utf16 = |units: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = units.chunks_exact(2).map(|pair| unit([pair[0], pair[1]])).collect();
        String::from_utf16_lossy(&units)
    };
    let (text, is_utf16) = match content {
        _ if format == Format::Raw => return None,
        [0xFF, 0xFE, units @ ..] => (utf16(units, u16::from_le_bytes), true),
        [0xFE, 0xFF, units @ ..] => (utf16(units, u16::from_be_bytes), true),
        _ => (String::from_utf8_lossy(content).into_owned(), false),
    };
    // Words in a legacy code page, or a stray control character, do not make it binary.
    let is_odd = |c: &char| (!c.is_ascii() || c.is_control()) && !c.is_whitespace();
    let has_marker =
        !is_utf16 && content.windows(2).any(|pair| matches!(pair, [0xFA, 0x8C..=0xFF]));
    let is_text =
        !has_marker && text.chars().filter(is_odd).count() <= 1 + text.chars().count() / 3;
    (is_text || format == Format::Hex)
        .then(|| text.replace(['\u{FEFF}', '\u{FFFD}', '\u{200B}', '\u{1A}', '\0'], " "))
}
