//! Real UARTs, through libserialport.

#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_void};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{self, NonNull};

use crate::serial::{Parity, SerialFormat};

const SP_OK: c_int = 0;
const SP_ERR_FAIL: c_int = -2;
const SP_MODE_READ_WRITE: c_int = 3;
const SP_FLOWCONTROL_NONE: c_int = 0;

#[repr(C)]
struct SpPort {
    _opaque: [u8; 0],
}

type Setter = unsafe extern "C" fn(*mut SpPort, c_int) -> c_int;

#[link(name = "serialport")]
unsafe extern "C" {
    fn sp_get_port_by_name(name: *const c_char, port: *mut *mut SpPort) -> c_int;
    fn sp_free_port(port: *mut SpPort);
    fn sp_open(port: *mut SpPort, mode: c_int) -> c_int;
    fn sp_close(port: *mut SpPort) -> c_int;
    fn sp_get_port_handle(port: *const SpPort, handle: *mut c_void) -> c_int;
    fn sp_set_baudrate(port: *mut SpPort, baud: c_int) -> c_int;
    fn sp_set_bits(port: *mut SpPort, bits: c_int) -> c_int;
    fn sp_set_parity(port: *mut SpPort, parity: c_int) -> c_int;
    fn sp_set_stopbits(port: *mut SpPort, stop_bits: c_int) -> c_int;
    fn sp_set_flowcontrol(port: *mut SpPort, flow_control: c_int) -> c_int;
}

fn check(code: c_int) -> io::Result<()> {
    match code {
        SP_OK => Ok(()),
        SP_ERR_FAIL => Err(io::Error::last_os_error()),
        _ => Err(io::Error::other("libserialport does not support it")),
    }
}

pub(super) struct Uart {
    port: NonNull<SpPort>,
    descriptor: RawFd,
}

impl Uart {
    pub fn open(path: &Path) -> io::Result<Self> {
        // libserialport looks the name up in sysfs, where a symbolic link's name is unknown.
        let name = CString::new(path.canonicalize()?.as_os_str().as_bytes())?;
        let mut port = ptr::null_mut();
        // SAFETY: `name` ends in NUL, and `port` is a place for the result.
        check(unsafe { sp_get_port_by_name(name.as_ptr(), &mut port) })?;
        let port = NonNull::new(port).ok_or(io::ErrorKind::NotFound)?;
        let mut uart = Self { port, descriptor: -1 };
        // SAFETY: the port is live until `uart` is dropped.
        check(unsafe { sp_open(port.as_ptr(), SP_MODE_READ_WRITE) })?;
        // SAFETY: as above; and on Unix the handle is an `int`.
        check(unsafe { sp_get_port_handle(port.as_ptr(), (&raw mut uart.descriptor).cast()) })?;
        Ok(uart)
    }

    pub fn configure(&self, format: SerialFormat) -> io::Result<()> {
        let parity = match format.parity {
            Parity::None => 0,
            Parity::Odd => 1,
            Parity::Even => 2,
        };
        let settings: [(Setter, c_int); 5] = [
            (sp_set_baudrate, c_int::try_from(format.baud).map_err(io::Error::other)?),
            (sp_set_bits, 8),
            (sp_set_parity, parity),
            (sp_set_stopbits, format.stop_bits.into()),
            (sp_set_flowcontrol, SP_FLOWCONTROL_NONE),
        ];
        // SAFETY: the port is live and open, and each function checks its value.
        settings.into_iter().try_for_each(|(set, to)| check(unsafe { set(self.port.as_ptr(), to) }))
    }
}

impl AsFd for Uart {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: `open` returns only with an open descriptor, and only `drop` closes it.
        unsafe { BorrowedFd::borrow_raw(self.descriptor) }
    }
}

impl Drop for Uart {
    fn drop(&mut self) {
        // SAFETY: the port is live and never used again. Closing an unopened one does nothing.
        unsafe {
            sp_close(self.port.as_ptr());
            sp_free_port(self.port.as_ptr());
        }
    }
}
