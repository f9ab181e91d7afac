//! The receiving half of a unit's port, which hands octets over in batches. Both clocks use it.

use std::time::Duration;

use sspp::Instant;

/// The levels and times are those that Linux's drivers set: `8250_port.c`, `amba-pl011.c` and
/// `ftdi_sio.c`. Each driver empties the whole FIFO at an interrupt.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Uart {
    /// Hands over each octet at its stop bit
    #[default]
    Ideal,
    #[value(name = "16550a")]
    #[serde(rename = "16550a")]
    Ns16550a,
    /// With `rx_trig_bytes` at 1
    #[value(name = "16550a-lowered")]
    #[serde(rename = "16550a-lowered")]
    Ns16550aLowered,
    Pl011,
    Ftdi,
    /// With its latency timer at 1 ms
    FtdiLowered,
}

enum Timeout {
    /// From the last octet.
    Quiet(Duration),
    /// From the last batch, even an empty one.
    Periodic(Duration),
}

pub(crate) struct Fifo {
    trigger_len: usize,
    timeout: Timeout,
    held: Vec<u8>,
    due_at: Instant,
}

impl Fifo {
    pub fn new(uart: Uart, character: Duration) -> Self {
        let (trigger_len, timeout) = match uart {
            Uart::Ideal | Uart::Ns16550aLowered => (1, Timeout::Quiet(character * 4)),
            Uart::Ns16550a => (8, Timeout::Quiet(character * 4)),
            // 32 bit times.
            Uart::Pl011 => (16, Timeout::Quiet(character * 32 / 10)),
            // A USB packet of 64 has two octets of status.
            Uart::Ftdi => (62, Timeout::Periodic(Duration::from_millis(16))),
            Uart::FtdiLowered => (62, Timeout::Periodic(Duration::from_millis(1))),
        };
        Self { trigger_len, timeout, held: Vec::new(), due_at: Instant::ORIGIN }
    }

    pub fn due_at(&self) -> Option<Instant> {
        (!self.held.is_empty()).then_some(self.due_at)
    }

    /// Takes the octets that have just arrived, and returns those that are handed over now.
    pub fn pass(
        &mut self,
        arrived: impl Iterator<Item = u8>,
        now: Instant,
    ) -> impl Iterator<Item = u8> {
        for octet in arrived {
            self.due_at = match self.timeout {
                _ if (self.held.len() + 1).is_multiple_of(self.trigger_len) => now,
                Timeout::Quiet(quiet) => now + quiet,
                Timeout::Periodic(period) if self.held.len().is_multiple_of(self.trigger_len) => {
                    let ticks = now.since(self.due_at).as_nanos() / period.as_nanos() + 1;
                    self.due_at + Duration::from_nanos((ticks * period.as_nanos()) as u64)
                }
                Timeout::Periodic(_) => self.due_at,
            };
            self.held.push(octet);
        }
        // The real clock can bring several at once, which must not change the batches.
        let len = if self.due_at <= now {
            self.held.len()
        } else {
            self.held.len() / self.trigger_len * self.trigger_len
        };
        self.held.drain(..len)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The time in µs and the length of each batch, for a burst with an octet every `character_us`.
    fn batches(uart: Uart, character_us: u64, len: u64) -> Vec<(u64, usize)> {
        let mut fifo = Fifo::new(uart, Duration::from_micros(character_us));
        let batch = |us: u64| {
            let arrives = us.is_multiple_of(character_us) && us <= len * character_us;
            let now = Instant::ORIGIN + Duration::from_micros(us);
            (us, fifo.pass(arrives.then_some(0).into_iter(), now).count())
        };
        (1..50_000).map(batch).filter(|&(_, len)| len > 0).collect()
    }

    #[test]
    fn each_kind_hands_over_at_its_level_or_its_timeout() {
        assert_eq!(batches(Uart::Ideal, 1000, 2), [(1000, 1), (2000, 1)]);
        assert_eq!(batches(Uart::Ns16550a, 1000, 18), [(8000, 8), (16_000, 8), (22_000, 2)]);
        assert_eq!(batches(Uart::Pl011, 1000, 18), [(16_000, 16), (21_200, 2)]);
        assert_eq!(batches(Uart::Ftdi, 1500, 18), [(16_000, 10), (32_000, 8)]);
        assert_eq!(batches(Uart::Ftdi, 100, 70), [(6200, 62), (22_200, 8)]);
        assert_eq!(batches(Uart::FtdiLowered, 700, 3), [(1000, 1), (2000, 1), (3000, 1)]);
    }
}
