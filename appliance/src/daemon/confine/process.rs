//! Starting and ending the key and port processes.

#![allow(unsafe_code)]

use std::io;

use rustix::process::Pid;

/// Returns the child's id to the parent. Unlike running the program again, this works under an
/// emulator, and after an upgrade has replaced the file.
pub fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: the daemon calls this before it starts a thread, so no lock can be held in the child.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        id => Ok(Pid::from_raw(id)),
    }
}

/// Without OpenSSL's exit handlers, which would pull its state from under the other thread.
pub fn exit_at_once() -> ! {
    // SAFETY: it takes no pointer, and does not return.
    unsafe { libc::_exit(0) }
}
