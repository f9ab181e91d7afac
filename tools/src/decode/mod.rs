//! `ssppctl decode`.

pub mod capture;
mod dump;
mod hex_text;
pub mod input;

use std::error::Error;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::PathBuf;

use sspp::inspect::{Entry, Inspector, Kind};
use sspp::{CryptoError, PresharedKey};
use sspp_appliance::config::{Config, Origin, key_file};
use sspp_appliance::keys::KeyRecord;
use sspp_appliance::scada::{Direction, ProtocolId, describe};

use crate::wording::{describe_frame, spaced_hex};
use capture::Capture;
use input::Format;

const OCTETS_PER_ROW: usize = 24;
/// Of a stretch of damage or noise, no more than this is shown.
const MAX_SHOWN_OCTETS: usize = 2 * OCTETS_PER_ROW;
const INDENT: &str = "            ";

#[derive(clap::Args)]
pub struct Arguments {
    /// A capture of the line, or one for each direction. Give - for standard input
    #[arg(value_name = "FILE", default_value = "-")]
    files: Vec<PathBuf>,
    /// Decrypt with the keys of this unit
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Decrypt with this key file; may be given more than once
    #[arg(long, value_name = "FILE")]
    key: Vec<PathBuf>,
    /// How the bytes are written
    #[arg(long, value_enum, ignore_case = true, default_value_t = Format::Auto)]
    format: Format,
}

fn add_keys(
    inspector: &mut Inspector,
    units: Option<(u16, u16)>,
    record: &KeyRecord,
) -> Result<(), CryptoError> {
    for key in [&record.key].into_iter().chain(record.next.as_ref().map(|next| &next.key)) {
        inspector.add_key(units, Box::new(PresharedKey::new(key)?));
    }
    Ok(())
}

pub fn run(arguments: &Arguments) -> Result<(), Box<dyn Error>> {
    let mut inspector = Inspector::default();
    let protocols = ProtocolId::every().map(|protocol| protocol.properties());
    inspector.protocol_names = protocols.map(|it| (it.wire_number, it.title)).collect();
    if let Some(path) = &arguments.config {
        let Config { settings, keys, .. } = Config::load(path)?;
        inspector.protocol = Some(settings.protocol.properties().wire_number);
        for (peer, file) in settings.peers.iter().zip(keys) {
            let units = (settings.session.address.get(), peer.address.get());
            add_keys(&mut inspector, Some(units), &file.record)?;
        }
    }
    for path in &arguments.key {
        add_keys(&mut inspector, None, &key_file::read(path, &Origin::file(path))?.1)?;
    }
    let captures = arguments.files.iter().map(|path| input::read(path, arguments.format));
    let captures = captures.collect::<Result<Vec<_>, _>>()?;
    inspector.learn(&captures.iter().map(|capture| &capture.octets[..]).collect::<Vec<_>>())?;

    let mut output = BufWriter::new(io::stdout().lock());
    let listed = captures.iter().try_for_each(|capture| {
        if captures.len() > 1 {
            writeln!(output, "{}:", capture.name)?;
        }
        list(capture, &inspector, &mut output)
    });
    match listed.and_then(|()| output.flush()) {
        // As with `| head`.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        other => Ok(other?),
    }
}

pub fn list(capture: &Capture, inspector: &Inspector, output: &mut impl Write) -> io::Result<()> {
    let (mut verified, mut unchecked, mut abandoned, mut damaged, mut noise_len) = (0, 0, 0, 0, 0);
    let protocol =
        ProtocolId::every().find(|it| Some(it.properties().wire_number) == inspector.protocol);
    writeln!(output, "  offset  message")?;
    for entry in inspector.entries(&capture.octets) {
        let entry = entry.map_err(io::Error::other)?;
        match entry.kind {
            Kind::Verified => verified += 1,
            Kind::Unchecked => unchecked += 1,
            Kind::Abandoned => abandoned += 1,
            Kind::Damaged => damaged += 1,
            Kind::Noise => noise_len += entry.octets.len(),
        }
        write_entry(&entry, capture, protocol, output)?;
    }
    writeln!(
        output,
        "{verified} verified, {unchecked} not checked, {abandoned} abandoned, {damaged} damaged, \
         {noise_len} noise bytes"
    )
}

/// The line's own protocol comes first, since a frame of IEC 101 may not show its address's length.
fn describe_if_frame(octets: &[u8], protocol: Option<ProtocolId>) -> Option<String> {
    let own = protocol.filter(|it| it.is_frame(octets, Direction::Request.into()));
    own.and_then(|it| it.describe(octets)).or_else(|| describe(octets))
}

fn write_entry(
    entry: &Entry,
    capture: &Capture,
    protocol: Option<ProtocolId>,
    output: &mut impl Write,
) -> io::Result<()> {
    let Entry { octets: range, kind, summary, payload } = entry;
    let (offset, octets) = (range.start, &capture.octets[range.clone()]);
    if matches!(kind, Kind::Damaged | Kind::Noise) {
        let line = capture.line_of(offset).map(|line| format!(", from line {line}"));
        let place = format!("{} bytes{}", octets.len(), line.unwrap_or_default());
        // Noise of one octet can be the single character of IEC 101.
        match (kind, describe_if_frame(octets, protocol).filter(|_| octets.len() > 1)) {
            (Kind::Damaged, _) => writeln!(output, "{offset:8}  DAMAGED ({place}): {summary}")?,
            (_, Some(frame)) => writeln!(output, "{offset:8}  PLAINTEXT ({place}): {frame}")?,
            (_, None) => writeln!(output, "{offset:8}  NOISE ({place}): {summary}")?,
        }
        write_hex(&octets[..octets.len().min(MAX_SHOWN_OCTETS)], output)?;
        return if octets.len() > MAX_SHOWN_OCTETS {
            writeln!(output, "{INDENT}...")
        } else {
            Ok(())
        };
    }
    writeln!(output, "{offset:8}  {summary}")?;
    let Some(payload) = payload else { return Ok(()) };
    if let Some(stream) = protocol.filter(|it| it.properties().is_stream && *kind == Kind::Verified)
    {
        let grammar = stream.grammar(Direction::Request);
        let (pause, octets) = (grammar.pause(payload), grammar.unpack(payload).unwrap_or_default());
        let (ms, text) = (pause.as_millis(), describe_frame(&octets, stream));
        writeln!(output, "{INDENT}{} bytes after a pause of {ms} ms: {text}", octets.len())?;
        return write_hex(&octets, output);
    }
    match describe_if_frame(payload, protocol) {
        Some(frame) => writeln!(output, "{INDENT}{frame}")?,
        None if *kind == Kind::Verified => {
            writeln!(output, "{INDENT}no DNP3, Modbus or IEC 101 frame")?
        }
        // It is ciphertext.
        None => return Ok(()),
    }
    write_hex(payload, output)
}

fn write_hex(octets: &[u8], output: &mut impl Write) -> io::Result<()> {
    octets
        .chunks(OCTETS_PER_ROW)
        .try_for_each(|row| writeln!(output, "{INDENT}{}", spaced_hex(row)))
}
