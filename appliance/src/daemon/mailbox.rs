//! How other threads, and SIGHUP, get the event loop's attention.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel};

use signal_hook::consts::SIGHUP;

use super::keyholder::Response;
use crate::config::Config;
use crate::control::status::{BackupStatus, PortStatus};
use crate::control::{Reply, Request};
use crate::engine::UnitHealth;

pub(super) enum Question {
    Request(Request),
    /// It is answered only if a site was pinged.
    Probe,
    MonitorGone,
}

pub(super) enum Answer {
    Reply(Reply),
    /// For the client's thread to put into words. The text is why a reload was refused.
    Health(Arc<Config>, UnitHealth, [PortStatus; 2], Option<String>, Option<Box<BackupStatus>>),
    /// Only to see whether the client is there.
    Nothing,
}

/// Leads back to a client's thread.
pub(super) type ReplyChannel = SyncSender<Answer>;

pub(super) enum Message {
    Question(Question, ReplyChannel),
    Keys(Response),
    Hangup,
}

/// Each thread has only a message or two out at a time, which bounds the queue.
#[derive(Clone)]
pub(super) struct MailboxSender {
    messages: Sender<Message>,
    wakeup: Arc<UnixStream>,
}

impl MailboxSender {
    pub fn post(&self, message: Message) {
        // An error means that the loop has ended.
        self.messages.send(message).ok();
        self.wake();
    }

    pub fn wake(&self) {
        // With a full socket, the loop will wake anyway.
        (&*self.wakeup).write_all(&[0]).ok();
    }
}

pub(super) struct Mailbox {
    messages: Receiver<Message>,
    wakeup: UnixStream,
    has_hangup: Arc<AtomicBool>,
}

impl Mailbox {
    pub fn new() -> io::Result<(Self, MailboxSender)> {
        let ((wakeup, waker), (sender, messages)) = (UnixStream::pair()?, channel());
        wakeup.set_nonblocking(true)?;
        waker.set_nonblocking(true)?;
        let has_hangup = Arc::default();
        signal_hook::flag::register(SIGHUP, Arc::clone(&has_hangup))?;
        signal_hook::low_level::pipe::register(SIGHUP, waker.try_clone()?)?;
        Ok((
            Self { messages, wakeup, has_hangup },
            MailboxSender { messages: sender, wakeup: waker.into() },
        ))
    }

    /// Readable when there are messages.
    pub fn wakeup(&self) -> BorrowedFd<'_> {
        self.wakeup.as_fd()
    }

    pub fn take_messages(&mut self) -> Vec<Message> {
        drop(self.wakeup.read(&mut [0; 256]));
        let hangup = self.has_hangup.swap(false, Ordering::SeqCst).then_some(Message::Hangup);
        self.messages.try_iter().chain(hangup).collect()
    }
}
