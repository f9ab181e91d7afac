//! Raising alarms at a site, and reporting them between handshakes. The caller chooses when.

use super::Endpoint;
use crate::alarm::Alarm;
use crate::crypto::CryptoError;
use crate::time::Instant;
use crate::wire::Address;

impl Endpoint {
    /// Counts so many more. Each later handshake tells the master, and so does a report.
    pub fn raise_alarm(&mut self, alarm: Alarm, count: u32) {
        let own = &mut self.local.alarms;
        if alarm != Alarm::Restart {
            own.raise_to(alarm, own.value(alarm).saturating_add(count));
        }
    }

    /// Whether this master has a working session on which it takes reports.
    pub fn can_report_alarms(&self, master: Address, now: Instant) -> bool {
        self.peers.get(&master).is_some_and(|peer| peer.can_report(now))
    }

    /// Writes a report of this count, unless the master takes none or a data message is under way.
    pub fn report_alarm(
        &mut self,
        master: Address,
        alarm: Alarm,
        now: Instant,
        line: &mut Vec<u8>,
    ) -> Result<(), CryptoError> {
        let idle_peer = self.peers.get_mut(&master).filter(|_| self.sending.is_none());
        idle_peer.map_or(Ok(()), |peer| peer.send_report(self.local.alarms.count(alarm), now, line))
    }

    /// At a master: whether this site has told of more losses of its plaintext port than returns.
    pub fn lacks_plaintext_port(&self, site: Address) -> bool {
        self.peers.get(&site).and_then(|peer| peer.alarms).is_some_and(|held| {
            held.value(Alarm::PlaintextPortLost) > held.value(Alarm::PlaintextPortBack)
        })
    }
}
