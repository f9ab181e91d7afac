//! Line bytes, and where in a text each came from.

use sspp_appliance::config::{printable, quoted};

pub const MAX_OCTETS: usize = 16 << 20;
const MAX_WARNINGS: usize = 10;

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

    pub fn warn(&self) {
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
