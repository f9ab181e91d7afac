//! Finds the rows and columns of a site list, however a spreadsheet saved it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use sspp_appliance::config::text::unix_lines;
use sspp_appliance::config::{Origin, Problem, SetupError, quoted};

const MAX_FILE_MIB: u64 = 4;
const DELIMITERS: [u8; 4] = *b",;\t|";
const CLEAR_WORDS: [&str; 5] = ["clear", "cleartext", "plain", "plaintext", "unprotected"];
/// Added as the last line. The CSV reader lets an open quote swallow the rest without a word.
const END_MARK: &str = "end";

/// The cells that matter, trimmed. An absent one is empty.
pub struct Row {
    /// Its line in the file.
    pub number: usize,
    pub site: String,
    pub scada_addresses: String,
    pub mode: String,
    /// A number in an ignored column right after the addresses, which may have spilt from them.
    pub spill: Option<String>,
}

pub fn read(path: &Path, max_rows: usize) -> Result<Vec<Row>, SetupError> {
    let refuse_file = |cause, fix| Origin::file(path).error(Problem::new(cause, fix));
    let text = read_text(path)? + "\n" + END_MARK;
    let found = DELIMITERS.into_iter().find_map(|delimiter| {
        let mut records = records(&text, delimiter);
        let header = records.find(Record::is_header)?;
        Some((header, records.peekable()))
    });
    let (header, mut records) = found.ok_or_else(|| {
        refuse_file(
            "no row has both the headings site and scada_addresses",
            "put `site,scada_addresses,mode` above the sites",
        )
    })?;
    let columns = Columns::new(&header).map_err(|p| row_origin(path, header.number).error(p))?;

    let mut rows = Vec::new();
    while let Some(record) = records.next() {
        let refuse = |problem| row_origin(path, record.number).error(problem);
        if records.peek().is_none() {
            if record.cells.iter().eq([END_MARK]) {
                break;
            }
            return Err(refuse(Problem::new(
                "a double quote is never closed",
                "close or remove it",
            )));
        }
        if rows.len() == max_rows {
            let cause = format!("a line has at most {max_rows} sites");
            return Err(refuse(Problem::new(cause, "make one list for each line")));
        }
        rows.push(columns.row(&record).map_err(refuse)?);
    }
    if rows.is_empty() {
        return Err(refuse_file("there are no sites", "add a row for each below the headings"));
    }
    Ok(rows)
}

pub fn row_origin(path: &Path, number: usize) -> Origin {
    Origin::new(path, None, Some(format!("row {number}")))
}

/// With LF as the only line ending.
fn read_text(path: &Path) -> Result<String, SetupError> {
    let bytes = read_bytes(path).map_err(|problem| Origin::file(path).error(problem))?;
    let text = std::str::from_utf8(&bytes).map_err(|error| {
        let before = String::from_utf8_lossy(&bytes[..error.valid_up_to()]);
        row_origin(path, unix_lines(&before).filter(|&c| c == '\n').count() + 1)
            .error(Problem::new("not UTF-8 text", "save the list as \"CSV UTF-8\""))
    })?;
    Ok(unix_lines(text).collect())
}

fn read_bytes(path: &Path) -> Result<Vec<u8>, Problem> {
    let fix = "give the path of the site list, saved as CSV";
    let unreadable = |error: io::Error| Problem::new(format!("cannot read it: {error}"), fix);
    // Opening a serial port given by mistake could key a radio.
    let kind = fs::metadata(path).map_err(unreadable)?.file_type();
    if !kind.is_file() && !kind.is_fifo() {
        return Err(Problem::new("not a regular file", fix));
    }
    let (mut bytes, max_bytes) = (Vec::new(), MAX_FILE_MIB << 20);
    let file = File::open(path).map_err(unreadable)?;
    if file.take(max_bytes + 1).read_to_end(&mut bytes).map_err(unreadable)? as u64 > max_bytes {
        let cause = format!("over the limit of {MAX_FILE_MIB} MiB");
        return Err(Problem::new(cause, "save only the rows and columns of the site list"));
    }
    Ok(bytes)
}

struct Record {
    number: usize,
    cells: csv::StringRecord,
}

/// The records that have something in them.
fn records(text: &str, delimiter: u8) -> impl Iterator<Item = Record> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(delimiter).has_headers(false).flexible(true);
    // A flexible reader of text in memory has no way to fail.
    let all = reader.from_reader(text.as_bytes()).into_records().map_while(Result::ok);
    all.filter(|cells| cells.iter().any(|cell| !tidy(cell).is_empty())).filter_map(|cells| {
        // The reader gives the position before any empty lines that it skipped.
        let position = cells.position()?;
        let rest = text.get(position.byte() as usize..)?;
        let skipped = rest.len() - rest.trim_start_matches('\n').len();
        Some(Record { number: position.line() as usize + skipped, cells })
    })
}

/// The CSV reader leaves quotes on after a space, and in Excel's way to force text, `="10-12"`.
fn tidy(cell: &str) -> &str {
    let cell = cell.trim();
    let opened = cell.strip_prefix('"').or(cell.strip_prefix("=\""));
    opened.and_then(|rest| rest.strip_suffix('"')).map_or(cell, str::trim)
}

impl Record {
    fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", tidy)
    }

    /// Letter case, spaces and punctuation make no difference to a heading.
    fn columns_headed(&self, heading: &str) -> impl Iterator<Item = usize> {
        fn letters(text: &str) -> impl Iterator<Item = char> {
            text.chars().filter(|c| c.is_alphanumeric()).map(|c| c.to_ascii_lowercase())
        }
        (0..self.cells.len()).filter(|&column| letters(self.cell(column)).eq(letters(heading)))
    }

    fn is_header(&self) -> bool {
        let has = |heading| self.columns_headed(heading).next().is_some();
        has("site") && has("scada_addresses")
    }
}

struct Columns<'a> {
    header: &'a Record,
    site: Option<usize>,
    scada_addresses: Option<usize>,
    mode: Option<usize>,
}

impl<'a> Columns<'a> {
    fn new(header: &'a Record) -> Result<Self, Problem> {
        let find = |heading| match *header.columns_headed(heading).collect::<Vec<_>>() {
            [] => Ok(None),
            [column] => Ok(Some(column)),
            _ => Err(Problem::new(format!("two columns are headed {heading}"), "remove one")),
        };
        let (site, scada_addresses, mode) =
            (find("site")?, find("scada_addresses")?, find("mode")?);
        Ok(Self { header, site, scada_addresses, mode })
    }

    fn row(&self, record: &Record) -> Result<Row, Problem> {
        if let Some(spilt) = self.spilt_cell(record) {
            return Err(Problem::new(
                format!("the row has more cells than headings, from {}", quoted(spilt)),
                "put double quotes around a list of addresses, like \"10, 11\", or add a heading",
            ));
        }
        if let Some(at) = self.misplaced_mode(record) {
            let (cell, heading) = (quoted(record.cell(at)), quoted(self.header.cell(at)));
            return Err(Problem::new(
                format!("{cell} looks like a mode, but its column is headed {heading}"),
                "change that heading to mode, or write protected or clear in this row's mode \
                 column",
            ));
        }
        let cell = |column: Option<usize>| column.map_or("", |at| record.cell(at)).to_owned();
        let next = self.scada_addresses.map(|at| at + 1);
        let next = cell(next.filter(|&at| ![self.site, self.mode].contains(&Some(at))));
        Ok(Row {
            spill: next.parse::<u16>().is_ok().then_some(next),
            number: record.number,
            site: cell(self.site),
            scada_addresses: cell(self.scada_addresses),
            mode: cell(self.mode),
        })
    }

    /// The heading alone tells little: `modem`, `model` and `node` look like typos of `mode`.
    fn misplaced_mode(&self, record: &Record) -> Option<usize> {
        if self.mode.is_some_and(|at| !record.cell(at).is_empty()) {
            return None;
        }
        let is_mode = |at| {
            let cell = record.cell(at);
            CLEAR_WORDS.iter().any(|word| cell.eq_ignore_ascii_case(word))
                || (!cell.is_empty() && self.header.columns_headed("modes").any(|it| it == at))
        };
        (0..record.cells.len()).find(|&at| Some(at) != self.site && is_mode(at))
    }

    /// The sign that a list of addresses without quotes has spilt into the next columns.
    fn spilt_cell<'r>(&self, record: &'r Record) -> Option<&'r str> {
        let (width, next) = (self.header.cells.len(), self.scada_addresses? + 1);
        let is_misplaced = record.cells.len() > width || self.header.cell(next).is_empty();
        if is_misplaced && record.cell(next).starts_with(|c: char| c.is_ascii_digit()) {
            return Some(record.cell(next));
        }
        record.cells.iter().skip(width).map(tidy).find(|cell| !cell.is_empty())
    }
}
