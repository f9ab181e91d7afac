//! What all of an endpoint's peers share.

use std::collections::VecDeque;

use super::limits::{MAX_EVENTS, push_bounded};
use crate::alarm::AlarmCounts;
use crate::crypto::{CryptoError, Random};
use crate::event::Event;
use crate::group::{Grant, Group};
use crate::proof::Member;
use crate::settings::{GroupRole, Settings};
use crate::time::Instant;

pub(crate) struct Local {
    pub settings: Settings,
    pub random: Box<dyn Random>,
    pub events: VecDeque<Event>,
    /// Made when it is first needed.
    pub group: Option<Group>,
    /// Of the latest data or management message.
    pub payload: Vec<u8>,
    /// Our own, as a site.
    pub alarms: AlarmCounts,
}

impl Local {
    pub fn new(settings: Settings, random: Box<dyn Random>) -> Self {
        let alarms = AlarmCounts::new(settings.boot_number);
        Self { settings, random, events: VecDeque::new(), group: None, payload: Vec::new(), alarms }
    }

    /// `None` unless we are a group's sender.
    pub fn group(&mut self) -> Result<Option<&mut Group>, CryptoError> {
        let is_due = self.group.as_ref().is_none_or(|group| group.is_void);
        if is_due && self.settings.group_role == Some(GroupRole::Sender) {
            let (kind, before) = (self.settings.broadcast_proof, self.group.as_ref());
            self.group = Some(Group::new(kind, before, &mut *self.random)?);
        }
        Ok(self.group.as_mut())
    }

    pub fn grant(
        &mut self,
        to: Member,
        session_epoch: Instant,
    ) -> Result<Option<Grant>, CryptoError> {
        self.group()?;
        self.group.as_mut().map_or(Ok(None), |g| g.grant(to, session_epoch, &mut *self.random))
    }

    /// Ahead of the events from this index on, which it explains.
    pub fn report_before(&mut self, index: usize, event: Event) {
        self.events.insert(index.min(self.events.len()), event);
        self.events.drain(..self.events.len().saturating_sub(MAX_EVENTS));
    }

    pub fn report(&mut self, event: Event) {
        push_bounded(&mut self.events, event, MAX_EVENTS);
    }
}
