//! The control socket. Each client has a thread, so none can hold up the event loop.

use std::fs::{self, DirBuilder};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::Mode;

use super::mailbox::{Answer, MailboxSender, Message, Question};
use super::{change_log, system};
use crate::control::status::Status;
use crate::control::{self, MAX_REQUEST_BYTES, Reply, Request};
use crate::version::Build;

const MAX_CLIENTS: usize = 16;
/// For a client to ask, or to make room for a reply.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(5);
/// A monitor may be this many lines behind.
const MAX_WAITING_ANSWERS: usize = 256;
const HANGUP_CHECK_INTERVAL: Duration = Duration::from_secs(1);
const MAX_PROBES: usize = 4;
const MAX_PROBING_TIME: Duration = Duration::from_secs(6);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Only this user, and root, can connect.
pub(super) fn bind(path: &Path) -> io::Result<UnixListener> {
    if control::connect(path).is_ok() {
        return Err(io::Error::other("another ssppd is using it"));
    }
    if fs::symlink_metadata(path).is_ok_and(|left| left.file_type().is_socket()) {
        fs::remove_file(path)?;
    }
    if let Some(folder) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o755).create(folder)?;
    }
    let mask = rustix::process::umask(Mode::from_raw_mode(0o177));
    let listener = control::with_short_path(path, |path| UnixListener::bind(path));
    rustix::process::umask(mask);
    listener
}

pub(super) fn start(listener: UnixListener, sender: MailboxSender, build: Build) -> io::Result<()> {
    let sender = Arc::new(sender);
    let accept = move |stream: io::Result<UnixStream>| {
        let Ok(stream) = stream else { return std::thread::sleep(ACCEPT_PAUSE) };
        let client = Client { stream, sender: Arc::clone(&sender), build };
        if Arc::strong_count(&sender) > MAX_CLIENTS + 1 {
            client.reply(&Reply::Failed("ssppd has too many clients".into())).ok();
        } else {
            system::spawn("client", move || drop(client.serve())).ok();
        }
    };
    system::spawn("control", move || listener.incoming().for_each(accept))
}

struct Client {
    stream: UnixStream,
    sender: Arc<MailboxSender>,
    build: Build,
}

impl Client {
    fn reply(&self, reply: &Reply) -> io::Result<()> {
        let mut line = serde_json::to_vec(reply)?;
        line.push(b'\n');
        (&self.stream).write_all(&line)
    }

    fn ask(&self, question: Question) -> Receiver<Answer> {
        let (sender, answers) = sync_channel(MAX_WAITING_ANSWERS);
        self.sender.post(Message::Question(question, sender));
        answers
    }

    fn has_gone(&self) -> bool {
        let mut stream = [PollFd::new(&self.stream, PollFlags::empty())];
        poll(&mut stream, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
    }

    fn serve(&self) -> io::Result<()> {
        self.stream.set_read_timeout(Some(CLIENT_TIMEOUT))?;
        let mut line = Vec::new();
        BufReader::new((&self.stream).take(MAX_REQUEST_BYTES)).read_until(b'\n', &mut line)?;
        let request = match Request::parse(&line) {
            Ok(request) => request,
            Err(why) => return self.reply(&Reply::Failed(why)),
        };
        change_log::log_request(&request, &self.stream);
        if request == (Request::Status { probes: true }) {
            self.probe();
        }
        // A monitor may be paused in a pager, and there are only a few.
        let is_monitor = matches!(request, Request::Monitor { .. });
        self.stream.set_write_timeout(Some(CLIENT_TIMEOUT).filter(|_| !is_monitor))?;
        let answers = self.ask(Question::Request(request));
        loop {
            match answers.recv_timeout(HANGUP_CHECK_INTERVAL) {
                Ok(Answer::Reply(reply)) => self.reply(&reply)?,
                Ok(Answer::Health(config, health, ports, reload_refusal, backup)) => {
                    let status = Status::new(&config, &health, ports, system::date().as_secs());
                    let (backup, build) = (backup.map(|it| *it), Some(self.build.to_string()));
                    let status = Status { build, reload_refusal, backup, ..status };
                    self.reply(&Reply::Status(status.into()))?;
                }
                Ok(Answer::Nothing) => {}
                Err(RecvTimeoutError::Timeout) if !self.has_gone() => {}
                Err(_) => break,
            }
        }
        if is_monitor {
            drop(answers);
            self.ask(Question::MonitorGone);
        }
        Ok(())
    }

    fn probe(&self) {
        let gives_up_at = Instant::now() + MAX_PROBING_TIME;
        for _ in 0..MAX_PROBES {
            let time_left = gives_up_at.saturating_duration_since(Instant::now());
            if self.ask(Question::Probe).recv_timeout(time_left).is_err() {
                return;
            }
        }
    }
}
