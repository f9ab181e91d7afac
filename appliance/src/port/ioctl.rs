//! The serial driver's requests that neither libserialport nor rustix makes.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_uint};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

const TIOCSER_TEMT: c_uint = 1;
const ASYNC_LOW_LATENCY: c_int = 1 << 13;

/// The kernel's `serial_rs485`.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Rs485 {
    pub flags: u32,
    pub lead_ms: u32,
    pub tail_ms: u32,
    pub reserved: [u32; 5],
}

/// The kernel's `serial_struct`. The rest is passed back as it came, and has room to spare.
#[repr(C)]
#[derive(Default)]
struct SerialInfo {
    type_line_port_and_irq: [c_int; 4],
    flags: c_int,
    rest: [u64; 16],
}

/// # Safety
/// The request must touch no more than a `T`, and any bits must make a valid `T`.
unsafe fn exchange<T>(port: BorrowedFd, request: libc::Ioctl, mut value: T) -> io::Result<T> {
    loop {
        // SAFETY: the descriptor is open, and the caller guarantees the rest.
        if unsafe { libc::ioctl(port.as_raw_fd(), request, &raw mut value) } >= 0 {
            return Ok(value);
        }
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
}

/// As `TIOCM_` bits.
pub(super) fn modem_lines(port: BorrowedFd) -> io::Result<c_int> {
    // SAFETY: it writes an int.
    unsafe { exchange(port, libc::TIOCMGET, 0) }
}

/// libserialport would set the speed and framing again too, which can spoil a character.
pub(super) fn set_modem_line(port: BorrowedFd, line: c_int, is_on: bool) -> io::Result<()> {
    // SAFETY: both read an int.
    unsafe { exchange(port, if is_on { libc::TIOCMBIS } else { libc::TIOCMBIC }, line) }.map(drop)
}

pub(super) fn is_draining(port: BorrowedFd) -> io::Result<bool> {
    // SAFETY: it writes an int.
    let queued: c_int = unsafe { exchange(port, libc::TIOCOUTQ, 0) }?;
    // SAFETY: it writes an unsigned int. Most USB drivers refuse it.
    let status = || unsafe { exchange::<c_uint>(port, libc::TIOCSERGETLSR, 0) };
    Ok(queued > 0 || status().is_ok_and(|status| status & TIOCSER_TEMT == 0))
}

pub(super) fn ask_for_low_latency(port: BorrowedFd) -> io::Result<()> {
    // SAFETY: it writes a `serial_struct`, which is smaller.
    let mut info = unsafe { exchange(port, libc::TIOCGSERIAL, SerialInfo::default()) }?;
    info.flags |= ASYNC_LOW_LATENCY;
    // SAFETY: it reads a `serial_struct`.
    unsafe { exchange(port, libc::TIOCSSERIAL, info) }.map(drop)
}

pub(super) fn rs485(port: BorrowedFd) -> io::Result<Rs485> {
    // SAFETY: it writes a `serial_rs485`.
    unsafe { exchange(port, libc::TIOCGRS485, Rs485::default()) }
}

pub(super) fn set_rs485(port: BorrowedFd, mode: Rs485) -> io::Result<()> {
    // SAFETY: it reads and writes a `serial_rs485`.
    unsafe { exchange(port, libc::TIOCSRS485, mode) }.map(drop)
}
