//! A port's terminal modes: made raw, and read back.

use std::io;
use std::os::fd::BorrowedFd;

use rustix::termios::{
    self, ControlModes, InputModes, LocalModes, OptionalActions, OutputModes, Termios,
};

use crate::serial::{Parity, SerialFormat};

/// A driver reports the nearest speed that it can make. One part in this many is near enough.
const BAUD_ERROR_DIVISOR: u32 = 50;

/// Whatever its last user left.
pub(super) fn make_raw(port: BorrowedFd) -> io::Result<()> {
    let mut modes = termios::tcgetattr(port)?;
    modes.make_raw();
    modes.input_modes = InputModes::empty();
    // libserialport's "no flow control" leaves CRTSCTS set, and without CTS nothing would leave.
    modes.control_modes -= ControlModes::CRTSCTS | ControlModes::CMSPAR;
    // With HUPCL the kernel drops RTS and DTR however we die.
    modes.control_modes |= ControlModes::CLOCAL | ControlModes::CREAD | ControlModes::HUPCL;
    Ok(termios::tcsetattr(port, OptionalActions::Now, &modes)?)
}

/// Those with a wrong parity or stop bit.
pub(super) fn drop_damaged_characters(port: BorrowedFd) -> io::Result<()> {
    let mut modes = termios::tcgetattr(port)?;
    modes.input_modes |= InputModes::INPCK | InputModes::IGNPAR;
    Ok(termios::tcsetattr(port, OptionalActions::Now, &modes)?)
}

/// The driver then sends only while CTS is on, and drops RTS when we leave its input unread.
pub(super) fn use_flow_control(port: BorrowedFd) -> io::Result<()> {
    let mut modes = termios::tcgetattr(port)?;
    modes.control_modes |= ControlModes::CRTSCTS;
    termios::tcsetattr(port, OptionalActions::Now, &modes)?;
    let is_kept = termios::tcgetattr(port)?.control_modes.contains(ControlModes::CRTSCTS);
    is_kept.then_some(()).ok_or_else(|| io::Error::other("its driver does not have it"))
}

/// Undoes `HUPCL`, for a transmitter that a drop of RTS would turn on.
pub(super) fn keep_rts_at_close(port: BorrowedFd) -> io::Result<()> {
    let mut modes = termios::tcgetattr(port)?;
    modes.control_modes -= ControlModes::HUPCL;
    Ok(termios::tcsetattr(port, OptionalActions::Now, &modes)?)
}

/// A driver drops what it cannot do without an error, as the Raspberry Pi's mini UART does parity.
pub(super) fn read_back(port: BorrowedFd, wanted: SerialFormat) -> io::Result<()> {
    match mismatch(&termios::tcgetattr(port)?, wanted) {
        Some(chosen) => Err(io::Error::other(format!("its driver chose {chosen}"))),
        None => Ok(()),
    }
}

/// For a port that is in use, which libserialport would have to open again.
pub(super) fn set_format(port: BorrowedFd, format: SerialFormat) -> io::Result<()> {
    let mut modes = termios::tcgetattr(port)?;
    modes.set_speed(format.baud)?;
    modes.control_modes.set(ControlModes::PARENB, format.parity != Parity::None);
    modes.control_modes.set(ControlModes::PARODD, format.parity == Parity::Odd);
    modes.control_modes.set(ControlModes::CSTOPB, format.stop_bits == 2);
    termios::tcsetattr(port, OptionalActions::Now, &modes)?;
    let chosen = other_format(&termios::tcgetattr(port)?, format);
    chosen.map_or(Ok(()), |chosen| Err(io::Error::other(format!("its driver chose {chosen}"))))
}

/// The speed and framing, if they are not those wanted.
pub(super) fn other_format(modes: &Termios, wanted: SerialFormat) -> Option<String> {
    let (baud, framing) = (modes.output_speed(), framing(modes.control_modes));
    let is_near = baud.abs_diff(wanted.baud) <= wanted.baud / BAUD_ERROR_DIVISOR;
    (!is_near || framing != wanted.framing()).then(|| format!("{baud} {framing}"))
}

fn mismatch(modes: &Termios, wanted: SerialFormat) -> Option<String> {
    if let Some(format) = other_format(modes, wanted) {
        return Some(format);
    }
    let has = |flag| modes.control_modes.contains(flag);
    let edits = LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG;
    let is_cooked = modes.local_modes.intersects(edits)
        || modes.output_modes.contains(OutputModes::OPOST)
        || modes.input_modes.intersects(!InputModes::IGNPAR);
    let faults = [
        (has(ControlModes::CRTSCTS), "RTS/CTS flow control"),
        (!has(ControlModes::CREAD), "not to receive"),
        (!has(ControlModes::CLOCAL), "to hang up without a carrier"),
        (!has(ControlModes::HUPCL), "to keep RTS on after a close"),
        (is_cooked, "a mode that is not raw"),
    ];
    faults.into_iter().find(|&(is_so, _)| is_so).map(|(_, what)| what.to_owned())
}

/// As in `8N1`.
fn framing(modes: ControlModes) -> String {
    let sizes = [(ControlModes::CS5, 5), (ControlModes::CS6, 6), (ControlModes::CS7, 7)];
    let size = sizes.into_iter().find(|&(size, _)| modes & ControlModes::CSIZE == size);
    let parity = match (modes.contains(ControlModes::CMSPAR), modes.contains(ControlModes::PARODD))
    {
        _ if !modes.contains(ControlModes::PARENB) => 'N',
        (false, false) => 'E',
        (false, true) => 'O',
        (true, false) => 'S',
        (true, true) => 'M',
    };
    let stop_bits = 1 + u8::from(modes.contains(ControlModes::CSTOPB));
    format!("{}{parity}{stop_bits}", size.map_or(8, |(_, bits)| bits))
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;

    use rustix::pty::{OpenptFlags, openpt};

    use super::*;
    use crate::serial::Parity;

    const WANTED: SerialFormat = SerialFormat { baud: 9600, parity: Parity::Even, stop_bits: 1 };

    fn mismatch_after(change: impl Fn(&mut Termios)) -> Option<String> {
        let pty = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        make_raw(pty.as_fd()).unwrap();
        let mut modes = termios::tcgetattr(&pty).unwrap();
        modes.set_speed(WANTED.baud).unwrap();
        modes.control_modes |= ControlModes::PARENB;
        change(&mut modes);
        mismatch(&modes, WANTED)
    }

    #[test]
    fn a_speed_may_be_two_percent_out() {
        assert_eq!(mismatch_after(|modes| modes.set_speed(9615).unwrap()), None);
        assert_eq!(mismatch_after(|modes| modes.set_speed(9800).unwrap()).unwrap(), "9800 8E1");
    }

    #[test]
    fn whatever_the_driver_changes_is_named() {
        for (flipped, named) in [
            (ControlModes::PARENB, "9600 8N1"),
            (ControlModes::PARODD, "9600 8O1"),
            (ControlModes::CMSPAR, "9600 8S1"),
            (ControlModes::CSTOPB, "9600 8E2"),
            (ControlModes::CS8 ^ ControlModes::CS7, "9600 7E1"),
            (ControlModes::CRTSCTS, "RTS/CTS flow control"),
            (ControlModes::HUPCL, "to keep RTS on after a close"),
        ] {
            assert_eq!(mismatch_after(|modes| modes.control_modes ^= flipped).unwrap(), named);
        }
        assert!(mismatch_after(|modes| modes.input_modes |= InputModes::ISTRIP).is_some());
    }
}
