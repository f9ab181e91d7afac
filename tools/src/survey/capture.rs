//! Reads a file of raw line bytes, of any length.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::time::Duration;

use sspp_appliance::config::Problem;
use sspp_appliance::port::Character;
use sspp_appliance::serial::SerialFormat;

use super::analyzer::Analyzer;

pub fn read(path: &Path, format: Option<SerialFormat>) -> Result<Analyzer, Problem> {
    let failed = |error: io::Error| {
        Problem::new(format!("cannot read {}: {error}", path.display()), "give a capture file")
    };
    // Opened as a file, a port would echo the line back to it.
    if path.metadata().is_ok_and(|file| file.file_type().is_char_device()) {
        let cause = format!("{} is a device, and not a capture", path.display());
        return Err(Problem::new(cause, "to listen on a port, leave out --capture"));
    }
    let source: Box<dyn Read> = match path.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ => Box::new(File::open(path).map_err(failed)?),
    };
    let (mut source, mut analyzer) =
        (BufReader::new(source), Analyzer::new(format, 1, Duration::ZERO));
    let mut is_text = true;
    while let octets @ [_, ..] = source.fill_buf().map_err(failed)? {
        is_text &= octets.iter().all(|it| it.is_ascii_graphic() || it.is_ascii_whitespace());
        let characters: Vec<_> =
            octets.iter().map(|&octet| Character { octet, is_flawed: false }).collect();
        analyzer.hear(0, &characters, Duration::ZERO);
        source.consume(characters.len());
    }
    analyzer.flush();
    if is_text && analyzer.noise_len() > analyzer.tally.octets / 2 {
        let cause = format!("{} is text, and not the line's own bytes", path.display());
        return Err(Problem::new(
            cause,
            "if it is hexadecimal, convert it with `xxd -r -p`; if the line itself carries text, use transparent mode",
        ));
    }
    Ok(analyzer)
}
