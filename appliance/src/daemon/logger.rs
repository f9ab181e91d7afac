//! Where log lines go: to the journal with their fields, or else to standard error. Either way a
//! line is dropped rather than stall traffic behind a stuck reader.

use std::io::{self, Write};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use log::kv::{self, Key, Value, VisitSource};
use log::{Level, LevelFilter, Log, Metadata, Record};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use systemd_journal_logger::{JournalLog, connected_to_journal};

/// A line for each site of a large line.
const MAX_WAITING_LINES: usize = 512;
const MAX_FLUSH_TIME: Duration = Duration::from_secs(1);

struct StderrOrNothing;

impl Write for StderrOrNothing {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut stderr = io::stderr();
        let mut writable = [PollFd::new(&stderr, PollFlags::OUT)];
        poll(&mut writable, Some(&Timespec::default()))?;
        if writable.iter().any(|fd| fd.revents() == PollFlags::OUT) {
            stderr.write_all(line)?;
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Default)]
struct Fields(Vec<(String, String)>);

impl<'a> VisitSource<'a> for Fields {
    fn visit_pair(&mut self, key: Key<'a>, value: Value<'a>) -> Result<(), kv::Error> {
        self.0.push((key.to_string(), value.to_string()));
        Ok(())
    }
}

enum Entry {
    Line(Level, String, Fields),
    Flush(SyncSender<()>),
}

/// A thread of its own does the waiting.
struct Journal(SyncSender<Entry>);

impl Journal {
    fn start() -> io::Result<Self> {
        let journal = JournalLog::new()?;
        let (sender, entries) = sync_channel(MAX_WAITING_LINES);
        let write = move |entry| match entry {
            Entry::Line(level, text, Fields(fields)) => {
                let (mut record, fields) = (Record::builder(), fields.as_slice());
                record.level(level).target("ssppd").key_values(&fields);
                journal.journal_send(&record.args(format_args!("{text}")).build()).ok();
            }
            Entry::Flush(done) => drop(done),
        };
        super::system::spawn("journal", move || {
            // The main thread warns if a key stays in reach.
            super::confine::forbid_files().ok();
            entries.into_iter().for_each(write);
        })?;
        Ok(Self(sender))
    }
}

impl Log for Journal {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn log(&self, record: &Record) {
        let mut fields = Fields::default();
        record.key_values().visit(&mut fields).ok();
        self.0.try_send(Entry::Line(record.level(), record.args().to_string(), fields)).ok();
    }

    fn flush(&self) {
        let (done, waiting) = sync_channel(0);
        if self.0.try_send(Entry::Flush(done)).is_ok() {
            waiting.recv_timeout(MAX_FLUSH_TIME).ok();
        }
    }
}

pub fn start_logging(level: LevelFilter) {
    if let Some(Ok(journal)) = connected_to_journal().then(Journal::start) {
        log::set_boxed_logger(Box::new(journal)).ok();
        return log::set_max_level(level);
    }
    let mut builder = env_logger::Builder::new();
    builder.filter_level(level).format_target(false).format_timestamp_millis();
    // The journal adds its own timestamps.
    if std::env::var_os("JOURNAL_STREAM").is_some() {
        builder.format_timestamp(None);
    }
    builder.target(env_logger::Target::Pipe(Box::new(StderrOrNothing))).init();
}
