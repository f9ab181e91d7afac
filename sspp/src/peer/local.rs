//! What all of an endpoint's peers share.

use std::collections::VecDeque;

use super::limits::{MAX_EVENTS, push_bounded};
use crate::alarm::AlarmCounts;
use crate::crypto::{CryptoError, Random};
use crate::event::Event;
use crate::group::{Grant, Group};
use crate::proof::Member;
use crate::protection::Protection;
use crate::settings::{GroupRole, Settings};
use crate::time::Instant;

pub(crate) struct Local {
    pub settings: Settings,
    pub random: Box<dyn Random>,
    pub events: VecDeque<Event>,
    /// One for each suite that peers have, made when it is first needed.
    pub groups: Vec<Group>,
    /// Of the latest data or management message.
    pub payload: Vec<u8>,
    /// Our own, as a site.
    pub alarms: AlarmCounts,
}

impl Local {
    pub fn new(settings: Settings, random: Box<dyn Random>) -> Self {
        let alarms = AlarmCounts::new(settings.boot_number);
        Self {
            settings,
            random,
            events: VecDeque::new(),
            groups: Vec::new(),
            payload: Vec::new(),
            alarms,
        }
    }

    /// `None` unless we are a group's sender.
    pub fn group(&mut self, protection: Protection) -> Result<Option<&mut Group>, CryptoError> {
        let is_due = self.group_in(protection).is_none_or(|group| group.is_void);
        if is_due && self.settings.group_role == Some(GroupRole::Sender) {
            let kind = self.settings.broadcast_proof;
            let group = Group::new(kind, protection, &self.groups, &mut *self.random)?;
            self.groups.retain(|group| group.protection != protection);
            self.groups.push(group);
        }
        Ok(self.groups.iter_mut().find(|group| group.protection == protection && !group.is_void))
    }

    pub fn group_in(&self, protection: Protection) -> Option<&Group> {
        self.groups.iter().find(|group| group.protection == protection)
    }

    pub fn grant(
        &mut self,
        to: Member,
        protection: Protection,
        session_epoch: Instant,
    ) -> Result<Option<Grant>, CryptoError> {
        self.group(protection)?;
        let group = self.groups.iter_mut().find(|it| it.protection == protection && !it.is_void);
        group.map_or(Ok(None), |group| group.grant(to, session_epoch, &mut *self.random))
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
