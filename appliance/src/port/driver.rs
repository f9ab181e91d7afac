//! Settings that a port's driver is known not to honour, as of Linux 6.12. The daemon finds most of
//! them when it reads its settings back, but not a modem line that never changes.

use std::path::Path;

use super::hardware::Hardware;
use super::spec::Spec;
use crate::config::Problem;
use crate::engine::Keying;
use crate::serial::Parity;

/// An 8250 divides its clock by 16, and then by at most 65535.
const MAX_CLOCK_DIVISOR: u32 = 16 * 0xFFFF;
/// As the driver states it on a Raspberry Pi 4, which has the fastest.
const MINI_UART_CLOCK_HZ: u32 = 1_000_000_000;
const USB_DRIVERS_WITH_RS485: [&str; 1] = ["xr_serial"];
/// They accept `CRTSCTS`, but go on emptying the chip when the kernel's buffer is full.
const USB_DRIVERS_WITHOUT_THROTTLE: [&str; 4] = ["pl2303", "ch341-uart", "f81232", "xr_serial"];

pub(super) fn unsupported_settings(hardware: &Hardware, node: &Path, spec: &Spec) -> Vec<Problem> {
    let Spec { format, wiring, .. } = spec;
    let is_rs485 = wiring.keying == Keying::Kernel;
    let mut problems = Vec::new();
    let mut note = |is_unsupported: bool, what: &str, fix: &str| {
        let cause = format!("{} is {what}", node.display());
        problems.extend(is_unsupported.then(|| Problem::new(cause, fix)));
    };
    if hardware.is_mini_uart() {
        let min_baud = hardware.clock_hz().unwrap_or(MINI_UART_CLOCK_HZ) / MAX_CLOCK_DIVISOR;
        let full_uart = "add `dtoverlay=disable-bt` to config.txt, reboot, and use /dev/serial0";
        for (is_unsupported, lack, fix) in [
            (format.parity != Parity::None, "parity", full_uart),
            (format.stop_bits > 1, "second stop bit", full_uart),
            (format.baud < min_baud, &format!("speed below {min_baud} baud"), full_uart),
            (wiring.senses_carrier || spec.follows_calls, "DCD", "use a USB adapter"),
        ] {
            note(
                is_unsupported,
                &format!("the Raspberry Pi's mini UART, which has no {lack}"),
                fix,
            );
        }
    }
    note(
        is_rs485
            && hardware.usb_adapter().is_some()
            && !hardware.has_driver(&USB_DRIVERS_WITH_RS485),
        "a USB adapter whose driver has no RS-485 mode",
        "set keying to none if the adapter switches by itself, or else to rts",
    );
    note(
        wiring.cts_timeout.is_some() && hardware.has_driver(&["cdc_acm"]),
        "a CDC-ACM device, whose driver always reports CTS",
        "replace cts_timeout_ms with a long enough rts_lead_ms, or use another adapter",
    );
    note(
        wiring.has_flow_control && hardware.has_driver(&USB_DRIVERS_WITHOUT_THROTTLE),
        "a USB adapter whose driver never drops RTS to stop a device",
        "use a built-in UART, or an adapter with an FTDI or CP210x chip",
    );
    if is_rs485 && hardware.has_driver(&["sc16is7xx"]) {
        let what = |lack| format!("an SC16IS7xx, whose RS-485 mode has no {lack}");
        let fix = "leave that setting out, or set keying to rts";
        note(!wiring.rts_tail.is_zero(), &what("rts_tail_ms"), fix);
        note(wiring.echo, &what("echo"), fix);
    }
    problems
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::super::mock_host::MockHost;
    use super::*;

    type Change = fn(&mut Spec);

    #[test]
    fn each_setting_is_named_only_for_a_driver_that_lacks_it() {
        let mock = MockHost::new();
        let mini_uart = mock.add_driven_uart("ttyS0", "bcm2835-aux-uart");
        mock.write("sys/class/tty/ttyS0/uartclk", "500000000\n");
        let (expander, full_uart) = (
            mock.add_driven_uart("ttySC0", "sc16is7xx"),
            mock.add_driven_uart("ttyAMA0", "uart-pl011"),
        );
        let [ftdi, exar, modem] = [("1-1", "ftdi_sio"), ("1-2", "xr_serial"), ("1-3", "cdc_acm")]
            .map(|(socket, driver)| {
                let node = mock.plug(driver, socket, 0, None);
                mock.link(&format!("sys/class/tty/{driver}/device/driver"), Path::new(driver));
                node
            });
        let causes = |node: &Path, keying, change: Change| {
            let (hardware, mut spec) = (Hardware::of(&mock.host, node).unwrap(), Spec::plain(600));
            spec.wiring.keying = keying;
            change(&mut spec);
            Vec::from_iter(
                unsupported_settings(&hardware, node, &spec).into_iter().map(|it| it.cause),
            )
        };
        let cases: [(&Path, Keying, Change, &str); 9] = [
            (&mini_uart, Keying::None, |it| it.format.parity = Parity::Odd, "no parity"),
            (&mini_uart, Keying::None, |it| it.format.stop_bits = 2, "no second stop bit"),
            (&mini_uart, Keying::None, |it| it.format.baud = 300, "below 476 baud"),
            (&mini_uart, Keying::None, |it| it.wiring.senses_carrier = true, "no DCD"),
            (&mini_uart, Keying::None, |it| it.follows_calls = true, "no DCD"),
            (&ftdi, Keying::Rts, |it| it.wiring.keying = Keying::Kernel, "no RS-485 mode"),
            (&modem, Keying::Rts, |it| it.wiring.cts_timeout = Some(Duration::MAX), "reports CTS"),
            (&expander, Keying::Kernel, |it| it.wiring.rts_tail = Duration::MAX, "no rts_tail_ms"),
            (&expander, Keying::Kernel, |it| it.wiring.echo = true, "no echo"),
        ];
        for (node, keying, change, words) in cases {
            assert!(
                matches!(&causes(node, keying, change)[..], [it] if it.ends_with(words)),
                "{words}"
            );
            assert!(causes(node, keying, |_| ()).is_empty(), "{words}");
            assert!([&full_uart, &exar].iter().all(|it| causes(it, keying, change).is_empty()));
        }
        let lacks = |node| causes(node, Keying::None, |it| it.wiring.has_flow_control = true).len();
        assert_eq!([&exar, &ftdi, &full_uart].map(|node| lacks(node.as_path())), [1, 0, 0]);
    }
}
