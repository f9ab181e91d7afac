//! A site's alarm reports, and what its master makes of them and of its handshakes.

use super::{Local, Peer};
use crate::alarm::{Alarm, AlarmCounts, Count, SiteAlarm};
use crate::crypto::{CryptoError, tags_match};
use crate::event::{Event, Refusal};
use crate::fragment::{Fragment, Part};
use crate::session::Session;
use crate::time::Instant;

impl Peer {
    /// What we add to an OPN or ACK that offers alarms.
    pub(super) fn own_alarms(&self, local: &Local) -> Option<AlarmCounts> {
        let is_site = !local.settings.is_master_of(self.address);
        Some(local.alarms).filter(|_| local.settings.has_alarms() && is_site)
    }

    pub fn can_report(&self, now: Instant) -> bool {
        let session = if self.stays_on_previous(now) { &self.previous } else { &self.current };
        session.as_ref().is_some_and(|session| session.has_alarms && session.works(now))
    }

    pub fn send_report(
        &mut self,
        count: Count,
        now: Instant,
        line: &mut Vec<u8>,
    ) -> Result<(), CryptoError> {
        let fragment = Fragment::new(Part::Alarm, (self.own, self.address), self.place);
        if let Some(session) = self.sending_session(now).filter(|session| session.has_alarms) {
            fragment.write(&[&count[..], &session.send_keys.alarm_tag(count)?].concat(), line);
        }
        Ok(())
    }

    /// Call as a session becomes current, which shows that the site's counts are no recording.
    pub(super) fn take_handshake_alarms(&mut self, local: &mut Local) {
        let Some(told) = self.current.as_ref().and_then(|session| session.site_alarms) else {
            return;
        };
        let is_earlier = self.alarms.is_none();
        if self.alarms.take_if(|held| held.boot_number != told.boot_number).is_some() {
            let (peer, alarm) = (self.address, Alarm::Restart);
            local.report(Event::Alarm(SiteAlarm { peer, alarm, count: 1, is_earlier }));
        }
        self.alarms.get_or_insert(AlarmCounts::new(told.boot_number));
        for alarm in Alarm::ALL {
            self.take_count((alarm, told.value(alarm)), is_earlier, local);
        }
    }

    pub fn receive_report(
        &mut self,
        data: &[u8],
        local: &mut Local,
    ) -> Result<Result<(), Refusal>, CryptoError> {
        let Some((&count, tag)) = data.split_first_chunk() else {
            return Ok(Err(Refusal::Damaged));
        };
        // The previous session may be from before the site's restart.
        let is_of_this_boot = |session: &&Session| {
            let both = session.site_alarms.zip(self.alarms);
            both.is_some_and(|(told, held)| told.boot_number == held.boot_number)
        };
        let mut verdict = Err(Refusal::Unasked);
        for session in self.current.iter().chain(&self.previous).filter(is_of_this_boot) {
            let is_right = tags_match(&session.receive_keys.alarm_tag(count)?, tag);
            verdict = verdict.or(if is_right { Ok(()) } else { Err(Refusal::Damaged) });
        }
        if let Some(count) = Alarm::decode(count).filter(|_| verdict.is_ok()) {
            self.take_count(count, false, local);
        }
        Ok(verdict)
    }

    fn take_count(&mut self, (alarm, value): (Alarm, u32), is_earlier: bool, local: &mut Local) {
        let count = self.alarms.as_mut().map_or(0, |held| held.raise_to(alarm, value));
        if count > 0 {
            local.report(Event::Alarm(SiteAlarm { peer: self.address, alarm, count, is_earlier }));
        }
    }
}
