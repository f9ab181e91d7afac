//! What the daemon needs of an open port, whatever it is made of.

use std::time::Duration;
use std::{fmt, io};

use super::spec::Spec;
use crate::engine::{Inputs, Outputs};

/// No call waits. After any error it is of no more use. The defaults are for a port with no modem
/// lines.
pub(crate) trait Transport: fmt::Display {
    /// Returns what has arrived, which may be nothing.
    fn read<'a>(&mut self, buffer: &'a mut [u8]) -> io::Result<&'a [u8]>;

    /// Returns whether the port took it all. The rest is not kept: it would only go stale.
    fn write(&mut self, octets: &[u8]) -> io::Result<bool>;

    /// Never after transmitting: a quick device has begun its answer by then.
    fn discard_input(&mut self) -> io::Result<()>;

    fn discard_output(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// Its descriptor has hung up. That is an error, unless `read` will say why.
    fn on_hang_up(&mut self) -> io::Result<()>;

    /// For a port that can itself hold octets back.
    fn set_max_delay(&mut self, _: Duration) -> io::Result<()> {
        Ok(())
    }

    /// Takes a new speed, framing or keying times. It can still be used after an error.
    fn retune(&mut self, _: &Spec) -> io::Result<()> {
        Ok(())
    }

    fn inputs(&self) -> io::Result<Inputs> {
        Ok(Inputs::default())
    }

    fn set_outputs(&mut self, _: Outputs) -> io::Result<()> {
        Ok(())
    }

    fn is_keyed(&self) -> bool {
        false
    }

    /// Cuts short the burst, if there is one.
    fn unkey(&mut self) -> io::Result<()> {
        Ok(())
    }
}
