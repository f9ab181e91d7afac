//! What passes between the daemon's processes: lines of JSON, and descriptors.

use std::io::{self, BufRead, IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

const ANCILLARY_LEN: usize = rustix::cmsg_space!(ScmRights(1));

pub(super) fn send(mut socket: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    socket.write_all(&line)
}

pub(super) fn receive<T: DeserializeOwned>(socket: impl BufRead, max_bytes: u64) -> io::Result<T> {
    let mut line = Vec::new();
    if socket.take(max_bytes).read_until(b'\n', &mut line)? == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(serde_json::from_slice(&line)?)
}

/// It goes with `octets`, of which there must be some. They are sent even with no descriptor.
pub(super) fn send_descriptor(
    socket: &UnixStream,
    octets: &[u8],
    descriptor: Option<BorrowedFd>,
) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); ANCILLARY_LEN];
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    ancillary.push(SendAncillaryMessage::ScmRights(descriptor.as_slice()));
    retry_on_intr(|| sendmsg(socket, &[IoSlice::new(octets)], &mut ancillary, SendFlags::empty()))?;
    Ok(())
}

pub(super) fn receive_descriptor<'a>(
    socket: &UnixStream,
    buffer: &'a mut [u8],
) -> io::Result<(&'a [u8], Option<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); ANCILLARY_LEN];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    let mut buffers = [IoSliceMut::new(buffer)];
    let received =
        retry_on_intr(|| recvmsg(socket, &mut buffers, &mut ancillary, RecvFlags::CMSG_CLOEXEC))?;
    let descriptor = ancillary.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    Ok((buffer.get(..received.bytes).unwrap_or_default(), descriptor))
}
