//! Whether a line has time for its broadcasts. A poll that waits behind one can expire.

use std::time::Duration;

use super::error::Problem;
use crate::engine::{Broadcast, Settings, Topology};

/// Markers, header, padding and a frame of 32 bytes.
const OCTETS_BESIDES_PROOF: usize = 64;
/// That frame again, and the silences around it.
const CLEAR_COPY_OCTETS: usize = 40;
/// A handshake message can share its burst.
const HANDSHAKE_MESSAGE_OCTETS: usize = 192;
/// The engine keeps one part in this many of a burst for escapes and a slow UART.
const BURST_MARGIN_DIVISOR: u32 = 16;

struct Line<'a> {
    settings: &'a Settings,
    site_count: usize,
}

impl Line<'_> {
    /// `None` if the mode cannot have so many sites.
    fn time_of(&self, mode: Broadcast) -> Option<Duration> {
        let Settings { ciphertext, ciphertext_wiring: wiring, session, .. } = self.settings;
        let proof_len = mode.proof()?.octets(self.site_count, session.data_tag_len())?;
        let copy_len = CLEAR_COPY_OCTETS * usize::from(self.settings.topology == Topology::Mixed);
        let len = wiring.preamble_len + OCTETS_BESIDES_PROOF + proof_len + copy_len;
        Some(ciphertext.characters(len) + wiring.keying_time())
    }

    /// The longest that a broadcast may take, and the setting that says so.
    fn limit(&self) -> (Duration, &'static str) {
        let Settings { ciphertext, ciphertext_wiring, session, .. } = self.settings;
        let handshake = ciphertext.characters(HANDSHAKE_MESSAGE_OCTETS);
        let cap = ciphertext_wiring
            .max_key_down
            .map(|cap| (cap - cap / BURST_MARGIN_DIVISOR).saturating_sub(handshake));
        let cap = cap.filter(|&cap| cap < session.max_delay);
        cap.map_or((session.max_delay, "max_delay_ms"), |cap| (cap, "max_key_down_ms"))
    }

    fn fits(&self, mode: Broadcast) -> bool {
        self.time_of(mode).is_some_and(|time| time <= self.limit().0)
    }
}

/// Of the modes in which a stolen field unit can forge nothing.
pub fn shortest_safe_broadcast(settings: &Settings, site_count: usize) -> Broadcast {
    let line = Line { settings, site_count };
    let signed = signed_broadcast_time(settings);
    let is_shorter = line.time_of(Broadcast::PerSite).is_some_and(|time| time <= signed);
    if is_shorter { Broadcast::PerSite } else { Broadcast::Signed }
}

/// A delay limit of this much has room for a broadcast to any number of sites.
pub fn signed_broadcast_time(settings: &Settings) -> Duration {
    Line { settings, site_count: 0 }.time_of(Broadcast::Signed).unwrap_or_default()
}

/// For the master unit of a line with so many protected sites.
pub fn check_broadcast(settings: &Settings, site_count: usize) -> Result<(), Problem> {
    let (line, mode) = (Line { settings, site_count }, settings.broadcast);
    let other = match mode {
        Broadcast::PerSite => Broadcast::Signed,
        Broadcast::Signed => Broadcast::PerSite,
        Broadcast::Off | Broadcast::Group => return Ok(()),
    };
    if line.fits(mode) {
        return Ok(());
    }
    let (limit, setting) = line.limit();
    let (name, baud) = (mode.name(), settings.ciphertext.baud);
    let time_ms = |mode| line.time_of(mode).map(|time| time.as_micros().div_ceil(1000));
    let sites = if site_count == 1 { "1 site".into() } else { format!("{site_count} sites") };
    let cause = match time_ms(mode) {
        Some(ms) => format!(
            "a {name} broadcast to {sites} would hold the line for {ms} ms at {baud} baud, but \
             {setting} allows only {} ms",
            limit.as_millis()
        ),
        None => format!("a {name} broadcast has no room for {sites}"),
    };
    let fix = match time_ms(other).filter(|_| line.fits(other)) {
        Some(ms) => format!("use the broadcast mode {}, which takes {ms} ms", other.name()),
        None => format!(
            "raise {setting}, or use the broadcast mode group, which lets any field unit forge \
             a broadcast"
        ),
    };
    Err(Problem::new(cause, fix))
}
