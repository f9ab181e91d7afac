//! How other threads, and SIGHUP, get the event loop's attention.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel};

use signal_hook::consts::SIGHUP;

use super::keyholder::News;
use super::operator::{Answer, Question};

pub(super) enum Letter {
    Question(Question, SyncSender<Answer>),
    Keys(News),
    Hangup,
}

/// Each thread has only a letter or two out at a time, which bounds the queue.
#[derive(Clone)]
pub(super) struct Postbox {
    letters: Sender<Letter>,
    bell: Arc<UnixStream>,
}

impl Postbox {
    pub fn post(&self, letter: Letter) {
        // Either fails only when the loop has ended, or is sure to wake.
        self.letters.send(letter).ok();
        (&*self.bell).write_all(&[0]).ok();
    }
}

pub(super) struct Inbox {
    letters: Receiver<Letter>,
    bell: UnixStream,
    has_hangup: Arc<AtomicBool>,
}

impl Inbox {
    pub fn new() -> io::Result<(Self, Postbox)> {
        let ((bell, ringer), (sender, letters)) = (UnixStream::pair()?, channel());
        bell.set_nonblocking(true)?;
        ringer.set_nonblocking(true)?;
        let has_hangup = Arc::default();
        signal_hook::flag::register(SIGHUP, Arc::clone(&has_hangup))?;
        signal_hook::low_level::pipe::register(SIGHUP, ringer.try_clone()?)?;
        Ok((Self { letters, bell, has_hangup }, Postbox { letters: sender, bell: ringer.into() }))
    }

    /// Readable when there are letters.
    pub fn bell(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }

    pub fn take_letters(&mut self) -> Vec<Letter> {
        drop(self.bell.read(&mut [0; 256]));
        let hangup = self.has_hangup.swap(false, Ordering::SeqCst).then_some(Letter::Hangup);
        self.letters.try_iter().chain(hangup).collect()
    }
}
